//! The revisions that have been rendered. A hub pins each in its clone, so that it outlives a
//! force-push and a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::pins::{Pins, warn};
use super::positions::{self, Facts, Newest};
use crate::decide::rollout::{History, Position, Release, ReleaseKey, Wanted};
use crate::io::git::Relation;
use crate::io::helm;
use crate::model::snapshot::{Revision, Snapshot};
use crate::repo::fleet::{Cluster, Discovered, Fleet, Mode, Selection};
use crate::repo::yaml::Diagnostic;

pub const NEWEST: &str = "newest";
const RELEASE: &str = "release/";

/// What the Git poller has to offer.
#[derive(Clone, Debug)]
pub struct ReleaseCache {
    /// Counts the newest revisions.
    pub serial: u64,
    /// Counts the changes that can alter an assignment.
    pub version: u64,
    pub history: History,
    /// A revision after the newest release, and what is wrong with it.
    pub fault: Option<(Revision, Diagnostic)>,
}

/// What the rollout controller needs kept or found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WantedReleases {
    /// Of the cache that it last saw. It may yet need any later revision.
    pub serial: u64,
    pub wanted: Wanted,
}

/// Fills the release cache, and clears it of what nobody needs.
pub struct ReleaseLoader {
    pub pins: Pins,
    /// What new releases are made with.
    pub discovered: Arc<Discovered>,
    pub selection: Selection,
    /// If not, every cluster is only observed, whatever `fleet.yaml` says.
    pub writes: bool,
    pub cache: Option<ReleaseCache>,
    pub newest_is: Newest,
    /// The serial at which each release came.
    arrivals: BTreeMap<ReleaseKey, u64>,
    /// By commit, to the newest release's.
    relations: BTreeMap<String, Relation>,
}

/// What a hub goes on from, if Git cannot be read or its newest commit cannot be used.
pub enum Start {
    /// The newest revision of its own earlier run.
    Pinned,
    /// That of whichever replica led last. This one's own pin may be older, and would undo it.
    Handover(Option<String>),
}

impl ReleaseCache {
    /// The same renders, in a cache that every assignment is made from again.
    fn touch(&mut self) -> &mut History {
        self.version += 1;
        &mut self.history
    }
}

impl ReleaseLoader {
    pub fn new(pins: Pins, selection: Selection, writes: bool) -> Self {
        Self {
            pins,
            discovered: Arc::default(),
            selection,
            writes,
            cache: None,
            newest_is: Newest::LastKnown,
            arrivals: BTreeMap::new(),
            relations: BTreeMap::new(),
        }
    }

    pub fn restore(&mut self, start: Start) {
        let source = &self.pins.source;
        let at = |commit: &str| source.at(commit).inspect_err(warn).ok().flatten();
        let fetched = |commit: &str| source.snapshot().ok().and_then(|_| at(commit));
        let snapshot = match start {
            Start::Pinned => self.pins.snapshot(NEWEST),
            Start::Handover(commit) => commit.and_then(|it| at(&it).or_else(|| fetched(&it))),
        };
        if let Some(snapshot) = snapshot {
            self.add_newest(&snapshot).inspect_err(warn).ok();
        }
    }

    pub fn add_newest(&mut self, snapshot: &Snapshot) -> Result<Arc<Release>, Diagnostic> {
        let rendered = self.render(snapshot, &self.discovered).map(Arc::new);
        let newest = rendered.inspect_err(|fault| {
            if let Some(cache) = &mut self.cache {
                cache.fault = Some((snapshot.revision().clone(), fault.clone()));
                cache.touch();
            }
        })?;
        // Kept before it is offered, so that a restart never goes back on a delivery.
        self.pins.set(
            &format!("{RELEASE}{}", newest.key.0),
            snapshot,
            &self.discovered,
        );
        self.pins.set(NEWEST, snapshot, &self.discovered);
        self.offer(Arc::clone(&newest));
        self.render_for_new_clusters(&newest);
        Ok(newest)
    }

