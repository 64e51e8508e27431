//! Drives the rollout: decides, stores the decision, and only then hands it to the workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::assign::{Assignment, Assignments};
use super::ledger::Ledger;
use super::release_cache::{ReleaseCache, WantedReleases};
use super::statuses::Statuses;
use super::{FetchTrigger, FleetState, RolloutView};
use crate::decide::rollout::{
    self, Command, Key, Order, Outcome, Refusal, RolloutEvent, Rules, State, World,
};
use crate::io::store::StoreError;
use crate::report::RolloutReport;

/// Soaks end and windows open with time alone.
const WHILE_ROLLING: Duration = Duration::from_millis(500);
const AT_REST: Duration = Duration::from_secs(5);
/// How long progress that led to no action may go unsaved.
const SAVE_EVERY: Duration = Duration::from_secs(5);

/// An operator's command, and where its answer goes.
#[derive(Debug)]
pub struct Request {
    pub command: Command,
    pub by: String,
    pub reply: oneshot::Sender<Result<Vec<RolloutEvent>, CommandError>>,
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("nothing was done, since {0}")]
    Unavailable(String),
}

pub struct RolloutController {
    fleet_state: Arc<FleetState>,
    trigger: FetchTrigger,
    wants: watch::Sender<WantedReleases>,
    assignments: watch::Sender<Arc<Assignments>>,
    ledger: Ledger,
    statuses: Statuses,
    /// `None` until the store has given it.
    state: Option<State>,
    saved_at: Instant,
    /// What the workers were last given, and from which release cache.
    orders: BTreeMap<String, Order>,
    release_cache: Option<Arc<ReleaseCache>>,
}

impl RolloutController {
    pub fn new(
        fleet_state: Arc<FleetState>,
        trigger: FetchTrigger,
        wants: watch::Sender<WantedReleases>,
        assignments: watch::Sender<Arc<Assignments>>,
    ) -> Self {
        Self {
            ledger: Ledger::new(fleet_state.store.clone()),
            statuses: Statuses::default(),
            fleet_state,
            trigger,
            wants,
            assignments,
            state: None,
            saved_at: Instant::now(),
            orders: BTreeMap::new(),
            release_cache: None,
        }
    }

    pub async fn run(
        mut self,
        mut caches: watch::Receiver<Option<Arc<ReleaseCache>>>,
        mut requests: mpsc::Receiver<Request>,
        stop: &CancellationToken,
    ) {
        let (fleet_state, mut rest) = (Arc::clone(&self.fleet_state), Duration::ZERO);
        loop {
            let rolling = fleet_state
                .rollout()
                .is_none_or(|view| !view.report.is_complete());
            // A thousand busy clusters must not keep it deciding all the time.
            let news = async {
                tokio::time::sleep(rest).await;
                fleet_state.news.notified().await;
            };
            let request = tokio::select! {
                () = stop.cancelled() => return,
                Ok(()) = caches.changed() => None,
                Some(request) = requests.recv() => Some(request),
                () = news => None,
                () = tokio::time::sleep(if rolling { WHILE_ROLLING } else { AT_REST }) => None,
            };
            let (start, release_cache) = (Instant::now(), caches.borrow_and_update().clone());
            let command = request
                .as_ref()
                .map(|request| (&request.command, request.by.as_str()));
            let answer = match release_cache {
                Some(release_cache) => self.turn(&release_cache, command).await,
                None => Err(CommandError::Unavailable(
                    "the hub has not read the repository yet".into(),
                )),
            };
            request.map(|request| request.reply.send(answer));
            rest = (start.elapsed() * 9).min(WHILE_ROLLING);
        }
    }

