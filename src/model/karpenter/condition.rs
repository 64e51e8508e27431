//! Status conditions, and when to believe them.

use std::fmt;
use std::ops::Deref;

use internment::ArcIntern;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shared::Scalar;
use super::{CompactTime, DateTime};

/// A condition's verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

/// One entry of `status.conditions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Served", into = "Served")]
pub struct Condition {
    pub statement: ArcIntern<Statement>,
    pub last_transition_time: CompactTime,
}

/// All of a condition but its time. Most nodes of a fleet say the same few things.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Statement {
    pub name: String,
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
}

/// One entry of `status.conditions`.
#[derive(Default, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Served<S: Default = String> {
    #[serde(rename = "type")]
    name: S,
    status: ConditionStatus,
    reason: S,
    message: S,
    observed_generation: Option<i64>,
    #[schemars(with = "Option<DateTime>")]
    last_transition_time: Option<Timestamp>,
}

impl<S: Default + Into<String>> Served<S> {
    /// The statement and its transition time.
    pub(super) fn split(self) -> (Statement, CompactTime) {
        let statement = Statement {
            name: self.name.into(),
            status: self.status,
            reason: self.reason.into(),
            message: self.message.into(),
            observed_generation: self.observed_generation,
        };
        (statement, self.last_transition_time.into())
    }
}

impl<S: Default + Into<String>> From<Served<S>> for Condition {
    fn from(served: Served<S>) -> Self {
        let (statement, last_transition_time) = served.split();
        Self {
            statement: statement.into(),
            last_transition_time,
        }
    }
}

impl From<Condition> for Served {
    fn from(condition: Condition) -> Self {
        Self {
            name: condition.name.clone(),
            status: condition.status,
            reason: condition.reason.clone(),
            message: condition.message.clone(),
            observed_generation: condition.observed_generation,
            last_transition_time: condition.last_transition_time.get(),
        }
    }
}

impl Deref for Condition {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        &self.statement
    }
}

impl Condition {
    pub fn reword(&mut self, message: String) {
        self.statement = ArcIntern::new(Statement {
            message,
            ..Statement::clone(self)
        });
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.statement.fmt(f)
    }
}

impl fmt::Display for Statement {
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
#[serde(from = "Vec<Condition>")]
pub struct Conditions(pub Box<[Condition]>);

impl From<Vec<Condition>> for Conditions {
    /// Moved to a new allocation, since shrinking in place frees no memory.
    fn from(mut conditions: Vec<Condition>) -> Self {
        Self(conditions.drain(..).collect())
    }
}

/// A node's conditions, of which we read only `Ready`.
pub(super) fn only_ready<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Served<Scalar<'de>>>, D::Error> {
    let mut all = Vec::<Served<Scalar<'de>>>::deserialize(deserializer)?.into_iter();
    Ok(all.find(|it| it.name.0 == "Ready"))
}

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
