//! The report of `zone` and `rollout expedite`: a plan, and for a zone what is left to the operator.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::page::{Cell, plain};
use super::{ClusterPlan, Page, Section, Tone, Verdict};
use crate::decide::plan::ZoneImpact;
use crate::model::dead_nodes::delete_command;
use crate::model::humanize::{count, list};
use crate::model::intervention::Zones;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ClusterIntervention {
    #[serde(flatten)]
    pub plan: ClusterPlan,
    /// Binds a later request to this plan. `None` if there is no plan.
    #[serde(rename = "plan")]
    pub id: Option<String>,
    /// When a zone is avoided, unless the cluster has no such zone.
    pub zone: Option<ZoneImpact>,
    #[serde(skip)]
    pub context: String,
    #[serde(skip)]
    pub known_zones: Zones,
}

/// What a hub answers, and what `--direct` makes for itself.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InterventionReport {
    #[schemars(with = "Vec<ClusterIntervention>")]
    pub clusters: Vec<Value>,
    /// As the command prints it.
    pub text: String,
    pub exit_code: u8,
}

impl InterventionReport {
    pub fn new(clusters: &[ClusterIntervention]) -> Self {
        let verdict = clusters.iter().map(Section::verdict).max();
        Self {
            text: ClusterIntervention::page(clusters).to_plain_text(),
            exit_code: verdict.unwrap_or_default() as u8,
            clusters: clusters.iter().map(|it| json!(it)).collect(),
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self.exit_code {
            0 => Verdict::Clean,
            1 => Verdict::Found,
            _ => Verdict::Incomplete,
        }
    }
}

impl ClusterIntervention {
    pub fn failed(name: &str, cause: String) -> Self {
        Self {
            plan: ClusterPlan::failed(name, cause),
            id: None,
            zone: None,
            context: String::new(),
            known_zones: Zones::new(),
        }
    }

    /// What avoiding the zone leaves to the operator.
    pub fn zone_lines(&self, zone: &ZoneImpact) -> Vec<Cell> {
        let left = zone
            .left_alone
            .iter()
            .map(|(pool, why)| Tone::Warn.on(format!("pool `{pool}` is left alone: {why}")));
        let tied = (!zone.tied_workloads.is_empty()).then(|| {
            Tone::Warn.on(format!(
                "tied to the zone by a volume, and so cannot move: {}",
                list(&zone.tied_workloads, 10)
            ))
        });
        let full = zone
            .no_room
            .iter()
            .map(|(pool, why)| Tone::Warn.on(format!("pool `{pool}` has no room: {why}")));
        let dead = (!zone.dead_claims.is_empty()).then(|| {
            let (nodes, command) = (
                count(zone.dead_claims.len(), "dead node"),
                delete_command(&zone.dead_claims),
            );
            plain(format!(
                "to remove its {nodes}: `{command} --context {}`",
                self.context
            ))
        });
        left.chain(tied).chain(full).chain(dead).collect()
    }
}

impl Section for ClusterIntervention {
    fn verdict(&self) -> Verdict {
        self.plan.verdict()
    }

    fn page(clusters: &[Self]) -> Page {
        let mut page =
            ClusterPlan::page(&Vec::from_iter(clusters.iter().map(|it| it.plan.clone())));
        let zones = clusters
            .iter()
            .filter_map(|it| Some((it, it.zone.as_ref()?)));
        let lines = zones.map(|(it, zone)| {
            (
                format!("{} in {}", zone.name, it.plan.name),
                it.zone_lines(zone),
            )
        });
        let lines = Vec::from_iter(lines.filter(|(_, lines)| !lines.is_empty()));
        if !lines.is_empty() {
            page.heading("Left to you");
        }
        for (title, lines) in lines {
            page.item([plain(title)], lines);
        }
        page
    }
}
