//! The document on the whole fleet, which the first page and the API both show.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::attention::{self, AttentionItem};
use crate::decide::capacity::Totals;
use crate::decide::drift::DriftState;
use crate::decide::health::Health;
use crate::engine::{ClusterView, SourceView};
use crate::model::karpenter::StringMap;
use crate::report::RolloutReport;

#[derive(Serialize, JsonSchema)]
pub struct Overview<'a> {
    pub source: SourceView,
    pub attention: Vec<AttentionItem<'a>>,
    /// Of the clusters whose `nodes` are known.
    pub totals: Totals,
    pub clusters: Vec<Brief<'a>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Brief<'a> {
    pub name: &'a str,
    pub labels: &'a StringMap,
    /// Null where the fleet has no `rollout:`.
    pub wave: Option<&'a str>,
    pub health: Health,
    pub state: DriftState,
    pub nodes: Option<usize>,
    /// The one that it follows.
    pub revision: Option<&'a str>,
}

impl<'a> Overview<'a> {
    pub fn of(
        source: SourceView,
        views: &'a [Arc<ClusterView>],
        rollout: Option<&'a RolloutReport>,
    ) -> Self {
        let waves = rollout
            .iter()
            .filter(|it| it.gated)
            .flat_map(|it| &it.waves);
        let waves: BTreeMap<_, _> = waves
            .flat_map(|wave| {
                wave.clusters
                    .iter()
                    .map(|it| (&it.name, wave.name.as_str()))
            })
            .collect();
        let brief = |view: &'a Arc<ClusterView>| Brief {
            name: &view.status.name,
            labels: &view.labels,
            wave: waves.get(&view.status.name).copied(),
            health: view.status.health,
            state: view.drift.state,
            nodes: view.totals.map(|totals| totals.nodes),
            revision: view.revision.as_ref().map(|revision| revision.id.as_str()),
        };
        Self {
            source,
            attention: attention::concerns(views, rollout),
            totals: views.iter().filter_map(|view| view.totals).sum(),
            clusters: views.iter().map(brief).collect(),
        }
    }
}
