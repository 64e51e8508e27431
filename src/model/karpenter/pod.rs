//! Pods, less the fields that we never use.

use jiff::Timestamp;
use serde::Deserialize;

use super::{DO_NOT_DISRUPT, parse_duration};

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: PodMetadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

/// A pod's `metadata`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodMetadata {
    pub name: String,
    pub namespace: String,
    annotations: super::StringMap,
    owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Owner {
    kind: String,
}

/// A DaemonSet's pod, or a static one, goes with its node and needs no new place.
pub(super) fn is_bound_to_node(owners: &[Owner]) -> bool {
    (owners.iter()).any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
}

/// A pod's `spec`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
}

/// A pod's `status`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    start_time: Option<Timestamp>,
}

impl Pod {
    /// Drops the annotations that we never read, which can be large.
    pub fn trim(&mut self) {
        self.metadata
            .annotations
            .retain(|key, _| key == DO_NOT_DISRUPT);
    }

    /// Whether it needs a new place when its node goes.
    pub fn must_move(&self) -> bool {
        !is_bound_to_node(&self.metadata.owner_references)
    }

    /// Whether it keeps its node from being disrupted: for good, or for a time from its start.
    pub fn blocks_disruption(&self, now: Timestamp) -> bool {
        match self
            .metadata
            .annotations
            .get(DO_NOT_DISRUPT)
            .map(String::as_str)
        {
            Some("true") => true,
            Some(time) => parse_duration(time).is_some_and(|time| {
                let ends = self
                    .status
                    .start_time
                    .and_then(|start| start.checked_add(time).ok());
                ends.is_none_or(|ends| now < ends)
            }),
            None => false,
        }
    }
}
