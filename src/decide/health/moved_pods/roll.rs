//! Whether a cluster is replacing nodes, so that its pods are worth reading.

use jiff::{SignedDuration, Timestamp};

use crate::decide::health::DeadClaims;
use crate::decide::health::index::known;
use crate::model::cluster::Observed;
use crate::model::karpenter::{Claim, LiveObject, PoolSpec};

/// Whether a roll has begun or moved within `window`. A drifted node can stay for months, and is no roll.
pub fn is_rolling(
    observed: &Observed,
    dead: &DeadClaims,
    window: SignedDuration,
    now: Timestamp,
) -> bool {
    let is_recent = |time: Timestamp| now.duration_since(time) <= window;
    let has_moved = |claim: &Claim| {
        let chosen = claim
            .status
            .conditions
            .get("DisruptionReason")
            .and_then(|it| it.last_transition_time.get());
        let times = [
            claim.drifted_since(),
            chosen,
            claim.metadata.deletion_timestamp.get(),
        ];
        claim.is_drifted() && times.into_iter().flatten().any(is_recent)
    };
    let has_rolled = |pool: &LiveObject| {
        let name = pool.metadata.name.as_str();
        let claims = known(&observed.claims).filter(|claim| claim.pool() == Some(name));
        dead.of(name)
            .any(|it| it.claim.is_drifted() && is_recent(it.gone))
            || edits(observed, pool)
                .any(|time| is_recent(time) && last_made(claims.clone()) >= Some(time))
    };
    known(&observed.claims).any(has_moved) || observed.pools().any(has_rolled)
}

pub fn last_made<'a>(claims: impl Iterator<Item = &'a Claim>) -> Option<Timestamp> {
    claims
        .filter_map(|claim| claim.metadata.creation_timestamp.get())
        .max()
}

/// When the pool and its class were last edited. A freeze of the one must not hide a change to the other.
pub fn edits(observed: &Observed, pool: &LiveObject) -> impl Iterator<Item = Timestamp> {
    let class = PoolSpec(&pool.spec)
        .class()
        .and_then(|id| observed.get(&id));
    [pool.spec_edited(), class.and_then(LiveObject::spec_edited)]
        .into_iter()
        .flatten()
}
