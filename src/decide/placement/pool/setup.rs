//! Works out what a pool can launch, from its spec, its class and what runs in the cluster.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::Pool;
use crate::decide::placement::Setting;
use crate::decide::placement::attempt::Attempt;
use crate::decide::placement::machine::{Overhead, Stock};
use crate::decide::placement::zones::Zones;
use crate::model::karpenter::{
    CatalogSource, Claim, ConditionStatus, GroupKind, Instance, Launchable, POOL_LABEL, PoolSpec,
    Provider, Quantity, Requirement, Resources, Role, fact, label,
};
use crate::model::workload::{Term, Workload};

impl<'a> Pool<'a> {
    pub fn new(
        setting: Setting<'a>,
        nodes: &HashMap<&str, &Claim>,
        name: &'a str,
        spec: &'a Value,
    ) -> Self {
        let (spec, observed) = (PoolSpec(spec), setting.observed);
        let launchable = Launchable::of_pool(spec, setting.catalog);
        let class = spec.class().and_then(|id| setting.specs.get(&id));
        let class = class.map_or(&Value::Null, Cow::as_ref);
        let all = observed
            .claims
            .iter()
            .flat_map(BTreeMap::values)
            .map(AsRef::as_ref);
        let own = Vec::from_iter(all.clone().filter(|claim| claim.pool() == Some(name)));
        let zones = Zones::of(class, observed, &own);
        let live = observed
            .get(&GroupKind::pool().named(name))
            .filter(|_| setting.weighs_status);
        let limits = spec.limits().into_iter().map(|(resource, limit)| {
            let used = live.map_or(Quantity::ZERO, |live| live.used(&resource, &own));
            (resource, (limit, used))
        });
        let overlays = setting
            .specs
            .iter()
            .filter(|(id, _)| id.role() == Some(Role::Overlay));
        let overlaid = overlays.filter_map(|(_, spec)| spec["capacity"].as_object());
        let written = launchable.requirements.entries().cloned();
        let mut pool = Self {
            name,
            spec,
            requirements: written.chain(implied(name, spec, class, &zones)).collect(),
            taints: spec.taints("taints").map(|(_, taint)| taint).collect(),
            limits: limits.filter(|_| spec.replicas().is_none()).collect(),
            overlaid: overlaid
                .flat_map(|it| it.keys().map(String::as_str))
                .collect(),
            unavailable: unavailable(setting, name, spec),
            stock: Stock {
                class,
                running: running_types(&launchable, all),
                daemons: Vec::new(),
            },
            machines: Vec::new(),
            launchable,
            zones,
        };
        let daemons = setting
            .workloads
            .iter()
            .filter_map(|it| pool.overhead(it, nodes));
        pool.stock.daemons = daemons.collect();
        pool.machines = pool.stock.machines(&pool.launchable);
        pool
    }

    /// With no template, a DaemonSet's affinity is unknown, so it counts only where it runs.
    fn overhead(&self, workload: &Workload, nodes: &HashMap<&str, &Claim>) -> Option<Overhead> {
        let needs = &workload
            .variants
            .first()
            .filter(|_| workload.id.is_daemon_set())?
            .needs;
        let mut claims = workload
            .nodes
            .iter()
            .filter_map(|node| nodes.get(node.as_str()));
        if !workload.has_template && !claims.any(|claim| claim.pool() == Some(self.name)) {
            return None;
        }
        let attempts = Attempt::of_scheduler(needs).into_iter();
        let admitted = attempts.filter(|attempt| self.admit(attempt, needs, &Term::new()).is_ok());
        Some(Overhead {
            terms: admitted.map(|attempt| attempt.requirements).collect(),
            requests: Resources::from_fn(|name| {
                needs.requests.get(name).map_or(0.0, |it| it.to_f64())
            }),
        })
    }
}

/// The labels that every node of the pool gets without being asked.
fn implied(name: &str, spec: PoolSpec<'_>, class: &Value, zones: &Zones<'_>) -> Vec<Requirement> {
    let provider = Provider::of_pool(spec);
    let mut implied = vec![
        Requirement::one_of(POOL_LABEL, [name]),
        Requirement::one_of("karpenter.sh/initialized", ["true"]),
        Requirement::one_of("karpenter.sh/registered", ["true"]),
    ];
    implied.extend(spec.class().map(|id| {
        let key = format!("{}/{}", id.kind.group, id.kind.kind.to_lowercase());
        Requirement::one_of(key, [id.name])
    }));
    let constant = provider.node_labels.iter();
    implied.extend(constant.map(|&(key, value)| Requirement::one_of(key, [value])));
    let os = provider
        .operating_system(class)
        .filter(|_| class.is_object());
    implied.extend(os.map(|os| Requirement::one_of(label::OS, [os])));
    let region = zones
        .names()
        .find_map(|zone| provider.region_of(label::ZONE, zone));
    implied.extend(region.map(|region| Requirement::one_of(label::REGION, [region])));
    let has_reservations =
        !class.is_object() || class["capacityReservationSelectorTerms"].is_array();
    implied.extend(provider.values(label::CAPACITY_TYPE).map(|all| {
        let offered = all
            .iter()
            .copied()
            .filter(|it| has_reservations || *it != "reserved");
        Requirement::one_of(label::CAPACITY_TYPE, offered)
    }));
    implied
}

fn unavailable(setting: Setting<'_>, name: &str, spec: PoolSpec<'_>) -> Option<String> {
    let (observed, id) = (setting.observed, GroupKind::pool().named(name));
    let class = spec.class()?;
    let is_readable = observed
        .kinds
        .get(&class.kind)
        .is_some_and(|it| it.objects.is_ok());
    let is_live =
        |id| observed.get(id).map(|live| &live.spec) == setting.specs.get(id).map(Cow::as_ref);
    let ready = observed.get(&id).and_then(|live| live.condition("Ready"));
    if spec.replicas() == Some(0) {
        Some("the pool is static, with `replicas: 0`".into())
    } else if is_readable && !setting.specs.contains_key(&class) {
        Some(format!("the pool's class, {class}, does not exist"))
    } else {
        let is_unready = ready.is_some_and(|it| it.status == ConditionStatus::False);
        (setting.weighs_status && is_unready && is_live(&id) && is_live(&class))
            .then(|| "the pool is not Ready".into())
    }
}

fn running_types<'a>(
    pool: &Launchable<'_>,
    claims: impl Iterator<Item = &'a Claim>,
) -> BTreeMap<&'a str, (Instance, &'a Claim)> {
    // A running node tells more than Karpenter's metrics do, such as its GPUs.
    let given = pool.catalog.filter(|it| it.source == CatalogSource::Fleet);
    let is_described = |name| {
        (given.and_then(|it| it.get(name))).is_some_and(|it| it.number(fact::MEMORY).is_some())
    };
    let of_provider = |claim: &&Claim| {
        (claim.spec.node_class_ref.iter()).all(|class| class.kind.group == pool.provider.group)
    };
    let named = claims
        .filter(of_provider)
        .filter_map(|claim| Some((claim.metadata.labels.get(label::INSTANCE_TYPE)?, claim)));
    let one_of_each = BTreeMap::from_iter(named)
        .into_iter()
        .filter(|(name, _)| !is_described(*name));
    one_of_each
        .filter_map(|(name, claim)| {
            Some((name, (Instance::of_claim(pool.provider, claim)?, claim)))
        })
        .collect()
}
