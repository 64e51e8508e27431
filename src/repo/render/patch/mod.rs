//! The patches of overrides: which objects each one is for, and what it may not do to them.

pub mod json;
mod keyed;
pub mod merge;
pub mod propose;

use std::sync::{Arc, OnceLock};

use super::files::Files;
use super::template::Template;
use super::trail::How;
use super::{Draft, check_size, manifest};
use crate::model::karpenter::{FieldPath, GroupKind, ObjectId};
use crate::model::suggest;
use crate::repo::expression::Scope;
use crate::repo::fleet::{Patch, PatchSource, Target};
use crate::repo::yaml::{Data, Diagnostic, Node};

/// Whether a merge patch changes a list of this name entry by entry.
pub fn merges_by_key(field: &str) -> bool {
    keyed::KeyedList::named(field).is_some()
}

/// One entry of `patches`, read when a cluster first needs it.
pub struct Patcher {
    patch: Patch,
    documents: OnceLock<Result<Vec<Arc<Template>>, Diagnostic>>,
}

impl Patcher {
    pub fn new(patch: Patch) -> Self {
        Self {
            patch,
            documents: OnceLock::new(),
        }
    }

    pub fn apply(
        &self,
        files: &Files,
        scope: &mut Scope,
        draft: &mut Draft,
    ) -> Result<(), Diagnostic> {
        let documents = self.documents.get_or_init(|| self.read(files));
        let applied = documents
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|documents| {
                documents
                    .iter()
                    .try_for_each(|document| self.apply_document(document, scope, draft))
            });
        applied.map_err(|error| error.or_at(&self.patch.location))
    }

    fn read(&self, files: &Files) -> Result<Vec<Arc<Template>>, Diagnostic> {
        let documents = match &self.patch.source {
            PatchSource::File(path) => files.load(path)?,
            PatchSource::Inline(text) if text.as_str().is_some() => files
                .reader()
                .load_embedded(text.string()?, text.location())?,
            PatchSource::Inline(patch) => vec![patch.clone()],
        };
        if documents.is_empty() {
            return Err(Diagnostic::new("this patch is empty"));
        }
        documents
            .iter()
            .map(|document| files.template(document))
            .collect()
    }

    fn apply_document(
        &self,
        template: &Template,
        scope: &mut Scope,
        draft: &mut Draft,
    ) -> Result<(), Diagnostic> {
        let patch = &template.render(scope)?;
        if !matches!(patch.data(), Data::Map(_) | Data::List(_)) {
            return Err(patch.expected("a merge patch (a map) or a JSON patch (a list)"));
        }
        let ids = match &self.patch.target {
            Some(target) => targeted(target, draft)?,
            None => named(patch, draft)?,
        };
        if ids.is_empty() {
            draft.note(Diagnostic::at(
                &self.patch.location,
                "this patch's target matches no object",
            ));
            return Ok(());
        }
        let mut changed = false;
        for id in &ids {
            changed |= apply_to(id, patch, scope, draft)?;
            if let Some(object) = draft.objects.get_mut(id) {
                let (entry, written) = (&self.patch.location, Some(template.written()));
                object.trail =
                    (object.trail).then_from(How::Override, entry, &object.tree, written);
            }
        }
        if !changed {
            draft.note(patch.error("this patch changes nothing"));
        }
        Ok(())
    }
}

/// Returns whether the object changed.
fn apply_to(
    id: &ObjectId,
    patch: &Node,
    scope: &mut Scope,
    draft: &mut Draft,
) -> Result<bool, Diagnostic> {
    let Some(mut object) = draft.objects.remove(id) else {
        return Ok(false);
    };
    let mut notes = Vec::new();
    let patched = match patch.as_list() {
        Some(operations) => json::apply(&object.tree, operations, scope).map(Some),
        None => merge::merge(Some(&object.tree), patch, &mut notes),
    };
    let patched = patched
        .map_err(|error| error.with_related(format!("patching {id}"), object.tree.location()))?;
    notes.into_iter().for_each(|note| draft.note(note));
    let Some(patched) = patched else {
        return Ok(true);
    };
    check_size(&patched, scope)?;
    check_identity(id, &object.tree, &patched, patch)?;
    let changed = patched.view() != object.tree.view();
    object.tree = patched;
    draft.objects.insert(id.clone(), object);
    Ok(changed)
}

fn targeted(target: &Target, draft: &Draft) -> Result<Vec<ObjectId>, Diagnostic> {
    let mut ids = Vec::new();
    for (id, object) in &draft.objects {
        if target.matches(id, &manifest::strings(&object.tree, "labels")?) {
            ids.push(id.clone());
        }
    }
    Ok(ids)
}

/// With no target, a patch says itself what it is for, so finding none of it is a mistake.
fn named(patch: &Node, draft: &Draft) -> Result<Vec<ObjectId>, Diagnostic> {
    let [api_version, kind, name] = identity(patch).map(|node| node.map(Node::string).transpose());
    let (api_version, name) = (api_version?, name?);
    let Some(kind) = kind? else {
        let error = patch.error("this patch does not say which objects it is for");
        return Err(error
            .with_help("give it a `target`, or a merge patch its own `kind` and `metadata.name`"));
    };
    let group =
        api_version.map(|api_version| GroupKind::of_manifest(api_version, kind).group.clone());
    let ids = draft.objects.keys().filter(|id| {
        id.kind.kind == kind
            && group.iter().all(|group| *group == id.kind.group)
            && name.iter().all(|name| *name == id.name)
    });
    let ids: Vec<_> = ids.cloned().collect();
    if !ids.is_empty() {
        return Ok(ids);
    }
    let wanted = name.map_or(kind.into(), |name| format!("{kind}/{name}"));
    let known: Vec<_> = draft.objects.keys().map(ObjectId::to_string).collect();
    let help = match suggest::closest(&wanted, known.iter().map(String::as_str)) {
        Some(near) if near == wanted => "check the patch's `apiVersion`".into(),
        Some(near) => format!("did you mean `{near}`?"),
        None => "narrow the override's `clusters`, or add a `target`, which may match nothing"
            .to_string(),
    };
    Err(patch
        .error(format!("there is no {wanted} to patch"))
        .with_help(help))
}

const IDENTITY: [&[&str]; 3] = [&["apiVersion"], &["kind"], &["metadata", "name"]];

fn identity(tree: &Node) -> [Option<&Node>; 3] {
    IDENTITY.map(|keys| keys.iter().try_fold(tree, |node, key| node.get(key)))
}

/// A renamed pool is a new pool, and an old one that left Git.
fn check_identity(
    id: &ObjectId,
    before: &Node,
    after: &Node,
    patch: &Node,
) -> Result<(), Diagnostic> {
    for ((keys, old), new) in IDENTITY
        .into_iter()
        .zip(identity(before))
        .zip(identity(after))
    {
        if old.and_then(Node::as_str) != new.and_then(Node::as_str) {
            let path = FieldPath::of(keys);
            let error = new
                .unwrap_or(patch)
                .error(format!("a patch cannot change the `{path}` of {id}"));
            return Err(error.with_help(format!(
                "leave `{path}` out of the patch, or narrow its `target`"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
