//! Looks after one cluster: watches it, reports on it and delivers its assignment.

mod planning;
mod queue;
mod reporting;
mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::assign::Assignment;
use super::check_runner::CheckRunner;
use super::commit_tracer::CommitTracer;
use super::conflicts::Conflicts;
use super::inbox::Inbox;
use super::intervention_writer::InterventionWriter;
use super::pod_watcher::PodWatcher;
use super::record_writer::RecordWriter;
use super::recorder::TimelineRecorder;
use super::requeue::{REASSESS, Requeue};
use super::validation_cache::ValidationCache;
use super::view::{Planned, Plans};
use super::write_backoff::WriteBackoff;
use super::{ClusterView, FleetState, Grant};
use crate::decide::health::DeadClaims;
use crate::decide::plan::Plan;
use crate::decide::rollout::{Order, Reachability, SaveStep, WorkerState, record_on};
use crate::engine::delivery::{Delivery, DryRuns, FinalCheck, Outcome, WorkloadCache, await_echo};
use crate::io::kube::{Connection, UnpackCache, Watch, WatchSnapshot};
use crate::model::cluster::WriteError;
use crate::model::karpenter::ObjectId;
use crate::repo::render::Desired;

const AFTER_NO_ANSWER: Duration = Duration::from_secs(1);

pub struct Worker {
    assignments: watch::Receiver<Arc<Assignment>>,
    view: watch::Sender<Arc<ClusterView>>,
    inbox: Arc<Inbox>,
    /// Tells the open pages.
    changes: watch::Sender<()>,
    stop: CancellationToken,
    recorder: TimelineRecorder,
    write_backoff: WriteBackoff,
    conflicts: Conflicts,
    intervention_writer: InterventionWriter,
    record_writer: RecordWriter,
    validation_cache: ValidationCache,
    commit_tracer: CommitTracer,
    connection: Option<Connection>,
    dead: DeadClaims,
    pod_watcher: PodWatcher,
    check_runner: CheckRunner,
    dry_runs: Arc<DryRuns>,
    workloads: Arc<WorkloadCache>,
    /// About the last write of each object.
    server_warnings: Vec<(ObjectId, String)>,
    /// Whether the last pass published a view.
    has_shown: bool,
}

impl Worker {
    pub fn new(
        assignments: watch::Receiver<Arc<Assignment>>,
        view: watch::Sender<Arc<ClusterView>>,
        fleet_state: &FleetState,
        stop: CancellationToken,
        recorder: TimelineRecorder,
    ) -> Self {
        let (grant, repository) = (assignments.borrow().grant.clone(), &fleet_state.repository);
        Self {
            assignments,
            view,
            inbox: Arc::clone(&fleet_state.inbox),
            changes: fleet_state.changes.clone(),
            stop,
            recorder,
            write_backoff: WriteBackoff::default(),
            conflicts: Conflicts::default(),
            intervention_writer: InterventionWriter::default(),
            record_writer: RecordWriter::default(),
            validation_cache: ValidationCache::default(),
            commit_tracer: CommitTracer::new(
                Arc::clone(&repository.ancestry),
                repository.branch.clone(),
            ),
            connection: None,
            dead: DeadClaims::default(),
            pod_watcher: PodWatcher::default(),
            check_runner: CheckRunner::new(Arc::clone(&fleet_state.checks)),
            workloads: grant
                .as_ref()
                .map_or_else(Arc::default, |it| Arc::clone(&it.workloads)),
            dry_runs: grant.map_or_else(Arc::default, |it| Arc::clone(&it.dry_runs)),
            server_warnings: Vec::new(),
            has_shown: false,
        }
    }

    /// The latest assignment, and the cluster as it is now. `None` until it has answered.
    fn read(
        &mut self,
        watch: &Watch,
        unpacked: &mut UnpackCache,
    ) -> Option<(Arc<Assignment>, WatchSnapshot)> {
        let assignment = self.assignments.borrow_and_update().clone();
        watch.mark_seen();
        let deleted = watch.take_deleted_claims();
        if !assignment.order.is_read_only {
            self.recorder.removed(&deleted);
        }
        self.dead.record(&deleted, Timestamp::now());
        Some((assignment, watch.picture(unpacked)?))
    }

