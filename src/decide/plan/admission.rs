//! What the server would store for a write. A mutating webhook or policy can change an object, and
//! Karpenter acts on what is stored, so each create and update is judged by its dry run.

use std::sync::Arc;

use jiff::Timestamp;
use litemap::LiteMap;
use serde_json::{Value, json};

use super::content::Content;
use super::marks::Admitted;
use super::{Field, Standing};
use crate::model::cluster::{ApiKind, FIELD_MANAGER, Observed, Request, WriteError};
use crate::model::humanize::{digest, list};
use crate::model::intervention::{merged, patch_between};
use crate::model::karpenter::{
    Difference, Effect, FieldPath, LiveObject, Schema, SpecChange, differences,
};

/// A create or update, to be sent as a dry run.
#[derive(Clone, Debug, PartialEq)]
pub struct DryRun {
    pub key: DryRunKey,
    pub api: ApiKind,
    pub request: Request,
}

/// Equal for two dry runs that send the same to an object with the same spec.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DryRunKey(String);

/// The server's answer to a write.
#[derive(Clone, Debug)]
pub struct Reply {
    /// `None` for a delete, and for a dry run in which admission played no part.
    pub stored: Result<Option<Arc<LiveObject>>, WriteError>,
    pub warnings: Vec<String>,
    pub time: Timestamp,
}

impl Reply {
    /// Whether a plan made with it can differ from one made without.
    pub fn affects_plan(&self) -> bool {
        !matches!(self.stored, Ok(None)) || !self.warnings.is_empty()
    }
}

pub type Replies = LiteMap<DryRunKey, Reply>;

/// What a change's dry run showed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Admission {
    /// `None` where there is none to send, as for a delete or in a cluster that is only observed.
    pub dry_run: Option<DryRun>,
    /// From what we send to what the server stores.
    pub mutations: Vec<Difference>,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

impl DryRun {
    pub(super) fn of(standing: &Standing, api: ApiKind, mut request: Request) -> Self {
        // Karpenter's status updates would make it conflict, and it can lose no edit.
        if let Request::Patch(patch) = &mut request {
            (patch.0).retain(|operation| operation.path().as_str() != "/metadata/resourceVersion");
        }
        let sent =
            ["/metadata/labels", "/metadata/annotations", "/spec"].map(|at| request.sent(at));
        let live = standing.live.as_ref();
        let version = live.map(|live| (&live.metadata.uid, live.metadata.generation));
        Self {
            key: DryRunKey(digest(&(&standing.id, version, sent))),
            api,
            request,
        }
    }
}

/// For a write that brings nothing from Git: the fields that admission changes in it, if that can
/// replace nodes.
pub fn disruptive_mutations(
    live: &LiveObject,
    request: &Request,
    stored: &LiveObject,
) -> Option<String> {
    let (id, sent) = (live.id(), request.sent("/spec"));
    let change = SpecChange {
        before: sent.unwrap_or(&live.spec),
        ..SpecChange::of(&id.kind, Some(live), &stored.spec)
    };
    let fields = change
        .effects()
        .filter(|(_, effect)| *effect != Effect::ReplacesNone);
    let paths = list(fields.map(|(path, _)| path), 3);
    (!paths.is_empty())
        .then(|| format!("a mutating webhook or policy sets {paths}, which can replace its nodes"))
}

/// An object as the server would store it.
pub(super) struct Stored {
    /// With the fields and specs that follow from that.
    pub standing: Standing,
    pub mutations: Vec<Difference>,
    /// The mutations that leave all of Git's values in place.
    pub added: Admitted,
    /// The fields of Git that are changed or dropped.
    pub overridden: Vec<FieldPath>,
}

