//! How each pod on one of Karpenter's nodes is doing.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::cluster::Observed;
use crate::model::karpenter::Claim;
use crate::model::workload::{Pod, PodState};
use crate::repo::fleet::HealthSettings;

/// A container that starts before its node's agents may crash once or twice.
const CRASH_LOOP: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    /// Ready for longer than a pod may take to start.
    Stable,
    Ready,
    /// Or its node is not Ready, which says nothing of the pod.
    Starting,
    Failing,
    /// It, or its node, is being deleted.
    Leaving,
}

impl Condition {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Stable | Self::Ready)
    }
}

pub struct Placed<'a> {
    pub pod: &'a Pod,
    pub claim: &'a Claim,
    pub condition: Condition,
}

impl<'a> Placed<'a> {
    pub fn all(
        observed: &'a Observed,
        pods: &[&'a Pod],
        settings: &HealthSettings,
        now: Timestamp,
    ) -> Vec<Self> {
        let claims = observed.claims_by_node();
        let place = |&pod: &&'a Pod| {
            let PodState::Scheduled {
                is_ready,
                since,
                restarts,
                error,
            } = &pod.state
            else {
                return None;
            };
            let claim = *claims.get(pod.node.as_deref()?)?;
            let lasted = |limit| since.is_none_or(|since| now.duration_since(since) > limit);
            let condition = match is_ready {
                _ if pod.is_deleting || claim.is_deleting() => Condition::Leaving,
                _ if observed.node_of(claim).is_some_and(|it| !it.is_ready()) => {
                    Condition::Starting
                }
                true if lasted(settings.pods_not_ready_after) => Condition::Stable,
                // With no readiness probe, a pod is Ready between its crashes.
                true if *restarts == 0 || lasted(settings.grace) => Condition::Ready,
                _ if *restarts >= CRASH_LOOP => Condition::Failing,
                false if lasted(settings.pods_not_ready_after) => Condition::Failing,
                false if error.is_some() && lasted(settings.grace) => Condition::Failing,
                _ => Condition::Starting,
            };
            Some(Self {
                pod,
                claim,
                condition,
            })
        };
        pods.iter().filter_map(place).collect()
    }

    pub fn pool(&self) -> &'a str {
        self.claim.pool().unwrap_or_default()
    }
}

pub fn group_by<'p, 'a, K: Ord>(
    pods: impl Iterator<Item = &'p Placed<'a>>,
    key: impl Fn(&Placed<'a>) -> K,
) -> BTreeMap<K, Vec<&'p Placed<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    pods.for_each(|pod| groups.entry(key(pod)).or_default().push(pod));
    groups
}

/// One pod in many fails for reasons of its own.
pub fn mostly_fail(pods: &[&Placed<'_>]) -> bool {
    let failing = pods.iter().filter(|it| it.condition == Condition::Failing);
    let ready = pods.iter().filter(|it| it.condition.is_ready());
    failing.count() >= ready.count().max(1)
}
