//! What one check says of one object.

use crate::model::code::{Code, Severity};
use crate::model::karpenter::FieldPath;

/// A problem with one object. It names neither the object nor the cluster, so that clusters which
/// share a fault share a finding, and it never quotes `userData`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub code: Code,
    pub severity: Severity,
    /// The field to point at, from the object's root.
    pub path: FieldPath,
    /// What is wrong, and what comes of it.
    pub message: String,
    /// What to do.
    pub help: Option<String>,
}

impl Code {
    pub fn at(self, path: FieldPath, message: impl Into<String>) -> Problem {
        Problem {
            code: self,
            severity: self.severity(),
            path,
            message: message.into(),
            help: None,
        }
    }
}

impl Problem {
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn with_severity(mut self, severity: Severity) -> Self {
        self.severity = severity;
        self
    }
}
