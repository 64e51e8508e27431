//! Creating, updating and adopting the objects that are in Git.

use std::collections::BTreeSet;

use serde_json::Value;

use super::admission::Stored;
use super::content::Content;
use super::marks::{Admitted, Marks};
use super::widening::widenings;
use super::{
    Action, Admission, Change, Context, DryRun, Field, Forecast, Hold, HoldKind, Next, Phase,
    Standing, Write, heal, request, retire,
};
use crate::model::cluster::{ApiKind, Request};
use crate::model::code::Code;
use crate::model::humanize::list;
use crate::model::intervention::{Goal, Interventions};
use crate::model::karpenter::{Effect, FieldPath, LiveObject, PoolSpec, is_old_version};
use crate::model::owner;
use crate::repo::fleet::Mode;

/// `None` if the object is not in Git, or needs no write. Where a dry run shows what the server
/// would store, that becomes the standing's `spec_after`.
pub fn plan(context: Context<'_>, standing: &mut Standing) -> Option<Change> {
    let wanted = standing.wanted.as_ref()?;
    let action = match &standing.live {
        None => Action::Create,
        Some(live) if live.is_deleting() => Action::Create,
        Some(_) if standing.marks != Marks::Ours => Action::Adopt,
        Some(live) if standing.fields.is_empty() && has_current_marks(standing, live) => {
            return None;
        }
        Some(_) => Action::Update,
    };
    // An emergency command's objects are only copies of live ones.
    if context.desired.emergency.is_some() && action != Action::Update {
        return None;
    }
    let api = match writable(context, standing) {
        Ok(api) => api,
        Err(stop) => return change(context, standing, action, *stop),
    };
    let (admission, stored) = admission(context, standing, &api, wanted);
    let request = |added: &Admitted| request::apply(context.desired, &api, standing, wanted, added);
    let Some(stored) = stored else {
        let next = next(context, standing, &api, request(&Admitted::default()));
        return change(context, standing, action, next).map(|it| Change { admission, ..it });
    };
    let live = standing
        .live
        .as_deref()
        .filter(|_| action == Action::Update);
    let planned = match live {
        Some(live) if has_current_marks(standing, live) && stored.only_repeats_admission(live) => {
            standing.spec_after = Some(live.spec.clone());
            overruled(standing, &stored)
        }
        _ => {
            let next = next(context, &stored.standing, &api, request(&stored.added));
            standing.spec_after.clone_from(&stored.standing.spec_after);
            change(context, &stored.standing, action, next)
        }
    };
    let admission = Admission {
        mutations: stored.mutations,
        ..admission
    };
    planned.map(|it| Change { admission, ..it })
}

fn has_current_marks(standing: &Standing, live: &LiveObject) -> bool {
    standing.recorded && standing.lasting.are(&Interventions::on(live))
}

fn change(context: Context<'_>, standing: &Standing, action: Action, next: Next) -> Option<Change> {
    let after = standing.spec_after()?;
    let before = (standing.live.as_ref()).map_or(&Value::Null, |live| &live.spec);
    let class = PoolSpec(after).class();
    let class = class.and_then(|id| context.observed.get(&id));
    let subnets = class.iter().flat_map(|class| &class.status.subnets);
    let zones = subnets.map(|subnet| subnet.zone.as_str()).collect();
    // A pool that can launch nothing replaces nothing, even if the change were written.
    let cannot_launch = (context.findings.iter())
        .any(|finding| finding.code == Code::Unsatisfiable && finding.stops(&standing.id));
    Some(Change {
        fields: standing.fields.clone(),
        forecast: match cannot_launch {
            true => Ok(Forecast::default()),
            false => Forecast::of_spec(context.observed, &standing.id, after, context.catalog()),
        },
        widenings: widenings(&standing.fields, [before, after], &zones),
        ..Change::new(standing.id.clone(), action, next)
    })
}

/// The write's dry run, and what its reply shows if there is one.
fn admission(
    context: Context<'_>,
    standing: &Standing,
    api: &ApiKind,
    wanted: &Content,
) -> (Admission, Option<Stored>) {
    let is_deleting = standing.live.as_ref().is_some_and(|it| it.is_deleting());
    if context.desired.cluster.mode == Mode::Observe || is_deleting {
        return (Admission::default(), None);
    }
    let request = request::apply(context.desired, api, standing, wanted, &Admitted::default());
    let dry_run = DryRun::of(standing, api.clone(), request);
    let reply = context.replies.get(&dry_run.key);
    let stored = reply.and_then(|reply| reply.stored.as_ref().ok()?.as_deref());
    let stored = stored.and_then(|stored| Stored::of(standing, stored, context.observed));
    let admission = Admission {
        dry_run: Some(dry_run),
        mutations: Vec::new(),
        warnings: reply.map_or_else(Vec::new, |reply| reply.warnings.clone()),
        error: reply.and_then(|reply| Some(reply.stored.as_ref().err()?.to_string())),
    };
    (admission, stored)
}

