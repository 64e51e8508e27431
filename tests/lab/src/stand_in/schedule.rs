//! Which nodes to add and which to take away.
//!
//! Every claim serves the need of one pool: its `replicas`, or the demand that a test set. A claim
//! that is leaving no longer counts, so the shortfall launches its replacement; and it is deleted
//! only once enough others are initialized.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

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
    let mut needs: BTreeSet<String> = memory.demand.keys().cloned().collect();
    for pool in world.pools() {
        needs.insert(pool.name().to_owned());
        let taints = pool["spec"]["template"]["spec"]["taints"].items();
        memory
            .tolerations
            .insert(pool.name().to_owned(), taints.to_vec());
    }
    let mut scheduler = Scheduler {
        world,
        memory,
        schedule: Schedule::default(),
    };
    needs.iter().for_each(|need| scheduler.meet(need));
    scheduler.schedule
}

struct Scheduler<'a, 'm> {
    world: &'a World,
    memory: &'m mut Memory,
    schedule: Schedule<'a>,
}

impl<'a> Scheduler<'a, '_> {
    fn meet(&mut self, need: &str) {
        let world = self.world;
        let replicas = world.pool(need).and_then(pool::replicas);
        let demand = self.memory.demand.get(need).copied();
        let wanted = replicas.or(demand).unwrap_or(0);
        let (leaving, mut staying): (Vec<_>, Vec<_>) = world
            .claims()
            .filter(|claim| !claim.is_deleting() && !claim::is_orphan(world, claim))
            .filter(|claim| self.memory.need_of(claim) == need)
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
                .for_each(|claim| self.release(claim, demand.is_some()));
        }
        for _ in staying.len()..wanted {
            if !self.launch(need) {
                return;
            }
        }
        for claim in staying.iter().filter(|claim| claim.is("Drifted")) {
            // Its pods would be counted on a replacement that has yet to join, so it stays.
            let mut coming = staying.iter().copied().chain(&self.schedule.launch);
            if coming.any(|claim| !self.memory.cloud.boots(claim)) {
                return;
            }
            if self.disrupt(claim, "Drifted") && !self.launch(need) {
                self.schedule.disrupt.remove(claim.name());
            }
        }
    }

    /// An empty node needs no replacement. It is consolidated only where the test sets a demand.
    fn release(&mut self, claim: &'a Value, has_demand: bool) {
        let pool = self.world.pool(claim::pool_name(claim));
        let consolidates =
            pool.is_some_and(|pool| pool["spec"]["disruption"]["consolidateAfter"] != "Never");
        if claim.is("Drifted") {
            self.disrupt(claim, "Drifted");
        } else if has_demand && consolidates {
            self.disrupt(claim, "Empty");
        }
    }

    /// Chooses a claim for disruption, if its pool's budget has room.
    fn disrupt(&mut self, claim: &'a Value, reason: &'static str) -> bool {
        let world = self.world;
        let Some(pool) = world.pool(claim::pool_name(claim)) else {
            return false;
        };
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

    /// Adds a claim in the first pool that can take it.
    fn launch(&mut self, need: &str) -> bool {
        let suffix = self.memory.next_suffix();
        let launched = self.candidates(need).into_iter().find_map(|pool| {
            let claim = claim::new(self.world, pool, &suffix)?;
            // Only a static pool asks for what is known to be sold out.
            let asks = pool::replicas(pool).is_some() || self.memory.cloud.has_stock_for(&claim);
            (asks && self.within_limits(pool, &claim)).then_some(claim)
        });
        let Some(mut claim) = launched else {
            return false;
        };
        self.memory.cloud.admit(self.world, &mut claim);
        if claim::pool_name(&claim) != need {
            self.memory
                .guests
                .insert(claim.name().to_owned(), need.to_owned());
        }
        self.schedule.launch.push(claim);
        true
    }

    /// The pool itself, then the dynamic pools whose taints its pods tolerate, in Karpenter's order.
    fn candidates(&self, need: &str) -> Vec<&'a Value> {
        let world = self.world;
        let Some(tolerated) = self.memory.tolerations.get(need) else {
            return Vec::new();
        };
        let stays_home = |pool: &&Value| {
            pool::replicas(pool).is_some() || pool::ready_class(world, pool).is_err()
        };
        if let Some(home) = world.pool(need).filter(stays_home) {
            return vec![home];
        }
        let mut pools: Vec<_> = world
            .pools()
            .filter(|pool| pool::replicas(pool).is_none())
            .filter(|pool| {
                let taints = pool["spec"]["template"]["spec"]["taints"].items();
                taints.iter().all(|taint| tolerated.contains(taint))
            })
            .collect();
        pools.sort_by_key(|&pool| {
            Reverse((
                pool.name() == need,
                pool["spec"]["weight"].as_u64(),
                pool.name(),
            ))
        });
        pools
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
