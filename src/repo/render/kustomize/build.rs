//! The order in which a kustomization's fields take effect, and the way down to its bases.

use std::sync::{Arc, PoisonError};

use super::file::{Kustomization, Text, follow};
use super::resource::{Resource, Resources};
use super::{
    Kustomizer, Output, Root, external, generator, metadata, patches, replacement, surprises,
};
use crate::model::snapshot::RepoPath;
use crate::repo::render::trail::How;
use crate::repo::yaml::Diagnostic;

/// A symlink can make a cycle in which no path comes twice.
const MAX_NESTING: usize = 32;

/// Each level that includes the next one twice doubles the work.
const MAX_INCLUDED: usize = 1000;

/// A kustomization's folder, and those that led to it.
pub struct Folder<'a> {
    pub kustomizer: &'a Kustomizer,
    pub path: &'a RepoPath,
    skipped: &'a [String],
    parent: Option<&'a Folder<'a>>,
}

pub fn output(
    kustomizer: &Kustomizer,
    path: &RepoPath,
    skipped: &[String],
    kustomization: &Kustomization,
) -> Result<Output, Diagnostic> {
    let folder = Folder {
        kustomizer,
        path,
        skipped,
        parent: None,
    };
    let mut resources = Resources::default();
    folder.apply(kustomization, &mut resources)?;
    resources.list.retain(|resource| !resource.is_local());
    let mut notes = resources.notes;
    notes.extend(surprises::orphaned_pools(&resources.list));
    let documents = resources.list.into_iter().map(Resource::finish).collect();
    Ok(Output { documents, notes })
}

impl Folder<'_> {
    /// A component finds its includer's resources here. Any other kustomization finds none.
    fn apply(&self, file: &Kustomization, resources: &mut Resources) -> Result<(), Diagnostic> {
        for entry in file.resources.iter().chain(&file.bases) {
            (self.include(entry, resources)).map_err(|error| error.or_at(entry.location()))?;
        }
        for chart in &file.charts {
            external::skip_chart(chart, self.skipped)?;
            resources.is_partial = true;
        }
        generator::apply(self, file, resources)?;
        for entry in &file.components {
            let applied = self.descend(entry, true, |folder, component| {
                count_included(resources, 1)?;
                folder.apply(component, resources)
            });
            applied.map_err(|error| error.or_at(entry.location()))?;
        }
        patches::apply_strategic_merge(self, &file.patches_strategic_merge, resources)?;
        patches::apply(self, &file.patches, resources)?;
        metadata::apply(file, resources)?;
        patches::apply_json6902(self, &file.patches_json6902, resources)?;
        replacement::apply(self, &file.replacements, resources)
    }

    fn include(&self, entry: &Text, resources: &mut Resources) -> Result<(), Diagnostic> {
        if external::is_remote(entry) {
            resources.is_partial = true;
            return external::skip_remote(entry, self.skipped);
        }
        let path = follow(self.path, entry)?;
        if !self.kustomizer.is_folder(&path) {
            for document in self.kustomizer.documents(&path)?.iter() {
                resources.add(Resource::new(document, How::Manifest, entry.location())?)?;
            }
            return Ok(());
        }
        let base = self.descend(entry, false, |folder, base| folder.build(base))?;
        count_included(resources, base.included + 1)?;
        resources.is_partial |= base.is_partial;
        resources.notes.extend(base.notes.iter().cloned());
        (base.list.iter()).try_for_each(|resource| resources.add(resource.clone()))
    }

    fn build(&self, file: &Kustomization) -> Result<Arc<Resources>, Diagnostic> {
        let bases = || (self.kustomizer.bases.lock()).unwrap_or_else(PoisonError::into_inner);
        let root = Root {
            path: self.path.clone(),
            skipped: self.skipped.to_vec(),
        };
        if let Some(built) = bases().get(&root) {
            return Ok(Arc::clone(built));
        }
        let mut resources = Resources::default();
        self.apply(file, &mut resources)?;
        let built = Arc::new(resources);
        bases().insert(root, Arc::clone(&built));
        Ok(built)
    }

    fn descend<T>(
        &self,
        entry: &Text,
        as_component: bool,
        visit: impl FnOnce(&Folder<'_>, &Kustomization) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let path = follow(self.path, entry)?;
        self.refuse_cycle(&path)?;
        let file = self.kustomizer.kustomization(&path)?;
        let file = file.ok_or_else(|| entry.error(format!("`{path}` holds no kustomization")))?;
        if file.is_component() != as_component {
            let (what, list) = match as_component {
                true => ("is not", "resources"),
                false => ("is", "components"),
            };
            let error = entry.error(format!("`{path}` {what} a Component"));
            return Err(error.with_help(format!("list it under `{list}`")));
        }
        let folder = Folder {
            kustomizer: self.kustomizer,
            path: &path,
            skipped: self.skipped,
            parent: Some(self),
        };
        visit(&folder, &file)
    }

    fn refuse_cycle(&self, next: &RepoPath) -> Result<(), Diagnostic> {
        let above = || std::iter::successors(Some(self), |folder| folder.parent);
        if let Some(steps) = above().position(|folder| folder.path == next) {
            let cycle = above().take(steps + 1);
            let names = cycle.fold(format!("`{next}`"), |rest, folder| {
                format!("`{}` includes {rest}", folder.path)
            });
            return Err(Diagnostic::new(format!("a cycle: {names}")));
        }
        if above().count() >= MAX_NESTING {
            return Err(Diagnostic::new(format!(
                "kustomizations nest deeper than the limit of {MAX_NESTING} levels"
            )));
        }
        Ok(())
    }
}

fn count_included(resources: &mut Resources, more: usize) -> Result<(), Diagnostic> {
    resources.included += more;
    if resources.included > MAX_INCLUDED {
        return Err(Diagnostic::new(format!(
            "this includes more bases and components than the limit of {MAX_INCLUDED}"
        )));
    }
    Ok(())
}
