//! Pods that go without a node, and Karpenter's reason.

use jiff::Timestamp;
use serde::Serialize;

use super::index::{ClusterIndex, known};
use crate::model::karpenter::{Condition, Event, PendingPod};

/// A pod that a new node could help.
pub struct Waiting<'a> {
    pub pod: &'a PendingPod,
    pub since: Option<Timestamp>,
    pub refusal: Refusal,
    /// Karpenter's answer.
    pub event: Option<&'a Event>,
    /// The pools whose limits it blames.
    pub limited: Vec<&'a str>,
    pub verdict: &'a Condition,
}

/// Why Karpenter launches nothing for a pod. Its Event has no field for this, only prose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    Limits,
    NoInstanceType,
    Topology,
    NoPool,
    /// It has not refused: it may have a node on the way, or be stuck.
    Unanswered,
}

impl Refusal {
    /// With several pools the message has a reason for each. The pool that came nearest counts.
    fn of(message: &str) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        if limited_pools(message).next().is_some() {
            Self::Limits
        } else if says(&["filtered out all", "no instance type"]) {
            Self::NoInstanceType
        } else if says(&["topology constraint"]) {
            Self::Topology
        } else {
            Self::NoPool
        }
    }

    /// What is wrong, and what to do.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::Limits => (
                "a pool's limits leave no room",
                "Raise the limits of the pool that the message names.",
            ),
            Self::NoInstanceType => (
                "no instance type that is allowed and on offer fits",
                "Compare the pods' requests and selectors with the pools' requirements, and allow more types.",
            ),
            Self::Topology => (
                "no pool can meet the spread or affinity",
                "Compare the pods' topology constraints with the zones that the pools allow.",
            ),
            Self::NoPool => (
                "Karpenter finds no pool that fits",
                "Compare the pods' selectors and tolerations with the pools' labels and taints.",
            ),
            Self::Unanswered => (
                "Karpenter gives no reason",
                "Fix the cluster's other findings first. With none, the scheduler's message may name a cause that no node cures, such as a volume.",
            ),
        }
    }
}

/// The pools whose limits a `FailedScheduling` message blames.
pub fn limited_pools(message: &str) -> impl Iterator<Item = &str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    message.split(';').filter_map(move |reason| {
        let (_, rest) = reason.split_once("limits")?.1.split_once("for nodepool")?;
        let mut words = rest.split(|c| !is_in_name(c));
        words.find(|word| !matches!(*word, "" | "NodePool"))
    })
}

pub fn waiting<'a>(facts: &ClusterIndex<'a>) -> Vec<Waiting<'a>> {
    let waiting = |pod: &'a PendingPod| {
        let verdict = pod.unschedulable.as_ref()?;
        let event =
            facts.latest_event(["Pod", &pod.namespace, &pod.name], Event::FAILED_SCHEDULING);
        // A StatefulSet's pod has the name, and so the Events, of the one before it.
        let event = event.filter(|event| {
            (verdict.last_transition_time)
                .is_none_or(|since| since.duration_since(event.last) <= facts.settings.grace)
        });
        Some(Waiting {
            pod,
            since: verdict.last_transition_time,
            refusal: event.map_or(Refusal::Unanswered, |event| Refusal::of(&event.message)),
            event,
            limited: event
                .iter()
                .flat_map(|event| limited_pools(&event.message))
                .collect(),
            verdict,
        })
    };
    known(&facts.observed.health_signals.pending_pods)
        .filter_map(waiting)
        .collect()
}
