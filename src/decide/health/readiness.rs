//! What Karpenter's conditions say of pools, classes and overlays.

use super::index::{ClusterIndex, PoolIndex};
use super::{Code, Finding, Severity};
use crate::model::humanize::list;
use crate::model::karpenter::{Condition, ConditionStatus, GroupKind, LiveObject, Role};

/// A part that fails only because another one does.
const FOLLOWS: &str = "DependenciesNotReady";

pub fn findings(facts: &ClusterIndex<'_>) -> Vec<Finding> {
    let objects = facts.observed.objects();
    let classes = objects.filter(|object| object.id().role() == Some(Role::Class));
    let classes = classes.filter_map(|class| of_class(facts, class));
    let pools = facts.pools.values().filter_map(|pool| of_pool(facts, pool));
    let overlays = facts.observed.objects().filter_map(of_overlay);
    classes
        .chain(pools)
        .chain(overlays)
        .chain(no_pools(facts))
        .collect()
}

/// An overlay with no conditions is no fault: its feature gate is off by default.
fn of_overlay(object: &LiveObject) -> Option<Finding> {
    let id = object.id();
    let verdict = (object.condition("ValidationSucceeded"))
        .filter(|it| id.role() == Some(Role::Overlay) && it.status == ConditionStatus::False)?;
    let advice = match verdict.reason.as_str() {
        "Conflict" => {
            "Give overlays that set the same thing for the same instance types different weights."
        }
        _ => "Correct what the message names. `fleetwright validate` shows the line.",
    };
    let message = "Karpenter rejects this overlay, and ignores all of it";
    Some(
        (Code::OverlayRejected.on(&id, Severity::Error, message.into()))
            .because(&verdict.reason)
            .since(verdict.last_transition_time.get())
            .quoting([verdict])
            .advising(advice),
    )
}

fn no_pools(facts: &ClusterIndex<'_>) -> Option<Finding> {
    let view = facts.observed.kinds.get(&GroupKind::pool())?;
    view.objects.as_ref().ok()?.is_empty().then(|| {
        let message = "the cluster has no NodePool, so Karpenter can launch nothing";
        (Code::NoPools.on(&GroupKind::pool().named("*"), Severity::Warning, message.into()))
            .advising("Give it a pool: check the `clusters` selectors of the fleet's policies, and run `plan`.")
    })
}

fn of_class(facts: &ClusterIndex<'_>, class: &LiveObject) -> Option<Finding> {
    let users = facts.pools.values();
    let users = users.filter(|pool| pool.class.is_some_and(|used| std::ptr::eq(used, class)));
    let users: Vec<_> = users.map(|pool| format!("`{}`", pool.name)).collect();
    let (worst, effect) = match users[..] {
        [] => (Severity::Warning, "no pool uses it".into()),
        _ => (
            Severity::Error,
            format!("{} cannot launch", list(&users, 3)),
        ),
    };
    let Some(deleted) = class.metadata.deletion_timestamp else {
        return not_ready(facts, class, Code::ClassNotReady, (worst, &effect), |_| {
            false
        });
    };
    // A renamed class lingers until the last node that was launched with it has been replaced.
    if users.is_empty() && !facts.older(deleted, facts.settings.termination_stuck_after) {
        return None;
    }
    let message = format!("it is deleted, but stays while a NodeClaim refers to it; {effect}");
    Some(
        (Code::ClassNotReady.on(&class.id(), worst, message))
            .because("terminating")
            .since(Some(deleted))
            .advising("A deletion cannot be undone: point its pools at another class, and let their nodes be replaced. Leave its finalizer alone."),
    )
}