    /// A label can bring a cluster into the selection, and it may have to go back to an older release.
    fn render_for_new_clusters(&mut self, newest: &Release) {
        let lacks_one = |release: &&Arc<Release>| {
            let mut names = release.fleet.clusters.iter().map(|it| &it.name);
            names.any(|it| newest.desired.contains_key(it) && !release.desired.contains_key(it))
        };
        let cached = self
            .cache
            .iter()
            .flat_map(|it| it.history.releases.values().flatten());
        let again = Vec::from_iter(cached.filter(lacks_one).filter_map(|it| self.find(&it.key)));
        if let Some(cache) = &mut self.cache {
            (cache.history.releases).extend(again.into_iter().map(|it| (it.key.clone(), Some(it))));
        }
    }

    pub fn offer(&mut self, newest: Arc<Release>) {
        let history = History::of(Arc::clone(&newest));
        let cache = self.cache.get_or_insert(ReleaseCache {
            serial: 0,
            version: 0,
            history,
            fault: None,
        });
        (cache.serial, cache.fault) = (cache.serial + 1, None);
        self.arrivals.insert(newest.key.clone(), cache.serial);
        self.relations.clear();
        let history = cache.touch();
        // The fetch may have brought one that could not be had.
        history.releases.retain(|_, release| release.is_some());
        history
            .releases
            .insert(newest.key.clone(), Some(Arc::clone(&newest)));
        history.newest = newest;
    }

    /// Notes a look at the branch that began then.
    pub fn fetched(&mut self, began: Timestamp) {
        self.cache
            .iter_mut()
            .for_each(|cache| cache.history.fetched = began);
        (self.relations).retain(|_, relation| matches!(relation, Relation::Ancestor { .. }));
    }

    /// Whether the rollout waits for a fetch, or names a commit that only a fetch can place.
    pub fn needs_fetch(&mut self, wanted: &Wanted) -> bool {
        let Some(ReleaseCache { history, .. }) = &self.cache else {
            return false;
        };
        let is_late = wanted.fetch_after > Some(history.fetched);
        let new = wanted
            .releases
            .union(&wanted.positions)
            .filter(|key| history.position(key).is_none());
        let mut new = Vec::from_iter(new).into_iter();
        is_late || new.any(|key| !matches!(self.relation(key), Relation::Ancestor { .. }))
    }

    /// Finds and orders what is wanted, and drops the rest. Says whether there is anything to tell.
    pub fn serve(&mut self, WantedReleases { serial, wanted }: &WantedReleases) -> bool {
        let Some(before) = self.cache.as_ref().map(|cache| cache.history.clone()) else {
            return false;
        };
        let missing = wanted
            .releases
            .iter()
            .filter(|key| !before.releases.contains_key(*key));
        let found = Vec::from_iter(missing.map(|key| (key.clone(), self.find(key))));
        let has_gained = !found.is_empty();
        let is_new = |key: &ReleaseKey| self.arrivals.get(key).is_some_and(|it| it >= serial);
        let mut releases = before.releases;
        releases.extend(found);
        let mut keys = BTreeSet::from_iter(before.positions.keys().cloned());
        // Until every cluster has been read, nobody knows what is needed.
        if let Some(kept) = &wanted.kept {
            releases.retain(|key, _| is_new(key) || wanted.releases.contains(key));
            keys.retain(|key| kept.contains(key));
            self.pins.retain(RELEASE, |key| {
                let key = ReleaseKey(key.into());
                releases.contains_key(&key) || kept.contains(&key)
            });
        }
        keys.extend(releases.keys().chain(&wanted.positions).cloned());
        self.arrivals.retain(|key, _| keys.contains(key));
        let facts = keys.into_iter().map(|key| {
            let facts = Facts {
                relation: self.relation(&key),
                arrival: self.arrivals.get(&key).copied(),
                is_at_hand: releases.get(&key).is_some_and(Option::is_some),
                was_withdrawn: before.positions.get(&key) == Some(&Position::Withdrawn),
            };
            (key, facts)
        });
        let positions = positions::order(facts.collect(), self.newest_is);
        let is_news = has_gained || positions != before.positions;
        if let Some(cache) = &mut self.cache {
            cache.version += u64::from(has_gained);
            (cache.history.releases, cache.history.positions) = (releases, positions);
        }
        is_news
    }

