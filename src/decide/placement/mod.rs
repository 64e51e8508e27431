//! Which pools can give a pod a node, as Karpenter's scheduler decides it. It packs no bins.
//!
//! ```text
//! pod ──▶ attempts (each with fewer preferences) ──┐
//!                                                  ├──▶ labels, taints, zones, types, size, limits
//! pool, class, catalogue, DaemonSets ──▶ machines ─┘
//! ```

mod attempt;
mod machine;
mod pool;
mod rejection;
mod zones;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use self::attempt::Attempt;
pub use self::pool::Fit;
use self::pool::Pool;
pub use self::rejection::{Obstacle, Rejection};
use crate::model::cluster::Observed;
use crate::model::humanize::count;
use crate::model::karpenter::{Catalog, Claim, ObjectId, Operator, POOL_LABEL, Provider, label};
use crate::model::workload::{Variant, Workload};

/// The specs of a cluster's pools, classes and overlays: as they are, or as they would be.
pub type Specs<'a> = BTreeMap<ObjectId, Cow<'a, Value>>;

pub fn live_specs(observed: &Observed) -> Specs<'_> {
    let present = observed.objects().filter(|live| !live.is_deleting());
    (present.map(|live| (live.id(), Cow::Borrowed(&live.spec)))).collect()
}

/// All that placement depends on, besides the pod.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub specs: &'a Specs<'a>,
    /// For classes' zones, and the nodes that run.
    pub observed: &'a Observed,
    pub catalog: Option<&'a Catalog>,
    /// For the DaemonSets among them, which take room on every node.
    pub workloads: &'a [Workload],
    /// Whether a pool that is full or not Ready at this moment is out of the choice.
    pub weighs_status: bool,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// No pool can give it a node.
    Stranded,
    /// A pool fits as far as can be told.
    Unknown,
    /// It is meant for nodes that Karpenter does not launch.
    NotKarpenter,
    Placed,
}

#[derive(Clone, Debug)]
pub struct Placement<'a> {
    pub verdict: Verdict,
    /// The one that Karpenter would choose; or else a static one that has room for such a pod.
    pub pool: Option<&'a str>,
    /// Every pool, in the order in which Karpenter tries them.
    pub pools: Vec<(&'a str, Result<Fit, Rejection>)>,
}

impl<'a> Placement<'a> {
    pub fn in_pool(&self, name: &str) -> Option<&Result<Fit, Rejection>> {
        let mut pools = self.pools.iter();
        pools.find(|(pool, _)| *pool == name).map(|(_, fit)| fit)
    }

    pub fn fitting(&self) -> impl Iterator<Item = (&'a str, &Fit)> {
        (self.pools.iter()).filter_map(|(name, fit)| Some((*name, fit.as_ref().ok()?)))
    }

    /// Why no pool fits, going by the one that comes nearest.
    pub fn why_not(&self) -> String {
        let rejections =
            (self.pools.iter()).filter_map(|(name, fit)| Some((name, fit.as_ref().err()?)));
        match rejections.min_by_key(|(_, it)| Reverse(it.obstacle)) {
            Some((_, it)) if it.obstacle == Obstacle::EveryPool => it.reason.clone(),
            Some((pool, it)) => format!("pool `{pool}`: {}", it.reason),
            None => "the cluster has no pool".into(),
        }
    }
}

