//! Which of a wave's clusters start on its revision now.

use std::collections::BTreeSet;

use super::gate::Wait;
use super::look::Preview;
use super::rules::Wave;
use super::scouts::Scouting;
use super::state::Footing;
use super::trial::Trial;
use super::{Kind, Phase, Print, Run, Seq};

/// One wave's attempt on its target.
pub(super) struct Queue<'a> {
    pub wave: &'a Wave,
    pub target: Seq,
    /// While any that has failed has yet to pass, no other starts.
    pub failed: BTreeSet<&'a String>,
    pub scouting: Scouting<'a>,
    pub is_first_wave: bool,
    /// Whether a cluster that was found at its gate has yet to be judged. It may be failing.
    pub awaits_a_verdict: bool,
    /// The clusters at their gates, and those whose place is kept while they plan.
    pub busy: BTreeSet<&'a String>,
}

impl<'a> Run<'a> {
    pub(super) fn start_clusters(&mut self, position: usize) {
        let wave = &self.world.rules.waves[position];
        let Some(target) = self.progress(wave).target else {
            return;
        };
        let mut waiting = Vec::new();
        for name in &wave.clusters {
            let member = self.member(name);
            let is_due = member.assigned < Some(target) && member.returning.is_none();
            if is_due
                && member.footing == Footing::Known
                && self.print(Some(target), name).is_some()
            {
                waiting.extend(self.needs_a_start(name, target).then_some(name));
            }
        }
        if waiting.is_empty() {
            return;
        }
        let mut queue = self.queue(position, target, &waiting);
        // Those furthest behind go first.
        waiting.sort_by_cached_key(|name| (!queue.failed.contains(name), self.member(name).good));
        for name in waiting {
            match self.may_start(name, &queue) {
                Ok(()) => self.start(name, &mut queue),
                Err((Phase::Planning, reason)) => {
                    self.stand_unless_on_trial(name, (Phase::Planning, reason))
                }
                Err(wait) => {
                    self.stand_unless_on_trial(name, wait);
                    continue;
                }
            }
            queue.busy.insert(name);
        }
    }

    /// Moves on a cluster that the revision does not change, and says whether this is another.
    fn needs_a_start(&mut self, name: &str, target: Seq) -> bool {
        let paused = (self.state.paused.as_ref()).map(|act| format!("paused by {}", act.by));
        let assigned = self.member(name).assigned;
        let print = self.print(Some(target), name);
        let stop = match (self.bar(target), print) {
            (Some(bar), _) => Some((Phase::Halted, bar)),
            (_, Some(Print::Broken(fault))) => Some((
                Phase::Blocked,
                format!("{} does not render: {fault}", self.short(target)),
            )),
            _ => paused.map(|paused| (Phase::Paused, paused)),
        };
        if let Some(stop) = stop {
            self.stand_unless_on_trial(name, stop);
            return false;
        }
        if print != self.print(assigned, name) && print != Some(&Print::Observed) {
            return true;
        }
        // What failed here, or was found here, may still ail it, so that is seen through its gate.
        let (ails, gated) = (self.failure_of(name).is_some(), self.world.rules.gated);
        let member = self.member(name);
        if gated && (ails || (member.trial.is_none() && !member.unproved.is_empty())) {
            return true;
        }
        member.assign(target);
        match &mut member.trial {
            Some(trial) => trial.add_unchanged(target),
            None => self.pass(name, target),
        }
        false
    }

