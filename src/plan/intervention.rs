//! Changes that we lay over Git for a while. Each is recorded on its object, so that any later run
//! carries it on or takes it back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::marks::INTERVENTION;
use crate::karpenter::LiveObject;

/// The value of the `intervention` mark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intervention {
    pub kind: Kind,
    pub since: Timestamp,
    /// The merge patch that takes it back off the spec. Git cannot do that for an ignored field.
    undo: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The pool left Git, with consent, and is being emptied.
    Retire,
    /// A static pool launches nothing more, so that its `replicas` can be lowered safely.
    Cap,
}

impl Intervention {
    pub fn on(live: &LiveObject) -> Option<Self> {
        serde_json::from_str(live.metadata.annotations.get(INTERVENTION)?).ok()
    }

    /// The record for a step that changes an object's spec to `next`.
    pub fn step(live: &LiveObject, next: &Map<String, Value>, kind: Kind, now: Timestamp) -> Self {
        Self {
            kind,
            since: Self::on(live).map_or(now, |earlier| earlier.since),
            undo: merge_patch_between(next, &spec_without(live)),
        }
    }
}

/// An object's spec as it would be with no intervention.
pub fn spec_without(live: &LiveObject) -> Map<String, Value> {
    let undo = Intervention::on(live).map(|intervention| intervention.undo);
    let spec = live.spec.as_object().cloned().unwrap_or_default();
    merged(spec, &Value::Object(undo.unwrap_or_default()))
}

/// A spec with a JSON merge patch applied.
pub fn merged(spec: Map<String, Value>, patch: &Value) -> Map<String, Value> {
    let mut spec = Value::Object(spec);
    json_patch::merge(&mut spec, patch);
    match spec {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

fn merge_patch_between(from: &Map<String, Value>, to: &Map<String, Value>) -> Map<String, Value> {
    let changed = from
        .keys()
        .chain(to.keys())
        .filter(|key| from.get(*key) != to.get(*key));
    let entry = |key: &String| match (from.get(key), to.get(key)) {
        (Some(Value::Object(from)), Some(Value::Object(to))) => {
            merge_patch_between(from, to).into()
        }
        (_, to) => to.cloned().unwrap_or_default(),
    };
    changed.map(|key| (key.clone(), entry(key))).collect()
}
