//! When a worker may start a pass. A commit or a timer starts one everywhere at once, and each
//! holds several copies of its cluster's objects.

use std::pin::pin;
use std::time::Duration;

use crate::io::limiter::{ConcurrencyLimiter, Place};

const LONGEST: Duration = Duration::from_millis(500);

pub static PASSES: PassQueue = PassQueue::new(64);

pub struct PassQueue {
    routine: ConcurrencyLimiter,
    urgent: ConcurrencyLimiter,
}

impl PassQueue {
    const fn new(places: usize) -> Self {
        Self {
            routine: ConcurrencyLimiter::new(places, LONGEST),
            urgent: ConcurrencyLimiter::new(places, LONGEST),
        }
    }

    /// Once a pass `becomes_urgent`, it waits only for other urgent ones.
    pub async fn place(&self, becomes_urgent: impl Future<Output = ()>) -> Place<'_> {
        let mut routine = pin!(self.routine.place());
        tokio::select! {
            biased;
            () = becomes_urgent => {}
            place = &mut routine => return place,
        }
        tokio::select! {
            biased;
            place = self.urgent.place() => place.urgent(),
            place = routine => place.urgent(),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn urgent_passes_overtake_routine_ones_and_are_bounded_too() {
        let (queue, start) = (PassQueue::new(1), Instant::now());
        let after = |millis| sleep(Duration::from_millis(millis));
        let started = async |urgent_after| {
            let place = queue.place(after(urgent_after)).await;
            let waited = start.elapsed().as_millis();
            place.run(after(100)).await;
            waited
        };
        let waits = join_all([9000, 9000, 9000, 10, 10].map(started)).await;
        assert_eq!(waits, [0, 100, 200, 10, 110]);
    }
}
