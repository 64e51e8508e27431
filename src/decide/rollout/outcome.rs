//! What comes of a step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::look::Delivery;
use super::state::Footing;
use super::{Freeze, Key, Member, Run, Seq};
use crate::decide::plan::Consent;
use crate::model::snapshot::Revision;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub orders: BTreeMap<String, Order>,
    pub standings: BTreeMap<String, Standing>,
    pub waves: Vec<WaveStanding>,
    pub happenings: Vec<RolloutEvent>,
    /// The commits that clusters' marks name, which should be looked for.
    pub wanted: BTreeSet<Key>,
    /// Whether every cluster has passed the newest revision.
    pub is_complete: bool,
    /// Whether the newest revision may mend what halted the rollout.
    pub is_mending: bool,
}

/// What one cluster's driver is to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order {
    pub epoch: u64,
    /// With none, nothing from Git is written.
    pub deliver: Option<Key>,
    /// Whether its looks should have the detail.
    pub is_watched: bool,
    pub is_on_trial: bool,
    pub previews: BTreeSet<Key>,
    /// The commits that it must not write over.
    pub newer: Arc<BTreeSet<String>>,
    pub rejected: Option<String>,
    pub consents: Vec<Consent>,
    pub freeze: Option<Freeze>,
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub phase: Phase,
    pub reason: String,
    /// For a cluster at its gate, what its next revision waits for.
    pub next: Option<(Phase, String)>,
    pub revision: Option<Revision>,
    pub good: Option<Revision>,
    pub replaced: usize,
    pub remaining: usize,
    pub approved_by: Option<String>,
    /// Whether it has yet to pass its wave's revision.
    pub is_due: bool,
    /// Whether its wave goes on without it.
    pub is_skipped: bool,
    /// When the window that it waits for opens.
    pub opens: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaveStanding {
    pub name: String,
    pub target: Option<(Key, Revision)>,
    pub passed: Option<Revision>,
    /// What to approve, if any of its clusters awaits that.
    pub plan: Option<String>,
}

/// Something for the history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolloutEvent {
    pub kind: Kind,
    pub revision: Option<Revision>,
    pub cluster: Option<String>,
    pub wave: Option<String>,
    /// For an assignment, who approved it.
    pub actor: Option<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Found,
    Assigned,
    RolledBack,
    Passed,
    WavePassed,
    Failed,
    ApprovalVoid,
    Approved,
    Paused,
    Resumed,
    Skipped,
    RollbackOrdered,
    Frozen,
    Unfrozen,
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

