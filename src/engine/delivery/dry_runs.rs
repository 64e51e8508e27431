//! Sends the dry runs that a plan asks for, and keeps the replies for the next plan.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};

use crate::decide::plan::{self, Change, DryRun, Next, Plan, Replies, Reply};
use crate::io::kube::Connection;
use crate::model::cluster::{ApiKind, Observed, Request};
use crate::repo::render::Desired;
use crate::repo::validate::Finding;

/// A webhook can be installed at any time, so a write needs a recent reply.
const MAX_AGE_FOR_WRITE: SignedDuration = SignedDuration::from_secs(5);
const MAX_AGE_OF_ERROR: SignedDuration = SignedDuration::from_secs(30);
/// A change can wait for days, in thousands of clusters.
const MAX_AGE: SignedDuration = SignedDuration::from_mins(5);

/// One cluster's replies.
#[derive(Debug, Default)]
pub struct DryRuns(Mutex<Replies>);

/// What a plan is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Write,
    Preview,
    /// A run whose writes are all dry runs, and which takes these replies as theirs.
    DryRun,
}

impl DryRuns {
    pub fn replies(&self) -> MutexGuard<'_, Replies> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends those that have no reply, or too old a one. Says whether that can change the plan.
    pub async fn refresh(
        &self,
        connection: &Connection,
        plan: &Plan,
        observed: &Observed,
        purpose: Purpose,
    ) -> bool {
        let due: Vec<_> = {
            let (replies, now) = (self.replies(), Timestamp::now());
            let due = |(change, dry_run): &(&Change, &DryRun)| {
                is_due(&change.next, replies.get(&dry_run.key), purpose, now)
            };
            plan.dry_runs().filter(due).collect()
        };
        let mut sent = Vec::new();
        for (change, DryRun { api, request, .. }) in &due {
            sent.push(write(connection, api, &change.id.name, request, true));
        }
        let mut has_changed = false;
        for ((change, dry_run), mut reply) in due.into_iter().zip(join_all(sent).await) {
            if let Ok(stored) = &mut reply.stored
                && purpose != Purpose::DryRun
            {
                stored.take_if(|it| !plan.is_mutated(&change.id, it, observed));
            }
            has_changed |= reply.affects_plan();
            let before = self.replies().insert(dry_run.key.clone(), reply);
            has_changed |= before.is_some_and(|it| it.affects_plan());
        }
        has_changed
    }

    /// What a revision would do to a cluster, given no consent.
    pub async fn preview(
        &self,
        connection: &Connection,
        desired: &Desired,
        observed: &Observed,
        findings: &[Finding],
        now: Timestamp,
    ) -> Plan {
        let preview = || plan::preview(desired, observed, findings, &self.replies(), now);
        let plan = preview();
        match self
            .refresh(connection, &plan, observed, Purpose::Preview)
            .await
        {
            true => preview(),
            false => plan,
        }
    }

    /// When the oldest reply reaches [`MAX_AGE`], and its dry run must be repeated.
    pub fn fresh_until(&self) -> Timestamp {
        let oldest = self.replies().values().map(|reply| reply.time).min();
        let expiry = oldest.and_then(|time| time.checked_add(MAX_AGE).ok());
        expiry.unwrap_or(Timestamp::MAX)
    }

    pub fn forget_written(&self, written: &[Change]) {
        for dry_run in written.iter().flat_map(|it| &it.admission.dry_run) {
            self.replies().remove(&dry_run.key);
        }
    }

    /// Forgets the replies that none of these plans asks for.
    pub fn retain<'a>(&self, plans: impl Iterator<Item = &'a Plan>) {
        let dry_runs = plans.flat_map(Plan::dry_runs);
        let keys: BTreeSet<_> = dry_runs.map(|(_, dry_run)| &dry_run.key).collect();
        // An emptied map would keep its room.
        let mut replies = self.replies();
        let kept = std::mem::take(&mut *replies).into_iter();
        *replies = kept.filter(|(key, _)| keys.contains(key)).collect();
    }
}

fn is_due(next: &Next, reply: Option<&Reply>, purpose: Purpose, now: Timestamp) -> bool {
    let is_imminent = matches!(next, Next::Write(_)) && purpose == Purpose::Write;
    let Some(reply) = reply else { return true };
    let max_age = match (&reply.stored, next) {
        // Whoever planned it as failed decides when it is tried again.
        (Err(_), Next::Failed(_)) => return false,
        // An earlier write of the same run may have removed the cause.
        (Err(_), _) if is_imminent => return true,
        (Err(_), _) => MAX_AGE_OF_ERROR,
        (Ok(_), _) if is_imminent => MAX_AGE_FOR_WRITE,
        (Ok(_), _) => MAX_AGE,
    };
    now.duration_since(reply.time) > max_age
}

pub(super) async fn write(
    connection: &Connection,
    api: &ApiKind,
    name: &str,
    request: &Request,
    dry_run: bool,
) -> Reply {
    let sent = connection.write_with_warnings(api, name, request, dry_run);
    let (stored, warnings) = sent.await;
    Reply {
        stored: stored.map(|stored| stored.map(Arc::new)),
        warnings,
        time: Timestamp::now(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::plan::fixtures::{NOW, Server, desired, pool};
    use crate::model::cluster::WriteError;

    #[test]
    fn a_write_needs_a_recent_reply_and_a_preview_makes_do_with_an_older_one() {
        let plan = Server::default().plan(&desired("", &[pool("web")]), &[]);
        let due = |stored, purpose, seconds| {
            let reply = Reply {
                stored,
                warnings: Vec::new(),
                time: NOW,
            };
            let now = NOW + SignedDuration::from_secs(seconds);
            is_due(&plan.changes[0].next, Some(&reply), purpose, now)
        };
        let ages = [0, 10, 100, 1000];
        let answered = |purpose| ages.map(|age| due(Ok(None), purpose, age));
        assert_eq!(answered(Purpose::Write), [false, true, true, true]);
        assert_eq!(answered(Purpose::Preview), [false, false, false, true]);
        let failed = |purpose| ages.map(|age| due(Err(WriteError::Stale), purpose, age));
        assert_eq!(failed(Purpose::Write), [true; 4]);
        assert_eq!(failed(Purpose::Preview), [false, false, true, true]);
    }

    #[test]
    fn replies_are_fresh_until_the_oldest_is_due_again() {
        let plan = Server::default().plan(&desired("", &[pool("web"), pool("db")]), &[]);
        let dry_runs = DryRuns::default();
        assert_eq!(dry_runs.fresh_until(), Timestamp::MAX);
        for ((_, dry_run), age) in plan.dry_runs().zip([10, 100]) {
            let reply = Reply {
                stored: Ok(None),
                warnings: Vec::new(),
                time: NOW - SignedDuration::from_secs(age),
            };
            dry_runs.replies().insert(dry_run.key.clone(), reply);
        }
        assert_eq!(dry_runs.fresh_until(), NOW + SignedDuration::from_secs(200));
    }
}
