//! Which interventions outlast a write from Git.

use jiff::SignedDuration;
use serde_json::{Map, Value};

use super::Desired;
use super::marks::Marks;
use crate::model::cluster::Observed;
use crate::model::intervention::{Interventions, KeptLimits};
use crate::model::karpenter::{LiveObject, PoolSpec, Quantity};
use crate::repo::render::Manifest;

/// An expedite that has landed is forgotten under a commit this much later, which no soak outlasts.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(60 * 24);

type Spec = Map<String, Value>;

/// Stages end when Git has the object as it wants it, and a breaker when Git turns it off. Only an
/// operator ends a freeze or a zone's avoidance, and only the rollout the freeze of a halt.
///
/// `specs` are the one that we last applied, and Git's.
pub fn of(
    desired: &Desired,
    marks: &Marks,
    present: &Interventions,
    specs: Option<[&Spec; 2]>,
) -> Interventions {
    if *marks == Marks::None {
        return Interventions::default();
    }
    let mut lasting = present.clone();
    lasting.stages = None;
    lasting
        .churn_breaker
        .take_if(|_| !desired.fleet.health.churn_breaker);
    lasting.kept_limits = kept_limits(desired, present, specs);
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
    lasting
}

/// A new pool avoids the zones that the others do. One of the same class knows its zones best.
pub fn of_new(desired: &Desired, manifest: &Manifest, observed: &Observed) -> Interventions {
    let mut lasting = Interventions::default();
    if manifest.id.is_pool() {
        let class = PoolSpec(&manifest.spec()).class();
        let is_ours = |pool: &&LiveObject| Marks::on(pool, desired) == Marks::Ours;
        let others = observed.pools().filter(is_ours).map(|pool| {
            (
                PoolSpec(&pool.spec).class() == class,
                Interventions::on(pool).avoided_zones,
            )
        });
        let best = others.max_by_key(|(is_same_class, zones)| (zones.len(), *is_same_class));
        lasting.avoided_zones = best.unwrap_or_default().1;
    }
    lasting
}

/// A pool that has grown into a higher limit could launch nothing under the old one, not even the
/// replacements that the rollback needs.
fn kept_limits(
    desired: &Desired,
    present: &Interventions,
    specs: Option<[&Spec; 2]>,
) -> Option<KeptLimits> {
    let earlier = present.kept_limits.as_ref();
    let Some([applied, target]) = specs.filter(|_| desired.keeps_limits) else {
        return earlier
            .filter(|it| it.revision == desired.revision.id)
            .cloned();
    };
    let had = |resource: &String| {
        let kept = earlier.and_then(|it| it.limits.get(resource));
        let limit = kept.or_else(|| applied.get("limits")?.get(resource));
        limit.cloned().unwrap_or_default()
    };
    let limits = target
        .get("limits")?
        .as_object()?
        .iter()
        .filter_map(|(resource, limit)| {
            let had = had(resource);
            let is_lower = had.is_null() || Quantity::from_json(limit) < Quantity::from_json(&had);
            is_lower.then(|| (resource.clone(), had))
        });
    let limits = Some(Spec::from_iter(limits)).filter(|it| !it.is_empty())?;
    Some(KeptLimits {
        revision: desired.revision.id.clone(),
        limits,
    })
}
