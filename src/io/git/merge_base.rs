//! Finds the commit at which a branch left another, for `plan --base`.

use git2::{ErrorCode, Oid, Repository};

use super::error::SourceError;
use super::history;
use super::reader::{Kind, Source, State};
use super::upstream::{self, Upstream};
use crate::model::snapshot::{Revision, Snapshot};

pub struct MergeBase {
    pub snapshot: Snapshot,
    /// Whether the base has commits that the branch lacks.
    pub is_behind_base: bool,
}

impl Source {
    /// The fleet at the merge base of `head` and `base`. A server's history is needed, so call
    /// [`Source::deepen`] first.
    pub fn merge_base(&self, head: &Revision, base: &str) -> Result<MergeBase, SourceError> {
        let (common, tip) = self.state().merge_base(head, base)?;
        let snapshot = self.at(&common.to_string())?;
        Ok(MergeBase {
            snapshot: snapshot.ok_or_else(|| SourceError::ShallowBase(base.into()))?,
            is_behind_base: common != tip,
        })
    }
}

impl State {
    /// Gives the merge base, and the commit that `base` means.
    fn merge_base(&mut self, head: &Revision, base: &str) -> Result<(Oid, Oid), SourceError> {
        let fetched = match (&mut self.kind, &self.cache) {
            (
                Kind::Git {
                    upstream: Upstream::Remote(fetcher),
                    ..
                },
                Some(cache),
            ) => Some(fetcher.fetch_other(cache.folder(), base)),
            _ => None,
        };
        let (Some(repo), Some(commit)) = (self.history()?, history::commit_of(&head.id)) else {
            return Err(SourceError::NoHistory);
        };
        let tip = fetched.unwrap_or_else(|| upstream::resolve(&repo, Some(base)));
        let tip = tip.map_err(|error| self.failed(error))?;
        let is_folder = matches!(self.kind, Kind::Folder(_));
        match common_ancestor(&repo, commit, tip, is_folder).map_err(|error| self.failed(error))? {
            Some(common) => Ok((common, tip)),
            None if repo.is_shallow() => Err(SourceError::ShallowBase(base.into())),
            None => Err(SourceError::Unrelated(base.into())),
        }
    }
}

fn common_ancestor(
    repo: &Repository,
    head: Oid,
    base: Oid,
    is_folder: bool,
) -> Result<Option<Oid>, git2::Error> {
    // This knows the parents of a pull request's merge commit even in a checkout of depth 1.
    if history::is_ancestor(repo, &base.to_string(), &head.to_string())? == Some(true) {
        return Ok(Some(base));
    }
    let mut commits = vec![base, head];
    // During a merge, the files on disk have that side's commits too.
    if is_folder && repo.state() == git2::RepositoryState::Merge {
        commits.push(repo.refname_to_id("MERGE_HEAD")?);
    }
    match repo.merge_base_many(&commits) {
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        found => found.map(Some),
    }
}
