//! When a worker may start a pass. A commit or a timer starts one everywhere at once, and each
//! holds several copies of its cluster's objects.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Semaphore;

use crate::io::limiter::{ConcurrencyLimiter, Place};

const LONGEST: Duration = Duration::from_millis(500);
/// In a long queue, passes that the rollout awaits get this many places for each one that others get.
const AWAITED_WEIGHT: usize = 8;

pub static PASSES: PassQueue = PassQueue::new(64);

pub struct PassQueue {
    /// A pass queues for `routine` with a permit of `any` or, if the rollout awaits it, of `awaited`.
    /// A wave thus overtakes a whole fleet's previews, and the previews still get a share.
    awaited: Semaphore,
    any: Semaphore,
    routine: ConcurrencyLimiter,
    urgent: ConcurrencyLimiter,
}

impl PassQueue {
    const fn new(places: usize) -> Self {
        Self {
            awaited: Semaphore::const_new(places),
            any: Semaphore::const_new(places.div_ceil(AWAITED_WEIGHT)),
            routine: ConcurrencyLimiter::new(places, LONGEST),
            urgent: ConcurrencyLimiter::new(places, LONGEST),
        }
    }

    /// Once a pass `becomes_urgent`, it waits only for other urgent ones.
    pub async fn place(
        &self,
        becomes_awaited: impl Future<Output = ()>,
        becomes_urgent: impl Future<Output = ()>,
    ) -> Place<'_> {
        let mut routine = pin!(self.routine_place(becomes_awaited));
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

    async fn routine_place(&self, becomes_awaited: impl Future<Output = ()>) -> Place<'_> {
        let _permit = tokio::select! {
            biased;
            permit = becomes_awaited.then(|()| self.awaited.acquire()) => permit,
            permit = self.any.acquire() => permit,
        };
        self.routine.place().await
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    const NEVER: u64 = 900_000;

    /// When each pass starts, given when it becomes awaited and urgent. Each takes 100 ms.
    async fn starts(places: usize, passes: impl IntoIterator<Item = (u64, u64)>) -> Vec<u128> {
        let (queue, start) = (PassQueue::new(places), Instant::now());
        let after = |millis| sleep(Duration::from_millis(millis));
        let started = async |(awaited, urgent)| {
            let place = queue.place(after(awaited), after(urgent)).await;
            let waited = start.elapsed().as_millis();
            place.run(after(100)).await;
            waited
        };
        join_all(passes.into_iter().map(started)).await
    }

    #[tokio::test(start_paused = true)]
    async fn urgent_passes_overtake_routine_ones_and_are_bounded_too() {
        let passes = [NEVER, NEVER, NEVER, 10, 10].map(|urgent| (NEVER, urgent));
        assert_eq!(starts(1, passes).await, [0, 100, 200, 10, 110]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_awaited_pass_overtakes_those_that_queued_before_it() {
        let passes = [NEVER, NEVER, NEVER, NEVER, 10].map(|awaited| (awaited, NEVER));
        assert_eq!(starts(1, passes).await, [0, 100, 300, 400, 200]);
    }

    #[tokio::test(start_paused = true)]
    async fn other_passes_keep_a_share_while_awaited_ones_wait() {
        let (others, awaited) = (vec![(NEVER, NEVER); 100], vec![(10, NEVER); 400]);
        let starts = starts(8, [others, awaited].concat()).await;
        let count = |all: &[u128]| all.iter().filter(|it| (200..1100).contains(*it)).count();
        let (others, awaited) = (count(&starts[..100]), count(&starts[100..]));
        assert_eq!(others + awaited, 9 * 8, "every place is used");
        assert!(others.abs_diff(awaited / 8) <= 1, "{others}");
    }
}
