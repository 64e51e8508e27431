//! Puts each cluster that is on trial through its gate.

use super::gate::{Gate, Wait};
use super::look::{Delivery, Detail, Look};
use super::rules::Wave;
use super::trial::Trial;
use super::{Key, Kind, Outline, Phase, Run, Seq, Sight};

impl<'a> Run<'a> {
    pub(super) fn judge(&mut self) {
        for wave in &self.world.rules.waves {
            for name in &wave.clusters {
                // One that is to return is written nothing, so its look says nothing of its trial.
                let member = self.member(name);
                let Some(mut trial) = member.trial.take_if(|_| member.returning.is_none()) else {
                    continue;
                };
                let (phase, reason) = match self.world.rules.gated {
                    true => self.through_gate(name, wave, &mut trial),
                    false => self.until_written(name, &mut trial),
                };
                self.stand(name, phase, reason);
                if phase != Phase::Done {
                    self.member(name).trial = Some(trial);
                }
            }
        }
    }

    fn through_gate(&mut self, name: &str, wave: &Wave, trial: &mut Trial) -> Wait {
        let gate = self.gate(name, wave, trial);
        if let Ok(gate) = gate {
            gate.note(trial);
            let errors = gate.new_errors(trial);
            if !errors.is_empty() && !trial.failed {
                trial.failed = true;
                self.halt_for(name, wave, errors, gate.detail);
            }
        }
        if trial.failed {
            let mut halts = self.state.halts.iter();
            let halt = halts.find(|halt| halt.cluster.as_deref() == Some(name));
            return (
                Phase::Failed,
                halt.map(|halt| halt.reason.clone()).unwrap_or_default(),
            );
        }
        let gate = match gate {
            Ok(gate) => gate,
            Err(wait) => return wait,
        };
        let wait = gate.wait(trial);
        for seq in gate.take_passed(trial, wait.is_none()) {
            self.pass(name, seq);
            if trial.is_proof {
                self.vouch(name, seq, trial);
            }
            let message = format!("passed its gate at {}", self.short(seq));
            self.tell(Kind::Passed, Some(seq), Some(name), message);
        }
        let soaked = trial
            .steps
            .last()
            .and_then(|step| step.proved?.checked_add(wave.soak).ok());
        match (wait, soaked) {
            (Some(wait), _) => wait,
            (None, Some(until)) => (Phase::Soaking, format!("soaks until {until:.0}")),
            (None, None) => (Phase::Done, String::new()),
        }
    }

    fn until_written(&mut self, name: &str, trial: &mut Trial) -> Wait {
        match self.look(name).map(|look| &look.delivery) {
            Ok(Delivery::Landed) => {
                if let Some(step) = trial.steps.last() {
                    self.pass(name, step.seq);
                }
                (Phase::Done, String::new())
            }
            Ok(Delivery::Writing(reason) | Delivery::Pending(reason)) => {
                (Phase::Delivering, reason.clone())
            }
            Ok(Delivery::Stopped(reason)) => (Phase::Blocked, reason.clone()),
            Err(wait) => wait,
        }
    }

    pub(super) fn pass(&mut self, name: &str, seq: Seq) {
        self.member(name).pass(seq);
        let halts = &mut self.state.halts;
        halts.retain(|halt| halt.cluster.as_deref() != Some(name) || seq <= halt.seq);
    }

    pub(super) fn gate(&self, name: &str, wave: &Wave, trial: &Trial) -> Result<Gate<'a>, Wait> {
        let (look, detail) = (self.look(name)?, self.detail(name)?);
        let mut tried = trial
            .revisions()
            .filter_map(|seq| self.state.revisions.get(&seq));
        let is_marked = tried.any(|known| {
            detail
                .marks
                .values()
                .any(|mark| mark.revision == known.revision.id)
        });
        let has_landed = matches!(look.delivery, Delivery::Landed | Delivery::Pending(_));
        Ok(Gate {
            look,
            detail,
            is_written: is_marked || (has_landed && !trial.steps.is_empty()),
            soak: wave.soak,
            threshold: self.world.rules.threshold,
            now: self.world.now,
        })
    }

    /// The cluster as it is under its present assignment.
    pub(super) fn look(&self, name: &str) -> Result<&'a Look, Wait> {
        let epoch = self
            .state
            .clusters
            .get(name)
            .map_or(0, |member| member.epoch);
        match self.world.sights.get(name) {
            Some(Sight::Seen(look)) if look.epoch == epoch => Ok(look),
            Some(Sight::Seen(_)) => Err((Phase::Delivering, "taking up its revision".into())),
            Some(Sight::Lost(cause)) => Err((Phase::Unreachable, cause.clone())),
            Some(Sight::Connecting) | None => Err((Phase::Planning, "connecting".into())),
        }
    }

    pub(super) fn detail(&self, name: &str) -> Result<&'a Detail, Wait> {
        match &self.look(name)?.detail {
            Some(Ok(detail)) => Ok(detail),
            Some(Err(cause)) => Err((Phase::Unreachable, cause.clone())),
            None => Err((Phase::Planning, "reading its nodes".into())),
        }
    }

    /// Asks a cluster to plan a revision. The answer comes with a later look.
    pub(super) fn ask(&mut self, name: &str, key: &Key) {
        self.previews
            .entry(name.into())
            .or_default()
            .insert(key.clone());
    }

    /// Asks for a revision that we have not seen. `None` until it has been looked for.
    pub(super) fn fetch(&mut self, key: &Key) -> Option<Option<&'a Outline>> {
        self.outcome.wanted.insert(key.clone());
        self.world.outlines.get(key).map(Option::as_deref)
    }
}
