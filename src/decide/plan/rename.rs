//! Recognises a pool that has only been given another name.

use serde_json::{Value, json};

use crate::model::karpenter::{ObjectId, differences};

/// A rename often touches a label or a class's name too.
const MAX_DIFFERENCES: usize = 3;

/// Of the pools that could succeed an old one, the most alike, if it is alike enough. Each comes
/// with whether it is new: one that is delivered already must be the very same.
pub fn successor<'a>(
    old: &Value,
    pools: impl Iterator<Item = (&'a ObjectId, &'a Value, bool)>,
) -> Option<ObjectId> {
    let old = json!({"spec": old});
    let alike = pools.filter_map(|(id, spec, is_new)| {
        let distance = differences(&old, &json!({"spec": spec})).len();
        (distance <= if is_new { MAX_DIFFERENCES } else { 0 }).then_some((distance, !is_new, id))
    });
    alike.min().map(|(.., id)| id.clone())
}
