//! Taking a zone out of a cluster's pools, and what that cannot do by itself.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::Edits;
use crate::decide::plan::Desired;
use crate::model::audit::Act;
use crate::model::cluster::Observed;
use crate::model::humanize::amount;
use crate::model::intervention::{AvoidedZone, Edit, Interventions, Narrowing, Zones, zones_of};
use crate::model::karpenter::{Claim, LiveObject, PoolSpec, Quantity, Requirements, label};
use crate::model::workload::{Term, Variant, WorkloadId};

/// What an operator must know of one cluster before a zone is avoided there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ZoneImpact {
    /// As this cluster calls it.
    pub name: String,
    pub id: Option<String>,
    /// Each pool that goes on launching there, and why.
    pub left_alone: BTreeMap<String, String>,
    /// The workloads with a volume that only nodes in the zone can mount.
    pub tied_workloads: BTreeSet<WorkloadId>,
    /// Each pool whose limits cannot take the replacements of its dead nodes, and which limit.
    pub no_room: BTreeMap<String, String>,
    /// The claims in the zone whose nodes are not Ready.
    pub dead_claims: Vec<String>,
}

/// Every pool gets the mark, so that one which comes to have the zone, or a second one, is narrowed
/// then. None does if the cluster has no such zone.
pub fn avoid(name: &str, ours: &[&LiveObject], observed: &Observed, act: &Act) -> Edits {
    let Some((zone, id)) = resolve(name, observed) else {
        return Edits::new();
    };
    let edit = |pool: &&LiveObject| {
        let avoided = AvoidedZone {
            zone: zone.clone(),
            id: id.clone(),
            act: act.clone(),
            among: zones_of(PoolSpec(&pool.spec), observed),
        };
        (pool.id(), Edit::Avoid(avoided))
    };
    ours.iter()
        .filter(|live| live.id().is_pool())
        .map(edit)
        .collect()
}

fn resolve(name: &str, observed: &Observed) -> Option<(String, Option<String>)> {
    let mut zones = ZoneImpact::known_zones(observed).into_iter();
    zones.find(|(zone, id)| zone == name || id.as_deref() == Some(name))
}

fn zone_of(claim: &Claim) -> Option<&str> {
    label::value(&claim.metadata.labels, label::ZONE)
}

impl ZoneImpact {
    /// Those that pools name, nodes run in, or classes have a subnet in.
    pub fn known_zones(observed: &Observed) -> Zones {
        let mut zones = Zones::new();
        for pool in observed.pools() {
            let requirements = Requirements::of_pool(PoolSpec(&pool.spec));
            let entries = requirements
                .get(label::ZONE)
                .into_iter()
                .flat_map(|it| it.entries());
            zones.extend(
                entries
                    .flat_map(|it| &it.values)
                    .map(|zone| (zone.clone(), None)),
            );
        }
        for claim in observed.claims.iter().flat_map(BTreeMap::values) {
            let id = claim.metadata.labels.get(label::ZONE_ID).map(String::from);
            zones.extend(zone_of(claim).map(|zone| (zone.to_owned(), id)));
        }
        zones.extend(
            observed
                .pools()
                .flat_map(|pool| zones_of(PoolSpec(&pool.spec), observed)),
        );
        zones
    }

    /// `None` if the cluster has no such zone.
    pub fn of(name: &str, desired: &Desired, observed: &Observed, act: &Act) -> Option<Self> {
        let (zone, id) = resolve(name, observed)?;
        let is_dead = |claim: &&Claim| {
            zone_of(claim) == Some(&zone) && observed.is_dead(claim) && !claim.is_deleting()
        };
        let mut impact = Self::default();
        for pool in observed.pools() {
            let (name, claims) = (&pool.metadata.name, observed.claims_of(&pool.metadata.name));
            let claims = Vec::from_iter(claims.into_iter().flatten());
            let dead = Vec::from_iter(claims.iter().copied().filter(is_dead));
            impact
                .dead_claims
                .extend(dead.iter().map(|it| it.name().into()));
            impact
                .no_room
                .extend(no_room(pool, &claims, &dead).map(|why| (name.clone(), why)));

            let mut others = Interventions::on(pool);
            let beneath = others.beneath(pool);
            others.avoided_zones.retain(|it| it.zone != zone);
            let avoided = AvoidedZone {
                zone: zone.clone(),
                id: id.clone(),
                act: act.clone(),
                among: zones_of(PoolSpec(&pool.spec), observed),
            };
            let why = match avoided.narrowing(&others.amend(beneath).into()) {
                Narrowing::NotThere => continue,
                _ if !desired.rendered.objects.contains_key(&pool.id()) => {
                    "it is not ours, or is being retired"
                }
                Narrowing::TooFewLeft => {
                    "it would have no zone left, or fewer than its `minValues`"
                }
                Narrowing::Narrows => continue,
            };
            impact.left_alone.insert(name.clone(), why.into());
        }
        let is_only_there = |term: &Term| {
            term.iter()
                .any(|it| match (label::canonical(&it.key), &it.values[..]) {
                    (label::ZONE, [only]) => *only == zone && it.allows(Some(only)),
                    (label::ZONE_ID, [only]) => Some(only) == id.as_ref() && it.allows(Some(only)),
                    _ => false,
                })
        };
        let is_tied = |variant: &Variant| variant.volumes.iter().all(is_only_there);
        let workloads = observed
            .known_workloads()
            .into_iter()
            .flat_map(|it| &it.all);
        let tied = workloads.filter(|it| it.variants.iter().any(is_tied));
        impact.tied_workloads = tied.map(|it| it.id.clone()).collect();
        Some(Self {
            name: zone,
            id,
            ..impact
        })
    }
}

/// A dead node keeps its share of the limits until its claim is deleted.
fn no_room(pool: &LiveObject, claims: &[&Claim], dead: &[&Claim]) -> Option<String> {
    PoolSpec(&pool.spec).limits().into_iter().find_map(|(resource, limit)| {
        let used = pool.used(&resource, claims);
        let lost: Quantity = dead.iter().map(|it| it.capacity(&resource)).sum();
        (lost > Quantity::ZERO && used + lost > limit).then(|| {
            let [used, limit, lost] = [used, limit, lost].map(|it| amount(&resource, it));
            format!("`limits.{resource}` is {limit}, with {used} in use, and replacing its dead nodes takes {lost} more")
        })
    })
}
