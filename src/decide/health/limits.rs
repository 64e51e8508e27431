//! Pools that are at their limits, or nearly.

use super::index::{ClusterIndex, PoolIndex};
use super::pods::Waiting;
use super::pool::Usage;
use super::{Code, Finding, Severity};
use crate::model::humanize::count;
use crate::model::karpenter::Quantity;

/// The resource of which a pool has least room left.
pub struct TightestLimit {
    pub resource: String,
    usage: Usage,
    share: f64,
}

impl TightestLimit {
    /// `None` for a static pool, which sits at the size that it was given, and where a zero limit
    /// turns the pool off.
    pub fn of(pool: &PoolIndex<'_>) -> Option<Self> {
        if pool.spec.replicas().is_some() || is_turned_off(pool) {
            return None;
        }
        let limits = pool.spec.limits().into_iter();
        let limits = limits.filter(|(_, limit)| *limit > Quantity::ZERO);
        let shares = limits.map(|(resource, limit)| {
            let used = pool.object.used(&resource, &pool.claims);
            Self {
                resource,
                usage: Usage {
                    used,
                    limit: Some(limit),
                },
                share: used.to_f64() / limit.to_f64(),
            }
        });
        shares.max_by(|a, b| a.share.total_cmp(&b.share))
    }

    pub fn is_reached(&self) -> bool {
        self.share >= 1.0
    }
}

/// A zero limit on an extended resource only keeps out the machines that have it.
pub fn is_turned_off(pool: &PoolIndex<'_>) -> bool {
    let limits = pool.spec.limits();
    let is_zero = |resource: &str| limits.get(resource) == Some(&Quantity::ZERO);
    ["cpu", "memory", "nodes"].into_iter().any(is_zero)
}

pub fn findings(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Option<Finding> {
    let tightest = TightestLimit::of(pool)?;
    // A limit stops a launch before it is reached, once the smallest machine would pass it.
    let is_blamed = |pod: &&Waiting<'_>| {
        pod.event.is_some_and(|event| {
            pod.limited.contains(&pool.name)
                && (tightest.is_reached() || pool.object.spec_edited() <= Some(event.last))
        })
    };
    let pods = facts.waiting.iter().filter(is_blamed);
    let pods: Vec<_> = pods
        .filter(|pod| facts.older(pod.since, facts.settings.grace))
        .collect();
    let (code, severity, effect) = if !pods.is_empty() {
        let effect = format!("has no room for {}", count(pods.len(), "waiting pod"));
        (Code::AtLimit, Severity::Error, effect)
    } else if tightest.is_reached() {
        (
            Code::AtLimit,
            Severity::Warning,
            "can launch no more nodes".into(),
        )
    } else if tightest.share * 100.0 >= f64::from(facts.settings.near_limit_percent) {
        (
            Code::NearLimit,
            Severity::Warning,
            "has little room to grow".into(),
        )
    } else {
        return None;
    };
    let TightestLimit {
        resource, usage, ..
    } = &tightest;
    let message = format!(
        "it uses {} {resource}, and {effect}",
        usage.describe(resource)
    );
    // Nothing records when it got there. It was by a launch, or by an edit that lowered the limit.
    let grew = pool
        .running()
        .filter_map(|claim| claim.metadata.creation_timestamp.get());
    let since = pods
        .iter()
        .filter_map(|pod| pod.since)
        .min()
        .or_else(|| grew.max().max(pool.object.spec_edited()));
    Some(
        (code.on(&pool.id(), severity, message))
            .because(pool.name)
            .since(since)
            .quoting(pods.iter().filter_map(|pod| Some(&pod.event?.message)))
            .advising(format!("Raise `limits.{resource}`, or find what has grown. Replacing a drifted node needs room too.")),
    )
}
