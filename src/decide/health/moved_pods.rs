//! The finding `pods-failing-on-new-nodes`, and the pods that a gate waits for.
//!
//! Nodes are blamed only for a pod revision that ran well on the nodes before them. So a workload
//! that was failing already, or a bad release of an application in mid-roll, blames nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::index::known;
use super::{Code, DeadClaims, Finding, Severity};
use crate::model::cluster::Observed;
use crate::model::humanize::{count, list};
use crate::model::karpenter::{Budgets, Claim, GroupKind, LiveObject, PoolSpec, Reason};
use crate::model::workload::{Pod, PodRevision, PodState, WorkloadId};
use crate::repo::fleet::HealthSettings;

/// A container that starts before its node's agents may crash once or twice.
const CRASH_LOOP: u32 = 3;
/// A record must fit in an annotation. A driver that watches the roll learns the rest.
const MAX_RECORDED: usize = 2000;

/// What ran well on the nodes that a change replaces. A gate records it before the change is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodBaseline {
    /// When the youngest claim of that time was made. Later ones are new.
    last_old_claim: Timestamp,
    revisions: BTreeSet<PodRevision>,
}

impl PodBaseline {
    /// `None` if these claims are known to have no pod.
    pub fn of(observed: &Observed, going: &BTreeSet<&str>) -> Option<Self> {
        let claims = observed.claims_by_node();
        let goes = |node: &str| {
            claims
                .get(node)
                .is_some_and(|it| going.contains(&*it.metadata.name))
        };
        let workloads = observed
            .known_workloads()
            .into_iter()
            .flat_map(|it| &it.all);
        let moving = Vec::from_iter(workloads.filter(|it| it.nodes.iter().any(|node| goes(node))));
        if going.is_empty() || (moving.is_empty() && observed.known_workloads().is_some()) {
            return None;
        }
        Some(Self {
            last_old_claim: last_made(known(&observed.claims))?,
            revisions: moving
                .iter()
                .flat_map(|it| &it.healthy)
                .copied()
                .take(MAX_RECORDED)
                .collect(),
        })
    }

    /// For a second change in one gate. The first one's nodes are no standard to judge pods by.
    pub fn extend(&mut self, later: &Self) {
        let room = MAX_RECORDED.saturating_sub(self.revisions.len());
        let new = Vec::from_iter(
            later
                .revisions
                .difference(&self.revisions)
                .take(room)
                .copied(),
        );
        self.revisions.extend(new);
    }
}

/// What has been seen of pods on old nodes, which may have gone since.
#[derive(Clone, Debug, Default)]
pub struct PodHistory {
    last_old_claim: Option<Timestamp>,
    ran_well: BTreeMap<PodRevision, bool>,
}

/// How the pods fare that have left old nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MovedPods {
    pub findings: Vec<Finding>,
    /// The workloads with such a pod that is Pending, or not Ready on a new node.
    pub unready: BTreeSet<WorkloadId>,
}

/// Whether pods are worth reading: a roll is under way, or has ended within `window`.
pub fn is_rolling(
    observed: &Observed,
    dead: &DeadClaims,
    window: SignedDuration,
    now: Timestamp,
) -> bool {
    let is_recent = |time: Timestamp| now.duration_since(time) <= window;
    observed.pools().any(|pool| {
        let name = pool.metadata.name.as_str();
        let claims = || known(&observed.claims).filter(|claim| claim.pool() == Some(name));
        let has_launched_since =
            |time| last_made(claims().filter(|it| !it.is_drifted())) >= Some(time);
        // A pool that is never rolled can keep drifted nodes for good.
        let is_mixed = (claims().filter_map(Claim::drifted_since).min()).is_some_and(|since| {
            has_launched_since(since)
                && !Budgets::of(PoolSpec(&pool.spec), Reason::Drifted).always_zero()
        });
        is_mixed
            || dead
                .of(name)
                .any(|it| it.claim.is_drifted() && is_recent(it.gone))
            || last_edit(observed, pool)
                .is_some_and(|time| is_recent(time) && has_launched_since(time))
    })
}

fn last_made<'a>(claims: impl Iterator<Item = &'a Claim>) -> Option<Timestamp> {
    claims
        .filter_map(|claim| claim.metadata.creation_timestamp)
        .max()
}

fn last_edit(observed: &Observed, pool: &LiveObject) -> Option<Timestamp> {
    let class = PoolSpec(&pool.spec)
        .class()
        .and_then(|id| observed.get(&id));
    pool.spec_edited()
        .max(class.and_then(LiveObject::spec_edited))
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Ready,
    Starting,
    Failing,
}

