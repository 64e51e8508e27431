//! What `sync` says while it follows the waves, and when they stop.

use std::collections::BTreeMap;

use super::output;
use crate::report::RolloutReport;
use crate::rollout::{Outcome, Phase};
use crate::words::name_of;

/// Tells each cluster's progress once, but not that it is queued: most are.
pub fn narrate(outcome: &Outcome, said: &mut BTreeMap<String, (Phase, String)>) {
    let tell = |cluster: Option<&String>, text: &str| {
        let text = cluster.map_or(text.into(), |cluster| format!("{cluster}: {text}"));
        output::note(&text.replace(char::is_control, " "));
    };
    for happening in &outcome.happenings {
        tell(happening.cluster.as_ref(), &happening.message);
    }
    for (name, standing) in &outcome.standings {
        let now = (standing.phase, standing.reason.clone());
        let is_news = said.insert(name.clone(), now.clone()) != Some(now);
        if is_news
            && matches!(
                standing.phase,
                Phase::Replacing | Phase::Proving | Phase::Soaking
            )
        {
            tell(
                Some(name),
                &format!("{}: {}", name_of(standing.phase), standing.reason),
            );
        }
    }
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
        .any(|halt| halt.rolls_back || halt.evidence.is_empty())
    {
        advice
            .push("push a fix; or to try a revision that was rolled back again, `--retry`".into());
    }
    advice
}
