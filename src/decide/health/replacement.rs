//! Drifted nodes that Karpenter is not replacing, and what holds them.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::blocker::Blocker;
use super::index::{ClusterIndex, PoolIndex};
use super::limits::{TightestLimit, is_turned_off};
use super::{Code, Finding, Severity, termination};
use crate::model::dead_nodes::describe_dead;
use crate::model::humanize::{count, list, name_of};
use crate::model::karpenter::{
    Allowance, Budgets, Claim, DO_NOT_DISRUPT, Event, Node, Quantity, Reason, Stage, is_cast_ai_key,
};

struct Stall<'a> {
    claim: &'a Claim,
    blocker: Blocker,
    event: Option<&'a Event>,
}

/// The drifted claims of one pool that are not on their way.
#[derive(Default)]
pub struct Stalls<'a> {
    by_claim: BTreeMap<&'a str, Stall<'a>>,
    /// The dead claims, if they use the whole budget. No wait ends that.
    dead: Vec<&'a str>,
}

impl<'a> Stalls<'a> {
    pub fn find(facts: &ClusterIndex<'a>, pool: &PoolIndex<'a>) -> Self {
        let mut drifted = pool.running().filter(|claim| claim.is_drifted()).peekable();
        if drifted.peek().is_none() {
            return Self::default();
        }
        let pace = Pace::of(facts, pool);
        let stall = |claim: &'a Claim| Some((claim.name(), pace.stall(facts, pool, claim)?));
        Self {
            by_claim: drifted.filter_map(stall).collect(),
            dead: match pace {
                Pace::Dead(claims) => claims,
                _ => Vec::new(),
            },
        }
    }

    pub fn blocker_of(&self, claim: &Claim) -> Option<Blocker> {
        Some(self.by_claim.get(claim.name())?.blocker)
    }

    /// One for each blocker.
    pub fn findings(&self, facts: &ClusterIndex<'_>, pool: &PoolIndex<'_>) -> Vec<Finding> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for stall in self.by_claim.values() {
            let patience = facts.settings.replacement_stalled_after;
            if !self.dead.is_empty() || facts.older(stall.claim.drifted_since(), patience) {
                groups.entry(stall.blocker).or_default().push(stall);
            }
        }
        let finding = |(blocker, stalls): (Blocker, Vec<&Stall<'_>>)| {
            let names = list(stalls.iter().map(|stall| stall.claim.display_name()), 2);
            let nodes = count(stalls.len(), "drifted node");
            let why = match self.dead[..] {
                [] => blocker.describe().into(),
                _ => describe_dead(&self.dead),
            };
            let message = format!("{nodes} cannot be replaced ({names}): {why}");
            let finding = (Code::ReplacementStalled.on(&pool.id(), Severity::Warning, message))
                .because(name_of(blocker))
                .since(
                    stalls
                        .iter()
                        .filter_map(|stall| stall.claim.drifted_since())
                        .min(),
                )
                .quoting(
                    stalls
                        .iter()
                        .filter_map(|stall| Some(&stall.event?.message)),
                )
                .advising(blocker.advice());
            match cast_ai_mark(facts, pool, &stalls) {
                Some(mark) => Finding {
                    message: format!(
                        "{}; Cast AI has a hand in this pool (`{mark}`)",
                        finding.message
                    ),
                    advice: format!(
                        "{} Check Cast AI's settings first: it may have set this, and would set it again.",
                        finding.advice
                    ),
                    ..finding
                },
                None => finding,
            }
        };
        groups.into_iter().map(finding).collect()
    }
}

/// How a pool's replacing goes as a whole.
enum Pace<'a> {
    /// The budget is zero at all times.
    Forbidden,
    /// These claims' nodes are not Ready, and use the whole budget.
    Dead(Vec<&'a str>),
    /// Nodes are going, or wait for the budget's next window.
    OnSchedule,
    /// None has been seen to go, but new ones come. One look at a cluster misses those that went.
    Growing,
    Still(Option<Blocker>),
}

