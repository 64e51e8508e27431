//! What pods request of each node, and so their share of its price.

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;

use super::{By, Totals};
use crate::model::karpenter::{Claim, GIB, Quantity, Text, label};
use crate::model::workload::Pod;

/// What a core and a GPU cost, in GiB of memory. No cloud prices them apart, so these are the usual ratios.
const CORE_IN_GIB: f64 = 9.0;
const GPU_IN_GIB: f64 = 225.0;

/// The resources by which a node's price is shared out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    pub vcpu: Quantity,
    pub memory: Quantity,
    pub gpus: Quantity,
}

/// The pods' requests, by node, and then by the pods' values of the dimensions that pods have.
#[derive(Debug)]
pub struct NodeRequests {
    by: Vec<By>,
    nodes: HashMap<Text, BTreeMap<PodKey, Requests>>,
}

type PodKey = Vec<Option<String>>;

impl Requests {
    /// `read` is called only for the amounts that count.
    pub fn of<'a, T>(
        amounts: impl Iterator<Item = (&'a str, T)>,
        read: impl Fn(T) -> Option<Quantity>,
    ) -> Self {
        let mut sum = Self::default();
        for (resource, amount) in amounts {
            let total = match resource {
                "cpu" => &mut sum.vcpu,
                "memory" => &mut sum.memory,
                _ if label::name(resource) == "gpu" => &mut sum.gpus,
                _ => continue,
            };
            *total = *total + read(amount).unwrap_or_default();
        }
        sum
    }

    fn weight(self) -> f64 {
        self.vcpu.to_f64() * CORE_IN_GIB
            + self.memory.to_f64() / GIB
            + self.gpus.to_f64() * GPU_IN_GIB
    }
}

impl AddAssign for Requests {
    fn add_assign(&mut self, other: Self) {
        self.vcpu = self.vcpu + other.vcpu;
        self.memory = self.memory + other.memory;
        self.gpus = self.gpus + other.gpus;
    }
}

impl NodeRequests {
    pub fn new(by: &[By]) -> Self {
        Self {
            by: by.iter().filter(|it| it.is_of_pods()).cloned().collect(),
            nodes: HashMap::new(),
        }
    }

    pub fn add(&mut self, pod: &Pod) {
        let Some(node) = &pod.node else { return };
        let values = self.by.iter().map(|by| match by {
            By::WorkloadLabel(key) => pod.labels.get(key).map(String::from),
            _ => Some(pod.workload.namespace.clone()),
        });
        let requests = pod
            .needs
            .requests
            .iter()
            .map(|(name, amount)| (name.as_str(), *amount));
        *self
            .nodes
            .entry(node.clone())
            .or_default()
            .entry(values.collect())
            .or_default() += Requests::of(requests, Some);
    }

    /// The percentage of the node's scarcest resource that is requested.
    pub fn fullness(&self, claim: &Claim) -> u8 {
        let (has, mut used) = (Totals::of(claim, None).resources(), Requests::default());
        self.on(claim.display_name(), has)
            .for_each(|(_, it, _)| used += it);
        let pairs = [
            (used.vcpu, has.vcpu),
            (used.memory, has.memory),
            (used.gpus, has.gpus),
        ];
        let shares = pairs
            .into_iter()
            .filter(|(_, has)| *has > Quantity::ZERO)
            .map(|(used, has)| used.to_f64() / has.to_f64());
        (shares.fold(0.0, f64::max).min(1.0) * 100.0).round() as u8
    }

    /// Each group of the node's pods, with its share of the node. The shares add up to at most 1.
    pub fn on(
        &self,
        node: &str,
        capacity: Requests,
    ) -> impl Iterator<Item = (&PodKey, Requests, f64)> {
        let groups = self.nodes.get(&Text::from(node)).into_iter().flatten();
        let requested: f64 = groups.clone().map(|(_, it)| it.weight()).sum();
        let whole = capacity.weight().max(requested).max(f64::MIN_POSITIVE);
        groups.map(move |(key, it)| (key, *it, it.weight() / whole))
    }
}
