//! `sync` on the hub's engine: for a fleet with `rollout:`, or a cluster with a pause or a halt.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::answers::Answers;
use super::args::{Shared, SyncArgs};
use super::job::{Prepared, Proposal, preview_of};
use super::progress::Progress;
use super::progress_log::{ProgressLog, advice};
use super::{Error, output};
use crate::decide::plan::HoldKind;
use crate::decide::rollout::{Job, Outcome, Phase, Release};
use crate::engine::{Branch, Grant, SyncConfig, SyncEngine};
use crate::io::check::Checks;
use crate::io::git::{Origin, Source};
use crate::repo::fleet::OnFailure;
use crate::report::{ClusterPlan, Page, RolloutReport, Section, Verdict};

/// A cluster can look stuck for a moment, as between two nodes.
const STUCK: Duration = Duration::from_secs(2);
/// In a large fleet, one step can take that long.
const QUIET_STEPS: u32 = 4;
/// How long a cluster that did answer may be away.
const AWAY: Duration = Duration::from_mins(2);

pub struct Waves<'a> {
    pub shared: &'a Shared,
    pub args: &'a SyncArgs,
    pub source: Arc<Source>,
    pub newest: Arc<Release>,
    pub checks: Arc<Checks>,
    pub progress: &'a Progress,
}

/// The report of `sync` in waves.
#[derive(serde::Serialize)]
pub struct Synced {
    pub clusters: Vec<ClusterPlan>,
    rollout: RolloutReport,
    #[serde(skip)]
    is_done: bool,
}

impl Synced {
    pub fn verdict(&self) -> Verdict {
        let stopped = (!self.is_done).then_some(Verdict::Found);
        self.clusters
            .iter()
            .map(Section::verdict)
            .chain(stopped)
            .max()
            .unwrap_or_default()
    }

    pub fn page(&self) -> Page {
        let mut page = ClusterPlan::page(&self.clusters);
        if !self.rollout.is_complete() {
            self.rollout.add_to(&mut page, &advice(&self.rollout));
        }
        page
    }
}

