//! Why it cannot be told whether a pool that seems to fit a pod really does.

use super::Pool;
use crate::decide::placement::attempt::Attempt;
use crate::decide::placement::machine::{Machine, Supply};
use crate::decide::placement::rejection::describe;
use crate::model::humanize::amount;
use crate::model::karpenter::{Operator, Requirements, fact, label};
use crate::model::workload::{Needs, Term};

impl Pool<'_> {
    /// A zone that the pool lists is taken to have a subnet, unless the subnets are changing.
    pub(super) fn doubt_of_zone(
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
    pub(super) fn doubt_of_type(
        &self,
        attempt: &Attempt,
        machines: &[&Machine<'_>],
    ) -> Option<String> {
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

    pub(super) fn doubt_of_size(&self, needs: &Needs, machines: &[&Machine<'_>]) -> Option<String> {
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
