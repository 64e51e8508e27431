//! Samples the fleet's capacity each minute, and keeps the samples in the store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::FleetState;
use crate::decide::capacity::{Sample, Series};
use crate::io::store::{Query, Store, StoreError};

const EVERY: Duration = Duration::from_mins(1);
const DOCUMENT: &str = "capacity";

pub async fn run(fleet_state: &FleetState) {
    let (mut stored, mut since) = (None, (Timestamp::now(), 0));
    loop {
        match &mut stored {
            None => stored = load(fleet_state).await,
            Some(series) => {
                // The store's own status reports its faults. The next sample covers the gap.
                since = sample(fleet_state, series, since).await.unwrap_or(since);
            }
        }
        tokio::time::sleep(EVERY).await;
    }
}

/// Nothing is saved until this has worked, or a passing fault would wipe out the past.
async fn load(fleet_state: &FleetState) -> Option<Series> {
    let series: Series = fleet_state
        .store
        .load(DOCUMENT)
        .await
        .ok()?
        .unwrap_or_default();
    fleet_state.series.send_replace(Arc::new(series.clone()));
    Some(series)
}

/// A time, and the launches that had failed by then.
type Mark = (Timestamp, u64);

async fn sample(
    fleet_state: &FleetState,
    series: &mut Series,
    (since, failed_before): Mark,
) -> Option<Mark> {
    let (now, failed) = (Timestamp::now(), fleet_state.meters.failed_launches());
    let mut sample = Sample::of(now, fleet_state.clusters()?.iter().map(|view| view.totals));
    sample.seconds = now.duration_since(since).as_secs();
    sample.failures = failed - failed_before;
    count_launches(&fleet_state.store, &mut sample, since)
        .await
        .ok()?;
    series.push(sample);
    fleet_state.series.send_replace(Arc::new(series.clone()));
    fleet_state.changed();
    fleet_state.store.save(DOCUMENT, series).await.ok();
    Some((now, failed))
}

async fn count_launches(
    store: &Store,
    sample: &mut Sample,
    since: Timestamp,
) -> Result<(), StoreError> {
    let mut query = Query {
        kinds: Sample::KINDS.map(String::from).into(),
        since: Some(since),
        until: Some(sample.time),
        limit: Query::LARGEST_PAGE,
        ..Query::default()
    };
    loop {
        let (records, next) = store.history(&query).await?;
        for record in records {
            sample.note(&record.kind, &record.details);
        }
        if next.is_none() {
            return Ok(());
        }
        query.after = next;
    }
}
