//! Follows each cluster that is at its gate or in a rollback.

use super::{Evidence, Gate, GateProgress, Verdict};
use crate::decide::rollout::observation::Delivery;
use crate::decide::rollout::record::{State, Transition};
use crate::decide::rollout::{EventKind, Observation, Phase, Record, Step, Wait};
use crate::model::humanize::{count, list};

impl Step<'_> {
    pub(in crate::decide::rollout) fn judge_gates(&mut self) {
        self.rollout.at_gate.clear();
        for name in self.world.rules.clusters() {
            let Some((gate, verdict, counts)) = self.judge(name) else {
                if let Some(member) = self.rollout.members.get_mut(name) {
                    member.progress = None;
                }
                continue;
            };
            self.follow_verdict(name, gate, verdict, counts);
        }
    }

    pub(in crate::decide::rollout) fn has_progressed(&self, name: &str) -> bool {
        let (member, record) = (self.member(name), self.record(name));
        match (self.judge(name), &member.progress) {
            (Some((gate, Verdict::Wait(wait), counts)), Some(last)) => {
                (&wait, counts) != (&last.0, last.1)
                    || gate.as_ref() != record.and_then(|it| it.state.gate())
            }
            _ => true,
        }
    }

    fn follow_verdict(
        &mut self,
        name: &str,
        gate: Option<Gate>,
        verdict: Verdict,
        counts: GateProgress,
    ) {
        let key = self
            .record(name)
            .and_then(|it| Some(it.release.as_ref()?.key.clone()));
        let tested = (gate.as_ref().zip(key.as_ref())).filter(|_| verdict == Verdict::Pass);
        let tested = tested
            .and_then(|(gate, key)| Some(gate.tested(key, Some(self.member(name).detail().ok()?))));
        if let Some(gate) = gate {
            self.edit(name, |record| record.apply(Transition::Progress(gate)));
        }
        let wait = match verdict {
            Verdict::Wait(wait) => Some(wait),
            Verdict::Fail(errors) => Some(self.fail(name, &errors)),
            Verdict::Pass => {
                self.edit(name, |record| record.apply(Transition::Pass(tested)));
                if let Some(key) = key.filter(|_| self.world.rules.gated) {
                    self.emit(
                        EventKind::Passed,
                        Some(&key),
                        Some(name),
                        format!("passed its gate at {key}"),
                    );
                }
                None
            }
        };
        let (now, member) = (
            self.world.now,
            self.rollout.members.entry(name.into()).or_default(),
        );
        let last = member
            .progress
            .take()
            .filter(|(_, last, _)| last.replaced == counts.replaced);
        let idle_since = last.map_or(now, |(.., since)| since);
        member.progress = wait.map(|wait| (wait, counts, idle_since));
    }

    /// With the gate as it is to be remembered. `None` for a cluster at rest.
    fn judge(&self, name: &str) -> Option<(Option<Gate>, Verdict, GateProgress)> {
        let record = self.record(name).filter(|_| self.is_managed(name))?;
        let mut gate = record.state.gate().cloned();
        let last = self
            .member(name)
            .progress
            .as_ref()
            .map(|(_, counts, _)| *counts);
        let forecast = || GateProgress {
            load: self.member(name).load(),
            ..GateProgress::default()
        };
        let mut counts = GateProgress {
            waits_for: None,
            ..last.unwrap_or_else(forecast)
        };
        let verdict = match (&record.state, &mut gate) {
            (State::Pending(_), Some(gate)) => self.judge_pending(name, record, gate, &mut counts),
            (State::Failed(_), _) => Ok(Verdict::Wait(record.halt.as_deref()?.status())),
            (State::RolledBack, _) => self
                .follow_rollback(name, record, &mut counts)
                .map(Verdict::Wait),
            _ => return None,
        };
        let verdict = match verdict.unwrap_or_else(Verdict::Wait) {
            Verdict::Pass | Verdict::Fail(_) if self.is_judged_elsewhere(name) => {
                gate = record.state.gate().cloned();
                Verdict::Wait((Phase::Soaking, "waits for its own shard's verdict".into()))
            }
            verdict => verdict,
        };
        Some((gate, verdict, counts))
    }

    /// An observation of the cluster against the release in its record.
    fn under_release(&self, name: &str, record: &Record) -> Result<&Observation, Wait> {
        let seen = self.member(name).current()?;
        let planned = seen
            .planned
            .as_ref()
            .and_then(|key| self.world.history.get(key));
        match &record.release {
            Some(version) if planned.is_some_and(|it| it.digest(name) == Some(&version.digest)) => {
                Ok(seen)
            }
            Some(version) if !matches!(self.release_of(name, version), Some(None)) => {
                Err((Phase::Delivering, "taking up its revision".into()))
            }
            Some(version) => Err((
                Phase::Blocked,
                format!("its revision {} cannot be rendered as it was", version.key),
            )),
            None => Err((Phase::Blocked, "what it runs is unknown".into())),
        }
    }

    fn judge_pending(
        &self,
        name: &str,
        record: &Record,
        gate: &mut Gate,
        counts: &mut GateProgress,
    ) -> Result<Verdict, Wait> {
        let (rules, member, now) = (self.world.rules, self.member(name), self.world.now);
        let seen = self.under_release(name, record)?;
        let restored = self.restored_pools(name, record);
        if !restored.is_empty() {
            let pools = list(restored.iter().map(|it| &it.id), 3);
            return Err((
                Phase::Blocked,
                format!("a newer commit has {pools} again, so its retirement is cancelled"),
            ));
        }
        if !rules.gated {
            return match &seen.delivery {
                Delivery::Landed => Ok(Verdict::Pass),
                Delivery::Stopped(reason) => Err((Phase::Blocked, reason.clone())),
                Delivery::Writing(reason) | Delivery::Waiting(reason) => {
                    Err((Phase::Delivering, reason.clone()))
                }
            };
        }
        let wave = &rules.waves[rules.position_of(name).unwrap_or_default()];
        let verdict;
        (verdict, *counts) = gate.judge(Evidence {
            seen,
            detail: member.detail()?,
            started: record.release.as_ref().map_or(now, |it| it.since),
            idle_since: member.progress.as_ref().map_or(now, |(.., since)| *since),
            soak: wave.soak,
            checks: &wave.checks,
            consolidation_wait: rules.consolidation_wait,
            threshold: rules.threshold,
            counts: *counts,
            now,
        });
        Ok(verdict)
    }

    fn follow_rollback(
        &self,
        name: &str,
        record: &Record,
        counts: &mut GateProgress,
    ) -> Result<Wait, Wait> {
        let rolling_back = |(phase, reason): Wait| {
            (
                if phase.is_moving() {
                    Phase::RollingBack
                } else {
                    phase
                },
                reason,
            )
        };
        match &self
            .under_release(name, record)
            .map_err(rolling_back)?
            .delivery
        {
            Delivery::Stopped(reason) => return Err((Phase::Blocked, reason.clone())),
            Delivery::Writing(reason) | Delivery::Waiting(reason) => {
                return Err((Phase::RollingBack, reason.clone()));
            }
            Delivery::Landed => {}
        }
        let claims = self
            .member(name)
            .detail()
            .map_err(rolling_back)?
            .claims
            .values();
        let remaining = claims
            .filter(|node| node.drifted && node.initialized)
            .count();
        let total = (counts.replaced + counts.remaining).max(remaining);
        *counts = GateProgress {
            replaced: total - remaining,
            remaining,
            load: remaining,
            waits_for: None,
        };
        let mut reason = String::from_iter(
            record
                .halt
                .iter()
                .map(|halt| format!("rolled back from {}", halt.release)),
        );
        if remaining > 0 {
            reason += &format!("; {} left to replace", count(remaining, "node"));
        }
        Ok((Phase::Halted, reason))
    }
}
