//! The one task that empties the queue, prunes the timeline and gets over faults.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Retention, Store, StoreError};
use crate::model::backoff::Backoff;
use crate::model::humanize::thousands;

/// Entries that come within this time share a transaction.
const LINGER: Duration = Duration::from_millis(100);
const PRUNE_EVERY: Duration = Duration::from_mins(1);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(15));
const LAST_WRITE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Writer {
    store: Store,
    retention: Retention,
    /// Until the file is known to be sound, nothing is pruned from it.
    verified: bool,
    prune_due: Instant,
}

impl Writer {
    pub(super) fn new(store: Store, retention: Retention) -> Self {
        Self {
            store,
            retention,
            verified: false,
            prune_due: Instant::now(),
        }
    }

    /// Runs until stopped, and then writes what is left.
    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.keep_writing()).await;
        let last = async {
            self.flush().await.ok();
            self.disconnect().await;
        };
        timeout(LAST_WRITE, last).await.ok();
        let left = self.store.status().queued;
        if left > 0 {
            tracing::error!("stopping with entries not stored: {}", thousands(left));
        }
    }

    async fn keep_writing(&mut self) {
        let mut failures = 0;
        loop {
            if self.step().await {
                failures = 0;
                let rest = self.prune_due.saturating_duration_since(Instant::now());
                timeout(rest, self.store.0.wake.notified()).await.ok();
                sleep(LINGER).await;
            } else {
                failures += 1;
                sleep(BACKOFF.delay(failures)).await;
            }
        }
    }

    /// Does all that is due, and says whether the store works.
    pub(super) async fn step(&mut self) -> bool {
        let earlier = self.store.state().fault.clone();
        if let Some((_, fault)) = &earlier {
            self.let_go(fault).await;
        }
        match self.work(earlier.is_some()).await {
            Ok(()) if earlier.is_some() => {
                self.store.state().fault = None;
                tracing::info!("history is being stored again");
                true
            }
            Ok(()) => true,
            Err(error) => {
                self.store.fail(error.clone());
                self.let_go(&error).await;
                false
            }
        }
    }

    /// Frees the file for whoever fixes it. A full store stays open, since it can still be read.
    async fn let_go(&mut self, fault: &StoreError) {
        self.verified &= !matches!(fault, StoreError::Damaged(_));
        if *fault != StoreError::Full {
            self.disconnect().await;
        }
    }

    async fn disconnect(&self) {
        let database = self.store.state().database.take();
        if let Some(database) = database {
            database.close().await;
        }
    }

    async fn work(&mut self, recovering: bool) -> Result<(), StoreError> {
        let database = match self.store.database() {
            Ok(_) if self.store.0.location.is_vacant() => return Err(StoreError::Moved),
            Ok(database) => database,
            Err(_) => self.store.connect().await?,
        };
        if !self.verified {
            database.verify().await?;
            self.verified = true;
        }
        self.flush().await?;
        if recovering {
            // The queue may have been empty, and only a write shows that writing works.
            let now = format!("\"{}\"", Timestamp::now());
            database.save("store/recovered", now).await?;
        }
        if self.prune_due <= Instant::now() {
            let more = database.prune(self.retention, Timestamp::now()).await?;
            self.prune_due = Instant::now() + if more { Duration::ZERO } else { PRUNE_EVERY };
        }
        Ok(())
    }

    async fn flush(&self) -> Result<(), StoreError> {
        if self.store.state().queue.is_idle() {
            return Ok(());
        }
        let batch = self.store.state().queue.batch();
        self.store.database()?.write(&batch).await?;
        let mut state = self.store.state();
        state.queue.written(&batch, Timestamp::now());
        if !state.queue.is_idle() {
            self.store.0.wake.notify_one();
        }
        Ok(())
    }
}
