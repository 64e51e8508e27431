//! A hub in miniature, over real renders and plans, for what takes several objects to show.
//! A tick is a minute.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::decide::health::Finding;
use crate::decide::plan::fixtures::{NOW, Server};
use crate::decide::rollout::*;
use crate::model::code::{Code, Severity};
use crate::model::humanize::digest;
use crate::model::karpenter::{Claim, GroupKind, LiveObject, PoolSpec};
use crate::model::snapshot::{Revision, Snapshot};
use crate::repo::render::Desired;

pub const CLUSTERS: [&str; 4] = ["dev", "p1", "p2", "p3"];
/// A class whose `userData` starts so launches nodes that never join.
pub const BROKEN: &str = "exit 1";
const LAUNCHED_AS: &str = "launched-as";

pub struct Rig {
    /// Further lines of the next commit's `fleet.yaml`.
    pub settings: String,
    pub sites: BTreeMap<String, Site>,
    pub state: State,
    pub outcome: Outcome,
    /// Oldest first. Commits that are taken out cannot be had.
    pub git: Vec<Arc<Release>>,
    commits: usize,
    outlines: BTreeMap<Key, Option<Arc<Outline>>>,
    now: Timestamp,
}

#[derive(Default)]
pub struct Site {
    pub server: Server,
    pub is_away: bool,
    /// It answers, but has yet to take up its latest order.
    pub is_slow: bool,
    sight: Sight,
    errors: Vec<Finding>,
    /// The `userData` of each node that could not join.
    pub broken_launches: Vec<String>,
}

impl Rig {
    /// At rest, with two nodes in each pool named `web` or `db`. `dev` is the canary.
    pub fn new(rollout: &str, objects: impl Fn(&str) -> Vec<Value>) -> Self {
        let waves = "[{name: canary, clusters: env=dev, soak: 5m}, {name: prod}]";
        let mut rig = Self {
            settings: format!("rollout: {{waves: {waves}, {rollout}}}\n"),
            sites: CLUSTERS.map(|name| (name.into(), Site::default())).into(),
            state: State::default(),
            outcome: Outcome::default(),
            git: Vec::new(),
            commits: 0,
            outlines: BTreeMap::new(),
            now: NOW,
        };
        rig.commit(objects);
        for (name, site) in &mut rig.sites {
            site.write(rig.git[0].desired(name).unwrap(), rig.now);
            let observed = site.server.observed();
            let is_used = |pool: &&LiveObject| ["web", "db"].contains(&&*pool.metadata.name);
            for pool in observed.pools().filter(is_used) {
                (0..2).for_each(|_| site.launch(pool, rig.now));
            }
        }
        rig.run(15).assert_complete();
        rig
    }

    pub fn commit(&mut self, objects: impl Fn(&str) -> Vec<Value>) -> &mut Self {
        let clusters = CLUSTERS.map(|name| json!({"name": name, "labels": {"env": name}}));
        let fleet = format!(
            "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\nclusters: {}\n\
             policies: [{{path: '${{{{ cluster.name }}}}.yaml'}}]\n{}",
            json!(clusters),
            self.settings
        );
        let mut files = BTreeMap::from([("fleet.yaml".to_owned(), fleet)]);
        for name in CLUSTERS {
            let documents = objects(name).into_iter().map(|it| format!("---\n{it}\n"));
            files.insert(format!("{name}.yaml"), documents.collect());
        }
        let snapshot = Snapshot::of(files.iter().map(|(path, text)| (path.as_str(), text)));
        let all = |cluster: &_| Some(Clone::clone(cluster));
        let mut release = Release::render(&snapshot, &Arc::default(), crate::io::helm::run, all);
        let Release { fleet, renders, .. } = release.as_mut().unwrap();
        self.commits += 1;
        let revision = Revision {
            id: format!("c{:06}", self.commits),
            subject: None,
            time: Some(self.now),
        };
        for render in renders.values_mut() {
            Arc::make_mut(render.as_mut().unwrap()).revision = revision.clone();
        }
        let release = Release::of(&revision, Arc::clone(fleet), renders.clone());
        (self.outlines).insert(release.key.clone(), Some(Arc::clone(&release.outline)));
        self.git.push(Arc::new(release));
        self
    }

    /// As every `sync` begins.
    pub fn forget(&mut self) -> &mut Self {
        (self.state, self.outcome) = Default::default();
        let newest = self.git.last().unwrap();
        self.outlines = [(newest.key.clone(), Some(Arc::clone(&newest.outline)))].into();
        self
    }

