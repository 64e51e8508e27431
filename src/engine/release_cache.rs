//! The revisions that the hub has rendered. Each is pinned in its clone, so it outlives a
//! force-push and a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pins::{Pins, warn};
use crate::decide::rollout::{Key, Outline, Release};
use crate::io::helm;
use crate::model::snapshot::{Revision, Snapshot};
use crate::repo::fleet::{Cluster, Discovered, Mode, Selection};
use crate::repo::yaml::Diagnostic;

pub const NEWEST: &str = "newest";
const RELEASE: &str = "release/";

/// What the Git poller has to offer.
#[derive(Clone, Debug)]
pub struct ReleaseCache {
    /// Counts the newest revisions.
    pub serial: u64,
    /// The newest one whose `fleet.yaml` can be read.
    pub newest: Arc<Release>,
    /// A newer one than that, and what is wrong with it.
    pub fault: Option<(Revision, Diagnostic)>,
    /// `None` for one that was asked for, and cannot be had.
    pub releases: BTreeMap<Key, Option<Arc<Release>>>,
    pub withdrawn: BTreeSet<Key>,
}

/// What the rollout controller needs kept or found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WantedReleases {
    /// Of the release cache that it last saw. It may yet need any later revision.
    pub serial: u64,
    pub keys: BTreeSet<Key>,
}

impl ReleaseCache {
    pub fn get(&self, key: &Key) -> Option<&Arc<Release>> {
        self.releases.get(key)?.as_ref()
    }

    pub fn outlines(&self) -> BTreeMap<Key, Option<Arc<Outline>>> {
        let outline = |release: &Option<Arc<Release>>| Some(Arc::clone(&release.as_ref()?.outline));
        let releases = self.releases.iter();
        releases
            .map(|(key, release)| (key.clone(), outline(release)))
            .collect()
    }
}

/// Fills the release cache, and clears it of what nobody needs.
pub struct ReleaseLoader {
    pub pins: Pins,
    /// What new releases are made with.
    pub discovered: Arc<Discovered>,
    pub selection: Selection,
    /// If not, every cluster is only observed, whatever `fleet.yaml` says.
    pub writes: bool,
    pub release_cache: Option<ReleaseCache>,
    /// The serial at which each release came.
    pub arrivals: BTreeMap<Key, u64>,
}

/// What a hub goes on from, if Git cannot be read or its newest commit cannot be used.
pub enum Start {
    /// The newest revision of its own earlier run.
    Pinned,
    /// That of whichever replica led last. This one's own pin may be older, and would undo it.
    Handover(Option<String>),
}

