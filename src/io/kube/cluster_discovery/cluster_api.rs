//! Cluster API's Clusters, and the kubeconfig Secret of each.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Access, CONCURRENCY, Member, Object, Reader, Registry, Search};
use crate::io::kube::kubeconfig::sole_access;
use crate::model::cluster::{Knowledge, Unknown, UnknownKind};
use crate::model::humanize;

const GROUP: &str = "/apis/cluster.x-k8s.io";
pub const SELECTOR: &str = "cluster.x-k8s.io/cluster-name";

pub(super) async fn list(reader: &Reader) -> Knowledge<Vec<(String, Member)>> {
    let group = reader.management.get("find Cluster API", GROUP).await?;
    let group: serde_json::Value = serde_json::from_slice(&group).unwrap_or_default();
    let version = group["preferredVersion"]["version"].as_str();
    let version =
        version.ok_or_else(|| Unknown::new(UnknownKind::Other, "Cluster API has no version"))?;
    let selector = Vec::from_iter(reader.search.selector.as_deref());
    let clusters = reader
        .list(&format!("{GROUP}/{version}"), "clusters", &selector)
        .await?;
    let members = Vec::from_iter(clusters.iter().map(|cluster| member(cluster, reader)));
    let members: Vec<_> = stream::iter(members)
        .buffered(CONCURRENCY)
        .try_collect()
        .await?;
    Ok(disambiguate(members.into_iter().flatten().collect()))
}

/// `None` for a cluster that is still being made.
async fn member(cluster: &Object, reader: &Reader) -> Knowledge<Option<(String, Member)>> {
    // By name: the same label is on the cluster's CA keys and its machines' bootstrap data.
    let secret_name = cluster.secret_name("-kubeconfig");
    let Some(secret) = reader.secret(Registry::ClusterApi, &secret_name).await? else {
        return Ok(None);
    };
    let metadata = &cluster.metadata;
    let member = Member {
        labels: metadata.labels.clone(),
        is_paused: cluster.spec.paused
            || metadata.annotations.contains_key("cluster.x-k8s.io/paused"),
        // No object's name has an underscore, and a label's value may.
        qualified_name: Some(format!("{}_{}", metadata.namespace, metadata.name)),
        ambiguous_name: None,
        access: access(&secret, &reader.search),
        registry: Registry::ClusterApi,
        secret: secret_name,
    };
    Ok(Some((metadata.name.clone(), member)))
}

pub(super) fn access(secret: &Object, search: &Search) -> Result<Access, String> {
    let kubeconfig = secret.text("value").or_else(|| secret.text("value.yaml"));
    search.confine(sole_access(&kubeconfig.ok_or("it has no `value`")?)?)
}

/// A Cluster's name is unique only in its namespace. Those that share one get their qualified names.
fn disambiguate(mut found: Vec<(String, Member)>) -> Vec<(String, Member)> {
    let mut counts = BTreeMap::<_, usize>::new();
    for (name, _) in &found {
        *counts.entry(name.clone()).or_default() += 1;
    }
    for (name, member) in &mut found {
        if let Some(qualified) = member.qualified_name.take_if(|_| counts[name.as_str()] > 1) {
            member.ambiguous_name = Some(std::mem::replace(name, qualified));
        }
    }
    found
}

/// A note on the clusters that [`disambiguate`] has renamed.
pub(super) fn shared_names(found: &[(String, Member)]) -> Option<String> {
    let renamed = found.iter().filter(|(_, it)| it.ambiguous_name.is_some());
    let names = humanize::list(renamed.map(|(name, _)| name), 5);
    let note =
        "Clusters that share a name are only observed unless fleet.yaml lists them by context";
    found
        .iter()
        .any(|(_, it)| it.ambiguous_name.is_some())
        .then(|| format!("{note}: {names}"))
}
