//! How small a pool's machines can be.

use std::borrow::Cow;

use super::Launchable;
use crate::model::karpenter::{Instance, fact};

impl<'a> Launchable<'a> {
    /// A lower bound on a numeric fact, such as `cpu`, among the pool's machines.
    pub fn least(&self, fact: &str) -> u64 {
        let of_machine = |machine: &Instance| match fact {
            fact::CPU => self.vcpus(machine),
            fact::MEMORY => machine
                .number(fact)
                .or_else(|| (self.provider.min_memory)(machine)),
            _ => machine.number(fact),
        };
        let machines = self.machines();
        let by_type = (machines.iter())
            .filter(|machine| !self.is_too_small(machine))
            .map(|machine| of_machine(machine).unwrap_or(0));
        let by_requirement = self.bounds(fact).map(|(least, _)| least);
        by_type.min().max(by_requirement).unwrap_or(0)
    }

    /// Whether the pool allows machines, but only those that its provider never launches.
    pub fn has_only_too_small(&self) -> bool {
        let machines = self.machines();
        !machines.is_empty() && machines.iter().all(|machine| self.is_too_small(machine))
    }

    pub fn is_too_small(&self, machine: &Instance) -> bool {
        let size = machine.fact(fact::SIZE).flatten();
        let most_vcpus = || (self.vcpus(machine)).or_else(|| Some(self.bounds(fact::CPU)?.1));
        let min_vcpus = self.provider.min_vcpus;
        size.is_some_and(|size| self.provider.excluded_sizes.contains(&size))
            || (min_vcpus > 1 && most_vcpus().is_some_and(|most| most < min_vcpus))
    }

    /// The pool's instances, with one for each listed size where only a family is known.
    pub fn machines(&self) -> Vec<Cow<'a, Instance>> {
        let sizes = self.listed(fact::SIZE);
        let instances = self.instances().unwrap_or_else(|| vec![Default::default()]);
        let each_size = |instance: Cow<'a, Instance>| match &sizes {
            Some(sizes) if instance.fact(fact::SIZE).is_none() => (sizes.iter())
                .map(|size| Cow::Owned(Instance::clone(&instance).with(fact::SIZE, size)))
                .collect(),
            _ => vec![instance],
        };
        instances.into_iter().flat_map(each_size).collect()
    }

    /// The least and the greatest number that the pool's requirement on a fact allows.
    pub fn bounds(&self, fact: &str) -> Option<(u64, u64)> {
        let (_, constraint) = self.on_facts().find(|(read, _)| *read == fact)?;
        if let Some(listed) = constraint.listed() {
            let numbers = listed.iter().filter_map(|value| value.parse::<u64>().ok());
            return numbers.clone().min().zip(numbers.max());
        }
        let range = constraint.range()?;
        let unsigned = |bound: &i128| u64::try_from(*bound).unwrap_or(0);
        Some((unsigned(range.start()), unsigned(range.end())))
    }

    /// From the catalogue, or else from the name.
    pub fn vcpus(&self, machine: &Instance) -> Option<u64> {
        (machine.number(fact::CPU)).or_else(|| (self.provider.vcpus)(machine))
    }
}
