//! Turns the fleet state into reports for the senders, twice a second.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::fleet_state::SourceView;
use super::{ClusterView, FleetState};
use crate::decide::health::{Coverage, causes};
use crate::decide::rollout::Phase;
use crate::io::notify::alert::{AlertSender, Problem, Report, Reports, Source};
use crate::model::code::{Code, Severity};
use crate::model::humanize::{list, name_of};
use crate::model::intervention::{InForce, InForceKind};
use crate::report::StoreStatus;
use crate::report::{RolloutReport, WaveReport};

const EVERY: Duration = Duration::from_millis(500);
/// How long a request in flight gets when the hub stops.
const GRACE: Duration = Duration::from_secs(2);

pub async fn run(senders: Vec<AlertSender>, fleet_state: &FleetState, stop: &CancellationToken) {
    if senders.is_empty() {
        return;
    }
    let publish = watch::Sender::new(Arc::default());
    let start =
        |sender: AlertSender| AbortOnDropHandle::new(tokio::spawn(sender.run(publish.subscribe())));
    let tasks: Vec<_> = senders.into_iter().map(start).collect();
    while (stop.run_until_cancelled(tokio::time::sleep(EVERY)).await).is_some() {
        if let Some(reports) = reports(fleet_state) {
            publish.send_replace(Arc::new(reports));
        }
    }
    drop(publish);
    tokio::time::timeout(GRACE, join_all(tasks)).await.ok();
}

/// `None` until the hub knows its clusters, since an empty fleet would clear every alert.
fn reports(fleet_state: &FleetState) -> Option<Reports> {
    let (clusters, source) = (fleet_state.clusters()?, fleet_state.source());
    let sources = (clusters.iter())
        .map(|view| (Source::Cluster(view.status.name.clone()), of_cluster(view)))
        .chain([(
            Source::Hub("store".into()),
            Some(of_store(fleet_state.store.status())),
        )])
        .chain([(Source::Hub("source".into()), of_source(&source))])
        .chain([(
            Source::Hub("rollout".into()),
            fleet_state.rollout().map(|view| of_rollout(&view.report)),
        )]);
    let shard = fleet_state.shards.as_ref().map(|it| format!("/{}", it.own));
    let of_shards = shard.iter().map(|_| {
        (
            Source::Hub("shards".into()),
            fleet_state.elsewhere().map(|it| of_shards(&it)),
        )
    });
    Some(Reports {
        sources: sources.chain(of_shards).collect(),
        // Or one shard would resolve an alert that another still has.
        fleet: source.fleet? + &shard.unwrap_or_default(),
    })
}

fn of_cluster(view: &ClusterView) -> Option<Report> {
    let findings = &view.status.findings;
    let causes: Vec<_> = causes(findings).collect();
    let explained = findings.iter().filter(|finding| !causes.contains(finding));
    Some(Report {
        sight: view.sight.clone()?,
        explained: explained.map(|finding| finding.cause.clone()).collect(),
        problems: (causes.into_iter().map(Problem::from))
            .chain(view.in_force.iter().filter_map(overdue))
            .collect(),
    })
}

/// An error, since a receiver gets no warnings by default and the operator asked to be told.
fn overdue(held: &InForce) -> Option<Problem> {
    let (cause, command) = match &held.kind {
        InForceKind::Pause => ("pause".into(), "rollout resume".into()),
        InForceKind::Freeze => ("freeze".into(), "rollout unfreeze".into()),
        InForceKind::AvoidedZone(zone) => (format!("zone:{zone}"), format!("zone restore {zone}")),
        InForceKind::Expedite(_) => return None,
    };
    (held.act.until? <= Timestamp::now()).then(|| Problem {
        cause: format!("intervention-overdue:{cause}"),
        code: "intervention-overdue".into(),
        severity: Severity::Error,
        object: "NodePool/*".into(),
        headline: "An intervention has outlasted its time".into(),
        message: format!(
            "its time has run out, and it is still in force: {}",
            held.description
        ),
        evidence: Vec::new(),
        advice: format!(
            "End it with `fleetwright {command}`, or give it again with a new `--for`."
        ),
    })
}

/// No shard watches these clusters, so every running shard reports them.
fn of_shards(elsewhere: &[Arc<ClusterView>]) -> Report {
    let problem = |code: Code| {
        let found = elsewhere.iter().filter_map(|view| {
            Some((
                &view.status.name,
                view.status.findings.iter().find(|it| it.code == code)?,
            ))
        });
        let (names, findings): (Vec<_>, Vec<_>) = found.unzip();
        let first = Problem::from(*findings.first()?);
        Some(Problem {
            object: "hub".into(),
            evidence: vec![list(names, 10)],
            ..first
        })
    };
    of_hub(
        [Code::NoShard, Code::SeveralShards, Code::ShardSilent]
            .into_iter()
            .filter_map(problem),
    )
}

