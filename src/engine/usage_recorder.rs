//! Adds up each cluster's node-hours and dollars by day, and keeps them in the store.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::ClusterView;
use super::pod_sampler::PodSampler;
use crate::decide::capacity::{By, DailyUsage, KeptLabels, UsageGroups};
use crate::io::store::{Store, StoreError};
use crate::repo::fleet::Selector;

/// After a longer pause the process was suspended, and knows nothing of the time between.
const MAX_STEP: Duration = Duration::from_mins(5);
const KEPT_MONTHS: i32 = 13;
const MAX_CACHED_DAYS: usize = 200;

/// By cluster.
pub type Day = BTreeMap<String, DailyUsage>;

/// One day of some clusters.
#[derive(Debug, Default)]
pub struct DayTotals {
    pub groups: UsageGroups,
    /// For how long the hub ran.
    pub seconds: f64,
    /// Those that could not be read for some of that time.
    pub clusters_unknown: usize,
}

#[derive(Debug)]
pub struct UsageRecorder {
    store: Store,
    unsaved: Mutex<Unsaved>,
    /// By day, dimension and selector. A page asks again each second, and a past day never changes.
    past: Mutex<HashMap<(Date, String), Arc<DayTotals>>>,
}

/// Whole days, so that saving one twice does no harm.
#[derive(Debug)]
struct Unsaved {
    days: BTreeMap<Date, Arc<Day>>,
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
            past: Mutex::default(),
        }
    }

    pub async fn totals(
        &self,
        day: Date,
        by: &By,
        selector: &Selector,
    ) -> Result<Arc<DayTotals>, StoreError> {
        let (key, is_past) = ((day, format!("{by} {selector}")), day < today());
        if let Some(totals) = self.past.lock().await.get(&key) {
            return Ok(Arc::clone(totals));
        }
        let (recorded, mut totals) = (self.of_day(day).await?, DayTotals::default());
        for (name, usage) in recorded
            .iter()
            .filter(|(name, it)| selector.matches_named(name, &it.labels))
        {
            usage.add_to(&mut totals.groups, name, std::slice::from_ref(by));
            totals.seconds = totals.seconds.max(usage.seconds + usage.unknown_seconds);
            totals.clusters_unknown += usize::from(usage.unknown_seconds > MAX_STEP.as_secs_f64());
        }
        let (totals, mut past) = (Arc::new(totals), self.past.lock().await);
        if past.len() >= MAX_CACHED_DAYS {
            past.clear();
        }
        past.extend(is_past.then(|| (key, Arc::clone(&totals))));
        Ok(totals)
    }

    pub async fn of_day(&self, day: Date) -> Result<Arc<Day>, StoreError> {
        let unsaved = self.unsaved.lock().await.days.get(&day).cloned();
        match unsaved {
            Some(day) => Ok(day),
            None => self.store.usage(day).await.map(Arc::new),
        }
    }

    pub(super) async fn accrue(&self, views: &[Arc<ClusterView>], pods: &PodSampler) {
        let (mut unsaved, date) = (self.unsaved.lock().await, today());
        if let Entry::Vacant(entry) = unsaved.days.entry(date) {
            // To start from nothing would overwrite what an earlier run stored of today.
            let Ok(stored) = self.store.usage(date).await else {
                return;
            };
            entry.insert(Arc::new(stored));
        }
        let seconds = std::mem::replace(&mut unsaved.accrued, Instant::now())
            .elapsed()
            .min(MAX_STEP)
            .as_secs_f64();
        let day = Arc::make_mut(unsaved.days.entry(date).or_default());
        let mut kept = KeptLabels::default();
        for view in views {
            let (usage, pods) = (
                day.entry(view.status.name.clone()).or_default(),
                pods.last(&view.status.name),
            );
            usage.labels.clone_from(&view.labels);
            if view
                .with_nodes(None, |nodes| {
                    usage.add(
                        nodes,
                        pods.as_ref().map(|it| &it.shares),
                        seconds,
                        &mut kept,
                    )
                })
                .is_none()
            {
                usage.unknown_seconds += seconds;
            }
            tokio::task::consume_budget().await;
        }
    }

    pub(super) async fn save(&self) -> Result<(), StoreError> {
        let (mut unsaved, today) = (self.unsaved.lock().await, today());
        for (date, day) in &unsaved.days {
            self.store.save_usage(*date, day).await?;
        }
        unsaved.days.retain(|date, _| *date >= today);
        self.store
            .prune_usage(today.first_of_month().saturating_sub(KEPT_MONTHS.months()))
            .await
    }
}
