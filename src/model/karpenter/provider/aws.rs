//! Karpenter's provider for AWS.

use serde_json::{Map, Value};

use super::ec2::{EC2, EC2_FACTS, EC2_OTHERS};
use super::{Names, Provider};
use crate::model::karpenter::crd::extend::reserve_domain;
use crate::model::karpenter::label::ZONE_ID;
use crate::model::karpenter::{
    Effect, FamilySupport, GIB, ImageTerm, Instance, MIB, Minor, NodeSize, Quantity, Resources,
    SpecChange, fact,
};

pub const AWS: Provider = Provider {
    name: "Karpenter on AWS",
    group: "karpenter.k8s.aws",
    class_kind: Some("EC2NodeClass"),
    pool_schema: Some(|aws, template| {
        reserve_domain(aws, template, &["karpenter.k8s.aws/nitro-sandbox"])
    }),
    labels: &[
        ("karpenter.k8s.aws/instance-", EC2_FACTS),
        ("karpenter.k8s.aws/", EC2_OTHERS),
        ("", ZONE_ID),
    ],
    fact_prefix: Some("karpenter.k8s.aws/instance-"),
    validated_values: |key| match key {
        "karpenter.k8s.aws/instance-tenancy" => Some(&["default", "dedicated"]),
        _ => (EC2.validated_values)(key),
    },
    refusing_releases: |_| Some("Karpenter up to 1.14"),
    // An alias that we do not know may stand for any family.
    image_family: |spec| {
        Some(ami_family(spec)).filter(|family| *family != "Custom" || spec["amiFamily"].is_string())
    },
    node_size,
    class_effect,
    hashed_as_text,
    hash_releases: &[("v3", 0..=0), ("v4", 1..=11), ("v5", 12..=u32::MAX)],
    family_support,
    // Even a pinned alias stands for one image of each Kubernetes version.
    follows_kubernetes: |spec| ImageTerm::all(spec).any(|term| term.alias_family().is_some()),
    compatibility: &[
        (Minor(0, 32), Minor(1, 23)..=Minor(1, 28)),
        (Minor(0, 34), Minor(1, 23)..=Minor(1, 29)),
        (Minor(0, 37), Minor(1, 23)..=Minor(1, 30)),
        (Minor(1, 0), Minor(1, 25)..=Minor(1, 31)),
        (Minor(1, 2), Minor(1, 25)..=Minor(1, 32)),
        (Minor(1, 5), Minor(1, 26)..=Minor(1, 33)),
        (Minor(1, 6), Minor(1, 26)..=Minor(1, 34)),
        (Minor(1, 9), Minor(1, 26)..=Minor(1, 35)),
        (Minor(1, 13), Minor(1, 26)..=Minor(1, 36)),
        (Minor(1, 14), Minor(1, 26)..=Minor(1, 36)),
    ],
    drifting_releases: &[(
        Minor(1, 12),
        "it adds the cluster's CA bundle to each class's hash",
    )],
    dropped_annotations: &[
        (
            Minor(1, 1),
            "compatibility.karpenter.sh/v1beta1-kubelet-conversion",
        ),
        (
            Minor(1, 1),
            "compatibility.karpenter.k8s.aws/v1beta1-ubuntu",
        ),
    ],
    ..EC2
};

const HASHED: Names = &[
    "associatePublicIPAddress",
    "blockDeviceMappings",
    "connectionTracking",
    "context",
    "cpuOptions",
    "detailedMonitoring",
    "instanceProfile",
    "instanceStorePolicy",
    "kubelet",
    "metadataOptions",
    "networkInterfaces",
    "placementGroupSelector",
    "role",
    "tags",
    "userData",
];
/// See [`SpecChange::hashes_alike`].
const ZERO_IS_ABSENT: Names = &[
    "spec.blockDeviceMappings.*.rootVolume",
    "spec.networkInterfaces.*.deviceIndex",
    "spec.networkInterfaces.*.networkCardIndex",
    "spec.role",
];

