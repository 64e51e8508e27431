//! The finding `pods-pending`.

use std::collections::{BTreeMap, BTreeSet};

use super::consequence::stops_launches;
use super::index::{ClusterIndex, PoolIndex};
use super::pods::{Refusal, Waiting};
use super::{Code, Finding, Severity};
use crate::model::humanize::{count, list, name_of};
use crate::model::karpenter::{GroupKind, PendingPod};

/// One for each namespace and reason. `others` are the findings about the pools.
pub fn findings(facts: &ClusterIndex<'_>, others: &[Finding]) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for waiting in &facts.waiting {
        if facts.older(waiting.since, facts.settings.pods_pending_after) {
            let group = groups.entry((&waiting.pod.namespace, waiting.refusal));
            group.or_default().push(waiting);
        }
    }
    let finding = |((namespace, refusal), pods): ((&String, Refusal), Vec<&Waiting<'_>>)| {
        let (reason, advice) = diagnose(facts, refusal, &pods, others);
        let names = list(pods.iter().map(|waiting| &waiting.pod.name), 2);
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

/// Why none of the pools that a pod selects will launch a node. Karpenter leaves such pools out,
/// so its own answer is about the others, or it gives none.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Unavailable<'a> {
    Failing(&'a str, Code),
    Static(&'a str),
}

impl<'a> Unavailable<'a> {
    /// Empty if the pod selects no pool, or one that can launch.
    fn pools_of(facts: &ClusterIndex<'a>, pod: &PendingPod, others: &[Finding]) -> Vec<Self> {
        let of = |pool: &PoolIndex<'a>| {
            let mut findings = others.iter().filter(|it| it.object == pool.id());
            match findings.find(|it| stops_launches(it)) {
                Some(error) => Some(Self::Failing(pool.name, error.code)),
                None => pool.spec.replicas().map(|_| Self::Static(pool.name)),
            }
        };
        let selected = (facts.pools.values()).filter(|pool| pod.selects(pool.name, pool.spec));
        selected.map(of).collect::<Option<_>>().unwrap_or_default()
    }

    fn reason(&self) -> String {
        match self {
            Self::Failing(pool, _) => format!("pool `{pool}`, which cannot launch"),
            Self::Static(pool) => format!("pool `{pool}`, which is static"),
        }
    }

    fn advice(&self) -> String {
        match self {
            Self::Failing(pool, code) => format!("Fix `{}` on pool `{pool}` first.", name_of(code)),
            Self::Static(_) => STATIC_ADVICE.into(),
        }
    }
}

const STATIC_ADVICE: &str = "Raise `replicas`, or add a pool without it. A static pool never grows for a pod, whatever `limits.nodes` allows.";

/// What is wrong with pods that Karpenter refuses in the same way, and what to do.
fn diagnose(
    facts: &ClusterIndex<'_>,
    refusal: Refusal,
    pods: &[&Waiting<'_>],
    others: &[Finding],
) -> (String, String) {
    let (reason, advice) = refusal.explain();
    let pools = (pods.iter()).map(|waiting| Unavailable::pools_of(facts, waiting.pod, others));
    let (unexplained, pools): (Vec<_>, Vec<_>) = pools.partition(Vec::is_empty);
    let pools = BTreeSet::from_iter(pools.into_iter().flatten());
    let is_static = |pool: &PoolIndex<'_>| pool.spec.replicas().is_some();
    let all_static = !facts.pools.is_empty() && facts.pools.values().all(is_static);
    if all_static
        && pools
            .iter()
            .all(|pool| matches!(pool, Unavailable::Static(_)))
    {
        let reason = "every pool is static, so none launches a node for a pod";
        return (reason.into(), STATIC_ADVICE.into());
    }
    if pools.is_empty() {
        return (reason.into(), advice.into());
    }
    let needed = list(pools.iter().map(Unavailable::reason), 2);
    let mut fixes: Vec<_> = pools.iter().take(2).map(Unavailable::advice).collect();
    fixes.dedup();
    let fixes = fixes.join(" ");
    match (unexplained.is_empty(), pods.len()) {
        (true, 1) => (format!("it needs {needed}"), fixes),
        (true, _) => (format!("they need {needed}"), fixes),
        (false, _) => (
            format!("some need {needed}; for the others, {reason}"),
            format!("{fixes} {advice}"),
        ),
    }
}
