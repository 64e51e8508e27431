//! The nodes that a change to a class replaces: those of every pool that uses it, ours or not.

use std::collections::BTreeSet;

use super::{Fate, Forecast};
use crate::model::cluster::{Knowledge, Observed};
use crate::model::karpenter::{Claim, Effect, FieldPath, LiveObject, SpecChange, label};

pub fn forecast(
    observed: &Observed,
    class: &LiveObject,
    change: SpecChange<'_>,
) -> Knowledge<Forecast> {
    let effects: Vec<_> = change
        .effects()
        .filter(|(_, effect)| *effect != Effect::ReplacesNone)
        .collect();
    if effects.is_empty() {
        return Ok(Forecast::default());
    }
    let lost_zones = zones_that_lose_a_subnet(class, change);
    let touch = |claim: &Claim, (path, effect): &(FieldPath, Effect)| match effect {
        Effect::ReplacesAll if hashes_compare(class, claim) => Some(Fate::Replaced),
        Effect::CloudLookup if !may_lose(claim, path, lost_zones.as_ref()) => None,
        _ => Some(Fate::MaybeReplaced),
    };
    let fate = |claim: &Claim| {
        let fate = effects
            .iter()
            .filter_map(|effect| touch(claim, effect))
            .min()?;
        Some(if claim.is_drifted() {
            Fate::AlreadyDrifted
        } else {
            fate
        })
    };
    let mut claims = Vec::new();
    for pool in observed.pools_using(&class.id())? {
        claims.extend(observed.running_claims_of(&pool.metadata.name)?);
    }
    Ok(claims
        .into_iter()
        .filter_map(|claim| Some((claim, fate(claim)?)))
        .collect())
}

/// Karpenter compares hashes only where the claim has one of the class's own version.
fn hashes_compare(class: &LiveObject, claim: &Claim) -> bool {
    let (of_class, of_claim) = (class.hash_stamp(), claim.class_hash(&class.id().kind));
    of_claim.is_some_and(|of_claim| {
        of_class.is_none_or(|of_class| of_class.version == of_claim.version)
    })
}

/// Whether a changed selector may stop matching what this claim runs on.
fn may_lose(claim: &Claim, selector: &FieldPath, lost_zones: Option<&BTreeSet<&str>>) -> bool {
    let value = |key| claim.metadata.labels.get(key);
    if selector.is_within("spec.subnetSelectorTerms") {
        // A claim records its zone, not its subnet.
        (lost_zones.zip(value(label::ZONE))).is_none_or(|(lost, zone)| lost.contains(zone))
    } else if selector.is_within("spec.capacityReservationSelectorTerms") {
        value(label::CAPACITY_TYPE).is_none_or(|capacity| capacity == "reserved")
    } else {
        true
    }
}

/// A subnet that a new term names by id surely stays. `None` if the class has resolved no subnets
/// for its present spec.
fn zones_that_lose_a_subnet<'a>(
    class: &'a LiveObject,
    change: SpecChange<'_>,
) -> Option<BTreeSet<&'a str>> {
    class
        .condition("SubnetsReady")
        .filter(|_| !class.status.subnets.is_empty())?;
    let terms = change.after["subnetSelectorTerms"].as_array()?;
    let subnets = class.status.subnets.iter();
    let lost = subnets.filter(|subnet| !terms.iter().any(|term| term["id"] == *subnet.id));
    Some(lost.map(|subnet| subnet.zone.as_str()).collect())
}
