//! The make-believe cloud: a machine that meets a pool's requirements.
//!
//! A type's properties are read from its name, so they are plausible rather than exact.

use serde_json::{Value, json};

use super::requirement::{ARCH, INSTANCE_TYPE, OS, REGION, Requirements, ZONE};
use crate::object::{Labels, bytes};

const AWS: &str = "karpenter.k8s.aws/instance-";

const AWS_FAMILIES: [&str; 22] = [
    "c5", "m5", "r5", "c6i", "m6i", "r6i", "c6g", "m6g", "r6g", "c7i", "m7i", "r7i", "c7g", "m7g",
    "r7g", "m7a", "m6id", "i4i", "t3", "g5", "g6", "p5",
];
const AWS_SIZES: [&str; 6] = [
    "large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "16xlarge",
];

/// Labels that some types lack, and that therefore cannot be made up to suit a requirement.
const OPTIONAL_HARDWARE: [&str; 2] = ["-gpu-", "-local-nvme"];

/// The labels of the first machine that suits, if any does.
pub fn choose(requirements: &Requirements) -> Option<Labels> {
    let named = requirements.values(INSTANCE_TYPE, "In").map(str::to_owned);
    let mut types = named
        .chain(catalogue(requirements))
        .filter_map(|name| aws_type(&name));
    let mut labels = types.find(|labels| {
        let is_hardware = |key: &&str| {
            labels.contains_key(*key) || OPTIONAL_HARDWARE.iter().any(|part| key.contains(part))
        };
        requirements
            .keys()
            .filter(is_hardware)
            .all(|key| requirements.allow(key, labels.get(key).map(String::as_str)))
    })?;

    let mut pick = |key: &str, preferred: &[&str]| {
        let value = requirements.choose(key, preferred)?;
        labels.insert(key.to_owned(), value.clone());
        Some(value)
    };
    pick("karpenter.sh/capacity-type", &["spot", "on-demand"])?;
    pick(OS, &["linux"])?;
    let zone = pick(ZONE, &["us-east-1a", "us-east-1b", "us-east-1c"])?;
    pick(REGION, &[zone.trim_end_matches(char::is_alphabetic)])?;
    pick(
        "topology.k8s.aws/zone-id",
        &["use1-az1", "use1-az2", "use1-az3"],
    )?;
    pick(&format!("{AWS}tenancy"), &["default"])?;
    for key in requirements.keys() {
        if !labels.contains_key(key) && !requirements.allow(key, None) {
            labels.insert(key.to_owned(), requirements.choose(key, &[])?);
        }
    }
    Some(labels)
}

/// One of a random size, in a random zone, if the pool allows that.
pub fn any(pool: &Value) -> Option<Labels> {
    let mut narrowed = pool.clone();
    let requirements = narrowed["spec"]["template"]["spec"]["requirements"].as_array_mut()?;
    let is_typed = requirements.iter().any(|it| it["key"] == INSTANCE_TYPE);
    for (key, values) in [
        (ZONE.into(), ["us-east-1a", "us-east-1b", "us-east-1c"]),
        (
            format!("{AWS}size"),
            if is_typed {
                ["xlarge"; 3]
            } else {
                ["large", "xlarge", "2xlarge"]
            },
        ),
    ] {
        requirements
            .push(json!({"key": key, "operator": "In", "values": [fastrand::choice(values)]}));
    }
    choose(&Requirements::of(&narrowed))
}

/// The resources of the machine with these labels.
pub fn capacity(labels: &Labels) -> Value {
    let number = |name: &str| -> f64 {
        let value = labels.get(&format!("{AWS}{name}"));
        value
            .and_then(|value| value.parse().ok())
            .unwrap_or_default()
    };
    // Karpenter sets 7.5% of the memory aside for the hypervisor.
    let memory = (number("memory") * 0.925).floor() * 1024.0 * 1024.0;
    let mut capacity = json!({
        "cpu": number("cpu").to_string(), "memory": bytes(memory), "ephemeral-storage": "20Gi", "pods": "58",
    });
    if number("gpu-count") > 0.0 {
        capacity["nvidia.com/gpu"] = number("gpu-count").to_string().into();
    }
    capacity
}

