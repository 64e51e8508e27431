//! Looks after one cluster: watches it, reports on it and delivers its assignment.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::ClusterView;
use super::assign::Assignment;
use super::conflicts::Conflicts;
use super::journal::Journal;
use super::setbacks::Setbacks;
use super::sidework::Sidework;
use super::verdicts::Verdicts;
use crate::cluster::{Connection, Connector, Knowledge, Observed, Watch};
use crate::delivery::{Delivery, Failure, Outcome};
use crate::health::{DeadClaims, Finding};
use crate::plan::{Plan, Scene};
use crate::render::Desired;
use crate::report::Run;

/// Some findings come with time alone.
const REASSESS: Duration = Duration::from_secs(30);
const RECONNECT: Duration = Duration::from_secs(10);
/// How long the watch may take to show our own writes.
const ECHO: Duration = Duration::from_secs(2);

pub struct Worker {
    assignments: watch::Receiver<Assignment>,
    view: watch::Sender<Arc<ClusterView>>,
    stop: CancellationToken,
    journal: Journal,
    setbacks: Setbacks,
    conflicts: Conflicts,
    sidework: Sidework,
    verdicts: Verdicts,
    dead: DeadClaims,
}

impl Worker {
    pub fn new(
        assignments: watch::Receiver<Assignment>,
        view: watch::Sender<Arc<ClusterView>>,
        stop: CancellationToken,
        journal: Journal,
    ) -> Self {
        Self {
            assignments,
            view,
            stop,
            journal,
            setbacks: Setbacks::default(),
            conflicts: Conflicts::default(),
            sidework: Sidework::default(),
            verdicts: Verdicts::default(),
            dead: DeadClaims::default(),
        }
    }

    pub async fn run(mut self, connection: Option<Connection>, connector: Connector) {
        let connection = match connection {
            Some(connection) => Some(connection),
            None => {
                self.stop
                    .clone()
                    .run_until_cancelled(self.connect(&connector))
                    .await
            }
        };
        let Some(connection) = connection else { return };
        let mut watch = connection.watch(self.stop.clone());
        while !self.stop.is_cancelled() {
            let rest = self.pass(&connection, &mut watch).await;
            tokio::select! {
                () = self.stop.cancelled() => {}
                () = watch.changed() => {}
                () = tokio::time::sleep(rest) => {}
                Ok(()) = self.assignments.changed() => {}
            }
        }
    }

    /// Waits for the kubeconfig to have a usable entry for this cluster.
    async fn connect(&mut self, connector: &Connector) -> Connection {
        loop {
            let assignment = self.assignments.borrow_and_update().clone();
            match connector.connect(&assignment.cluster.context).await {
                Ok(connection) => return connection,
                Err(unknown) => self.show(&assignment, &Err(unknown), None, Vec::new()),
            }
            tokio::time::sleep(RECONNECT).await;
        }
    }

    /// Reports and delivers once. Gives the longest time until the next pass.
    async fn pass(&mut self, connection: &Connection, watch: &mut Watch) -> Duration {
        let assignment = self.assignments.borrow_and_update().clone();
        let deleted = watch.take_deleted_claims();
        self.journal.removed(&deleted);
        self.dead.record(&deleted, Timestamp::now());
        let Some(observed) = watch.observed() else {
            return REASSESS;
        };
        let (Some(desired), Ok(known)) = (&assignment.desired, &observed) else {
            self.show(&assignment, &observed, None, Vec::new());
            return REASSESS;
        };
        let now = Timestamp::now();
        let allowed = BTreeSet::new();
        let findings = self.verdicts.on(desired, known);
        let delivery = Delivery {
            pods: &[],
            findings: &findings,
            connection,
            desired,
            allowed: &allowed,
            newer: &BTreeSet::new(),
            judged: None,
            dry_run: false,
        };
        let mut failures = self.setbacks.standing(desired, known, now);
        let mut plan = delivery.plan(known, &failures);
        let fights = self.conflicts.find(desired, &plan, now);
        if !fights.is_empty() {
            failures.extend(
                fights
                    .iter()
                    .map(|fight| (fight.object.clone(), Failure::Undone(fight.message.clone()))),
            );
            plan = delivery.plan(known, &failures);
        }
        let scene = Scene {
            plan: &plan,
            observed: known,
            pods: None,
            catalog: desired.fleet.catalog.as_deref(),
            now,
        };
        self.show(
            &assignment,
            &observed,
            Some(Run::pending(scene, &findings)),
            fights.into_iter().chain(self.sidework.findings()).collect(),
        );

        let due = Sidework::due(desired, &plan, known, &self.dead, now);
        for side in self.sidework.send(due, known, connection).await {
            self.journal.intervened(&side);
        }

        if plan.writes().next().is_some() {
            let still_wanted = |_: &Plan| {
                !self.stop.is_cancelled()
                    && self.assignments.has_changed().is_ok_and(|changed| !changed)
            };
            let start = Instant::now();
            let outcome = delivery.run(known.clone(), failures, still_wanted).await;
            self.journal.meters.delivered(&outcome, start.elapsed());
            if self.conclude(desired, &outcome, watch).await {
                return Duration::ZERO;
            }
        }
        let due = [plan.expires(), self.setbacks.next_retry(now)]
            .into_iter()
            .flatten()
            .min();
        due.map_or(REASSESS, |due| {
            now.duration_until(due).unsigned_abs().min(REASSESS)
        })
    }

    /// Takes note of a delivery, and says whether it changed anything.
    async fn conclude(&mut self, desired: &Desired, outcome: &Outcome, watch: &mut Watch) -> bool {
        self.journal.written(desired, &outcome.written);
        self.conflicts
            .record(desired, &outcome.written, Timestamp::now());
        let failed = self.setbacks.record(desired, outcome, Timestamp::now());
        // Planning on a view from before our own write would send that write again.
        let echo = async {
            while matches!(watch.observed(), Some(Ok(observed)) if lags(&observed, outcome)) {
                watch.changed().await;
            }
        };
        self.stop
            .run_until_cancelled(tokio::time::timeout(ECHO, echo))
            .await;
        failed || !outcome.written.is_empty()
    }

    fn show(
        &mut self,
        assignment: &Assignment,
        observed: &Knowledge<Observed>,
        plan: Option<Run<'_>>,
        raised: Vec<Finding>,
    ) {
        let view = Arc::new(ClusterView::new(
            assignment,
            observed,
            plan,
            &self.dead,
            raised,
            Timestamp::now(),
        ));
        let before = self.view.send_replace(Arc::clone(&view));
        self.journal.shown(&before, &view, observed);
    }
}

fn lags(observed: &Observed, outcome: &Outcome) -> bool {
    outcome.superseded.iter().any(|(id, version)| {
        observed.get(id).map(|live| &live.metadata.resource_version) == version.as_ref()
    })
}
