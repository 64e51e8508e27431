//! The files of a release, and the CI examples that install them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use fleetwright_lab::{checkout, tool};
use serde_json::Value;
use tempfile::tempdir;

use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn package(folder: &Path, args: &[&str]) -> Result<Run> {
    let path = format!(
        "{}:{}",
        tool("helm")?.parent().unwrap().display(),
        std::env::var("PATH")?
    );
    let mut script = Command::new(checkout().join("deploy/package.sh"));
    Ok(Run::of(
        script.current_dir(folder).env("PATH", path).args(args),
    ))
}

fn example(name: &str) -> Result<Value> {
    let text = fs::read_to_string(checkout().join("fleet-examples/ci").join(name))?;
    Ok(serde_saphyr::from_str(&text)?)
}

#[test]
fn the_crate_the_chart_the_examples_and_the_changelog_have_one_version() -> Result {
    let folder = tempdir()?;
    package(folder.path(), &["check", &format!("v{VERSION}")])?.exits(0);
    package(folder.path(), &["check", "v0.0.1"])?
        .exits(1)
        .says("the tag is v0.0.1");
    Ok(())
}

#[test]
fn a_released_chart_names_its_own_image() -> Result {
    let folder = tempdir()?;
    package(
        folder.path(),
        &["chart", "registry.invalid/acme/fleetwright", "."],
    )?
    .exits(0);
    let chart = folder.path().join(format!("fleetwright-{VERSION}.tgz"));
    Run::of(
        Command::new(tool("helm")?)
            .args(["template", "--set", "repo=x"])
            .arg(chart),
    )
    .exits(0)
    .says(&format!(
        r#"image: "registry.invalid/acme/fleetwright:{VERSION}""#
    ));
    Ok(())
}

#[test]
fn the_ci_examples_install_a_released_archive_and_refuse_a_damaged_one() -> Result {
    let releases = tempdir()?;
    let (program, files) = (
        releases.path().join("program"),
        format!("download/v{VERSION}"),
    );
    fs::write(&program, "#!/bin/sh\necho released\n")?;
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755))?;
    package(releases.path(), &["binary", "program", &files])?.exits(0);

    let (github, gitlab) = (example("github-actions.yaml")?, example("gitlab-ci.yaml")?);
    let scheduled = example("github-image-update.yaml")?;
    let scripts = [
        &named(&scheduled["jobs"]["update"]["steps"], "Install Fleetwright")["run"],
        &named(&github["jobs"]["deliver"]["steps"], "Install Fleetwright")["run"],
        &gitlab["default"]["before_script"][0],
    ];
    let install = |script: &Value| -> Result<Run> {
        let job = tempdir()?;
        let script = script
            .as_str()
            .unwrap()
            .replace("/usr/local/bin", r#""$TMPDIR""#);
        let script = format!(r#"{script}PATH="$TMPDIR:$(cat "$GITHUB_PATH" || true)" fleetwright"#);
        Ok(Run::of(
            Command::new("bash")
                .current_dir(job.path())
                .env("TMPDIR", job.path())
                .env("GITHUB_PATH", job.path().join("path"))
                .env(
                    "FLEETWRIGHT_RELEASES",
                    format!("file://{}", releases.path().display()),
                )
                .env("FLEETWRIGHT_VERSION", format!("v{VERSION}"))
                .args(["-e", "-c", &script]),
        ))
    };
    for script in scripts {
        install(script)?.exits(0).says("released");
    }

    let archive = format!(
        "{files}/fleetwright-v{VERSION}-linux-{}.tar.gz",
        std::env::consts::ARCH
    );
    fs::write(releases.path().join(archive), "damaged")?;
    for script in scripts {
        install(script)?.exits(1).says("FAILED");
    }
    Ok(())
}
