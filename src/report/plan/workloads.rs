//! The workloads that a plan affects, with each effect told once for the clusters that share it.

use std::collections::{BTreeMap, BTreeSet};

use super::ClusterPlan;
use crate::decide::plan::WorkloadEffect;
use crate::model::humanize::{count, list, name_of};
use crate::report::page::plain;
use crate::report::{Page, Tone};

const MAX_LINES: usize = 20;

/// `This strands Deployment shop/web. This moves 2 workloads.`
pub fn headline(clusters: &[ClusterPlan]) -> Option<String> {
    let with = |effect| {
        let all = clusters.iter().flat_map(|cluster| &cluster.workloads);
        let ids = all.filter(|it| it.effect == effect).map(|it| &it.id);
        Some(BTreeSet::from_iter(ids)).filter(|ids| !ids.is_empty())
    };
    let sentences = [
        with(WorkloadEffect::Stranded).map(|ids| format!("This strands {}.", list(ids, 3))),
        with(WorkloadEffect::Blocks).map(|ids| format!("This stalls on {}.", list(ids, 3))),
        with(WorkloadEffect::Moves)
            .map(|ids| format!("This moves {}.", count(ids.len(), "workload"))),
    ];
    Some(Vec::from_iter(sentences.into_iter().flatten()).join(" ")).filter(|it| !it.is_empty())
}

pub fn add_to(page: &mut Page, clusters: &[ClusterPlan]) {
    let mut alike = BTreeMap::<_, (usize, Vec<_>)>::new();
    for cluster in clusters {
        for it in &cluster.workloads {
            let (pods, names) = alike
                .entry((it.effect, &it.id, &it.from, &it.to, &it.reason))
                .or_default();
            *pods += it.pods;
            names.push(&cluster.name);
        }
    }
    if !alike.is_empty() {
        page.heading("Workloads");
    }
    let more = alike.len().saturating_sub(MAX_LINES);
    for ((effect, id, from, to, reason), (pods, names)) in alike.into_iter().take(MAX_LINES) {
        let tone = if effect == WorkloadEffect::Stranded {
            Tone::Bad
        } else {
            Tone::Warn
        };
        let route = from
            .as_ref()
            .zip(to.as_ref())
            .map(|(from, to)| match from == to {
                true => format!(", within pool `{to}`"),
                false => format!(", from pool `{from}` to `{to}`"),
            });
        let what = format!(
            "{id} ({}) in {}{}",
            count(pods, "pod"),
            list(names, 4),
            route.unwrap_or_default()
        );
        page.item([tone.on(name_of(effect)), plain(what)], [plain(reason)]);
    }
    if more > 0 {
        page.item(
            [Tone::Quiet.on(format!("and {more} more; `-o json` has all"))],
            [],
        );
    }
}
