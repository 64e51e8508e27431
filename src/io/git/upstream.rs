//! Takes snapshots of a Git repository, local or remote.

use std::path::{Path, PathBuf};

use git2::{ErrorClass, ErrorCode, Oid, Repository};

use super::cache::Cache;
use super::commit::Objects;
use super::error::GitError;
use super::fetch::Fetcher;
use super::rev::{Refs, RevError};
use crate::model::snapshot::{RepoPath, Snapshot};

/// A repository on this machine.
pub(super) struct Local {
    pub path: PathBuf,
    pub rev: Option<String>,
}

impl Local {
    /// Reads the repository where it lies, writing nothing.
    pub fn in_place(&self, base: &RepoPath) -> Result<Snapshot, GitError> {
        let (repo, commit) = self.resolve()?;
        Ok(Objects::new(repo, None).snapshot(commit, base)?)
    }

    fn resolve(&self) -> Result<(Repository, Oid), GitError> {
        let repo = open(&self.path)?;
        let commit = resolve(&repo, self.rev.as_deref())?;
        Ok((repo, commit))
    }
}

/// The commit that `rev` means in a local repository, which also knows `origin/main` and `HEAD~1`.
pub(super) fn resolve(repo: &Repository, rev: Option<&str>) -> Result<Oid, GitError> {
    match Refs::of(repo)?.select(rev) {
        Ok(wanted) => wanted.commit(repo),
        Err(error @ RevError::NoRef { .. }) => {
            let relative = rev.filter(|rev| rev.contains(['/', '~', '^']));
            let found =
                relative.and_then(|rev| repo.revparse_single(rev).ok()?.peel_to_commit().ok());
            Ok(found.ok_or(error)?.id())
        }
        Err(error) => Err(error.into()),
    }
}

pub(super) fn open(path: &Path) -> Result<Repository, GitError> {
    Repository::open(path).map_err(|error| match error.code() {
        ErrorCode::NotFound if path.exists() => GitError::NotRepository,
        ErrorCode::NotFound => GitError::NoPath,
        _ => error.into(),
    })
}

/// Where a clone gets its commits.
pub(super) enum Upstream {
    Local(Local),
    Remote(Box<Fetcher>),
}

impl Upstream {
    /// Brings the revision into `cache`, and reads it from there.
    pub fn snapshot(&mut self, cache: &mut Cache, base: &RepoPath) -> Result<Snapshot, GitError> {
        let commit = match self {
            Self::Remote(fetcher) => fetcher.fetch(cache.folder())?,
            Self::Local(local) => {
                let (repo, commit) = local.resolve()?;
                cache.copy(&repo, commit)?;
                commit
            }
        };
        cache.fetched(commit)?;
        Ok(cache.objects().snapshot(commit, base)?)
    }

    /// What is wrong with the clone, if that may be why `error` came about.
    pub fn blame(&self, cache: &Cache, error: &GitError) -> Option<String> {
        let GitError::Libgit2(error) = error else {
            return None;
        };
        // A fetch reads old commits, and takes deltas against old files, that no quick look covers.
        let in_history = match error.class() {
            ErrorClass::Odb | ErrorClass::Zlib => true,
            ErrorClass::Indexer => error.message().contains("delta"),
            _ => false,
        };
        match self {
            Self::Remote(_) if in_history => Some(error.message().into()),
            _ => cache.damage(),
        }
    }
}
