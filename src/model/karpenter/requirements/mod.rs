//! What a pool requires of its nodes' labels.

mod constraint;
mod entry;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use constraint::Constraint;
pub use entry::{Operator, Requirement};

use super::{Lookup, PoolSpec, StringMap, label};

/// A pool's requirements, by key. Old spellings of a key count as the current one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requirements(BTreeMap<String, Constraint>);

/// A requirement that a node's labels break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub key: String,
    /// As in `kubernetes.io/arch In [amd64]`.
    pub requirement: String,
    /// The node's value, if it has the label.
    pub found: Option<String>,
}

impl Requirements {
    /// Leaves out malformed entries, which the schema refuses.
    pub fn of_pool(pool: PoolSpec) -> Self {
        Self::from_entries(pool.requirements())
    }

    fn from_entries(entries: impl Iterator<Item = (usize, Requirement)>) -> Self {
        let mut merged = BTreeMap::<_, Constraint>::new();
        for (position, entry) in entries {
            if !entry.operator.is_numeric() || entry.range().is_some() {
                let constraint = merged.entry(label::canonical(&entry.key).into());
                constraint.or_default().entries.push((position, entry));
            }
        }
        Self(merged)
    }

    pub fn get(&self, key: &str) -> Option<&Constraint> {
        self.0.get(label::canonical(key))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Constraint)> {
        self.0.iter().map(|(key, merged)| (key.as_str(), merged))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Requirement> {
        self.0.values().flat_map(Constraint::entries)
    }

    /// The first requirement for which Karpenter marks a claim with these labels
    /// `RequirementsDrifted`.
    pub fn broken_by(&self, labels: &impl Lookup) -> Option<Breach> {
        self.iter().find_map(|(key, constraint)| {
            let found = label::value(labels, key);
            (!constraint.allows(found)).then(|| Breach {
                key: key.into(),
                requirement: constraint.to_string(),
                found: found.map(String::from),
            })
        })
    }
}

impl FromIterator<Requirement> for Requirements {
    fn from_iter<I: IntoIterator<Item = Requirement>>(entries: I) -> Self {
        Self::from_entries(entries.into_iter().enumerate())
    }
}

impl<'a> PoolSpec<'a> {
    /// The well-formed requirements as written, each with its position in the list.
    pub fn requirements(self) -> impl Iterator<Item = (usize, Requirement)> + 'a {
        let entries = self.0["template"]["spec"]["requirements"].as_array();
        let entries = entries.into_iter().flatten().enumerate();
        entries.filter_map(|(at, entry)| Some((at, Requirement::deserialize(entry).ok()?)))
    }

    /// The labels that its template puts on every node.
    pub fn labels(self) -> StringMap {
        let labels = self.0["template"]["metadata"]["labels"].as_object();
        (labels.into_iter().flatten())
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())))
            .collect()
    }
}
