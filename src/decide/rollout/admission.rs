//! Which of a wave's clusters start on its release now.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::gate::Gate;
use super::observation::{FieldChange, Preview};
use super::record::{Transition, Version};
use super::rules::Wave;
use super::scouts::Scouts;
use super::shards::{WaveLoad, is_moving};
use super::unrecorded::changes_between;
use super::{EventKind, Halt, Phase, Record, Release, Render, Step, Wait};
use crate::model::humanize::{count, list};

/// One wave's attempt on its target.
struct Queue<'a> {
    position: usize,
    wave: &'a Wave,
    target: &'a Release,
    /// Why none may start, whatever its own state.
    stop: Option<Wait>,
    /// Whether a cluster that could count against a limit, or hold a halt, has yet to be read.
    is_unsure: bool,
    /// While any that has failed has yet to pass, no other starts.
    failed: BTreeSet<&'a String>,
    /// Those at their gates, and those whose place is kept while they plan.
    busy: BTreeSet<&'a String>,
    /// The nodes that await replacement in the fleet.
    load: usize,
    scouts: Scouts,
    /// What the other shards add to those.
    elsewhere: WaveLoad,
}

impl<'a> Step<'a> {
    pub(super) fn admit(&mut self, position: usize, is_placing: bool) {
        let wave = &self.world.rules.waves[position];
        self.wave_state(position).awaiting_approval.clear();
        let Some(target) = self.target(position) else {
            return;
        };
        let due = Vec::from_iter(
            wave.clusters
                .iter()
                .filter(|name| self.is_due(name, target)),
        );
        if due.is_empty() {
            return;
        }
        let mut queue = self.queue(position, target, is_placing);
        let mut due = Vec::from_iter(
            due.into_iter()
                .map(|name| (name, self.plan_for(name, &queue))),
        );
        // A failed cluster goes first, and then those that have the nodes to be scouts.
        due.sort_by_cached_key(|(name, plan)| {
            let lacks_nodes = plan.as_ref().is_ok_and(|plan| self.lacks_nodes(name, plan));
            (!queue.failed.contains(name), lacks_nodes)
        });
        let is_planning = due
            .iter()
            .any(|(_, plan)| matches!(plan, Err((Phase::Planning, _))));
        for (name, plan) in due {
            if let Err((Phase::Unreachable, _)) = plan {
                self.await_approval_unread(name, &queue);
            }
            let started =
                plan.and_then(|plan| self.try_start(name, &plan, &mut queue, is_planning));
            let is_busy = matches!(started, Ok(()) | Err((Phase::Planning, _)));
            queue.busy.extend(is_busy.then_some(name));
            let is_at_gate = self.record(name).is_some_and(Record::is_pending);
            let status = self.statuses.entry(name.clone()).or_default();
            match started {
                Ok(()) => {
                    (status.phase, status.reason) =
                        (Phase::Delivering, "taking up its revision".into())
                }
                Err(wait) if is_at_gate || wait.0 == Phase::Halted => status.next = Some(wait),
                Err(_) if status.phase == Phase::RollingBack => {}
                Err(wait) => (status.phase, status.reason) = wait,
            }
        }
        if is_planning {
            // The plan to approve is not whole yet.
            self.wave_state(position).awaiting_approval.clear();
        }
    }

    /// Whether the target would change a cluster, or lift its halt.
    pub(super) fn is_due(&self, name: &str, target: &Release) -> bool {
        let history = self.world.history;
        let Some(record) = self.record(name).filter(|_| self.is_managed(name)) else {
            return false;
        };
        let own = record
            .release
            .as_ref()
            .filter(|it| history.is_on_branch(&it.key));
        let is_ahead =
            own.is_some_and(|it| history.position(&it.key) > history.position(&target.key));
        match target.renders_for(name) {
            Some(Render::Managed(digest)) if !is_ahead => {
                record.digest() != Some(digest) || (record.halt.is_some() && !record.is_pending())
            }
            Some(Render::Broken(_)) => !is_ahead,
            _ => false,
        }
    }

