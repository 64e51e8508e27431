//! Compares two revisions of one cluster's render, with no cluster at hand.

use std::collections::BTreeSet;

use serde_json::Value;

use super::content::Content;
use super::widening::widenings;
use super::{Action, Change, Desired, Field, Forecast, Next, removal, rename};
use crate::model::cluster::{Unknown, UnknownKind};
use crate::model::karpenter::{
    Difference, Effect, ObjectId, PoolSpec, Schema, SpecChange, differences,
};
use crate::repo::validate::Finding;
use crate::repo::validate::schema::{ClusterSchemas, Lookup};

/// The changes from `base` to `head`, for a cluster that is as `base` has it. There is no `base`
/// for a cluster that is new.
pub fn between(
    base: Option<&Desired>,
    head: &Desired,
    schemas: &ClusterSchemas<'_>,
    findings: &[Finding],
) -> Vec<Change> {
    let object = |side: &Desired, id: &ObjectId| {
        let manifest = side.rendered.objects.get(id)?;
        let crd = match schemas.for_manifest(manifest) {
            Lookup::Crd(crd) => Some(crd),
            Lookup::NotServed | Lookup::Unavailable => None,
        };
        let schema = crd
            .as_ref()
            .and_then(|crd| crd.schema(manifest.api_version.rsplit('/').next()?));
        Some(Content::of_manifest(manifest).to_object(schema.unwrap_or(&Schema::default())))
    };
    let sides = base.into_iter().chain([head]);
    let ids: BTreeSet<_> = sides
        .flat_map(|side| side.rendered.objects.keys())
        .collect();
    let objects: Vec<_> = (ids.into_iter())
        .map(|id| (id, base.and_then(|base| object(base, id)), object(head, id)))
        .collect();

    let successor = |old: &Value| {
        let pools = objects
            .iter()
            .filter(|(id, before, _)| id.is_pool() && before.is_none());
        let pools = pools.filter_map(|(id, _, after)| Some((*id, &after.as_ref()?["spec"], true)));
        rename::successor(&old["spec"], pools)
    };
    let change =
        |(id, before, after): &(&ObjectId, Option<Value>, Option<Value>)| match (before, after) {
            (Some(before), Some(after)) => update(head, id, before, after),
            (Some(before), None) if id.is_pool() => Some(Change {
                renamed_to: successor(before),
                ..deletion(head, id)
            }),
            (Some(_), None) => Some(deletion(head, id)),
            (None, _) => Some(planned(id, Action::Create, false)),
        };
    let judged = |mut change: Change| {
        let error = findings.iter().find(|finding| finding.stops(&change.id));
        if let Some(error) = error.filter(|_| change.action != Action::Delete) {
            change.next = Next::Invalid(error.code);
        }
        change
    };
    objects.iter().filter_map(change).map(judged).collect()
}

pub(super) fn planned(id: &ObjectId, action: Action, may_disrupt: bool) -> Change {
    let uncounted = Unknown::new(UnknownKind::OutOfScope, "no cluster was read");
    Change {
        forecast: if may_disrupt {
            Err(uncounted)
        } else {
            Ok(Forecast::default())
        },
        ..Change::new(id.clone(), action, Next::Later)
    }
}

fn update(head: &Desired, id: &ObjectId, before: &Value, after: &Value) -> Option<Change> {
    let change = SpecChange {
        kind: &id.kind,
        before: &before["spec"],
        after: &after["spec"],
        hash_version: None,
    };
    let ignored = head.fleet.ignored_paths(&head.cluster, id);
    let field = |difference: Difference| Field {
        effect: change.effect(&difference.path),
        path: difference.path,
        desired: difference.after,
        live: difference.before,
        drifted: false,
        changed_in_git: true,
        manager: None,
        time: None,
    };
    let mut fields: Vec<_> = differences(before, after).into_iter().map(field).collect();
    fields.retain(|field| !ignored.iter().any(|path| field.path.starts_with(path)));
    let shrinks = PoolSpec(change.after).replicas() < PoolSpec(change.before).replicas();
    let may_disrupt = shrinks
        || fields
            .iter()
            .any(|field| field.effect != Effect::ReplacesNone);
    (!fields.is_empty()).then(|| Change {
        widenings: widenings(&fields, [change.before, change.after], &BTreeSet::new()),
        fields,
        ..planned(id, Action::Update, may_disrupt)
    })
}

fn deletion(head: &Desired, id: &ObjectId) -> Change {
    let holds: Vec<_> = removal::consent_holds(head, id).collect();
    Change {
        next: if holds.is_empty() {
            Next::Later
        } else {
            Next::Held(holds)
        },
        ..planned(id, Action::Delete, id.is_pool())
    }
}
