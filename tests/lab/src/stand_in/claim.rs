//! The life of a NodeClaim and its Node, one stage in each round.

use serde_json::{Value, json};

use super::decide::{World, Write};
use super::requirement::{ARCH, OS, Requirements, ZONE};
use super::{class, image, machine, pool};
use crate::Kind;
use crate::object::{Conditions, Json, Labels, owner_reference};

const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const FINALIZER: &str = "karpenter.sh/termination";
const START_UP: [&str; 3] = ["Launched", "Registered", "Initialized"];

pub fn pool_name(claim: &Value) -> &str {
    claim["metadata"]["labels"][POOL_LABEL].text()
}

/// Whether it is being deleted, or has been chosen to be.
pub fn is_leaving(claim: &Value) -> bool {
    claim.is_deleting() || claim.is("DisruptionReason")
}

pub fn capacity(claim: &Value) -> Value {
    machine::capacity(&claim["metadata"]["labels"].strings())
}

/// A new claim for a pool, if its class is ready and some machine suits it.
pub fn new(world: &World, pool: &Value, suffix: &str, varies: bool) -> Option<Value> {
    let class = pool::ready_class(world, pool).ok()?;
    let template = &pool["spec"]["template"];

    let mut labels = varies
        .then(|| machine::any(pool))
        .flatten()
        .or_else(|| machine::choose(&Requirements::of(pool)))?;
    labels.extend(template["metadata"]["labels"].strings());
    labels.insert(POOL_LABEL.into(), pool.name().into());
    labels.insert(class::LABEL.into(), class.name().into());

    let mut annotations = template["metadata"]["annotations"].strings();
    annotations.extend(pool::stamp(pool));
    annotations.extend(class::stamp(class));
    annotations.insert(
        "karpenter.sh/nodeclaim-min-values-relaxed".into(),
        "false".into(),
    );

    Some(json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {
            "name": format!("{}-{suffix}", pool.name()),
            "generateName": format!("{}-", pool.name()),
            "labels": labels,
            "annotations": annotations,
            "finalizers": [FINALIZER],
            "ownerReferences": [owner_reference(pool)],
        },
        "spec": template["spec"],
    }))
}

/// Why a claim no longer matches its pool, if it does not.
pub fn drift(world: &World, claim: &Value) -> Option<&'static str> {
    let pool = world.pool(pool_name(claim))?;
    let annotations = claim["metadata"]["annotations"].strings();
    // Hashes of different versions cannot be compared.
    let outdates = |stamp: Labels| {
        stamp.iter().all(|(key, current)| {
            annotations
                .get(key)
                .is_some_and(|own| (own == current) == key.ends_with("-version"))
        })
    };
    if outdates(pool::stamp(pool)) {
        return Some("NodePoolDrifted");
    }
    if !Requirements::of(pool).met_by(&claim["metadata"]["labels"].strings()) {
        return Some("RequirementsDrifted");
    }
    let class = world.class(pool::class_ref(pool))?;
    let by_image = image::is_outdated(class, claim).then_some("AMIDrift");
    outdates(class::stamp(class))
        .then_some("NodeClassDrift")
        .or(by_image)
}

/// The next stage. `chosen` is the reason, if the claim has just been picked for disruption.
pub fn reconcile(world: &World, claim: &Value, chosen: Option<&str>, boots: bool) -> Vec<Write> {
    let node = world.node_of(claim);
    if claim.is("InstanceTerminating") {
        let node = node.and_then(|node| Write::finalizer(Kind::NODE, node, FINALIZER, false));
        return node
            .into_iter()
            .chain(Write::finalizer(Kind::NODE_CLAIM, claim, FINALIZER, false))
            .collect();
    }

    let mut writes = Vec::from_iter(Write::status(
        Kind::NODE_CLAIM,
        claim,
        status(world, claim, chosen),
    ));
    match node {
        Some(node) if is_leaving(claim) || chosen.is_some() => {
            writes.extend(cordon(node));
            if claim.is_deleting() && !node.is_deleting() {
                writes.insert(0, Write::delete(Kind::NODE, node));
            }
        }
        None if boots
            && claim.is("Launched")
            && !claim.is("Registered")
            && !claim.is_deleting() =>
        {
            writes.push(Write::Create(new_node(claim, &world.now)));
        }
        _ => {}
    }
    let lost_node = claim.is("Registered") && node.is_none_or(Json::is_deleting);
    if !claim.is_deleting() && lost_node {
        writes.push(Write::delete(Kind::NODE_CLAIM, claim));
    }
    writes
}