impl ReleaseLoader {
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
            let fault = (snapshot.revision().clone(), fault.clone());
            self.release_cache
                .iter_mut()
                .for_each(|release_cache| release_cache.fault = Some(fault.clone()));
        })?;
        // Kept before it is offered, so that a restart never goes back on a delivery.
        self.pins.set(
            &format!("{RELEASE}{}", newest.key),
            snapshot,
            &self.discovered,
        );
        self.pins.set(NEWEST, snapshot, &self.discovered);
        let earlier = self.release_cache.take();
        let (serial, mut releases) =
            earlier.map_or_else(Default::default, |it| (it.serial, it.releases));
        releases.insert(newest.key.clone(), Some(Arc::clone(&newest)));
        self.arrivals.insert(newest.key.clone(), serial + 1);
        self.release_cache = Some(ReleaseCache {
            serial: serial + 1,
            newest: Arc::clone(&newest),
            fault: None,
            releases,
            withdrawn: BTreeSet::new(),
        });
        self.mark_withdrawn();
        Ok(newest)
    }

    /// Says whether the release cache has gained anything.
    pub fn serve(&mut self, wants: &WantedReleases) -> bool {
        let Some(mut release_cache) = self.release_cache.take() else {
            return false;
        };
        let missing = wants
            .keys
            .iter()
            .filter(|key| !release_cache.releases.contains_key(*key));
        let found: Vec<_> = missing.map(|key| (key.clone(), self.find(key))).collect();
        let has_gained = !found.is_empty();
        release_cache.releases.extend(found);
        // Until the rollout controller has read its state, nobody knows what is needed.
        if wants.serial > 0 {
            self.arrivals.retain(|_, serial| *serial >= wants.serial);
            let is_needed = |key: &str| wants.keys.contains(key) || self.arrivals.contains_key(key);
            release_cache.releases.retain(|key, _| is_needed(key));
            for pin in self.pins.source.pins().unwrap_or_default() {
                if pin.strip_prefix(RELEASE).is_some_and(|key| !is_needed(key)) {
                    self.pins.remove(&pin);
                }
            }
        }
        self.release_cache = Some(release_cache);
        if has_gained {
            self.mark_withdrawn();
        }
        has_gained
    }

    /// The releases in which a cluster failed for a reason that may pass.
    pub fn unfinished(&self) -> Vec<Arc<Release>> {
        let releases = self
            .release_cache
            .iter()
            .flat_map(|it| it.releases.values().flatten());
        let is_unfinished = |release: &&Arc<Release>| {
            let mut renders = release.renders.values();
            renders.any(|render| render.as_ref().is_err_and(|fault| fault.is_transient))
        };
        releases.filter(is_unfinished).cloned().collect()
    }

    /// Renders those again, and says whether that changed anything.
    pub fn finish(&mut self) -> bool {
        let mut has_changed = false;
        for old in self.unfinished() {
            let (Some(new), Some(release_cache)) = (self.find(&old.key), &mut self.release_cache)
            else {
                continue;
            };
            // What has rendered stays as it is: it may have been delivered.
            let mut renders = new.renders.clone();
            renders.extend(old.renders.clone().into_iter().filter(|(_, it)| it.is_ok()));
            let release = Arc::new(Release {
                key: old.key.clone(),
                ..Release::of(&old.outline.revision, Arc::clone(&old.fleet), renders)
            });
            has_changed |= release.outline.prints != old.outline.prints;
            if release_cache.newest.key == old.key {
                release_cache.newest = Arc::clone(&release);
            }
            release_cache
                .releases
                .insert(old.key.clone(), Some(release));
        }
        has_changed
    }

    fn find(&self, key: &Key) -> Option<Arc<Release>> {
        let pin = format!("{RELEASE}{key}");
        let commit = key
            .split_once('+')
            .map_or(key.as_str(), |(commit, _)| commit);
        let snapshot = self
            .pins
            .snapshot(&pin)
            .or_else(|| self.pins.source.at(commit).inspect_err(warn).ok().flatten())?;
        // Another replica's release has no record here.
        let discovered = self
            .pins
            .discovered(&pin)
            .unwrap_or_else(|| Arc::clone(&self.discovered));
        let release = self.render(&snapshot, &discovered).inspect_err(warn).ok()?;
        self.pins.set(&pin, &snapshot, &discovered);
        Some(Arc::new(Release {
            key: key.clone(),
            ..release
        }))
    }

    fn render(
        &self,
        snapshot: &Snapshot,
        discovered: &Arc<Discovered>,
    ) -> Result<Release, Diagnostic> {
        Release::render(snapshot, discovered, helm::run, |cluster| {
            let mode = if self.writes {
                cluster.mode
            } else {
                Mode::Observe
            };
            self.selection.includes(cluster).then(|| Cluster {
                mode,
                ..cluster.clone()
            })
        })
    }

    fn mark_withdrawn(&mut self) {
        let Some(release_cache) = &mut self.release_cache else {
            return;
        };
        let newest = &release_cache.newest.outline.revision.id;
        let releases = release_cache.releases.values().flatten();
        let withdrawn = releases.filter(|it| {
            let is_kept = (self.pins.source).is_ancestor(&it.outline.revision.id, newest);
            // After an error it may have been force-pushed away, so no further wave gets it.
            let is_kept = is_kept.inspect_err(warn).unwrap_or(Some(false));
            is_kept == Some(false) && it.key != release_cache.newest.key
        });
        release_cache.withdrawn = withdrawn.map(|release| release.key.clone()).collect();
    }
}
