//! An entry in the form that is stored and served.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Entry;
use crate::model::karpenter::DateTime;

/// An entry as it is stored. It carries its own sentence, so any release can show any kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub id: i64,
    #[schemars(with = "DateTime")]
    pub time: Timestamp,
    pub cluster: Option<String>,
    pub pool: Option<String>,
    pub kind: String,
    pub actor: Option<String>,
    pub summary: String,
    pub details: Value,
}

impl Record {
    /// Who did it, unless the summary says so: an assignment's names its approver.
    pub fn unnamed_actor(&self) -> Option<&str> {
        self.actor.as_deref().filter(|_| self.kind != "assigned")
    }

    /// The store gives it its id.
    pub fn of(entry: &Entry) -> Self {
        // PostgreSQL refuses a NUL, which would keep the whole batch out for ever.
        let clean = |text: &str| text.replace(char::is_control, " ");
        let mut event = serde_json::to_value(&entry.event).unwrap_or_default();
        Self {
            id: 0,
            time: entry.time,
            cluster: entry.cluster.as_deref().map(clean),
            pool: entry.pool.as_deref().map(clean),
            kind: event["kind"].as_str().unwrap_or_default().into(),
            actor: entry.actor.as_deref().map(clean),
            summary: clean(&entry.event.to_string()),
            details: event["details"].take(),
        }
    }
}
