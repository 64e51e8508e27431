//! Karpenter's provider for Azure, which AKS calls node auto-provisioning.

use super::{Names, PlatformLabels, Provider, ZoneFormat};
use crate::model::karpenter::crd::extend::reserve_domain;
use crate::model::karpenter::image::date_of_digits;
use crate::model::karpenter::label::{CAPACITY_TYPE, ZONE};
use crate::model::karpenter::name_parts::{is_word, split_while};
use crate::model::karpenter::{
    Effect, FamilySupport, ImageRelease, Instance, Minor, SpecChange, fact,
};

pub const AZURE: Provider = Provider {
    name: "Karpenter on Azure",
    group: "karpenter.azure.com",
    class_kind: Some("AKSNodeClass"),
    pool_schema: Some(|azure, template| reserve_domain(azure, template, &[])),
    labels: &[
        ("karpenter.azure.com/sku-", FACTS),
        ("karpenter.azure.com/", "placement-scope"),
        ("kubernetes.azure.com/", AKS),
    ],
    fact_prefix: Some("karpenter.azure.com/sku-"),
    validated_values,
    reserves_domain: true,
    refusing_releases: |_| Some("Karpenter up to 1.14"),
    platform_labels: Some(PlatformLabels {
        platform: "AKS",
        refusing_releases: "Azure's provider from 1.13 on",
        domain: "kubernetes.azure.com",
        open_names: &[
            "ebpf-dataplane",
            "ebpf-host-routing",
            "hostedvm",
            "network-policy",
        ],
        keys: &["accelerator", "agentpool", "storageprofile", "storagetier"],
    }),
    zone_formats: &[ZoneFormat {
        key: ZONE,
        example: "eastus-1",
        region: region_of_zone,
        no_zone: &["0", ""],
    }],
    parse_instance_type: azure_size,
    named_families: |pool| {
        Some(
            pool.listed(fact::SERIES)?
                .into_iter()
                .map(azure_series)
                .collect(),
        )
    },
    vcpus,
    devices: |machine, resource| match resource {
        "nvidia.com/gpu" | "amd.com/gpu" => machine.number("gpu-count"),
        _ => Some(0),
    },
    node_group_labels: &["agentpool", "kubernetes.azure.com/agentpool"],
    image_family: |spec| {
        Some(spec["imageFamily"].as_str().unwrap_or("Ubuntu"))
            .filter(|family| !family.starts_with("Windows"))
    },
    class_effect,
    hash_releases: &[("v3", 6..=u32::MAX)],
    image_release,
    family_support: |spec| {
        (spec["imageFamily"] == "Ubuntu2404").then_some(FamilySupport {
            family: "Ubuntu2404",
            first: Minor(1, 32),
            last: Minor(1, 38),
            successor: "`Ubuntu`",
        })
    },
    follows_kubernetes: |_| true,
    ..Provider::UNKNOWN
};

/// These follow `sku-`.
const FACTS: &str = "cpu family gpu-count gpu-manufacturer gpu-name memory name \
    networking-accelerated series storage-ephemeralos-maxsize storage-premium-capable \
    storage-ultra-ssd version";
/// These follow `kubernetes.azure.com/`.
const AKS: &str = "cluster fips_enabled mode os-sku priority scalesetpriority sku-cpu sku-memory";

const HASHED: Names = &[
    "artifactStreaming",
    "fipsMode",
    "gpu",
    "imageFamily",
    "kubelet",
    "linuxOSConfig",
    "localDNS",
    "maxPods",
    "osDiskSizeGB",
    "security",
    "vnetSubnetID",
];

fn validated_values(key: &str) -> Option<Names> {
    if key == CAPACITY_TYPE {
        return Some(&["spot", "on-demand"]);
    }
    Some(match key.split_once('/')? {
        (
            "karpenter.azure.com",
            "sku-networking-accelerated" | "sku-storage-premium-capable" | "sku-storage-ultra-ssd",
        ) => &["true", "false"],
        ("karpenter.azure.com", "sku-gpu-manufacturer") => &["nvidia", "amd"],
        ("karpenter.azure.com", "placement-scope") => &["zonal", "regional"],
        ("kubernetes.azure.com", "mode") => &["system", "user"],
        ("kubernetes.azure.com", "priority" | "scalesetpriority") => &["regular", "spot"],
        ("kubernetes.azure.com", "os-sku") => &["Ubuntu", "AzureLinux"],
        ("kubernetes.azure.com", "fips_enabled") => &["true"],
        _ => return None,
    })
}

