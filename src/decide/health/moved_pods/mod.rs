//! The finding `pods-failing-on-new-nodes`, and the pods that a gate waits for.
//!
//! Nodes are blamed only for a pod revision that ran well on the nodes before them. So a workload
//! that was failing already, or a bad release of an application in mid-roll, blames nothing.

mod baseline;
mod finding;
mod placed;
mod roll;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use self::baseline::PodBaseline;
use self::placed::{Condition, Placed, group_by, mostly_fail};
pub use self::roll::is_rolling;
use self::roll::last_made;
use super::Finding;
use super::index::known;
use crate::model::cluster::Observed;
use crate::model::workload::{Pod, PodRevision, WorkloadId};
use crate::repo::fleet::HealthSettings;

/// What has been seen of pods during a roll. The nodes that they were on may have gone since.
#[derive(Clone, Debug, Default)]
pub struct PodHistory {
    /// When the youngest of the old claims was made. Later ones are new.
    last_old_claim: Option<Timestamp>,
    /// Those whose nodes are being replaced.
    pools: BTreeSet<String>,
    ran_well: BTreeMap<PodRevision, bool>,
    /// Those that have left the old nodes and been Ready. Their later pods are not waited for.
    arrived: BTreeSet<PodRevision>,
    /// Those that have been Ready on a pool's new nodes for a while.
    stable: BTreeSet<(PodRevision, String)>,
}

