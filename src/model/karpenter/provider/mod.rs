//! What differs between Karpenter's providers. Each has a file here, and an entry in [`Provider::ALL`].
//!
//! A label that a provider does not know is custom: it is stamped on the node, and has no say in
//! which machine is launched.

mod auto_mode;
pub mod aws;
mod azure;
mod ec2;
mod gcp;
mod kwok;
mod oci;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use serde_json::Value;

use super::instance::fact;
use super::label::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS, REGION, WINDOWS_BUILD, ZONE, ZONE_ID};
use super::{
    Effect, FamilySupport, ImageRelease, Instance, Launchable, Minor, NodeSize, PoolSpec,
    Resources, SpecChange, label,
};

const CORE_LABELS: [&str; 7] = [
    ARCH,
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    OS,
    REGION,
    WINDOWS_BUILD,
    ZONE,
];

type Names = &'static [&'static str];

/// All that we know of one provider. Its file sets the fields that differ from [`Provider::UNKNOWN`].
pub struct Provider {
    /// As messages call it.
    pub name: &'static str,
    /// The API group of its class, which is also the domain of its labels.
    pub group: &'static str,
    /// Its class's kind, if we have rules for that.
    pub class_kind: Option<&'static str>,
    /// Whether the cloud runs the controller, which then has no Lease or Deployment.
    pub is_managed: bool,
    /// The class that the cloud itself creates.
    pub built_in_class: Option<&'static str>,
    /// A pool's `expireAfter` where it has none.
    pub default_expire_after: &'static str,
    /// What it does about old nodes, whatever `expireAfter` says.
    pub lifetime_limit: Option<&'static str>,
    /// Makes the common NodePool CRD's `template` into this provider's.
    pub pool_schema: Option<fn(&Self, &mut Value) -> Option<()>>,

    /// The labels by which it chooses a machine, as a prefix and the names that follow it.
    pub labels: &'static [(&'static str, &'static str)],
    /// Domains in which every key is such a label.
    pub label_domains: Names,
    /// Labels that it puts on every node. They choose no machine, and a pool may name them.
    pub constant_labels: Names,
    /// Those of them that have the same value on every node.
    pub node_labels: &'static [(&'static str, &'static str)],
    /// How the labels start that tell a [`fact`] of the instance type.
    pub fact_prefix: Option<&'static str>,
    /// Whether its other labels are in use on other clouds too.
    pub shares_labels: bool,
    /// The values of a label whose `In` list it validates.
    pub validated_values: fn(&str) -> Option<Names>,
    /// Whether it refuses unknown keys in its own domain.
    pub reserves_domain: bool,
    /// Which of its releases are known to do so, in a requirement or else in a label.
    pub refusing_releases: fn(is_requirement: bool) -> Option<&'static str>,
    pub platform_labels: Option<PlatformLabels>,
    pub zone_formats: &'static [ZoneFormat],

    /// Whether a catalogue of EC2's instance types applies to it.
    pub is_ec2: bool,
    /// What an instance type's name settles.
    pub parse_instance_type: fn(&str) -> Option<Instance>,
    /// The families or the like that a pool names, where it names no type.
    pub named_families: fn(&Launchable<'_>) -> Option<Vec<Instance>>,
    /// An instance type's vCPUs, by its name.
    pub vcpus: fn(&Instance) -> Option<u64>,
    /// A lower bound on its memory in MiB, by its name.
    pub min_memory: fn(&Instance) -> Option<u64>,
    /// It launches nothing with fewer vCPUs, and none of these sizes.
    pub min_vcpus: u64,
    pub excluded_sizes: Names,
    /// The family of a class's images, where that settles the operating system.
    pub image_family: fn(&Value) -> Option<&str>,
    pub is_linux_only: bool,
    /// What a class makes of a machine with this CPU and memory, where we know the provider's arithmetic.
    pub node_size: fn(class: &Value, &Instance, nominal: Resources) -> Option<NodeSize>,
    /// How much an instance type has of an extended resource. `None` if that is unknown.
    pub devices: fn(&Instance, resource: &str) -> Option<u64>,
    /// The labels of nodes that the cloud launches without Karpenter.
    pub node_group_labels: Names,

    /// What changing a top-level field of its class's spec does to nodes.
    pub class_effect: fn(SpecChange<'_>, &str) -> Effect,
    /// The top-level field that this version of its class's hash takes as text, not by value.
    pub hashed_as_text: fn(Option<&str>) -> Option<&'static str>,
    /// The minor releases of Karpenter 1 that stamp each version of that hash.
    pub hash_releases: &'static [(&'static str, RangeInclusive<u32>)],

