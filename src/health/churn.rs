//! Static pools that make and lose NodeClaims without end.

use jiff::Timestamp;

use super::{Code, DeadClaims, Finding, Severity};
use crate::cluster::{Knowledge, Observed};
use crate::fleet::HealthSettings;
use crate::karpenter::{GroupKind, PoolSpec};
use crate::words::count;

/// A pool with `replicas`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StaticPool {
    pub name: String,
    pub replicas: usize,
    /// The nodes that it really has: claims with a machine, and not on their way out.
    pub launched: usize,
    /// `Some` while it is short, and `churnClaims` or more died unlaunched within `churnWindow`.
    /// So it outlasts a cap by that window: `last` tells whether claims still die.
    pub churn: Option<Churn>,
}

/// The claims that died unlaunched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Churn {
    /// Within `churnWindow`.
    pub died: usize,
    pub per_minute: usize,
    pub since: Timestamp,
    pub last: Timestamp,
}

impl StaticPool {
    pub fn shortfall(&self) -> usize {
        self.replicas.saturating_sub(self.launched)
    }
}

/// Every static pool, and whether it churns. Unknown where the claims are.
pub fn static_pools(
    observed: &Observed,
    dead: &DeadClaims,
    settings: &HealthSettings,
    now: Timestamp,
) -> Knowledge<Vec<StaticPool>> {
    let mut pools = Vec::new();
    for pool in observed.pools() {
        let Some(replicas) = PoolSpec(&pool.spec).replicas() else {
            continue;
        };
        let name = pool.metadata.name.clone();
        let launched = observed.running_claims_of(&name)?.count();
        let churn = Churn::of(dead.unlaunched(&name).collect(), settings, now);
        pools.push(StaticPool {
            churn: churn.filter(|_| launched < replicas),
            name,
            replicas,
            launched,
        });
    }
    Ok(pools)
}

impl Churn {
    fn of(mut deaths: Vec<Timestamp>, settings: &HealthSettings, now: Timestamp) -> Option<Self> {
        deaths.sort_unstable();
        let window = settings.churn_window;
        let old = deaths.partition_point(|died| now.duration_since(*died) > window);
        let recent = &deaths[old..];
        let (first, last) = (*recent.first()?, *recent.last()?);
        let unbroken = deaths.chunk_by(|a, b| b.duration_since(*a) <= window);
        let since = *unbroken.last()?.first()?;
        let seconds = usize::try_from(last.duration_since(first).as_secs()).ok()?;
        (recent.len() >= settings.churn_claims).then(|| Self {
            died: recent.len(),
            per_minute: (recent.len() * 60).div_ceil(seconds.max(1)),
            since,
            last,
        })
    }
}

pub fn finding(pool: &StaticPool, settings: &HealthSettings) -> Option<Finding> {
    let churn = pool.churn.as_ref()?;
    let message = format!(
        "{} died unlaunched, about {} a minute, and the pool is {} short of its {}; \
         while that goes on, Karpenter can stall the cluster's other pools",
        count(churn.died, "claim"),
        churn.per_minute,
        count(pool.shortfall(), "node"),
        pool.replicas,
    );
    let cap = if settings.churn_breaker {
        "A hub that manages the pool caps `limits.nodes` meanwhile.".into()
    } else {
        format!(
            "Meanwhile set `limits.nodes: {}`, or `health.churnBreaker: true` for the hub to do so.",
            pool.launched
        )
    };
    let advice = format!(
        "Allow more instance types or zones. {cap} Do not lower `replicas`: Karpenter then deletes real nodes."
    );
    let id = GroupKind::pool().named(&pool.name);
    let finding = Code::ClaimChurn.on(&id, Severity::Error, message);
    Some(
        finding
            .because(&pool.name)
            .since(Some(churn.since))
            .quoting([format!("the last one died at {:.0}", churn.last)])
            .advising(advice),
    )
}
