//! The community's provider for Google Cloud.

use serde_json::Value;

use super::{Names, Provider, ZoneFormat};
use crate::model::karpenter::label::ZONE;
use crate::model::karpenter::name_parts::{is_word, split_after_number};
use crate::model::karpenter::{Effect, Instance, SpecChange, fact};

pub const GCP: Provider = Provider {
    name: "Karpenter on GCP",
    group: "karpenter.k8s.gcp",
    class_kind: Some("GCENodeClass"),
    labels: &[("karpenter.k8s.gcp/instance-", FACTS), ("", GKE)],
    // It has one key for each type of disk.
    label_domains: &["disk-type.gke.io"],
    fact_prefix: Some("karpenter.k8s.gcp/instance-"),
    // Calico's, for one.
    shares_labels: true,
    reserves_domain: true,
    refusing_releases: |_| Some("GCP's provider up to 0.5"),
    zone_formats: &[ZoneFormat {
        key: ZONE,
        example: "us-east1-b",
        region: region_of_zone,
        no_zone: &[],
    }],
    vcpus,
    class_effect,
    ..Provider::UNKNOWN
};

/// These follow `instance-`.
const FACTS: &str =
    "cpu family generation gpu-count gpu-manufacturer gpu-memory gpu-name memory shape size";
const GKE: &str = "addon.gke.io/node-local-dns-ds-ready cloud.google.com/gke-accelerator \
    cloud.google.com/gke-cpu-scaling-level cloud.google.com/gke-netd-ready \
    iam.gke.io/gke-metadata-server-enabled node.kubernetes.io/masq-agent-ds-ready \
    projectcalico.org/ds-ready topology.k8s.gcp/zone-id";

/// See [`SpecChange::hashes_alike`].
const ZERO_IS_ABSENT: Names = &[
    "spec.autoGPUTaint",
    "spec.disks.*.boot",
    "spec.disks.*.category",
    "spec.disks.*.kmsKeyName",
    "spec.disks.*.kmsKeyServiceAccount",
    "spec.disks.*.secondaryBootImage",
    "spec.disks.*.secondaryBootMode",
    "spec.disks.*.sizeGiB",
    "spec.networkConfig.additionalNetworkInterfaces.*.network",
    "spec.networkConfig.subnetwork",
    "spec.serviceAccount",
];

/// The whole spec is hashed but for the image terms, and then the effective family. So, unlike
/// on EC2, writing out the family that a class has already replaces its nodes.
fn class_effect(change: SpecChange<'_>, field: &str) -> Effect {
    // Offline there may be no CRD to give this default.
    let [before, after] = [change.before, change.after]
        .map(|spec| spec["gpuDriverVersion"].as_str().unwrap_or("default"));
    match field {
        _ if change.hashes_alike(field, ZERO_IS_ABSENT) => Effect::ReplacesNone,
        "imageSelectorTerms" if gce_family(change.before) == gce_family(change.after) => {
            Effect::CloudLookup
        }
        "gpuDriverVersion" if before == after => Effect::ReplacesNone,
        _ => Effect::ReplacesAll,
    }
}

/// `imageFamily`, else the family of the first alias, else that of the first term that names one.
fn gce_family(spec: &Value) -> &str {
    let terms = || spec["imageSelectorTerms"].as_array().into_iter().flatten();
    let of_alias = terms().find_map(|term| Some(term["alias"].as_str()?.split_once('@')?.0));
    let of_term = terms().find_map(|term| match term["family"].as_str()? {
        "Ubuntu2204" | "Ubuntu2404" => Some("Ubuntu"),
        family => Some(family),
    });
    let named = spec["imageFamily"].as_str();
    named.or(of_alias).or(of_term).unwrap_or("Custom")
}

/// `europe-west4-a`.
fn region_of_zone(zone: &str) -> Option<&str> {
    let (region, rest) = split_after_number(zone)?;
    let (area, place) = region.split_once('-')?;
    let mut words = [area, place, rest.strip_prefix('-')?].into_iter();
    words.all(is_word).then_some(region)
}

/// As in `n2-standard-16`. In other shapes, such as `a2-highgpu-1g`, the number counts something else.
fn vcpus(machine: &Instance) -> Option<u64> {
    let mut parts = machine.fact(fact::NAME)??.split('-').skip(1);
    parts
        .next()
        .filter(|shape| matches!(*shape, "standard" | "highmem" | "highcpu"))?;
    parts.next()?.parse().ok()
}
