//! The hold on replacing nodes that no budget paces.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Change, Context, Fate, Hold, HoldKind, Survey};
use crate::model::humanize::span;
use crate::model::intervention::Interventions;
use crate::model::karpenter::{Budgets, GroupKind, LiveObject, PoolSpec, Reason, WEEK};

/// The spec that a pool has once these changes are made.
pub fn spec_once_done<'a>(
    survey: &'a Survey,
    changes: &[Change],
    pool: &'a LiveObject,
) -> &'a Value {
    let id = pool.id();
    let lands = changes
        .iter()
        .any(|change| change.id == id && change.next.is_intended());
    let after = survey
        .objects
        .get(&id)
        .and_then(|standing| standing.spec_after());
    after.filter(|_| lands).unwrap_or(&pool.spec)
}

/// Holds each change that replaces nodes, or may, in a pool whose budget is at times unlimited.
pub fn hold_all(context: Context<'_>, survey: &Survey, changes: &mut [Change]) {
    // Pools go first, since a pool that is held keeps its old budgets for its class's change.
    for index in (0..changes.len()).rev() {
        let change = &changes[index];
        if context.allows(&change.id, HoldKind::Uncapped) {
            continue;
        }
        let own = survey
            .objects
            .get(&change.id)
            .filter(|_| change.id.is_pool());
        let own = own.and_then(|standing| standing.spec_after());
        let mut drifting = pools_at_risk(context, change);
        drifting.extend(own.and_then(|own| unleashed(context, change, own)));
        let consolidating = change.forecast.iter().flat_map(|it| &it.consolidation);
        let consolidating = consolidating.filter_map(|(name, it)| {
            Some((
                context.observed.get(&GroupKind::pool().named(name))?,
                it.reason,
            ))
        });
        let mut pools =
            (drifting.into_iter().map(|pool| (pool, Reason::Drifted))).chain(consolidating);
        let hold = pools.find_map(|(pool, reason)| {
            let own = own.filter(|_| pool.id() == change.id);
            hold(
                pool,
                own.unwrap_or_else(|| spec_once_done(survey, changes, pool)),
                reason,
            )
        });
        drop(pools);
        if let Some(hold) = hold {
            changes[index].next.add_hold(hold);
        }
    }
}

/// `None` if some budget always covers the reason.
fn hold(pool: &LiveObject, spec: &Value, reason: Reason) -> Option<Hold> {
    // A freeze will end, and the nodes would all go then.
    let spec = Interventions::on(pool).thawed(spec.as_object().cloned().unwrap_or_default());
    let when = match Budgets::of(PoolSpec(&spec.into()), reason).uncapped_per_week() {
        time if time.is_zero() => return None,
        WEEK => "at any time".into(),
        time => format!("for {} of the week", span(time)),
    };
    let reason = format!(
        "no budget of {} covers `{reason:?}` {when}, so its nodes could all go at once",
        pool.id()
    );
    Some(HoldKind::Uncapped.because(reason))
}

/// The pool, if the change loosens the budget on nodes that are drifted already.
fn unleashed<'a>(context: Context<'a>, change: &Change, after: &Value) -> Option<&'a LiveObject> {
    let pool = context.observed.get(&change.id)?;
    change
        .forecast
        .as_ref()
        .ok()?
        .names(Fate::AlreadyDrifted)
        .next()?;
    let [before, after] =
        [&pool.spec, after].map(|spec| Budgets::of(PoolSpec(spec), Reason::Drifted));
    after.ever_exceeds(&before, 1000).then_some(pool)
}

fn pools_at_risk<'a>(context: Context<'a>, change: &Change) -> Vec<&'a LiveObject> {
    let observed = context.observed;
    match (&change.forecast, &observed.claims) {
        (Ok(forecast), Ok(claims)) => {
            let claims = forecast.drifting().filter_map(|name| claims.get(name));
            let names: BTreeSet<_> = claims.filter_map(|claim| claim.pool()).collect();
            names
                .into_iter()
                .filter_map(|name| observed.get(&GroupKind::pool().named(name)))
                .collect()
        }
        (Ok(_), Err(_)) => Vec::new(),
        // What cannot be counted may be replaced.
        (Err(_), _) if change.id.is_pool() => observed.get(&change.id).into_iter().collect(),
        (Err(_), _) => observed
            .pools_using(&change.id)
            .into_iter()
            .flatten()
            .collect(),
    }
}
