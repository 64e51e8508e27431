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
            let index = known.get(name).copied().unwrap_or_else(|| {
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