fn status(world: &World, claim: &Value, chosen: Option<&str>) -> Value {
    let node = world.node_of(claim);
    let mut conditions = Conditions::new(claim, &world.now);
    conditions.set_true("Launched");
    for stage in ["Registered", "Initialized"] {
        if node.is_some() || claim.is(stage) {
            conditions.set_true(stage);
        } else {
            conditions.set(stage, "Unknown", "NodeNotFound", "no Node has joined");
        }
    }

    let reason = |kind| {
        claim
            .condition(kind)
            .map(|condition| condition["reason"].text())
    };
    let drifted = if claim.is_deleting() {
        reason("Drifted")
    } else {
        drift(world, claim)
    };
    for (kind, reason) in [
        ("Drifted", drifted),
        ("DisruptionReason", reason("DisruptionReason").or(chosen)),
    ] {
        if let Some(reason) = reason {
            conditions.set(kind, "True", reason, reason);
        }
    }
    if claim.condition("Drained").is_some() {
        for stage in ["Drained", "VolumesDetached", "InstanceTerminating"] {
            conditions.set_true(stage);
        }
    } else if claim.is_deleting() {
        conditions.set("Drained", "Unknown", "Draining", "Draining");
    }

    let mut status = json!({"conditions": conditions.finish(&START_UP)});
    if !claim.is("Launched") {
        status["providerID"] = provider_id(claim).into();
        let image = world
            .class(&claim["spec"]["nodeClassRef"])
            .and_then(|it| image::for_claim(it, claim));
        status["imageID"] = image.unwrap_or("lab-image".into()).into();
        status["capacity"] = capacity(claim);
        status["allocatable"] = capacity(claim);
    }
    if let Some(node) = node {
        status["nodeName"] = node.name().into();
    }
    status
}

fn provider_id(claim: &Value) -> String {
    let id = claim["metadata"]["uid"].text().replace('-', "");
    let zone = claim["metadata"]["labels"][ZONE].text();
    format!("aws:///{zone}/i-{id:.17}")
}

fn new_node(claim: &Value, now: &str) -> Value {
    let name = format!("node-{}", claim.name());
    let mut labels = claim["metadata"]["labels"].clone();
    labels["karpenter.sh/registered"] = "true".into();
    labels["karpenter.sh/initialized"] = "true".into();
    // A label holds 63 characters, and the end of a claim's name is what makes it unique.
    let hostname = &name[name.len().saturating_sub(63)..];
    labels["kubernetes.io/hostname"] = hostname.trim_start_matches(['-', '.']).into();
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": labels,
            "annotations": claim["metadata"]["annotations"],
            "finalizers": [FINALIZER],
            "ownerReferences": [owner_reference(claim)],
        },
        "spec": {"providerID": claim["status"]["providerID"], "taints": claim["spec"]["taints"]},
        "status": {
            "capacity": claim["status"]["capacity"],
            "allocatable": claim["status"]["allocatable"],
            "nodeInfo": {"architecture": labels[ARCH], "operatingSystem": labels[OS], "kubeletVersion": format!("v{}.0", crate::aws::KUBERNETES_VERSION)},
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "KubeletReady",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            }],
        },
    })
}

fn cordon(node: &Value) -> Option<Write> {
    let disrupted = json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"});
    let taints = node["spec"]["taints"].items();
    (!taints.contains(&disrupted)).then(|| {
        let taints = [taints, &[disrupted]].concat();
        Write::Patch(
            Kind::NODE.path_of(node.name()),
            json!({"spec": {"taints": taints}}),
        )
    })
}
