//! What a rollout is told of one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Key};
use crate::decide::plan::{Consent, HoldKind};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Sight {
    /// It has yet to answer for the first time.
    #[default]
    Connecting,
    Lost(String),
    Seen(Arc<Look>),
}

/// A cluster that answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Look {
    /// Of the order that it was made under.
    pub epoch: u64,
    pub delivery: Delivery,
    /// The changes that wait for consent, or would but for an approval.
    pub held: Vec<Held>,
    /// Who froze it, if any pool is frozen.
    pub frozen: Option<Act>,
    /// Its pools that are not frozen.
    pub thawed: Vec<String>,
    /// Only where the order asked for it. The error says what could not be read.
    pub detail: Option<Result<Detail, String>>,
}

/// How far the assigned revision has been written. Of several changes, the first here counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delivery {
    Writing(String),
    /// Time alone will not mend it.
    Stopped(String),
    /// It waits for the cluster, as a retirement does.
    Pending(String),
    #[default]
    Landed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Held {
    pub object: String,
    pub holds: Vec<HoldKind>,
    /// What an approval binds to.
    #[serde(rename = "plan")]
    pub digest: String,
}

/// What a gate judges. Objects are named as in `NodePool/web`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    /// The objects of Git that are not Ready, and whether Karpenter has judged their present spec.
    pub unready: BTreeMap<String, bool>,
    /// The pools whose nodes count: all but the exempt ones.
    pub pools: BTreeSet<String>,
    /// Those pools' claims.
    pub claims: BTreeMap<String, Node>,
    /// By code and object.
    pub errors: BTreeMap<String, Error>,
    /// By pool, why its drifted nodes are not going.
    pub stalls: BTreeMap<String, String>,
    /// All that an upgrade of Karpenter would change.
    pub versions: BTreeMap<String, String>,
    pub marks: BTreeMap<String, Mark>,
    pub previews: BTreeMap<Key, Preview>,
    /// What it has yet to get of its assigned revision.
    pub unwritten: Preview,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub pool: String,
    pub created: Option<Timestamp>,
    /// Marked so, or made from another spec than the present one.
    pub drifted: bool,
    pub leaving: bool,
    pub registered: bool,
    /// If it has launched and not registered, when that counts as `registration-failing`.
    pub join_deadline: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Error {
    /// Lower for a cause than for its consequences.
    pub rank: usize,
    pub message: String,
    pub evidence: Vec<String>,
    pub since: Option<Timestamp>,
}

/// What an object of ours says of its last change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mark {
    pub revision: String,
    pub committed: Option<Timestamp>,
    pub written: Option<Timestamp>,
    /// The commit that this change rolled back.
    pub rejected: Option<String>,
    /// The pools that launch from it. None for an object that has never been changed.
    pub pools: BTreeSet<String>,
    pub is_class: bool,
    pub is_retiring: bool,
}

/// What another revision would change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    pub digest: String,
    /// None if the cluster has the revision already.
    pub touches: Vec<Touch>,
    /// The claims that go for certain.
    pub doomed: BTreeSet<String>,
    /// How many go, or may.
    pub nodes: usize,
    /// By changed object, the pools in one of which a new node must register.
    pub to_prove: BTreeMap<String, BTreeSet<String>>,
}

/// One changed field, or a whole object that comes or goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub object: String,
    /// Empty for the whole object.
    pub path: String,
    /// Whether it bears on how nodes launch.
    pub launches: bool,
}

impl Look {
    pub fn is_writing(&self) -> bool {
        matches!(self.delivery, Delivery::Writing(_))
    }

    pub fn stop(&mut self, reason: &str) {
        self.delivery = Delivery::Stopped(reason.into());
    }
}

impl Held {
    pub fn is_met_by(&self, consent: &Consent) -> bool {
        self.digest == consent.change && self.holds.contains(&consent.hold)
    }
}

impl Mark {
    /// Whether the change is known to have been written after this.
    pub fn follows(&self, time: Option<Timestamp>) -> bool {
        time.is_some() && time < self.written
    }
}

impl Preview {
    pub fn retired_pools(&self) -> impl Iterator<Item = &String> {
        let touches = self.touches.iter();
        let retirements = touches.filter(|touch| touch.path.is_empty() && touch.launches);
        retirements.map(|touch| &touch.object)
    }
}

impl Touch {
    pub fn overlaps(&self, other: &Self) -> bool {
        let (a, b) = (&self.path, &other.path);
        self.object == other.object && (a.starts_with(b) || b.starts_with(a))
    }
}

impl Detail {
    /// The time of the newest commit that changed the cluster, or outside Git, of the last write.
    pub fn last_change(&self) -> Option<Timestamp> {
        let marks = self.marks.values();
        marks.filter_map(|it| it.committed.or(it.written)).max()
    }

    pub fn claims_in<'a>(
        &'a self,
        pools: &'a BTreeSet<String>,
    ) -> impl Iterator<Item = (&'a String, &'a Node)> {
        let claims = self.claims.iter();
        claims.filter(|(_, node)| pools.contains(&node.pool))
    }
}
