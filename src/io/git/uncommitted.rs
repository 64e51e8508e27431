//! Finds the files that were read from a work tree, and that its commit does not have as they are.

use std::collections::BTreeSet;
use std::path::Path;

use git2::{FileMode, IndexEntryExtendedFlag, IndexEntryFlag, Repository, Status};

use super::commit::Commit;
use super::error::SourceError;
use super::history::commit_of;
use super::reader::Source;
use crate::model::snapshot::{FileError, RepoPath, Revision, Snapshot};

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
        if snapshot.source::<Commit>().is_some() {
            return Ok(Some(BTreeSet::new()));
        }
        let Some(repo) = self.state().history()? else {
            return Ok(None);
        };
        let head = commit_of(&snapshot.revision().id).map(|id| self.at(&id.to_string()));
        let head = match head.transpose()?.flatten() {
            Some(head) => head,
            None => Snapshot::in_memory::<&str>([])?,
        };
        let paths = differences(&repo, snapshot, &head);
        paths.map(Some).map_err(|error| self.state().failed(error))
    }
}

fn differences(
    repo: &Repository,
    on_disk: &Snapshot,
    head: &Snapshot,
) -> Result<BTreeSet<RepoPath>, git2::Error> {
    let (answers, mut paths) = (on_disk.answers(), BTreeSet::new());
    for (path, read) in &answers.files {
        if read.as_ref().ok() != head.read(path).as_ref().ok() && !is_only_converted(repo, path)? {
            paths.insert(path.clone());
        }
    }
    for (folder, listed) in &answers.listings {
        let on_disk = BTreeSet::from_iter(listed.iter().flatten());
        match head.files_under(folder) {
            Ok(files) => paths.extend(files.into_iter().filter(|file| !on_disk.contains(file))),
            Err(FileError::NotFound(_)) => {}
            // The render reports it.
            Err(_) if listed.is_err() => {}
            // Nothing can show that no file was deleted.
            Err(_) => drop(paths.insert(folder.clone())),
        }
    }
    Ok(paths)
}

/// Whether a file differs from its blob only by Git's own conversion, as of line endings.
fn is_only_converted(repo: &Repository, path: &RepoPath) -> Result<bool, git2::Error> {
    let path = Path::new(path.as_str());
    // Git looks neither behind a symlink, nor at a file that it was told to assume unchanged.
    let is_compared = repo.index()?.get_path(path, 0).is_some_and(|entry| {
        entry.mode != u32::from(FileMode::Link)
            && entry.flags & IndexEntryFlag::VALID.bits() == 0
            && entry.flags_extended & IndexEntryExtendedFlag::SKIP_WORKTREE.bits() == 0
    });
    Ok(is_compared && repo.status_file(path)? == Status::CURRENT)
}