    /// Saves the order's record, if the cluster lacks it. `None` if no save was tried, and
    /// otherwise how long to wait before trying again.
    async fn save_record(
        &mut self,
        (assignment, picture): &(Arc<Assignment>, WatchSnapshot),
        connection: &Connection,
        watch: &Watch,
    ) -> Option<Duration> {
        let (order, known) = (&assignment.order, picture.observed.as_ref().ok()?);
        let (record, newest) = order.record.as_ref().zip(assignment.newest.as_ref())?;
        let save = order.save_step(record_on(known, newest).as_ref());
        if !order.is_confirmed || save != SaveStep::Save {
            return None;
        }
        let desired = assignment.desired.as_ref().unwrap_or(newest);
        let holder = self
            .record_writer
            .holder(known, desired, Timestamp::now())?;
        let saved = self.record_writer.save(record, holder, known, connection);
        match saved.await {
            Err(WriteError::Refused(_)) => {}
            Err(WriteError::Failed(_)) => return Some(AFTER_NO_ANSWER),
            Ok(()) | Err(WriteError::Stale) => {
                let superseded = [(holder.id(), Some(holder.metadata.resource_version.clone()))];
                await_echo(&superseded.into(), watch, &self.stop).await;
            }
        }
        Some(Duration::ZERO)
    }

