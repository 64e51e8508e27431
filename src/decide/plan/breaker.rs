//! The churn breaker. It caps `limits.nodes` of a static pool whose claims keep dying, and never
//! touches `replicas`: Karpenter would delete the pool's real nodes.

use std::time::Duration;

use jiff::Timestamp;

use super::{Desired, InterventionWrite, Plan, request};
use crate::decide::health::StaticPool;
use crate::model::backoff::Backoff;
use crate::model::cluster::Observed;
use crate::model::intervention::{Breaker, Interventions};
use crate::model::karpenter::{GroupKind, LiveObject, PoolSpec, Quantity};

/// Providers remember a shortage for three minutes, so an earlier try could only fail.
const BACKOFF: Backoff = Backoff::new(Duration::from_mins(3), Duration::from_mins(30));

/// The write, if any, that moves a pool's breaker on. `last_death` is when its last claim died
/// unlaunched.
pub fn step(
    desired: &Desired,
    plan: &Plan,
    observed: &Observed,
    (pool, last_death): (&StaticPool, Option<Timestamp>),
    now: Timestamp,
) -> Option<InterventionWrite> {
    let id = GroupKind::pool().named(&pool.name);
    let live = plan.open_to_intervention(desired, &id, now)?;
    let mut interventions = Interventions::on(live);
    if !desired.fleet.health.churn_breaker || interventions.stages.is_some() {
        return None;
    }
    let claims = observed.running_claims_of(&pool.name).ok()?;
    let facts = Facts {
        launched: pool.launched,
        wanted: wanted(pool, live, &interventions),
        churns: pool.churn.is_some(),
        last_death,
        last_launch: claims
            .filter_map(|claim| claim.metadata.creation_timestamp.get())
            .max(),
    };
    let next = facts.next(interventions.churn_breaker, now);
    if next == interventions.churn_breaker {
        return None;
    }
    interventions.churn_breaker = next;
    Some(InterventionWrite {
        api: observed.kinds.get(&id.kind)?.api.clone(),
        id,
        what: next.map_or(
            "the churn breaker has removed its cap".into(),
            Breaker::describe,
        ),
        request: request::intervene(live, interventions),
    })
}

/// The size that the pool would next grow to with no breaker.
fn wanted(pool: &StaticPool, live: &LiveObject, interventions: &Interventions) -> usize {
    let limits = PoolSpec(&interventions.beneath(live).into()).limits();
    let is_allowed = |nodes: &usize| {
        let limit = limits.get("nodes");
        limit.is_none_or(|limit| Quantity::units(*nodes) <= *limit)
    };
    let most = pool.replicas.min(pool.launched + 1);
    Some(most).filter(is_allowed).unwrap_or(pool.launched)
}

struct Facts {
    launched: usize,
    wanted: usize,
    churns: bool,
    last_death: Option<Timestamp>,
    last_launch: Option<Timestamp>,
}

impl Facts {
    fn next(&self, present: Option<Breaker>, now: Timestamp) -> Option<Breaker> {
        if self.launched >= self.wanted {
            return None;
        }
        let Some(breaker) = present else {
            // Deaths from before a launch that worked are no reason to cap again.
            let trips = self.churns && self.last_death > self.last_launch;
            return trips.then(|| self.capped(now, 0, now));
        };
        let failed = self.last_death >= Some(breaker.try_at);
        match breaker.trying {
            true if self.launched >= breaker.nodes => None,
            true if failed => Some(self.capped(breaker.since, breaker.failures + 1, now)),
            true => Some(breaker),
            false if now >= breaker.try_at => Some(Breaker {
                nodes: self.launched + 1,
                // A death's time has whole seconds.
                try_at: Timestamp::from_second(now.as_second()).unwrap_or(now),
                trying: true,
                ..breaker
            }),
            // A node lost under the cap would leave room to churn in, and one gained, none to stay.
            false => Some(Breaker {
                nodes: self.launched,
                ..breaker
            }),
        }
    }

    fn capped(&self, since: Timestamp, failures: u32, now: Timestamp) -> Breaker {
        let wait = BACKOFF.delay(failures.saturating_add(1));
        Breaker {
            since,
            nodes: self.launched,
            failures,
            try_at: now.checked_add(wait).unwrap_or(now),
            trying: false,
        }
    }
}
