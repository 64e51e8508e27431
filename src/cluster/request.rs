//! One write, as plain data.

use json_patch::{AddOperation, PatchOperation, ReplaceOperation};
use serde_json::Value;

/// What to do to one object.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Create it from this manifest.
    Create(Value),
    /// Change it. To guard against other writers, the patch replaces `/metadata/resourceVersion`
    /// with the version that it was planned on.
    Patch(json_patch::Patch),
    /// Delete it, if it is still this very object at this very version.
    Delete {
        uid: String,
        resource_version: String,
    },
}

impl Request {
    /// The value that it gives the field at a JSON pointer, if it sets that field as a whole.
    pub fn sent(&self, pointer: &str) -> Option<Value> {
        match self {
            Self::Create(object) => object.pointer(pointer).cloned(),
            Self::Patch(patch) => patch.iter().find_map(|operation| match operation {
                PatchOperation::Add(AddOperation { path, value })
                | PatchOperation::Replace(ReplaceOperation { path, value }) => {
                    (path.as_str() == pointer).then(|| value.clone())
                }
                _ => None,
            }),
            Self::Delete { .. } => None,
        }
    }
}
