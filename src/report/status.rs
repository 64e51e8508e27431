//! The status report: how each cluster is provisioning.

use serde::Serialize;

use super::page::{Cell, plain};
use super::{Page, Section, Tone, Verdict, describe_unknown};
use crate::health::{Assessment, Finding, Health, Pool, Severity, group_by_cause};
use crate::karpenter::ConditionStatus;
use crate::words::{count, list, name_of, tally};

/// One cluster of the status report.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    pub name: String,
    pub health: Health,
    /// `1.14.1`, or what can be known: `1.12 to 1.13`, `1.14 or later`.
    pub karpenter_version: Option<String>,
    /// What could not be read.
    pub error: Option<String>,
    pub pools: Vec<Pool>,
    pub findings: Vec<Finding>,
}

impl ClusterStatus {
    pub fn new(name: &str, assessment: Assessment) -> Self {
        Self {
            name: name.into(),
            health: assessment.health,
            karpenter_version: assessment.karpenter_version,
            error: describe_unknown(&assessment.unknown),
            pools: assessment.pools,
            findings: assessment.findings,
        }
    }

    /// `None` unless every pool's nodes are known.
    pub fn nodes(&self) -> Option<usize> {
        let known = self.error.is_none() || !self.pools.is_empty();
        known.then(|| self.pools.iter().map(|pool| pool.nodes).sum())?
    }
}

impl From<Health> for Tone {
    fn from(health: Health) -> Self {
        match health {
            Health::Failing | Health::Unknown => Self::Bad,
            Health::Degraded => Self::Warn,
            Health::Healthy => Self::Good,
        }
    }
}

impl From<ConditionStatus> for Tone {
    fn from(ready: ConditionStatus) -> Self {
        match ready {
            ConditionStatus::True => Self::Good,
            ConditionStatus::False => Self::Bad,
            ConditionStatus::Unknown => Self::Warn,
        }
    }
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Bad,
            Severity::Warning => Self::Warn,
            Severity::Info => Self::Quiet,
        }
    }
}

impl Section for ClusterStatus {
    fn verdict(&self) -> Verdict {
        match (&self.error, self.health) {
            (Some(_), _) => Verdict::Incomplete,
            (None, Health::Failing) => Verdict::Found,
            (None, _) => Verdict::Clean,
        }
    }

    fn page(clusters: &[Self]) -> Page {
        let mut page = Page::default();
        let header = &[
            "Cluster",
            "Health",
            "Pool",
            "Ready",
            "Nodes",
            "CPU",
            "Memory",
            "Other limits",
        ];
        page.table(header, clusters.iter().flat_map(cluster_rows).collect());
        for cluster in clusters {
            if let Some(error) = &cluster.error {
                page.heading(&cluster.name);
                page.item([Tone::Bad.on("unknown:"), plain(error)], []);
            }
        }
        let findings = clusters.iter().flat_map(|cluster| {
            let findings = cluster.findings.iter();
            findings.map(|finding| (cluster.name.as_str(), finding))
        });
        for group in group_by_cause(findings) {
            page.heading(list(group.clusters(), 5));
            add_finding(&mut page, &group.lead.clone().since(group.since()));
        }
        let states = tally(clusters.iter().map(|cluster| cluster.health));
        page.paragraph(plain(format!(
            "{}: {states}.",
            count(clusters.len(), "cluster")
        )));
        page
    }
}

fn cluster_rows(cluster: &ClusterStatus) -> Vec<Vec<Cell>> {
    let health = Tone::from(cluster.health).on(name_of(cluster.health));
    let row = |pool: Vec<Cell>| [vec![plain(&cluster.name), health.clone()], pool].concat();
    match (&cluster.pools[..], &cluster.error) {
        ([], None) => vec![row(vec![Tone::Quiet.on("(none)")])],
        ([], Some(_)) => vec![row(Vec::new())],
        (pools, _) => pools.iter().map(pool_cells).map(row).collect(),
    }
}

fn pool_cells(pool: &Pool) -> Vec<Cell> {
    vec![
        plain(&pool.name),
        Tone::from(pool.ready).on(name_of(pool.ready)),
        plain(pool.describe_nodes()),
        plain(pool.describe_usage("cpu")),
        plain(pool.describe_usage("memory")),
        plain(pool.describe_other_limits()),
    ]
}

fn add_finding(page: &mut Page, finding: &Finding) {
    let since = finding
        .since
        .map(|since| Tone::Quiet.on(format!("since {since}")));
    let title = [
        Tone::from(finding.severity).on(name_of(finding.severity)),
        plain(name_of(finding.code)),
        plain(&finding.object),
    ];
    let title: Vec<_> = title.into_iter().chain(since).collect();
    page.item(title, [plain(&finding.message)]);
}
