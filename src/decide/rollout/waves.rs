//! Which release each wave takes, and when it has passed one.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::observation::Delivery;
use super::record::{State, Version};
use super::{EventKind, Pause, Phase, Record, Release, ReleaseKey, Render, Step};
use crate::model::humanize::list;
use crate::repo::render::Manifest;

/// All of this can be worked out again from the records, if less exactly.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WaveState {
    pub target: Option<ReleaseKey>,
    /// Whether any cluster has started on the target.
    pub has_begun: bool,
    pub passed: Option<ReleaseKey>,
    pub passed_at: Timestamp,
    /// The clusters whose proof of that was skipped, or the wave itself if it has none.
    pub skipped: BTreeSet<String>,
    /// By cluster, the digest that an approval would bind to.
    #[serde(skip)]
    pub awaiting_approval: Vec<(String, String)>,
}

impl<'a> Step<'a> {
    pub(super) fn wave_state(&mut self, position: usize) -> &mut WaveState {
        let name = &self.world.rules.waves[position].name;
        self.rollout.waves.entry(name.clone()).or_default()
    }

    fn remembered(
        &self,
        position: usize,
        key: fn(&WaveState) -> &Option<ReleaseKey>,
    ) -> Option<&'a Release> {
        let state = self
            .rollout
            .waves
            .get(&self.world.rules.waves[position].name)?;
        Some(self.world.history.get(key(state).as_ref()?)?)
    }

    pub(super) fn target(&self, position: usize) -> Option<&'a Release> {
        self.remembered(position, |state| &state.target)
    }

    pub(super) fn passed(&self, position: usize) -> Option<&'a Release> {
        self.remembered(position, |state| &state.passed)
    }

    /// Asks for a release. `None` until it has been looked for.
    pub(super) fn load(&mut self, key: &ReleaseKey) -> Option<Option<&'a Release>> {
        self.outcome.wanted.releases.insert(key.clone());
        self.world.history.releases.get(key).map(Option::as_deref)
    }

    /// A release that gives a cluster this render. `None` until its own has been looked for. Any
    /// will do, so that a fleet needs no render for each commit that last changed a cluster.
    pub(super) fn release_of(&self, name: &str, version: &Version) -> Option<Option<&'a Release>> {
        let history = self.world.history;
        let target = self
            .world
            .rules
            .position_of(name)
            .and_then(|it| self.target(it));
        let own = history.releases.get(&version.key);
        let preferred = [
            target,
            own.and_then(Option::as_deref),
            Some(&*history.newest),
        ];
        let mut all = preferred
            .into_iter()
            .flatten()
            .chain(history.releases.values().flatten().map(Arc::as_ref));
        let found = all.find(|release| release.digest(name) == Some(&version.digest));
        (found.is_some() || own.is_some()).then_some(found)
    }

    pub(super) fn want_release_of(
        &mut self,
        name: &str,
        version: &Version,
    ) -> Option<Option<&'a Release>> {
        let found = self.release_of(name, version);
        let key = found.flatten().map_or(&version.key, |release| &release.key);
        if !self.outcome.wanted.releases.contains(key) {
            self.outcome.wanted.releases.insert(key.clone());
        }
        found
    }

    /// The pools that a cluster is retiring and the newest commit has again, as they were before.
    pub(super) fn restored_pools(&self, name: &str, record: &Record) -> Vec<Arc<Manifest>> {
        if !record.is_pending() {
            return Vec::new();
        }
        let objects = |version: &Option<Version>| {
            let release = self.release_of(name, version.as_ref()?)??;
            Some(&release.desired_for(name)?.rendered.objects)
        };
        let newest = self.world.history.tip().desired_for(name);
        let Some(((before, now), newest)) = objects(&record.previous)
            .zip(objects(&record.release))
            .zip(newest)
        else {
            return Vec::new();
        };
        let is_restored = |it: &&Arc<Manifest>| {
            it.id.is_pool()
                && !now.contains_key(&it.id)
                && newest.rendered.objects.contains_key(&it.id)
        };
        before.values().filter(is_restored).cloned().collect()
    }

    /// The latest pause or resume that any cluster of a wave has, or that this driver was given.
    pub(super) fn pause_of(&self, position: usize) -> Option<&Pause> {
        let records = self.world.rules.waves[position]
            .clusters
            .iter()
            .filter_map(|name| self.record(name));
        let pauses = records
            .flat_map(|record| &record.pause)
            .chain(&self.rollout.pause)
            .chain(self.pauses_elsewhere());
        pauses.max_by_key(|pause| (pause.act.at, !pause.ended))
    }

    pub(super) fn advance_wave(&mut self, position: usize, is_placing: bool) {
        self.share_pause(position);
        self.forget_what_is_rejected(position);
        let history = self.world.history;
        let offered = match position.checked_sub(1) {
            None => Some(&*history.newest),
            Some(earlier) => self.passed(earlier),
        };
        let key = offered.map(|release| release.key.clone());
        if key != self.wave_state(position).target
            && !self.finishes_first(position, offered, is_placing)
        {
            let state = self.wave_state(position);
            (state.target, state.has_begun) = (key, false);
        }
        self.admit(position, is_placing);
        if let Some(offered) = offered.filter(|_| !is_placing) {
            self.note_pass(position, offered);
        }
    }

    fn share_pause(&mut self, position: usize) {
        let Some(pause) = self.pause_of(position).cloned() else {
            return;
        };
        for name in &self.world.rules.waves[position].clusters {
            let own = self.record(name).map(|record| record.pause.as_ref());
            if own.is_some_and(|own| own != Some(&pause) && (own.is_some() || !pause.ended)) {
                self.edit(name, |record| record.pause = Some(pause.clone()));
            }
        }
    }

    fn forget_what_is_rejected(&mut self, position: usize) {
        let Some(key) = self.wave_state(position).passed.clone() else {
            return;
        };
        let history = self.world.history;
        let is_void = |it: Option<&Release>| {
            it.is_none_or(|it| !history.is_on_branch(&it.key) || self.rejection(it).is_some())
        };
        if history
            .releases
            .get(&key)
            .is_some_and(|it| is_void(it.as_deref()))
        {
            self.wave_state(position).passed = None;
        }
    }

    /// A later wave finishes one release before it takes the next, unless it is stuck: then the
    /// next may be the fix.
    fn finishes_first(
        &mut self,
        position: usize,
        offered: Option<&Release>,
        is_placing: bool,
    ) -> bool {
        let history = self.world.history;
        let is_superseded = |target: &Release| {
            offered.is_some_and(|it| history.position(&it.key) > history.position(&target.key))
        };
        if position == 0
            || !self.wave_state(position).has_begun
            || !self.target(position).is_some_and(is_superseded)
        {
            return false;
        }
        // Only trying tells whether it is stuck.
        self.admit(position, is_placing);
        let mut clusters = self.world.rules.waves[position].clusters.iter();
        clusters.any(|name| self.phase(name).is_some_and(Phase::is_moving))
    }

    pub(super) fn phase(&self, name: &str) -> Option<Phase> {
        let said = self.statuses.get(name).map(|it| it.phase);
        said.filter(|phase| *phase != Phase::Done)
            .or(self.member(name).phase())
    }

    /// Only a release that the wave was offered can pass it: the present one, its target, or the
    /// last that one of its clusters passed.
    fn note_pass(&mut self, position: usize, offered: &'a Release) {
        let (history, wave) = (self.world.history, &self.world.rules.waves[position]);
        let before = self.wave_state(position).passed.clone();
        if before.as_ref() == Some(&offered.key) {
            return;
        }
        let floor = before.as_ref().and_then(|key| history.position(key));
        let qualifies = |step: &Self, it: &Release| {
            let place = history.position(&it.key);
            history.is_on_branch(&it.key)
                && floor < place
                && place <= history.position(&offered.key)
                && step.has_passed(position, it)
                && step.rejection(it).is_none()
        };
        let mut found = [Some(offered), self.target(position)]
            .into_iter()
            .flatten()
            .find(|it| qualifies(self, it));
        if found.is_none() && self.world.rules.gated {
            let good = wave
                .clusters
                .iter()
                .filter_map(|name| self.record(name)?.last_good());
            let latest = good
                .max_by_key(|version| version.since)
                .map(|version| version.key.clone());
            found = latest
                .and_then(|key| self.load(&key)?)
                .filter(|it| qualifies(self, it));
        }
        let Some(release) = found else { return };
        let earlier = before.and_then(|key| history.get(&key));
        let is_news = earlier.is_some_and(|it| {
            wave.clusters
                .iter()
                .any(|name| it.digest(name) != release.digest(name))
        });
        let skipped = self.skipped_in(position, release);
        let (kind, message) = match skipped.is_empty() {
            true => (
                EventKind::WavePassed,
                format!("wave {} passed {}", wave.name, release.key),
            ),
            false => (
                EventKind::WaveSkipped,
                format!(
                    "wave {} is done with {}, with {} skipped",
                    wave.name,
                    release.key,
                    list(&skipped, 5)
                ),
            ),
        };
        let (now, state) = (self.world.now, self.wave_state(position));
        (state.passed, state.passed_at, state.skipped) = (Some(release.key.clone()), now, skipped);
        if is_news && self.world.rules.gated {
            self.emit(kind, Some(&release.key), None, message).wave = Some(wave.name.clone());
        }
    }

    /// For a wave that lets a release on: those that have not proved it.
    fn skipped_in(&self, position: usize, release: &Release) -> BTreeSet<String> {
        let (wave, skips) = (&self.world.rules.waves[position], self.skips(position));
        let is_skipped = |name: &&String| {
            let digest = release.digest(name);
            match self
                .record(name)
                .and_then(Record::last_good)
                .filter(|it| Some(&it.digest) == digest)
            {
                Some(own) if own.skipped || self.vouches(name) => own.skipped,
                _ => skips.contains(&(name, digest.map_or(&release.key.0, |it| &it.0))),
            }
        };
        wave.clusters
            .iter()
            .chain([&wave.name])
            .filter(is_skipped)
            .cloned()
            .collect()
    }

    /// Only a pass lets a change on, so a wave with no managed cluster has passed nothing. Nobody
    /// waits for the last wave, so there one cluster's pass is enough if the others are stuck.
    fn has_passed(&self, position: usize, release: &Release) -> bool {
        let (waves, wave) = (&self.world.rules.waves, &self.world.rules.waves[position]);
        let is_last = position + 1 == waves.len();
        let skips = self.skips(position);
        let is_skipped = |subject: &str, what: &str| skips.contains(&(subject, what));
        let is_stuck = |name: &str| {
            self.member(name)
                .seen()
                .is_err_and(|it| it.0 == Phase::Unreachable)
                || matches!(
                    self.phase(name),
                    Some(Phase::Blocked | Phase::NeedsOperator)
                )
        };
        let mut passes = 0;
        for name in wave.clusters.iter().filter(|name| self.is_managed(name)) {
            let has_passed = match release.renders_for(name) {
                None | Some(Render::Observed) => continue,
                Some(Render::Broken(_)) => is_skipped(name, &release.key.0),
                Some(Render::Managed(digest)) => {
                    let good = self.record(name).and_then(Record::last_good);
                    let is_good = good.is_some_and(|it| it.digest == *digest);
                    is_skipped(name, &digest.0) || (is_good && self.vouches(name))
                }
            };
            if !(has_passed || (is_last && is_stuck(name))) {
                return false;
            }
            passes += usize::from(has_passed);
        }
        let is_unmanaged = !self.has_managed_cluster(position);
        let is_needed = self
            .world
            .rules
            .clusters_from(position + 1)
            .any(|name| self.is_managed(name));
        passes > 0 || (is_unmanaged && (!is_needed || is_skipped(&wave.name, &release.key.0)))
    }

    /// One that no gate has judged, and that refuses our writes, may only look as if it had passed.
    fn vouches(&self, name: &str) -> bool {
        let is_found = self.record(name).is_some_and(|it| it.state == State::Found);
        let seen = self.member(name).seen();
        seen.is_ok_and(|it| {
            !is_found || (it.planned.is_some() && !matches!(it.delivery, Delivery::Stopped(_)))
        })
    }

    /// The skips that can release the clusters after this wave.
    pub(super) fn skips(&self, position: usize) -> BTreeSet<(&str, &str)> {
        let later = self
            .world
            .rules
            .clusters_from(position + 1)
            .filter_map(|name| self.record(name));
        let skips = later
            .flat_map(|record| &record.skips)
            .chain(&self.rollout.skips);
        skips
            .map(|(subject, what)| (subject.as_str(), what.as_str()))
            .collect()
    }
}
