//! How fast a pool's nodes can go, and what will hold them up.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::eviction::{self, Protected};
use crate::model::cluster::Observed;
use crate::model::dead_nodes::describe_dead;
use crate::model::humanize::{amount, count, list, span};
use crate::model::karpenter::{
    Allowance, Budgets, Claim, DO_NOT_DISRUPT, LiveObject, PoolSpec, Quantity, Reason,
};

/// How far ahead to look for a change in the budget.
const HORIZON: SignedDuration = SignedDuration::from_hours(366 * 24);

/// One live pool, under the spec that it will have.
pub struct Pace<'a> {
    pool: &'a LiveObject,
    spec: PoolSpec<'a>,
    observed: &'a Observed,
    claims: Vec<&'a Claim>,
    budgets: Budgets,
    now: Timestamp,
}

impl<'a> Pace<'a> {
    pub fn of(
        pool: &'a LiveObject,
        spec: &'a Value,
        observed: &'a Observed,
        now: Timestamp,
    ) -> Self {
        Self {
            pool,
            spec: PoolSpec(spec),
            observed,
            claims: observed
                .claims_of(&pool.metadata.name)
                .into_iter()
                .flatten()
                .collect(),
            budgets: Budgets::of(PoolSpec(spec), Reason::Drifted),
            now,
        }
    }

    /// For nodes that go for another reason than drift.
    pub fn for_reason(self, reason: Reason) -> Self {
        Self {
            budgets: Budgets::of(self.spec, reason),
            ..self
        }
    }

    /// The claims that a budget's percentage is of.
    fn counted(&self) -> impl Iterator<Item = &'a Claim> {
        self.claims.iter().copied().filter(|claim| {
            let conditions = &claim.status.conditions;
            conditions.is_true("Initialized") && !conditions.is_true("InstanceTerminating")
        })
    }

    /// Those that use up the budget already, whatever the cause.
    fn busy(&self) -> usize {
        let is_busy = |claim: &&Claim| self.is_dead(claim) || is_going(claim);
        self.counted().filter(is_busy).count()
    }

    /// Its node is not ready, and nothing is removing it.
    fn is_dead(&self, claim: &Claim) -> bool {
        self.observed.is_dead(claim) && !is_going(claim)
    }

    pub fn allowance(&self) -> Allowance {
        self.budgets
            .allowance(self.counted().count().max(1), self.now)
    }

    /// How many more nodes may start to go now.
    pub fn free(&self) -> usize {
        match self.allowance() {
            Allowance::Nodes(nodes) => nodes.saturating_sub(self.busy()),
            Allowance::Unlimited => usize::MAX,
        }
    }

    pub fn next_change(&self) -> Option<(Timestamp, Allowance)> {
        let (present, end) = (self.allowance(), self.now.checked_add(HORIZON).ok()?);
        let mut pieces = self
            .budgets
            .timeline(self.counted().count().max(1), self.now..end);
        pieces
            .find(|(_, allowed)| *allowed != present)
            .map(|(piece, allowed)| (piece.start, allowed))
    }

    /// `the budget lets no node go now, and 3 nodes at once from Mon 17:00 UTC (in 5 hours)`.
    pub fn describe(&self) -> String {
        let words = |allowance| match allowance {
            Allowance::Nodes(0) => "no node go".into(),
            Allowance::Nodes(nodes) => format!("{} go at once", count(nodes, "node")),
            Allowance::Unlimited => "every node go at once".into(),
        };
        let mut text = format!("the budget lets {}", words(self.allowance()));
        if let Some((time, next)) = self.next_change() {
            let wait = self.now.duration_until(time);
            let day = if wait < SignedDuration::from_hours(6 * 24) {
                "%a"
            } else {
                "%F"
            };
            let time = time.strftime(&format!("{day} %H:%M")).to_string();
            text += &format!(
                " now, and {} from {time} UTC (in {})",
                words(next),
                span(wait)
            );
        }
        match self.busy() {
            busy if busy == 0 || self.dead_nodes().is_some() => text,
            busy => format!("{text}, less {busy} not ready or already going"),
        }
    }

    /// What stands in the way of replacing these claims.
    pub fn blockers(&self, going: &[&Claim]) -> Vec<String> {
        let of_pool = [
            self.budget_blocker(),
            self.dead_nodes(),
            self.protected_nodes(going),
        ];
        let of_pods = eviction::stalls(&Protected::on(going, self.observed, self.now));
        of_pool.into_iter().flatten().chain(of_pods).collect()
    }

    fn budget_blocker(&self) -> Option<String> {
        match (self.allowance(), self.next_change()) {
            (Allowance::Nodes(0), None) => {
                Some("the budget for `Drifted` is 0 at all times".into())
            }
            (Allowance::Nodes(0), Some((time, _))) => {
                Some(format!("the budget for `Drifted` is 0 until {time}"))
            }
            _ => None,
        }
    }

    /// Nodes that are not ready count against the budget, so enough of them stop even their own
    /// replacement. A budget that is zero for now is judged by its next value.
    fn dead_nodes(&self) -> Option<String> {
        let dead = self.counted().filter(|claim| self.is_dead(claim));
        let dead: Vec<_> = dead.map(|claim| claim.name()).collect();
        let allowance = match self.allowance() {
            Allowance::Nodes(0) => self.next_change()?.1,
            allowance => allowance,
        };
        (allowance <= Allowance::Nodes(dead.len())).then(|| describe_dead(&dead))
    }

    pub fn protected_nodes(&self, going: &[&Claim]) -> Option<String> {
        let nodes = going
            .iter()
            .filter_map(|claim| self.observed.node_of(claim));
        let protected: Vec<_> = nodes
            .filter(|node| {
                node.metadata
                    .annotations
                    .get(DO_NOT_DISRUPT)
                    .is_some_and(|value| value == "true")
            })
            .map(|node| &node.metadata.name)
            .collect();
        (!protected.is_empty()).then(|| {
            format!(
                "`do-not-disrupt` on {}: {}",
                count(protected.len(), "node"),
                list(protected, 3)
            )
        })
    }

    /// A replacement launches before the old node goes, so it needs room under the limits.
    pub fn no_headroom(&self, going: &[&Claim]) -> Option<String> {
        self.spec.limits().into_iter().find_map(|(resource, limit)| {
            let used = self.pool.used(&resource, &self.claims);
            let smallest = going.iter().map(|claim| claim.capacity(&resource)).min()?;
            (smallest > Quantity::ZERO && used + smallest > limit).then(|| {
                let [used, limit] = [used, limit].map(|quantity| amount(&resource, quantity));
                format!("`limits.{resource}` leaves no room for a replacement: {used} of {limit} in use")
            })
        })
    }
}

pub fn is_going(claim: &Claim) -> bool {
    claim.is_deleting() || claim.status.conditions.is_true("DisruptionReason")
}
