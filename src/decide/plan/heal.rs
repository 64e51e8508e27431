//! Which config drift is reverted without being asked.

use std::time::Duration;

use serde_json::Value;

use super::{Context, Forecast, Hold, HoldKind, Standing, last_revision};
use crate::model::humanize::list;
use crate::model::karpenter::{Budgets, PoolSpec, Reason, parse_duration};
use crate::model::snapshot::Revision;
use crate::repo::fleet::Heal;

/// `None` if there is no drift, or `heal` reverts all of it.
pub fn overwrite_hold(context: Context<'_>, standing: &Standing) -> Option<Hold> {
    let drifted: Vec<_> = standing
        .fields
        .iter()
        .filter(|field| field.drifted)
        .collect();
    let were = match drifted.len() {
        0 => return None,
        1 => "was",
        _ => "were",
    };
    let revision = standing.live.as_deref().and_then(last_revision);
    let how = match revision.filter(|it| context.desired.ancestry.outside.contains(*it)) {
        Some(id) => format!(
            "by a `sync` of {}, which is not on the branch or went back on it",
            Revision::shorten(id)
        ),
        None => "in the cluster".into(),
    };
    let paths = list(drifted.iter().map(|field| &field.path), 2);
    let edits = format!("{paths} {were} changed {how}");
    let reason = match context.desired.fleet.drift.heal {
        Heal::Never => edits,
        Heal::Safe => format!(
            "{edits}, and reverting {}",
            risk_of_reverting(context, standing)?
        ),
        Heal::Always => return None,
    };
    Some(HoldKind::Overwrite.because(reason))
}

/// Judges the revert alone. What a commit adds to the same write was asked for.
fn risk_of_reverting(context: Context<'_>, standing: &Standing) -> Option<&'static str> {
    let reverted = standing.spec_applied.as_ref().or(standing.spec_after())?;
    let forecast = Forecast::of_spec(context.observed, &standing.id, reverted, context.catalog());
    if !forecast.is_ok_and(|forecast| forecast.disrupted() == 0) {
        return Some("would replace or remove nodes");
    }
    let live = &standing
        .live
        .as_ref()
        .filter(|_| standing.id.is_pool())?
        .spec;
    let nodes = context
        .observed
        .claims_of(&standing.id.name)
        .map_or(0, Iterator::count);
    let (before, after) = (PoolSpec(live), PoolSpec(reverted));
    let risks = [
        (
            after.replicas() < before.replicas(),
            "would lower `replicas`",
        ),
        (lowers_a_limit(before, after), "would lower a limit"),
        (
            loosens_a_budget(before, after, nodes),
            "would loosen a budget",
        ),
        (
            consolidates_more(live, reverted),
            "would let Karpenter consolidate more nodes",
        ),
    ];
    risks
        .into_iter()
        .find(|(applies, _)| *applies)
        .map(|(_, risk)| risk)
}

fn lowers_a_limit(before: PoolSpec<'_>, after: PoolSpec<'_>) -> bool {
    let before = before.limits();
    after
        .limits()
        .iter()
        .any(|(resource, limit)| before.get(resource).is_none_or(|old| limit < old))
}

/// At the pool's present size, or at a size that it may grow to.
fn loosens_a_budget(before: PoolSpec<'_>, after: PoolSpec<'_>, nodes: usize) -> bool {
    Reason::ALL.into_iter().any(|reason| {
        let (before, after) = (Budgets::of(before, reason), Budgets::of(after, reason));
        [nodes.max(1), 1000]
            .into_iter()
            .any(|total| after.ever_exceeds(&before, total))
    })
}

fn consolidates_more(before: &Value, after: &Value) -> bool {
    let wait = |spec: &Value| {
        let text = spec["disruption"]["consolidateAfter"].as_str();
        text.and_then(parse_duration).unwrap_or(Duration::MAX)
    };
    let policy = |spec: &Value| spec["disruption"]["consolidationPolicy"].clone();
    let bolder = policy(after) != policy(before) && policy(after) != "WhenEmpty";
    wait(after) < wait(before) || (bolder && wait(after) < Duration::MAX)
}