    /// Gives what the command did.
    async fn turn(
        &mut self,
        release_cache: &Arc<ReleaseCache>,
        command: Option<(&Command, &str)>,
    ) -> Result<Vec<RolloutEvent>, CommandError> {
        let newest = &release_cache.newest;
        let rules = Rules::of(&newest.fleet, |cluster| {
            newest.renders.contains_key(&cluster.name)
        });
        let (mut fault, mut may_be_paused) = (None, false);
        if self.state.is_none() {
            let loaded = self.ledger.load().await;
            fault = loaded
                .as_ref()
                .err()
                .map(|error| self.ledger.describe(error));
            // A damaged store has lost any pause for good. One that is only away has not.
            may_be_paused = !matches!(loaded, Ok(_) | Err(StoreError::Damaged(_)));
            self.state = loaded.ok();
        }
        let mut state = self.state.clone().unwrap_or_default();
        if !state
            .needs()
            .iter()
            .all(|key| release_cache.releases.contains_key(key))
        {
            self.want(release_cache, state.needs());
            return Err(CommandError::Unavailable(
                "the hub is still starting".into(),
            ));
        }
        let views = self.fleet_state.views();
        let sights = views
            .iter()
            .map(|(name, view)| (name.clone(), view.look.clone()));
        let world = World {
            rules: &rules,
            newest: &newest.key,
            outlines: &release_cache.outlines(),
            withdrawn: &release_cache.withdrawn,
            sights: &sights.collect(),
            now: Timestamp::now(),
        };

        let mut outcome = rollout::step(&mut state, world);
        let mut answer = Ok(Vec::new());
        if let Some((command, by)) = command {
            answer = rollout::apply(&mut state, world, command, by);
            let earlier = std::mem::replace(&mut outcome, rollout::step(&mut state, world));
            let done = answer.iter().flatten().cloned();
            outcome
                .happenings
                .splice(..0, earlier.happenings.into_iter().chain(done));
        }
        if fault.is_none() {
            fault = self.save(&state, &outcome).await.err();
        }
        let fault = fault.map(|fault| format!("the rollout's state cannot be stored ({fault})"));
        // With no waves there is nothing to get wrong, and a full disk must not hold back a fix.
        let acts = fault.is_none() || !(rules.gated || may_be_paused || command.is_some());
        if acts {
            outcome.happenings.iter().for_each(log);
            self.ledger.record_unsaved(if fault.is_some() {
                &outcome.happenings
            } else {
                &[]
            });
            self.want(release_cache, &state.needs() | &outcome.wanted);
            self.state = Some(state.clone());
        }
        self.hand_out(release_cache, acts.then_some(&outcome.orders));
        if acts || command.is_none() {
            let report = RolloutReport::new(&state, &outcome, world, &newest.fleet);
            let report = report.stopped_by(fault.clone().filter(|_| !acts));
            self.statuses
                .update(&report, release_cache, &self.fleet_state);
            let report = report.behind(release_cache.fault.as_ref());
            self.fleet_state
                .show_rollout(RolloutView::new(report, &outcome, views));
        }
        fault.map_or_else(
            || Ok(answer?),
            |fault| Err(CommandError::Unavailable(fault)),
        )
    }

    async fn save(&mut self, state: &State, outcome: &Outcome) -> Result<(), String> {
        let binding = |order: &Order| (order.epoch, order.deliver.clone());
        let acts = !outcome.happenings.is_empty()
            || !outcome
                .orders
                .values()
                .map(binding)
                .eq(self.orders.values().map(binding));
        if acts || (self.saved_at.elapsed() >= SAVE_EVERY && !self.ledger.has(state)) {
            let saved = self.ledger.save(state, &outcome.happenings).await;
            saved.map_err(|error| self.ledger.describe(&error))?;
            self.saved_at = Instant::now();
        }
        Ok(())
    }

    fn want(&self, release_cache: &ReleaseCache, keys: BTreeSet<Key>) {
        let wants = WantedReleases {
            serial: release_cache.serial,
            keys,
        };
        if self.wants.send_replace(wants.clone()) != wants {
            self.trigger.wake();
        }
    }

    /// With no new orders, each cluster keeps its last one, and a new cluster is only watched.
    fn hand_out(
        &mut self,
        release_cache: &Arc<ReleaseCache>,
        orders: Option<&BTreeMap<String, Order>>,
    ) {
        let orders = orders.cloned().unwrap_or_else(|| self.orders.clone());
        let same_cache = self
            .release_cache
            .as_ref()
            .is_some_and(|last| Arc::ptr_eq(last, release_cache));
        if same_cache && orders == self.orders {
            return;
        }
        let (last, idle) = (Arc::clone(&self.assignments.borrow()), Order::default());
        let clusters = release_cache.newest.fleet.clusters.iter();
        let clusters =
            clusters.filter(|cluster| release_cache.newest.renders.contains_key(&cluster.name));
        let assignments = clusters.map(|cluster| {
            let order = orders.get(&cluster.name).unwrap_or(&idle);
            let kept = last
                .get(&cluster.name)
                .filter(|last| same_cache && last.order == *order);
            let assignment = kept
                .cloned()
                .unwrap_or_else(|| Arc::new(Assignment::new(cluster, order, release_cache)));
            (cluster.name.clone(), assignment)
        });
        self.assignments
            .send_replace(Arc::new(assignments.collect()));
        (self.orders, self.release_cache) = (orders, Some(Arc::clone(release_cache)));
    }
}

fn log(happening: &RolloutEvent) {
    let (cluster, by) = (happening.cluster.as_deref(), happening.actor.as_deref());
    let message = happening.message.replace(char::is_control, " ");
    match happening.kind {
        rollout::Kind::Failed | rollout::Kind::RolledBack => tracing::warn!(cluster, "{message}"),
        _ => tracing::info!(cluster, by, "{message}"),
    }
}
