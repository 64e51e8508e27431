//! How long to wait after a failure.

use std::time::Duration;

use crate::model::backoff::Backoff;
use crate::model::cluster::ClusterError;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
/// A server cannot send us away for longer than this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

/// Doubles with each failure in a row. `jitter`, from 0 to 1, spreads out a fleet that failed
/// together.
pub fn pause(failures: u32, error: &ClusterError, jitter: f64) -> Duration {
    let half = BACKOFF.delay(failures.max(1)) / 2;
    let asked = error.retry_after().unwrap_or_default();
    half.max(asked.min(MAX_RETRY_AFTER)) + half.mul_f64(jitter)
}
