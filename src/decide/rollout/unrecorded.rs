//! Clusters that have no record: new ones, and those that 0.1.0 left. Their marks say what they run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::gate::Gate;
use super::halt::Fingerprint;
use super::observation::{FieldChange, Object, Preview};
use super::record::{State, Transition, Version};
use super::{
    Approval, Cause, EventKind, Freeze, Halt, Pause, Phase, Position, Record, Release, ReleaseKey,
    Rollout, Step, Wait, World,
};
use crate::decide::plan::Consent;
use crate::model::karpenter::{Effect, ObjectId, SpecChange};
use crate::repo::render::Desired;

/// What the store of 0.1.0 says of a cluster, beyond its marks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inherited {
    pub assigned: Option<ReleaseKey>,
    /// The last that it passed before that one.
    pub good: Option<ReleaseKey>,
    pub is_at_gate: bool,
    pub has_passed: bool,
    /// The release that it was to be rolled back to.
    pub returning: Option<ReleaseKey>,
    /// The reason and the evidence, if it failed there.
    pub failure: Option<(String, Vec<String>)>,
    pub approval: Option<Approval>,
}

impl Rollout {
    pub fn inherit(
        pause: Option<Pause>,
        clusters: impl IntoIterator<Item = (String, Inherited, Vec<Consent>, Option<Freeze>)>,
    ) -> Self {
        let members = clusters
            .into_iter()
            .map(|(name, inherited, consents, freeze)| {
                let member = super::Member {
                    inherited: Some(inherited),
                    consents,
                    freeze,
                    ..Default::default()
                };
                (name, member.into())
            });
        Self {
            members: members.collect(),
            pause,
            ..Self::default()
        }
    }
}

pub fn not_fetched(key: &ReleaseKey) -> Wait {
    let advice = "fetch the whole history, or give --repo";
    (
        Phase::Blocked,
        format!("it runs {key}, which this shallow checkout lacks: {advice}"),
    )
}

/// The spec fields in which two renders of one cluster differ, in the objects that both have.
pub fn changes_between(before: &Desired, after: &Desired) -> Vec<FieldChange> {
    let changed = after.rendered.objects.iter().flat_map(|(id, after)| {
        let before = before
            .rendered
            .objects
            .get(id)
            .filter(|before| *before != after)?;
        let (before, after) = (before.spec(), after.spec());
        let change = SpecChange {
            kind: &id.kind,
            before: &before,
            after: &after,
            hash_version: None,
        };
        let field = |(path, effect)| FieldChange {
            object: id.clone(),
            path: Some(path),
            launches: effect != Effect::ReplacesNone,
        };
        Some(Vec::from_iter(change.effects().map(field)))
    });
    changed.flatten().collect()
}

/// The name of a cluster of a later wave, and what a release would change there.
type Lag<'a> = (&'a String, Arc<Preview>);

impl<'a> Step<'a> {
    /// Says whether a gate may yet have to be opened for what was found, so that none may start.
    pub(super) fn place_unrecorded(&mut self) -> bool {
        let rules = self.world.rules;
        for name in rules.clusters() {
            if self.record(name).is_none()
                && self.is_managed(name)
                && let Err(wait) = self.place(name)
            {
                self.set_status(name, wait);
            }
        }
        let mut is_placing = false;
        for position in 0..rules.waves.len().saturating_sub(1) {
            let mut lags = BTreeMap::new();
            for name in &rules.waves[position].clusters {
                is_placing |= matches!(
                    self.verify(name, position, &mut lags),
                    Err((Phase::Planning, _))
                );
            }
        }
        is_placing
    }

