//! The repository's files at one revision.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::memory::Memory;
use super::path::{FileError, MAX_SNAPSHOT_BYTES, RepoPath};
use super::revision::Revision;
use super::tree::{self, Tree};

/// The files of one revision, read when first asked for. Cheap to clone, and an answer never
/// changes once it has been given.
#[derive(Clone)]
pub struct Snapshot(Arc<Shared>);

struct Shared {
    revision: Revision,
    base: RepoPath,
    /// `None` for a folder as it was pinned: it has only the answers given by then.
    tree: Option<Box<dyn Tree>>,
    answers: Mutex<Answers>,
}

/// Every answer given so far.
#[derive(Clone, Default)]
pub struct Answers {
    pub files: BTreeMap<RepoPath, Result<Arc<[u8]>, FileError>>,
    pub listings: BTreeMap<RepoPath, Result<Vec<RepoPath>, FileError>>,
    bytes: u64,
}

impl Snapshot {
    pub fn new(revision: Revision, base: RepoPath, tree: Option<Box<dyn Tree>>) -> Self {
        Self(Arc::new(Shared {
            revision,
            base,
            tree,
            answers: Mutex::default(),
        }))
    }

    /// A snapshot of files given as path and content.
    pub fn in_memory<'a, C: AsRef<[u8]>>(
        files: impl IntoIterator<Item = (&'a str, C)>,
    ) -> Result<Self, FileError> {
        let files = Box::new(Memory::new(files)?);
        Ok(Self::new(
            Revision::folder(),
            RepoPath::default(),
            Some(files),
        ))
    }

    #[cfg(test)]
    pub fn of<'a, C: AsRef<[u8]>>(files: impl IntoIterator<Item = (&'a str, C)>) -> Self {
        Self::in_memory(files).unwrap()
    }

    /// A copy in which these files differ. It has only the answers that have been given so far.
    pub fn with_files(&self, files: impl Iterator<Item = (RepoPath, Arc<[u8]>)>) -> Self {
        let copy = Self::new(self.revision().clone(), self.base().clone(), None);
        *copy.answers() = self.answers().clone();
        copy.answers()
            .files
            .extend(files.map(|(path, bytes)| (path, Ok(bytes))));
        copy
    }

    pub fn revision(&self) -> &Revision {
        &self.0.revision
    }

    /// The folder that holds `fleet.yaml`, from which its paths start.
    pub fn base(&self) -> &RepoPath {
        &self.0.base
    }

    /// A file's content.
    pub fn read(&self, path: &RepoPath) -> Result<Arc<[u8]>, FileError> {
        let mut answers = self.answers();
        if let Some(answer) = answers.files.get(path) {
            return answer.clone();
        }
        let content = self.tree(path).and_then(|tree| tree::read(tree, path));
        let answer = content.and_then(|content| {
            FileError::refuse_lfs_pointer(path, &content)?;
            let bytes = answers.bytes + content.len() as u64;
            if bytes > MAX_SNAPSHOT_BYTES {
                return Err(FileError::TooMuch(path.clone()));
            }
            answers.bytes = bytes;
            Ok(content)
        });
        answers.files.insert(path.clone(), answer.clone());
        answer
    }

    /// The file itself, or every file below a folder, in order. Names that start with a dot are
    /// left out below the folder. Any other entry that cannot be followed fails the listing.
    pub fn files_under(&self, path: &RepoPath) -> Result<Vec<RepoPath>, FileError> {
        let list = || tree::files_under(self.tree(path)?, path);
        let mut answers = self.answers();
        let listing = answers.listings.entry(path.clone()).or_insert_with(list);
        listing.clone()
    }

    /// Whether both are known to give the same answers: they are of one commit, and neither has
    /// met a damaged object. A folder is never known to be the same, unless it is from a pin.
    pub fn same_as(&self, other: &Self) -> bool {
        match (&self.0.tree, &other.0.tree) {
            (Some(ours), Some(theirs)) => {
                ours.is_immutable()
                    && theirs.is_immutable()
                    && self.revision() == other.revision()
                    && self.base() == other.base()
            }
            _ => self.is(other),
        }
    }

    /// What it reads from, if that is a `T`.
    pub fn source<T: Tree>(&self) -> Option<&T> {
        (self.0.tree.as_deref()? as &dyn Any).downcast_ref()
    }

    /// Whether one is a clone of the other.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn answers(&self) -> MutexGuard<'_, Answers> {
        self.0
            .answers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn tree(&self, asked: &RepoPath) -> Result<&dyn Tree, FileError> {
        (self.0.tree.as_deref()).ok_or_else(|| FileError::NotSaved(asked.clone()))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({} at {})", self.base(), self.revision().id)
    }
}
