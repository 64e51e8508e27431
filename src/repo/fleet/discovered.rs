//! The clusters that come from a management cluster rather than from Git.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::selector::NAME_LABEL;
use super::{Cluster, Mode, Via};
use crate::model::karpenter::StringMap;

/// By name, which is each one's context too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Discovered(pub BTreeMap<String, Found>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Found {
    pub labels: StringMap,
    pub paused: bool,
    /// Its name with its namespace, by which Git may list it too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qualified_name: Option<String>,
    /// A cluster in another namespace has its plain name too, so it goes by the qualified one.
    pub shares_name: bool,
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
            let qualified = || known.get(found.qualified_name.as_ref()?);
            let index = known.get(name).or_else(qualified).copied();
            let index = index.unwrap_or_else(|| {
                clusters.push(Cluster {
                    name: name.clone(),
                    context: name.clone(),
                    via: Via::Kubeconfig,
                    labels: StringMap::new().into(),
                    // Templates put the name in roles and tags, and it may not be the cluster's own.
                    mode: if found.shares_name {
                        Mode::Observe
                    } else {
                        mode
                    },
                    values: None,
                });
                clusters.len() - 1
            });
            let cluster = &mut clusters[index];
            let mut labels = found.labels.clone();
            labels.remove(NAME_LABEL);
            labels.extend(cluster.labels.as_ref().clone());
            cluster.labels = labels.into();
            if found.paused {
                cluster.mode = Mode::Observe;
            }
        }
    }
}
