//! Runs all the watches of a cluster in one task. With a task each, two events that arrive together
//! wake a second thread, which costs more than handling them.

use futures::channel::mpsc::{self, UnboundedSender};
use futures::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures::{FutureExt, StreamExt};
use tracing::Instrument;

/// The task ends when this has been dropped and its last future has ended.
pub struct SharedTask(UnboundedSender<Abortable<BoxFuture<'static, ()>>>);

/// Cancels its future when dropped.
pub struct AbortOnDrop(AbortHandle);

impl SharedTask {
    /// It logs in the caller's span.
    pub fn spawn() -> Self {
        let (sender, futures) = mpsc::unbounded::<Abortable<_>>();
        let all = futures.for_each_concurrent(None, |future| FutureExt::map(future, drop));
        tokio::spawn(all.in_current_span());
        Self(sender)
    }

    /// The future must not panic, or the others end with it.
    pub fn run(&self, future: impl Future<Output = ()> + Send + 'static) -> AbortOnDrop {
        let (future, handle) = abortable(future.boxed());
        // This fails only while the runtime shuts down.
        self.0.unbounded_send(future).ok();
        AbortOnDrop(handle)
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn the_task_ends_with_its_last_handle_despite_a_reference_cycle() {
        let tasks = || {
            tokio::runtime::Handle::current()
                .metrics()
                .num_alive_tasks()
        };
        let task = std::sync::Arc::new(SharedTask::spawn());
        let own = std::sync::Arc::clone(&task);
        let running = task.run(async move {
            let _own = own;
            std::future::pending().await
        });
        drop(task);
        tokio::task::yield_now().await;
        assert_eq!(tasks(), 1);
        drop(running);
        tokio::task::yield_now().await;
        assert_eq!(tasks(), 0);
    }

    #[tokio::test]
    async fn dropping_a_handle_cancels_only_its_own_future() {
        let task = SharedTask::spawn();
        let echo = || {
            let ((ask, asked), (answer, answered)) = (oneshot::channel(), oneshot::channel());
            let running = task.run(async { answer.send(asked.await).unwrap() });
            (running, ask, answered)
        };
        let (first, _ask, cancelled) = echo();
        let (_second, ask, answered) = echo();
        drop(first);
        assert!(cancelled.await.is_err());
        ask.send(7).unwrap();
        assert_eq!(answered.await, Ok(Ok(7)));
    }
}
