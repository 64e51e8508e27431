//! Asks Git about the commits that the clusters' marks name. Clusters share each answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use crate::decide::plan::{NamedCommits, marked_revisions};
use crate::io::git::{Source, SourceError};
use crate::model::cluster::Observed;
use crate::model::snapshot::Revision;
use crate::repo::render::{Ancestry, Desired};

/// Each commit brings a hub new questions.
const MAX_ANSWERS: usize = 4096;
const MAX_AGE_OF_ERROR: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Question {
    Newer,
    Ancestor,
    OnBranch,
}

type Answer = Arc<OnceCell<(Instant, Result<bool, String>)>>;

pub struct AncestryCache {
    pub(super) source: Arc<Source>,
    /// By their revision, then ours.
    answers: Mutex<BTreeMap<(Question, String, String), Answer>>,
}

/// Which of a cluster's revisions are newer than the one in hand.
#[derive(Debug, Default)]
pub struct Ages {
    pub judged: BTreeSet<String>,
    pub newer: BTreeSet<String>,
}

impl std::fmt::Debug for AncestryCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AncestryCache").finish_non_exhaustive()
    }
}

impl AncestryCache {
    pub fn new(source: Arc<Source>) -> Self {
        Self {
            source,
            answers: Mutex::default(),
        }
    }

    pub async fn ages(&self, desired: &Desired, observed: &Observed) -> Result<Ages, String> {
        let mut ages = Ages::default();
        for (id, time) in marked_revisions(desired, observed) {
            let ours = desired.revision.clone();
            let is_newer = move |git: &Source, id: &str, _: &str| git.is_newer(id, time, &ours);
            let is_newer = self
                .ask(Question::Newer, &id, &desired.revision.id, is_newer)
                .await;
            let is_newer = is_newer.map_err(|cause| {
                let (theirs, ours) = (Revision::shorten(&id), desired.revision.short());
                format!("cannot tell whether its revision {theirs} is newer than {ours}: {cause}")
            })?;
            ages.newer.extend(is_newer.then(|| id.clone()));
            ages.judged.insert(id);
        }
        Ok(ages)
    }

    /// Which of the expedited commits a render has. A shallow checkout cannot see those that landed
    /// long ago, and need not unless it goes back.
    pub async fn of_expedited(
        &self,
        desired: &Desired,
        named: &NamedCommits,
    ) -> Result<Ancestry, String> {
        let mut ancestry = Ancestry::default();
        for (commit, has_landed) in &named.expedited {
            match self.has(&desired.revision.id, commit).await {
                Err(_) if *has_landed && desired.rejected.is_none() => {}
                answer => drop(ancestry.has.insert(commit.clone(), answer?)),
            }
        }
        Ok(ancestry)
    }

    pub async fn has(&self, revision: &str, commit: &str) -> Result<bool, String> {
        let answer = self
            .ask(Question::Ancestor, commit, revision, Source::has)
            .await;
        answer.map_err(|cause| {
            let (ours, theirs) = (Revision::shorten(revision), Revision::shorten(commit));
            format!("cannot tell whether {ours} has the commit {theirs}: {cause}")
        })
    }

    /// For a commit that `newest` lacks. It may only just have been pushed, so this fetches, but
    /// only once: a Git host that is down must not hold up every pass. `None` if that failed.
    pub async fn is_on_branch(&self, newest: &str, commit: &str) -> Option<bool> {
        let ask =
            |git: &Source, commit: &str, _: &str| git.has(commit, &git.snapshot()?.revision().id);
        self.ask(Question::OnBranch, commit, newest, ask).await.ok()
    }

    async fn ask(
        &self,
        question: Question,
        theirs: &str,
        ours: &str,
        ask: impl FnOnce(&Source, &str, &str) -> Result<bool, SourceError> + Send + 'static,
    ) -> Result<bool, String> {
        let answer = {
            let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
            if answers.len() > MAX_ANSWERS {
                answers.clear();
            }
            let answer = answers
                .entry((question, theirs.to_owned(), ours.to_owned()))
                .or_default();
            if question != Question::OnBranch
                && matches!(answer.get(), Some((time, Err(_))) if time.elapsed() > MAX_AGE_OF_ERROR)
            {
                *answer = Answer::default();
            }
            Arc::clone(answer)
        };
        let ask = || async {
            let (source, theirs, ours) =
                (Arc::clone(&self.source), theirs.to_owned(), ours.to_owned());
            let asked = tokio::task::spawn_blocking(move || {
                ask(&source, &theirs, &ours).map_err(|error| error.to_string())
            });
            let answer = asked.await.unwrap_or_else(|error| Err(error.to_string()));
            (Instant::now(), answer)
        };
        answer.get_or_init(ask).await.1.clone()
    }
}
