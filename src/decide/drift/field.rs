//! One field in which a live object differs from Git.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::decide::plan::{Field, user_data_digest};
use crate::model::karpenter::{DateTime, Effect, FieldPath, Step};

/// How to show `userData`, which often holds secrets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UserData {
    #[default]
    Digest,
    Text,
}

/// A field in which a live object differs from Git. An absent value is null.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct FieldReport {
    pub path: FieldPath,
    pub desired: Option<Value>,
    pub live: Option<Value>,
    /// Changed in the cluster, rather than in Git.
    pub drifted: bool,
    /// What giving it Git's value does to nodes.
    pub effect: Effect,
    /// In a plan, what a wider requirement allows that the live one does not.
    #[serde(rename = "newlyAllows", skip_serializing_if = "Option::is_none")]
    pub newly_allows: Option<String>,
    pub manager: Option<String>,
    #[schemars(with = "Option<DateTime>")]
    pub time: Option<Timestamp>,
}

impl FieldReport {
    pub fn all(fields: &[Field], user_data: UserData) -> Vec<Self> {
        let report = |field: &Field| {
            let shown = |value: &Value| hide_user_data(&field.path, value, user_data);
            Self {
                path: field.path.clone(),
                desired: field.desired.as_ref().map(shown),
                live: field.live.as_ref().map(shown),
                drifted: field.drifted,
                effect: field.effect,
                newly_allows: None,
                manager: field.manager.clone(),
                time: field.time,
            }
        };
        fields.iter().map(report).collect()
    }
}

/// A whole map can differ, with user data somewhere inside it.
pub fn hide_user_data(path: &FieldPath, value: &Value, user_data: UserData) -> Value {
    let within = |step, value| hide_user_data(&path.clone().then(step), value, user_data);
    match value {
        _ if user_data == UserData::Text => value.clone(),
        Value::String(text) if is_user_data(path) => user_data_digest(text).into(),
        other if is_user_data(path) => user_data_digest(&other.to_string()).into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key.clone(), within(Step::Key(key.as_str().into()), it)))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, it)| within(Step::Index(index), it))
            .collect(),
        other => other.clone(),
    }
}

/// Misspelt or misplaced, it holds the same secrets.
pub fn is_user_data(path: &FieldPath) -> bool {
    let named = |key: &str| key.replace(['_', '-'], "").eq_ignore_ascii_case("userdata");
    path.steps()
        .iter()
        .any(|step| matches!(step, Step::Key(key) if named(key)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn user_data_is_hidden_inside_a_value_too() {
        let value = json!([{"user-data": "s3cr3t", "team": "web"}]);
        let shown = hide_user_data(
            &FieldPath::of(&["spec", "metadata"]),
            &value,
            UserData::Digest,
        );
        assert_eq!(
            shown,
            json!([{"user-data": user_data_digest("s3cr3t"), "team": "web"}])
        );
    }
}
