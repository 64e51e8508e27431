//! Sets and lifts the zero budgets of a freeze. Pausing us does not pause Karpenter.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Desired, InterventionWrite, Plan, request};
use crate::model::cluster::Observed;
use crate::model::intervention::{Freeze, Interventions, describe_halt};
use crate::model::karpenter::LiveObject;

/// The writes that give each of our pools an operator's freeze, or none.
pub fn steps(
    desired: &Desired,
    plan: &Plan,
    observed: &Observed,
    freeze: Option<&Freeze>,
    now: Timestamp,
) -> Vec<InterventionWrite> {
    each_pool(desired, plan, observed, now, |_, interventions| {
        interventions.freeze = freeze.cloned();
        freeze.map_or("it is no longer frozen".into(), Freeze::describe)
    })
}

/// The writes that freeze these pools for a halted rollout, and no others.
pub fn halt(
    desired: &Desired,
    plan: &Plan,
    observed: &Observed,
    pools: &BTreeSet<String>,
    now: Timestamp,
) -> Vec<InterventionWrite> {
    each_pool(desired, plan, observed, now, |pool, interventions| {
        let since = interventions.halt.unwrap_or(now);
        interventions.halt = pools.contains(&pool.metadata.name).then_some(since);
        (interventions.halt).map_or("the halt no longer freezes it".into(), describe_halt)
    })
}

/// `change` says what it did.
fn each_pool(
    desired: &Desired,
    plan: &Plan,
    observed: &Observed,
    now: Timestamp,
    change: impl Fn(&LiveObject, &mut Interventions) -> String,
) -> Vec<InterventionWrite> {
    let step = |pool: &LiveObject| {
        let (id, before) = (pool.id(), Interventions::on(pool));
        let mut after = before.clone();
        let what = change(pool, &mut after);
        let live = (after != before).then(|| plan.open_to_intervention(desired, &id, now))??;
        Some(InterventionWrite {
            api: observed.kinds.get(&id.kind)?.api.clone(),
            id,
            what,
            request: request::intervene(live, after),
        })
    };
    observed.pools().filter_map(step).collect()
}
