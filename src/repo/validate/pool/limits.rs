//! `unsatisfiable`: a limit that is smaller than any one node. Karpenter drops every instance type
//! whose capacity is above what is left of a limit.

use super::Pool;
use super::unsatisfiable::LAUNCHES_NOTHING;
use crate::model::code::Severity;
use crate::model::humanize;
use crate::model::karpenter::{FieldPath, Quantity, fact};
use crate::repo::validate::{Code, Problem};

const NVIDIA_GPU: &str = "nvidia.com/gpu";
const GPU_MANUFACTURER: &str = "gpu-manufacturer";
const MIB: f64 = 1024.0 * 1024.0;
/// The memory of the smallest machine of any cloud.
const LEAST_MEMORY_MIB: u64 = 512;
/// From four vCPU up, no machine has less for each.
const LEAST_MEMORY_MIB_PER_VCPU: u64 = 800;
/// A node's capacity is below its machine's memory: by 7.5% in Karpenter's default estimate, and by
/// a further 64 MiB on Graviton.
const MEMORY_OVERHEAD: (f64, f64) = (0.1, 64.0);

pub(super) fn check(pool: &Pool) -> Vec<Problem> {
    let limits = pool.spec.limits();
    let is_zero = |resource| limits.get(resource) == Some(&Quantity::ZERO);
    if pool.spec.replicas().is_some() || ["cpu", "memory", "nodes"].into_iter().any(is_zero) {
        return Vec::new();
    }
    let problems = limits.iter().filter_map(|(resource, limit)| {
        let (least, smallest) = smallest_node(pool, resource)?;
        let limit = limit.to_f64();
        (limit != 0.0 && limit < least).then(|| {
            let written = &pool.spec.0["limits"][resource];
            let written = (written.as_str()).map_or_else(|| written.to_string(), String::from);
            let in_bytes = least > MIB && limit < MIB;
            let (unit, help) = if in_bytes {
                (" (in bytes)", "give it a unit such as `Gi`")
            } else {
                ("", "raise it, or allow smaller machines; 0 turns the pool off")
            };
            let message = format!(
                "`limits.{resource}` is {written}{unit}, and every node has at least {smallest}: {LAUNCHES_NOTHING}"
            );
            let path = FieldPath::of(&["spec", "limits"]).key(resource);
            let mut problem = Code::Unsatisfiable.at(path, message).with_help(help);
            // The pool may be able to launch another maker's GPUs.
            if resource == NVIDIA_GPU && pool.nodes.listed(GPU_MANUFACTURER).is_none() {
                problem.severity = Severity::Warning;
            }
            problem
        })
    });
    problems.collect()
}

/// A lower bound on one node's capacity, and how to say it.
fn smallest_node(pool: &Pool, resource: &str) -> Option<(f64, String)> {
    let nodes = &pool.nodes;
    Some(match resource {
        "cpu" => {
            let floor = nodes.provider.min_vcpus;
            let vcpus = nodes.least(fact::CPU).max(floor);
            (vcpus as f64, format!("{vcpus} vCPU"))
        }
        "memory" => {
            let (share, fixed) = MEMORY_OVERHEAD;
            let floor = match nodes.least(fact::CPU) {
                0..4 => LEAST_MEMORY_MIB,
                vcpus => vcpus.saturating_mul(LEAST_MEMORY_MIB_PER_VCPU),
            };
            let machine = nodes.least(fact::MEMORY).max(floor) as f64;
            let mib = ((machine - fixed) * (1.0 - share)).floor();
            (mib * MIB, format!("{mib}Mi"))
        }
        "ephemeral-storage" => (1024.0 * MIB, "1Gi".into()),
        NVIDIA_GPU => {
            let makers = nodes.listed(GPU_MANUFACTURER);
            if makers.is_some_and(|makers| makers.iter().any(|maker| *maker != "nvidia")) {
                return None;
            }
            let gpus = usize::try_from(nodes.least("gpu-count")).ok()?;
            (gpus as f64, humanize::count(gpus, "GPU"))
        }
        _ => return None,
    })
}
