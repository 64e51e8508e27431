//! Pools whose new nodes are drifted from the start, so that replacement never ends.

use jiff::Timestamp;

use super::index::{ClusterIndex, PoolIndex};
use super::{Code, Finding, Severity};
use crate::model::humanize::count;
use crate::model::karpenter::{Claim, LiveObject, PoolSpec, Requirements, Stage};

/// A template label that the pool's own requirement forbids.
pub struct Contradiction {
    pub key: String,
    value: String,
    requirement: String,
}

pub fn contradictions(pool: PoolSpec<'_>, requirements: &Requirements) -> Vec<Contradiction> {
    let contradiction = |(key, value): (String, String)| {
        let constraint = requirements.get(&key)?;
        let requirement = (!constraint.allows(Some(&value))).then(|| constraint.to_string())?;
        Some(Contradiction {
            key,
            value,
            requirement,
        })
    };
    pool.labels()
        .into_iter()
        .filter_map(contradiction)
        .collect()
}

pub fn finding(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Option<Finding> {
    let marked_at_once = |claim| {
        let (launched, drifted) = (
            Claim::reached(claim, Stage::Launched)?,
            claim.drifted_since()?,
        );
        (drifted.duration_since(launched) <= facts.settings.grace).then_some(DriftedAtLaunch {
            claim,
            launched,
            drifted,
        })
    };
    let mut born: Vec<_> = pool.history().filter_map(marked_at_once).collect();
    if born.is_empty() {
        return None;
    }
    let contradictions = contradictions(pool.spec, &pool.requirements);
    let (why, advice) = match contradictions.first() {
        Some(Contradiction {
            key,
            value,
            requirement,
        }) => (
            format!("its template sets `{key}={value}`, and it requires `{requirement}`"),
            "Make the template's label agree with the requirement, or remove one of them.",
        ),
        None => {
            let edited = pool
                .object
                .spec_edited()
                .max(pool.class.and_then(LiveObject::spec_edited));
            born.retain(|born| Some(born.launched) > edited);
            if !is_endless(facts, pool, &born) {
                return None;
            }
            (
                "so was the next, with no change to its pool or class".into(),
                "Look for something that changes each new machine or claim, such as its security groups or labels, or for an image selector that keeps changing its answer. A `Drifted` budget of 0 stops the replacing meanwhile.",
            )
        }
    };
    let message = format!(
        "{} drifted as soon as launched, so replacement never ends: {why}",
        count(born.len(), "node")
    );
    let evidence = born
        .iter()
        .filter_map(|born| born.claim.status.conditions.get("Drifted"));
    Some(
        (Code::DriftedAtBirth.on(&pool.id(), Severity::Error, message))
            .because(pool.name)
            .since(born.iter().map(|born| born.drifted).min())
            .quoting(evidence)
            .advising(advice),
    )
}

struct DriftedAtLaunch<'a> {
    claim: &'a Claim,
    launched: Timestamp,
    drifted: Timestamp,
}

/// A new image also drifts the nodes that were launched just before it, but not those launched after.
fn is_endless(
    facts: &ClusterIndex<'_>,
    pool: &PoolIndex<'_>,
    born: &[DriftedAtLaunch<'_>],
) -> bool {
    let first_marked = born.iter().map(|born| born.drifted).min();
    let last_launched = born.iter().map(|born| born.launched).max();
    let is_fixed = pool.running().any(|claim| {
        let launched = claim.reached(Stage::Launched);
        !claim.is_drifted()
            && launched > last_launched
            && facts.older(launched, facts.settings.grace)
    });
    let mut made = born
        .iter()
        .map(|born| born.claim.metadata.creation_timestamp.get());
    made.any(|made| made > first_marked) && !is_fixed
}
