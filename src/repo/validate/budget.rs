//! Budgets that cap nothing, and budgets that let nothing go.

use jiff::SignedDuration;

use super::{Code, Problem, Subject};
use crate::model::humanize::span;
use crate::model::karpenter::{
    Budgets, FieldPath, PoolSpec, Provider, Quantity, Reason, Schedule, WEEK,
};

pub fn check(pool: &Subject<'_>) -> Vec<Problem> {
    let spec = PoolSpec(pool.spec());
    let unreadable = unreadable_schedules(spec);
    if !unreadable.is_empty() {
        return unreadable;
    }
    let mut problems = uncapped(spec);
    problems.extend(blocked(spec).into_iter().chain(no_room(spec)));
    problems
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

fn when(time: SignedDuration) -> Option<String> {
    match time {
        _ if time.is_zero() => None,
        WEEK => Some("for all 168 hours of the week".into()),
        _ => Some(format!("for {} of the week", span(time))),
    }
}

/// Empty nodes have no pods to disturb, so `Empty` needs no cap.
fn uncapped(spec: PoolSpec<'_>) -> Vec<Problem> {
    let time = |reason| when(Budgets::of(spec, reason).uncapped_per_week());
    let drift = time(Reason::Drifted);
    let consolidation = time(Reason::Underutilized).filter(|_| consolidates_busy_nodes(spec));
    let at_same_times = drift == consolidation;
    let drift = drift.map(|when| {
        let also = if at_same_times { "; nor does any cover `Underutilized`" } else { "" };
        let message = format!(
            "no budget covers `Drifted` {when}, so one change can replace every node at once{also}"
        );
        let help = "add a budget with no schedule, such as `{nodes: \"10%\"}`: the default fills in only a missing list";
        Code::UncappedBudget.at(path(), message).with_help(help)
    });
    let consolidation = consolidation.filter(|_| !at_same_times).map(|when| {
        let message = format!(
            "no budget covers `Underutilized` {when}, so consolidation then has no limit"
        );
        let mut budgets = spec.budgets().unwrap_or_default().iter();
        let help = if budgets.any(|budget| budget["schedule"].is_string()) {
            "a scheduled budget only restricts, and only while it is active: add a zero budget (`nodes: \"0\"`) for the other hours, or a cap with no schedule"
        } else {
            "add a budget with `reasons: [Underutilized]`, or with no reasons"
        };
        Code::UncappedBudget.at(path(), message).with_help(help)
    });
    drift.into_iter().chain(consolidation).collect()
}

fn consolidates_busy_nodes(spec: PoolSpec<'_>) -> bool {
    let disruption = &spec.0["disruption"];
    spec.replicas().is_none()
        && disruption["consolidationPolicy"] != "WhenEmpty"
        && disruption["consolidateAfter"] != "Never"
}

fn blocked(spec: PoolSpec<'_>) -> Option<Problem> {
    if !Budgets::of(spec, Reason::Drifted).always_zero() {
        return None;
    }
    let mut message = String::from(
        "the budget for `Drifted` is 0 at all times, so no change ever reaches a running node",
    );
    let mut help = String::from(
        "give the zero budget a `schedule`, or limit it with `reasons: [Empty, Underutilized]`",
    );
    let provider = Provider::of_pool(spec);
    let lifetime = match spec.0["template"]["spec"]["expireAfter"].as_str() {
        Some("Never") => None,
        Some(written) => Some(written.to_owned()),
        None => Some(format!("{} by default", provider.default_expire_after)),
    };
    if let Some(lifetime) = lifetime {
        message += &format!(
            ". Nodes are still deleted after `expireAfter` ({lifetime}), whatever the budget"
        );
        help += ". ";
        help += (provider.lifetime_limit)
            .unwrap_or("To keep the nodes, set `expireAfter: Never`, which only new nodes get");
    }
    Some(Code::BlockedBudget.at(path(), message).with_help(help))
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
