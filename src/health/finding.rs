//! A problem in a cluster.

use jiff::Timestamp;
use serde::Serialize;

use crate::code::{Code, Severity};
use crate::fleet::{Cluster, Fleet};
use crate::karpenter::ObjectId;

/// What is wrong with which object, and since when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    #[serde(flatten)]
    pub object: ObjectId,
    pub message: String,
    pub since: Option<Timestamp>,
}

impl Finding {
    /// Its severity under a fleet's `checks:`.
    pub fn weighed(&self, fleet: &Fleet, cluster: &Cluster) -> Option<Severity> {
        fleet
            .checks
            .severity((self.code, self.severity), cluster, Some(&self.object))
    }
}

impl Code {
    pub fn on(self, id: &ObjectId, severity: Severity, message: String) -> Finding {
        Finding {
            code: self,
            severity,
            object: id.clone(),
            message,
            since: None,
        }
    }
}
