//! Where the walk is, and how to speak of what it finds there.

use serde_json::Value;

use crate::model::code::Severity;
use crate::model::humanize::count;
use crate::model::karpenter::FieldPath;
use crate::repo::validate::{Code, Problem};

const MAX_QUOTE: usize = 100;

/// A path that lives on the stack, since most places have no problem to report.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Root,
    Key(&'a Place<'a>, &'a str),
    Index(&'a Place<'a>, usize),
}

impl Place<'_> {
    pub fn path(&self) -> FieldPath {
        match self {
            Self::Root => FieldPath::default(),
            Self::Key(parent, key) => parent.path().key(*key),
            Self::Index(parent, index) => parent.path().index(*index),
        }
    }

    /// An error whose message is the path, and then `predicate`.
    pub fn error(&self, predicate: &str) -> Problem {
        let path = self.path();
        let message = match self {
            Self::Root => format!("the object {predicate}"),
            _ => format!("`{path}` {predicate}"),
        };
        Code::Schema.at(path, message)
    }

    /// An error that says what was found, and what is allowed.
    pub fn must(&self, found: &Value, allowed: &str) -> Problem {
        self.error(&format!("is {}, but must {allowed}", self.describe(found)))
    }

    pub fn not_checked(&self, against: &str) -> Problem {
        let problem = self.error(&format!("is not checked against {against}"));
        problem.with_severity(Severity::Info)
    }

    /// Quotes a short scalar, unless it could be part of a boot script.
    pub fn describe(&self, value: &Value) -> String {
        let private = self.path().is_user_data();
        match value {
            Value::Null => "null".into(),
            Value::Object(_) => "a map".into(),
            Value::Array(_) => "a list".into(),
            Value::String(text) if private || text.len() > MAX_QUOTE || text.contains('\n') => {
                format!("a string of {}", count(text.chars().count(), "character"))
            }
            Value::Number(_) if private => "a number".into(),
            Value::Bool(_) if private => "a boolean".into(),
            scalar => scalar.to_string(),
        }
    }
}
