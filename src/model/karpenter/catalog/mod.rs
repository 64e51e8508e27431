//! EC2 instance types and their prices, as the user supplies them or Karpenter publishes them.

mod choice;
mod describe;
mod offering;
mod price;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use internment::ArcIntern;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Claim, Constraint, Instance, label};
pub use choice::Catalogs;
use offering::ON_DEMAND;
pub use offering::Offering;
pub use price::Price;

/// EC2 has about a thousand. Each takes some kilobytes of memory.
const MAX_TYPES: usize = 5000;

/// Cheap to clone. Clusters that agree on their types, or on their offerings, share one copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    pub source: CatalogSource,
    types: ArcIntern<InstanceTypes>,
    /// By instance type. A user's catalogue has none, but may give each type one price.
    offerings: ArcIntern<Vec<Offering>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CatalogSource {
    /// `catalog:` in `fleet.yaml`.
    Fleet,
    /// The metrics of the cluster's Karpenter.
    Karpenter,
    /// What `catalog pull` saved of those.
    Saved,
}

impl CatalogSource {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Fleet => "the list prices of `catalog:`",
            Self::Karpenter => "Karpenter's prices by zone and capacity type",
            Self::Saved => "the saved prices by zone and capacity type",
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct InstanceTypes {
    has_prices: bool,
    /// In the order of their names.
    all: Vec<Instance>,
    /// By fact and then by value, the positions of the types that have it. A pool's requirement is
    /// thus tried once for each value, not for each type.
    index: BTreeMap<String, BTreeMap<Option<String>, Vec<usize>>>,
}

/// Why a file is no catalogue.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct CatalogError {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

impl CatalogError {
    fn at(line: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { line, message }
    }

    fn too_many_types(line: usize) -> Self {
        let message = format!("there are more instance types than the limit of {MAX_TYPES}");
        Self::at(line, message)
    }
}

impl Catalog {
    /// Reads a table whose columns are label keys, or `aws ec2 describe-instance-types`' JSON.
    pub fn parse(bytes: &[u8]) -> Result<Self, CatalogError> {
        // A byte order mark chooses the encoding. What else is not UTF-8 does no harm in a title
        // or a note, and is refused in a cell that we use.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        if text.contains('\0') {
            let message = "this is not UTF-8 text: save it as UTF-8 CSV, TSV or JSON";
            return Err(CatalogError::at(1, message));
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut types = if text.trim_start().starts_with(['{', '[']) {
            describe::parse(&text)?
        } else {
            table::parse(&text)?
        };
        if types.is_empty() {
            return Err(CatalogError::at(1, "the catalogue lists no instance type"));
        }
        types.sort_by(|a, b| a.title.cmp(&b.title));
        types.dedup();
        Ok(Self {
            source: CatalogSource::Fleet,
            types: InstanceTypes::indexed(types),
            offerings: ArcIntern::default(),
        })
    }

    pub fn types(&self) -> &[Instance] {
        &self.types.all
    }

    pub fn get(&self, name: &str) -> Option<&Instance> {
        let position = self
            .types()
            .binary_search_by_key(&name, |found| &found.title);
        self.types().get(position.ok()?)
    }

    /// A type's list price, where the catalogue gives one.
    pub fn price(&self, name: &str) -> Option<Price> {
        self.get(name)?.price
    }

    pub fn offerings(&self, name: &str) -> &[Offering] {
        let start = self
            .offerings
            .partition_point(|it| it.instance_type.as_str() < name);
        let rest = &self.offerings[start..];
        &rest[..rest
            .iter()
            .take_while(|it| it.instance_type == name)
            .count()]
    }

    /// Karpenter counts a reservation as free, since it is paid for already. It is paid at the on-demand price.
    pub fn price_of(&self, claim: &Claim) -> Option<Price> {
        let value = |key| label::value(&claim.metadata.labels, key);
        let name = value(label::INSTANCE_TYPE)?;
        if self.source == CatalogSource::Fleet {
            return self.price(name);
        }
        let zone = value(label::ZONE)?;
        let capacity_type = Some(value(label::CAPACITY_TYPE)?)
            .filter(|it| *it != "reserved")
            .unwrap_or(ON_DEMAND);
        let mut offerings = self.offerings(name).iter();
        Some(
            offerings
                .find(|it| it.zone == zone && it.capacity_type == capacity_type)?
                .price,
        )
    }

    /// The types that no known fact rules out, given constraints by fact.
    pub(super) fn matching<'a>(
        &self,
        constraints: impl Iterator<Item = (&'a str, &'a Constraint)>,
    ) -> Vec<&Instance> {
        let mut left: Vec<_> = self.types().iter().map(Some).collect();
        for (fact, constraint) in constraints {
            for (value, positions) in self.types.index.get(fact).into_iter().flatten() {
                if !constraint.allows(value.as_deref()) {
                    positions.iter().for_each(|&position| left[position] = None);
                }
            }
        }
        left.into_iter().flatten().collect()
    }
}

impl InstanceTypes {
    fn indexed(all: Vec<Instance>) -> ArcIntern<Self> {
        let mut index = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (position, instance) in all.iter().enumerate() {
            for (fact, value) in &instance.facts {
                let values = index.entry(fact.clone()).or_default();
                values.entry(value.clone()).or_default().push(position);
            }
        }
        let has_prices = all.iter().any(|it| it.price.is_some());
        ArcIntern::new(Self {
            has_prices,
            all,
            index,
        })
    }
}
