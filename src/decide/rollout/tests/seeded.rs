//! Random histories. The oracle reads only Git, the servers and which commands were accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use jiff::Timestamp;
use rayon::prelude::*;

use super::halts::ROLL_BACK;
use super::rig::{BROKEN, CLUSTERS, Driver, Rig, spec};
use crate::decide::rollout::{Command, Job, Rollout, Stop};

const SOAK: i64 = 3;

/// What may happen to each `userData`, by the manual's rules.
#[derive(Default)]
struct Oracle {
    needs_approval: bool,
    /// The values that Git gave the canary too.
    for_canary: BTreeSet<String>,
    /// For how many minutes on end the canary has run nothing but its present value.
    soaked: i64,
    proved: BTreeSet<String>,
    /// The values that were in Git when an approval was accepted.
    approved: BTreeSet<String>,
    committed: BTreeSet<String>,
    /// Production's values that came in one step with another value for the canary, which vouches for them.
    vouched: BTreeSet<String>,
    is_paused: bool,
    /// By cluster, every value that it has had, the present one last.
    had: BTreeMap<&'static str, Vec<String>>,
    promotions: usize,
    checked_at: Timestamp,
}

impl Oracle {
    fn check(&mut self, rig: &Rig) -> Result<(), String> {
        let minutes = rig
            .now
            .duration_since(std::mem::replace(&mut self.checked_at, rig.now))
            .as_mins();
        let values = rig.user_data();
        if let Some(of_canary) = self.had.get("dev").and_then(|it| it.last()) {
            let is_steady = of_canary == values[0] && rig.sites["dev"].has_settled();
            // It may pass a value, and take the next, within one minute.
            self.proved.extend(
                (self.soaked + minutes > SOAK && self.soaked > 0).then(|| of_canary.clone()),
            );
            self.soaked = if is_steady { self.soaked + minutes } else { 0 };
        }
        for (name, value) in CLUSTERS.into_iter().zip(&values) {
            let had = self.had.entry(name).or_insert_with(|| vec!["v0".into()]);
            let is_new = had.iter().all(|it| it != value);
            had.push((*value).into());
            let is_production = is_new && name != "dev";
            self.promotions += usize::from(is_production);
            let fault = match () {
                () if is_new && self.is_paused => "in a pause",
                () if is_production
                    && self.for_canary.contains(*value)
                    && !self.proved.contains(*value) =>
                {
                    "before the canary proved it"
                }
                () if is_production && self.needs_approval && !self.approved.contains(*value) => {
                    "with no approval"
                }
                () if is_production
                    && value.starts_with(BROKEN)
                    && !self.vouched.contains(*value)
                    && values[1..].iter().filter(|it| *it == value).count() > 1 =>
                {
                    "while it is failing in another"
                }
                () => continue,
            };
            return Err(format!("{name} got `{value}` {fault}"));
        }
        Ok(())
    }
}

