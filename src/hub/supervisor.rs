//! Keeps one worker running for each assigned cluster, as clusters come and go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::assign::{Assignment, Assignments};
use super::journal::{self, Journal};
use super::{Board, ClusterView, worker};
use crate::cluster::{Connector, Kubeconfigs};

/// How long writes in flight get to finish when the hub stops.
const GRACE: Duration = Duration::from_secs(5);

/// A running worker, which stops when this is dropped.
struct Handle {
    assign: watch::Sender<Arc<Assignment>>,
    view: watch::Receiver<Arc<ClusterView>>,
    _stop: DropGuard,
}

pub async fn run(
    mut assignments: watch::Receiver<Arc<Assignments>>,
    board: &Board,
    connector: &Connector,
    stop: &CancellationToken,
) {
    let tasks = TaskTracker::new();
    let mut workers = BTreeMap::<String, Handle>::new();
    while let Some(Ok(())) = stop.run_until_cancelled(assignments.changed()).await {
        let assigned = Arc::clone(&assignments.borrow_and_update());
        workers.retain(|name, worker| {
            let next = assigned.get(name);
            if next.is_none() {
                tracing::info!("{name} has left the fleet; its objects stay as they are");
                journal::left(&board.store, name);
            }
            next.is_some_and(|next| next.cluster.context == worker.assign.borrow().cluster.context)
        });
        // Read afresh, since a new cluster's context is usually new too.
        let kubeconfigs =
            std::sync::LazyLock::new(|| Kubeconfigs::load(&connector.kubeconfigs).ok());
        for (name, assignment) in assigned.iter() {
            if let Some(worker) = workers.get(name) {
                let replace = |last: &mut _| {
                    !Arc::ptr_eq(&std::mem::replace(last, Arc::clone(assignment)), assignment)
                };
                worker.assign.send_if_modified(replace);
            } else {
                let worker = start(
                    assignment,
                    board,
                    kubeconfigs.as_ref(),
                    connector,
                    &tasks,
                    stop,
                );
                workers.insert(name.clone(), worker);
            }
        }
        board.show(workers.values().map(|worker| worker.view.clone()).collect());
    }
    stop.cancelled().await;
    tasks.close();
    if tokio::time::timeout(GRACE, tasks.wait()).await.is_err() {
        tracing::warn!("stopping with writes unanswered; the next start carries on");
    }
}

fn start(
    assignment: &Arc<Assignment>,
    board: &Board,
    kubeconfigs: Option<&Kubeconfigs>,
    connector: &Connector,
    tasks: &TaskTracker,
    stop: &CancellationToken,
) -> Handle {
    let cluster = &assignment.cluster;
    let connection =
        kubeconfigs.and_then(|all| all.connect(&cluster.context, connector.timeout).ok());
    let (assign, assignments) = watch::channel(assignment.clone());
    let (show, view) = watch::channel(Arc::new(ClusterView::connecting(assignment)));
    let stop = stop.child_token();
    let journal = Journal::new(&cluster.name, board);
    let worker = worker::Worker::new(assignments, show, board, stop.clone(), journal);
    let span = tracing::info_span!("cluster", name = cluster.name);
    tasks.spawn(worker.run(connection, connector.clone()).instrument(span));
    Handle {
        assign,
        view,
        _stop: stop.drop_guard(),
    }
}
