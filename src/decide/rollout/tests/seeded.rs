//! Random histories. The rules are checked against what the clusters really did, never against what
//! the rollout believes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use jiff::SignedDuration;
use rayon::prelude::*;
use serde_json::json;

use super::model::{Model, Spec};
use super::sim::{FIRST, Sim};
use crate::decide::rollout::rules::Wave;
use crate::decide::rollout::*;
use crate::repo::fleet::OnFailure;

struct History {
    sim: Sim,
    rng: Rng,
    serial: i32,
    /// In a storm something happens every minute, and the data is lost far more often.
    is_stormy: bool,
    /// What an operator has let each cluster go on without.
    skipped: BTreeSet<(String, Spec)>,
    approved: BTreeSet<(String, Spec)>,
    /// The clusters whose nodes a forward step is replacing, as far as the hub can know.
    /// With how each launched before.
    rolling: BTreeMap<String, i32>,
    /// Those that have been given a revision, and have not left their gate since.
    at_gate: BTreeSet<String>,
    log: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let window = json!({"schedule": "0,30 * * * *", "duration": "15m"});
        let wave = |number: usize| Wave {
            name: format!("w{number}"),
            clusters: (0..rng.usize(1..4))
                .map(|each| format!("w{number}-{each}"))
                .collect(),
            soak: SignedDuration::from_mins(rng.i64(0..4)),
            most_parallel: rng.bool().then(|| rng.usize(1..3)),
            needs_approval: rng.u8(..4) == 0,
            windows: Vec::from_iter(
                (rng.u8(..6) == 0).then(|| serde_json::from_value(window.clone()).unwrap()),
            ),
        };
        let waves = (0..2 + seed as usize % 2).map(wave).collect();
        let mut sim = Sim::new(waves, |name| {
            1 + (name.as_bytes()[3] as usize + seed as usize) % 3
        });
        sim.rules.most_nodes = rng.bool().then(|| rng.usize(2..6));
        sim.rules.on_failure = if rng.bool() {
            OnFailure::Rollback
        } else {
            OnFailure::Halt
        };
        Self {
            sim,
            rng,
            serial: 0,
            is_stormy: seed % 5 == 4,
            skipped: BTreeSet::new(),
            approved: BTreeSet::new(),
            rolling: BTreeMap::new(),
            at_gate: BTreeSet::new(),
            log: Vec::new(),
        }
    }

    fn disturb(&mut self) {
        self.serial += 1;
        let choices = if self.is_stormy { 40 } else { 70 };
        let (serial, choice) = (self.serial, self.rng.u8(..choices));
        let one = self.rng.choice(self.sim.models.keys()).unwrap().clone();
        let scope = self.rng.choice(["w", "w", "w1", &one]).unwrap().to_owned();
        let mut commit = |edit: &dyn Fn(&mut Spec)| {
            self.sim.commit(|name, spec| {
                if name.starts_with(&scope) {
                    edit(spec);
                }
            });
        };
        match choice {
            0..3 => commit(&|spec| spec.launch = serial),
            3..5 => commit(&|spec| spec.launch = -serial),
            5..8 => commit(&|spec| spec.limit = serial),
            8 => commit(&|_| {}),
            9 if self.sim.branch.len() > 1 => {
                let before = self.sim.commits[&self.sim.branch[self.sim.branch.len() - 2]].clone();
                self.sim
                    .commit(|name, spec| *spec = before.get(name).copied().unwrap_or(*spec));
            }
            10 if self.sim.branch.len() > 1
                && self.sim.commits[self.sim.newest()].len() == self.sim.commits["c0"].len() =>
            {
                self.sim.force_push_away_the_newest();
            }
            11 if self.sim.models.len() < 9 && serial % 3 == 0 => {
                let name = format!("w1-new{serial}");
                self.sim.rules.waves[1].clusters.insert(name.clone());
                let bare = Spec {
                    launch: 0,
                    limit: -1,
                };
                self.sim
                    .models
                    .insert(name, Model::new(bare, "c0", 1, self.sim.now));
                self.sim.commit(|_, _| {});
            }
            12..14 => self.sim.model(&one).online = false,
            14..22 => self.sim.model(&one).online = true,
            22 => self.sim.model(&one).hand_edit = Some(serial as u32),
            23..26 => self.sim.restart(),
            26 if self.is_stormy || serial % 2 == 0 => {
                self.sim.lose_the_data();
                self.rolling.clear();
                self.at_gate.clear();
            }
            27 => drop(self.sim.command(Command::Pause {})),
            28..31 => self.resume(),
            31 => self.skip(one.clone()),
            32 if serial % 2 == 0 => drop(self.sim.command(Command::Rollback { revision: None })),
            33..45 => self.approve_all(),
            _ => return,
        }
        self.log.push(format!(
            "{:.0} choice {choice}, {one}, scope {scope}, newest {}",
            self.sim.now,
            self.sim.newest()
        ));
    }

    fn resume(&mut self) {
        self.sim.command(Command::Resume {}).ok();
    }

    fn skip(&mut self, name: String) {
        if self
            .sim
            .command(Command::Skip {
                clusters: vec![name.clone()],
            })
            .is_ok()
        {
            let revision = &self.sim.told.last().unwrap().revision.as_ref().unwrap().id;
            self.skipped.extend(
                self.sim.commits[revision]
                    .get(&name)
                    .map(|spec| (name.clone(), *spec)),
            );
            self.rolling.remove(&name);
        }
    }

    fn approve_all(&mut self) {
        for position in 0..self.sim.outcome.waves.len() {
            if self.sim.approve(position).is_ok() {
                let revision = &self.sim.told.last().unwrap().revision.as_ref().unwrap().id;
                let specs = self.sim.commits[revision].clone().into_iter();
                let wave = &self.sim.rules.waves[position];
                self.approved
                    .extend(specs.filter(|(name, _)| wave.clusters.contains(name)));
            }
        }
        for command in self.sim.held() {
            self.sim.command(command).ok();
        }
    }

    fn tick(&mut self, lag: bool) -> Result<(), String> {
        let before: BTreeMap<_, _> = self.sim.outcome.orders.clone();
        let happenings = self.sim.tick(|| !lag || self.rng.u8(..5) > 0);
        self.at_gate
            .retain(|name| before.get(name).is_none_or(|order| order.is_on_trial));
        self.rolling.retain(|name, _| {
            let (model, told) = (
                &self.sim.models[name],
                before.get(name).and_then(|it| it.deliver.as_ref()),
            );
            let has_it =
                told.is_none_or(|key| self.sim.commits[key][name].launch == model.spec.launch);
            !has_it || model.awaited() > 0
        });
        for told in happenings {
            let (name, revision) = (
                told.cluster.clone().unwrap_or_default(),
                told.revision.clone().map(|it| it.id),
            );
            self.log
                .push(format!("{:.0}   {name} {}", self.sim.now, told.message));
            match told.kind {
                Kind::Assigned => self.check_start(&name, &revision.unwrap())?,
                Kind::RolledBack => drop(self.rolling.remove(&name)),
                _ => {}
            }
        }
        let spec_of = |name: &String, order: &Order| {
            self.sim.commits[order.deliver.as_ref()?].get(name).copied()
        };
        for (name, order) in &self.sim.outcome.orders {
            let (then, now) = (
                before.get(name).and_then(|it| spec_of(name, it)),
                spec_of(name, order),
            );
            let is_told = self
                .sim
                .outcome
                .happenings
                .iter()
                .any(|told| told.cluster.as_ref() == Some(name));
            if then.is_some() && now.is_some() && then != now && !is_told {
                return Err(format!("{name} changed in silence"));
            }
        }
        Ok(())
    }

    fn check_start(&mut self, name: &String, revision: &Key) -> Result<(), String> {
        let Sim {
            rules,
            models,
            commits,
            now,
            state,
            ..
        } = &self.sim;
        let (specs, model) = (&commits[revision], &models[name]);
        let (spec, wave) = (specs[name], rules.wave_of(name).unwrap());
        let fail = |rule: &str| Err(format!("{name} got {revision}, which breaks {rule}"));
        let earlier = rules
            .waves
            .iter()
            .take_while(|other| other.name != wave.name);
        for other in earlier.flat_map(|wave| &wave.clusters) {
            let Some(theirs) = specs.get(other) else {
                continue;
            };
            let has_proved =
                models[other].ran.contains(theirs) && models[other].proved.contains(&theirs.launch);
            let is_skipped = self
                .skipped
                .iter()
                .any(|(skipped, its)| skipped == other && its.launch == theirs.launch);
            if !has_proved && !is_skipped {
                return fail(&format!("wave order, for {other}"));
            }
        }
        let (writes, is_fix) = (
            spec != model.spec,
            state
                .halts
                .iter()
                .any(|halt| halt.cluster.as_ref() == Some(name)),
        );
        let launches = spec.launch != model.spec.launch && !self.rolling.contains_key(name);
        let others = || self.rolling.keys().filter(|other| *other != name);
        // Later waves start later in the same step, so one may have got its fix since.
        let has_just_started = |other: &String| {
            let mut told = self.sim.outcome.happenings.iter();
            told.any(|told| told.kind == Kind::Assigned && told.cluster.as_ref() == Some(other))
        };
        let awaits_a_fix = |other: &&String| {
            other[..2] > name[..2]
                && (self.sim.phase(other).needs_help() || has_just_started(other))
        };
        // Until its write lands, the nodes that a cluster awaits may be those of a rollback.
        let load_of = |other: &String| {
            let assigned = self.sim.outcome.orders[other].deliver.as_ref();
            let model = models[other].as_seen();
            match assigned.map(|key| commits[key][other]) {
                Some(spec) if spec.launch != model.spec.launch => model.cost_of(spec),
                _ => model.awaited(),
            }
        };
        let load: usize = others()
            .filter(|other| !awaits_a_fix(other))
            .map(load_of)
            .sum();
        let nodes = model.as_seen().cost_of(spec);
        let checks = [
            (state.paused.is_some(), "the pause"),
            (
                writes && wave.needs_approval && !self.approved.contains(&(name.clone(), spec)),
                "approval",
            ),
            (
                writes && !is_fix && wave.closed_until(*now).is_some(),
                "the window",
            ),
            (
                launches
                    && !is_fix
                    && !self.at_gate.contains(name)
                    && Some(others().filter(|it| wave.clusters.contains(*it)).count())
                        >= wave.most_parallel.or(Some(usize::MAX)),
                "maxParallel",
            ),
            (
                launches
                    && !(is_fix || (self.at_gate.contains(name) && model.spec.launch < 0))
                    && rules
                        .most_nodes
                        .is_some_and(|most| load > 0 && nodes > 0 && load + nodes > most),
                "maxNodesReplacing",
            ),
        ];
        if let Some((_, rule)) = checks.into_iter().find(|(broken, _)| *broken) {
            let loads: Vec<_> = others().map(|other| (other, load_of(other))).collect();
            let standings = &self.sim.outcome.standings;
            return fail(&format!("{rule}: {nodes} beside {loads:?}\n{standings:?}"));
        }
        if launches {
            self.rolling.insert(name.clone(), model.spec.launch);
        } else if !writes && self.rolling.get(name) == Some(&spec.launch) {
            // It was taken back before it was written.
            self.rolling.remove(name);
        }
        self.at_gate.insert(name.clone());
        Ok(())
    }

    fn play(&mut self) -> Result<(), String> {
        for _ in 0..120 {
            self.disturb();
            self.tick(true)?;
        }
        self.log.push("the faults stop".into());
        self.sim
            .models
            .values_mut()
            .for_each(|model| model.online = true);
        if self.sim.state.paused.is_some() {
            self.resume();
        }
        self.sim.commit(|_, spec| {
            *spec = Spec {
                launch: 1000,
                ..FIRST
            }
        });
        for _ in 0..500 {
            self.tick(false)?;
            self.approve_all();
            if self.sim.outcome.is_complete && self.sim.state.halts.is_empty() {
                let is_there =
                    |model: &Model| model.spec.launch == 1000 && model.proved.contains(&1000);
                return self
                    .sim
                    .models
                    .values()
                    .all(is_there)
                    .then_some(())
                    .ok_or("complete too soon".into());
            }
        }
        Err(format!(
            "it does not converge: {:?}\n{:?}",
            self.sim.outcome.standings, self.sim.state.halts
        ))
    }
}

