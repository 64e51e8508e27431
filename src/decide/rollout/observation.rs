//! What the rollout is told of one cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use internment::ArcIntern;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Act, CheckResult, Record, ReleaseKey};
use crate::decide::health::PodBaseline;
use crate::decide::plan::{Consent, HoldKind};
use crate::model::code::Code;
use crate::model::humanize::name_of;
use crate::model::karpenter::{CompactTime, FieldPath, ObjectId, Text};
use crate::model::workload::WorkloadId;
use crate::repo::render::Desired;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reachability {
    /// It has yet to answer for the first time.
    #[default]
    Connecting,
    Lost(String),
    Seen(Arc<Observation>),
}

/// A cluster that answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    /// Of the order that it was made under.
    pub epoch: u64,
    /// The release that `delivery` is about.
    pub planned: Option<ReleaseKey>,
    pub delivery: Delivery,
    pub record: Option<Arc<Record>>,
    /// Whether a record is to be saved, and no object of ours can take it.
    pub lacks_holder: bool,
    /// Those of the order that it was made under.
    pub halted_pools: Option<BTreeSet<String>>,
    /// Whether a halt's freeze is about to be set or lifted.
    pub is_freezing: bool,
    /// The commits that last changed it. Several, where they share a second.
    pub last_commits: BTreeSet<ReleaseKey>,
    /// The last revision that `sync` wrote ahead of its wave or from another branch, and who ran it.
    pub synced: Option<(String, Act)>,
    /// Whether an object's marks say that it was rolled back.
    pub was_rolled_back: bool,
    /// The changes that wait for consent, or would but for an approval.
    pub held: Vec<Held>,
    /// The operator who froze it, if any pool is frozen.
    pub frozen: Option<Act>,
    /// Its pools that are not frozen.
    pub thawed: Vec<String>,
    pub previews: BTreeMap<ReleaseKey, Arc<Preview>>,
    /// Only where the order asked for it. The error says what could not be read.
    pub detail: Option<Result<Detail, String>>,
}

/// How far the release has been written. Of several changes, the first here counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delivery {
    Writing(String),
    /// Time alone will not fix it.
    Stopped(String),
    /// It waits for something in the cluster, such as a retirement's next stage.
    Waiting(String),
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

/// What a gate judges.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    /// Ours.
    pub objects: BTreeMap<ObjectId, Object>,
    /// The pools whose nodes count: all but the exempt ones.
    pub pools: ArcIntern<BTreeSet<String>>,
    /// Those pools' claims.
    pub claims: BTreeMap<String, Node>,
    /// Causes come before their consequences.
    pub errors: Vec<Error>,
    /// By pool, why its drifted nodes are not going.
    pub stalls: BTreeMap<String, String>,
    /// All that an upgrade of Karpenter would change.
    pub versions: ArcIntern<BTreeMap<String, String>>,
    /// The objects that have yet to get the release.
    pub unwritten: BTreeSet<ObjectId>,
    /// Those with a pod that has moved, and is not Ready. `None` until the pods have been read.
    pub unready_workloads: Option<BTreeSet<WorkloadId>>,
    /// The latest result of each.
    pub checks: BTreeMap<String, CheckResult>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// The commit that last changed it.
    pub commit: String,
    /// When its spec was last written, by the server's clock.
    pub written: Option<Timestamp>,
    /// The commit that it was rolled back from.
    pub rejected: Option<String>,
    /// `None` until Karpenter has judged its present spec.
    pub is_ready: Option<bool>,
    /// The pools that launch from it.
    pub pools: ArcIntern<BTreeSet<String>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub pool: Text,
    pub created: CompactTime,
    /// Marked so, or made from another spec than the present one.
    pub drifted: bool,
    pub drifted_since: CompactTime,
    pub leaving: bool,
    /// Karpenter has chosen to replace it, and may be waiting for the replacement.
    pub is_chosen: bool,
    pub initialized: bool,
    /// It has initialized, and is no longer Ready.
    pub is_dead: bool,
    /// If it has launched and not registered, when that counts as `registration-failing`.
    pub join_deadline: CompactTime,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub key: ErrorKey,
    pub message: String,
    pub evidence: Vec<String>,
    pub since: Option<Timestamp>,
    /// The claims that it is about, if it is about particular ones.
    pub claims: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ErrorKey {
    pub code: Code,
    #[serde(flatten)]
    pub object: ObjectId,
}

/// What a release would change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preview {
    /// What an approval binds to.
    pub digest: String,
    /// None if the cluster has the release already.
    pub changes: Vec<FieldChange>,
    /// The claims that go for certain.
    pub replaced: BTreeSet<String>,
    /// How many go, or may.
    pub at_risk: usize,
    /// By changed object, the pools in one of which a new node must initialize.
    pub to_prove: BTreeMap<ObjectId, BTreeSet<String>>,
    /// The same, where only consolidation would launch a node, so that none may come.
    pub to_prove_if_launched: BTreeMap<ObjectId, BTreeSet<String>>,
    /// `None` if no pod moves.
    pub pods: Option<PodBaseline>,
}

/// One changed field, or with no path a whole object that comes or goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FieldChange {
    #[serde(flatten)]
    pub object: ObjectId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<FieldPath>,
    /// Whether it bears on how nodes launch.
    pub launches: bool,
}

impl Reachability {
    pub fn differs_only_in_detail(&self, other: &Self) -> bool {
        let rest = |it: &Observation| Observation {
            detail: None,
            ..it.clone()
        };
        matches!((self, other), (Self::Seen(a), Self::Seen(b)) if rest(a) == rest(b) && a.detail.is_some() == b.detail.is_some())
    }
}

impl Held {
    pub fn is_met_by(&self, consent: &Consent) -> bool {
        self.digest == consent.change && self.holds.contains(&consent.hold)
    }
}

impl Detail {
    pub fn claims_in<'a>(
        &'a self,
        pools: &'a BTreeSet<String>,
    ) -> impl Iterator<Item = (&'a String, &'a Node)> {
        self.claims
            .iter()
            .filter(|(_, node)| pools.contains(node.pool.as_str()))
    }

    pub fn error_keys(&self) -> BTreeSet<ErrorKey> {
        self.errors.iter().map(|error| error.key.clone()).collect()
    }
}

impl ErrorKey {
    /// Whether it is about getting nodes, so that no change to a limit or a budget fixes it.
    pub fn is_about_nodes(&self) -> bool {
        use Code::*;
        matches!(
            self.code,
            ClassNotReady
                | ClaimChurn
                | LaunchFailing
                | InsufficientCapacity
                | NoInstanceTypes
                | RegistrationFailing
                | NodeNotInitialized
                | NodesNotReady
                | PodsFailingOnNewNodes
                | DriftedAtBirth
        )
    }
}

impl fmt::Display for ErrorKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", name_of(self.code), self.object)
    }
}

impl FieldChange {
    /// The field's value in a render.
    pub fn value_in(&self, desired: &Desired) -> Option<Value> {
        let object = desired.rendered.objects.get(&self.object)?.to_json();
        match &self.path {
            Some(path) => path.get(&object).cloned(),
            None => Some(object),
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let mut paths = self.path.iter().zip(&other.path);
        self.object == other.object && paths.all(|(ours, theirs)| ours.overlaps(theirs))
    }
}