pub struct Scheduler<'a> {
    pools: Vec<Pool<'a>>,
    /// By node. `None` if they were not read.
    claims: Option<HashMap<&'a str, &'a Claim>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(setting: Setting<'a>) -> Self {
        let claims = setting.observed.claims_by_node();
        let pools = setting.specs.iter().filter(|(id, _)| id.is_pool());
        let pools = pools.map(|(id, spec)| Pool::new(setting, &claims, &id.name, spec));
        let mut pools = Vec::from_iter(pools);
        pools.sort_by_key(|pool| Reverse((pool.spec.weight(), pool.name)));
        Self {
            pools,
            claims: setting.observed.claims.is_ok().then_some(claims),
        }
    }

    /// That of the workload's pods which fare worst.
    pub fn place(&self, workload: &Workload) -> Placement<'a> {
        let placements = workload
            .variants
            .iter()
            .map(|variant| self.place_variant(workload, variant));
        let worst = placements.min_by_key(|it| it.verdict);
        let mut placement =
            worst.unwrap_or_else(|| self.reject_all(Verdict::Unknown, "it has no pod template"));
        if placement.verdict == Verdict::Stranded && self.runs_elsewhere(workload) {
            placement.verdict = Verdict::NotKarpenter;
        }
        placement
    }

    pub fn place_variant(&self, workload: &Workload, variant: &Variant) -> Placement<'a> {
        match workload.id.is_bound_to_nodes() {
            true => self.place_daemon(variant),
            false => self.place_pods(variant, workload.replicas),
        }
    }

    /// Whether it has pods on nodes, and none of them on Karpenter's.
    pub fn runs_elsewhere(&self, workload: &Workload) -> bool {
        let mut nodes = workload.nodes.iter();
        let is_ours = |claims: &HashMap<_, _>| nodes.any(|node| claims.contains_key(node.as_str()));
        !workload.nodes.is_empty() && self.claims.as_ref().map(is_ours) == Some(false)
    }

    /// For that many alike pods.
    pub fn place_pods(&self, variant: &Variant, replicas: usize) -> Placement<'a> {
        let attempts = Attempt::of_karpenter(&variant.needs);
        if let Some(ignored) = self.ignored(variant, &attempts) {
            return ignored;
        }
        let on_existing_nodes = Attempt::of_scheduler(&variant.needs);
        let fits = self.pools.iter().map(|pool| match pool.spec.replicas() {
            Some(_) => pool.first_fit(&on_existing_nodes, variant),
            None => pool.first_fit(&attempts, variant),
        });
        let fits = Vec::from_iter(self.pools.iter().zip(fits));
        let candidates = fits
            .iter()
            .filter_map(|(pool, fit)| Some((pool, fit.as_ref().ok()?)));
        let chosen = candidates.min_by_key(|(pool, (attempt, fit))| {
            (
                fit.doubt.is_some(),
                pool.spec.replicas().is_some(),
                *attempt,
            )
        });
        let (verdict, pool) = match chosen {
            Some((pool, (_, fit))) if fit.doubt.is_none() => (Verdict::Placed, Some(pool.name)),
            Some(_) => (Verdict::Unknown, None),
            None => (Verdict::Stranded, None),
        };
        let pools = fits
            .into_iter()
            .map(|(pool, fit)| (pool.name, fit.map(|(_, fit)| fit)));
        let placement = Placement {
            verdict,
            pool,
            pools: pools.collect(),
        };
        let overruled = match verdict {
            Verdict::Stranded => self.unmet_label(&on_existing_nodes),
            _ => self.too_few_zones(&placement, variant, replicas),
        };
        overruled.unwrap_or(placement)
    }

    /// Karpenter launches no node for a DaemonSet. Its pods join those that their selectors allow.
    fn place_daemon(&self, variant: &Variant) -> Placement<'a> {
        let attempts = Attempt::of_scheduler(&variant.needs);
        let pools = self.pools.iter();
        let pools = Vec::from_iter(
            pools.map(|pool| (pool.name, pool.daemon_fit(&attempts, &variant.needs))),
        );
        let verdict = match pools.iter().any(|(_, fit)| fit.is_ok()) {
            true => Verdict::Placed,
            false => Verdict::NotKarpenter,
        };
        Placement {
            verdict,
            pool: None,
            pools,
        }
    }

    /// Karpenter looks only at the first attempt to tell whether a pod is any of its business.
    fn ignored(&self, variant: &Variant, attempts: &[Attempt]) -> Option<Placement<'a>> {
        let first = &attempts.first()?.requirements;
        if variant.needs.names_node
            || first
                .get(label::HOSTNAME)
                .is_some_and(|it| it.has(Operator::In))
        {
            return Some(self.reject_all(Verdict::NotKarpenter, "it asks for a node by name"));
        }
        let pools = first.get(POOL_LABEL).filter(|it| it.allows_no_value())?;
        let verdict = match pools.has(Operator::DoesNotExist) {
            true => Verdict::NotKarpenter,
            false => Verdict::Stranded,
        };
        Some(self.reject_all(
            verdict,
            &format!("Karpenter ignores a pod that asks for `{pools}`"),
        ))
    }

    /// A label that the pod needs in any case, and no pool has, says more than each pool's own reason.
    fn unmet_label(&self, attempts: &[Attempt]) -> Option<Placement<'a>> {
        let unmet = attempts.iter().map(|attempt| {
            let mut wanted = attempt.requirements.iter();
            wanted.find(|(key, wanted)| self.pools.iter().all(|pool| !pool.offers(key, wanted)))
        });
        let (key, wanted) = *unmet.collect::<Option<Vec<_>>>()?.first()?;
        let mut providers = Provider::ALL.iter();
        let verdict = match providers.any(|it| it.node_group_labels.contains(&key)) {
            true => Verdict::NotKarpenter,
            false => Verdict::Stranded,
        };
        let offered = self.pools.iter().map(|pool| &pool.requirements);
        Some(self.reject_all(verdict, &rejection::no_pool_has(key, wanted, offered)))
    }

    /// A pod with a volume has its zone already.
    fn too_few_zones(
        &self,
        placement: &Placement<'a>,
        variant: &Variant,
        replicas: usize,
    ) -> Option<Placement<'a>> {
        let needed = variant.needs.zones_for(replicas);
        if needed < 2 || variant.volumes.iter().any(|term| !term.is_empty()) {
            return None;
        }
        let zones = placement.fitting().map(|(_, fit)| fit.zones.as_ref());
        let zones = BTreeSet::from_iter(zones.collect::<Option<Vec<_>>>()?.into_iter().flatten());
        let reason = format!(
            "its {replicas} pods must spread over {needed} zones; the pools that fit have {}",
            count(zones.len(), "zone")
        );
        (zones.len() < needed).then(|| self.reject_all(Verdict::Stranded, &reason))
    }

    fn reject_all(&self, verdict: Verdict, reason: &str) -> Placement<'a> {
        let reject = |pool: &Pool<'a>| (pool.name, Err(Obstacle::EveryPool.because(reason)));
        Placement {
            verdict,
            pool: None,
            pools: self.pools.iter().map(reject).collect(),
        }
    }
}