/// The series that Karpenter publishes of instance types, with made-up prices.
pub fn price_metrics() -> String {
    let mut page = String::new();
    for name in catalogue(&Requirements::of(&Value::Null)) {
        let Some(labels) = aws_type(&name) else {
            continue;
        };
        let number = |fact| {
            labels
                .get(&format!("{AWS}{fact}"))
                .and_then(|it| it.parse().ok())
                .unwrap_or(0.0_f64)
        };
        let on_demand =
            0.0365 * number("cpu") + 0.003 * number("memory") / 1024.0 + 0.8 * number("gpu-count");
        let mut add = |series: &str, more: &str, value: f64| {
            page += &format!(
                "karpenter_cloudprovider_instance_type_{series}{{instance_type=\"{name}\"{more}}} {value}\n"
            );
        };
        add("cpu_cores", "", number("cpu"));
        add("memory_bytes", "", number("memory") * 1024.0 * 1024.0);
        for (zone, spot) in [("a", 0.4), ("b", 0.45), ("c", 0.35)] {
            for (capacity_type, share) in [("on-demand", 1.0), ("spot", spot)] {
                let offering =
                    format!(",capacity_type=\"{capacity_type}\",zone=\"us-east-1{zone}\"");
                add("offering_available", &offering, 1.0);
                add("offering_price_estimate", &offering, on_demand * share);
            }
        }
    }
    page
}

/// Type names, smallest first.
fn catalogue(requirements: &Requirements) -> Vec<String> {
    let (family, size) = (format!("{AWS}family"), format!("{AWS}size"));
    let families: Vec<_> = requirements
        .values(&family, "In")
        .chain(AWS_FAMILIES)
        .collect();
    let sizes = AWS_SIZES
        .into_iter()
        .chain(requirements.values(&size, "In"));
    sizes
        .flat_map(|size| {
            families
                .iter()
                .map(move |family| format!("{family}.{size}"))
        })
        .collect()
}

/// Reads a name such as `m6g.2xlarge`.
fn aws_type(name: &str) -> Option<Labels> {
    let (family, size) = name.split_once('.')?;
    let (category, generation, options) = around_number(family)?;
    let cpus = match size {
        "xlarge" => 4,
        _ => around_number(size).map_or(2, |(_, multiple, _)| multiple * 4),
    };
    let has_gpu = matches!(category, "g" | "p");
    if has_gpu && cpus < 4 {
        return None;
    }
    let gibibytes_per_cpu = match category {
        "c" => 2,
        "r" | "i" => 8,
        _ => 4,
    };
    let (arch, maker) = match options.chars().next() {
        Some('g') => ("arm64", "aws"),
        Some('a') => ("amd64", "amd"),
        _ => ("amd64", "intel"),
    };
    let mut labels = Labels::from([
        (INSTANCE_TYPE.into(), name.into()),
        (ARCH.into(), arch.into()),
    ]);
    let mut set =
        |key: &str, value: &dyn ToString| labels.insert(format!("{AWS}{key}"), value.to_string());
    set("family", &family);
    set("size", &size);
    set("category", &category);
    set("generation", &generation);
    set("cpu", &cpus);
    set("memory", &(cpus * gibibytes_per_cpu * 1024));
    set("cpu-manufacturer", &maker);
    set("cpu-sustained-clock-speed-mhz", &3000);
    set("network-bandwidth", &(cpus * 375));
    set("hypervisor", &"nitro");
    set("capability-flex", &options.contains("-flex"));
    set("encryption-in-transit-supported", &(generation > 5));
    if options.contains('d') || category == "i" {
        set("local-nvme", &(cpus * 59));
    }
    if has_gpu {
        let gpus = [("g4", "t4"), ("g5", "a10g"), ("g6", "l4"), ("p4", "a100")];
        let gpu = gpus.iter().find(|(prefix, _)| family.starts_with(prefix));
        set("gpu-name", &gpu.map_or("h100", |(_, gpu)| gpu));
        set("gpu-manufacturer", &"nvidia");
        set("gpu-count", &1);
        set("gpu-memory", &24576);
    }
    Some(labels)
}

/// Splits `m6gd` into `m`, 6 and `gd`.
fn around_number(text: &str) -> Option<(&str, u64, &str)> {
    let (before, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
    let (digits, after) = rest.split_at(
        rest.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(rest.len()),
    );
    Some((before, digits.parse::<u16>().ok()?.into(), after))
}
