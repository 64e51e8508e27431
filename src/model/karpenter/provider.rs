//! The labels that each cloud's Karpenter knows. Every other label is custom: it is stamped on the
//! node, and has no say in which machine is launched.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use super::instance::fact;
use super::label::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, OS, REGION, WINDOWS_BUILD, ZONE, ZONE_ID};
use super::{PoolSpec, label};

const CORE: [&str; 7] = [
    ARCH,
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    OS,
    REGION,
    WINDOWS_BUILD,
    ZONE,
];

/// These follow `instance-`, in either of EC2's two domains.
const EC2_FACTS: &str = "accelerator-count accelerator-manufacturer accelerator-name \
    capability-flex category cpu cpu-manufacturer cpu-sustained-clock-speed-mhz ebs-bandwidth \
    encryption-in-transit-supported family generation gpu-count gpu-manufacturer gpu-memory \
    gpu-name hypervisor local-nvme memory network-bandwidth size tenancy";
const EC2_OTHERS: &str = "capacity-reservation-id capacity-reservation-interruptible \
    capacity-reservation-type nitro-sandbox placement-group-id placement-group-partition";

/// These follow `sku-`.
const AZURE_FACTS: &str = "cpu family gpu-count gpu-manufacturer gpu-name memory name \
    networking-accelerated series storage-ephemeralos-maxsize storage-premium-capable \
    storage-ultra-ssd version";
/// These follow `kubernetes.azure.com/`.
const AKS: &str = "cluster fips_enabled mode os-sku priority scalesetpriority sku-cpu sku-memory";

/// These follow `instance-`.
const GCP_FACTS: &str =
    "cpu family generation gpu-count gpu-manufacturer gpu-memory gpu-name memory shape size";
const GKE: &str = "addon.gke.io/node-local-dns-ds-ready cloud.google.com/gke-accelerator \
    cloud.google.com/gke-cpu-scaling-level cloud.google.com/gke-netd-ready \
    iam.gke.io/gke-metadata-server-enabled node.kubernetes.io/masq-agent-ds-ready \
    projectcalico.org/ds-ready topology.k8s.gcp/zone-id";
/// It has one key for each type of disk.
const GKE_DISK_DOMAIN: &str = "disk-type.gke.io";

/// These follow `oci.oraclecloud.com/`.
const OCI: &str = "baremetal-shape capacity-reservation-id denseio-shape fault-domain flex-shape \
    gpu-shape instance-shape";

/// Whose Karpenter runs a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Aws,
    AutoMode,
    Azure,
    Gcp,
    Oci,
    /// One of which we know only what all have in common.
    Other,
}

impl Provider {
    pub const KNOWN: [Self; 5] = [Self::Aws, Self::AutoMode, Self::Azure, Self::Gcp, Self::Oci];

    /// By the group of the pool's class.
    pub fn of_pool(pool: PoolSpec) -> Self {
        let group = pool.0["template"]["spec"]["nodeClassRef"]["group"].as_str();
        group.map_or(Self::Other, Self::of_group)
    }

    /// By the API group of a class.
    pub fn of_group(group: &str) -> Self {
        let mut known = Self::KNOWN.into_iter();
        (known.find(|provider| provider.domain() == Some(group))).unwrap_or(Self::Other)
    }

