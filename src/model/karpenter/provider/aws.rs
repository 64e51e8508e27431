//! Karpenter's provider for AWS, and what it shares with EKS Auto Mode: EC2's zones and instance types.

use serde_json::{Map, Value};

use super::{Names, Provider, ZoneFormat};
use crate::model::karpenter::crd::extend::reserve_domain;
use crate::model::karpenter::image::date_of_digits;
use crate::model::karpenter::label::{CAPACITY_TYPE, ZONE, ZONE_ID};
use crate::model::karpenter::name_parts::{is_word, split_after_number, split_while};
use crate::model::karpenter::{
    Effect, FamilySupport, GIB, ImageRelease, ImageTerm, Instance, Launchable, MIB, Minor,
    NodeSize, Pin, PinKind, Quantity, Resources, SpecChange, fact,
};

/// What holds for any provider that launches EC2 instances.
pub(super) const EC2: Provider = Provider {
    is_ec2: true,
    validated_values: |key| (key == CAPACITY_TYPE).then_some(&["spot", "on-demand", "reserved"]),
    reserves_domain: true,
    zone_formats: &[
        ZoneFormat {
            key: ZONE,
            example: "us-east-1a",
            region: region_of_zone,
            no_zone: &[],
        },
        ZoneFormat {
            key: ZONE_ID,
            example: "use1-az1",
            region: region_of_zone_id,
            no_zone: &[],
        },
    ],
    parse_instance_type: |name| {
        let (family, size) = name
            .split_once('.')
            .filter(|(_, size)| !size.contains('.'))?;
        Some(ec2_family(family).with(fact::SIZE, size))
    },
    named_families,
    vcpus,
    min_memory,
    devices,
    image_release,
    node_group_labels: &[
        "alpha.eksctl.io/nodegroup-name",
        "eks.amazonaws.com/capacityType",
        "eks.amazonaws.com/compute-type",
        "eks.amazonaws.com/nodegroup",
    ],
    ..Provider::UNKNOWN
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

/// These follow `instance-`, in either of EC2's two domains.
pub(super) const EC2_FACTS: &str = "accelerator-count accelerator-manufacturer accelerator-name \
    capability-flex category cpu cpu-manufacturer cpu-sustained-clock-speed-mhz ebs-bandwidth \
    encryption-in-transit-supported family generation gpu-count gpu-manufacturer gpu-memory \
    gpu-name hypervisor local-nvme memory network-bandwidth size tenancy";
pub(super) const EC2_OTHERS: &str = "capacity-reservation-id capacity-reservation-interruptible \
    capacity-reservation-type nitro-sandbox placement-group-id placement-group-partition";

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

/// The last generation of each EC2 category that is known to have no Arm family.
const X86_ONLY_UNTIL: [(&str, u32); 18] = [
    ("c", 5),
    ("d", 3),
    ("dl", 2),
    ("f", 2),
    ("g", 4),
    ("gr", 6),
    ("h", 1),
    ("hpc", 6),
    ("i", 3),
    ("inf", 2),
    ("m", 5),
    ("p", 5),
    ("r", 5),
    ("t", 3),
    ("trn", 2),
    ("vt", 1),
    ("x", 1),
    ("z", 1),
];

/// Past this, a range of generations is as good as open.
const MAX_GENERATIONS: u32 = 20;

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

/// Of an AMI's name, or of the name that its nodes give their operating system.
fn image_release(name: &str) -> Option<ImageRelease> {
    // A Bottlerocket name ends in a commit id, which can be eight digits too.
    let is_release = |word: &&str| match Pin::parse(word) {
        Some(pin) if pin.kind == PinKind::Date => {
            !name.starts_with("bottlerocket") && date_of_digits(pin.text).is_some()
        }
        pin => pin.is_some(),
    };
    let version = name.rsplit(['-', ' ', '/']).find(is_release)?;
    let date = match Vec::from_iter(version.trim_start_matches('v').split('.'))[..] {
        [.., digits] if digits.len() == 8 => date_of_digits(digits),
        [year, month, day] => date_of_digits(&format!("{year}{month:0>2}{day:0>2}")),
        _ => None,
    };
    Some(ImageRelease {
        version: version.into(),
        date,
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

/// `eu-west-1a`, or a Local Zone such as `us-west-2-lax-1a`.
fn region_of_zone(zone: &str) -> Option<&str> {
    let (region, rest) = split_after_number(zone)?;
    let place = region.trim_end_matches(|c: char| c.is_ascii_digit());
    let place = place.strip_suffix('-')?;
    let is_zone = match rest.strip_prefix('-') {
        Some(local) => local.contains('-') && local.split('-').all(is_word),
        None => rest.len() == 1 && is_word(rest),
    };
    (is_zone && place.contains('-') && place.split('-').all(is_word)).then_some(region)
}

/// `euw1` for `euw1-az2`.
fn region_of_zone_id(id: &str) -> Option<&str> {
    let (region, rest) = split_after_number(id)?;
    (is_word(region) && rest.strip_prefix('-')?.split('-').all(is_word)).then_some(region)
}

/// Any size of an EC2 family such as `m7i-flex`.
fn ec2_family(family: &str) -> Instance {
    let (category, rest) = split_while(family, char::is_ascii_lowercase);
    // The memory comes first in `u-6tb1`.
    let terabytes = rest
        .strip_prefix('-')
        .and_then(|rest| rest.split_once("tb"));
    let rest = terabytes.map_or(rest, |(_, rest)| rest);
    let (generation, options) = split_while(rest, char::is_ascii_digit);
    let parsed = generation.parse().ok().filter(|_| !category.is_empty());
    let instance = parsed.map_or_else(Instance::default, |generation| {
        let instance = ec2_generation(category, Some(generation));
        with_processor(instance, category, generation, options)
    });
    instance
        .with(fact::FAMILY, family)
        .with("capability-flex", family.contains("-flex"))
        .titled(format!("family {family}"))
}

/// Any family of an EC2 category, or of one generation of it.
pub(super) fn ec2_generation(category: &str, generation: Option<u32>) -> Instance {
    let instance = Instance::default().with(fact::CATEGORY, category);
    let Some(generation) = generation else {
        return instance.titled(format!("category {category}"));
    };
    let instance = (instance.with(fact::GENERATION, generation))
        .titled(format!("generation {generation} of category {category}"));
    let mut x86 = X86_ONLY_UNTIL.iter();
    if (category, generation) == ("a", 1) {
        instance.with(fact::ARCH, "arm64")
    } else if x86.any(|&(known, last)| known == category && generation <= last) {
        instance.with(fact::ARCH, "amd64")
    } else {
        instance
    }
}

/// The letter after the generation names the processor, where there is one. Without it a new
/// family may be either: `p6-b200` is x86 and `p6e-gb200` is Arm.
fn with_processor(instance: Instance, category: &str, generation: u32, options: &str) -> Instance {
    let (arch, maker) = match (category, generation, options.chars().next()) {
        // A Mac's architecture is its own.
        ("mac", ..) => return instance,
        (.., Some('g')) => ("arm64", "aws"),
        (.., Some('a')) => ("amd64", "amd"),
        (.., Some('i')) => ("amd64", "intel"),
        ("g", ..=7, None | Some('e' | 'f')) => return instance.with(fact::ARCH, "amd64"),
        _ => return instance,
    };
    instance
        .with(fact::ARCH, arch)
        .with(fact::CPU_MANUFACTURER, maker)
}

fn named_families(pool: &Launchable<'_>) -> Option<Vec<Instance>> {
    if let Some(families) = pool.listed(fact::FAMILY) {
        return Some(families.into_iter().map(ec2_family).collect());
    }
    let categories = pool.listed(fact::CATEGORY)?;
    let generations = generations(pool).unwrap_or_else(|| vec![None]);
    let instances = categories.into_iter().flat_map(|category| {
        (generations.iter()).map(move |&generation| ec2_generation(category, generation))
    });
    Some(instances.collect())
}

/// The generations that the pool allows, if there is an end to them.
fn generations(pool: &Launchable<'_>) -> Option<Vec<Option<u32>>> {
    let (_, constraint) = pool
        .on_facts()
        .find(|(fact, _)| *fact == fact::GENERATION)?;
    let allowed: Vec<_> = match constraint.listed() {
        Some(listed) => listed.iter().map(|value| value.parse().ok()).collect(),
        None if *constraint.range()?.end() > MAX_GENERATIONS.into() => return None,
        None => (1..=MAX_GENERATIONS)
            .filter(|generation| constraint.allows(Some(&generation.to_string())))
            .map(Some)
            .collect(),
    };
    (!allowed.is_empty()).then_some(allowed)
}

/// A few old sizes have more than their names say. Those that have fewer are left unknown.
fn vcpus(machine: &Instance) -> Option<u64> {
    let category = machine.fact(fact::CATEGORY).flatten();
    let family = machine.fact(fact::FAMILY).flatten();
    if category == Some("hpc") || matches!(family, Some("c1" | "m2")) {
        return None;
    }
    match machine.fact(fact::SIZE)?? {
        "medium" => Some(if category? == "t" { 2 } else { 1 }),
        "large" => Some(2),
        "xlarge" => Some(4),
        size => (size.strip_suffix("xlarge")?.parse::<u64>().ok())?.checked_mul(4),
    }
}

/// A lower bound in MiB, for the three categories whose memory follows their vCPUs.
fn min_memory(machine: &Instance) -> Option<u64> {
    let per_vcpu = match machine.fact(fact::CATEGORY)?? {
        "c" => 1700,
        "m" => 3750,
        "r" => 7500,
        _ => return None,
    };
    vcpus(machine)?.checked_mul(per_vcpu)
}

fn devices(machine: &Instance, resource: &str) -> Option<u64> {
    let (device, maker) = match resource {
        "nvidia.com/gpu" => ("gpu", "nvidia"),
        "amd.com/gpu" => ("gpu", "amd"),
        "habana.ai/gaudi" => ("gpu", "habana"),
        "aws.amazon.com/neuron" => ("accelerator", "aws"),
        "aws.amazon.com/neuroncore" => {
            return devices(machine, "aws.amazon.com/neuron").filter(|it| *it == 0);
        }
        _ if resource.starts_with("vpc.amazonaws.com/") => return None,
        _ => return Some(0),
    };
    let made_by = machine.fact(&format!("{device}-manufacturer")).flatten();
    match machine.fact(&format!("{device}-count")) {
        _ if made_by.is_some_and(|it| it != maker) => Some(0),
        Some(count) => count.map_or(Some(0), |count| count.parse().ok()),
        None => matches!(machine.fact(fact::CATEGORY)??, "c" | "m" | "r" | "t").then_some(0),
    }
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
