//! Static pools that are short of nodes, and those that make and lose NodeClaims without end.

use jiff::Timestamp;

use super::index::{ClusterIndex, PoolIndex};
use super::{Code, DeadClaims, Finding, Severity};
use crate::model::cluster::{Knowledge, Observed};
use crate::model::humanize::count;
use crate::model::karpenter::{PoolSpec, Quantity, Stage};
use crate::repo::fleet::HealthSettings;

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
    fn of(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Option<Self> {
        let (replicas, launched) = (pool.spec.replicas()?, pool.running().count());
        // Both tell of the same deaths. Events reach further back, but can be lost or forbidden.
        let told = pool.no_capacity.iter().map(|event| event.last).collect();
        let sources = [pool.unlaunched.clone(), told].into_iter();
        let sources = sources.filter(|deaths| !deaths.is_empty());
        let churn =
            sources.filter_map(|deaths| Churn::of(deaths, facts.settings, facts.clock.now()));
        Some(Self {
            name: pool.name.into(),
            replicas,
            launched,
            churn: churn.reduce(Churn::merge).filter(|_| launched < replicas),
        })
    }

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
    observed.claims.as_ref().map_err(Clone::clone)?;
    if observed
        .pools()
        .all(|pool| PoolSpec(&pool.spec).replicas().is_none())
    {
        return Ok(Vec::new());
    }
    let facts = ClusterIndex::gather(observed, dead, settings, now);
    let pools = facts.pools.values();
    Ok(pools
        .filter_map(|pool| StaticPool::of(&facts, pool))
        .collect())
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

    fn merge(self, other: Self) -> Self {
        Self {
            since: self.since.min(other.since),
            last: self.last.max(other.last),
            ..if self.died >= other.died { self } else { other }
        }
    }
}

pub fn finding(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Option<Finding> {
    let state = StaticPool::of(facts, pool)?;
    let churn = state.churn.as_ref()?;
    let event = pool
        .no_capacity
        .last()
        .filter(|event| facts.is_recent(event));
    let refusal = pool
        .history()
        .find_map(|claim| claim.obstacle(Stage::Launched));
    let why = if event.is_some() {
        " for lack of capacity"
    } else {
        ""
    };
    let has_paused = facts.older(churn.last, facts.settings.grace);
    // Once launches have worked again, a node that is being replaced does not revive it.
    let mut made = pool
        .running()
        .map(|claim| claim.metadata.creation_timestamp.get());
    if has_paused && made.any(|made| made > Some(churn.last)) {
        return None;
    }
    let effect = if has_paused {
        format!("the last died at {:.0}", churn.last)
    } else {
        "meanwhile Karpenter can stall the cluster's other pools".into()
    };
    let message = format!(
        "{} died unlaunched{why}, about {} a minute, and the pool is {} short of its {}; {effect}",
        count(churn.died, "claim"),
        churn.per_minute,
        count(state.shortfall(), "node"),
        state.replicas,
    );
    let cap = if facts.settings.churn_breaker {
        "A hub that manages the pool caps `limits.nodes` meanwhile.".into()
    } else {
        format!(
            "To stop the churn, set `limits.nodes: {}`, or `health.churnBreaker: true` for the hub to do so.",
            state.launched
        )
    };
    Some(
        (Code::ClaimChurn.on(&pool.id(), Severity::Error, message))
            .because(pool.name)
            .since(Some(churn.since))
            .quoting(event.map(|event| &event.message))
            .quoting(refusal)
            .advising(format!("Allow more instance types or zones. {cap} Do not lower `replicas`: Karpenter then deletes real nodes.")),
    )
}

/// `is_failing` if another finding says that the pool gets no machines. Otherwise it gets time.
pub fn shortage(
    facts: &ClusterIndex<'_>,
    pool: &PoolIndex<'_>,
    is_failing: bool,
) -> Option<Finding> {
    let replicas = pool.spec.replicas()?;
    let joined = pool
        .running()
        .filter(|claim| claim.has_reached(Stage::Registered))
        .count();
    if joined >= replicas {
        return lost(facts, pool, replicas);
    }
    let moves = pool.history().flat_map(|claim| {
        [
            claim.metadata.creation_timestamp.get(),
            claim.metadata.deletion_timestamp.get(),
        ]
    });
    let last_move = moves.max().flatten().max(pool.object.spec_written());
    let limit = pool.spec.limits().get("nodes").copied();
    let is_capped = limit.is_some_and(|limit| limit <= Quantity::units(joined));
    if !is_failing && !is_capped && !facts.older(last_move, facts.settings.static_pool_short_after)
    {
        return None;
    }
    let (why, advice) = if is_capped {
        (
            ", and `limits.nodes` allows no more",
            "Raise `limits.nodes` above `replicas`. If the churn breaker set it, the hub lifts it once launches work.",
        )
    } else if is_failing || pool.is_unready() {
        ("", "Fix the pool's other findings.")
    } else {
        (
            ", and no claim has come or gone for some time",
            "Check that Karpenter runs with its feature gate `StaticCapacity` on: without it, `replicas` does nothing.",
        )
    };
    let message = format!("it has {joined} of its {}{why}", count(replicas, "node"));
    // Claims that keep failing must not keep moving the start.
    let last_joined = pool
        .last_reached(Stage::Registered)
        .max(pool.object.spec_written());
    let finding = Code::StaticPoolShort.on(&pool.id(), Severity::Error, message);
    let since = if is_failing { last_joined } else { last_move };
    Some(finding.because(pool.name).since(since).advising(advice))
}

/// A claim stays `Ready` when its node dies, and Karpenter goes on counting it as a replica.
fn lost(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>, replicas: usize) -> Option<Finding> {
    let dead = |claim| {
        let node = facts.observed.node_of(claim)?;
        let since = node.readiness_changed()?;
        let is_dead = !node.is_ready()
            && claim.has_reached(Stage::Initialized)
            && facts.older(since, facts.settings.static_pool_short_after);
        is_dead.then_some((since, &node.metadata.name))
    };
    let dead: Vec<_> = pool.running().filter_map(dead).collect();
    let left = pool.running().count() - dead.len();
    (left < replicas).then(|| {
        let message = format!(
            "it has {left} of its {}: the rest are no longer ready",
            count(replicas, "node")
        );
        (Code::StaticPoolShort.on(&pool.id(), Severity::Error, message))
            .because(pool.name)
            .since(dead.iter().map(|(since, _)| *since).min())
            .quoting(
                dead.iter()
                    .map(|(since, node)| format!("{node} has not been ready since {since:.0}")),
            )
            .advising("Fix those nodes, or delete their NodeClaims for Karpenter to launch others.")
    })
}
