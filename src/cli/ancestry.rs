//! Asks Git which of the revisions in the clusters are newer than the one in hand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Mutex, OnceCell};

use crate::decide::plan::marked_revisions;
use crate::io::git::Source;
use crate::model::cluster::Observed;
use crate::model::snapshot::Revision;
use crate::repo::render::Desired;

type Answer = Arc<OnceCell<Result<bool, String>>>;

/// Shared by the clusters of one run, so that each question is put to Git once.
pub struct AncestryCache {
    source: Arc<Source>,
    /// By their revision, then ours.
    answers: Mutex<BTreeMap<(String, String), Answer>>,
}

/// What Git said of one cluster's marks.
#[derive(Debug, Default)]
pub struct Ancestry {
    pub judged: BTreeSet<String>,
    pub newer: BTreeSet<String>,
}

impl AncestryCache {
    pub fn new(source: Arc<Source>) -> Self {
        Self {
            source,
            answers: Mutex::default(),
        }
    }

    pub async fn judge(&self, desired: &Desired, observed: &Observed) -> Result<Ancestry, String> {
        let mut judgement = Ancestry::default();
        for (id, time) in marked_revisions(desired, observed) {
            let is_newer = self.is_newer(&id, time, &desired.revision).await;
            let is_newer = is_newer.map_err(|cause| {
                let (theirs, ours) = (Revision::shorten(&id), desired.revision.short());
                format!("cannot tell whether its revision {theirs} is newer than {ours}: {cause}")
            })?;
            judgement.newer.extend(is_newer.then(|| id.clone()));
            judgement.judged.insert(id);
        }
        Ok(judgement)
    }

    async fn is_newer(
        &self,
        theirs: &str,
        time: Option<Timestamp>,
        ours: &Revision,
    ) -> Result<bool, String> {
        let question = (theirs.to_owned(), ours.id.clone());
        let answer = Arc::clone(self.answers.lock().await.entry(question).or_default());
        let ask = || async {
            let (source, theirs, ours) =
                (Arc::clone(&self.source), theirs.to_owned(), ours.clone());
            let asked = tokio::task::spawn_blocking(move || source.is_newer(&theirs, time, &ours));
            let answer = asked.await.map_err(|error| error.to_string())?;
            answer.map_err(|error| error.to_string())
        };
        answer.get_or_init(ask).await.clone()
    }
}
