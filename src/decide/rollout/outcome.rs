//! The result of a step: how each cluster and wave stands.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::observation::Delivery;
use super::{
    Act, Condition, Freeze, Halt, Held, Order, Record, ReleaseKey, RollbackPlan, RolloutEvent,
    SaveStep, Step, Wait, Wanted,
};
use crate::model::humanize::digest;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    // The values are boxed, since a map has room for more than it holds.
    pub orders: HashMap<String, Box<Order>>,
    pub clusters: BTreeMap<String, Box<ClusterProgress>>,
    pub waves: Vec<WaveProgress>,
    /// Each with the cluster that has it.
    pub halts: Vec<(String, Halt)>,
    pub paused: Option<Act>,
    pub rollback: Option<RollbackPlan>,
    pub events: Vec<RolloutEvent>,
    pub wanted: Wanted,
    /// When a window opens that a cluster waits for.
    pub next_window: Option<Timestamp>,
    /// Whether every cluster has passed the newest release.
    pub is_complete: bool,
    /// Whether it waits for Git, or for plans that may open a gate.
    pub is_deciding: bool,
    /// The commit that the branch of a `sync` has moved on to, if that ends the run.
    pub overtaken_by: Option<ReleaseKey>,
    /// Whether the newest release still has the change that halted the rollout.
    pub is_barred: bool,
}

/// Where a cluster is. Sorts from what most needs attention.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Failed,
    RollingBack,
    Halted,
    NeedsOperator,
    Blocked,
    AwaitingApproval,
    Unreachable,
    Paused,
    Planning,
    Delivering,
    Replacing,
    Proving,
    Soaking,
    Queued,
    #[default]
    Done,
}

