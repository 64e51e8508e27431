//! The nodes that consolidation may replace once a change lets it. Karpenter marks none as drifted.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use serde_json::Value;

use super::{Consolidation, Fate, Forecast};
use crate::decide::plan::widening::is_wider;
use crate::decide::plan::{Change, WorkloadEffect};
use crate::model::cluster::{Knowledge, Observed};
use crate::model::humanize::list;
use crate::model::intervention::Interventions;
use crate::model::karpenter::{
    Budgets, Catalog, Claim, Instance, Launchable, LiveObject, PoolSpec, Reason, fact, label,
    parse_duration,
};
use crate::model::workload::Workloads;

/// When a pool's nodes are consolidated.
struct Policy {
    /// `Underutilized` takes in empty nodes too.
    reason: Reason,
    after: Duration,
}

impl Policy {
    /// `None` if they never are. A freeze will end, so it does not count.
    fn of(pool: &LiveObject, spec: &Value) -> Option<Self> {
        let spec = Value::from(Interventions::on(pool).thawed(spec.as_object()?.clone()));
        let (disruption, spec) = (&spec["disruption"], PoolSpec(&spec));
        let reasons = match disruption["consolidationPolicy"].as_str() {
            _ if spec.replicas().is_some() => return None,
            Some("WhenEmpty") => &[Reason::Empty][..],
            _ => &[Reason::Underutilized, Reason::Empty],
        };
        Some(Self {
            after: parse_duration(disruption["consolidateAfter"].as_str().unwrap_or("0s"))?,
            reason: *reasons
                .iter()
                .find(|it| !Budgets::of(spec, **it).always_zero())?,
        })
    }

    fn replaces_nodes(&self) -> bool {
        self.reason == Reason::Underutilized
    }
}

impl Forecast {
    /// Adds what a new spec lets consolidation do in its pool.
    pub(super) fn add_consolidation(
        &mut self,
        observed: &Observed,
        pool: &LiveObject,
        after: &Value,
        catalog: Option<&Catalog>,
    ) -> Knowledge<()> {
        let Some(policy) = Policy::of(pool, after) else {
            return Ok(());
        };
        let of_policy = match Policy::of(pool, &pool.spec) {
            Some(old) if old.reason == policy.reason || old.replaces_nodes() => {
                (policy.after < old.after).then_some("`consolidateAfter` is shorter")
            }
            _ => Some("it is turned on"),
        };
        let specs = [&pool.spec, after].map(|spec| Launchable::of_pool(PoolSpec(spec), catalog));
        let offers = (policy.replaces_nodes() && specs[0].requirements != specs[1].requirements)
            .then(|| Offer::between(&specs));
        let offers = offers.unwrap_or_default();
        if of_policy.is_none() && offers.is_empty() {
            return Ok(());
        }
        let busy = observed
            .known_workloads()
            .filter(|_| !policy.replaces_nodes())
            .map(busy_nodes);
        for claim in observed.running_claims_of(&pool.metadata.name)? {
            let node = claim.status.node_name.as_deref().unwrap_or_default();
            let offer = offers.iter().find(|it| it.undercuts(claim, catalog));
            let cause = offer.map(Offer::describe).or(of_policy.map(String::from));
            if let Some(cause) = cause.filter(|_| busy.as_ref().is_none_or(|it| !it.contains(node)))
            {
                self.may_consolidate(claim, policy.reason, cause);
            }
        }
        Ok(())
    }

    /// An overlay's prices can make any other instance type the cheaper one.
    pub(super) fn add_repricing(&mut self, observed: &Observed) -> Knowledge<()> {
        for pool in observed.pools().filter(|pool| replaces_nodes(pool)) {
            for claim in observed.running_claims_of(&pool.metadata.name)? {
                self.may_consolidate(
                    claim,
                    Reason::Underutilized,
                    "an overlay changes prices".into(),
                );
            }
        }
        Ok(())
    }

    /// A claim that goes anyway is left as it is.
    fn may_consolidate(&mut self, claim: &Claim, reason: Reason, cause: String) {
        let name = claim.name();
        if claim.is_drifted() || self.claims.contains_key(name) {
            return;
        }
        self.claims.insert(name.into(), Fate::MaybeConsolidated);
        let pool = self
            .consolidation
            .entry(claim.pool().unwrap_or_default().into());
        let causes = &mut pool
            .or_insert(Consolidation {
                reason,
                causes: BTreeSet::new(),
            })
            .causes;
        causes.insert(cause);
    }
}

