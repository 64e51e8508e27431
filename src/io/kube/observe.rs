//! One fresh read of a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use serde::Deserialize;

use super::Connection;
use super::collection::Collection;
use super::reduced::{Reduced, decode};
use crate::model::cluster::{
    ApiKind, ClusterError, HealthSignals, KindView, Knowledge, Observed, Unknown, UnknownKind,
};
use crate::model::humanize::shorten;
use crate::model::karpenter::{Crd, Node, Text};

/// How much of a cluster to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The kinds that we deliver, with their CRDs and objects, and the claims.
    Config,
    /// The Nodes too.
    All,
    /// And the [`HealthSignals`].
    Health,
}

impl Connection {
    /// Reads the cluster now. A part that fails is unknown alone. Discovery goes first and by
    /// itself, so a silent cluster costs one timeout.
    pub async fn observe(&self, scope: Scope) -> Knowledge<Observed> {
        let served = self.discover(None).await?;
        let kinds = join_all(served.kinds.into_iter().map(|api| self.read_kind(api)));
        let claims = async { self.read_all(Collection::of(&served.claims?)).await };
        let nodes = async {
            match scope {
                Scope::All | Scope::Health => self.nodes().await,
                Scope::Config => Err(Unknown::new(UnknownKind::OutOfScope, "nodes were not read")),
            }
        };
        let health_signals = async {
            match scope {
                Scope::Health => self.read_health_signals().await,
                Scope::Config | Scope::All => HealthSignals::unread(),
            }
        };
        let (kinds, claims, nodes, health_signals, version) = tokio::join!(
            kinds,
            claims,
            nodes,
            health_signals,
            self.kubernetes_version()
        );
        let by_kind = kinds.into_iter().map(|view| (view.api.kind.clone(), view));
        Ok(Observed {
            kinds: by_kind.collect(),
            claims,
            nodes,
            health_signals,
            workloads: None,
            kubernetes_version: version.ok(),
            catalog: self.catalog.known(),
        })
    }

    /// Every user may read it.
    pub async fn kubernetes_version(&self) -> Knowledge<Text> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }
        let body = self.get("get the server's version", "/version").await?;
        let version = serde_json::from_slice::<Version>(&body);
        let version =
            version.map_err(|error| ClusterError::malformed("the server's version", error))?;
        Ok(shorten(&version.git_version, 64).as_str().into())
    }

    /// Those that Karpenter did not launch.
    pub async fn other_nodes(&self) -> Knowledge<Vec<Arc<Node>>> {
        Ok(self
            .read_all(Collection::other_nodes())
            .await?
            .into_values()
            .collect())
    }

    /// The CRD of every kind that we deliver, and nothing else.
    pub async fn crds(&self) -> Knowledge<Vec<Arc<Crd>>> {
        let served = self.discover(None).await?;
        try_join_all(served.kinds.iter().map(|api| self.read_crd(api))).await
    }

    pub async fn nodes(&self) -> Knowledge<BTreeMap<String, Arc<Node>>> {
        self.read_all(Collection::nodes()).await
    }

    async fn read_kind(&self, api: ApiKind) -> KindView {
        let (crd, objects) = tokio::join!(self.read_crd(&api), self.read_all(Collection::of(&api)));
        KindView { api, crd, objects }
    }

    async fn read_crd(&self, api: &ApiKind) -> Knowledge<Arc<Crd>> {
        let (crds, name) = (Collection::crd_of(api), Collection::of(api).resource);
        let what = format!("{}/{name}", crds.resource);
        let (action, url) = (format!("get {what}"), crds.object_url(&name));
        let body = self.get(&action, &url).await?;
        Ok(decode(&body).map_err(|cause| ClusterError::malformed(what, cause))?)
    }

    pub(super) async fn read_all<T: Reduced>(
        &self,
        of: Collection,
    ) -> Knowledge<BTreeMap<String, Arc<T>>> {
        let contents = self.list(&of).await?.contents;
        match contents.gap(&of.resource) {
            Some(error) => Err(error.into()),
            None => Ok(contents.to_map()),
        }
    }
}
