//! What ran well on the nodes that a change replaces. A gate records it before the change is written.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::roll::last_made;
use crate::decide::health::index::known;
use crate::model::cluster::Observed;
use crate::model::karpenter::{Claim, Text};
use crate::model::workload::{PodRevision, RevisionPods};

/// A record must fit in an annotation. A driver that watches the roll learns the rest.
const MAX_RECORDED: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodBaseline {
    pub(super) last_old_claim: Timestamp,
    pub(super) pools: BTreeSet<String>,
    pub(super) revisions: BTreeSet<PodRevision>,
    /// How many pods each of those had that were not Ready, if any.
    unready: Vec<(PodRevision, usize)>,
}

impl PodBaseline {
    /// `None` if these claims are known to have no pod.
    pub fn of(observed: &Observed, going: &BTreeSet<&str>) -> Option<Self> {
        let claims = observed.claims_by_node();
        let is_going = |claim: &&Claim| going.contains(&*claim.metadata.name);
        let goes = |node: &Text| claims.get(node.as_str()).is_some_and(is_going);
        let workloads = observed
            .known_workloads()
            .into_iter()
            .flat_map(|it| &it.all);
        let moving = Vec::from_iter(workloads.filter(|it| it.nodes.iter().any(goes)));
        if going.is_empty() || (moving.is_empty() && observed.known_workloads().is_some()) {
            return None;
        }
        let revisions = moving
            .iter()
            .filter(|it| !it.id.is_batch())
            .flat_map(|it| &it.revisions);
        let healthy = Vec::from_iter(
            revisions
                .filter(|it| is_healthy(it, &claims))
                .take(MAX_RECORDED),
        );
        let flawed = healthy.iter().filter(|it| !it.unready.is_empty());
        Some(Self {
            last_old_claim: last_made(known(&observed.claims))?,
            pools: known(&observed.claims)
                .filter(is_going)
                .filter_map(Claim::pool)
                .map(String::from)
                .collect(),
            revisions: healthy.iter().map(|it| it.revision).collect(),
            unready: flawed.map(|it| (it.revision, it.unready.len())).collect(),
        })
    }

    /// For a second change in one gate. The first one's nodes are no standard to judge pods by.
    pub fn extend(&mut self, later: &Self) {
        let room = MAX_RECORDED.saturating_sub(self.revisions.len());
        let new = later.revisions.difference(&self.revisions).take(room);
        let new = BTreeSet::from_iter(new.copied());
        (self.unready).extend(later.unready.iter().filter(|(it, _)| new.contains(it)));
        self.revisions.extend(new);
        self.pools.extend(later.pools.iter().cloned());
    }

    pub(super) fn unready_of(&self, revision: PodRevision) -> usize {
        let mut counts = self.unready.iter();
        counts
            .find(|(it, _)| *it == revision)
            .map_or(0, |(_, pods)| *pods)
    }
}

/// Whether most of its pods are Ready in each pool. A DaemonSet may always have failed in one.
fn is_healthy(pods: &RevisionPods, claims: &HashMap<&str, &Claim>) -> bool {
    let ready = pods.ready.iter().map(|node| (node, 1));
    let unready = pods.unready.iter().flatten().map(|node| (node, -1));
    let mut balance = BTreeMap::<_, i64>::new();
    for (node, vote) in ready.chain(unready) {
        if let Some(claim) = claims.get(node.as_str()) {
            *balance.entry(claim.pool()).or_default() += vote;
        }
    }
    !balance.is_empty() && balance.values().all(|votes| *votes > 0)
}
