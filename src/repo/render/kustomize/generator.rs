//! `configMapGenerator`, for replacements to read. A generated Secret is only a name that patches
//! can find: its files are never opened.

use serde::Deserialize;

use super::build::Folder;
use super::file::{Kustomization, Pairs, Text, follow, given};
use super::resource::{Resource, Resources, get, put};
use crate::repo::render::trail::How;
use crate::repo::yaml::{self, Data, Diagnostic, Located, Location, Node};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Generator {
    name: String,
    namespace: String,
    behavior: String,
    literals: Vec<Text>,
    files: Vec<Text>,
    envs: Vec<Text>,
    env: Option<Text>,
    options: GeneratorOptions,
    #[serde(rename = "type")]
    _type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GeneratorOptions {
    labels: Pairs,
    annotations: Pairs,
    // The hash joins a name after all replacements have run.
    #[serde(rename = "disableNameSuffixHash")]
    _no_hash: bool,
    #[serde(rename = "immutable")]
    _immutable: bool,
}

pub fn apply(
    folder: &Folder<'_>,
    file: &Kustomization,
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    let maps = file.config_map_generator.iter().map(|it| ("ConfigMap", it));
    let secrets = file.secret_generator.iter().map(|it| ("Secret", it));
    for (kind, generator) in maps.chain(secrets) {
        let generated = generate(folder, kind, generator, &file.generator_options, resources);
        generated.map_err(|error| error.or_at(generator.location()))?;
    }
    Ok(())
}

fn generate(
    folder: &Folder<'_>,
    kind: &str,
    generator: &Located<Generator>,
    shared: &GeneratorOptions,
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    let at = generator.location();
    let header: [(&[&str], &str); 4] = [
        (&["apiVersion"], "v1"),
        (&["kind"], kind),
        (&["metadata", "name"], &generator.name),
        (&["metadata", "namespace"], &generator.namespace),
    ];
    let mut tree = Node::new(Data::Null, at.clone());
    for (path, value) in header.into_iter().filter(|(_, value)| !value.is_empty()) {
        tree = put(&tree, path, Some(string(value, at)));
    }
    let new = Resource::new(&tree, How::Manifest, at)?;
    let is_named = |old: &Resource| old.ids().any(|id| *id == new.id);
    let behavior = generator.behavior.as_str();
    let index = match (resources.list.iter().position(is_named), behavior) {
        (Some(index), "merge" | "replace") => index,
        (Some(_), _) => {
            let error = Diagnostic::new(format!("{} exists already", new.id));
            return Err(error.with_help("add `behavior: merge` or `behavior: replace`"));
        }
        (None, "merge" | "replace") if !resources.is_partial => {
            return Err(Diagnostic::new(format!(
                "there is no {} to {behavior}",
                new.id
            )));
        }
        (None, _) => resources.add(new).map(|()| resources.list.len() - 1)?,
    };

    let resource = &mut resources.list[index];
    let mut tree = resource.tree.clone();
    if behavior == "replace" {
        tree = put(&tree, &["data"], None);
    }
    for options in [shared, &generator.options] {
        for (key, pairs) in [
            ("labels", &options.labels),
            ("annotations", &options.annotations),
        ] {
            for (name, value) in pairs {
                tree = put(&tree, &["metadata", key, name], Some(value.node().clone()));
            }
        }
    }
    if kind == "ConfigMap" {
        let mut fields =
            (get(&tree, &["data"]).and_then(Node::as_map).cloned()).unwrap_or_default();
        fields.overlay(&data(folder, generator)?);
        tree = put(&tree, &["data"], Some(tree.with_data(Data::Map(fields))));
    }
    resource.change(Ok(tree), How::Manifest, at)
}

/// Each value lies at the line that gives it.
fn data(folder: &Folder<'_>, generator: &Generator) -> Result<yaml::Fields, Diagnostic> {
    let mut fields = yaml::Fields::new();
    let mut add = |name: &str, value: &str, at: &Location| {
        at.budget().check()?;
        let (key, value) = (string(name, at), string(value, at));
        match fields.insert(name.into(), yaml::Field { key, value }) {
            Some(first) => Err(Diagnostic::at(at, format!("duplicate key `{name}`"))
                .with_related("first set", first.location())),
            None => Ok(()),
        }
    };
    let read = |path, entry: &Text| {
        (folder.kustomizer.snapshot.read(&path)).map_err(|error| entry.error(error.to_string()))
    };
    for entry in generator.envs.iter().chain(given(&generator.env)) {
        let path = follow(folder.path, entry)?;
        for line in (folder.kustomizer.reader).lines(path.as_str(), &read(path.clone(), entry)?)? {
            let text = line.source_line().trim_start();
            let (name, value) = text.split_once('=').unwrap_or((text, ""));
            if !name.is_empty() && !name.starts_with('#') {
                add(name, value, &line)?;
            }
        }
    }
    for literal in &generator.literals {
        let pair = literal.split_once('=').filter(|(name, _)| !name.is_empty());
        let (name, value) = pair.ok_or_else(|| literal.error("a literal is `KEY=value`"))?;
        let unquoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        let value = unquoted('"').or_else(|| unquoted('\'')).unwrap_or(value);
        add(name, value, literal.location())?;
    }
    for entry in &generator.files {
        let file_name = entry.rsplit('/').next().unwrap_or_default();
        let (name, path) = entry.split_once('=').unwrap_or((file_name, entry));
        let path = (folder.path.join(path)).map_err(|error| entry.error(error.to_string()))?;
        // Anything else goes to `binaryData`.
        if let Ok(text) = str::from_utf8(&read(path, entry)?) {
            add(name, text, entry.location())?;
        }
    }
    Ok(fields)
}

fn string(text: &str, at: &Location) -> Node {
    Node::new(Data::String(text.into()), at.clone())
}
