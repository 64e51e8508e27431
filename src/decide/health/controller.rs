//! Whether there is a cluster, and a Karpenter at work in it.

use jiff::Timestamp;

use super::index::{ClusterIndex, known};
use super::{Code, Finding, Policy, Severity};
use crate::model::cluster::{Unknown, UnknownKind};
use crate::model::karpenter::{ConditionStatus, GroupKind, Lease, ObjectId, Provider, Stage};

pub fn whole_cluster() -> ObjectId {
    GroupKind::new("", "Cluster").named("*")
}

/// For a cluster of which nothing is known.
pub fn unread(unknown: &Unknown, policy: Policy<'_>, now: Timestamp) -> Option<Finding> {
    let (cause, message, advice) = match unknown.kind {
        UnknownKind::OutOfScope => return None,
        UnknownKind::KarpenterMissing => return Some(missing(unknown, policy)),
        UnknownKind::Configuration => (
            "kubeconfig",
            "the kubeconfig does not say how to reach it",
            "Add or fix its context in the kubeconfig.",
        ),
        UnknownKind::NoAgent => (
            "agent",
            "its agent is not connected",
            "Read the agent's log. `fleetwright agents list` shows its link, and `agents add` makes a token for a new one.",
        ),
        UnknownKind::NeedsHub => (
            "needs-hub",
            "only a hub can reach it",
            "Ask the hub, by giving this command `--hub URL`.",
        ),
        UnknownKind::CredentialRefused | UnknownKind::Forbidden => (
            "credential",
            "there is no credential that it accepts",
            "Log in again, or renew the token or certificate of its kubeconfig user.",
        ),
        UnknownKind::Unreachable | UnknownKind::Other => (
            "network",
            "its API server gives no usable answer",
            "Check that the cluster exists, and the network path, proxy and certificate authority for it.",
        ),
    };
    // Connections drop in good health too, and are soon made again.
    let grace = policy.settings().grace;
    let severity = match unknown.last_seen {
        Some(seen) if now.duration_since(seen) <= grace => Severity::Warning,
        _ => Severity::Error,
    };
    let finding = Code::Unreachable.on(&whole_cluster(), severity, message.into());
    let finding = finding.because(cause).since(unknown.last_seen);
    Some(finding.quoting([unknown]).advising(advice))
}

fn missing(unknown: &Unknown, policy: Policy<'_>) -> Finding {
    let severity = if policy.has_fleet() {
        Severity::Error
    } else {
        Severity::Warning
    };
    let message = "it has no Karpenter, so no pool can launch a node";
    (Code::KarpenterMissing.on(&whole_cluster(), severity, message.into()))
        .since(unknown.last_seen)
        .quoting([unknown])
        .advising("Install Karpenter and its CRDs, or check that the context names the cluster that you mean.")
}

pub fn findings(facts: &ClusterIndex<'_>) -> impl Iterator<Item = Finding> {
    let old = facts.observed.is_old().then(|| {
        let message = "it serves only Karpenter's v1beta1 API, which is read and never written";
        (Code::OldApi.on(&whole_cluster(), Severity::Info, message.into()))
            .advising("Upgrade Karpenter to 1.0 or later to have changes delivered.")
    });
    down(facts).into_iter().chain(old)
}

fn down(facts: &ClusterIndex<'_>) -> Option<Finding> {
    // A move to EKS Auto Mode leaves the old controller's Lease behind.
    let mut providers = facts
        .pools
        .values()
        .map(|pool| Provider::of_pool(pool.spec));
    if !facts.pools.is_empty() && providers.all(|provider| provider.is_managed) {
        return None;
    }
    let health_signals = &facts.observed.health_signals;
    let has_replica = known(&health_signals.controllers).any(|one| one.available_replicas > 0);
    let unavailable = known(&health_signals.controllers)
        .filter_map(|controller| controller.conditions.get("Available"))
        .find(|available| !has_replica && available.status == ConditionStatus::False);
    // So does a move to another namespace: the newest counts.
    let renewed = known(&health_signals.leases).filter_map(|lease| lease.spec.renew_time);
    // So do a move to a managed Karpenter and an end to leader election: launches go on without it.
    let own = facts.pools.values();
    let own = own.filter(|pool| !Provider::of_pool(pool.spec).is_managed);
    let launched = own
        .filter_map(|pool| pool.last_reached(Stage::Launched))
        .max();
    let renewed = renewed.max().filter(|renewed| {
        launched
            .is_none_or(|at| at.duration_since(*renewed) <= facts.settings.controller_down_after)
    });
    let since = renewed.or_else(|| unavailable?.last_transition_time.get());
    let limit = facts.settings.controller_down_after;
    // The watch can take this long to report a late Lease, so a shorter limit needs a timer.
    let is_current = limit > 2 * Lease::ROUTINE_RENEWAL
        && renewed.is_some_and(|it| facts.clock.is_recent(it, Lease::ROUTINE_RENEWAL));
    if is_current || !facts.older(since, limit) {
        return None;
    }
    let message = "Karpenter is not running, so no node is launched, replaced or removed, \
        whatever the pools' conditions say";
    let lease =
        renewed.map(|time| format!("the Lease {} was last renewed at {time:.0}", Lease::NAME));
    let finding = Code::ControllerDown.on(&whole_cluster(), Severity::Error, message.into());
    Some(
        finding
            .since(since)
            .quoting(lease)
            .quoting(unavailable.map(|condition| format!("its Deployment: {condition}")))
            .advising("Look at its pods and their logs: `kubectl get pods -A -l app.kubernetes.io/name=karpenter`."),
    )
}
