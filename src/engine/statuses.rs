//! What the Git host is told of each recent commit.

use std::collections::BTreeSet;

use super::FleetState;
use super::inbox::Views;
use super::release_cache::ReleaseCache;
use crate::decide::drift::DriftState;
use crate::decide::rollout::{Phase, Reachability, Render};
use crate::io::notify::commit_status::{CommitState, CommitStatus};
use crate::model::humanize::count;
use crate::report::{ClusterRollout, RolloutReport};

#[derive(Debug, Default)]
pub struct Statuses {
    /// The commits that were last said to be under way.
    open: BTreeSet<String>,
    overtaken: Vec<CommitStatus>,
    /// The last `success`. It stands, whatever happens to the clusters afterwards.
    succeeded: Option<CommitStatus>,
}

/// The clusters in `mode: observe`. They pass every wave with nothing delivered.
#[derive(Clone, Copy, Debug, Default)]
struct Observed {
    all: usize,
    /// Those that equal the newest commit all the same.
    in_sync: usize,
}

impl Observed {
    /// `None` until each has answered or timed out, so that a restart does not take back a `success`.
    fn count(release_cache: &ReleaseCache, views: &Views) -> Option<Self> {
        let newest = &release_cache.history.newest;
        let mut observed = Self::default();
        for (name, _) in newest.renders.iter().filter(|it| *it.1 == Render::Observed) {
            let view =
                (views.get(name)).filter(|view| view.reachability != Reachability::Connecting)?;
            let is_current = view.drift.revision.as_ref() == Some(&newest.revision.id);
            observed.all += 1;
            observed.in_sync += usize::from(is_current && view.drift.state == DriftState::InSync);
        }
        Some(observed)
    }
}

impl Statuses {
    pub fn update(
        &mut self,
        report: &RolloutReport,
        release_cache: &ReleaseCache,
        views: &Views,
        fleet_state: &FleetState,
    ) {
        let Some(observed) = Observed::count(release_cache, views) else {
            return;
        };
        let passed = report.waves.last().and_then(|last| last.cleared());
        let passed = passed.and_then(|commit| {
            let earlier = self.succeeded.clone().filter(|it| it.commit == *commit);
            let status = earlier.or_else(|| of_passed(commit, report, observed))?;
            self.succeeded = Some(status.clone()).filter(|it| it.state == CommitState::Success);
            Some(status)
        });
        let mut present = of_report(report, passed);
        let mut renders = release_cache.history.newest.desired.iter();
        let broken = renders.find(|(_, render)| render.is_err());
        let broken =
            broken.map(|(name, _)| (&report.revision, format!("does not render for {name}")));
        let unread = release_cache
            .fault
            .as_ref()
            .map(|(revision, _)| (&revision.id, "fleet.yaml cannot be read".into()));
        for (commit, description) in broken.into_iter().chain(unread) {
            present.retain(|status| status.commit != *commit);
            present.push(status(commit, CommitState::Failure, description));
        }

        let is_present = |commit: &String| present.iter().any(|status| status.commit == *commit);
        let overtaken = self.open.iter().filter(|commit| !is_present(commit));
        let overtaken = overtaken.map(|commit| {
            status(
                commit,
                CommitState::Superseded,
                format!("overtaken by {:.7}", report.revision),
            )
        });
        self.overtaken.extend(overtaken);
        self.overtaken.retain(|status| !is_present(&status.commit));
        self.overtaken
            .drain(..self.overtaken.len().saturating_sub(20));
        let open = present
            .iter()
            .filter(|status| matches!(status.state, CommitState::Pending | CommitState::Running));
        self.open = open.map(|status| status.commit.clone()).collect();
        present.extend(self.overtaken.iter().cloned());
        fleet_state
            .commit_statuses
            .send_if_modified(|last| std::mem::replace(last, present.clone()) != present);
    }
}

/// The status of the commit that has passed the last wave: `success` only if every cluster has it.
/// Observed clusters are compared with the newest commit alone, so an older one may have none.
fn of_passed(commit: &str, report: &RolloutReport, observed: Observed) -> Option<CommitStatus> {
    let is_newest = commit == report.revision;
    if !is_newest && observed.all > 0 {
        return None;
    }
    // Earlier waves may be at work on a later commit.
    let waves = (report.waves.iter().rev()).take(if is_newest { usize::MAX } else { 1 });
    let is_late = |it: &&ClusterRollout| it.is_due || it.state == Phase::Blocked;
    let late = waves
        .flat_map(|wave| &wave.clusters)
        .filter(is_late)
        .count();
    let managed = report.clusters().count().saturating_sub(observed.all);
    let unmatched = observed.all - observed.in_sync;
    let (state, description) = match (late, unmatched, managed) {
        (1.., ..) => (
            CommitState::Pending,
            format!("rolled out, but for {}", count(late, "cluster")),
        ),
        (_, 1.., _) => (
            CommitState::Pending,
            format!(
                "not delivered to {} in `mode: observe`",
                count(unmatched, "cluster")
            ),
        ),
        (.., 1..) => (CommitState::Success, "rolled out".into()),
        _ if observed.all > 0 => (
            CommitState::Success,
            "every cluster is in sync, and only observed".into(),
        ),
        _ => (
            CommitState::Pending,
            "there is no cluster to deliver to".into(),
        ),
    };
    Some(status(commit, state, description))
}

/// The first that is said of a commit stands.
fn of_report(report: &RolloutReport, passed: Option<CommitStatus>) -> Vec<CommitStatus> {
    let failed = report
        .halts
        .iter()
        .map(|halt| status(&halt.revision, CommitState::Failure, halt.headline()));
    let running = report
        .waves
        .iter()
        .filter(|wave| wave.revision != wave.passed)
        .filter_map(|wave| {
            let state = if wave.state.is_moving() {
                CommitState::Running
            } else {
                CommitState::Pending
            };
            Some(status(wave.revision.as_ref()?, state, wave.headline()))
        });
    let through = report.waves.last().and_then(|last| last.cleared());
    let halfway = report.waves.iter().filter(|it| it.cleared() != through);
    let waiting = halfway.filter_map(|wave| {
        Some(status(
            wave.cleared()?,
            CommitState::Pending,
            format!("passed wave {}", wave.name),
        ))
    });
    let mut statuses = Vec::<CommitStatus>::new();
    for next in failed.chain(running).chain(passed).chain(waiting.rev()) {
        if statuses.iter().all(|earlier| earlier.commit != next.commit) {
            statuses.push(next);
        }
    }
    statuses
}

fn status(commit: &str, state: CommitState, description: String) -> CommitStatus {
    let commit = commit.into();
    CommitStatus {
        commit,
        state,
        description,
    }
}
