//! The parts of a pod's metadata and spec that we read, as Kubernetes spells them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::label_selector::LabelSelector;
use crate::model::karpenter::{
    Operator, Pairs, Quantity, Requirement, StringMap, Text, Toleration,
};

pub type Amounts = BTreeMap<String, Quantity>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    namespace: Option<String>,
    pub labels: Pairs,
    pub annotations: Annotations,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub owner_references: Vec<Owner>,
}

impl Metadata {
    /// A manifest may leave it out.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

#[derive(Debug, Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    pub do_not_disrupt: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    node_name: Option<Text>,
    pub node_selector: StringMap,
    pub affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub topology_spread_constraints: Vec<SpreadConstraint>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Resources,
    pub overhead: Amounts,
    pub resource_claims: Vec<IgnoredAny>,
    volumes: Vec<PodVolume>,
}

impl PodSpec {
    /// Before it is bound, a DaemonSet's pod names its node in its affinity.
    pub fn node(&self) -> Option<Text> {
        let terms = &self.affinity.node_affinity.required.node_selector_terms;
        let named = || match &terms.first()?.match_fields[..] {
            [only] if only.operator == Operator::In && only.values.len() == 1 => {
                only.values.first()
            }
            _ => None,
        };
        let bound = self.node_name.clone().filter(|name| !name.is_empty());
        bound.or_else(|| named().map(|name| name.as_str().into()))
    }

    /// The names of its PersistentVolumeClaims. That of an ephemeral volume goes with the pod.
    pub fn volume_claims(&self) -> impl Iterator<Item = &Text> {
        let claims = self
            .volumes
            .iter()
            .flat_map(|it| &it.persistent_volume_claim);
        claims.map(|claim| &claim.claim_name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub image: String,
    pub resources: Resources,
    pub restart_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: Amounts,
    pub limits: Amounts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodVolume {
    persistent_volume_claim: Option<ClaimReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimReference {
    claim_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: NodeSelector,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<Preference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Preference {
    pub weight: i32,
    pub preference: NodeSelectorTerm,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Vec<PodAffinityTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm {
    pub topology_key: String,
    pub label_selector: Option<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub topology_key: String,
    pub max_skew: usize,
    pub min_domains: Option<usize>,
    pub when_unsatisfiable: String,
}
