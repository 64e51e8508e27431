//! Status conditions, and when to believe them.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DateTime, Text};

/// A condition's verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

/// One entry of `status.conditions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: Text,
    pub status: ConditionStatus,
    pub reason: Text,
    pub message: Text,
    pub observed_generation: Option<i64>,
    #[schemars(with = "Option<DateTime>")]
    pub last_transition_time: Option<Timestamp>,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {:?}", self.name, self.status)?;
        if !self.reason.is_empty() {
            write!(f, " ({})", self.reason)?;
        }
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        Ok(())
    }
}

/// All of `status.conditions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// The condition, unless it speaks of an older spec. Controllers that record no generation
    /// leave nothing to check.
    pub fn current(&self, name: &str, generation: i64) -> Option<&Condition> {
        self.get(name).filter(|condition| {
            condition
                .observed_generation
                .is_none_or(|observed| observed == generation)
        })
    }
}
