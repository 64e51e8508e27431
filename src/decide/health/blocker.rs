//! What can hold a drifted node in place.

use serde::Serialize;

use super::pods::limited_pools;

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
    /// `DisruptionBlocked` is routine, and only its prose tells the lasting reasons apart. Each
    /// phrase has a space in it, so that no name, label or taint in the message can match.
    pub fn in_message(message: &str) -> Option<Self> {
        let lowercase = message.to_lowercase();
        let says = |phrase| lowercase.contains(phrase);
        if says("prevents pod evictions") || says("multiple pdbs") {
            Some(Self::Pdb)
        } else if says(r#"has "karpenter.sh/do-not-disrupt" annotation"#) {
            Some(Self::DoNotDisruptPod)
        } else if limited_pools(message).next().is_some() {
            Some(Self::Limits)
        } else {
            says("not all pods would schedule").then_some(Self::NoRoom)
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
            Self::BudgetInUse => "Fix or remove those nodes, or raise `disruption.budgets`.",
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
                "Fix the cluster's other findings first, and then read Karpenter's log."
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Blocker::{self, *};

    #[test]
    fn a_message_is_read_by_its_phrases_and_never_by_the_names_in_it() {
        let cases = [
            (
                "Pdb prevents pod evictions (PodDisruptionBudget=[shop/db])",
                Some(Pdb),
            ),
            (
                r#"Cannot disrupt NodeClaim: pdb "shop/db" prevents pod evictions"#,
                Some(Pdb),
            ),
            (
                "Eviction does not support multiple PDBs (PodDisruptionBudget(s)=[a/b a/c])",
                Some(Pdb),
            ),
            (
                r#"Pod has "karpenter.sh/do-not-disrupt" annotation (Pod=shop/tipdb-0)"#,
                Some(DoNotDisruptPod),
            ),
            (
                r#"Cannot disrupt NodeClaim: pod "pdb/job" has "karpenter.sh/do-not-disrupt" annotation"#,
                Some(DoNotDisruptPod),
            ),
            (
                "Not all pods would schedule, shop/pdb-0 => did not tolerate taint (taint=a=b:NoSchedule)",
                Some(NoRoom),
            ),
            (
                "Not all pods would schedule, shop/do-not-disrupt-limits => did not tolerate taint",
                Some(NoRoom),
            ),
            (
                "Not all pods would schedule, shop/pdb-0 => all available instance types exceed limits for nodepool (NodePool=web)",
                Some(Limits),
            ),
            (
                "Not all pods would schedule, shop/api => node limits have been exhausted for nodepool (NodePool=web)",
                Some(Limits),
            ),
            ("NodePool not found (NodePool=pdb)", None),
            ("Node is nominated for a pending pod", None),
        ];
        for (message, expected) in cases {
            assert_eq!(Blocker::in_message(message), expected, "{message}");
        }
    }
}