const ALIAS_FAMILIES: [&str; 6] = [
    "AL2",
    "AL2023",
    "Bottlerocket",
    "Windows2019",
    "Windows2022",
    "Windows2025",
];

/// The family that an EC2NodeClass's nodes boot as: `amiFamily`, else its alias's, else `Custom`.
pub fn ami_family(spec: &Value) -> &str {
    let of_alias = || {
        let mut terms = spec["amiSelectorTerms"].as_array()?.iter();
        let (name, _version) = terms
            .find_map(|term| term["alias"].as_str())?
            .split_once('@')?;
        ALIAS_FAMILIES
            .into_iter()
            .find(|family| family.eq_ignore_ascii_case(name))
    };
    spec["amiFamily"]
        .as_str()
        .or_else(of_alias)
        .unwrap_or("Custom")
}

/// Only an alias is bound to the images that EKS publishes. Anyone can build their own of a family.
fn family_support(spec: &Value) -> Option<FamilySupport> {
    let (family, first, last, successor) =
        match ImageTerm::all(spec).find_map(|it| it.alias_family())? {
            "al2" => (
                "Amazon Linux 2",
                Minor(1, 0),
                Minor(1, 32),
                "`al2023` or `bottlerocket`",
            ),
            "windows2025" => ("Windows Server 2025", Minor(1, 35), Minor::MAX, ""),
            _ => return None,
        };
    Some(FamilySupport {
        family,
        first,
        last,
        successor,
    })
}

fn class_effect(change: SpecChange<'_>, field: &str) -> Effect {
    let new_family = ami_family(change.before) != ami_family(change.after);
    match field {
        "kubelet" => kubelet_effect(change),
        _ if change.hashes_alike(field, ZERO_IS_ABSENT) => Effect::ReplacesNone,
        "amiFamily" | "amiSelectorTerms" if new_family => Effect::ReplacesAll,
        "amiSelectorTerms" if ImageTerm::pins_differ(change.before, change.after) => {
            Effect::ReplacesAll
        }
        "amiFamily" | "ipPrefixCount" => Effect::ReplacesNone,
        "subnetSelectorTerms" | "capacityReservationSelectorTerms" if only_adds(change, field) => {
            Effect::ReplacesNone
        }
        "amiSelectorTerms"
        | "securityGroupSelectorTerms"
        | "subnetSelectorTerms"
        | "capacityReservationSelectorTerms" => Effect::CloudLookup,
        _ if HASHED.contains(&field) => Effect::ReplacesAll,
        _ => Effect::Unknown,
    }
}

/// Releases 1.0 to 1.14 hash its lists as sets. 1.0 (hash v3) hashes it apart from the spec,
/// so that an empty block is the same as none, as it is again from hash v6.
fn kubelet_effect(change: SpecChange<'_>) -> Effect {
    let [before, after] = [change.before, change.after].map(|spec| &spec["kubelet"]);
    let is_empty = |kubelet: &Value| kubelet.as_object().is_none_or(Map::is_empty);
    let both_empty = is_empty(before) && is_empty(after);
    let alike = match change.hash_version {
        _ if hashed_as_text(change.hash_version).is_some() => both_empty || before == after,
        Some("v3") if both_empty => true,
        _ => change.hashes_alike("kubelet", &[]),
    };
    if alike {
        Effect::ReplacesNone
    } else {
        Effect::ReplacesAll
    }
}

/// From hash v6, which follows release 1.14, `kubelet` is hashed as its JSON.
fn hashed_as_text(hash_version: Option<&str>) -> Option<&'static str> {
    let number = hash_version?.strip_prefix('v')?.parse::<u32>().ok()?;
    (number >= 6).then_some("kubelet")
}

/// Terms are alternatives, so more of them never exclude what matched before.
fn only_adds(change: SpecChange<'_>, field: &str) -> bool {
    let terms = |spec: &Value| spec[field].as_array().cloned().unwrap_or_default();
    let after = terms(change.after);
    terms(change.before).iter().all(|term| after.contains(term))
}

