//! Creating, updating and adopting the objects that are in Git.

use super::content::Content;
use super::marks::{INTERVENTION, Marks};
use super::owner::Tool;
use super::{
    Action, Change, Context, Field, Hold, HoldKind, Next, Phase, Standing, Write, request,
};
use crate::cluster::ApiKind;
use crate::fleet::Heal;
use crate::karpenter::{LiveObject, is_old_version};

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
    Some(Change {
        id: standing.id.clone(),
        action,
        fields: standing.fields.clone(),
        next: next(context, standing, wanted),
    })
}

fn is_settled(standing: &Standing, live: &LiveObject) -> bool {
    let retiring = live.metadata.annotations.contains_key(INTERVENTION);
    standing.fields.is_empty() && standing.recorded && !retiring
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
            _ => overwrite_hold(context.desired.fleet.drift.heal, &standing.fields),
        };
        [Hold::paused(live, context.now), takeover]
    });
    context.stop(&standing.id, holds).unwrap_or_else(|| {
        let request = match live {
            Some(live) => request::update(context.desired, standing, live, wanted),
            None => request::create(context.desired, &api, &standing.id.name, wanted),
        };
        let phase = if standing.id.is_pool() {
            Phase::Pools
        } else {
            Phase::Classes
        };
        Next::Write(Write {
            phase,
            api,
            request,
        })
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
    let reason = match (Tool::owning(live), differs) {
        (Some(tool), true) => format!("{} manages it, and its spec differs from Git", tool.name),
        (Some(tool), false) => format!("{} manages it", tool.name),
        (None, true) => "it is not ours, and its spec differs from Git".into(),
        (None, false) => return None,
    };
    Some(HoldKind::Adopt.because(reason))
}

fn overwrite_hold(heal: Heal, fields: &[Field]) -> Option<Hold> {
    let heals = |field: &Field| match heal {
        Heal::Never => false,
        Heal::Safe => field.path.is_within("metadata"),
        Heal::Always => true,
    };
    let mut kept = fields.iter().filter(|field| field.drifted && !heals(field));
    let first = &kept.next()?.path;
    let reason = match kept.count() {
        0 => format!("{first} was changed in the cluster"),
        more => format!("{first} and {more} more were changed in the cluster"),
    };
    Some(HoldKind::Overwrite.because(reason))
}
