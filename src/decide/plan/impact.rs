//! What a change means for each pool that it touches, for a reviewer to weigh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::pace::Pace;
use super::uncapped::spec_once_done;
use super::{Action, Change, Fate, Plan};
use crate::decide::capacity::{Cost, Totals};
use crate::model::cluster::Observed;
use crate::model::humanize::{amount, count};
use crate::model::karpenter::{
    Allowance, Catalog, Claim, DateTime, GroupKind, LiveObject, Pod, PoolSpec, Quantity,
    Requirements, label,
};

/// The nodes that one change takes from one pool, for certain or possibly.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Impact {
    pub pool: String,
    pub nodes: usize,
    pub vcpu: Quantity,
    #[serde(flatten)]
    pub cost: Cost,
    /// Those that must move. `None` where pods were not read.
    pub pods: Option<usize>,
    /// How many nodes the budget lets go at once, now. `None` if it sets no limit.
    pub at_once: Option<usize>,
    #[schemars(with = "Option<DateTime>")]
    pub budget_changes: Option<Timestamp>,
    /// The budget, in words.
    pub pace: String,
    pub blockers: Vec<String>,
}

/// A cluster as it was before any write.
#[derive(Clone, Copy, Debug)]
pub struct Scene<'a> {
    pub plan: &'a Plan,
    pub observed: &'a Observed,
    pub pods: Option<&'a [Arc<Pod>]>,
    pub catalog: Option<&'a Catalog>,
    pub now: Timestamp,
}

impl Scene<'_> {
    pub fn impacts(self, change: &Change) -> Vec<Impact> {
        let (Ok(forecast), Ok(claims)) = (&change.forecast, &self.observed.claims) else {
            return Vec::new();
        };
        let mut by_pool = BTreeMap::<_, Vec<&Claim>>::new();
        for claim in forecast.at_risk().filter_map(|name| claims.get(name)) {
            by_pool
                .entry(claim.pool().unwrap_or_default())
                .or_default()
                .push(claim);
        }
        let impact = |(pool, going): (&str, Vec<&Claim>)| {
            let pool = self.observed.get(&GroupKind::pool().named(pool))?;
            Some(self.impact(change, pool, &going))
        };
        by_pool.into_iter().filter_map(impact).collect()
    }

    fn impact(self, change: &Change, pool: &LiveObject, going: &[&Claim]) -> Impact {
        // A pool's own change is judged under its own new budgets and limits, even while held.
        let own = self
            .plan
            .survey
            .objects
            .get(&change.id)
            .filter(|_| change.id.is_pool());
        let spec = own.and_then(|own| own.spec_after.as_ref());
        let spec =
            spec.unwrap_or_else(|| spec_once_done(&self.plan.survey, &self.plan.changes, pool));
        let pace = Pace::of(pool, spec, self.observed, self.now);

        let nodes: BTreeSet<_> = going
            .iter()
            .flat_map(|claim| &claim.status.node_name)
            .collect();
        let on_them = |pod: &&Arc<Pod>| {
            pod.spec
                .node_name
                .as_ref()
                .is_some_and(|node| nodes.contains(node))
        };
        let pods: Vec<_> = self.pods.into_iter().flatten().filter(on_them).collect();
        let retires = change.action == Action::Delete;
        let mut blockers = pace.blockers(going, self.pods.unwrap_or_default());
        blockers.extend(pace.no_headroom(going).filter(|_| !retires));
        let totals = going.iter().map(|claim| Totals::of(claim, self.catalog));
        let totals: Totals = totals.sum();
        Impact {
            pool: pool.metadata.name.clone(),
            nodes: going.len(),
            vcpu: totals.vcpu,
            cost: totals.cost,
            pods: self
                .pods
                .map(|_| pods.iter().filter(|pod| pod.must_move()).count()),
            at_once: match pace.allowance() {
                Allowance::Nodes(nodes) => Some(nodes),
                Allowance::Unlimited => None,
            },
            budget_changes: pace.next_change().map(|(time, _)| time),
            pace: pace.describe(),
            blockers,
        }
    }

    /// Drifted nodes that a looser budget sets going.
    pub fn releases(self, change: &Change) -> Option<String> {
        let own = self.plan.survey.objects.get(&change.id)?;
        let (pool, after) = own.live.as_deref().zip(own.spec_after.as_ref())?;
        let [before, after] =
            [&pool.spec, after].map(|spec| Pace::of(pool, spec, self.observed, self.now));
        let drifted = change
            .forecast
            .as_ref()
            .ok()?
            .names(Fate::AlreadyDrifted)
            .count();
        (drifted > 0 && after.allowance() > before.allowance()).then(|| {
            format!(
                "it loosens the budget on {}: {}",
                count(drifted, "drifted node"),
                after.describe()
            )
        })
    }

    /// What a change to `replicas` adds to the bill or takes off it, where the pool names its
    /// instance types and each has a price.
    pub fn cost_of_replicas(self, change: &Change) -> Option<String> {
        let own = self.plan.survey.objects.get(&change.id)?;
        let spec = PoolSpec(own.spec_after.as_ref()?);
        let before = own
            .live
            .as_ref()
            .and_then(|live| PoolSpec(&live.spec).replicas());
        let (before, after) = (before.unwrap_or(0), spec.replicas()?);
        let requirements = Requirements::of_pool(spec);
        let types = requirements.get(label::INSTANCE_TYPE)?.listed()?;
        let prices = types.iter().map(|name| self.catalog?.price(name));
        let prices: BTreeSet<_> = prices.collect::<Option<_>>()?;
        let nodes = Some(after.abs_diff(before)).filter(|nodes| *nodes > 0)?;
        let cost = match (prices.first()?.times(nodes), prices.last()?.times(nodes)) {
            (least, most) if least == most => least.to_string(),
            (least, most) => format!("{least} to {most}"),
        };
        let way = if after > before { "more" } else { "less" };
        let nodes = count(nodes, "node");
        Some(format!("{nodes} {way}: {cost} an hour {way} at list price"))
    }

    /// Limits that the change puts below what the pool uses now.
    pub fn limits_below_use(self, change: &Change) -> Vec<String> {
        let standing = self
            .plan
            .survey
            .objects
            .get(&change.id)
            .filter(|_| change.id.is_pool());
        let Some((pool, after)) =
            standing.and_then(|own| own.live.as_deref().zip(own.spec_after.as_ref()))
        else {
            return Vec::new();
        };
        let claims: Vec<_> = self
            .observed
            .claims_of(&change.id.name)
            .into_iter()
            .flatten()
            .collect();
        let before = PoolSpec(&pool.spec).limits();
        let limits = PoolSpec(after).limits().into_iter();
        let lowered =
            limits.filter(|(resource, limit)| before.get(resource).is_none_or(|old| limit < old));
        let warning = |(resource, limit): (String, Quantity)| {
            let used = pool.used(&resource, &claims);
            let [shown_used, shown_limit] =
                [used, limit].map(|quantity| amount(&resource, quantity));
            (limit < used).then(|| {
                format!(
                    "`limits.{resource}` falls to {shown_limit}, below the {shown_used} in use: no node is removed, \
                     but none can launch, not even a replacement"
                )
            })
        };
        lowered.filter_map(warning).collect()
    }
}
