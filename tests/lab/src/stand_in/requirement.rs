//! A pool's requirements, as tests of labels.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::{Json, Labels};

pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The entries on each key.
pub struct Requirements<'a>(BTreeMap<&'a str, Vec<&'a Value>>);

impl<'a> Requirements<'a> {
    pub fn of(pool: &'a Value) -> Self {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for entry in pool["spec"]["template"]["spec"]["requirements"].items() {
            by_key
                .entry(canonical(entry["key"].text()))
                .or_default()
                .push(entry);
        }
        Self(by_key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.0.keys().copied()
    }

    pub fn met_by(&self, labels: &Labels) -> bool {
        let labels: BTreeMap<_, _> = labels
            .iter()
            .map(|(key, value)| (canonical(key), value.as_str()))
            .collect();
        self.keys()
            .all(|key| self.allow(key, labels.get(key).copied()))
    }

    /// Whether a label may have this value, or be absent.
    pub fn allow(&self, key: &str, value: Option<&str>) -> bool {
        let Some(value) = value else {
            let in_bounds = |value| {
                self.entries(key)
                    .all(|entry| entry["operator"] == "NotIn" || passes(entry, value))
            };
            let only_excludes = !self.entries(key).any(|entry| entry["operator"] == "In")
                && self.values(key, "NotIn").any(in_bounds);
            return !self.0.contains_key(key) || only_excludes || self.choose(key, &[]).is_none();
        };
        self.entries(key).all(|entry| passes(entry, value))
    }

    /// An allowed value: one of `preferred` if possible.
    pub fn choose(&self, key: &str, preferred: &[&str]) -> Option<String> {
        let named = preferred
            .iter()
            .copied()
            .chain(self.values(key, "In"))
            .map(str::to_owned);
        let bounds = self.entries(key).filter_map(bound).chain([1]);
        let numbers = bounds
            .flat_map(|bound| [0, 1, -1, 2].map(|step| bound.saturating_add(step).to_string()));
        named
            .chain(numbers)
            .find(|value| self.allow(key, Some(value)))
    }

    /// The values that entries with one operator list.
    pub fn values(&self, key: &str, operator: &str) -> impl Iterator<Item = &'a str> {
        let entries = self
            .entries(key)
            .filter(move |entry| entry["operator"] == operator);
        entries
            .flat_map(|entry| entry["values"].items())
            .map(Json::text)
    }

    fn entries(&self, key: &str) -> impl Iterator<Item = &'a Value> {
        self.0.get(key).into_iter().flatten().copied()
    }
}

fn passes(entry: &Value, value: &str) -> bool {
    let listed = || entry["values"].items().iter().any(|listed| listed == value);
    let order = value
        .parse::<i64>()
        .ok()
        .zip(bound(entry))
        .map(|(value, bound)| value.cmp(&bound));
    match (entry["operator"].text(), order) {
        ("In", _) => listed(),
        ("NotIn", _) => !listed(),
        ("Exists", _) => true,
        ("Gt", Some(order)) => order.is_gt(),
        ("Gte", Some(order)) => order.is_ge(),
        ("Lt", Some(order)) => order.is_lt(),
        ("Lte", Some(order)) => order.is_le(),
        _ => false,
    }
}

fn bound(entry: &Value) -> Option<i64> {
    entry["values"][0].text().parse().ok()
}

fn canonical(key: &str) -> &str {
    match key {
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "failure-domain.beta.kubernetes.io/zone"
        | "topology.ebs.csi.aws.com/zone"
        | "topology.disk.csi.azure.com/zone" => ZONE,
        key => key,
    }
}
