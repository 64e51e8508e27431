//! Bounds how many clusters do a costly thing at once, without letting a slow one hold up the rest.

use std::future::pending;
use std::pin::pin;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

pub struct ConcurrencyLimiter {
    places: Semaphore,
    /// One piece of work starts for each core, and then the runtime serves all else that is ready.
    /// Its queue thus stays short, and a request or a watch event never waits behind a whole fleet.
    starting: LazyLock<Semaphore>,
    longest: Duration,
}

impl ConcurrencyLimiter {
    pub const fn new(places: usize, longest: Duration) -> Self {
        Self {
            places: Semaphore::const_new(places),
            starting: LazyLock::new(|| {
                Semaphore::new(available_parallelism().map_or(1, usize::from))
            }),
            longest,
        }
    }

    /// Waits for a place. Work that outlasts its turn gives the place up, and goes on.
    pub async fn take<T>(&self, work: impl Future<Output = T>) -> T {
        self.take_unless(pending(), work).await
    }

    /// The same, but the work leaves the queue and starts as soon as it is `urgent`.
    pub async fn take_unless<T>(
        &self,
        urgent: impl Future<Output = ()>,
        work: impl Future<Output = T>,
    ) -> T {
        let place = tokio::select! {
            biased;
            () = urgent => None,
            place = self.place() => place,
        };
        let mut work = pin!(work);
        if let Ok(done) = timeout(self.longest, &mut work).await {
            return done;
        }
        drop(place);
        work.await
    }

    async fn place(&self) -> Option<SemaphorePermit<'_>> {
        let place = self.places.acquire().await.ok();
        let _starting = self.starting.acquire().await;
        tokio::task::yield_now().await;
        place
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

    #[tokio::test(start_paused = true)]
    async fn urgent_work_leaves_the_queue() {
        let (turns, start) = (
            ConcurrencyLimiter::new(1, Duration::from_secs(60)),
            Instant::now(),
        );
        let after = |seconds| sleep(Duration::from_secs(seconds));
        let urgent = turns.take_unless(after(2), async { start.elapsed().as_secs() });
        assert_eq!(tokio::join!(turns.take(after(30)), urgent).1, 2);
    }
}