    fn queue(&mut self, position: usize, target: Seq, waiting: &[&'a String]) -> Queue<'a> {
        let wave = &self.world.rules.waves[position];
        let on_trial = |name: &&String| {
            self.state
                .clusters
                .get(*name)
                .is_some_and(|it| it.trial.is_some())
        };
        let busy: BTreeSet<_> = wave.clusters.iter().filter(on_trial).collect();
        let involved = || busy.iter().chain(waiting).copied();
        let failed: BTreeSet<_> = involved()
            .filter(|name| self.failure_of(name).is_some())
            .collect();
        let scouting = match position > 0 && failed.is_empty() {
            true => self.scouting(position, target, waiting),
            false => Scouting::default(),
        };
        Queue {
            wave,
            target,
            failed,
            scouting,
            is_first_wave: position == 0,
            awaits_a_verdict: self.awaits_a_verdict(),
            busy,
        }
    }

    fn start(&mut self, name: &'a String, queue: &mut Queue<'a>) {
        let (target, now) = (queue.target, self.world.now);
        let trial = match self.world.rules.gated {
            true => self.extended_trial(name, queue),
            false => {
                let mut trial = Trial::default();
                trial.add_unchanged(target);
                Some(trial)
            }
        };
        let Some(mut trial) = trial else { return };
        (trial.last_start, trial.failed, trial.is_proof) = (now, false, true);
        trial.is_canary |= queue.is_first_wave;
        trial.duties.extend(queue.scouting.send(name));
        trial.has_started = true;
        self.progress(queue.wave).begun = true;
        let member = self.member(name);
        let approver = member.approval.take().map(|approval| approval.act.by);
        member.assign(target);
        (member.trial, member.rejected) = (Some(trial), None);
        self.stand(name, Phase::Delivering, "taking up its revision");
        let approved = approver.iter().map(|by| format!(", approved by {by}"));
        let message = format!(
            "assigned {}{}",
            self.short(target),
            String::from_iter(approved)
        );
        self.tell(Kind::Assigned, Some(target), Some(name), message);
        let told = self.outcome.happenings.last_mut();
        told.into_iter()
            .for_each(|told| told.actor.clone_from(&approver));
    }

    /// The cluster's trial, with the target added to it.
    fn extended_trial(&mut self, name: &str, queue: &Queue<'a>) -> Option<Trial> {
        let preview = self.preview(name, queue.target).ok()?;
        let gate = self.gate(name, queue.wave, &Trial::default()).ok()?;
        let (open, good) = (self.member(name).trial.take(), self.member(name).good);
        let unproved = self.member(name).unproved.clone();
        let mut trial = open.unwrap_or_else(|| {
            let mut trial = Trial::open(gate.detail, self.world.now);
            // Someone may have synced it ahead of its wave.
            let newer = self
                .state
                .revisions
                .iter()
                .filter(|(seq, _)| good.is_some_and(|good| **seq > good));
            let newer: BTreeSet<_> = newer.map(|(_, known)| &known.revision.id).collect();
            let marks = gate.detail.marks.iter().filter(|(object, mark)| {
                let is_ahead = newer.contains(&mark.revision) && mark.rejected.is_none();
                is_ahead || unproved.contains(*object)
            });
            marks.for_each(|(object, mark)| trial.suspect(object, mark, gate.detail, true));
            trial
        });
        let is_sound = gate.is_sound(&trial);
        if let Some(halt) = self.failure_of(name) {
            trial.before.errors.retain(|key| !halt.errors.contains(key));
            trial.lingering = gate.new_errors(&Trial {
                lingering: BTreeSet::new(),
                ..trial.clone()
            });
            trial.steps.clear();
        }
        // A revision that has been taken back exactly must not go on to the next wave.
        let print = self.print(Some(queue.target), name);
        let states: Vec<_> = [good]
            .into_iter()
            .chain(trial.revisions().map(Some))
            .collect();
        if let Some(kept) = states
            .iter()
            .rposition(|seq| self.print(*seq, name) == print)
        {
            trial.steps.truncate(kept);
        }
        trial.add(queue.target, preview, gate.detail, is_sound);
        // A revert spares the old nodes, so none may launch, and they proved this render long ago.
        if self.print(good, name) == print && unproved.is_empty() {
            trial.to_prove.clear();
        }
        // Of a change that was found, only the nodes can tell a revert. Nobody else may rely on that.
        let may_revert = !unproved.is_empty() && !self.relaunches_later(queue);
        let claims = gate.detail.claims.iter();
        let drifted = claims.filter(|(_, node)| may_revert && node.drifted);
        trial.witnesses = drifted.map(|(name, _)| name.clone()).collect();
        Some(trial)
    }

    /// Whether the target may change how any cluster of a later wave launches.
    fn relaunches_later(&self, queue: &Queue<'a>) -> bool {
        let later = self.world.rules.waves_after(queue.wave);
        later.flat_map(|wave| &wave.clusters).any(|name| {
            let assigned = self.state.clusters.get(name).and_then(|it| it.assigned);
            assigned.and_then(|seq| self.launches(seq, name)) != self.launches(queue.target, name)
        })
    }

    pub(super) fn preview(&mut self, name: &str, seq: Seq) -> Result<&'a Preview, Wait> {
        let key = self
            .state
            .revisions
            .get(&seq)
            .map(|known| known.key.clone());
        let key = key.unwrap_or_default();
        self.ask(name, &key);
        let planning = || (Phase::Planning, "making its plan".into());
        match self.detail(name) {
            // It was made against what the cluster is about to stop being.
            Ok(_) if self.look(name)?.is_writing() => Err(planning()),
            Ok(detail) => detail.previews.get(&key).ok_or_else(planning),
            Err(wait @ (Phase::Unreachable, _)) => Err(wait),
            Err(_) => Err(planning()),
        }
    }

    pub(super) fn failure_of(&self, name: &str) -> Option<&super::Halt> {
        let mut halts = self.state.halts.iter();
        halts.find(|halt| halt.cluster.as_deref() == Some(name))
    }

    /// For a cluster at its gate, this is only what its next revision waits for.
    fn stand_unless_on_trial(&mut self, name: &str, (phase, reason): Wait) {
        if self.member(name).trial.is_none() {
            self.stand(name, phase, reason);
        } else if let Some(standing) = self.outcome.standings.get_mut(name) {
            standing.next = Some((phase, reason));
        }
    }
}