/// With the controller's default `VM_MEMORY_OVERHEAD_PERCENT`.
fn node_size(class: &Value, machine: &Instance, nominal: Resources) -> Option<NodeSize> {
    let kubelet = &class.as_object().map(|_| class)?["kubelet"];
    let is_arm = machine.fact(fact::ARCH) == Some(Some("arm64"));
    let capacity = Resources {
        cpu: nominal.cpu,
        memory: (nominal.memory - if is_arm { 64.0 * MIB } else { 0.0 }) * 0.925,
        storage: ephemeral_storage(class, machine),
    };
    let amount = |value: &Value| Quantity::from_json(value).map(Quantity::to_f64);
    let reserved = |field: &str, default: Resources| {
        Resources::from_fn(|name| {
            amount(&kubelet[field][name])
                .or(default.get(name))
                .unwrap_or(0.0)
        })
    };
    let threshold = |signal: &str, capacity: f64| {
        let value = &kubelet["evictionHard"][signal];
        let percent = value
            .as_str()
            .and_then(|it| it.strip_suffix('%')?.parse::<f64>().ok());
        percent.map(|it| capacity * it / 100.0).or(amount(value))
    };
    let for_kubernetes = Resources {
        cpu: reserved_cpu(nominal.cpu),
        memory: (11.0 * pods_for_reservation(class, nominal.cpu) + 255.0) * MIB,
        storage: GIB,
    };
    let for_eviction = Resources {
        cpu: 0.0,
        memory: threshold("memory.available", capacity.memory).unwrap_or(100.0 * MIB),
        storage: threshold("nodefs.available", capacity.storage).unwrap_or(capacity.storage / 10.0),
    };
    let overhead = reserved("kubeReserved", for_kubernetes)
        + reserved("systemReserved", Resources::default())
        + for_eviction;
    Some(NodeSize {
        capacity,
        allocatable: capacity - overhead,
    })
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu(cores: f64) -> f64 {
    let millicores =
        |from: f64, to: f64, each: f64| ((cores.min(to) - from).max(0.0) * each).floor();
    let first_four =
        millicores(0.0, 1.0, 60.0) + millicores(1.0, 2.0, 10.0) + millicores(2.0, 4.0, 5.0);
    (first_four + millicores(4.0, 4096.0, 2.5)) / 1000.0
}

/// Memory is reserved for each pod that the network interfaces allow. No catalogue has that number,
/// so this is the usual one for the size. Bottlerocket and Windows go by `maxPods`.
fn pods_for_reservation(class: &Value, cores: f64) -> f64 {
    let by_interfaces = match cores {
        ..=1.0 => 8.0,
        ..=2.0 => 29.0,
        ..=8.0 => 58.0,
        ..=48.0 => 234.0,
        _ => 737.0,
    };
    let max_pods = class["kubelet"]["maxPods"].as_f64();
    match ami_family(class) {
        "Bottlerocket" => max_pods.unwrap_or(by_interfaces),
        family if family.starts_with("Windows") => max_pods.unwrap_or(110.0),
        _ => by_interfaces,
    }
}

fn ephemeral_storage(class: &Value, machine: &Instance) -> f64 {
    let local = machine.number("local-nvme");
    if let Some(gigabytes) = local.filter(|_| class["instanceStorePolicy"] == "RAID0") {
        return gigabytes as f64 * 1e9;
    }
    let (device, default) = match ami_family(class) {
        "Bottlerocket" => (Some("/dev/xvdb"), 20.0),
        "Custom" => (None, 20.0),
        family if family.starts_with("Windows") => (Some("/dev/sda1"), 50.0),
        _ => (Some("/dev/xvda"), 20.0),
    };
    let disks = || {
        class["blockDeviceMappings"]
            .as_array()
            .into_iter()
            .flatten()
    };
    let disk = (disks().find(|disk| disk["rootVolume"] == true))
        .or_else(|| disks().rfind(|disk| device.is_none_or(|name| disk["deviceName"] == name)));
    let size = disk.and_then(|disk| Quantity::from_json(&disk["ebs"]["volumeSize"]));
    size.map_or(default * GIB, Quantity::to_f64)
}
