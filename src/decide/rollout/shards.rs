//! What shards must know of each other for a wave's limits, its failures and a pause to hold across them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::record::{Transition, Version};
use super::{Cause, Halt, Outcome, Pause, Phase, Release, Render, Rollout, Step, World};
use crate::repo::fleet::{OnFailure, Shards};

/// What one shard has under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShardLoad {
    waves: BTreeMap<String, WaveLoad>,
    /// The latest that it was given.
    pause: Option<Pause>,
    /// For each release that has failed in it, one such cluster and its halt.
    failures: BTreeMap<String, Halt>,
    /// Whether it has ever read all its clusters. Until then, its zeros mean nothing.
    is_known: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WaveLoad {
    pub at_gate: usize,
    /// Those that await replacement.
    pub nodes: usize,
    /// Those of them in clusters that are not stuck.
    moving_nodes: usize,
    pub failed: BTreeSet<String>,
}

/// Those of the other shards, or why they are unknown.
pub type OtherShards = Result<Vec<ShardLoad>, String>;

impl Rollout {
    /// A step of one shard, given what each last said. Also gives what this one says now.
    pub fn step_among(
        &mut self,
        world: World<'_>,
        shards: &Shards,
        said: &BTreeMap<String, ShardLoad>,
    ) -> (ShardLoad, Option<Outcome>) {
        let others = shards.others().map(|shard| {
            let load = said.get(&shard.name).filter(|it| it.is_known).cloned();
            load.ok_or_else(|| format!("the shard `{}` has yet to read its clusters", shard.name))
        });
        self.set_other_shards(others.collect());
        let outcome = self.step(world);
        let before = said.get(&shards.own).cloned().unwrap_or_default();
        (self.own_load(world, before), outcome)
    }

    /// A step of a shard that cannot hear the others, and so starts no cluster.
    pub fn step_alone(&mut self, world: World<'_>, why: String) -> Option<Outcome> {
        self.set_other_shards(Err(why));
        self.step(world)
    }

    /// Why the last step was made without the other shards, if it was.
    pub fn why_alone(&self) -> Option<&str> {
        Some(self.other_shards.as_ref()?.as_ref().err()?)
    }

    fn set_other_shards(&mut self, others: OtherShards) {
        if self.other_shards.as_ref() != Some(&others) {
            self.other_shards = Some(others);
            self.invalidate();
        }
    }

    /// `before` is what this shard last said. That stands until it has read its clusters again.
    fn own_load(&self, world: World<'_>, before: ShardLoad) -> ShardLoad {
        let (rules, newest) = (world.rules, &world.history.newest);
        let (mut waves, mut failures) = (BTreeMap::new(), BTreeMap::<_, Halt>::new());
        let mut has_read_all = true;
        for wave in &rules.waves {
            let own = wave.clusters.difference(&rules.read_only);
            let managed = own.filter(|name| newest.renders_for(name) != Some(&Render::Observed));
            let (mut load, mut is_unread) = (WaveLoad::default(), false);
            for (name, member) in managed.filter_map(|name| Some((name, self.members.get(name)?))) {
                let record = member.record.as_deref();
                is_unread |= member.is_connecting();
                load.at_gate += usize::from(record.is_some_and(|it| it.state.gate().is_some()));
                load.nodes += member.load();
                load.moving_nodes += member.load() * usize::from(is_moving(member.phase()));
                if let Some(halt) =
                    record.and_then(|it| it.halt.as_deref().filter(|it| it.is_failure()))
                {
                    load.failed.insert(name.clone());
                    if failures.values().all(|it| it.release != halt.release) {
                        failures.insert(name.clone(), halt.clone());
                    }
                }
            }
            if let Some(earlier) = before.waves.get(&wave.name).filter(|_| is_unread) {
                load.at_gate = load.at_gate.max(earlier.at_gate);
                load.nodes = load.nodes.max(earlier.nodes);
                load.moving_nodes = load.moving_nodes.max(earlier.moving_nodes);
                load.failed.extend(earlier.failed.iter().cloned());
            }
            has_read_all &= !is_unread;
            waves.insert(wave.name.clone(), load);
        }
        failures.extend(before.failures.into_iter().filter(|_| !has_read_all));
        ShardLoad {
            waves,
            pause: self.pause.clone().or(before.pause),
            failures,
            is_known: before.is_known || has_read_all,
        }
    }
}

/// A later wave's cluster counts against the cap on nodes only while this holds.
pub(super) fn is_moving(phase: Option<Phase>) -> bool {
    phase.is_none_or(|it| it.is_moving() || it == Phase::Halted)
}

