//! When a worker makes its passes.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::Worker;
use super::queue::PASSES;
use crate::engine::assign::Assignment;
use crate::engine::requeue::REASSESS;
use crate::io::kube::{Connection, UnpackCache, Watch, WatchSnapshot};
use crate::model::cluster::Knowledge;

/// One writes, and one reports.
const MAX_PASSES_IN_A_ROW: usize = 2;
/// The pass for new prices is delayed by the connection's age, up to this limit. An idle hub thus shows
/// its first prices promptly. On a busy hub, another pass often picks them up during the delay.
const MAX_PRICE_PASS_DELAY: Duration = Duration::from_secs(5);

/// Whether a pass overtakes the routine ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Urgency {
    Now,
    /// A gate needs a new observation by then: a soak must not end on an old one.
    At(Instant),
    Routine,
}

impl Urgency {
    /// The urgency of the next pass, which is due after `rest`.
    fn after(self, rest: Duration, is_at_gate: bool, now: Instant) -> Self {
        match (rest.is_zero(), is_at_gate) {
            (true, _) if self == Self::Now => Self::Now,
            (false, true) => Self::At(now + rest),
            _ => Self::Routine,
        }
    }

    /// Resolves once the pass is urgent. A change in the cluster, a freeze or a rollback makes it so.
    async fn until_urgent(self, watch: &Watch, mut assignments: watch::Receiver<Arc<Assignment>>) {
        let due = match self {
            Self::Now => return,
            Self::At(time) => Some(time),
            Self::Routine => None,
        };
        tokio::select! {
            () = watch.changed() => {}
            _ = assignments.wait_for(|it| it.order.freezes_or_rolls_back()) => {}
            Some(()) = OptionFuture::from(due.map(sleep_until)) => {}
        }
    }
}

impl Worker {
    pub async fn run(&mut self, mut connections: watch::Receiver<Knowledge<Connection>>) {
        let stop = self.stop.clone();
        while !stop.is_cancelled() {
            let connection = connections.borrow_and_update().clone();
            self.connection = connection.as_ref().ok().cloned();
            let watched = connection.map(|it| (it.watch(stop.clone()), it));
            self.pod_watcher.disconnect();
            let (mut urgency, started) = (Urgency::Now, Instant::now());
            loop {
                let rest = match &watched {
                    Ok((watch, connection)) => {
                        let queued = self.queue_pass(connection, watch, &mut urgency);
                        // Boxed, or the task would keep room for the queue while it rests.
                        let Some(rest) = Box::pin(queued).await else {
                            return;
                        };
                        rest
                    }
                    Err(unknown) => {
                        let assignment = self.assignments.borrow_and_update().clone();
                        let picture = WatchSnapshot::of_nothing(unknown.clone());
                        self.show(&assignment, &picture, None, Vec::new());
                        REASSESS
                    }
                };
                let watch = watched.as_ref().ok().map(|(watch, _)| watch);
                let news = OptionFuture::from(watch.map(Watch::changed));
                let prices = OptionFuture::from(watch.map(async |it| {
                    it.prices_changed().await;
                    sleep(started.elapsed().min(MAX_PRICE_PASS_DELAY)).await;
                }));
                tokio::select! {
                    biased;
                    () = stop.cancelled() => break,
                    Ok(()) = connections.changed() => break,
                    Some(()) = news => urgency = Urgency::Now,
                    Ok(()) = self.assignments.changed() => {}
                    Some(()) = prices => {}
                    () = std::future::ready(()), if rest.is_zero() => {}
                    () = sleep(rest) => {}
                }
            }
        }
    }

    /// Gives the longest time until the next pass. `None` if the worker is stopped while it waits.
    async fn queue_pass(
        &mut self,
        connection: &Connection,
        watch: &Watch,
        urgency: &mut Urgency,
    ) -> Option<Duration> {
        let place = {
            let mut assignments = self.assignments.clone();
            let awaited = pin!(assignments.wait_for(|it| it.order.wants_detail).map(drop));
            let urgent = pin!(urgency.until_urgent(watch, self.assignments.clone()));
            tokio::select! {
                biased;
                () = self.stop.cancelled() => return None,
                place = PASSES.place(awaited, urgent) => place,
            }
        };
        // Boxed, or a queued pass would take the room of a whole delivery.
        let rest = place.run(self.passes(connection, watch).boxed()).await;
        let is_at_gate = self.assignments.borrow().order.is_at_gate;
        *urgency = urgency.after(rest, is_at_gate, Instant::now());
        if rest.is_zero() {
            // The next pass reads all that has changed. Our own write's event must not make it urgent.
            watch.mark_seen();
        }
        Some(rest)
    }

    /// A gate or a `sync` waits for the pass after a write, and keeps the write's reply until then,
    /// so that pass follows at once. Otherwise it queues, and lets other clusters' writes go first.
    async fn passes(&mut self, connection: &Connection, watch: &Watch) -> Duration {
        let mut unpacked = UnpackCache::default();
        for _ in 0..MAX_PASSES_IN_A_ROW {
            let rest = self.pass(connection, watch, &mut unpacked).await;
            let assignment = self.assignments.borrow();
            let is_awaited = assignment.order.is_at_gate || assignment.grant.is_some();
            if !rest.is_zero() || !is_awaited || self.stop.is_cancelled() {
                return rest;
            }
        }
        Duration::ZERO
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_makes_a_pass_urgent_once_its_observation_is_due() {
        let (now, rest) = (Instant::now(), Duration::from_secs(2));
        let after = |is_at_gate| Urgency::Now.after(rest, is_at_gate, now);
        assert_eq!(after(true), Urgency::At(now + rest));
        assert_eq!(after(false), Urgency::Routine);
    }

    #[test]
    fn the_pass_after_a_write_is_as_urgent_as_the_write() {
        for urgency in [Urgency::Now, Urgency::Routine] {
            assert_eq!(
                urgency.after(Duration::ZERO, false, Instant::now()),
                urgency
            );
        }
    }
}
