//! The requests that carry out a change.
//!
//! An update replaces the whole spec in one JSON patch. Server-side apply, even forced, would leave
//! a taint that someone added. Every request names the version of the object that it was planned
//! on, so that an edit made since is never lost.

use jiff::Timestamp;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, ReplaceOperation};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::content::Content;
use super::marks::{
    ADMITTED, APPLIED, Admitted, Applied, CLUSTER, FLEET_LABEL, Marks, REVISION, REVISION_TIME,
    ROLLED_BACK, last_revision,
};
use super::{Desired, Field, Standing};
use crate::model::audit::{self, LoggedField, LoggedWrite, Operation, SyncRun};
use crate::model::cluster::{ApiKind, Request};
use crate::model::humanize::shorten;
use crate::model::intervention::{self, Goal, Interventions, Stages, merged, patch_between};
use crate::model::karpenter::digest_user_data;
use crate::model::karpenter::{Difference, FieldPath, LiveObject, Schema, StringMap, differences};
use crate::model::owner;

/// The log of writes is an annotation, which every watch carries.
const MAX_LOGGED_FIELDS: usize = 5;
const MAX_LOGGED_VALUE: usize = 120;

/// Creates or updates an object of Git. `added` is what admission is known to add to this write.
pub fn apply(
    desired: &Desired,
    api: &ApiKind,
    standing: &Standing,
    wanted: &Content,
    added: &Admitted,
) -> Request {
    let live = standing.live.as_deref();
    let mut annotations = live.map_or_else(StringMap::new, |it| it.metadata.annotations.clone());
    annotations.extend(logged(desired, standing).map(|it| (audit::MARK.into(), it.added_to(live))));
    if let Some(live) = live.filter(|_| desired.emergency.is_some()) {
        return replace_interventions(live, standing.lasting.clone(), annotations);
    }
    record(&standing.lasting, &mut annotations);
    match added.is_empty() {
        true => annotations.remove(ADMITTED),
        false => annotations.insert(ADMITTED.into(), json!(added).to_string()),
    };
    match live {
        Some(live) => update(desired, standing, live, wanted, annotations),
        None => create(desired, api, standing, wanted, annotations),
    }
}

/// `None` for a hub's own write.
fn logged(desired: &Desired, standing: &Standing) -> Option<LoggedWrite> {
    let (act, operation) = match &desired.emergency {
        Some(edits) => edits.get(&standing.id)?.logged(),
        None => {
            let SyncRun { act, bypasses } = desired.sync_run.clone()?;
            let (revision, created) = (desired.revision.id.clone(), standing.live.is_none());
            let replaced = standing.live.as_deref().and_then(last_revision);
            (
                act,
                Operation::Sync {
                    revision,
                    created,
                    replaced: replaced
                        .filter(|_| desired.rejected.is_none())
                        .map(Into::into),
                    bypasses,
                },
            )
        }
    };
    let field = |field: &Field| {
        let brief = |value: &Option<Value>| {
            let value = digest_user_data(&field.path, value.as_ref()?);
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), String::from);
            Some(shorten(&text, MAX_LOGGED_VALUE))
        };
        LoggedField {
            path: field.path.to_string(),
            from: brief(&field.live),
            to: brief(&field.desired),
        }
    };
    let fields = standing
        .fields
        .iter()
        .take(MAX_LOGGED_FIELDS)
        .map(field)
        .collect();
    Some(LoggedWrite {
        act,
        operation,
        fields,
    })
}

fn create(
    desired: &Desired,
    api: &ApiKind,
    standing: &Standing,
    wanted: &Content,
    mut annotations: StringMap,
) -> Request {
    let (name, mut labels) = (&standing.id.name, StringMap::new());
    set_metadata(desired, name, wanted, &mut labels, &mut annotations);
    Request::Create(json!({
        "apiVersion": format!("{}/{}", api.kind.group, api.version),
        "kind": api.kind.kind,
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": standing.lasting.lay_over(wanted.spec.clone()),
    }))
}

fn update(
    desired: &Desired,
    standing: &Standing,
    live: &LiveObject,
    wanted: &Content,
    mut annotations: StringMap,
) -> Request {
    let mut labels = live.metadata.labels.clone();
    if standing.marks != Marks::Ours {
        owner::strip_marks(live, &mut labels, &mut annotations);
    }
    // What Git once set and no longer does. An ignored key shows in no field, and so stays.
    for field in standing
        .fields
        .iter()
        .filter(|field| field.desired.is_none())
    {
        labels.retain(|key, _| field.path != FieldPath::of(&["metadata", "labels", key]));
        annotations.retain(|key, _| field.path != FieldPath::of(&["metadata", "annotations", key]));
    }
    set_metadata(
        desired,
        &standing.id.name,
        wanted,
        &mut labels,
        &mut annotations,
    );
    // Reverting a hand edit brings nothing from the newest commit.
    let reverts = standing.recorded && standing.marks == Marks::Ours;
    let before = &live.metadata.annotations;
    if let Some(last_changed) = before.get(REVISION).filter(|_| reverts) {
        set_revision(last_changed, before.get(REVISION_TIME), &mut annotations);
    }

    let spec_differs = standing
        .fields
        .iter()
        .any(|field| field.path.is_within("spec"));
    patch(
        live,
        &labels,
        &annotations,
        spec_differs.then_some(&standing.lasting.lay_over(wanted.spec.clone())),
    )
}

