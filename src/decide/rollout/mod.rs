//! Decides which release each cluster is to run.
//!
//! The clusters hold the rollout's memory: each has a [`Record`] in an annotation. A [`Rollout`]
//! is a working copy of those records, so losing it loses no decision.
//!
//! ```text
//! observations ──▶ records ──▶ gates ──▶ halts ──▶ waves ──▶ admission ──▶ orders ──▶ workers
//!      ▲                                                   (save the record, then deliver) │
//!      └───────────────────────────────────────────────────────────────────────────────────┘
//! ```

mod admission;
mod command;
mod event;
mod freshness;
mod gate;
mod halt;
mod member;
mod observation;
mod observe;
mod order;
mod outcome;
mod record;
mod release;
mod rollback;
mod rules;
mod scouts;
mod shards;
mod unrecorded;
mod waves;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::model::audit::Act;
pub use command::{Command, Refusal, Stop};
pub use event::{EventKind, RolloutEvent};
pub use gate::{CheckResult, CheckVerdict, Condition};
pub use halt::{Cause, Halt};
pub use member::Freeze;
use member::Member;
pub use observation::{Held, Observation, Reachability};
pub use observe::{Observer, WorkerState, pod_baseline_on, record_on};
pub use order::{Order, SaveStep};
pub use outcome::{Outcome, Phase};
pub use record::{Approval, Pause, Record};
pub use release::{History, Position, Release, ReleaseKey, Render, Wanted};
pub use rollback::RollbackPlan;
pub use rules::{Job, Rules};
pub use shards::ShardLoad;
pub use unrecorded::Inherited;
use waves::WaveState;

/// What a cluster waits for.
type Wait = (Phase, String);

/// What one driver knows of the rollout. A hub caches this in its store, for the clusters that it
/// cannot reach when it starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rollout {
    /// Hashed, since a step looks each cluster up dozens of times. No result may depend on the order.
    members: HashMap<String, Box<Member>>,
    waves: BTreeMap<String, WaveState>,
    /// The last pause or resume that this driver was given.
    pause: Option<Pause>,
    /// The skips that it was given, as in [`Record::skips`].
    skips: BTreeMap<String, String>,
    /// Names this driver in the records that it writes.
    #[serde(skip)]
    writer: String,
    /// What a run of `sync` has skipped, which its writes then say.
    #[serde(skip)]
    skipped_by_job: BTreeSet<String>,
    /// The clusters that this driver saw fail, until their halt has reached the others.
    failures: BTreeSet<String>,
    /// Those whose progress can change with their nodes, or with time.
    #[serde(skip)]
    at_gate: BTreeSet<String>,
    /// Until when the last outcome holds, unless the progress of one of those changes.
    #[serde(skip)]
    valid_until: Option<Timestamp>,
    /// `None` unless this driver is one shard of several.
    #[serde(skip)]
    other_shards: Option<shards::OtherShards>,
}

/// All that a decision depends on, besides the clusters.
#[derive(Clone, Copy, Debug)]
pub struct World<'a> {
    /// Those of the newest release.
    pub rules: &'a Rules,
    pub history: &'a History,
    pub now: Timestamp,
}

/// One step in progress.
struct Step<'a> {
    rollout: &'a mut Rollout,
    world: World<'a>,
    outcome: Outcome,
    statuses: HashMap<String, outcome::Status>,
    /// By cluster, the releases that it is asked to plan. An entry also asks for its nodes.
    previews: HashMap<String, BTreeSet<ReleaseKey>>,
}

impl Rollout {
    /// `writer` must differ from that of every other driver, past or present.
    pub fn set_writer(&mut self, writer: String) {
        self.writer = writer;
    }

    /// Takes in what a worker last saw.
    pub fn observe(&mut self, name: &str, reachability: Reachability) {
        let member = self.members.entry(name.into()).or_default();
        if member.reachability == reachability {
            // Sharing the worker's `Arc` frees the old one.
            member.reachability = reachability;
            return;
        }
        let is_only_nodes = member.reachability.differs_only_in_detail(&reachability);
        member.observe(reachability, &self.writer);
        if !(is_only_nodes && self.at_gate.contains(name)) {
            self.invalidate();
        }
    }

