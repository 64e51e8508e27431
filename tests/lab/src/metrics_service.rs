//! The Service of Karpenter's chart, which a real API server proxies to a page on loopback.

use std::sync::{Arc, Once};

use anyhow::Result;
use axum::Router;
use axum::routing::get;
use serde_json::json;
use tokio::task::{JoinSet, spawn_blocking};

use crate::{Cluster, Kind, net};

const SERVICE: Kind = Kind::new("v1", "Service").within("kube-system");
const POD: Kind = Kind::POD.within("kube-system");

/// It goes when this is dropped.
#[must_use = "the Service goes when this is dropped"]
pub struct MetricsService {
    cluster: Cluster,
    _server: JoinSet<std::io::Result<()>>,
}

impl MetricsService {
    /// `page` is called for each request.
    pub fn start(
        cluster: &Cluster,
        page: impl Fn() -> String + Send + Sync + 'static,
    ) -> Result<Self> {
        let ((listener, address), page) = (net::listen()?, Arc::new(page));
        let answer = async move || spawn_blocking(move || page()).await.unwrap_or_default();
        let (router, mut server) = (Router::new().route("/metrics", get(answer)), JoinSet::new());
        server.spawn_on(
            axum::serve(listener, router).into_future(),
            net::runtime()?.handle(),
        );

        let metadata = json!({"name": "karpenter", "namespace": "kube-system"});
        let ports = json!([{"name": "http-metrics", "port": address.port(), "protocol": "TCP"}]);
        cluster.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}}))?;
        // The proxy wants a pod with the address. This one is never scheduled, and is in no list of running pods.
        let spec = json!({"schedulingGates": [{"name": "lab"}], "containers": [{"name": "controller", "image": "registry.invalid/karpenter"}]});
        let pod = cluster.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
        )?;
        cluster.patch_status(
            POD,
            "karpenter",
            &json!({"phase": "Succeeded", "podIP": address.ip()}),
        )?;
        // The API takes no endpoint on loopback, which is the only place where the lab listens.
        let target = json!({"kind": "Pod", "name": "karpenter", "namespace": "kube-system", "uid": pod["metadata"]["uid"]});
        let subsets =
            json!([{"addresses": [{"ip": address.ip(), "targetRef": target}], "ports": ports}]);
        cluster.put_in_etcd(
            "services/endpoints/kube-system/karpenter",
            &json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets}),
        )?;
        Ok(Self {
            cluster: cluster.clone(),
            _server: server,
        })
    }

    /// Requests wait until the returned function is called.
    pub fn start_blocked(
        cluster: &Cluster,
        page: fn() -> String,
    ) -> Result<(Self, impl FnOnce() + use<>)> {
        let unblocked = Arc::new(Once::new());
        let waiting = Arc::clone(&unblocked);
        let service = Self::start(cluster, move || {
            waiting.wait();
            page()
        })?;
        Ok((service, move || unblocked.call_once(|| ())))
    }
}

impl Drop for MetricsService {
    fn drop(&mut self) {
        for kind in [SERVICE, POD] {
            self.cluster.delete(kind, "karpenter").ok();
        }
    }
}
