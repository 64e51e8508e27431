//! Keeps one collection current: carries out what the [`Machine`] decides.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http::StatusCode;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Signals;
use super::events::Event;
use super::machine::{Call, Machine, Outcome, PROVEN_AFTER, Verdict};
use super::store::{Store, Update};
use super::task::AbortOnDrop;
use crate::io::batching;
use crate::io::kube::collection::Collection;
use crate::io::kube::reduced::Reduced;
use crate::io::kube::{Connection, lock};
use crate::model::cluster::{ClusterError, UnknownKind};

/// Seconds. Random, so that a fleet's watches do not all end together.
const WATCH_LENGTH: std::ops::Range<u64> = 240..480;
const YIELD_EVERY_EVENTS: u32 = 64;

/// What one part does besides keeping its objects.
#[derive(Default)]
pub struct WatchOptions {
    /// How many deleted objects wait to be taken.
    pub max_deleted: usize,
    /// For a CRD: told when it changes.
    pub defines: Option<Arc<Notify>>,
    /// For its objects: tells of that.
    pub defined_by: Arc<Notify>,
}

/// A collection that is being followed, until this is dropped.
pub struct Part<T> {
    store: Arc<Mutex<Store<T>>>,
    _abort: AbortOnDrop,
}

impl<T: Reduced> Part<T> {
    pub(super) fn start(
        connection: &Connection,
        signals: &Arc<Signals>,
        collection: Collection,
        duties: WatchOptions,
    ) -> Self {
        let store = Arc::new(Mutex::new(Store::new(
            &collection.resource,
            duties.max_deleted,
        )));
        let mut follower = WatchLoop {
            connection: connection.clone(),
            signals: signals.clone(),
            store: store.clone(),
            collection,
            duties,
            bytes_left: 0,
            version: String::new(),
        };
        // An `async fn` has room for each argument twice, and a fleet has 140,000 watches.
        let follow = async move {
            // A panic must neither end the task's other watches nor leave this one looking current.
            AssertUnwindSafe(follower.run()).catch_unwind().await.ok();
            let resource = follower.collection.resource.as_str();
            follower.fail(ClusterError::malformed(resource, "its watch panicked"));
        };
        Self {
            store,
            _abort: signals.task.run(follow),
        }
    }

    pub fn store(&self) -> MutexGuard<'_, Store<T>> {
        lock(&self.store)
    }
}

struct WatchLoop<T> {
    connection: Connection,
    signals: Arc<Signals>,
    store: Arc<Mutex<Store<T>>>,
    collection: Collection,
    duties: WatchOptions,
    /// The store has everything up to here.
    version: String,
    /// How many more bytes of changes it takes before it lists again, which bounds the store.
    bytes_left: usize,
}

impl<T: Reduced> WatchLoop<T> {
    async fn run(&mut self) {
        let mut machine = Machine::new(&self.collection.resource);
        let mut call = Call::List;
        loop {
            let pause = {
                let outcome = match call {
                    Call::List => self.list().await,
                    Call::Watch if self.bytes_left == 0 => Outcome::Redefined,
                    Call::Watch => self.watch().await,
                };
                let step = machine.step(outcome, fastrand::f64());
                match step.verdict {
                    Verdict::Unchanged => {}
                    Verdict::Current => _ = self.update(Update::Current),
                    Verdict::Unknown(error) => self.fail(error),
                }
                call = step.next;
                step.pause
            };
            sleep(pause).await;
        }
    }

    async fn list(&mut self) -> Outcome {
        // Boxed, or the future would keep room for a whole request while it only watches.
        match Box::pin(self.connection.list(&self.collection)).await {
            Ok(listing) => {
                self.signals.hear();
                self.version = listing.resource_version;
                self.bytes_left = self.connection.size_limit(&self.collection);
                self.update(Update::Listed(listing.contents));
                Outcome::Listed
            }
            Err(error) => Outcome::ListFailed(error),
        }
    }

