//! Keeps the server up to date with the latest statuses, one post at a time.

use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::sync::watch;

use super::posted::{PostedStatuses, sendable};
use super::{CommitStatus, GitHost};
use crate::io::store::Store;
use crate::model::humanize::name_of;

const CHECKPOINT: &str = "commit-statuses";

pub struct Reporter {
    forge: GitHost,
    store: Store,
    posted: PostedStatuses,
    error: watch::Sender<Option<String>>,
}

impl Reporter {
    /// With a store that cannot be read, each status is told once more.
    pub fn new(forge: GitHost, store: Store) -> Self {
        Self {
            posted: PostedStatuses::resume(store.checkpoint(CHECKPOINT), forge.fingerprint()),
            forge,
            store,
            error: watch::Sender::new(None),
        }
    }

    /// Why statuses are not arriving, for as long as they are not.
    pub fn error(&self) -> watch::Receiver<Option<String>> {
        self.error.subscribe()
    }

    /// Each update is the whole truth about the recent commits, so any that a slow server makes us
    /// miss is no loss. Ends once the sender has gone and nothing is due at once.
    pub async fn run(mut self, mut updates: watch::Receiver<Vec<CommitStatus>>) {
        loop {
            let truth = sendable(&updates.borrow_and_update());
            self.posted.tidy(&truth);
            self.show_error();
            let now = Timestamp::now();
            let wait = match self.posted.next(&truth) {
                Some((status, due)) if due <= now => {
                    self.send(status).await;
                    continue;
                }
                later => later.map(|(_, due)| due.duration_since(now).unsigned_abs()),
            };
            tokio::select! {
                Some(()) = OptionFuture::from(wait.map(tokio::time::sleep)) => {}
                changed = updates.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn send(&mut self, status: &CommitStatus) {
        match self.forge.post(status).await {
            Ok(()) => {
                let state = name_of(status.state);
                tracing::debug!(commit = status.commit, state, "commit status sent");
                self.posted.sent(status, Timestamp::now());
            }
            Err(error) => self.posted.failed(status, &error, Timestamp::now()),
        }
        (self.store).record_up_to(Vec::new(), CHECKPOINT, &self.posted);
    }

    fn show_error(&self) {
        let error = self.posted.error();
        if self.error.borrow().as_deref() == error {
            return;
        }
        if let Some(error) = error {
            tracing::error!("cannot set commit statuses, and will keep trying: {error}");
        }
        self.error.send_replace(error.map(Into::into));
    }
}
