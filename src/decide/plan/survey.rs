//! How each object of a cluster stands against Git. This is the drift report, and the ground of
//! the plan.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::content::Content;
use super::manager::last_writer;
use super::marks::{Admitted, Applied, Marks, last_revision};
use super::unchanged::is_unchanged;
use super::{Desired, lasting};
use crate::model::cluster::{KindView, Observed, Unknown};
use crate::model::intervention::{Edit, Interventions};
use crate::model::karpenter::{
    Difference, Effect, FieldPath, LiveObject, ObjectId, Schema, SpecChange, differences,
};
use crate::repo::render::Manifest;

/// How one object stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Someone changed it: it differs both from what we last applied and from Git.
    Drifted,
    /// In Git, and not in the cluster.
    Missing,
    /// It is as we left it, and Git has moved on.
    Behind,
    /// Ours, and no longer in Git.
    Orphaned,
    InSync,
    /// Neither ours nor in Git. No fault.
    Unmanaged,
}

/// A field in which the live object differs from Git.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub path: FieldPath,
    pub desired: Option<Value>,
    pub live: Option<Value>,
    /// The live value is not the one that we applied.
    pub drifted: bool,
    /// Git's value is not the one that we applied.
    pub changed_in_git: bool,
    /// What giving it Git's value does to nodes.
    pub effect: Effect,
    pub manager: Option<String>,
    pub time: Option<Timestamp>,
}

/// One object of Git, of the cluster, or of both.
#[derive(Clone, Debug)]
pub struct Standing {
    pub id: ObjectId,
    pub state: State,
    pub fields: Vec<Field>,
    pub live: Option<Arc<LiveObject>>,
    pub(super) marks: Marks,
    /// What it should hold: Git's content, with the live values of ignored fields. `None` if it is
    /// not in Git, or is known to be unchanged.
    pub(super) wanted: Option<Content>,
    /// The interventions that outlast a write from Git.
    pub(super) lasting: Interventions,
    /// That content's spec, with the cluster's defaults and those interventions.
    pub(super) spec_after: Option<Value>,
    /// The spec that we last applied, likewise, if we can be sure of it and it may differ.
    pub(super) spec_applied: Option<Value>,
    /// Whether the `applied` mark says what Git says.
    pub(super) recorded: bool,
}

impl Standing {
    fn as_it_is(live: &Arc<LiveObject>, state: State, marks: Marks) -> Self {
        Self {
            id: live.id(),
            state,
            fields: Vec::new(),
            live: Some(Arc::clone(live)),
            marks,
            wanted: None,
            lasting: Interventions::default(),
            spec_after: None,
            spec_applied: None,
            recorded: false,
        }
    }

    pub fn is_in_git(&self) -> bool {
        !matches!(self.state, State::Orphaned | State::Unmanaged)
    }

    /// `None` for an object that is not in Git.
    pub fn spec_after(&self) -> Option<&Value> {
        let unchanged = self.live.as_ref().filter(|_| self.is_in_git());
        (self.spec_after.as_ref()).or(unchanged.map(|live| &live.spec))
    }
}

/// Every object of one cluster.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Classes first.
    pub objects: BTreeMap<ObjectId, Standing>,
    /// Objects of Git that could not be compared.
    pub unread: BTreeSet<ObjectId>,
    /// What could not be read, and why.
    pub unknown: Vec<Unknown>,
}

impl Survey {
    pub fn take(desired: &Desired, observed: &Observed) -> Self {
        let mut survey = Self::default();
        for (id, manifest) in &desired.rendered.objects {
            match stand(desired, manifest, observed) {
                Ok(standing) => drop(survey.objects.insert(id.clone(), standing)),
                Err(unknown) => {
                    survey.unread.insert(id.clone());
                    survey.note(unknown);
                }
            }
        }
        for view in observed.kinds.values() {
            match &view.objects {
                Ok(objects) => survey.add_absent_from_git(desired, objects.values()),
                Err(unknown) => survey.note(unknown),
            }
        }
        survey
    }

    /// Why this is probably not the cluster that `fleet.yaml` means, if an object says so.
    pub fn mistaken_identity(&self) -> Option<String> {
        self.objects.values().find_map(|standing| {
            let (id, stranger) = (&standing.id, standing.marks.stranger()?);
            Some(format!(
                "{id} is marked for {stranger}, so this is probably the wrong context"
            ))
        })
    }

    fn note(&mut self, unknown: &Unknown) {
        if !self.unknown.contains(unknown) {
            self.unknown.push(unknown.clone());
        }
    }

