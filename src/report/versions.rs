//! The report of `versions`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::page::plain;
use super::{ClusterStatus, Page, Section, Tone, Verdict, notes};
use crate::decide::health::{Code, Finding, Severity};
use crate::decide::inventory::Upgrade;
use crate::model::humanize::{count, list, name_of};
use crate::model::karpenter::Text;

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterVersions {
    pub name: String,
    pub error: Option<String>,
    pub kubernetes_version: Option<Text>,
    /// The nodes of each version.
    pub kubelets: BTreeMap<Text, usize>,
    pub karpenter_version: Option<String>,
    pub image_families: BTreeSet<String>,
    pub findings: Vec<Finding>,
    /// Only where a target was given.
    pub upgrade: Option<Upgrade>,
}

impl ClusterVersions {
    pub fn new(status: &ClusterStatus, upgrade: Option<Upgrade>) -> Self {
        let mut kubelets = BTreeMap::new();
        for (version, nodes) in status
            .classes
            .iter()
            .flat_map(|it| &it.images)
            .flat_map(|it| &it.kubelets)
        {
            *kubelets.entry(version.clone()).or_default() += nodes;
        }
        let findings = status.findings.iter().filter(|it| {
            matches!(
                it.code,
                Code::KarpenterTooOld | Code::UnsupportedImageFamily
            )
        });
        let unread = || {
            status
                .kubernetes_version
                .is_none()
                .then(|| "the control plane's version could not be read".into())
        };
        Self {
            name: status.name.clone(),
            error: status.error.clone().or_else(unread),
            kubernetes_version: status.kubernetes_version.clone(),
            karpenter_version: status.karpenter_version.clone(),
            image_families: status
                .classes
                .iter()
                .filter_map(|it| it.family.clone())
                .collect(),
            findings: findings.cloned().collect(),
            kubelets,
            upgrade,
        }
    }
}

impl Section for ClusterVersions {
    fn verdict(&self) -> Verdict {
        match &self.upgrade {
            _ if self.error.is_some() => Verdict::Incomplete,
            Some(upgrade) if !upgrade.blockers.is_empty() => Verdict::Found,
            Some(upgrade) if !upgrade.unknown.is_empty() => Verdict::Incomplete,
            None if self.findings.iter().any(|it| it.severity < Severity::Info) => Verdict::Found,
            _ => Verdict::Clean,
        }
    }

    fn page(clusters: &[Self]) -> Page {
        let mut page = Page::default();
        let row = |it: &Self| {
            let kubelets = it
                .kubelets
                .iter()
                .map(|(version, nodes)| format!("{version} ({nodes})"));
            let cells = [
                it.name.clone(),
                it.kubernetes_version.as_deref().unwrap_or("unknown").into(),
                list(kubelets, 3),
                it.karpenter_version.as_deref().unwrap_or("unknown").into(),
                list(&it.image_families, 3),
            ];
            cells.map(plain).into()
        };
        page.table(
            &[
                "Cluster",
                "Control plane",
                "Kubelets",
                "Karpenter",
                "Image families",
            ],
            clusters.iter().map(row).collect(),
        );
        let mut section = |heading, tone, lines: &dyn Fn(&Self) -> Vec<String>| {
            notes::add_shared(
                &mut page,
                heading,
                tone,
                clusters.iter().map(|it| (&it.name, lines(it))),
            );
        };
        section("Findings", Tone::Warn, &|it| {
            let describe =
                |it: &Finding| format!("{}: {} {}", name_of(it.code), it.message, it.advice);
            it.findings.iter().map(describe).collect()
        });
        let upgrade = |it: &Self| it.upgrade.clone().unwrap_or_default();
        section("Blocks the upgrade", Tone::Bad, &|it| upgrade(it).blockers);
        section("Could not be judged", Tone::Bad, &|it| upgrade(it).unknown);
        section("Check first", Tone::Warn, &|it| upgrade(it).warnings);
        let rolls = clusters.iter().flat_map(|cluster| {
            upgrade(cluster).rolls.into_iter().map(move |roll| {
                let nodes = format!("{}{}", if roll.certain { "" } else { "up to " }, roll.nodes);
                [cluster.name.clone(), roll.class, nodes, roll.reason]
                    .map(plain)
                    .into()
            })
        });
        let rolls = Vec::from_iter(rolls);
        if !rolls.is_empty() {
            page.heading("Nodes that it replaces");
            page.table(&["Cluster", "Class", "Nodes", "Why"], rolls);
        }
        notes::add_errors(&mut page, clusters.iter().map(|it| (&it.name, &it.error)));
        if clusters.iter().any(|it| it.upgrade.is_some()) {
            let ready = clusters
                .iter()
                .filter(|it| it.verdict() == Verdict::Clean)
                .count();
            let nodes = count(clusters.iter().map(|it| upgrade(it).nodes()).sum(), "node");
            page.paragraph(plain(format!(
                "Nothing blocks it in {ready} of {}. It replaces up to {nodes}.",
                count(clusters.len(), "cluster")
            )));
        }
        page
    }
}
