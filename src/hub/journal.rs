//! Logs what happens to a cluster: once, when it happens. Values stay out of the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::ClusterView;
use crate::karpenter::Claim;
use crate::plan::{Change, State};
use crate::render::Desired;
use crate::report::Progress;
use crate::words::{list, name_of};

pub fn written(desired: &Desired, changes: &[Change]) {
    for change in changes {
        tracing::info!(
            object = %change.id,
            action = %name_of(change.action),
            fields = list(change.fields.iter().map(|field| &field.path), 5),
            revision = %desired.revision.short(),
            "written"
        );
    }
}

pub fn removed(claims: &[Arc<Claim>]) {
    for claim in claims {
        let (name, launched) = (&claim.metadata.name, claim.is_launched());
        tracing::debug!(claim = name, pool = claim.pool(), launched, "claim removed");
    }
}

pub fn changes(before: &ClusterView, after: &ClusterView) {
    let (earlier, present) = (problems(before), problems(after));
    for problem in present.difference(&earlier) {
        tracing::warn!("{}", problem.replace(char::is_control, " "));
    }
    let states = |view: &ClusterView| (view.drift.state, view.status.health);
    if states(before) != states(after) {
        let (sync, health) = states(after);
        tracing::info!(sync = %name_of(sync), health = %name_of(health), "state changed");
    }
}

fn problems(view: &ClusterView) -> BTreeSet<String> {
    let mut problems = BTreeSet::new();
    problems.extend(
        [&view.drift.error, &view.status.error]
            .into_iter()
            .flatten()
            .cloned(),
    );
    for object in view
        .drift
        .faults()
        .filter(|object| object.state == State::Drifted)
    {
        for field in object.fields.iter().filter(|field| field.drifted) {
            let by = field
                .writer()
                .map(|writer| format!(", by {writer}"))
                .unwrap_or_default();
            problems.insert(format!(
                "config drift in {}/{}: {}{by}",
                object.kind, object.name, field.path
            ));
        }
    }
    for change in view
        .plan
        .changes
        .iter()
        .filter(|change| change.state >= Progress::Waiting)
    {
        problems.insert(format!(
            "{} is {}: {}",
            change.id(),
            change.describe_state(),
            change.reason()
        ));
    }
    for finding in &view.plan.findings {
        problems.insert(format!(
            "{} at {}: {}",
            name_of(finding.code),
            finding.place(),
            finding.message
        ));
    }
    for finding in &view.status.findings {
        problems.insert(format!("{} on {}", name_of(finding.code), finding.object));
    }
    problems
}