    fn add_absent_from_git<'a>(
        &mut self,
        desired: &Desired,
        objects: impl Iterator<Item = &'a Arc<LiveObject>>,
    ) {
        for live in objects {
            let id = live.id();
            if desired.rendered.objects.contains_key(&id) {
                continue;
            }
            let marks = Marks::on(live, desired);
            let state = match marks {
                Marks::Ours => State::Orphaned,
                _ => State::Unmanaged,
            };
            self.objects
                .insert(id, Standing::as_it_is(live, state, marks));
        }
    }
}

fn stand<'a>(
    desired: &Desired,
    manifest: &Manifest,
    observed: &'a Observed,
) -> Result<Standing, &'a Unknown> {
    let view = observed.kinds.get(&manifest.id.kind);
    let objects = view.map(|view| view.objects.as_ref()).transpose()?;
    let live = objects.and_then(|objects| objects.get(&manifest.id.name));
    let Some((view, live)) = view.zip(live) else {
        let wanted = Content::of_manifest(manifest);
        let schema = view.and_then(KindView::schema);
        let no_defaults = Schema::default();
        let (schema, lasting) = (
            schema.unwrap_or(&no_defaults),
            lasting::of_new(desired, manifest, observed),
        );
        let beneath = wanted.defaulted_spec(schema);
        let lasting = lasting.over(beneath.as_object().unwrap_or(&wanted.spec));
        return Ok(Standing {
            spec_after: Some(wanted.clone().under(&lasting).into_defaulted_spec(schema)),
            spec_applied: None,
            id: manifest.id.clone(),
            state: State::Missing,
            fields: Vec::new(),
            live: None,
            marks: Marks::None,
            wanted: Some(wanted),
            lasting,
            recorded: false,
        });
    };
    let no_defaults = Schema::default();
    let schema = view.crd.as_ref()?.schema(&view.api.version);
    let schema = schema.unwrap_or(&no_defaults);
    Ok(match &desired.emergency {
        Some(edits) => amended(desired, live, edits.get(&manifest.id), schema),
        None => compare((desired, observed), manifest, live, schema),
    })
}

/// An object as it is, against itself with an emergency command's edit. Git plays no part.
fn amended(
    desired: &Desired,
    live: &Arc<LiveObject>,
    edit: Option<&Edit>,
    schema: &Schema,
) -> Standing {
    let (present, actual) = (Interventions::on(live), Content::of_live(live, &[]));
    let beneath = Content {
        spec: present.beneath(live),
        ..actual.clone()
    };
    let lasting = edit.map_or_else(|| present.clone(), |edit| edit.apply(present.clone()));
    let after = if lasting.are(&present) {
        actual.clone()
    } else {
        beneath.clone().under(&lasting)
    };
    let differ = |a: &Content, b: &Content| differences(&a.to_object(schema), &b.to_object(schema));
    // A zone's entry goes beside any hand edit, and overwrites none.
    let applied = Applied::on(live).filter(|_| matches!(edit, Some(Edit::Expedite(_))));
    let edits = applied.map(|it| differ(&it.content.digest_under(&present), &actual.digested()));
    let spec_after = after.defaulted_spec(schema);
    let id = live.id();
    let change = SpecChange::of(&id.kind, Some(live), &spec_after);
    let field = |it: Difference| Field {
        drifted: edits
            .iter()
            .flatten()
            .any(|edit| edit.path.overlaps(&it.path)),
        changed_in_git: true,
        effect: change.effect(&it.path),
        manager: None,
        time: None,
        path: it.path,
        desired: it.after,
        live: it.before,
    };
    let fields = Vec::from_iter(differ(&actual, &after).into_iter().map(field));
    Standing {
        id,
        state: if fields.is_empty() {
            State::InSync
        } else {
            State::Behind
        },
        fields,
        live: Some(Arc::clone(live)),
        marks: Marks::on(live, desired),
        wanted: Some(beneath),
        lasting,
        spec_after: Some(spec_after),
        spec_applied: None,
        recorded: true,
    }
}