impl<'a> Pace<'a> {
    fn of(facts: &ClusterIndex<'_>, pool: &PoolIndex<'a>) -> Self {
        let (now, patience) = (facts.clock.now(), facts.settings.replacement_stalled_after);
        let budgets = Budgets::of(pool.spec, Reason::Drifted);
        let initialized = || {
            pool.claims
                .iter()
                .filter(|claim| claim.has_reached(Stage::Initialized))
        };
        let total = initialized().count().max(1);
        let allowance = budgets.allowance(total, now);
        if allowance == Allowance::Nodes(0) && budgets.always_zero() {
            return Self::Forbidden;
        }
        let dead = pool.running().filter(|claim| {
            let since = facts
                .observed
                .node_of(claim)
                .and_then(Node::readiness_changed);
            facts.observed.is_dead(claim) && !facts.within(since, facts.settings.grace)
        });
        let dead = Vec::from_iter(dead.map(|claim| claim.name()));
        if allowance != Allowance::Nodes(0) && allowance <= Allowance::Nodes(dead.len()) {
            return Self::Dead(dead);
        }
        let lately = now.checked_sub(patience).unwrap_or(Timestamp::MIN)..now;
        let was_closed = allowance == Allowance::Nodes(0)
            || (budgets.timeline(total, lately)).any(|(_, allowed)| allowed == Allowance::Nodes(0));
        let is_going = |claim: &&Claim| {
            claim.is_drifted() && claim.is_deleting() && !termination::is_stuck(facts, claim)
        };
        let went = (pool.dead.iter())
            .any(|dead| dead.claim.is_drifted() && facts.within(dead.gone, patience));
        if was_closed || went || pool.claims.iter().any(is_going) {
            return Self::OnSchedule;
        }
        let limit = pool.spec.limits().get("nodes").copied();
        if (limit.zip(pool.spec.replicas()))
            .is_some_and(|(limit, replicas)| limit <= Quantity::units(replicas))
        {
            return Self::Still(Some(Blocker::Limits));
        }
        let grows = |pool: &PoolIndex<'_>| {
            let mut fresh = pool.claims.iter().filter(|claim| !claim.is_drifted());
            fresh.any(|claim| facts.within(claim.metadata.creation_timestamp.get(), patience))
        };
        // A pool that is turned off has its replacements launched by the others.
        if grows(pool) || (is_turned_off(pool) && facts.pools.values().any(grows)) {
            return Self::Growing;
        }
        let is_unready = |claim| {
            facts
                .observed
                .node_of(claim)
                .is_some_and(|node| !node.is_ready())
        };
        let busy = initialized().filter(|claim| claim.is_deleting() || is_unready(claim));
        Self::Still(if allowance <= Allowance::Nodes(busy.count()) {
            Some(Blocker::BudgetInUse)
        } else {
            TightestLimit::of(pool)
                .filter(TightestLimit::is_reached)
                .map(|_| Blocker::Limits)
        })
    }

    fn stall(
        &self,
        facts: &ClusterIndex<'a>,
        pool: &PoolIndex<'a>,
        claim: &'a Claim,
    ) -> Option<Stall<'a>> {
        let stall = |blocker, event| {
            Some(Stall {
                claim,
                blocker,
                event,
            })
        };
        if matches!(self, Self::Forbidden) {
            return stall(
                Blocker::Budget,
                facts.latest_event(["NodePool", "", pool.name], Event::BLOCKED),
            );
        }
        if matches!(self, Self::Dead(_)) {
            return stall(Blocker::BudgetInUse, None);
        }
        let node = facts.observed.node_of(claim);
        if node
            .and_then(|node| node.metadata.annotations.get(DO_NOT_DISRUPT))
            .is_some_and(|value| value == "true")
        {
            return stall(Blocker::DoNotDisruptNode, None);
        }
        if !facts.older(
            claim.drifted_since(),
            facts.settings.replacement_stalled_after,
        ) {
            return None;
        }
        let events = facts.events(["NodeClaim", "", &claim.metadata.name], Event::BLOCKED);
        let said = (events.filter(|event| facts.is_recent(event)))
            .filter_map(|event| Some((Blocker::in_message(&event.message)?, event)))
            // With a grace period, pods hold up consolidation but not this.
            .filter(|(blocker, _)| !blocker.is_pods() || claim.grace_period().is_none())
            .max_by_key(|(blocker, event)| (blocker.is_pods(), event.last));
        match (self, said) {
            (Self::Forbidden | Self::Dead(_) | Self::OnSchedule, _) => None,
            (_, Some((blocker, event))) if blocker.is_pods() => stall(blocker, Some(event)),
            (Self::Growing, _) => None,
            (Self::Still(of_pool), said) => {
                let blocker = of_pool.or(said.map(|(blocker, _)| blocker));
                stall(
                    blocker.unwrap_or(Blocker::Unexplained),
                    said.map(|(_, event)| event),
                )
            }
        }
    }
}

/// Cast AI replaces nodes by its own plan, and edits pools and nodes to keep Karpenter out of its way.
fn cast_ai_mark<'a>(
    facts: &ClusterIndex<'a>,
    pool: &PoolIndex<'a>,
    stalls: &[&Stall<'_>],
) -> Option<&'a str> {
    let pool = &pool.object.metadata;
    let nodes = stalls
        .iter()
        .filter_map(|stall| facts.observed.node_of(stall.claim));
    let entries = nodes.flat_map(|node| node.all_labels().chain(node.metadata.annotations.iter()));
    let own = pool
        .labels
        .keys()
        .chain(pool.annotations.keys())
        .map(String::as_str);
    let mut managers = pool
        .managed_fields
        .iter()
        .map(|entry| entry.manager.as_str());
    (own.chain(entries.map(|(key, _)| key))
        .find(|key| is_cast_ai_key(key)))
    .or_else(|| managers.find(|name| name.contains("castai") || name.contains("kentroller")))
}
