//! What a rollout adds to the history.

use serde::{Deserialize, Serialize};

use crate::model::snapshot::Revision;

/// Something for the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolloutEvent {
    pub kind: EventKind,
    pub revision: Option<Revision>,
    pub cluster: Option<String>,
    pub wave: Option<String>,
    /// For an assignment, who approved it.
    pub actor: Option<String>,
    /// The one that an operator gave.
    pub reason: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Found,
    Assigned,
    RolledBack,
    Passed,
    WavePassed,
    WaveSkipped,
    Failed,
    ApprovalVoid,
    Approved,
    Paused,
    Resumed,
    Skipped,
    RollbackOrdered,
    Frozen,
    Unfrozen,
}