    async fn watch(&mut self) -> Outcome {
        let length = Duration::from_secs(fastrand::u64(WATCH_LENGTH));
        let store = Arc::clone(&self.store);
        let is_known = move |fingerprint| lock(&store).has_fingerprint(fingerprint);
        let opening =
            Box::pin(
                self.connection
                    .events(&self.collection, &self.version, length, is_known),
            );
        let definition = Arc::clone(&self.duties.defined_by);
        let mut events = tokio::select! {
            // A pending CRD change goes first, so that no watch is opened and then cancelled.
            biased;
            () = definition.notified() => return Outcome::Redefined,
            events = opening => match events {
                Ok(events) => Box::pin(events),
                Err(error) => return self.ended(Duration::ZERO, Some(error)),
            },
        };
        let opened = Instant::now();
        // Fires at `PROVEN_AFTER`, and then at the watch's deadline.
        let mut timer = pin!(sleep(PROVEN_AFTER));
        let (mut is_proven, mut handled) = (false, 0_u32);
        let error = loop {
            tokio::select! {
                biased;
                () = &mut timer => {
                    let limit = length.saturating_add(self.connection.transport().timeout());
                    if std::mem::replace(&mut is_proven, true) {
                        break Some(self.connection.transport().no_answer(limit));
                    }
                    timer.set(sleep(limit));
                    self.update(Update::Current);
                }
                () = definition.notified() => return Outcome::Redefined,
                event = events.next() => match event {
                    Some(Ok(event)) => self.absorb(event),
                    Some(Err(error)) => break Some(error),
                    None => break None,
                },
            }
            if self.bytes_left == 0 {
                break None;
            }
            // A burst of events must not starve the cluster's other watches. `consume_budget` would
            // not ensure that, since they share one task's budget.
            handled = (handled + 1) % YIELD_EVERY_EVENTS;
            if handled == 0 {
                tokio::task::yield_now().await;
            }
        };
        self.ended(opened.elapsed(), error)
    }

    fn ended(&self, lasted: Duration, error: Option<ClusterError>) -> Outcome {
        // Another agent may have taken over. If none has, the next request says so.
        let has_agent = self.connection.transport().agent().is_some();
        let error =
            error.filter(|it| !(has_agent && matches!(it, ClusterError::Disconnected { .. })));
        Outcome::WatchEnded { lasted, error }
    }

    fn absorb(&mut self, event: Event<T>) {
        self.signals.hear();
        if let Event::Put(_, size) | Event::Deleted(_, size) = event {
            self.bytes_left = self.bytes_left.saturating_sub(size);
        }
        let is_news = match event {
            Event::Bookmark(version) => {
                self.version = version;
                false
            }
            Event::Put(item, _) => {
                self.version.clone_from(&item.resource_version);
                self.update(Update::Put(item))
            }
            Event::Deleted(item, _) => {
                self.version.clone_from(&item.resource_version);
                self.update(Update::Deleted(item))
            }
        };
        if !is_news {
            batching::note_heartbeat();
        }
    }

    fn fail(&self, error: ClusterError) {
        tracing::debug!(resource = %self.collection.resource, %error, "watch interrupted");
        let concerns_cluster = matches!(
            error.code(),
            Some(StatusCode::NOT_FOUND | StatusCode::BAD_GATEWAY)
        ) || matches!(
            error.kind(),
            UnknownKind::Unreachable | UnknownKind::NoAgent | UnknownKind::CredentialRefused
        );
        self.update(Update::Broken(error));
        if concerns_cluster {
            self.signals.doubt.notify_one();
        }
    }

    /// Returns whether that is news.
    fn update(&self, update: Update<T>) -> bool {
        let heard = self.signals.last_heard();
        let mut store = lock(&self.store);
        let was_answered = store.is_answered();
        let is_news = store.apply(update, heard);
        if is_news {
            self.signals.changed.notify_one();
            if !was_answered {
                self.signals.answered.notify_one();
            }
            if let Some(objects) = self.duties.defines.as_ref().filter(|_| was_answered) {
                objects.notify_one();
            }
        }
        is_news
    }
}
