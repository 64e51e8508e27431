//! Drives the rollout: gives it the workers' observations, and hands its orders to the workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::assign::Assigner;
use super::command_request::CommandError;
use super::inbox::Views;
use super::release_cache::{ReleaseCache, WantedReleases};
use super::rollout_store;
use super::statuses::Statuses;
use super::{FetchTrigger, FleetState, RolloutView};
use crate::decide::rollout::{
    Command, EventKind, Job, Outcome, Reachability, Rollout, RolloutEvent, Rules, ShardLoad, World,
};
use crate::decide::timeline;
use crate::io::store::{Store, StoreError};
use crate::model::audit::Act;
use crate::repo::fleet::{Mode, Selection, Shards};
use crate::report::RolloutReport;

/// Soaks end and windows open with time alone.
const WHILE_ROLLING: Duration = Duration::from_millis(500);
const AT_REST: Duration = Duration::from_secs(5);
/// Between two steps, however long one takes. This bounds how late a gate sees a failure.
const LONGEST_REST: Duration = Duration::from_secs(2);
/// Applies only while no gate is open.
const LONGEST_REST_WHILE_CONNECTING: Duration = Duration::from_secs(5);
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// A save writes every cluster's record, so the interval is [`SAVE_EVERY`] per this many clusters.
const CLUSTERS_PER_SAVE_INTERVAL: u32 = 1000;

/// The controller's end of the Git poller.
pub struct Releases {
    pub caches: watch::Receiver<Option<Arc<ReleaseCache>>>,
    pub wants: watch::Sender<WantedReleases>,
    pub trigger: FetchTrigger,
}

pub struct RolloutController {
    fleet_state: Arc<FleetState>,
    releases: Releases,
    assigner: Assigner,
    selection: Selection,
    job: Option<Job>,
    statuses: Statuses,
    rollout: Rollout,
    /// Whether the store has given its copy, or is known to have lost it.
    is_loaded: bool,
    /// When a change to the rollout is to be saved at the latest, and at the earliest.
    save_at: Option<Instant>,
    next_save: Instant,
    saved_newest: Option<String>,
    /// What the last step was made from.
    basis: Option<(Arc<ReleaseCache>, Rules)>,
    /// Only those with a plan to approve, or that are only observed.
    views: Views,
    outcome: Outcome,
    /// A thousand busy clusters must not keep it deciding all the time.
    rest: Duration,
}

impl RolloutController {
    pub fn new(
        fleet_state: Arc<FleetState>,
        releases: Releases,
        assigner: Assigner,
        selection: Selection,
        job: Option<Job>,
    ) -> Self {
        Self {
            fleet_state,
            releases,
            assigner,
            selection,
            job,
            statuses: Statuses::default(),
            rollout: Rollout::default(),
            is_loaded: false,
            save_at: None,
            next_save: Instant::now(),
            saved_newest: None,
            basis: None,
            views: Views::new(),
            outcome: Outcome::default(),
            rest: Duration::ZERO,
        }
    }

    /// That of the last step, without its events.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// Returns when there may be something to decide.
    pub async fn wait(&mut self) {
        let is_idle = self.outcome.is_complete && self.save_at.is_none();
        let (rest, inbox) = (self.rest, &self.fleet_state.inbox);
        let longest = if is_idle { AT_REST } else { WHILE_ROLLING };
        let news = async {
            sleep(rest).await;
            let left = longest.saturating_sub(rest);
            timeout(left, inbox.wake.notified()).await.ok();
        };
        tokio::select! {
            Ok(()) = self.releases.caches.changed() => {}
            () = news => {}
        }
    }

