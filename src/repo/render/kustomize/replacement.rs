//! `replacements`: a value copied from one resource into fields of others.

use serde::Deserialize;

use super::build::Folder;
use super::field_path::{Path, Write};
use super::file::{Text, follow, given};
use super::resource::{Id, Resource, Resources};
use super::scalar::{self, is_scalar};
use super::select::Target;
use crate::repo::render::check_limits;
use crate::repo::render::trail::How;
use crate::repo::yaml::{self, Data, Diagnostic, Located, Node};

const DEFAULT_PATH: &str = "metadata.name";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Replacement {
    path: Option<Text>,
    source: Option<Located<Source>>,
    source_value: Option<Text>,
    targets: Option<Vec<Located<Destination>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Source {
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
    field_path: Option<Text>,
    options: Options,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Destination {
    select: Target,
    #[serde(default)]
    reject: Vec<Target>,
    #[serde(default)]
    field_paths: Vec<Text>,
    #[serde(default)]
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    delimiter: String,
    index: i64,
    create: bool,
    /// Kustomize does nothing with it.
    #[serde(rename = "encoding")]
    _encoding: String,
}

pub fn apply(
    folder: &Folder<'_>,
    entries: &[Located<Replacement>],
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    for entry in entries {
        let Some(path) = given(&entry.path) else {
            replace(entry, resources)?;
            continue;
        };
        if entry.source.is_some() || entry.targets.is_some() {
            return Err(entry.error("a replacement with a `path` has no other field"));
        }
        let documents = folder.kustomizer.documents(&follow(folder.path, path)?);
        let documents = documents.map_err(|error| error.or_at(path.location()))?;
        let [document] = &documents[..] else {
            return Err(path.error("a file of replacements is one document: one, or a list"));
        };
        for item in document.as_list().unwrap_or(&documents) {
            replace(&yaml::from_node(item)?, resources)?;
        }
    }
    Ok(())
}

fn replace(entry: &Located<Replacement>, resources: &mut Resources) -> Result<(), Diagnostic> {
    // A source that we cannot read is an error only if the value goes to one of our kinds.
    let (value, destinations) = match (&entry.source, &entry.source_value, &entry.targets) {
        (Some(source), None, Some(targets)) => match find(source, resources) {
            Err(error) if !resources.is_partial => return Err(error),
            found => (found.and_then(|found| read(source, found)), targets),
        },
        (None, Some(value), Some(targets)) => (Ok(value.node().clone()), targets),
        _ => {
            let message = "a replacement needs `targets`, and either `source` or `sourceValue`";
            return Err(entry.error(message));
        }
    };
    for destination in destinations {
        let mut matched = false;
        for resource in &mut resources.list {
            let rejected = |reject: &Target| reject.rejects(resource);
            if destination.select.selects(resource) && !destination.reject.iter().any(rejected) {
                matched = true;
                let tree = (value.clone()).and_then(|it| write(destination, &it, &resource.tree));
                resource.change(tree, How::Replacement, destination.location())?;
            }
        }
        if !(matched || resources.is_partial && destination.select.names_another_kind()) {
            let note = destination.error("this replacement's target matches no object");
            resources.notes.push(note);
        }
    }
    Ok(())
}

fn find<'a>(
    source: &Located<Source>,
    resources: &'a Resources,
) -> Result<&'a Resource, Diagnostic> {
    let is_source = |id: &Id| {
        let (group, version) = id.group_and_version();
        let parts = [
            (&source.group, group),
            (&source.version, version),
            (&source.kind, &id.kind),
            (&source.name, &id.name),
            (&source.namespace, id.effective_namespace()),
        ];
        (parts.iter()).all(|(wanted, found)| wanted.is_empty() || wanted == found)
    };
    let mut found = resources.list.iter().filter(|it| it.ids().any(is_source));
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(source.error("this source matches no object")),
        (Some(Resource { id: first, .. }), Some(Resource { id: second, .. })) => {
            Err(source.error(format!("this source matches both {first} and {second}")))
        }
    }
}

