//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Only a failing test waits this long, so it is set for a crowded machine.
pub(crate) const DEADLINE: Duration = Duration::from_secs(120);

/// Asks `probe` until it gives a value. `what` completes the sentence "waiting for ...".
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> Result<T> {
    try_wait_for(what, || Ok(probe()))
}

/// Like [`wait_for`], but gives up at the probe's first error.
pub fn try_wait_for<T>(what: &str, probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    poll(what, DEADLINE, Duration::from_millis(100), probe)
}

/// Like [`try_wait_for`], for what the real controller does. Its own timers run for minutes.
pub fn wait_minutes_for<T>(what: &str, probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    poll(what, 5 * DEADLINE, Duration::from_millis(500), probe)
}

fn poll<T>(
    what: &str,
    deadline: Duration,
    longest_pause: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(5);
    loop {
        if let Some(value) = probe().with_context(|| format!("while waiting for {what}"))? {
            return Ok(value);
        }
        ensure!(
            start.elapsed() < deadline,
            "gave up waiting for {what} after {deadline:?}"
        );
        sleep(pause);
        pause = (pause * 2).min(longest_pause);
    }
}
