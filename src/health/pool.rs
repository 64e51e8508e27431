//! Each pool's nodes, and its use against its limits.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Code, Finding, Severity};
use crate::cluster::Observed;
use crate::karpenter::{
    Claim, Condition, ConditionStatus, GroupKind, LiveObject, Node, PoolSpec, Quantity,
};
use crate::words::amount;

const NEAR_LIMIT: f64 = 0.9;

/// One pool. A count is `None` where its kind could not be read.
#[derive(Clone, Debug, PartialEq, Serialize)]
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
    pub usage: BTreeMap<String, Usage>,
}

/// Of one resource, in its base unit: cores, bytes or a count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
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

pub fn summarise(observed: &Observed) -> Vec<Pool> {
    let summary = |pool: &LiveObject| {
        let name = &pool.metadata.name;
        let claims: Option<Vec<_>> = observed.claims_of(name).ok().map(Iterator::collect);
        let nodes: Option<Vec<_>> = observed.nodes_of(name).ok().map(Iterator::collect);
        summarise_one(pool, claims.as_deref(), nodes.as_deref())
    };
    observed.pools().map(summary).collect()
}

fn summarise_one(pool: &LiveObject, claims: Option<&[&Claim]>, nodes: Option<&[&Node]>) -> Pool {
    let spec = PoolSpec(&pool.spec);
    let limits = spec.limits();
    let resources: BTreeSet<_> = (limits.keys().map(String::as_str))
        .chain(["cpu", "memory"])
        .collect();
    let usage = |resource: &str| Usage {
        used: pool.used(resource, claims.unwrap_or_default()),
        limit: limits.get(resource).copied(),
    };
    Pool {
        name: pool.metadata.name.clone(),
        class: spec.class().map(|class| class.name),
        ready: pool
            .condition("Ready")
            .map(|ready| ready.status)
            .unwrap_or_default(),
        conditions: pool.status.conditions.0.clone(),
        replicas: spec.replicas(),
        nodes: nodes.map(<[_]>::len),
        ready_nodes: nodes.map(|nodes| nodes.iter().filter(|node| node.is_ready()).count()),
        claims: claims.map(<[_]>::len),
        drifted_nodes: claims
            .map(|claims| claims.iter().filter(|claim| claim.is_drifted()).count()),
        usage: (resources.into_iter())
            .map(|resource| (resource.into(), usage(resource)))
            .collect(),
    }
}

pub fn limit_findings(pool: &Pool) -> impl Iterator<Item = Finding> {
    // A static pool sits at the size that it was given, and a zero limit turns a pool off.
    let limited = pool.usage.iter().filter(|_| pool.replicas.is_none());
    limited.filter_map(|(resource, usage)| {
        let limit = usage.limit.filter(|limit| *limit > Quantity::ZERO)?;
        let (code, effect) = match usage.used.to_f64() / limit.to_f64() {
            1.0.. => (Code::AtLimit, "can launch no more nodes"),
            NEAR_LIMIT.. => (Code::NearLimit, "has little room to grow"),
            _ => return None,
        };
        let message = format!(
            "it uses {} {resource}, and {effect}",
            usage.describe(resource)
        );
        Some(code.on(
            &GroupKind::pool().named(&pool.name),
            Severity::Warning,
            message,
        ))
    })
}
