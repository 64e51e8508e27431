//! A bound on the memory that one revision takes, once it is parsed and rendered.
//!
//! Limits on text do not give one: two bytes of YAML can make a value that takes 140.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Diagnostic;

const MIN_LIMIT: usize = 128 << 20;
const LIMIT_PER_CLUSTER: usize = 512 << 10;

/// Counts the bytes that are in use. A value counts against the budget of its file, from when it is
/// made until it is dropped. Clones share the count.
#[derive(Clone, Default)]
pub struct Budget(Arc<Counts>);

#[derive(Default)]
struct Counts {
    used: AtomicUsize,
    clusters: AtomicUsize,
}

/// Bytes that count against a budget until this is dropped.
pub struct Reservation {
    pub(super) budget: Budget,
    bytes: usize,
}

impl Budget {
    /// A large fleet gets a higher limit, since each cluster has objects of its own.
    pub fn set_clusters(&self, clusters: usize) {
        self.0.clusters.store(clusters, Relaxed);
    }

    pub fn check(&self) -> Result<(), Diagnostic> {
        let limit = MIN_LIMIT.max(self.0.clusters.load(Relaxed) * LIMIT_PER_CLUSTER);
        if self.0.used.load(Relaxed) <= limit {
            return Ok(());
        }
        let message = format!(
            "rendering this revision takes more memory than the limit of {} MiB",
            limit >> 20
        );
        let help = "point the policies at fewer or smaller files, without those of other kinds";
        Err(Diagnostic::new(message).with_help(help))
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Diagnostic> {
        let reservation = self.reserve_unchecked(bytes);
        self.check().map(|()| reservation)
    }

    pub(super) fn reserve_unchecked(&self, bytes: usize) -> Reservation {
        self.add(bytes);
        let budget = self.clone();
        Reservation { budget, bytes }
    }

    pub(super) fn add(&self, bytes: usize) {
        self.0.used.fetch_add(bytes, Relaxed);
    }

    pub(super) fn release(&self, bytes: usize) {
        self.0.used.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.release(self.bytes);
    }
}
