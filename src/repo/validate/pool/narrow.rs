//! `narrow-static-pool`: Karpenter retries a static pool's failed launches with no backoff.

use super::{Pool, requirements_path};
use crate::model::humanize;
use crate::model::karpenter::{fact, label};
use crate::repo::validate::{Code, Problem};

pub(super) fn check(pool: &Pool) -> Vec<Problem> {
    let listed = |key| pool.nodes.requirements.get(key)?.listed();
    // A reservation is capacity that cannot sell out, and is for one type by nature.
    let reserved = listed(label::CAPACITY_TYPE).is_some_and(|types| types.contains("reserved"));
    if pool.spec.replicas().is_none() || reserved {
        return Vec::new();
    }
    let zones = listed(label::ZONE).or_else(|| listed(label::ZONE_ID));
    let zone = zones
        .filter(|zones| zones.len() == 1)
        .and_then(|zones| zones.first().copied());
    let most_that_is_narrow = if zone.is_some() { 2 } else { 1 };
    let Some(types) = types(pool).filter(|types| (1..=most_that_is_narrow).contains(&types.len()))
    else {
        return Vec::new();
    };
    let place = zone.map(|zone| format!(" in {zone}")).unwrap_or_default();
    let message = format!(
        "this static pool can launch only {}{place}: in a shortage Karpenter creates and deletes \
         NodeClaims without end, which stalls the cluster's other pools",
        humanize::list(types, 2)
    );
    let path = pool.written.get(label::INSTANCE_TYPE);
    let path = path.map_or_else(requirements_path, |_| pool.path_of(label::INSTANCE_TYPE));
    let help = "allow more instance types and zones, or reserve the capacity";
    vec![Code::NarrowStaticPool.at(path, message).with_help(help)]
}

/// The names of all the types that the pool can launch, where they can be told.
fn types(pool: &Pool) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for instance in pool.nodes.instances()? {
        if let Some(name) = instance.fact(fact::NAME).flatten() {
            names.push(name.into());
        } else {
            let family = instance.fact(fact::FAMILY).flatten()?;
            let sizes = pool.nodes.listed(fact::SIZE)?;
            names.extend(sizes.iter().map(|size| format!("{family}.{size}")));
        }
    }
    Some(names)
}
