//! Manifests to commit.

use std::path::{Path, PathBuf};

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
