//! One pool of one cluster, in full: its nodes, and its week's budget.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::decide::health::Finding;
use crate::model::karpenter::{
    Allowance, Budgets, Claim, DateTime, PoolSpec, Reason, Requirements, WEEK, label,
};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    pub claim: String,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub capacity_type: Option<String>,
    #[schemars(with = "Option<DateTime>")]
    pub created: Option<Timestamp>,
    pub registered: bool,
    pub leaving: bool,
    /// Karpenter's reason, if it has marked the node for replacement.
    pub drift: Option<String>,
    /// The keys of the requirements that it breaks: its pool's, a guardrail's, or those of a pool whose label it has.
    pub breaks: BTreeSet<String>,
}

impl NodeReport {
    pub fn new(claim: &Claim, requirements: &Requirements, findings: &[Finding]) -> Self {
        let value = |key: &str| label::value(&claim.metadata.labels, key);
        let broken = requirements.iter().filter(|(key, constraint)| {
            value(key).is_some_and(|found| !constraint.allows(Some(found)))
        });
        let found = findings
            .iter()
            .filter_map(|it| it.offenders.get(claim.name()));
        Self {
            name: claim.display_name().into(),
            claim: claim.name().into(),
            instance_type: value(label::INSTANCE_TYPE).map(String::from),
            zone: value(label::ZONE).map(String::from),
            capacity_type: value(label::CAPACITY_TYPE).map(String::from),
            created: claim.metadata.creation_timestamp.get(),
            registered: claim.status.conditions.is_true("Registered"),
            leaving: claim.is_deleting(),
            drift: (claim.is_drifted()).then(|| claim.drift_reason().unwrap_or("Drifted").into()),
            breaks: broken
                .map(|(key, _)| key.into())
                .chain(found.flatten().cloned())
                .collect(),
        }
    }
}

/// How many nodes may go at once, through a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct BudgetSpan {
    #[schemars(with = "DateTime")]
    pub from: Timestamp,
    #[schemars(with = "DateTime")]
    pub until: Timestamp,
    /// `None` where nothing limits them.
    pub nodes: Option<usize>,
}

impl BudgetSpan {
    /// Seven days from the start of today, in UTC as Karpenter's schedules are.
    pub fn week(pool: PoolSpec<'_>, reason: Reason, nodes: usize, now: Timestamp) -> Vec<Self> {
        let midnight = now.as_second() - now.as_second().rem_euclid(24 * 3600);
        let start = Timestamp::from_second(midnight).unwrap_or(now);
        let week = start..start.checked_add(WEEK).unwrap_or(start);
        let mut spans: Vec<Self> = Vec::new();
        for (piece, allowed) in Budgets::of(pool, reason).timeline(nodes, week) {
            let nodes = match allowed {
                Allowance::Nodes(nodes) => Some(nodes),
                Allowance::Unlimited => None,
            };
            match spans.last_mut() {
                Some(last) if last.nodes == nodes => last.until = piece.end,
                _ => spans.push(Self {
                    from: piece.start,
                    until: piece.end,
                    nodes,
                }),
            }
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_week_shows_the_hours_that_no_budget_covers() {
        let office = json!({"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"});
        let spec = json!({"disruption": {"budgets": [office]}});
        let monday_noon = "2024-01-01T12:00:00Z".parse().unwrap();
        let week = BudgetSpan::week(PoolSpec(&spec), Reason::Drifted, 10, monday_noon);
        let hours =
            |span: &BudgetSpan| (span.until.duration_since(span.from).as_hours(), span.nodes);
        let week: Vec<_> = week.iter().map(hours).collect();
        assert_eq!(week[..3], [(9, None), (8, Some(0)), (16, None)]);
        assert_eq!((week.len(), week[10]), (11, (55, None)));
    }
}
