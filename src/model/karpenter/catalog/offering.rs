//! The catalogue that Karpenter publishes in its metrics, and the CSV in which `catalog pull` saves it.

use std::collections::BTreeMap;

use internment::ArcIntern;
use serde::{Deserialize, Serialize};

use super::{Catalog, CatalogError, CatalogSource, InstanceTypes, MAX_TYPES, Price};
use crate::model::karpenter::{AWS, Instance, MIB, Text, fact};

const SERIES_PREFIX: &str = "karpenter_cloudprovider_instance_type_";
/// Every type, in a dozen zones.
const MAX_OFFERINGS: usize = 100_000;
pub(super) const ON_DEMAND: &str = "on-demand";

/// One instance type, in one zone, at one capacity type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Offering {
    pub instance_type: Text,
    pub zone: Text,
    pub capacity_type: Text,
    pub price: Price,
    /// When it was read. A shortage ends within minutes.
    pub is_available: bool,
}

/// One row of the saved file.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Row {
    instance_type: Text,
    cpu: Option<u64>,
    memory_mib: Option<u64>,
    zone: Text,
    capacity_type: Text,
    usd_per_hour: f64,
    available: bool,
}

impl Catalog {
    /// From a page of Prometheus metrics. `None` if it has no price, as on a replica that does not lead.
    pub fn of_metrics(page: &str) -> Result<Option<Self>, CatalogError> {
        let (mut sizes, mut offerings) = (BTreeMap::new(), BTreeMap::<_, Row>::new());
        for (series, labels, value) in page.lines().filter_map(sample) {
            let label = |name| label(labels, name).unwrap_or_default();
            let key = ["instance_type", "zone", "capacity_type"].map(label);
            match series {
                "cpu_cores" | "memory_bytes" => drop(sizes.insert((key[0], series), value)),
                "offering_price_estimate" => offerings.entry(key).or_default().usd_per_hour = value,
                "offering_available" => offerings.entry(key).or_default().available = value > 0.0,
                _ => {}
            }
        }
        let rows = offerings
            .into_iter()
            .map(|([name, zone, capacity_type], row)| Row {
                instance_type: name.into(),
                cpu: sizes.get(&(name, "cpu_cores")).map(|it| *it as u64),
                memory_mib: sizes
                    .get(&(name, "memory_bytes"))
                    .map(|it| (it / MIB) as u64),
                zone: zone.into(),
                capacity_type: capacity_type.into(),
                ..row
            });
        Self::of_rows(CatalogSource::Karpenter, rows)
    }

    /// The lines of a page that [`Self::of_metrics`] reads.
    pub fn series_in(page: &str) -> impl Iterator<Item = &str> {
        page.lines().filter(|line| line.starts_with(SERIES_PREFIX))
    }

    pub fn of_saved(bytes: &[u8]) -> Result<Self, CatalogError> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize();
        let rows: Vec<Row> = rows.collect::<Result<_, _>>().map_err(|error| {
            let line = error.position().map_or(1, |it| it.line() as usize);
            CatalogError::at(line, error.to_string())
        })?;
        Self::of_rows(CatalogSource::Saved, rows)?
            .ok_or_else(|| CatalogError::at(1, "it has no price"))
    }

    pub fn to_saved(&self) -> csv::Result<Vec<u8>> {
        let mut out = csv::Writer::from_writer(Vec::new());
        for offering in self.offerings.iter() {
            let number = |fact| self.get(&offering.instance_type)?.number(fact);
            out.serialize(Row {
                instance_type: offering.instance_type.clone(),
                cpu: number(fact::CPU),
                memory_mib: number(fact::MEMORY),
                zone: offering.zone.clone(),
                capacity_type: offering.capacity_type.clone(),
                usd_per_hour: offering.price.dollars(),
                available: offering.is_available,
            })?;
        }
        Ok(out.into_inner().map_err(|error| error.into_error())?)
    }

    /// A price of zero stands for an offering that does not exist, or for a reservation.
    fn of_rows(
        source: CatalogSource,
        rows: impl IntoIterator<Item = Row>,
    ) -> Result<Option<Self>, CatalogError> {
        let (mut types, mut offerings) = (BTreeMap::new(), Vec::new());
        for row in rows {
            let Some(price) = Price::of_dollars(row.usd_per_hour) else {
                continue;
            };
            let instance = types
                .entry(row.instance_type.clone())
                .or_insert_with(|| row.instance());
            if row.capacity_type == ON_DEMAND {
                instance.price = instance.price.into_iter().chain([price]).min();
            }
            offerings.push(Offering {
                instance_type: row.instance_type,
                zone: row.zone,
                capacity_type: row.capacity_type,
                price,
                is_available: row.available,
            });
            if types.len() > MAX_TYPES || offerings.len() > MAX_OFFERINGS {
                return Err(CatalogError::at(
                    1,
                    "it lists more instance types or offerings than any region has",
                ));
            }
        }
        offerings.sort_by(|a, b| a.instance_type.cmp(&b.instance_type));
        Ok((!offerings.is_empty()).then(|| Self {
            source,
            types: InstanceTypes::indexed(types.into_values().collect()),
            offerings: ArcIntern::new(offerings),
        }))
    }
}

impl Row {
    /// The series give no architecture or GPU count. What the name does not settle stays unknown.
    fn instance(&self) -> Instance {
        let sizes = [(fact::CPU, self.cpu), (fact::MEMORY, self.memory_mib)];
        let known = sizes
            .into_iter()
            .filter_map(|(fact, size)| Some((fact, size?)));
        known.fold(
            Instance::named(&AWS, &self.instance_type),
            |it, (fact, size)| it.with(fact, size),
        )
    }
}

/// The end of the series' name, its labels and its value.
fn sample(line: &str) -> Option<(&str, &str, f64)> {
    let (series, rest) = line.strip_prefix(SERIES_PREFIX)?.split_once('{')?;
    let (labels, value) = rest.rsplit_once('}')?;
    Some((
        series,
        labels,
        value.split_whitespace().next()?.parse().ok()?,
    ))
}

/// These series' values are those of node labels, so none has a comma, quote or escape.
fn label<'a>(labels: &'a str, name: &str) -> Option<&'a str> {
    labels.split(',').find_map(|pair| {
        pair.strip_prefix(name)?
            .strip_prefix("=\"")?
            .strip_suffix('"')
    })
}