impl Run<'_> {
    pub(super) fn finish(mut self) -> Outcome {
        self.forget_the_past();
        let mut newer = BTreeMap::new();
        for (position, wave) in self.world.rules.waves.iter().enumerate() {
            let plan = self.plan_to_approve(wave).map(|(plan, _)| plan);
            let progress = *self.progress(wave);
            let known = |seq: Option<Seq>| self.state.revisions.get(&seq?);
            self.outcome.waves.push(WaveStanding {
                name: wave.name.clone(),
                target: known(progress.target)
                    .map(|known| (known.key.clone(), known.revision.clone())),
                passed: known(progress.passed).map(|known| known.revision.clone()),
                plan,
            });
            for name in &wave.clusters {
                self.complete_standing(name, position);
                let assigned = self.member(name).assigned;
                let newer = newer
                    .entry(assigned)
                    .or_insert_with(|| self.newer_than(assigned));
                let order = self.order(name, Arc::clone(newer));
                self.outcome.orders.insert(name.clone(), order);
            }
        }
        let newest = self.state.newest();
        self.outcome.is_mending = newest.is_some_and(|newest| self.bar(newest).is_none());
        let has_it = |(name, member): (&String, &Member)| {
            let is_blocked = self
                .outcome
                .standings
                .get(name)
                .is_some_and(|it| it.phase == Phase::Blocked);
            let is_current = self.print(member.assigned, name) == self.print(newest, name);
            is_current && member.trial.is_none() && member.footing == Footing::Known && !is_blocked
        };
        self.outcome.is_complete = self.state.clusters.iter().all(has_it);
        self.outcome
    }

    fn order(&mut self, name: &str, newer: Arc<BTreeSet<String>>) -> Order {
        let previews = self.previews.remove(name).unwrap_or_default();
        let member = self.state.clusters.get(name).cloned().unwrap_or_default();
        let delivers = member.returning.is_none() && member.footing == Footing::Known;
        let is_on_trial = member.trial.is_some() && self.world.rules.gated;
        let assigned = member.assigned.filter(|_| delivers);
        let assigned = assigned.and_then(|seq| self.state.revisions.get(&seq));
        Order {
            epoch: member.epoch,
            deliver: assigned.map(|known| known.key.clone()),
            is_watched: !previews.is_empty() || is_on_trial,
            is_on_trial,
            previews,
            newer,
            rejected: member.rejected,
            consents: member.consents,
            freeze: member.freeze,
        }
    }

    fn newer_than(&self, assigned: Option<Seq>) -> Arc<BTreeSet<String>> {
        let own = assigned.and_then(|seq| self.state.revisions.get(&seq));
        let later = self.state.revisions.iter().filter(|(seq, known)| {
            let is_own = own.is_some_and(|own| own.revision.id == known.revision.id);
            Some(**seq) > assigned && !is_own && self.bar(**seq).is_none()
        });
        Arc::new(later.map(|(_, known)| known.revision.id.clone()).collect())
    }

    /// A cluster of which nothing has been said is at rest, or waits for the waves before it.
    fn complete_standing(&mut self, name: &str, position: usize) {
        let said = self
            .outcome
            .standings
            .get(name)
            .map(|standing| standing.phase);
        let member = self.state.clusters.get(name).cloned().unwrap_or_default();
        let is_idle = member.footing == Footing::Known && member.trial.is_none();
        let was_found = said == Some(Phase::Planning) && is_idle && !self.is_due(&member, position);
        if said.is_none_or(|phase| phase == Phase::Done) || was_found {
            let (phase, reason) = self.at_rest(name, &member, position);
            self.stand(name, phase, reason);
        }
        let revision = |seq: Option<Seq>| Some(self.state.revisions.get(&seq?)?.revision.clone());
        let (assigned, good) = (revision(member.assigned), revision(member.good));
        let is_due = self.is_due(&member, position)
            || member.trial.is_some()
            || member.footing != Footing::Known;
        let opens = self.world.rules.waves[position].closed_until(self.world.now);
        let target = self.progress(&self.world.rules.waves[position]).target;
        let standing = self.outcome.standings.entry(name.into()).or_default();
        standing.is_skipped = is_due && target.is_some_and(|seq| member.cleared.contains(&seq));
        (standing.is_due, standing.opens) = (
            is_due,
            opens.filter(|_| is_due && standing.phase == Phase::Queued),
        );
        (standing.revision, standing.good) = (assigned, good);
        standing.approved_by = member.approval.map(|approval| approval.act.by);
        if let Some(trial) = member.trial {
            (standing.replaced, standing.remaining) = (trial.replaced, trial.awaited.len());
        }
    }

    fn is_due(&self, member: &Member, position: usize) -> bool {
        let wave = self.state.waves.get(&self.world.rules.waves[position].name);
        wave.is_some_and(|wave| member.assigned < wave.target)
    }

    fn at_rest(&self, name: &str, member: &Member, position: usize) -> (Phase, String) {
        let newest = self.state.newest();
        let returns = member.rejected.is_some();
        match self.look(name).map(|look| &look.delivery) {
            Ok(Delivery::Stopped(reason)) if member.assigned.is_some() => {
                return (Phase::Blocked, reason.clone());
            }
            Ok(Delivery::Writing(reason) | Delivery::Pending(reason)) if returns => {
                return (Phase::RollingBack, reason.clone());
            }
            Err((Phase::Delivering, reason)) if returns => return (Phase::RollingBack, reason),
            Err(wait @ (Phase::Unreachable, _)) => return wait,
            _ => {}
        }
        if self.keeps_a_rejected_change(name, member) {
            let reason =
                "keeps the change, since what it ran before is unknown: revert the commit in Git";
            return (Phase::Halted, reason.into());
        }
        if self.print(member.assigned, name) == self.print(newest, name) {
            return (Phase::Done, String::new());
        }
        if let Some(bar) = newest.and_then(|newest| self.bar(newest)) {
            return (Phase::Halted, bar);
        }
        let waves = self.world.rules.waves[..=position].iter();
        let mut unpassed =
            waves.filter(|wave| self.state.waves.get(&wave.name).and_then(|it| it.passed) < newest);
        let wave = unpassed.next().map_or("", |wave| &wave.name);
        (Phase::Queued, format!("waits for wave {wave}"))
    }
}
