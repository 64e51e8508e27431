//! One pool as the scheduler sees it, and whether a pod fits it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use internment::ArcIntern;
use serde_json::Value;

use super::attempt::Attempt;
use super::machine::{Machine, Overhead, Stock, Supply, may_meet};
use super::rejection::describe;
use super::zones::Zones;
use super::{Obstacle, Rejection, Setting};
use crate::model::humanize::{amount, list};
use crate::model::karpenter::{
    CatalogSource, Claim, ConditionStatus, Constraint, GroupKind, Instance, Launchable, Operator,
    POOL_LABEL, PoolSpec, Provider, Quantity, Requirement, Requirements, Resources, Role, Taint,
    Text, fact, label,
};
use crate::model::workload::{Needs, Term, Variant, Workload};

/// What a pool can launch for a pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// Those whose names are known.
    pub instance_types: ArcIntern<Vec<Text>>,
    pub architectures: Vec<&'static str>,
    pub capacity_types: Vec<&'static str>,
    /// `None` where they are unknown.
    pub zones: Option<Vec<Text>>,
    /// If so, the pool launches nothing for the pod, which can only use the nodes that it has.
    pub is_static: bool,
    /// What could not be judged.
    pub doubt: Option<String>,
}

pub struct Pool<'a> {
    pub name: &'a str,
    pub spec: PoolSpec<'a>,
    /// Its own, and those that Karpenter and the provider add.
    pub requirements: Requirements,
    taints: Vec<Taint>,
    zones: Zones<'a>,
    launchable: Launchable<'a>,
    stock: Stock<'a>,
    machines: Vec<Machine<'a>>,
    /// By resource: its limit, and how much of that is in use.
    limits: BTreeMap<String, (Quantity, Quantity)>,
    /// The extended resources that NodeOverlays add to some instance types.
    overlaid: BTreeSet<&'a str>,
    unavailable: Option<String>,
}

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

    /// The first attempt that fits, with its position; or else why the nearest does not.
    pub fn first_fit(
        &self,
        attempts: &[Attempt],
        variant: &Variant,
    ) -> Result<(usize, Fit), Rejection> {
        let mut nearest = Obstacle::EveryPool.because("");
        for (position, attempt) in attempts.iter().enumerate() {
            for volumes in &variant.volumes {
                match self.fit(attempt, &variant.needs, volumes) {
                    Ok(fit) => return Ok((position, fit)),
                    Err(rejection) if rejection.obstacle >= nearest.obstacle => nearest = rejection,
                    Err(_) => {}
                }
            }
        }
        Err(nearest)
    }

    pub fn daemon_fit(&self, attempts: &[Attempt], needs: &Needs) -> Result<Fit, Rejection> {
        let fits = attempts.iter().map(|attempt| {
            let merged = self.admit(attempt, needs, &Term::new())?;
            let mut machines = self.machines.iter();
            match machines.any(|it| may_meet(&self.launchable, &it.instance, &merged)) {
                true => Ok(Fit::default()),
                false => Err(self.no_instance_type(&attempt.requirements)),
            }
        });
        fits.reduce(Result::or)
            .unwrap_or_else(|| Ok(Fit::default()))
    }

    /// Whether its nodes can have a label as a pod wants it. A provider gives any value of its own labels.
    pub fn offers(&self, key: &str, wanted: &Constraint) -> bool {
        let provider = self.launchable.provider;
        match self.requirements.get(key) {
            Some(offered) => offered.is_compatible_with(wanted),
            None if provider.always_sets(key) => !wanted.allows_no_value(),
            None => {
                wanted.allows(None)
                    || provider.knows(key)
                    || provider.constant_labels.contains(&key)
                    || !(provider.has_known_labels() || provider.is_custom(key))
            }
        }
    }

    /// Checks all that does not depend on the machine. Gives the requirements of pool and pod
    /// together, on the keys that the pod or its volumes name, and on the zone.
    fn admit(
        &self,
        attempt: &Attempt,
        needs: &Needs,
        volumes: &Term,
    ) -> Result<Requirements, Rejection> {
        let mut wanted = attempt.requirements.iter();
        if let Some((key, wanted)) = wanted.find(|(key, wanted)| !self.offers(key, wanted)) {
            let offered = self.requirements.get(key);
            let has = offered.map_or("does not set it".into(), |it| {
                format!("has {}", describe_offer(key, it))
            });
            return Err(
                Obstacle::Label.because(format!("needs {}; the pool {has}", describe(wanted)))
            );
        }
        let mut taints = self
            .taints
            .iter()
            .filter(|it| it.is_hard() || !attempt.ignores_soft_taints);
        if let Some(taint) = taints.find(|taint| !needs.tolerates(taint)) {
            return Err(Obstacle::Taint.because(format!("does not tolerate the taint `{taint}`")));
        }
        let of_volumes = Requirements::from_iter(volumes.iter().cloned());
        let asked = Requirements::from_iter(attempt.requirements.entries().chain(volumes).cloned());
        let is_relevant =
            |key: &str| asked.get(key).is_some() || [label::ZONE, label::ZONE_ID].contains(&key);
        let own = self.requirements.iter().filter(|(key, _)| is_relevant(key));
        let merged = own.flat_map(|(_, it)| it.entries()).chain(asked.entries());
        let merged = Requirements::from_iter(merged.cloned());

        let conflicts = (of_volumes.iter()).any(|(key, wanted)| {
            !self.offers(key, wanted) || merged.get(key).is_some_and(Constraint::allows_no_value)
        });
        if !conflicts
            && (!self.zones.is_complete() || self.zones.allowed_by(&merged).next().is_some())
        {
            return Ok(merged);
        }
        let zone_of =
            |it: &Requirements| it.get(label::ZONE).or(it.get(label::ZONE_ID)).map(describe);
        let wants = match (of_volumes.iter().next(), zone_of(&attempt.requirements)) {
            (Some((_, volume)), None) => format!("its volume needs {}; ", describe(volume)),
            (Some((_, volume)), Some(zone)) => {
                format!("needs {zone}, and its volume {}; ", describe(volume))
            }
            (None, zone) => String::from_iter(zone.map(|zone| format!("needs {zone}; "))),
        };
        let has = match self.zones_for(&self.requirements).as_deref() {
            Some([]) => "the pool's class has no subnet in the pool's zones".into(),
            Some(zones) => format!("the pool launches in {}", list(zones, 6)),
            None => "the pool cannot launch there".into(),
        };
        Err(Obstacle::Zone.because(wants + &has))
    }

    fn zones_for(&self, requirements: &Requirements) -> Option<Vec<Text>> {
        if self.zones.is_complete() {
            return Some(
                self.zones
                    .allowed_by(requirements)
                    .map(Text::from)
                    .collect(),
            );
        }
        let listed = requirements.get(label::ZONE)?.listed()?;
        Some(listed.into_iter().map(Text::from).collect())
    }

    fn fit(&self, attempt: &Attempt, needs: &Needs, volumes: &Term) -> Result<Fit, Rejection> {
        let merged = self.admit(attempt, needs, volumes)?;
        let narrowed = self.narrowed(&merged);
        let machines = narrowed.as_ref().unwrap_or(&self.machines).iter();
        let mut machines =
            Vec::from_iter(machines.filter(|it| may_meet(&self.launchable, &it.instance, &merged)));
        if machines.is_empty() {
            return Err(self.no_instance_type(&attempt.requirements));
        }
        let mut requests = needs.requests.iter();
        requests.try_for_each(|(resource, amount)| {
            self.keep_large_enough(&mut machines, resource, *amount)
        })?;
        self.check_min_values(&machines)?;
        if let Some(reason) = &self.unavailable {
            return Err(Obstacle::Unavailable.because(reason));
        }
        self.keep_within_limits(&mut machines, needs)?;

        let allowed = |key, values: &[&'static str]| {
            let constraint = merged.get(key).or(self.requirements.get(key));
            Vec::from_iter(
                values
                    .iter()
                    .copied()
                    .filter(|it| constraint.is_none_or(|c| c.allows(Some(it)))),
            )
        };
        let mut architectures = allowed(label::ARCH, &["amd64", "arm64"]);
        architectures.retain(|arch| {
            machines.iter().any(|it| {
                it.instance
                    .fact(fact::ARCH)
                    .is_none_or(|it| it == Some(arch))
            })
        });
        Ok(Fit {
            instance_types: Vec::from_iter(machines.iter().filter_map(|it| it.name.clone())).into(),
            capacity_types: allowed(label::CAPACITY_TYPE, &["on-demand", "reserved", "spot"]),
            zones: self.zones_for(&merged),
            is_static: self.spec.replicas().is_some(),
            doubt: (needs
                .claims_devices
                .then(|| "it has a DRA resource claim, which is not forecast".into()))
            .or_else(|| self.doubt_of_zone(attempt, volumes, &merged))
            .or_else(|| self.doubt_of_type(attempt, &machines))
            .or_else(|| self.doubt_of_size(needs, &machines)),
            architectures,
        })
    }

    /// With no catalogue, the pod's own selectors may tell more of the machine than the pool does.
    fn narrowed(&self, merged: &Requirements) -> Option<Vec<Machine<'a>>> {
        let pool = &self.launchable;
        let mut facts = merged.iter().filter_map(|(key, _)| pool.provider.fact(key));
        (pool.catalog.is_none() && facts.any(|fact| fact != fact::ARCH)).then(|| {
            let entries = pool.requirements.entries().chain(merged.entries());
            self.stock.machines(&Launchable {
                requirements: entries.cloned().collect(),
                ..pool.clone()
            })
        })
    }

    fn no_instance_type(&self, wanted: &Requirements) -> Rejection {
        let facts = wanted
            .iter()
            .filter(|(key, _)| self.launchable.provider.fact(key).is_some());
        let facts = Vec::from_iter(facts.map(|(_, wanted)| describe(wanted)));
        Obstacle::InstanceType.because(match self.machines.is_empty() || facts.is_empty() {
            true => "no instance type meets the pool's own requirements".into(),
            false => format!(
                "needs {}; none of the pool's instance types has that",
                list(facts, 3)
            ),
        })
    }

    fn supply(&self, machine: &Machine<'_>, resource: &str, amount: Quantity) -> Supply {
        match machine.supply(&self.launchable, resource, amount.to_f64()) {
            Supply::Short if self.overlaid.contains(resource) => Supply::Unknown,
            supply => supply,
        }
    }

    fn keep_large_enough(
        &self,
        machines: &mut Vec<&Machine<'_>>,
        resource: &str,
        requested: Quantity,
    ) -> Result<(), Rejection> {
        let largest = machines
            .iter()
            .filter_map(|it| it.possible.get(resource))
            .reduce(f64::max);
        machines.retain(|it| self.supply(it, resource, requested) != Supply::Short);
        if !machines.is_empty() {
            return Ok(());
        }
        let has = match largest.and_then(|it| Quantity::parse(&format!("{it:.3}"))) {
            Some(most) => format!(
                "the pool's nodes have at most {} for a pod",
                amount(resource, most)
            ),
            None => "none of the pool's instance types has that".into(),
        };
        Err(Obstacle::Size.because(format!(
            "requests {} {resource}; {has}",
            amount(resource, requested)
        )))
    }

    /// Only a catalogue lists all the types that are left.
    fn check_min_values(&self, machines: &[&Machine<'_>]) -> Result<(), Rejection> {
        let entries = self
            .requirements
            .entries()
            .filter(|_| self.launchable.catalog.is_some());
        let mut short = entries.filter_map(|entry| {
            let (least, fact) = entry
                .min_values
                .zip(self.launchable.provider.fact(&entry.key))?;
            let values: Option<BTreeSet<_>> =
                machines.iter().map(|it| it.instance.fact(fact)).collect();
            let left = Some(values?.len()).filter(|left| *left < least)?;
            Some(format!(
                "leaves {left} of the {least} values that the pool's `minValues` needs of `{}`",
                entry.key
            ))
        });
        short
            .next()
            .map_or(Ok(()), |reason| Err(Obstacle::Size.because(reason)))
    }

    fn keep_within_limits(
        &self,
        machines: &mut Vec<&Machine<'_>>,
        needs: &Needs,
    ) -> Result<(), Rejection> {
        for (resource, &(limit, used)) in &self.limits {
            let room = limit.to_f64() - used.to_f64();
            let requested = needs.requests.get(resource).map_or(0.0, |it| it.to_f64());
            let is_full = room <= 0.0 && ["cpu", "memory"].contains(&resource.as_str());
            machines.retain(|it| {
                !is_full && it.usage(&self.launchable, resource).max(requested) <= room
            });
            if machines.is_empty() {
                let [shown_limit, shown_used] = [limit, used].map(|it| amount(resource, it));
                return Err(Obstacle::Limits.because(match limit == Quantity::ZERO || used == Quantity::ZERO {
                    true => format!("`limits.{resource}` is {shown_limit}, which leaves no room for its node"),
                    false => format!("`limits.{resource}` leaves no room for its node: {shown_used} of {shown_limit} in use"),
                }));
            }
        }
        Ok(())
    }

    /// A zone that the pool lists is taken to have a subnet, unless the subnets are changing.
    fn doubt_of_zone(
        &self,
        attempt: &Attempt,
        volumes: &Term,
        merged: &Requirements,
    ) -> Option<String> {
        let mut asked = attempt.requirements.entries().chain(volumes);
        let picks_zone = asked.any(|entry| {
            let key = label::canonical(&entry.key);
            let is_listed = self
                .requirements
                .get(key)
                .is_some_and(|it| it.has(Operator::In));
            [label::ZONE, label::ZONE_ID].contains(&key)
                && entry.operator == Operator::In
                && (!is_listed || self.zones.is_changing())
        });
        (picks_zone && self.zones.allowed_by(merged).next().is_none()).then(|| {
            "it needs a certain zone, and the zones of the pool's class are unknown".into()
        })
    }

    /// A pool that names no family can launch whatever a pod selects.
    fn doubt_of_type(&self, attempt: &Attempt, machines: &[&Machine<'_>]) -> Option<String> {
        let (_, wanted) = attempt.requirements.iter().find(|(key, wanted)| {
            let fact = self
                .launchable
                .provider
                .fact(key)
                .filter(|it| *it != fact::ARCH);
            let is_unknown = |fact| {
                machines
                    .iter()
                    .all(|it| !it.instance.title.is_empty() && it.instance.fact(fact).is_none())
            };
            fact.is_some_and(is_unknown)
                && !wanted.allows(None)
                && self.requirements.get(key).is_none()
        })?;
        Some(self.not_known_to_have(&describe(wanted)))
    }

    fn doubt_of_size(&self, needs: &Needs, machines: &[&Machine<'_>]) -> Option<String> {
        let lacking = |machine: &&Machine<'_>| {
            let mut requests = needs.requests.iter();
            requests.find(|(name, amount)| self.supply(machine, name, **amount) != Supply::Enough)
        };
        let lacking: Option<Vec<_>> = machines.iter().map(lacking).collect();
        let &(resource, &requested) = lacking?.first()?;
        Some(self.not_known_to_have(&format!("{} {resource}", amount(resource, requested))))
    }

    fn not_known_to_have(&self, what: &str) -> String {
        match self.launchable.catalog {
            None if self.launchable.provider.is_ec2 => {
                format!("only a `catalog` can tell whether an instance type has {what}")
            }
            _ => format!("no instance type is known to have {what}"),
        }
    }
}

/// The pool's side leaves out what Karpenter has added to it.
fn describe_offer(key: &str, offered: &Constraint) -> String {
    match offered.listed().filter(|values| !values.is_empty()) {
        Some(values) => {
            let only = Requirements::from_iter([Requirement::one_of(key, values)]);
            String::from_iter(only.get(key).map(describe))
        }
        None => describe(offered),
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
