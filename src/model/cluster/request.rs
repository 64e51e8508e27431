//! One write, as plain data.

use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
use serde_json::Value;

use super::ClusterError;

/// The name under which the server records our writes.
pub const FIELD_MANAGER: &str = "fleetwright";
pub const RECORD_MANAGER: &str = "fleetwright-rollout";

/// What to do to one object.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Create it from this manifest.
    Create(Value),
    /// Change it. To guard against other writers, the patch replaces `/metadata/resourceVersion`
    /// with the version that it was planned on.
    Patch(json_patch::Patch),
    /// The same for the rollout's record, under a field manager of its own, so that the server's
    /// time for our last write stays that of the spec.
    Annotate(json_patch::Patch),
    /// Delete it, if it is still this very object at this very version.
    Delete {
        uid: String,
        resource_version: String,
    },
}

impl Request {
    pub fn field_manager(&self) -> &'static str {
        match self {
            Self::Annotate(_) => RECORD_MANAGER,
            _ => FIELD_MANAGER,
        }
    }

    /// The value that it gives the field at a JSON pointer, if it sets that field as a whole.
    pub fn sent(&self, pointer: &str) -> Option<&Value> {
        match self {
            Self::Create(object) => object.pointer(pointer),
            Self::Patch(patch) => patch.iter().find_map(|operation| match operation {
                PatchOperation::Add(AddOperation { path, value })
                | PatchOperation::Replace(ReplaceOperation { path, value }) => {
                    (path.as_str() == pointer).then_some(value)
                }
                _ => None,
            }),
            Self::Annotate(_) | Self::Delete { .. } => None,
        }
    }
}

/// Why a write did not succeed. No message quotes the object or its `userData`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// Nothing was written. Read and plan again.
    #[error("the object changed after it was read")]
    Stale,
    /// Nothing was written, and sending the same again will not help.
    #[error("{0}")]
    Refused(String),
    /// It may or may not have landed.
    #[error(transparent)]
    Failed(ClusterError),
}