impl Stored {
    /// `None` if admission plays no part in the object.
    pub fn of(standing: &Standing, reply: &LiveObject, observed: &Observed) -> Option<Self> {
        let schema = observed.kinds.get(&standing.id.kind)?.schema()?;
        let sent = standing.wanted.clone()?.under(&standing.lasting);
        let saved = Content::of_live(reply, &[&sent]);
        let [before, after] = [&sent, &saved].map(|content| content.to_object(schema));
        let mutations = differences(&before, &after);
        let live = standing.live.as_deref();
        if mutations.is_empty() && live.is_none_or(|live| Admitted::on(live).is_empty()) {
            return None;
        }

        let in_git = sent.to_object(&Schema::default());
        let overrides = mutations.iter().filter(|it| !only_adds(it, &in_git));
        let overridden: Vec<_> = overrides.map(|it| it.path.clone()).collect();
        let [sent, saved] = [&sent, &saved].map(|content| content.digested().to_object(schema));
        let mut added = differences(&sent, &saved);
        added.retain(|it| !overridden.contains(&it.path));

        let spec = |object: &Value| object["spec"].as_object().cloned().unwrap_or_default();
        let patch = patch_between(&spec(&before), &spec(&after)).into();
        let applied = standing.spec_applied.as_ref().and_then(Value::as_object);
        let standing = Standing {
            fields: live.map_or_else(Vec::new, |live| fields(standing, live, &after, schema)),
            spec_after: Some(after["spec"].clone()),
            spec_applied: applied.map(|applied| merged(applied.clone(), &patch).into()),
            ..standing.clone()
        };
        Some(Self {
            standing,
            mutations,
            added: Admitted::of(&added),
            overridden,
        })
    }

    /// Whether a write would bring nothing from Git and undo no edit, but only run admission again.
    pub fn only_repeats_admission(&self, live: &LiveObject) -> bool {
        let is_edit = |field: &Field| {
            let is_mutated = (self.mutations.iter()).any(|it| it.path.overlaps(&field.path));
            let is_anothers = (field.manager.as_deref()).is_some_and(|it| it != FIELD_MANAGER);
            field.drifted && (is_anothers || !is_mutated)
        };
        match &self.standing.fields[..] {
            [] => self.added == Admitted::on(live),
            fields => !(fields.iter()).any(|field| field.changed_in_git || is_edit(field)),
        }
    }
}

/// The fields in which the live object differs from the stored one.
fn fields(standing: &Standing, live: &LiveObject, stored: &Value, schema: &Schema) -> Vec<Field> {
    let change = SpecChange::of(&standing.id.kind, Some(live), &stored["spec"]);
    let field = |difference: Difference| {
        let related = standing.fields.iter();
        let related = Vec::from_iter(related.filter(|it| it.path.overlaps(&difference.path)));
        Field {
            drifted: related.iter().any(|field| field.drifted),
            // A field that admission alone changes comes with the commit that causes the write.
            changed_in_git: match related[..] {
                [] => !standing.recorded,
                _ => related.iter().any(|field| field.changed_in_git),
            },
            effect: change.effect(&difference.path),
            manager: related.first().and_then(|field| field.manager.clone()),
            time: related.first().and_then(|field| field.time),
            path: difference.path,
            desired: difference.after,
            live: difference.before,
        }
    };
    let metadata = standing.fields.iter().filter(|field| {
        field.path.is_within("metadata") && field.path.get(stored) != field.live.as_ref()
    });
    let before = json!({"spec": Content::of_live(live, &[]).into_defaulted_spec(schema)});
    let spec = differences(&before, &json!({"spec": stored["spec"]}));
    (metadata.cloned())
        .chain(spec.into_iter().map(field))
        .collect()
}

/// Whether Git leaves the field out, or its value is still there beside what was added.
fn only_adds(mutation: &Difference, in_git: &Value) -> bool {
    match (&mutation.before, &mutation.after) {
        _ if mutation.path.get(in_git).is_none() => true,
        (Some(Value::String(sent)), Some(Value::String(stored))) => {
            mutation.path.matches("spec.userData") && stored.contains(sent.as_str())
        }
        (Some(sent), Some(stored)) => includes(stored, sent),
        _ => false,
    }
}

fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => (part.iter())
            .all(|(key, part)| whole.get(key).is_some_and(|whole| includes(whole, part))),
        (Value::Array(_), Value::Array(parts)) => parts.iter().all(|part| includes(whole, part)),
        (Value::Array(items), _) => items.iter().any(|item| includes(item, part)),
        _ => whole == part,
    }
}
