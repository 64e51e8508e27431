//! PodDisruptionBudgets, as Karpenter reads them before it disrupts a node.

use serde::Deserialize;

use super::label_selector::LabelSelector;
use super::{EvictionBlock, Pod};
use crate::model::karpenter::{Taint, Text};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DisruptionBudget {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Text,
    namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    disruptions_allowed: i32,
}

impl DisruptionBudget {
    pub(super) fn covers(&self, pod: &Pod) -> bool {
        self.metadata.namespace == pod.workload.namespace
            && self.spec.selector.iter().any(|it| it.matches(&pod.labels))
    }

    /// Why a pod that these budgets cover cannot be evicted.
    pub(super) fn block(covering: &[&Self], pod: &Pod) -> Option<EvictionBlock> {
        let block = match covering {
            [] => return None,
            [only] => {
                let is_waived =
                    !pod.is_ready() && only.spec.unhealthy_pod_eviction_policy == "AlwaysAllow";
                (only.status.disruptions_allowed <= 0 && !is_waived)
                    .then(|| EvictionBlock::Budget(only.metadata.name.clone()))?
            }
            [first, second, ..] => {
                EvictionBlock::TwoBudgets([first, second].map(|it| it.metadata.name.clone()))
            }
        };
        // Karpenter does not evict a pod that would come straight back.
        (!pod.needs.tolerates(&Taint::disrupted())).then_some(block)
    }
}
