//! What Karpenter's nodes add up to, and what they cost.

mod requests;
mod series;
mod tally;
#[cfg(test)]
mod tests;
mod usage;

use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::karpenter::{Catalog, Claim, Price, Quantity, label};
pub use requests::{NodeRequests, Requests};
pub use series::{Sample, Series};
pub use tally::{ClusterNodes, Subtotal, Tally};
pub use usage::{DailyUsage, KeptLabels, NamespaceShares, Usage, UsageGroups};

/// Said wherever a cost is shown.
pub const ESTIMATE: &str = "an estimate, without discounts or commitments";

/// What to total by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Cluster,
    Pool,
    InstanceType,
    Zone,
    /// A claim's label, or else its cluster's.
    Label(String),
    Namespace,
    /// A pod's label.
    WorkloadLabel(String),
}

impl By {
    fn is_of_pods(&self) -> bool {
        matches!(self, Self::Namespace | Self::WorkloadLabel(_))
    }
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (
            text,
            text.split_once(':').filter(|(_, key)| !key.is_empty()),
        ) {
            ("cluster", _) => Ok(Self::Cluster),
            ("pool", _) => Ok(Self::Pool),
            ("instance-type", _) => Ok(Self::InstanceType),
            ("zone", _) => Ok(Self::Zone),
            ("namespace", _) => Ok(Self::Namespace),
            (_, Some(("label", key))) => Ok(Self::Label(key.into())),
            (_, Some(("workload-label", key))) => Ok(Self::WorkloadLabel(key.into())),
            _ => Err(
                "expected cluster, pool, instance-type, zone, label:KEY, namespace or workload-label:KEY",
            ),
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
            Self::Namespace => f.write_str("namespace"),
            Self::WorkloadLabel(key) => write!(f, "workload-label:{key}"),
        }
    }
}

/// The sum of some nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

/// What some nodes cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// Of the nodes that have a price. `None` if none has.
    pub usd_per_hour: Option<Price>,
    pub unpriced_nodes: usize,
}

impl Cost {
    pub fn of(claim: &Claim, catalog: Option<&Catalog>) -> Self {
        let price = catalog.and_then(|it| it.price_of(claim));
        Self {
            usd_per_hour: price,
            unpriced_nodes: usize::from(price.is_none()),
        }
    }

    /// `about $1.92 an hour, and 2 nodes unpriced`.
    pub fn describe(self) -> Option<String> {
        let priced = format!("about {} an hour", self.usd_per_hour?);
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
        let resources = claim.status.capacity.iter();
        let Requests { vcpu, memory, gpus } = Requests::of(resources, Quantity::parse);
        let capacity_type = label::value(&claim.metadata.labels, label::CAPACITY_TYPE);
        Self {
            nodes: 1,
            vcpu,
            memory,
            gpus,
            spot_nodes: usize::from(capacity_type == Some("spot")),
            cost: Cost::of(claim, catalog),
        }
    }

    fn resources(self) -> Requests {
        let Self {
            vcpu, memory, gpus, ..
        } = self;
        Requests { vcpu, memory, gpus }
    }

    /// What some pods take of one node.
    fn part(mut self, requests: Requests, share: f64) -> Self {
        Requests {
            vcpu: self.vcpu,
            memory: self.memory,
            gpus: self.gpus,
        } = requests;
        self.cost.usd_per_hour = self.cost.usd_per_hour.map(|it| it.share(share));
        self
    }

    fn without(mut self, part: Self) -> Self {
        self.vcpu = self.vcpu.saturating_sub(part.vcpu);
        self.memory = self.memory.saturating_sub(part.memory);
        self.gpus = self.gpus.saturating_sub(part.gpus);
        self.cost.usd_per_hour = self
            .cost
            .usd_per_hour
            .map(|it| it.minus(part.cost.usd_per_hour.unwrap_or_default()));
        self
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
