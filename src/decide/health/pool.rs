//! Each pool's nodes, and its use against its limits.

use std::collections::{BTreeMap, BTreeSet};

use litemap::LiteMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::index::PoolIndex;
use super::text::{Secrets, quotable};
use crate::model::cluster::Observed;
use crate::model::humanize::amount;
use crate::model::intervention::Interventions;
use crate::model::karpenter::{Condition, ConditionStatus, Quantity};

/// One pool. A count is `None` where its kind could not be read.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub class: Option<String>,
    /// `Unknown` also where Karpenter last spoke of an older spec.
    pub ready: ConditionStatus,
    pub conditions: Vec<Condition>,
    pub replicas: Option<usize>,
    pub nodes: Option<usize>,
    pub ready_nodes: Option<usize>,
    pub claims: Option<usize>,
    pub drifted_nodes: Option<usize>,
    /// CPU, memory, and every resource that the pool limits.
    #[schemars(with = "BTreeMap<String, Usage>")]
    pub usage: LiteMap<String, Usage>,
    /// What we have laid over Git for a while.
    pub interventions: Vec<String>,
}

/// Of one resource, in its base unit: cores, bytes or a count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Usage {
    pub used: Quantity,
    pub limit: Option<Quantity>,
}

impl Usage {
    /// `16 of 200`, or `16` with no limit.
    pub fn describe(self, resource: &str) -> String {
        let used = amount(resource, self.used);
        match self.limit {
            Some(limit) => format!("{used} of {}", amount(resource, limit)),
            None => used,
        }
    }
}

impl Pool {
    pub(super) fn of(observed: &Observed, pool: &PoolIndex<'_>, secrets: &Secrets<'_>) -> Self {
        let claims = observed.claims.is_ok().then_some(&pool.claims);
        let nodes = observed.nodes.is_ok().then_some(&pool.nodes);
        let limits = pool.spec.limits();
        let resources = limits.keys().map(String::as_str).chain(["cpu", "memory"]);
        let resources = Vec::from_iter(BTreeSet::from_iter(resources));
        let usage = |resource: &str| Usage {
            used: pool.object.used(resource, &pool.claims),
            limit: limits.get(resource).copied(),
        };
        let mut conditions = pool.object.status.conditions.0.to_vec();
        for condition in &mut conditions {
            if !condition.message.is_empty() {
                condition.reword(quotable(&condition.message, secrets));
            }
        }
        let ready = pool.object.condition("Ready");
        Self {
            name: pool.name.into(),
            class: pool.spec.class_name().map(String::from),
            ready: ready.map(|ready| ready.status).unwrap_or_default(),
            conditions,
            interventions: Interventions::on(pool.object).describe(),
            replicas: pool.spec.replicas(),
            nodes: nodes.map(Vec::len),
            ready_nodes: nodes.map(|nodes| nodes.iter().filter(|node| node.is_ready()).count()),
            claims: claims.map(Vec::len),
            drifted_nodes: claims
                .map(|claims| claims.iter().filter(|claim| claim.is_drifted()).count()),
            usage: LiteMap::from_sorted_store_unchecked(Vec::from_iter(
                resources.into_iter().map(|it| (it.into(), usage(it))),
            )),
        }
    }

    /// `8`, or `8 (1 not ready, 2 to be replaced)`.
    pub fn describe_nodes(&self) -> String {
        let Some(nodes) = self.nodes else {
            return "unknown".into();
        };
        let notes = [
            (self.ready_nodes.map(|ready| nodes - ready), "not ready"),
            (
                self.claims.map(|claims| claims.saturating_sub(nodes)),
                "not joined",
            ),
            (self.drifted_nodes, "to be replaced"),
        ];
        let notes: Vec<_> = (notes.into_iter())
            .filter_map(|(count, what)| Some(format!("{} {what}", count.filter(|n| *n > 0)?)))
            .collect();
        let wanted = self.replicas.map(|replicas| format!(" of {replicas}"));
        let notes = (!notes.is_empty()).then(|| format!(" ({})", notes.join(", ")));
        format!(
            "{nodes}{}{}",
            wanted.unwrap_or_default(),
            notes.unwrap_or_default()
        )
    }

    pub fn describe_usage(&self, resource: &str) -> String {
        let usage = self.usage.get(resource);
        usage
            .map(|usage| usage.describe(resource))
            .unwrap_or_default()
    }

    /// The limits on anything but CPU and memory.
    pub fn describe_other_limits(&self) -> String {
        let others = (self.usage.iter())
            .filter(|(resource, _)| !matches!(resource.as_str(), "cpu" | "memory"))
            .map(|(resource, usage)| format!("{} {resource}", usage.describe(resource)));
        others.collect::<Vec<_>>().join(", ")
    }
}
