//! Pods that go without a node, and Karpenter's reason.

use std::collections::HashMap;
use std::rc::Rc;

use jiff::Timestamp;
use serde::Serialize;

use super::index::{ClusterIndex, known};
use crate::decide::placement::{Obstacle, Placement, Scheduler, Setting, Verdict, live_specs};
use crate::model::karpenter::{Catalog, Condition, Event};
use crate::model::workload::{Pod, Variant};

/// A pod that a new node could help.
pub struct Waiting<'a> {
    pub pod: &'a Pod,
    pub since: Option<Timestamp>,
    pub refusal: Refusal,
    /// Karpenter's answer.
    pub event: Option<&'a Event>,
    /// Of the pools whose limits it blames, those that would else take the pod.
    pub limited: Vec<&'a str>,
    pub verdict: &'a Condition,
    pub prospects: Rc<Prospects>,
}

/// What placement says of a pod.
pub struct Prospects {
    /// The pools that fit it, or would but for their limits or their state.
    pub pools: Vec<String>,
    /// Why no pool fits, if none does.
    pub stranded: Option<String>,
    /// Every pool, with why it does not fit.
    pub rejections: Vec<(String, Option<String>)>,
}

impl Prospects {
    /// `None` for a pod that is not meant for Karpenter's nodes.
    fn of(placement: &Placement<'_>) -> Option<Rc<Self>> {
        let pools = placement.pools.iter();
        let pools = pools.filter(|(_, fit)| {
            fit.as_ref()
                .err()
                .is_none_or(|it| it.obstacle >= Obstacle::Unavailable)
        });
        (placement.verdict != Verdict::NotKarpenter).then(|| {
            Rc::new(Self {
                pools: pools.map(|(name, _)| (*name).into()).collect(),
                rejections: placement
                    .pools
                    .iter()
                    .map(|(name, fit)| {
                        (
                            (*name).into(),
                            fit.as_ref().err().map(|it| it.reason.clone()),
                        )
                    })
                    .collect(),
                stranded: (placement.verdict == Verdict::Stranded).then(|| placement.why_not()),
            })
        })
    }

    pub fn has(&self, pool: &str) -> bool {
        self.pools.iter().any(|it| it == pool)
    }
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
    fn of(message: &str, is_limited: bool) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        if is_limited {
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

/// Leaves out the pods that are meant for other nodes than Karpenter's.
pub fn waiting<'a>(facts: &ClusterIndex<'a>, catalog: Option<&Catalog>) -> Vec<Waiting<'a>> {
    let pods = known(&facts.observed.health_signals.pending_pods);
    let pods = Vec::from_iter(pods.filter_map(|pod| Some((pod, pod.unschedulable()?))));
    if pods.is_empty() {
        return Vec::new();
    }
    let specs = live_specs(facts.observed);
    let scheduler = Scheduler::new(Setting {
        specs: &specs,
        observed: facts.observed,
        catalog,
        workloads: &[],
        weighs_status: false,
    });
    let mut by_needs = HashMap::new();
    let waiting = |(pod, verdict): (&'a Pod, &'a Condition)| {
        let prospects = by_needs.entry(&pod.needs).or_insert_with(|| {
            Prospects::of(&scheduler.place_pods(&Variant::without_volumes(&pod.needs), 1))
        });
        let prospects = prospects.clone()?;
        let event = facts.latest_event(
            ["Pod", &pod.workload.namespace, &pod.name],
            Event::FAILED_SCHEDULING,
        );
        // A StatefulSet's pod has the name, and so the Events, of the one before it.
        let event = event.filter(|event| {
            (verdict.last_transition_time.get())
                .is_none_or(|since| since.duration_since(event.last) <= facts.settings.grace)
        });
        let blamed = event.iter().flat_map(|event| limited_pools(&event.message));
        let limited = Vec::from_iter(blamed.filter(|pool| prospects.has(pool)));
        Some(Waiting {
            pod,
            since: verdict.last_transition_time.get(),
            refusal: event.map_or(Refusal::Unanswered, |it| {
                Refusal::of(&it.message, !limited.is_empty())
            }),
            event,
            limited,
            verdict,
            prospects,
        })
    };
    pods.into_iter().filter_map(waiting).collect()
}