impl Waves<'_> {
    pub async fn run(self, jobs: Vec<Prepared<Arc<Grant>>>) -> Result<Synced, Error> {
        let grants = jobs.iter().map(|job| match job {
            Ok(job) => (job.preview.name.clone(), Ok(Arc::clone(&job.work))),
            Err(report) => (
                report.name.clone(),
                Err(report.error.clone().unwrap_or_default()),
            ),
        });
        let (grants, branch) = (grants.collect(), self.branch()?);
        let config = SyncConfig {
            source: Arc::clone(&self.source),
            newest: Arc::clone(&self.newest),
            selection: self.shared.selection(),
            connector: self.shared.connector(),
            job: Job {
                is_pinned: matches!(branch, Some(Branch::Default(_))),
                allows_stale: self.args.write.allow.contains(&HoldKind::Stale),
                ignores_waves: self.args.all_at_once,
            },
            checks: Arc::clone(&self.checks),
            branch,
            grants,
        };
        let grants = config.grants.clone();
        let mut engine = SyncEngine::start(config).await?;
        let is_done = self
            .follow(&mut engine, |name| {
                grants.get(name).is_some_and(Result::is_ok)
            })
            .await?;
        let outcome = engine.outcome().clone();
        let rollout = engine.stop().await?;
        let is_chosen = |job: &Prepared<Arc<Grant>>| {
            outcome
                .orders
                .get(&preview_of(job).name)
                .is_none_or(|it| !it.is_read_only)
        };
        let report = |job: Proposal<Arc<Grant>>| {
            let reason = outcome
                .clusters
                .get(&job.preview.name)
                .map_or("", |it| &it.reason);
            let delivered = job.work.take_report();
            delivered
                .inspect(|report| self.progress.finished(report, false))
                .unwrap_or_else(|| job.preview.postponed(reason))
        };
        let clusters = jobs.into_iter().filter(is_chosen);
        let clusters = clusters.map(|job| job.map_or_else(|report| *report, report));
        Ok(Synced {
            clusters: clusters.collect(),
            rollout,
            is_done,
        })
    }

    /// A folder has no branch to look at.
    fn branch(&self) -> Result<Option<Branch>, Error> {
        let origin = self.shared.origin()?;
        Ok(match origin.default_branch() {
            Some(default) => Some(Branch::Default(Box::new(Source::open(
                default,
                self.shared.git.options(),
                None,
            )?))),
            None => matches!(origin, Origin::Git { .. }).then_some(Branch::Followed),
        })
    }

    /// Returns once nothing more can happen by itself. Says whether all that a run can do is done.
    async fn follow(
        &self,
        engine: &mut SyncEngine,
        has_answered: impl Fn(&str) -> bool,
    ) -> Result<bool, Error> {
        let (mut log, mut answers) = (ProgressLog::default(), Answers::new(self.args));
        let (mut moved, mut quiet_steps) = (Instant::now(), 0);
        loop {
            let events = engine.advance().await?;
            log.tell(&events, engine.outcome());
            answers.note(&events);
            let mut has_moved = !events.is_empty();
            for command in answers.to(engine.outcome()) {
                let events = engine.apply(&command).await;
                log.tell(&events, engine.outcome());
                answers.note(&events);
                has_moved |= !events.is_empty();
            }
            let outcome = engine.outcome();
            if !has_moved && self.is_done(outcome) {
                return Ok(true);
            }
            let mut clusters = outcome.clusters.iter();
            // The run for that commit may be waiting for this one, and takes over the open gates.
            if let Some(newer) = outcome
                .overtaken_by
                .as_ref()
                .filter(|_| !outcome.is_deciding && clusters.clone().all(|(_, it)| !it.is_busy))
            {
                output::note(&format!(
                    "the branch has moved on to {newer}: run `sync` again to deliver that"
                ));
                return Ok(false);
            }
            let waits_for_window = self.args.wait && outcome.next_window.is_some();
            quiet_steps += 1;
            if has_moved
                || waits_for_window
                || outcome.is_deciding
                || clusters
                    .clone()
                    .any(|(_, it)| it.phase.is_moving() || it.is_busy)
            {
                (moved, quiet_steps) = (Instant::now(), 0);
            }
            let is_away =
                clusters.any(|(name, it)| it.phase == Phase::Unreachable && has_answered(name));
            if quiet_steps >= QUIET_STEPS && moved.elapsed() > if is_away { AWAY } else { STUCK } {
                return Ok(false);
            }
        }
    }

    /// No wave waits for the last one's gates, so neither does a run, unless it may have to act on them.
    fn is_done(&self, outcome: &Outcome) -> bool {
        let rollout = self
            .newest
            .fleet
            .rollout
            .as_ref()
            .filter(|_| !self.args.all_at_once);
        let watches_on =
            self.args.wait || rollout.is_some_and(|it| it.on_failure == OnFailure::Rollback);
        let mut chosen = outcome
            .clusters
            .iter()
            .filter(|(name, _)| outcome.orders.get(*name).is_some_and(|it| !it.is_read_only));
        let is_written = chosen.all(|(_, it)| {
            let is_open = matches!(it.phase, Phase::Planning | Phase::Blocked)
                || (it.phase == Phase::Unreachable && it.is_due);
            it.has_newest && !it.is_busy && !is_open
        });
        let mut earlier = outcome.waves.iter().rev().skip(1);
        let is_in_last_wave = earlier.all(|wave| wave.passed.as_ref() == Some(&self.newest.key));
        let is_settled = outcome.halts.is_empty() && !outcome.is_deciding;
        is_written && is_settled && (outcome.is_complete || (is_in_last_wave && !watches_on))
    }
}