/// Consolidation places pods as provisioning does, so it can take them to a pool that they now prefer.
pub fn add_consolidation_of_moved(observed: &Observed, workloads: &Workloads, change: &mut Change) {
    let moved = change
        .workloads
        .iter()
        .filter(|it| it.effect == WorkloadEffect::Moves && it.from != it.to);
    let (Ok(forecast), claims) = (&mut change.forecast, observed.claims_by_node()) else {
        return;
    };
    let pools = BTreeSet::from_iter(
        observed
            .pools()
            .filter(|it| replaces_nodes(it))
            .map(|it| &it.metadata.name),
    );
    for affected in moved.filter(|it| it.from.iter().any(|pool| pools.contains(pool))) {
        let position = workloads
            .all
            .binary_search_by_key(&&affected.id, |it| &it.id);
        let nodes = position.iter().flat_map(|&at| &workloads.all[at].nodes);
        let claims = nodes.filter_map(|node| claims.get(node.as_str()));
        for claim in claims.filter(|it| it.is_running() && it.pool() == affected.from.as_deref()) {
            let cause = format!(
                "their pods now prefer pool `{}`",
                affected.to.as_deref().unwrap_or_default()
            );
            forecast.may_consolidate(claim, Reason::Underutilized, cause);
        }
    }
}

fn replaces_nodes(pool: &LiveObject) -> bool {
    Policy::of(pool, &pool.spec).is_some_and(|it| it.replaces_nodes())
}

fn busy_nodes(workloads: &Workloads) -> HashSet<&str> {
    let movable = workloads.all.iter().filter(|it| !it.id.is_bound_to_nodes());
    movable
        .flat_map(|it| &it.nodes)
        .map(|node| node.as_str())
        .collect()
}

/// Something that a pool newly allows, and that may cost less than what it runs.
enum Offer {
    /// A value of a label, and the values that cost more.
    Label(&'static str, &'static str, &'static [&'static str]),
    /// Instance types. With none listed, they are not known by name.
    Types(Vec<Instance>),
}

impl Offer {
    const LABELS: [Self; 3] = [
        Self::Label(label::CAPACITY_TYPE, "reserved", &["on-demand", "spot"]),
        Self::Label(label::CAPACITY_TYPE, "spot", &["on-demand"]),
        Self::Label(label::ARCH, "arm64", &["amd64"]),
    ];

    fn between([before, after]: &[Launchable<'_>; 2]) -> Vec<Self> {
        let allows = |pool: &Launchable<'_>, key, value| {
            pool.requirements
                .get(key)
                .is_none_or(|it| it.allows(Some(value)))
        };
        let is_new = |offer: &Self| matches!(offer, Self::Label(key, value, _) if allows(after, key, value) && !allows(before, key, value));
        let labels = Self::LABELS.into_iter().filter(is_new);
        let types = match after.in_catalog() {
            Some(types) => {
                let new = Vec::from_iter(
                    types
                        .into_iter()
                        .filter(|it| before.rules_out(it).is_some())
                        .cloned(),
                );
                (!new.is_empty()).then_some(new)
            }
            None => {
                let mut constraints = before.requirements.iter();
                let widens = constraints.any(|(key, old)| {
                    let chooses_type = before
                        .provider
                        .fact(key)
                        .is_some_and(|fact| fact != fact::ARCH);
                    chooses_type
                        && after
                            .requirements
                            .get(key)
                            .is_none_or(|new| is_wider(old, new))
                });
                widens.then(Vec::new)
            }
        };
        labels.chain(types.map(Self::Types)).collect()
    }

    /// What is unknown may be cheaper. Several nodes can give way to one, so larger types count by the unit.
    fn undercuts(&self, claim: &Claim, catalog: Option<&Catalog>) -> bool {
        let value = |key| claim.metadata.labels.get(key);
        let types = match self {
            Self::Label(key, _, dearer) => return value(key).is_none_or(|it| dearer.contains(&it)),
            Self::Types(types) => types,
        };
        let Some(own) = catalog
            .zip(value(label::INSTANCE_TYPE))
            .and_then(|(all, name)| all.get(name))
        else {
            return true;
        };
        let is_cheaper = |other: &Instance| {
            let totals = catalog.map(|it| [other, own].map(|instance| it.price(&instance.title)));
            matches!(totals, Some([new, old]) if new < old || old.is_none())
                || [fact::CPU, fact::MEMORY]
                    .into_iter()
                    .any(|fact| other.price_per(fact) < own.price_per(fact))
        };
        types.is_empty() || types.iter().any(is_cheaper)
    }

    fn describe(&self) -> String {
        match self {
            Self::Label(_, value, _) => format!("`{value}` is newly allowed"),
            Self::Types(types) if types.is_empty() => "more instance types are allowed".into(),
            Self::Types(types) => format!(
                "more instance types are allowed: {}",
                list(types.iter().map(|it| &it.title), 2)
            ),
        }
    }
}
