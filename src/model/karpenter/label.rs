//! The node labels that Karpenter knows on every cloud.

use super::Lookup;

pub const ARCH: &str = "kubernetes.io/arch";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const OS: &str = "kubernetes.io/os";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// On EC2 only.
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";

/// From this many pools on, a label that all of them set only marks Karpenter's nodes.
pub const MIN_POOLS_FOR_COMMON_LABEL: usize = 3;

/// Other spellings, and the keys that Karpenter reads them as.
const ALIASES: [(&str, &str); 8] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("beta.kubernetes.io/os", OS),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("topology.disk.csi.azure.com/zone", ZONE),
    ("topology.ebs.csi.aws.com/zone", ZONE),
    ("topology.gke.io/zone", ZONE),
];

/// The key that Karpenter reads this one as.
pub fn canonical(key: &str) -> &str {
    let alias = ALIASES.iter().find(|(alias, _)| *alias == key);
    alias.map_or(key, |(_, current)| current)
}

/// A label's value, under any spelling of its key.
pub fn value<'a>(labels: &'a impl Lookup, key: &str) -> Option<&'a str> {
    let key = canonical(key);
    let mut aliases = ALIASES.iter().filter(|(_, current)| *current == key);
    (labels.lookup(key)).or_else(|| aliases.find_map(|(alias, _)| labels.lookup(alias)))
}

/// What comes before a key's `/`. Empty if it has none.
pub fn domain(key: &str) -> &str {
    // On text this short, `split_once` takes longer to start than a plain scan takes to finish.
    &key[..key.bytes().position(|it| it == b'/').unwrap_or(0)]
}

/// A key without its domain.
pub fn name(key: &str) -> &str {
    key.split_once('/').map_or(key, |(_, name)| name)
}
