//! Lists pods now and then: hourly where there is a cost to share out, and each minute where someone looks.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use internment::ArcIntern;
use litemap::LiteMap;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::ClusterView;
use crate::decide::capacity::{By, ClusterNodes, NamespaceShares, NodeRequests};
use crate::model::karpenter::Claim;
use crate::model::workload::WorkloadId;

const EVERY: Duration = Duration::from_hours(1);
const WHILE_VIEWED: Duration = Duration::from_mins(1);
const AFTER_FAILURE: Duration = Duration::from_mins(5);
const LOOK_FOR_DUE_CLUSTERS: Duration = Duration::from_secs(5);
const LISTS_AT_ONCE: usize = 4;

#[derive(Debug, Default)]
pub struct PodSampler {
    clusters: Mutex<HashMap<String, Entry>>,
    viewed: Notify,
}

/// What one list of a cluster's pods showed.
#[derive(Debug)]
pub struct PodSample {
    pub shares: NamespaceShares,
    pub workloads: BTreeSet<ArcIntern<WorkloadId>>,
    /// By a hash of the node's name, which is smaller than the name.
    fullness: LiteMap<u64, u8>,
}

impl PodSample {
    /// The percentage of its node's scarcest resource that is requested.
    pub fn fullness(&self, claim: &Claim) -> Option<u8> {
        self.fullness.get(&key_of(claim)).copied()
    }
}

fn key_of(claim: &Claim) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(claim.display_name())
}

#[derive(Debug, Default)]
struct Entry {
    listed: Option<Instant>,
    viewed: Option<Instant>,
    sample: Option<Arc<PodSample>>,
}

impl Entry {
    fn is_due(&self, is_priced: bool) -> bool {
        let is_viewed = self.viewed.is_some_and(|it| it.elapsed() < WHILE_VIEWED);
        let every = match &self.sample {
            _ if is_viewed => WHILE_VIEWED,
            Some(_) => EVERY,
            None => AFTER_FAILURE,
        };
        (is_viewed || is_priced) && self.listed.is_none_or(|it| it.elapsed() > every)
    }
}

impl PodSampler {
    pub fn last(&self, cluster: &str) -> Option<Arc<PodSample>> {
        self.clusters().get(cluster)?.sample.clone()
    }

    /// The same, and a fresh one follows.
    pub fn view(&self, cluster: &str) -> Option<Arc<PodSample>> {
        let mut clusters = self.clusters();
        let entry = clusters.entry(cluster.into()).or_default();
        entry.viewed = Some(Instant::now());
        if entry.is_due(false) {
            self.viewed.notify_one();
        }
        entry.sample.clone()
    }

    /// Calls `show` after each list that a page waits for.
    pub(super) async fn list_due(&self, views: Vec<Arc<ClusterView>>, show: &impl Fn()) {
        let list = |view: Arc<ClusterView>| async move {
            let sample = view.sample_pods().await.map(Arc::new);
            let mut clusters = self.clusters();
            let entry = clusters.entry(view.status.name.clone()).or_default();
            (entry.listed, entry.sample) = (Some(Instant::now()), sample);
            if entry.viewed.is_some() {
                show();
            }
        };
        stream::iter(self.due(views))
            .for_each_concurrent(LISTS_AT_ONCE, list)
            .await;
    }

    /// Returns when another may be due.
    pub(super) async fn wait(&self) {
        timeout(LOOK_FOR_DUE_CLUSTERS, self.viewed.notified())
            .await
            .ok();
    }

    fn due(&self, mut views: Vec<Arc<ClusterView>>) -> Vec<Arc<ClusterView>> {
        let mut clusters = self.clusters();
        clusters.retain(|_, it| {
            it.listed
                .or(it.viewed)
                .is_some_and(|it| it.elapsed() < 2 * EVERY)
        });
        views.retain(|view| {
            let is_priced = view.totals.is_some_and(|it| it.cost.usd_per_hour.is_some());
            clusters
                .get(&view.status.name)
                .map_or(is_priced, |it| it.is_due(is_priced))
        });
        views
    }

    fn clusters(&self) -> MutexGuard<'_, HashMap<String, Entry>> {
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClusterView {
    async fn sample_pods(&self) -> Option<PodSample> {
        let (mut requests, mut workloads) = (NodeRequests::new(&[By::Namespace]), BTreeSet::new());
        let listing = self.connection.as_ref().ok()?.for_each_pod(|pod| {
            requests.add(pod);
            workloads.insert(pod.workload.clone());
        });
        listing.await.ok()?;
        self.with_nodes(Some(&requests), |nodes| PodSample {
            shares: NamespaceShares::of(nodes),
            fullness: nodes
                .claims
                .iter()
                .map(|it| (key_of(it), requests.fullness(it)))
                .collect(),
            workloads,
        })
    }

    /// `None` where its claims cannot be read.
    pub fn with_nodes<T>(
        &self,
        requests: Option<&NodeRequests>,
        read: impl FnOnce(ClusterNodes<'_>) -> T,
    ) -> Option<T> {
        let claims = Vec::from_iter(
            self.cluster_objects
                .claims
                .as_ref()?
                .iter()
                .map(AsRef::as_ref),
        );
        Some(read(ClusterNodes {
            name: &self.status.name,
            labels: &self.labels,
            claims: &claims,
            prices: self.prices.as_ref(),
            requests,
        }))
    }
}
