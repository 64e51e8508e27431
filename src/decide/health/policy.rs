//! What the repository says about one cluster's health.

use super::{Finding, Severity};
use crate::model::karpenter::{Catalogs, ObjectId};
use crate::repo::fleet::{Cluster, Fleet, Guardrail, HealthSettings};

/// A fleet's thresholds, checks and guardrails. The default is for a cluster with no repository.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy<'a>(Option<(&'a Fleet, &'a Cluster)>);

impl<'a> Policy<'a> {
    pub fn of(fleet: &'a Fleet, cluster: &'a Cluster) -> Self {
        Self(Some((fleet, cluster)))
    }

    pub fn settings(self) -> &'a HealthSettings {
        self.0
            .map_or(&HealthSettings::DEFAULT, |(fleet, _)| &fleet.health)
    }

    pub fn catalogs(self) -> Catalogs<'a> {
        self.0
            .map(|(fleet, cluster)| fleet.catalogs(&cluster.name))
            .unwrap_or_default()
    }

    pub(super) fn has_fleet(self) -> bool {
        self.0.is_some()
    }

    pub(super) fn guardrails(self, pool: &ObjectId) -> Vec<&'a Guardrail> {
        let Some((fleet, cluster)) = self.0 else {
            return Vec::new();
        };
        let all = fleet.guardrails.iter();
        all.filter(|guardrail| guardrail.covers(cluster, pool))
            .collect()
    }

    /// A finding's severity under `checks:`. `None` if it is to be ignored.
    pub(super) fn weigh(self, finding: &Finding) -> Option<Severity> {
        let Some((fleet, cluster)) = self.0 else {
            return Some(finding.severity);
        };
        let usual = (finding.code, finding.severity);
        fleet.checks.severity(usual, cluster, Some(&finding.object))
    }
}
