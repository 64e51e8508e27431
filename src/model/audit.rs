//! Who did what, and why. A command notes its write on the object, so that a hub can record it later.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::karpenter::{DateTime, LiveObject};
use crate::model::snapshot::Revision;

pub const MARK: &str = "fleetwright.dev/writes";
/// A hub that is away for longer than this many writes of one object misses the earliest.
const MAX_WRITES: usize = 5;
const MAX_REASON: usize = 200;
const MAX_NAME: usize = 100;

/// Who did something, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Act {
    pub by: String,
    #[schemars(with = "DateTime")]
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When it is meant to end. An alert then says so, and nothing changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<DateTime>")]
    pub until: Option<Timestamp>,
}

/// One write by a command, rather than by a hub's own loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedWrite {
    #[serde(flatten)]
    pub act: Act,
    #[serde(flatten)]
    pub operation: Operation,
    /// The first few that it changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<LoggedField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case")]
pub enum Operation {
    Sync {
        revision: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        created: bool,
        /// The revision that the object had, unless this is a rollback.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaced: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        bypasses: Vec<Bypass>,
    },
    AvoidZone {
        zone: String,
    },
    RestoreZone {
        zone: String,
    },
    Expedite {
        commit: String,
    },
    CancelExpedite {
        commit: String,
    },
}

/// `userData` is its digest here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedField {
    pub path: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// A safeguard of the rollout that an operator went past.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "kebab-case")]
pub enum Bypass {
    Expedite,
    AllAtOnce,
    /// The wave requires one, and the change went there without.
    Approval {
        wave: String,
    },
    /// `sync --approve`, which approves whatever the plan turns out to be.
    ApprovalInAdvance {
        wave: String,
    },
    /// Of a cluster, or of a wave with no managed one.
    Skip {
        skipped: String,
    },
}

/// The run of `sync` that delivers a render.
#[derive(Clone, Debug, PartialEq)]
pub struct SyncRun {
    pub act: Act,
    pub bypasses: Vec<Bypass>,
}

impl Act {
    pub fn new(by: impl Into<String>, at: Timestamp) -> Self {
        Self {
            by: by.into(),
            at,
            reason: None,
            until: None,
        }
    }

    /// From what an operator has typed.
    pub fn checked(
        by: &str,
        reason: Option<&str>,
        lasts: Option<std::time::Duration>,
        at: Timestamp,
    ) -> Result<Self, String> {
        let line = |what: &str, text: &str, most: usize| match text.trim() {
            text if (1..=most).contains(&text.len()) && !text.contains(char::is_control) => {
                Ok(text.to_owned())
            }
            _ => Err(format!("{what} of 1 to {most} bytes, on one line")),
        };
        let until = |lasts| at.checked_add(lasts).map_err(|_| "`for` is too long");
        Ok(Self {
            by: line("`by` must be a name", by, MAX_NAME)?,
            reason: reason
                .map(|it| line("`reason` must be a text", it, MAX_REASON))
                .transpose()?,
            until: lasts.map(until).transpose()?,
            at,
        })
    }

    /// To follow a sentence: ` (INC-42; meant to end at …)`, or nothing.
    pub fn note(&self) -> String {
        let until = self.until.map(|time| format!("meant to end at {time:.0}"));
        match Vec::from_iter(self.reason.clone().into_iter().chain(until)) {
            parts if parts.is_empty() => String::new(),
            parts => format!(" ({})", parts.join("; ")),
        }
    }
}

impl LoggedWrite {
    /// Oldest first. Empty where the mark is absent or damaged.
    pub fn all_on(live: &LiveObject) -> Vec<Self> {
        let mark = live.metadata.annotations.get(MARK);
        mark.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// The run of `sync` that gave an object this revision, if one did.
    pub fn sync_of(live: &LiveObject, id: &str) -> Option<Self> {
        let mut writes = Self::all_on(live).into_iter();
        writes
            .rfind(|it| matches!(&it.operation, Operation::Sync { revision, .. } if revision == id))
    }

    /// The mark's value once this has been added.
    pub fn added_to(self, live: Option<&LiveObject>) -> String {
        let mut all = live.map(Self::all_on).unwrap_or_default();
        all.push(self);
        serde_json::json!(all[all.len().saturating_sub(MAX_WRITES)..]).to_string()
    }
}

impl Bypass {
    pub fn describe(&self, revision: Option<&str>) -> String {
        let revision = revision.map_or("the revision".into(), Revision::shorten);
        match self {
            Self::Expedite => format!("expedited the fields of {revision}, ahead of the waves"),
            Self::AllAtOnce => {
                format!("`sync --all-at-once` wrote {revision}, with no wave or gate")
            }
            Self::Approval { wave } => {
                format!("{revision} was written without the approval that wave {wave} requires")
            }
            Self::ApprovalInAdvance { wave } => {
                format!("`sync --approve {wave}` approved {revision} before its plan was made")
            }
            Self::Skip { skipped } => format!("{revision} goes on without the proof of {skipped}"),
        }
    }
}
