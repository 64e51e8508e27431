//! What the flags of `sync` say to a rollout. A job gives them in advance, often on every run, so
//! they must not wave through a failure that nobody has seen.

use super::args::SyncArgs;
use crate::decide::rollout::{Command, EventKind, Outcome, Phase, RolloutEvent, Stop};

pub struct Answers<'a> {
    args: &'a SyncArgs,
    may_retry: bool,
    may_resume: bool,
}

impl<'a> Answers<'a> {
    pub fn new(args: &'a SyncArgs) -> Self {
        Self {
            args,
            may_retry: args.retry,
            may_resume: args.resume,
        }
    }

    pub fn note(&mut self, events: &[RolloutEvent]) {
        self.may_retry &= events.iter().all(|event| event.kind != EventKind::Failed);
    }

    pub fn to(&mut self, outcome: &Outcome) -> Vec<Command> {
        // A pause or a halt may be on a cluster that has yet to answer.
        if !outcome.has_read_all() {
            return Vec::new();
        }
        let is_stuck = |name: &&String| {
            let has_failed = outcome
                .halts
                .iter()
                .any(|(it, halt)| it == *name && halt.is_failure());
            let is_stuck = |phase| {
                matches!(
                    phase,
                    Phase::NeedsOperator | Phase::Unreachable | Phase::Blocked
                )
            };
            let cluster = outcome
                .clusters
                .get(*name)
                .is_some_and(|it| is_stuck(it.phase) && !it.is_skipped);
            (cluster && !has_failed)
                || outcome
                    .waves
                    .iter()
                    .any(|wave| wave.needs_skip && wave.name == **name)
        };
        let skips = self.args.skip.iter().filter(is_stuck);
        let skips = skips.map(|name| Command::Skip {
            clusters: vec![name.clone()],
        });
        let waves = outcome
            .waves
            .iter()
            .filter(|wave| self.args.approve.contains(&wave.name));
        let approvals = waves.filter_map(|wave| {
            Some(Command::ApproveWave {
                wave: wave.name.clone(),
                plan: wave.plan.clone()?,
            })
        });
        let may_resume = std::mem::take(&mut self.may_resume);
        let paused = outcome
            .clusters
            .iter()
            .filter(|(_, it)| may_resume && it.paused.is_some());
        let paused = paused.map(|(name, _)| Command::ResumeClusters {
            clusters: vec![name.clone()],
        });
        let stops = [
            (Stop::Pause, may_resume && outcome.paused.is_some()),
            (
                Stop::Halt,
                !outcome.halts.is_empty() && std::mem::take(&mut self.may_retry),
            ),
        ];
        let resumes = stops.into_iter().filter(|(_, ends)| *ends);
        let resumes = resumes.map(|(stop, _)| Command::Resume { only: Some(stop) });
        skips
            .chain(approvals)
            .chain(resumes)
            .chain(paused)
            .collect()
    }
}
