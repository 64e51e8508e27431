//! Batches an idle hub's wake-ups. A thousand clusters send 800 Lease renewals and Node status
//! updates a second, and waking a thread for each takes a third of that hub's CPU.
//!
//! A thread that has read a heartbeat and run out of work therefore pauses before it polls again.
//! That delays the next event or request by up to [`PAUSE`]. The round trips that follow a
//! [`note_request`] are not delayed, since no thread pauses until [`IDLE_AFTER`] has passed.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A longer pause saves CPU, but a hand edit must be reported within 50 ms.
const PAUSE: Duration = Duration::from_millis(40);
const IDLE_AFTER: Duration = Duration::from_millis(50);

thread_local! {
    static HAS_READ_HEARTBEAT: Cell<bool> = const { Cell::new(false) };
}

/// For a watch event that changed nothing that a reader sees.
pub fn note_heartbeat() {
    HAS_READ_HEARTBEAT.set(true);
}

/// For a request that we send or receive, if someone waits for its response.
pub fn note_request() {
    *last_request() = Some(Instant::now());
}

/// For [`tokio::runtime::Builder::on_thread_park`].
pub fn before_parking() {
    let since_request = last_request().map(|it| it.elapsed());
    std::thread::sleep(take_pause(since_request));
}

fn take_pause(since_request: Option<Duration>) -> Duration {
    let is_idle = since_request.is_none_or(|it| it >= IDLE_AFTER);
    match HAS_READ_HEARTBEAT.take() && is_idle {
        true => PAUSE,
        false => Duration::ZERO,
    }
}

fn last_request() -> MutexGuard<'static, Option<Instant>> {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    LAST.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_thread_that_read_heartbeats_pauses_and_only_once() {
        note_heartbeat();
        note_heartbeat();
        let other = std::thread::spawn(|| take_pause(None)).join().unwrap();
        let pauses = [other, take_pause(None), take_pause(None)];
        assert_eq!(pauses, [Duration::ZERO, PAUSE, Duration::ZERO]);
    }

    #[test]
    fn no_thread_pauses_soon_after_a_request() {
        let pauses = [IDLE_AFTER / 2, IDLE_AFTER].map(|since_request| {
            note_heartbeat();
            take_pause(Some(since_request))
        });
        assert_eq!(pauses, [Duration::ZERO, PAUSE]);
    }
}
