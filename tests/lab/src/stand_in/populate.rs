//! A cluster in which Karpenter has long been at work, made in one go, for the simulator.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::decide::{Memory, World, Write, decide};
use super::requirement::{Requirements, ZONE};
use super::{claim, machine, pool};
use crate::Kind;
use crate::object::{Json, Labels, owner_reference};

const FAMILIES: [&str; 6] = ["c5", "c6i", "m5", "m6i", "r5", "r6i"];
const SIZES: [&str; 4] = ["large", "xlarge", "2xlarge", "4xlarge"];
/// From no claim to a ready node, with some to spare.
const MOST_ROUNDS: usize = 12;

/// The stand-in gives each pool one node. The rest are copies, on machines of many types.
pub fn populate(world: &mut World, nodes: usize) -> Result<()> {
    let mut memory = Memory::new(fastrand::u64(..));
    memory.demand = world.pools().map(|pool| (pool.name().into(), 1)).collect();
    for _ in 0..MOST_ROUNDS {
        let writes = decide(world, &mut memory);
        if writes.is_empty() {
            break;
        }
        writes.into_iter().for_each(|write| apply(world, write));
    }
    let originals = world.claims.iter().map(|claim| {
        let (pool, node) = world
            .pool(claim::pool_name(claim))
            .zip(world.node_of(claim))?;
        let (claim, node) = at_real_size(claim.clone(), node.clone());
        Some((Requirements::of(pool), claim, node))
    });
    let originals: Vec<_> = originals
        .collect::<Option<_>>()
        .context("a claim got no node")?;
    let machines = machines();
    let copies = originals.iter().cycle().take(nodes).enumerate();
    let copies = copies.map(|(number, (requirements, claim, node))| {
        let mut labels = claim["metadata"]["labels"].strings();
        labels.extend(machines[fastrand::usize(..machines.len())].clone());
        copy(
            claim,
            node,
            number,
            Some(&labels).filter(|labels| requirements.met_by(labels)),
        )
    });
    (world.claims, world.nodes) = copies.unzip();
    let counters = Vec::from_iter(world.pools().flat_map(|pool| pool::reconcile(world, pool)));
    counters.into_iter().for_each(|write| apply(world, write));
    Ok(())
}

fn apply(world: &mut World, write: Write) {
    match write {
        Write::Create(mut object) => {
            object["metadata"]["uid"] = format!("{:032x}", fastrand::u128(..)).into();
            object["metadata"]["generation"] = 1.into();
            object["metadata"]["creationTimestamp"] = world.now.as_str().into();
            match object["kind"] == "Node" {
                true => world.nodes.push(object),
                false => world.claims.push(object),
            }
        }
        Write::Patch(path, patch) => {
            let World {
                pools,
                classes,
                claims,
                nodes,
                ..
            } = world;
            let mut all = [pools, classes, claims, nodes].into_iter().flatten();
            let path = path.trim_end_matches("/status");
            let is_meant =
                |it: &&mut Value| Kind::of(it).is_ok_and(|kind| kind.path_of(it.name()) == path);
            all.find(is_meant)
                .into_iter()
                .for_each(|object| json_patch::merge(object, &patch));
        }
        Write::Delete(_) => {}
    }
}

/// Each type in each zone.
fn machines() -> Vec<Labels> {
    let zones = ["a", "b", "c"].map(|letter| format!("us-east-1{letter}"));
    let wishes =
        instance_types().flat_map(|name| zones.iter().map(move |zone| (name.clone(), zone)));
    let choose = |(name, zone): (String, &String)| {
        let wish = |key, value: &str| json!({"key": key, "operator": "In", "values": [value]});
        let wishes = [
            wish("node.kubernetes.io/instance-type", &name),
            wish(ZONE, zone),
        ];
        let pool = json!({"spec": {"template": {"spec": {"requirements": wishes}}}});
        let mut labels = machine::choose(&Requirements::of(&pool))?;
        labels.remove("karpenter.sh/capacity-type");
        Some(labels)
    };
    wishes.filter_map(choose).collect()
}

fn instance_types() -> impl Iterator<Item = String> {
    FAMILIES
        .iter()
        .flat_map(|family| SIZES.map(|size| format!("{family}.{size}")))
}

/// Adds the bulk that real ones have and the stand-in's lack, so that reading them costs as much.
fn at_real_size(mut claim: Value, mut node: Value) -> (Value, Value) {
    let types = json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": Vec::from_iter(instance_types())});
    claim["spec"]["requirements"] = [claim["spec"]["requirements"].items(), &[types]]
        .concat()
        .into();
    claim["spec"]["resources"] = json!({"requests": {"cpu": "1", "pods": "4"}});
    let image = |number: u128| json!({"names": [format!("registry.example/app-{number}@sha256:{number:064x}")], "sizeBytes": 1 << 26});
    node["status"]["images"] = (0..20).map(image).collect();
    for object in [&mut claim, &mut node] {
        let labels = object["metadata"]["labels"].strings().into_keys();
        let labels = Value::from_iter(labels.map(|key| (format!("f:{key}"), json!({}))));
        object["metadata"]["managedFields"] =
            json!([{"manager": "karpenter", "fieldsV1": {"f:metadata": {"f:labels": labels}}}]);
    }
    (claim, node)
}

fn copy(claim: &Value, node: &Value, number: usize, labels: Option<&Labels>) -> (Value, Value) {
    let (mut claim, mut node) = (claim.clone(), node.clone());
    let id = fastrand::u128(..);
    let name = format!("{}-{:05x}{number}", claim::pool_name(&claim), id >> 108);
    let host = format!(
        "ip-10-{}-{}-{}.ec2.internal",
        id as u8,
        number / 256,
        number % 256
    );
    let provider_id = format!("aws:///us-east-1a/i-{:017x}", id >> 60);
    let capacity = labels
        .map(machine::capacity)
        .unwrap_or_else(|| claim::capacity(&claim));
    let own = |name: &str| {
        json!({
            "metadata": {"name": name, "uid": format!("{:032x}", fastrand::u128(..)), "labels": labels.cloned().unwrap_or_default()},
            "status": {"capacity": capacity, "allocatable": capacity},
        })
    };
    json_patch::merge(&mut claim, &own(&name));
    json_patch::merge(
        &mut claim["status"],
        &json!({"nodeName": host, "providerID": provider_id}),
    );
    json_patch::merge(&mut node, &own(&host));
    node["metadata"]["labels"]["kubernetes.io/hostname"] = host.into();
    node["metadata"]["ownerReferences"] = json!([owner_reference(&claim)]);
    node["spec"]["providerID"] = provider_id.into();
    (claim, node)
}
