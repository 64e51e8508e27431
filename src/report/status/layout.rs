//! The status report for people: a table, then each cause once, however many clusters have it.

use std::collections::BTreeMap;

use super::ClusterStatus;
use crate::decide::health::{CauseGroup, Code, Health, Pool, group_by_cause};
use crate::model::humanize::{count, list, name_of, tally, thousands};
use crate::report::page::{Cell, plain};
use crate::report::{Page, Tone};

/// Up to this many clusters, everything is shown. Past it, the rest of these apply.
const FEW_CLUSTERS: usize = 10;
const MAX_ROWS: usize = 20;
const MAX_CAUSES: usize = 20;
const MAX_EXAMPLES: usize = 2;
const MAX_NAMES: usize = 5;

pub fn page(clusters: &[ClusterStatus]) -> Page {
    let mut page = Page::default();
    let is_brief = clusters.len() > FEW_CLUSTERS;
    let most = |limit| if is_brief { limit } else { usize::MAX };
    if is_brief {
        add_clusters(&mut page, clusters);
    } else {
        let header = &[
            "Cluster",
            "Health",
            "Karpenter",
            "Pool",
            "Ready",
            "Nodes",
            "CPU",
            "Memory",
            "Other limits",
        ];
        page.table(header, clusters.iter().flat_map(pool_rows).collect());
    }

    let findings = clusters.iter().flat_map(|cluster| {
        let findings = cluster.findings.iter();
        findings.map(|finding| (cluster.name.as_str(), finding))
    });
    let groups = group_by_cause(findings);
    let (shown, rest) = groups.split_at(groups.len().min(most(MAX_CAUSES)));
    for group in shown {
        add_cause(&mut page, group, most(MAX_EXAMPLES));
    }
    if !rest.is_empty() {
        let codes = tally(rest.iter().map(|group| group.lead.code));
        page.paragraph(plain(format!(
            "{}: {codes}.",
            count(rest.len(), "more cause")
        )));
    }
    add_interventions(&mut page, clusters, most(MAX_NAMES));
    add_unread(&mut page, clusters, most(MAX_NAMES));

    if is_brief {
        page.paragraph(plain(versions(clusters)));
        page.paragraph(
            Tone::Quiet.on("`--cluster NAME` shows a cluster in full, and `-o json` has all."),
        );
    }
    let states = tally(clusters.iter().map(|cluster| cluster.health));
    page.paragraph(plain(format!(
        "{}: {states}.",
        count(clusters.len(), "cluster")
    )));
    page
}

fn cluster_cells(cluster: &ClusterStatus) -> Vec<Cell> {
    vec![
        plain(&cluster.name),
        Tone::from(cluster.health).on(name_of(cluster.health)),
        plain(cluster.karpenter_version.as_deref().unwrap_or_default()),
    ]
}

