//! A fleet in miniature, over real renders and plans. A tick is a minute.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub use super::site::{BROKEN, Site};
use crate::decide::plan::fixtures::{NOW, class, pool, with};
use crate::decide::rollout::*;
use crate::model::code::{Code, Severity};
use crate::model::karpenter::{GroupKind, LiveObject};
use crate::model::snapshot::{Revision, Snapshot};
use crate::repo::fleet::Selection;

pub const CLUSTERS: [&str; 4] = ["dev", "p1", "p2", "p3"];
pub const USER_DATA: &str = "/spec/userData";
pub const WAVES: &str = "waves: [{name: canary, clusters: env=dev, soak: 5m}, {name: prod}]";

pub struct Rig {
    /// Further lines of the next commit's `fleet.yaml`.
    pub settings: String,
    /// Its `clusters:`.
    pub clusters: Vec<Value>,
    pub sites: BTreeMap<String, Site>,
    /// The first is the one that a test talks to.
    pub drivers: Vec<Driver>,
    /// The branch, oldest first.
    pub git: Vec<Arc<Release>>,
    /// Commits that have been force-pushed away.
    pub withdrawn: Vec<Arc<Release>>,
    pub events: Vec<RolloutEvent>,
    pub now: Timestamp,
    /// What the shards' database has, by shard. `None` while it is down.
    pub loads: Option<BTreeMap<String, ShardLoad>>,
}

/// A hub, or a run of `sync`.
#[derive(Default)]
pub struct Driver {
    pub rollout: Rollout,
    pub outcome: Outcome,
    pub selection: Selection,
    /// With the commit that it began on.
    pub job: Option<(Job, Arc<Release>)>,
    /// How many of its steps had to decide anything.
    pub decisions: usize,
    history: Option<History>,
    seen: BTreeMap<String, Reachability>,
}

/// The class `general` with this `userData`, and the pool `web` with this limit.
pub fn spec(user_data: &str, cpu: u32) -> Vec<Value> {
    vec![
        with(class("general"), USER_DATA, user_data),
        with(pool("web"), "/spec/limits/cpu", cpu),
    ]
}

impl Driver {
    pub fn new(mut rollout: Rollout) -> Self {
        rollout.set_writer(fastrand::u64(..).to_string());
        Self {
            rollout,
            ..Self::default()
        }
    }

    /// As the Git poller does, it gives only what was asked for.
    fn read_git(&mut self, git: &[Arc<Release>], withdrawn: &[Arc<Release>], now: Timestamp) {
        let of_shard = |it: &Arc<Release>| {
            self.selection
                .shards
                .as_ref()
                .map_or(Arc::clone(it), |_| self.narrowed(it))
        };
        let git = &Vec::from_iter(git.iter().map(of_shard));
        let (tip, wanted) = (git.last().unwrap(), &self.outcome.wanted);
        let newest = self.job.as_ref().map_or(tip, |(_, commit)| commit);
        let mut history = History {
            fetched: now,
            ..History::of(Arc::clone(newest))
        };
        history.moved_to = (tip.key != newest.key).then(|| Arc::clone(tip));
        let last = self.history.iter().map(|it| &it.newest.key);
        for key in wanted.releases.iter().chain(last) {
            let found = git.iter().chain(withdrawn).find(|it| it.key == *key);
            history.releases.insert(key.clone(), found.cloned());
        }
        let place = |key: &ReleaseKey| git.iter().position(|it| it.key == *key);
        let position = |key| match place(key) {
            Some(place_of_key) if Some(place_of_key) > place(&newest.key) => Position::Ahead,
            found => found.map_or(Position::Withdrawn, Position::OnBranch),
        };
        let keys = history.releases.keys().chain(&wanted.positions);
        history.positions = keys.map(|key| (key.clone(), position(key))).collect();
        let is_same = |last: &History| {
            let is_fresh = wanted.fetch_after <= Some(last.fetched);
            is_fresh
                && last.tip().key == tip.key
                && last.positions == history.positions
                && last.releases.keys().eq(history.releases.keys())
        };
        if !self.history.as_ref().is_some_and(is_same) {
            self.history = Some(history);
            self.rollout.invalidate();
        }
    }

    /// A shard renders only the clusters that it reads.
    fn narrowed(&self, release: &Release) -> Arc<Release> {
        let read = self.selection.with_earlier_waves(&release.fleet);
        let mut desired = release.desired.clone();
        desired.retain(|name, _| read.iter().any(|it| it.name == *name));
        Arc::new(Release::of(
            &release.revision,
            release.fleet.clone(),
            desired,
        ))
    }

