//! What changing a field does to the nodes that exist.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::diff::spec_differences;
use super::{
    FieldPath, GroupKind, LiveObject, PoolSpec, Provider, Role, Step, differences, pool_hash,
};

/// Sorts from the most disruptive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    ReplacesAll,
    /// We have no rule for this provider or field, so it may replace all.
    Unknown,
    /// It depends on what the cloud answers.
    CloudLookup,
    ReplacesUnmatched,
    ReplacesNone,
}

/// A change to one object's spec. Both sides have their defaults.
#[derive(Clone, Copy, Debug)]
pub struct SpecChange<'a> {
    pub kind: &'a GroupKind,
    pub before: &'a Value,
    pub after: &'a Value,
    /// The version of the hash that the controller has stamped on the class, if that is known.
    pub hash_version: Option<&'a str>,
}

impl<'a> SpecChange<'a> {
    /// From a live object, or from nothing.
    pub fn of(kind: &'a GroupKind, live: Option<&'a LiveObject>, after: &'a Value) -> Self {
        Self {
            kind,
            before: live.map_or(&Value::Null, |live| &live.spec),
            after,
            hash_version: live
                .and_then(LiveObject::hash_stamp)
                .map(|stamp| stamp.version),
        }
    }

    /// The effect of one differing field, given from the object's root.
    pub fn effect(self, path: &FieldPath) -> Effect {
        let [Step::Key(root), Step::Key(field), ..] = path.steps() else {
            return Effect::ReplacesNone;
        };
        match self.kind.role() {
            _ if root != "spec" => Effect::ReplacesNone,
            Some(Role::Pool) => self.of_pool(path),
            Some(Role::Overlay) => Effect::ReplacesNone,
            _ => (self.provider().class_effect)(self, field),
        }
    }

    fn provider(self) -> &'static Provider {
        Provider::of_class_kind(&self.kind.kind)
    }

    /// Every differing field, with its effect.
    pub fn effects(self) -> impl Iterator<Item = (FieldPath, Effect)> {
        let fields = spec_differences(self.before, self.after).into_iter();
        let mut paths: Vec<_> = fields.map(|field| field.path).collect();
        // `60s` and `1m` are the same duration, but not the same text.
        let respelt = (self.provider().hashed_as_text)(self.hash_version).filter(|field| {
            self.before[field] != self.after[field]
                && !paths
                    .iter()
                    .any(|path| path.is_within(&format!("spec.{field}")))
        });
        paths.extend(respelt.map(|field| FieldPath::of(&["spec", field])));
        paths.into_iter().map(move |path| {
            let effect = self.effect(&path);
            (path, effect)
        })
    }

    fn of_pool(self, path: &FieldPath) -> Effect {
        if path.is_within("spec.template.spec.requirements") {
            return self.of_requirement(path);
        }
        if !path.is_within("spec.template") {
            return Effect::ReplacesNone;
        }
        match [self.before, self.after].map(|spec| pool_hash(PoolSpec(spec))) {
            [Some(before), Some(after)] if before == after => Effect::ReplacesNone,
            [Some(_), Some(_)] => Effect::ReplacesAll,
            _ => Effect::Unknown,
        }
    }

    /// `minValues` plays no part, and a key that is no longer required rules out no node.
    fn of_requirement(self, path: &FieldPath) -> Effect {
        let Some(Step::Entry(key)) = path.steps().last() else {
            return Effect::ReplacesNone;
        };
        let [before, after] = [self.before, self.after].map(|spec| {
            let entries = PoolSpec(spec).requirements().map(|(_, entry)| entry);
            let entries = entries.filter(|entry| entry.key == *key);
            entries
                .map(|entry| (entry.operator, entry.values))
                .collect::<Vec<_>>()
        });
        if after.is_empty() || before == after {
            Effect::ReplacesNone
        } else {
            Effect::ReplacesUnmatched
        }
    }

    /// Whether a class's field differs only in ways that its hash cannot see. `zero_is_absent` are
    /// the Go fields that are not pointers, so that their zero value hashes as if they were absent.
    pub(super) fn hashes_alike(self, field: &str, zero_is_absent: &[&str]) -> bool {
        let [before, after] = [self.before, self.after].map(|spec| {
            let kept = spec
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| *name == field);
            let spec = kept
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
            json!({"spec": as_hashed(&FieldPath::of(&["spec"]), Value::Object(spec), zero_is_absent)})
        });
        differences(&before, &after).is_empty()
    }
}

/// With lists in one order, and without the zero values that count as absent.
fn as_hashed(path: &FieldPath, value: Value, zero_is_absent: &[&str]) -> Value {
    match value {
        Value::Array(items) => {
            let items = items.into_iter();
            let mut items: Vec<_> = items
                .map(|item| as_hashed(&path.index(0), item, zero_is_absent))
                .collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => {
            let hashed = |(name, value): (String, Value)| {
                let path = path.key(&name);
                let is_zero = value == false || value == 0 || value == "";
                let is_absent = is_zero && zero_is_absent.iter().any(|it| path.matches(it));
                (!is_absent).then(|| (name, as_hashed(&path, value, zero_is_absent)))
            };
            fields.into_iter().filter_map(hashed).collect()
        }
        scalar => scalar,
    }
}

#[cfg(test)]
mod tests;
