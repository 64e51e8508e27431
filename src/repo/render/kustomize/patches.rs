//! `patches`, `patchesStrategicMerge` and `patchesJson6902`.

use std::sync::Arc;

use serde::Deserialize;

use super::build::Folder;
use super::file::{Text, follow, given};
use super::resource::{Id, Resource, Resources, get, put, unpack, with_strings};
use super::select::Target;
use super::{json, merge, surprises};
use crate::model::suggest;
use crate::repo::render::patch::merge::{Directive, directive};
use crate::repo::render::trail::How;
use crate::repo::yaml::{Data, Diagnostic, Fields, Located, Location, Node};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patch {
    path: Option<Text>,
    patch: Option<Text>,
    target: Option<Target>,
    options: Options,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    allow_name_change: bool,
    allow_kind_change: bool,
}

pub fn apply(
    folder: &Folder<'_>,
    entries: &[Located<Patch>],
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    for entry in entries {
        let at = entry.location();
        // Kustomize trims an inline patch in this field alone, so a block at its end has no line break.
        let documents = read(folder, entry, str::trim_end)?;
        match (&documents[..], &entry.target) {
            ([patch], _) if patch.as_list().is_some() => apply_json(entry, patch, true, resources)?,
            (patches, None) => {
                for patch in patches {
                    let index = named(patch, resources)?;
                    apply_merge(patch, index.as_slice(), entry.options, at, resources)?;
                }
            }
            ([], Some(_)) => resources.notes.push(entry.error("this patch is empty")),
            ([patch], Some(target)) => {
                Id::of(patch)?;
                let patch = for_targets(patch, resources);
                let indices = targeted(target, at, resources);
                apply_merge(&patch, &indices, entry.options, at, resources)?;
            }
            (_, Some(_)) => return Err(entry.error("a patch with a `target` is one document")),
        }
    }
    Ok(())
}

pub fn apply_strategic_merge(
    folder: &Folder<'_>,
    entries: &[Text],
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    for entry in entries {
        let is_inline = entry.contains('\n') || entry.starts_with('{');
        let documents = match is_inline {
            true => inline(folder, entry, entry.location())?,
            false => in_file(folder, entry)?,
        };
        for patch in documents.iter() {
            let index = named(patch, resources)?;
            let patch = for_targets(patch, resources);
            apply_merge(
                &patch,
                index.as_slice(),
                Options::default(),
                entry.location(),
                resources,
            )?;
        }
    }
    Ok(())
}

pub fn apply_json6902(
    folder: &Folder<'_>,
    entries: &[Located<Patch>],
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    for entry in entries {
        if !entry.target.as_ref().is_some_and(Target::has_name) {
            return Err(entry.error("`patchesJson6902` needs a `target` with a `name`"));
        }
        match &read(folder, entry, |text| text)?[..] {
            [patch] => apply_json(entry, patch, false, resources)?,
            _ => return Err(entry.error("a JSON patch is one list of operations")),
        }
    }
    Ok(())
}

fn read(
    folder: &Folder<'_>,
    entry: &Located<Patch>,
    trim: fn(&str) -> &str,
) -> Result<Arc<[Node]>, Diagnostic> {
    match (given(&entry.path), given(&entry.patch)) {
        (Some(path), None) => in_file(folder, path),
        (None, Some(text)) => inline(folder, trim(text), text.location()),
        _ => Err(entry.error("a patch needs either `path` or `patch`")),
    }
}

fn in_file(folder: &Folder<'_>, path: &Text) -> Result<Arc<[Node]>, Diagnostic> {
    let documents = folder.kustomizer.documents(&follow(folder.path, path)?);
    documents.map_err(|error| error.or_at(path.location()))
}

fn inline(folder: &Folder<'_>, text: &str, at: &Location) -> Result<Arc<[Node]>, Diagnostic> {
    unpack(&folder.kustomizer.reader.load_embedded(text, at)?).map(Arc::from)
}

fn targeted(target: &Target, at: &Location, resources: &mut Resources) -> Vec<usize> {
    let indices = 0..resources.list.len();
    let indices: Vec<_> = (indices.filter(|&it| target.takes_patch(&resources.list[it]))).collect();
    if indices.is_empty() && !(resources.is_partial && target.names_another_kind()) {
        let note = Diagnostic::at(at, "this patch's target matches no object");
        resources.notes.push(note);
    }
    indices
}

