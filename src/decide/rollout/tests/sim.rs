//! A hub in miniature, over clusters in miniature. A tick is a minute.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::model::{Model, POOL, Spec};
use crate::decide::plan::fixtures::NOW;
use crate::decide::rollout::rules::Wave;
use crate::decide::rollout::*;
use crate::model::snapshot::Revision;

pub const FIRST: Spec = Spec {
    launch: 0,
    limit: 0,
};

pub struct Sim {
    pub rules: Rules,
    pub models: BTreeMap<String, Model>,
    pub commits: BTreeMap<Key, BTreeMap<String, Spec>>,
    /// Git's history, newest last.
    pub branch: Vec<Key>,
    pub state: State,
    /// As it was last stored.
    pub stored: State,
    pub outcome: Outcome,
    pub told: Vec<RolloutEvent>,
    pub now: Timestamp,
    outlines: BTreeMap<Key, Option<Arc<Outline>>>,
    withdrawn: BTreeSet<Key>,
    sights: BTreeMap<String, Sight>,
}

pub fn wave(name: &str, clusters: &[&str]) -> Wave {
    Wave {
        name: name.into(),
        clusters: clusters.iter().map(|name| name.to_string()).collect(),
        ..Wave::default()
    }
}

impl Sim {
    /// At rest on a first commit.
    pub fn new(waves: Vec<Wave>, size: impl Fn(&str) -> usize) -> Self {
        let rules = Rules {
            gated: true,
            threshold: 100,
            waves,
            ..Rules::default()
        };
        let model = |name: &String| (name.clone(), Model::new(FIRST, "c0", size(name), NOW));
        let mut sim = Self {
            models: rules.clusters().map(model).collect(),
            rules,
            commits: BTreeMap::new(),
            branch: Vec::new(),
            state: State::default(),
            stored: State::default(),
            outcome: Outcome::default(),
            told: Vec::new(),
            now: NOW,
            outlines: BTreeMap::new(),
            withdrawn: BTreeSet::new(),
            sights: BTreeMap::new(),
        };
        sim.commit(|_, _| {});
        sim.run(4);
        assert!(sim.outcome.is_complete, "{:?}", sim.outcome.standings);
        sim
    }

    pub fn newest(&self) -> &Key {
        self.branch.last().unwrap()
    }

    pub fn commit(&mut self, mut edit: impl FnMut(&str, &mut Spec)) -> Key {
        let key = format!("c{}", self.commits.len());
        let parent = self.branch.last().map(|parent| &self.commits[parent]);
        let specs = self.rules.clusters().map(|name| {
            let mut spec = parent
                .and_then(|parent| parent.get(name))
                .copied()
                .unwrap_or(FIRST);
            edit(name, &mut spec);
            (name.clone(), spec)
        });
        let specs: BTreeMap<_, _> = specs.collect();
        let prints = specs
            .iter()
            .map(|(name, spec)| (name.clone(), Print::Render(format!("{spec:?}"))));
        let revision = Revision {
            id: key.clone(),
            subject: None,
            time: None,
        };
        let of_pool = |digest: fn(&Spec) -> String| {
            let pools = specs
                .values()
                .map(|spec| [(POOL.into(), digest(spec))].into());
            specs.keys().cloned().zip(pools).collect()
        };
        let outline = Outline {
            revision,
            prints: prints.collect(),
            launches: of_pool(|spec| spec.launch.to_string()),
            contents: of_pool(|spec| format!("{spec:?}")),
        };
        self.outlines.insert(key.clone(), Some(Arc::new(outline)));
        self.commits.insert(key.clone(), specs);
        self.branch.push(key.clone());
        key
    }

    pub fn force_push_away_the_newest(&mut self) {
        let newest = self.branch.pop();
        self.withdrawn.extend(newest);
    }

    pub fn run(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.tick(|| true);
        }
    }

    pub fn run_until(&mut self, is_there: impl Fn(&Self) -> bool) {
        for _ in 0..200 {
            if is_there(self) {
                return;
            }
            self.run(1);
        }
        panic!("it never gets there: {:?}", self.outcome.standings);
    }

    /// A worker that is not quick misses this tick. Gives what happened.
    pub fn tick(&mut self, is_quick: impl FnMut() -> bool) -> Vec<RolloutEvent> {
        self.now = self.now.checked_add(SignedDuration::from_mins(1)).unwrap();
        (self.models.values_mut()).for_each(|model| model.karpenter(self.now));
        self.work(is_quick);
        let outcome = self.with_world(step);
        let binding = |order: &Order| (order.epoch, order.deliver.clone());
        let is_the_same =
            (outcome.orders.values().map(binding)).eq(self.outcome.orders.values().map(binding));
        if !is_the_same || !outcome.happenings.is_empty() {
            self.stored = self.state.clone();
        }
        self.told.extend(outcome.happenings.clone());
        self.outcome = outcome;
        self.outcome.happenings.clone()
    }

    /// The workers alone, with no decision after them.
    pub fn work(&mut self, mut is_quick: impl FnMut() -> bool) {
        for (name, model) in &mut self.models {
            if let Some(order) = self.outcome.orders.get(name).filter(|_| is_quick()) {
                let spec_at = |key: &Key| self.commits[key].get(name).copied();
                self.sights
                    .insert(name.clone(), model.work(order, spec_at, self.now));
            }
        }
    }

    pub fn command(&mut self, command: Command) -> Result<(), Refusal> {
        let told = self.with_world(|state, world| apply(state, world, &command, "ops"))?;
        self.told.extend(told);
        self.stored = self.state.clone();
        Ok(())
    }

    pub fn approve(&mut self, position: usize) -> Result<(), Refusal> {
        let wave = &self.outcome.waves[position];
        let (wave, plan) = (wave.name.clone(), wave.plan.clone().unwrap_or_default());
        self.command(Command::ApproveWave { wave, plan })
    }

    /// The changes that the clusters say are held.
    pub fn held(&self) -> Vec<Command> {
        let looks = self.sights.iter().filter_map(|(name, sight)| match sight {
            Sight::Seen(look) => Some((name, look.held.first()?)),
            _ => None,
        });
        let command = |(name, held): (&String, &Held)| Command::ApproveHold {
            cluster: name.clone(),
            hold: held.holds[0],
            plan: held.digest.clone(),
        };
        looks.map(command).collect()
    }

    pub fn restart(&mut self) {
        let stored = serde_json::to_string(&self.stored).unwrap();
        self.state = serde_json::from_str(&stored).unwrap();
        assert_eq!(self.state, self.stored);
        self.sights.clear();
        self.outcome.orders.clear();
    }

    pub fn lose_the_data(&mut self) {
        self.stored = State::default();
        self.restart();
    }

    pub fn model(&mut self, name: &str) -> &mut Model {
        self.models.get_mut(name).unwrap()
    }

    pub fn launches(&self) -> Vec<i32> {
        let clusters = self.rules.clusters();
        clusters.map(|name| self.models[name].spec.launch).collect()
    }

    pub fn phase(&self, name: &str) -> Phase {
        self.outcome.standings[name].phase
    }

    fn with_world<T>(&mut self, act: impl FnOnce(&mut State, World<'_>) -> T) -> T {
        let world = World {
            rules: &self.rules,
            newest: self.branch.last().unwrap(),
            outlines: &self.outlines,
            withdrawn: &self.withdrawn,
            sights: &self.sights,
            now: self.now,
        };
        act(&mut self.state, world)
    }
}
