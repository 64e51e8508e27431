//! PersistentVolumes, which can tie a pod to a zone.

use serde::Deserialize;

use super::Term;
use super::spec::{Metadata, NodeSelector};
use crate::model::karpenter::{Text, label};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Served")]
pub struct Volume {
    pub(super) name: String,
    /// The nodes that can mount it meet one of these, if there are any.
    pub(super) terms: Vec<Term>,
}

/// A PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Served")]
pub struct VolumeClaim {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) volume: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Served {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    volume_name: Option<Text>,
    node_affinity: Affinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affinity {
    required: NodeSelector,
}

impl From<Served> for Volume {
    fn from(Served { metadata, spec }: Served) -> Self {
        let terms = spec.node_affinity.required.node_selector_terms.into_iter();
        let mut terms = Vec::from_iter(terms.map(|term| term.match_expressions));
        // As in Karpenter: a local volume is made again on the next node.
        for term in &mut terms {
            term.retain(|it| it.key != label::HOSTNAME);
        }
        Self {
            name: metadata.name,
            terms,
        }
    }
}

impl From<Served> for VolumeClaim {
    fn from(Served { metadata, spec }: Served) -> Self {
        Self {
            namespace: metadata.namespace().into(),
            name: metadata.name,
            volume: spec.volume_name,
        }
    }
}
