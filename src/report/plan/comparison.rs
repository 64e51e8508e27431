//! The report of `plan --base`.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{ClusterPlan, layout};
use crate::model::humanize::thousands;
use crate::report::page::plain;
use crate::report::{Format, Page, Printout, Section, Verdict};

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// Changes to what protects the fleet.
    pub notices: Vec<String>,
    /// Only from a hub.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveImpact>,
    pub clusters: Vec<ClusterPlan>,
}

/// The totals of one wave's clusters.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaveImpact {
    name: String,
    clusters: Vec<String>,
    /// How many of them have a change.
    changed: usize,
    /// Those whose nodes are in no total.
    uncounted: usize,
    replaced: usize,
    maybe_replaced: usize,
    removed: usize,
    /// At most so many more go once the changes that are held or blocked go ahead.
    held: usize,
    workloads: usize,
}

impl Comparison {
    pub fn by_wave(
        notices: Vec<String>,
        clusters: Vec<ClusterPlan>,
        waves: Vec<(String, Vec<String>)>,
    ) -> Self {
        let impact = |(name, members): (String, Vec<String>)| {
            let plans = Vec::from_iter(clusters.iter().filter(|it| members.contains(&it.name)));
            let nodes = plans.iter().flat_map(|it| &it.nodes);
            WaveImpact {
                changed: plans.iter().filter(|it| !it.changes.is_empty()).count(),
                uncounted: plans.len() - nodes.clone().count(),
                replaced: nodes.clone().map(|it| it.replaced).sum(),
                maybe_replaced: nodes.clone().map(|it| it.maybe_replaced).sum(),
                removed: nodes.map(|it| it.removed).sum(),
                held: plans.iter().map(|it| held_nodes(it)).sum(),
                workloads: plans.iter().map(|it| it.workloads.len()).sum(),
                clusters: members,
                name,
            }
        };
        Self {
            waves: waves.into_iter().map(impact).collect(),
            notices,
            clusters,
        }
    }

    pub fn printout(&self, format: Format) -> Result<Printout, String> {
        let noticed = (!self.notices.is_empty()).then_some(Verdict::Found);
        let verdict = self
            .clusters
            .iter()
            .map(Section::verdict)
            .chain(noticed)
            .max();
        let page = || layout::page(&self.clusters, &self.notices, &self.waves);
        Ok(Printout::new(
            format.print(self, page)?,
            verdict.unwrap_or_default(),
        ))
    }
}

/// A pool and its class can replace the same nodes.
fn held_nodes(plan: &ClusterPlan) -> usize {
    let stopped = plan
        .changes
        .iter()
        .filter(|it| it.is_stopped)
        .flat_map(|it| &it.nodes);
    let named = stopped
        .clone()
        .flat_map(|it| it.names.iter().chain(&it.maybe_names));
    BTreeSet::from_iter(named).len() + stopped.map(|it| it.removed).sum::<usize>()
}

pub(super) fn add_waves(page: &mut Page, waves: &[WaveImpact]) {
    if waves.iter().all(|it| it.changed + it.uncounted == 0) {
        return;
    }
    let row = |it: &WaveImpact| {
        let uncounted = (it.uncounted > 0).then(|| format!("; {} not counted", it.uncounted));
        let clusters = format!(
            "{} of {}{}",
            it.changed,
            it.clusters.len(),
            uncounted.unwrap_or_default()
        );
        let figures = [
            it.replaced,
            it.maybe_replaced,
            it.removed,
            it.held,
            it.workloads,
        ]
        .map(thousands);
        [it.name.clone(), clusters]
            .into_iter()
            .chain(figures)
            .map(plain)
            .collect()
    };
    let header = [
        "WAVE",
        "CLUSTERS CHANGED",
        "NODES REPLACED",
        "MAYBE",
        "REMOVED",
        "HELD",
        "WORKLOADS",
    ];
    page.table(&header, waves.iter().map(row).collect());
}
