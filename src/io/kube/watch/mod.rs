//! Follows a cluster for as long as it is wanted.
//!
//! One task repeats discovery, which says both what to follow and whether the cluster is there.
//! A second task lists and watches all the collections, each into a store. A reader gets a
//! snapshot of the stores, and a signal when they change.

mod backoff;
mod events;
mod machine;
mod part;
mod parts;
mod store;
mod task;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use http::StatusCode;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::part::{Part, WatchOptions};
use self::parts::Parts;
use self::task::SharedTask;
use super::catalog::CatalogCache;
use super::collection::Collection;
use super::discovery::Served;
use super::reduced::Reduced;
use super::timer::coalesce;
use super::{Connection, Packed, UnpackCache, lock};
use crate::io::limiter::ConcurrencyLimiter;
use crate::model::cluster::{ClusterError, Knowledge, Namespaced, Observed, Unknown, UnknownKind};
use crate::model::karpenter::{Claim, Lease, ObjectId, Text};
use crate::model::workload::Pod;

/// Milliseconds between discoveries. On HTTP/1.1 nothing else notices a silent link.
const REDISCOVER_AFTER: std::ops::Range<u64> = 13_000..15_000;
const REREAD_VERSION_AFTER: Duration = Duration::from_mins(5);
/// However many parts fail, discovery runs no more often than this.
const MIN_REDISCOVERY: Duration = Duration::from_millis(250);

/// A cluster's first lists are megabytes. When a fleet comes up together, only so many are read at
/// once. A cluster that does not answer takes no turn, and a slow one soon loses it.
static FIRST_READS: ConcurrencyLimiter = ConcurrencyLimiter::new(24, MAX_TURN);
const MAX_TURN: Duration = Duration::from_secs(1);

/// A live view of one cluster, for one reader. Dropping it ends its requests.
pub struct Watch {
    view: Arc<Mutex<View>>,
    signals: Arc<Signals>,
    catalog: Arc<CatalogCache>,
    _task: AbortOnDropHandle<()>,
}

/// Every pod of a cluster, until this is dropped.
pub struct PodWatch(Part<Pod>);

impl PodWatch {
    /// `None` until the first answer or failure.
    pub fn current(&self) -> Option<Namespaced<Pod>> {
        self.0.store().knowledge()
    }
}

/// What a cluster's parts, supervisor and reader share.
struct Signals {
    task: SharedTask,
    changed: Notify,
    prices_changed: Notify,
    /// A part has had its first answer.
    answered: Notify,
    /// A part failed in a way that may concern the whole cluster.
    doubt: Notify,
    heard: Mutex<Option<Timestamp>>,
    kubernetes_version: Mutex<Option<Text>>,
}

impl Signals {
    fn new() -> Self {
        Self {
            task: SharedTask::spawn(),
            changed: Notify::new(),
            prices_changed: Notify::new(),
            answered: Notify::new(),
            doubt: Notify::new(),
            heard: Mutex::default(),
            kubernetes_version: Mutex::default(),
        }
    }

    fn hear(&self) {
        *lock(&self.heard) = Some(Timestamp::now());
    }

    /// A silent link is noticed late, so this, not the time of a failure, is when we last knew.
    fn last_heard(&self) -> Option<Timestamp> {
        *lock(&self.heard)
    }
}

#[derive(Default)]
struct View {
    shown: Option<Knowledge<Parts>>,
    /// Takes over once all of it has answered, so that a reader never sees a half-read cluster.
    next: Option<Parts>,
}

impl View {
    fn settled(&mut self) -> Option<&Knowledge<Parts>> {
        if let Some(parts) = self.next.take_if(|parts| parts.are_answered()) {
            self.shown = Some(Ok(parts));
        }
        self.shown.as_ref()
    }

    fn running(&self) -> Option<&Parts> {
        let shown = || self.shown.as_ref()?.as_ref().ok();
        self.next.as_ref().or_else(shown)
    }

    /// Stops every part, since none can be believed. Returns whether that is news.
    fn fail(&mut self, mut unknown: Unknown, heard: Option<Timestamp>) -> bool {
        unknown.last_seen = match self.settled() {
            Some(Ok(_)) => heard,
            Some(Err(earlier)) => earlier.last_seen,
            None => None,
        };
        let is_news = !matches!(&self.shown, Some(Err(earlier)) if *earlier == unknown);
        (self.shown, self.next) = (Some(Err(unknown)), None);
        is_news
    }
}

