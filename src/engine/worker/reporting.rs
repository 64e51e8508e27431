//! What a worker publishes of its cluster.

use std::sync::Arc;

use jiff::Timestamp;

use super::Worker;
use crate::decide::health::Finding;
use crate::engine::assign::Assignment;
use crate::engine::view::Plans;
use crate::engine::{ClusterView, recorder};
use crate::io::kube::WatchSnapshot;

impl Worker {
    /// Publishes new config drift ahead of the rest of the view. The plan waits for dry runs, and
    /// may list every pod.
    pub(super) async fn show_drift(
        &mut self,
        (assignment, picture): &(Arc<Assignment>, WatchSnapshot),
    ) {
        let before = Arc::clone(&self.view.borrow());
        let may_be_edited = self.has_shown && !before.cluster_objects.are_same_as(&picture.packed);
        let has_readers = assignment.grant.is_none() && !assignment.order.is_read_only;
        let (true, Ok(known)) = (may_be_edited && has_readers, &picture.observed) else {
            return;
        };
        let assignment = (self.commit_tracer.trace(Arc::clone(assignment), known)).await;
        if let Some(mut view) = before.with_new_drift(&assignment, known)
            && !self.stop.is_cancelled()
        {
            view.cluster_objects.packed.clone_from(&picture.packed);
            recorder::log_changes(&before, &view);
            self.view.send_replace(Arc::new(view));
            self.changes.send_replace(());
        }
    }

    pub(super) fn show(
        &mut self,
        assignment: &Assignment,
        WatchSnapshot { observed, packed }: &WatchSnapshot,
        plans: Option<&Plans>,
        raised: Vec<Finding>,
    ) {
        let mut view = ClusterView::new(
            assignment,
            observed,
            plans,
            &self.dead,
            raised,
            Timestamp::now(),
        );
        view.cluster_objects.packed.clone_from(packed);
        if let (Some(connection), Ok(_)) = (&self.connection, observed) {
            view.connection = Ok(connection.clone());
        }
        if observed.is_err() {
            // None of it ends because the cluster is out of reach.
            view.in_force.clone_from(&self.view.borrow().in_force);
        }
        if assignment.grant.is_some() {
            view.drop_page_data();
        }
        let view = Arc::new(view);
        self.has_shown = true;
        let before = self.view.send_replace(Arc::clone(&view));
        // A worker that has been stopped may have a successor, with which it shares the history.
        if self.stop.is_cancelled() {
            return;
        }
        self.inbox.post(&view);
        if before.reachability != view.reachability {
            self.inbox.wake.notify_one();
        }
        if assignment.order.is_read_only {
            return;
        }
        if !view.reads_as(&before) {
            self.changes.send_replace(());
        }
        self.recorder.shown(&before, &view, observed);
    }
}
