//! Made-up pods for the stand-in's nodes.

use std::collections::BTreeSet;

use anyhow::Result;
use fleetwright_lab::{Api, Json, Kind};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// Each Deployment's namespace, name and pool, and the most of a node's cores that it requests.
const DEPLOYMENTS: [(&str, &str, &str, f64); 5] = [
    ("shop", "storefront", "general", 0.55),
    ("search", "indexer", "general", 0.35),
    ("payments", "checkout", "payments", 0.85),
    ("payments", "ledger", "shared-arm", 0.5),
    ("ml", "recommender", "gpu", 0.8),
];

/// Gives each node its pods, and deletes those whose node has gone.
pub fn follow_nodes(api: &Api) -> Result<()> {
    let (nodes, pods) = (api.list(Kind::NODE)?, api.list(Kind::POD)?);
    let names = BTreeSet::from_iter(nodes.iter().map(|it| it.name()));
    let used = BTreeSet::from_iter(pods.iter().filter_map(|it| it["spec"]["nodeName"].as_str()));
    for pod in pods.iter().filter(|it| {
        it["spec"]["nodeName"]
            .as_str()
            .is_some_and(|it| !names.contains(it))
    }) {
        let path = Kind::of(pod)?.path_of(pod.name());
        api.request("DELETE", &format!("{path}?gracePeriodSeconds=0"), None)?;
    }
    for node in nodes.iter().filter(|it| !used.contains(it.name())) {
        let cores: f64 = node["status"]["capacity"]["cpu"].text().parse()?;
        let own = DEPLOYMENTS
            .iter()
            .filter(|it| node["metadata"]["labels"]["karpenter.sh/nodepool"] == it.2);
        for (namespace, name, pool, share) in own {
            let millicores = (1000.0 * cores * share * (0.4 + 0.6 * fastrand::f64())).round();
            let spec = json!({"nodeName": node.name(), "nodeSelector": {"karpenter.sh/nodepool": pool}, "tolerations": [{"operator": "Exists"}]});
            let ready =
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            create(
                api,
                (namespace, name),
                spec,
                &json!({"cpu": format!("{millicores}m"), "memory": "1Gi"}),
                &ready,
            )?;
        }
    }
    Ok(())
}

/// One that only the pool `gpu` could take.
pub fn add_pending(api: &Api) -> Result<()> {
    let since = Timestamp::now() - SignedDuration::from_mins(20);
    let condition = json!({
        "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": format!("{since:.0}"),
        "message": "0/8 nodes are available: 8 Insufficient nvidia.com/gpu.",
    });
    let spec = json!({"nodeSelector": {"node.kubernetes.io/instance-type": "g5.xlarge", "karpenter.sh/capacity-type": "spot"}, "tolerations": [{"operator": "Exists"}]});
    create(
        api,
        ("ml", "trainer"),
        spec,
        &json!({"cpu": "2"}),
        &json!({"conditions": [condition]}),
    )
}

fn create(
    api: &Api,
    (namespace, deployment): (&str, &str),
    mut spec: Value,
    requests: &Value,
    status: &Value,
) -> Result<()> {
    api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))?;
    let set = format!("{deployment}-7d9f6c5b4");
    spec["containers"] = json!([{"name": "app", "image": "registry.invalid/app", "resources": {"requests": requests}}]);
    let metadata = json!({
        "generateName": format!("{set}-"), "namespace": namespace, "labels": {"app": deployment, "pod-template-hash": "7d9f6c5b4"},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true}],
    });
    let pod = api
        .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))?;
    api.patch_status(Kind::POD.within(namespace), pod.name(), status)
        .map(drop)
}