/// The three-way comparison of Git, the live object and what we last applied.
fn compare(
    (desired, observed): (&Desired, &Observed),
    manifest: &Manifest,
    live: &Arc<LiveObject>,
    schema: &Schema,
) -> Standing {
    let ignored = desired.fleet.ignored_paths(&desired.cluster, &manifest.id);
    let (marks, mut present) = (Marks::on(live, desired), Interventions::on(live));
    let outside = &desired.ancestry.outside;
    // What `sync` applied from another branch says nothing of what this one did.
    let is_foreign = last_revision(live).is_some_and(|it| outside.contains(it));
    // Nor would an expedite from another branch ever end, so its fields are config drift too.
    let expedites = present
        .expedites
        .extract_if(.., |it| outside.contains(&it.commit));
    let is_at_rest = expedites.count() == 0 && present.is_empty() && !is_foreign;
    if ignored.is_empty()
        && is_at_rest
        && marks == Marks::Ours
        && is_unchanged(manifest, live, schema)
    {
        return Standing {
            recorded: true,
            ..Standing::as_it_is(live, State::InSync, marks)
        };
    }
    let in_git = super::final_newline::content(manifest, live, schema);
    let applied = Applied::on(live).map(|applied| applied.content);
    let governed: Vec<_> = [&in_git].into_iter().chain(&applied).collect();
    let actual = Content::of_live(live, &governed);
    // Nearly every object has no ignored field and no intervention, and is spared their copies.
    let theirs = LazyCell::new(|| Content {
        spec: present.beneath(live),
        ..actual.clone()
    });
    let (from_git, applied) = match ignored.is_empty() {
        true => (in_git, applied),
        false => (
            in_git.keeping(&ignored, &theirs, schema),
            applied.map(|applied| applied.keeping(&ignored, &theirs.digested(), schema)),
        ),
    };
    let last = applied.as_ref().map(|it| &it.spec);
    let mut lasting = lasting::of((desired, observed), &marks, &present, last, &from_git.spec);
    let mut wanted = Cow::Borrowed(&from_git);
    if !lasting.is_empty() {
        let beneath = from_git.defaulted_spec(schema);
        lasting = lasting.over(beneath.as_object().unwrap_or(&from_git.spec));
        wanted = Cow::Owned(from_git.clone().under(&lasting));
    }

    let differ = |a: &Content, b: &Content| {
        if a == b {
            return Vec::new();
        }
        let mut found = differences(&a.to_object(schema), &b.to_object(schema));
        // An ignored label that Git has dropped stays, like any other ignored field.
        let is_ignored = |path: &FieldPath| ignored.iter().any(|ignored| path.starts_with(ignored));
        found.retain(|field| !(field.path.is_within("metadata") && is_ignored(&field.path)));
        found
    };
    let recorded = !is_foreign
        && (applied.as_ref()).is_some_and(|it| differ(it, &from_git.digested()).is_empty());
    let applied = applied.map(|applied| {
        applied
            .digest_under(&present)
            .keeping(&ignored, &actual.digested(), schema)
    });
    let is_trusted = !is_foreign && !Applied::is_forged(live);
    let trusted = applied.as_ref().filter(|_| is_trusted);
    let admitted = Admitted::on(live);
    let edits = LazyCell::new(|| {
        let mut edits = differ(trusted?, &actual.digested());
        edits.retain(|edit| !admitted.explains(edit));
        Some(edits)
    });
    let commits =
        LazyCell::new(|| (applied.as_ref()).map(|applied| differ(applied, &wanted.digested())));
    // With no record of what we applied, any difference may be either.
    let touches = |changes: &Option<Vec<Difference>>, path: &FieldPath| {
        (changes.as_ref()).is_none_or(|all| all.iter().any(|change| change.path.overlaps(path)))
    };

    let spec_after = wanted.defaulted_spec(schema);
    let change = SpecChange::of(&manifest.id.kind, Some(live), &spec_after);
    let field = |difference: Difference| {
        let writer = (difference.before.as_ref()).and_then(|_| last_writer(live, &difference.path));
        Field {
            drifted: touches(&edits, &difference.path),
            changed_in_git: touches(&commits, &difference.path),
            effect: change.effect(&difference.path),
            manager: writer.map(|writer| writer.manager.clone()),
            time: writer.and_then(|writer| writer.time),
            path: difference.path,
            desired: difference.after,
            live: difference.before,
        }
    };
    let mut fields: Vec<_> = differ(&actual, &wanted).into_iter().map(field).collect();
    if !admitted.is_empty() {
        fields.retain(|field| field.drifted || field.changed_in_git);
    }
    let state = if live.is_deleting() {
        State::Missing
    } else if fields.iter().any(|field| field.drifted) {
        State::Drifted
    } else if fields.is_empty() {
        State::InSync
    } else {
        State::Behind
    };
    Standing {
        id: manifest.id.clone(),
        state,
        fields,
        live: Some(Arc::clone(live)),
        marks,
        recorded,
        wanted: Some(from_git),
        lasting,
        spec_after: Some(spec_after),
        spec_applied: applied
            .filter(|_| is_trusted)
            .map(|it| it.undigested(&actual).into_defaulted_spec(schema)),
    }
}
