//! Lays a plan out so that a fleet's worth fits on a screen.

use std::collections::BTreeMap;

use super::comparison::{WaveImpact, add_waves};
use super::group::{Group, describe_nodes};
use super::{ClusterPlan, workloads};
use crate::model::code::Severity;
use crate::model::humanize::{count, list, tally};
use crate::report::page::plain;
use crate::report::{Page, SharedFinding, Tone, notes};

pub fn page(clusters: &[ClusterPlan], notices: &[String], waves: &[WaveImpact]) -> Page {
    let mut page = Page::default();
    for headline in [workloads::headline(clusters), headline(clusters)]
        .into_iter()
        .flatten()
    {
        page.paragraph(plain(headline));
    }
    add_waves(&mut page, waves);
    workloads::add_to(&mut page, clusters);
    if !notices.is_empty() {
        page.heading("Changes to the fleet and its safeguards");
        notices
            .iter()
            .for_each(|notice| page.item([Tone::Warn.on(notice)], []));
    }
    add_troubles(&mut page, clusters);
    let findings = clusters
        .iter()
        .map(|cluster| (cluster.name.as_str(), cluster.findings.clone()));
    let findings = SharedFinding::merge(findings).into_iter();
    // A page that is too long loses its end, so errors come before the changes.
    let (errors, warnings): (Vec<_>, Vec<_>) =
        findings.partition(|shared| shared.finding.severity == Severity::Error);
    add_findings(&mut page, "Errors", &errors);
    let groups = Group::all(clusters);
    if !groups.is_empty() {
        page.heading("Changes");
        groups.iter().for_each(|group| group.add_to(&mut page));
    }
    add_server_warnings(&mut page, clusters);
    add_findings(&mut page, "Warnings", &warnings);
    notes::add_to(&mut page, clusters.iter().map(|it| (&it.name, &it.notes)));
    page.paragraph(plain(summary(clusters)));
    page
}

fn add_findings(page: &mut Page, heading: &str, findings: &[SharedFinding]) {
    if !findings.is_empty() {
        page.heading(heading);
    }
    findings.iter().for_each(|finding| finding.add_to(page));
}

fn add_server_warnings(page: &mut Page, clusters: &[ClusterPlan]) {
    let mut warnings = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        for warning in &cluster.server_warnings {
            warnings.entry(warning).or_default().push(&cluster.name);
        }
    }
    if !warnings.is_empty() {
        page.heading("Warnings from the API server");
    }
    for (warning, names) in warnings {
        let title = format!("{} in {}:", warning.id(), list(names, 4));
        page.item([plain(title), Tone::Warn.on(&warning.message)], []);
    }
}

/// What a reviewer most needs to know. `None` if nothing changes.
pub(super) fn headline(clusters: &[ClusterPlan]) -> Option<String> {
    let changing: Vec<_> = clusters
        .iter()
        .filter(|cluster| !cluster.changes.is_empty())
        .collect();
    let number =
        |test: fn(&ClusterPlan) -> bool| changing.iter().filter(|cluster| test(cluster)).count();
    let disrupted = number(|cluster| {
        cluster
            .nodes
            .as_ref()
            .is_some_and(|nodes| nodes.disrupted() + nodes.retiring + nodes.already_drifted > 0)
    });
    let uncounted = number(|cluster| cluster.nodes.is_none());
    let stopped = number(|cluster| {
        let mut stopped = cluster.changes.iter().filter(|change| change.is_stopped);
        stopped.any(|change| {
            change
                .nodes
                .as_ref()
                .is_none_or(|nodes| nodes.disrupted() > 0)
        })
    });
    let counted = describe_nodes(changing.iter().flat_map(|cluster| &cluster.nodes))
        .filter(|_| disrupted > 0);
    let sentences = [
        counted.map(|nodes| format!("In {}, this {nodes}.", count(disrupted, "cluster"))),
        (uncounted > 0).then(|| {
            format!(
                "This can replace nodes in {}, whose nodes were not counted.",
                count(uncounted, "cluster")
            )
        }),
        (stopped > 0).then(|| {
            format!(
                "Changes that are stopped for now would disrupt nodes in {}.",
                count(stopped, "cluster")
            )
        }),
    ];
    let said: Vec<_> = sentences.into_iter().flatten().collect();
    match said[..] {
        _ if changing.is_empty() => None,
        [] if clusters
            .iter()
            .any(|cluster| cluster.cluster_error.is_some()) =>
        {
            Some("No node is replaced in the clusters that could be read.".into())
        }
        [] => Some("No node is replaced.".into()),
        _ => Some(said.join(" ")),
    }
}

/// What concerns whole clusters, with each cause told once.
fn add_troubles(page: &mut Page, clusters: &[ClusterPlan]) {
    let mut troubles = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        let held = cluster
            .message
            .iter()
            .filter(|_| cluster.changes.is_empty());
        let errors = cluster.cluster_error.iter().map(|error| ("error", error));
        for trouble in errors.chain(held.map(|message| ("held", message))) {
            troubles.entry(trouble).or_default().push(&cluster.name);
        }
    }
    if !troubles.is_empty() {
        page.heading("Clusters");
    }
    for ((label, cause), names) in troubles {
        page.item(
            [
                Tone::Bad.on(label),
                plain(format!("in {}: {cause}", list(names, 4))),
            ],
            [],
        );
    }
}

fn summary(clusters: &[ClusterPlan]) -> String {
    let changes: Vec<_> = clusters
        .iter()
        .flat_map(|cluster| &cluster.changes)
        .collect();
    let is_quiet = |cluster: &&ClusterPlan| {
        cluster.error.is_none() && cluster.hold.is_none() && cluster.changes.is_empty()
    };
    let quiet = clusters.iter().filter(is_quiet).count();
    let failing = clusters
        .iter()
        .filter(|cluster| cluster.error.is_some())
        .count();
    let states = tally(changes.iter().map(|change| change.state));
    let sentences = [
        (
            changes.len(),
            format!("{}: {states}.", count(changes.len(), "change")),
        ),
        (quiet, format!("No change in {}.", count(quiet, "cluster"))),
        (failing, format!("Errors in {}.", count(failing, "cluster"))),
    ];
    let said = sentences.into_iter().filter(|(number, _)| *number > 0);
    said.map(|(_, text)| text).collect::<Vec<_>>().join(" ")
}
