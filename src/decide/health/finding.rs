//! A problem in a cluster.

use std::collections::BTreeMap;
use std::fmt::Display;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::code::{Code, Severity};
use crate::model::humanize::name_of;
use crate::model::karpenter::{DateTime, ObjectId};

/// Past this, more of Karpenter's messages only repeat themselves.
const MAX_EVIDENCE: usize = 3;

/// What is wrong with which object, and since when. For as long as it lasts it keeps its `code`,
/// `object` and `cause`, which no other finding of its cluster shares. The rest may change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// A pool or class wherever that makes sense, since claims, nodes and pods come and go.
    #[serde(flatten)]
    pub object: ObjectId,
    /// The same for every finding of its code.
    pub headline: &'static str,
    /// The cause, as it is here.
    pub message: String,
    #[schemars(with = "Option<DateTime>")]
    pub since: Option<Timestamp>,
    /// What Karpenter or the server said.
    pub evidence: Vec<String>,
    /// What to do.
    pub advice: String,
    /// The same in every cluster that has this problem: the code, and then what sets the problem
    /// apart, as in `launch-failing:Unauthorized`. It holds no count, age, claim or account.
    pub cause: String,
    /// The claims that it is about, each with the keys of the requirements that it breaks.
    #[serde(skip)]
    pub offenders: BTreeMap<String, Vec<String>>,
}

impl Code {
    pub fn on(self, id: &ObjectId, severity: Severity, message: String) -> Finding {
        Finding {
            code: self,
            severity,
            object: id.clone(),
            headline: self.headline(),
            message,
            since: None,
            evidence: Vec::new(),
            advice: String::new(),
            cause: name_of(self),
            offenders: BTreeMap::new(),
        }
    }
}

impl Finding {
    /// The moment after each write, until Karpenter has seen it. If it lasts, it becomes an error.
    pub fn is_routine(&self) -> bool {
        self.severity == Severity::Warning && self.cause.ends_with(":unreported")
    }

    /// For a reader who is not at a terminal. A command always has a sentence of its own.
    pub fn advice_without_commands(&self) -> String {
        let sentences = self.advice.split_inclusive(". ");
        String::from_iter(sentences.filter(|it| !it.contains("`fleetwright ")))
            .trim_end()
            .into()
    }

    /// Narrows the cause.
    pub fn because(mut self, detail: impl Display) -> Self {
        self.cause = format!("{}:{detail}", self.cause);
        self
    }

    pub fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    /// Adds the first few different messages.
    pub fn quoting<T: ToString>(mut self, messages: impl IntoIterator<Item = T>) -> Self {
        for message in messages {
            if self.evidence.len() == MAX_EVIDENCE {
                break;
            }
            let message = message.to_string();
            if !message.is_empty() && !self.evidence.contains(&message) {
                self.evidence.push(message);
            }
        }
        self
    }

    pub fn advising(self, advice: impl Into<String>) -> Self {
        Self {
            advice: advice.into(),
            ..self
        }
    }
}