fn class_effect(change: SpecChange<'_>, field: &str) -> Effect {
    match field {
        _ if change.hashes_alike(field, &[]) => Effect::ReplacesNone,
        // Tags are updated in place since 1.6.2, which also brought hash v3.
        "tags" if matches!(change.hash_version, Some("v1" | "v2")) => Effect::ReplacesAll,
        "tags" => Effect::ReplacesNone,
        _ if HASHED.contains(&field) => Effect::ReplacesAll,
        _ => Effect::Unknown,
    }
}

/// An id ends in a version such as `202601.07.0`: the year and month, the day, and a patch number.
fn image_release(id: &str) -> Option<ImageRelease> {
    let version = id.rsplit(['/', '-']).next()?;
    let (day, _patch) = version.rsplit_once('.')?;
    Some(ImageRelease {
        date: Some(date_of_digits(&day.replace('.', ""))?),
        version: version.into(),
    })
}

/// `westeurope-1`.
fn region_of_zone(zone: &str) -> Option<&str> {
    let (region, number) = zone.split_once('-')?;
    (is_word(region) && matches!(number.as_bytes(), [b'1'..=b'9'])).then_some(region)
}

/// `Standard_D4pls_v6` is size 4 of series `Dpls_v6`.
fn azure_size(name: &str) -> Option<Instance> {
    let (family, rest) = split_while(name.strip_prefix("Standard_")?, char::is_ascii_uppercase);
    let (size, rest) = split_while(rest, |c| c.is_ascii_digit() || *c == '-');
    let mut instance = azure_series(&format!("{family}{rest}"));
    // Azure's own parser decides what the series keeps of an accelerator or a suffix.
    let (_, after_options) = split_while(rest, char::is_ascii_lowercase);
    if !after_options.is_empty() && azure_version(after_options).is_none() {
        instance.facts.remove(fact::SERIES);
    }
    (!family.is_empty() && !size.is_empty()).then_some(instance)
}

/// Any size of an Azure series such as `Dpls_v6`.
fn azure_series(series: &str) -> Instance {
    let (family, rest) = split_while(series, char::is_ascii_uppercase);
    let (options, suffix) = split_while(rest, char::is_ascii_lowercase);
    let mut instance = Instance::default().with(fact::SERIES, series);
    if let Some(letter) = family.chars().next() {
        instance = instance.with(fact::FAMILY, letter);
        // A `p` marks Arm, except among the GPU sizes: `ND128isr_NDR_GB200_v6` is Arm too.
        if options.contains('p') {
            instance = instance.with(fact::ARCH, "arm64");
        } else if letter != 'N' || options.starts_with('a') {
            instance = instance.with(fact::ARCH, "amd64");
        }
        let last = suffix.rfind('_').map(|at| &suffix[at..]);
        if let Some(version) = last.map_or(suffix.is_empty().then_some(1), azure_version) {
            instance = instance.with(fact::VERSION, version);
        }
    }
    instance.titled(format!("series {series}"))
}

fn azure_version(suffix: &str) -> Option<u32> {
    suffix.strip_prefix("_v")?.parse().ok()
}

/// From version 3 on, the number in `Standard_D16s_v5` counts vCPUs. `E8-4ds` has four.
fn vcpus(machine: &Instance) -> Option<u64> {
    machine
        .number(fact::VERSION)
        .filter(|version| *version >= 3)?;
    let name = machine.fact(fact::NAME)??;
    let mut numbers = name.split(|c: char| !c.is_ascii_digit() && c != '-');
    let size = numbers.find(|part| !part.is_empty())?;
    size.rsplit('-').next()?.parse().ok()
}
