//! What `sync` says while it follows the waves, and when they stop.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::output;
use crate::decide::rollout::{Outcome, Phase, RolloutEvent};
use crate::model::humanize::name_of;
use crate::report::RolloutReport;

/// A write is over sooner. What takes longer, such as a retirement, is worth a line.
const SLOW: Duration = Duration::from_secs(5);

/// Tells each cluster's progress once, but not that it is queued: most are.
#[derive(Default)]
pub struct ProgressLog {
    said: BTreeMap<String, (Phase, String)>,
    delivering_since: BTreeMap<String, Instant>,
}

impl ProgressLog {
    pub fn narrate(&mut self, outcome: &Outcome) {
        Self::tell(&outcome.happenings);
        (self.lines(outcome, Instant::now()).iter()).for_each(|line| say(line));
    }

    pub fn tell(happenings: &[RolloutEvent]) {
        for told in happenings {
            match &told.cluster {
                Some(cluster) => say(&format!("{cluster}: {}", told.message)),
                None => say(&told.message),
            }
        }
    }

    fn lines(&mut self, outcome: &Outcome, now: Instant) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, standing) in &outcome.standings {
            let since = self.delivering_since.remove(name).unwrap_or(now);
            let is_worth_telling = match standing.phase {
                Phase::Delivering => {
                    self.delivering_since.insert(name.clone(), since);
                    now.duration_since(since) >= SLOW
                }
                phase => matches!(phase, Phase::Replacing | Phase::Proving | Phase::Soaking),
            };
            let state = (standing.phase, standing.reason.clone());
            if is_worth_telling && self.said.insert(name.clone(), state.clone()) != Some(state) {
                let phase = name_of(standing.phase);
                lines.push(format!("{name}: {phase}: {}", standing.reason));
            }
        }
        lines
    }
}

fn say(line: &str) {
    output::note(&line.replace(char::is_control, " "));
}

/// The flags that would move a stopped rollout on.
pub fn advice(report: &RolloutReport) -> Vec<String> {
    let waves = report.waves.iter().filter(|wave| wave.plan.is_some());
    let mut advice: Vec<_> = waves
        .map(|wave| format!("to go on with wave {0}: `--approve {0}`", wave.name))
        .collect();
    let stuck = report
        .clusters()
        .filter(|it| it.is_due && matches!(it.state, Phase::NeedsOperator | Phase::Unreachable));
    advice.extend(stuck.take(3).map(|cluster| {
        format!(
            "to go on without the proof of {0}: `--skip {0}`",
            cluster.name
        )
    }));
    if report
        .halts
        .iter()
        .any(|halt| halt.rolls_back || !halt.failed)
    {
        advice
            .push("push a fix; or to try a revision that was rolled back again, `--retry`".into());
    }
    let found = report.halts.iter();
    let found = found.filter(|halt| halt.failed && !halt.rolls_back && !halt.can_roll_back);
    advice.extend(
        found
            .filter_map(|halt| halt.cluster.as_ref())
            .take(3)
            .map(|name| {
                format!("if the change did not cause the error in {name}: `--retry --skip {name}`")
            }),
    );
    advice
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delivery_is_told_of_once_and_only_if_it_lasts() {
        let (mut outcome, mut narrator) = (Outcome::default(), ProgressLog::default());
        let standing = outcome.standings.entry("dev".into()).or_default();
        (standing.phase, standing.reason) = (Phase::Delivering, "it is retiring".into());
        let start = Instant::now();
        let told = [0, 1, 2].map(|turn| narrator.lines(&outcome, start + SLOW * turn));
        assert_eq!(told, [&[][..], &["dev: delivering: it is retiring"], &[]]);
    }
}
