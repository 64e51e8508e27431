//! Totals by any dimensions of nodes and of pods.

use std::collections::BTreeMap;

use super::{By, NodeRequests, Totals};
use crate::model::karpenter::{Catalog, Claim, Price, StringMap, label};

/// Stands in the dimensions of pods for what no pod requests. No name or label value has brackets.
pub const IDLE: &str = "(idle)";

/// By the value of each dimension, which is `None` where a node or pod lacks the label.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub by: Vec<By>,
    pub groups: BTreeMap<Vec<Option<String>>, Subtotal>,
    /// Pods of several groups share a node, so this is not the sum of those.
    pub total: Subtotal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Subtotal {
    pub totals: Totals,
    /// Of the priced nodes whose pods were read.
    pub idle: Option<Price>,
}

/// One cluster's nodes.
#[derive(Clone, Copy)]
pub struct ClusterNodes<'a> {
    pub name: &'a str,
    pub labels: &'a StringMap,
    pub claims: &'a [&'a Claim],
    pub prices: Option<&'a Catalog>,
    pub requests: Option<&'a NodeRequests>,
}

impl Subtotal {
    fn add(&mut self, totals: Totals, idle: Option<Price>) {
        self.totals += totals;
        self.idle = self.idle.into_iter().chain(idle).reduce(Price::plus);
    }
}

impl Tally {
    pub fn new(by: Vec<By>) -> Self {
        Self {
            by,
            groups: BTreeMap::new(),
            total: Subtotal::default(),
        }
    }

    pub fn needs_pods(&self) -> bool {
        self.by.iter().any(By::is_of_pods)
    }

    pub fn add(&mut self, cluster: ClusterNodes<'_>) {
        // A cluster with no nodes has a row of zeros, to tell it from one that was not read.
        if self.by == [By::Cluster] {
            self.groups
                .entry(vec![Some(cluster.name.into())])
                .or_default();
        }
        for claim in cluster.claims.iter().filter(|claim| claim.is_launched()) {
            let node = Totals::of(claim, cluster.prices);
            let mut rest = node;
            let pods = cluster
                .requests
                .iter()
                .flat_map(|it| it.on(claim.display_name(), node.resources()));
            for (values, requests, share) in pods {
                let part = node.part(requests, share);
                rest = rest.without(part);
                if self.needs_pods() {
                    self.group(cluster, claim, |at| values.get(at)?.as_deref())
                        .add(part, None);
                }
            }
            let idle = cluster.requests.and(rest.cost.usd_per_hour);
            let left = if self.needs_pods() { rest } else { node };
            self.group(cluster, claim, |_| Some(IDLE)).add(left, idle);
            self.total.add(node, idle);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (key, Subtotal { totals, idle }) in other.groups {
            self.groups.entry(key).or_default().add(totals, idle);
        }
        self.total.add(other.total.totals, other.total.idle);
    }

    /// `of_pods` gives the value of each dimension of pods, by its position among those.
    fn group<'v>(
        &mut self,
        cluster: ClusterNodes<'_>,
        claim: &Claim,
        of_pods: impl Fn(usize) -> Option<&'v str>,
    ) -> &mut Subtotal {
        let (of_node, mut positions) = (|key| label::value(&claim.metadata.labels, key), 0..);
        let values = self.by.iter().map(|by| {
            let value = match by {
                By::Cluster => Some(cluster.name),
                By::Pool => claim.pool(),
                By::InstanceType => of_node(label::INSTANCE_TYPE),
                By::Zone => of_node(label::ZONE),
                By::Label(key) => of_node(key).or(cluster.labels.get(key).map(String::as_str)),
                By::Namespace | By::WorkloadLabel(_) => positions.next().and_then(&of_pods),
            };
            value.map(String::from)
        });
        self.groups.entry(values.collect()).or_default()
    }
}
