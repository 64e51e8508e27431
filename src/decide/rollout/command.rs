//! What an operator can tell a rollout.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::{State, Transition};
use super::{
    Act, Approval, Cause, EventKind, Freeze, Halt, Pause, Rollout, RolloutEvent, Step, World,
};
use crate::decide::plan::{Consent, HoldKind};
use crate::model::humanize::{count, list};
use crate::model::suggest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Command {
    Pause {
        /// With none, the whole rollout.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        clusters: Vec<String>,
    },
    /// Ends a pause, or else lifts a halt, so that the revision is tried again.
    Resume {
        /// Nothing is done unless this is what stops the rollout.
        #[serde(skip_serializing_if = "Option::is_none")]
        only: Option<Stop>,
    },
    /// Ends the pauses of these clusters alone.
    ResumeClusters {
        clusters: Vec<String>,
    },
    Skip {
        /// Or the name of a wave that has no managed cluster.
        clusters: Vec<String>,
    },
    Rollback {
        /// Nothing is done unless this is still the newest.
        revision: Option<String>,
        /// Nor unless this is still the id of the rollback's plan.
        #[serde(skip_serializing_if = "Option::is_none")]
        plan: Option<String>,
    },
    ApproveWave {
        wave: String,
        plan: String,
    },
    ApproveHold {
        cluster: String,
        hold: HoldKind,
        plan: String,
    },
    Freeze {
        clusters: Vec<String>,
    },
    Unfreeze {
        clusters: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Pause,
    Halt,
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no {kind} `{name}`{hint}")]
    Unknown {
        kind: &'static str,
        name: String,
        hint: String,
    },
    #[error("the plan has changed since it was shown, so nothing was done: look at it again")]
    PlanChanged,
    #[error("{0}")]
    NotApplicable(String),
}

impl Rollout {
    /// Carries out all of a command or none of it. Call it after a step; the next one acts on it.
    pub fn apply(
        &mut self,
        world: World<'_>,
        command: &Command,
        act: &Act,
    ) -> Result<Vec<RolloutEvent>, Refusal> {
        let mut next = self.clone();
        let mut step = Step::new(&mut next, world);
        let (act, by) = (act.clone(), act.by.as_str());
        if act.until.is_some() && !matches!(command, Command::Pause { .. } | Command::Freeze { .. })
        {
            return refuse("only a pause and a freeze take `for`");
        }
        let (note, reason) = (act.note(), act.reason.clone());
        match command {
            Command::Pause { clusters } if clusters.is_empty() => step.pause(act),
            Command::Pause { clusters } => {
                each(clusters, |name| step.pause_cluster(name, Some(act.clone())))
            }
            Command::ResumeClusters { clusters } => {
                each(clusters, |name| step.pause_cluster(name, None))
            }
            Command::Resume { only } => step.resume(*only, act),
            Command::Skip { clusters } => each(clusters, |name| step.skip(name)),
            Command::Rollback { revision, plan } => {
                step.rollback(revision.as_deref(), plan.as_deref(), by)
            }
            Command::ApproveWave { wave, plan } => step.approve_wave(wave, plan, &act),
            Command::ApproveHold {
                cluster,
                hold,
                plan,
            } => step.approve_hold(cluster, *hold, plan),
            Command::Freeze { clusters } => {
                each(clusters, |name| step.freeze(name, Freeze::On(act.clone())))
            }
            Command::Unfreeze { clusters } => each(clusters, |name| step.freeze(name, Freeze::Off)),
        }?;
        let mut events = step.outcome.events;
        for event in &mut events {
            (event.actor, event.reason) = (Some(by.into()), reason.clone());
            event.message += &note;
        }
        *self = next;
        self.invalidate();
        Ok(events)
    }
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::NotApplicable(reason.into()))
}

fn unknown<'a>(kind: &'static str, name: &str, known: impl Iterator<Item = &'a String>) -> Refusal {
    let hint = suggest::did_you_mean(name, known.map(String::as_str));
    Refusal::Unknown {
        kind,
        name: name.into(),
        hint: hint.map(|hint| format!(": {hint}")).unwrap_or_default(),
    }
}

fn each(names: &[String], act: impl FnMut(&str) -> Result<(), Refusal>) -> Result<(), Refusal> {
    match names {
        [] => refuse("no cluster was named"),
        _ => names.iter().map(String::as_str).try_for_each(act),
    }
}

