//! The clusters that come from a management cluster rather than from Git.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::selector::NAME_LABEL;
use super::{Cluster, Mode};
use crate::karpenter::StringMap;

/// By name, which is each one's context too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Discovered(pub BTreeMap<String, Found>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Found {
    pub labels: StringMap,
    pub paused: bool,
    /// Its name with its namespace, by which Git may list it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qualified_name: Option<String>,
    /// Its plain name, if a cluster in another namespace has that too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ambiguous_name: Option<String>,
}

impl Discovered {
    /// An entry in Git with the same context, or else the same name, is the same cluster. Its
    /// labels win, but nothing in Git lifts a pause.
    pub(super) fn add_to(&self, clusters: &mut Vec<Cluster>, mode: Mode) {
        let written = clusters.iter().enumerate();
        let by_name = written.clone().map(|(index, it)| (it.name.clone(), index));
        let known = BTreeMap::from_iter(
            by_name.chain(written.map(|(index, it)| (it.context.clone(), index))),
        );
        for (name, found) in &self.0 {
            let listed = |name: &Option<String>| known.get(name.as_ref()?);
            let index = known.get(name).or(listed(&found.qualified_name));
            // Until that entry says which cluster it means, its mode and values may be for this one.
            let is_undecided = |&index: &usize| !self.0.contains_key(&clusters[index].context);
            let mode = match listed(&found.ambiguous_name).is_some_and(is_undecided) {
                true => Mode::Observe,
                false => mode,
            };
            let index = index.copied().unwrap_or_else(|| {
                clusters.push(Cluster {
                    name: name.clone(),
                    context: name.clone(),
                    labels: StringMap::new(),
                    mode,
                    values: None,
                });
                clusters.len() - 1
            });
            let cluster = &mut clusters[index];
            for (key, value) in found.labels.iter().filter(|(key, _)| *key != NAME_LABEL) {
                cluster
                    .labels
                    .entry(key.clone())
                    .or_insert_with(|| value.clone());
            }
            if found.paused {
                cluster.mode = Mode::Observe;
            }
        }
    }
}
