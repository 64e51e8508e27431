//! The workloads that wait for a node, with what each pool says to them.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Finding;
use super::consequence::stops_launches;
use super::index::ClusterIndex;
use super::pods::Waiting;
use crate::model::workload::WorkloadId;

#[derive(Clone, Debug, PartialEq)]
pub struct PendingWorkload {
    pub id: WorkloadId,
    pub pods: usize,
    pub since: Option<Timestamp>,
    /// Each pool, with why it gives no node. `None` where nothing is known to stop it.
    pub pools: Vec<(String, Option<String>)>,
}

impl PendingWorkload {
    /// Its longest-waiting pod stands for each.
    pub(super) fn all(facts: &ClusterIndex<'_>, findings: &[Finding]) -> Vec<Self> {
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for waiting in &facts.waiting {
            workloads
                .entry(&*waiting.pod.workload)
                .or_default()
                .push(waiting);
        }
        let obstacle = |pod: &Waiting<'_>, name: &str| {
            let pool = facts.pools.get(name)?;
            let mut own = findings.iter().filter(|it| it.object == pool.id());
            match own.find(|it| stops_launches(it)) {
                Some(finding) => Some(finding.headline.into()),
                None if pod.limited.contains(&name) => Some("its limits leave no room".into()),
                None => pool
                    .spec
                    .replicas()
                    .map(|_| "it is static, so it launches nothing for a pod".into()),
            }
        };
        let workload = |(id, pods): (&WorkloadId, Vec<&Waiting<'_>>)| {
            let first = pods.iter().min_by_key(|it| it.since)?;
            let pools = first.prospects.rejections.iter();
            let pools = pools
                .map(|(name, why)| (name.clone(), why.clone().or_else(|| obstacle(first, name))));
            Some(Self {
                id: id.clone(),
                pods: pods.len(),
                since: first.since,
                pools: pools.collect(),
            })
        };
        workloads.into_iter().filter_map(workload).collect()
    }
}
