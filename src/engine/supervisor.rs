//! Keeps one worker running for each assigned cluster, as clusters come and go.

use std::sync::Arc;
use std::time::Duration;

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::Itertools;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::assign::{Assignment, Assignments};
use super::recorder::{self, TimelineRecorder};
use super::registry::ConnectionRegistry;
use super::{ClusterView, FleetState, worker};
use crate::io::allocator;
use crate::io::kube::{Connection, Kubeconfigs};
use crate::model::cluster::Knowledge;
use crate::repo::fleet::{Cluster, Via};

/// How long writes in flight get to finish when the hub stops.
const GRACE: Duration = Duration::from_secs(5);
const LOOK_AT_FILES: Duration = Duration::from_secs(2);

/// A running worker, which stops when this is dropped.
struct Handle {
    assign: watch::Sender<Arc<Assignment>>,
    connect: watch::Sender<Knowledge<Connection>>,
    view: watch::Receiver<Arc<ClusterView>>,
    _stop: DropGuard,
}

pub async fn run(
    mut assignments: watch::Receiver<Arc<Assignments>>,
    fleet_state: &FleetState,
    registry: &ConnectionRegistry,
    stop: &CancellationToken,
) {
    let tasks = TaskTracker::new();
    let mut workers = Vec::<(String, Handle)>::new();
    let mut before = Arc::clone(&registry.contexts.borrow());
    let mut looks = tokio::time::interval(LOOK_AT_FILES);
    loop {
        let is_assigned = tokio::select! {
            () = stop.cancelled() => break,
            Ok(()) = assignments.changed() => true,
            _ = looks.tick() => false,
        };
        // Before any worker starts, since a new cluster's context is usually new too.
        registry.reread_files(fleet_state).await;
        let now = Arc::clone(&registry.contexts.borrow());
        (workers.iter()).for_each(|(_, worker)| worker.reconnect(registry, &before, &now));
        before = now;
        if !is_assigned {
            continue;
        }
        let assigned = Arc::clone(&assignments.borrow_and_update());
        allocator::tune_for_fleet_size(assigned.len());
        // Both are sorted by name, so one pass pairs them.
        let pairs = (workers.into_iter()).merge_join_by(assigned.iter(), |a, b| a.0.cmp(b.0));
        let kept = Vec::from_iter(pairs.filter_map(|pair| match pair {
            Both((name, worker), (_, assignment)) => {
                Some((name, assignment, worker.hand(assignment).then_some(worker)))
            }
            Right((name, assignment)) => Some((name.clone(), assignment, None)),
            Left((name, worker)) => {
                // Stop it before its checkpoint is cleared, or it would record its findings again.
                drop(worker);
                tracing::info!("{name} has left the fleet; its objects stay as they are");
                recorder::left(&fleet_state.store, &name);
                None
            }
        }));
        // Only now, so that a renamed cluster never has two workers.
        workers = Vec::from_iter(kept.into_iter().map(|(name, assignment, worker)| {
            let start = || start(assignment, fleet_state, registry, &tasks, stop);
            (name, worker.unwrap_or_else(start))
        }));
        let chosen = workers
            .iter()
            .map(|(_, worker)| worker)
            .filter(|it| !it.assign.borrow().order.is_read_only);
        fleet_state.show(chosen.map(|worker| worker.view.clone()).collect());
    }
    tasks.close();
    if tokio::time::timeout(GRACE, tasks.wait()).await.is_err() {
        tracing::warn!("stopping with writes unanswered; the next start carries on");
    }
}

impl Handle {
    /// Returns false if the cluster is now reached another way, which takes a new worker.
    fn hand(&self, assignment: &Arc<Assignment>) -> bool {
        if Arc::ptr_eq(&self.assign.borrow(), assignment) {
            return true;
        }
        let last = Arc::clone(&self.assign.borrow());
        let [before, now] = [&last, assignment].map(|it| (it.cluster.via, &it.cluster.context));
        if before != now {
            return false;
        }
        self.assign.send_if_modified(|current| {
            *current = Arc::clone(assignment);
            !assignment.is_equivalent_to(&last)
        });
        true
    }

    /// One that has no connection tries again too: a file that its context names may have come.
    fn reconnect(
        &self,
        registry: &ConnectionRegistry,
        before: &Arc<Kubeconfigs>,
        now: &Arc<Kubeconfigs>,
    ) {
        let fault = self.connect.borrow().as_ref().err().cloned();
        if fault.is_none() && Arc::ptr_eq(now, before) {
            return;
        }
        let assignment = self.assign.borrow();
        let Cluster { context, via, .. } = &assignment.cluster;
        let serves = |it: &Connection| *via == Via::Agent || now.keeps(it, before, context);
        let is_current = self.connect.borrow().as_ref().is_ok_and(serves);
        if !is_current {
            let connection = registry.connect(&assignment.cluster);
            if fault.is_none() || connection.as_ref().err() != fault.as_ref() {
                drop(self.connect.send_replace(connection));
            }
        }
    }
}

fn start(
    assignment: &Arc<Assignment>,
    fleet_state: &FleetState,
    registry: &ConnectionRegistry,
    tasks: &TaskTracker,
    stop: &CancellationToken,
) -> Handle {
    let cluster = &assignment.cluster;
    let open = assignment.grant.as_ref().map(|it| it.connection.clone());
    let (connect, connections) = watch::channel(open.map_or_else(|| registry.connect(cluster), Ok));
    let (assign, assignments) = watch::channel(assignment.clone());
    let (show, view) = watch::channel(Arc::new(ClusterView::connecting(assignment)));
    fleet_state.inbox.post(&view.borrow());
    let stop = stop.child_token();
    let recorder = TimelineRecorder::new(&cluster.name, fleet_state);
    let mut worker = worker::Worker::new(assignments, show, fleet_state, stop.clone(), recorder);
    let span = tracing::info_span!("cluster", name = cluster.name);
    tasks.spawn(async move { worker.run(connections).await }.instrument(span));
    Handle {
        assign,
        connect,
        view,
        _stop: stop.drop_guard(),
    }
}
