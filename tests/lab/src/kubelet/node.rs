//! What a kubelet reports of its machine.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::to_the_second;
use crate::Json;
use crate::aws::{Instance, KUBERNETES_VERSION, MAX_PODS, REGION};
use crate::object::owner_reference;

/// The Node as first created. Karpenter adds the pool's labels and taints when it sees it.
pub fn registration(machine: &Instance, now: Timestamp) -> Value {
    let (name, kind) = (&machine.host_name, &machine.instance_type);
    let arch = if kind.is_arm() { "arm64" } else { "amd64" };
    // The hypervisor and the kernel keep some.
    let memory_mib = kind.memory_mib * 95 / 100;
    let resources = |millicores: u32, memory_mib: u32, disk: &str| {
        let mut resources = json!({
            "cpu": format!("{millicores}m"), "memory": format!("{memory_mib}Mi"),
            "ephemeral-storage": disk, "pods": MAX_PODS.to_string(),
        });
        if kind.has_gpu {
            resources["nvidia.com/gpu"] = "1".into();
        }
        resources
    };
    let millicores = kind.vcpus * 1000;
    let (reserved_millicores, reserved_mib) = reserved(kind.vcpus);
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": arch,
            "node.kubernetes.io/instance-type": kind.name,
            "topology.kubernetes.io/region": REGION, "topology.kubernetes.io/zone": machine.zone.name,
        }},
        "spec": {
            "providerID": format!("aws:///{}/{}", machine.zone.name, machine.id),
            "taints": [
                {"key": "karpenter.sh/unregistered", "effect": "NoExecute"},
                // The lab's servers have the admission plugin off that would add this.
                {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"},
            ],
        },
        "status": {
            "capacity": resources(millicores, memory_mib, "20Gi"),
            "allocatable": resources(millicores - reserved_millicores, memory_mib - reserved_mib, "17Gi"),
            "nodeInfo": {
                "architecture": arch, "operatingSystem": "linux",
                "kubeletVersion": format!("v{KUBERNETES_VERSION}.0"),
            },
            "conditions": [ready_condition("False", "KubeletNotReady", now)],
        },
    })
}

/// The millicores and MiB that an EKS image keeps from pods, the eviction threshold included.
fn reserved(vcpus: u32) -> (u32, u32) {
    let millicores = 70 + 5 * (vcpus.clamp(2, 4) - 2) + 5 * vcpus.saturating_sub(4) / 2;
    (millicores, 255 + 11 * MAX_PODS + 100)
}

/// The patch that makes a Node Ready.
pub fn ready(now: Timestamp) -> Value {
    json!({"status": {"conditions": [ready_condition("True", "KubeletReady", now)]}})
}

fn ready_condition(status: &str, reason: &str, now: Timestamp) -> Value {
    let now = to_the_second(now);
    json!({
        "type": "Ready", "status": status, "reason": reason, "message": "",
        "lastHeartbeatTime": now, "lastTransitionTime": now,
    })
}

/// The heartbeat, without which the node lifecycle controller declares a node unreachable.
pub fn lease(node: &Value, now: Timestamp) -> Value {
    let name = node.name();
    // The items of a list have no kind.
    let owner = json!({"apiVersion": "v1", "kind": "Node", "metadata": node["metadata"]});
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": name, "namespace": "kube-node-lease", "ownerReferences": [owner_reference(&owner)]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": format!("{now:.6}")},
    })
}
