//! What a source can say of commits other than its present one.

use std::sync::Arc;

use git2::Repository;
use jiff::Timestamp;

use super::commit::Objects;
use super::error::{GitError, SourceError};
use super::history::{self, Age};
use super::reader::{Kind, Source, State, git_error};
use super::upstream::{self, Upstream};
use super::{cache, folder};
use crate::model::snapshot::{Revision, Snapshot};

/// How one commit stands to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It is the other, or in its history. The other has this many commits that it lacks.
    Ancestor {
        distance: usize,
    },
    Descendant,
    /// It is on another branch, or not in the repository.
    Unrelated,
    /// A shallow history that is not ours to deepen cannot tell.
    Unknown,
}

impl Source {
    /// How `theirs` stands to `ours`. This deepens the clone if nothing else can tell. A folder
    /// outside Git has no history, and so comes before every commit.
    pub fn relation(&self, theirs: &str, ours: &str) -> Result<Relation, SourceError> {
        let (older, newer) = match (history::commit_of(theirs), history::commit_of(ours)) {
            (Some(older), Some(newer)) => (older, newer),
            (_, None) => return Ok(Relation::Ancestor { distance: 0 }),
            (None, _) => {
                return Ok(Relation::Ancestor {
                    distance: usize::MAX,
                });
            }
        };
        let mut is_ancestor = self.is_ancestor(theirs, ours)?;
        if is_ancestor.is_none() {
            self.deepen()?;
            is_ancestor = self.is_ancestor(theirs, ours)?;
        }
        if is_ancestor == Some(true) {
            let state = self.state();
            let mut repos = [state.history()?, state.local_repository()?]
                .into_iter()
                .flatten();
            let counts = repos.find_map(|repo| repo.graph_ahead_behind(newer, older).ok());
            // A shallow history names the parent of its oldest commit, and lacks it.
            let distance = counts.map_or(usize::from(newer != older), |(ahead, _)| ahead);
            return Ok(Relation::Ancestor { distance });
        }
        Ok(match (self.is_ancestor(ours, theirs)?, is_ancestor) {
            (Some(true), _) => Relation::Descendant,
            (_, Some(_)) => Relation::Unrelated,
            (_, None) => Relation::Unknown,
        })
    }

    /// The fleet at a commit, given by its id or by seven digits or more of it. Needs no network,
    /// and gives `None` for a commit that is not at hand.
    pub fn at(&self, commit: &str) -> Result<Option<Snapshot>, SourceError> {
        let state = self.state();
        state
            .at(commit)?
            .map(|snapshot| state.trusted(snapshot))
            .transpose()
    }

    /// Whether `older` is `newer` or in its history, if that can be told without the network. Both
    /// are full ids, and `-dirty` makes no difference.
    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<Option<bool>, SourceError> {
        let state = self.state();
        let ask = |repo: Option<Repository>| {
            let answer = repo.map_or(Ok(None), |repo| history::is_ancestor(&repo, older, newer));
            answer.map_err(|error| state.failed(error))
        };
        match ask(state.history()?) {
            Ok(Some(answer)) => Ok(Some(answer)),
            // Our copy of a local repository may lack commits, and does not record where a
            // shallow history ends.
            unsettled => match state.local_repository()? {
                None => unsettled,
                local => ask(local),
            },
        }
    }

    /// Fetches the whole history of every branch and tag, if ours is a shallow clone. Someone
    /// else's repository is left as it is.
    pub fn deepen(&self) -> Result<(), SourceError> {
        self.state().deepen()
    }

    /// Whether the revision `theirs`, said to be from `time`, is newer than ours. This deepens the
    /// clone if nothing else can tell.
    pub fn is_newer(
        &self,
        theirs: &str,
        time: Option<Timestamp>,
        ours: &Revision,
    ) -> Result<bool, SourceError> {
        let mut state = self.state();
        let mut age = state.age(theirs, time, ours)?;
        if age == Age::Unsettled {
            state.deepen()?;
            age = state.age(theirs, time, ours)?;
        }
        match age {
            Age::Newer => Ok(true),
            Age::NotNewer => Ok(false),
            Age::Unsettled => Err(SourceError::Shallow),
        }
    }
}

impl State {
    pub(super) fn at(&self, id: &str) -> Result<Option<Snapshot>, SourceError> {
        let base = match &self.kind {
            Kind::Folder(path) => folder::base(&folder::locate(path)?)?,
            Kind::Git { base, .. } => base.clone(),
        };
        let read = |objects: &Arc<Objects>| -> Result<_, GitError> {
            let found = history::find(&objects.repo(), id)?;
            let snapshot = found.map(|commit| objects.snapshot(commit, &base));
            Ok(snapshot.transpose()?)
        };
        if let Some(clone) = self.own_clone()
            && let Some(found) = read(clone.objects()).map_err(|error| self.failed(error))?
        {
            return Ok(Some(found));
        }
        let Some(local) = self.local_repository()? else {
            return Ok(None);
        };
        read(&Objects::new(local, None)).map_err(|error| self.failed(error))
    }

    pub(super) fn failed(&self, cause: impl Into<GitError>) -> SourceError {
        git_error(&self.name, cause.into())
    }

    fn age(
        &self,
        theirs: &str,
        time: Option<Timestamp>,
        ours: &Revision,
    ) -> Result<Age, SourceError> {
        let Some(repo) = self.history()? else {
            return Ok(Age::NotNewer);
        };
        history::age(&repo, theirs, time, ours).map_err(|error| self.failed(error))
    }

    fn deepen(&mut self) -> Result<(), SourceError> {
        let Kind::Git {
            upstream: Upstream::Remote(fetcher),
            ..
        } = &mut self.kind
        else {
            return Ok(());
        };
        let deepened = fetcher.deepen(self.cache.as_ref().map(cache::Cache::folder));
        deepened.map_err(|cause| git_error(&self.name, cause))
    }

    /// The repository that holds the history of our snapshots: none for a folder outside Git.
    /// Opened afresh, since an open repository remembers where its history was cut off.
    pub(super) fn history(&self) -> Result<Option<Repository>, SourceError> {
        let Some(clone) = self.own_clone() else {
            return self.local_repository();
        };
        let repo = cache::open_clone(clone.folder());
        repo.map(Some).map_err(|error| self.failed(error))
    }

    /// A folder's cache holds only saved copies of it, which are no part of its history.
    fn own_clone(&self) -> Option<&cache::Cache> {
        (self.cache.as_ref()).filter(|_| matches!(self.kind, Kind::Git { .. }))
    }

    pub(super) fn local_repository(&self) -> Result<Option<Repository>, SourceError> {
        match &self.kind {
            Kind::Folder(path) => folder::repository(&folder::locate(path)?),
            Kind::Git { upstream, .. } => match upstream {
                Upstream::Local(local) => {
                    (upstream::open(&local.path).map(Some)).map_err(|error| self.failed(error))
                }
                Upstream::Remote(_) => Ok(None),
            },
        }
    }
}