    fn with_world<T>(
        &mut self,
        now: Timestamp,
        act: impl FnOnce(&mut Rollout, World<'_>) -> T,
    ) -> T {
        let history = self.history.as_ref().unwrap();
        let rules = &Rules::of(
            &history.newest,
            &self.selection,
            self.job.as_ref().map(|it| it.0),
        );
        act(
            &mut self.rollout,
            World {
                rules,
                history,
                now,
            },
        )
    }
}

impl Rig {
    /// At rest, with two nodes in each pool named `web` or `db`. `dev` is the canary.
    pub fn new(rollout: &str, objects: impl Fn(&str) -> Vec<Value>) -> Self {
        let waves = if rollout.contains("waves:") {
            String::new()
        } else {
            format!("{WAVES}, ")
        };
        let mut rig = Self {
            settings: format!("rollout: {{{waves}{rollout}}}\n"),
            clusters: CLUSTERS
                .map(|name| json!({"name": name, "labels": {"env": name}}))
                .into(),
            sites: CLUSTERS.map(|name| (name.into(), Site::default())).into(),
            drivers: vec![Driver::new(Rollout::default())],
            git: Vec::new(),
            withdrawn: Vec::new(),
            events: Vec::new(),
            now: NOW,
            loads: Some(BTreeMap::new()),
        };
        rig.commit(objects);
        for (name, site) in &mut rig.sites {
            site.write(rig.git[0].desired_for(name).unwrap(), rig.now);
            let observed = site.server.observed();
            let is_used = |pool: &&LiveObject| ["web", "db"].contains(&&*pool.metadata.name);
            for pool in observed.pools().filter(is_used) {
                (0..2).for_each(|_| site.launch(pool, rig.now));
            }
        }
        rig.run(2).assert_complete();
        rig.events.clear();
        rig
    }

    /// One whose clusters all have `spec("v0", 100)`.
    pub fn plain(rollout: &str) -> Self {
        Self::new(rollout, |_| spec("v0", 100))
    }

    pub fn push(&mut self, user_data: &str, cpu: u32) -> &mut Self {
        self.commit(|_| spec(user_data, cpu))
    }

    pub fn commit(&mut self, objects: impl Fn(&str) -> Vec<Value>) -> &mut Self {
        let fleet = format!(
            "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\nclusters: {}\n\
             policies: [{{path: '${{{{ cluster.name }}}}.yaml'}}]\n{}",
            json!(self.clusters),
            self.settings
        );
        let mut files = BTreeMap::from([("fleet.yaml".to_owned(), fleet)]);
        for name in self.clusters.iter().map(|it| it["name"].as_str().unwrap()) {
            let documents = objects(name).into_iter().map(|it| format!("---\n{it}\n"));
            files.insert(format!("{name}.yaml"), documents.collect());
        }
        let snapshot = Snapshot::of(files.iter().map(|(path, text)| (path.as_str(), text)));
        let release = Release::render(&snapshot, &Arc::default(), crate::io::helm::run, |it| {
            it.clusters.clone()
        });
        let Release {
            fleet, mut desired, ..
        } = release.unwrap();
        // The dates run backwards, so that nothing can rely on them.
        let number = self.git.len() + self.withdrawn.len();
        let time = NOW
            .checked_sub(std::time::Duration::from_hours(number as u64))
            .ok();
        let revision = Revision {
            id: format!("c{number:06}"),
            subject: None,
            time,
        };
        for render in desired.values_mut() {
            Arc::make_mut(render.as_mut().unwrap()).revision = revision.clone();
        }
        self.git
            .push(Arc::new(Release::of(&revision, fleet, desired)));
        self
    }

    /// The hub starts again, with its store lost.
    pub fn forget(&mut self) -> &mut Self {
        self.drivers[0] = Driver::new(Rollout::default());
        self
    }

    /// What the hub's store has.
    pub fn stored(&self) -> Rollout {
        serde_json::from_value(json!(self.drivers[0].rollout)).unwrap()
    }

    /// A run of `sync` takes the hub's place.
    pub fn sync(&mut self, job: Job) -> &mut Self {
        self.forget().drivers[0].job = Some((job, Arc::clone(self.git.last().unwrap())));
        self
    }

    /// An error begins there, and lasts.
    pub fn fail(&mut self, name: &str) -> &mut Self {
        let error = Code::LaunchFailing.on(
            &GroupKind::pool().named("web"),
            Severity::Error,
            String::new(),
        );
        let error = error.since(Some(self.now));
        self.site(name).errors.push(error);
        self
    }

    pub fn recover(&mut self, name: &str) -> &mut Self {
        self.site(name).errors.clear();
        self
    }

    pub fn try_command(&mut self, command: &Command) -> Result<(), Refusal> {
        let done = self.drivers[0].with_world(self.now, |rollout, world| {
            rollout.apply(world, command, &Act::new("ops", world.now))
        })?;
        self.events.extend(done);
        self.settle();
        Ok(())
    }

    #[track_caller]
    pub fn command(&mut self, command: &Command) -> &mut Self {
        self.try_command(command).unwrap();
        self
    }

    #[track_caller]
    pub fn skip(&mut self, name: &str) -> &mut Self {
        self.command(&Command::Skip {
            clusters: vec![name.into()],
        })
    }

    /// That of the plan which production shows.
    pub fn approval(&self) -> Option<Command> {
        let plan = self.outcome().waves[1].plan.clone()?;
        Some(Command::ApproveWave {
            wave: "prod".into(),
            plan,
        })
    }