fn pool_rows(cluster: &ClusterStatus) -> Vec<Vec<Cell>> {
    let row = |pool: Vec<Cell>| [cluster_cells(cluster), pool].concat();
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

/// One row for each of the worst clusters.
fn add_clusters(page: &mut Page, clusters: &[ClusterStatus]) {
    let mut worst: Vec<_> = clusters.iter().collect();
    worst.sort_by_key(|cluster| cluster.health);
    if worst.len() > MAX_ROWS {
        worst.retain(|cluster| cluster.health != Health::Healthy);
        worst.truncate(MAX_ROWS);
    }
    let row = |cluster: &&ClusterStatus| {
        let mut codes: Vec<_> = cluster
            .findings
            .iter()
            .map(|finding| finding.code)
            .collect();
        codes.dedup();
        let rest = vec![
            plain(cluster.nodes().map(thousands).unwrap_or_default()),
            plain(list(codes.into_iter().map(name_of), 2)),
        ];
        [cluster_cells(cluster), rest].concat()
    };
    let mut rows: Vec<_> = worst.iter().map(row).collect();
    if !rows.is_empty() && rows.len() < clusters.len() {
        rows.push(vec![
            Tone::Quiet.on(format!("({} more)", thousands(clusters.len() - rows.len()))),
        ]);
    }
    page.table(
        &["Cluster", "Health", "Karpenter", "Nodes", "Findings"],
        rows,
    );
}

fn add_cause(page: &mut Page, group: &CauseGroup<'_>, most_examples: usize) {
    let clusters = group.clusters();
    let code = format!("{} ({})", group.lead.headline, name_of(group.lead.code));
    page.heading(match (clusters.len(), group.since()) {
        (1, _) => code,
        (many, None) => format!("{code}, in {}", count(many, "cluster")),
        (many, Some(since)) => format!("{code}, in {} since {since:.0}", count(many, "cluster")),
    });
    let (shown, rest) = group
        .members
        .split_at(group.members.len().min(most_examples));
    let mut said = Vec::new();
    for (cluster, finding) in shown {
        let mut title = vec![
            Tone::from(finding.severity).on(name_of(finding.severity)),
            plain(cluster),
        ];
        title.extend((finding.object.name != "*").then(|| plain(&finding.object)));
        title.extend(
            finding
                .since
                .map(|since| Tone::Quiet.on(format!("since {since:.0}"))),
        );
        let evidence = finding
            .evidence
            .iter()
            .map(|text| (Tone::Quiet, format!("> {text}")));
        let lines = [(Tone::Plain, finding.message.clone())]
            .into_iter()
            .chain(evidence);
        let new: Vec<_> = lines.filter(|line| !said.contains(line)).collect();
        page.item(
            title,
            new.iter()
                .map(|(tone, text)| tone.on(text))
                .collect::<Vec<_>>(),
        );
        said.extend(new);
    }
    if !rest.is_empty() {
        let mut names: Vec<_> = rest.iter().map(|(cluster, _)| cluster).collect();
        names.dedup();
        page.item([plain(format!("also in {}", list(names, MAX_NAMES)))], []);
    }
    let mut advised = vec![""];
    for (_, finding) in shown {
        if !advised.contains(&finding.advice.as_str()) {
            page.item([Tone::Good.on("fix:"), plain(&finding.advice)], []);
            advised.push(&finding.advice);
        }
    }
}

fn add_interventions(page: &mut Page, clusters: &[ClusterStatus], most: usize) {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        for pool in &cluster.pools {
            for text in &pool.interventions {
                places
                    .entry(text)
                    .or_default()
                    .push(format!("{}/{}", cluster.name, pool.name));
            }
        }
    }
    if !places.is_empty() {
        page.heading("interventions");
    }
    for (text, pools) in places.iter().take(most) {
        page.item([plain(format!("{}: {text}", list(pools, MAX_NAMES)))], []);
    }
    if places.len() > most {
        page.item(
            [plain(format!(
                "and {} more",
                thousands(places.len() - most)
            ))],
            [],
        );
    }
}

/// The parts that could not be read. A cluster that gave nothing has a finding that says so.
fn add_unread(page: &mut Page, clusters: &[ClusterStatus], most: usize) {
    let mut by_error = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        let mut codes = cluster.findings.iter().map(|finding| finding.code);
        let is_told = codes.any(|code| matches!(code, Code::Unreachable | Code::KarpenterMissing));
        if let Some(error) = cluster.error.as_ref().filter(|_| !is_told) {
            by_error.entry(error).or_default().push(&cluster.name);
        }
    }
    if by_error.is_empty() {
        return;
    }
    page.heading("could not be read");
    for (error, names) in by_error.iter().take(most) {
        page.item(
            [Tone::Bad.on("unknown"), plain(list(names, MAX_NAMES))],
            [plain(error)],
        );
    }
    let rest: Vec<_> = by_error.values().skip(most).flatten().collect();
    if !rest.is_empty() {
        page.item([plain(format!("also in {}", list(rest, MAX_NAMES)))], []);
    }
}

/// The commonest first.
fn versions(clusters: &[ClusterStatus]) -> String {
    let mut counts = BTreeMap::new();
    for cluster in clusters {
        let version = cluster.karpenter_version.as_deref();
        *counts.entry(version.unwrap_or("unknown")).or_insert(0) += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, clusters)| std::cmp::Reverse(*clusters));
    let counts = (counts.iter())
        .map(|(version, clusters)| format!("{version} in {}", count(*clusters, "cluster")));
    format!("Karpenter: {}.", list(counts, MAX_NAMES))
}
