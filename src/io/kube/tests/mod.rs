//! The whole edge, against real API servers where Kubernetes' behaviour matters.

mod credentials;
mod imitation;
mod network;
mod observing;
mod relay;
mod watch_faults;
mod watching;
mod writing;

use std::time::Duration;

use fleetwright_lab::{Context, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::model::cluster::{
    ApiKind, KindView, Knowledge, Observed, Request, Unknown, UnknownKind, WriteError,
};
use crate::model::karpenter::{GroupKind, POOL_LABEL};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

fn connect(context: Context) -> Connection {
    connect_within(context, PATIENCE)
}

fn connect_within(context: Context, timeout: Duration) -> Connection {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("config");
    Kubeconfig::default()
        .with("test", context)
        .write(&path)
        .unwrap();
    let kubeconfigs = Kubeconfigs::load(&[path]).unwrap();
    kubeconfigs.connect("test", timeout).unwrap()
}

/// Reads everything, and fails unless every part is known.
async fn read_whole(connection: &Connection) -> Observed {
    let observed = connection.observe(Scope::Health).await.unwrap();
    assert!(is_whole(&observed), "{observed:?}");
    observed
}

async fn why_unknown(connection: &Connection) -> Unknown {
    connection.observe(Scope::All).await.map(drop).unwrap_err()
}

fn is_whole(observed: &Observed) -> bool {
    let mut kinds = observed.kinds.values();
    let health_signals = &observed.health_signals;
    observed.claims.is_ok()
        && health_signals.warnings.is_ok()
        && health_signals.blocks.is_ok()
        && health_signals.pending_pods.is_ok()
        && health_signals.leases.is_ok()
        && health_signals.controllers.is_ok()
        && observed.nodes.is_ok()
        && kinds.all(|kind| kind.crd.is_ok() && kind.objects.is_ok())
}

fn pools(observed: &Observed) -> &KindView {
    &observed.kinds[&GroupKind::pool()]
}

/// Looks only when told of a change, so it also proves that the signal comes.
async fn until<T>(watch: &Watch, probe: impl Fn(Knowledge<Observed>) -> Option<T>) -> T {
    let found = tokio::time::timeout(PATIENCE, async {
        loop {
            watch.changed().await;
            if let Some(found) = probe(watch.observed().unwrap()) {
                return found;
            }
        }
    });
    let found = found.await;
    found.unwrap_or_else(|_| panic!("gave up at {:?}", watch.observed()))
}

async fn until_whole(watch: &Watch) -> Observed {
    until(watch, |view| view.ok().filter(is_whole)).await
}

async fn until_pool(watch: &Watch, name: &str) {
    let has_it = |view: Knowledge<_>| {
        pools(&view.ok()?)
            .objects
            .as_ref()
            .ok()?
            .get(name)
            .map(drop)
    };
    until(watch, has_it).await;
}

fn class_reference() -> Value {
    json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"})
}

fn pool(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {"template": {"spec": {"nodeClassRef": class_reference(), "requirements": []}}},
    })
}

fn claim(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {"name": name, "labels": {POOL_LABEL: "general"}},
        "spec": {"nodeClassRef": class_reference(), "requirements": []},
    })
}

fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {POOL_LABEL: "general"}},
    })
}

/// EKS Auto Mode's class, with a schema that lets anything in.
fn open_class_crd() -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodeclasses.eks.amazonaws.com"},
        "spec": {
            "group": "eks.amazonaws.com", "scope": "Cluster",
            "names": {"kind": "NodeClass", "plural": "nodeclasses"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

fn open_class() -> GroupKind {
    GroupKind::new("eks.amazonaws.com", "NodeClass")
}
