//! The claims that have gone. A failing claim lives for seconds or minutes, and takes its story with it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::karpenter::Claim;

/// As long as a server keeps Events.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);
/// Of each pool.
const MOST_UNLAUNCHED: usize = 2000;

/// One cluster's deleted claims, bounded in age and number. A command that looks once has none.
#[derive(Clone, Debug, Default)]
pub struct DeadClaims(BTreeMap<String, Remains>);

/// Of one pool, the newest last.
#[derive(Clone, Debug, Default)]
struct Remains {
    unlaunched: VecDeque<Timestamp>,
}

impl DeadClaims {
    /// Takes note of claims that a watch has seen go, and forgets the old ones.
    pub fn record(&mut self, deleted: &[Arc<Claim>], now: Timestamp) {
        for claim in deleted.iter().filter(|claim| !claim.is_launched()) {
            let Some(pool) = claim.pool() else { continue };
            let times = &mut self.0.entry(pool.into()).or_default().unlaunched;
            times.push_back(claim.metadata.deletion_timestamp.unwrap_or(now));
            if times.len() > MOST_UNLAUNCHED {
                times.pop_front();
            }
        }
        self.0.retain(|_, remains| {
            let times = &mut remains.unlaunched;
            times.retain(|died| now.duration_since(*died) < KEPT_FOR);
            !times.is_empty()
        });
    }

    /// When each of a pool's claims died that never had a machine.
    pub fn unlaunched(&self, pool: &str) -> impl Iterator<Item = Timestamp> + use<'_> {
        let remains = self.0.get(pool).into_iter();
        remains.flat_map(|remains| remains.unlaunched.iter().copied())
    }
}