    /// An error begins there, and lasts.
    pub fn fail(&mut self, name: &str) -> &mut Self {
        let pool = GroupKind::pool().named("web");
        let mut error = Code::LaunchFailing.on(&pool, Severity::Error, String::new());
        error.since = Some(self.now);
        self.site(name).errors.push(error);
        self
    }

    pub fn recover(&mut self, name: &str) -> &mut Self {
        self.site(name).errors.clear();
        self
    }

    pub fn command(&mut self, command: Command) -> &mut Self {
        let sights = BTreeMap::new();
        self.with_world(&sights, |state, world| apply(state, world, &command, "ops"))
            .unwrap();
        self
    }

    pub fn run(&mut self, ticks: usize) -> &mut Self {
        (0..ticks).for_each(|_| self.tick());
        self
    }

    #[track_caller]
    pub fn run_until(&mut self, name: &str, phase: Phase) -> &mut Self {
        for _ in 0..60 {
            self.tick();
            if self.phase(name) == phase {
                return self;
            }
        }
        panic!("{name} is never {phase:?}: {:#?}", self.outcome.standings);
    }

    #[track_caller]
    pub fn assert_complete(&self) {
        let is_complete = self.outcome.is_complete && self.state.halts.is_empty();
        assert!(is_complete, "{:#?}", self.outcome.standings);
    }

    pub fn site(&mut self, name: &str) -> &mut Site {
        self.sites.get_mut(name).unwrap()
    }

    pub fn phase(&self, name: &str) -> Phase {
        self.outcome.standings[name].phase
    }

    /// The clusters that have this field of an object, given by a JSON pointer.
    pub fn having(&self, object: &str, field: &str) -> Vec<&str> {
        let has_it = |name: &&str| {
            let live = self.sites[*name].server.get(object);
            live.is_some_and(|live| live.pointer(field).is_some())
        };
        CLUSTERS.into_iter().filter(has_it).collect()
    }

    fn tick(&mut self) {
        self.now += SignedDuration::from_mins(1);
        let mut sights = BTreeMap::new();
        for (name, site) in &mut self.sites {
            site.karpenter(self.now);
            if let Some(order) = self.outcome.orders.get(name) {
                if !site.is_slow {
                    site.sight = site.work(name, order, &self.git, self.now);
                }
                sights.insert(name.clone(), site.sight.clone());
            }
        }
        self.outcome = self.with_world(&sights, step);
        for key in &self.outcome.wanted {
            let mut line = self.git.iter().rev();
            let second = |release: &Release| release.outline.revision.time.unwrap().as_second();
            let found = match (key.split_once('@'), key.split_once('~')) {
                (Some((_, time)), _) => line.find(|it| second(it) <= time.parse().unwrap()),
                (_, Some((_, back))) => line.nth(back.parse().unwrap()),
                _ => line.find(|release| release.key == *key),
            };
            let outline = found.map(|release| Arc::clone(&release.outline));
            self.outlines.insert(key.clone(), outline);
        }
    }

    fn with_world<T>(
        &mut self,
        sights: &BTreeMap<String, Sight>,
        act: impl FnOnce(&mut State, World<'_>) -> T,
    ) -> T {
        let newest = self.git.last().unwrap();
        let world = World {
            rules: &Rules::of(&newest.fleet, |_| true),
            newest: &newest.key,
            outlines: &self.outlines,
            withdrawn: &[].into(),
            sights,
            now: self.now,
        };
        act(&mut self.state, world)
    }
}

impl Site {
    /// What a worker does: it looks, and then writes.
    fn work(&mut self, name: &str, order: &Order, git: &[Arc<Release>], now: Timestamp) -> Sight {
        if self.is_away {
            return Sight::Lost("no answer".into());
        }
        let render = |key: &Key| git.iter().find(|it| it.key == *key)?.desired(name);
        let desired = order.deliver.as_ref().and_then(render).map(|it| Desired {
            rejected: order.rejected.clone(),
            ..Desired::clone(it)
        });
        let plan = |desired: &Desired| self.server.plan(desired, &[]);
        let previews = order.previews.iter();
        let previews = Vec::from_iter(previews.filter_map(|key| Some((key, plan(render(key)?)))));
        let scene = Scene {
            order,
            newest: git.last().unwrap().desired(name).unwrap(),
            observed: &self.server.observed(),
            plan: None,
            previews: &previews.iter().map(|(key, plan)| (*key, plan)).collect(),
            findings: &self.findings(now),
            karpenter_version: None,
        };
        let plan = desired.as_ref().map(plan);
        let plan = plan.as_ref();
        let look = Scene { plan, ..scene }.look();
        desired.iter().for_each(|desired| self.write(desired, now));
        Sight::Seen(Arc::new(look))
    }

