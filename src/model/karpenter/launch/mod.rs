//! Which nodes a pool can launch, as far as can be told without asking the cloud.

mod proof;
mod size;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;

pub use proof::proves;

use super::{
    Catalog, Constraint, Instance, PoolSpec, Provider, Requirement, Requirements, StringMap, fact,
};

/// The nodes that a pool can launch. What is unknown is taken to be possible.
#[derive(Clone, Debug)]
pub struct Launchable<'a> {
    pub provider: &'static Provider,
    /// The template's labels.
    pub labels: StringMap,
    /// The pool's own, and one for each label, which Karpenter reads as `In` that value.
    pub requirements: Requirements,
    /// `None` too if it is another cloud's.
    pub catalog: Option<&'a Catalog>,
}

impl<'a> Launchable<'a> {
    pub fn of_pool(pool: PoolSpec, catalog: Option<&'a Catalog>) -> Self {
        let (provider, labels) = (Provider::of_pool(pool), pool.labels());
        let of_labels = (labels.iter()).map(|(key, value)| Requirement::one_of(key, [value]));
        let written = pool.requirements().map(|(_, entry)| entry);
        Self {
            provider,
            requirements: written.chain(of_labels).collect(),
            labels,
            catalog: catalog.filter(|_| provider.is_ec2),
        }
    }

    /// The constraints that choose the instance type, each with the fact that it reads.
    pub fn on_facts(&self) -> impl Iterator<Item = (&str, &Constraint)> {
        let requirements = self.requirements.iter();
        requirements.filter_map(|(key, constraint)| Some((self.provider.fact(key)?, constraint)))
    }

    /// The values that the pool lists for a fact.
    pub fn listed(&self, fact: &str) -> Option<BTreeSet<&str>> {
        let mut constraints = self.on_facts().filter(|(read, _)| *read == fact);
        constraints.find_map(|(_, constraint)| constraint.listed())
    }

    /// The most exact things that the pool names, whether or not they pass its other requirements:
    /// types, or else families, or else categories.
    pub fn named(&self) -> Option<Vec<Instance>> {
        let by_name = |name: &str| {
            let listed = self.catalog.and_then(|catalog| catalog.get(name));
            listed.map_or_else(|| Instance::named(self.provider, name), Instance::clone)
        };
        match self.listed(fact::NAME) {
            Some(names) => Some(names.into_iter().map(by_name).collect()),
            None => (self.provider.named_families)(self),
        }
    }

    /// The first constraint that a known fact of the instance breaks.
    pub fn rules_out(&self, instance: &Instance) -> Option<&Constraint> {
        let mut constraints = self.on_facts();
        constraints.find_map(|(fact, each)| (!instance.may_pass(fact, each)).then_some(each))
    }

    /// The catalogue's types that pass.
    pub fn in_catalog(&self) -> Option<Vec<&'a Instance>> {
        Some(self.catalog?.matching(self.on_facts()))
    }

    /// Instances that between them cover every node of the pool. A type that the pool names counts
    /// even if the catalogue lacks it.
    pub fn instances(&self) -> Option<Vec<Cow<'a, Instance>>> {
        if self.listed(fact::NAME).is_none()
            && let Some(types) = self.in_catalog()
        {
            return Some(types.into_iter().map(Cow::Borrowed).collect());
        }
        let named = self.named()?.into_iter();
        let passing = named.filter(|instance| self.rules_out(instance).is_none());
        Some(passing.map(Cow::Owned).collect())
    }
}
