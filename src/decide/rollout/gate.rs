//! Whether a cluster's nodes have proved a change. An object reads `Ready` long before they have.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::look::{Delivery, Detail, Look};
use super::trial::{Proof, Step, Trial};
use super::{Phase, Seq};
use crate::model::humanize::{count, list};

/// Karpenter looks for drift at least every five minutes, so by now it has made up its mind.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// Karpenter gives up on a bad machine after 15 minutes, and its finding can last as long again.
const LINGER: SignedDuration = SignedDuration::from_mins(35);
/// A node that is leaving may wait this long for its pods, and not be taken for stuck.
const DRAIN: SignedDuration = SignedDuration::from_mins(30);
/// How long after its creation a claim's trouble is dated.
const LAUNCH: SignedDuration = SignedDuration::from_mins(1);
/// In a command for the operator. The rest are named once these have gone.
const MAX_NAMED_CLAIMS: usize = 20;

/// One look through the gate.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub look: &'a Look,
    pub detail: &'a Detail,
    /// Whether any of what is on trial has reached the cluster.
    pub is_written: bool,
    pub soak: SignedDuration,
    /// In percent.
    pub threshold: usize,
    pub now: Timestamp,
}

/// What a cluster waits for.
pub type Wait = (Phase, String);

impl<'a> Gate<'a> {
    /// Takes note of the nodes that have been marked, gone or registered.
    pub fn note(self, trial: &mut Trial) {
        let (claims, unwritten) = (&self.detail.claims, &self.detail.unwritten);
        let had_nodes_at_stake = trial.load() + trial.to_prove.len() > 0;
        let (mut gone, mut newly_marked) = (0, 0);
        if trial.awaited.keys().any(|name| !claims.contains_key(name)) {
            trial.last_gone = Some(self.now);
        }
        trial.awaited.retain(|name, marked| {
            let node = claims.get(name);
            // One that went before the write made way for another of its kind.
            gone += usize::from(node.is_none() && (*marked || unwritten.doomed.is_empty()));
            // One that was marked and no longer is has been spared by a revert.
            node.is_some_and(|node| !*marked || node.drifted || node.leaving)
        });
        trial.replaced += gone;
        trial
            .before
            .drifted
            .retain(|name| claims.get(name).is_some_and(|node| node.drifted));
        for (name, _) in claims.iter().filter(|(_, node)| node.drifted) {
            if !trial.before.drifted.contains(name) || trial.awaited.contains_key(name) {
                newly_marked += usize::from(trial.awaited.insert(name.clone(), true).is_none());
            }
        }
        trial
            .lingering
            .retain(|key| self.detail.errors.contains_key(key));
        self.note_leftovers(trial);
        self.note_proofs(trial);
        trial.possible = match trial.to_prove.is_empty() && self.is_in_force(trial) {
            true => 0,
            false => trial.possible.saturating_sub(newly_marked),
        };
        trial.foresee(unwritten, self.detail);
        for (what, now) in &self.detail.versions {
            let before = trial.before.versions.insert(what.clone(), now.clone());
            if let Some(before) = before.filter(|before| before != now && had_nodes_at_stake) {
                trial.upgrade = Some(format!("{what} went from {before} to {now}"));
            }
        }
    }

    fn note_proofs(self, trial: &mut Trial) {
        for (object, proof) in &mut trial.to_prove {
            proof.is_written |= !self.detail.unwritten.to_prove.contains_key(object);
        }
        if !self.is_in_force(trial) {
            return;
        }
        trial.to_prove.retain(|object, proof| {
            proof.pools.retain(|pool| self.detail.pools.contains(pool));
            let is_proved = self.is_proved(proof, &trial.witnesses);
            trial
                .tried
                .extend(is_proved.then(|| (object.clone(), proof.seq)));
            let is_first = trial.is_canary || trial.duties.contains(object);
            let is_waived = proof.pools.is_empty() || (!is_first && self.is_bare(proof));
            !is_proved && !is_waived
        });
    }

    /// What went before can be found wanting after its fix has been assigned, or even written.
    fn note_leftovers(self, trial: &mut Trial) {
        let claims = self.detail.claims.values();
        let leftovers = claims.filter(|node| node.drifted && !node.registered);
        let launched = leftovers.filter_map(|node| node.created).max();
        for (key, error) in &self.detail.errors {
            let times = error.since.zip(launched);
            let is_leftover = !self.is_written
                || times.is_some_and(|(since, launched)| since.duration_since(launched) <= LAUNCH);
            if is_leftover
                && !trial.before.errors.contains(key)
                && trial.lingering.insert(key.clone())
            {
                trial.steps.drain(..trial.steps.len().saturating_sub(1));
            }
        }
    }

    /// The errors that have appeared, by key.
    pub fn new_errors(self, trial: &Trial) -> BTreeSet<String> {
        let forgives = self.now.duration_since(trial.last_start) < LINGER;
        let is_old = |key: &&String| {
            trial.before.errors.contains(*key) || (forgives && trial.lingering.contains(*key))
        };
        self.detail
            .errors
            .keys()
            .filter(|key| !is_old(key))
            .cloned()
            .collect()
    }

