//! One thing to tell a receiver. As JSON, it is what a plain webhook gets.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::code::Severity;
use crate::model::humanize::list;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Firing,
    Resolved,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// The same only when this very message is sent again.
    pub id: String,
    /// The same in every message about this cause in this fleet.
    pub key: String,
    pub status: Status,
    pub fleet: String,
    pub cause: String,
    pub code: String,
    #[serde(default)]
    pub headline: String,
    pub severity: Severity,
    /// The severity that it was told with before, if it has got worse.
    pub escalated_from: Option<Severity>,
    pub starts_at: Timestamp,
    pub ends_at: Option<Timestamp>,
    pub clusters: Vec<String>,
    /// The first few, worst first.
    pub findings: Vec<Instance>,
    pub advice: String,
}

/// The problem in one place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub cluster: Option<String>,
    pub object: String,
    pub message: String,
    pub evidence: Vec<String>,
}

impl Message {
    /// `claim-churn:gpu in prod-1 and prod-2`.
    pub fn summary(&self) -> String {
        match &self.clusters[..] {
            [] => self.cause.clone(),
            clusters => format!("{} in {}", self.cause, list(clusters, 4)),
        }
    }
}

impl Instance {
    /// What is wrong where, and below it the first piece of evidence.
    pub fn describe(&self) -> String {
        let cluster = self.cluster.iter().map(|cluster| format!("{cluster}, "));
        let evidence = self.evidence.first().map(|first| format!("\n{first}"));
        let (cluster, evidence) = (String::from_iter(cluster), evidence.unwrap_or_default());
        format!("{cluster}{}: {}{evidence}", self.object, self.message)
    }
}
