//! Random histories of fleets with several pools and classes, on real plans.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::rig::{BROKEN, CLUSTERS, Rig};
use super::seeded::seeds;
use crate::decide::plan::fixtures::{class, pool, with};
use crate::decide::rollout::Kind;

const CLASSES: [&str; 2] = ["general", "spare"];
const USER_DATA: &str = "/spec/userData";

struct History {
    rig: Rig,
    rng: Rng,
    /// By cluster and name.
    git: BTreeMap<&'static str, BTreeMap<&'static str, Value>>,
    /// By broken `userData`, the clusters of production that have launched a node with it and
    /// have not passed a gate since.
    harmed: BTreeMap<String, BTreeSet<&'static str>>,
    log: Vec<String>,
}

impl History {
    /// Each cluster has its own choice of pools, and of the class for each.
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let git = BTreeMap::from(CLUSTERS.map(|name| {
            let mut objects = BTreeMap::from(CLASSES.map(|name| (name, class(name))));
            for name in ["web", "db"].into_iter().take(rng.usize(1..3)) {
                let (field, class) = ("/spec/template/spec/nodeClassRef/name", rng.choice(CLASSES));
                objects.insert(name, with(pool(name), field, class));
            }
            (name, objects)
        }));
        let rollout = rng
            .choice(["onFailure: halt", "onFailure: rollback"])
            .unwrap();
        let mut rig = Rig::new(rollout, |name| git[name].values().cloned().collect());
        rig.settings += "retire: [{name: db}]";
        Self {
            rig,
            rng,
            git,
            harmed: BTreeMap::new(),
            log: vec![rollout.into()],
        }
    }

    fn edit(&mut self, clusters: &[&str], name: &str, field: &str, value: Value) {
        for cluster in clusters {
            if let Some(object) = self.git.get_mut(*cluster).unwrap().get_mut(name) {
                *object = with(object.take(), field, value.clone());
            }
        }
        (self.log).push(format!("{name}{field} = {value} in {clusters:?}"));
    }

    fn commit(&mut self) {
        (self.rig).commit(|name| self.git[name].values().cloned().collect());
    }

    fn disturb(&mut self, serial: usize) {
        // No gate can tell a change that is good in the canary and bad elsewhere.
        let scope = &CLUSTERS[self.rng.usize(..2)..];
        let class = self.rng.choice(CLASSES).unwrap();
        let pool = self.rng.choice(["web", "db"]).unwrap();
        let one = self.rng.choice(CLUSTERS).unwrap();
        match self.rng.u8(..12) {
            0 | 1 => self.edit(scope, class, USER_DATA, json!(format!("{BROKEN}{serial}"))),
            2 | 3 => self.edit(scope, class, USER_DATA, json!(format!("echo {serial}"))),
            4 => {
                let label = "/spec/template/metadata/labels/v";
                self.edit(scope, pool, label, json!(serial.to_string()));
            }
            5 => self.edit(&[one], pool, "/spec/limits/cpu", json!(200 + serial)),
            6 => {
                (scope.iter()).for_each(|name| drop(self.git.get_mut(name).unwrap().remove("db")));
                self.log.push(format!("db retires in {scope:?}"));
            }
            7 => {
                self.rig.site(one).is_away = true;
                return self.log.push(format!("{one} is away"));
            }
            8 | 9 => {
                self.rig
                    .sites
                    .values_mut()
                    .for_each(|it| it.is_away = false);
                return self.log.push("all are back".into());
            }
            _ => {
                self.rig.forget();
                // Nothing then tells of a cluster that does not answer.
                let is_there = |name: &&str| !self.rig.sites[*name].is_away;
                self.harmed.values_mut().for_each(|it| it.retain(is_there));
                return self.log.push("the data is lost".into());
            }
        }
        self.commit();
    }

    fn tick(&mut self) -> Result<(), String> {
        self.rig.run(1);
        let told = self.rig.outcome.happenings.iter();
        let told = told.map(|it| format!("  {:?} {}", it.cluster, it.message));
        self.log.extend(told);
        for name in &CLUSTERS[1..] {
            let mut told = self.rig.outcome.happenings.iter();
            if told.any(|it| it.kind == Kind::Passed && it.cluster.as_deref() == Some(name)) {
                self.harmed.values_mut().for_each(|it| _ = it.remove(name));
            }
            for user_data in std::mem::take(&mut self.rig.site(name).broken_launches) {
                let harmed = self.harmed.entry(user_data.clone()).or_default();
                harmed.insert(name);
                if harmed.len() > 1 {
                    return Err(format!("`{user_data}` has reached {harmed:?}"));
                }
            }
        }
        Ok(())
    }

    fn play(&mut self) -> Result<(), String> {
        for serial in 0..8 {
            self.disturb(serial);
            (0..self.rng.usize(1..20)).try_for_each(|_| self.tick())?;
        }
        self.rig
            .sites
            .values_mut()
            .for_each(|it| it.is_away = false);
        for class in CLASSES {
            self.edit(&CLUSTERS, class, USER_DATA, json!("echo mended"));
        }
        self.commit();
        for _ in 0..150 {
            self.tick()?;
            if self.rig.outcome.is_complete && self.rig.state.halts.is_empty() {
                return Ok(());
            }
        }
        let standings = self.rig.outcome.standings.iter();
        let standings = standings.map(|(name, it)| (name, it.phase, &it.reason, &it.next));
        Err(format!(
            "it does not converge: {:?}",
            Vec::from_iter(standings)
        ))
    }
}

#[test]
fn seeded_fleets_try_a_bad_class_on_one_cluster_of_production_at_a_time_and_converge() {
    let play = |seed| {
        let mut history = History::new(seed);
        let fault = history.play().err();
        let log = history.log.join("\n");
        let fault = fault.map(|fault| format!("seed {seed}: {fault}\n{log}"));
        (fault, history.harmed.len())
    };
    let (faults, harm): (Vec<_>, Vec<_>) = seeds(12, 150).into_par_iter().map(play).unzip();
    let mut faults = Vec::from_iter(faults.into_iter().flatten());
    faults.sort_by_key(String::len);
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(
        harm.iter().any(|harm| *harm > 0),
        "no history needs a scout"
    );
}