    /// What an image's name or id says of its release.
    pub image_release: fn(&str) -> Option<ImageRelease>,
    /// The family of a class's images, if only some versions of Kubernetes have it.
    pub family_support: fn(&Value) -> Option<FamilySupport>,
    /// Whether a class's images change with the control plane's minor version.
    pub follows_kubernetes: fn(&Value) -> bool,
    /// Releases of Karpenter in order, each with the Kubernetes versions that it and those up to the
    /// next support. The last is the newest release that we know.
    pub compatibility: &'static [(Minor, RangeInclusive<Minor>)],
    /// The releases that may replace every node, and why.
    pub drifting_releases: &'static [(Minor, &'static str)],
    /// The annotations that must be gone before a release.
    pub dropped_annotations: &'static [(Minor, &'static str)],
}

/// Labels that belong to the managed Kubernetes service, so that the provider refuses them.
pub struct PlatformLabels {
    pub platform: &'static str,
    pub refusing_releases: &'static str,
    pub domain: &'static str,
    /// The names in that domain that a pool may set all the same.
    pub open_names: Names,
    /// Keys outside the domain.
    pub keys: Names,
}

/// How the values of one zone label look.
pub struct ZoneFormat {
    pub key: &'static str,
    pub example: &'static str,
    /// The region that a value starts with. `None` if no zone can have the name.
    pub region: fn(&str) -> Option<&str>,
    /// The values of machines that are in no zone.
    pub no_zone: Names,
}

impl Provider {
    pub const ALL: [&'static Self; 6] = [
        &aws::AWS,
        &azure::AZURE,
        &gcp::GCP,
        &kwok::KWOK,
        &auto_mode::AUTO_MODE,
        &oci::OCI,
    ];

    /// One of which we know only what all have in common.
    pub const UNKNOWN: Self = Self {
        name: "this pool's provider",
        group: "",
        class_kind: None,
        is_managed: false,
        built_in_class: None,
        default_expire_after: "720h",
        lifetime_limit: None,
        pool_schema: None,
        labels: &[],
        label_domains: &[],
        constant_labels: &[],
        node_labels: &[],
        fact_prefix: None,
        shares_labels: false,
        validated_values: |_| None,
        reserves_domain: false,
        refusing_releases: |_| None,
        platform_labels: None,
        zone_formats: &[],
        is_ec2: false,
        parse_instance_type: |_| None,
        named_families: |_| None,
        vcpus: |_| None,
        min_memory: |_| None,
        min_vcpus: 1,
        excluded_sizes: &[],
        image_family: |_| None,
        is_linux_only: false,
        node_size: |_, _, _| None,
        devices: |_, _| None,
        node_group_labels: &[],
        class_effect: |_, _| Effect::Unknown,
        hashed_as_text: |_| None,
        hash_releases: &[],
        image_release: |_| None,
        family_support: |_| None,
        follows_kubernetes: |_| false,
        compatibility: &[],
        drifting_releases: &[],
        dropped_annotations: &[],
    };

