//! One round of the stand-in's decisions, without any I/O.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::class;
use super::cloud::{self, Cloud};
use super::schedule::schedule;
use super::{claim, pool};
use crate::Kind;
use crate::object::{Json, Labels};

/// The cluster, as read at the time `now`.
pub struct World {
    pub pools: Vec<Value>,
    pub classes: Vec<Value>,
    pub claims: Vec<Value>,
    pub nodes: Vec<Value>,
    pub now: String,
}

impl World {
    /// The pools that are ours to serve.
    pub fn pools(&self) -> impl Iterator<Item = &Value> {
        self.pools
            .iter()
            .filter(|pool| !pool.is_deleting() && class::is_ec2(pool::class_ref(pool)))
    }

    pub fn claims(&self) -> impl Iterator<Item = &Value> {
        self.claims
            .iter()
            .filter(|claim| class::is_ec2(&claim["spec"]["nodeClassRef"]))
    }

    pub fn pool(&self, name: &str) -> Option<&Value> {
        self.pools().find(|pool| pool.name() == name)
    }

    pub fn class(&self, reference: &Value) -> Option<&Value> {
        self.classes
            .iter()
            .find(|class| class["kind"] == reference["kind"] && class.name() == reference["name"])
    }

    pub fn claims_of(&self, pool: &Value) -> impl Iterator<Item = &Value> {
        self.claims()
            .filter(|claim| claim::pool_name(claim) == pool.name())
    }

    pub fn node_of(&self, claim: &Value) -> Option<&Value> {
        let id = claim["status"]["providerID"].as_str()?;
        self.nodes
            .iter()
            .find(|node| node["spec"]["providerID"] == id)
    }
}

/// What the cluster cannot say, since the lab has no pods.
pub struct Memory {
    /// The nodes wanted of each dynamic pool.
    pub demand: BTreeMap<String, usize>,
    pub paused: bool,
    pub cloud: Cloud,
    names: fastrand::Rng,
}

impl Memory {
    pub fn new(seed: u64) -> Self {
        Self {
            demand: BTreeMap::new(),
            paused: false,
            cloud: Cloud::default(),
            names: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn next_suffix(&mut self) -> String {
        (0..5).map(|_| self.names.digit(36)).collect()
    }
}

/// A request to the API server. The strings are URL paths, and patches are merge patches.
#[derive(Debug)]
pub enum Write {
    Create(Value),
    Patch(String, Value),
    Delete(String),
}

/// The constructors that return an `Option` give `None` if the object is already so.
impl Write {
    pub fn delete(kind: Kind, object: &Value) -> Self {
        Self::Delete(kind.path_of(object.name()))
    }

    pub fn status(kind: Kind, object: &Value, status: Value) -> Option<Self> {
        let differs = status
            .as_object()?
            .iter()
            .any(|(key, value)| object["status"][key] != *value);
        differs.then(|| {
            Self::Patch(
                format!("{}/status", kind.path_of(object.name())),
                json!({"status": status}),
            )
        })
    }

    pub fn annotations(kind: Kind, object: &Value, annotations: &Labels) -> Option<Self> {
        let differs = annotations
            .iter()
            .any(|(key, value)| object["metadata"]["annotations"][key] != *value);
        differs.then(|| {
            Self::Patch(
                kind.path_of(object.name()),
                json!({"metadata": {"annotations": annotations}}),
            )
        })
    }

    pub fn finalizer(kind: Kind, object: &Value, finalizer: &str, present: bool) -> Option<Self> {
        let all = object["metadata"]["finalizers"]
            .items()
            .iter()
            .map(Json::text);
        let (ours, mut finalizers): (Vec<_>, Vec<_>) = all.partition(|&each| each == finalizer);
        finalizers.extend(present.then_some(finalizer));
        let metadata = json!({"finalizers": finalizers, "resourceVersion": object["metadata"]["resourceVersion"]});
        (ours.is_empty() == present)
            .then(|| Self::Patch(kind.path_of(object.name()), json!({"metadata": metadata})))
    }
}

/// The writes that move the cluster one stage on, in the order to make them. None at rest.
pub fn decide(world: &World, memory: &mut Memory) -> Vec<Write> {
    let schedule = schedule(world, memory);
    let mut writes = Vec::from_iter(
        world
            .classes
            .iter()
            .flat_map(|class| class::reconcile(world, class)),
    );
    writes.extend(world.pools().flat_map(|pool| pool::reconcile(world, pool)));
    for claim in world.claims() {
        let chosen = schedule.disrupt.get(claim.name()).copied();
        writes.extend(match cloud::has_no_machine(claim) {
            true => cloud::refuse(world, claim),
            false => claim::reconcile(world, claim, chosen, memory.cloud.boots(claim)),
        });
    }
    writes.extend(schedule.launch.into_iter().map(Write::Create));
    writes.extend(
        schedule
            .delete
            .into_iter()
            .map(|claim| Write::delete(Kind::NODE_CLAIM, claim)),
    );
    writes
}
