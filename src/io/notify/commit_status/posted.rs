//! What the server has been told, and so which status is due next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::git_host::PostError;
use super::{CommitState, CommitStatus};
use crate::model::backoff::Backoff;
use crate::model::humanize::shorten;

/// GitHub's limit, which is the lowest.
const MAX_DESCRIPTION: usize = 140;
/// The wait before a new description. It doubles with every [`POSTS_PER_DOUBLING`] to one commit,
/// so a year of progress stays far below GitHub's 1,000 statuses.
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const POSTS_PER_DOUBLING: u32 = 20;
/// Past this, a swing between pending and running waits like a new description.
const MANY_POSTS: u32 = 200;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_mins(1);
/// For a commit that the server refuses, and for a wait that it asks for.
const MAX_WAIT: Duration = Duration::from_hours(1);
const COMMITS_KEPT: usize = 200;

/// Only what was told is stored, so a restart tries the failed at once.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PostedStatuses {
    /// The server, repository and context that were told.
    fingerprint: String,
    told: BTreeMap<String, Posted>,
    /// A fault that concerns every commit.
    #[serde(skip)]
    outage: Option<PostFailure>,
    #[serde(skip)]
    refused: BTreeMap<String, (CommitState, PostFailure)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Posted {
    /// `None` after a post that may or may not have arrived.
    state: Option<CommitState>,
    description: String,
    at: Timestamp,
    posts: u32,
}

#[derive(Debug)]
struct PostFailure {
    error: String,
    failures: u32,
    until: Timestamp,
}

/// The statuses as they would be sent: of commits only, each once, with descriptions that fit.
pub fn sendable(statuses: &[CommitStatus]) -> Vec<CommitStatus> {
    let is_id = |id: &str| id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut seen = BTreeSet::new();
    let fitted = |status: &CommitStatus| {
        let line = Vec::from_iter(status.description.split_whitespace()).join(" ");
        let fits = line.chars().count() <= MAX_DESCRIPTION;
        CommitStatus {
            description: if fits {
                line
            } else {
                shorten(&line, MAX_DESCRIPTION - 1)
            },
            ..status.clone()
        }
    };
    (statuses.iter())
        .filter(|status| is_id(&status.commit) && seen.insert(&status.commit))
        .map(fitted)
        .collect()
}

impl PostedStatuses {
    /// The stored one, if it was kept for the same destination.
    pub fn resume(stored: Option<Self>, fingerprint: String) -> Self {
        let stored = stored.filter(|stored| stored.fingerprint == fingerprint);
        stored.unwrap_or(Self {
            fingerprint,
            ..Self::default()
        })
    }

    /// The status to send next, and the earliest time for it.
    pub fn next<'a>(&self, truth: &'a [CommitStatus]) -> Option<(&'a CommitStatus, Timestamp)> {
        let due = truth
            .iter()
            .filter_map(|status| Some((status, self.due(status)?)));
        let (status, due) = due.min_by_key(|(_, due)| *due)?;
        Some((
            status,
            due.max(self.outage.as_ref().map_or(due, |it| it.until)),
        ))
    }

    fn due(&self, status: &CommitStatus) -> Option<Timestamp> {
        let paced = match self.told.get(&status.commit) {
            Some(told) => told.due(status)?,
            None => Timestamp::UNIX_EPOCH,
        };
        Some(paced.max(self.refusal_of(status).map_or(paced, |it| it.until)))
    }

    fn refusal_of(&self, status: &CommitStatus) -> Option<&PostFailure> {
        let (state, failure) = self.refused.get(&status.commit)?;
        (*state == status.state).then_some(failure)
    }

    pub fn sent(&mut self, status: &CommitStatus, now: Timestamp) {
        self.outage = None;
        self.refused.remove(&status.commit);
        let earlier = self.told.get(&status.commit).map_or(0, |told| told.posts);
        let told = Posted {
            state: Some(status.state),
            description: status.description.clone(),
            at: now,
            posts: earlier.saturating_add(1),
        };
        self.told.insert(status.commit.clone(), told);
    }

    pub fn failed(&mut self, status: &CommitStatus, error: &PostError, now: Timestamp) {
        let failure = |earlier: Option<&PostFailure>, longest, error| {
            let failures = earlier.map_or(0, |it| it.failures) + 1;
            PostFailure {
                error,
                failures,
                until: after(now, Backoff::new(FIRST_RETRY, longest).delay(failures)),
            }
        };
        if error.is_about_the_commit() {
            let error = format!("for commit {:.7}, {error}", status.commit);
            let failure = failure(self.refusal_of(status), MAX_WAIT, error);
            (self.refused).insert(status.commit.clone(), (status.state, failure));
            self.outage = None;
            return;
        }
        let mut outage = failure(self.outage.as_ref(), MAX_RETRY, error.to_string());
        if let PostError::Refused {
            retry_after: Some(asked),
            ..
        } = error
        {
            outage.until = outage.until.max(after(now, MAX_WAIT.min(*asked)));
        }
        self.outage = Some(outage);
        if let Some(told) = self.told.get_mut(&status.commit) {
            told.state = None;
        }
    }

    /// Forgets the faults that no longer keep anything from being told, and the oldest commits.
    /// A commit that has left `truth` is remembered for a while, since a new hub starts with none.
    pub fn tidy(&mut self, truth: &[CommitStatus]) {
        let owed = truth.iter().filter(|status| self.due(status).is_some());
        let owed: BTreeSet<_> = owed.map(|status| &status.commit).collect();
        self.refused.retain(|commit, _| owed.contains(commit));
        let is_past = |commit: &String| truth.iter().all(|status| status.commit != *commit);
        let past = self.told.iter().filter(|(commit, _)| is_past(commit));
        let past: BTreeSet<_> = past
            .map(|(commit, told)| (told.at, commit.clone()))
            .collect();
        for (_, commit) in past.into_iter().rev().skip(COMMITS_KEPT) {
            self.told.remove(&commit);
        }
    }

    /// Why something is not being told.
    pub fn error(&self) -> Option<&str> {
        let refusals = self.refused.values().map(|(_, failure)| failure);
        Some(&self.outage.iter().chain(refusals).next()?.error)
    }
}

impl Posted {
    fn due(&self, status: &CommitStatus) -> Option<Timestamp> {
        let is_same = self.state == Some(status.state);
        let is_swing = self.state.is_some_and(CommitState::is_open) && status.state.is_open();
        if is_same && self.description == status.description {
            None
        } else if is_same || (is_swing && self.posts >= MANY_POSTS) {
            let pause = Backoff::new(FIRST_PAUSE, Duration::MAX);
            Some(after(
                self.at,
                pause.delay(1 + self.posts / POSTS_PER_DOUBLING),
            ))
        } else {
            Some(Timestamp::UNIX_EPOCH)
        }
    }
}

fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(time)
}
