//! What an operator can tell a rollout.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Freeze, Halt, Kind, Print, RolloutEvent, Run, Sight, State, World};
use crate::decide::plan::HoldKind;
use crate::model::suggest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Command {
    // Serde refuses an unknown field only in a variant with braces.
    Pause {},
    /// Also lifts a halt, so that the revision is tried again.
    Resume {},
    Skip {
        clusters: Vec<String>,
    },
    Rollback {
        /// Nothing is done unless this is still the newest.
        revision: Option<String>,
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

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no {kind} `{name}`{hint}")]
    Unknown {
        kind: &'static str,
        name: String,
        hint: String,
    },
    #[error("the plan has changed since it was shown, so nothing was approved: look at it again")]
    PlanChanged,
    #[error("{0}")]
    Moot(String),
}

/// Carries out all of a command or none of it. The next step acts on it.
pub fn apply(
    state: &mut State,
    world: World<'_>,
    command: &Command,
    by: &str,
) -> Result<Vec<RolloutEvent>, Refusal> {
    let mut next = state.clone();
    let mut run = Run::new(&mut next, world);
    let act = Act {
        by: by.into(),
        at: world.now,
    };
    match command {
        Command::Pause {} => run.pause(act),
        Command::Resume {} => run.resume(),
        Command::Skip { clusters } => run.each(clusters, |run, name| run.skip(name)),
        Command::Rollback { revision } => run.order_rollback(revision.as_deref(), by),
        Command::ApproveWave { wave, plan } => run.approve_wave(wave, plan, &act),
        Command::ApproveHold {
            cluster,
            hold,
            plan,
        } => run.each(std::slice::from_ref(cluster), |run, name| {
            run.approve_hold(name, *hold, plan)
        }),
        Command::Freeze { clusters } => run.each(clusters, |run, name| {
            run.freeze(name, Freeze::On(act.clone()))
        }),
        Command::Unfreeze { clusters } => {
            run.each(clusters, |run, name| run.freeze(name, Freeze::Off))
        }
    }?;
    let mut happenings = run.outcome.happenings;
    happenings
        .iter_mut()
        .for_each(|happening| happening.actor = Some(by.into()));
    *state = next;
    Ok(happenings)
}

pub(super) fn moot<T>(reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Moot(reason.into()))
}

pub(super) fn unknown<'a>(
    kind: &'static str,
    name: &str,
    known: impl Iterator<Item = &'a String>,
) -> Refusal {
    let hint = suggest::did_you_mean(name, known.map(String::as_str));
    Refusal::Unknown {
        kind,
        name: name.into(),
        hint: hint.map(|hint| format!(": {hint}")).unwrap_or_default(),
    }
}

impl<'a> Run<'a> {
    fn each(
        &mut self,
        names: &[String],
        act: impl Fn(&mut Self, &str) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if names.is_empty() {
            return moot("no cluster was named");
        }
        names
            .iter()
            .try_for_each(|name| match self.world.rules.wave_of(name) {
                Some(_) => act(self, name),
                None => Err(unknown("cluster", name, self.world.rules.clusters())),
            })
    }

    fn pause(&mut self, act: Act) -> Result<(), Refusal> {
        if let Some(earlier) = &self.state.paused {
            return moot(format!("{} paused the rollout already", earlier.by));
        }
        self.state.paused = Some(act);
        let message = "paused: no cluster gets a new revision. Karpenter goes on replacing nodes unless they are frozen";
        self.tell(Kind::Paused, None, None, message.into());
        Ok(())
    }

    /// A pause goes first, so that ending one never retries a bad commit unasked.
    fn resume(&mut self) -> Result<(), Refusal> {
        if self.state.paused.take().is_some() {
            let halted = if self.state.halts.is_empty() {
                ""
            } else {
                ", but still halted: resume again to retry"
            };
            self.tell(Kind::Resumed, None, None, format!("resumed{halted}"));
            return Ok(());
        }
        let halts = std::mem::take(&mut self.state.halts);
        let Some(seq) = self.state.newest().filter(|_| !halts.is_empty()) else {
            return moot("the rollout is neither paused nor halted");
        };
        let now = self.world.now;
        for name in self.world.rules.clusters() {
            let errors = self
                .detail(name)
                .map(|detail| detail.errors.keys().cloned().collect());
            let halt = halts
                .iter()
                .find(|halt| halt.cluster.as_ref() == Some(name));
            let member = self.member(name);
            // It was being written nothing, so its last look says that all has landed.
            member.epoch += u64::from(member.returning.take().is_some());
            if let Some((trial, halt)) = member.trial.as_mut().zip(halt) {
                (trial.failed, trial.last_start) = (false, now);
                trial.lingering =
                    &errors.unwrap_or_else(|_| halt.errors.clone()) - &trial.before.errors;
                trial.steps.iter_mut().for_each(|step| step.proved = None);
            }
        }
        let message = format!("resumed: {} is tried again", self.short(seq));
        self.tell(Kind::Resumed, Some(seq), None, message);
        Ok(())
    }

