//! What shards must know of each other for a wave's limits, its failures and a pause to hold across them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Halt, Outcome, Pause, Phase, Rollout, Rules, Step, World};
use crate::repo::fleet::Shards;

/// What one shard has under way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShardLoad {
    waves: BTreeMap<String, WaveLoad>,
    /// The latest that it was given.
    pause: Option<Pause>,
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
        let others = shards.others().filter_map(|it| said.get(&it.name).cloned());
        self.set_other_shards(Ok(others.collect()));
        let outcome = self.step(world);
        let before = said.get(&shards.own).cloned().unwrap_or_default();
        (self.own_load(world.rules, before), outcome)
    }

    /// A step of a shard that cannot hear the others, and so starts no cluster.
    pub fn step_alone(&mut self, world: World<'_>, why: String) -> Option<Outcome> {
        self.set_other_shards(Err(why));
        self.step(world)
    }

    fn set_other_shards(&mut self, others: OtherShards) {
        if self.other_shards.as_ref() != Some(&others) {
            self.other_shards = Some(others);
            self.invalidate();
        }
    }

    /// `before` is what this shard last said. That stands until it has read its clusters again.
    fn own_load(&self, rules: &Rules, before: ShardLoad) -> ShardLoad {
        let mut waves = BTreeMap::new();
        for wave in &rules.waves {
            let own = wave
                .clusters
                .difference(&rules.read_only)
                .filter_map(|name| Some((name, self.members.get(name)?)));
            let (mut load, mut is_unread) = (WaveLoad::default(), false);
            for (name, member) in own {
                let record = member.record.as_deref();
                is_unread |= member.is_connecting();
                load.at_gate += usize::from(record.is_some_and(|it| it.state.gate().is_some()));
                load.nodes += member.load();
                load.moving_nodes += if is_moving(member.phase()) {
                    member.load()
                } else {
                    0
                };
                load.failed.extend(
                    record
                        .and_then(|it| it.halt.as_ref())
                        .is_some_and(Halt::is_failure)
                        .then(|| name.clone()),
                );
            }
            if let Some(earlier) = before.waves.get(&wave.name).filter(|_| is_unread) {
                (load.at_gate, load.nodes) = (
                    load.at_gate.max(earlier.at_gate),
                    load.nodes.max(earlier.nodes),
                );
                load.moving_nodes = load.moving_nodes.max(earlier.moving_nodes);
                load.failed.extend(earlier.failed.iter().cloned());
            }
            waves.insert(wave.name.clone(), load);
        }
        ShardLoad {
            waves,
            pause: self.pause.clone().or(before.pause),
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

    /// Its own shard speaks for it, so it must not be counted twice.
    pub(super) fn is_elsewhere(&self, name: &str) -> bool {
        self.rollout.other_shards.is_some() && self.world.rules.read_only.contains(name)
    }
}
