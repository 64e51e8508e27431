//! The changes between two revisions of `fleet.yaml` that a reviewer must not miss: they change no
//! object, but they change what protects the objects.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Cluster, Fleet};
use crate::model::humanize::{list, name_of};
use crate::repo::yaml::Node;

const SAFEGUARDS: [&str; 7] = [
    "name",
    "guardrails",
    "checks",
    "rollout",
    "drift",
    "retire",
    "catalog",
];

impl Fleet {
    /// Each change since `base`, as a sentence.
    pub fn notices_since(&self, base: &Self) -> Vec<String> {
        let mut notices = Vec::new();
        for key in SAFEGUARDS {
            let [before, after] = [base, self].map(|fleet| entries(key, fleet.document.get(key)));
            for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                notices.extend(describe(name, before.get(name), after.get(name)));
            }
        }
        let [before, after] = [base, self].map(|fleet| {
            let by_name = fleet
                .clusters
                .iter()
                .map(|cluster| (&cluster.name, cluster));
            by_name.collect::<BTreeMap<_, _>>()
        });
        let mut by_change = BTreeMap::<_, Vec<_>>::new();
        for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            for change in cluster_changes(before.get(name).copied(), after.get(name).copied()) {
                by_change.entry(change).or_default().push(name);
            }
        }
        let of_clusters = by_change
            .into_iter()
            .map(|(change, names)| format!("{}: {change}", list(names, 6)));
        notices.into_iter().chain(of_clusters).collect()
    }
}

/// A setting in the parts that people name: a map's keys, or a list's items by `name`.
fn entries(key: &str, setting: Option<&Node>) -> BTreeMap<String, Value> {
    let mut entries = BTreeMap::new();
    match setting.map(Node::to_json) {
        Some(Value::Object(fields)) => {
            entries.extend(
                fields
                    .into_iter()
                    .map(|(name, value)| (format!("{key}.{name}"), value)),
            );
        }
        Some(Value::Array(items)) => {
            for item in items {
                let mut name = format!("{key}[{}]", item["name"].as_str().unwrap_or_default());
                while entries.contains_key(&name) {
                    name.push('\'');
                }
                entries.insert(name, item);
            }
        }
        Some(Value::Null) | None => {}
        Some(value) => drop(entries.insert(key.into(), value)),
    }
    entries
}

fn describe<T: PartialEq + std::fmt::Display>(
    name: &str,
    before: Option<&T>,
    after: Option<&T>,
) -> Option<String> {
    match (before, after) {
        (Some(before), Some(after)) if before != after => {
            Some(format!("`{name}` changes from {before} to {after}"))
        }
        (Some(before), None) => Some(format!("`{name}` is removed; it was {before}")),
        (None, Some(after)) => Some(format!("`{name}` is added: {after}")),
        _ => None,
    }
}

fn cluster_changes(before: Option<&Cluster>, after: Option<&Cluster>) -> Vec<String> {
    let (before, after) = match (before, after) {
        (Some(before), Some(after)) => (before, after),
        (None, _) => return vec!["added to the fleet".into()],
        (_, None) => {
            return vec!["dropped from the fleet, with its objects left as they are".into()];
        }
    };
    let keys: BTreeSet<_> = before.labels.keys().chain(after.labels.keys()).collect();
    let labels = (keys.into_iter()).map(|key| {
        describe(
            &format!("labels.{key}"),
            before.labels.get(key),
            after.labels.get(key),
        )
    });
    let others = [
        describe("mode", Some(&before.mode), Some(&after.mode)),
        describe("context", Some(&before.context), Some(&after.context)),
        describe("via", Some(&name_of(before.via)), Some(&name_of(after.via))),
    ];
    labels.chain(others).flatten().collect()
}
