//! A claim and its Node as one thing, and what Karpenter will do about it.

use std::collections::HashSet;

use foldhash::fast::RandomState;
use jiff::Timestamp;

use crate::decide::health::blocker::Blocker;
use crate::decide::health::index::{ClusterIndex, PoolIndex};
use crate::decide::health::replacement::Stalls;
use crate::model::karpenter::{Claim, Node, Stage, label, pool_hash};

/// At least one of the two is there.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub claim: Option<&'a Claim>,
    node: Option<&'a Node>,
}

/// Whether a machine is going to be replaced. Sorts worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Replacement {
    /// Karpenter sees nothing wrong with it.
    Stays,
    Held(Blocker),
    /// The claims cannot be read.
    Unknown,
    Replaced,
}

impl<'a> Machine<'a> {
    /// Those that are launched, and neither dead nor on their way out.
    pub fn all(facts: &ClusterIndex<'a>, pool: &PoolIndex<'a>) -> Vec<Self> {
        let launched = pool.claims.iter().filter(|claim| claim.is_launched());
        let mut claimed =
            HashSet::with_capacity_and_hasher(pool.claims.len(), RandomState::default());
        claimed.extend(launched.filter_map(|claim| claim.status.node_name.as_ref()));
        // A Node appears a moment before its claim names it.
        let is_expected = pool.running().any(|claim| claim.status.node_name.is_none());
        let is_alone = |node: &&&Node| {
            let is_joining = is_expected
                && facts.within(node.metadata.creation_timestamp.get(), facts.settings.grace);
            !claimed.contains(&node.metadata.name)
                && node.metadata.deletion_timestamp.get().is_none()
                && !is_joining
        };
        let claims = pool
            .running()
            .filter(|claim| !facts.observed.is_dead(claim));
        let claims = claims.map(|claim| Self {
            claim: Some(claim),
            node: facts.observed.node_of(claim),
        });
        let nodes = pool.nodes.iter().filter(is_alone).map(|node| Self {
            claim: None,
            node: Some(node),
        });
        claims.chain(nodes).collect()
    }

    pub fn name(self) -> &'a str {
        let node = self.node.map(Node::name);
        node.or(self.claim.map(Claim::display_name))
            .unwrap_or_default()
    }

    /// The Node's value, which pods go by. Failing that, the one that the claim will give it.
    pub fn label(self, key: &str) -> Option<&'a str> {
        let of_node = self.node.and_then(|node| node.label(key));
        of_node.or_else(|| self.claim_label(key))
    }

    pub fn claim_label(self, key: &str) -> Option<&'a str> {
        label::value(&self.claim?.metadata.labels, key)
    }

    /// Whether `allows` refuses its label. An absent one counts only once it has all its labels.
    pub fn breaks(self, key: &str, allows: impl Fn(Option<&str>) -> bool) -> bool {
        let found = self.label(key);
        let is_complete = || {
            self.node.is_some()
                && self
                    .claim
                    .is_some_and(|claim| claim.has_reached(Stage::Registered))
        };
        !allows(found) && (found.is_some() || is_complete())
    }

    pub fn created(self) -> Option<Timestamp> {
        let metadata = self.claim.map(|claim| &claim.metadata);
        metadata
            .or(self.node.map(|node| &node.metadata))?
            .creation_timestamp
            .get()
    }

    pub fn outlook(
        self,
        facts: &ClusterIndex<'_>,
        pool: &PoolIndex<'_>,
        stalls: &Stalls<'_>,
    ) -> Replacement {
        let Some(claim) = self.claim else {
            return facts
                .observed
                .claims
                .as_ref()
                .map_or(Replacement::Unknown, |_| Replacement::Stays);
        };
        // Karpenter takes a moment to mark the nodes that an edit has outdated.
        let edited = pool.object.spec_edited();
        let is_outdated = || {
            let hash = pool_hash(pool.spec);
            claim
                .pool_hash()
                .is_some_and(|stamp| Some(stamp.hash) != hash.as_deref())
                || pool
                    .requirements
                    .broken_by(&claim.metadata.labels)
                    .is_some()
        };
        let awaits_mark =
            facts.within(edited, facts.settings.grace) && self.created() <= edited && is_outdated();
        match stalls.blocker_of(claim) {
            Some(blocker) => Replacement::Held(blocker),
            None if claim.is_drifted() || awaits_mark => Replacement::Replaced,
            None => Replacement::Stays,
        }
    }
}
