//! How a cluster is provisioning, from what its API shows.

mod finding;
mod pool;
mod readiness;

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::{Knowledge, Observed, Unknown};
pub use crate::code::{Code, Severity};
pub use finding::Finding;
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
    pub pools: Vec<Pool>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// What could not be read.
    pub unknown: Vec<Unknown>,
}

/// `raised` are findings that the caller has made itself. `weigh` gives each finding its severity, or drops it.
pub fn assess(
    observed: &Knowledge<Observed>,
    raised: Vec<Finding>,
    weigh: impl Fn(&Finding) -> Option<Severity>,
    now: Timestamp,
) -> Assessment {
    let observed = match observed {
        Ok(observed) => observed,
        Err(unknown) => {
            return Assessment {
                health: Health::Unknown,
                pools: Vec::new(),
                findings: Vec::new(),
                unknown: vec![unknown.clone()],
            };
        }
    };
    let pools = pool::summarise(observed);
    let mut findings = readiness::findings(observed, now);
    findings.extend(pools.iter().flat_map(pool::limit_findings));
    findings.extend(raised);
    findings.retain_mut(|finding| {
        weigh(finding)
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
        pools,
        findings,
        unknown,
    }
}
