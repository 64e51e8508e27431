//! EC2's zones, instance types and images, which Karpenter on AWS and EKS Auto Mode share.

use super::{Provider, ZoneFormat};
use crate::model::karpenter::image::date_of_digits;
use crate::model::karpenter::label::{CAPACITY_TYPE, ZONE, ZONE_ID};
use crate::model::karpenter::name_parts::{is_word, split_after_number, split_while};
use crate::model::karpenter::{ImageRelease, Instance, Launchable, Pin, PinKind, fact};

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

/// These follow `instance-`, in either of EC2's two domains.
pub(super) const EC2_FACTS: &str = "accelerator-count accelerator-manufacturer accelerator-name \
    capability-flex category cpu cpu-manufacturer cpu-sustained-clock-speed-mhz ebs-bandwidth \
    encryption-in-transit-supported family generation gpu-count gpu-manufacturer gpu-memory \
    gpu-name hypervisor local-nvme memory network-bandwidth size tenancy";
pub(super) const EC2_OTHERS: &str = "capacity-reservation-id capacity-reservation-interruptible \
    capacity-reservation-type nitro-sandbox placement-group-id placement-group-partition";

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