/// How the pods fare that have left old nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MovedPods {
    pub findings: Vec<Finding>,
    /// The workloads with such a pod that is Pending, or not Ready on a new node.
    pub unready: BTreeSet<WorkloadId>,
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
        // A Job's pod comes and goes, and may fail on any node.
        let pods = Vec::from_iter(
            pods.values()
                .map(Arc::as_ref)
                .filter(|it| !it.workload.is_batch()),
        );
        let placed = Placed::all(observed, &pods, settings, now);
        self.note_roll(observed, recorded);
        self.learn_from_old_nodes(&placed);

        let mut findings = self.blame(&placed);
        let unwatched = observed.pools().filter(|pool| {
            let name = &pool.metadata.name;
            recorded.is_none()
                && !self.pools.contains(name)
                && findings.iter().all(|it| it.object.name != *name)
        });
        findings.extend(Vec::from_iter(
            unwatched.filter_map(|pool| finding::none_runs(observed, pool, &placed)),
        ));
        Some(MovedPods {
            unready: self.await_arrivals(&pods, &placed, recorded),
            findings,
        })
    }

    fn note_roll(&mut self, observed: &Observed, recorded: Option<&PodBaseline>) {
        let drifted = || known(&observed.claims).filter(|claim| claim.is_drifted());
        match recorded {
            Some(recorded) => {
                if self.last_old_claim != Some(recorded.last_old_claim) {
                    *self = Self {
                        last_old_claim: Some(recorded.last_old_claim),
                        ..Self::default()
                    };
                }
                self.pools.clone_from(&recorded.pools);
                for &revision in &recorded.revisions {
                    self.ran_well.entry(revision).or_insert(true);
                }
            }
            None => {
                self.last_old_claim = self.last_old_claim.or_else(|| last_made(drifted()));
                self.pools
                    .extend(drifted().filter_map(|it| it.pool()).map(String::from));
            }
        }
        // A second change: what the first one's nodes showed says nothing of its own.
        if last_made(drifted()) > self.last_old_claim {
            (self.arrived, self.stable) = Default::default();
        }
    }

    fn is_old(&self, pod: &Placed<'_>) -> bool {
        pod.claim.metadata.creation_timestamp.get() <= self.last_old_claim
    }

    fn ran_well(&self, pod: &Pod) -> bool {
        self.ran_well.get(&pod.revision) == Some(&true)
    }

    /// A DaemonSet's pods go nowhere, so they say nothing of a pool that is not being rolled.
    fn has_moved(&self, it: &Placed<'_>) -> bool {
        let is_rolled = || !it.pod.workload.is_bound_to_nodes() || self.pools.contains(it.pool());
        self.ran_well(it.pod) && !self.is_old(it) && !it.claim.is_drifted() && is_rolled()
    }

    fn learn_from_old_nodes(&mut self, placed: &[Placed<'_>]) {
        let is_going = |it: &Placed<'_>| it.claim.is_drifted() && self.pools.contains(it.pool());
        let ready = placed
            .iter()
            .filter(|it| is_going(it) && it.condition.is_ready());
        let good = Vec::from_iter(ready.map(|it| (it.pod.revision, true)));
        let old = group_by(placed.iter().filter(|it| self.is_old(it)), |it| {
            (it.pod.revision, it.pool())
        });
        let bad = old.iter().filter(|(_, pods)| mostly_fail(pods));
        self.ran_well.extend(
            good.into_iter()
                .chain(bad.map(|((revision, _), _)| (*revision, false))),
        );
    }

    /// A revision that fails after it has been stable may have lost its database. That is put down
    /// to the nodes only while it still runs on old ones.
    fn blame(&mut self, placed: &[Placed<'_>]) -> Vec<Finding> {
        let on_old = placed
            .iter()
            .filter(|it| self.is_old(it) && it.condition.is_ready());
        let runs_on_old = BTreeSet::from_iter(on_old.map(|it| it.pod.revision));
        let moved = group_by(placed.iter().filter(|it| self.has_moved(it)), |it| {
            (it.pod.revision, it.pool())
        });
        let mut blamed = BTreeMap::<_, Vec<_>>::new();
        for ((revision, pool), pods) in moved {
            let key = (revision, pool.to_owned());
            if mostly_fail(&pods)
                && (runs_on_old.contains(&revision) || !self.stable.contains(&key))
            {
                let failing = pods
                    .into_iter()
                    .filter(|it| it.condition == Condition::Failing);
                blamed.entry(pool).or_default().extend(failing);
            } else if pods.iter().all(|it| it.condition == Condition::Stable) {
                self.stable.insert(key);
            }
        }
        blamed
            .into_iter()
            .map(|(pool, pods)| finding::ran_well_before(pool, pods))
            .collect()
    }

    /// A busy cluster always has some pod starting, so each revision is waited for only once.
    fn await_arrivals(
        &mut self,
        pods: &[&Pod],
        placed: &[Placed<'_>],
        recorded: Option<&PodBaseline>,
    ) -> BTreeSet<WorkloadId> {
        let moved = Vec::from_iter(placed.iter().filter(|it| self.has_moved(it)));
        let starting = moved
            .iter()
            .filter(|it| matches!(it.condition, Condition::Starting | Condition::Failing));
        let pending = pods
            .iter()
            .copied()
            .filter(|it| it.node.is_none() && !it.is_deleting && self.ran_well(it));
        let mut unready = BTreeMap::<_, Vec<_>>::new();
        for pod in starting.map(|it| it.pod).chain(pending) {
            unready.entry(pod.revision).or_default().push(pod);
        }
        unready.retain(|revision, pods| {
            !self.arrived.contains(revision)
                && pods.len() > recorded.map_or(0, |it| it.unready_of(*revision))
        });
        let staying = placed
            .iter()
            .filter(|it| it.claim.is_drifted() || it.condition == Condition::Leaving);
        let staying = BTreeSet::from_iter(staying.map(|it| it.pod.revision));
        let ready = moved
            .iter()
            .filter(|it| it.condition.is_ready())
            .map(|it| it.pod.revision);
        self.arrived
            .extend(ready.filter(|it| !staying.contains(it) && !unready.contains_key(it)));
        unready
            .into_values()
            .flatten()
            .map(|pod| WorkloadId::clone(&pod.workload))
            .collect()
    }
}
