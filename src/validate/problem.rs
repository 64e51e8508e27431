//! What one check says of one object.

use serde::{Deserialize, Serialize};

use crate::health::Severity;
use crate::karpenter::FieldPath;

/// A finding's stable name. `docs/findings.md` gives each one's cause and fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Render,
    OldApi,
    Schema,
    InvalidPool,
    Unsatisfiable,
    Guardrail,
    MissingClass,
    UnknownLabel,
    UncappedBudget,
    BlockedBudget,
    OverlappingPools,
    NarrowStaticPool,
    FloatingImage,
    UserData,
    AmbiguousValue,
    InstanceTypes,
}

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
    /// The severity where `checks:` says nothing.
    pub fn severity(self) -> Severity {
        match self {
            Self::Render
            | Self::OldApi
            | Self::Schema
            | Self::InvalidPool
            | Self::Unsatisfiable
            | Self::Guardrail => Severity::Error,
            Self::MissingClass
            | Self::UnknownLabel
            | Self::UncappedBudget
            | Self::BlockedBudget
            | Self::OverlappingPools
            | Self::NarrowStaticPool
            | Self::FloatingImage
            | Self::UserData
            | Self::AmbiguousValue => Severity::Warning,
            Self::InstanceTypes => Severity::Info,
        }
    }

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