    /// Reports and delivers once. Gives the longest time until the next pass.
    async fn pass(
        &mut self,
        connection: &Connection,
        watch: &Watch,
        unpacked: &mut UnpackCache,
    ) -> Duration {
        let (mut read, mut until_next_save) = (self.read(watch, unpacked), Duration::ZERO);
        if let Some(before) = &read {
            self.show_drift(before).await;
            if let Some(rest) = self.save_record(before, connection, watch).await {
                (read, until_next_save) = (self.read(watch, unpacked), rest);
            }
        }
        let Some((assignment, mut picture)) = read else {
            return REASSESS;
        };
        let assignment = match &picture.observed {
            Ok(known) => self.commit_tracer.trace(assignment, known).await,
            Err(_) => assignment,
        };
        let (now, order) = (Timestamp::now(), &assignment.order);
        let moved = picture.observed.as_mut().ok().and_then(|known| {
            let (baseline, settings) =
                (order.pod_baseline.as_ref(), assignment.policy().settings());
            (self.pod_watcher).look((connection, watch), known, baseline, &self.dead, settings)
        });
        let (mut raised, unready_workloads) =
            moved.map_or_else(Default::default, |it| (it.findings, Some(it.unready)));
        let (Some(newest), Ok(known)) = (&assignment.newest, &mut picture.observed) else {
            self.show(&assignment, &picture, None, raised);
            return REASSESS;
        };
        let desired = assignment.desired.as_ref().unwrap_or(newest);
        let findings = self.validation_cache.on(desired, known);
        let (dry_runs, workloads) = (Arc::clone(&self.dry_runs), Arc::clone(&self.workloads));
        let delivery = Delivery {
            findings: &findings,
            connection,
            desired,
            allowed: &BTreeSet::new(),
            consents: &order.consents,
            newer: &order.newer,
            judged: None,
            dry_runs: &dry_runs,
            workloads: &workloads,
            dry_run: false,
        };
        let grant = assignment.grant.as_deref();
        let delivery = grant.map_or(delivery, |grant| grant.extend(delivery));
        let (plan, failures, fights) = self.plan_own(delivery, &assignment, known).await;
        let mut plans = Plans {
            own: Planned {
                plan,
                findings: Arc::clone(&findings),
            },
            newest: None,
            previews: BTreeMap::new(),
            server_warnings: self.server_warnings.clone(),
            worker: WorkerState::default(),
        };
        self.add_previews(&mut plans, &assignment, connection, known)
            .await;
        let (plan, known) = (&plans.own.plan, &*known);
        let is_agreed =
            |plan: &Plan| desired.rejected.is_some() || grant.is_none_or(|it| it.covers(plan));
        let save = order.save_step(record_on(known, newest).as_ref());
        let needs_save = save == SaveStep::Save;
        let can_save = needs_save && self.record_writer.holder(known, desired, now).is_some();
        let is_current = order.is_confirmed && save != SaveStep::Superseded;
        // A `sync` ends, and would leave a breaker's cap in place for good.
        let dead = Some(&self.dead).filter(|_| grant.is_none());
        let due = match (order.is_read_only, is_current) {
            (true, _) => Vec::new(),
            (_, true) => InterventionWriter::due(desired, order, plan, known, dead, now),
            (_, false) => {
                InterventionWriter::due(desired, &Order::default(), plan, known, dead, now)
            }
        };
        let worker = WorkerState {
            stopped: order
                .withheld
                .clone()
                .or_else(|| (!is_agreed(plan)).then(|| Grant::EXCEEDED.into())),
            lacks_holder: needs_save && !can_save,
            is_freezing: grant.is_some() && self.intervention_writer.has_untried(&due),
            checks: self.check_runner.follow(assignment.checks()),
            unready_workloads,
        };
        let has_writes = is_current && worker.stopped.is_none() && plan.writes().next().is_some();
        let expires = plan.expires();
        let delivers_own =
            assignment.desired.is_some() && order.withheld.is_none() && desired.rejected.is_none();
        match grant {
            Some(grant) if delivers_own => grant.note(delivery, known, Outcome::of(plan)),
            Some(grant) => grant.forget(),
            None => {}
        }
        plans.worker = worker;
        raised.extend(fights);
        raised.extend(self.intervention_writer.findings());
        raised.extend(self.record_writer.findings());
        // Assessing a cluster costs more than a write, and is done again straight after it.
        let writes_first = has_writes
            && !needs_save
            && plans.own.plan.only_follows_git()
            && matches!(self.view.borrow().reachability, Reachability::Seen(_))
            && std::mem::take(&mut self.has_shown);
        if !writes_first {
            self.show(&assignment, &picture, Some(&plans), raised);
        }
        let Ok(known) = picture.observed else {
            return REASSESS;
        };
        let (Plans { own, .. }, has_interventions) = (plans, !due.is_empty());

        // The record goes first, so that no change is on a cluster that does not remember why.
        if is_current && can_save {
            return until_next_save;
        }
        for side in self.intervention_writer.send(due, &known, connection).await {
            self.recorder.intervened(&side);
        }
        if has_writes {
            let still_wanted = |plan: &Plan| {
                !self.stop.is_cancelled()
                    && is_agreed(plan)
                    && self.assignments.has_changed().is_ok_and(|changed| !changed)
            };
            // Only a `sync` reports on the cluster as it was.
            let before = grant.filter(|_| delivers_own).map(|it| (it, known.clone()));
            let start = Instant::now();
            let outcome = delivery
                .run_from(
                    own.plan,
                    known,
                    failures,
                    FinalCheck::ByCaller,
                    still_wanted,
                )
                .await;
            self.recorder.meters.delivered(&outcome, start.elapsed());
            if grant.is_none() {
                // Each reply holds a whole object, and the next pass may be queued for a long time.
                self.dry_runs.forget_written(&outcome.written);
            }
            let has_changed = self.conclude(desired, &outcome, watch).await;
            if let Some((grant, before)) = before {
                grant.note(delivery, &before, outcome);
            }
            if has_changed || writes_first {
                return Duration::ZERO;
            }
        }
        let requeue = Requeue {
            order,
            unchanged_until: (self.view.borrow().unchanged_until)
                .min(Some(self.dry_runs.fresh_until())),
            has_pending_work: has_interventions
                || self.pod_watcher.is_watching()
                || needs_save
                || !self.recorder.is_up_to_date(),
            due: [expires, self.write_backoff.next_retry(now)]
                .into_iter()
                .flatten()
                .min(),
        };
        requeue.rest(now)
    }

    /// Takes note of a delivery, and says whether it changed anything.
    async fn conclude(&mut self, desired: &Desired, outcome: &Outcome, watch: &Watch) -> bool {
        self.recorder.written(desired, &outcome.written);
        self.server_warnings.retain(|(id, _)| {
            let was_sent = outcome.failures.contains_key(id)
                || outcome.written.iter().any(|change| change.id == *id);
            !was_sent && desired.rendered.objects.contains_key(id)
        });
        self.server_warnings.extend_from_slice(&outcome.warnings);
        self.conflicts
            .record(desired, &outcome.written, Timestamp::now());
        let failed = self
            .write_backoff
            .record(desired, outcome, Timestamp::now());
        await_echo(&outcome.superseded, watch, &self.stop).await;
        failed || !outcome.written.is_empty()
    }
}
