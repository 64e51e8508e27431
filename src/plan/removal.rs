//! Removing what has left Git. Deleting a pool drains all its nodes at once, so nothing here acts
//! on a partial view.

use serde_json::json;

use super::intervention::{Intervention, Kind};
use super::marks::{FLEET_LABEL, Marks};
use super::{Action, Change, Context, Hold, HoldKind, Next, Phase, Survey, Write, request};
use crate::cluster::{Knowledge, Request};
use crate::karpenter::{GroupKind, LiveObject, ObjectId, PoolSpec, Quantity};
use crate::words::count;

/// The deletes of one cluster, pools first. `not_landed` is an object whose change in Git is
/// stopped: it may be the successor of what would be deleted.
pub fn plan(
    context: Context<'_>,
    survey: &Survey,
    updates: &[Change],
    not_landed: Option<&ObjectId>,
) -> Vec<Change> {
    let (pools, others): (Vec<_>, Vec<_>) =
        leaving(context, survey).partition(|live| live.id().is_pool());
    let mut changes = Vec::new();
    for pool in pools {
        let next = stop(context, pool, not_landed).map_or_else(|| retire(context, pool), Ok);
        changes.push(deletion(pool, next));
    }
    // A pool that left Git without consent suggests a lost file, and these may be lost with it.
    let unwanted = changes.iter().find(|change| is_stopped(&change.next));
    let not_landed = not_landed.or(unwanted.map(|change| &change.id)).cloned();
    for other in others {
        let planned = updates.iter().chain(&changes);
        let next = stop(context, other, not_landed.as_ref())
            .map_or_else(|| remove_unused(context, other, planned), Ok);
        changes.push(deletion(other, next));
    }
    changes
}

fn leaving<'a>(context: Context<'a>, survey: &'a Survey) -> impl Iterator<Item = &'a LiveObject> {
    let renamed = context.allowed.contains(&HoldKind::Identity);
    survey.objects.values().filter_map(move |standing| {
        let live = standing.live.as_deref()?;
        let ours = match standing.marks {
            Marks::Ours => true,
            Marks::OtherCluster(_) => renamed && live.metadata.labels.contains_key(FLEET_LABEL),
            Marks::None | Marks::OtherFleet(_) => false,
        };
        (ours && standing.wanted.is_none() && !live.is_deleting()).then_some(live)
    })
}

fn is_stopped(next: &Next) -> bool {
    matches!(next, Next::Held(_) | Next::Failed(_))
}

fn deletion(live: &LiveObject, next: Knowledge<Next>) -> Change {
    let unknown = |cause| Next::Failed(format!("cannot tell whether it is in use: {cause}"));
    Change {
        id: live.id(),
        action: Action::Delete,
        fields: Vec::new(),
        next: next.unwrap_or_else(unknown),
    }
}

fn stop(context: Context<'_>, live: &LiveObject, not_landed: Option<&ObjectId>) -> Option<Next> {
    let (desired, id) = (context.desired, live.id());
    let consented =
        desired.fleet.retires(&desired.cluster, &id.name) || Intervention::on(live).is_some();
    let holds = [
        Hold::paused(live, context.now),
        (desired.rendered.objects.is_empty())
            .then(|| HoldKind::Empty.because("Git renders nothing at all for this cluster")),
        (id.is_pool() && !consented).then(|| HoldKind::Retire.because("it is no longer in Git")),
    ];
    let stop = context.stop(&id, holds);
    stop.or_else(|| not_landed.cloned().map(Next::Blocked))
}

/// Fences a pool before deleting it, or a claim made in between would be lost with it.
fn retire(context: Context<'_>, pool: &LiveObject) -> Knowledge<Next> {
    let claims = context.observed.claims_of(&pool.metadata.name)?;
    // A limit removes no node. A static pool may limit nothing but nodes, and older releases ignore
    // that limit on the others.
    let spec = PoolSpec(&pool.spec);
    let resource = spec.replicas().map_or("cpu", |_| "nodes");
    let fenced =
        Intervention::on(pool).is_some() && spec.limits().get(resource) == Some(&Quantity::ZERO);
    Ok(match claims.count() {
        0 if fenced => write(context, pool, Phase::DeletePools, request::delete(pool)),
        0 => {
            let fence = json!({"limits": {resource: "0"}});
            let request = request::intervene(pool, Kind::Retire, &fence, context.now);
            write(context, pool, Phase::Fence, request)
        }
        claims => Next::Waiting(format!(
            "it has {}, which a delete would drain all at once",
            count(claims, "NodeClaim")
        )),
    })
}

fn remove_unused<'a>(
    context: Context<'_>,
    live: &LiveObject,
    planned: impl Iterator<Item = &'a Change> + Clone,
) -> Knowledge<Next> {
    let id = live.id();
    let uses_it = |spec| PoolSpec(spec).class().as_ref() == Some(&id);
    let in_git = context.desired.rendered.objects.values();
    if let Some(pool) = in_git.into_iter().find(|pool| uses_it(&pool.spec)) {
        return Ok(Next::Waiting(format!("{} still names it in Git", pool.id)));
    }
    let mut later = false;
    if let Some(view) = context.observed.kinds.get(&GroupKind::pool()) {
        let pools = view.objects.as_ref().map_err(Clone::clone)?.values();
        for pool in pools
            .filter(|pool| uses_it(&pool.spec))
            .map(|pool| pool.id())
        {
            let mut planned = planned.clone();
            if !planned.any(|change| change.id == pool && change.next.goes_ahead()) {
                return Ok(Next::Waiting(format!("{pool} still uses it")));
            }
            later = true;
        }
    }
    let claims = context.observed.claims.as_ref().map_err(Clone::clone)?;
    let claims = claims.values();
    let claims = claims.filter(|claim| claim.spec.node_class_ref.as_ref() == Some(&id));
    Ok(match claims.count() {
        0 if later => Next::Later,
        0 => write(context, live, Phase::DeleteClasses, request::delete(live)),
        claims => Next::Waiting(format!(
            "it is still used by {}",
            count(claims, "NodeClaim")
        )),
    })
}

fn write(context: Context<'_>, live: &LiveObject, phase: Phase, request: Request) -> Next {
    match context.observed.kinds.get(&live.id().kind) {
        Some(view) => Next::Write(Write {
            phase,
            api: view.api.clone(),
            request,
        }),
        None => Next::Failed(format!("the cluster no longer serves {}", live.kind)),
    }
}
