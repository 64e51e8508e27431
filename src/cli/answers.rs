//! What `--skip` and `--retry` say to a rollout. A job gives them in advance, often on every run, so
//! they must not wave through a failure that nobody has seen.

use std::collections::BTreeSet;

use crate::decide::rollout::{Command, Halt, Kind, Outcome, Phase};

pub struct Answers<'a> {
    skip: &'a [String],
    may_retry: bool,
    /// The clusters that this run has given a revision.
    started: BTreeSet<Option<String>>,
}

impl<'a> Answers<'a> {
    pub fn new(skip: &'a [String], retry: bool) -> Self {
        Self {
            skip,
            may_retry: retry,
            started: BTreeSet::new(),
        }
    }

    pub fn to(&mut self, outcome: &Outcome, halts: &[Halt]) -> Vec<Command> {
        for told in &outcome.happenings {
            match told.kind {
                Kind::Assigned => drop(self.started.insert(told.cluster.clone())),
                Kind::Failed => self.may_retry &= !self.started.contains(&told.cluster),
                _ => {}
            }
        }
        let is_stuck = |name: &&String| {
            let phase = outcome.standings.get(*name).map(|standing| standing.phase);
            let has_failed = halts.iter().any(|it| it.cluster.as_ref() == Some(name));
            let is_stuck = matches!(
                phase,
                Some(Phase::NeedsOperator | Phase::Unreachable | Phase::Blocked)
            );
            is_stuck && !has_failed
        };
        let skips = self.skip.iter().filter(is_stuck).map(|name| Command::Skip {
            clusters: vec![name.clone()],
        });
        let retry = (self.may_retry && !halts.is_empty()).then_some(Command::Resume {});
        skips.chain(retry).collect()
    }
}