    fn place(&mut self, name: &str) -> Result<(), Wait> {
        let World { rules, history, .. } = self.world;
        if rules.gated && rules.job.is_none() && self.member(name).is_connecting() {
            // Most clusters run the newest release. Asking for its plan now saves a second pass.
            self.ask_for_detail(name).insert(history.newest.key.clone());
        }
        let seen = Arc::clone(self.member(name).seen()?);
        let inherited = self.member(name).inherited.clone().unwrap_or_default();
        let mut record = Record {
            approval: inherited.approval.clone(),
            ..Record::default()
        };
        if self.world.rules.gated || seen.was_rolled_back || inherited.assigned.is_some() {
            self.ask_for_detail(name);
            let release = match self.load_or_wait(inherited.assigned.as_ref())? {
                Some(release) => Some(release),
                None => self.find_release(name, &seen.last_commits)?,
            };
            record.release = release.and_then(|it| Version::of(it, name, self.world.now));
            if let Some(halt) = self.halt_from_marks(name)? {
                (record.state, record.halt) = (State::RolledBack, Some(halt.into()));
            } else if let Some(release) = release {
                self.take_over(name, release, &inherited, &mut record)?;
            }
        }
        if let Some(Version { key, .. }) = &record.release {
            self.emit(
                EventKind::Found,
                Some(key),
                Some(name),
                format!("found on {key}"),
            );
        }
        // The previews that were requested to find its release are no longer needed.
        self.previews.remove(name);
        let member = self.rollout.members.entry(name.into()).or_default();
        member.record = Some(Arc::default());
        member.edit(&self.rollout.writer, |empty| *empty = record);
        Ok(())
    }

