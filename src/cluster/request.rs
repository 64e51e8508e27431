//! One write, as plain data.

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
