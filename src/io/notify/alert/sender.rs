//! Keeps one receiver up to date: decides, stores the decision, and then sends until it is taken.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use url::Url;

use super::message::Message;
use super::state::AlertState;
use super::target::PostError;
use super::{Format, Receiver, Reports, Settings, Timing, format};
use crate::io::store::{Store, StoreError};
use crate::model::backoff::Backoff;
use crate::model::humanize::{count, name_of};

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));
const MAX_RETRY_AFTER: Duration = Duration::from_mins(10);
/// Alertmanager keeps alerts only in memory.
const RENEW_EVERY: Duration = Duration::from_mins(1);
/// An alert that may be repeated after a crash is better than one that is late.
const WAIT_FOR_STORE: Duration = Duration::from_secs(2);

/// How deliveries to one receiver go. The counts are since the hub started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Counters {
    pub name: String,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
    pub delivered: u64,
    /// Attempts, not messages.
    pub failed: u64,
    /// Messages that were refused for good, or that too many others waited behind.
    pub dropped: u64,
}

/// A request that is under way. It gives its message, unless it was a renewal.
type Attempt = BoxFuture<'static, (Option<Message>, Result<(), PostError>)>;

pub struct AlertSender {
    receiver: Receiver,
    timing: Timing,
    dashboard: Option<Url>,
    store: Store,
    counters: watch::Sender<Counters>,
    state: AlertState,
    /// Until the stored state has been read, it must not be overwritten.
    loaded: bool,
    unsaved: bool,
    failures: u32,
    next_attempt: Instant,
    next_renewal: Instant,
}

impl AlertSender {
    /// One for each receiver.
    pub fn for_each(settings: Settings, store: &Store) -> Vec<Self> {
        let sender = |receiver: Receiver| Self {
            counters: watch::Sender::new(Counters {
                name: receiver.name.clone(),
                ..Counters::default()
            }),
            receiver,
            timing: settings.timing,
            dashboard: settings.dashboard.clone(),
            store: store.clone(),
            state: AlertState::default(),
            loaded: false,
            unsaved: false,
            failures: 0,
            next_attempt: Instant::now(),
            next_renewal: Instant::now(),
        };
        settings.receivers.into_iter().map(sender).collect()
    }

    pub fn counters(&self) -> watch::Receiver<Counters> {
        self.counters.subscribe()
    }

    /// Runs until the reports end. They must keep coming, changed or not: they are its clock too.
    pub async fn run(mut self, mut reports: watch::Receiver<Arc<Reports>>) {
        let mut attempt: Option<Attempt> = None;
        loop {
            tokio::select! {
                Some((message, result)) = OptionFuture::from(attempt.as_mut()) => {
                    attempt = None;
                    self.conclude(message.as_ref(), result);
                }
                changed = reports.changed() => {
                    if changed.is_err() {
                        break;
                    }
                    let reports = Arc::clone(&reports.borrow_and_update());
                    self.decide(&reports).await;
                }
            }
            self.save().await;
            if attempt.is_none() && self.next_attempt <= Instant::now() {
                attempt = self.attempt(&reports.borrow().fleet);
            }
        }
        // Its answer may be all that is missing, and without that the next run would send it again.
        if let Some(attempt) = attempt {
            let (message, result) = attempt.await;
            self.conclude(message.as_ref(), result);
            self.save().await;
        }
    }

    async fn decide(&mut self, reports: &Reports) {
        if !self.loaded {
            self.load().await;
        }
        let least = self.receiver.min_severity;
        let step = (self.state).advance(reports, least, self.timing, Timestamp::now());
        self.unsaved |= step.must_save;
        if step.dropped > 0 {
            let (name, alerts) = (&self.receiver.name, count(step.dropped, "unsent alert"));
            tracing::error!("too many alerts wait for `{name}`: dropped the oldest {alerts}");
            (self.counters).send_modify(|counters| counters.dropped += step.dropped as u64);
        }
    }

    fn key(&self) -> String {
        format!("alerts/{}", self.receiver.name)
    }

    async fn load(&mut self) {
        match timeout(WAIT_FOR_STORE, self.store.load(&self.key())).await {
            Ok(Ok(earlier)) => self.state.inherit(earlier.unwrap_or_default()),
            Ok(Err(error @ StoreError::Document { .. })) => {
                tracing::warn!("alerts may be told again, since {error}");
            }
            Ok(Err(_)) | Err(_) => return,
        }
        self.loaded = true;
    }

    /// The store reports its own faults.
    async fn save(&mut self) {
        if self.loaded && self.unsaved {
            let saved = timeout(WAIT_FOR_STORE, self.store.save(&self.key(), &self.state)).await;
            self.unsaved = !matches!(saved, Ok(Ok(())));
        }
    }

    fn attempt(&mut self, fleet: &str) -> Option<Attempt> {
        let (target, now) = (self.receiver.target.clone(), Timestamp::now());
        let (dashboard, message) = (self.dashboard.as_ref(), self.state.next_unsent().cloned());
        let body = match &message {
            Some(message) => target.format.body(message, dashboard, now),
            None if target.format == Format::Alertmanager
                && self.next_renewal <= Instant::now() =>
            {
                self.next_renewal = Instant::now() + RENEW_EVERY;
                let firing = Some(self.state.firing(fleet)).filter(|all| !all.is_empty())?;
                format::alertmanager(&firing, dashboard, now)
            }
            None => return None,
        };
        let id = message.as_ref().map(|message| message.id.clone());
        Some(
            target
                .post(body, id)
                .map(|result| (message, result))
                .boxed(),
        )
    }

    fn conclude(&mut self, message: Option<&Message>, result: Result<(), PostError>) {
        let name = &self.receiver.name;
        let mut counters = self.counters.borrow().clone();
        let error = result.as_ref().err();
        match (message, error) {
            (Some(message), None) => {
                let status = name_of(message.status);
                tracing::info!(receiver = name, cause = message.cause, status, "alert sent");
                counters.delivered += 1;
            }
            (Some(message), Some(error)) if error.is_final() => {
                tracing::error!(
                    cause = message.cause,
                    "`{name}` will not take an alert: {error}"
                );
                counters.dropped += 1;
            }
            (_, Some(error)) if counters.error != Some(error.to_string()) => {
                tracing::error!("cannot send alerts to `{name}`, and will keep trying: {error}");
            }
            _ => {}
        }
        counters.failed += u64::from(error.is_some());
        counters.error = error.map(ToString::to_string);
        self.counters.send_replace(counters);

        if let Some(error) = error.filter(|error| !error.is_final()) {
            let asked = error.retry_after().unwrap_or_default();
            self.failures += 1;
            let wait = BACKOFF.delay(self.failures).max(asked.min(MAX_RETRY_AFTER));
            self.next_attempt = Instant::now() + wait;
            self.next_renewal = self.next_attempt;
        } else {
            self.failures = 0;
            if let Some(message) = message {
                self.state.settle(&message.id);
                self.unsaved = true;
            }
        }
    }
}
