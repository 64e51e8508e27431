//! Bounds how many clusters do a costly thing at once, without letting a slow one hold up the rest.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::available_parallelism;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

pub struct ConcurrencyLimiter {
    places: Semaphore,
    /// Starts or resumes one task for each core in each round of the scheduler. The run queue thus stays short,
    /// and a request or a watch event never waits behind a whole fleet.
    per_core: LazyLock<Semaphore>,
    /// Limits the new tasks queued on `per_core`, so that running ones finish and free memory first.
    starting: LazyLock<Semaphore>,
    longest: Duration,
}

impl ConcurrencyLimiter {
    pub const fn new(places: usize, longest: Duration) -> Self {
        Self {
            places: Semaphore::const_new(places),
            per_core: LazyLock::new(one_for_each_core),
            starting: LazyLock::new(one_for_each_core),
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
        let _starting = self.starting.acquire().await;
        self.wait_for_core().await;
        Place {
            permit,
            limiter: self,
            is_urgent: false,
        }
    }

    async fn wait_for_core(&self) {
        let _core = self.per_core.acquire().await;
        tokio::task::yield_now().await;
    }
}

fn one_for_each_core() -> Semaphore {
    Semaphore::new(available_parallelism().map_or(1, usize::from))
}

pub struct Place<'a> {
    permit: Option<SemaphorePermit<'a>>,
    limiter: &'a ConcurrencyLimiter,
    is_urgent: bool,
}

impl Place<'_> {
    /// Its work resumes without waiting for a core.
    pub fn urgent(self) -> Self {
        Self {
            is_urgent: true,
            ..self
        }
    }

    /// Work that has waited too long for I/O gives the place up, and goes on. Waiting for a core
    /// does not count, or a busy process would take on ever more.
    pub async fn run<T>(mut self, work: impl Future<Output = T>) -> T {
        let (mut work, mut left) = (pin!(work), self.limiter.longest);
        let wakeup = Arc::new(Wakeup(Notify::new()));
        let waker = Waker::from(Arc::clone(&wakeup));
        loop {
            if let Poll::Ready(done) = work.as_mut().poll(&mut Context::from_waker(&waker)) {
                return done;
            }
            let since = Instant::now();
            let is_woken = timeout(left, wakeup.0.notified()).await.is_ok();
            left = left.saturating_sub(since.elapsed());
            self.permit.take_if(|_| left.is_zero());
            if !is_woken {
                wakeup.0.notified().await;
            }
            if !self.is_urgent {
                self.limiter.wait_for_core().await;
            }
        }
    }
}

/// A waker for the work alone. With its task's waker, the wait for a core would wake it too.
struct Wakeup(Notify);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::sleep;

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
    async fn work_that_can_go_on_does_so_before_more_starts() {
        let cores = one_for_each_core().available_permits();
        let turns = ConcurrencyLimiter::new(50 * cores, Duration::from_secs(5));
        let (running, peak) = (Cell::new(0), Cell::new(0));
        let work = |_| {
            turns.take(async {
                running.update(|it| it + 1);
                peak.update(|it| it.max(running.get()));
                for _ in 0..3 {
                    tokio::task::yield_now().await;
                }
                running.update(|it| it - 1);
            })
        };
        futures::future::join_all((0..50 * cores).map(work)).await;
        assert!(peak.get() <= 10 * cores, "{peak:?}");
    }
}