/// The one resource that has, or once had, the patch's version, kind, name and namespace.
/// `None` if it may be in what was skipped.
fn named(patch: &Node, resources: &Resources) -> Result<Option<usize>, Diagnostic> {
    let id = Id::of(patch)?;
    let indices = 0..resources.list.len();
    let mut found = indices.filter(|&it| resources.list[it].ids().any(|other| *other == id));
    match (found.next(), found.next()) {
        (Some(index), None) => Ok(Some(index)),
        (None, _) if resources.may_lack(&id) => Ok(None),
        (Some(_), Some(_)) => Err(
            (patch.error(format!("several objects have been named {id}")))
                .with_help("name one as it is named now, or give the patch a `target`"),
        ),
        (None, _) => {
            let ids = resources.list.iter().flat_map(Resource::ids);
            let (known, wanted) = (Vec::from_iter(ids.map(Id::to_string)), id.to_string());
            let help = match known.contains(&wanted) {
                true => Some("its `apiVersion` and `metadata.namespace` must match too".into()),
                false => suggest::did_you_mean(&wanted, known.iter().map(String::as_str)),
            };
            Err((patch.error(format!("there is no {id} to patch"))).with_help_if(help))
        }
    }
}

/// On its way to a target, a patch's labels and annotations become text.
fn for_targets(patch: &Node, resources: &mut Resources) -> Node {
    resources.notes.extend(surprises::nulls_as_text(patch));
    with_strings(&with_strings(patch, "labels"), "annotations")
}

fn apply_merge(
    patch: &Node,
    indices: &[usize],
    options: Options,
    at: &Location,
    Resources { list, notes, .. }: &mut Resources,
) -> Result<(), Diagnostic> {
    match directive(patch)? {
        Directive::Merge => {}
        Directive::Delete => {
            indices.iter().rev().for_each(|&it| drop(list.remove(it)));
            return Ok(());
        }
        Directive::Replace => {
            let note = patch.error("kustomize ignores a patch with `$patch: replace` at its top");
            notes.push(note.with_help("move the directive under `spec`"));
            return Ok(());
        }
    }
    let patch = without_identity(patch, options);
    for &index in indices {
        let resource = &mut list[index];
        if options.allow_name_change || options.allow_kind_change {
            resource.remember_id();
        }
        let before = resource.tree.clone();
        let merged = merge::merge(Some(&before), &patch, &mut resource.quoting);
        let merged = merged.map(|merged| with_name(merged.as_ref().unwrap_or(&before), &before));
        resource.change(merged, How::Patch, at)?;
        notes.extend(surprises::dropped_entries(&before, resource, at));
    }
    Ok(())
}

/// What says which resource a patch is for changes nothing, and so keeps its first place.
fn without_identity(patch: &Node, options: Options) -> Node {
    let mut fields = patch.as_map().cloned().unwrap_or_default();
    fields.remove("apiVersion");
    if !options.allow_kind_change {
        fields.remove("kind");
    }
    if let Some(metadata) = fields.remove("metadata") {
        let mut inner = metadata.value.as_map().cloned().unwrap_or_default();
        inner.remove("namespace");
        if !options.allow_name_change {
            inner.remove("name");
        }
        if !inner.is_empty() {
            let value = metadata.value.with_data(Data::Map(inner));
            fields.insert("metadata".into(), metadata.with_value(value));
        }
    }
    patch.with_data(Data::Map(fields))
}

/// A name outlives `$patch: replace` in `metadata`.
fn with_name(merged: &Node, before: &Node) -> Node {
    let path = ["metadata", "name"];
    match get(merged, &path) {
        Some(_) => merged.clone(),
        None => put(merged, &path, get(before, &path).cloned()),
    }
}

fn apply_json(
    entry: &Located<Patch>,
    patch: &Node,
    remembers_id: bool,
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    let (at, operations) = (entry.location(), patch.list()?);
    let target = entry.target.as_ref();
    let target = target.ok_or_else(|| entry.error("a JSON patch needs a `target`"))?;
    let is_removal = |it: &Node| it.get("op").and_then(Node::as_str) == Some("remove");
    for index in targeted(target, at, resources) {
        let resource = &mut resources.list[index];
        if remembers_id {
            resource.remember_id();
        }
        // Kustomize keeps earlier ids in annotations, so a patch can add one where none is written.
        let (mut before, path) = (resource.tree.clone(), ["metadata", "annotations"]);
        if !resource.earlier_ids.is_empty() && get(&before, &path).is_none() {
            let empty = before.with_data(Data::Map(Fields::new()));
            before = put(&before, &path, Some(empty));
        }
        let patched = json::apply(&before, operations);
        let patched = patched.map(|tree| with_strings(&tree, "annotations"));
        resource.change(patched, How::Patch, at)?;
        resource.quoting.rewrite();
        if !operations.iter().any(is_removal) {
            (resources.notes).extend(surprises::dropped_entries(&before, resource, at));
        }
    }
    Ok(())
}