    /// Takes in what has changed, and acts on it. Gives what happened.
    pub async fn advance(&mut self) -> Result<Vec<RolloutEvent>, CommandError> {
        let unavailable = |why: &str| CommandError::Unavailable(why.into());
        let cache = self.releases.caches.borrow_and_update().clone();
        let cache = cache.ok_or_else(|| unavailable("the hub has not read the repository yet"))?;
        if self
            .basis
            .as_ref()
            .is_none_or(|(last, _)| !Arc::ptr_eq(last, &cache))
        {
            let rules = Rules::of(&cache.history.newest, &self.selection, self.job);
            self.views
                .retain(|name, _| rules.position_of(name).is_some());
            self.basis = Some((cache, rules));
            self.rollout.invalidate();
        }
        if let Err(fault) = self.load().await {
            self.stand_still(&fault);
            return Err(unavailable(&fault));
        }
        let start = Instant::now();
        let mut shows_more = false;
        for (name, view) in self.fleet_state.inbox.take() {
            self.rollout.observe(&name, view.reachability.clone());
            if view.held.is_some() || !view.previews.is_empty() || view.mode == Mode::Observe {
                shows_more = true;
                self.views.insert(name, view);
            } else {
                shows_more |= self.views.remove(&name).is_some();
            }
        }
        let events = self.step().await;
        let deciding = start.elapsed();
        // A replica that takes over must not go back to an older commit, or miss a failure.
        let has_failed = events
            .iter()
            .flatten()
            .any(|it| it.kind == EventKind::Failed);
        let is_urgent = has_failed || self.saved_newest.as_deref() != self.newest_commit();
        if is_urgent || self.save_at.is_some_and(|time| time <= Instant::now()) {
            self.save().await;
        }
        let start = Instant::now();
        if events.is_some() || shows_more {
            self.publish();
        }
        let step = deciding + start.elapsed();
        self.rest = rest_after(step, self.rollout.is_connecting_with_no_open_gate());
        Ok(events.unwrap_or_default())
    }

    /// Carries out a command on the state that [`Self::advance`] left. Gives what the command did,
    /// and what followed from it.
    pub async fn apply(
        &mut self,
        command: &Command,
        act: &Act,
    ) -> Result<[Vec<RolloutEvent>; 2], CommandError> {
        let basis = self.basis.as_ref().filter(|_| self.is_loaded);
        let (cache, rules) =
            basis.ok_or_else(|| CommandError::Unavailable("the hub is still starting".into()))?;
        let world = World {
            rules,
            history: &cache.history,
            now: Timestamp::now(),
        };
        let done = self.rollout.apply(world, command, act)?;
        self.record(&done);
        let followed = self.step().await.unwrap_or_default();
        self.save().await;
        self.publish();
        if let Some(why) = self.rollout.why_alone()
            && matches!(command, Command::Pause { clusters } if clusters.is_empty())
        {
            let message =
                format!("this shard is paused, but the others may not know ({why}): pause each");
            return Err(CommandError::Unavailable(message));
        }
        Ok([done, followed])
    }

    /// Takes a cluster as lost for good, and gives it no worker.
    pub fn leave_out(&mut self, name: &str, cause: String) {
        self.rollout.observe(name, Reachability::Lost(cause));
    }

    /// `None` if nothing has changed.
    async fn step(&mut self) -> Option<Vec<RolloutEvent>> {
        let (cache, rules) = self.basis.as_ref()?;
        let world = World {
            rules,
            history: &cache.history,
            now: Timestamp::now(),
        };
        self.outcome = match &self.selection.shards {
            None => self.rollout.step(world)?,
            Some(shards) => {
                step_in_turn(&mut self.rollout, world, shards, &self.fleet_state.store).await?
            }
        };
        let events = std::mem::take(&mut self.outcome.events);
        if !events.is_empty() {
            // An event can leave something for the next step.
            self.fleet_state.inbox.wake.notify_one();
        }
        self.record(&events);
        self.save_at.get_or_insert(self.next_save);
        Some(events)
    }

    fn record(&self, events: &[RolloutEvent]) {
        events.iter().for_each(log);
        let entries = events
            .iter()
            .flat_map(|event| timeline::rollout(event, Timestamp::now()));
        self.fleet_state.store.record(entries.collect());
    }

    /// Tells the workers, the Git poller and the readers of the last step.
    fn publish(&mut self) {
        let Some((cache, rules)) = &self.basis else {
            return;
        };
        self.assigner.assign(cache, rules, &self.outcome.orders);
        let wants = WantedReleases {
            serial: cache.serial,
            wanted: self.outcome.wanted.clone(),
        };
        if self
            .releases
            .wants
            .send_if_modified(|last| std::mem::replace(last, wants.clone()) != wants)
        {
            self.releases.trigger.wake();
        }
        let report = RolloutReport::new(&self.outcome, rules, &cache.history.newest);
        self.statuses
            .update(&report, cache, &self.views, &self.fleet_state);
        let report = report.behind(cache.fault.as_ref());
        (self.fleet_state).show_rollout(RolloutView::new(
            report,
            &self.outcome,
            self.views.clone(),
        ));
    }

