//! The plans that a worker makes in a pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Worker;
use crate::decide::health::Finding;
use crate::decide::plan::Plan;
use crate::engine::Grant;
use crate::engine::assign::Assignment;
use crate::engine::delivery::{Delivery, Failure, Purpose};
use crate::engine::view::{Planned, Plans};
use crate::io::kube::Connection;
use crate::model::cluster::Observed;
use crate::model::karpenter::ObjectId;
use crate::repo::render::Desired;

impl Worker {
    /// The plan of the revision that the cluster follows, the writes that are not to be tried now,
    /// and the findings about another writer.
    pub(super) async fn plan_own(
        &mut self,
        delivery: Delivery<'_>,
        assignment: &Assignment,
        known: &mut Observed,
    ) -> (Plan, BTreeMap<ObjectId, Failure>, Vec<Finding>) {
        let (
            Delivery {
                connection,
                desired,
                ..
            },
            now,
        ) = (delivery, Timestamp::now());
        let mut failures = self.write_backoff.standing(desired, known, now);
        let plan_on = |known: &Observed, failures: &BTreeMap<ObjectId, Failure>| {
            let mut plan = delivery.plan(known, failures);
            if assignment.desired.is_none() {
                plan.postpone(Plans::WAITS);
            }
            plan
        };
        self.workloads.attach(known);
        let mut plan = plan_on(known, &failures);
        let fights = self.conflicts.find(desired, &plan, now);
        if !fights.is_empty() {
            let undone =
                |fight: &Finding| (fight.object.clone(), Failure::Undone(fight.message.clone()));
            failures.extend(fights.iter().map(undone));
            plan = plan_on(known, &failures);
        }
        if self
            .dry_runs
            .refresh(connection, &plan, known, Purpose::Write)
            .await
        {
            plan = plan_on(known, &failures);
        }
        let will_write = assignment.order.withheld.is_none();
        if self
            .workloads
            .refresh(connection, &plan, will_write, known)
            .await
        {
            plan = plan_on(known, &failures);
        }
        (plan, failures, fights)
    }

    /// Plans the revisions that the cluster does not follow yet.
    pub(super) async fn add_previews(
        &mut self,
        plans: &mut Plans,
        assignment: &Assignment,
        connection: &Connection,
        known: &mut Observed,
    ) {
        for (key, desired) in &assignment.previews {
            let planned = self.preview(connection, desired, known).await;
            plans.previews.insert(key.clone(), planned);
        }
        if let (Some(newest), Some(own)) = (&assignment.newest, &assignment.desired)
            && !Arc::ptr_eq(newest, own)
        {
            let mut previews = assignment.previews.values().zip(plans.previews.values());
            let mut planned = match previews.find(|(it, _)| Arc::ptr_eq(it, newest)) {
                Some((_, planned)) => planned.clone(),
                None => self.preview(connection, newest, known).await,
            };
            planned.plan.postpone(Plans::WAITS);
            plans.own.plan.keep_edits_that_are_in(newest, &planned.plan);
            plans.newest = Some(planned);
        }
        // The report of a `sync` needs the replies to what it has written.
        if !assignment.grant.as_deref().is_some_and(Grant::is_midway) {
            self.dry_runs
                .retain(plans.all().map(|planned| &planned.plan));
        }
        self.workloads
            .retain(plans.all().map(|planned| &planned.plan));
    }

    async fn preview(
        &mut self,
        connection: &Connection,
        desired: &Arc<Desired>,
        known: &mut Observed,
    ) -> Planned {
        let findings = self.validation_cache.on(desired, known);
        let (dry_runs, now) = (&self.dry_runs, Timestamp::now());
        let mut plan = dry_runs
            .preview(connection, desired, known, &findings, now)
            .await;
        if self
            .workloads
            .refresh(connection, &plan, false, known)
            .await
        {
            plan = dry_runs
                .preview(connection, desired, known, &findings, now)
                .await;
        }
        Planned { plan, findings }
    }
}
