//! NodePools: their hash, conditions, counters and budgets.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::decide::{World, Write};
use super::{claim, hash};
use crate::Kind;
use crate::object::{Conditions, Json, Labels, bytes, quantity};

const REGISTRATION: &str = "NodeRegistrationHealthy";

pub fn class_ref(pool: &Value) -> &Value {
    &pool["spec"]["template"]["spec"]["nodeClassRef"]
}

/// `None` for a dynamic pool.
pub fn replicas(pool: &Value) -> Option<usize> {
    pool["spec"]["replicas"].as_u64()?.try_into().ok()
}

/// The hash annotations.
pub fn stamp(pool: &Value) -> Labels {
    Labels::from([
        ("karpenter.sh/nodepool-hash".into(), hash::pool(pool)),
        ("karpenter.sh/nodepool-hash-version".into(), "v3".into()),
    ])
}

/// The pool's class, or the reason and message for why it cannot launch.
pub fn ready_class<'a>(
    world: &'a World,
    pool: &Value,
) -> Result<&'a Value, (&'static str, &'static str)> {
    match world.class(class_ref(pool)) {
        None => Err(("NodeClassNotFound", "the class does not exist")),
        Some(class) if class.is_deleting() => {
            Err(("NodeClassTerminating", "the class is being deleted"))
        }
        Some(class) => Ok(class),
    }
}

pub fn reconcile(world: &World, pool: &Value) -> Vec<Write> {
    let class = ready_class(world, pool);
    let class_generation = class.map_or(&Value::Null, |class| &class["metadata"]["generation"]);

    let mut conditions = Conditions::new(pool, &world.now);
    conditions.set_true("ValidationSucceeded");
    match class {
        Ok(_) => conditions.set_true("NodeClassReady"),
        Err((reason, message)) => conditions.set("NodeClassReady", "False", reason, message),
    }
    let registering = world
        .claims_of(pool)
        .any(|claim| !claim.is("Registered") && world.node_of(claim).is_some());
    let known = pool.condition(REGISTRATION);
    let specs_unchanged = known
        .is_some_and(|known| known["observedGeneration"] == pool["metadata"]["generation"])
        && pool["status"]["nodeClassObservedGeneration"] == *class_generation;
    if registering || (specs_unchanged && pool.is(REGISTRATION)) {
        conditions.set_true(REGISTRATION);
    } else if known.is_some() {
        conditions.set(
            REGISTRATION,
            "Unknown",
            "AwaitingReconciliation",
            "a spec has changed",
        );
    }

    let counted = || {
        world
            .claims_of(pool)
            .filter(|claim| claim.is("Launched") && !claim.is_deleting())
    };
    let status = json!({
        "conditions": conditions.finish(&["ValidationSucceeded", "NodeClassReady"]),
        "nodeClassObservedGeneration": class_generation,
        "nodes": counted().count(),
        "resources": resources(pool, usage(counted())),
    });
    let writes = [
        Write::annotations(Kind::NODE_POOL, pool, &stamp(pool)),
        Write::status(Kind::NODE_POOL, pool, status),
    ];
    writes.into_iter().flatten().collect()
}

/// What some claims add up to, `nodes` included.
pub fn usage<'a>(claims: impl Iterator<Item = &'a Value>) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    for claim in claims {
        *sums.entry("nodes".to_owned()).or_default() += 1.0;
        for (resource, amount) in claim::capacity(claim).as_object().into_iter().flatten() {
            *sums.entry(resource.clone()).or_default() += quantity(amount);
        }
    }
    sums
}

/// A resource that was once reported stays, at zero.
fn resources(pool: &Value, mut usage: BTreeMap<String, f64>) -> Value {
    let always = ["cpu", "ephemeral-storage", "memory", "nodes", "pods"].map(str::to_owned);
    for resource in pool["status"]["resources"]
        .strings()
        .into_keys()
        .chain(always)
    {
        usage.entry(resource).or_default();
    }
    let worded = usage
        .into_iter()
        .map(|(resource, amount)| match resource.as_str() {
            "memory" | "ephemeral-storage" => (resource, bytes(amount)),
            _ => (resource, amount.to_string()),
        });
    worded.collect()
}

/// How many more nodes may start to be disrupted for `reason`. Scheduled budgets are left out.
pub fn allowance(world: &World, pool: &Value, reason: &str) -> usize {
    let nodes: Vec<_> = world
        .claims_of(pool)
        .filter(|claim| claim.is("Initialized") && !claim.is("InstanceTerminating"))
        .collect();
    let is_busy = |claim: &Value| {
        claim::is_leaving(claim) || !world.node_of(claim).is_some_and(|node| node.is("Ready"))
    };
    let applies = |budget: &&Value| {
        let reasons = budget["reasons"].as_array();
        budget["schedule"].is_null()
            && reasons.is_none_or(|reasons| reasons.iter().any(|each| each == reason))
    };
    let size = |budget: &Value| match budget["nodes"].text().strip_suffix('%') {
        Some(percent) => (percent.parse().unwrap_or(0) * nodes.len()).div_ceil(100),
        None => budget["nodes"].text().parse().unwrap_or(usize::MAX),
    };
    let budgets = pool["spec"]["disruption"]["budgets"].items().iter();
    let allowed = budgets
        .filter(applies)
        .map(size)
        .min()
        .unwrap_or(usize::MAX);
    allowed.saturating_sub(nodes.iter().filter(|claim| is_busy(claim)).count())
}