    fn write(&mut self, desired: &Desired, now: Timestamp) {
        let before = self.server.observed();
        self.server.sync(desired, &[]);
        for live in self.server.observed().objects() {
            let old = before.get(&live.id());
            if old.is_none_or(|old| old.spec != live.spec) {
                let generation = old.map_or(1, |old| old.metadata.generation + 1);
                let ready =
                    json!({"type": "Ready", "status": "True", "observedGeneration": generation});
                let written = json!({"generation": generation, "creationTimestamp": now});
                let name = live.id().to_string();
                self.server.edit(&name, "/metadata", written);
                self.server.edit(&name, "/status/conditions", [ready]);
            }
        }
    }

    fn findings(&self, now: Timestamp) -> Vec<Finding> {
        let claims = self.server.observed().claims.unwrap().into_values();
        let stillborn = claims
            .filter(|claim| !has_joined(claim))
            .filter_map(|claim| {
                let (pool, since) = (claim.pool()?, claim.metadata.creation_timestamp?);
                let pool = GroupKind::pool().named(pool);
                let error = Code::RegistrationFailing.on(&pool, Severity::Error, String::new());
                (now.duration_since(since).as_mins() >= 3).then(|| error.since(Some(since)))
            });
        stillborn.chain(self.errors.clone()).collect()
    }

    /// Replaces one node of each pool whose budget is not zero. One that has not joined goes first.
    fn karpenter(&mut self, now: Timestamp) {
        let observed = self.server.observed();
        for pool in observed.pools() {
            let claims = Vec::from_iter(observed.claims_of(&pool.metadata.name).unwrap());
            let launch = self.launch_of(pool);
            let is_old = |claim: &Claim| claim.metadata.labels.get(LAUNCHED_AS).unwrap() != launch;
            for claim in claims.iter().filter(|it| is_old(it) != it.is_drifted()) {
                let name = format!("NodeClaim/{}", claim.metadata.name);
                let conditions = self.server.get(&name).unwrap()["status"]["conditions"].clone();
                let mut conditions = conditions.as_array().unwrap().clone();
                conditions.retain(|condition| condition["type"] != "Drifted");
                self.server.edit(&name, "/status/conditions", conditions);
                if is_old(claim) {
                    (self.server).set_condition(&name, "Drifted", "NodePoolDrifted");
                }
            }
            let next = (claims.iter().find(|claim| !has_joined(claim)))
                .or(claims.iter().find(|claim| is_old(claim)));
            let is_free = pool.spec["disruption"]["budgets"][0]["nodes"] != "0";
            if let Some(claim) = next.filter(|it| is_free && is_old(it) && it.is_drifted()) {
                if !crate::model::intervention::is_retiring(pool) {
                    self.launch(pool, now);
                }
                for kind in ["NodeClaim", "Node"] {
                    (self.server).remove(&format!("{kind}/{}", claim.metadata.name));
                }
            }
        }
    }

    fn class_of(&self, pool: &LiveObject) -> &Value {
        let class = PoolSpec(&pool.spec).class().unwrap();
        &self.server.get(&class.to_string()).unwrap()["spec"]
    }

    /// What it takes to drift a node here. Requirements and selectors do not.
    fn launch_of(&self, pool: &LiveObject) -> String {
        let (template, class) = (&pool.spec["template"], self.class_of(pool));
        let class_name = &template["spec"]["nodeClassRef"];
        digest(&[&template["metadata"], class_name, &class["userData"]])
    }

    fn launch(&mut self, pool: &LiveObject, now: Timestamp) {
        let name = self.server.launch(&pool.metadata.name, 1);
        let metadata =
            json!({"creationTimestamp": now, "labels": {LAUNCHED_AS: self.launch_of(pool)}});
        let class = pool.spec["template"]["spec"]["nodeClassRef"].clone();
        self.server.edit(&name, "/metadata", metadata);
        self.server.edit(&name, "/spec/nodeClassRef", class);
        match self.class_of(pool)["userData"].as_str() {
            Some(text) if text.starts_with(BROKEN) => self.broken_launches.push(text.into()),
            _ => self.server.set_condition(&name, "Registered", ""),
        }
    }
}

fn has_joined(claim: &Claim) -> bool {
    claim.status.conditions.is_true("Registered")
}
