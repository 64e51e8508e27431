//! What can keep a cluster from starting: an approval, a window, its turn and the caps.

use super::gate::Wait;
use super::rules::Wave;
use super::start::Queue;
use super::trial::Trial;
use super::{Phase, Run, Sight};
use crate::model::humanize::{count, list};

impl<'a> Run<'a> {
    pub(super) fn may_start(&mut self, name: &String, queue: &Queue<'a>) -> Result<(), Wait> {
        let (rules, wave) = (self.world.rules, queue.wave);
        if !rules.gated {
            return Ok(());
        }
        if rules.read_only.contains(name) {
            let reason = format!(
                "it is not on {}, and was not chosen",
                self.short(queue.target)
            );
            return Err((Phase::Blocked, reason));
        }
        let preview = self.preview(name, queue.target);
        if let Err(wait @ (Phase::Unreachable, _)) = preview {
            return Err(wait);
        }
        let writes = !preview
            .as_ref()
            .is_ok_and(|preview| preview.touches.is_empty());
        let is_failing = self.failure_of(name).is_some();
        if wave.needs_approval && writes && !self.is_approved(name, queue.target) {
            preview?;
            return Err((
                Phase::AwaitingApproval,
                format!("wave {} needs approval", wave.name),
            ));
        }
        if let Some(opens) = wave
            .closed_until(self.world.now)
            .filter(|_| writes && !is_failing)
        {
            return Err((
                Phase::Queued,
                format!("the next window opens at {opens:.0}"),
            ));
        }
        // One that was found at its gate was never given a place.
        let has_started = self
            .member(name)
            .trial
            .as_ref()
            .is_some_and(|trial| trial.has_started);
        if !(has_started || (is_failing && queue.busy.contains(name))) {
            self.has_a_place(name, queue)?;
        }
        let nodes = preview?.nodes;
        if queue.awaits_a_verdict {
            return Err((Phase::Planning, "judging what others were found on".into()));
        }
        let load = self.load_beside(name, wave);
        let own = self.member(name).trial.as_ref().map_or(0, Trial::load);
        let needs_a_fix = is_failing || self.has_an_old_fault(name, wave);
        match rules.most_nodes {
            Some(_) if !needs_a_fix && nodes > 0 && self.is_load_stale() => Err((
                Phase::Planning,
                "counting the nodes to be replaced elsewhere".into(),
            )),
            Some(most) if !needs_a_fix && nodes > 0 && load > 0 && load + own + nodes > most => {
                let (nodes, load) = (count(nodes, "node"), count(load, "node"));
                Err((
                    Phase::Queued,
                    format!(
                        "its {nodes} would pass maxNodesReplacing, with {load} to be replaced elsewhere"
                    ),
                ))
            }
            _ => Ok(()),
        }
    }

    /// After a restart, what was stored of a cluster at its gate may be short of the truth.
    fn is_load_stale(&self) -> bool {
        let mut members = self.state.clusters.iter();
        members.any(|(name, member)| {
            let sight = self.world.sights.get(name);
            member.trial.is_some() && sight.is_none_or(|sight| matches!(sight, Sight::Connecting))
        })
    }

    /// Two such clusters would each wait for the other's nodes, for ever.
    fn has_an_old_fault(&self, name: &str, wave: &Wave) -> bool {
        let trial = self
            .state
            .clusters
            .get(name)
            .and_then(|it| it.trial.as_ref());
        trial.is_some_and(|trial| {
            let gate = self.gate(name, wave, trial);
            gate.is_ok_and(|gate| gate.old_fault(trial).is_some())
        })
    }

    /// The nodes that await replacement in other clusters. Those of a later wave's stuck cluster do
    /// not count, since its fix has to come through this one.
    fn load_beside(&self, name: &str, wave: &Wave) -> usize {
        let is_stuck = |other: &String| {
            let phase = self
                .outcome
                .standings
                .get(other)
                .map(|standing| standing.phase);
            matches!(
                phase,
                Some(Phase::Failed | Phase::Blocked | Phase::NeedsOperator)
            )
        };
        let later = self.world.rules.waves_after(wave);
        let counts = |other: &String| {
            other != name
                && !(is_stuck(other) && later.clone().any(|it| it.clusters.contains(other)))
        };
        let others = self
            .state
            .clusters
            .iter()
            .filter(|(other, _)| counts(other));
        others
            .flat_map(|(_, other)| &other.trial)
            .map(Trial::load)
            .sum()
    }

    fn has_a_place(&self, name: &String, queue: &Queue<'a>) -> Result<(), Wait> {
        if !queue.failed.is_empty() && !queue.failed.contains(name) {
            let who = list(&queue.failed, 2);
            return Err((Phase::Queued, format!("{who} must pass first")));
        }
        queue.scouting.lets_start(name)?;
        let others = || queue.busy.iter().filter(|other| **other != name).count();
        match queue.wave.most_parallel {
            Some(most) if others() >= most => {
                Err((Phase::Queued, format!("maxParallel is {most}")))
            }
            _ => Ok(()),
        }
    }
}
