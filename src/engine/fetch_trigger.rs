//! Wakes the thread that follows Git.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

/// Wakes the Git poller. Any number of triggers before it wakes are one.
#[derive(Clone, Debug)]
pub struct FetchTrigger {
    wake: SyncSender<()>,
    fetch: Arc<AtomicBool>,
}

impl FetchTrigger {
    /// Asks for a fetch.
    pub fn give(&self) {
        self.fetch.store(true, Ordering::Release);
        self.wake();
    }

    pub(super) fn wake(&self) {
        // A full queue means that it is about to wake already.
        let _ = self.wake.try_send(());
    }
}

/// The poller's end of a [`FetchTrigger`].
pub struct Triggers(FetchTrigger, Receiver<()>);

impl Triggers {
    pub fn new() -> Self {
        let (wake, woken) = sync_channel(1);
        Self(
            FetchTrigger {
                wake,
                fetch: Arc::default(),
            },
            woken,
        )
    }

    pub fn sender(&self) -> FetchTrigger {
        self.0.clone()
    }

    /// Sleeps until woken, and says whether a fetch was asked for.
    pub fn wait(&self, longest: Duration) -> bool {
        self.1.recv_timeout(longest).ok();
        self.take()
    }

    /// Whether a fetch was asked for since the last call.
    pub fn take(&self) -> bool {
        self.0.fetch.swap(false, Ordering::Acquire)
    }
}