fn of_store(status: StoreStatus) -> Report {
    let advice = "Watching, delivery and alerts go on, but history is not being stored.";
    let problem = hub_problem(
        ("store-failing", "The hub cannot write to its store"),
        Severity::Error,
        status.error,
        advice,
    );
    of_hub(problem)
}

/// `None` until the first fetch has ended, so that a restart clears nothing.
fn of_source(source: &SourceView) -> Option<Report> {
    let fetch_severity = match source.failed_fetches {
        0 if source.fetched_at.is_none() => return None,
        // Git hosts drop a request now and then.
        1 => Severity::Warning,
        _ => Severity::Error,
    };
    let faults = [
        (
            ("git-fetch-failing", "The hub cannot fetch the repository"),
            fetch_severity,
            &source.fetch_error,
            "No new commit is delivered. Check the Git server, the token, the commit's signature and the hub's disk.",
        ),
        (
            ("fleet-file-invalid", "The newest fleet.yaml cannot be used"),
            Severity::Error,
            &source.error,
            "Every cluster stays on its last good commit. Push a fix to fleet.yaml.",
        ),
        (
            (
                "kubeconfig-unreadable",
                "The hub cannot read its kubeconfig",
            ),
            Severity::Warning,
            &source.kubeconfig_error,
            "The hub goes on with what the kubeconfig last said.",
        ),
        (
            ("discovery-failing", "The search for clusters is failing"),
            Severity::Warning,
            &source.discovery_error,
            "The clusters that were found stay, but new clusters and new credentials are missed.",
        ),
    ];
    let problems = faults.into_iter();
    Some(of_hub(problems.filter_map(
        |(code, severity, error, advice)| hub_problem(code, severity, error.clone(), advice),
    )))
}

fn hub_problem(
    (code, headline): (&str, &str),
    severity: Severity,
    error: Option<String>,
    advice: &str,
) -> Option<Problem> {
    Some(Problem {
        cause: code.into(),
        code: code.into(),
        severity,
        object: "hub".into(),
        headline: headline.into(),
        message: error?,
        evidence: Vec::new(),
        advice: advice.into(),
    })
}

fn of_hub(problems: impl IntoIterator<Item = Problem>) -> Report {
    Report {
        sight: Coverage::ALL,
        explained: [].into(),
        problems: problems.into_iter().collect(),
    }
}

/// A halt is an error. A wave that waits for a person is a warning.
fn of_rollout(report: &RolloutReport) -> Report {
    let problem = |(code, headline): (&str, &str), about: String, severity, message| Problem {
        cause: format!("{code}:{about}"),
        code: code.into(),
        severity,
        object: "rollout".into(),
        headline: headline.into(),
        message,
        evidence: Vec::new(),
        advice: "`fleetwright rollout status` says what can be done.".into(),
    };
    let halts = report
        .halts
        .iter()
        .filter(|halt| halt.cluster.is_some())
        .map(|halt| Problem {
            evidence: [&halt.reason]
                .into_iter()
                .chain(&halt.evidence)
                .cloned()
                .collect(),
            object: halt.cluster.clone().unwrap_or_default(),
            ..problem(
                ("rollout-halted", "The rollout has halted"),
                halt.revision.clone(),
                Severity::Error,
                halt.headline(),
            )
        });
    let waits = |wave: &WaveReport| {
        let stuck = wave
            .clusters
            .iter()
            .filter(|cluster| cluster.is_due && cluster.state.needs_help());
        let first = stuck
            .min_by_key(|cluster| cluster.state)
            .filter(|it| it.state > Phase::Halted);
        let (state, reason) = match first {
            Some(first) => (first.state, format!("{}: {}", first.name, first.reason)),
            None if wave.needs_skip => (Phase::NeedsOperator, "it has no managed cluster".into()),
            None => return None,
        };
        Some(Problem {
            evidence: vec![reason],
            ..problem(
                ("rollout-waiting", "The rollout waits for a person"),
                format!("{}:{}", wave.name, name_of(state)),
                Severity::Warning,
                wave.headline(),
            )
        })
    };
    let waves = report
        .waves
        .iter()
        .filter(|_| report.gated && report.halts.is_empty());
    let own = report
        .clusters()
        .filter_map(|it| Some((it.name.as_str(), it.paused.as_deref()?)));
    let pauses = report
        .paused
        .iter()
        .map(|act| ("the rollout", act))
        .chain(own);
    let pauses = pauses.filter_map(|(what, act)| {
        let description = format!("{} paused {what}{}", act.by, act.note());
        overdue(&InForce {
            kind: InForceKind::Pause,
            act: act.clone(),
            description,
        })
    });
    let pauses = pauses.map(|it| Problem {
        object: "rollout".into(),
        ..it
    });
    of_hub(halts.chain(waves.filter_map(waits)).chain(pauses))
}
