//! Which nodes a change replaces. Each live claim is judged as Karpenter will judge it.

mod class;
mod consolidation;
mod pool;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::model::cluster::{Knowledge, Observed};
use crate::model::karpenter::{
    Catalog, Claim, Effect, ObjectId, PoolSpec, Reason, Role, SpecChange,
};
pub use consolidation::add_consolidation_of_moved;

/// What becomes of a claim. Where two changes touch one, the fate that sorts first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Replaced,
    MaybeReplaced,
    /// It does not drift, but consolidation may now replace it.
    MaybeConsolidated,
    /// It goes with a retirement that is under way.
    Retiring,
    /// It was to be replaced anyway, and still is.
    AlreadyDrifted,
    /// It was to be replaced, and now stays: the change is a revert.
    Spared,
}

/// The nodes that one change, or several, touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forecast {
    /// By the claim's name.
    pub claims: BTreeMap<String, Fate>,
    /// By static pool.
    pub surplus: BTreeMap<String, Surplus>,
    /// By pool, why some of its claims are `MaybeConsolidated`.
    pub consolidation: BTreeMap<String, Consolidation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consolidation {
    /// The one whose budget paces it.
    pub reason: Reason,
    pub causes: BTreeSet<String>,
}

/// The nodes that go because `replicas` falls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Surplus {
    nodes: usize,
    /// The claims from which Karpenter chooses them.
    among: BTreeSet<String>,
}

impl Forecast {
    /// For giving an object a new spec, with its defaults. Unknown if that may touch nodes, and the
    /// claims or the pools could not be read.
    pub fn of_spec(
        observed: &Observed,
        id: &ObjectId,
        after: &Value,
        catalog: Option<&Catalog>,
    ) -> Knowledge<Self> {
        let live = observed.get(id);
        let change = SpecChange::of(&id.kind, live, after);
        let shrinks = PoolSpec(after).replicas() < PoolSpec(change.before).replicas();
        let is_harmless = || {
            !shrinks
                && change
                    .effects()
                    .all(|(_, effect)| effect == Effect::ReplacesNone)
        };
        let forecast = match (id.role(), live) {
            (Some(Role::Pool), _) => pool::forecast(observed, &id.name, change),
            (Some(Role::Class), Some(live)) => class::forecast(observed, live, change),
            _ => Ok(Self::default()),
        };
        let mut forecast = forecast.or_else(|unknown| {
            if live.is_none() || is_harmless() {
                Ok(Self::default())
            } else {
                Err(unknown)
            }
        })?;
        let sets_price =
            |spec: &Value| !(spec["price"].is_null() && spec["priceAdjustment"].is_null());
        match (id.role(), live) {
            (Some(Role::Pool), Some(pool)) => {
                forecast.add_consolidation(observed, pool, after, catalog)?
            }
            (Some(Role::Overlay), _)
                if change.before != after && [change.before, after].into_iter().any(sets_price) =>
            {
                forecast.add_repricing(observed)?;
            }
            _ => {}
        }
        Ok(forecast)
    }

    /// For retiring a pool: every node goes, a drifted one too, which might else have stayed for ever.
    /// Once that is under way they are no news.
    pub fn of_retirement(observed: &Observed, pool: &str, under_way: bool) -> Knowledge<Self> {
        let fate = if under_way {
            Fate::Retiring
        } else {
            Fate::Replaced
        };
        Ok(observed
            .running_claims_of(pool)?
            .map(|claim| (claim, fate))
            .collect())
    }

    /// Counts a node once, however many of the changes touch it.
    pub fn combine<'a>(forecasts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for forecast in forecasts {
            for (name, &fate) in &forecast.claims {
                let known = all.claims.entry(name.clone()).or_insert(fate);
                *known = fate.min(*known);
            }
            all.surplus.extend(forecast.surplus.clone());
            all.consolidation.extend(forecast.consolidation.clone());
        }
        all
    }

    pub fn names(&self, fate: Fate) -> impl Iterator<Item = &str> {
        let claims = self.claims.iter().filter(move |(_, other)| **other == fate);
        claims.map(|(name, _)| name.as_str())
    }

    /// The claims that Karpenter will mark as drifted, or may.
    pub fn drifting(&self) -> impl Iterator<Item = &str> {
        self.names(Fate::Replaced)
            .chain(self.names(Fate::MaybeReplaced))
    }

    /// The claims that are replaced, or may be.
    pub fn at_risk(&self) -> impl Iterator<Item = &str> {
        self.drifting().chain(self.names(Fate::MaybeConsolidated))
    }

    pub fn removed(&self) -> usize {
        self.surplus.values().map(|surplus| surplus.nodes).sum()
    }

    /// What every guard counts: certain and possible alike, and no node twice.
    pub fn disrupted(&self) -> usize {
        let at_risk: BTreeSet<_> = self.at_risk().collect();
        let further = |surplus: &Surplus| {
            let others = surplus
                .among
                .iter()
                .filter(|name| !at_risk.contains(name.as_str()));
            surplus.nodes.min(others.count())
        };
        at_risk.len() + self.surplus.values().map(further).sum::<usize>()
    }
}

impl<'a> FromIterator<(&'a Claim, Fate)> for Forecast {
    fn from_iter<I: IntoIterator<Item = (&'a Claim, Fate)>>(fates: I) -> Self {
        let named = fates
            .into_iter()
            .map(|(claim, fate)| (claim.name().into(), fate));
        Self {
            claims: named.collect(),
            ..Self::default()
        }
    }
}
