//! What a change means for each pool that it touches, for a reviewer to weigh.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::eviction::{self, Protected};
use super::pace::Pace;
use super::uncapped::spec_once_done;
use super::{Action, Change, Fate, Plan};
use crate::decide::capacity::{Cost, Totals};
use crate::decide::placement::{Scheduler, Setting, Verdict, live_specs};
use crate::model::cluster::Observed;
use crate::model::humanize::{amount, count, list};
use crate::model::karpenter::{
    Allowance, Catalogs, Claim, DateTime, GroupKind, LiveObject, PoolSpec, Quantity, parse_duration,
};
use crate::model::workload::Workload;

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
    /// The repository's.
    pub catalogs: Catalogs<'a>,
    pub now: Timestamp,
}

impl<'a> Scene<'a> {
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
        let spec = own.and_then(|own| own.spec_after());
        let spec =
            spec.unwrap_or_else(|| spec_once_done(&self.plan.survey, &self.plan.changes, pool));
        let mut pace = Pace::of(pool, spec, self.observed, self.now);
        let forecast = change.forecast.as_ref().ok();
        let fate = |claim: &Claim| forecast?.claims.get(claim.name()).copied();
        // Where consolidation is kept from a node, nothing stalls.
        let drifting = going
            .iter()
            .copied()
            .filter(|it| fate(it) != Some(Fate::MaybeConsolidated));
        let (drifting, mut blockers) = (Vec::from_iter(drifting), Vec::new());
        match forecast.and_then(|it| it.consolidation.get(&pool.metadata.name)) {
            Some(consolidation) if drifting.is_empty() => {
                pace = pace.for_reason(consolidation.reason)
            }
            _ => {
                blockers = pace.blockers(&drifting);
                let no_room = pace
                    .no_headroom(&drifting)
                    .filter(|_| change.action != Action::Delete);
                blockers.extend(no_room.filter(|_| !self.others_have_room(pool, &drifting)));
            }
        }
        let prices = self.observed.catalogs(self.catalogs).prices();
        let totals = going.iter().map(|claim| Totals::of(claim, prices));
        let totals: Totals = totals.sum();
        Impact {
            pool: pool.metadata.name.clone(),
            nodes: going.len(),
            vcpu: totals.vcpu,
            cost: totals.cost,
            pods: (self.observed.known_workloads()).map(|_| self.pods_on(going).count()),
            at_once: match pace.allowance() {
                Allowance::Nodes(nodes) => Some(nodes),
                Allowance::Unlimited => None,
            },
            budget_changes: pace.next_change().map(|(time, _)| time),
            pace: pace.describe(),
            blockers,
        }
    }

    /// The workload of each pod that must move when these claims go.
    fn pods_on(self, going: &[&Claim]) -> impl Iterator<Item = &'a Workload> {
        let nodes = going
            .iter()
            .filter_map(|claim| claim.status.node_name.clone());
        let nodes = BTreeSet::from_iter(nodes);
        let workloads = self
            .observed
            .known_workloads()
            .into_iter()
            .flat_map(|it| &it.all);
        let pods = (workloads.filter(|it| !it.id.is_bound_to_nodes()))
            .flat_map(|workload| workload.nodes.iter().map(move |node| (workload, node)));
        pods.filter(move |(_, node)| nodes.contains(node.as_str()))
            .map(|(workload, _)| workload)
    }

    /// Whether other pools can launch nodes for all the pods on these claims of a full one.
    fn others_have_room(self, full: &LiveObject, going: &[&Claim]) -> bool {
        let Some(workloads) = self
            .observed
            .known_workloads()
            .filter(|_| PoolSpec(&full.spec).replicas().is_none())
        else {
            return false;
        };
        let mut specs = live_specs(self.observed);
        for change in self.plan.changes.iter().filter(|it| it.next.is_intended()) {
            let after = self
                .plan
                .survey
                .objects
                .get(&change.id)
                .and_then(|it| it.spec_after());
            specs.remove(&change.id);
            specs.extend(after.map(|spec| (change.id.clone(), Cow::Borrowed(spec))));
        }
        specs.retain(|id, spec| *id != full.id() && PoolSpec(spec).replicas().is_none());
        let scheduler = Scheduler::new(Setting {
            specs: &specs,
            observed: self.observed,
            catalog: self.observed.catalogs(self.catalogs).instance_types(),
            workloads: &workloads.all,
            weighs_status: true,
        });
        let mut moving = Vec::from_iter(self.pods_on(going));
        moving.dedup_by_key(|it| &it.id);
        !moving.is_empty()
            && moving
                .iter()
                .all(|it| scheduler.place(it).verdict == Verdict::Placed)
    }

    /// Why nodes that do not drift may go, and which pods a grace period will delete.
    pub fn disruption_warnings(self, change: &Change) -> Vec<String> {
        let (Ok(forecast), Ok(claims)) = (&change.forecast, &self.observed.claims) else {
            return Vec::new();
        };
        let going = Vec::from_iter(
            forecast
                .drifting()
                .filter_map(|it| claims.get(it).map(AsRef::as_ref)),
        );
        let mut warnings = eviction::overrides(&Protected::on(&going, self.observed, self.now));
        warnings.extend(forecast.consolidation.iter().map(|(pool, it)| {
            format!(
                "consolidation may replace nodes of pool `{pool}`: {}",
                list(&it.causes, 3)
            )
        }));
        let expires_sooner = change.fields.iter().find_map(|field| {
            let [before, after] = [&field.live, &field.desired].map(|it| it.as_ref()?.as_str());
            let is_sooner = parse_duration(before?)
                .is_none_or(|old| after.and_then(parse_duration) < Some(old));
            parse_duration(after?)
                .and(after)
                .filter(|_| is_sooner && field.path.matches("spec.template.spec.expireAfter"))
        });
        warnings.extend(expires_sooner.map(|time| {
            format!("each new node will expire after {time}, and budgets do not pace expiry")
        }));
        warnings
    }

    /// Drifted nodes that a looser budget sets going.
    pub fn releases(self, change: &Change) -> Option<String> {
        let own = self.plan.survey.objects.get(&change.id)?;
        let (pool, after) = own.live.as_deref().zip(own.spec_after())?;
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

    /// Limits that the change puts below what the pool uses now.
    pub fn limits_below_use(self, change: &Change) -> Vec<String> {
        let standing = self
            .plan
            .survey
            .objects
            .get(&change.id)
            .filter(|_| change.id.is_pool());
        let Some((pool, after)) =
            standing.and_then(|own| own.live.as_deref().zip(own.spec_after()))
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
