//! What can hold a drifted node in place.

use serde::Serialize;

/// Its name is part of a finding's cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blocker {
    Budget,
    BudgetInUse,
    DoNotDisruptNode,
    DoNotDisruptPod,
    Pdb,
    Limits,
    NoRoom,
    Unexplained,
}

impl Blocker {
    /// `DisruptionBlocked` is routine, and only its prose tells the lasting reasons apart.
    pub fn in_message(message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        if message.contains("pdb") {
            Some(Self::Pdb)
        } else if message.contains("do-not-disrupt") && message.contains("pod") {
            Some(Self::DoNotDisruptPod)
        } else if message.contains("exceed limits") {
            Some(Self::Limits)
        } else {
            message
                .contains("not all pods would schedule")
                .then_some(Self::NoRoom)
        }
    }

    pub fn is_pods(self) -> bool {
        matches!(self, Self::Pdb | Self::DoNotDisruptPod)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Budget => "the pool's disruption budget never allows it",
            Self::BudgetInUse => {
                "nodes that are not ready, or stuck deleting, use up the disruption budget"
            }
            Self::DoNotDisruptNode => "`karpenter.sh/do-not-disrupt` is on the node",
            Self::DoNotDisruptPod => "`karpenter.sh/do-not-disrupt` is on a pod",
            Self::Pdb => "a PodDisruptionBudget allows no eviction",
            Self::Limits => "the pool's limits leave no room for a replacement",
            Self::NoRoom => "the pods would fit nowhere else",
            Self::Unexplained => "Karpenter gives no reason",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Budget => {
                "Let `disruption.budgets` allow at least one node for `Drifted`. One schedule that cannot be read also makes it zero."
            }
            Self::BudgetInUse => "Mend or remove those nodes, or raise `disruption.budgets`.",
            Self::DoNotDisruptNode => "Remove the annotation from the node once it may go.",
            Self::DoNotDisruptPod => {
                "Let the pod finish, or remove its annotation. A pool's `terminationGracePeriod` bounds this for new nodes."
            }
            Self::Pdb => {
                "Add replicas, or relax the PodDisruptionBudget. A pool's `terminationGracePeriod` bounds this for new nodes."
            }
            Self::Limits => {
                "Raise `limits` by at least one node: the replacement is launched first."
            }
            Self::NoRoom => {
                "Compare the pods' selectors and tolerations with what the pools now launch."
            }
            Self::Unexplained => {
                "Mend the cluster's other findings first, and then read Karpenter's log."
            }
        }
    }
}
