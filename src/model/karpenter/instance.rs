//! What is known of an instance type.

use std::collections::BTreeMap;

use super::{Claim, Constraint, MIB, Price, Provider, label};

/// Facts go by the ends of their labels' keys, which differ between providers only at the start.
pub mod fact {
    pub const NAME: &str = "name";
    pub const ARCH: &str = "arch";
    pub const CATEGORY: &str = "category";
    pub const CPU: &str = "cpu";
    pub const CPU_MANUFACTURER: &str = "cpu-manufacturer";
    pub const FAMILY: &str = "family";
    pub const GENERATION: &str = "generation";
    pub const HYPERVISOR: &str = "hypervisor";
    pub const MEMORY: &str = "memory";
    pub const SERIES: &str = "series";
    pub const SIZE: &str = "size";
    pub const VERSION: &str = "version";
}

/// One instance type, or several that have these facts in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Instance {
    /// As in `m5.large` or `family m5`.
    pub title: String,
    /// `None` is a label that its nodes lack. A fact that is not here is unknown.
    pub(super) facts: BTreeMap<String, Option<String>>,
    pub(super) price: Option<Price>,
}

impl Instance {
    /// The value of the label that tells this fact: `None` if unknown, `Some(None)` if absent.
    pub fn fact(&self, fact: &str) -> Option<Option<&str>> {
        self.facts.get(fact).map(Option::as_deref)
    }

    pub fn number(&self, fact: &str) -> Option<u64> {
        self.fact(fact)??.parse().ok()
    }

    /// False only if the fact is known, and breaks the constraint.
    pub fn may_pass(&self, fact: &str, constraint: &Constraint) -> bool {
        self.fact(fact).is_none_or(|value| constraint.allows(value))
    }

    /// The type of that name.
    pub fn named(provider: &Provider, name: &str) -> Self {
        let instance = (provider.parse_instance_type)(name).unwrap_or_default();
        instance.with(fact::NAME, name).titled(name)
    }

    /// The type of a machine that has launched, as its labels and capacity show it.
    pub fn of_claim(provider: &Provider, claim: &Claim) -> Option<Self> {
        let labels = &claim.metadata.labels;
        let mut instance = Self::named(provider, label::value(labels, label::INSTANCE_TYPE)?);
        let facts = provider.keys().iter();
        let facts =
            Vec::from_iter(facts.filter_map(|key| Some((provider.fact(key)?, labels.get(key)))));
        // A provider sets all its labels at launch, so those that are missing do not apply.
        let is_labelled = (facts.iter()).any(|(fact, value)| *fact == fact::CPU && value.is_some());
        for (fact, value) in facts {
            if is_labelled || value.is_some() {
                instance.facts.insert(fact.into(), value.map(String::from));
            }
        }
        for (fact, unit) in [(fact::CPU, 1.0), (fact::MEMORY, MIB)] {
            let capacity = claim.capacity(fact).to_f64() / unit;
            if instance.number(fact).is_none() && capacity >= 1.0 {
                instance = instance.with(fact, capacity.floor());
            }
        }
        Some(instance)
    }

    /// In dollars an hour for each unit of a numeric fact, where a catalogue tells.
    pub fn price_per(&self, fact: &str) -> Option<f64> {
        Some(self.price?.dollars() / self.number(fact)? as f64)
    }

    pub(super) fn with(mut self, fact: &str, value: impl ToString) -> Self {
        self.facts.insert(fact.into(), Some(value.to_string()));
        self
    }

    pub(super) fn titled(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }
}
