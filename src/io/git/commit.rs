//! A commit's files, read from Git's objects with no checkout.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use git2::{Oid, Repository};
use tempfile::TempDir;

use super::lock;
use crate::model::snapshot::path::{MAX_FILE_BYTES, utf8};
use crate::model::snapshot::tree::{Entry, Tree};
use crate::model::snapshot::{FileError, RepoPath, Revision, Snapshot};

/// An open repository, shared by the snapshots taken from it.
pub(super) struct Objects {
    repo: Mutex<Repository>,
    damaged: AtomicBool,
    /// A temporary clone lives for as long as anything reads from it.
    _scratch: Option<Arc<TempDir>>,
}

impl Objects {
    pub fn new(repo: Repository, scratch: Option<Arc<TempDir>>) -> Arc<Self> {
        Arc::new(Self {
            repo: Mutex::new(repo),
            damaged: AtomicBool::new(false),
            _scratch: scratch,
        })
    }

    pub fn repo(&self) -> MutexGuard<'_, Repository> {
        lock(&self.repo)
    }

    /// Whether an object that must be here could not be read.
    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Ordering::Relaxed)
    }

    /// Runs a read that only damage can fail. Snapshots are lazy, so this is how damage deep in a
    /// clone comes to light.
    pub fn read<T>(
        &self,
        read: impl FnOnce(&Repository) -> Result<T, git2::Error>,
    ) -> Result<T, git2::Error> {
        read(&self.repo()).inspect_err(|error| {
            // An error with no class is one of our own making, which a new clone would not fix.
            let damaged = error.class() != git2::ErrorClass::None;
            self.damaged.fetch_or(damaged, Ordering::Relaxed);
        })
    }

    pub fn snapshot(self: &Arc<Self>, id: Oid, base: &RepoPath) -> Result<Snapshot, git2::Error> {
        let (revision, root) = self.read(|repo| {
            let commit = repo.find_commit(id)?;
            Ok((revision_of(&commit), commit.tree()?.id()))
        })?;
        let commit = Box::new(Commit {
            objects: self.clone(),
            id,
            root,
            folders: Mutex::default(),
        });
        Ok(Snapshot::new(revision, base.clone(), Some(commit)))
    }
}

pub(super) fn revision_of(commit: &git2::Commit<'_>) -> Revision {
    let subject = commit.summary_bytes().map(String::from_utf8_lossy);
    Revision {
        id: commit.id().to_string(),
        subject: subject.map(Into::into),
        time: jiff::Timestamp::from_second(commit.time().seconds()).ok(),
    }
}

pub(super) struct Commit {
    objects: Arc<Objects>,
    id: Oid,
    root: Oid,
    /// libgit2 caches only small trees, and would inflate a large one again for each file in it.
    folders: Mutex<HashMap<Oid, Arc<Children>>>,
}

type Children = BTreeMap<Vec<u8>, Child>;

#[derive(Clone, Copy)]
struct Child {
    id: Oid,
    mode: i32,
}

const FOLDER: i32 = 0o040_000;
const LINK: i32 = 0o120_000;
const SUBMODULE: i32 = 0o160_000;

impl Commit {
    pub fn id(&self) -> Oid {
        self.id
    }

    pub fn objects(&self) -> &Arc<Objects> {
        &self.objects
    }

    fn find(&self, path: &RepoPath) -> Result<Option<Child>, FileError> {
        let mut at = Child {
            id: self.root,
            mode: FOLDER,
        };
        for name in path.names() {
            match self.children(at.id, path)?.get(name.as_bytes()) {
                Some(child) => at = *child,
                None => return Ok(None),
            }
        }
        Ok(Some(at))
    }

    fn id_of(&self, path: &RepoPath) -> Result<Oid, FileError> {
        let id = self.find(path)?.map(|child| child.id);
        id.ok_or_else(|| FileError::NotFound(path.clone()))
    }

    fn children(&self, tree: Oid, path: &RepoPath) -> Result<Arc<Children>, FileError> {
        let mut folders = lock(&self.folders);
        if let Some(children) = folders.get(&tree) {
            return Ok(children.clone());
        }
        let children = self.read(path, |repo| {
            let child = |entry: git2::TreeEntry<'_>| {
                let (id, mode) = (entry.id(), entry.filemode());
                (entry.name_bytes().to_vec(), Child { id, mode })
            };
            Ok(repo.find_tree(tree)?.iter().map(child).collect())
        })?;
        Ok(folders.entry(tree).or_insert(Arc::new(children)).clone())
    }

    fn blob(&self, id: Oid, path: &RepoPath) -> Result<Arc<[u8]>, FileError> {
        // The header gives the size, so a huge file is never inflated.
        let (size, _) = self.read(path, |repo| repo.odb()?.read_header(id))?;
        if size as u64 > MAX_FILE_BYTES {
            return Err(FileError::TooLarge(path.clone()));
        }
        self.read(path, |repo| Ok(repo.find_blob(id)?.content().into()))
    }

    fn read<T>(
        &self,
        path: &RepoPath,
        read: impl FnOnce(&Repository) -> Result<T, git2::Error>,
    ) -> Result<T, FileError> {
        let result = self.objects.read(read);
        result.map_err(|error| FileError::unreadable(path, error.message()))
    }
}

impl Tree for Commit {
    fn is_immutable(&self) -> bool {
        !self.objects.is_damaged()
    }

    fn entry(&self, path: &RepoPath) -> Result<Option<Entry>, FileError> {
        let Some(child) = self.find(path)? else {
            return Ok(None);
        };
        Ok(Some(match child.mode {
            FOLDER => Entry::Folder,
            LINK => Entry::Link(utf8(path, &self.blob(child.id, path)?)?.into()),
            SUBMODULE => Entry::Submodule,
            _ => Entry::File,
        }))
    }

    fn names(&self, folder: &RepoPath) -> Result<Vec<Vec<u8>>, FileError> {
        let children = self.children(self.id_of(folder)?, folder)?;
        Ok(children.keys().cloned().collect())
    }

    fn content(&self, file: &RepoPath) -> Result<Arc<[u8]>, FileError> {
        self.blob(self.id_of(file)?, file)
    }
}
