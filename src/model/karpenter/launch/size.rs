//! How small a pool's machines can be.

use super::Launchable;
use crate::model::karpenter::{Instance, Provider, fact};

/// EKS Auto Mode launches none of these sizes, and nothing with one vCPU.
const TOO_SMALL_FOR_AUTO_MODE: [&str; 3] = ["nano", "micro", "small"];

impl Launchable<'_> {
    /// A lower bound on a numeric fact, such as `cpu`, among the pool's machines.
    pub fn least(&self, fact: &str) -> u64 {
        let of_machine = |machine: &Instance| match fact {
            fact::CPU => self.vcpus(machine),
            fact::MEMORY if self.provider.is_ec2() => {
                number(machine, fact).or_else(|| ec2_memory(machine))
            }
            _ => number(machine, fact),
        };
        let machines = self.machines();
        let by_type = (machines.iter())
            .filter(|machine| !self.is_too_small(machine))
            .map(|machine| of_machine(machine).unwrap_or(0));
        let by_requirement = self.bounds(fact).map(|(least, _)| least);
        by_type.min().max(by_requirement).unwrap_or(0)
    }

    /// Whether the pool allows machines, but only those that its provider never launches.
    pub fn has_only_too_small(&self) -> bool {
        let machines = self.machines();
        !machines.is_empty() && machines.iter().all(|machine| self.is_too_small(machine))
    }

    fn is_too_small(&self, machine: &Instance) -> bool {
        let size = machine.fact(fact::SIZE).flatten();
        let most_vcpus = || (self.vcpus(machine)).or_else(|| Some(self.bounds(fact::CPU)?.1));
        self.provider == Provider::AutoMode
            && (size.is_some_and(|size| TOO_SMALL_FOR_AUTO_MODE.contains(&size))
                || most_vcpus().is_some_and(|most| most < 2))
    }

    /// The pool's instances, with one for each listed size where only a family is known.
    fn machines(&self) -> Vec<Instance> {
        let sizes = self.listed(fact::SIZE);
        let instances = self.instances().unwrap_or_else(|| vec![Default::default()]);
        let each_size = |instance: Instance| match &sizes {
            Some(sizes) if instance.fact(fact::SIZE).is_none() => (sizes.iter())
                .map(|size| instance.clone().with(fact::SIZE, size))
                .collect(),
            _ => vec![instance],
        };
        (instances.into_iter())
            .flat_map(|instance| each_size(instance.into_owned()))
            .collect()
    }

    /// The least and the greatest number that the pool's requirement on a fact allows.
    fn bounds(&self, fact: &str) -> Option<(u64, u64)> {
        let (_, constraint) = self.on_facts().find(|(read, _)| *read == fact)?;
        if let Some(listed) = constraint.listed() {
            let numbers = listed.iter().filter_map(|value| value.parse::<u64>().ok());
            return numbers.clone().min().zip(numbers.max());
        }
        let range = constraint.range()?;
        let unsigned = |bound: &i128| u64::try_from(*bound).unwrap_or(0);
        Some((unsigned(range.start()), unsigned(range.end())))
    }

    /// From the catalogue, or else from the name.
    fn vcpus(&self, machine: &Instance) -> Option<u64> {
        number(machine, fact::CPU).or_else(|| match self.provider {
            Provider::Aws | Provider::AutoMode => ec2_vcpus(machine),
            Provider::Azure => azure_vcpus(machine),
            Provider::Gcp => gcp_vcpus(machine),
            Provider::Oci | Provider::Other => None,
        })
    }
}

fn number(machine: &Instance, fact: &str) -> Option<u64> {
    machine.fact(fact)??.parse().ok()
}

/// A few old sizes have more than their names say. Those that have fewer are left unknown.
fn ec2_vcpus(machine: &Instance) -> Option<u64> {
    let category = machine.fact(fact::CATEGORY).flatten();
    let family = machine.fact(fact::FAMILY).flatten();
    if category == Some("hpc") || matches!(family, Some("c1" | "m2")) {
        return None;
    }
    match machine.fact(fact::SIZE)?? {
        "medium" => Some(if category? == "t" { 2 } else { 1 }),
        "large" => Some(2),
        "xlarge" => Some(4),
        size => (size.strip_suffix("xlarge")?.parse::<u64>().ok())?.checked_mul(4),
    }
}

/// A lower bound in MiB, for the three categories whose memory follows their vCPUs.
fn ec2_memory(machine: &Instance) -> Option<u64> {
    let per_vcpu = match machine.fact(fact::CATEGORY)?? {
        "c" => 1700,
        "m" => 3750,
        "r" => 7500,
        _ => return None,
    };
    ec2_vcpus(machine)?.checked_mul(per_vcpu)
}

/// As in `n2-standard-16`. In other shapes, such as `a2-highgpu-1g`, the number counts something else.
fn gcp_vcpus(machine: &Instance) -> Option<u64> {
    let mut parts = machine.fact(fact::NAME)??.split('-').skip(1);
    parts
        .next()
        .filter(|shape| matches!(*shape, "standard" | "highmem" | "highcpu"))?;
    parts.next()?.parse().ok()
}

/// From version 3 on, the number in `Standard_D16s_v5` counts vCPUs. `E8-4ds` has four.
fn azure_vcpus(machine: &Instance) -> Option<u64> {
    number(machine, fact::VERSION).filter(|version| *version >= 3)?;
    let name = machine.fact(fact::NAME)??;
    let mut numbers = name.split(|c: char| !c.is_ascii_digit() && c != '-');
    let size = numbers.find(|part| !part.is_empty())?;
    size.rsplit('-').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
    fn no_ec2_name_overstates_its_size_or_is_wrong_about_having_one_vcpu() {
        let table = fleetwright_lab::reference().join("aws-instance-types.tsv");
        let catalog =
            crate::model::karpenter::Catalog::parse(&std::fs::read(table).unwrap()).unwrap();
        let mut known = 0;
        for listed in catalog.types() {
            let real = number(listed, fact::CPU).unwrap();
            let named = Instance::named(Provider::Aws, &listed.title);
            assert!(
                ec2_memory(&named) <= number(listed, fact::MEMORY),
                "{listed:?}"
            );
            if let Some(said) = ec2_vcpus(&named) {
                assert!(said <= real && (said == 1) == (real == 1), "{listed:?}");
                known += 1;
            }
        }
        assert!(known > 1000, "{known}");
    }
}
