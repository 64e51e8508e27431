//! What waits to be written. Nothing leaves until the database has it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use super::checkpoint::CompressedJson;
use crate::decide::timeline::{Event, Record};

/// Some tens of megabytes at most.
pub const CAPACITY: usize = 20_000;

#[derive(Debug, Default)]
pub struct Queue {
    records: VecDeque<Arc<Record>>,
    last_id: i64,
    /// The newest of every source, stored or not.
    checkpoints: BTreeMap<String, CompressedJson>,
    unsaved: BTreeSet<String>,
    /// Whether `checkpoints` has those of earlier runs.
    recalled: bool,
    dropped: u64,
    /// When drops began that the timeline does not yet tell of, and how many there are.
    gap: Option<(Timestamp, u64)>,
}

/// What one transaction writes.
#[derive(Debug)]
pub struct Batch {
    pub records: Vec<Arc<Record>>,
    pub checkpoints: Vec<(String, CompressedJson)>,
}

impl Queue {
    /// Says whether this is where entries begin to be lost.
    pub fn push(
        &mut self,
        records: Vec<Record>,
        checkpoint: Option<(&str, CompressedJson)>,
        now: Timestamp,
    ) -> bool {
        let was_whole = self.gap.is_none();
        for mut record in records {
            if self.records.len() < CAPACITY {
                // From the clock, so that ids are unique across runs without asking the database.
                self.last_id = now.as_microsecond().max(self.last_id + 1);
                record.id = self.last_id;
                self.records.push_back(Arc::new(record));
            } else {
                self.dropped += 1;
                self.gap.get_or_insert((now, 0)).1 += 1;
            }
        }
        if let Some((source, json)) = checkpoint {
            self.checkpoints.insert(source.into(), json);
            self.unsaved.insert(source.into());
        }
        was_whole && self.gap.is_some()
    }

    pub fn has(&self, source: &str, json: &CompressedJson) -> bool {
        self.checkpoints.get(source) == Some(json)
    }

    /// The outer `None` is for not knowing yet.
    pub fn checkpoint(&self, source: &str) -> Option<Option<CompressedJson>> {
        self.recalled.then(|| self.checkpoints.get(source).cloned())
    }

    /// Takes in a database's checkpoints. Ours are newer, and it may be a new database that lacks them.
    pub fn connected(&mut self, stored: Vec<(String, String)>) {
        self.unsaved = self.checkpoints.keys().cloned().collect();
        for (source, json) in stored {
            self.checkpoints
                .entry(source)
                .or_insert_with(|| CompressedJson::new(&json));
        }
        self.recalled = true;
    }

    /// Everything: a checkpoint must not be stored ahead of its entries.
    pub fn batch(&self) -> Batch {
        let newest =
            |source: &String| Some((source.clone(), self.checkpoints.get(source)?.clone()));
        Batch {
            records: self.records.iter().cloned().collect(),
            checkpoints: self.unsaved.iter().filter_map(newest).collect(),
        }
    }

    pub fn written(&mut self, batch: &Batch, now: Timestamp) {
        self.records.drain(..batch.records.len());
        for (source, json) in &batch.checkpoints {
            if self.checkpoints.get(source) == Some(json) {
                self.unsaved.remove(source);
            }
        }
        let has_room = self.records.len() < CAPACITY;
        if let Some((since, entries)) = self.gap.take_if(|_| has_room) {
            let gap = Event::EntriesLost { entries, since }.at(now);
            self.push(vec![Record::of(&gap)], None, now);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.records.is_empty() && self.unsaved.is_empty()
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }
}