    /// By the group of the pool's class.
    pub fn of_pool(pool: PoolSpec) -> &'static Self {
        let group = pool.0["template"]["spec"]["nodeClassRef"]["group"].as_str();
        Self::of_group(group.unwrap_or_default())
    }

    /// By the API group of a class.
    pub fn of_group(group: &str) -> &'static Self {
        Self::find(|provider| provider.group == group)
    }

    /// By the kind of a class.
    pub fn of_class_kind(kind: &str) -> &'static Self {
        Self::find(|provider| provider.class_kind == Some(kind))
    }

    fn find(is_wanted: impl Fn(&Self) -> bool) -> &'static Self {
        (Self::ALL.into_iter().find(|it| is_wanted(it))).unwrap_or(&Self::UNKNOWN)
    }

    /// Whether we know all the labels that it has.
    pub fn has_known_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    /// Every key by which it chooses a machine.
    pub fn keys(&self) -> &'static BTreeSet<String> {
        static UNKNOWN: LazyLock<BTreeSet<String>> =
            LazyLock::new(|| Provider::UNKNOWN.list_keys());
        static KEYS: LazyLock<Vec<(&str, BTreeSet<String>)>> =
            LazyLock::new(|| Provider::ALL.map(|it| (it.group, it.list_keys())).into());
        let own = KEYS.iter().find(|(group, _)| *group == self.group);
        own.map_or(&UNKNOWN, |(_, keys)| keys)
    }

    fn list_keys(&self) -> BTreeSet<String> {
        let own = (self.labels.iter()).flat_map(|(prefix, names)| {
            names.split(' ').map(move |name| format!("{prefix}{name}"))
        });
        own.chain(CORE_LABELS.map(String::from)).collect()
    }

    pub fn knows(&self, key: &str) -> bool {
        self.keys().contains(label::canonical(key))
            || self.label_domains.contains(&label::domain(key))
    }

    /// Whether the key is certainly the user's own, and in no domain that Karpenter may add to.
    pub fn is_custom(&self, key: &str) -> bool {
        let domain = label::domain(key);
        let reserved = ["karpenter.", "karpenter-ibm.", "eks.", "kubernetes.azure."];
        !reserved.iter().any(|start| domain.starts_with(start))
            && key != ZONE_ID
            && !self.knows(key)
    }

    /// The fact of an instance type that a label tells, such as `arch` or `family`.
    pub fn fact<'k>(&self, key: &'k str) -> Option<&'k str> {
        match label::canonical(key) {
            ARCH => Some(fact::ARCH),
            INSTANCE_TYPE => Some(fact::NAME),
            key => (key.strip_prefix(self.fact_prefix?)).filter(|_| self.knows(key)),
        }
    }

    /// The operating system of a class's nodes, where that is known.
    pub fn operating_system(&self, class: &Value) -> Option<&'static str> {
        match (self.image_family)(class) {
            Some(family) if family.starts_with("Windows") => Some("windows"),
            Some(_) => Some("linux"),
            None => self.is_linux_only.then_some("linux"),
        }
    }

    /// Whether every node has this label.
    pub fn always_sets(&self, key: &str) -> bool {
        use fact::*;
        let always = [
            NAME, ARCH, CATEGORY, FAMILY, GENERATION, SIZE, CPU, MEMORY, SERIES,
        ];
        [CAPACITY_TYPE, OS, REGION, ZONE].contains(&label::canonical(key))
            || self.fact(key).is_some_and(|fact| always.contains(&fact))
    }

    /// Every value that the label can have, where we know them all.
    pub fn values(&self, key: &str) -> Option<Names> {
        match label::canonical(key) {
            _ if !self.has_known_labels() => None,
            ARCH => Some(&["amd64", "arm64"]),
            OS => Some(&["linux", "windows"]),
            _ => (self.validated_values)(key),
        }
    }

    /// The Kubernetes versions that a release of Karpenter supports, if we know the release.
    pub fn supported_kubernetes(&self, karpenter: Minor) -> Option<&'static RangeInclusive<Minor>> {
        self.compatibility
            .last()
            .filter(|(newest, _)| karpenter <= *newest)?;
        Some(
            &self
                .compatibility
                .iter()
                .rfind(|(first, _)| *first <= karpenter)?
                .1,
        )
    }

    /// The oldest release of Karpenter that supports a version of Kubernetes.
    pub fn first_karpenter_for(&self, kubernetes: Minor) -> Option<Minor> {
        Some(
            self.compatibility
                .iter()
                .find(|(_, range)| range.contains(&kubernetes))?
                .0,
        )
    }

    pub fn zone_format(&self, key: &str) -> Option<&'static ZoneFormat> {
        self.zone_formats.iter().find(|format| format.key == key)
    }

    /// The region of a zone label's value. `None` too if we do not know how it names them.
    pub fn region_of<'z>(&self, key: &str, zone: &'z str) -> Option<&'z str> {
        (self.zone_format(key)?.region)(zone)
    }
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        self.group == other.group
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