struct History {
    rig: Rig,
    rng: Rng,
    oracle: Oracle,
    /// For each commit on the branch: the canary's value, production's, and the limit.
    branch: Vec<(String, String, u32)>,
    stored: Rollout,
    log: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let needs_approval = rng.u8(..3) == 0;
        let rollout = format!(
            "waves: [{{name: canary, clusters: env=dev, soak: {SOAK}m}}, {{name: prod, maxParallel: {}{}}}], onFailure: {}, maxNodesReplacing: {}",
            rng.usize(1..4),
            if needs_approval {
                ", approval: required"
            } else {
                ""
            },
            if rng.bool() { "halt" } else { "rollback" },
            rng.usize(2..8),
        );
        Self {
            rig: Rig::plain(&rollout),
            rng,
            oracle: Oracle {
                needs_approval,
                ..Oracle::default()
            },
            branch: vec![("v0".into(), "v0".into(), 100)],
            stored: Rollout::default(),
            log: vec![rollout],
        }
    }

    fn commit(&mut self, (canary, production, cpu): (String, String, u32)) {
        self.rig
            .commit(|name| spec(if name == "dev" { &canary } else { &production }, cpu));
        self.oracle.committed.insert(production.clone());
        self.oracle.for_canary.insert(canary.clone());
        self.log.push(format!(
            "{}: {canary}, {production}, {cpu}",
            self.rig.git.last().unwrap().key
        ));
        self.branch.push((canary, production, cpu));
    }

    fn command(&mut self, command: &Command) {
        if self.rig.try_command(command).is_err() {
            return;
        }
        self.log.push(format!("{command:?}"));
        match command {
            Command::Pause { .. } => self.oracle.is_paused = true,
            Command::Resume {
                only: Some(Stop::Pause),
            } => self.oracle.is_paused = false,
            Command::ApproveWave { .. } => self.oracle.approved.clone_from(&self.oracle.committed),
            _ => {}
        }
    }

    fn disturb(&mut self, serial: u32) {
        let (canary, production, cpu) = self.branch.last().unwrap().clone();
        let value = format!(
            "{}{serial}",
            if self.rng.u8(..3) == 0 { BROKEN } else { "v1" }
        );
        let one = self.rng.choice(CLUSTERS).unwrap();
        let are_all_there = self.rig.sites.values().all(|site| !site.is_away);
        let choice = self.rng.u8(..17);
        self.log.push(format!("choice {choice} with {one}"));
        match choice {
            0..=3 => self.commit((value.clone(), value, cpu)),
            4 => self.commit((canary, value, cpu)),
            5 => self.commit((canary, production, 200 + serial)),
            6 => self.commit(self.branch[self.branch.len().saturating_sub(2)].clone()),
            7 if self.branch.len() > 1 => {
                self.branch.pop();
                self.rig.withdrawn.extend(self.rig.git.pop());
                self.rig.drivers[0].job = None;
            }
            8 => self.rig.site(one).is_away = true,
            9 => self
                .rig
                .sites
                .values_mut()
                .for_each(|it| it.is_away = false),
            // What only the store knows, of a cluster that is away, is lost with it.
            10 if are_all_there => _ = self.rig.forget(),
            11 if are_all_there => _ = self.rig.sync(Job::default()),
            12 if are_all_there => {
                let now = self.rig.stored();
                self.rig.drivers[0] = Driver::new(std::mem::replace(&mut self.stored, now));
            }
            13 if are_all_there => self.command(&Command::Pause {
                clusters: Vec::new(),
            }),
            14 | 15 => self.command(&Command::Resume {
                only: Some(Stop::Pause),
            }),
            16 => self.command(&ROLL_BACK),
            _ => {}
        }
    }

    fn tick(&mut self) -> Result<(), String> {
        self.oracle.check(self.rig.run(1))?;
        if let Some(approval) = self.rig.approval().filter(|_| self.rng.u8(..4) == 0) {
            self.command(&approval);
            self.oracle.check(&self.rig)?;
        }
        let events = self.rig.events.drain(..);
        self.log
            .extend(events.map(|it| format!("  {:?} {}", it.cluster, it.message)));
        Ok(())
    }

    fn play(&mut self) -> Result<(), String> {
        for serial in 0..10 {
            let (before, ..) = self.branch.last().unwrap().clone();
            self.disturb(serial);
            let (canary, production, _) = self.branch.last().unwrap().clone();
            (self.oracle.vouched)
                .extend((canary != before && canary != production).then_some(production));
            (0..self.rng.usize(1..12)).try_for_each(|_| self.tick())?;
        }
        self.rig
            .sites
            .values_mut()
            .for_each(|it| it.is_away = false);
        self.tick()?;
        self.rig.forget();
        self.commit(("fixed".into(), "fixed".into(), 100));
        self.tick()?;
        self.command(&Command::Resume {
            only: Some(Stop::Pause),
        });
        for _ in 0..90 {
            self.tick()?;
            if self.rig.outcome().is_complete && self.rig.user_data() == ["fixed"; 4] {
                return Ok(());
            }
        }
        Err(format!("it does not converge:\n{}", self.rig.describe()))
    }
}

fn seeds(usual: u64, long: u64) -> Range<u64> {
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
        (
            fault.map(|fault| format!("seed {seed}: {fault}\n{}", history.log.join("\n"))),
            history.oracle.promotions,
        )
    };
    let (faults, promotions): (Vec<_>, Vec<_>) = seeds(16, 300).into_par_iter().map(play).unzip();
    let mut faults = Vec::from_iter(faults.into_iter().flatten());
    faults.sort_by_key(String::len);
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(
        promotions.iter().any(|count| *count > 3),
        "no history promotes more than its last fix"
    );
}
