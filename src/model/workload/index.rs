//! A cluster's pods, reduced to workloads: a few bytes are left of each pod.

use std::collections::BTreeMap;
use std::sync::Arc;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{
    DisruptionBudget, Needs, Pod, PodController, PodRevision, Term, Volume, VolumeClaim, WorkloadId,
};
use crate::model::karpenter::Text;

/// What [`Workloads`] are made from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub pods: Vec<Arc<Pod>>,
    pub controllers: Vec<PodController>,
    pub budgets: Vec<Arc<DisruptionBudget>>,
    pub volume_claims: Vec<Arc<VolumeClaim>>,
    pub volumes: Vec<Arc<Volume>>,
    pub unread: Vec<Unread>,
}

/// An optional resource that we may not list.
#[derive(Clone, Debug, PartialEq)]
pub struct Unread {
    pub resource: &'static str,
    /// What it would tell, as in "volumes' zones".
    pub tells: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workloads {
    /// In the order of their ids.
    pub all: Vec<Workload>,
    pub unread: Vec<Unread>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub id: WorkloadId,
    /// The different things that its pods ask for; with no pod, its template's.
    pub variants: Vec<Variant>,
    pub pods: usize,
    /// How many pods must be able to run at once.
    pub replicas: usize,
    /// The node of each pod that has one.
    pub nodes: Vec<Text>,
    pub protected: Vec<ProtectedPod>,
    pub revisions: Vec<RevisionPods>,
    /// Whether its template was read. A DaemonSet's pods do not show its node affinity.
    pub has_template: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub needs: ArcIntern<Needs>,
    /// A node that can mount all its volumes meets one of these. Never empty.
    pub volumes: Vec<Term>,
}

/// The nodes of one revision's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionPods {
    pub revision: PodRevision,
    pub ready: Vec<Text>,
    /// `None` for a pod that has no node.
    pub unready: Vec<Option<Text>>,
}

/// A pod that Karpenter may not evict.
#[derive(Clone, Debug, PartialEq)]
pub struct ProtectedPod {
    pub name: Box<str>,
    pub node: Text,
    pub block: EvictionBlock,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvictionBlock {
    DoNotDisrupt {
        until: Timestamp,
    },
    /// This PodDisruptionBudget allows no eviction.
    Budget(Text),
    /// The server refuses to evict a pod that more than one covers.
    TwoBudgets([Text; 2]),
}

impl Variant {
    pub fn without_volumes(needs: &ArcIntern<Needs>) -> Self {
        Self {
            needs: needs.clone(),
            volumes: vec![Term::new()],
        }
    }
}

impl Workloads {
    /// A sentence for each thing that could not be told.
    pub fn omissions(&self) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for it in &self.unread {
            groups.entry(it.tells).or_default().push(it.resource);
        }
        let sentence = |(tells, resources): (_, Vec<_>)| {
            format!(
                "this leaves out {tells}: grant `list` on {}",
                resources.join(", ")
            )
        };
        groups.into_iter().map(sentence).collect()
    }
}
