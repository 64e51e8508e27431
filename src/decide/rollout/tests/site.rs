//! One cluster of the rig: a server in memory, a worker, and as much of Karpenter as a gate looks at.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::decide::health::Finding;
use crate::decide::plan::fixtures::Server;
use crate::decide::plan::{freeze, record};
use crate::decide::rollout::*;
use crate::model::code::{Code, Severity};
use crate::model::humanize::digest;
use crate::model::intervention::is_retiring;
use crate::model::karpenter::{Claim, GroupKind, LiveObject, PoolSpec};
use crate::repo::render::Desired;

/// A class whose `userData` starts so launches nodes that never join.
pub const BROKEN: &str = "exit 1";
const LAUNCHED_AS: &str = "launched-as";

#[derive(Clone, Default)]
pub struct Site {
    pub server: Server,
    pub is_away: bool,
    /// Its new nodes register, and never initialize.
    pub never_initializes: bool,
    pub errors: Vec<Finding>,
}

impl Site {
    /// What a worker does: it observes, and then saves the record or delivers.
    pub fn work(
        &mut self,
        name: &str,
        order: &Order,
        history: &History,
        now: Timestamp,
    ) -> Reachability {
        if self.is_away {
            return Reachability::Lost("no answer".into());
        }
        let render = |key: &ReleaseKey| history.get(key)?.desired_for(name);
        let desired = order.deliver.as_ref().and_then(render).map(|it| {
            let mut desired = Desired {
                rejected: order.rejected.clone(),
                keeps_limits: order.keeps_limits,
                ..Desired::clone(it)
            };
            Arc::make_mut(&mut desired.rendered).objects.extend(
                order
                    .restored
                    .iter()
                    .map(|it| (it.id.clone(), Arc::clone(it))),
            );
            desired
        });
        let (newest, observed) = (
            history.newest.desired_for(name).unwrap(),
            self.server.observed(),
        );
        let plan = |desired: &Desired| self.server.plan(desired, &[]);
        let previews = Vec::from_iter(
            order
                .previews
                .iter()
                .filter_map(|key| Some((key, plan(render(key)?)))),
        );
        let own = desired.as_ref().map(plan);
        let save = order.save_step(record_on(&observed, newest).as_ref());
        let holder = record::holders(&observed, newest, now).first().copied();
        let observer = Observer {
            order,
            newest,
            observed: &observed,
            plan: own.as_ref(),
            previews: &previews.iter().map(|(key, plan)| (*key, plan)).collect(),
            findings: &self.findings(now),
            karpenter_version: None,
            worker: &WorkerState {
                stopped: order.withheld.clone(),
                lacks_holder: holder.is_none(),
                is_freezing: false,
                ..WorkerState::default()
            },
        };
        let seen = Reachability::Seen(Arc::new(observer.observe()));
        match (save, holder) {
            _ if !order.is_confirmed || order.is_read_only => {}
            (SaveStep::Superseded, _) => {}
            (SaveStep::Save, Some(holder)) => drop(self.server.take(
                &holder.id(),
                &record::save(holder, &json!(order.record).to_string()),
            )),
            _ => {
                let Some((desired, plan)) = desired.zip(own) else {
                    return seen;
                };
                for write in order
                    .halted_pools
                    .iter()
                    .flat_map(|pools| freeze::halt(&desired, &plan, &observed, pools, now))
                {
                    self.server.take(&write.id, &write.request);
                }
                if order.withheld.is_none() && plan.writes().next().is_some() {
                    self.write(&desired, now);
                }
            }
        }
        seen
    }

    pub fn write(&mut self, desired: &Desired, now: Timestamp) {
        let before = self.server.observed();
        self.server.sync(desired, &[]);
        for live in self.server.observed().objects() {
            let old = before.get(&live.id());
            if old.is_none_or(|old| old.spec != live.spec) {
                let generation = old.map_or(1, |old| old.metadata.generation + 1);
                let ready =
                    json!({"type": "Ready", "status": "True", "observedGeneration": generation});
                let name = live.id().to_string();
                self.server.edit(
                    &name,
                    "/metadata",
                    json!({"generation": generation, "creationTimestamp": now}),
                );
                self.server.edit(&name, "/status/conditions", [ready]);
            }
        }
    }

