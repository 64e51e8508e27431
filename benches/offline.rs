//! The rows that need no cluster.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use fleetwright_lab::{reference, tool};

use crate::fleet::{Fleet, Form};
use crate::{faster, fleetwright, median, on_every_core, succeed, timed, under};

const CLUSTERS: usize = 1000;

pub fn run() -> Result<()> {
    let [expressions, overlays] =
        [Form::Expressions, Form::Overlays].map(|form| Fleet::new(CLUSTERS, form));
    let command = |fleet: &Fleet, words: &[&str]| {
        let mut command = fleetwright()?;
        command.args(words).current_dir(fleet.repo.workdir());
        anyhow::Ok(command)
    };
    let time = |fleet, words: &[&str]| median(|| timed(|| succeed(&mut command(fleet, words)?)));
    let output = |fleet| anyhow::Ok(command(fleet, &["render"])?.output()?.stdout);
    ensure!(
        output(&expressions)? == output(&overlays)?,
        "the two forms render differently"
    );

    let kustomize = tool("kustomize")?;
    let build = |cluster| {
        succeed(
            Command::new(&kustomize)
                .arg("build")
                .arg(overlays.overlay(cluster)),
        )
    };
    let baseline = ("kustomize", timed(|| on_every_core(CLUSTERS, build))?);
    faster(
        "render, 1,000 clusters, expressions",
        time(&expressions, &["render"])?,
        baseline,
        50.0,
    );
    faster(
        "render, 1,000 clusters, overlays",
        time(&overlays, &["render"])?,
        baseline,
        150.0,
    );

    let upstream = reference().join("crds/aws-v1.14.1");
    let (schemas, flag) = match upstream.is_dir() {
        true => (
            "upstream CRDs",
            Some(format!("--crds={}", upstream.display())),
        ),
        false => ("built-in schemas", None),
    };
    let words = Vec::from_iter(["validate"].into_iter().chain(flag.as_deref()));
    under(
        &format!("validate, 1,000 clusters, {schemas}"),
        time(&expressions, &words)?,
        Duration::from_secs(2),
    );
    Ok(())
}
