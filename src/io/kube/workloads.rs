//! Reads a cluster's [`Workloads`]. Only the pods are required.

use std::sync::Arc;

use futures::future::try_join_all;

use super::Connection;
use super::collection::Collection;
use super::contents::Contents;
use super::reduced::Reduced;
use crate::model::cluster::{Knowledge, Namespaced, UnknownKind};
use crate::model::workload::{Indexer, Pod, PodController, Sources, Unread, Workloads};

const APPS: &str = "/apis/apps/v1";
const NO_PODS: &str = "workloads that have no pod now";
const VOLUMES: &str = "volumes' zones";
/// Each one's API root, resource and kind, and what it tells that pods do not.
const CONTROLLERS: [(&str, &str, &str, &str); 4] = [
    (APPS, "deployments", "Deployment", NO_PODS),
    (APPS, "statefulsets", "StatefulSet", NO_PODS),
    (APPS, "daemonsets", "DaemonSet", "DaemonSets' node affinity"),
    ("/apis/batch/v1", "cronjobs", "CronJob", NO_PODS),
];

impl Connection {
    pub async fn pods(&self) -> Namespaced<Pod> {
        self.read_all(Collection::pods()).await
    }

    pub async fn workloads(&self) -> Knowledge<Workloads> {
        self.workloads_of(&self.workload_sources().await?).await
    }

    /// Adds the cluster's pods to the rest.
    pub async fn workloads_of(&self, sources: &Sources) -> Knowledge<Workloads> {
        let mut indexer = Indexer::new(sources);
        self.for_each_pod(|pod| indexer.add(pod)).await?;
        Ok(indexer.finish())
    }

    /// They are never all in memory.
    pub async fn for_each_pod(&self, mut take: impl FnMut(&Pod)) -> Knowledge<()> {
        let (pods, mut gap) = (Collection::pods(), None);
        let listing = self.list_in_pages::<Pod>(&pods, |page| {
            let page = Contents::from(page);
            gap = gap.take().or_else(|| page.gap(&pods.resource));
            page.iter().for_each(|(_, pod)| take(pod));
        });
        listing.await?;
        gap.map_or(Ok(()), |error| Err(error.into()))
    }

    /// All but the pods.
    pub async fn workload_sources(&self) -> Knowledge<Sources> {
        let controllers = CONTROLLERS.map(|(root, resource, _, tells)| {
            self.optional::<PodController>(root, resource, tells)
        });
        let (controllers, budgets, volume_claims, volumes) = tokio::try_join!(
            try_join_all(controllers),
            self.optional(
                "/apis/policy/v1",
                "poddisruptionbudgets",
                "PodDisruptionBudgets"
            ),
            self.optional("/api/v1", "persistentvolumeclaims", VOLUMES),
            self.optional("/api/v1", "persistentvolumes", VOLUMES),
        )?;
        let mut unread = Vec::new();
        let controllers =
            controllers
                .into_iter()
                .zip(CONTROLLERS)
                .flat_map(|(listed, (_, _, kind, _))| {
                    let listed = or_noted(listed, &mut unread).into_iter();
                    listed.map(move |it| Arc::unwrap_or_clone(it).of_kind(kind))
                });
        Ok(Sources {
            pods: Vec::new(),
            controllers: controllers.collect(),
            budgets: or_noted(budgets, &mut unread),
            volume_claims: or_noted(volume_claims, &mut unread),
            volumes: or_noted(volumes, &mut unread),
            unread,
        })
    }

    /// Only a missing permission is passed over. After any other failure a forecast would be a guess.
    async fn optional<T: Reduced>(
        &self,
        root: &str,
        resource: &'static str,
        tells: &'static str,
    ) -> Knowledge<Result<Vec<Arc<T>>, Unread>> {
        match self.read_all(Collection::built_in(root, resource)).await {
            Ok(objects) => Ok(Ok(objects.into_values().collect())),
            Err(unknown) if unknown.kind == UnknownKind::Forbidden => {
                Ok(Err(Unread { resource, tells }))
            }
            Err(unknown) => Err(unknown),
        }
    }
}

fn or_noted<T>(listed: Result<Vec<T>, Unread>, unread: &mut Vec<Unread>) -> Vec<T> {
    listed.map_err(|it| unread.push(it)).unwrap_or_default()
}