    /// The group of its class, which is also the domain of its labels.
    pub fn domain(self) -> Option<&'static str> {
        match self {
            Self::Oci => Some("oci.oraclecloud.com"),
            _ => self.fact_prefix().map(label::domain),
        }
    }

    pub fn is_ec2(self) -> bool {
        matches!(self, Self::Aws | Self::AutoMode)
    }

    /// Every key by which it chooses a machine.
    pub fn keys(self) -> &'static BTreeSet<String> {
        static KEYS: LazyLock<[BTreeSet<String>; 6]> = LazyLock::new(|| {
            [
                Provider::Aws,
                Provider::AutoMode,
                Provider::Azure,
                Provider::Gcp,
                Provider::Oci,
                Provider::Other,
            ]
            .map(Provider::list_keys)
        });
        &KEYS[self as usize]
    }

    pub fn knows(self, key: &str) -> bool {
        self.keys().contains(label::canonical(key))
            || (self == Self::Gcp && label::domain(key) == GKE_DISK_DOMAIN)
    }

    /// Whether the key is certainly the user's own, and in no domain that Karpenter may add to.
    pub fn is_custom(self, key: &str) -> bool {
        let domain = label::domain(key);
        let reserved = ["karpenter.", "karpenter-ibm.", "eks.", "kubernetes.azure."];
        !self.knows(key)
            && key != ZONE_ID
            && !reserved.iter().any(|start| domain.starts_with(start))
    }

    /// The fact of an instance type that a label tells, such as `arch` or `family`.
    pub fn fact(self, key: &str) -> Option<&str> {
        match label::canonical(key) {
            ARCH => Some(fact::ARCH),
            INSTANCE_TYPE => Some(fact::NAME),
            key => (key.strip_prefix(self.fact_prefix()?)).filter(|_| self.knows(key)),
        }
    }

    /// Whether every node has this label.
    pub fn always_sets(self, key: &str) -> bool {
        use fact::*;
        let always = [
            NAME, ARCH, CATEGORY, FAMILY, GENERATION, SIZE, CPU, MEMORY, SERIES,
        ];
        [CAPACITY_TYPE, OS, REGION, ZONE].contains(&label::canonical(key))
            || self.fact(key).is_some_and(|fact| always.contains(&fact))
    }

    /// Every value that the label can have, where we know them all.
    pub fn values(self, key: &str) -> Option<&'static [&'static str]> {
        match (self, label::canonical(key)) {
            (Self::Other, _) => None,
            (_, ARCH) => Some(&["amd64", "arm64"]),
            (_, OS) => Some(&["linux", "windows"]),
            _ => self.validated_values(key),
        }
    }

    /// The values of a label whose `In` list Karpenter validates.
    pub fn validated_values(self, key: &str) -> Option<&'static [&'static str]> {
        Some(match (self, key) {
            (Self::Aws | Self::AutoMode, CAPACITY_TYPE) => &["spot", "on-demand", "reserved"],
            (Self::Aws, "karpenter.k8s.aws/instance-tenancy") => &["default", "dedicated"],
            (Self::Azure, CAPACITY_TYPE) => &["spot", "on-demand"],
            (Self::Azure, _) => match key.split_once('/')? {
                (
                    "karpenter.azure.com",
                    "sku-networking-accelerated"
                    | "sku-storage-premium-capable"
                    | "sku-storage-ultra-ssd",
                ) => &["true", "false"],
                ("karpenter.azure.com", "sku-gpu-manufacturer") => &["nvidia", "amd"],
                ("karpenter.azure.com", "placement-scope") => &["zonal", "regional"],
                ("kubernetes.azure.com", "mode") => &["system", "user"],
                ("kubernetes.azure.com", "priority" | "scalesetpriority") => &["regular", "spot"],
                ("kubernetes.azure.com", "os-sku") => &["Ubuntu", "AzureLinux"],
                ("kubernetes.azure.com", "fips_enabled") => &["true"],
                _ => return None,
            },
            _ => return None,
        })
    }

    fn fact_prefix(self) -> Option<&'static str> {
        match self {
            Self::Aws => Some("karpenter.k8s.aws/instance-"),
            Self::AutoMode => Some("eks.amazonaws.com/instance-"),
            Self::Azure => Some("karpenter.azure.com/sku-"),
            Self::Gcp => Some("karpenter.k8s.gcp/instance-"),
            Self::Oci | Self::Other => None,
        }
    }

    fn list_keys(self) -> BTreeSet<String> {
        let facts = self.fact_prefix().unwrap_or_default();
        let groups: &[(&str, &str)] = match self {
            Self::Aws => &[
                (facts, EC2_FACTS),
                ("karpenter.k8s.aws/", EC2_OTHERS),
                ("", ZONE_ID),
            ],
            Self::AutoMode => &[
                (facts, EC2_FACTS),
                ("eks.amazonaws.com/", EC2_OTHERS),
                ("", ZONE_ID),
            ],
            Self::Azure => &[
                (facts, AZURE_FACTS),
                ("karpenter.azure.com/", "placement-scope"),
                ("kubernetes.azure.com/", AKS),
            ],
            Self::Gcp => &[(facts, GCP_FACTS), ("", GKE)],
            Self::Oci => &[("oci.oraclecloud.com/", OCI)],
            Self::Other => &[],
        };
        let own = (groups.iter()).flat_map(|(prefix, names)| {
            names.split(' ').map(move |name| format!("{prefix}{name}"))
        });
        own.chain(CORE.map(String::from)).collect()
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aws => "Karpenter on AWS",
            Self::AutoMode => "EKS Auto Mode",
            Self::Azure => "Karpenter on Azure",
            Self::Gcp => "Karpenter on GCP",
            Self::Oci => "Karpenter on OCI",
            Self::Other => "this pool's provider",
        })
    }
}