    pub fn run(&mut self, ticks: usize) -> &mut Self {
        for _ in 0..ticks {
            self.now += SignedDuration::from_mins(1);
            self.sites
                .values_mut()
                .for_each(|site| site.karpenter(self.now));
            self.settle();
        }
        self
    }

    #[track_caller]
    pub fn run_until(&mut self, name: &str, phase: Phase) -> &mut Self {
        let is_reached = (0..60).any(|_| self.run(1).phase(name) == phase);
        assert!(is_reached, "{name} is never {phase:?}: {}", self.describe());
        self
    }

    #[track_caller]
    pub fn run_to_the_end(&mut self) -> &mut Self {
        (0..90).any(|_| self.run(1).outcome().is_complete);
        self.assert_complete();
        self
    }

    #[track_caller]
    pub fn assert_complete(&self) {
        assert!(self.outcome().is_complete, "{}", self.describe());
    }

    pub fn describe(&self) -> String {
        let clusters = self.outcome().clusters.iter();
        let clusters = clusters
            .map(|(name, it)| format!("{name}: {:?} {} {:?}\n", it.phase, it.reason, it.next));
        let events = self
            .events
            .iter()
            .map(|it| format!("  {:?} {}\n", it.cluster, it.message));
        events.chain(clusters).collect()
    }

    pub fn outcome(&self) -> &Outcome {
        &self.drivers[0].outcome
    }

    pub fn site(&mut self, name: &str) -> &mut Site {
        self.sites.get_mut(name).unwrap()
    }

    pub fn phase(&self, name: &str) -> Phase {
        self.outcome().clusters[name].phase
    }

    pub fn reason(&self, name: &str) -> &str {
        &self.outcome().clusters[name].reason
    }

    pub fn told(&self, kind: EventKind) -> Vec<String> {
        let events = self.events.iter().filter(|event| event.kind == kind);
        events
            .map(|it| {
                format!(
                    "{} {}",
                    it.cluster.as_deref().unwrap_or_default(),
                    it.message
                )
            })
            .collect()
    }

    /// The clusters that have this field of an object, given by a JSON pointer.
    pub fn having(&self, object: &str, field: &str) -> Vec<&str> {
        let has_it = |name: &&str| {
            self.sites[*name]
                .server
                .get(object)
                .is_some_and(|live| live.pointer(field).is_some())
        };
        CLUSTERS.into_iter().filter(has_it).collect()
    }

    /// Of each cluster, by name.
    pub fn user_data(&self) -> Vec<&str> {
        let classes = self
            .sites
            .values()
            .map(|site| site.server.get("EC2NodeClass/general"));
        classes
            .map(|class| {
                class
                    .and_then(|it| it["spec"]["userData"].as_str())
                    .unwrap_or_default()
            })
            .collect()
    }

    pub fn limits(&self) -> Vec<u64> {
        let pools = self
            .sites
            .values()
            .map(|site| site.server.get("NodePool/web"));
        pools
            .map(|pool| {
                pool.and_then(|it| it["spec"]["limits"]["cpu"].as_u64())
                    .unwrap_or_default()
            })
            .collect()
    }

    /// Lets the drivers and their workers go on until they wait for Karpenter or the clock.
    fn settle(&mut self) {
        let has_settled = (0..60).any(|_| !self.round());
        assert!(has_settled, "it never comes to rest: {}", self.describe());
    }

    /// Says whether anything changed.
    pub fn round(&mut self) -> bool {
        let versions = |sites: &BTreeMap<String, Site>| {
            Vec::from_iter(sites.values().map(|it| it.server.version))
        };
        let (before, mut has_changed) = (versions(&self.sites), false);
        for driver in &mut self.drivers {
            if let Some(history) = &driver.history {
                for (name, order) in BTreeMap::from_iter(&driver.outcome.orders) {
                    let seen = self
                        .sites
                        .get_mut(name)
                        .map(|site| site.work(name, order, history, self.now));
                    let seen = seen.unwrap_or_default();
                    if driver.seen.insert(name.clone(), seen.clone()).as_ref() != Some(&seen) {
                        driver.rollout.observe(name, seen);
                    }
                }
            }
            driver.read_git(&self.git, &self.withdrawn, self.now);
            let shards = driver.selection.shards.clone();
            let step = |rollout: &mut Rollout, world: World<'_>| match (&shards, &mut self.loads) {
                (None, _) => rollout.step(world),
                (Some(_), None) => rollout.step_alone(world, "the database is down".into()),
                (Some(shards), Some(loads)) => {
                    let (load, outcome) = rollout.step_among(world, shards, loads);
                    has_changed |= loads.insert(shards.own.clone(), load.clone()) != Some(load);
                    outcome
                }
            };
            if let Some(mut outcome) = driver.with_world(self.now, step) {
                self.events.append(&mut outcome.events);
                (driver.outcome, has_changed) = (outcome, true);
                driver.decisions += 1;
            }
        }
        has_changed || before != versions(&self.sites)
    }
}
