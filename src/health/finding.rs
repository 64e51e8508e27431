//! A problem in a cluster.

use jiff::Timestamp;
use serde::Serialize;

use crate::karpenter::ObjectId;

/// How much a finding matters, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

/// A finding's stable name. Causes come before their consequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    ClassNotReady,
    PoolNotReady,
    NoPools,
    AtLimit,
    NearLimit,
}

/// What is wrong with which object, and since when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub kind: String,
    pub name: String,
    pub message: String,
    pub since: Option<Timestamp>,
}

impl Code {
    pub(super) fn on(self, id: &ObjectId, severity: Severity, message: String) -> Finding {
        Finding {
            code: self,
            severity,
            kind: id.kind.to_string(),
            name: id.name.clone(),
            message,
            since: None,
        }
    }
}
