//! A selector of pods, in its structured form.

use serde::Deserialize;

use crate::model::karpenter::{Pairs, Requirement, StringMap};

/// An empty one matches every pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: StringMap,
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Pairs) -> bool {
        (self.match_labels.iter()).all(|(key, value)| labels.get(key) == Some(value))
            && (self.match_expressions.iter()).all(|it| it.allows(labels.get(&it.key)))
    }
}
