//! `sync` for a fleet with `rollout:`. It has no memory, so like a hub that has lost its data it
//! finds out where each cluster stands, and goes on from there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::answers::Answers;
use super::args::SyncArgs;
use super::job::Prepared;
use super::progress_log::{ProgressLog, advice};
use super::runner::{Runner, Task};
use super::{Error, fanout, output};
use crate::decide::rollout::{self, Key, Outcome, Phase, Release, Rules, Sight, State, World};
use crate::io::git::{Source, SourceError};
use crate::io::helm;
use crate::repo::fleet::OnFailure;
use crate::report::{ClusterPlan, Page, RolloutReport, Section, Verdict};

const TICK: Duration = Duration::from_millis(250);
/// A cluster can look stuck for a moment, as between two nodes.
const STUCK: Duration = Duration::from_secs(2);
/// How long a cluster that did answer may be away.
const AWAY: Duration = Duration::from_mins(2);

pub struct Waves<'a> {
    pub args: &'a SyncArgs,
    pub source: Arc<Source>,
    pub newest: Arc<Release>,
    pub rules: Rules,
}

/// The report of `sync` in waves.
#[derive(serde::Serialize)]
pub struct Synced {
    clusters: Vec<ClusterPlan>,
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

struct Handle {
    tasks: watch::Sender<Task>,
    sight: watch::Receiver<Sight>,
}

impl Waves<'_> {
    pub async fn run(self, jobs: Vec<Prepared>) -> Result<Synced, Error> {
        let (stop, news) = (CancellationToken::new(), Arc::new(Notify::new()));
        let (mut handles, mut lost, mut runs) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for job in jobs {
            let name = job
                .as_ref()
                .map_or_else(|report| report.name.clone(), |job| job.name().into());
            let (tasks, inbox) = watch::channel(Task::default());
            let (sights, sight) = watch::channel(Sight::Connecting);
            match &job {
                Ok(_) => drop(handles.insert(name.clone(), Handle { tasks, sight })),
                Err(report) => drop(lost.insert(
                    name.clone(),
                    Sight::Lost(report.error.clone().unwrap_or_default()),
                )),
            }
            let runner = Runner {
                inbox,
                sights,
                news: Arc::clone(&news),
                stop: stop.clone(),
            };
            runs.push((name, async move {
                match job {
                    Ok(job) => runner.run(job).await,
                    Err(report) => *report,
                }
            }));
        }
        let conduct = async {
            let _stop = stop.drop_guard();
            self.conduct(&handles, &lost, &news).await
        };
        let (plans, (rollout, is_done)) = tokio::join!(fanout::each(runs), conduct);
        let mut plans = plans?;
        plans.retain(|plan| !self.rules.read_only.contains(&plan.name));
        Ok(Synced {
            clusters: plans,
            rollout,
            is_done,
        })
    }

    /// Also says whether all that a job can do has been done.
    async fn conduct(
        &self,
        handles: &BTreeMap<String, Handle>,
        lost: &BTreeMap<String, Sight>,
        news: &Notify,
    ) -> (RolloutReport, bool) {
        let mut releases =
            BTreeMap::from([(self.newest.key.clone(), Some(Arc::clone(&self.newest)))]);
        let (mut state, mut moved) = (State::default(), Instant::now());
        let mut narrator = ProgressLog::default();
        let mut answers = Answers::new(&self.args.skip, self.args.retry);
        loop {
            let sights = handles
                .iter()
                .map(|(name, handle)| (name.clone(), handle.sight.borrow().clone()));
            let outlines = releases.iter().map(|(key, release)| {
                (
                    key.clone(),
                    release.as_ref().map(|it| Arc::clone(&it.outline)),
                )
            });
            let world = World {
                rules: &self.rules,
                newest: &self.newest.key,
                outlines: &outlines.collect(),
                withdrawn: &[].into(),
                sights: &sights.chain(lost.clone()).collect(),
                now: Timestamp::now(),
            };
            let outcome = rollout::step(&mut state, world);
            narrator.narrate(&outcome);
            for command in answers.to(&outcome, &state.halts) {
                if let Ok(done) = rollout::apply(&mut state, world, &command, "sync") {
                    ProgressLog::tell(&done);
                    moved = Instant::now();
                }
            }
            for key in &outcome.wanted {
                if !releases.contains_key(key) {
                    releases.insert(key.clone(), self.find(key).await);
                }
            }
            self.hand_out(handles, &outcome, &releases);

            let phases = || {
                outcome
                    .standings
                    .iter()
                    .map(|(name, standing)| (name, standing.phase))
            };
            let waits_for_window =
                self.args.wait && outcome.standings.values().any(|it| it.opens.is_some());
            if phases().any(|(_, phase)| phase.is_moving()) || waits_for_window {
                moved = Instant::now();
            }
            let is_away = phases()
                .any(|(name, phase)| phase == Phase::Unreachable && handles.contains_key(name));
            let is_over = outcome.is_complete
                && state.halts.is_empty()
                && self.is_idle(&outcome, world)
                && !phases().any(|(_, phase)| phase.is_moving());
            let is_written = state.halts.is_empty() && self.is_written(&outcome, world);
            if is_over || is_written || moved.elapsed() > if is_away { AWAY } else { STUCK } {
                let report = RolloutReport::new(&state, &outcome, world, &self.newest.fleet);
                return (report, is_over || is_written);
            }
            tokio::time::timeout(TICK, news.notified()).await.ok();
        }
    }

