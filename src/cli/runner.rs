//! One cluster's part of a `sync` in waves: it watches, and writes when its turn comes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::job::Job;
use crate::decide::health::{self, DeadClaims, Policy};
use crate::decide::plan::Plan;
use crate::decide::rollout::{Key, Order, Scene, Sight};
use crate::engine::delivery::Outcome;
use crate::model::cluster::Observed;
use crate::repo::render::Desired;
use crate::report::ClusterPlan;

/// Some findings come with time alone.
const REASSESS: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub order: Order,
    pub deliver: Option<Arc<Desired>>,
    pub previews: BTreeMap<Key, Arc<Desired>>,
    /// Why it waits, for its report.
    pub reason: String,
}

pub struct Runner {
    pub inbox: watch::Receiver<Task>,
    pub sights: watch::Sender<Sight>,
    pub news: Arc<Notify>,
    pub stop: CancellationToken,
}

impl Runner {
    pub async fn run(mut self, job: Job) -> ClusterPlan {
        let watch = job.connection().watch(self.stop.clone());
        let (mut dead, mut done) = (DeadClaims::default(), None::<Outcome>);
        let mut rollback = Outcome::default();
        while !self.stop.is_cancelled() {
            let task = self.inbox.borrow_and_update().clone();
            dead.record(&watch.take_deleted_claims(), Timestamp::now());
            match watch.observed() {
                None => {}
                Some(Err(unknown)) => self.tell(Sight::Lost(unknown.to_string())),
                Some(Ok(observed)) => {
                    let back = task.deliver.as_deref().zip(task.order.rejected.clone());
                    let back = back.map(|(desired, rejected)| Desired {
                        rejected: Some(rejected),
                        ..desired.clone()
                    });
                    let (delivery, record) = match &back {
                        Some(back) => (Some(job.rollback(back)), Some(&mut rollback)),
                        None => (
                            task.deliver.as_ref().map(|_| job.delivery()),
                            task.deliver.as_ref().map(|_| done.get_or_insert_default()),
                        ),
                    };
                    let failures = record
                        .as_ref()
                        .map(|record| record.failures.clone())
                        .unwrap_or_default();
                    let plan = match delivery {
                        Some(delivery) => Some(delivery.forecast(&observed, &failures).await),
                        None => None,
                    };
                    self.tell(look(&job, &task, plan.as_ref(), &observed, &dead).await);
                    if let (Some(delivery), Some(record), Some(plan)) = (delivery, record, plan) {
                        let is_wanted =
                            |plan: &Plan| back.is_some() || job.is_within_agreement(plan);
                        let has_writes = plan.writes().next().is_some();
                        let run = delivery.run_from(plan, observed, failures.clone(), is_wanted);
                        let mut outcome = run.await;
                        let has_written = has_writes
                            && !(outcome.written.is_empty() && outcome.failures.is_empty());
                        outcome.await_echo(&watch, &self.stop).await;
                        outcome.failures.extend(failures);
                        record.extend(outcome);
                        if has_written {
                            continue;
                        }
                    }
                }
            }
            tokio::select! {
                () = self.stop.cancelled() => {}
                () = watch.changed() => {}
                () = tokio::time::sleep(REASSESS) => {}
                Ok(()) = self.inbox.changed() => {}
            }
        }
        let task = self.inbox.borrow().clone();
        match done.filter(|_| task.order.rejected.is_none()) {
            Some(outcome) => job.report(&outcome),
            None => job.postponed(&task.reason),
        }
    }

    fn tell(&self, sight: Sight) {
        if self.sights.send_replace(sight.clone()) != sight {
            self.news.notify_one();
        }
    }
}

async fn look(
    job: &Job,
    task: &Task,
    plan: Option<&Plan>,
    observed: &Observed,
    dead: &DeadClaims,
) -> Sight {
    let (newest, now) = (job.delivery().desired, Timestamp::now());
    let policy = Policy::of(&newest.fleet, &newest.cluster);
    let health = health::assess(&Ok(observed.clone()), policy, dead, Vec::new(), now);
    let mut previews = Vec::new();
    for (key, desired) in &task.previews {
        let dry_runs = job.delivery().dry_runs;
        let plan = dry_runs.preview(job.connection(), desired, observed, &[], now);
        previews.push((key, plan.await));
    }
    let scene = Scene {
        order: &task.order,
        newest,
        observed,
        plan,
        previews: &previews.iter().map(|(key, plan)| (*key, plan)).collect(),
        findings: &health.findings,
        karpenter_version: health.karpenter_version.as_deref(),
    };
    let mut look = scene.look();
    if plan.is_some_and(|plan| task.order.rejected.is_none() && !job.is_within_agreement(plan)) {
        look.stop("the cluster changed, and the plan now disrupts more than was agreed");
    }
    Sight::Seen(Arc::new(look))
}
