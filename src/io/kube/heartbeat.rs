//! Recognizes a Node status update that changes nothing that we keep. Building the Node only to
//! compare it costs more than parsing it.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroU64;
use std::sync::LazyLock;

use serde::Deserialize;

use super::reduced::in_one_pass;
use crate::model::karpenter::ServedNode;

/// A hash of all that an object is made from, including its name. The key is random, so a cluster
/// cannot choose a collision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(NonZeroU64);

impl Fingerprint {
    pub fn of(served: &impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(NonZeroU64::MIN.saturating_add(HASHER.hash_one(served)))
    }
}

/// For exactly one `MODIFIED` event, gives its object's fingerprint and `resourceVersion`.
pub type FingerprintEvent = fn(&[u8]) -> Option<(Fingerprint, String)>;

pub fn fingerprint_node_event(json: &[u8]) -> Option<(Fingerprint, String)> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        object: ServedNode<'a>,
    }
    let Event { r#type, object } = in_one_pass(json)?;
    (r#type == "MODIFIED").then(|| (Fingerprint::of(&object), object.resource_version().into()))
}
