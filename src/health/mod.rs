//! How a cluster is provisioning, from what its API shows.

mod churn;
mod finding;
mod group;
mod memory;
mod policy;
mod pool;
mod readiness;

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::{Knowledge, Observed, Unknown};
pub use crate::code::{Code, Severity};
#[cfg(test)]
pub use churn::Churn;
pub use churn::{StaticPool, static_pools};
pub use finding::Finding;
pub use group::group_by_cause;
pub use memory::DeadClaims;
pub use policy::Policy;
pub use pool::Pool;

/// The verdict on a cluster, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    /// It has a finding of severity `error`.
    Failing,
    /// Some or all of it could not be read.
    Unknown,
    /// It has a warning.
    Degraded,
    Healthy,
}

/// One cluster's health.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub health: Health,
    /// `1.14.1`, or what can be known: `1.12 to 1.13`, `1.14 or later`.
    pub karpenter_version: Option<String>,
    pub pools: Vec<Pool>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// What could not be read.
    pub unknown: Vec<Unknown>,
}

/// `raised` are findings that the caller has made itself.
pub fn assess(
    observed: &Knowledge<Observed>,
    policy: Policy<'_>,
    dead: &DeadClaims,
    raised: Vec<Finding>,
    now: Timestamp,
) -> Assessment {
    let observed = match observed {
        Ok(observed) => observed,
        Err(unknown) => {
            return Assessment {
                health: Health::Unknown,
                karpenter_version: None,
                pools: Vec::new(),
                findings: Vec::new(),
                unknown: vec![unknown.clone()],
            };
        }
    };
    let pools = pool::summarise(observed);
    let mut findings = readiness::findings(observed, now);
    findings.extend(pools.iter().flat_map(pool::limit_findings));
    let settings = policy.settings();
    let statics = static_pools(observed, dead, settings, now).unwrap_or_default();
    findings.extend(
        statics
            .iter()
            .filter_map(|pool| churn::finding(pool, settings)),
    );
    findings.extend(raised);
    findings.retain_mut(|finding| {
        policy
            .weigh(finding)
            .inspect(|severity| finding.severity = *severity)
            .is_some()
    });
    findings.sort_by_key(|finding| (finding.severity, finding.code));

    let kinds = observed
        .kinds
        .values()
        .map(|view| view.objects.as_ref().err());
    let nodes = [
        observed.claims.as_ref().err(),
        observed.nodes.as_ref().err(),
    ];
    let mut unknown: Vec<_> = kinds.chain(nodes).flatten().cloned().collect();
    unknown.dedup();
    let health = match findings.first().map(|finding| finding.severity) {
        Some(Severity::Error) => Health::Failing,
        _ if !unknown.is_empty() => Health::Unknown,
        Some(Severity::Warning) => Health::Degraded,
        Some(Severity::Info) | None => Health::Healthy,
    };
    Assessment {
        health,
        karpenter_version: None,
        pools,
        findings,
        unknown,
    }
}
