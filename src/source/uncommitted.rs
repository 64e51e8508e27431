//! Finds the files that were read from a work tree, and that its commit does not have as they are.

use std::collections::BTreeSet;

use super::error::SourceError;
use super::history::commit_of;
use super::path::{FileError, RepoPath};
use super::reader::Source;
use super::snapshot::{Revision, Snapshot};

/// Follows the commit's id in the revision of a work tree with changes.
pub(super) const DIRTY: &str = "-dirty";

impl Revision {
    pub fn mark_dirty(&mut self) {
        if !self.id.ends_with(DIRTY) && commit_of(&self.id).is_some() {
            self.id.push_str(DIRTY);
        }
    }
}

impl Source {
    /// The files that were added, edited or deleted, among those that `snapshot` has been asked
    /// for: call it after rendering. `None` for a folder outside Git.
    ///
    /// `git status` would miss ignored files, and name files that the fleet does not read.
    pub fn uncommitted(
        &self,
        snapshot: &Snapshot,
    ) -> Result<Option<BTreeSet<RepoPath>>, SourceError> {
        if snapshot.commit().is_some() {
            return Ok(Some(BTreeSet::new()));
        }
        if self.state().history()?.is_none() {
            return Ok(None);
        }
        let head = commit_of(&snapshot.revision().id).map(|id| self.at(&id.to_string()));
        let head = match head.transpose()?.flatten() {
            Some(head) => head,
            None => Snapshot::in_memory::<&str>([])?,
        };
        Ok(Some(differences(snapshot, &head)))
    }
}

fn differences(on_disk: &Snapshot, head: &Snapshot) -> BTreeSet<RepoPath> {
    let answers = on_disk.answers();
    let edited = answers.files.iter();
    let edited = edited.filter(|(path, read)| read.as_ref().ok() != head.read(path).as_ref().ok());
    let mut paths: BTreeSet<_> = edited.map(|(path, _)| path.clone()).collect();
    for (folder, listed) in &answers.listings {
        let listed = BTreeSet::from_iter(listed.iter().flatten());
        match head.files_under(folder) {
            Ok(files) => paths.extend(files.into_iter().filter(|file| !listed.contains(file))),
            Err(FileError::NotFound(_)) => {}
            // Nothing can show that no file was deleted.
            Err(_) => drop(paths.insert(folder.clone())),
        }
    }
    paths
}
