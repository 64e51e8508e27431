//! The clusters of a command that needs no render, and how many of them it reads at once.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use crate::decide::health::Policy;
use crate::engine::ClusterView;
use crate::io::kube::{Connection, Scope};
use crate::model::cluster::{Knowledge, Observed};
use crate::model::karpenter::StringMap;
use crate::repo::fleet::{Cluster, Fleet};

/// A viewer can ask for every pod of every cluster, which must not starve the hub's own work.
static HUB_READS: Semaphore = Semaphore::const_new(16);

pub struct Target {
    pub name: String,
    /// Its place in a fleet, if it has one.
    pub member: Option<(Arc<Fleet>, Cluster)>,
    pub labels: StringMap,
    pub connection: Knowledge<Connection>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Concurrency {
    Unbounded,
    /// Shared by all who ask a hub.
    Hub,
}

impl Target {
    pub(super) fn of_view(view: &ClusterView) -> Self {
        Self {
            name: view.status.name.clone(),
            member: view
                .cluster_objects
                .desired
                .as_ref()
                .map(|it| (Arc::clone(&it.fleet), it.cluster.clone())),
            labels: view.labels.as_ref().clone(),
            connection: view.connection.clone(),
        }
    }

    pub fn policy(&self) -> Policy<'_> {
        self.member
            .as_ref()
            .map_or_else(Policy::default, |(fleet, cluster)| {
                Policy::of(fleet, cluster)
            })
    }

    pub async fn observe(&self, scope: Scope) -> Knowledge<Observed> {
        self.connection
            .as_ref()
            .map_err(Clone::clone)?
            .observe(scope)
            .await
    }
}

impl Concurrency {
    /// Each in a task of its own, which ends if the caller gives up.
    pub async fn each<I, T, F>(self, items: Vec<I>, read: impl Fn(I) -> F) -> Result<Vec<T>, String>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let spawn = |work: F| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                let _turn = match self {
                    Self::Hub => Some(HUB_READS.acquire().await),
                    Self::Unbounded => None,
                };
                work.await
            }))
        };
        let results = join_all(Vec::from_iter(items.into_iter().map(read).map(spawn))).await;
        results
            .into_iter()
            .collect::<Result<_, _>>()
            .map_err(|error| error.to_string())
    }
}
