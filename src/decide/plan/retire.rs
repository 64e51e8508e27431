//! Retires a pool in stages. Deleting it would drain all its nodes at once, whatever its budgets
//! say, so it is emptied within them first.
//!
//! Each stage follows from what the cluster holds, so any later run carries on.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::pace::{Pace, is_going};
use super::{Change, Context, Survey};
use crate::model::cluster::Knowledge;
use crate::model::humanize::{count, list};
use crate::model::intervention::{Interventions, is_retiring};
use crate::model::karpenter::{Claim, ConditionStatus, LiveObject, PoolSpec, Quantity, Role};

/// In the template it changes the pool's hash, so Karpenter replaces every node, within budget.
const RETIRING: &str = "fleetwright.dev/retiring";

/// What to do next with a pool that is to go.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Lay this merge patch over its spec.
    Patch(Value),
    Wait(String),
    Delete,
}

/// Whether its nodes have been told to go.
pub fn is_emptying(pool: &LiveObject) -> bool {
    let marked = pool.spec["template"]["metadata"]["annotations"]
        .get(RETIRING)
        .is_some();
    let stepped =
        Interventions::on(pool).beneath(pool).get("replicas") != pool.spec.get("replicas");
    is_retiring(pool) && (marked || stepped)
}

pub fn next_stage(
    context: Context<'_>,
    survey: &Survey,
    updates: &[Change],
    pool: &LiveObject,
) -> Knowledge<Stage> {
    let claims: Vec<_> = context.observed.claims_of(&pool.metadata.name)?.collect();
    let spec = PoolSpec(&pool.spec);
    let pace = Pace::of(pool, &pool.spec, context.observed, context.now);
    let stage = match spec.replicas() {
        // A pool that cannot launch takes nothing away with it.
        _ if claims.is_empty() && !is_ready(pool) => return Ok(fence_or_delete(pool)),
        _ if claims.is_empty() => fence_or_delete(pool),
        Some(replicas) => step_down(context, pool, replicas, &claims, &pace),
        None => drain(context, pool, &claims, &pace),
    };
    let consent_is_kept = is_retiring(pool)
        || context
            .desired
            .fleet
            .retires(&context.desired.cluster, &pool.metadata.name);
    Ok(match (&stage, unready(context, survey, updates)) {
        // Consent from a flag would be gone by the next run, so that much is recorded now.
        (Stage::Patch(_), Some(_)) if !consent_is_kept => Stage::Patch(json!({})),
        (Stage::Patch(_), Some(reason)) => Stage::Wait(format!(
            "it retires once its pods have somewhere to go: {reason}"
        )),
        _ => stage,
    })
}

/// A claim made between our read and the delete would be lost with the pool, so it is stopped from
/// launching first. A static pool may limit nothing but nodes; older releases ignore that limit on
/// the others.
fn fence_or_delete(pool: &LiveObject) -> Stage {
    let spec = PoolSpec(&pool.spec);
    let resource = spec.replicas().map_or("cpu", |_| "nodes");
    let fenced = spec.replicas() == Some(0) || spec.limits().get(resource) == Some(&Quantity::ZERO);
    if fenced && is_retiring(pool) {
        Stage::Delete
    } else {
        Stage::Patch(json!({"limits": {resource: "0"}}))
    }
}

/// Why the rest of Git is not yet in place and Ready.
fn unready(context: Context<'_>, survey: &Survey, updates: &[Change]) -> Option<String> {
    let coming = updates
        .iter()
        .filter(|change| change.next.goes_ahead())
        .map(|change| &change.id);
    let in_git = survey
        .objects
        .values()
        .filter(|standing| standing.is_in_git());
    let not_ready = in_git
        .filter(|standing| standing.id.role() != Some(Role::Overlay))
        .filter(|standing| !standing.live.as_deref().is_some_and(is_ready))
        .map(|standing| &standing.id);
    let all: BTreeSet<_> = coming.chain(not_ready).collect();
    let verb = if all.len() == 1 { "is" } else { "are" };
    let not_ready = (!all.is_empty()).then(|| format!("{} {verb} not Ready yet", list(all, 3)));
    let in_git = |pool: &&LiveObject| context.desired.rendered.objects.contains_key(&pool.id());
    // A static pool reads Ready whether or not it has its nodes.
    let short = |pool: &LiveObject| {
        let replicas = PoolSpec(&pool.spec).replicas()?;
        let claims = context
            .observed
            .running_claims_of(&pool.metadata.name)
            .ok()?;
        let nodes = claims
            .filter(|claim| claim.status.conditions.is_true("Initialized"))
            .count();
        (nodes < replicas).then(|| {
            format!(
                "{} has {nodes} of its {}",
                pool.id(),
                count(replicas, "node")
            )
        })
    };
    not_ready.or_else(|| context.observed.pools().filter(in_git).find_map(short))
}

