//! What a `sync` settles for one cluster before the engine starts, and what then comes of it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::delivery::{Delivery, DryRuns, Outcome, WorkloadCache};
use crate::decide::drift::UserData;
use crate::decide::plan::{Change, HoldKind, Plan};
use crate::io::kube::Connection;
use crate::model::audit::SyncRun;
use crate::model::cluster::Observed;
use crate::model::karpenter::ObjectId;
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
    written: Box<[Change]>,
    warnings: Vec<(ObjectId, String)>,
    is_finished: bool,
    /// It is large, so it is kept only while more writes are to come.
    baseline: Option<Box<Baseline>>,
}

/// What nodes are counted on.
#[derive(Debug)]
struct Baseline {
    /// The cluster before the writes.
    observed: Observed,
    /// Those that it has already, if the delivery had finished once. They keep their first forecast.
    earlier: Vec<Change>,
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
        let baseline = delivered.baseline.take().or_else(|| {
            let has_written = !(delivered.written.is_empty() && later.written.is_empty());
            has_written.then(|| {
                Box::new(Baseline {
                    observed: observed.clone(),
                    earlier: delivered.written.to_vec(),
                })
            })
        });
        let mut outcome = Outcome {
            written: std::mem::take(&mut delivered.written).into(),
            warnings: std::mem::take(&mut delivered.warnings),
            ..Outcome::default()
        };
        outcome.extend(later);
        let (before, earlier) =
            (baseline.as_ref()).map_or((observed, &[][..]), |it| (&it.observed, &it.earlier));
        let exceeded = format!("{}: run it again", Self::EXCEEDED);
        let report = delivery
            .report(before, earlier, &outcome, self.user_data)
            .with_error((!self.covers(&outcome.plan)).then_some(exceeded));
        let as_first_written = |change: Change| {
            let first = earlier.iter().find(|it| it.id == change.id);
            first.cloned().unwrap_or_else(|| change.without_requests())
        };
        *delivered = Delivered {
            report,
            // `into_iter` would reuse the allocation, with its spare capacity.
            written: outcome.written.drain(..).map(as_first_written).collect(),
            warnings: outcome.warnings,
            is_finished,
            baseline: baseline.filter(|_| !is_finished),
        };
    }

    /// The cluster does not follow the run's revision.
    pub fn forget(&self) {
        *self.delivered() = None;
    }

    /// Whether it has written some changes, and has others left.
    pub fn is_midway(&self) -> bool {
        (self.delivered().as_ref()).is_some_and(|it| it.baseline.is_some())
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
