//! The repository's files at one revision.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::commit::Commit;
use super::folder::Folder;
use super::lock;
use super::path::{FileError, MAX_SNAPSHOT_BYTES, RepoPath};
use super::tree::{self, Tree};

/// What a snapshot was taken of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// A full commit id; `<id>-dirty` for a checkout with changes; `folder` outside Git.
    pub id: String,
    /// The commit's subject line.
    pub subject: Option<String>,
    /// The committer's time. `None` outside Git.
    pub time: Option<Timestamp>,
}

impl Revision {
    /// The id for people: a commit's first seven digits, and `-dirty` if it has that.
    pub fn short(&self) -> String {
        Self::shorten(&self.id)
    }

    /// The same, of a bare id.
    pub fn shorten(id: &str) -> String {
        match (id.get(..7), id.get(40..)) {
            (Some(digits), Some(suffix)) => format!("{digits}{suffix}"),
            _ => id.into(),
        }
    }

    pub(super) fn folder() -> Self {
        Self {
            id: "folder".into(),
            subject: None,
            time: None,
        }
    }

    pub(super) fn of(commit: &git2::Commit<'_>) -> Self {
        let subject = commit.summary_bytes().map(String::from_utf8_lossy);
        Self {
            id: commit.id().to_string(),
            subject: subject.map(Into::into),
            time: Timestamp::from_second(commit.time().seconds()).ok(),
        }
    }
}

/// The files of one revision, read when first asked for. Cheap to clone, and an answer never
/// changes once it has been given.
#[derive(Clone)]
pub struct Snapshot(Arc<Shared>);

struct Shared {
    revision: Revision,
    base: RepoPath,
    backing: Backing,
    answers: Mutex<Answers>,
}

/// Where new answers come from.
pub(super) enum Backing {
    Commit(Commit),
    Folder(Folder),
    /// A folder as it was pinned: it has only the answers given by then.
    Saved,
    Memory(super::memory::Memory),
}

/// Every answer given so far.
#[derive(Default)]
pub(super) struct Answers {
    pub files: BTreeMap<RepoPath, Result<Arc<[u8]>, FileError>>,
    pub listings: BTreeMap<RepoPath, Result<Vec<RepoPath>, FileError>>,
    bytes: u64,
}

impl Snapshot {
    pub(super) fn new(revision: Revision, base: RepoPath, backing: Backing) -> Self {
        Self(Arc::new(Shared {
            revision,
            base,
            backing,
            answers: Mutex::default(),
        }))
    }

    /// A snapshot of files given as path and content.
    pub fn in_memory<'a, C: AsRef<[u8]>>(
        files: impl IntoIterator<Item = (&'a str, C)>,
    ) -> Result<Self, FileError> {
        let files = Backing::Memory(super::memory::Memory::new(files)?);
        Ok(Self::new(Revision::folder(), RepoPath::default(), files))
    }

    #[cfg(test)]
    pub fn of<'a, C: AsRef<[u8]>>(files: impl IntoIterator<Item = (&'a str, C)>) -> Self {
        Self::in_memory(files).unwrap()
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
        if matches!(self.0.backing, Backing::Saved) {
            return self.is(other);
        }
        let sound = |snapshot: &Self| snapshot.commit().is_some_and(Commit::is_sound);
        sound(self)
            && sound(other)
            && self.revision() == other.revision()
            && self.base() == other.base()
    }

    pub(super) fn commit(&self) -> Option<&Commit> {
        match &self.0.backing {
            Backing::Commit(commit) => Some(commit),
            _ => None,
        }
    }

    /// Whether one is a clone of the other.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn answers(&self) -> MutexGuard<'_, Answers> {
        lock(&self.0.answers)
    }

    fn tree(&self, asked: &RepoPath) -> Result<&dyn Tree, FileError> {
        match &self.0.backing {
            Backing::Commit(commit) => Ok(commit),
            Backing::Folder(folder) => Ok(folder),
            Backing::Saved => Err(FileError::NotSaved(asked.clone())),
            Backing::Memory(memory) => Ok(memory),
        }
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({} at {})", self.base(), self.revision().id)
    }
}