impl Step<'_> {
    fn position_of(&self, name: &str) -> Result<usize, Refusal> {
        let rules = self.world.rules;
        (rules.position_of(name)).ok_or_else(|| unknown("cluster", name, rules.clusters()))
    }

    /// It must count as later than every other, whatever the clocks of their drivers said.
    fn set_pause(&mut self, mut act: Act, ended: bool) {
        let known = (0..self.world.rules.waves.len()).filter_map(|it| self.pause_of(it));
        let next =
            known.filter_map(|it| it.act.at.checked_add(SignedDuration::from_millis(1)).ok());
        act.at = next.fold(act.at, Ord::max);
        self.rollout.pause = Some(Pause { act, ended });
    }

    fn pause(&mut self, act: Act) -> Result<(), Refusal> {
        let is_paused = |position| self.pause_of(position).is_some_and(|it| !it.ended);
        if let Some(earlier) = self
            .paused()
            .filter(|_| (0..self.world.rules.waves.len()).all(is_paused))
            // Given again with a reason or an end, it takes those.
            .filter(|_| act.note().is_empty())
        {
            return refuse(format!("{} paused the rollout already", earlier.by));
        }
        self.set_pause(act, false);
        let message = "paused: no cluster gets a new revision. Karpenter goes on replacing nodes unless they are frozen";
        self.emit(EventKind::Paused, None, None, message.into());
        Ok(())
    }

    fn pause_cluster(&mut self, name: &str, pause: Option<Act>) -> Result<(), Refusal> {
        self.require_managed(name)?;
        let (kind, message) = match (self.record(name).map(|it| &it.own_pause), &pause) {
            (None, _) => return refuse(format!("{name} has not been read yet")),
            (Some(None), None) => return refuse(format!("{name} has no pause of its own")),
            (_, None) => (EventKind::Resumed, "resumed"),
            (_, Some(_)) => (
                EventKind::Paused,
                "paused: it gets no new revision, and later waves wait for it",
            ),
        };
        self.edit(name, |record| record.own_pause = pause);
        self.emit(kind, None, Some(name), message.into());
        Ok(())
    }

    fn require_managed(&self, name: &str) -> Result<(), Refusal> {
        self.position_of(name)?;
        match self.is_managed(name) && !self.world.rules.read_only.contains(name) {
            true => Ok(()),
            false => refuse(format!(
                "{name} is only observed, so nothing is written to it"
            )),
        }
    }

    /// A pause goes first, so that ending one never retries a bad commit unasked.
    fn resume(&mut self, only: Option<Stop>, act: Act) -> Result<(), Refusal> {
        let mut halted = Vec::from_iter(self.halts().map(|(name, _)| name.clone()));
        let mut inherited = self.rollout.members.values().flat_map(|it| &it.inherited);
        let is_clear = halted.is_empty() && inherited.all(|it| it.failure.is_none());
        match (only, self.paused().is_some(), is_clear) {
            (None | Some(Stop::Pause), true, is_clear) => {
                self.set_pause(act, true);
                let but = if is_clear {
                    ""
                } else {
                    ", but still halted: resume again to retry"
                };
                self.emit(EventKind::Resumed, None, None, format!("resumed{but}"));
            }
            (None | Some(Stop::Halt), _, false) => {
                let has_failed = |name: &String| {
                    let halt = self.record(name).and_then(|it| it.halt.as_deref());
                    halt.is_some_and(Halt::is_failure)
                };
                halted.retain(|name| !(has_failed(name) && self.is_judged_elsewhere(name)));
                if let Some((name, _)) = self.failures_elsewhere().next()
                    && !halted
                        .iter()
                        .any(|it| has_failed(it) && !self.is_elsewhere(it))
                {
                    return refuse(format!(
                        "{name} has failed in another shard: resume there first"
                    ));
                }
                let inherited = self
                    .rollout
                    .members
                    .values_mut()
                    .flat_map(|it| &mut it.inherited);
                inherited.for_each(|it| it.failure = None);
                for name in halted {
                    self.edit(&name, |record| record.apply(Transition::Resume(act.at)));
                }
                let key = &self.world.history.newest.key;
                self.emit(
                    EventKind::Resumed,
                    Some(key),
                    None,
                    format!("resumed: {key} is tried again"),
                );
            }
            (Some(Stop::Pause), ..) => return refuse("the rollout is not paused"),
            (Some(Stop::Halt), ..) => return refuse("the rollout is not halted"),
            (None, ..) => {
                let clusters = self.world.rules.clusters();
                let paused = list(
                    clusters
                        .filter(|name| self.record(name).is_some_and(|it| it.own_pause.is_some())),
                    5,
                );
                let hint = (!paused.is_empty())
                    .then(|| format!("; to end a cluster's own pause, name it: {paused}"));
                return refuse(format!(
                    "the rollout is neither paused nor halted{}",
                    hint.unwrap_or_default()
                ));
            }
        }
        Ok(())
    }

    fn skip(&mut self, name: &str) -> Result<(), Refusal> {
        let (rules, waves) = (self.world.rules, &self.world.rules.waves);
        let wave = waves.iter().position(|wave| wave.name == name);
        let position = self
            .position_of(name)
            .or_else(|unknown| wave.ok_or(unknown))?;
        let is_unmanaged = !self.has_managed_cluster(position);
        let record = self.record(name).filter(|_| !is_unmanaged).cloned();
        if record.as_ref().is_some_and(|it| {
            !it.is_pending() && it.halt.as_deref().is_some_and(|halt| halt.rolls_back)
        }) {
            return refuse(format!(
                "{name} has been rolled back: push a fix, or resume to try again"
            ));
        }
        let open = record
            .as_ref()
            .and_then(|it| it.state.gate().zip(it.release.as_ref()));
        let (subject, key, what) = match (open, self.target(position)) {
            (Some((gate, version)), _) => {
                let tested = gate.tested(&version.key, None);
                self.lift_halts_from(name);
                self.edit(name, |record| {
                    record.apply(Transition::Pass(Some(tested)));
                    record.release.iter_mut().for_each(|it| it.skipped = true);
                });
                // The pass itself is enough, unless it cannot be read from the cluster or saved there.
                let needs_note =
                    self.member(name).seen().is_err() || rules.read_only.contains(name);
                (
                    name,
                    &version.key,
                    needs_note.then(|| version.digest.0.clone()),
                )
            }
            (None, Some(target)) if self.passed(position).is_none_or(|it| it.key != target.key) => {
                if let Some(bar) = self.bar(target) {
                    return refuse(format!("no wave waits for {name}: {bar}"));
                }
                let digest = target.digest(name).map(|digest| &digest.0);
                match (is_unmanaged, rules.position_of(name)) {
                    (true, _) => (
                        waves[position].name.as_str(),
                        &target.key,
                        Some(target.key.0.clone()),
                    ),
                    (false, Some(_)) if self.is_managed(name) => (
                        name,
                        &target.key,
                        Some(digest.unwrap_or(&target.key.0).clone()),
                    ),
                    _ => {
                        return refuse(format!(
                            "name the managed clusters of wave {} to skip",
                            waves[position].name
                        ));
                    }
                }
            }
            _ => return refuse(format!("no wave waits for {name}")),
        };
        if let Some(what) = what {
            for later in rules.clusters_from(position + 1) {
                self.edit(later, |record| {
                    drop(record.skips.insert(subject.into(), what.clone()))
                });
            }
            self.rollout.skips.insert(subject.into(), what);
        }
        self.rollout
            .skipped_by_job
            .extend(rules.job.map(|_| subject.to_owned()));
        let message = format!("skipped: the next wave does not wait for it to prove {key}");
        self.emit(EventKind::Skipped, Some(key), Some(name), message);
        Ok(())
    }

    fn lift_halts_from(&mut self, origin: &str) {
        let cause = Cause::FailureIn {
            cluster: origin.into(),
        };
        let halts = self.halts().filter(|(_, halt)| halt.cause == cause);
        let now = self.world.now;
        for name in Vec::from_iter(halts.map(|(name, _)| name.clone())) {
            self.edit(&name, |record| record.apply(Transition::Resume(now)));
        }
    }

    fn rollback(
        &mut self,
        revision: Option<&str>,
        shown: Option<&str>,
        by: &str,
    ) -> Result<(), Refusal> {
        if let Some(meant) = revision.filter(|id| self.world.history.newest.revision.id != *id) {
            return refuse(format!(
                "{meant:.7} is not the newest revision, so nothing was rolled back"
            ));
        }
        let Some(plan) = self.rollback_plan() else {
            let is_done = self.halts().any(|(name, _)| {
                self.record(name)
                    .is_some_and(|it| it.state == State::RolledBack)
            });
            return refuse(match is_done {
                true => "it has been rolled back already",
                false => "the hub knows no earlier revision: revert the commit in Git",
            });
        };
        if shown.is_some_and(|id| id != plan.id()) {
            return Err(Refusal::PlanChanged);
        }
        self.order_rollback(&plan, by);
        let targets =
            std::collections::BTreeSet::from_iter(plan.clusters.values().map(|it| &it.key));
        let (clusters, targets) = (count(plan.clusters.len(), "cluster"), list(targets, 3));
        let message = format!(
            "{} is taken back from {clusters}, to {targets}, until Git changes",
            plan.from
        );
        self.emit(EventKind::RollbackOrdered, Some(&plan.from), None, message);
        Ok(())
    }

    fn approve_wave(&mut self, name: &str, plan: &str, act: &Act) -> Result<(), Refusal> {
        let waves = &self.world.rules.waves;
        let position = waves.iter().position(|wave| wave.name == name);
        let position =
            position.ok_or_else(|| unknown("wave", name, waves.iter().map(|wave| &wave.name)))?;
        let Some((present, target)) = self.plan_to_approve(position).zip(self.target(position))
        else {
            return refuse(format!("wave {name} does not await approval"));
        };
        if present != plan {
            return Err(Refusal::PlanChanged);
        }
        let awaiting = std::mem::take(&mut self.wave_state(position).awaiting_approval);
        let clusters = count(awaiting.len(), "cluster");
        for (cluster, plan) in awaiting {
            self.edit(&cluster, |record| {
                record.approval = Some(Approval {
                    act: act.clone(),
                    plan,
                })
            });
        }
        let message = format!(
            "approved {} for {clusters} of wave {name}, as plan {plan}",
            target.key
        );
        self.emit(EventKind::Approved, Some(&target.key), None, message)
            .wave = Some(name.into());
        Ok(())
    }

    fn approve_hold(&mut self, name: &str, hold: HoldKind, plan: &str) -> Result<(), Refusal> {
        self.position_of(name)?;
        if !HoldKind::APPROVABLE.contains(&hold) {
            return refuse(format!(
                "only {} can be approved",
                list(HoldKind::APPROVABLE, 9)
            ));
        }
        let seen = self.member(name).current();
        let seen = seen
            .or_else(|(_, reason)| refuse(format!("{name} cannot say what is held: {reason}")))?;
        let mut held = seen
            .held
            .iter()
            .filter(|held| held.holds.contains(&hold))
            .peekable();
        if held.peek().is_none() {
            return refuse(format!("{name} has no change that is held for `{hold}`"));
        }
        let held = held
            .find(|held| held.digest == plan)
            .ok_or(Refusal::PlanChanged)?;
        // The consent would linger, and take effect unseen when the pause ends.
        if held.holds.contains(&HoldKind::Paused) {
            return refuse(format!(
                "{} is paused in {name}: remove its `paused-until` annotation first",
                held.object
            ));
        }
        let (object, key) = (held.object.clone(), seen.planned.clone());
        let message = format!("approved `{hold}` for {object}, as plan {plan}");
        let consent = Consent {
            hold,
            object,
            change: plan.into(),
        };
        self.rollout
            .members
            .entry(name.into())
            .or_default()
            .consents
            .push(consent);
        self.emit(EventKind::Approved, key.as_ref(), Some(name), message);
        Ok(())
    }

    fn freeze(&mut self, name: &str, order: Freeze) -> Result<(), Refusal> {
        self.require_managed(name)?;
        let when = if self.member(name).seen().is_err() {
            ", once it answers"
        } else {
            ""
        };
        let (kind, message) = match order {
            Freeze::On(_) => (
                EventKind::Frozen,
                format!("frozen{when}: our pools replace no drifted node"),
            ),
            Freeze::Off => (EventKind::Unfrozen, format!("unfrozen{when}")),
        };
        self.rollout.members.entry(name.into()).or_default().freeze = Some(order);
        self.emit(kind, None, Some(name), message);
        Ok(())
    }
}
