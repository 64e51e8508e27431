//! The machines that a pool can launch, and what each has left for a pod.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::karpenter::{
    Claim, GIB, Instance, Launchable, MIB, NodeSize, Requirements, Resources, Text, fact,
};

/// A family whose sizes are unknown is taken to have at least a machine like this.
const USUAL_CORES: u64 = 2;
const USUAL_MIB_PER_CORE: u64 = 1700;
/// Of a provider whose arithmetic we lack, the share of a machine and the disk that pods get for certain.
const CERTAIN_SHARE: f64 = 0.7;
const CERTAIN_STORAGE: f64 = 10.0 * GIB;
/// Stands for no upper bound, and keeps the arithmetic finite.
const UNBOUNDED: f64 = 1e18;
/// Far less than a millicore or a byte.
const ROUNDING: f64 = 1e-6;

/// One instance type, or all those of which only a family or less is known.
#[derive(Clone)]
pub struct Machine<'a> {
    pub name: Option<Text>,
    pub instance: Cow<'a, Instance>,
    /// A running node of this type.
    claim: Option<&'a Claim>,
    /// The least that it counts against limits.
    capacity: Resources,
    certain: Resources,
    pub possible: Resources,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Supply {
    Short,
    Unknown,
    Enough,
}

/// What a DaemonSet takes of each machine that meets one of its terms.
pub struct Overhead {
    pub terms: Vec<Requirements>,
    pub requests: Resources,
}

/// What a pool's machines are made from.
pub struct Stock<'a> {
    pub class: &'a Value,
    /// By type: those that run and that the catalogue lacks.
    pub running: BTreeMap<&'a str, (Instance, &'a Claim)>,
    pub daemons: Vec<Overhead>,
}

impl<'a> Stock<'a> {
    pub fn machines(&self, pool: &Launchable<'a>) -> Vec<Machine<'a>> {
        let is_running = |it: &Cow<'_, Instance>| self.running.contains_key(&*it.title);
        let listed = pool.machines().into_iter().filter(|it| !is_running(it));
        let running = self
            .running
            .values()
            .filter(|(it, _)| pool.rules_out(it).is_none());
        let running = running.map(|(instance, claim)| (Cow::Owned(instance.clone()), Some(*claim)));
        (listed.map(|instance| (instance, None)).chain(running))
            .filter(|(instance, _)| !pool.is_too_small(instance))
            .map(|(instance, claim)| self.machine(pool, instance, claim))
            .collect()
    }

    fn machine(
        &self,
        pool: &Launchable<'_>,
        instance: Cow<'a, Instance>,
        claim: Option<&'a Claim>,
    ) -> Machine<'a> {
        let [least, certain, possible] = nominal_sizes(pool, &instance);
        let size = |nominal| (pool.provider.node_size)(self.class, &instance, nominal);
        let runs_here = |daemon: &&Overhead| {
            let mut terms = daemon.terms.iter();
            terms.any(|term| may_meet(pool, &instance, term))
        };
        let daemons = self.daemons.iter().filter(runs_here);
        let overhead = daemons.fold(Resources::default(), |sum, it| sum + it.requests);
        let allocatable = |size: NodeSize| size.allocatable;
        let guess = Resources {
            cpu: certain.cpu * CERTAIN_SHARE,
            memory: certain.memory * CERTAIN_SHARE,
            storage: CERTAIN_STORAGE,
        };
        let known = size(least).filter(|_| least == possible);
        Machine {
            name: instance.fact(fact::NAME).flatten().map(Text::from),
            capacity: known.map_or(
                Resources {
                    storage: 0.0,
                    ..least
                },
                |it| it.capacity,
            ),
            certain: known.or_else(|| size(certain)).map_or(guess, allocatable) - overhead,
            possible: known
                .or_else(|| size(possible))
                .map_or(possible, allocatable)
                - overhead,
            instance,
            claim,
        }
    }
}

/// Whether no known fact of the instance breaks one of the requirements.
pub fn may_meet(pool: &Launchable<'_>, instance: &Instance, requirements: &Requirements) -> bool {
    requirements.iter().all(|(key, constraint)| {
        (pool.provider.fact(key)).is_none_or(|fact| instance.may_pass(fact, constraint))
    })
}

/// The least that the machine can be, a size that is surely on offer, and the most that it can be.
fn nominal_sizes(pool: &Launchable<'_>, instance: &Instance) -> [Resources; 3] {
    let sizes = |fact, exact: Option<u64>, usual: u64| {
        if let Some(exact) = exact {
            return [exact; 3];
        }
        let (least, most) = pool.bounds(fact).unwrap_or((0, u64::MAX));
        let certain = match pool.listed(fact) {
            Some(_) => most,
            None => usual.min(most).max(least),
        };
        [least, certain, most]
    };
    let is_open = instance.fact(fact::NAME).is_none() && instance.fact(fact::SIZE).is_none();
    let vcpus = pool.vcpus(instance);
    let cores = sizes(fact::CPU, vcpus, if is_open { USUAL_CORES } else { 1 });
    let usual = (pool.provider.min_memory)(instance).unwrap_or(match is_open || vcpus.is_some() {
        true => cores[1].saturating_mul(USUAL_MIB_PER_CORE),
        false => 0,
    });
    let memory = sizes(fact::MEMORY, instance.number(fact::MEMORY), usual);
    [0, 1, 2].map(|at| Resources {
        cpu: (cores[at] as f64).min(UNBOUNDED),
        memory: (memory[at] as f64 * MIB).min(UNBOUNDED),
        storage: UNBOUNDED,
    })
}

impl Machine<'_> {
    pub fn supply(&self, pool: &Launchable<'_>, resource: &str, amount: f64) -> Supply {
        let (certain, possible) = match self.certain.get(resource).zip(self.possible.get(resource))
        {
            Some(range) => range,
            None => self
                .devices(pool, resource)
                .map_or((0.0, UNBOUNDED), |count| (count, count)),
        };
        if amount <= certain + ROUNDING {
            Supply::Enough
        } else if amount <= possible + ROUNDING {
            Supply::Unknown
        } else {
            Supply::Short
        }
    }

    /// The least that it adds to what a limit on this resource counts.
    pub fn usage(&self, pool: &Launchable<'_>, resource: &str) -> f64 {
        match resource {
            "nodes" => 1.0,
            _ => (self
                .capacity
                .get(resource)
                .or_else(|| self.devices(pool, resource)))
            .unwrap_or(0.0),
        }
    }

    fn devices(&self, pool: &Launchable<'_>, resource: &str) -> Option<f64> {
        let seen = self.claim.map(|claim| claim.capacity(resource).to_f64());
        let by_type = || (pool.provider.devices)(&self.instance, resource).map(|it| it as f64);
        seen.filter(|count| *count > 0.0).or_else(by_type)
    }
}
