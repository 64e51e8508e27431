//! Node-hours and dollars, for each cluster and day.

use std::collections::{BTreeMap, HashMap};
use std::ops::AddAssign;

use internment::ArcIntern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{By, ClusterNodes, Cost, Tally};
use crate::model::karpenter::{
    Claim, NodeLabels, POOL_LABEL, Pairs, Price, Provider, StringMap, label,
};

/// A pool that gives its nodes random labels must not fill the store.
const MAX_GROUPS: usize = 200;
const MAX_NAMESPACES: usize = 500;
/// Machines repeat across a fleet, but each cluster can add pools with labels of its own.
const MAX_MEMOIZED: usize = 4096;
const OTHER: &str = "(other)";

/// One cluster's day. It is stored as JSON, so a field is only ever added, with a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DailyUsage {
    /// The cluster's, as they last were.
    pub labels: ArcIntern<StringMap>,
    /// For how long its nodes could be read, and for how long not.
    pub seconds: f64,
    pub unknown_seconds: f64,
    /// By the labels that [`is_kept`].
    nodes: Vec<(NodeLabels, Usage)>,
    /// The dollars again, by requests.
    namespaces: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub node_hours: f64,
    pub vcpu_hours: f64,
    pub usd: f64,
    pub unpriced_node_hours: f64,
}

/// Each namespace's share of a cluster's cost, and the idle share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceShares(pub BTreeMap<String, f64>);

/// Usage by the value of each dimension.
pub type UsageGroups = BTreeMap<Vec<Option<String>>, Usage>;

/// The labels that say whose a node is, and not those that describe its machine.
fn is_kept(provider: &Provider, key: &str) -> bool {
    [POOL_LABEL, label::CAPACITY_TYPE, label::ARCH].contains(&key)
        || (provider.is_custom(key) && key != label::HOSTNAME)
}

/// Memoizes the labels that [`is_kept`], by provider: most claims share theirs with others.
#[derive(Default)]
pub struct KeptLabels(HashMap<(&'static str, Pairs), Pairs>);

impl KeptLabels {
    fn of(&mut self, claim: &Claim) -> NodeLabels {
        if self.0.len() >= MAX_MEMOIZED {
            self.0.clear();
        }
        let class = claim.spec.node_class_ref.as_ref();
        let provider = Provider::of_group(class.map_or("", |it| &it.kind.group));
        claim.metadata.labels.filtered(|half| {
            let kept = self.0.entry((provider.group, half.clone()));
            (kept.or_insert_with(|| half.only(|key| is_kept(provider, key)))).clone()
        })
    }
}

impl NamespaceShares {
    pub fn of(cluster: ClusterNodes<'_>) -> Self {
        let mut tally = Tally::new(vec![By::Namespace]);
        tally.add(cluster);
        let dollars = |cost: Cost| cost.usd_per_hour.map(Price::dollars);
        let whole = dollars(tally.total.totals.cost);
        let shares = tally
            .groups
            .into_iter()
            .filter_map(|(mut key, it)| Some((key.pop()??, dollars(it.totals.cost)? / whole?)));
        Self(shares.collect())
    }
}

impl DailyUsage {
    /// Counts these nodes as having run for so long.
    pub fn add(
        &mut self,
        cluster: ClusterNodes<'_>,
        shares: Option<&NamespaceShares>,
        seconds: f64,
        kept: &mut KeptLabels,
    ) {
        let (hours, mut dollars) = (seconds / 3600.0, 0.0);
        self.seconds += seconds;
        for claim in cluster.claims.iter().filter(|it| it.is_launched()) {
            let price = Cost::of(claim, cluster.prices).usd_per_hour;
            let usd = price.map_or(0.0, Price::dollars) * hours;
            dollars += usd;
            *self.group_of(kept.of(claim)) += Usage {
                node_hours: hours,
                vcpu_hours: claim.capacity("cpu").to_f64() * hours,
                unpriced_node_hours: if price.is_none() { hours } else { 0.0 },
                usd,
            };
        }
        for (namespace, share) in shares.iter().flat_map(|it| &it.0) {
            let has_room =
                self.namespaces.len() < MAX_NAMESPACES || self.namespaces.contains_key(namespace);
            *self
                .namespaces
                .entry(if has_room { namespace } else { OTHER }.into())
                .or_default() += dollars * share;
        }
    }

    fn group_of(&mut self, mut labels: NodeLabels) -> &mut Usage {
        let position = |labels: &_| self.nodes.iter().position(|(other, _)| other == labels);
        if self.nodes.len() >= MAX_GROUPS && position(&labels).is_none() {
            labels = labels.filtered(|half| half.only(|key| key == POOL_LABEL));
        }
        let at = position(&labels).unwrap_or_else(|| {
            self.nodes.push((labels, Usage::default()));
            self.nodes.len() - 1
        });
        &mut self.nodes[at].1
    }

    /// Why the past cannot be totalled so, if it cannot.
    pub fn check(by: &[By]) -> Result<(), String> {
        let is_kept = |by: &&By| match by {
            By::Cluster | By::Pool | By::Namespace => true,
            By::Label(key) => Provider::ALL.iter().all(|it| is_kept(it, key)),
            By::InstanceType | By::Zone | By::WorkloadLabel(_) => false,
        };
        match by.iter().find(|it| !is_kept(it)) {
            Some(by) => Err(format!(
                "the hub keeps no usage by {by}: use cluster, pool, namespace or a label of your own"
            )),
            None if by.contains(&By::Namespace) && by.contains(&By::Pool) => {
                Err("the hub keeps usage by namespace and by pool, but not by both at once".into())
            }
            None => Ok(()),
        }
    }

    /// Beside a namespace, a label is the cluster's. Dollars from when pods were not read have no namespace.
    pub fn add_to(&self, groups: &mut UsageGroups, cluster: &str, by: &[By]) {
        let mut add = |labels: &NodeLabels, namespace: Option<&str>, usage: Usage| {
            let values = by.iter().map(|by| match by {
                By::Cluster => Some(cluster),
                By::Pool => labels.get(POOL_LABEL),
                By::Label(key) => labels.get(key).or(self.labels.get(key).map(String::as_str)),
                By::Namespace => namespace,
                By::InstanceType | By::Zone | By::WorkloadLabel(_) => None,
            });
            *groups
                .entry(values.map(|it| it.map(String::from)).collect())
                .or_default() += usage;
        };
        if !by.contains(&By::Namespace) {
            return self
                .nodes
                .iter()
                .for_each(|(labels, usage)| add(labels, None, *usage));
        }
        let rest = self.total().usd - self.namespaces.values().sum::<f64>();
        let named = self
            .namespaces
            .iter()
            .map(|(name, usd)| (Some(name.as_str()), *usd));
        for (namespace, usd) in
            named.chain((rest > 1e-4 * self.total().usd).then_some((None, rest)))
        {
            add(
                &NodeLabels::default(),
                namespace,
                Usage {
                    usd,
                    ..Usage::default()
                },
            );
        }
    }

    pub fn total(&self) -> Usage {
        let mut total = Usage::default();
        self.nodes.iter().for_each(|(_, usage)| total += *usage);
        total
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.node_hours += other.node_hours;
        self.vcpu_hours += other.vcpu_hours;
        self.usd += other.usd;
        self.unpriced_node_hours += other.unpriced_node_hours;
    }
}
