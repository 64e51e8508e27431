//! The right to write, which a hub can lose to another.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

/// Asked just before each write. It closes by the clock as well as on being told, so a process
/// that wakes from a freeze finds it closed before it has heard any news. It never opens again.
#[derive(Clone, Debug, Default)]
pub struct Fence {
    /// By both clocks: the first stands still while a machine is suspended, and the second can be set back.
    until: Arc<Mutex<Option<(Instant, SystemTime)>>>,
    reason: watch::Sender<Option<String>>,
}

/// A moment, by both clocks.
pub fn now() -> (Instant, SystemTime) {
    (Instant::now(), SystemTime::now())
}

impl Fence {
    /// Keeps it open for `length` from `since`, and no longer.
    pub fn extend(&self, since: (Instant, SystemTime), length: Duration) {
        if self.is_open() {
            *self.until.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((since.0 + length, since.1 + length));
        }
    }

    pub fn is_open(&self) -> bool {
        let (now, until) = (
            now(),
            *self.until.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if until.is_some_and(|until| now.0 >= until.0 || now.1 >= until.1) {
            self.close("its Lease was not renewed in time");
        }
        self.reason.borrow().is_none()
    }

    /// The first reason stands.
    pub fn close(&self, reason: &str) {
        self.reason
            .send_modify(|known| *known = known.take().or_else(|| Some(reason.into())));
    }

    /// Gives the reason.
    pub async fn closed(&self) -> String {
        let mut reason = self.reason.subscribe();
        let closed = reason.wait_for(Option::is_some).await;
        closed
            .ok()
            .and_then(|reason| reason.clone())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_closes_by_either_clock_and_a_late_renewal_does_not_open_it() {
        let (hour, (instant, time)) = (Duration::from_hours(1), now());
        for since in [(instant, time + hour), (instant + hour, time)] {
            let fence = Fence::default();
            fence.extend(now(), hour);
            assert!(fence.is_open());
            fence.extend(since, Duration::ZERO);
            fence.extend(now(), hour);
            assert!(!fence.is_open());
        }
    }
}
