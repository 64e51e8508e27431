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
    pub fn tell(&mut self, events: &[RolloutEvent], outcome: &Outcome) {
        for event in events {
            match &event.cluster {
                Some(cluster) => say(&format!("{cluster}: {}", event.message)),
                None => say(&event.message),
            }
        }
        (self.lines(outcome, Instant::now()).iter()).for_each(|line| say(line));
    }

    fn lines(&mut self, outcome: &Outcome, now: Instant) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, progress) in &outcome.clusters {
            let since = self.delivering_since.remove(name).unwrap_or(now);
            let is_worth_telling = match progress.phase {
                Phase::Delivering => {
                    self.delivering_since.insert(name.clone(), since);
                    now.duration_since(since) >= SLOW
                }
                phase => matches!(phase, Phase::Replacing | Phase::Proving | Phase::Soaking),
            };
            let state = (progress.phase, progress.reason.clone());
            if is_worth_telling && self.said.insert(name.clone(), state.clone()) != Some(state) {
                let phase = name_of(progress.phase);
                lines.push(format!("{name}: {phase}: {}", progress.reason));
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
    let unmanaged = report.waves.iter().filter(|wave| wave.needs_skip);
    advice.extend(unmanaged.map(|wave| {
        format!(
            "to go on with no proof from wave {0}: `--skip {0}`",
            wave.name
        )
    }));
    advice.extend(
        report
            .paused
            .iter()
            .map(|_| "to end the pause: `--resume`".into()),
    );
    let stuck = report
        .clusters()
        .filter(|it| it.is_due && matches!(it.state, Phase::NeedsOperator | Phase::Unreachable));
    advice.extend(stuck.take(3).map(|cluster| {
        format!(
            "to go on without the proof of {0}: `--skip {0}`",
            cluster.name
        )
    }));
    if !report.halts.is_empty() {
        advice.push("push a fix; or to try the revision again, `--retry`".into());
    }
    let failures = report
        .halts
        .iter()
        .filter(|halt| halt.failed && !halt.rolls_back);
    let names = failures.filter_map(|halt| halt.cluster.as_ref()).take(3);
    advice.extend(names.map(|name| {
        format!("if the change did not cause the error in {name}: `--retry --skip {name}`")
    }));
    advice
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delivery_is_told_of_once_and_only_if_it_lasts() {
        let (mut outcome, mut log) = (Outcome::default(), ProgressLog::default());
        let progress = outcome.clusters.entry("dev".into()).or_default();
        (progress.phase, progress.reason) = (Phase::Delivering, "it is retiring".into());
        let start = Instant::now();
        let told = [0, 1, 2].map(|turn| log.lines(&outcome, start + SLOW * turn));
        assert_eq!(told, [&[][..], &["dev: delivering: it is retiring"], &[]]);
    }
}
