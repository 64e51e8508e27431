//! Adds up each cluster's node-hours and dollars by day, and keeps them in the store.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{ClusterView, FleetState};
use crate::decide::capacity::{By, ClusterNodes, DailyUsage, NamespaceShares, NodeRequests};
use crate::io::store::{Store, StoreError};

const ACCRUE_EVERY: Duration = Duration::from_mins(1);
const SAVE_EVERY: usize = 5;
/// After a longer pause the process was suspended, and knows nothing of the time between.
const MAX_STEP: Duration = Duration::from_mins(5);
const READ_PODS_EVERY: Duration = Duration::from_hours(1);
const LOOK_FOR_DUE_CLUSTERS: Duration = Duration::from_secs(5);
const POD_LISTS_AT_ONCE: usize = 4;
const LAST_SAVE: Duration = Duration::from_secs(3);
const KEPT_MONTHS: i32 = 13;

/// By cluster.
pub type Day = BTreeMap<String, DailyUsage>;

/// When a cluster's pods were last listed, and what they showed.
type PodList = (Instant, Option<Arc<NamespaceShares>>);

#[derive(Debug)]
pub struct UsageRecorder {
    store: Store,
    unsaved: Mutex<Unsaved>,
    /// By cluster.
    shares: watch::Sender<HashMap<String, PodList>>,
}

/// Whole days, so that saving one twice does no harm.
#[derive(Debug)]
struct Unsaved {
    days: BTreeMap<Date, Day>,
    accrued: Instant,
}

pub fn today() -> Date {
    Timestamp::now().to_zoned_datetime(TimeZone::UTC).date()
}

impl UsageRecorder {
    pub(super) fn new(store: Store) -> Self {
        let unsaved = Unsaved {
            days: BTreeMap::new(),
            accrued: Instant::now(),
        };
        Self {
            store,
            unsaved: Mutex::new(unsaved),
            shares: watch::Sender::default(),
        }
    }

    pub(super) async fn run(&self, fleet_state: &FleetState, stop: &CancellationToken) {
        let accrue = async {
            for round in 1_usize.. {
                sleep(ACCRUE_EVERY).await;
                self.accrue(fleet_state).await;
                if round % SAVE_EVERY == 0 {
                    // The store's own status reports its faults, and the days stay here meanwhile.
                    self.save().await.ok();
                }
            }
        };
        stop.run_until_cancelled(futures::future::join(accrue, self.follow_pods(fleet_state)))
            .await;
        let last = async {
            self.accrue(fleet_state).await;
            self.save().await
        };
        timeout(LAST_SAVE, last).await.ok();
    }

    pub fn shares(&self, cluster: &str) -> Option<Arc<NamespaceShares>> {
        self.shares.borrow().get(cluster)?.1.clone()
    }

    pub async fn of_day(&self, day: Date) -> Result<Day, StoreError> {
        let unsaved = self.unsaved.lock().await.days.get(&day).cloned();
        match unsaved {
            Some(day) => Ok(day),
            None => self.store.usage(day).await,
        }
    }

    /// Counts the present nodes for the time since the last call.
    pub async fn accrue(&self, fleet_state: &FleetState) {
        let (mut unsaved, date) = (self.unsaved.lock().await, today());
        if let Entry::Vacant(entry) = unsaved.days.entry(date) {
            // To start from nothing would overwrite what an earlier run stored of today.
            let Ok(stored) = self.store.usage(date).await else {
                return;
            };
            entry.insert(stored);
        }
        let seconds = std::mem::replace(&mut unsaved.accrued, Instant::now())
            .elapsed()
            .min(MAX_STEP)
            .as_secs_f64();
        let day = unsaved.days.entry(date).or_default();
        for view in fleet_state.clusters().unwrap_or_default() {
            let (usage, shares) = (
                day.entry(view.status.name.clone()).or_default(),
                self.shares(&view.status.name),
            );
            if view
                .with_nodes(None, |nodes| usage.add(nodes, shares.as_deref(), seconds))
                .is_none()
            {
                usage.labels.clone_from(&view.labels);
                usage.unknown_seconds += seconds;
            }
            tokio::task::consume_budget().await;
        }
    }

    async fn save(&self) -> Result<(), StoreError> {
        let (mut unsaved, today) = (self.unsaved.lock().await, today());
        for (date, day) in &unsaved.days {
            self.store.save_usage(*date, day).await?;
        }
        unsaved.days.retain(|date, _| *date >= today);
        self.store
            .prune_usage(today.first_of_month().saturating_sub(KEPT_MONTHS.months()))
            .await
    }

    /// Only where there is a cost to share out.
    async fn follow_pods(&self, fleet_state: &FleetState) {
        loop {
            let mut due = fleet_state.clusters().unwrap_or_default();
            self.shares.send_modify(|all| {
                all.retain(|_, (read, shares)| {
                    read.elapsed() < 2 * READ_PODS_EVERY
                        && (shares.is_some() || read.elapsed() < MAX_STEP)
                })
            });
            due.retain(|view| {
                let is_due = self
                    .shares
                    .borrow()
                    .get(&view.status.name)
                    .is_none_or(|(read, _)| read.elapsed() > READ_PODS_EVERY);
                is_due && view.totals.is_some_and(|it| it.cost.usd_per_hour.is_some())
            });
            let read =
                stream::iter(due).for_each_concurrent(POD_LISTS_AT_ONCE, |view| async move {
                    let shares = read_shares(&view).await.map(Arc::new);
                    self.shares.send_modify(|all| {
                        drop(all.insert(view.status.name.clone(), (Instant::now(), shares)))
                    });
                });
            read.await;
            sleep(LOOK_FOR_DUE_CLUSTERS).await;
        }
    }
}

async fn read_shares(view: &ClusterView) -> Option<NamespaceShares> {
    let requests = view.read_requests(&[By::Namespace]).await?;
    view.with_nodes(Some(&requests), NamespaceShares::of)
}

impl ClusterView {
    /// Lists its pods.
    pub async fn read_requests(&self, by: &[By]) -> Option<NodeRequests> {
        let mut requests = NodeRequests::new(by);
        self.connection
            .as_ref()
            .ok()?
            .for_each_pod(|pod| requests.add(pod))
            .await
            .ok()?;
        Some(requests)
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
