//! Adds to an assignment what Git says of the commits that other runs have put on the cluster.

use std::sync::Arc;

use super::assign::Assignment;
use super::{AncestryCache, FetchTrigger};
use crate::decide::plan::NamedCommits;
use crate::model::cluster::Observed;
use crate::model::snapshot::Revision;
use crate::repo::render::{Ancestry, Desired};

/// One cluster's.
#[derive(Debug)]
pub struct CommitTracer {
    git: Arc<AncestryCache>,
    /// Only a hub that follows a branch has one.
    branch: Option<FetchTrigger>,
    /// The last assignment that needed anything added, what that was, and the result. Validation is
    /// cached by a render's address, so the result must not be made anew on every pass.
    last: Option<(Arc<Assignment>, Answers, Arc<Assignment>)>,
}

/// For each render, in the order of [`Assignment::renders`].
type Answers = Vec<Ancestry>;

impl CommitTracer {
    pub fn new(git: Arc<AncestryCache>, branch: Option<FetchTrigger>) -> Self {
        Self {
            git,
            branch,
            last: None,
        }
    }

    /// If Git cannot say whether an expedite has ended, nothing is written.
    pub async fn trace(
        &mut self,
        assignment: Arc<Assignment>,
        observed: &Observed,
    ) -> Arc<Assignment> {
        let answers = match self.ask(&assignment, observed).await {
            Ok(answers) => answers,
            Err(cause) => {
                let mut withheld = Assignment::clone(&assignment);
                withheld.order.withheld = Some(cause);
                return Arc::new(withheld);
            }
        };
        let last = self
            .last
            .take()
            .filter(|(of, known, _)| Arc::ptr_eq(of, &assignment) && *known == answers);
        if answers.iter().all(|it| *it == Ancestry::default()) {
            return assignment;
        }
        let traced = last.map_or_else(
            || Arc::new(with(&assignment, &answers)),
            |(.., traced)| traced,
        );
        self.last = Some((assignment, answers, Arc::clone(&traced)));
        traced
    }

    async fn ask(&self, assignment: &Assignment, observed: &Observed) -> Result<Answers, String> {
        let mut answers = Answers::new();
        let Some(newest) = &assignment.newest else {
            return Ok(answers);
        };
        let (named, own) = (
            NamedCommits::on(observed, newest),
            assignment.desired.as_ref().unwrap_or(newest),
        );
        let placed = match &self.branch {
            Some(branch) => {
                self.place(&named, [own, newest].map(|it| &it.revision), branch)
                    .await
            }
            None => Ancestry::default(),
        };
        for desired in assignment.renders() {
            let ancestry = self.git.of_expedited(desired, &named).await?;
            answers.push(Ancestry {
                has: ancestry.has,
                ..placed.clone()
            });
        }
        Ok(answers)
    }

    /// Which commits are ahead of the cluster's own revision, and which are outside the branch. This
    /// never fails, since a rollback must not wait for Git.
    async fn place(
        &self,
        named: &NamedCommits,
        [own, newest]: [&Revision; 2],
        branch: &FetchTrigger,
    ) -> Ancestry {
        let (git, mut placed) = (&self.git, Ancestry::default());
        for (commit, synced) in named.synced.iter().filter(|(it, _)| **it != own.id) {
            // What a shallow history has cut off is old. A date decides no order of writes here.
            let is_old = synced.committed < own.time;
            if git.has(&own.id, commit).await.unwrap_or(is_old) {
                for replaced in &synced.replaced {
                    if git.has(&own.id, replaced).await == Ok(true)
                        && git.has(commit, replaced).await == Ok(false)
                    {
                        placed.outside.insert(commit.clone());
                    }
                }
            } else if git.has(&newest.id, commit).await == Ok(true) {
                placed.ahead.insert(commit.clone());
            } else if git.is_on_branch(&newest.id, commit).await == Some(true) {
                placed.ahead.insert(commit.clone());
                branch.give();
            } else {
                placed.outside.insert(commit.clone());
            }
        }
        for commit in named.expedited.keys() {
            if git.has(&newest.id, commit).await == Ok(false)
                && git.is_on_branch(&newest.id, commit).await == Some(false)
            {
                placed.outside.insert(commit.clone());
            }
        }
        placed
    }
}

fn with(assignment: &Assignment, answers: &Answers) -> Assignment {
    let traced = assignment
        .renders()
        .zip(answers)
        .map(|(desired, ancestry)| {
            (
                desired,
                Arc::new(Desired {
                    ancestry: ancestry.clone(),
                    ..Desired::clone(desired)
                }),
            )
        });
    let traced = Vec::from_iter(traced);
    let mut next = assignment.clone();
    for desired in (next.desired.iter_mut())
        .chain(&mut next.newest)
        .chain(next.previews.values_mut())
    {
        if let Some((_, new)) = traced.iter().find(|(old, _)| Arc::ptr_eq(old, desired)) {
            *desired = Arc::clone(new);
        }
    }
    // A rollback is meant to write over later commits.
    if next
        .order
        .record
        .as_ref()
        .is_none_or(|record| record.halt.is_none())
    {
        Arc::make_mut(&mut next.order.newer).extend(answers.iter().flat_map(|it| it.ahead.clone()));
    }
    next
}