/// A pod on a working node of Karpenter's.
struct Placed<'a> {
    pod: &'a Pod,
    claim: &'a Claim,
    condition: Condition,
}

impl PodHistory {
    /// Learns from the pods on old nodes, and judges those on new ones. `None` if pods were not read.
    pub fn assess(
        &mut self,
        observed: &Observed,
        recorded: Option<&PodBaseline>,
        settings: &HealthSettings,
        now: Timestamp,
    ) -> Option<MovedPods> {
        let pods = observed.health_signals.pods.as_ref()?.as_ref().ok()?;
        let pods = Vec::from_iter(
            pods.values()
                .map(Arc::as_ref)
                .filter(|pod| !pod.is_deleting),
        );
        let placed = placed(observed, &pods, settings, now);
        self.take_in(recorded, observed);
        let Some(last_old) = self.last_old_claim else {
            let findings = observed
                .pools()
                .filter_map(|pool| none_runs(observed, pool, &placed));
            return Some(MovedPods {
                findings: findings.collect(),
                unready: BTreeSet::new(),
            });
        };
        let is_old = |it: &Placed<'_>| it.claim.metadata.creation_timestamp <= Some(last_old);
        let waiting = BTreeSet::from_iter(
            pods.iter()
                .filter(|it| it.unschedulable().is_some())
                .map(|it| it.revision),
        );
        for (revision, pods) in by(
            placed
                .iter()
                .filter(|it| it.claim.is_drifted() || is_old(it)),
            |it| it.pod.revision,
        ) {
            if mostly_fail(pods.iter().copied().filter(|it| is_old(it))) {
                self.ran_well.insert(revision, false);
            } else if pods
                .iter()
                .any(|it| it.claim.is_drifted() && it.condition == Condition::Ready)
                && !waiting.contains(&revision)
            {
                self.ran_well.insert(revision, true);
            }
        }

        let ran_well = |pod: &Pod| self.ran_well.get(&pod.revision) == Some(&true);
        let moved = Vec::from_iter(
            placed
                .iter()
                .filter(|it| ran_well(it.pod) && !is_old(it) && !it.claim.is_drifted()),
        );
        let unready = moved
            .iter()
            .filter(|it| it.condition != Condition::Ready)
            .map(|it| it.pod);
        let pending = pods
            .iter()
            .copied()
            .filter(|pod| pod.node.is_none() && ran_well(pod) && !pod.workload.is_daemon_set());
        // A busy cluster always has some Job starting.
        let awaited = unready
            .chain(pending)
            .filter(|pod| !pod.workload.is_batch());
        let pools = by(moved.iter().copied(), |it| {
            it.claim.pool().unwrap_or_default()
        });
        Some(MovedPods {
            unready: awaited
                .map(|pod| WorkloadId::clone(&pod.workload))
                .collect(),
            findings: pools
                .iter()
                .filter_map(|(pool, pods)| failing(pool, pods))
                .collect(),
        })
    }

    fn take_in(&mut self, recorded: Option<&PodBaseline>, observed: &Observed) {
        let Some(recorded) = recorded else {
            let drifted = known(&observed.claims).filter(|claim| claim.is_drifted());
            self.last_old_claim = self.last_old_claim.or_else(|| last_made(drifted));
            return;
        };
        if self.last_old_claim.replace(recorded.last_old_claim) != Some(recorded.last_old_claim) {
            self.ran_well.clear();
        }
        for &revision in &recorded.revisions {
            self.ran_well.entry(revision).or_insert(true);
        }
    }
}

/// Pods on a node that is dead or leaving say nothing of its spec.
fn placed<'a>(
    observed: &'a Observed,
    pods: &[&'a Pod],
    settings: &HealthSettings,
    now: Timestamp,
) -> Vec<Placed<'a>> {
    let mut claims: HashMap<_, _> = observed.claims_by_node();
    claims.retain(|_, claim| {
        !claim.is_deleting() && observed.node_of(claim).is_none_or(|it| it.is_ready())
    });
    let place = |&pod: &&'a Pod| {
        let PodState::Scheduled {
            is_ready,
            since,
            restarts,
            error,
        } = &pod.state
        else {
            return None;
        };
        let lasted = |limit| since.is_none_or(|since| now.duration_since(since) > limit);
        let condition = match is_ready {
            // With no readiness probe, a pod is Ready between its crashes.
            true if *restarts == 0 || lasted(settings.grace) => Condition::Ready,
            _ if *restarts >= CRASH_LOOP => Condition::Failing,
            false
                if lasted(settings.pods_not_ready_after)
                    || (error.is_some() && lasted(settings.grace)) =>
            {
                Condition::Failing
            }
            _ => Condition::Starting,
        };
        Some(Placed {
            pod,
            claim: claims.get(pod.node.as_deref()?)?,
            condition,
        })
    };
    pods.iter().filter_map(place).collect()
}

