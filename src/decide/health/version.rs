//! Which Karpenter a cluster runs. None of its own objects says.

use std::ops::RangeInclusive;

use super::index::known;
use crate::model::cluster::Observed;
use crate::model::karpenter::{GroupKind, Provider, Schema};

/// Minor releases of 1.x.
type Releases = RangeInclusive<u32>;
const LATEST: u32 = u32::MAX;

/// Exact where its Deployment can be read. Otherwise the releases that its CRD and hashes allow.
pub fn of(observed: &Observed) -> Option<String> {
    let controllers = known(&observed.health_signals.controllers);
    let running = controllers.max_by_key(|controller| controller.available_replicas);
    if let Some(version) = running.and_then(|controller| controller.version.clone()) {
        return Some(version);
    }
    if observed.is_old() {
        return Some("0.32 to 0.37".into());
    }
    let releases = match (by_hash(observed), by_crd(observed)) {
        (Some(hash), Some(crd)) => {
            let both = *hash.start().max(crd.start())..=*hash.end().min(crd.end());
            // The controller writes the hash, whereas CRDs can be left behind in an upgrade.
            if both.is_empty() { hash } else { both }
        }
        (hash, crd) => hash.or(crd)?,
    };
    Some(match releases.into_inner() {
        (first, LATEST) => format!("1.{first} or later"),
        (first, last) if first == last => format!("1.{first}"),
        (first, last) => format!("1.{first} to 1.{last}"),
    })
}

fn by_hash(observed: &Observed) -> Option<Releases> {
    observed.objects().find_map(|class| {
        let stamped = class.hash_stamp()?.version;
        let mut known = Provider::of_class_kind(&class.kind).hash_releases.iter();
        Some(known.find(|(version, _)| *version == stamped)?.1.clone())
    })
}

fn by_crd(observed: &Observed) -> Option<Releases> {
    let view = observed.kinds.get(&GroupKind::pool())?;
    let root = view.schema()?;
    let at = |path: &str| {
        path.split('.').try_fold(root, |schema: &Schema, name| {
            let schema = schema.items.as_deref().unwrap_or(schema);
            schema.properties.get(name)
        })
    };
    let offers = |path, choice: &str| {
        at(path).is_some_and(|field| field.constraints.choices.iter().any(|one| one == choice))
    };
    let arrivals = [
        (
            14,
            offers("spec.disruption.consolidationPolicy", "Balanced"),
        ),
        (9, offers("spec.template.spec.requirements.operator", "Gte")),
        (8, at("spec.replicas").is_some()),
        (4, at("status.nodeClassObservedGeneration").is_some()),
    ];
    let mut last = LATEST;
    for (release, has_arrived) in arrivals {
        if has_arrived {
            return Some(release..=last);
        }
        last = release - 1;
    }
    Some(0..=last)
}
