//! Which nodes to add and which to take away.
//!
//! A pool wants its `replicas`, or the demand that a test set. A claim
//! that is leaving no longer counts, so the shortfall launches its replacement; and it is deleted
//! only once enough others are initialized.

use std::collections::BTreeMap;

use serde_json::Value;

use super::decide::{Memory, World};
use super::{claim, pool};
use crate::object::{Json, quantity};

#[derive(Default)]
pub struct Schedule<'a> {
    pub launch: Vec<Value>,
    /// The claims newly chosen for disruption, with the reason.
    pub disrupt: BTreeMap<&'a str, &'static str>,
    pub delete: Vec<&'a Value>,
}

pub fn schedule<'a>(world: &'a World, memory: &mut Memory) -> Schedule<'a> {
    let mut scheduler = Scheduler {
        world,
        memory,
        schedule: Schedule::default(),
    };
    world.pools().for_each(|pool| scheduler.fill(pool));
    scheduler.schedule
}

struct Scheduler<'a, 'm> {
    world: &'a World,
    memory: &'m mut Memory,
    schedule: Schedule<'a>,
}

impl<'a> Scheduler<'a, '_> {
    fn fill(&mut self, pool: &'a Value) {
        let replicas = pool::replicas(pool);
        let demand = self.memory.demand.get(pool.name()).copied();
        let wanted = replicas.or(demand).unwrap_or(0);
        let (leaving, mut staying): (Vec<_>, Vec<_>) = self
            .world
            .claims_of(pool)
            .filter(|claim| !claim.is_deleting())
            .partition(|claim| claim::is_leaving(claim));
        // The first to go come last.
        staying.sort_by_key(|claim| (!claim.is("Initialized"), claim.is("Drifted")));

        let initialized = staying
            .iter()
            .filter(|claim| claim.is("Initialized"))
            .count();
        self.schedule
            .delete
            .extend(leaving.iter().skip(wanted.saturating_sub(initialized)));

        let surplus = staying.split_off(wanted.min(staying.len()));
        if replicas.is_some() {
            self.schedule.delete.extend(surplus);
        } else {
            surplus
                .iter()
                .for_each(|claim| self.release(pool, claim, demand.is_some()));
        }
        for _ in staying.len()..wanted {
            if !self.launch(pool) {
                return;
            }
        }
        for claim in staying.iter().filter(|claim| claim.is("Drifted")) {
            // Its pods would be counted on a replacement that has yet to join, so it stays.
            let mut coming = staying.iter().copied().chain(&self.schedule.launch);
            if coming.any(|claim| !self.memory.cloud.boots(claim)) {
                return;
            }
            if self.disrupt(pool, claim, "Drifted") && !self.launch(pool) {
                self.schedule.disrupt.remove(claim.name());
            }
        }
    }

    /// An empty node needs no replacement. It is consolidated only where the test sets a demand.
    fn release(&mut self, pool: &Value, claim: &'a Value, has_demand: bool) {
        let consolidates = pool["spec"]["disruption"]["consolidateAfter"] != "Never";
        if claim.is("Drifted") {
            self.disrupt(pool, claim, "Drifted");
        } else if has_demand && consolidates {
            self.disrupt(pool, claim, "Empty");
        }
    }

    /// Chooses a claim for disruption, if its pool's budget has room.
    fn disrupt(&mut self, pool: &Value, claim: &'a Value, reason: &'static str) -> bool {
        let world = self.world;
        // The condition is a round old, and the pool may have been changed back since.
        let held =
            reason == "Drifted" && (self.memory.paused || claim::drift(world, claim).is_none());
        let chosen = world
            .claims_of(pool)
            .filter(|other| self.schedule.disrupt.contains_key(other.name()));
        let allowed = !held
            && claim.is("Initialized")
            && pool::ready_class(world, pool).is_ok()
            && chosen.count() < pool::allowance(world, pool, reason);
        if allowed {
            self.schedule.disrupt.insert(claim.name(), reason);
        }
        allowed
    }

    /// Adds a claim, if the pool can have one.
    fn launch(&mut self, pool: &Value) -> bool {
        let claim = claim::new(
            self.world,
            pool,
            &self.memory.next_suffix(),
            self.memory.cloud.varies,
        )
        .filter(|claim| {
            // Only a static pool asks for what is known to be sold out.
            let asks = pool::replicas(pool).is_some() || self.memory.cloud.has_stock_for(claim);
            asks && self.within_limits(pool, claim)
        });
        let Some(mut claim) = claim else {
            return false;
        };
        self.memory.cloud.admit(self.world, &mut claim);
        self.schedule.launch.push(claim);
        true
    }

    /// A dynamic pool may spend what its leaving nodes free. A static one needs room beside them.
    fn within_limits(&self, pool: &Value, new: &Value) -> bool {
        let counts = |claim: &&Value| {
            let leaving =
                claim::is_leaving(claim) || self.schedule.disrupt.contains_key(claim.name());
            !leaving || pool::replicas(pool).is_some()
        };
        let planned = self
            .schedule
            .launch
            .iter()
            .filter(|claim| claim::pool_name(claim) == pool.name());
        let usage = pool::usage(
            self.world
                .claims_of(pool)
                .filter(counts)
                .chain(planned)
                .chain([new]),
        );
        let mut limits = pool["spec"]["limits"].as_object().into_iter().flatten();
        limits.all(|(resource, limit)| {
            usage
                .get(resource)
                .is_none_or(|&used| used <= quantity(limit))
        })
    }
}
