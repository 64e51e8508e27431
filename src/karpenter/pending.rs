//! Pods that have no node, less the fields that we never use.

use jiff::Timestamp;
use serde::Deserialize;

use super::pod::{Owner, is_bound_to_node};
use super::{Condition, Conditions};

/// A pod that has not been given a node.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Served")]
pub struct PendingPod {
    pub namespace: String,
    pub name: String,
    /// The scheduler's verdict, if it found no node and a new one could help: the pod is not gated,
    /// not being deleted, and no DaemonSet's.
    pub unschedulable: Option<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Served {
    metadata: Metadata,
    status: Status,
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
    fn from(Served { metadata, status }: Served) -> Self {
        let wants_node =
            metadata.deletion_timestamp.is_none() && !is_bound_to_node(&metadata.owner_references);
        let verdict = (status.conditions.0.into_iter())
            .find(|verdict| verdict.name == "PodScheduled" && verdict.reason == "Unschedulable");
        Self {
            unschedulable: verdict.filter(|_| wants_node).map(|verdict| Condition {
                last_transition_time: verdict.last_transition_time.or(metadata.creation_timestamp),
                ..verdict
            }),
            namespace: metadata.namespace,
            name: metadata.name,
        }
    }
}