    fn relation(&mut self, key: &ReleaseKey) -> Relation {
        let newest = self
            .cache
            .as_ref()
            .map_or("", |it| it.history.newest.key.commit());
        // After an error it may have been force-pushed away, so no further wave gets it.
        let ask = || {
            (self
                .pins
                .source
                .relation(key.commit(), newest)
                .inspect_err(warn))
            .unwrap_or(Relation::Unrelated)
        };
        *self
            .relations
            .entry(key.commit().into())
            .or_insert_with(ask)
    }

    /// The releases in which a cluster failed for a reason that may pass.
    pub fn unfinished(&self) -> Vec<Arc<Release>> {
        let releases = self
            .cache
            .iter()
            .flat_map(|it| it.history.releases.values().flatten());
        let is_unfinished = |release: &&Arc<Release>| {
            let mut renders = release.desired.values();
            renders.any(|render| render.as_ref().is_err_and(|fault| fault.is_transient))
        };
        releases.filter(is_unfinished).cloned().collect()
    }

    /// Renders those again, and says whether that changed anything.
    pub fn finish(&mut self) -> bool {
        let mut has_changed = false;
        for old in self.unfinished() {
            let (Some(new), Some(cache)) = (self.find(&old.key), &mut self.cache) else {
                continue;
            };
            // What has rendered stays as it is: it may have been delivered.
            let mut desired = new.desired.clone();
            desired.extend(old.desired.clone().into_iter().filter(|(_, it)| it.is_ok()));
            let release = Arc::new(Release {
                key: old.key.clone(),
                ..Release::of(&old.revision, Arc::clone(&old.fleet), desired)
            });
            has_changed |= release.renders != old.renders;
            let history = cache.touch();
            if history.newest.key == old.key {
                history.newest = Arc::clone(&release);
            }
            history.releases.insert(old.key.clone(), Some(release));
        }
        has_changed
    }

    fn find(&self, key: &ReleaseKey) -> Option<Arc<Release>> {
        let pin = format!("{RELEASE}{}", key.0);
        let snapshot = self
            .pins
            .snapshot(&pin)
            .or_else(|| self.pins.commit(key.commit()))?;
        // Another replica's release has no record here.
        let discovered = self
            .pins
            .discovered(&pin)
            .unwrap_or_else(|| Arc::clone(&self.discovered));
        let newest = self.cache.as_ref().map(|it| &*it.history.newest);
        let release = self
            .render_with(&snapshot, &discovered, newest)
            .inspect_err(warn)
            .ok()?;
        self.pins.set(&pin, &snapshot, &discovered);
        Some(Arc::new(Release {
            key: key.clone(),
            ..release
        }))
    }

    pub fn render(
        &self,
        snapshot: &Snapshot,
        discovered: &Arc<Discovered>,
    ) -> Result<Release, Diagnostic> {
        self.render_with(snapshot, discovered, None)
    }

    /// Also for the clusters that `newest` has.
    fn render_with(
        &self,
        snapshot: &Snapshot,
        discovered: &Arc<Discovered>,
        newest: Option<&Release>,
    ) -> Result<Release, Diagnostic> {
        let choose = |fleet: &Fleet| {
            let read = self.selection.with_earlier_waves(fleet).into_iter();
            let read = read.filter(|it| self.writes || self.selection.includes(it));
            let read = BTreeSet::from_iter(read.map(|it| &it.name));
            let chosen = fleet.clusters.iter().filter(|it| {
                read.contains(&it.name)
                    || newest.is_some_and(|all| all.desired.contains_key(&it.name))
            });
            let chosen = chosen.map(|it| Cluster {
                mode: if self.writes { it.mode } else { Mode::Observe },
                ..it.clone()
            });
            chosen.collect()
        };
        Release::render(snapshot, discovered, helm::run, choose)
    }
}