fn of_pool(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Option<Finding> {
    if let Some(deleted) = pool.object.metadata.deletion_timestamp {
        let message = "it is being deleted, and all its nodes with it".into();
        return Some(
            (Code::PoolNotReady.on(&pool.id(), Severity::Error, message))
                .because("terminating")
                .since(Some(deleted))
                .advising("Make sure that another pool can take its pods."),
        );
    }
    // A new pool reads False for a moment, until Karpenter has judged its class and told the pool.
    let class_may_be_sound = pool.class.is_some_and(|class| {
        !class.is_deleting() && failing_parts(class).all(|part| !is_verdict(part))
    });
    let lags = |part: &Condition| part.name == "NodeClassReady" && class_may_be_sound;
    let stakes = (Severity::Error, "it cannot launch");
    not_ready(facts, pool.object, Code::PoolNotReady, stakes, lags)
}

/// `is_passing` picks the False conditions that get as much patience as Unknown ones.
fn not_ready(
    facts: &ClusterIndex<'_>,
    object: &LiveObject,
    code: Code,
    (worst, effect): (Severity, &str),
    is_passing: impl Fn(&Condition) -> bool,
) -> Option<Finding> {
    let ready = object.condition("Ready");
    // Before v1 there are no conditions to wait for.
    if ready.map_or(facts.observed.is_old(), |ready| {
        ready.status == ConditionStatus::True
    }) {
        return None;
    }
    let mut parts: Vec<_> = failing_parts(object).collect();
    parts.sort_by_key(|part| (!is_verdict(part), part.name.as_str()));
    let since = ready.map_or(object.spec_written(), |ready| {
        ready.last_transition_time.get()
    });
    let is_decided = (parts.iter()).any(|part| is_verdict(part) && !is_passing(part));
    let severity = if is_decided || facts.older(since, facts.settings.not_ready_after) {
        worst
    } else {
        Severity::Warning
    };
    let (state, cause, advice) = match (unresolved_part(object), parts.first()) {
        (Some(part), _) => (
            format!(
                "Karpenter has not resolved {} for its present spec",
                part.name
            ),
            format!("{}:Unresolved", part.name),
            advice(part),
        ),
        (None, Some(part)) => (
            format!("{} is {:?}", part.name, part.status),
            format!("{}:{}", part.name, part.reason),
            advice(part),
        ),
        (None, None) => (
            "Karpenter has not reported on its present spec".into(),
            "unreported".into(),
            "If this lasts, check that Karpenter runs, and that it is the provider of this kind of class.",
        ),
    };
    let message = match severity {
        Severity::Warning if worst == Severity::Error => state,
        _ => format!("{state}, and {effect}"),
    };
    let finding = code.on(&object.id(), severity, message).because(cause);
    Some(finding.since(since).quoting(parts).advising(advice))
}

fn unmet_ready(object: &LiveObject) -> Option<&Condition> {
    (object.condition("Ready")).filter(|ready| ready.status != ConditionStatus::True)
}

/// `Ready` only lists the conditions that it sums up; they hold the reasons.
fn part_names(object: &LiveObject) -> impl Iterator<Item = &str> {
    let ready = unmet_ready(object).into_iter();
    ready.flat_map(|ready| ready.message.split([',', ' ', '=']))
}

/// When a look-up ends in an error, as for an alias of a version that does not exist, Karpenter
/// leaves that part as it was for the earlier spec, even True.
fn unresolved_part(object: &LiveObject) -> Option<&Condition> {
    let mut outdated = part_names(object).filter(|name| object.condition(name).is_none());
    let part = outdated.find_map(|name| object.status.conditions.get(name));
    part.filter(|_| !failing_parts(object).any(is_verdict))
}

fn failing_parts(object: &LiveObject) -> impl Iterator<Item = &Condition> {
    let ready = unmet_ready(object);
    let parts = part_names(object).filter_map(|name| object.condition(name));
    let mut parts = parts
        .filter(|part| part.status != ConditionStatus::True)
        .peekable();
    let alone = ready.filter(|_| parts.peek().is_none());
    parts.chain(alone)
}

fn is_verdict(part: &Condition) -> bool {
    part.status == ConditionStatus::False && part.reason != FOLLOWS
}

fn advice(part: &Condition) -> &'static str {
    match (part.name.as_str(), part.reason.as_str()) {
        (_, "NodeClassNotFound") => {
            "Create the class that `nodeClassRef` names, or correct the name."
        }
        (_, "NodePoolValidationFailed") => {
            "Correct the pool's spec: `fleetwright validate` names the field."
        }
        (_, "UserDataSizeLimitExceeded") => "Shorten `userData`.",
        (_, reason) if reason.ends_with("AuthCheckFailed") => {
            "Give Karpenter's role the permission that the message names."
        }
        ("NodeClassReady", _) => "Fix its class, whose own finding gives the cause.",
        ("SubnetsReady", _) => {
            "Check the class's subnet settings against the subnets' IDs and tags."
        }
        ("SecurityGroupsReady", _) => {
            "Check `securityGroupSelectorTerms` against the groups' IDs and tags."
        }
        ("AMIsReady" | "ImagesReady", _) => {
            "Check that the image exists in this region, for this version of Kubernetes."
        }
        ("InstanceProfileReady", _) => {
            "Check that `role` exists, and that Karpenter may manage instance profiles."
        }
        _ => "Correct what the message names. Karpenter's log has more.",
    }
}