/// A cluster at one moment.
pub struct WatchSnapshot {
    pub observed: Knowledge<Observed>,
    /// Its pools, classes and overlays again, in a form that costs nothing to hold on to.
    pub packed: Vec<Arc<Packed>>,
}

impl WatchSnapshot {
    pub fn of_nothing(unknown: Unknown) -> Self {
        Self {
            observed: Err(unknown),
            packed: Vec::new(),
        }
    }
}

impl Connection {
    /// Starts to follow all that [`Scope::Health`](super::Scope::Health) reads, until `cancel` fires.
    /// Its tasks log in the caller's span.
    pub fn watch(&self, cancel: CancellationToken) -> Watch {
        let (view, signals) = (Arc::<Mutex<View>>::default(), Arc::new(Signals::new()));
        let mut supervisor = Supervisor {
            connection: self.clone(),
            view: view.clone(),
            signals: signals.clone(),
            served: None,
            version_due: Instant::now(),
            late_lease: None,
            catalog_task: None,
        };
        let task =
            tokio::spawn(async move { supervisor.run_until(&cancel).await }.in_current_span());
        Watch {
            view,
            signals,
            catalog: Arc::clone(&self.catalog),
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl Watch {
    /// Resolves when something that we keep has changed since this last resolved. A burst counts
    /// once. Cancel-safe. After the watch is cancelled it never resolves.
    pub async fn changed(&self) {
        loop {
            self.signals.changed.notified().await;
            if lock(&self.view).settled().is_some() {
                return;
            }
        }
    }

    /// Resolves when the prices have changed, which does not end [`Self::changed`].
    pub async fn prices_changed(&self) {
        self.signals.prices_changed.notified().await;
    }

    /// Call this before reading, so that what is read is not signalled as well.
    pub fn mark_seen(&self) {
        self.signals.changed.notified().now_or_never();
        self.signals.prices_changed.notified().now_or_never();
    }

    /// Its news ends [`Self::changed`] too.
    pub fn follow_pods(&self, connection: &Connection) -> PodWatch {
        PodWatch(self.follow(connection, Collection::pods()))
    }

    pub(super) fn follow<T: Reduced>(
        &self,
        connection: &Connection,
        collection: Collection,
    ) -> Part<T> {
        Part::start(
            connection,
            &self.signals,
            collection,
            WatchOptions::default(),
        )
    }

    /// The present view. `None` only until every part has had its first answer or failure.
    pub fn picture(&self, cache: &mut UnpackCache) -> Option<WatchSnapshot> {
        let mut picture = match lock(&self.view).settled()? {
            Ok(parts) => parts.picture(cache)?,
            Err(unknown) => WatchSnapshot::of_nothing(unknown.clone()),
        };
        if let Ok(observed) = &mut picture.observed {
            observed.kubernetes_version = lock(&self.signals.kubernetes_version).clone();
            observed.catalog = self.catalog.known();
        }
        Some(picture)
    }

    #[cfg(test)]
    pub fn observed(&self) -> Option<Knowledge<Observed>> {
        Some(self.picture(&mut UnpackCache::default())?.observed)
    }

    /// The `resourceVersion` of each pool, class and overlay that can be read, if the cluster can.
    pub fn versions(&self) -> Option<BTreeMap<ObjectId, String>> {
        let mut view = lock(&self.view);
        Some(view.settled()?.as_ref().ok()?.versions())
    }

    /// The claims deleted since the last call, oldest first, each as it last was. A claim that
    /// lived only between two looks at [`Self::picture`] shows nowhere else.
    pub fn take_deleted_claims(&self) -> Vec<Arc<Claim>> {
        let view = lock(&self.view);
        view.running()
            .map(Parts::take_deleted_claims)
            .unwrap_or_default()
    }
}

/// Repeats discovery, and starts and stops parts to match.
struct Supervisor {
    connection: Connection,
    view: Arc<Mutex<View>>,
    signals: Arc<Signals>,
    /// What the running parts were started for.
    served: Option<Served>,
    version_due: Instant,
    /// The last renewal of the Lease, once it has been reported as late.
    late_lease: Option<Timestamp>,
    /// It starts once the cluster has answered.
    catalog_task: Option<AbortOnDropHandle<()>>,
}

impl Supervisor {
    async fn run_until(&mut self, cancel: &CancellationToken) {
        tokio::select! {
            biased;
            () = cancel.cancelled() => {}
            () = self.run() => {}
        }
        let stopped = Unknown::new(UnknownKind::OutOfScope, "the cluster is no longer watched");
        lock(&self.view).fail(stopped, self.signals.last_heard());
    }

    async fn run(&mut self) {
        let mut failures = 0_u32;
        loop {
            self.report_late_lease();
            let period = Duration::from_millis(fastrand::u64(REDISCOVER_AFTER));
            // Boxed, or the task would keep room for a whole request while it rests.
            match Box::pin(self.connection.discover(self.served.as_ref())).await {
                Ok(served) => {
                    failures = 0;
                    if self.served.is_none() || self.version_due <= Instant::now() {
                        Box::pin(self.read_version()).await;
                    }
                    match self.served {
                        Some(_) => self.follow(served),
                        None => Box::pin(FIRST_READS.take(self.read_first(served))).await,
                    }
                    self.follow_catalog();
                    sleep(MIN_REDISCOVERY).await;
                    let due = coalesce(Instant::now() + period);
                    timeout_at(due, self.signals.doubt.notified()).await.ok();
                }
                Err(error) => {
                    failures = failures.saturating_add(1);
                    let pause = backoff::pause(failures, &error, fastrand::f64());
                    let pause = if error.retry_after().is_some() {
                        pause
                    } else {
                        pause.min(period)
                    };
                    let agent_is_away = error == ClusterError::NoAgent;
                    self.fail(error);
                    match self
                        .connection
                        .transport()
                        .agent()
                        .filter(|_| agent_is_away)
                    {
                        Some(agent) => Box::pin(agent.connected()).await,
                        None => self.back_off(pause, period).await,
                    }
                }
            }
        }
    }

    /// The server can throttle us for minutes while the watches go on, so the Lease is still checked.
    async fn back_off(&mut self, mut left: Duration, period: Duration) {
        while !left.is_zero() {
            sleep(left.min(period)).await;
            left = left.saturating_sub(period);
            self.report_late_lease();
        }
    }

    async fn read_version(&mut self) {
        self.version_due = Instant::now() + REREAD_VERSION_AFTER;
        if let Ok(version) = self.connection.kubernetes_version().await
            && lock(&self.signals.kubernetes_version).replace(version.clone()) != Some(version)
        {
            self.signals.changed.notify_one();
        }
    }

    /// No event says that renewals have stopped.
    fn report_late_lease(&mut self) {
        let renewed = lock(&self.view).running().and_then(Parts::lease_renewed);
        let late =
            renewed.filter(|it| Timestamp::now().duration_since(*it) > Lease::ROUTINE_RENEWAL);
        if std::mem::replace(&mut self.late_lease, late) != late {
            self.signals.changed.notify_one();
        }
    }

    fn follow_catalog(&mut self) {
        self.catalog_task.get_or_insert_with(|| {
            let (connection, signals) = (self.connection.clone(), self.signals.clone());
            let follow = async move {
                connection
                    .follow_catalog(|| signals.prices_changed.notify_one())
                    .await
            };
            AbortOnDropHandle::new(tokio::spawn(follow.in_current_span()))
        });
    }

    async fn read_first(&mut self, served: Served) {
        self.follow(served);
        let read = async {
            while !lock(&self.view).running().is_some_and(Parts::are_answered) {
                self.signals.answered.notified().await;
            }
        };
        timeout(MAX_TURN, read).await.ok();
    }

    fn follow(&mut self, served: Served) {
        self.signals.hear();
        if !self
            .served
            .as_ref()
            .is_some_and(|last| last.same_kinds(&served))
        {
            let mut view = lock(&self.view);
            let parts = Parts::start(&self.connection, &self.signals, &served, view.running());
            // A part that is new signals when it has answered. One that left cannot.
            if view.next.insert(parts).are_answered() {
                self.signals.changed.notify_one();
            }
        }
        self.served = Some(served);
    }

    fn fail(&mut self, error: ClusterError) {
        tracing::debug!(%error, "discovery failed");
        // A busy server is still there, and listing everything again would only add to its load.
        if error.code() == Some(StatusCode::TOO_MANY_REQUESTS) && self.served.is_some() {
            return;
        }
        self.served = None;
        if lock(&self.view).fail(error.into(), self.signals.last_heard()) {
            self.signals.changed.notify_one();
        }
    }
}
