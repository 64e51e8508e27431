//! `doctor`: tries everything that the hub needs, and changes nothing.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use jiff::Timestamp;

use super::args::{ContextArgs, Shared};
use super::contexts::{self, Target};
use super::{Error, fanout, output};
use crate::decide::health::{self, DeadClaims, Policy};
use crate::decide::plan::Survey;
use crate::io::helm;
use crate::io::kube::Scope;
use crate::model::cluster::{Knowledge, Observed, Permission, Purpose, UnknownKind};
use crate::model::humanize::count;
use crate::repo::fleet::Mode;
use crate::repo::render::Desired;
use crate::report::{Check, ClusterChecks, DoctorReport, Verdict};

/// By cluster. `Err` for one that does not render.
type Renders = BTreeMap<String, Result<Desired, String>>;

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
    let is_discovered = |target: &Target| shared.roster.members().contains_key(&target.name);
    let task = |target: Target| {
        (
            target.name.clone(),
            check_cluster(renders.remove(&target.name), is_discovered(&target), target),
        )
    };
    report.clusters = fanout::each(targets.into_iter().flatten().map(task)).await?;
    output::document(&report, || report.page(), shared.output)?;
    Ok(report.verdict())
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
        let fleet = std::sync::Arc::new(shared.load(&snapshot)?);
        let clusters = shared.selection().of(&fleet)?;
        let renders = Desired::render(&snapshot, &fleet, &clusters, helm::run).into_iter();
        let renders = renders.map(|it| it.map_err(|fault| fault.to_string()));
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

async fn check_cluster(
    render: Option<Result<Desired, String>>,
    is_discovered: bool,
    target: Target,
) -> ClusterChecks {
    let manages = target
        .member
        .is_some_and(|(_, cluster)| cluster.mode == Mode::Manage);
    let mut checkup = ClusterChecks {
        name: target.name,
        ..ClusterChecks::default()
    };
    let observed: Knowledge<Observed> = async {
        let connection = target.connection?;
        let observed = connection.observe(Scope::Health).await?;
        let mut needed = Permission::all(observed.kinds.values().map(|view| &view.api));
        needed.retain(|it| manages || it.purpose != Purpose::Manage);
        let allowed = try_join_all(needed.iter().map(|it| connection.allows(it))).await?;
        checkup.permissions_checked = needed.len();
        checkup.missing = needed
            .into_iter()
            .zip(allowed)
            .filter_map(|(it, is)| (!is).then_some(it))
            .collect();
        Ok(observed)
    }
    .await;
    let assessment = health::assess(
        &observed,
        Policy::default(),
        &DeadClaims::default(),
        Vec::new(),
        Timestamp::now(),
    );
    checkup.karpenter_version = assessment.karpenter_version;
    match observed {
        Ok(observed) => describe(&mut checkup, &observed, render, manages),
        Err(unknown) => {
            let advice = assessment
                .findings
                .into_iter()
                .next()
                .map(|finding| finding.advice);
            checkup.fix = match unknown.kind {
                UnknownKind::Configuration | UnknownKind::CredentialRefused if is_discovered => {
                    Some("It is discovered: fix its Secret, or give Fleetwright what the Secret asks for.".into())
                }
                _ => advice,
            };
            checkup.error = Some(unknown.cause);
        }
    }
    checkup
}

fn describe(
    checkup: &mut ClusterChecks,
    observed: &Observed,
    render: Option<Result<Desired, String>>,
    manages: bool,
) {
    let kinds = observed.kinds.values();
    checkup.kinds = kinds
        .map(|view| format!("{}/{}", view.api.kind, view.api.version))
        .collect();
    if checkup.missing.is_empty() {
        // RBAC allows it, so something else is in the way.
        checkup
            .problems
            .extend(observed.unread().map(ToString::to_string));
    } else {
        let files = if manages {
            "observe.yaml and manage.yaml"
        } else {
            "observe.yaml"
        };
        checkup.fix = Some(format!(
            "apply {files} from deploy/rbac, and put this user in their group; or add to its ClusterRole:"
        ));
    }
    if manages && observed.is_old() {
        checkup
            .problems
            .push("It serves only v1beta1, which is never written: upgrade Karpenter.".into());
    }
    match render {
        Some(Ok(desired)) => {
            let absent = desired
                .rendered
                .objects
                .keys()
                .filter(|id| !observed.kinds.contains_key(&id.kind));
            let advice = |id| {
                format!(
                    "It does not serve the kind of {id}: install that CRD, or leave this cluster out of the policy."
                )
            };
            checkup.problems.extend(absent.map(advice));
            let mistaken = Survey::take(&desired, observed).mistaken_identity();
            checkup
                .problems
                .extend(mistaken.map(|why| format!("{why}.")));
        }
        Some(Err(fault)) => checkup
            .problems
            .push(format!("It does not render: {fault}")),
        None => {}
    }
}
