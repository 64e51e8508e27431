//! What a source can say of commits other than its present one.

use git2::Repository;
use jiff::Timestamp;

use super::commit::Objects;
use super::error::SourceError;
use super::git::{self, Upstream};
use super::history::{self, Age};
use super::reader::{Kind, Source, State, git_error};
use super::snapshot::{Revision, Snapshot};
use super::{cache, folder};

impl Source {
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
    pub fn is_ancestor(&self, older: &str, newer: &str) -> Option<bool> {
        let repos = self.state().repositories();
        (repos.iter()).find_map(|repo| history::is_ancestor(repo, older, newer))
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
        let mut age = state.age(theirs, time, ours);
        if age == Age::Unsettled {
            state.deepen()?;
            age = state.age(theirs, time, ours);
        }
        Ok(age == Age::Newer)
    }
}

impl State {
    fn at(&self, id: &str) -> Result<Option<Snapshot>, SourceError> {
        let base = match &self.kind {
            Kind::Folder(path) => folder::base(&folder::locate(path)?)?,
            Kind::Git { base, .. } => base.clone(),
        };
        let clone = self.own_clone().map(|cache| cache.objects().clone());
        let local = self.local_repository().map(|repo| Objects::new(repo, None));
        let failed = |cause| git_error(&self.name, cause);
        for objects in clone.into_iter().chain(local) {
            let found = history::find(&objects.repo(), id).map_err(failed)?;
            if let Some(commit) = found {
                let snapshot = objects.snapshot(commit, &base);
                return snapshot.map(Some).map_err(|error| failed(error.into()));
            }
        }
        Ok(None)
    }

    fn age(&self, theirs: &str, time: Option<Timestamp>, ours: &Revision) -> Age {
        let repos = self.repositories();
        let knows = |repo: &&Repository| matches!(history::find(repo, theirs), Ok(Some(_)));
        let repo = repos.iter().find(knows).or(repos.first());
        repo.map_or(Age::NotNewer, |repo| history::age(repo, theirs, time, ours))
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

    /// Opened afresh, since an open repository remembers where its history was cut off.
    fn repositories(&self) -> Vec<Repository> {
        let clone = self.own_clone().map(cache::Cache::folder);
        let clone = clone.and_then(|folder| cache::open_clone(folder).ok());
        clone.into_iter().chain(self.local_repository()).collect()
    }

    /// A folder's cache holds only saved copies of it, which are no part of its history.
    fn own_clone(&self) -> Option<&cache::Cache> {
        (self.cache.as_ref()).filter(|_| matches!(self.kind, Kind::Git { .. }))
    }

    fn local_repository(&self) -> Option<Repository> {
        match &self.kind {
            Kind::Folder(path) => folder::repository(&folder::locate(path).ok()?),
            Kind::Git { upstream, .. } => match upstream {
                Upstream::Local(local) => git::open(&local.path).ok(),
                Upstream::Remote(_) => None,
            },
        }
    }
}
