//! The zones in which a pool's class can launch.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::cluster::Observed;
use crate::model::karpenter::{Claim, Requirements, label};

pub struct Zones<'a> {
    /// Each name, with its id where the cloud has those.
    known: BTreeSet<(&'a str, Option<&'a str>)>,
    /// If not, they are only those in which nodes run.
    is_complete: bool,
    /// Its subnet terms are new, so the zones that the pool has now say nothing.
    is_changing: bool,
}

impl<'a> Zones<'a> {
    /// Only Karpenter can resolve subnet terms. So they are known where a live class has the same
    /// terms, or where each names a subnet that one has resolved.
    pub fn of(class: &Value, observed: &'a Observed, claims: &[&'a Claim]) -> Self {
        let terms = &class["subnetSelectorTerms"];
        let resolved = || {
            observed
                .objects()
                .filter(|live| !live.status.subnets.is_empty())
        };
        let by_id = |term: &Value| {
            let mut subnets = resolved().flat_map(|live| &live.status.subnets);
            subnets.find(|subnet| term["id"] == *subnet.id)
        };
        let subnets = match resolved().find(|live| live.spec["subnetSelectorTerms"] == *terms) {
            Some(live) => Some(Vec::from_iter(&live.status.subnets)),
            None => terms
                .as_array()
                .and_then(|terms| terms.iter().map(by_id).collect()),
        };
        let of_claim = |claim: &&'a Claim| {
            let labels = &claim.metadata.labels;
            Some((
                label::value(labels, label::ZONE)?,
                labels.get(label::ZONE_ID),
            ))
        };
        let is_changing = subnets.is_none() && terms.is_array() && resolved().next().is_some();
        Self {
            is_changing,
            is_complete: subnets.is_some(),
            known: match subnets {
                Some(subnets) => (subnets.into_iter())
                    .map(|it| (&*it.zone, Some(&*it.zone_id).filter(|id| !id.is_empty())))
                    .collect(),
                None if is_changing => BTreeSet::new(),
                None => claims.iter().filter_map(of_claim).collect(),
            },
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.known.iter().map(|(name, _)| *name)
    }

    pub fn is_changing(&self) -> bool {
        self.is_changing
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Those of the known zones that meet the requirements.
    pub fn allowed_by<'b>(
        &'b self,
        requirements: &'b Requirements,
    ) -> impl Iterator<Item = &'a str> + 'b {
        let allows = |key, value| {
            requirements
                .get(key)
                .is_none_or(|it| it.allows(Some(value)))
        };
        let known = self.known.iter();
        known
            .filter(move |(name, id)| {
                allows(label::ZONE, *name) && id.is_none_or(|id| allows(label::ZONE_ID, id))
            })
            .map(|(name, _)| *name)
    }
}