/// Takes the next step towards a goal, by laying a merge patch over a pool's spec.
pub fn stage(pool: &LiveObject, goal: Goal, step: &Value, now: Timestamp) -> Request {
    let mut next = Interventions::on(pool);
    let beneath = next.beneath(pool);
    let (since, earlier) =
        (next.stages).map_or((now, Map::new()), |stages| (stages.since, stages.patch));
    let patch = merged(earlier, step);
    next.stages = Some(Stages { goal, since, patch });
    lay(
        pool,
        &next.over(&beneath),
        step,
        pool.metadata.annotations.clone(),
    )
}

/// Gives a pool other interventions. A hand edit to any other field stays.
pub fn intervene(pool: &LiveObject, next: Interventions) -> Request {
    replace_interventions(pool, next, pool.metadata.annotations.clone())
}

fn replace_interventions(
    pool: &LiveObject,
    next: Interventions,
    annotations: StringMap,
) -> Request {
    let beneath = Interventions::on(pool).beneath(pool);
    let spec = pool.spec.as_object().cloned().unwrap_or_default();
    let change = patch_between(&spec, &next.lay_over(beneath.clone()));
    lay(pool, &next.over(&beneath), &change.into(), annotations)
}

fn lay(
    pool: &LiveObject,
    interventions: &Interventions,
    change: &Value,
    mut annotations: StringMap,
) -> Request {
    let spec = merged(pool.spec.as_object().cloned().unwrap_or_default(), change);
    record(interventions, &mut annotations);
    let changed = Some(&spec).filter(|spec| pool.spec.as_object() != Some(spec));
    patch(pool, &pool.metadata.labels, &annotations, changed)
}

fn record(interventions: &Interventions, annotations: &mut StringMap) {
    match interventions.is_empty() {
        true => annotations.remove(intervention::MARK),
        false => annotations.insert(intervention::MARK.into(), json!(interventions).to_string()),
    };
}

/// Sets one annotation on an object that has others.
pub fn annotate(live: &LiveObject, key: &str, value: &str) -> Request {
    let version = json!(live.metadata.resource_version);
    Request::Annotate(Patch(vec![
        set(&["metadata", "resourceVersion"], true, version),
        set(&["metadata", "annotations", key], false, json!(value)),
    ]))
}

pub fn delete(live: &LiveObject) -> Request {
    Request::Delete {
        uid: live.metadata.uid.clone(),
        resource_version: live.metadata.resource_version.clone(),
    }
}

/// The fields that the server's reply holds otherwise than we sent them, as after a mutating
/// webhook. Sending them again would change nothing.
pub fn unsaved_fields(request: &Request, reply: &LiveObject, schema: &Schema) -> Vec<Difference> {
    let strings = |pointer| StringMap::deserialize(request.sent(pointer)?).ok();
    let (Some(labels), Some(annotations)) = (
        strings("/metadata/labels"),
        strings("/metadata/annotations"),
    ) else {
        return Vec::new();
    };
    let spec = request.sent("/spec").unwrap_or(&reply.spec);
    let sent = Content {
        spec: spec.as_object().cloned().unwrap_or_default(),
        labels,
        annotations,
    };
    let saved = Content::of_live(reply, &[&sent]);
    differences(&sent.to_object(schema), &saved.to_object(schema))
}

fn set_metadata(
    desired: &Desired,
    name: &str,
    wanted: &Content,
    labels: &mut StringMap,
    annotations: &mut StringMap,
) {
    labels.extend(wanted.labels.clone());
    labels.insert(FLEET_LABEL.into(), desired.fleet.name.clone());
    annotations.extend(wanted.annotations.clone());
    annotations.extend([
        (CLUSTER.into(), desired.cluster.name.clone()),
        (APPLIED.into(), json!(Applied::of(name, wanted)).to_string()),
    ]);
    set_revision(&desired.revision.id, desired.revision.time, annotations);
    match &desired.rejected {
        Some(commit) => annotations.insert(ROLLED_BACK.into(), commit.clone()),
        None => annotations.remove(ROLLED_BACK),
    };
}

fn set_revision(id: &str, time: Option<impl ToString>, annotations: &mut StringMap) {
    annotations.insert(REVISION.into(), id.into());
    match time {
        Some(time) => annotations.insert(REVISION_TIME.into(), time.to_string()),
        None => annotations.remove(REVISION_TIME),
    };
}

pub(super) fn patch(
    live: &LiveObject,
    labels: &StringMap,
    annotations: &StringMap,
    spec: Option<&Map<String, Value>>,
) -> Request {
    let version = json!(live.metadata.resource_version);
    let mut operations = vec![
        set(&["metadata", "resourceVersion"], true, version),
        set(&["metadata", "labels"], false, json!(labels)),
        set(&["metadata", "annotations"], false, json!(annotations)),
    ];
    operations.extend(spec.map(|spec| set(&["spec"], !live.spec.is_null(), json!(spec))));
    Request::Patch(Patch(operations))
}

/// `add` also replaces, and unlike `replace` it does not need the field to be there.
fn set(path: &[&str], exists: bool, value: Value) -> PatchOperation {
    let path = PointerBuf::from_tokens(path.iter().copied());
    if exists {
        PatchOperation::Replace(ReplaceOperation { path, value })
    } else {
        PatchOperation::Add(AddOperation { path, value })
    }
}
