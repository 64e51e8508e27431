//! Adds to an assignment what Git says of the commits that other runs have put on the cluster.

use std::sync::Arc;

use super::assign::Assignment;
use super::{AncestryCache, FetchTrigger};
use crate::decide::plan::NamedCommits;
use crate::model::cluster::Observed;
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

    /// If Git cannot say, nothing is written.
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
        let (mut answers, mut synced) = (Answers::new(), Ancestry::default());
        let Some(newest) = &assignment.newest else {
            return Ok(answers);
        };
        let (named, own) = (
            NamedCommits::on(observed, newest),
            assignment.desired.as_ref().unwrap_or(newest),
        );
        for (commit, branch) in named.synced.iter().zip(self.branch.iter().cycle()) {
            if self.git.has(&own.revision, commit).await? {
                continue;
            }
            if self.git.has(&newest.revision, commit).await? {
                synced.ahead.insert(commit.clone());
            } else if self.git.is_on_branch(&newest.revision, commit).await? {
                synced.ahead.insert(commit.clone());
                branch.give();
            } else {
                synced.outside.insert(commit.clone());
            }
        }
        for desired in assignment.renders() {
            let ancestry = self.git.of_expedited(desired, &named).await?;
            answers.push(Ancestry {
                has: ancestry.has,
                ..synced.clone()
            });
        }
        Ok(answers)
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
