//! Follows the repository on a thread of its own, and puts each revision on the release cache.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;

use super::fetch_trigger::{FetchTrigger, Triggers};
use super::pins::Pins;
use super::positions::Newest;
use super::release_cache::{NEWEST, ReleaseCache, ReleaseLoader, Start, WantedReleases};
use super::retry::RenderRetry;
use super::{Config, FleetState, HubError, recorder};
use crate::io::git::{Origin, Source};
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::Discovered;

/// The least time between two fetches, which bounds what a flood of triggers costs the Git server.
const REST: Duration = Duration::from_millis(100);
/// An editor or a checkout changes a folder in several steps, and none but the last is meant.
const SETTLE: Duration = Duration::from_millis(300);

pub struct GitPoller {
    loader: ReleaseLoader,
    poll: Duration,
    settles: bool,
    fleet_state: Arc<FleetState>,
    triggers: Triggers,
    /// The snapshot that was last rendered.
    newest: Option<Snapshot>,
    discovered: watch::Receiver<Option<Arc<Discovered>>>,
    retry: RenderRetry,
}

impl GitPoller {
    pub fn new(
        (source, triggers): (Arc<Source>, Triggers),
        config: &Config,
        fleet_state: Arc<FleetState>,
        discovered: watch::Receiver<Option<Arc<Discovered>>>,
    ) -> Self {
        let pins = Pins {
            source,
            folder: Some(config.data_dir.join("discovered")),
        };
        Self {
            loader: ReleaseLoader::new(pins, config.selection.clone(), config.writes),
            poll: config.poll,
            settles: matches!(config.origin, Origin::Folder(_)),
            fleet_state,
            triggers,
            newest: None,
            discovered,
            retry: RenderRetry::default(),
        }
    }

    pub fn trigger(&self) -> FetchTrigger {
        self.triggers.sender()
    }

    /// The clusters that an earlier run discovered.
    pub fn remembered(&self) -> Option<Arc<Discovered>> {
        self.loader.pins.discovered(NEWEST)
    }

    /// Says whether they have changed.
    fn take_discovered(&mut self) -> bool {
        let found = self.discovered.borrow().clone();
        found.is_some_and(|found| {
            std::mem::replace(&mut self.loader.discovered, Arc::clone(&found)) != found
        })
    }

    /// Runs until nobody listens. Fails if the first read does and no earlier run left a revision.
    pub fn run(
        mut self,
        start: Start,
        out: &watch::Sender<Option<Arc<ReleaseCache>>>,
        mut wants: watch::Receiver<WantedReleases>,
    ) -> Result<(), HubError> {
        let trigger = self.trigger();
        let _watcher =
            (self.loader.pins.source.watch(move || trigger.give())).inspect_err(|error| {
                tracing::warn!("changes will be noticed only by polling: {error}");
            });
        self.take_discovered();
        self.loader.restore(start);
        // Alerts need the fleet's name, even if Git cannot be reached.
        if let Some(restored) = &self.loader.cache {
            self.fleet_state.loaded(Ok(&restored.history.newest.fleet));
        }
        match (self.fetch(), &self.loader.cache) {
            (Err(error), None) => return Err(error),
            // A mistyped `--cluster` is an error at the start; later, clusters may come and go.
            (Ok(_), Some(cache)) => drop(self.loader.selection.of(&cache.history.newest.fleet)?),
            _ => {}
        }
        let (mut is_news, mut fetched) = (true, Instant::now());
        while !out.is_closed() {
            let wanted = wants.borrow_and_update().clone();
            if self.loader.needs_fetch(&wanted.wanted) {
                self.fetch().ok();
                (is_news, fetched) = (true, Instant::now());
            }
            let told = out.borrow().as_ref().map(|cache| cache.history.fetched);
            is_news |= wanted.wanted.fetch_after > told;
            if self.loader.serve(&wanted) | std::mem::take(&mut is_news) {
                out.send_replace(self.loader.cache.clone().map(Arc::new));
            }
            self.retry.plan(!self.loader.unfinished().is_empty());
            let (is_due, retries) = (self.is_due(fetched), self.retry.take());
            // A retry fetches first: a newer revision may have made it needless.
            if is_due || retries {
                is_news = !matches!(self.fetch(), Ok(false) | Err(HubError::Source(_)));
                fetched = Instant::now();
            }
            if retries {
                is_news |= self.loader.finish();
            }
        }
        Ok(())
    }

    /// Sleeps until woken, and says whether to fetch.
    fn is_due(&self, fetched: Instant) -> bool {
        let until_poll = self.poll.saturating_sub(fetched.elapsed());
        if !self.triggers.wait(until_poll.min(self.retry.time_left())) {
            return fetched.elapsed() >= self.poll;
        }
        std::thread::sleep(REST.saturating_sub(fetched.elapsed()));
        // Bounded, since a folder that never rests must still be read.
        for _ in 0..if self.settles { 20 } else { 0 } {
            std::thread::sleep(SETTLE);
            if !self.triggers.take() {
                break;
            }
        }
        true
    }

    /// Reads the newest revision, and says whether it is a new one.
    fn fetch(&mut self) -> Result<bool, HubError> {
        let (began, result) = (Timestamp::now(), self.follow());
        let is_usable = self
            .loader
            .cache
            .as_ref()
            .is_some_and(|cache| cache.fault.is_none());
        self.loader.newest_is = if result.is_ok() && is_usable {
            Newest::Tip
        } else {
            Newest::LastKnown
        };
        self.loader.fetched(began);
        result
    }

    fn follow(&mut self) -> Result<bool, HubError> {
        let start = Instant::now();
        let snapshot = self.loader.pins.source.snapshot();
        let snapshot = snapshot.inspect_err(|error| self.fleet_state.fetch_failed(error))?;
        self.fleet_state.meters.fetched(start.elapsed());
        self.fleet_state.fetched(snapshot.revision());
        recorder::fetched(
            &self.fleet_state.store,
            &self.loader.pins.source,
            snapshot.revision(),
        );
        if !self.take_discovered()
            && (self.newest.as_ref()).is_some_and(|newest| newest.same_as(&snapshot))
        {
            return Ok(false);
        }
        let release = self.loader.add_newest(&snapshot);
        self.fleet_state
            .loaded(release.as_ref().map(|release| &release.fleet));
        self.newest = Some(snapshot);
        Ok(release.map(|_| true)?)
    }
}
