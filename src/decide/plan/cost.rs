//! What a change to a pool adds to its bill or takes off it, where that can be bounded.

use std::fmt;
use std::iter::Sum;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Change, Fate, Scene};
use crate::model::karpenter::{Catalog, Claim, Instance, Launchable, PoolSpec, Price, fact, label};

/// In dollars an hour. A saving is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct CostChange {
    pub least: f64,
    pub most: f64,
}

impl Scene<'_> {
    /// For new `replicas`, and for nodes that new requirements replace. `None` if a price is unknown.
    pub fn cost_change(self, change: &Change) -> Option<CostChange> {
        let own = self
            .plan
            .survey
            .objects
            .get(&change.id)
            .filter(|_| change.id.is_pool())?;
        let prices = self.observed.catalogs(self.catalogs).prices()?;
        let (spec, live) = (
            PoolSpec(own.spec_after()?),
            own.live.as_ref().map(|it| PoolSpec(&it.spec)),
        );
        let after = Launchable::of_pool(spec, Some(prices));
        let mut parts = Vec::new();
        if live.is_some_and(|it| Launchable::of_pool(it, None).requirements != after.requirements) {
            let (forecast, claims) = (
                change.forecast.as_ref().ok()?,
                self.observed.claims.as_ref().ok()?,
            );
            for name in forecast.at_risk() {
                let claim = claims
                    .get(name)
                    .filter(|it| it.pool() == Some(&change.id.name));
                parts
                    .extend(claim.map(|it| replacement(it, forecast.claims[name], &after, prices)));
            }
        }
        let added = spec.replicas().unwrap_or(0) as f64
            - live.and_then(PoolSpec::replicas).unwrap_or(0) as f64;
        if added != 0.0 {
            let types = after
                .listed(fact::NAME)?
                .into_iter()
                .map(|name| range(name, &after, prices));
            let (low, high) = types
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
            let (a, b) = (low.dollars() * added, high.dollars() * added);
            parts.push(Some(CostChange {
                least: a.min(b),
                most: a.max(b),
            }));
        }
        parts
            .into_iter()
            .sum::<Option<CostChange>>()
            .filter(|it| *it != CostChange::default())
    }
}

/// Takes the new node to be of the same type, or else of the cheapest allowed one that is no smaller.
fn replacement(
    claim: &Claim,
    fate: Fate,
    pool: &Launchable<'_>,
    prices: &Catalog,
) -> Option<CostChange> {
    let own = prices.get(label::value(&claim.metadata.labels, label::INSTANCE_TYPE)?)?;
    // A list price says nothing of spot.
    prices.offerings(&own.title).first()?;
    let is_no_smaller = |it: &&Instance| {
        [fact::CPU, fact::MEMORY]
            .into_iter()
            .all(|fact| it.number(fact) >= own.number(fact))
    };
    let same = pool
        .rules_out(own)
        .is_none()
        .then(|| range(&own.title, pool, prices));
    let others = || {
        pool.in_catalog()?
            .into_iter()
            .filter(is_no_smaller)
            .filter_map(|it| range(&it.title, pool, prices))
            .min()
    };
    let ((low, high), now) = (
        same.flatten().or_else(others)?,
        prices.price_of(claim)?.dollars(),
    );
    let (least, most) = (low.dollars() - now, high.dollars() - now);
    Some(match fate {
        Fate::Replaced => CostChange { least, most },
        Fate::MaybeConsolidated => CostChange {
            least: least.min(0.0),
            most: 0.0,
        },
        _ => CostChange {
            least: least.min(0.0),
            most: most.max(0.0),
        },
    })
}

/// The lowest and highest price at which the pool can buy a type. One that is sold out counts only if all are.
fn range(name: &str, pool: &Launchable<'_>, prices: &Catalog) -> Option<(Price, Price)> {
    if prices.offerings(name).is_empty() {
        return prices.price(name).map(|it| (it, it));
    }
    let allows = |key, value: &str| {
        pool.requirements
            .get(key)
            .is_none_or(|it| it.allows(Some(value)))
    };
    let allowed = prices.offerings(name).iter().filter(|it| {
        allows(label::ZONE, &it.zone) && allows(label::CAPACITY_TYPE, &it.capacity_type)
    });
    let has_stock = allowed.clone().any(|it| it.is_available);
    let all = allowed
        .filter(|it| it.is_available || !has_stock)
        .map(|it| it.price);
    all.clone().min().zip(all.max())
}

impl Sum for CostChange {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let round = |dollars: f64| (dollars * 1e6).round() / 1e6;
        parts.fold(Self::default(), |sum, it| Self {
            least: round(sum.least + it.least),
            most: round(sum.most + it.most),
        })
    }
}

/// `$0.80 to $1.00 an hour more`.
impl fmt::Display for CostChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, most] =
            [self.least, self.most].map(|it| Price::of_dollars(it.abs()).unwrap_or_default());
        let (low, high, way) = match (self.least < 0.0, self.most > 0.0) {
            (true, true) => return write!(f, "between {least} an hour less and {most} more"),
            (true, false) => (most, least, "less"),
            (false, _) => (least, most, "more"),
        };
        match low {
            _ if low.to_string() == high.to_string() => write!(f, "{high} an hour {way}"),
            _ if low == Price::default() => write!(f, "up to {high} an hour {way}"),
            _ => write!(f, "{low} to {high} an hour {way}"),
        }
    }
}