    pub(super) fn load_or_wait(
        &mut self,
        key: Option<&ReleaseKey>,
    ) -> Result<Option<&'a Release>, Wait> {
        key.map_or(Ok(None), |key| {
            self.load(key)
                .ok_or_else(|| (Phase::Planning, format!("reading {key}")))
        })
    }

    /// The newest release, or else the one that last changed the cluster, if it has that render.
    fn find_release(
        &mut self,
        name: &str,
        marked: &BTreeSet<ReleaseKey>,
    ) -> Result<Option<&'a Release>, Wait> {
        let history = self.world.history;
        for key in [&history.newest.key].into_iter().chain(marked) {
            let release = self.load_or_wait(Some(key))?;
            if history.position(key) == Some(Position::NotFetched) {
                return Err(not_fetched(key));
            }
            if let Some(release) = release.filter(|it| it.digest(name).is_some())
                && self.preview(name, release)?.changes.is_empty()
            {
                return Ok(Some(release));
            }
        }
        Ok(None)
    }

    fn halt_from_marks(&mut self, name: &str) -> Result<Option<Halt>, Wait> {
        let newest = &*self.world.history.newest;
        let objects = self.member(name).detail()?.objects.iter();
        let rejected = BTreeMap::from_iter(
            objects.filter_map(|(id, it)| Some((id.clone(), ReleaseKey(it.rejected.clone()?)))),
        );
        let Some(desired) = newest.desired_for(name).filter(|_| !rejected.is_empty()) else {
            return Ok(None);
        };
        let mut fields = self.preview(name, newest)?.changes.clone();
        fields.retain(|field| rejected.contains_key(&field.object));
        let launches = fields.iter().any(|field| field.launches);
        fields.retain(|field| field.launches == launches);
        let Some(key) = fields.first().and_then(|field| rejected.get(&field.object)) else {
            return Ok(None);
        };
        // If that commit is gone, any further change to those objects may be the same one.
        let bad = self
            .load_or_wait(Some(key))?
            .and_then(|it| it.desired_for(name));
        let change = Fingerprint::of(fields, bad.unwrap_or(desired));
        let stands = change.is_in(desired);
        Ok(stands.then(|| Halt {
            rolls_back: true,
            ..Halt::new(key, Cause::Marks, change, self.world.now)
        }))
    }

    /// Adds what the store of 0.1.0 said of a cluster.
    fn take_over(
        &mut self,
        name: &str,
        release: &Release,
        inherited: &Inherited,
        record: &mut Record,
    ) -> Result<(), Wait> {
        let now = self.world.now;
        let good = self.load_or_wait(inherited.good.as_ref())?;
        let target = self.load_or_wait(inherited.returning.as_ref())?;
        record.previous = good
            .and_then(|it| Version::of(it, name, now))
            .filter(|it| Some(&it.digest) != release.digest(name));
        let target = target.and_then(|it| Version::of(it, name, now));
        match target
            .zip(release.desired_for(name))
            .filter(|_| inherited.failure.is_none())
        {
            Some((target, desired)) => {
                let halt = Halt::new(
                    &release.key,
                    Cause::Marks,
                    Fingerprint::of(Vec::new(), desired),
                    now,
                );
                record.halt = Some(Box::new(Halt {
                    target: Some(target),
                    rolls_back: true,
                    ..halt
                }));
            }
            None if inherited.is_at_gate => {
                self.reopen_gate(name, (good, release), inherited, record)?
            }
            None if inherited.has_passed => record.state = State::Passed,
            None => {}
        }
        Ok(())
    }

    fn reopen_gate(
        &mut self,
        name: &str,
        (good, release): (Option<&Release>, &Release),
        inherited: &Inherited,
        record: &mut Record,
    ) -> Result<(), Wait> {
        let preview = self.preview(name, release)?;
        let (detail, is_first) = (
            self.member(name).detail()?,
            self.world.rules.position_of(name) == Some(0),
        );
        let renders = good
            .and_then(|it| it.desired_for(name))
            .zip(release.desired_for(name));
        let mut gate = Gate::open(detail);
        for change in renders
            .iter()
            .flat_map(|(before, after)| changes_between(before, after))
        {
            if !preview.changes.iter().any(|it| it.overlaps(&change)) {
                gate.add_written(change, detail, is_first);
            }
        }
        gate.add(&preview, detail, |_| is_first);
        if let Some(((reason, evidence), desired)) =
            inherited.failure.clone().zip(release.desired_for(name))
        {
            let errors = detail.error_keys();
            let change = Fingerprint::of(
                super::halt::fields_to_fix(&gate.changes, &errors, desired),
                desired,
            );
            let halt = Halt::new(
                &release.key,
                Cause::Failure {
                    reason,
                    evidence,
                    errors,
                },
                change,
                self.world.now,
            );
            record.halt = Some(Box::new(Halt {
                pools: gate.pools(),
                target: record.previous.clone(),
                ..halt
            }));
        }
        self.rollout
            .failures
            .extend(record.halt.iter().map(|_| name.to_owned()));
        record.state = if record.halt.is_some() {
            State::Failed(gate.into())
        } else {
            State::Pending(gate.into())
        };
        Ok(())
    }

    /// The clusters after a wave that lack something of a release. One that cannot be read is left
    /// out until it answers.
    fn lagging(&mut self, position: usize, release: &Release) -> Result<Vec<Lag<'a>>, Wait> {
        let (mut lagging, mut wait) = (Vec::new(), None);
        for name in self.world.rules.clusters_from(position + 1) {
            let digest = release.digest(name).filter(|_| self.is_managed(name));
            let preview = match self.record(name) {
                _ if digest.is_none() => continue,
                Some(record) if record.digest() == digest => continue,
                Some(_) => self.preview(name, release),
                None if self.phase(name) == Some(Phase::Planning) => {
                    Err((Phase::Planning, format!("waits to hear from {name}")))
                }
                None => continue,
            };
            match preview {
                Ok(preview) => lagging.push((name, preview)),
                Err(planning @ (Phase::Planning, _)) => wait = Some(planning),
                Err(_) => {}
            }
        }
        wait.map_or(Ok(lagging), Err)
    }

    /// Opens a gate for a change that was found in place, and that a later wave lacks.
    fn verify(
        &mut self,
        name: &str,
        position: usize,
        lags: &mut BTreeMap<ReleaseKey, Result<Vec<Lag<'a>>, Wait>>,
    ) -> Result<(), Wait> {
        let record = self
            .record(name)
            .filter(|it| it.state == State::Found && self.is_managed(name));
        let version = record.and_then(|record| record.release.clone());
        let Some(release) = version.and_then(|it| self.want_release_of(name, &it)?) else {
            return Ok(());
        };
        let lagging = lags.entry(release.key.clone());
        let lagging = lagging.or_insert_with(|| self.lagging(position, release));
        let lagging = lagging.as_ref().map_err(Clone::clone)?;
        if lagging.is_empty() {
            return Ok(());
        }
        self.ask_for_detail(name);
        let history = self.world.history;
        let marked = self
            .member(name)
            .detail()?
            .objects
            .values()
            .map(|it| ReleaseKey(it.commit.clone()));
        let key_of =
            |step: &Self, other: &str| Some(step.record(other)?.release.as_ref()?.key.clone());
        let keys = BTreeSet::from_iter(
            marked.chain(lagging.iter().filter_map(|(other, _)| key_of(self, other))),
        );
        self.outcome.wanted.positions.extend(keys.iter().cloned());
        if keys.iter().any(|key| history.position(key).is_none()) {
            return Err((Phase::Planning, "looking for its commits in Git".into()));
        }
        let detail = self.member(name).detail()?;
        let mut gate = Gate::open(detail);
        for (other, preview) in lagging {
            let theirs = &self.member(other).detail()?.objects;
            let last_written = theirs.values().filter_map(|it| it.written).max();
            let is_ahead = |change: &&FieldChange| {
                let commit = theirs.get(&change.object).map(|it| &it.commit);
                let ours = detail
                    .objects
                    .get(&change.object)
                    .filter(|_| last_written.is_some());
                let is_later = |it: &Object| {
                    key_of(self, other).is_some_and(|key| {
                        history.position(&ReleaseKey(it.commit.clone())) > history.position(&key)
                    })
                };
                ours.is_some_and(|it| {
                    Some(&it.commit) != commit && (it.written >= last_written || is_later(it))
                })
            };
            for change in preview.changes.iter().filter(is_ahead) {
                gate.add_written(change.clone(), detail, position == 0);
            }
        }
        if !gate.changes.is_empty() {
            self.edit(name, |record| record.apply(Transition::Progress(gate)));
            (position..self.world.rules.waves.len())
                .for_each(|it| self.wave_state(it).passed = None);
        }
        Ok(())
    }

    /// An empty canary only creates its objects, which takes no node. It must still prove those
    /// whose change would replace nodes in a later wave.
    pub(super) fn needed_of_empty_cluster(
        &mut self,
        name: &str,
        position: usize,
        target: &Release,
    ) -> Result<BTreeMap<ObjectId, BTreeSet<String>>, Wait> {
        let is_empty = position == 0 && self.member(name).detail()?.objects.is_empty();
        let Some(desired) = target.desired_for(name).filter(|_| is_empty) else {
            return Ok(BTreeMap::new());
        };
        let objects = &desired.rendered.objects;
        let pools = BTreeSet::from_iter(
            objects
                .keys()
                .filter(|id| id.is_pool())
                .map(|id| id.name.clone()),
        );
        // A shard cannot tell what the other shards' clusters need.
        if self.rollout.other_shards.is_some() {
            let pools = objects.keys().filter(|id| id.is_pool());
            return Ok(pools
                .map(|id| (id.clone(), [id.name.clone()].into()))
                .collect());
        }
        let lagging = self.lagging(position, target)?;
        let needed = lagging.iter().flat_map(|(_, preview)| &preview.to_prove);
        Ok(needed
            .filter(|(id, _)| objects.contains_key(id))
            .map(|(id, theirs)| (id.clone(), theirs & &pools))
            .collect())
    }
}
