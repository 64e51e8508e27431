//! EC2NodeClasses: their finalizer, hash and conditions.

use serde_json::{Value, json};

use super::decide::{World, Write};
use super::{hash, image};
use crate::Kind;
use crate::object::{Conditions, Json, Labels, quantity};

const KIND: Kind = Kind::EC2_NODE_CLASS;
/// The label that names a node's class. The keys of the hash annotations start with it.
pub const LABEL: &str = "karpenter.k8s.aws/ec2nodeclass";
const FINALIZER: &str = "karpenter.k8s.aws/termination";
const CONDITIONS: [&str; 7] = [
    "AMIsReady",
    "CapacityReservationsReady",
    "PlacementGroupReady",
    "SubnetsReady",
    "SecurityGroupsReady",
    "InstanceProfileReady",
    "ValidationSucceeded",
];

/// Like a real controller, the stand-in ignores a `nodeClassRef` of any other provider.
pub fn is_ec2(reference: &Value) -> bool {
    reference["kind"] == KIND.name
}

/// The hash annotations. The hash changes when the real one would, but has another value.
pub fn stamp(class: &Value) -> Labels {
    let mut spec = class["spec"].as_object().cloned().unwrap_or_default();
    let alias = class["spec"]["amiSelectorTerms"][0]["alias"].as_str();
    let family = class["spec"]["amiFamily"]
        .as_str()
        .or(alias)
        .unwrap_or("Custom");
    spec.insert(
        "amiFamily".into(),
        family.to_lowercase().split('@').next().into(),
    );
    spec.retain(|field, _| !field.ends_with("SelectorTerms") && field != "ipPrefixCount");
    let disks = spec
        .get_mut("blockDeviceMappings")
        .and_then(Value::as_array_mut);
    disks.into_iter().flatten().for_each(normalise_disk);
    Labels::from([
        (
            format!("{LABEL}-hash"),
            hash::unordered(&spec.into()).to_string(),
        ),
        (format!("{LABEL}-hash-version"), "v5".to_owned()),
    ])
}

/// A size counts by value, and `rootVolume: false` as absent.
fn normalise_disk(disk: &mut Value) {
    disk["rootVolume"] = (disk["rootVolume"] == true).into();
    if let Some(size) = disk.pointer_mut("/ebs/volumeSize") {
        *size = quantity(size).into();
    }
}

pub fn reconcile(world: &World, class: &Value) -> Vec<Write> {
    if class.is_deleting() {
        let in_use = world
            .claims
            .iter()
            .any(|claim| world.class(&claim["spec"]["nodeClassRef"]) == Some(class));
        return Write::finalizer(KIND, class, FINALIZER, false)
            .filter(|_| !in_use)
            .into_iter()
            .collect();
    }
    let mut conditions = Conditions::new(class, &world.now);
    CONDITIONS
        .iter()
        .for_each(|condition| conditions.set_true(condition));
    let status =
        json!({"conditions": conditions.finish(&CONDITIONS), "amis": image::resolve(class)});
    let writes = [
        Write::finalizer(KIND, class, FINALIZER, true),
        Write::annotations(KIND, class, &stamp(class)),
        Write::status(KIND, class, status),
    ];
    writes.into_iter().flatten().collect()
}
