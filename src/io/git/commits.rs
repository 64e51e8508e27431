//! Single commits of a branch: who made them, and what each changed.

use git2::{Repository, Sort};

use super::commit::revision_of;
use super::error::SourceError;
use super::history::commit_of;
use super::past::Relation;
use super::reader::Source;
use crate::model::snapshot::{Revision, Snapshot};

/// Of one push. The store's queue holds twice as many entries.
const MAX_COMMITS: usize = 10_000;

/// A commit, and its author as Git has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authored {
    pub revision: Revision,
    pub name: String,
    pub email: String,
}

impl Source {
    /// Whether a revision is the commit, or descends from it. Edits that no commit holds are in no
    /// history.
    pub fn has(&self, commit: &str, revision: &str) -> Result<bool, SourceError> {
        let is_commit = commit_of(commit).is_some_and(|id| id.to_string() == commit);
        if !is_commit || commit_of(revision).is_none() {
            return Ok(commit == revision);
        }
        match self.relation(commit, revision)? {
            Relation::Ancestor { .. } => Ok(true),
            Relation::Descendant | Relation::Unrelated => Ok(false),
            Relation::Unknown => Err(SourceError::Shallow),
        }
    }

    /// The commits that `tip` has and `last` lacks, oldest first. Where `last` is no longer in the
    /// repository, only `tip`.
    pub fn commits_since(&self, last: &str, tip: &Revision) -> Result<Vec<Authored>, SourceError> {
        let Some(tip) = commit_of(&tip.id) else {
            return Ok(Vec::new());
        };
        let last = commit_of(last);
        // This deepens a shallow clone, if there are commits in between.
        last.map(|last| self.relation(&last.to_string(), &tip.to_string()))
            .transpose()?;
        let state = self.state();
        let walk = |repo: Repository| {
            let mut ids = vec![tip];
            if let Some(last) =
                last.filter(|id| !repo.is_shallow() && repo.find_commit(*id).is_ok())
            {
                let mut walk = repo.revwalk()?;
                walk.set_sorting(Sort::TOPOLOGICAL)?;
                walk.push(tip)?;
                walk.hide(last)?;
                let new = walk.take(MAX_COMMITS).collect::<Result<Vec<_>, _>>()?;
                ids = if new.is_empty() { ids } else { new };
            }
            let authored = |id| {
                let commit = repo.find_commit(id)?;
                let author = commit.author();
                let [name, email] = [author.name_bytes(), author.email_bytes()]
                    .map(|it| String::from_utf8_lossy(it).into());
                Ok(Authored {
                    revision: revision_of(&commit),
                    name,
                    email,
                })
            };
            ids.into_iter()
                .rev()
                .map(authored)
                .collect::<Result<_, git2::Error>>()
        };
        let commits = state.history()?.map_or(Ok(Vec::new()), walk);
        commits.map_err(|error| state.failed(error))
    }

    /// The fleet at a commit's first parent, and at the commit, which `tip` must have. The parent
    /// only shows which fields changed, so it needs no signature.
    pub fn around(&self, id: &str, tip: &Revision) -> Result<[Snapshot; 2], SourceError> {
        self.around_at_hand(id, tip).or_else(|_| {
            self.deepen()?;
            self.around_at_hand(id, tip)
        })
    }

    fn around_at_hand(&self, id: &str, tip: &Revision) -> Result<[Snapshot; 2], SourceError> {
        let commit = match self.at(id)? {
            Some(commit) if self.has(&commit.revision().id, &tip.id)? => commit,
            _ => return Err(SourceError::NotOnBranch(id.into(), tip.short())),
        };
        let state = self.state();
        let repos = [state.history()?, state.local_repository()?]
            .into_iter()
            .flatten();
        let mut parents = repos.filter_map(|repo| {
            repo.find_commit(commit_of(&commit.revision().id)?)
                .ok()?
                .parent_id(0)
                .ok()
        });
        let parent = parents
            .next()
            .map(|id| state.at(&id.to_string()))
            .transpose()?
            .flatten();
        let parent = parent.ok_or_else(|| SourceError::NoParent(commit.revision().short()))?;
        Ok([parent, commit])
    }
}
