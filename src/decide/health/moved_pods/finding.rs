//! The words of `pods-failing-on-new-nodes`.

use std::collections::BTreeSet;

use super::placed::{Condition, Placed};
use super::roll::edits;
use crate::decide::health::{Code, Finding, Severity};
use crate::model::cluster::Observed;
use crate::model::humanize::{count, list};
use crate::model::karpenter::{GroupKind, LiveObject};
use crate::model::workload::{Pod, PodState};

const ADVICE: &str = "Revert the last change to the pool or its class, or freeze the pool: \
    Karpenter goes on replacing good nodes. Then read those pods' logs.";

pub fn ran_well_before(pool: &str, mut pods: Vec<&Placed<'_>>) -> Finding {
    pods.sort_by_key(|it| &*it.pod.workload);
    let workloads = list(
        BTreeSet::from_iter(pods.iter().map(|it| &*it.pod.workload)),
        3,
    );
    let message = format!(
        "pods that ran well on older nodes fail on {}: {workloads}",
        new_nodes(&pods)
    );
    let evidence = pods.iter().map(|it| {
        let (pod, node) = (it.pod, it.claim.display_name());
        format!(
            "{}/{} on {node}: {}",
            pod.workload.namespace,
            pod.name,
            symptom(pod)
        )
    });
    finding(pool, message, &pods).quoting(evidence)
}

/// Once every old node has gone unseen, nothing tells which workloads ran well, so none is named.
pub fn none_runs(observed: &Observed, pool: &LiveObject, placed: &[Placed<'_>]) -> Option<Finding> {
    let (name, edited) = (pool.metadata.name.as_str(), edits(observed, pool).min()?);
    let pods = placed.iter().filter(|it| {
        it.pool() == name
            && it.condition != Condition::Leaving
            && !it.pod.workload.is_bound_to_nodes()
    });
    let pods = Vec::from_iter(pods);
    let workloads = BTreeSet::from_iter(pods.iter().map(|it| &*it.pod.workload));
    let fails_since_edit = |it: &&Placed<'_>| {
        it.condition == Condition::Failing
            && it.claim.metadata.creation_timestamp.get() >= Some(edited)
    };
    (workloads.len() > 1 && pods.iter().all(fails_since_edit)).then(|| {
        let message = format!(
            "every pod fails on the {} since its spec changed: {} of {}",
            new_nodes(&pods),
            count(pods.len(), "pod"),
            count(workloads.len(), "workload")
        );
        finding(name, message, &pods).quoting(pods.iter().map(|it| symptom(it.pod)))
    })
}

fn new_nodes(pods: &[&Placed<'_>]) -> String {
    let claims = BTreeSet::from_iter(pods.iter().map(|it| &it.claim.metadata.name));
    count(claims.len(), "new node")
}

fn symptom(pod: &Pod) -> String {
    let PodState::Scheduled {
        error, restarts, ..
    } = &pod.state
    else {
        return "Pending".into();
    };
    let state = error.as_deref().unwrap_or("not Ready");
    match restarts {
        0 => state.into(),
        _ => format!("{state}, after {}", count(*restarts as usize, "restart")),
    }
}

fn finding(pool: &str, message: String, pods: &[&Placed<'_>]) -> Finding {
    let since = pods.iter().filter_map(|it| match it.pod.state {
        PodState::Scheduled { since, .. } => since,
        PodState::Unscheduled(_) => None,
    });
    (Code::PodsFailingOnNewNodes.on(&GroupKind::pool().named(pool), Severity::Error, message))
        .because(pool)
        .since(since.min())
        .advising(ADVICE)
}
