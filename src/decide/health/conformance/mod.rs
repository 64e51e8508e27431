//! Nodes that break their pool's requirements, a guardrail, or the pool whose label they carry.

mod fault;
mod foreign;
mod machine;

use std::collections::BTreeMap;

use self::fault::{Breach, Fault, Violation};
use self::foreign::Owners;
use self::machine::Machine;
use super::index::{ClusterIndex, PoolIndex};
use super::replacement::Stalls;
use super::{Finding, Policy, drifted_at_launch};
use crate::model::karpenter::{Constraint, Provider, label};

/// Gathers offences pool by pool, since those between two pools make one finding.
pub struct Check<'a, 'f> {
    facts: &'f ClusterIndex<'a>,
    policy: Policy<'a>,
    owners: Owners<'a, 'f>,
    /// By [`Fault::key`].
    offences: BTreeMap<(String, &'a str), Vec<Violation<'a>>>,
}

impl<'a, 'f> Check<'a, 'f> {
    pub fn new(facts: &'f ClusterIndex<'a>, policy: Policy<'a>) -> Self {
        Self {
            facts,
            policy,
            owners: Owners::of(facts),
            offences: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, pool: &PoolIndex<'a>, stalls: &Stalls<'_>) {
        // A pool that contradicts itself has a finding of its own.
        let contradictions = drifted_at_launch::contradictions(pool.spec, &pool.requirements);
        let is_sound = |(key, _): &(&str, _)| contradictions.iter().all(|found| found.key != *key);
        let own: Vec<_> = pool.requirements.iter().filter(is_sound).collect();
        let misplaced = misplaced(pool, &own);
        let guardrails = self.policy.guardrails(&pool.id());

        for machine in Machine::all(self.facts, pool) {
            let mut faults = self.owners.faults(pool, machine);
            let breaches = Breach::all(machine, own.iter().copied());
            // Karpenter's drift check reads only the claim.
            let is_on_claim = |(key, constraint): &(&str, &Constraint)| {
                !constraint.allows(machine.claim_label(key))
            };
            let is_relabelled =
                !breaches.is_empty() && machine.claim.is_some() && !own.iter().any(is_on_claim);
            faults.push((
                if is_relabelled {
                    Fault::Relabelled
                } else {
                    Fault::Own
                },
                breaches,
            ));
            faults.push((
                Fault::Misplaced,
                Breach::all(machine, misplaced.iter().copied()),
            ));
            for guardrail in &guardrails {
                let broken = guardrail
                    .requires
                    .iter()
                    .filter(|rule| machine.breaks(&rule.key, |found| rule.allows(found)));
                let breaches = broken.map(|rule| Breach::new(machine, &rule.key, rule.to_string()));
                faults.push((Fault::Guardrail(guardrail), breaches.collect()));
            }
            for (fault, breaches) in faults
                .into_iter()
                .filter(|(_, breaches)| !breaches.is_empty())
            {
                self.offences
                    .entry(fault.key(pool.name))
                    .or_default()
                    .push(Violation {
                        outlook: machine.outlook(self.facts, pool, stalls),
                        pool: pool.name,
                        machine,
                        fault,
                        breaches,
                    });
            }
        }
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        (self.offences.into_iter())
            .filter_map(|((cause, _), offences)| fault::describe(&cause, offences))
    }
}

/// Requirements on another provider's key, each with the key that was meant. Karpenter takes such
/// a key for a custom label: it stamps it on the node, and chooses the machine without it.
fn misplaced<'r>(
    pool: &PoolIndex<'_>,
    own: &[(&str, &'r Constraint)],
) -> Vec<(&'r str, &'r Constraint)> {
    let provider = Provider::of_pool(pool.spec);
    let strays = own
        .iter()
        .filter(|(key, _)| !provider.knows(key) && !provider.is_custom(key));
    let meant = |(key, constraint): &(&str, &'r Constraint)| {
        let meant = provider
            .keys()
            .iter()
            .find(|known| label::name(known) == label::name(key))?;
        Some((meant.as_str(), *constraint))
    };
    strays.filter_map(meant).collect()
}
