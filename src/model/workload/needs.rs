//! What a pod asks of a node.

use std::cmp::Reverse;

use super::spec::{Amounts, Container, PodSpec, Resources};
use crate::model::karpenter::{Pairs, Requirement, Taint, Toleration, label};

/// Requirements that must all hold.
pub type Term = Vec<Requirement>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    pub selector: Term,
    /// Of its node affinity. One of them must hold, if there are any.
    pub required: Vec<Term>,
    /// The heaviest first.
    pub preferred: Vec<Term>,
    /// As the scheduler totals them.
    pub requests: Amounts,
    /// Whether it has a claim for Dynamic Resource Allocation.
    pub claims_devices: bool,
    /// Whether its affinity names a node, as that of every DaemonSet's pod does.
    pub names_node: bool,
    tolerations: Vec<Toleration>,
    zone_spread: Option<ZoneSpread>,
}

/// While there are fewer than `zones` zones, each takes only so many of a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ZoneSpread {
    zones: usize,
    pods_per_zone: usize,
}

impl Needs {
    pub(super) fn of(spec: PodSpec, labels: &Pairs) -> Self {
        let (requests, zone_spread) = (requests(&spec), zone_spread(&spec, labels));
        let mut affinity = spec.affinity.node_affinity;
        affinity.preferred.sort_by_key(|it| Reverse(it.weight));
        let required = affinity.required.node_selector_terms;
        let preferred = affinity.preferred.into_iter();
        let selector = spec.node_selector.into_iter();
        Self {
            selector: (selector.map(|(key, value)| Requirement::one_of(key, [value]))).collect(),
            names_node: required.iter().any(|term| !term.match_fields.is_empty()),
            required: (required.into_iter().map(|it| it.match_expressions)).collect(),
            preferred: preferred
                .map(|it| it.preference.match_expressions)
                .collect(),
            claims_devices: !spec.resource_claims.is_empty(),
            tolerations: spec.tolerations,
            requests,
            zone_spread,
        }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|it| it.tolerates(taint))
    }

    /// How many zones it takes to run that many such pods.
    pub fn zones_for(&self, pods: usize) -> usize {
        (self.zone_spread).map_or(1, |it| it.zones.min(pods.div_ceil(it.pods_per_zone)))
    }
}

fn zone_spread(spec: &PodSpec, labels: &Pairs) -> Option<ZoneSpread> {
    let is_zone = |key: &str| label::canonical(key) == label::ZONE;
    let repels_its_own = spec.affinity.pod_anti_affinity.required.iter().any(|term| {
        is_zone(&term.topology_key) && term.label_selector.iter().any(|it| it.matches(labels))
    });
    if repels_its_own {
        return Some(ZoneSpread {
            zones: usize::MAX,
            pods_per_zone: 1,
        });
    }
    let mut constraints = spec.topology_spread_constraints.iter();
    let spread = constraints
        .find(|it| is_zone(&it.topology_key) && it.when_unsatisfiable == "DoNotSchedule")?;
    Some(ZoneSpread {
        zones: spread.min_domains?,
        pods_per_zone: spread.max_skew.max(1),
    })
}

/// Sidecars run beside everything after them. Other init containers run one at a time.
fn requests(spec: &PodSpec) -> Amounts {
    let (mut running, mut peak) = (Amounts::new(), Amounts::new());
    for container in &spec.init_containers {
        let with_it = sum(running.clone(), &requested(&container.resources));
        raise(&mut peak, &with_it);
        if is_sidecar(container) {
            running = with_it;
        }
    }
    let containers = spec.containers.iter();
    let mut total = containers.fold(running, |all, it| sum(all, &requested(&it.resources)));
    raise(&mut total, &peak);
    total.extend(spec.resources.requests.clone());
    sum(total, &spec.overhead)
}

fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

/// A limit with no request is the request too. The server fills that in for pods, but not for templates.
fn requested(resources: &Resources) -> Amounts {
    let all = resources.limits.iter().chain(&resources.requests);
    all.map(|(name, amount)| (name.clone(), *amount)).collect()
}

fn sum(mut total: Amounts, more: &Amounts) -> Amounts {
    for (name, &amount) in more {
        let entry = total.entry(name.clone()).or_default();
        *entry = *entry + amount;
    }
    total
}

fn raise(floor: &mut Amounts, to: &Amounts) {
    for (name, &amount) in to {
        let entry = floor.entry(name.clone()).or_default();
        *entry = amount.max(*entry);
    }
}
