//! Bounds how many clusters do a costly thing at once, without letting a slow one hold up the rest.

use std::pin::pin;
use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

pub struct ConcurrencyLimiter {
    places: Semaphore,
    /// Starts one task for each core in each round of the scheduler. The run queue thus stays short,
    /// and a request or a watch event never waits behind a whole fleet.
    per_core: LazyLock<Semaphore>,
    longest: Duration,
}

impl ConcurrencyLimiter {
    pub const fn new(places: usize, longest: Duration) -> Self {
        Self {
            places: Semaphore::const_new(places),
            per_core: LazyLock::new(|| {
                Semaphore::new(available_parallelism().map_or(1, usize::from))
            }),
            longest,
        }
    }

    /// Waits for a place, and does the work in it.
    pub async fn take<T>(&self, work: impl Future<Output = T>) -> T {
        self.place().await.run(work).await
    }

    /// Cancel-safe.
    pub async fn place(&self) -> Place<'_> {
        let permit = self.places.acquire().await.ok();
        let _core = self.per_core.acquire().await;
        tokio::task::yield_now().await;
        Place {
            _permit: permit,
            longest: self.longest,
        }
    }
}

pub struct Place<'a> {
    _permit: Option<SemaphorePermit<'a>>,
    longest: Duration,
}

impl Place<'_> {
    /// Work that takes too long gives the place up, and goes on.
    pub async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if let Ok(done) = timeout(self.longest, &mut work).await {
            return done;
        }
        drop(self);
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
