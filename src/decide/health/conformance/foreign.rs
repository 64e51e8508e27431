//! Nodes that carry one pool's custom label, and came from another.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::fault::{Breach, Fault};
use super::machine::Machine;
use crate::decide::health::index::{ClusterIndex, PoolIndex};
use crate::decide::health::limits::TightestLimit;
use crate::model::karpenter::{Provider, StringMap, label};

/// How a node came by another pool's label.
#[derive(Clone, Debug)]
pub enum Origin {
    /// Its own pool sets that very label too.
    Shared,
    /// Its own pool has this requirement, and so gives a node any value that a pod selects.
    Open(String),
    /// Not from its pool as that is now.
    Elsewhere,
}

/// What each pool's labels promise to the pods that select them.
pub struct Owners<'a, 'f> {
    by_pool: BTreeMap<&'a str, Owner<'a, 'f>>,
    /// Of all their labels. Pools mostly use the same few.
    keys: BTreeSet<String>,
}

/// A machine's value for each of those keys that it has.
type Carried<'k> = BTreeMap<&'k str, &'k str>;

struct Owner<'a, 'f> {
    pool: &'f PoolIndex<'a>,
    provider: &'static Provider,
    /// The custom labels that every node of the pool gets.
    labels: StringMap,
    handicap: OnceCell<Option<&'static str>>,
}

impl<'a, 'f> Owners<'a, 'f> {
    pub fn of(facts: &'f ClusterIndex<'a>) -> Self {
        let owners = facts
            .pools
            .values()
            .map(|pool| (pool.name, Owner::of(pool)));
        let mut by_pool = BTreeMap::from_iter(owners);
        if by_pool.len() >= label::MIN_POOLS_FOR_COMMON_LABEL {
            let common = (by_pool.values().map(|owner| owner.labels.clone())).reduce(
                |mut common, labels| {
                    common.retain(|key, value| labels.get(key) == Some(&*value));
                    common
                },
            );
            let common = common.unwrap_or_default();
            for owner in by_pool.values_mut() {
                owner.labels.retain(|key, _| !common.contains_key(key));
            }
        }
        let keys = by_pool
            .values()
            .flat_map(|owner| owner.labels.keys().cloned())
            .collect();
        Self { by_pool, keys }
    }

    pub fn faults(
        &self,
        pool: &PoolIndex<'a>,
        machine: Machine<'a>,
    ) -> Vec<(Fault<'a>, Vec<Breach<'a>>)> {
        let Some(source) = self.by_pool.get(pool.name) else {
            return Vec::new();
        };
        let labels = self
            .keys
            .iter()
            .filter_map(|key| Some((key.as_str(), machine.label(key)?)));
        let labels = Carried::from_iter(labels);
        let others = self
            .by_pool
            .values()
            .filter(|owner| owner.pool.name != pool.name);
        others
            .filter_map(|owner| owner.fault(source, machine, &labels))
            .collect()
    }
}

impl<'a, 'f> Owner<'a, 'f> {
    fn of(pool: &'f PoolIndex<'a>) -> Self {
        let provider = Provider::of_pool(pool.spec);
        let mut labels = pool.spec.labels();
        for (key, constraint) in pool.requirements.iter() {
            if let Some(values) = constraint.listed().filter(|values| values.len() == 1) {
                labels.extend(values.first().map(|value| (key.into(), (*value).into())));
            }
        }
        labels.retain(|key, _| provider.is_custom(key));
        Self {
            pool,
            provider,
            labels,
            handicap: OnceCell::new(),
        }
    }

    /// Why it would lose a pod to another pool now.
    fn handicap(&self) -> Option<&'static str> {
        *self.handicap.get_or_init(|| {
            let is_full = TightestLimit::of(self.pool).is_some_and(|limit| limit.is_reached());
            (self.pool.is_unready().then_some("is not ready"))
                .or(is_full.then_some("is at its limit"))
        })
    }

    fn fault(
        &self,
        source: &Self,
        machine: Machine<'a>,
        labels: &Carried<'_>,
    ) -> Option<(Fault<'a>, Vec<Breach<'a>>)> {
        let carried = || {
            (self.labels.iter())
                .filter(|(key, value)| labels.get(key.as_str()) == Some(&value.as_str()))
        };
        let borrowed = carried().find(|(key, value)| source.labels.get(*key) != Some(value));
        // A label such as `env=prod` that both set promises nothing, where another tells them apart.
        let shared = || {
            carried()
                .next()
                .filter(|_| carried().count() == self.labels.len())
        };
        let (key, value) = borrowed.or_else(shared)?;
        let of_machine = self
            .pool
            .requirements
            .iter()
            .filter(|(key, _)| !self.provider.is_custom(key));
        let breaches =
            Some(Breach::all(machine, of_machine)).filter(|breaches| !breaches.is_empty())?;
        let origin = match source.pool.requirements.get(key) {
            _ if borrowed.is_none() => Origin::Shared,
            Some(open) if open.allows(Some(value)) => Origin::Open(open.to_string()),
            _ => Origin::Elsewhere,
        };
        let fault = Fault::Foreign {
            owner: self.pool.name,
            label: format!("{key}={value}"),
            origin,
            handicap: self.handicap(),
        };
        Some((fault, breaches))
    }
}
