//! Kustomizations, built as `kustomize build` builds them, on trees that keep their places.
//!
//! A build depends on no cluster. So each file is parsed once, each base is built once, and an
//! overlay shares with its base every subtree that it leaves alone.

mod build;
mod external;
mod field_path;
mod file;
mod generator;
mod json;
mod merge;
mod metadata;
mod patches;
mod replacement;
mod resource;
mod scalar;
mod select;
mod surprises;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::cache::Cache;
use super::trail::Trail;
pub use resource::put;

use crate::model::snapshot::{FileError, RepoPath, Snapshot};
use crate::repo::yaml::{Budget, Diagnostic, Node, Reader};
use file::Kustomization;
use resource::Resources;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Builds the kustomizations of one revision, from any number of threads.
pub struct Kustomizer {
    snapshot: Snapshot,
    reader: Reader,
    documents: Cache<RepoPath, Result<Arc<[Node]>, Diagnostic>>,
    kustomizations: Cache<RepoPath, Result<Option<Arc<Kustomization>>, Diagnostic>>,
    /// Not a [`Cache`]: two threads that entered a cycle at different points would wait for each other.
    bases: Mutex<HashMap<Root, Arc<Resources>>>,
}

/// All that a build depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Root {
    pub path: RepoPath,
    /// The policy's `skipExternal`.
    pub skipped: Vec<String>,
}

/// What `kustomize build` would print.
pub struct Output {
    /// Each document, and the steps that made it.
    pub documents: Vec<(Node, Trail)>,
    /// What kustomize does that its user may not expect.
    pub notes: Vec<Diagnostic>,
}

impl Kustomizer {
    pub fn new(snapshot: Snapshot, budget: &Budget) -> Self {
        Self {
            snapshot,
            reader: Reader::kustomize(budget),
            documents: Cache::default(),
            kustomizations: Cache::default(),
            bases: Mutex::default(),
        }
    }

    /// `None` unless the path is a kustomization file, or the folder of one.
    pub fn output(&self, Root { path, skipped }: &Root) -> Result<Option<Output>, Diagnostic> {
        let folder = match path.as_str().rsplit('/').next() {
            Some(name) if FILE_NAMES.contains(&name) => path.join("..")?,
            _ if self.is_folder(path) => path.clone(),
            _ => return Ok(None),
        };
        let Some(kustomization) = self.kustomization(&folder)? else {
            return Ok(None);
        };
        build::output(self, &folder, skipped, &kustomization).map(Some)
    }

    fn is_folder(&self, path: &RepoPath) -> bool {
        matches!(self.snapshot.read(path), Err(FileError::IsFolder(_)))
    }

    fn kustomization(&self, folder: &RepoPath) -> Result<Option<Arc<Kustomization>>, Diagnostic> {
        self.kustomizations.get(folder, || {
            let mut found = Vec::new();
            for name in FILE_NAMES {
                let path = folder.join(name)?;
                match self.snapshot.read(&path) {
                    Ok(bytes) => found.push((path, bytes)),
                    Err(FileError::NotFound(_) | FileError::IsFolder(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            match &found[..] {
                [] => Ok(None),
                [(path, bytes)] => Ok(Some(Arc::new(Kustomization::read(
                    &self.reader,
                    path,
                    bytes,
                )?))),
                [(first, _), (second, _), ..] => Err(Diagnostic::new(format!(
                    "`{first}` and `{second}` are two kustomizations in one folder"
                ))),
            }
        })
    }

    /// The documents of a file of resources, patches or replacements.
    fn documents(&self, path: &RepoPath) -> Result<Arc<[Node]>, Diagnostic> {
        self.documents.get(path, || {
            let documents = self
                .reader
                .load(path.as_str(), &self.snapshot.read(path)?)?;
            resource::unpack(&documents).map(Arc::from)
        })
    }
}

#[cfg(test)]
mod tests;
