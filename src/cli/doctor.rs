//! `doctor`: tries everything that the hub needs, and changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::args::{ContextArgs, Shared};
use super::{Error, contexts, fanout, output};
use crate::engine::reports::doctor;
use crate::io::helm;
use crate::model::humanize::count;
use crate::repo::fleet::Mode;
use crate::repo::render::Desired;
use crate::report::{Check, DoctorReport, Verdict};

/// By cluster. `Err` for one that does not render.
type Renders = BTreeMap<String, Result<Arc<Desired>, String>>;

pub async fn run(shared: &Shared, args: &ContextArgs) -> Result<Verdict, Error> {
    let mut report = DoctorReport::default();
    let mut shared = shared.clone();
    if !shared.discovery.discover.is_empty() {
        let found = shared.discovering().await;
        let described = |it: &Shared| count(it.roster.members().len(), "cluster");
        shared = note(&mut report, "discovery", found, described).unwrap_or(shared);
    }
    let (targets, mut renders) = match args.all_contexts {
        true => (Some(contexts::choose(&shared, args).await), Renders::new()),
        false => match check_repository(&shared, &mut report).await {
            Some(renders) => (Some(contexts::of_members(&shared, renders.0)), renders.1),
            None => (None, Renders::new()),
        },
    };
    let targets =
        targets.and_then(|it| note(&mut report, "kubeconfig", it, |_| "it can be read".into()));
    let task = |it: contexts::Target| {
        let target = doctor::Target {
            manages: it
                .member
                .is_some_and(|(_, cluster)| cluster.mode == Mode::Manage),
            is_discovered: shared.roster.members().contains_key(&it.name),
            render: renders.remove(&it.name),
            name: it.name,
            connection: it.connection,
            agent: None,
        };
        (target.name.clone(), target.check())
    };
    report.clusters = fanout::each(targets.into_iter().flatten().map(task)).await?;
    output::printout(report.printout(shared.output), shared.output)
}

fn note<T>(
    report: &mut DoctorReport,
    name: &'static str,
    result: Result<T, Error>,
    describe: impl FnOnce(&T) -> String,
) -> Option<T> {
    let message = result.as_ref().map_or_else(ToString::to_string, describe);
    report.checks.push(Check {
        name,
        ok: result.is_ok(),
        message,
    });
    result.ok()
}

async fn check_repository(
    shared: &Shared,
    report: &mut DoctorReport,
) -> Option<(contexts::Members, Renders)> {
    let read = shared
        .off_thread(|shared| Ok((shared.origin()?, shared.snapshot()?)))
        .await;
    let (_, snapshot) = note(report, "repository", read, |(origin, it)| {
        format!("{origin}, at {}", it.revision().short())
    })?;
    let render = move |shared: &Shared| {
        let fleet = Arc::new(shared.load(&snapshot)?);
        let clusters = shared.selection().of(&fleet)?;
        let renders = Desired::render(&snapshot, &fleet, &clusters, helm::run).into_iter();
        let renders = renders.map(|it| it.map(Arc::new).map_err(|fault| fault.to_string()));
        let names = clusters.iter().map(|cluster| cluster.name.clone());
        Ok((
            contexts::members(&fleet, &clusters),
            Renders::from_iter(names.zip(renders)),
        ))
    };
    note(
        report,
        "fleet.yaml",
        shared.off_thread(render).await,
        |(_, it)| count(it.len(), "cluster"),
    )
}
