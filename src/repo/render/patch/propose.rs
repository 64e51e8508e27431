//! The entry of `patches` that turns one rendered object into another.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::merges_by_key;
use crate::model::intervention::patch_between;
use crate::model::karpenter::ObjectId;
use crate::repo::render::escape;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ProposedPatch {
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Value>,
    patch: Value,
}

impl ProposedPatch {
    /// `None` if the two are the same.
    pub fn between(id: &ObjectId, from: &Value, to: &Value) -> Option<Self> {
        let changes = patch_between(from.as_object()?, to.as_object()?);
        if changes.is_empty() {
            return None;
        }
        if has_dollar_key(&changes.into()) {
            return Some(Self {
                target: Some(
                    json!({"group": id.kind.group, "kind": id.kind.kind, "name": id.name}),
                ),
                patch: escaped(json!(json_patch::diff(from, to))),
            });
        }
        let mut patch = merge_patch(Some(from), to);
        patch["apiVersion"] = from["apiVersion"].clone();
        patch["kind"] = from["kind"].clone();
        patch["metadata"]["name"] = id.name.as_str().into();
        Some(Self {
            target: None,
            patch: escaped(patch),
        })
    }
}

/// A merge patch would take such a key for a directive.
fn has_dollar_key(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            (fields.iter()).any(|(key, value)| key.starts_with('$') || has_dollar_key(value))
        }
        Value::Array(items) => items.iter().any(has_dollar_key),
        _ => false,
    }
}

fn merge_patch(from: Option<&Value>, to: &Value) -> Value {
    let Value::Object(fields) = to else {
        return to.clone();
    };
    let before = from.and_then(Value::as_object);
    let gone = before
        .into_iter()
        .flat_map(Map::keys)
        .filter(|key| !fields.contains_key(*key));
    let changed = fields.iter().filter_map(|(key, new)| {
        let patch = match (before.and_then(|fields| fields.get(key)), new) {
            (old, _) if old == Some(new) => return None,
            (old, Value::Array(entries)) if merges_by_key(key) => keyed_patch(
                old.and_then(Value::as_array).map_or(&[], Vec::as_slice),
                entries,
            ),
            (old, _) => merge_patch(old, new),
        };
        Some((key.clone(), patch))
    });
    Value::Object(
        gone.map(|key| (key.clone(), Value::Null))
            .chain(changed)
            .collect(),
    )
}

/// Names only the keys that changed, so that later commits still reach the other entries.
fn keyed_patch(from: &[Value], to: &[Value]) -> Value {
    if from.is_empty() && to.is_empty() {
        return json!([{"$patch": "replace"}]);
    }
    let keys = from
        .iter()
        .chain(to)
        .filter_map(|entry| entry["key"].as_str());
    let mut changes = Vec::new();
    for key in keys.collect::<BTreeSet<_>>() {
        let [old, new] =
            [from, to].map(|list| Vec::from_iter(list.iter().filter(|entry| entry["key"] == key)));
        match (&old[..], &new[..]) {
            _ if old == new => continue,
            ([old], [new]) if overwrites(new, old) => {}
            ([], _) => {}
            _ => changes.push(json!({"key": key, "$patch": "delete"})),
        }
        changes.extend(new.into_iter().cloned());
    }
    changes.into()
}

/// Whether merging the new entry finds the old one, and leaves nothing of it.
fn overwrites(new: &Value, old: &Value) -> bool {
    let mut fields = old.as_object().into_iter().flat_map(Map::keys);
    new["effect"] == old["effect"] && fields.all(|field| new.get(field).is_some())
}

fn escaped(value: Value) -> Value {
    match value {
        Value::String(text) => escape(&text).into(),
        Value::Array(items) => items.into_iter().map(escaped).collect(),
        Value::Object(fields) => Value::Object(
            (fields.into_iter())
                .map(|(key, value)| (escape(&key), escaped(value)))
                .collect(),
        ),
        other => other,
    }
}
