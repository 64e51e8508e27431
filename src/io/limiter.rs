//! Bounds how many clusters do a costly thing at once, without letting a slow one hold up the rest.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

pub struct ConcurrencyLimiter {
    places: Semaphore,
    longest: Duration,
}

impl ConcurrencyLimiter {
    pub const fn new(places: usize, longest: Duration) -> Self {
        Self {
            places: Semaphore::const_new(places),
            longest,
        }
    }

    /// Waits for a place. Work that outlasts its turn gives the place up, and goes on.
    pub async fn take<T>(&self, work: impl Future<Output = T>) -> T {
        let (place, mut work) = (self.places.acquire().await, pin!(work));
        if let Ok(done) = timeout(self.longest, &mut work).await {
            return done;
        }
        drop(place);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn quick_work_frees_its_place_at_once_and_slow_work_after_its_turn() {
        let (turns, start) = (
            ConcurrencyLimiter::new(1, Duration::from_secs(5)),
            Instant::now(),
        );
        let work = |seconds| {
            turns.take(async move {
                sleep(Duration::from_secs(seconds)).await;
                start.elapsed().as_secs()
            })
        };
        assert_eq!(
            futures::future::join_all([1, 60, 1].map(work)).await,
            [1, 61, 7]
        );
    }
}
