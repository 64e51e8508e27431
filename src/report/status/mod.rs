//! The status report: how each cluster is provisioning.

mod layout;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Page, Section, Tone, Verdict};
use crate::decide::health::{Assessment, Finding, Health, PendingWorkload, Pool, Severity};
use crate::decide::inventory::ClassImages;
use crate::model::cluster::describe_unknown;
use crate::model::karpenter::{ConditionStatus, Text};

/// One cluster of the status report.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    pub name: String,
    /// Only for a cluster of another shard. That shard has its `pools`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardLink>,
    pub health: Health,
    /// `1.14.1`, or what can be known: `1.12 to 1.13`, `1.14 or later`.
    pub karpenter_version: Option<String>,
    /// The control plane's.
    pub kubernetes_version: Option<Text>,
    /// The report of `images` has these.
    #[serde(skip)]
    pub classes: Vec<ClassImages>,
    #[serde(skip)]
    pub pending: Vec<PendingWorkload>,
    /// What could not be read.
    pub error: Option<String>,
    pub pools: Vec<Pool>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ShardLink {
    pub name: String,
    pub url: Option<String>,
}

impl ClusterStatus {
    pub fn new(name: &str, assessment: Assessment) -> Self {
        Self {
            name: name.into(),
            shard: None,
            health: assessment.health,
            karpenter_version: assessment.karpenter_version,
            kubernetes_version: assessment.kubernetes_version,
            classes: assessment.classes,
            error: describe_unknown(&assessment.unknown),
            pools: assessment.pools,
            pending: assessment.pending,
            findings: assessment.findings,
        }
    }

    /// `None` unless every pool's nodes are known.
    pub fn nodes(&self) -> Option<usize> {
        let known = self.error.is_none() || !self.pools.is_empty();
        known.then(|| self.pools.iter().map(|pool| pool.nodes).sum())?
    }
}

impl From<Health> for Tone {
    fn from(health: Health) -> Self {
        match health {
            Health::Failing | Health::Unknown => Self::Bad,
            Health::Degraded => Self::Warn,
            Health::Healthy => Self::Good,
        }
    }
}

impl From<ConditionStatus> for Tone {
    fn from(ready: ConditionStatus) -> Self {
        match ready {
            ConditionStatus::True => Self::Good,
            ConditionStatus::False => Self::Bad,
            ConditionStatus::Unknown => Self::Warn,
        }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Bad,
            Severity::Warning => Self::Warn,
            Severity::Info => Self::Quiet,
        }
    }
}

impl Section for ClusterStatus {
    fn verdict(&self) -> Verdict {
        match (&self.error, self.health) {
            (Some(_), _) => Verdict::Incomplete,
            (None, Health::Failing) => Verdict::Found,
            (None, _) => Verdict::Clean,
        }
    }

    fn page(clusters: &[Self]) -> Page {
        layout::page(clusters)
    }
}
