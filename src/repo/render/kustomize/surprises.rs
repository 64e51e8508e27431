//! What kustomize does in silence, and its user seldom means.

use super::resource::{Resource, get};
use crate::model::humanize::list;
use crate::repo::yaml::{Diagnostic, Location, Node};

const KEYED_LISTS: [(&str, &[&str]); 4] = [
    ("requirement", &["spec", "template", "spec", "requirements"]),
    ("requirement", &["spec", "requirements"]),
    ("taint", &["spec", "template", "spec", "taints"]),
    (
        "startup taint",
        &["spec", "template", "spec", "startupTaints"],
    ),
];

/// The requirements and taints that went when a patch replaced their list. To empty or remove a
/// list is plainly meant.
pub fn dropped_entries(before: &Node, after: &Resource, patch: &Location) -> Vec<Diagnostic> {
    fn keys(list: &Node) -> impl Iterator<Item = &str> {
        let items = list.as_list().into_iter().flatten();
        items.filter_map(|item| item.get("key")?.as_str())
    }
    let dropped = |(what, path): (&str, &[&str])| {
        let (old, new) = (get(before, path)?, get(&after.tree, path)?);
        if old == new || new.as_list()?.is_empty() {
            return None;
        }
        let gone = keys(old).filter(|key| !keys(new).any(|kept| kept == *key));
        let gone: Vec<_> = gone.map(|key| format!("`{key}`")).collect();
        let (id, plural) = (&after.id, if gone.len() > 1 { "s" } else { "" });
        (!gone.is_empty() && id.group_kind().role().is_some()).then(|| {
            let message = format!(
                "this patch drops the {what}{plural} {} of {id}",
                list(gone, 5)
            );
            Diagnostic::at(patch, message).with_help(
                "kustomize replaces a list whole: repeat each entry that should stay, \
                 or use a JSON patch's `remove` for those that should go",
            )
        })
    };
    KEYED_LISTS.into_iter().filter_map(dropped).collect()
}

/// The labels and annotations that a patch means to remove, and sets instead.
pub fn nulls_as_text(patch: &Node) -> Vec<Diagnostic> {
    let maps = ["labels", "annotations"].map(|key| get(patch, &["metadata", key])?.as_map());
    let fields = maps.into_iter().flatten().flatten();
    let nulls = fields.filter(|(_, field)| field.value.is_null());
    let note = |(name, field): (_, &crate::repo::yaml::Field)| {
        let message = format!("kustomize turns this null into text, and does not remove `{name}`");
        (field.key.error(message)).with_help("use a JSON patch's `remove`")
    };
    nulls.map(note).collect()
}

/// The pools that still name a class as it was called before it was renamed.
pub fn orphaned_pools(resources: &[Resource]) -> Vec<Diagnostic> {
    let orphan = |pool: &Resource| {
        let reference = get(&pool.tree, &["spec", "template", "spec", "nodeClassRef"])?;
        let (kind, at) = (reference.get("kind")?.as_str()?, reference.get("name")?);
        let name = at.as_str()?;
        let classes = || resources.iter().filter(|class| &*class.id.kind == kind);
        if classes().any(|class| &*class.id.name == name) {
            return None;
        }
        let class = classes().find(|class| class.ids().any(|id| &*id.name == name))?;
        let renamed = get(&class.tree, &["metadata", "name"])?;
        let message = format!(
            "{} refers to {kind}/{name}, which is now named `{}`",
            pool.id, class.id.name
        );
        let help = "kustomize does not follow a `nodeClassRef`: copy the name with `replacements`";
        Some(
            (at.error(message)
                .with_related("renamed", renamed.location()))
            .with_help(help),
        )
    };
    resources.iter().filter_map(orphan).collect()
}
