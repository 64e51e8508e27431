//! The region's zones and instance types.

pub const REGION: &str = "us-east-1";

pub const NETWORK_INTERFACES: u32 = 4;
pub const ADDRESSES_PER_INTERFACE: u32 = 15;
/// As the VPC CNI counts them.
pub const MAX_PODS: u32 = NETWORK_INTERFACES * (ADDRESSES_PER_INTERFACE - 1) + 2;

/// A zone, and the one subnet in it.
#[derive(Clone, Copy)]
pub struct Zone {
    pub name: &'static str,
    pub id: &'static str,
    pub subnet: &'static str,
}

#[rustfmt::skip]
pub const ZONES: [Zone; 3] = [
    Zone { name: "us-east-1a", id: "use1-az1", subnet: "subnet-0a" },
    Zone { name: "us-east-1b", id: "use1-az2", subnet: "subnet-0b" },
    Zone { name: "us-east-1c", id: "use1-az3", subnet: "subnet-0c" },
];

/// Name, CPU maker, GiB for each vCPU, and USD an hour for each vCPU.
const FAMILIES: [(&str, &str, u32, f64); 9] = [
    ("c5", "Intel", 2, 0.0425),
    ("c6g", "AWS", 2, 0.034),
    ("c6i", "Intel", 2, 0.0425),
    ("g5", "AMD", 4, 0.2515),
    ("m5", "Intel", 4, 0.048),
    ("m6g", "AWS", 4, 0.0385),
    ("m6i", "Intel", 4, 0.048),
    ("m7g", "AWS", 4, 0.0408),
    ("r6i", "Intel", 8, 0.063),
];
const SIZES: [(&str, u32); 4] = [("large", 2), ("xlarge", 4), ("2xlarge", 8), ("4xlarge", 16)];

#[derive(Clone)]
pub struct InstanceType {
    pub name: String,
    pub cpu_maker: &'static str,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub has_gpu: bool,
    pub usd_per_hour: f64,
}

impl InstanceType {
    pub fn all() -> impl Iterator<Item = Self> {
        let sizes = |(family, cpu_maker, gib, usd): (&str, _, u32, f64)| {
            SIZES.map(|(size, vcpus)| Self {
                name: format!("{family}.{size}"),
                cpu_maker,
                vcpus,
                memory_mib: vcpus * gib * 1024,
                has_gpu: family == "g5",
                usd_per_hour: usd * f64::from(vcpus),
            })
        };
        let all = FAMILIES.into_iter().flat_map(sizes);
        all.filter(|it| !it.has_gpu || it.vcpus >= 4)
    }

    pub fn is_arm(&self) -> bool {
        self.cpu_maker == "AWS"
    }
}
