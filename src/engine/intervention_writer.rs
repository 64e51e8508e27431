//! Sends the writes that set and lift interventions.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::decide::health::{Code, DeadClaims, Finding, Severity, StaticPool, static_pools};
use crate::decide::plan::{InterventionWrite, Plan, breaker, disruptive_mutations, freeze};
use crate::decide::rollout::{self, Order};
use crate::io::kube::Connection;
use crate::model::cluster::{Observed, WriteError};
use crate::model::intervention::Freeze;
use crate::model::karpenter::ObjectId;
use crate::repo::render::Desired;

/// A churning pool wakes its worker many times a second, and a refusal will not change that fast.
const AFTER_FAILURE: SignedDuration = SignedDuration::from_secs(10);

/// One cluster's writes beside the plan.
#[derive(Debug, Default)]
pub struct InterventionWriter {
    /// The `resourceVersion` that each object was last tried on. Until the watch shows another,
    /// the same write could only conflict.
    tried: BTreeMap<ObjectId, String>,
    failed: BTreeMap<ObjectId, (Timestamp, String)>,
}

impl InterventionWriter {
    /// Without `dead`, the churn breaker is left as it is.
    pub fn due(
        desired: &Desired,
        order: &Order,
        plan: &Plan,
        observed: &Observed,
        dead: Option<&DeadClaims>,
        now: Timestamp,
    ) -> Vec<InterventionWrite> {
        let pools =
            dead.and_then(|dead| static_pools(observed, dead, &desired.fleet.health, now).ok());
        let step = |pool: &StaticPool| {
            let last_death = dead?.unlaunched(&pool.name).max();
            breaker::step(desired, plan, observed, (pool, last_death), now)
        };
        let freezes = order.freeze.iter().flat_map(|order| {
            let wanted = match order {
                rollout::Freeze::On(act) => Some(Freeze::from(act.clone())),
                rollout::Freeze::Off => None,
            };
            freeze::steps(desired, plan, observed, wanted.as_ref(), now)
        });
        let halts = order
            .halted_pools
            .iter()
            .flat_map(|pools| freeze::halt(desired, plan, observed, pools, now));
        let mut due = Vec::from_iter(
            freezes
                .chain(halts)
                .chain(pools.iter().flatten().filter_map(step)),
        );
        // A second write to one pool would only conflict with the first.
        let mut pools = BTreeSet::new();
        due.retain(|write| pools.insert(write.id.clone()));
        due
    }

    /// Whether any of these has yet to be tried.
    pub fn has_untried(&self, due: &[InterventionWrite]) -> bool {
        due.iter().any(|write| !self.failed.contains_key(&write.id))
    }

    /// Gives the writes that were made.
    pub async fn send(
        &mut self,
        mut due: Vec<InterventionWrite>,
        observed: &Observed,
        connection: &Connection,
    ) -> Vec<InterventionWrite> {
        let is_due = |id: &ObjectId| due.iter().any(|side| side.id == *id);
        self.failed.retain(|id, _| is_due(id));
        self.tried.retain(|id, _| is_due(id));
        let now = Timestamp::now();
        let version = |id: &ObjectId| Some(observed.get(id)?.metadata.resource_version.clone());
        due.retain(|side| match self.failed.get(&side.id) {
            Some((time, _)) => now.duration_since(*time) >= AFTER_FAILURE,
            None => self.tried.get(&side.id) != version(&side.id).as_ref(),
        });
        let mut made = Vec::new();
        for mut side in due {
            let id = side.id.clone();
            let reply = connection.write(&side.api, &id.name, &side.request, false);
            let reply = reply.await;
            self.failed.remove(&id);
            self.tried
                .extend(version(&id).map(|version| (id.clone(), version)));
            match reply {
                Ok(stored) => {
                    // An intervention must not be refused, so a mutation is only reported.
                    if let (Some(live), Some(stored)) = (observed.get(&id), stored)
                        && let Some(mutations) = disruptive_mutations(live, &side.request, &stored)
                    {
                        side.what = format!("{}; {mutations}", side.what);
                    }
                    made.push(side);
                }
                Err(WriteError::Stale) => {}
                Err(error) => drop(self.failed.insert(id, (now, error.to_string()))),
            }
        }
        made
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.failed.iter().map(|(id, (_, error))| {
            let message = "an intervention could not be written".into();
            let finding = Code::InterventionFailed.on(id, Severity::Warning, message);
            let advice = "Let the hub patch this pool. It tries again by itself.";
            finding.quoting([error.clone()]).advising(advice)
        })
    }
}
