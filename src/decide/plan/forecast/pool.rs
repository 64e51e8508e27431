//! The nodes that a change to a pool replaces.

use super::{Fate, Forecast, Surplus};
use crate::model::cluster::{Knowledge, Observed};
use crate::model::karpenter::{
    Claim, Effect, KNOWN_VERSION, PoolSpec, Requirements, SpecChange, pool_hash,
};

/// The reasons for drift that only a pool's own spec gives, and so can take back.
const OWN_REASONS: [&str; 2] = ["NodePoolDrifted", "RequirementsDrifted"];

/// What Karpenter holds each claim to.
struct Standard {
    /// `None` where we cannot compute it.
    hash: Option<String>,
    requirements: Requirements,
}

pub fn forecast(observed: &Observed, pool: &str, change: SpecChange<'_>) -> Knowledge<Forecast> {
    let version = change.hash_version.unwrap_or(KNOWN_VERSION);
    let [before, after] = [change.before, change.after].map(|spec| Standard {
        hash: pool_hash(PoolSpec(spec)).filter(|_| version == KNOWN_VERSION),
        requirements: Requirements::of_pool(PoolSpec(spec)),
    });
    let new_template = change
        .effects()
        .any(|(_, effect)| effect <= Effect::Unknown);

    // Karpenter gives only the first reason that it finds, and looks at the class last.
    let class = PoolSpec(change.after)
        .class()
        .and_then(|id| observed.get(&id));
    let class_moved = |claim: &Claim| {
        let stamps =
            class.and_then(|class| class.hash_stamp().zip(claim.class_hash(&class.id().kind)));
        stamps.is_some_and(|(now, then)| now.version == then.version && now.hash != then.hash)
    };

    let fate = |claim: &Claim| {
        // With no hash, or one of another version, Karpenter sees no drift in the template.
        let stamp = claim.pool_hash().filter(|stamp| stamp.version == version);
        let stale = stamp
            .zip(after.hash.as_deref())
            .map(|(stamp, hash)| stamp.hash != hash);
        let misfit = |standard: &Standard| {
            standard
                .requirements
                .broken_by(&claim.metadata.labels)
                .is_some()
        };
        let unsure = stamp.is_some() && stale.is_none();
        if let Some(reason) = claim.drift_reason() {
            let spared = OWN_REASONS.contains(&reason)
                && stale != Some(true)
                && !unsure
                && !misfit(&after)
                && !class_moved(claim);
            return Some(if spared {
                Fate::Spared
            } else {
                Fate::AlreadyDrifted
            });
        }
        if (stale == Some(true) && before.hash != after.hash)
            || (misfit(&after) && !misfit(&before))
        {
            Some(Fate::Replaced)
        } else if stale == Some(true) || misfit(&after) {
            // Karpenter has yet to mark it.
            Some(Fate::AlreadyDrifted)
        } else {
            (unsure && new_template).then_some(Fate::MaybeReplaced)
        }
    };
    let claims: Vec<_> = observed.running_claims_of(pool)?.collect();
    let mut forecast: Forecast = claims
        .iter()
        .filter_map(|&claim| Some((claim, fate(claim)?)))
        .collect();

    if let [Some(before), Some(after)] =
        [change.before, change.after].map(|spec| PoolSpec(spec).replicas())
    {
        let nodes = before.min(claims.len()).saturating_sub(after);
        let among = claims.iter().map(|claim| claim.name().into()).collect();
        forecast
            .surplus
            .extend((nodes > 0).then(|| (pool.to_owned(), Surplus { nodes, among })));
    }
    Ok(forecast)
}
