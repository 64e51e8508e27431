//! What Karpenter's nodes add up to, and what they cost.

mod series;

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::karpenter::{Catalog, Claim, Price, Quantity, StringMap, label};
pub use series::{Sample, Series};

/// What to total by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Cluster,
    Pool,
    InstanceType,
    Zone,
    /// A claim's label, or else its cluster's.
    Label(String),
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.strip_prefix("label:")) {
            ("cluster", _) => Ok(Self::Cluster),
            ("pool", _) => Ok(Self::Pool),
            ("instance-type", _) => Ok(Self::InstanceType),
            ("zone", _) => Ok(Self::Zone),
            (_, Some(key)) if !key.is_empty() => Ok(Self::Label(key.into())),
            _ => Err("expected cluster, pool, instance-type, zone or label:KEY"),
        }
    }
}

impl fmt::Display for By {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("cluster"),
            Self::Pool => f.write_str("pool"),
            Self::InstanceType => f.write_str("instance-type"),
            Self::Zone => f.write_str("zone"),
            Self::Label(key) => write!(f, "label:{key}"),
        }
    }
}

/// The sum of some nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub nodes: usize,
    pub vcpu: Quantity,
    /// In bytes.
    pub memory: Quantity,
    pub gpus: Quantity,
    pub spot_nodes: usize,
    #[serde(flatten)]
    pub cost: Cost,
}

/// What some nodes cost at list price, whether or not they are spot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// Of the nodes that have a price. `None` if none has.
    pub usd_per_hour: Option<Price>,
    pub unpriced_nodes: usize,
}

impl Cost {
    pub fn of(claim: &Claim, catalog: Option<&Catalog>) -> Self {
        let name = label::value(&claim.metadata.labels, label::INSTANCE_TYPE);
        let price = catalog.zip(name).and_then(|(all, name)| all.price(name));
        Self {
            usd_per_hour: price,
            unpriced_nodes: usize::from(price.is_none()),
        }
    }

    /// `$1.92 an hour at list price, and 2 nodes unpriced`.
    pub fn describe(self) -> Option<String> {
        let priced = format!("{} an hour at list price", self.usd_per_hour?);
        Some(match self.unpriced_nodes {
            0 => priced,
            nodes => format!(
                "{priced}, and {} unpriced",
                crate::model::humanize::count(nodes, "node")
            ),
        })
    }
}

impl Totals {
    /// Nothing for a claim that has no machine.
    pub fn of(claim: &Claim, catalog: Option<&Catalog>) -> Self {
        if !claim.is_launched() {
            return Self::default();
        }
        let resources = claim.status.capacity.keys();
        let gpus = resources.filter(|resource| label::name(resource) == "gpu");
        let capacity_type = label::value(&claim.metadata.labels, label::CAPACITY_TYPE);
        Self {
            nodes: 1,
            vcpu: claim.capacity("cpu"),
            memory: claim.capacity("memory"),
            gpus: gpus.map(|resource| claim.capacity(resource)).sum(),
            spot_nodes: usize::from(capacity_type == Some("spot")),
            cost: Cost::of(claim, catalog),
        }
    }

    /// Of the nodes, from 0 to 1.
    pub fn spot_share(&self) -> Option<f64> {
        (self.nodes > 0).then(|| self.spot_nodes as f64 / self.nodes as f64)
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        let prices = self.usd_per_hour.into_iter().chain(other.usd_per_hour);
        self.usd_per_hour = prices.reduce(Price::plus);
        self.unpriced_nodes += other.unpriced_nodes;
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.vcpu = self.vcpu + other.vcpu;
        self.memory = self.memory + other.memory;
        self.gpus = self.gpus + other.gpus;
        self.spot_nodes += other.spot_nodes;
        self.cost += other.cost;
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::default(), |mut sum, item| {
            sum += item;
            sum
        })
    }
}

/// Totals by the value of each dimension, which is `None` where a node lacks the label.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub by: Vec<By>,
    pub groups: BTreeMap<Vec<Option<String>>, Totals>,
}

impl Tally {
    pub fn new(by: Vec<By>) -> Self {
        let groups = BTreeMap::new();
        Self { by, groups }
    }

    pub fn add<'a>(
        &mut self,
        (cluster, cluster_labels): (&str, &StringMap),
        claims: impl IntoIterator<Item = &'a Claim>,
        catalog: Option<&Catalog>,
    ) {
        // A cluster with no nodes has a row of zeros, to tell it from one that was not read.
        if self.by == [By::Cluster] {
            self.groups.entry(vec![Some(cluster.into())]).or_default();
        }
        for claim in claims.into_iter().filter(|claim| claim.is_launched()) {
            let of_node = |key| label::value(&claim.metadata.labels, key);
            let values = self.by.iter().map(|by| match by {
                By::Cluster => Some(cluster),
                By::Pool => claim.pool(),
                By::InstanceType => of_node(label::INSTANCE_TYPE),
                By::Zone => of_node(label::ZONE),
                By::Label(key) => of_node(key).or(cluster_labels.get(key).map(String::as_str)),
            });
            let key = values.map(|value| value.map(String::from)).collect();
            *self.groups.entry(key).or_default() += Totals::of(claim, catalog);
        }
    }
}