/// The failure of an object that no write can bring to Git. `None` if admission only adds to it.
fn overruled(standing: &Standing, stored: &Stored) -> Option<Change> {
    let unstable = stored.standing.fields.iter().map(|field| &field.path);
    let paths: BTreeSet<&FieldPath> = stored.overridden.iter().chain(unstable).collect();
    let field = |field: &Field| Field {
        // Git's value has not landed, which stops whatever depends on it.
        changed_in_git: stored.overridden.iter().any(|it| it.overlaps(&field.path)),
        effect: Effect::ReplacesNone,
        ..field.clone()
    };
    let reason = format!(
        "a mutating webhook or policy overrides {}; give Git the stored value, or list the field \
         under `drift.ignore`",
        list(&paths, 3)
    );
    (!paths.is_empty()).then(|| Change {
        fields: standing.fields.iter().map(field).collect(),
        ..Change::new(standing.id.clone(), Action::Update, Next::Failed(reason))
    })
}

/// Where to write the object, or what stops it whatever the server would say.
fn writable(context: Context<'_>, standing: &Standing) -> Result<ApiKind, Box<Next>> {
    let mut findings = context.findings.iter();
    match findings.find(|finding| finding.stops(&standing.id)) {
        Some(error) => Err(Next::Invalid(error.code).into()),
        None => endpoint(context, standing).map_err(|reason| Next::Failed(reason).into()),
    }
}

fn next(context: Context<'_>, standing: &Standing, api: &ApiKind, request: Request) -> Next {
    let live = standing.live.as_deref();
    if live.is_some_and(LiveObject::is_deleting) {
        return Next::Waiting("it is being deleted, and is created again once it has gone".into());
    }
    let holds = live.into_iter().flat_map(|live| {
        let takeover = match standing.marks {
            Marks::None => adoption_hold(live, &standing.fields),
            _ => heal::overwrite_hold(context, standing),
        };
        [Hold::paused(live, context.now), takeover]
    });
    if let Some(stop) = context.stop(&standing.id, holds) {
        return stop;
    }
    let replicas = |spec| PoolSpec(spec).replicas();
    let shrinking = live.zip(standing.spec_after());
    let shrinking = shrinking.filter(|(live, after)| replicas(after) < replicas(&live.spec));
    if let Some(first) = shrinking.and_then(|(pool, _)| before_shrinking(context, pool, api)) {
        return first;
    }
    Next::Write(Write {
        phase: if standing.id.is_pool() {
            Phase::Pools
        } else {
            Phase::Classes
        },
        request,
        api: api.clone(),
        rests_on_claims: shrinking.is_some(),
    })
}

/// What must happen before `replicas` may fall: while the pool has unlaunched claims, Karpenter
/// would remove real nodes in their place.
fn before_shrinking(context: Context<'_>, pool: &LiveObject, api: &ApiKind) -> Option<Next> {
    let claims: Vec<_> = match context.observed.claims_of(&pool.metadata.name) {
        Ok(claims) => claims.collect(),
        Err(unknown) => {
            return Some(Next::Failed(format!(
                "cannot tell whether `replicas` can safely fall: {unknown}"
            )));
        }
    };
    let reason = retire::unlaunched(&claims)?;
    Some(match retire::cap(pool, &claims) {
        Some(cap) => Next::Write(Write {
            phase: Phase::Stages,
            api: api.clone(),
            request: request::stage(pool, Goal::Shrink, &cap, context.now),
            rests_on_claims: true,
        }),
        None => Next::Waiting(format!("`limits.nodes` is capped for now: {reason}")),
    })
}

/// Where to write the object, or why this cluster cannot take it.
fn endpoint(context: Context<'_>, standing: &Standing) -> Result<ApiKind, String> {
    let kind = &standing.id.kind;
    let manifest = context.desired.rendered.objects.get(&standing.id);
    let api_version = manifest.map_or("", |manifest| &manifest.api_version);
    if is_old_version(api_version) {
        return Err(format!("{api_version} is never written: move it to v1"));
    }
    if context.observed.is_old() {
        return Err(
            "the cluster serves only v1beta1, which is never written: upgrade its Karpenter".into(),
        );
    }
    let not_served = || format!("the cluster does not serve {kind} in {api_version}");
    let view = context.observed.kinds.get(kind).ok_or_else(not_served)?;
    let (_, version) = api_version.split_once('/').ok_or_else(not_served)?;
    if view
        .crd
        .as_ref()
        .is_ok_and(|crd| crd.schema(version).is_none())
    {
        return Err(not_served());
    }
    Ok(ApiKind {
        version: version.into(),
        ..view.api.clone()
    })
}

fn adoption_hold(live: &LiveObject, fields: &[Field]) -> Option<Hold> {
    let differs = fields.iter().any(|field| field.path.is_within("spec"));
    let reason = match (owner::hand_over(live), differs) {
        (Some((owner, steps)), true) => {
            format!("{owner} manages it, and its spec differs from Git. {steps}")
        }
        (Some((owner, steps)), false) => format!("{owner} manages it. {steps}"),
        (None, true) => "it is not ours, and its spec differs from Git".into(),
        (None, false) => return None,
    };
    Some(HoldKind::Adopt.because(reason))
}