impl Step<'_> {
    fn other_shards(&self) -> impl Iterator<Item = &ShardLoad> {
        self.rollout.other_shards.iter().flatten().flatten()
    }

    pub(super) fn pauses_elsewhere(&self) -> impl Iterator<Item = &Pause> {
        self.other_shards().flat_map(|it| &it.pause)
    }

    /// The other shards' clusters in one wave, and their nodes in all waves.
    pub(super) fn load_elsewhere(&self, position: usize) -> WaveLoad {
        let (waves, mut sum) = (&self.world.rules.waves[..=position], WaveLoad::default());
        for (name, load) in self.other_shards().flat_map(|it| &it.waves) {
            let is_later = waves.iter().all(|it| it.name != *name);
            sum.nodes += if is_later {
                load.moving_nodes
            } else {
                load.nodes
            };
            if *name == waves[position].name {
                sum.at_gate += load.at_gate;
                sum.failed.extend(load.failed.iter().cloned());
            }
        }
        sum
    }

    pub(super) fn failures_elsewhere(&self) -> impl Iterator<Item = (&String, &Halt)> {
        self.other_shards().flat_map(|it| &it.failures)
    }

    /// Halts this shard's clusters that have a change which has failed in another.
    pub(super) fn follow_failures_elsewhere(&mut self) {
        let failures = self.failures_elsewhere();
        for (origin, failure) in Vec::from_iter(failures.map(|(a, b)| (a.clone(), b.clone()))) {
            for name in self.world.rules.clusters() {
                if let Some(halt) = self.halt_after(name, &origin, &failure) {
                    self.edit(name, |record| record.apply(Transition::Halt(halt)));
                }
            }
        }
    }

    /// `None` unless the cluster has the failed change, from that release or a later one. It goes
    /// back to the last release that it passed or, if that has the change too, to the last that
    /// the failed cluster passed.
    fn halt_after(&mut self, name: &str, origin: &str, failure: &Halt) -> Option<Halt> {
        let (history, now) = (self.world.history, self.world.now);
        let record = self.record(name).filter(|it| it.halt.is_none())?;
        let version = record.release.clone().filter(|it| !it.skipped)?;
        if self.is_elsewhere(name) || !self.is_managed(name) {
            return None;
        }
        let previous = record.previous.clone();
        let pools = record.state.gate().map(|it| it.pools()).unwrap_or_default();
        self.outcome.wanted.positions.insert(version.key.clone());
        let failed = self.load(&failure.release)??;
        let is_later = history.is_on_branch(&failed.key)
            && history.position(&version.key) > history.position(&failed.key);
        if version.key != failed.key && !is_later {
            return None;
        }
        let bad = failed.desired_for(name)?;
        let current = self.want_release_of(name, &version)??.desired_for(name)?;
        let change = failure.change.only_changed_fields(bad);
        if !change.is_in(current) {
            return None;
        }
        let passed = match &previous {
            Some(previous) => self.want_release_of(name, previous)?,
            None => None,
        };
        let floor = match &failure.target {
            Some(target) => self
                .load(&target.key)?
                .filter(|it| history.is_on_branch(&it.key)),
            None => None,
        };
        if floor
            .and_then(|it| it.desired_for(name))
            .is_some_and(|it| change.is_in(it))
        {
            return None;
        }
        let earlier = [
            previous.zip(passed),
            floor.and_then(|it| Some((Version::of(it, name, now)?, it))),
        ];
        let has_it =
            |release: &Release| release.desired_for(name).is_none_or(|it| change.is_in(it));
        let had_a_release = earlier.iter().any(Option::is_some);
        let target = earlier.into_iter().flatten().find(|(_, it)| !has_it(it));
        let (target, cluster) = (target.map(|(version, _)| version), origin.into());
        if target.is_none() && had_a_release {
            return None;
        }
        // The halt must bar what the cluster runs now.
        let to_fix = Some(failure.change.taken_of(bad)).filter(|it| it.is_in(current));
        Some(Halt {
            pools,
            rolls_back: self.world.rules.on_failure == OnFailure::Rollback && target.is_some(),
            target,
            ..Halt::new(
                &failure.release,
                Cause::FailureIn { cluster },
                to_fix.unwrap_or(change),
                failure.since,
            )
        })
    }

    /// Two shards would reach different verdicts, so only the one that opened a gate decides it.
    pub(super) fn is_judged_elsewhere(&self, name: &str) -> bool {
        let saved = self
            .member(name)
            .seen()
            .ok()
            .and_then(|it| it.record.as_ref());
        self.is_elsewhere(name) && saved.is_some_and(|it| it.state.gate().is_some())
    }

    /// Its own shard speaks for it, so it must not be counted twice.
    pub(super) fn is_elsewhere(&self, name: &str) -> bool {
        self.rollout.other_shards.is_some() && self.world.rules.read_only.contains(name)
    }
}
