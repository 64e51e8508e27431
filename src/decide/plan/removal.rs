//! Removing what has left Git. Deleting a pool drains all its nodes at once, so nothing here acts
//! on a partial view.

use super::marks::{FLEET_LABEL, Marks, REVISION};
use super::retire::{self, Stage};
use super::{
    Action, Change, Context, Desired, Forecast, Hold, HoldKind, Next, Phase, State, Survey, Write,
    rename, request, uncapped,
};
use crate::model::cluster::{Knowledge, Request};
use crate::model::humanize::count;
use crate::model::intervention::is_retiring;
use crate::model::intervention::{Goal, Interventions};
use crate::model::karpenter::{LiveObject, ObjectId, PoolSpec};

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
        let next = stop(context, pool, not_landed)
            .map_or_else(|| next_stage(context, survey, updates, pool), Ok);
        changes.push(Change {
            forecast: Forecast::of_retirement(
                context.observed,
                &pool.metadata.name,
                retire::is_emptying(pool),
            ),
            renamed_to: successor(context.desired, survey, pool),
            ..deletion(pool, next)
        });
    }
    uncapped::hold_all(context, survey, &mut changes);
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
        (ours && !standing.is_in_git() && !live.is_deleting()).then_some(live)
    })
}

fn is_stopped(next: &Next) -> bool {
    matches!(next, Next::Held(_) | Next::Failed(_))
}

fn deletion(live: &LiveObject, next: Knowledge<Next>) -> Change {
    let unknown = |cause| Next::Failed(format!("cannot tell whether it is in use: {cause}"));
    Change::new(live.id(), Action::Delete, next.unwrap_or_else(unknown))
}

/// The consent that deleting an object needs, and that Git does not give.
pub fn consent_holds(desired: &Desired, id: &ObjectId) -> impl Iterator<Item = Hold> + use<> {
    let empty = desired.rendered.objects.is_empty();
    let unlisted = id.is_pool() && !desired.fleet.retires(&desired.cluster, &id.name);
    let holds = [
        empty.then(|| HoldKind::Empty.because("Git renders nothing at all for this cluster")),
        unlisted.then(|| HoldKind::Retire.because("it is no longer in Git")),
    ];
    holds.into_iter().flatten()
}

fn stop(context: Context<'_>, live: &LiveObject, not_landed: Option<&ObjectId>) -> Option<Next> {
    let id = live.id();
    let consent = consent_holds(context.desired, &id).filter(|_| !is_retiring(live));
    let holds = [Hold::paused(live, context.now)]
        .into_iter()
        .chain(consent.map(Some));
    let stop = context.stop(&id, holds);
    stop.or_else(|| not_landed.cloned().map(Next::Blocked))
}

fn successor(desired: &Desired, survey: &Survey, pool: &LiveObject) -> Option<ObjectId> {
    let pools = survey.objects.values().filter(|other| other.id.is_pool());
    let pools = pools.filter_map(|other| {
        let revision = |live: &LiveObject| {
            live.metadata.annotations.get(REVISION) == Some(&desired.revision.id)
        };
        let is_new = other.state == State::Missing;
        let came_with_this_commit = is_new || other.live.as_deref().is_some_and(revision);
        came_with_this_commit.then_some((&other.id, other.spec_after()?, is_new))
    });
    rename::successor(&Interventions::on(pool).beneath(pool).into(), pools)
}

fn next_stage(
    context: Context<'_>,
    survey: &Survey,
    updates: &[Change],
    pool: &LiveObject,
) -> Knowledge<Next> {
    Ok(match retire::next_stage(context, survey, updates, pool)? {
        Stage::Patch(patch) => {
            let request = request::stage(pool, Goal::Retire, &patch, context.now);
            write(context, pool, Phase::Stages, request)
        }
        Stage::Wait(reason) => Next::Waiting(reason),
        Stage::Delete => write(context, pool, Phase::DeletePools, request::delete(pool)),
    })
}

fn remove_unused<'a>(
    context: Context<'_>,
    live: &LiveObject,
    planned: impl Iterator<Item = &'a Change> + Clone,
) -> Knowledge<Next> {
    let id = live.id();
    let uses_it = |spec: &serde_json::Value| PoolSpec(spec).class().as_ref() == Some(&id);
    let in_git = context.desired.rendered.objects.values();
    if let Some(pool) = in_git.into_iter().find(|pool| uses_it(&pool.spec())) {
        return Ok(Next::Waiting(format!("{} still names it in Git", pool.id)));
    }
    let mut later = false;
    for pool in context
        .observed
        .pools_using(&id)?
        .into_iter()
        .map(LiveObject::id)
    {
        let mut planned = planned.clone();
        if !planned.any(|change| change.id == pool && change.next.goes_ahead()) {
            return Ok(Next::Waiting(format!("{pool} still uses it")));
        }
        later = true;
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
            rests_on_claims: true,
        }),
        None => Next::Failed(format!("the cluster no longer serves {}", live.kind)),
    }
}
