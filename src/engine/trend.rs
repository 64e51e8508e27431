//! Samples the fleet's capacity each minute, and keeps the samples in the store.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Board;
use crate::decide::capacity::{Sample, Series};
use crate::io::store::{Query, Store, StoreError};

const EVERY: Duration = Duration::from_mins(1);
const DOCUMENT: &str = "capacity";

pub async fn run(board: &Board, stop: &CancellationToken) {
    let work = async {
        let (mut stored, mut since) = (None, (Timestamp::now(), 0));
        loop {
            match &mut stored {
                None => stored = load(board).await,
                Some(series) => {
                    // The store's own status reports its faults. The next sample covers the gap.
                    since = sample(board, series, since).await.unwrap_or(since);
                }
            }
            tokio::time::sleep(EVERY).await;
        }
    };
    stop.run_until_cancelled(work).await;
}

/// Nothing is saved until this has worked, or a passing fault would wipe out the past.
async fn load(board: &Board) -> Option<Series> {
    let series: Series = board.store.load(DOCUMENT).await.ok()?.unwrap_or_default();
    board.series.send_replace(Arc::new(series.clone()));
    Some(series)
}

/// A time, and the launches that had failed by then.
type Mark = (Timestamp, u64);

async fn sample(board: &Board, series: &mut Series, (since, failed_before): Mark) -> Option<Mark> {
    let (now, failed) = (Timestamp::now(), board.meters.failed_launches());
    let mut sample = Sample::of(now, board.clusters()?.iter().map(|view| view.totals));
    sample.seconds = now.duration_since(since).as_secs();
    sample.failures = failed - failed_before;
    count_launches(&board.store, &mut sample, since)
        .await
        .ok()?;
    series.push(sample);
    board.series.send_replace(Arc::new(series.clone()));
    board.changed();
    board.store.save(DOCUMENT, series).await.ok();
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
