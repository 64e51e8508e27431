//! Manifests to commit.

use std::path::{Path, PathBuf};

use fleetwright_lab::Context;
use serde_json::{Value, json};

pub fn pool(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {"limits": {"cpu": 1000}, "template": {"spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"},
            "requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}],
        }}},
    })
}

pub fn class(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name},
        "spec": {
            "role": "node",
            "amiSelectorTerms": [{"alias": "al2023@v20260101"}],
            "subnetSelectorTerms": [{"tags": {"tier": "private"}}],
            "securityGroupSelectorTerms": [{"tags": {"tier": "nodes"}}],
        },
    })
}

/// Of a namespaced kind whose objects may hold anything.
pub fn any_crd(api_version: &str, kind: &str) -> Value {
    let ((group, version), plural) = (
        api_version.split_once('/').unwrap(),
        kind.to_lowercase() + "s",
    );
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// In the namespace `default`.
pub fn secret(name: &str, labels: Value, data: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": data,
        "metadata": {"name": name, "namespace": "default", "labels": labels},
    })
}

/// Argo CD's record of a cluster, with the label `env` and these credentials.
pub fn argo_secret(name: &str, context: &Context, credentials: Value) -> Value {
    let tls = json!({"tlsClientConfig": {"caData": context.cluster["certificate-authority-data"]}});
    secret(
        name,
        json!({"argocd.argoproj.io/secret-type": "cluster", "env": name}),
        json!({"name": name, "server": context.cluster["server"], "config": with(tls, credentials).to_string()}),
    )
}

/// The object with a merge patch applied.
pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// The public manifests of the reference data, in order.
pub fn reference_manifests() -> Vec<PathBuf> {
    fn below(path: &Path) -> Vec<PathBuf> {
        match path.read_dir() {
            Ok(entries) => entries
                .flat_map(|entry| below(&entry.unwrap().path()))
                .collect(),
            Err(_) => vec![path.into()],
        }
    }
    let mut files = below(&fleetwright_lab::reference().join("manifests"));
    files.retain(|file| !file.ends_with("SOURCES.tsv"));
    files.sort();
    files
}
