//! What a rollout remembers. It is stored as JSON, so a field is only ever added, with a default.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::novelty::Novelty;
use super::release::Launches;
use super::trial::Trial;
use super::{Key, Print};
use crate::decide::plan::Consent;
use crate::model::karpenter::DateTime;
use crate::model::snapshot::Revision;

/// A revision's place in the order in which we saw them, from 1. One that a cluster was found on,
/// from before our time, is below zero.
pub type Seq = i64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub(super) revisions: BTreeMap<Seq, Known>,
    pub(super) waves: BTreeMap<String, Progress>,
    pub(super) clusters: BTreeMap<String, Member>,
    /// What the whole fleet ran before its last change.
    pub(super) previous: Option<Seq>,
    pub paused: Option<Act>,
    pub halts: Vec<Halt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub key: Key,
    pub revision: Revision,
    #[serde(default)]
    pub novelty: Novelty,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub target: Option<Seq>,
    pub passed: Option<Seq>,
    /// Whether any cluster has started on the target.
    pub begun: bool,
}

/// One cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub footing: Footing,
    /// With none, nothing is written to it.
    pub assigned: Option<Seq>,
    /// Counts its assignments, so that a look at an earlier one is never taken for news.
    pub epoch: u64,
    /// The last revision that it passed, or was found on.
    pub good: Option<Seq>,
    /// What it was found on, until the fleet has passed a revision.
    pub found: Option<Seq>,
    /// The objects whose change was found in place, and has passed no gate since. While there are
    /// any, `good` is only where a rollback can go.
    pub unproved: BTreeSet<String>,
    /// The revisions that its wave need not wait for it to pass.
    pub cleared: BTreeSet<Seq>,
    pub trial: Option<Trial>,
    /// It is to be rolled back to this, and is written nothing else meanwhile.
    pub returning: Option<Seq>,
    /// The commit that it has been rolled back from.
    pub rejected: Option<String>,
    pub approval: Option<Approval>,
    pub consents: Vec<Consent>,
    pub freeze: Option<Freeze>,
}

/// How much we know of what a cluster runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Footing {
    #[default]
    Undiscovered,
    /// We know what it runs, but not whether that ever passed a gate.
    Unvetted,
    Known,
}

/// Who did something, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Act {
    pub by: String,
    #[schemars(with = "DateTime")]
    pub at: Timestamp,
}

/// Leave for one cluster to start, on the plan that was shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub act: Act,
    /// A digest of the renders before and after.
    pub renders: String,
    /// A digest of the plan against the live cluster, if that could be made.
    pub live: Option<String>,
}

/// An operator's standing order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Freeze {
    On(Act),
    Off,
}

/// A revision that must go no further.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Halt {
    pub since: Timestamp,
    pub(super) seq: Seq,
    pub revision: Revision,
    /// The cluster that failed. `None` where an operator turned the revision down.
    pub cluster: Option<String>,
    /// That cluster's render. A later revision that has the same is no fix.
    pub(super) print: Option<Print>,
    /// How its nodes launch, where that is what failed. Nor is a revision that keeps this a fix.
    pub(super) launches: Option<Launches>,
    /// Whether we found the cluster as it is, and so know nothing for it to return to.
    pub is_found: bool,
    pub reason: String,
    pub evidence: Vec<String>,
    /// The errors that it caused. They may outlast a fix, and are no news then.
    pub(super) errors: BTreeSet<String>,
    /// The last revision that the cluster's wave had passed.
    pub(super) floor: Option<Seq>,
    pub rolls_back: bool,
    /// The nodes that the rollback has replaced again so far, or may.
    pub nodes_again: usize,
}

impl State {
    pub(super) fn newest(&self) -> Option<Seq> {
        self.revisions.keys().copied().next_back()
    }

    /// The releases that the state refers to, which must be kept.
    pub fn needs(&self) -> BTreeSet<Key> {
        let known = self.in_use().into_iter();
        let known = known.filter_map(|seq| self.revisions.get(&seq));
        known.map(|known| known.key.clone()).collect()
    }

    pub fn newest_revision(&self) -> Option<&Revision> {
        Some(&self.revisions.get(&self.newest()?)?.revision)
    }

    pub(super) fn in_use(&self) -> BTreeSet<Seq> {
        let waves = self.waves.values();
        let waves = waves.flat_map(|wave| [wave.target, wave.passed]);
        let halts = self
            .halts
            .iter()
            .flat_map(|halt| [Some(halt.seq), halt.floor]);
        let mut used: BTreeSet<_> = waves.chain(halts).flatten().collect();
        used.extend(self.newest().into_iter().chain(self.previous));
        for member in self.clusters.values() {
            let own = [member.assigned, member.good, member.found, member.returning];
            used.extend(
                own.into_iter()
                    .flatten()
                    .chain(member.cleared.iter().copied()),
            );
            used.extend(member.trial.iter().flat_map(Trial::revisions));
        }
        used
    }
}

impl Halt {
    /// If not, it stands for a rollback, which need not have followed a failure.
    pub fn is_failure(&self) -> bool {
        !self.errors.is_empty()
    }
}

impl Member {
    pub fn assign(&mut self, seq: Seq) {
        self.assigned = Some(seq);
        self.epoch += 1;
    }

    pub fn pass(&mut self, seq: Seq) {
        self.good = Some(seq);
        self.cleared.insert(seq);
        // What it was found on is no place to return to, unless that has passed too.
        let was_proved = std::mem::take(&mut self.unproved).is_empty();
        self.found = self.found.filter(|found| was_proved || *found == seq);
    }
}