    /// Whether the assigned revision is written, Ready and free of errors, whatever its nodes do.
    pub fn is_sound(self, trial: &Trial) -> bool {
        let is_clean = trial.lingering.is_empty() && self.new_errors(trial).is_empty();
        !trial.failed && is_clean && self.is_in_force(trial)
    }

    /// `None` once all but the soak is done.
    pub fn wait(self, trial: &mut Trial) -> Option<Wait> {
        let (wait, since) = (self.wait_for_cluster(trial), trial.bare_since.take());
        let Some(reason) = self.lacks_nodes(trial).filter(|_| wait.is_none()) else {
            return wait;
        };
        // Whoever skips it is to waive those nodes, and nothing else.
        let since = since.or(trial.quiet_since).unwrap_or(self.now);
        trial.bare_since = Some(since);
        Some(match since.checked_add(self.soak) {
            Ok(until) if until > self.now => (
                Phase::Soaking,
                format!("soaks until {until:.0}, but {reason}"),
            ),
            _ => (Phase::NeedsOperator, reason),
        })
    }

    fn wait_for_cluster(self, trial: &Trial) -> Option<Wait> {
        if let Some(upgrade) = &trial.upgrade {
            let reason =
                format!("{upgrade} in mid-roll, which can absorb a change and replace no node");
            return Some((Phase::NeedsOperator, reason));
        }
        match &self.look.delivery {
            Delivery::Stopped(reason) => return Some((Phase::Blocked, reason.clone())),
            Delivery::Pending(reason) if self.has_stalled(trial) => {
                return Some((Phase::Blocked, reason.clone()));
            }
            Delivery::Writing(reason) | Delivery::Pending(reason) => {
                return Some((Phase::Delivering, reason.clone()));
            }
            Delivery::Landed => {}
        }
        let unready = self.unready(trial);
        if !unready.is_empty() {
            let reason = format!("waits for {} to be Ready", list(unready, 3));
            return Some((
                self.unless_overdue(trial, Phase::Delivering, Phase::Blocked),
                reason,
            ));
        }
        let lingering = (!trial.lingering.is_empty()).then(|| {
            (
                Phase::Blocked,
                format!("waits for {} to clear", list(&trial.lingering, 2)),
            )
        });
        self.old_fault(trial)
            .or_else(|| self.nodes(trial))
            .or_else(|| self.proof(trial))
            .or(lingering)
    }

    /// Takes out the revisions that have soaked, and gives those that pass.
    pub fn take_passed(self, trial: &mut Trial, is_clear: bool) -> Vec<Seq> {
        let since = trial.quiet_since.take().unwrap_or(self.now).min(self.now);
        for step in trial.steps.iter_mut().filter(|_| is_clear) {
            step.proved.get_or_insert(since);
        }
        let assigned = trial.steps.last().map(|step| step.seq);
        let has_soaked = |step: &Step| {
            // A new roll is no reason to hold back what was proved before it began.
            let is_due = is_clear || (Some(step.seq) != assigned && self.is_sound_so_far(trial));
            is_due
                && step
                    .proved
                    .is_some_and(|time| self.now.duration_since(time) >= self.soak)
        };
        // What has been overwritten waits for its successor, but a stream of edits to one field
        // must not hold back the next wave for ever.
        let starves = self.now.duration_since(trial.since) >= self.soak * 2;
        let whole = trial
            .steps
            .iter()
            .any(|step| has_soaked(step) && !step.overwritten);
        let passes = |step: &&Step| has_soaked(step) && (!step.overwritten || (starves && !whole));
        let passed: Vec<_> = trial
            .steps
            .iter()
            .filter(passes)
            .map(|step| step.seq)
            .collect();
        if let Some(newest) = passed.last() {
            trial.steps.retain(|step| step.seq > *newest);
            trial.since = self.now;
        }
        passed
    }

    fn is_sound_so_far(self, trial: &Trial) -> bool {
        trial.upgrade.is_none() && trial.lingering.is_empty()
    }

    fn is_in_force(self, trial: &Trial) -> bool {
        self.look.delivery == Delivery::Landed && self.unready(trial).is_empty()
    }

