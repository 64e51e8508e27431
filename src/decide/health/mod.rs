//! How a cluster is provisioning, from what its API shows.
//!
//! [`facts`] sorts a cluster's objects by pool in one pass. Each other module asks one question of
//! those facts, and says nothing where the part that it needs is unknown.

mod blocker;
mod churn;
mod clock;
mod conformance;
mod consequence;
mod controller;
mod coverage;
mod dead_claims;
mod drifted_at_launch;
mod finding;
mod group;
mod index;
mod launch;
mod limits;
mod moved_pods;
mod no_capacity;
mod not_ready;
mod pending;
mod pending_workload;
mod pods;
mod policy;
mod pool;
mod readiness;
mod replacement;
mod software;
mod termination;
mod text;

#[cfg(test)]
pub mod tests;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decide::inventory::{ClassImages, KarpenterVersion};
use crate::model::cluster::{Knowledge, Observed, Unknown};
pub use crate::model::code::{Code, Severity};
use crate::model::karpenter::Text;
#[cfg(test)]
pub use churn::Churn;
pub use churn::{StaticPool, static_pools};
pub use consequence::causes;
pub use controller::whole_cluster;
pub use coverage::Coverage;
pub use dead_claims::DeadClaims;
pub use finding::Finding;
pub use group::{CauseGroup, group_by_cause};
use index::{ClusterIndex, PoolIndex};
pub use moved_pods::{MovedPods, PodBaseline, PodHistory, is_rolling};
pub use pending_workload::PendingWorkload;
pub use policy::Policy;
pub use pool::{Pool, Usage};

/// The verdict on a cluster, worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    /// It answers, and has a finding of severity `error`.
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
    pub kubernetes_version: Option<Text>,
    pub classes: Vec<ClassImages>,
    pub pools: Vec<Pool>,
    pub pending: Vec<PendingWorkload>,
    /// Worst first, and causes before their consequences.
    pub findings: Vec<Finding>,
    /// What could not be read.
    pub unknown: Vec<Unknown>,
    /// Time alone changes none of this before then.
    pub holds_until: Timestamp,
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
            let finding = controller::unread(unknown, policy, now);
            return Assessment {
                health: Health::Unknown,
                karpenter_version: None,
                kubernetes_version: None,
                classes: Vec::new(),
                pools: Vec::new(),
                pending: Vec::new(),
                findings: finish(finding.into_iter().collect(), policy, &[]),
                unknown: vec![unknown.clone()],
                holds_until: now,
            };
        }
    };
    let facts = ClusterIndex::gather(observed, dead, policy.settings(), now)
        .with_waiting_pods(observed.catalogs(policy.catalogs()).instance_types());
    let secrets = text::secrets(observed);
    let classes = ClassImages::all(observed, |time| {
        facts.older(time, facts.settings.image_max_age)
    });
    let karpenter = KarpenterVersion::of(observed);
    let mut findings = raised;
    findings.extend(software::findings(&facts, &classes, karpenter.as_ref()));
    findings.extend(controller::findings(&facts));
    findings.extend(readiness::findings(&facts));
    findings.extend(not_ready::findings(&facts));
    findings.extend(not_ready::repair_findings(&facts));
    findings.extend(termination::findings(&facts));
    let mut conformance = conformance::Check::new(&facts, policy);
    for pool in facts.pools.values() {
        findings.extend(limits::findings(&facts, pool));
        findings.extend(provisioning(&facts, pool));
        findings.extend(drifted_at_launch::finding(&facts, pool));
        let stalls = replacement::Stalls::find(&facts, pool);
        findings.extend(stalls.findings(&facts, pool));
        conformance.add(pool, &stalls);
    }
    findings.extend(conformance.findings());
    findings.extend(pending::findings(&facts, &findings));
    let findings = finish(findings, policy, &secrets);

    let unknown = unknown_parts(observed);
    let health = match findings.first().map(|finding| finding.severity) {
        Some(Severity::Error) => Health::Failing,
        _ if !unknown.is_empty() => Health::Unknown,
        Some(Severity::Warning) => Health::Degraded,
        Some(Severity::Info) | None => Health::Healthy,
    };
    let summarise = |pool| Pool::of(observed, pool, &secrets);
    Assessment {
        health,
        karpenter_version: karpenter.map(|it| it.to_string()),
        kubernetes_version: observed.kubernetes_version.clone(),
        classes,
        pools: facts.pools.values().map(summarise).collect(),
        pending: PendingWorkload::all(&facts, &findings),
        findings,
        unknown,
        holds_until: facts.clock.holds_until(),
    }
}

/// Whether the pool gets the machines that it asks for. Only its claims can say that it does.
fn provisioning(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Vec<Finding> {
    if facts.observed.claims.is_err() {
        return Vec::new();
    }
    let mut findings = launch::findings(facts, pool);
    findings.extend(churn::finding(facts, pool).or_else(|| no_capacity::finding(facts, pool)));
    let is_failing = (findings.iter()).any(|finding| finding.severity == Severity::Error);
    findings.extend(churn::shortage(facts, pool, is_failing));
    findings
}

fn finish(raised: Vec<Finding>, policy: Policy<'_>, secrets: &text::Secrets<'_>) -> Vec<Finding> {
    let weigh = |finding: Finding| {
        let severity = policy.weigh(&finding)?;
        Some(text::cleaned(
            Finding {
                severity,
                ..finding
            },
            secrets,
        ))
    };
    let mut findings = Vec::with_capacity(raised.len());
    findings.extend(raised.into_iter().filter_map(weigh));
    findings.sort_by_key(|finding| (finding.severity, finding.code));
    findings
}

/// The Deployment is left out: without it, only the version is less exact.
fn unknown_parts(observed: &Observed) -> Vec<Unknown> {
    let kinds = observed.kinds.values();
    let kinds = kinds.map(|view| view.objects.as_ref().err());
    let health_signals = &observed.health_signals;
    let others = [
        observed.claims.as_ref().err(),
        observed.nodes.as_ref().err(),
        (health_signals.warnings.as_ref().err()).or(health_signals.blocks.as_ref().err()),
        health_signals.pending_pods.as_ref().err(),
        health_signals
            .pods
            .as_ref()
            .and_then(|pods| pods.as_ref().err()),
        health_signals.leases.as_ref().err(),
    ];
    let mut unknown: Vec<_> = kinds.chain(others).flatten().cloned().collect();
    unknown.dedup();
    unknown
}