fn by<'p, 'a, K: Ord>(
    pods: impl Iterator<Item = &'p Placed<'a>>,
    key: impl Fn(&Placed<'a>) -> K,
) -> BTreeMap<K, Vec<&'p Placed<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pods.for_each(|pod| groups.entry(key(pod)).or_default().push(pod));
    groups
}

/// One pod in many fails for reasons of its own.
fn mostly_fail<'p, 'a: 'p>(pods: impl Iterator<Item = &'p Placed<'a>> + Clone) -> bool {
    let number = |condition| pods.clone().filter(|it| it.condition == condition).count();
    number(Condition::Failing) >= number(Condition::Ready).max(1)
}

fn failing(pool: &str, moved: &[&Placed<'_>]) -> Option<Finding> {
    let revisions = by(moved.iter().copied(), |it| it.pod.revision).into_values();
    let blamed = revisions
        .filter(|pods| mostly_fail(pods.iter().copied()))
        .flatten();
    let mut pods = Vec::from_iter(blamed.filter(|it| it.condition == Condition::Failing));
    pods.sort_by_key(|it| &*it.pod.workload);
    let workloads = BTreeSet::from_iter(pods.iter().map(|it| &*it.pod.workload));
    let message = format!(
        "pods that ran well on older nodes fail on {}: {}",
        new_nodes(&pods),
        list(workloads, 3)
    );
    let evidence = pods.iter().map(|it| {
        let (pod, node) = (it.pod, it.claim.display_name());
        format!(
            "{}/{} on {node}: {}",
            pod.workload.namespace,
            pod.name,
            symptom(pod)
        )
    });
    (!pods.is_empty()).then(|| finding(pool, message, &pods).quoting(evidence))
}

/// Once every old node has gone unseen, nothing tells which workloads ran well, so none is named.
fn none_runs(observed: &Observed, pool: &LiveObject, placed: &[Placed<'_>]) -> Option<Finding> {
    let (name, edited) = (pool.metadata.name.as_str(), last_edit(observed, pool)?);
    let own = placed
        .iter()
        .filter(|it| it.claim.pool() == Some(name) && !it.pod.workload.is_bound_to_nodes());
    let pods = Vec::from_iter(own);
    let workloads = BTreeSet::from_iter(pods.iter().map(|it| &*it.pod.workload));
    let fails_since_edit = |it: &&Placed<'_>| {
        it.condition == Condition::Failing && it.claim.metadata.creation_timestamp >= Some(edited)
    };
    (workloads.len() > 1 && pods.iter().all(fails_since_edit)).then(|| {
        let message = format!(
            "every pod fails on the {} since its spec changed: {} of {}",
            new_nodes(&pods),
            count(pods.len(), "pod"),
            count(workloads.len(), "workload")
        );
        finding(name, message, &pods).quoting(pods.iter().map(|it| symptom(it.pod)))
    })
}

fn new_nodes(pods: &[&Placed<'_>]) -> String {
    count(
        BTreeSet::from_iter(pods.iter().map(|it| &it.claim.metadata.name)).len(),
        "new node",
    )
}

fn symptom(pod: &Pod) -> String {
    match &pod.state {
        PodState::Scheduled {
            error: Some(error),
            restarts,
            ..
        } => format!("{error}, after {}", count(*restarts as usize, "restart")),
        PodState::Scheduled {
            restarts: restarts @ 1..,
            ..
        } => count(*restarts as usize, "restart"),
        _ => "not Ready".into(),
    }
}

fn finding(pool: &str, message: String, pods: &[&Placed<'_>]) -> Finding {
    let since = pods.iter().filter_map(|it| match it.pod.state {
        PodState::Scheduled { since, .. } => since,
        PodState::Unscheduled(_) => None,
    });
    (Code::PodsFailingOnNewNodes.on(&GroupKind::pool().named(pool), Severity::Error, message))
        .because(pool)
        .since(since.min())
        .advising("Revert the last change to the pool or its class, or freeze the pool: Karpenter goes on replacing good nodes. Then read those pods' logs.")
}