    /// Whether over a tenth of the clusters have yet to answer or fail, as when a driver starts,
    /// and none is at a gate or in a rollback.
    pub fn is_connecting_with_no_open_gate(&self) -> bool {
        let connecting = self.members.values().filter(|it| it.is_connecting());
        self.at_gate.is_empty() && connecting.count() > self.members.len() / 10
    }

    /// Call this when the rules or the history change.
    pub fn invalidate(&mut self) {
        self.valid_until = None;
    }

    /// Moves the rollout on as far as it can go. `None` if the last outcome still holds, which takes
    /// only a look at the clusters that are at their gates.
    pub fn step(&mut self, world: World<'_>) -> Option<Outcome> {
        let mut step = Step::new(self, world);
        let is_valid = step.rollout.valid_until > Some(world.now);
        if is_valid && !(step.rollout.at_gate.iter()).any(|name| step.has_progressed(name)) {
            return None;
        }
        step.take_in_fleet();
        step.judge_gates();
        step.spread_halts();
        step.follow_failures_elsewhere();
        step.roll_back();
        let is_placing = step.place_unrecorded();
        for position in 0..world.rules.waves.len() {
            step.advance_wave(position, is_placing);
        }
        Some(step.finish(is_placing))
    }
}

impl<'a> Step<'a> {
    fn new(rollout: &'a mut Rollout, world: World<'a>) -> Self {
        Self {
            rollout,
            world,
            outcome: Outcome::default(),
            statuses: HashMap::new(),
            previews: HashMap::new(),
        }
    }

    fn take_in_fleet(&mut self) {
        let (rules, Rollout { members, waves, .. }) = (self.world.rules, &mut *self.rollout);
        members.retain(|name, _| rules.position_of(name).is_some());
        waves.retain(|name, _| rules.waves.iter().any(|wave| wave.name == *name));
        for name in rules.clusters() {
            if !members.contains_key(name) {
                members.insert(name.clone(), Box::default());
            }
        }
        members.values_mut().for_each(|it| it.drop_spent_orders());
    }

    fn member(&self, name: &str) -> &Member {
        static UNKNOWN: Member = Member::UNKNOWN;
        self.rollout.members.get(name).map_or(&UNKNOWN, Box::as_ref)
    }

    fn record(&self, name: &str) -> Option<&Record> {
        self.member(name).record.as_deref()
    }

    /// Changes a cluster's record, if it has one. Its worker saves it before it acts on it.
    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Record)) {
        if let Some(member) = self.rollout.members.get_mut(name) {
            member.edit(&self.rollout.writer, change);
        }
    }

    fn is_managed(&self, name: &str) -> bool {
        self.world.history.newest.renders_for(name) != Some(&Render::Observed)
    }

    /// Asks a cluster for its nodes and findings. They come with a later observation.
    fn ask_for_detail(&mut self, name: &str) -> &mut BTreeSet<ReleaseKey> {
        self.previews.entry(name.into()).or_default()
    }

    /// What a release would change in a cluster. The cluster is asked until it has answered.
    fn preview(
        &mut self,
        name: &str,
        release: &Release,
    ) -> Result<std::sync::Arc<observation::Preview>, Wait> {
        self.outcome.wanted.releases.insert(release.key.clone());
        self.ask_for_detail(name).insert(release.key.clone());
        self.member(name).preview(&release.key)
    }

    fn set_status(&mut self, name: &str, (phase, reason): Wait) {
        let status = self.statuses.entry(name.into()).or_default();
        (status.phase, status.reason) = (phase, reason);
    }

    fn emit(
        &mut self,
        kind: EventKind,
        key: Option<&ReleaseKey>,
        cluster: Option<&str>,
        message: String,
    ) -> &mut RolloutEvent {
        let position = cluster.and_then(|name| self.world.rules.position_of(name));
        self.outcome.events.push_mut(RolloutEvent {
            kind,
            revision: key.map(|key| self.world.history.revision_of(key)),
            cluster: cluster.map(String::from),
            wave: position.map(|position| self.world.rules.waves[position].name.clone()),
            actor: None,
            reason: None,
            message,
        })
    }
}
