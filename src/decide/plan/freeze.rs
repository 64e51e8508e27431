//! Sets and lifts a zero budget for `Drifted`. Pausing us does not pause Karpenter.

use jiff::Timestamp;

use super::{Desired, InterventionWrite, Plan, request};
use crate::model::cluster::Observed;
use crate::model::intervention::{Freeze, Interventions};

/// The writes that give each of our pools this freeze, or none.
pub fn steps(
    desired: &Desired,
    plan: &Plan,
    observed: &Observed,
    freeze: Option<&Freeze>,
    now: Timestamp,
) -> Vec<InterventionWrite> {
    let step = |id: crate::model::karpenter::ObjectId| {
        let live = plan.open_to_intervention(desired, &id, now)?;
        let mut interventions = Interventions::on(live);
        if interventions.freeze.as_ref() == freeze {
            return None;
        }
        interventions.freeze = freeze.cloned();
        Some(InterventionWrite {
            api: observed.kinds.get(&id.kind)?.api.clone(),
            id,
            what: freeze.map_or("it is no longer frozen".into(), Freeze::describe),
            request: request::intervene(live, interventions),
        })
    };
    observed
        .pools()
        .filter_map(|pool| step(pool.id()))
        .collect()
}
