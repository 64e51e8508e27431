//! What a `sync` settles for one cluster before the engine starts, and what then comes of it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::delivery::{Delivery, DryRuns, Outcome, WorkloadCache};
use crate::decide::drift::UserData;
use crate::decide::plan::{Change, HoldKind, Plan};
use crate::io::kube::Connection;
use crate::model::audit::SyncRun;
use crate::model::cluster::Observed;
use crate::report::ClusterPlan;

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
    pub user_data: UserData,
    /// `None` until the cluster's turn, and after a rollback.
    pub delivered: Mutex<Option<Delivered>>,
}

/// What has come of delivering the run's own revision.
#[derive(Debug, Default)]
pub struct Delivered {
    report: ClusterPlan,
    /// Without its plan.
    outcome: Outcome,
    is_finished: bool,
    /// The cluster before the first write, on which nodes are counted. It is large, so it is kept
    /// only while more writes are to come.
    before: Option<Box<Observed>>,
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

    /// Takes in a pass, with `observed` as it was before that wrote anything.
    pub fn note(&self, delivery: Delivery<'_>, observed: &Observed, later: Outcome) {
        let mut delivered = self.delivered();
        let delivered = delivered.get_or_insert_default();
        let is_finished = later.plan.is_empty() && later.lost.is_none();
        if is_finished && delivered.is_finished && later.written.is_empty() {
            return;
        }
        let mut outcome = std::mem::take(&mut delivered.outcome);
        outcome.extend(later);
        let before = delivered.before.take().or_else(|| {
            let has_written = !outcome.written.is_empty();
            has_written.then(|| observed.clone().into())
        });
        let exceeded = format!("{}: run it again", Self::EXCEEDED);
        let report = delivery
            .report(
                before.as_deref().unwrap_or(observed),
                &outcome,
                self.user_data,
            )
            .with_error((!self.covers(&outcome.plan)).then_some(exceeded));
        let written = outcome.written.into_iter();
        *delivered = Delivered {
            report,
            outcome: Outcome {
                written: written.map(Change::without_requests).collect(),
                warnings: outcome.warnings,
                ..Outcome::default()
            },
            is_finished,
            before: before.filter(|_| !is_finished),
        };
    }

    /// The cluster does not follow the run's revision.
    pub fn forget(&self) {
        *self.delivered() = None;
    }

    /// Whether the report will need the replies to what has been written.
    pub fn is_midway(&self) -> bool {
        (self.delivered().as_ref()).is_some_and(|it| it.before.is_some())
    }

    pub fn take_report(&self) -> Option<ClusterPlan> {
        Some(self.delivered().take()?.report)
    }

    fn delivered(&self) -> MutexGuard<'_, Option<Delivered>> {
        self.delivered
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
