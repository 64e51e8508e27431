//! Keeps the rollout's state in the store, and gets what happened into the history.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::decide::rollout::{RolloutEvent, State};
use crate::decide::timeline;
use crate::io::store::{Store, StoreError};

const KEY: &str = "rollout";
/// Far longer than an entry waits in the store's queue.
const OUTBOX: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Document {
    state: State,
    /// Counts the saves.
    serial: u64,
    /// Saved with the state that they led to, so that a crash loses no entry.
    outbox: Vec<(u64, Timestamp, RolloutEvent)>,
}

pub struct Ledger {
    store: Store,
    saved: Document,
}

impl Ledger {
    pub fn new(store: Store) -> Self {
        let saved = Document::default();
        Self { store, saved }
    }

    pub async fn load(&mut self) -> Result<State, StoreError> {
        self.saved = self.store.load(KEY).await?.unwrap_or_default();
        self.record(self.store.checkpoint(KEY).unwrap_or_default());
        Ok(self.saved.state.clone())
    }

    /// The newest commit that any replica has acted on.
    pub async fn newest_commit(store: &Store) -> Option<String> {
        let stored: Document = store.load(KEY).await.ok()??;
        Some(stored.state.newest_revision()?.id.clone())
    }

    pub fn has(&self, state: &State) -> bool {
        self.saved.state == *state
    }

    pub async fn save(
        &mut self,
        state: &State,
        happenings: &[RolloutEvent],
    ) -> Result<(), StoreError> {
        let (now, serial) = (Timestamp::now(), self.saved.serial + 1);
        let earlier = self.saved.outbox.iter();
        let earlier = earlier.filter(|(_, time, _)| now.duration_since(*time) < OUTBOX);
        let new = happenings
            .iter()
            .map(|happening| (serial, now, happening.clone()));
        let document = Document {
            state: state.clone(),
            serial,
            outbox: earlier.cloned().chain(new).collect(),
        };
        self.store.save(KEY, &document).await?;
        self.saved = document;
        self.record(serial - 1);
        Ok(())
    }

    /// For what was done though it could not be saved.
    pub fn record_unsaved(&self, happenings: &[RolloutEvent]) {
        let entry = |happening| timeline::rollout(happening, Timestamp::now());
        self.store.record(happenings.iter().map(entry).collect());
    }

    fn record(&self, after: u64) {
        let due = self
            .saved
            .outbox
            .iter()
            .filter(|(serial, ..)| *serial > after);
        let entries: Vec<_> = due
            .map(|(_, time, happening)| timeline::rollout(happening, *time))
            .collect();
        if !entries.is_empty() {
            self.store.record_up_to(entries, KEY, &self.saved.serial);
        }
    }

    pub fn describe(&self, error: &StoreError) -> String {
        self.store.describe(error)
    }
}
