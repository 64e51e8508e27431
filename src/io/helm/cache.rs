//! Outcomes by the digest of their job, up to a size.

use std::collections::{BTreeMap, HashMap};

use crate::repo::render::chart::{Digest, Failure, Outcome};

/// What an entry takes besides its text.
const OVERHEAD: usize = 256;

/// Forgets first what has gone unused for longest.
pub struct Cache {
    limit: usize,
    size: usize,
    clock: u64,
    entries: HashMap<Digest, (u64, Outcome)>,
    by_last_use: BTreeMap<u64, Digest>,
}

impl Cache {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            size: 0,
            clock: 0,
            entries: HashMap::new(),
            by_last_use: BTreeMap::new(),
        }
    }

    pub fn get(&mut self, digest: &Digest) -> Option<Outcome> {
        let outcome = self.remove(digest)?;
        self.put(*digest, &outcome);
        Some(outcome)
    }

    /// Keeps only verdicts: a failure that may pass is worth another try.
    pub fn put(&mut self, digest: Digest, outcome: &Outcome) {
        if matches!(outcome, Err(Failure::Unavailable(_))) {
            return;
        }
        self.remove(&digest);
        self.clock += 1;
        self.size += size(outcome);
        self.entries.insert(digest, (self.clock, outcome.clone()));
        self.by_last_use.insert(self.clock, digest);
        while self.size > self.limit
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, digest: &Digest) -> Option<Outcome> {
        let (used, outcome) = self.entries.remove(digest)?;
        self.by_last_use.remove(&used);
        self.size -= size(&outcome);
        Some(outcome)
    }
}

pub fn size(outcome: &Outcome) -> usize {
    let text = match outcome {
        Ok([first, second]) if first == second => first.len(),
        Ok([first, second]) => first.len() + second.len(),
        Err(Failure::Refused(text) | Failure::Unavailable(text)) => text.len(),
    };
    OVERHEAD + text
}
