//! Which interventions outlast a write from Git.

use jiff::SignedDuration;
use serde_json::{Map, Value};

use super::Desired;
use super::marks::Marks;
use crate::model::cluster::Observed;
use crate::model::intervention::{Interventions, KeptLimits, zones_of};
use crate::model::karpenter::{LiveObject, PoolSpec, Quantity};
use crate::repo::render::Manifest;

/// An expedite that has landed is forgotten under a commit this much later, which no soak outlasts.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(60 * 24);

type Spec = Map<String, Value>;

/// Stages end when Git has the object as it wants it, and a breaker when Git turns it off. Only an
/// operator ends a freeze or a zone's avoidance, and only the rollout the freeze of a halt.
///
/// `applied` is the spec that we last applied, and `target` is Git's.
pub fn of(
    (desired, observed): (&Desired, &Observed),
    marks: &Marks,
    present: &Interventions,
    applied: Option<&Spec>,
    target: &Spec,
) -> Interventions {
    if *marks == Marks::None {
        return Interventions::default();
    }
    let mut lasting = present.clone();
    lasting.stages = None;
    lasting
        .churn_breaker
        .take_if(|_| !desired.fleet.health.churn_breaker);
    lasting.expedites.retain_mut(|it| {
        it.has_landed = *desired
            .ancestry
            .has
            .get(&it.commit)
            .unwrap_or(&it.has_landed);
        let age = desired
            .revision
            .time
            .map(|time| time.duration_since(it.act.at));
        !it.has_landed || age < Some(KEPT_FOR)
    });
    let kept = lasting.kept_limits.take();
    lasting.kept_limits = match applied.filter(|_| desired.keeps_limits) {
        Some(applied) => {
            let (before, after) = (
                present.amend(applied.clone()),
                lasting.amend(target.clone()),
            );
            lowered_limits(&before, &after).map(|limits| KeptLimits {
                revision: desired.revision.id.clone(),
                limits,
            })
        }
        None => kept.filter(|it| it.revision == desired.revision.id),
    };
    // A class that resolves no subnet for a moment must not bring the zone back.
    for zone in &mut lasting.avoided_zones {
        let among = zones_of(PoolSpec(&target.clone().into()), observed);
        if !among.is_empty() {
            zone.among = among;
        }
    }
    lasting
}

/// A new pool avoids the zones that the others do.
pub fn of_new(desired: &Desired, manifest: &Manifest, observed: &Observed) -> Interventions {
    let mut lasting = Interventions::default();
    if manifest.id.is_pool() {
        let is_ours = |pool: &&LiveObject| Marks::on(pool, desired) == Marks::Ours;
        let others = observed.pools().filter(is_ours);
        let zones = others.map(|pool| Interventions::on(pool).avoided_zones);
        lasting.avoided_zones = zones.max_by_key(Vec::len).unwrap_or_default();
        for zone in &mut lasting.avoided_zones {
            zone.among = zones_of(PoolSpec(&manifest.spec()), observed);
        }
    }
    lasting
}

/// With their values from before. A pool that has grown into a higher limit could launch nothing
/// under the old one, not even the replacements that the rollback needs.
fn lowered_limits(before: &Spec, after: &Spec) -> Option<Spec> {
    let lowered = |(resource, limit): (&String, &Value)| {
        let had = before
            .get("limits")
            .map_or(&Value::Null, |it| &it[resource]);
        let is_lower = had.is_null() || Quantity::from_json(limit) < Quantity::from_json(had);
        is_lower.then(|| (resource.clone(), had.clone()))
    };
    let limits = after.get("limits")?.as_object()?.iter().filter_map(lowered);
    Some(Spec::from_iter(limits)).filter(|it| !it.is_empty())
}
