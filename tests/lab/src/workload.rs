//! Workloads for a cluster that has a real scheduler.

use serde_json::{Value, json};

/// A Deployment in `default`, whose pods each need a node of their own, among those with the
/// labels in `selector`.
pub fn deployment(name: &str, replicas: usize, selector: &Value) -> Value {
    let app = json!({"app": name});
    let apart =
        json!({"labelSelector": {"matchLabels": app}, "topologyKey": "kubernetes.io/hostname"});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": app},
            "template": {"metadata": {"labels": app}, "spec": {
                "nodeSelector": selector,
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
                "containers": [{
                    "name": "app", "image": "registry.invalid/app:1",
                    "resources": {"requests": {"cpu": "1", "memory": "1Gi"}},
                }],
            }},
        },
    })
}
