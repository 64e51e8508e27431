//! One pool as the scheduler sees it, and whether a pod fits it.

mod doubt;
mod setup;

use std::collections::{BTreeMap, BTreeSet};

use internment::ArcIntern;

use super::attempt::Attempt;
use super::machine::{Machine, Stock, Supply, may_meet};
use super::rejection::describe;
use super::zones::Zones;
use super::{Obstacle, Rejection};
use crate::model::humanize::{amount, list};
use crate::model::karpenter::{
    Constraint, Launchable, PoolSpec, Quantity, Requirement, Requirements, Taint, Text, fact, label,
};
use crate::model::workload::{Needs, Term, Variant};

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
