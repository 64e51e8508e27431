//! What the Git host is told of each recent commit.

use std::collections::BTreeSet;

use super::Board;
use super::shelf::Shelf;
use crate::commit_status::{CommitState, CommitStatus};
use crate::report::RolloutReport;
use crate::rollout::Print;

#[derive(Debug, Default)]
pub struct Statuses {
    /// The commits that were last said to be under way.
    open: BTreeSet<String>,
    overtaken: Vec<CommitStatus>,
}

impl Statuses {
    pub fn update(&mut self, report: &RolloutReport, shelf: &Shelf, board: &Board) {
        let mut present = of_report(report);
        let mut prints = shelf.newest.outline.prints.iter();
        let broken = prints.find(|(_, print)| matches!(print, Print::Broken(_)));
        let broken =
            broken.map(|(name, _)| (&report.revision, format!("does not render for {name}")));
        let unread = shelf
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
        board
            .commit_statuses
            .send_if_modified(|last| std::mem::replace(last, present.clone()) != present);
    }
}

/// The first that is said of a commit stands.
fn of_report(report: &RolloutReport) -> Vec<CommitStatus> {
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
    let passed = report
        .waves
        .last()
        .and_then(|last| Some((last.passed.as_ref()?, last)));
    let passed = passed.map(|(commit, last)| {
        match last
            .clusters
            .iter()
            .filter(|cluster| cluster.is_due)
            .count()
        {
            0 => status(commit, CommitState::Success, "rolled out".into()),
            late => status(
                commit,
                CommitState::Pending,
                format!(
                    "rolled out, but for {}",
                    crate::words::count(late, "cluster")
                ),
            ),
        }
    });
    let waiting = report.waves.iter().filter_map(|wave| {
        Some(status(
            wave.passed.as_ref()?,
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
