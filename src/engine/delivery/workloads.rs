//! Reads a cluster's workloads when a plan needs them, and keeps them for the next plan.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::decide::plan::{HoldKind, Plan};
use crate::io::kube::Connection;
use crate::model::cluster::{Knowledge, Observed};
use crate::model::workload::Workloads;

/// Every write, each step of a retirement too, is checked against what runs now.
const MAX_AGE_FOR_WRITE: Duration = Duration::from_secs(2);
/// A hold ends by itself once its workloads have been changed, or can be read.
const MAX_AGE_OF_HOLD: Duration = Duration::from_secs(25);
/// A change can wait for days, in thousands of clusters.
const MAX_AGE: Duration = Duration::from_mins(5);

type Read = (Instant, Knowledge<Arc<Workloads>>);

#[derive(Debug, Default)]
pub struct WorkloadCache(Mutex<Option<Read>>);

impl WorkloadCache {
    fn last(&self) -> MutexGuard<'_, Option<Read>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a new view of the cluster what was last read.
    pub fn attach(&self, observed: &mut Observed) {
        observed.workloads = self.last().as_ref().map(|(_, read)| read.clone());
    }

    /// Reads them if the plan needs them, and they are too old for it. If so, plan again.
    pub async fn refresh(
        &self,
        connection: &Connection,
        plan: &Plan,
        will_write: bool,
        observed: &mut Observed,
    ) -> bool {
        let mut holds = plan.changes.iter().flat_map(|change| change.next.holds());
        let max_age = if will_write && plan.writes().next().is_some() {
            MAX_AGE_FOR_WRITE
        } else if holds.any(|hold| hold.kind == HoldKind::Strands) {
            MAX_AGE_OF_HOLD
        } else {
            MAX_AGE
        };
        let is_current = (self.last().as_ref()).is_some_and(|(time, _)| time.elapsed() <= max_age);
        if is_current || !plan.needs_workloads() {
            return false;
        }
        // Placement goes by the catalogue, so no hold may depend on whether that has come yet.
        let (read, catalog) = tokio::join!(connection.workloads(), connection.catalog());
        let read = read.map(Arc::new);
        observed.catalog = catalog.ok();
        *self.last() = Some((Instant::now(), read));
        self.attach(observed);
        true
    }

    /// Forgets them, unless one of these plans needs them.
    pub fn retain<'a>(&self, mut plans: impl Iterator<Item = &'a Plan>) {
        if !plans.any(Plan::needs_workloads) {
            *self.last() = None;
        }
    }
}
