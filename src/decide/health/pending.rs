//! The finding `pods-pending`.

use std::collections::{BTreeMap, BTreeSet};

use super::consequence::stops_launches;
use super::index::{ClusterIndex, PoolIndex};
use super::pods::{Refusal, Waiting};
use super::{Code, Finding, Severity};
use crate::model::humanize::{count, list, name_of};
use crate::model::karpenter::GroupKind;

const STATIC_ADVICE: &str = "Raise `replicas`, or add a pool without it. A static pool never grows for a pod, whatever `limits.nodes` allows.";

/// One for each namespace and reason. `others` are the findings about the pools.
pub fn findings(facts: &ClusterIndex<'_>, others: &[Finding]) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for waiting in &facts.waiting {
        if facts.older(waiting.since, facts.settings.pods_pending_after) {
            let group = groups.entry((&waiting.pod.workload.namespace, waiting.refusal));
            group.or_default().push(waiting);
        }
    }
    let finding = |((namespace, refusal), pods): ((&String, Refusal), Vec<&Waiting<'_>>)| {
        let causes = BTreeSet::from_iter(pods.iter().map(|it| Cause::of(facts, it, others)));
        let names = list(pods.iter().map(|waiting| &waiting.pod.name), 2);
        let (reason, advice) = describe(&causes, pods.len());
        let message = format!(
            "no node for {} ({names}): {reason}",
            count(pods.len(), "pod")
        );
        let evidence = pods.iter().map(|waiting| match waiting.event {
            Some(event) => event.message.clone(),
            None => format!("the scheduler: {}", waiting.verdict.message),
        });
        let id = GroupKind::new("", "Namespace").named(namespace);
        (Code::PodsPending.on(&id, Severity::Error, message))
            .because(name_of(refusal))
            .since(pods.iter().filter_map(|waiting| waiting.since).min())
            .quoting(evidence)
            .advising(advice)
    };
    groups.into_iter().map(finding).collect()
}

/// Why one pod gets no node.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'a> {
    /// No pool fits it, for this reason.
    Stranded(&'a str),
    AllStatic,
    /// Each pool that fits it launches nothing. Karpenter leaves such pools out of its answer.
    Needs(Vec<Unavailable<'a>>),
    Other(Refusal),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Unavailable<'a> {
    Failing(&'a str, Code),
    Full(&'a str),
    Static(&'a str),
}

impl<'a> Cause<'a> {
    fn of(facts: &ClusterIndex<'a>, pod: &'a Waiting<'a>, others: &[Finding]) -> Self {
        let unavailable = |pool: &PoolIndex<'a>| {
            let mut findings = others.iter().filter(|it| it.object == pool.id());
            match findings.find(|it| stops_launches(it)) {
                Some(error) => Some(Unavailable::Failing(pool.name, error.code)),
                None if pod.limited.contains(&pool.name) => Some(Unavailable::Full(pool.name)),
                None => pool.spec.replicas().map(|_| Unavailable::Static(pool.name)),
            }
        };
        let is_static = |pool: &PoolIndex<'_>| pool.spec.replicas().is_some();
        let suited = facts
            .pools
            .values()
            .filter(|pool| pod.prospects.has(pool.name));
        match (
            suited.map(unavailable).collect::<Option<Vec<_>>>(),
            &pod.prospects.stranded,
        ) {
            (Some(pools), _)
                if !facts.pools.is_empty()
                    && facts.pools.values().all(is_static)
                    && pools.iter().all(|it| matches!(it, Unavailable::Static(_))) =>
            {
                Self::AllStatic
            }
            (Some(pools), _) if !pools.is_empty() => Self::Needs(pools),
            (_, Some(reason)) => Self::Stranded(reason),
            _ => Self::Other(pod.refusal),
        }
    }

    /// What is wrong, and what to do. `subject` is as in "it needs".
    fn explain(&self, subject: &str) -> (String, String) {
        match self {
            Self::Stranded(reason) => (
                format!("no pool fits: {reason}"),
                "`fleetwright placement --live` gives each pool's reason. Change the workload, or a pool.".into(),
            ),
            Self::AllStatic => ("every pool is static, so none launches a node for a pod".into(), STATIC_ADVICE.into()),
            Self::Needs(pools) => {
                let (needed, mut fixes): (Vec<_>, Vec<_>) = pools.iter().map(Unavailable::explain).unzip();
                fixes.dedup();
                fixes.truncate(2);
                (format!("{subject} {}", list(needed, 2)), fixes.join(" "))
            }
            Self::Other(refusal) => {
                let (reason, advice) = refusal.explain();
                (reason.into(), advice.into())
            }
        }
    }
}

impl Unavailable<'_> {
    fn explain(&self) -> (String, String) {
        match self {
            Self::Failing(pool, code) => (
                format!("pool `{pool}`, which cannot launch"),
                format!("Fix `{}` on pool `{pool}` first.", name_of(code)),
            ),
            Self::Full(pool) => (
                format!("pool `{pool}`, whose limits leave no room"),
                format!("Raise the limits of pool `{pool}`."),
            ),
            Self::Static(pool) => (
                format!("pool `{pool}`, which is static"),
                STATIC_ADVICE.into(),
            ),
        }
    }
}

/// The first cause, and the second if the pods have more than one.
fn describe(causes: &BTreeSet<Cause<'_>>, pods: usize) -> (String, String) {
    let mut each = causes.iter();
    match (each.next(), each.next()) {
        (Some(first), Some(second)) => {
            let (first, second) = (first.explain("some need"), second.explain("they need"));
            let others = if causes.len() == 2 {
                "the others"
            } else {
                "others"
            };
            let advice = if first.1 == second.1 {
                first.1
            } else {
                format!("{} {}", first.1, second.1)
            };
            (format!("{}; for {others}, {}", first.0, second.0), advice)
        }
        (only, _) => only
            .map(|it| it.explain(if pods == 1 { "it needs" } else { "they need" }))
            .unwrap_or_default(),
    }
}
