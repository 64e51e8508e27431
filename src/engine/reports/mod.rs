//! The commands that only read. Each runs in a hub for `--hub`, and else in the command's own process.

mod branch;
pub mod capacity;
pub mod doctor;
pub mod inventory;
pub mod placement;
mod target;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::branch::{Branch, BranchCluster};
pub use self::target::{Concurrency, Target};
use super::fleet_state::latest_render;
use super::{ClusterView, FleetState};
use crate::decide::capacity::By;
use crate::decide::drift::UserData;
use crate::io::kube::Scope;
use crate::repo::fleet::{Discovered, Selection, Selector};
use crate::report::{ComparisonReport, DoctorReport, Format, Overrides, Printout};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReportRequest {
    #[serde(flatten)]
    pub command: ReportCommand,
    pub format: Format,
    /// By default, all.
    #[serde(default)]
    pub clusters: Vec<String>,
    pub selector: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "command", rename_all = "kebab-case")]
pub enum ReportCommand {
    Status,
    Drift,
    DriftPatch,
    Plan,
    PlanBase(Branch),
    Capacity {
        by: Vec<String>,
        month: Option<String>,
    },
    Inventory(inventory::Query),
    Compare {
        objects: Vec<String>,
    },
    Placement(placement::Query),
    Doctor,
}

impl ReportRequest {
    /// Some read every chosen cluster afresh.
    pub const DEADLINE: Duration = Duration::from_mins(3);

    pub async fn answer(
        self,
        fleet_state: &FleetState,
        views: &[Arc<ClusterView>],
    ) -> Result<Printout, String> {
        let selector = self
            .selector
            .map(|text| text.parse::<Selector>())
            .transpose();
        let selection = Selection {
            shards: None,
            names: self.clusters,
            selector: selector.map_err(|error| error.to_string())?,
        };
        if let ReportCommand::Capacity {
            by,
            month: Some(month),
        } = &self.command
        {
            let usage = capacity::of_month(fleet_state, month, dimensions(by)?, &selection).await?;
            return usage.printout(self.format);
        }
        let chosen = selection.among(views, |it| (&it.status.name, &it.labels));
        let (chosen, format) = (chosen.map_err(|error| error.to_string())?, self.format);
        let needs_git = match &self.command {
            ReportCommand::Drift
            | ReportCommand::DriftPatch
            | ReportCommand::Plan
            | ReportCommand::Doctor => true,
            ReportCommand::Placement(query) => !query.live,
            _ => false,
        };
        let mut printout = match self.command {
            ReportCommand::Status => {
                format.report(chosen.iter().map(|it| it.status.clone()).collect())
            }
            ReportCommand::Drift => {
                format.report(chosen.iter().map(|it| it.drift.clone()).collect())
            }
            ReportCommand::DriftPatch => {
                let edits =
                    Vec::from_iter(chosen.iter().map(|it| it.cluster_objects.edits.clone()));
                Overrides::new(&edits).printout(chosen.iter().map(|it| &it.drift), format)
            }
            ReportCommand::Plan => format.report(chosen.iter().map(|it| it.plan.clone()).collect()),
            ReportCommand::PlanBase(branch) => branch.compare(views).await?.printout(format),
            ReportCommand::Capacity { by, .. } => capacity::of_views(dimensions(&by)?, &chosen)
                .await?
                .printout(format),
            ReportCommand::Inventory(query) => {
                let targets = Vec::from_iter(chosen.iter().map(|it| Target::of_view(it)));
                query.answer(targets, Concurrency::Hub, format).await
            }
            ReportCommand::Compare { objects } => {
                compare(&objects, &chosen).await?.printout(format)
            }
            ReportCommand::Placement(query) => {
                let targets = chosen
                    .iter()
                    .map(|it| placement::Target::of_view(it, query.live));
                let targets = Vec::from_iter(targets);
                let question = Arc::new(query.read().map_err(|fault| fault.to_string())?);
                let answers = Concurrency::Hub
                    .each(targets, |target| Arc::clone(&question).answer(target))
                    .await?;
                question.printout(answers, format)
            }
            ReportCommand::Doctor => {
                let targets = chosen
                    .iter()
                    .map(|it| doctor::Target::of_view(it, fleet_state));
                let clusters = Concurrency::Hub
                    .each(Vec::from_iter(targets), doctor::Target::check)
                    .await?;
                DoctorReport {
                    checks: Vec::new(),
                    clusters,
                }
                .printout(format)
            }
        }?;
        if needs_git {
            let source = fleet_state.source();
            let revision = source
                .revision
                .map_or("no revision".into(), |it| it.short());
            printout.notes.push(format!(
                "note: Git here is the hub's: {revision} of {}",
                source.origin
            ));
            printout
                .errors
                .extend(source.fetch_error.into_iter().chain(source.error));
        }
        Ok(printout)
    }
}

/// A branch must be rendered for these too, and CI has no access to where they come from.
pub fn discovered(views: &[Arc<ClusterView>]) -> Arc<Discovered> {
    latest_render(views).map_or_else(Arc::default, |it| Arc::clone(&it.fleet.discovered))
}

fn dimensions(names: &[String]) -> Result<Vec<By>, &'static str> {
    names.iter().map(|it| it.parse()).collect()
}

async fn compare(
    objects: &[String],
    views: &[&Arc<ClusterView>],
) -> Result<ComparisonReport, String> {
    let connections = Vec::from_iter(views.iter().map(|it| it.connection.clone()));
    let observed = Concurrency::Hub
        .each(connections, async |it| it?.observe(Scope::Config).await)
        .await?;
    let names = views.iter().map(|it| it.status.name.as_str());
    ComparisonReport::of(names.zip(&observed), objects, UserData::Digest)
}