    fn findings(&self, now: Timestamp) -> Vec<Finding> {
        let claims = self.server.observed().claims.unwrap().into_values();
        let unjoined = claims
            .filter(|claim| !has_joined(claim))
            .filter_map(|claim| {
                let (pool, since) = (
                    GroupKind::pool().named(claim.pool()?),
                    claim.metadata.creation_timestamp.get()?,
                );
                let error = Code::RegistrationFailing.on(&pool, Severity::Error, String::new());
                (now.duration_since(since).as_mins() >= 3).then(|| error.since(Some(since)))
            });
        unjoined.chain(self.errors.clone()).collect()
    }

    /// Replaces one node of each pool whose budget is not zero. One that has not joined goes first.
    pub fn karpenter(&mut self, now: Timestamp) {
        let observed = self.server.observed();
        for pool in observed.pools() {
            let claims = Vec::from_iter(observed.claims_of(&pool.metadata.name).unwrap());
            let launch = self.launch_of(pool);
            let is_old = |claim: &Claim| claim.metadata.labels.get(LAUNCHED_AS).unwrap() != launch;
            for claim in claims.iter().filter(|it| is_old(it) != it.is_drifted()) {
                let name = format!("NodeClaim/{}", claim.metadata.name);
                let conditions = self.server.get(&name).unwrap()["status"]["conditions"].clone();
                let mut conditions = conditions.as_array().unwrap().clone();
                conditions.retain(|condition| condition["type"] != "Drifted");
                self.server.edit(&name, "/status/conditions", conditions);
                if is_old(claim) {
                    self.server
                        .set_condition(&name, "Drifted", "NodePoolDrifted");
                }
            }
            let next = (claims.iter().find(|claim| !has_joined(claim)))
                .or(claims.iter().find(|claim| is_old(claim)));
            let mut budgets = pool.spec["disruption"]["budgets"]
                .as_array()
                .into_iter()
                .flatten();
            let is_free = budgets.all(|budget| budget["nodes"] != "0");
            if let Some(claim) = next.filter(|it| is_free && is_old(it) && it.is_drifted()) {
                if !is_retiring(pool) {
                    self.launch(pool, now);
                }
                for kind in ["NodeClaim", "Node"] {
                    self.server
                        .remove(&format!("{kind}/{}", claim.metadata.name));
                }
            }
        }
    }

    fn class_of(&self, pool: &LiveObject) -> &Value {
        let class = PoolSpec(&pool.spec).class().unwrap();
        &self.server.get(&class.to_string()).unwrap()["spec"]
    }

    /// What it takes to drift a node here. Requirements and selectors do not.
    fn launch_of(&self, pool: &LiveObject) -> String {
        let (template, class) = (&pool.spec["template"], self.class_of(pool));
        digest(&[
            &template["metadata"],
            &template["spec"]["nodeClassRef"],
            &class["userData"],
        ])
    }

    pub fn launch(&mut self, pool: &LiveObject, now: Timestamp) {
        let name = self.server.launch(&pool.metadata.name, 1);
        let metadata =
            json!({"creationTimestamp": now, "labels": {LAUNCHED_AS: self.launch_of(pool)}});
        self.server.edit(&name, "/metadata", metadata);
        self.server.edit(
            &name,
            "/spec/nodeClassRef",
            pool.spec["template"]["spec"]["nodeClassRef"].clone(),
        );
        let is_broken = self.class_of(pool)["userData"]
            .as_str()
            .is_some_and(|text| text.starts_with(BROKEN));
        let stages = if is_broken {
            1
        } else {
            3 - usize::from(self.never_initializes)
        };
        let conditions = ["Launched", "Registered", "Initialized"]
            .map(|it| json!({"type": it, "status": "True"}));
        self.server
            .edit(&name, "/status/conditions", &conditions[..stages]);
    }

    /// Whether every node has joined, and is of its pool's present spec.
    pub fn has_settled(&self) -> bool {
        let observed = self.server.observed();
        observed.pools().all(|pool| {
            let mut claims = observed.claims_of(&pool.metadata.name).unwrap();
            claims.all(|it| {
                has_joined(it)
                    && it.metadata.labels.get(LAUNCHED_AS).unwrap() == self.launch_of(pool)
            })
        })
    }
}

fn has_joined(claim: &Claim) -> bool {
    claim.status.conditions.is_true("Registered")
}