    fn queue(&self, position: usize, target: &'a Release, is_placing: bool) -> Queue<'a> {
        let (rules, wave) = (self.world.rules, &self.world.rules.waves[position]);
        let records = || {
            wave.clusters
                .iter()
                .filter(|name| self.is_managed(name) && !self.is_elsewhere(name))
                .filter_map(|name| Some((name, self.record(name)?)))
        };
        let pause = self.pause_of(position).filter(|pause| !pause.ended);
        let paused = pause.map(|pause| {
            (
                Phase::Paused,
                format!("paused by {}{}", pause.act.by, pause.act.note()),
            )
        });
        let counted = if rules.max_nodes.is_some() {
            usize::MAX
        } else {
            wave.clusters.len()
        };
        // A later wave's stuck cluster does not count, since its fix has to come through this wave.
        let load = rules.clusters().filter(|name| {
            !self.is_elsewhere(name)
                && (rules.position_of(name) <= Some(position)
                    || is_moving(self.member(name).phase()))
        });
        let unshared = self
            .rollout
            .other_shards
            .as_ref()
            .and_then(|it| it.as_ref().err());
        let unshared = unshared.map(|why| {
            (
                Phase::Blocked,
                format!("what the other shards are doing is unknown: {why}"),
            )
        });
        Queue {
            position,
            wave,
            target,
            stop: self
                .bar(target)
                .map(|bar| (Phase::Halted, bar))
                .or(paused)
                .or(unshared),
            elsewhere: self.load_elsewhere(position),
            is_unsure: is_placing
                || rules
                    .clusters_from(position)
                    .take(counted)
                    .any(|name| self.member(name).is_connecting()),
            failed: records()
                .filter(|(_, it)| it.halt.as_deref().is_some_and(Halt::is_failure))
                .map(|(name, _)| name)
                .collect(),
            busy: records()
                .filter(|(_, it)| it.state.gate().is_some())
                .map(|(name, _)| name)
                .collect(),
            load: load
                .map(|name| self.member(name).load())
                .fold(0, usize::saturating_add),
            scouts: Scouts::of(self, position, target),
        }
    }

    /// What the target would change in a cluster, unless something forbids that outright.
    fn plan_for(&mut self, name: &str, queue: &Queue<'a>) -> Result<Arc<Preview>, Wait> {
        let (rules, history, key) = (self.world.rules, self.world.history, &queue.target.key);
        if let Some(Render::Broken(fault)) = queue.target.renders_for(name) {
            return Err((Phase::Blocked, format!("{key} does not render: {fault}")));
        }
        if let Some(stop) = &queue.stop {
            return Err(stop.clone());
        }
        if let Some(act) = self.record(name).and_then(|it| it.own_pause.as_ref()) {
            return Err((Phase::Paused, format!("paused by {}{}", act.by, act.note())));
        }
        if rules.job.is_some() && *key != history.newest.key {
            return Err((Phase::Queued, self.waits_for_wave(queue.position)));
        }
        self.member(name).seen()?;
        if self.is_elsewhere(name) {
            return Err((Phase::Queued, "it is not this shard's to write".into()));
        }
        if rules.read_only.contains(name) {
            return Err((
                Phase::Blocked,
                format!("it is not on {key}, and was not chosen"),
            ));
        }
        self.check_order(name)?;
        if !rules.gated {
            return Ok(Arc::default());
        }
        let is_current = *key == history.tip().key || history.tip().desired_for(name).is_none();
        let tip = (!is_current).then(|| self.preview(name, history.tip()));
        let preview = self.preview(name, queue.target)?;
        let Some(tip) = tip.transpose()? else {
            return Ok(preview);
        };
        let newer = &history.tip().key;
        if !preview
            .changes
            .iter()
            .all(|change| tip.changes.iter().any(|it| it.overlaps(change)))
        {
            return Err((Phase::Queued, format!("{newer} reverts a change of {key}")));
        }
        if rules.job.is_some_and(|job| !job.is_pinned) {
            return Err((Phase::Queued, format!("the branch has moved on to {newer}")));
        }
        self.check_values(name, &preview, queue.target)?;
        Ok(preview)
    }

    fn lacks_nodes(&self, name: &str, preview: &Preview) -> bool {
        let detail = self.member(name).detail();
        detail.is_ok_and(|detail| {
            (preview.to_prove.values()).any(|pools| detail.claims_in(pools).next().is_none())
        })
    }

    fn try_start(
        &mut self,
        name: &'a String,
        preview: &Preview,
        queue: &mut Queue<'a>,
        is_planning: bool,
    ) -> Result<(), Wait> {
        let unsure = || {
            Err((
                Phase::Planning,
                "waits to hear from the other clusters".into(),
            ))
        };
        if !self.world.rules.gated {
            // A `sync` comes here only if some cluster has a pause or a halt.
            if queue.is_unsure && self.world.rules.job.is_some() {
                return unsure();
            }
            self.start(name, Gate::default(), queue);
            return Ok(());
        }
        let untested = queue
            .scouts
            .untested(name, preview, queue.target, self.world.history);
        let is_scout = queue.position > 0 && !untested.is_empty();
        if !preview.changes.is_empty() {
            self.check_approval(name, preview, queue)?;
            self.check_turn(name, preview, queue)?;
        }
        if let Some(scout) = queue
            .scouts
            .ahead_of(name, &untested)
            .filter(|_| is_scout && !queue.busy.contains(name) && !queue.failed.contains(name))
        {
            return Err((Phase::Queued, format!("{scout} must pass first")));
        }
        if queue.is_unsure || (is_scout && is_planning && self.lacks_nodes(name, preview)) {
            return unsure();
        }
        self.check_branch(queue.position)?;
        let is_first =
            |object: &_| queue.position == 0 || untested.iter().any(|it| it.object == *object);
        let gate = self.gate_for(name, preview, queue, is_first)?;
        queue.load = queue
            .load
            .saturating_sub(self.member(name).load())
            .saturating_add(preview.at_risk);
        queue.scouts.send(name, &preview.changes);
        self.start(name, gate, queue);
        Ok(())
    }

    fn check_approval(
        &mut self,
        name: &str,
        preview: &Preview,
        queue: &Queue<'a>,
    ) -> Result<(), Wait> {
        let approved = self
            .record(name)
            .and_then(|it| Some(it.approval.as_ref()?.plan.clone()));
        let render = queue.target.digest(name).map(|digest| &digest.0);
        if !queue.wave.needs_approval
            || approved
                .as_ref()
                .is_some_and(|it| *it == preview.digest || Some(it) == render)
        {
            return Ok(());
        }
        if approved.is_some() && queue.target.key == self.world.history.newest.key {
            self.edit(name, |record| record.approval = None);
            let message = "its approval is void, since its plan has changed";
            self.emit(
                EventKind::ApprovalVoid,
                Some(&queue.target.key),
                Some(name),
                message.into(),
            );
        }
        (self.wave_state(queue.position).awaiting_approval)
            .push((name.into(), preview.digest.clone()));
        Err((
            Phase::AwaitingApproval,
            format!("wave {} needs approval", queue.wave.name),
        ))
    }

    /// A cluster that cannot be read is approved with its wave, by its render.
    fn await_approval_unread(&mut self, name: &str, queue: &Queue<'a>) {
        let lacks_it =
            queue.wave.needs_approval && self.record(name).is_some_and(|it| it.approval.is_none());
        let render = queue.target.digest(name).filter(|_| lacks_it);
        (self.wave_state(queue.position).awaiting_approval)
            .extend(render.map(|it| (name.into(), it.0.clone())));
    }

    /// A fix for a failed cluster waits for no window and no cap.
    fn check_turn(
        &mut self,
        name: &String,
        preview: &Preview,
        queue: &Queue<'a>,
    ) -> Result<(), Wait> {
        let queued = |reason| Err((Phase::Queued, reason));
        if queue.failed.contains(name) {
            return Ok(());
        }
        if let Some(opens) = queue.wave.closed_until(self.world.now) {
            self.outcome.next_window =
                Some(self.outcome.next_window.map_or(opens, |it| it.min(opens)));
            return queued(format!("the next window opens at {opens:.0}"));
        }
        let has_place = queue.busy.contains(name);
        let failed = list(
            queue.failed.iter().copied().chain(&queue.elsewhere.failed),
            2,
        );
        if !has_place && !failed.is_empty() {
            return queued(format!("{failed} must pass first"));
        }
        if let Some(max) = queue
            .wave
            .max_parallel
            .filter(|max| !has_place && queue.busy.len() + queue.elsewhere.at_gate >= *max)
        {
            return queued(format!("maxParallel is {max}"));
        }
        // Two stuck clusters would each wait for the other's nodes, for ever.
        let is_stuck = self
            .member(name)
            .phase()
            .is_some_and(|phase| phase.needs_help());
        let elsewhere = queue
            .load
            .saturating_sub(self.member(name).load())
            .saturating_add(queue.elsewhere.nodes);
        let is_over = |max| {
            elsewhere > 0 && preview.at_risk > 0 && elsewhere.saturating_add(preview.at_risk) > max
        };
        if !(has_place && is_stuck) && self.world.rules.max_nodes.is_some_and(is_over) {
            let (nodes, elsewhere) = (count(preview.at_risk, "node"), count(elsewhere, "node"));
            return queued(format!(
                "its {nodes} would pass maxNodesReplacing, with {elsewhere} to be replaced elsewhere"
            ));
        }
        Ok(())
    }

    fn gate_for(
        &mut self,
        name: &str,
        preview: &Preview,
        queue: &Queue<'a>,
        is_first: impl Fn(&crate::model::karpenter::ObjectId) -> bool,
    ) -> Result<Gate, Wait> {
        let unchecked = self.written_ahead(name, preview, queue.target)?;
        let needed = self.needed_of_empty_cluster(name, queue.position, queue.target)?;
        let (record, detail) = (
            self.record(name).cloned().unwrap_or_default(),
            self.member(name).detail()?,
        );
        let is_revert = record.previous.as_ref().map(|it| &it.digest) == queue.target.digest(name);
        let mut gate = record
            .state
            .gate()
            .map_or_else(|| Gate::open(detail), |it| it.clone().restarted(is_revert));
        if let Some(halt) = &record.halt {
            gate = gate.retried(halt);
        }
        for change in unchecked {
            gate.add_written(change, detail, queue.position == 0);
        }
        let mut preview = preview.clone();
        preview.to_prove.extend(needed);
        if is_revert && record.state.gate().is_some() {
            preview.to_prove.clear();
        }
        gate.add(&preview, detail, is_first);
        Ok(gate)
    }

    /// The target's changes that `sync --all-at-once` or the like has written already.
    fn written_ahead(
        &mut self,
        name: &str,
        preview: &Preview,
        target: &Release,
    ) -> Result<Vec<FieldChange>, Wait> {
        let Some(version) = self.record(name).and_then(|it| it.release.clone()) else {
            return Ok(Vec::new());
        };
        let reading = || (Phase::Planning, format!("reading {}", version.key));
        let before = self.want_release_of(name, &version).ok_or_else(reading)?;
        let renders = before
            .and_then(|it| it.desired_for(name))
            .zip(target.desired_for(name));
        let (detail, newer) = (
            self.member(name).detail()?,
            self.commits_after(&version.key),
        );
        let mut changes = renders
            .map(|(before, after)| changes_between(before, after))
            .unwrap_or_default();
        changes.retain(|change| {
            let is_marked = detail
                .objects
                .get(&change.object)
                .is_some_and(|it| newer.contains(&it.commit) && it.rejected.is_none());
            is_marked && !preview.changes.iter().any(|it| it.overlaps(change))
        });
        Ok(changes)
    }

    fn start(&mut self, name: &str, gate: Gate, queue: &Queue<'a>) {
        let Some(version) = Version::of(queue.target, name, self.world.now) else {
            return;
        };
        let approver = self
            .record(name)
            .and_then(|it| Some(it.approval.as_ref()?.act.by.clone()));
        let passed = self.passed(queue.position);
        self.edit(name, |record| {
            record.apply(Transition::Start(version, gate));
            // A rollback of other clusters goes to this key, so it must be the latest that will do.
            if let Some((previous, passed)) = record.previous.as_mut().zip(passed)
                && passed.digest(name) == Some(&previous.digest)
            {
                previous.key = passed.key.clone();
            }
        });
        self.wave_state(queue.position).has_begun = true;
        let approved = String::from_iter(approver.iter().map(|by| format!(", approved by {by}")));
        let message = format!("assigned {}{approved}", queue.target.key);
        self.emit(
            EventKind::Assigned,
            Some(&queue.target.key),
            Some(name),
            message,
        )
        .actor = approver;
    }
}
