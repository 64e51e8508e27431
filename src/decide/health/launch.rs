//! Claims that stop on their way to being a usable node.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::index::{ClusterIndex, PoolIndex};
use super::{Code, Finding, Severity};
use crate::model::humanize::{count, list};
use crate::model::karpenter::{Claim, Condition, ConditionStatus, Stage};

const REGISTRATION_FAILED: &str = "RegistrationFailed";
const DELETE_DRIFTED: &str = "Karpenter keeps a drifted claim that never joined for 15 minutes, and \
    replacements can wait for it. It has no pods, so `kubectl delete nodeclaim` is safe.";

/// The signs of one cause.
#[derive(Default)]
struct Stuck<'a> {
    claims: usize,
    /// Whether any is still there and trying.
    is_live: bool,
    /// Those of them whose pool or class has changed since, perhaps to fix this.
    drifted: Vec<&'a str>,
    starts: Vec<Timestamp>,
    evidence: Vec<&'a Condition>,
}

pub fn findings(facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for stage in [Stage::Launched, Stage::Registered, Stage::Initialized] {
        let causes = stuck_before(stage, facts, pool).into_iter();
        findings.extend(causes.filter_map(|(cause, stuck)| describe(stage, pool, &cause, &stuck)));
    }
    findings
}

/// By cause. Claims that have timed out count too, or the finding would lapse with each new try.
fn stuck_before<'a>(
    stage: Stage,
    facts: &ClusterIndex<'_>,
    pool: &PoolIndex<'a>,
) -> BTreeMap<String, Stuck<'a>> {
    let mut causes = BTreeMap::<_, Stuck<'_>>::new();
    for claim in pool.history().filter(|claim| !claim.has_reached(stage)) {
        let Some((start, limit)) = wait_for(stage, claim, facts) else {
            continue;
        };
        let end = claim
            .metadata
            .deletion_timestamp
            .get()
            .unwrap_or_else(|| facts.clock.now());
        if end.duration_since(start) > limit {
            let obstacle = claim.obstacle(stage);
            let stuck = causes.entry(cause(stage, pool, obstacle)).or_default();
            stuck.claims += 1;
            stuck.is_live |= !claim.is_deleting();
            if claim.is_drifted() && !claim.is_deleting() {
                stuck.drifted.push(&claim.metadata.name);
            }
            stuck.starts.push(start);
            stuck.evidence.extend(obstacle);
        }
    }
    // Karpenter's own verdict comes late, but needs no memory of ours.
    let verdict = pool.object.condition("NodeRegistrationHealthy");
    if let Some(verdict) = verdict.filter(|verdict| verdict.status == ConditionStatus::False) {
        let failed = match verdict.reason.as_str() {
            REGISTRATION_FAILED => Stage::Registered,
            _ => Stage::Launched,
        };
        if failed == stage {
            let stuck = causes.entry(cause(stage, pool, Some(verdict))).or_default();
            stuck.starts.extend(verdict.last_transition_time.get());
            stuck.evidence.push(verdict);
        }
    }
    causes
}

/// Since when a claim has waited for this stage, and for how long it may.
fn wait_for(
    stage: Stage,
    claim: &Claim,
    facts: &ClusterIndex<'_>,
) -> Option<(Timestamp, SignedDuration)> {
    let settings = facts.settings;
    Some(match stage {
        Stage::Launched => {
            let failed = claim.obstacle(stage)?.last_transition_time.get();
            (
                failed.or(claim.metadata.creation_timestamp.get())?,
                settings.grace,
            )
        }
        Stage::Registered => (
            claim.reached(Stage::Launched)?,
            settings.registration_failing_after,
        ),
        Stage::Initialized if claim.is_deleting() => return None,
        Stage::Initialized => (
            claim.reached(Stage::Registered)?,
            settings.not_initialized_after,
        ),
    })
}

fn cause(stage: Stage, pool: &PoolIndex<'_>, obstacle: Option<&Condition>) -> String {
    let (reason, message) = obstacle.map_or(("unknown", ""), |it| (&it.reason, &it.message));
    // The taint or resource that a node waits for is in quotes.
    match (stage, message.split('"').nth(1)) {
        (Stage::Registered, _) => pool.spec.class_name().unwrap_or(pool.name).into(),
        (Stage::Initialized, Some(awaited)) => format!("{reason}:{awaited}"),
        _ => reason.into(),
    }
}

fn describe(stage: Stage, pool: &PoolIndex<'_>, cause: &str, stuck: &Stuck<'_>) -> Option<Finding> {
    let latest = stuck.starts.iter().max().copied();
    let others_succeed = pool.last_reached(stage) > latest;
    let (severity, aside) = match (others_succeed, stuck.is_live) {
        (false, _) => (Severity::Error, ""),
        (true, true) => (Severity::Warning, ", though others have since"),
        (true, false) => return None,
    };
    let who = |noun: &str| match stuck.claims {
        0 => format!("its {noun}s"),
        claims => count(claims, noun),
    };
    let (code, message, advice) = match stage {
        Stage::Launched => (
            Code::LaunchFailing,
            format!("{} could not launch{aside}", who("claim")),
            launch_advice(cause),
        ),
        Stage::Registered => (
            Code::RegistrationFailing,
            format!(
                "{} launched and did not join the cluster{aside}",
                who("machine")
            ),
            "Read a machine's boot log. Check the class's `userData` and image, that the node role \
             may join the cluster, and that its subnets and security groups reach the API server.",
        ),
        Stage::Initialized => (
            Code::NodeNotInitialized,
            format!(
                "{} joined and did not become ready for pods{aside}",
                who("node")
            ),
            "Check the DaemonSet that should remove the taint, register the resource or bring up \
             the network. Karpenter waits for ever, and such a node is paid for.",
        ),
    };
    let (message, advice) = match stage == Stage::Registered && !stuck.drifted.is_empty() {
        true => (
            format!("{message}; drifted since: {}", list(&stuck.drifted, 3)),
            format!("{advice} {DELETE_DRIFTED}"),
        ),
        false => (message, advice.into()),
    };
    let finding = code.on(&pool.id(), severity, message).because(cause);
    let finding = finding.since(stuck.starts.iter().min().copied());
    Some(finding.quoting(&stuck.evidence).advising(advice))
}

fn launch_advice(reason: &str) -> &'static str {
    match reason {
        "Unauthorized" | "AMIAuthorizationFailure" | "SpotSLRCreationFailed" => {
            "Give Karpenter's role the permission that the cloud refused, and check the organisation's policies."
        }
        "FleetQuotaExceeded"
        | "SpotQuotaExceeded"
        | "VCPULimitExceeded"
        | "SubscriptionQuotaReached" => {
            "Raise the account's quota, or allow instance families or capacity types that count against another."
        }
        "InsufficientFreeAddressesInSubnet" => {
            "Free some addresses, or give the class more subnets."
        }
        "AMINotFound" | "InvalidAMIID" => "Choose an image that exists in this region.",
        "RequestLimitExceeded" | "InternalError" => {
            "The cloud is throttling or failing. If it lasts, look for what else uses the account's API."
        }
        _ => "Correct what the cloud's message names. Karpenter's log has it in full.",
    }
}
