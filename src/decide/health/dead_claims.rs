//! The claims that have gone. A failing claim lives for seconds or minutes, and takes its story with it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::karpenter::{Claim, Stage};

/// As long as a server keeps Events.
pub(super) const KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);
/// Of each pool.
const MAX_UNLAUNCHED: usize = 2000;
const MAX_CLAIMS: usize = 16;

/// One cluster's deleted claims, bounded in age and number. A command that looks once has none.
#[derive(Clone, Debug, Default)]
pub struct DeadClaims(BTreeMap<String, PoolDeadClaims>);

/// Of one pool, the newest last.
#[derive(Clone, Debug, Default)]
struct PoolDeadClaims {
    unlaunched: VecDeque<Timestamp>,
    /// Those that had a machine, or say why not.
    claims: VecDeque<DeadClaim>,
}

#[derive(Clone, Debug)]
pub struct DeadClaim {
    pub gone: Timestamp,
    /// Only its name, its times and the conditions that are asked about later.
    pub claim: Claim,
}

impl DeadClaims {
    /// Takes note of claims that a watch has seen go, and forgets the old ones.
    pub fn record(&mut self, deleted: &[Arc<Claim>], now: Timestamp) {
        for claim in deleted {
            let Some(pool) = claim.pool() else { continue };
            let remains = self.0.entry(pool.into()).or_default();
            let died = claim.metadata.deletion_timestamp.get().unwrap_or(now);
            if !claim.is_launched() {
                push(&mut remains.unlaunched, died, MAX_UNLAUNCHED);
            }
            if claim.is_launched() || claim.obstacle(Stage::Launched).is_some() {
                let claim = outline(claim, died);
                push(
                    &mut remains.claims,
                    DeadClaim { gone: now, claim },
                    MAX_CLAIMS,
                );
            }
        }
        let is_kept = |time: Timestamp| now.duration_since(time) < KEPT_FOR;
        self.0.retain(|_, remains| {
            remains.unlaunched.retain(|died| is_kept(*died));
            remains.claims.retain(|dead| is_kept(dead.gone));
            !remains.unlaunched.is_empty() || !remains.claims.is_empty()
        });
    }

    /// When each of a pool's claims died that never had a machine.
    pub fn unlaunched(&self, pool: &str) -> impl Iterator<Item = Timestamp> + use<'_> {
        let remains = self.0.get(pool).into_iter();
        remains.flat_map(|remains| remains.unlaunched.iter().copied())
    }

    pub(super) fn of(&self, pool: &str) -> impl Iterator<Item = &DeadClaim> + use<'_> {
        let remains = self.0.get(pool).into_iter();
        remains.flat_map(|remains| &remains.claims)
    }
}

fn push<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(item);
}

fn outline(claim: &Claim, died: Timestamp) -> Claim {
    let mut outline = Claim::default();
    outline.metadata.name.clone_from(&claim.metadata.name);
    outline.metadata.creation_timestamp = claim.metadata.creation_timestamp;
    outline.metadata.deletion_timestamp = Some(died).into();
    let conditions = ["Launched", "Registered", "Drifted"].into_iter();
    let conditions = conditions.filter_map(|name| claim.status.conditions.get(name));
    outline.status.conditions.0 = conditions.cloned().collect();
    outline
}
