//! `namespace`, `namePrefix`, `nameSuffix`, `labels`, `commonLabels` and `commonAnnotations`.

use serde::Deserialize;

use super::field_path::split;
use super::file::{Kustomization, Pairs, Text, given};
use super::resource::{Id, Resources, put};
use crate::repo::render::trail::How;
use crate::repo::yaml::{Data, Diagnostic, Field, Located, Location, Node};

const NEVER_RENAMED: [&str; 3] = ["APIService", "CustomResourceDefinition", "Namespace"];

/// An entry of `labels`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Labels {
    pairs: Pairs,
    fields: Vec<FieldSpec>,
    // Kustomize knows of selectors and templates only in Kubernetes' own kinds.
    #[serde(rename = "includeSelectors")]
    _selectors: bool,
    #[serde(rename = "includeTemplates")]
    _templates: bool,
    #[serde(rename = "includeVolumeClaimTemplates")]
    _claims: bool,
}

/// One more map that labels go into.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FieldSpec {
    group: String,
    version: String,
    kind: String,
    path: String,
    create: bool,
}

pub fn apply(file: &Kustomization, resources: &mut Resources) -> Result<(), Diagnostic> {
    if let Some(namespace) = given(&file.namespace) {
        for resource in &mut resources.list {
            resource.remember_id();
            let value = Some(namespace.node().clone());
            let tree = put(&resource.tree, &["metadata", "namespace"], value);
            resource.change(Ok(tree), How::Metadata, namespace.location())?;
        }
    }
    if let Some(prefix) = given(&file.name_prefix) {
        rename(prefix, |name| format!("{}{name}", **prefix), resources)?;
    }
    if let Some(suffix) = given(&file.name_suffix) {
        rename(suffix, |name| format!("{name}{}", **suffix), resources)?;
    }
    for labels in &file.labels {
        let at = labels.location();
        stamp(&labels.pairs, &FieldSpec::of_all("labels"), at, resources)?;
        (labels.fields.iter()).try_for_each(|spec| stamp(&labels.pairs, spec, at, resources))?;
    }
    let mut common = |pairs: &Option<Located<Pairs>>, key| match pairs {
        Some(pairs) => stamp(pairs, &FieldSpec::of_all(key), pairs.location(), resources),
        None => Ok(()),
    };
    common(&file.common_labels, "labels")?;
    common(&file.common_annotations, "annotations")
}

fn rename(
    affix: &Text,
    new_name: impl Fn(&str) -> String,
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    let renamed = resources.list.iter_mut();
    for resource in renamed.filter(|resource| !NEVER_RENAMED.contains(&&*resource.id.kind)) {
        resource.remember_id();
        let name = Data::String(new_name(&resource.id.name).into());
        let name = Some(affix.node().with_data(name));
        let tree = put(&resource.tree, &["metadata", "name"], name);
        resource.change(Ok(tree), How::Metadata, affix.location())?;
    }
    Ok(())
}

fn stamp(
    pairs: &Pairs,
    spec: &FieldSpec,
    at: &Location,
    resources: &mut Resources,
) -> Result<(), Diagnostic> {
    let path = split(&spec.path, '/');
    let stamped = resources.list.iter_mut();
    for resource in stamped.filter(|resource| !pairs.is_empty() && spec.covers(&resource.id)) {
        let tree = stamp_at(&resource.tree, &path, pairs, spec.create);
        resource.change(tree, How::Metadata, at)?;
    }
    Ok(())
}

/// A list on the way stands for each of its items. A name that ends in `[]` is never made.
fn stamp_at(node: &Node, path: &[String], pairs: &Pairs, create: bool) -> Result<Node, Diagnostic> {
    let Some((step, rest)) = path.split_first() else {
        let mut fields = node.map()?.clone();
        for (name, value) in pairs {
            let value = value.node().clone();
            let key = value.with_data(Data::String(name.as_str().into()));
            fields.insert(name.as_str().into(), Field { key, value });
        }
        return Ok(node.with_data(Data::Map(fields)));
    };
    if let Some(items) = node.as_list() {
        let items = items.iter().map(|item| stamp_at(item, path, pairs, create));
        return Ok(node.with_data(Data::List(items.collect::<Result<_, _>>()?)));
    }
    node.map()?;
    let name = step.trim_end_matches("[]");
    let child = match (node.get(name), pairs.values().next()) {
        (Some(child), _) => child.clone(),
        (None, Some(first)) if create && name == step => {
            first.node().with_data(Data::Map(Default::default()))
        }
        (None, _) => return Ok(node.clone()),
    };
    Ok(put(
        node,
        &[name],
        Some(stamp_at(&child, rest, pairs, create)?),
    ))
}

impl FieldSpec {
    fn of_all(key: &str) -> Self {
        Self {
            path: format!("metadata/{key}"),
            create: true,
            ..Self::default()
        }
    }

    fn covers(&self, id: &Id) -> bool {
        let (group, version) = id.group_and_version();
        let parts = [
            (&self.group, group),
            (&self.version, version),
            (&self.kind, &id.kind),
        ];
        (parts.iter()).all(|(wanted, found)| wanted.is_empty() || wanted == found)
    }
}
