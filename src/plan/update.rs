//! Creating, updating and adopting the objects that are in Git.

use serde_json::Value;

use super::content::Content;
use super::marks::Marks;
use super::owner;
use super::widening::widenings;
use super::{
    Action, Change, Context, Field, Hold, HoldKind, Next, Phase, Standing, Write, request,
};
use super::{Forecast, heal, retire};
use crate::cluster::ApiKind;
use crate::intervention::{Goal, Interventions};
use crate::karpenter::{LiveObject, PoolSpec, is_old_version};

/// `None` if the object is not in Git, or needs no write.
pub fn plan(context: Context<'_>, standing: &Standing) -> Option<Change> {
    let wanted = standing.wanted.as_ref()?;
    let action = match &standing.live {
        None => Action::Create,
        Some(live) if live.is_deleting() => Action::Create,
        Some(_) if standing.marks != Marks::Ours => Action::Adopt,
        Some(live) if is_settled(standing, live) => return None,
        Some(_) => Action::Update,
    };
    let after = standing.spec_after.as_ref()?;
    let before = (standing.live.as_ref()).map_or(&Value::Null, |live| &live.spec);
    let class = PoolSpec(after)
        .class()
        .and_then(|id| context.observed.get(&id));
    let subnets = class.iter().flat_map(|class| &class.status.subnets);
    let zones = subnets.map(|subnet| subnet.zone.as_str()).collect();
    Some(Change {
        fields: standing.fields.clone(),
        forecast: Forecast::of_spec(context.observed, &standing.id, after),
        widenings: widenings(&standing.fields, [before, after], &zones),
        ..Change::new(standing.id.clone(), action, next(context, standing, wanted))
    })
}

fn is_settled(standing: &Standing, live: &LiveObject) -> bool {
    standing.fields.is_empty()
        && standing.recorded
        && standing.lasting.are(&Interventions::on(live))
}

fn next(context: Context<'_>, standing: &Standing, wanted: &Content) -> Next {
    if let Some(error) = context
        .findings
        .iter()
        .find(|finding| finding.stops(&standing.id))
    {
        return Next::Invalid(error.code);
    }
    let api = match endpoint(context, standing) {
        Ok(api) => api,
        Err(reason) => return Next::Failed(reason),
    };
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
    let shrinking = live.zip(standing.spec_after.as_ref());
    let shrinking = shrinking.filter(|(live, after)| replicas(after) < replicas(&live.spec));
    if let Some(first) = shrinking.and_then(|(pool, _)| before_shrinking(context, pool, &api)) {
        return first;
    }
    Next::Write(Write {
        phase: if standing.id.is_pool() {
            Phase::Pools
        } else {
            Phase::Classes
        },
        request: match live {
            Some(live) => request::update(context.desired, standing, live, wanted),
            None => request::create(context.desired, &api, &standing.id.name, wanted),
        },
        api,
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