fn read(source: &Located<Source>, resource: &Resource) -> Result<Node, Diagnostic> {
    let (path, id) = (given(&source.field_path), &resource.id);
    let at = path.map_or(source.location(), Text::location);
    let path = path.map_or(DEFAULT_PATH, |path| path);
    let error = |message: String| Diagnostic::at(at, message);
    if resource.inexact {
        return Err(error(format!(
            "{id} cannot be a source: a change to it failed"
        )));
    }
    if id.is_built_in() && &*id.kind != "ConfigMap" && !path.starts_with("metadata.") {
        let error = error(format!(
            "only the `metadata` of a {} can be a source",
            id.kind
        ));
        return Err(error.with_help("keep the value in a ConfigMap"));
    }
    let value = Path::parse(path).map_err(|error| error.or_at(at))?;
    let value = value.read(&resource.tree).filter(|value| !is_empty(value));
    let value = value.ok_or_else(|| error(format!("{id} has no `{path}`")))?;
    let Options {
        delimiter, index, ..
    } = &source.options;
    if delimiter.is_empty() {
        return Ok(value.clone());
    }
    let (text, index) = (delimited(value)?, usize::try_from(*index).ok());
    let part = index.and_then(|index| text.split(delimiter.as_str()).nth(index));
    let part = part.ok_or_else(|| error(format!("`{path}` has no part at this `index`")))?;
    Ok(value.with_data(Data::String(part.into())))
}

fn is_empty(node: &Node) -> bool {
    match node.data() {
        Data::List(items) => items.is_empty(),
        Data::Map(fields) => fields.is_empty(),
        _ => node.is_null(),
    }
}

fn delimited(node: &Node) -> Result<std::sync::Arc<str>, Diagnostic> {
    match is_scalar(node) {
        true => Ok(scalar::text(node)),
        false => Err(node.expected("text for `delimiter` to split")),
    }
}

fn write(
    destination: &Located<Destination>,
    value: &Node,
    tree: &Node,
) -> Result<Node, Diagnostic> {
    let options = &destination.options;
    let write = Write {
        set: &|old| set(old, value, options),
        create: options.create.then_some(destination.node()),
    };
    let paths = destination.field_paths.iter();
    let mut paths: Vec<_> = paths.map(|path| (path.as_str(), path.location())).collect();
    if paths.is_empty() {
        paths.push((DEFAULT_PATH, destination.location()));
    }
    paths
        .into_iter()
        .try_fold(tree.clone(), |tree, (path, at)| {
            let written = Path::parse(path).and_then(|path| path.write(&tree, &write));
            let tree = written.map_err(|error| error.or_at(at))?.ok_or_else(|| {
                let help = (!options.create).then(|| "`options: {create: true}` makes it".into());
                Diagnostic::at(at, format!("there is no `{path}` to replace")).with_help_if(help)
            })?;
            check_limits(&tree).map(|()| tree)
        })
}

/// A scalar takes only the text, and keeps its type. A new one is whatever the text looks like.
fn set(old: Option<&Node>, value: &Node, options: &Options) -> Result<Node, Diagnostic> {
    let mut text = scalar::text(value).to_string();
    if !options.delimiter.is_empty() {
        let whole = old.map(delimited).transpose()?.unwrap_or_default();
        let mut parts: Vec<_> = whole.split(options.delimiter.as_str()).collect();
        match usize::try_from(options.index) {
            Err(_) => parts.insert(0, &text),
            Ok(index) if index < parts.len() => parts[index] = &text,
            Ok(_) => parts.push(&text),
        }
        text = parts.join(&options.delimiter);
    }
    let data = match (old.map(|old| (old, old.data())), scalar::resolve(&text)) {
        (Some((_, Data::List(_) | Data::Map(_))), _) => return Ok(value.clone()),
        (None, _) if !is_scalar(value) => return Ok(value.clone()),
        (Some((_, Data::String(_))), _) => Data::String(text.into()),
        (None, data)
        | (Some((_, Data::Null)), data @ Data::Null)
        | (Some((_, Data::Bool(_))), data @ Data::Bool(_)) => data,
        (Some((old, Data::Number(_))), Data::Number(new))
            if !new.is_f64() || scalar::text(old).contains('.') =>
        {
            Data::Number(new)
        }
        (Some((old, _)), _) => {
            let error =
                Diagnostic::new("a replaced field keeps its type, and this value has another");
            return Err((error.with_related("the field", old.location()))
                .with_related("the value", value.location())
                .with_help("put the field's placeholder in quotes"));
        }
    };
    Ok(value.with_data(data))
}
