//! What a `sync` settles for one cluster before the engine starts, and what then comes of it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::delivery::{Delivery, DryRuns, Outcome, WorkloadCache};
use crate::decide::plan::{HoldKind, Plan};
use crate::io::kube::Connection;
use crate::model::audit::SyncRun;

#[derive(Debug)]
pub struct Grant {
    pub connection: Connection,
    pub dry_runs: Arc<DryRuns>,
    pub allowed: BTreeSet<HoldKind>,
    pub sync_run: Option<SyncRun>,
    pub workloads: Arc<WorkloadCache>,
    /// As in [`Delivery`].
    pub newer: BTreeSet<String>,
    pub judged: BTreeSet<String>,
    /// The plan that the operator has seen, if it must not grow.
    pub agreed: Option<Plan>,
    /// Of delivering the run's own revision. `None` until the cluster's turn, and after a rollback.
    pub outcome: Mutex<Option<Outcome>>,
}

impl Grant {
    pub const EXCEEDED: &str =
        "the cluster changed, and the plan now disrupts more than was agreed";

    /// A rollback goes to a revision that the cluster ran, so it is never stale.
    pub fn extend<'a>(&'a self, delivery: Delivery<'a>) -> Delivery<'a> {
        let delivery = Delivery {
            allowed: &self.allowed,
            ..delivery
        };
        match delivery.desired.rejected {
            Some(_) => delivery,
            None => Delivery {
                newer: &self.newer,
                judged: Some(&self.judged),
                ..delivery
            },
        }
    }

    pub fn covers(&self, plan: &Plan) -> bool {
        self.agreed
            .as_ref()
            .is_none_or(|agreed| plan.disrupts_no_more_than(agreed))
    }

    /// Notes what is left to do, or that the cluster does not follow the run's revision.
    pub fn note(&self, left: Option<&Plan>) {
        let mut outcome = self.outcome();
        let earlier = outcome.take().unwrap_or_default();
        *outcome = left.map(|plan| Outcome {
            plan: plan.without_objects(),
            lost: None,
            ..earlier
        });
    }

    pub fn add(&self, later: Outcome) {
        self.outcome().get_or_insert_default().extend(later);
    }

    pub fn outcome(&self) -> MutexGuard<'_, Option<Outcome>> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
