//! One field in which a live object differs from Git.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::decide::plan::Field;
use crate::model::karpenter::{DateTime, Effect, FieldPath, digest_user_data};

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

pub fn hide_user_data(path: &FieldPath, value: &Value, user_data: UserData) -> Value {
    match user_data {
        UserData::Digest => digest_user_data(path, value),
        UserData::Text => value.clone(),
    }
}
