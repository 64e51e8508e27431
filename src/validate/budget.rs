//! Budgets that cap nothing, and budgets that let nothing go.

use super::Subject;
use super::{Code, Problem};
use crate::karpenter::{Budgets, FieldPath, PoolSpec, Quantity, Reason, Schedule, WEEK};
use crate::words::span;

pub fn check(pool: &Subject<'_>) -> Vec<Problem> {
    let spec = PoolSpec(&pool.spec);
    let unreadable = unreadable_schedules(spec);
    if !unreadable.is_empty() {
        return unreadable;
    }
    let budgets = Budgets::of(spec, Reason::Drifted);
    let problems = [uncapped(&budgets), blocked(&budgets), no_room(spec)];
    problems.into_iter().flatten().collect()
}

fn path() -> FieldPath {
    FieldPath::of(&["spec", "disruption", "budgets"])
}

fn unreadable_schedules(spec: PoolSpec<'_>) -> Vec<Problem> {
    let budgets = spec.budgets().unwrap_or_default().iter().enumerate();
    let problems = budgets.filter_map(|(index, budget)| {
        let schedule = budget["schedule"].as_str()?;
        let error = schedule.parse::<Schedule>().err()?;
        let message = format!(
            "Karpenter cannot parse the schedule `{schedule}`, and would stop all disruption \
             while the pool reads Ready: {error}"
        );
        Some(Code::InvalidPool.at(path().index(index).key("schedule"), message))
    });
    problems.collect()
}

fn uncapped(budgets: &Budgets) -> Option<Problem> {
    let when = match budgets.uncapped_per_week() {
        time if time.is_zero() => return None,
        WEEK => "for all 168 hours of the week".into(),
        time => format!("for {} of the week", span(time)),
    };
    let message =
        format!("no budget covers `Drifted` {when}, so one change can replace every node at once");
    let help = "add a budget with no schedule, such as `{nodes: \"10%\"}`: the default fills in only a missing list";
    Some(Code::UncappedBudget.at(path(), message).with_help(help))
}

fn blocked(budgets: &Budgets) -> Option<Problem> {
    let message =
        "the budget for `Drifted` is 0 at all times, so no change ever reaches a running node";
    let help =
        "give the zero budget a `schedule`, or limit it with `reasons: [Empty, Underutilized]`";
    (budgets.always_zero()).then(|| Code::BlockedBudget.at(path(), message).with_help(help))
}

/// Karpenter launches a static node's replacement before it removes the node.
fn no_room(spec: PoolSpec<'_>) -> Option<Problem> {
    let replicas = spec.replicas().filter(|replicas| *replicas > 0)?;
    spec.limits()
        .get("nodes")
        .filter(|limit| **limit <= Quantity::units(replicas))?;
    let message = format!(
        "`limits.nodes` leaves no room above the {replicas} replicas, so no drifted node is ever replaced"
    );
    let problem = Code::BlockedBudget.at(FieldPath::of(&["spec", "limits", "nodes"]), message);
    Some(problem.with_help(format!(
        "raise it to at least {}",
        replicas.saturating_add(1)
    )))
}
