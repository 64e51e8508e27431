//! Shares a summary of this shard's clusters through the store, and makes views of all the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ClusterView, FleetState};
use crate::decide::capacity::Totals;
use crate::decide::drift::DriftState;
use crate::decide::health::{Finding, Health, whole_cluster};
use crate::decide::rollout::Phase;
use crate::model::code::{Code, Severity};
use crate::model::humanize::{digest, list};
use crate::model::karpenter::{ObjectId, Text};
use crate::model::snapshot::Revision;
use crate::repo::fleet::{Cluster, Shard, Shards};
use crate::report::{ClusterRollout, Progress, ShardLink};

const EVERY: Duration = Duration::from_secs(3);
/// Longer than a failover takes by default.
const SILENT_AFTER: Duration = Duration::from_secs(30);
/// A database that hangs must not keep old views on show.
const LONGEST_ROUND: Duration = Duration::from_secs(10);
const HEARTBEAT: &str = "heartbeat";
const SUMMARY: &str = "summary";

/// By cluster.
type Summary = BTreeMap<String, ClusterSummary>;

/// It is small, so that the summary is written and read only when it changes.
#[derive(Serialize, Deserialize)]
struct Heartbeat {
    time: Timestamp,
    summary: String,
}

/// Shards of two releases read each other's, so a field is only ever added, with a default.
#[derive(Serialize, Deserialize)]
struct ClusterSummary {
    health: Health,
    sync: DriftState,
    errors: [Option<String>; 2],
    revision: Option<String>,
    totals: Option<Totals>,
    kubernetes: Option<Text>,
    karpenter: Option<String>,
    findings: Vec<FindingSummary>,
    stopped: Option<(Severity, String)>,
}

#[derive(Serialize, Deserialize)]
struct FindingSummary {
    code: Code,
    severity: Severity,
    object: ObjectId,
    message: String,
    cause: String,
    since: Option<Timestamp>,
    evidence: Vec<String>,
    advice: String,
}

/// What was last read of another shard.
struct Heard {
    time: Timestamp,
    digest: String,
    summary: Summary,
    /// When its heartbeat last changed, by our own clock. `None` if it was old when first read.
    at: Option<Instant>,
}

pub async fn run(fleet_state: &FleetState, shards: &Shards) {
    let (mut shared, mut heard, started) = (String::new(), BTreeMap::new(), Instant::now());
    // The hub is not ready until the first round is done.
    fleet_state
        .fleet
        .subscribe()
        .wait_for(Option::is_some)
        .await
        .ok();
    loop {
        // The store reports its own faults. Meanwhile the others fall silent.
        let listening = async {
            for shard in shards.others() {
                listen(fleet_state, &shard.name, &mut heard).await;
            }
        };
        let round = futures::future::join(share(fleet_state, &mut shared), listening);
        tokio::time::timeout(LONGEST_ROUND, round).await.ok();
        let fleet = fleet_state.fleet.borrow().clone();
        if let Some(fleet) = fleet {
            let others = fleet
                .clusters
                .iter()
                .filter(|it| !shards.is_own(&it.name, &it.labels));
            let views = others.map(|it| {
                Arc::new(view_of(
                    it,
                    shards,
                    &heard,
                    started.elapsed() < SILENT_AFTER,
                ))
            });
            fleet_state.show_elsewhere(views.collect());
        }
        tokio::time::sleep(EVERY).await;
    }
}

async fn share(fleet_state: &FleetState, shared: &mut String) -> Option<()> {
    let views = fleet_state.clusters()?;
    let rollout = fleet_state.rollout();
    let clusters = rollout.iter().flat_map(|it| it.report.clusters());
    let progress = BTreeMap::from_iter(clusters.map(|it| (&it.name, it)));
    let summary = Summary::from_iter(views.iter().map(|view| {
        let name = &view.status.name;
        (
            name.clone(),
            ClusterSummary::of(view, progress.get(name).copied()),
        )
    }));
    let (store, digest) = (&fleet_state.store, digest(&summary));
    if *shared != digest {
        // A write that is cut short may still have been made.
        shared.clear();
        store.share(SUMMARY, &(&digest, &summary)).await.ok()?;
        shared.clone_from(&digest);
    }
    store
        .share(
            HEARTBEAT,
            &Heartbeat {
                time: Timestamp::now(),
                summary: digest,
            },
        )
        .await
        .ok()
}

async fn listen(
    fleet_state: &FleetState,
    shard: &str,
    heard: &mut BTreeMap<String, Heard>,
) -> Option<()> {
    let store = &fleet_state.store;
    let heartbeat: Heartbeat = store.shared(shard, HEARTBEAT).await.ok()??;
    let Heartbeat { time, summary } = heartbeat;
    let at = match heard.get(shard) {
        Some(last) if last.time == time => last.at,
        None if time.duration_until(Timestamp::now()).unsigned_abs() > 2 * EVERY => None,
        _ => Some(Instant::now()),
    };
    match heard.get_mut(shard) {
        Some(last) if last.digest == summary => (last.time, last.at) = (time, at),
        _ => {
            let (digest, summary) = store.shared(shard, SUMMARY).await.ok()??;
            heard.insert(
                shard.into(),
                Heard {
                    time,
                    digest,
                    summary,
                    at,
                },
            );
        }
    }
    Some(())
}