    fn unready(self, trial: &Trial) -> Vec<&'a String> {
        let is_excused = |object: &String, judged: bool| {
            trial.before.unready.contains(object) && (judged || !trial.changed.contains(object))
        };
        let unready = self.detail.unready.iter();
        let unready = unready.filter(|(object, judged)| !is_excused(object, **judged));
        unready.map(|(object, _)| object).collect()
    }

    /// An error that was there before fails nothing, but it can keep every new node from joining.
    /// The wave must then be free to take a fix.
    pub fn old_fault(self, trial: &Trial) -> Option<Wait> {
        let is_tried = |proof: &Proof| self.newcomer(proof).is_some();
        let mut errors = self.detail.errors.keys();
        let error = errors.find(|key| trial.before.errors.contains(*key))?;
        let reason = format!("no new node has registered, and it had {error} already");
        (self.is_overdue(trial) && trial.to_prove.values().any(is_tried))
            .then_some((Phase::Blocked, reason))
    }

    fn nodes(self, trial: &Trial) -> Option<Wait> {
        let all = trial.replaced + trial.awaited.len();
        if trial.replaced * 100 >= all * self.threshold {
            return None;
        }
        let mut progress = format!("{} of {} replaced", trial.replaced, count(all, "node"));
        progress.extend(self.unjoined().map(|advice| format!("; {advice}")));
        let mut nodes = trial
            .awaited
            .keys()
            .filter_map(|name| self.detail.claims.get(name));
        let stall = nodes.find_map(|node| self.detail.stalls.get(&node.pool));
        Some(match stall {
            _ if self.look.frozen.is_some() => (Phase::Blocked, progress),
            Some(stall) => (Phase::Blocked, format!("{progress}; {stall}")),
            None if trial.awaited.values().any(|marked| *marked) => (Phase::Replacing, progress),
            None => (
                self.unless_overdue(trial, Phase::Replacing, Phase::NeedsOperator),
                format!("{progress}; Karpenter has not marked the others"),
            ),
        })
    }

    /// Karpenter holds a node's place in the budget for a replacement that never joins, even after
    /// the spec is fixed. That ends by itself, so the cluster is not blocked.
    fn unjoined(self) -> Option<String> {
        let claims = self.detail.claims.iter();
        let is_overdue = |time| time < self.now;
        let claims = claims.filter(|(_, it)| {
            it.join_deadline.is_some_and(is_overdue) && it.drifted && !it.leaving
        });
        let names = Vec::from_iter(claims.map(|(name, _)| name.as_str()).take(MAX_NAMED_CLAIMS));
        (!names.is_empty()).then(|| {
            format!(
                "Karpenter waits up to 15 minutes for machines of an earlier spec that never \
                 joined. To go on now: `kubectl delete nodeclaim {}`",
                names.join(" ")
            )
        })
    }

    /// What the pools that have nodes are yet to show.
    fn proof(self, trial: &Trial) -> Option<Wait> {
        let proofs = trial.to_prove.iter();
        let proofs = Vec::from_iter(proofs.filter(|(_, proof)| !self.is_bare(proof)));
        if let Some(name) = proofs.iter().find_map(|(_, proof)| self.newcomer(proof)) {
            return Some((Phase::Proving, format!("waits for {name} to register")));
        }
        let objects = list(proofs.iter().map(|(object, _)| object), 5);
        let bare = self.lacks_nodes(trial).map(|bare| format!("; {bare}"));
        let bare = bare.unwrap_or_default();
        (!proofs.is_empty()).then(|| {
            (
                self.unless_overdue(trial, Phase::Proving, Phase::NeedsOperator),
                format!("no node has launched since {objects} changed{bare}"),
            )
        })
    }

    fn lacks_nodes(self, trial: &Trial) -> Option<String> {
        let bare = trial.to_prove.iter().filter(|(_, it)| self.is_bare(it));
        let objects = Vec::from_iter(bare.map(|(object, _)| object));
        let reason = || {
            format!(
                "it has no node to prove the change to {}",
                list(&objects, 5)
            )
        };
        (!objects.is_empty()).then(reason)
    }

    fn is_bare(self, proof: &Proof) -> bool {
        self.detail.claims_in(&proof.pools).next().is_none()
    }

    /// A claim that was made since the change.
    fn newcomer(self, proof: &Proof) -> Option<String> {
        let mut claims = self.detail.claims_in(&proof.pools);
        let found = claims.find(|(name, node)| !node.drifted && !proof.old.contains(*name));
        found.map(|(name, _)| name.clone())
    }

    /// Whether a retirement, or whatever else a write waits for, has stopped moving.
    fn has_stalled(self, trial: &Trial) -> bool {
        let mut nodes = trial.awaited.keys().map(|it| self.detail.claims.get(it));
        let is_draining = nodes.any(|node| node.is_some_and(|node| node.leaving));
        let moved = trial.last_start.max(trial.last_gone.unwrap_or_default());
        self.now.duration_since(moved) >= if is_draining { DRAIN } else { PATIENCE }
    }

    fn is_proved(self, proof: &Proof, witnesses: &BTreeSet<String>) -> bool {
        self.detail.claims_in(&proof.pools).any(|(name, node)| {
            let counts = !proof.old.contains(name) || witnesses.contains(name);
            counts && node.registered && !node.drifted
        })
    }

    fn is_overdue(self, trial: &Trial) -> bool {
        self.now.duration_since(trial.last_start) >= PATIENCE
    }

    fn unless_overdue(self, trial: &Trial, early: Phase, late: Phase) -> Phase {
        if self.is_overdue(trial) { late } else { early }
    }
}
