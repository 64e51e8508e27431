//! Clusters against each other: for each object, which agree, and which are the odd ones out.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::cluster::Observed;
use crate::model::intervention::Interventions;
use crate::model::karpenter::{FieldPath, ObjectId, Step, differences};
use crate::repo::fleet::names::replace_word;

/// What stands for a cluster's own name in a value that is otherwise the same everywhere.
const OWN_NAME: &str = "<cluster>";

/// How the clusters stand on one object.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObjectComparison {
    #[serde(flatten)]
    pub id: ObjectId,
    /// The clusters that have it, grouped by agreement, the largest group first.
    pub groups: Vec<Vec<String>>,
    /// The clusters that serve its kind and lack it.
    pub absent: Vec<String>,
    /// The clusters in which its kind could not be read.
    pub unknown: Vec<String>,
    pub fields: Vec<Disagreement>,
}

/// A field that the clusters do not agree on.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Disagreement {
    pub path: FieldPath,
    /// The most common first.
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Variant {
    /// `None` where the field is absent.
    pub value: Option<Value>,
    pub clusters: Vec<String>,
    /// Another value is more common than any other.
    pub odd: bool,
}

impl ObjectComparison {
    pub fn differs(&self) -> bool {
        !self.fields.is_empty() || !self.absent.is_empty()
    }
}

/// Every object of these named clusters, classes first. Specs are compared by meaning, and without
/// our interventions. Values that differ only by each cluster's own name agree.
pub fn compare(clusters: &[(&str, &Observed)]) -> Vec<ObjectComparison> {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for (name, observed) in clusters {
        for live in observed.objects() {
            let object = json!({"spec": Interventions::on(live).beneath(live)});
            holders.entry(live.id()).or_default().push((*name, object));
        }
    }
    let likeness = |(id, holders): (ObjectId, Vec<(&str, Value)>)| {
        let lacking = |is_known: bool| {
            let lacking = clusters.iter().filter(|(_, observed)| {
                let view = observed.kinds.get(&id.kind);
                view.is_some_and(|view| view.objects.is_ok() == is_known)
                    && observed.get(&id).is_none()
            });
            lacking.map(|(name, _)| (*name).into()).collect()
        };
        let paths = differing_paths(&holders).into_iter();
        let fields: Vec<_> = paths
            .filter_map(|path| disagreement(path, &holders))
            .collect();
        ObjectComparison {
            groups: groups(&holders, &fields),
            absent: lacking(true),
            unknown: lacking(false),
            fields,
            id,
        }
    };
    holders.into_iter().map(likeness).collect()
}

/// Wherever two differ, one of them differs from the first. Of nested paths the outer one stays.
fn differing_paths(holders: &[(&str, Value)]) -> Vec<FieldPath> {
    let Some(((_, first), others)) = holders.split_first() else {
        return Vec::new();
    };
    let found = (others.iter()).flat_map(|(_, other)| differences(first, other));
    let sorted: BTreeSet<_> = found.map(|difference| difference.path).collect();
    let mut paths = Vec::from_iter(sorted);
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

fn disagreement(path: FieldPath, holders: &[(&str, Value)]) -> Option<Disagreement> {
    let values = || (holders.iter()).map(|(name, object)| (*name, value_at(&path, object)));
    let literal = variants(&path, values());
    let anonymous = values().map(|(name, value)| (name, value.map(|it| without_name(it, name))));
    let anonymous = variants(&path, anonymous);
    let mut variants = match anonymous.len() < literal.len() {
        true => anonymous,
        false => literal,
    };
    variants.sort_by_key(|variant| Reverse(variant.clusters.len()));
    let (usual, others) = variants.split_first_mut()?;
    let has_majority = usual.clusters.len() > others.first()?.clusters.len();
    others.iter_mut().for_each(|it| it.odd = has_majority);
    Some(Disagreement { path, variants })
}

fn variants<'a>(
    path: &FieldPath,
    values: impl Iterator<Item = (&'a str, Option<Value>)>,
) -> Vec<Variant> {
    let mut found: Vec<(Option<Value>, Variant)> = Vec::new();
    for (name, value) in values {
        let placed = value.clone().map(|value| placed(path, value));
        let same = found.iter_mut().find(|(other, _)| match (other, &placed) {
            (Some(other), Some(placed)) => differences(other, placed).is_empty(),
            (other, placed) => other == placed,
        });
        let clusters = vec![name.into()];
        match same {
            Some((_, variant)) => variant.clusters.extend(clusters),
            None => {
                let variant = Variant {
                    value,
                    clusters,
                    odd: false,
                };
                found.push((placed, variant));
            }
        }
    }
    found.into_iter().map(|(_, variant)| variant).collect()
}

/// Like [`FieldPath::get`], but with all the entries that share a key.
fn value_at(path: &FieldPath, object: &Value) -> Option<Value> {
    let Some((Step::Entry(key), above)) = path.steps().split_last() else {
        return path.get(object).cloned();
    };
    let list = FieldPath::from_iter(above.iter().cloned()).get(object)?;
    let entries = list.as_array()?.iter();
    let mut entries = Vec::from_iter(entries.filter(|entry| entry["key"] == **key).cloned());
    match entries.len() {
        0 | 1 => entries.pop(),
        _ => Some(entries.into()),
    }
}

/// An object that holds only this value, since what a value means depends on where it stands.
fn placed(path: &FieldPath, value: Value) -> Value {
    (path.steps().iter().rev()).fold(value, |inner, step| match step {
        Step::Key(key) => json!({key: inner}),
        Step::Entry(_) if inner.is_array() => inner,
        Step::Entry(_) | Step::Index(_) => json!([inner]),
    })
}

fn without_name(value: Value, name: &str) -> Value {
    match value {
        Value::String(text) => replace_word(&text, name, OWN_NAME).into(),
        Value::Array(items) => items.into_iter().map(|it| without_name(it, name)).collect(),
        Value::Object(fields) => (fields.into_iter())
            .map(|(key, value)| (key, without_name(value, name)))
            .collect(),
        other => other,
    }
}

fn groups(holders: &[(&str, Value)], fields: &[Disagreement]) -> Vec<Vec<String>> {
    let mut choices: BTreeMap<&str, Vec<usize>> =
        (holders.iter().map(|(name, _)| (*name, Vec::new()))).collect();
    for (choice, variant) in fields.iter().flat_map(|it| it.variants.iter().enumerate()) {
        for name in &variant.clusters {
            choices.entry(name).or_default().push(choice);
        }
    }
    let mut groups = BTreeMap::<_, Vec<String>>::new();
    for (name, choices) in choices {
        groups.entry(choices).or_default().push(name.into());
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| Reverse(group.len()));
    groups
}
