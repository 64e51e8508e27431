//! Pods that have no node, less the fields that we never use.

use jiff::Timestamp;
use serde::Deserialize;

use super::pod::{Owner, is_bound_to_node};
use super::taint::Toleration;
use super::{
    Condition, Conditions, Operator, POOL_LABEL, PoolSpec, Provider, Requirement, Requirements,
    StringMap, label,
};

/// A pod that has not been given a node.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Served")]
pub struct PendingPod {
    pub namespace: String,
    pub name: String,
    /// The scheduler's verdict, if it found no node and a new one could help: the pod is not gated,
    /// not being deleted, and no DaemonSet's.
    pub unschedulable: Option<Condition>,
    node_selector: Vec<Requirement>,
    /// The terms of its required node affinity. One of them must hold, if there are any.
    affinity: Vec<Term>,
    tolerations: Vec<Toleration>,
}

impl PendingPod {
    /// Whether its selectors and tolerations allow this pool. Its size is not considered.
    pub fn selects(&self, name: &str, pool: PoolSpec<'_>) -> bool {
        let (mut labels, required) = (pool.labels(), Requirements::of_pool(pool));
        labels.insert(POOL_LABEL.into(), name.into());
        let is_met = |wanted: &Requirement| match (
            label::value(&labels, &wanted.key),
            required.get(&wanted.key),
        ) {
            (Some(value), _) => wanted.allows(Some(value)),
            (None, Some(offered)) if wanted.operator == Operator::In => {
                (wanted.values.iter()).any(|value| offered.allows(Some(value)))
            }
            (None, Some(offered)) => offered
                .listed()
                .is_none_or(|values| values.into_iter().any(|value| wanted.allows(Some(value)))),
            (None, None) => wanted.allows(None) || !Provider::of_pool(pool).is_custom(&wanted.key),
        };
        let holds = |term: &Term| term.match_expressions.iter().all(is_met);
        let mut taints = pool.taints("taints").filter(|(_, taint)| taint.is_hard());
        self.node_selector.iter().all(is_met)
            && (self.affinity.is_empty() || self.affinity.iter().any(holds))
            && taints.all(|(_, taint)| self.tolerations.iter().any(|it| it.tolerates(&taint)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Served {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_selector: StringMap,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl From<Served> for PendingPod {
    fn from(
        Served {
            metadata,
            spec,
            status,
        }: Served,
    ) -> Self {
        let wants_node =
            metadata.deletion_timestamp.is_none() && !is_bound_to_node(&metadata.owner_references);
        let verdict = (status.conditions.0.into_iter())
            .find(|verdict| verdict.name == "PodScheduled" && verdict.reason == "Unschedulable");
        let equals = |(key, value)| Requirement {
            key,
            operator: Operator::In,
            values: vec![value],
            min_values: None,
        };
        Self {
            node_selector: spec.node_selector.into_iter().map(equals).collect(),
            affinity: spec.affinity.node_affinity.required.node_selector_terms,
            tolerations: spec.tolerations,
            unschedulable: verdict.filter(|_| wants_node).map(|verdict| Condition {
                last_transition_time: verdict.last_transition_time.or(metadata.creation_timestamp),
                ..verdict
            }),
            namespace: metadata.namespace,
            name: metadata.name,
        }
    }
}
