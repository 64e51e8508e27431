//! The fields that differ between two renders of an object, to be set on a third.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::karpenter::{FieldPath, Step, differences};

/// A list whose items have no key changes as a whole, since another commit may have moved them. What
/// is removed goes with the parents that it leaves empty, since empty and absent differ.
pub fn changed_paths(old: &Value, new: &Value) -> BTreeSet<FieldPath> {
    let whole = |path: &FieldPath| {
        let mut whole = FieldPath::default();
        for step in path
            .steps()
            .iter()
            .take_while(|it| !matches!(it, Step::Index(_)))
        {
            whole = whole.then(step.clone());
            if whole.get(new).is_none() {
                break;
            }
        }
        whole
    };
    differences(old, new)
        .iter()
        .map(|it| whole(&it.path))
        .collect()
}

/// Of several entries with one key, all.
pub fn value_at(path: &FieldPath, object: &Value) -> Option<Value> {
    let Some((Step::Entry(key), list)) = path.steps().split_last() else {
        return path.get(object).cloned();
    };
    let list = FieldPath::from_iter(list.iter().cloned())
        .get(object)?
        .as_array()?;
    let entries = Vec::from_iter(list.iter().filter(|it| it["key"] == **key).cloned());
    (!entries.is_empty()).then(|| entries.into())
}
