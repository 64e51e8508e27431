//! The pods that Karpenter may not evict from nodes that are to go.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::model::cluster::Observed;
use crate::model::humanize::{count, list};
use crate::model::karpenter::Claim;
use crate::model::workload::{EvictionBlock, ProtectedPod, Workload};

pub struct Protected<'a> {
    pub workload: &'a Workload,
    pod: &'a ProtectedPod,
    pub claim: &'a Claim,
}

impl<'a> Protected<'a> {
    /// None where workloads were not read.
    pub fn on(going: &[&'a Claim], observed: &'a Observed, now: Timestamp) -> Vec<Self> {
        let nodes = going
            .iter()
            .filter_map(|&claim| Some((claim.status.node_name.as_deref()?, claim)));
        let nodes = HashMap::<_, _>::from_iter(nodes);
        let workloads = observed
            .known_workloads()
            .into_iter()
            .flat_map(|it| &it.all);
        let pods = workloads
            .flat_map(|workload| workload.protected.iter().map(move |pod| (workload, pod)));
        pods.filter(
            |(_, pod)| !matches!(pod.block, EvictionBlock::DoNotDisrupt { until } if until <= now),
        )
        .filter_map(|(workload, pod)| {
            Some(Self {
                workload,
                pod,
                claim: nodes.get(pod.node.as_str())?,
            })
        })
        .collect()
    }

    /// A claim's own grace period overrides its pods' wishes. The pool's present one does not.
    pub fn stalls(&self) -> bool {
        self.claim.spec.termination_grace_period.is_none()
    }

    pub fn reason(&self) -> String {
        let namespace = &self.workload.id.namespace;
        match &self.pod.block {
            EvictionBlock::DoNotDisrupt { .. } => {
                format!("`do-not-disrupt` is on its pod {}", self.pod.name)
            }
            EvictionBlock::Budget(name) => {
                format!("PodDisruptionBudget {namespace}/{name} allows no eviction")
            }
            EvictionBlock::TwoBudgets([first, second]) => format!(
                "PodDisruptionBudgets {namespace}/{first} and {namespace}/{second} cover the same pod, so it cannot be evicted"
            ),
        }
    }

    fn is_annotated(&self) -> bool {
        matches!(self.pod.block, EvictionBlock::DoNotDisrupt { .. })
    }

    fn pod_name(&self) -> String {
        format!("{}/{}", self.workload.id.namespace, self.pod.name)
    }
}

/// What will keep nodes from going, as a phrase for each cause.
pub fn stalls(protected: &[Protected<'_>]) -> Vec<String> {
    let stalling = protected.iter().filter(|it| it.stalls());
    let (annotated, budgeted): (Vec<_>, Vec<_>) = stalling.partition(|it| it.is_annotated());
    let budgets = BTreeSet::from_iter(budgeted.iter().map(|it| it.reason()));
    let pods = (!annotated.is_empty()).then(|| {
        let names = list(annotated.iter().map(|it| it.pod_name()), 3);
        format!(
            "`do-not-disrupt` on {}: {names}",
            count(annotated.len(), "pod")
        )
    });
    pods.into_iter()
        .chain((!budgets.is_empty()).then(|| list(budgets, 3)))
        .collect()
}

/// A warning for each grace period that will delete protected pods.
pub fn overrides(protected: &[Protected<'_>]) -> Vec<String> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for it in protected {
        if let Some(period) = &it.claim.spec.termination_grace_period {
            groups
                .entry((!it.is_annotated(), period))
                .or_default()
                .insert(it.pod_name());
        }
    }
    let warning = |((is_budgeted, period), pods): ((bool, _), BTreeSet<_>)| {
        let protection = if is_budgeted {
            "a PodDisruptionBudget"
        } else {
            "`do-not-disrupt`"
        };
        format!(
            "`terminationGracePeriod` overrides {protection} on {}, deleted within {period} of the drain's start: {}",
            count(pods.len(), "pod"),
            list(pods, 3)
        )
    };
    groups.into_iter().map(warning).collect()
}
