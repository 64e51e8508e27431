//! The part of an object that Git governs.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::intervention::Interventions;
use crate::model::karpenter::{FieldPath, LiveObject, Schema, Step, StringMap, user_data_digest};
use crate::repo::render::Manifest;

/// A spec with its object's labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub spec: Map<String, Value>,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
}

impl Content {
    pub fn of_manifest(manifest: &Manifest) -> Self {
        Self {
            spec: match manifest.spec() {
                Value::Object(spec) => spec,
                _ => Map::new(),
            },
            labels: manifest.labels.clone(),
            annotations: manifest.annotations.clone(),
        }
    }

    /// The whole live spec, but only the labels and annotations that one of `governed` names: the
    /// others belong to Karpenter and to other tools.
    pub fn of_live(live: &LiveObject, governed: &[&Self]) -> Self {
        let keep = |all: &StringMap, named: fn(&Self) -> &StringMap| {
            let mut kept = all.clone();
            kept.retain(|key, _| governed.iter().any(|side| named(side).contains_key(key)));
            kept
        };
        Self {
            spec: live.spec.as_object().cloned().unwrap_or_default(),
            labels: keep(&live.metadata.labels, |side| &side.labels),
            annotations: keep(&live.metadata.annotations, |side| &side.annotations),
        }
    }

    pub fn under(self, interventions: &Interventions) -> Self {
        Self {
            spec: interventions.lay_over(self.spec),
            ..self
        }
    }

    /// The same, for content whose `userData` is its digest. An expedited commit brings the text.
    pub fn digest_under(self, interventions: &Interventions) -> Self {
        let digest = self.spec.get("userData").cloned();
        match self.under(interventions) {
            laid if laid.spec.get("userData") == digest.as_ref() => laid,
            laid => laid.digested().into_owned(),
        }
    }

    /// The spec as a server would store it.
    pub fn defaulted_spec(&self, schema: &Schema) -> Value {
        defaulted(self.spec.clone(), schema)
    }

    pub fn into_defaulted_spec(self, schema: &Schema) -> Value {
        defaulted(self.spec, schema)
    }

    /// Shaped as an object, with a server's defaults, ready to be compared.
    pub fn to_object(&self, schema: &Schema) -> Value {
        // The macro would copy the spec once more.
        let mut object =
            json!({"metadata": {"labels": self.labels, "annotations": self.annotations}});
        object["spec"] = self.defaulted_spec(schema);
        object
    }

    /// With `userData`, which can be large and can hold secrets, replaced by its digest.
    pub fn digested(&self) -> Cow<'_, Self> {
        let mut content = Cow::Borrowed(self);
        if let Some(Value::String(user_data)) = self.spec.get("userData") {
            content.to_mut().spec["userData"] = user_data_digest(user_data).into();
        }
        content
    }

    /// With the other's `userData` in place of its digest, if that is whose digest it is.
    pub fn undigested(mut self, other: &Self) -> Self {
        if let (Some(digest), Some(Value::String(text))) =
            (self.spec.get_mut("userData"), other.spec.get("userData"))
            && *digest == user_data_digest(text)
        {
            *digest = text.as_str().into();
        }
        self
    }

    /// Takes each of these paths from the live object, or drops it if the live object lacks it.
    pub fn keeping(mut self, paths: &[FieldPath], live: &Self, schema: &Schema) -> Self {
        for path in paths {
            let keys: Vec<&str> = path.steps().iter().map_while(key_of).collect();
            match keys[..] {
                ["spec", ref below @ ..] => {
                    let defaulted = self.to_object(schema);
                    keep_field(&mut self.spec, below, Some(&live.spec), &defaulted["spec"]);
                }
                ["metadata", "labels", ref key @ ..] => {
                    keep_entries(&mut self.labels, key.first(), &live.labels);
                }
                ["metadata", "annotations", ref key @ ..] => {
                    keep_entries(&mut self.annotations, key.first(), &live.annotations);
                }
                _ => {}
            }
        }
        self
    }
}

fn defaulted(spec: Map<String, Value>, schema: &Schema) -> Value {
    let mut spec = Value::Object(spec);
    if let Some(schema) = schema.field("spec") {
        schema.apply_defaults(&mut spec);
    }
    spec
}

fn key_of(step: &Step) -> Option<&str> {
    match step {
        Step::Key(key) => Some(key),
        Step::Index(_) | Step::Entry(_) => None,
    }
}

fn keep_field(
    ours: &mut Map<String, Value>,
    keys: &[&str],
    live: Option<&Map<String, Value>>,
    defaulted: &Value,
) {
    let Some((&key, below)) = keys.split_first() else {
        *ours = live.cloned().unwrap_or_default();
        return;
    };
    let live = live.and_then(|fields| fields.get(key));
    let at = |root: &Value| FieldPath::of(below).get(root).cloned();
    if live.and_then(at) == defaulted.get(key).and_then(at) {
        return;
    }
    let kept = if below.is_empty() {
        live.cloned()
    } else {
        // A parent that Git leaves out starts from its default, which the server would no longer
        // supply once we send the parent.
        let parent = ours.get(key).unwrap_or(&defaulted[key]);
        let mut parent = parent.as_object().cloned().unwrap_or_default();
        let live_parent = live.and_then(Value::as_object);
        keep_field(&mut parent, below, live_parent, &defaulted[key]);
        (live.is_some() || !parent.is_empty()).then_some(Value::Object(parent))
    };
    match kept {
        Some(value) => ours.insert(key.into(), value),
        None => ours.remove(key),
    };
}

fn keep_entries(ours: &mut StringMap, only: Option<&&str>, live: &StringMap) {
    ours.retain(|key, value| {
        if only.is_some_and(|only| only != key) {
            return true;
        }
        live.get(key).map(|kept| value.clone_from(kept)).is_some()
    });
}
