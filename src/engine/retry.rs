//! When to render again what failed for a reason outside the repository, such as a missing Helm.

use std::time::{Duration, Instant};

use crate::model::backoff::Backoff;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(120));

#[derive(Default)]
pub struct RenderRetry {
    failures: u32,
    due: Option<Instant>,
}

impl RenderRetry {
    /// Sets a time if one is needed and none is set, each further off than the last.
    pub fn plan(&mut self, is_needed: bool) {
        if !is_needed {
            *self = Self::default();
        } else if self.due.is_none() {
            self.failures += 1;
            self.due = Some(Instant::now() + BACKOFF.delay(self.failures));
        }
    }

    pub fn time_left(&self) -> Duration {
        let left = |due: Instant| due.saturating_duration_since(Instant::now());
        self.due.map_or(Duration::MAX, left)
    }

    /// True once for each time that was set.
    pub fn take(&mut self) -> bool {
        self.due.take_if(|due| *due <= Instant::now()).is_some()
    }
}
