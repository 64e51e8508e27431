//! A cluster's objects, sorted by pool. The hub does this at every change, so it is one pass.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::DeadClaims;
use super::clock::Clock;
use super::dead_claims::{DeadClaim, KEPT_FOR};
use super::pods::{self, Waiting};
use crate::model::cluster::Observed;
use crate::model::karpenter::{
    Catalog, Claim, ConditionStatus, Event, LiveObject, Node, ObjectId, PoolSpec, Requirements,
    Role, Stage,
};
use crate::repo::fleet::HealthSettings;

/// The server cuts a `generateName` to this length, and adds five characters.
const MAX_PREFIX: usize = 58;

/// What the checks work from. A part that is unknown is empty here.
pub struct ClusterIndex<'a> {
    pub observed: &'a Observed,
    pub settings: &'a HealthSettings,
    pub clock: Clock,
    pub pools: BTreeMap<&'a str, PoolIndex<'a>>,
    pub waiting: Vec<Waiting<'a>>,
    /// By kind, namespace and name.
    events: HashMap<[&'a str; 3], Vec<&'a Event>>,
}

pub struct PoolIndex<'a> {
    pub name: &'a str,
    pub object: &'a LiveObject,
    pub spec: PoolSpec<'a>,
    pub requirements: Requirements,
    pub class: Option<&'a LiveObject>,
    pub claims: Vec<&'a Claim>,
    pub nodes: Vec<&'a Node>,
    /// Those that went within `evidenceWindow`.
    pub dead: Vec<&'a DeadClaim>,
    /// When each claim died that never had a machine, as far as a watch saw it.
    pub unlaunched: Vec<Timestamp>,
    /// One for each of its claims that found no capacity, oldest first.
    pub no_capacity: Vec<&'a Event>,
}

impl<'a> ClusterIndex<'a> {
    pub fn gather(
        observed: &'a Observed,
        dead: &'a DeadClaims,
        settings: &'a HealthSettings,
        now: Timestamp,
    ) -> Self {
        let clock = Clock::at(now);
        let window = settings.evidence_window.min(KEPT_FOR);
        let is_recent = |claim: &&DeadClaim| !clock.is_older(claim.gone, window);
        let pool = |object: &'a LiveObject| {
            let (name, spec) = (object.metadata.name.as_str(), PoolSpec(&object.spec));
            let facts = PoolIndex {
                name,
                object,
                spec,
                requirements: Requirements::of_pool(spec),
                class: class_of(observed, spec),
                claims: Vec::new(),
                nodes: Vec::new(),
                dead: dead.of(name).filter(is_recent).collect(),
                unlaunched: dead.unlaunched(name).collect(),
                no_capacity: Vec::new(),
            };
            (name, facts)
        };
        let mut facts = Self {
            observed,
            settings,
            pools: observed.pools().map(pool).collect(),
            clock,
            waiting: Vec::new(),
            events: HashMap::new(),
        };
        for claim in known(&observed.claims) {
            if let Some(pool) = claim.pool().and_then(|name| facts.pools.get_mut(name)) {
                pool.claims.push(claim);
            }
        }
        for node in known(&observed.nodes) {
            if let Some(pool) = node.pool().and_then(|name| facts.pools.get_mut(name)) {
                pool.nodes.push(node);
            }
        }
        observed
            .health_signals
            .events()
            .for_each(|event| facts.file(event));
        for pool in facts.pools.values_mut() {
            pool.no_capacity.sort_by_key(|event| event.last);
        }
        facts
    }

    pub fn with_waiting_pods(mut self, catalog: Option<&Catalog>) -> Self {
        self.waiting = pods::waiting(&self, catalog);
        self
    }

    fn file(&mut self, event: &'a Event) {
        let about = &event.about;
        if event.reason != Event::NO_CAPACITY {
            let namespace = if about.kind == "Pod" {
                &about.namespace
            } else {
                ""
            };
            let events = self.events.entry([&about.kind, namespace, &about.name]);
            events.or_default().push(event);
        } else if let Some(pool) = self.pool_of_claim(&about.name) {
            pool.no_capacity.push(event);
        }
    }

    /// By its name alone, since the claim has gone.
    fn pool_of_claim(&mut self, claim: &str) -> Option<&mut PoolIndex<'a>> {
        let (pool, _) = claim.rsplit_once('-').unwrap_or_default();
        if self.pools.contains_key(pool) {
            return self.pools.get_mut(pool);
        }
        let prefix = claim.get(..MAX_PREFIX)?;
        (self.pools.values_mut()).find(|pool| pool.name.starts_with(prefix))
    }

    /// Of any age. `about` is a kind, a namespace and a name.
    pub fn events(&self, about: [&'a str; 3], reason: &'a str) -> impl Iterator<Item = &'a Event> {
        let events = self.events.get(&about).into_iter().flatten().copied();
        events.filter(move |event| event.reason == reason)
    }

    /// The newest, if it is within `evidenceWindow`.
    pub fn latest_event(&self, about: [&'a str; 3], reason: &'a str) -> Option<&'a Event> {
        let latest = self.events(about, reason).max_by_key(|event| event.last);
        latest.filter(|event| self.is_recent(event))
    }

    pub fn is_recent(&self, event: &Event) -> bool {
        self.within(event.last, self.settings.evidence_window)
    }

    /// Whether the time is known, and longer ago than that.
    pub fn older(&self, time: impl Into<Option<Timestamp>>, limit: SignedDuration) -> bool {
        (time.into()).is_some_and(|time| self.clock.is_older(time, limit))
    }

    /// Whether the time is known, and no longer ago than that.
    pub fn within(&self, time: impl Into<Option<Timestamp>>, limit: SignedDuration) -> bool {
        (time.into()).is_some_and(|time| !self.clock.is_older(time, limit))
    }
}

impl<'a> PoolIndex<'a> {
    pub fn id(&self) -> ObjectId {
        self.object.id()
    }

    pub fn running(&self) -> impl Iterator<Item = &'a Claim> {
        self.claims
            .iter()
            .copied()
            .filter(|claim| claim.is_running())
    }

    /// Its claims, and those that have lately gone.
    pub fn history(&self) -> impl Iterator<Item = &'a Claim> {
        let dead = self.dead.iter().map(|dead| &dead.claim);
        self.claims.iter().copied().chain(dead)
    }

    /// When a claim last got that far.
    pub fn last_reached(&self, stage: Stage) -> Option<Timestamp> {
        self.history()
            .filter_map(|claim| claim.reached(stage))
            .max()
    }

    pub fn is_unready(&self) -> bool {
        let ready = self.object.condition("Ready");
        ready.is_some_and(|ready| ready.status == ConditionStatus::False)
    }
}

/// The objects of a part, or none if it is unknown.
pub fn known<T, E>(part: &Result<BTreeMap<String, Arc<T>>, E>) -> impl Iterator<Item = &T> + Clone {
    part.iter()
        .flat_map(|objects| objects.values().map(Arc::as_ref))
}

fn class_of<'a>(observed: &'a Observed, pool: PoolSpec<'_>) -> Option<&'a LiveObject> {
    if let Some(id) = pool.class() {
        return observed.get(&id);
    }
    // A v1beta1 reference may be a name alone.
    let name = pool.class_name()?;
    let mut classes = (observed.kinds.keys()).filter(|kind| kind.role() == Some(Role::Class));
    classes.find_map(|kind| observed.get(&kind.named(name)))
}
