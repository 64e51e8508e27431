//! What the repository says about one cluster's health.

use super::{Finding, Severity};
use crate::fleet::{Cluster, Fleet, HealthSettings};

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

    /// A finding's severity under `checks:`. `None` if it is to be ignored.
    pub(super) fn weigh(self, finding: &Finding) -> Option<Severity> {
        let Some((fleet, cluster)) = self.0 else {
            return Some(finding.severity);
        };
        let usual = (finding.code, finding.severity);
        fleet.checks.severity(usual, cluster, Some(&finding.object))
    }
}
