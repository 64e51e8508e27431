//! The edge that remembers: the timeline, and documents by key. The only user of `sqlx`.
//!
//! ```text
//! record ──▶ queue ──▶ writer ──▶ database ◀── history, save, load
//! ```
//!
//! The hub runs on whether or not the store works. While it does not, entries wait in the queue,
//! and the writer keeps trying.

mod checkpoint;
mod database;
mod error;
mod location;
mod migrations;
mod query;
mod queue;
mod shards;
mod sql;
mod term;
mod usage;
mod writer;

#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::decide::timeline::Entry;
use crate::decide::timeline::Record;
use crate::io::fence::Fence;
use crate::report::StoreStatus;
use checkpoint::CompressedJson;
use database::Database;
pub use error::StoreError;
pub use location::Location;
pub use query::{Cursor, Kinds, Query};
use queue::Queue;
use term::Term;
pub use writer::Writer;

/// How much of the timeline is kept. The oldest entries go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub age: Duration,
    /// For the entries that say who changed what. They also go last when there are too many.
    pub audit_age: Duration,
    pub entries: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            age: Duration::from_hours(90 * 24),
            audit_age: Duration::from_hours(400 * 24),
            entries: 1_000_000,
        }
    }
}

/// A handle on the store. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Store(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    location: Location,
    term: Term,
    state: Mutex<State>,
    /// The writer has work.
    wake: Notify,
}

#[derive(Debug, Default)]
struct State {
    database: Option<Database>,
    queue: Queue,
    fault: Option<(Timestamp, StoreError)>,
    faults: u64,
}

impl Store {
    /// Fails only for a store of a newer release, or of another hub. Any other fault shows in [`Self::status`].
    pub async fn open(
        location: Location,
        retention: Retention,
        fence: Fence,
    ) -> Result<(Self, Writer), StoreError> {
        let store = Self(Arc::new(Shared {
            location,
            term: Term::new(fence),
            state: Mutex::default(),
            wake: Notify::new(),
        }));
        match store.connect().await {
            Ok(_) => {}
            Err(error @ (StoreError::Newer { .. } | StoreError::Foreign(_))) => return Err(error),
            Err(error) => store.fail(error),
        }
        Ok((store.clone(), Writer::new(store, retention)))
    }

    /// Queues entries, and never waits.
    pub fn record(&self, entries: Vec<Entry>) {
        self.enqueue(entries, None);
    }

    /// Queues entries with a note of how far their source has got. One transaction stores both, so
    /// a source that starts from its checkpoint neither repeats an entry nor skips one.
    pub fn record_up_to(&self, entries: Vec<Entry>, source: &str, checkpoint: &impl Serialize) {
        let checkpoint = serde_json::to_string(checkpoint).ok();
        self.enqueue(
            entries,
            checkpoint.map(|json| (source, CompressedJson::new(&json))),
        );
    }

    /// A source's last checkpoint, or the default if it has none that this release can read.
    /// `None` as long as the store has never opened. Never waits.
    pub fn checkpoint<T: DeserializeOwned + Default>(&self, source: &str) -> Option<T> {
        let json = self.state().queue.checkpoint(source)?;
        let read = json.and_then(|json| serde_json::from_str(&json.text()).ok());
        Some(read.unwrap_or_default())
    }

    /// One page of the timeline, and where the next one starts.
    pub async fn history(
        &self,
        query: &Query,
    ) -> Result<(Vec<Record>, Option<Cursor>), StoreError> {
        let page = self.database()?.history(query).await;
        page.inspect_err(|error| self.fail_if_damaged(error))
    }

    /// The time of the timeline's oldest entry.
    pub async fn oldest(&self, kinds: Kinds) -> Result<Option<Timestamp>, StoreError> {
        self.database()?.oldest(kinds).await
    }

    /// Stores a document. Once this succeeds, the document outlives a crash.
    pub async fn save(&self, key: &str, document: &impl Serialize) -> Result<(), StoreError> {
        if let Some((_, fault)) = &self.state().fault {
            return Err(fault.clone());
        }
        let json = serde_json::to_string(document).map_err(StoreError::document(key))?;
        let saved = self.database()?.save(key, json).await;
        saved.inspect_err(|error| self.fail(error.clone()))
    }

    /// `None` if nothing was ever saved under this key.
    pub async fn load<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        let json = self.database()?.load(key).await;
        let json = json.inspect_err(|error| self.fail_if_damaged(error))?;
        let document = json.map(|json| serde_json::from_str(&json));
        document.transpose().map_err(StoreError::document(key))
    }

    pub fn status(&self) -> StoreStatus {
        let state = self.state();
        let fault = state.fault.as_ref();
        StoreStatus {
            error: fault.map(|(_, error)| self.describe(error)),
            since: fault.map(|(since, _)| *since),
            faults: state.faults,
            queued: state.queue.len(),
            dropped: state.queue.dropped(),
        }
    }

    /// An error, with the store that it is about.
    pub fn describe(&self, error: &StoreError) -> String {
        format!("{}: {error}", self.0.location)
    }

    fn enqueue(&self, entries: Vec<Entry>, checkpoint: Option<(&str, CompressedJson)>) {
        let checkpoint = checkpoint.filter(|(source, json)| !self.state().queue.has(source, json));
        if entries.is_empty() && checkpoint.is_none() {
            return;
        }
        let rows = entries.iter().map(Record::of).collect();
        if self.state().queue.push(rows, checkpoint, Timestamp::now()) {
            tracing::error!("the store's queue is full, so history is being lost");
        }
        self.0.wake.notify_one();
    }

    async fn connect(&self) -> Result<Database, StoreError> {
        let database = Database::open(&self.0.location, &self.0.term).await?;
        let checkpoints = database.checkpoints().await?;
        let mut state = self.state();
        state.queue.connected(checkpoints);
        Ok(state.database.insert(database).clone())
    }

    fn database(&self) -> Result<Database, StoreError> {
        let state = self.state();
        let fault = || state.fault.as_ref().map(|(_, fault)| fault.clone());
        (state.database.clone()).ok_or_else(|| fault().unwrap_or(StoreError::Closed))
    }

    /// A slow or refused read says nothing of whether entries can be written.
    fn fail_if_damaged(&self, error: &StoreError) {
        if matches!(error, StoreError::Damaged(_)) {
            self.fail(error.clone());
        }
    }

    fn fail(&self, error: StoreError) {
        let mut state = self.state();
        let earlier = state.fault.take();
        if earlier.as_ref().is_none_or(|(_, last)| *last != error) {
            tracing::error!("history is not being stored: {}", self.describe(&error));
        }
        state.faults += u64::from(earlier.is_none());
        let since = earlier.map_or_else(Timestamp::now, |(since, _)| since);
        state.fault = Some((since, error));
        self.0.wake.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