/// While `is_starting`, a shard may only have been slower to start than this one.
fn view_of(
    cluster: &Cluster,
    shards: &Shards,
    heard: &BTreeMap<String, Heard>,
    is_starting: bool,
) -> ClusterView {
    let unknown = |code: Option<Code>, cause: String, advice: &str| {
        let mut view = ClusterView::unread(cluster, &cause);
        view.status.findings.extend(code.map(|it| {
            it.on(&whole_cluster(), it.severity(), cause)
                .advising(advice)
        }));
        view
    };
    let owner = match shards.selecting(&cluster.name, &cluster.labels)[..] {
        [] => {
            return unknown(
                Some(Code::NoShard),
                "no shard selects it, so nothing watches it or writes to it".into(),
                "Change its labels, or a shard's selector.",
            );
        }
        [owner] => owner,
        ref several => {
            let cause = format!(
                "the shards {} select it, so none of them writes to it",
                list(several.iter().map(|it| &it.name), 5)
            );
            return unknown(
                Some(Code::SeveralShards),
                cause,
                "Change its labels, or a shard's selector.",
            );
        }
    };
    let Shard { name, url, .. } = owner;
    let last = heard
        .get(name)
        .filter(|it| it.at.is_some_and(|at| at.elapsed() < SILENT_AFTER));
    let mut view = match last.map(|it| it.summary.get(&cluster.name)) {
        Some(Some(summary)) => summary.view(cluster),
        Some(None) => unknown(
            None,
            format!("its shard `{name}` has not reported it yet"),
            "",
        ),
        None => unknown(
            (!is_starting).then_some(Code::ShardSilent),
            format!("its shard `{name}` is silent"),
            "Check that shard's pods, and its link to the database.",
        ),
    };
    view.status.shard = Some(ShardLink {
        name: name.clone(),
        url: url.as_ref().map(ToString::to_string),
    });
    view
}

/// The worst reason why a change does not reach a cluster. It can be healthy all the same.
fn why_stopped(
    view: &ClusterView,
    progress: Option<&ClusterRollout>,
) -> Option<(Severity, String)> {
    let of_plan = view.plan.changes.iter().filter_map(|it| match it.state {
        Progress::Invalid | Progress::Failed => Some((Severity::Error, it.cause())),
        Progress::Held => Some((Severity::Warning, it.cause())),
        _ => None,
    });
    let of_rollout = progress
        .filter(|it| !it.skipped)
        .and_then(|it| match it.state {
            Phase::Failed | Phase::RollingBack | Phase::Halted => {
                Some((Severity::Error, it.reason.clone()))
            }
            state => state
                .awaits_a_person()
                .then(|| (Severity::Warning, it.reason.clone())),
        });
    of_plan.chain(of_rollout).min()
}

impl ClusterSummary {
    fn of(view: &ClusterView, progress: Option<&ClusterRollout>) -> Self {
        let finding = |it: &Finding| FindingSummary {
            code: it.code,
            severity: it.severity,
            object: it.object.clone(),
            message: it.message.clone(),
            cause: it.cause.clone(),
            since: it.since,
            evidence: it.evidence.clone(),
            advice: it.advice.clone(),
        };
        let status = &view.status;
        Self {
            health: status.health,
            sync: view.drift.state,
            errors: [status.error.clone(), view.drift.error.clone()],
            revision: view.revision.as_ref().map(|it| it.id.clone()),
            totals: view.totals,
            kubernetes: status.kubernetes_version.clone(),
            karpenter: status.karpenter_version.clone(),
            findings: status.findings.iter().map(finding).collect(),
            stopped: why_stopped(view, progress),
        }
    }

    fn view(&self, cluster: &Cluster) -> ClusterView {
        let finding = |it: &FindingSummary| Finding {
            cause: it.cause.clone(),
            ..it.code
                .on(&it.object, it.severity, it.message.clone())
                .since(it.since)
                .quoting(&it.evidence)
                .advising(&it.advice)
        };
        let mut view = ClusterView::unread(cluster, "");
        [view.status.error, view.drift.error] = self.errors.clone();
        (view.status.health, view.drift.state, view.totals) = (self.health, self.sync, self.totals);
        (
            view.status.kubernetes_version,
            view.status.karpenter_version,
        ) = (self.kubernetes.clone(), self.karpenter.clone());
        view.stopped_elsewhere.clone_from(&self.stopped);
        view.status.findings = self.findings.iter().map(finding).collect();
        view.revision = self.revision.clone().map(|id| Revision {
            id,
            subject: None,
            time: None,
        });
        view
    }
}