/// `FLEETWRIGHT_SEEDS=7..8` plays one history alone.
pub fn seeds(usual: u64, long: u64) -> Range<u64> {
    let chosen = std::env::var("FLEETWRIGHT_SEEDS").ok().map(|range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    let is_long = std::env::var_os("FLEETWRIGHT_LONG").is_some();
    chosen.unwrap_or(0..if is_long { long } else { usual })
}

#[test]
fn seeded_histories_keep_every_rule_and_converge_once_the_faults_stop() {
    let play = |seed| {
        let mut history = History::new(seed);
        let fault = history.play().err();
        let kinds = Vec::from_iter(history.sim.told.iter().map(|told| told.kind));
        (fault.map(|fault| (seed, fault, history)), kinds)
    };
    let (faults, kinds): (Vec<_>, Vec<_>) = seeds(200, 5_000).into_par_iter().map(play).unzip();
    let faults = Vec::from_iter(faults.into_iter().flatten());
    if let Some((seed, fault, history)) = faults.iter().min_by_key(|(.., it)| it.log.len()) {
        let lines = faults
            .iter()
            .map(|(seed, fault, _)| format!("{seed}: {fault:.70}"));
        let (lines, log) = (Vec::from_iter(lines).join("\n"), history.log.join("\n"));
        let (rules, number) = (&history.sim.rules, faults.len());
        panic!("{lines}\n\nseed {seed}: {rules:?}\n{log}\n{fault}\n{number} histories fail");
    }
    for kind in [
        Kind::Failed,
        Kind::RolledBack,
        Kind::Skipped,
        Kind::ApprovalVoid,
        Kind::WavePassed,
    ] {
        let histories = kinds.iter().filter(|kinds| kinds.contains(&kind)).count();
        assert!(histories > 3, "only {histories} histories have {kind:?}");
    }
}
