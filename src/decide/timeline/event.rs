//! The kinds of entry. To add one, add its variant, its name in `KINDS` and its sentence: the store,
//! the API and `history` need no change.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::decide::drift::FieldReport;
use crate::decide::plan::Action;
use crate::model::audit::Bypass;
use crate::model::code::{Code, Severity};
use crate::model::humanize::shorten;

const MAX_FIELDS: usize = 50;
const MAX_VALUE: usize = 200;

/// One thing that happened.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub time: Timestamp,
    /// `None` for the fleet as a whole.
    pub cluster: Option<String>,
    pub pool: Option<String>,
    /// Who did it, where that is known and was not the hub or Karpenter.
    pub actor: Option<String>,
    pub event: Event,
}

/// Objects are named as in `NodePool/web`, and revisions in full.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "details")]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Event {
    Commit {
        revision: String,
        subject: Option<String>,
        /// As the commit gives them. Git does not check either.
        author: Option<String>,
        email: Option<String>,
    },
    Write {
        object: String,
        action: Action,
        revision: String,
        reverts_drift: bool,
        /// It was only a step on the way to that action.
        stage: bool,
        fields: Vec<FieldChange>,
        /// How many it replaces or removes, or may.
        nodes: Option<usize>,
        /// `sync` made it, and not the hub.
        by_sync: bool,
        reason: Option<String>,
    },
    /// An operator went past a safeguard of the rollout.
    Bypass {
        #[serde(flatten)]
        what: Bypass,
        revision: Option<String>,
        reason: Option<String>,
    },
    /// By another tool, or by hand.
    ObjectCreated {
        object: String,
    },
    /// By anything but this hub.
    ObjectDeleted {
        object: String,
        /// If so, it was most likely a `sync`.
        was_retiring: bool,
    },
    Intervention {
        object: String,
        what: String,
    },
    DriftOpened {
        object: String,
        manager: Option<String>,
        fields: Vec<FieldChange>,
    },
    DriftClosed {
        object: String,
    },
    FindingOpened {
        code: Code,
        severity: Severity,
        object: String,
        cause: String,
        message: String,
        evidence: Vec<String>,
    },
    FindingClosed {
        code: String,
        object: String,
        cause: String,
        opened: Timestamp,
    },
    ImagesChanged {
        object: String,
        added: Vec<String>,
        removed: Vec<String>,
    },
    ControllerChanged {
        from: Option<String>,
        to: String,
    },
    NodeLaunched(Launch),
    NodeRemoved(Removal),
    /// Claims that died before they had a machine.
    LaunchesFailed {
        claims: usize,
        since: Timestamp,
        /// Of the last one that gave any.
        reason: Option<String>,
    },
    /// A cluster was given another revision, or found on one.
    Assigned(Decision),
    /// Anything else that a rollout or its operator did.
    Rollout(Decision),
    /// A token was made for its agent.
    AgentAdded {},
    AgentRevoked {},
    AgentJoined {
        version: String,
        read_only: bool,
    },
    /// The last of its links has ended.
    AgentLeft {},
    /// One that had a valid token.
    AgentRefused {
        reason: String,
    },
    /// The store's queue overflowed.
    EntriesLost {
        entries: u64,
        since: Timestamp,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    pub claim: String,
    pub node: Option<String>,
    pub requested: BTreeMap<String, String>,
    pub types_allowed: Option<u32>,
    pub instance_type: Option<String>,
    pub capacity_type: Option<String>,
    pub zone: Option<String>,
    pub image: Option<String>,
    /// From the claim's creation. `None` for a machine that was never ready.
    pub seconds_to_ready: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub claim: String,
    pub node: Option<String>,
    pub reason: Reason,
    /// Karpenter's reason for a drifted node.
    pub drift: Option<String>,
    /// The commit that caused it.
    pub revision: Option<String>,
    pub lived_seconds: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    pub what: crate::decide::rollout::EventKind,
    pub revision: Option<String>,
    pub subject: Option<String>,
    pub wave: Option<String>,
    /// The one that an operator gave.
    pub reason: Option<String>,
    #[serde(skip)]
    pub message: String,
}

/// Why a node went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Drifted,
    Empty,
    Underutilized,
    Expired,
    NeverRegistered,
    ScaledDown,
    PoolRetired,
    PoolDeleted,
    /// The cloud took its machine back.
    Interrupted,
    /// Nothing says why: a person, a repair, or a machine that vanished.
    Deleted,
    /// It went while the hub was not looking.
    #[serde(other)]
    Unseen,
}

/// One field's value before and after, as people read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FieldChange {
    pub path: String,
    pub from: String,
    pub to: String,
}

impl FieldChange {
    /// From reports, since those show `userData` as its digest. `order` turns the live value and
    /// Git's into before and after.
    pub fn of<'a>(
        fields: impl IntoIterator<Item = &'a FieldReport>,
        order: fn([String; 2]) -> (String, String),
    ) -> Vec<Self> {
        let change = |field: &FieldReport| {
            let (from, to) = order(field.texts().map(|text| shorten(&text, MAX_VALUE)));
            let path = field.path.to_string();
            Self { path, from, to }
        };
        fields.into_iter().take(MAX_FIELDS).map(change).collect()
    }
}

impl Event {
    pub const KINDS: &[&str] = &[
        "commit",
        "write",
        "intervention",
        "bypass",
        "object-created",
        "object-deleted",
        "drift-opened",
        "drift-closed",
        "finding-opened",
        "finding-closed",
        "images-changed",
        "controller-changed",
        "node-launched",
        "node-removed",
        "launches-failed",
        "assigned",
        "rollout",
        "agent-added",
        "agent-revoked",
        "agent-joined",
        "agent-left",
        "agent-refused",
        "entries-lost",
    ];

    /// Those that say who changed what. The store keeps them for longer.
    pub const AUDIT_KINDS: &[&str] = &[
        "commit",
        "write",
        "intervention",
        "bypass",
        "object-created",
        "object-deleted",
        "drift-opened",
        "drift-closed",
        "assigned",
        "rollout",
        "agent-added",
        "agent-revoked",
        "entries-lost",
    ];

    pub fn at(self, time: Timestamp) -> Entry {
        Entry {
            time,
            cluster: None,
            pool: None,
            actor: None,
            event: self,
        }
    }
}

impl Entry {
    pub fn in_pool(self, pool: Option<&str>) -> Self {
        let pool = pool.map(Into::into);
        Self { pool, ..self }
    }

    pub fn by(self, actor: Option<String>) -> Self {
        Self { actor, ..self }
    }
}