fn is_ready(live: &LiveObject) -> bool {
    let ready = live.condition("Ready");
    ready.is_some_and(|ready| ready.status == ConditionStatus::True)
}

/// The zero limit sends each replacement to another pool.
fn drain(context: Context<'_>, pool: &LiveObject, claims: &[&Claim], pace: &Pace<'_>) -> Stage {
    let fenced = PoolSpec(&pool.spec).limits().get("cpu") == Some(&Quantity::ZERO);
    if !(fenced && is_emptying(pool)) {
        let annotations = json!({RETIRING: "true"});
        return Stage::Patch(
            json!({"limits": {"cpu": "0"}, "template": {"metadata": {"annotations": annotations}}}),
        );
    }
    let takes_pods = |other: &LiveObject| {
        let ready = other.status.conditions.is_true("Ready");
        ready && !is_retiring(other) && PoolSpec(&other.spec).replicas().is_none()
    };
    let mut causes = pace.blockers(claims);
    if !context.observed.pools().any(takes_pods) {
        causes.push("no other pool is Ready to launch nodes for its pods".into());
    }
    if !claims
        .iter()
        .any(|claim| claim.is_drifted() || claim.is_deleting())
    {
        causes.push("Karpenter has not marked its nodes yet".into());
    }
    waiting(claims, causes, pace)
}

/// Karpenter removes a static pool's surplus at once, so `replicas` falls by no more than the
/// budget allows, and only when the last step is complete.
fn step_down(
    context: Context<'_>,
    pool: &LiveObject,
    replicas: usize,
    claims: &[&Claim],
    pace: &Pace<'_>,
) -> Stage {
    let running = claims.iter().filter(|claim| claim.is_running()).count();
    let may_launch = replicas > running || claims.iter().any(|claim| !claim.is_launched());
    if let Some(cap) = cap(pool, claims).filter(|_| may_launch || !is_emptying(pool)) {
        return Stage::Patch(cap);
    }
    let cause = if let Some(unlaunched) = unlaunched(claims) {
        unlaunched
    } else if running > replicas || running < claims.len() {
        "the last step has yet to finish draining".into()
    } else if context.observed.nodes.is_err() {
        "its Nodes cannot be read, so its budget cannot be counted".into()
    } else if let Some(protected) = pace.protected_nodes(claims) {
        // Karpenter would remove a surplus node whatever its annotation.
        protected
    } else if context.observed.pools().all(is_retiring) {
        "no other pool could take its pods; if none need, set `replicas: 0` in Git first".into()
    } else if pace.free() > 0 {
        return Stage::Patch(json!({"replicas": running.saturating_sub(pace.free())}));
    } else {
        "the budget allows no further node to go".into()
    };
    waiting(claims, vec![cause], pace)
}

/// The patch that limits a static pool to the nodes that it really has, unless it is so limited.
pub fn cap(pool: &LiveObject, claims: &[&Claim]) -> Option<Value> {
    let running = claims.iter().filter(|claim| claim.is_running()).count();
    let limit = PoolSpec(&pool.spec).limits().get("nodes").copied();
    (limit.is_none_or(|limit| limit > Quantity::units(running)))
        .then(|| json!({"limits": {"nodes": running.to_string()}}))
}

/// Karpenter counts even dying claims towards a surplus, and makes up the number with real nodes.
pub fn unlaunched(claims: &[&Claim]) -> Option<String> {
    let unlaunched = claims.iter().filter(|claim| !claim.is_launched()).count();
    (unlaunched > 0).then(|| {
        format!(
            "{} must go first, or Karpenter would remove real nodes instead",
            count(unlaunched, "unlaunched claim")
        )
    })
}

fn waiting(claims: &[&Claim], causes: Vec<String>, pace: &Pace<'_>) -> Stage {
    let left = format!("it is retiring, with {} left", count(claims.len(), "node"));
    let moving = claims.iter().any(|claim| is_going(claim));
    let detail = match (causes.is_empty(), moving) {
        (false, _) => causes.join("; "),
        (true, true) => pace.describe(),
        (true, false) => {
            "none is draining: if that lasts, a PodDisruptionBudget holds its pods or no other pool fits them".into()
        }
    };
    Stage::Wait(format!("{left}: {detail}"))
}
