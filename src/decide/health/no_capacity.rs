//! Pools that find no machine to buy.

use super::index::{ClusterIndex, PoolIndex};
use super::pods::Refusal;
use super::{Code, Finding, Severity};
use crate::model::humanize::count;
use crate::model::karpenter::{Event, Stage};

/// A sold-out pool also gets the Event of one that can match nothing, so only one of the two is said.
pub fn finding(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Option<Finding> {
    // A missing class is reported as a lack of capacity too.
    if pool.is_unready() {
        return None;
    }
    match pool.no_capacity.last() {
        Some(latest) if facts.is_recent(latest) => sold_out(facts, pool, latest),
        _ => no_types(facts, pool),
    }
}

fn sold_out(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>, latest: &Event) -> Option<Finding> {
    // One type or zone selling out is routine: Karpenter takes the next.
    let launched = pool.last_reached(Stage::Launched);
    let failures = pool.no_capacity.iter();
    let failures: Vec<_> = failures
        .filter(|event| launched < Some(event.last))
        .collect();
    let since = failures.first()?.first;
    let grace = facts.settings.grace;
    if !facts.older(since, grace) {
        return None;
    }
    let is_wanted = match pool.spec.replicas() {
        Some(replicas) if pool.running().count() >= replicas => return None,
        Some(_) => true,
        None => is_awaited(facts, pool, latest),
    };
    let (severity, effect) = if is_wanted {
        (Severity::Error, "nodes are still wanted")
    } else {
        (Severity::Warning, "no pod is known to wait for it")
    };
    let message = format!(
        "the cloud had no capacity for {}, none has launched since, and {effect}",
        count(failures.len(), "claim")
    );
    Some(
        (Code::InsufficientCapacity.on(&pool.id(), severity, message))
            .because(pool.name)
            .since(Some(since))
            .quoting([&latest.message])
            .advising("Allow more instance types, zones or capacity types, or reserve capacity."),
    )
}

/// Pods that wait for another reason do not wait for this pool.
fn is_awaited(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>, failure: &Event) -> bool {
    // Karpenter leaves a pool with nothing on offer out of its answer, and names only the others.
    let skipped = facts.latest_event(["NodePool", "", pool.name], Event::NO_INSTANCE_TYPES);
    // A pod that another pool has taken gets no answer while its node boots.
    let mut pools = facts.pools.values();
    let has_fallback = pools.any(|other| other.last_reached(Stage::Launched) >= Some(failure.last));
    let pods = facts.waiting.iter();
    let mut pods = pods
        .filter(|pod| pod.prospects.has(pool.name) && facts.older(pod.since, facts.settings.grace));
    pods.any(|pod| match pod.refusal {
        Refusal::NoInstanceType => true,
        Refusal::NoPool => skipped.is_some(),
        Refusal::Unanswered => !has_fallback,
        Refusal::Limits | Refusal::Topology => false,
    })
}

fn no_types(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Option<Finding> {
    let event = facts.latest_event(["NodePool", "", pool.name], Event::NO_INSTANCE_TYPES)?;
    // If an edit has not fixed it, Karpenter says so again within minutes.
    let outdated = pool
        .object
        .spec_edited()
        .max(pool.last_reached(Stage::Launched));
    (outdated <= Some(event.last)).then(|| {
        let message = "no instance type on offer meets all its requirements, so it cannot launch";
        (Code::NoInstanceTypes.on(&pool.id(), Severity::Error, message.into()))
            .because(pool.name)
            .since(Some(event.first))
            .quoting([&event.message])
            .advising("Look for requirements that exclude each other, such as an architecture and an instance type, and for types that its zones do not offer. `fleetwright validate` finds many.")
    })
}