    /// No wave waits for the last one's gates, so neither does a job, unless it may have to act on them.
    fn is_written(&self, outcome: &Outcome, world: World<'_>) -> bool {
        let has_it = |(name, order): (&String, &rollout::Order)| {
            let is_blocked = outcome
                .standings
                .get(name)
                .is_some_and(|it| it.phase == Phase::Blocked);
            order.deliver.as_ref() == Some(&self.newest.key) && !is_blocked
        };
        let watches_on = self.args.wait || self.rules.on_failure == OnFailure::Rollback;
        let last = outcome
            .waves
            .iter()
            .rev()
            .skip(1)
            .all(|wave| wave.passed.is_some());
        !watches_on && last && outcome.orders.iter().all(has_it) && self.is_idle(outcome, world)
    }

    /// Whether every cluster that answers has taken up its order, and has nothing to write.
    fn is_idle(&self, outcome: &Outcome, world: World<'_>) -> bool {
        outcome
            .orders
            .iter()
            .all(|(name, order)| match world.sights.get(name) {
                Some(Sight::Seen(look)) => look.epoch == order.epoch && !look.is_writing(),
                Some(Sight::Lost(_)) => !outcome.standings.get(name).is_some_and(|it| it.is_due),
                _ => false,
            })
    }

    /// An older revision is written only as a rollback.
    fn hand_out(
        &self,
        handles: &BTreeMap<String, Handle>,
        outcome: &Outcome,
        releases: &BTreeMap<Key, Option<Arc<Release>>>,
    ) {
        for (name, handle) in handles {
            let Some((order, standing)) = outcome.orders.get(name).zip(outcome.standings.get(name))
            else {
                continue;
            };
            let render = |key: &Key| releases.get(key)?.as_ref()?.desired(name).cloned();
            let may_write = |key: &&Key| {
                !self.rules.read_only.contains(name)
                    && (**key == self.newest.key || order.rejected.is_some())
            };
            let task = Task {
                deliver: order.deliver.as_ref().filter(may_write).and_then(render),
                previews: order
                    .previews
                    .iter()
                    .filter_map(|key| Some((key.clone(), render(key)?)))
                    .collect(),
                order: order.clone(),
                reason: standing.reason.clone(),
            };
            handle.tasks.send_if_modified(|last| {
                let is_news =
                    last.order != task.order || last.previews.len() != task.previews.len();
                *last = task;
                is_news
            });
        }
    }

    /// The revision that a cluster was left on, to return to if this one fails.
    async fn find(&self, commit: &Key) -> Option<Arc<Release>> {
        let (source, commit, newest) = (
            Arc::clone(&self.source),
            commit.clone(),
            Arc::clone(&self.newest),
        );
        let found = tokio::task::spawn_blocking(move || {
            let found = source.at(&commit).and_then(|found| match found {
                None => source.deepen().and_then(|()| source.at(&commit)),
                found => Ok(found),
            });
            let warn = |error: &SourceError| {
                output::note(&format!("warning: cannot use an earlier commit: {error}"));
            };
            let snapshot = found.inspect_err(warn).ok()??;
            let chosen = |cluster: &crate::repo::fleet::Cluster| {
                newest
                    .renders
                    .contains_key(&cluster.name)
                    .then(|| cluster.clone())
            };
            let release =
                Release::render(&snapshot, &newest.fleet.discovered, helm::run, chosen).ok()?;
            Some(Arc::new(Release {
                key: commit,
                ..release
            }))
        });
        found.await.ok().flatten()
    }
}
