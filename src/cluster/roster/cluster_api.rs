//! Cluster API's Clusters, and the kubeconfig Secret of each.

use std::collections::BTreeMap;

use super::{Member, Object, Search};
use crate::cluster::kubeconfig::sole_access;
use crate::cluster::{Connection, Knowledge, Unknown, UnknownKind};

const GROUP: &str = "/apis/cluster.x-k8s.io";

pub(super) async fn list(
    management: &Connection,
    search: &Search,
) -> Knowledge<Vec<(String, Member)>> {
    let group = management.get("find Cluster API", GROUP).await?;
    let group: serde_json::Value = serde_json::from_slice(&group).unwrap_or_default();
    let version = group["preferredVersion"]["version"].as_str();
    let version =
        version.ok_or_else(|| Unknown::new(UnknownKind::Other, "Cluster API has no version"))?;
    let selector = Vec::from_iter(search.selector.as_deref());
    let clusters = search
        .read(
            management,
            &format!("{GROUP}/{version}"),
            "clusters",
            &selector,
        )
        .await?;
    let secrets = search
        .read(
            management,
            "/api/v1",
            "secrets",
            &["cluster.x-k8s.io/cluster-name"],
        )
        .await?;
    // Its authority's Secrets have the same label, so the name must match too.
    let secrets: BTreeMap<_, _> = secrets
        .iter()
        .map(|secret| (secret.id(), &**secret))
        .collect();
    Ok(clusters
        .iter()
        .filter_map(|cluster| member(cluster, &secrets, search))
        .collect())
}

/// `None` for a cluster that is still being made.
fn member(
    cluster: &Object,
    secrets: &BTreeMap<String, &Object>,
    search: &Search,
) -> Option<(String, Member)> {
    let secret = secrets.get(&format!("{}-kubeconfig", cluster.id()))?;
    let kubeconfig = secret.text("value").or_else(|| secret.text("value.yaml"));
    let access = kubeconfig
        .ok_or_else(|| "it has no `value`".into())
        .and_then(|text| sole_access(&text));
    let member = Member {
        labels: cluster.metadata.labels.clone(),
        is_paused: cluster.spec.paused
            || cluster
                .metadata
                .annotations
                .contains_key("cluster.x-k8s.io/paused"),
        access: access.and_then(|access| search.confine(access)),
        secret: secret.id(),
    };
    Some((cluster.metadata.name.clone(), member))
}