    fn skip(&mut self, name: &str) -> Result<(), Refusal> {
        let wave = self.world.rules.wave_of(name);
        let target = wave.and_then(|wave| self.progress(wave).target);
        let rolled_back = self.failure_of(name).is_some_and(|halt| halt.rolls_back);
        let bar = target.and_then(|target| self.bar(target));
        let member = self.member(name);
        if rolled_back && member.trial.is_none() || member.returning.is_some() {
            return moot(format!(
                "{name} has been rolled back: push a fix, or resume to try again"
            ));
        }
        if let Some(bar) = bar.filter(|_| member.trial.is_none()) {
            return moot(format!("no wave waits for {name}: {bar}"));
        }
        let trial = member.trial.take();
        let on_trial = member.assigned.filter(|_| trial.is_some());
        let Some(seq) = on_trial
            .or(target
                .filter(|target| !member.cleared.contains(target) && member.good < Some(*target)))
        else {
            return moot(format!("no wave waits for {name}"));
        };
        // One that has not started still gets the revision when it can, and is judged then.
        if on_trial.is_some() {
            member.pass(seq);
            self.state
                .halts
                .retain(|halt| halt.cluster.as_deref() != Some(name));
        } else {
            member.cleared.insert(seq);
        }
        // Whoever skips a cluster that has not started vouches for no object.
        let mut trial = trial.unwrap_or_default();
        trial.waive();
        self.vouch(name, seq, &trial);
        let message = format!(
            "skipped: the next wave does not wait for it to prove {}",
            self.short(seq)
        );
        self.tell(Kind::Skipped, Some(seq), Some(name), message);
        Ok(())
    }

    fn order_rollback(&mut self, meant: Option<&str>, by: &str) -> Result<(), Refusal> {
        let outline = self
            .world
            .outlines
            .get(self.world.newest)
            .and_then(Option::as_ref);
        if let Some(meant) = meant.filter(|id| outline.is_none_or(|it| it.revision.id != *id)) {
            return moot(format!(
                "{meant:.7} is not the newest revision, so nothing was rolled back"
            ));
        }
        let (rules, newest) = (self.world.rules, self.state.newest().unwrap_or_default());
        let settled = rules
            .waves
            .last()
            .and_then(|wave| self.progress(wave).passed);
        let state = self.state.clone();
        let mut members = state.clusters.iter();
        let in_flight = members.any(|(name, member)| match settled {
            Some(_) => {
                member.assigned > settled
                    && self.print(member.assigned, name) != self.print(settled, name)
            }
            None => member.assigned != member.found,
        });
        let floor = if in_flight { settled } else { state.previous };
        if state.halts.iter().any(|halt| halt.rolls_back) {
            return moot("it has been rolled back already");
        }
        if let Some(halt) = state.halts.iter().find(|halt| halt.is_found) {
            let cluster = halt.cluster.as_deref().unwrap_or_default();
            return moot(format!(
                "the hub knows no earlier revision of {cluster}: revert the commit in Git"
            ));
        }
        let found = state
            .clusters
            .values()
            .any(|member| member.found.is_some_and(|seq| seq < 0));
        let halt = self.new_halt(newest, None, format!("{by} asked for it"));
        match (&mut self.state.halts[..], halt) {
            ([], Some(halt)) if floor.is_some() || (in_flight && found) => {
                self.state.halts.push(Halt {
                    floor,
                    rolls_back: true,
                    ..halt
                });
                self.state.previous = self.state.previous.filter(|_| in_flight);
            }
            ([], _) => return moot("the hub knows no earlier revision: revert the commit in Git"),
            (halts, _) => halts.iter_mut().for_each(|halt| halt.rolls_back = true),
        }
        let to = self.state.halts.iter().filter_map(|halt| halt.floor).min();
        let to = to.map_or("what they were found on".into(), |seq| self.short(seq));
        let message = format!("the clusters return to {to}, and stay until Git changes");
        self.tell(Kind::RollbackOrdered, Some(newest), None, message);
        Ok(())
    }

    fn freeze(&mut self, name: &str, order: Freeze) -> Result<(), Refusal> {
        if self.print(self.state.newest(), name) == Some(&Print::Observed) {
            return moot(format!(
                "{name} is only observed, so nothing is written to it"
            ));
        }
        let is_away = !matches!(self.world.sights.get(name), Some(Sight::Seen(_)));
        let when = if is_away { ", once it answers" } else { "" };
        let (kind, message) = match order {
            Freeze::On(_) => (
                Kind::Frozen,
                format!("frozen{when}: our pools replace no drifted node"),
            ),
            Freeze::Off => (Kind::Unfrozen, format!("unfrozen{when}")),
        };
        self.member(name).freeze = Some(order);
        self.tell(kind, None, Some(name), message);
        Ok(())
    }
}