/// The fields of a [`ClusterProgress`] that a step can set before it finishes.
#[derive(Default)]
pub(super) struct Status {
    pub phase: Phase,
    pub reason: String,
    pub next: Option<Wait>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterProgress {
    pub phase: Phase,
    pub reason: String,
    /// For a cluster at its gate, what its next release waits for.
    pub next: Option<Wait>,
    pub revision: Option<String>,
    pub last_good: Option<String>,
    pub waits_for: Option<Condition>,
    pub replaced: usize,
    pub remaining: usize,
    pub approved_by: Option<String>,
    /// The changes that nobody has consented to.
    pub held: Vec<Held>,
    pub frozen: Option<Box<Act>>,
    /// Its own pause.
    pub paused: Option<Box<Act>>,
    /// Who gave it `revision` with `sync`, ahead of its wave or from another branch.
    pub synced: Option<Box<Act>>,
    pub thawed: Vec<String>,
    /// Whether it has yet to pass its wave's release.
    pub is_due: bool,
    /// Whether its wave goes on without it.
    pub is_skipped: bool,
    /// Whether it has the newest render, or is getting it.
    pub has_newest: bool,
    /// Whether the cluster lacks the latest of its record.
    pub is_unsaved: bool,
    /// Whether its worker has something to write.
    pub is_busy: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaveProgress {
    pub name: String,
    pub target: Option<ReleaseKey>,
    pub passed: Option<ReleaseKey>,
    /// Whether none of its clusters really passed that, since an operator skipped them all.
    pub is_skipped: bool,
    /// The id of the plan that awaits approval.
    pub plan: Option<String>,
    /// Later waves wait for it, and it has no managed cluster.
    pub needs_skip: bool,
}

impl Outcome {
    /// Whether every cluster has a record, has answered or has timed out.
    pub fn has_read_all(&self) -> bool {
        self.wanted.kept.is_some()
    }
}

impl Phase {
    pub fn awaits_a_person(self) -> bool {
        matches!(
            self,
            Self::NeedsOperator | Self::Blocked | Self::AwaitingApproval
        )
    }

    /// Whether time alone moves it on.
    pub fn is_moving(self) -> bool {
        (Self::Planning..=Self::Soaking).contains(&self) || self == Self::RollingBack
    }

    /// Whether it waits for a person, a commit or a repair.
    pub fn needs_help(self) -> bool {
        self <= Self::Unreachable && self != Self::RollingBack
    }
}

impl Step<'_> {
    pub(super) fn finish(mut self, is_placing: bool) -> Outcome {
        let (rules, newest) = (self.world.rules, &*self.world.history.newest);
        let bar = self.bar(newest);
        let (mut newer, count) = (BTreeMap::new(), self.rollout.members.len());
        let mut clusters = Vec::with_capacity(count);
        self.outcome.orders.reserve(count);
        for (position, wave) in rules.waves.iter().enumerate() {
            let behind = match &bar {
                Some(bar) => (Phase::Halted, bar.clone()),
                None => (Phase::Queued, self.waits_for_wave(position)),
            };
            let skips = BTreeSet::from_iter(
                self.skips(position)
                    .into_iter()
                    .map(|(a, b)| (a.to_owned(), b.to_owned())),
            );
            for name in &wave.clusters {
                let order = self.order(name, &mut newer);
                let mut progress = self.progress(name, position, &order, &behind);
                progress.is_skipped |= progress.is_due
                    && !skips.is_empty()
                    && (self.target(position).and_then(|it| it.digest(name)))
                        .is_some_and(|it| skips.contains(&(name.clone(), it.0.clone())));
                clusters.push((name.clone(), Box::new(progress)));
                self.outcome.orders.insert(name.clone(), order.into());
            }
        }
        self.outcome.clusters = clusters.into_iter().collect();
        self.outcome.waves = (0..rules.waves.len())
            .map(|it| self.wave_progress(it))
            .collect();
        let stands = |name: &str, halt: &Halt| {
            self.is_managed(name)
                || newest
                    .desired_for(name)
                    .is_none_or(|it| halt.change.is_in(it))
        };
        let halts = self.halts().filter(|(name, halt)| stands(name, halt));
        let halts = Vec::from_iter(halts.map(|(name, halt)| (name.clone(), halt.clone())));
        self.outcome
            .wanted
            .positions
            .extend(halts.iter().map(|(_, halt)| halt.release.clone()));
        let is_done = |name: &String, it: &ClusterProgress| {
            it.has_newest && it.phase != Phase::Blocked && !self.rollout.at_gate.contains(name)
        };
        let (history, wanted) = (self.world.history, &self.outcome.wanted);
        self.outcome.is_deciding = is_placing
            || !self.rollout.failures.is_empty()
            || wanted
                .releases
                .iter()
                .any(|key| history.get(key).is_none() && !history.releases.contains_key(key));
        let moved_to = history
            .moved_to
            .as_ref()
            .filter(|_| rules.job.is_some_and(|job| !job.is_pinned));
        self.outcome.overtaken_by = moved_to.map(|release| release.key.clone());
        self.outcome.wanted.kept = self.recorded_releases();
        self.outcome.is_complete = halts.is_empty()
            && !is_placing
            && self
                .outcome
                .clusters
                .iter()
                .all(|(name, it)| is_done(name, it));
        (self.outcome.halts, self.outcome.is_barred) = (halts, bar.is_some());
        (self.outcome.paused, self.outcome.rollback) = (self.paused(), self.rollback_plan());
        // An event may have left something for the next step to act on.
        let is_settled = self.outcome.events.is_empty();
        self.rollout.valid_until =
            is_settled.then(|| self.outcome.next_window.unwrap_or(Timestamp::MAX));
        self.outcome
    }

    fn recorded_releases(&self) -> Option<BTreeSet<ReleaseKey>> {
        let mut keys = BTreeSet::new();
        for member in self.rollout.members.values() {
            if member.record.is_none() && member.is_connecting() {
                return None;
            }
            let versions = member.record.iter().flat_map(|it| {
                [&it.release, &it.previous]
                    .into_iter()
                    .chain(it.halt.as_deref().map(|halt| &halt.target))
            });
            keys.extend(versions.flatten().map(|version| &version.key));
            keys.extend(
                member
                    .inherited
                    .iter()
                    .flat_map(|it| [&it.assigned, &it.good, &it.returning])
                    .flatten(),
            );
        }
        Some(keys.into_iter().cloned().collect())
    }

    /// Who paused a wave that this driver writes to.
    pub(super) fn paused(&self) -> Option<Act> {
        let rules = self.world.rules;
        let is_ours = |position: &usize| {
            rules.clusters().next().is_none()
                || !rules.waves[*position].clusters.is_subset(&rules.read_only)
        };
        let pauses = (0..rules.waves.len())
            .filter(is_ours)
            .filter_map(|it| self.pause_of(it));
        pauses
            .filter(|pause| !pause.ended)
            .map(|pause| pause.act.clone())
            .max_by_key(|act| act.at)
    }

    /// The first wave, up to this one, that has yet to pass the newest release.
    fn first_unpassed(&self, position: usize) -> usize {
        let newest = &self.world.history.newest.key;
        let is_unpassed = |it: &usize| self.passed(*it).is_none_or(|passed| passed.key != *newest);
        (0..position).find(is_unpassed).unwrap_or(position)
    }

    pub(super) fn has_managed_cluster(&self, position: usize) -> bool {
        self.world.rules.waves[position]
            .clusters
            .iter()
            .any(|name| self.is_managed(name))
    }

    pub(super) fn waits_for_wave(&self, position: usize) -> String {
        let first = self.first_unpassed(position);
        let why = if self.has_managed_cluster(first) {
            ""
        } else {
            ", which has no managed cluster"
        };
        format!("waits for wave {}{why}", self.world.rules.waves[first].name)
    }

    fn wave_progress(&mut self, position: usize) -> WaveProgress {
        let mut later = self.world.rules.clusters_from(position + 1);
        let is_awaited = later.any(|name| {
            self.outcome
                .clusters
                .get(name)
                .is_some_and(|it| !it.has_newest)
        });
        let needs_skip = is_awaited
            && !self.has_managed_cluster(position)
            && self.first_unpassed(position + 1) == position;
        let state = self.wave_state(position).clone();
        (self.outcome.wanted.releases).extend(state.target.iter().chain(&state.passed).cloned());
        WaveProgress {
            name: self.world.rules.waves[position].name.clone(),
            plan: self.plan_to_approve(position),
            is_skipped: !state.skipped.is_empty()
                && (self.world.rules.waves[position].clusters.iter())
                    .all(|name| state.skipped.contains(name) || !self.is_managed(name)),
            target: state.target,
            passed: state.passed,
            needs_skip,
        }
    }

    pub(super) fn plan_to_approve(&mut self, position: usize) -> Option<String> {
        let awaiting = &mut self.wave_state(position).awaiting_approval;
        awaiting.sort();
        (!awaiting.is_empty()).then(|| digest(awaiting))
    }

    /// `behind` is what a cluster waits for that only lacks the newest release.
    fn progress(
        &mut self,
        name: &str,
        position: usize,
        order: &Order,
        behind: &Wait,
    ) -> ClusterProgress {
        let said = self.statuses.remove(name).unwrap_or_default();
        let (member, record, history) = (self.member(name), self.record(name), self.world.history);
        let is_managed = self.is_managed(name);
        let has_newest = !is_managed
            || record
                .and_then(Record::digest)
                .is_some_and(|it| Some(it) == history.newest.digest(name));
        let seen = member.seen().ok();
        let halt = record.and_then(|record| record.halt.as_deref());
        let is_at_gate = self.rollout.at_gate.contains(name);
        let (phase, reason) = match (&member.progress, member.current()) {
            _ if said.phase != Phase::Done => (said.phase, said.reason),
            (Some((wait, ..)), _) => wait.clone(),
            (None, _) if is_at_gate => (Phase::Delivering, "taking up its revision".into()),
            (None, Err(lost @ (Phase::Unreachable, _))) => lost,
            (None, Ok(seen))
                if let Delivery::Stopped(reason) = &seen.delivery
                    && is_managed
                    && order.withheld.is_none() =>
            {
                (Phase::Blocked, reason.clone())
            }
            _ if behind.0 == Phase::Halted
                && let Some(halt) = halt =>
            {
                halt.status()
            }
            _ if has_newest => (Phase::Done, String::new()),
            _ => behind.clone(),
        };
        let counts = member
            .progress
            .as_ref()
            .map(|(_, counts, _)| *counts)
            .unwrap_or_default();
        let is_unanswered = |held: &&Held| {
            (held.holds.iter()).any(|hold| {
                !order
                    .consents
                    .iter()
                    .any(|it| it.hold == *hold && held.is_met_by(it))
            })
        };
        let revision = order
            .deliver
            .as_ref()
            .or(record.and_then(|it| Some(&it.release.as_ref()?.key)));
        let good = record
            .filter(|it| it.state.gate().is_some())
            .map_or(revision, |it| it.previous.as_ref().map(|it| &it.key));
        let synced = seen.and_then(|it| it.synced.as_ref());
        let is_unsaved = order.record.is_some()
            && seen.is_none_or(|it| order.save_step(it.record.as_deref()) != SaveStep::Done);
        let is_due = record.is_none_or(|it| it.state.gate().is_some())
            || self
                .target(position)
                .is_some_and(|it| self.is_due(name, it));
        ClusterProgress {
            next: said.next.filter(|_| phase > Phase::Halted && is_at_gate),
            revision: synced
                .map(|(id, _)| id.clone())
                .or(revision.map(|key| key.commit().into())),
            last_good: good.map(|key| key.commit().into()),
            waits_for: counts.waits_for,
            replaced: counts.replaced,
            remaining: counts.remaining,
            approved_by: record.and_then(|it| Some(it.approval.as_ref()?.act.by.clone())),
            held: seen
                .iter()
                .flat_map(|it| &it.held)
                .filter(is_unanswered)
                .cloned()
                .collect(),
            frozen: match &order.freeze {
                Some(Freeze::On(act)) => Some(act.clone().into()),
                _ => seen.and_then(|it| it.frozen.clone()).map(Box::new),
            },
            thawed: seen.map(|it| it.thawed.clone()).unwrap_or_default(),
            is_due: is_due && is_managed,
            is_skipped: !is_due
                && record
                    .and_then(Record::last_good)
                    .is_some_and(|it| it.skipped),
            paused: record.and_then(|it| it.own_pause.clone()).map(Box::new),
            synced: synced.map(|(_, act)| act.clone().into()),
            has_newest,
            is_unsaved,
            is_busy: seen.is_some_and(|it| {
                let is_taken_up = (it.epoch, &it.planned, &it.halted_pools)
                    == (order.epoch, &order.deliver, &order.halted_pools);
                let is_writing = matches!(it.delivery, Delivery::Writing(_)) || it.is_freezing;
                !is_taken_up || is_writing || (is_unsaved && !it.lacks_holder)
            }),
            phase,
            reason,
        }
    }
}
