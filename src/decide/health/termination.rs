//! Deleted claims that do not go.

use std::collections::BTreeMap;

use super::blocker::Blocker;
use super::index::{ClusterIndex, known};
use super::{Code, Finding, Severity};
use crate::model::humanize::{count, list};
use crate::model::karpenter::{Claim, Condition, ConditionStatus, Event, GroupKind};

/// Each step's condition, its name in a cause, what is wrong and what to do.
type Step = (&'static str, &'static str, &'static str, &'static str);

const STEPS: [Step; 3] = [
    (
        "Drained",
        "draining",
        "pods will not leave",
        "Find the pods that are left, and relax their PodDisruptionBudget or remove `karpenter.sh/do-not-disrupt`. A pool's `terminationGracePeriod` bounds this for new nodes.",
    ),
    (
        "VolumesDetached",
        "volumes",
        "volumes will not detach",
        "Look at the node's VolumeAttachments, and at their CSI driver.",
    ),
    (
        "InstanceTerminating",
        "machine",
        "the machine has not ended",
        "Look at the machine in the cloud, and at Karpenter's log. Removing the finalizer would leave it running.",
    ),
];

/// Whether it has been deleting for longer than both `terminationStuckAfter` and its own grace period.
pub fn is_stuck(facts: &ClusterIndex<'_>, claim: &Claim) -> bool {
    let settings = facts.settings;
    let promised = claim.grace_period().unwrap_or_default();
    let limit = promised
        .saturating_add(settings.grace)
        .max(settings.termination_stuck_after);
    facts.older(claim.metadata.deletion_timestamp.get(), limit)
}

/// One for each pool and step. The pool may have gone already.
pub fn findings<'a>(facts: &ClusterIndex<'a>) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for claim in known(&facts.observed.claims).filter(|claim| is_stuck(facts, claim)) {
        let owner = match claim.pool() {
            Some(pool) => GroupKind::pool().named(pool),
            None => GroupKind::claim().named(claim.name()),
        };
        groups.entry((owner, step(claim))).or_default().push(claim);
    }
    let finding = |((owner, step), claims): ((_, Step), Vec<&'a Claim>)| {
        let (condition, cause, trouble, advice) = step;
        let names = list(claims.iter().map(|claim| claim.display_name()), 2);
        let message = format!(
            "{} cannot go ({names}): {trouble}",
            count(claims.len(), "deleted node")
        );
        let evidence = claims
            .iter()
            .flat_map(|claim| evidence(facts, claim, condition));
        (Code::TerminationStuck.on(&owner, Severity::Warning, message))
            .because(cause)
            .since(
                claims
                    .iter()
                    .filter_map(|claim| claim.metadata.deletion_timestamp.get())
                    .min(),
            )
            .quoting(evidence)
            .advising(advice)
    };
    groups.into_iter().map(finding).collect()
}

fn step(claim: &Claim) -> Step {
    let [draining, volumes, machine] = STEPS;
    let conditions = &claim.status.conditions;
    let is_waiting = |condition: &Condition| condition.status == ConditionStatus::Unknown;
    if conditions.is_true(machine.0) || claim.status.node_name.is_none() {
        machine
    } else if conditions.get(volumes.0).is_some_and(is_waiting) {
        volumes
    } else if conditions.is_true(draining.0) {
        machine
    } else {
        draining
    }
}

fn evidence<'a>(facts: &ClusterIndex<'a>, claim: &'a Claim, condition: &str) -> Vec<String> {
    let draining = facts.latest_event(["Node", "", claim.display_name()], Event::FAILED_DRAINING);
    // Karpenter names the pod or the budget only before the deletion starts.
    let blocks = facts.events(["NodeClaim", "", claim.name()], Event::BLOCKED);
    let block =
        blocks.filter(|event| Blocker::in_message(&event.message).is_some_and(Blocker::is_pods));
    let events = draining
        .into_iter()
        .chain(block.max_by_key(|event| event.last));
    let condition = claim
        .status
        .conditions
        .get(condition)
        .map(Condition::to_string);
    events
        .map(|event| event.message.clone())
        .chain(condition)
        .collect()
}