    /// The clusters are watched, and nothing is delivered.
    fn stand_still(&mut self, fault: &str) {
        let Some((cache, rules)) = &self.basis else {
            return;
        };
        self.assigner.assign(cache, rules, &self.outcome.orders);
        let report =
            RolloutReport::new(&self.outcome, rules, &cache.history.newest).stopped_by(fault);
        (self.fleet_state).show_rollout(RolloutView::new(report, &self.outcome, Views::new()));
    }

    /// A store that is only away may hold a pause that no cluster has yet, so it is waited for.
    async fn load(&mut self) -> Result<(), String> {
        if self.is_loaded {
            return Ok(());
        }
        let store = &self.fleet_state.store;
        match rollout_store::load(store).await {
            // A job has been told of its lost clusters already.
            Ok(saved) if self.job.is_none() => self.rollout = saved.rollout,
            Ok(_) | Err(StoreError::Damaged(_)) => {}
            Err(error) => {
                return Err(format!(
                    "the store cannot be read ({})",
                    store.describe(&error)
                ));
            }
        }
        self.rollout
            .set_writer(format!("{:016x}", fastrand::u64(..)));
        self.is_loaded = true;
        Ok(())
    }

    /// The store reports its own faults. The rollout goes on, since the clusters have its records.
    pub async fn save(&mut self) {
        if !self.is_loaded {
            return;
        }
        self.saved_newest = self.newest_commit().map(String::from);
        // A job's store ends with it.
        if self.job.is_some() {
            self.save_at = None;
            return;
        }
        let (start, newest) = (Instant::now(), self.saved_newest.as_deref());
        let saved = rollout_store::save(&self.fleet_state.store, &self.rollout, newest);
        let is_saved = saved.await.is_ok();
        let clusters = self.outcome.clusters.len() as u32;
        let interval = SAVE_EVERY * clusters.div_ceil(CLUSTERS_PER_SAVE_INTERVAL).max(1);
        self.next_save = Instant::now() + interval.max(start.elapsed() * 9);
        self.save_at = (!is_saved).then_some(self.next_save + AT_REST);
    }

    fn newest_commit(&self) -> Option<&str> {
        Some(&self.basis.as_ref()?.0.history.newest.revision.id)
    }
}

/// The rest is a multiple of the time that a step took, which leaves the CPU to the workers.
fn rest_after(step: Duration, is_connecting: bool) -> Duration {
    match is_connecting {
        // Each cluster's first view invalidates the whole outcome, and the first reads need the CPU.
        true => (step * 30).min(LONGEST_REST_WHILE_CONNECTING),
        false => (step * 6).min(LONGEST_REST),
    }
}

/// A step counts only once the other shards can see what it started.
async fn step_in_turn(
    rollout: &mut Rollout,
    world: World<'_>,
    shards: &Shards,
    store: &Store,
) -> Option<Outcome> {
    let exchange = store.exchange("load", |all: &BTreeMap<String, ShardLoad>| {
        let mut next = rollout.clone();
        let (load, outcome) = next.step_among(world, shards, all);
        (load, (next, outcome))
    });
    match exchange.await {
        Ok((next, outcome)) => {
            *rollout = next;
            outcome
        }
        Err(error) => rollout.step_alone(world, store.describe(&error)),
    }
}

fn log(event: &RolloutEvent) {
    let (cluster, by) = (event.cluster.as_deref(), event.actor.as_deref());
    let message = event.message.replace(char::is_control, " ");
    match event.kind {
        EventKind::Failed | EventKind::RolledBack => tracing::warn!(cluster, "{message}"),
        _ => tracing::info!(cluster, by, "{message}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_grows_with_the_step_up_to_a_limit() {
        let rests = |is_connecting| {
            let steps = [1, 100, 60_000].map(Duration::from_millis);
            steps.map(|step| rest_after(step, is_connecting).as_millis())
        };
        assert_eq!(rests(false), [6, 600, 2000]);
        assert_eq!(rests(true), [30, 3000, 5000]);
    }
}
