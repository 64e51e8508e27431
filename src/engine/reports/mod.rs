//! The commands that only read. Each runs in a hub for `--hub`, and else in the command's own process.

mod branch;
pub mod doctor;
pub mod placement;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

pub use self::branch::{Branch, BranchCluster};
use super::fleet_state::latest_render;
use super::{ClusterView, FleetState};
use crate::decide::capacity::{By, Tally};
use crate::decide::drift::UserData;
use crate::io::kube::Scope;
use crate::repo::fleet::{Discovered, Selection, Selector};
use crate::report::{
    Capacity, ComparisonReport, Counted, DoctorReport, Format, Overrides, Printout,
};

/// A viewer can ask for every pod of every cluster, which must not starve the hub's own work.
static READS: Semaphore = Semaphore::const_new(16);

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
    Capacity { by: Vec<String> },
    Compare { objects: Vec<String> },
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
            names: self.clusters,
            selector: selector.map_err(|error| error.to_string())?,
        };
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
            ReportCommand::Capacity { by } => capacity(&by, &chosen)?.printout(format),
            ReportCommand::Compare { objects } => {
                compare(&objects, &chosen).await?.printout(format)
            }
            ReportCommand::Placement(query) => {
                let targets = chosen
                    .iter()
                    .map(|it| placement::Target::of_view(it, query.live));
                let targets = Vec::from_iter(targets);
                let question = Arc::new(query.read().map_err(|fault| fault.to_string())?);
                let answers = each(targets, |target| Arc::clone(&question).answer(target)).await?;
                question.printout(answers, format)
            }
            ReportCommand::Doctor => {
                let targets = chosen
                    .iter()
                    .map(|it| doctor::Target::of_view(it, fleet_state));
                let clusters = each(Vec::from_iter(targets), doctor::Target::check).await?;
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

/// Each in a task of its own, which ends if the caller gives up.
async fn each<I, T, F>(items: Vec<I>, read: impl Fn(I) -> F) -> Result<Vec<T>, String>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let spawn = |work: F| {
        tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async {
            let _turn = READS.acquire().await;
            work.await
        }))
    };
    let results = join_all(Vec::from_iter(items.into_iter().map(read).map(spawn))).await;
    results
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| error.to_string())
}

fn capacity(by: &[String], views: &[&Arc<ClusterView>]) -> Result<Capacity, String> {
    let by = by
        .iter()
        .map(|it| it.parse())
        .collect::<Result<Vec<By>, _>>()?;
    let (mut tally, mut counted) = (Tally::new(by), Vec::new());
    for ClusterView {
        status,
        labels,
        cluster_objects: objects,
        ..
    } in views.iter().map(|it| &***it)
    {
        let catalog = objects
            .desired
            .as_ref()
            .and_then(|it| it.fleet.catalog.as_deref());
        if let Some(claims) = &objects.claims {
            tally.add(
                (&status.name, labels),
                claims.iter().map(AsRef::as_ref),
                catalog,
            );
        }
        let unread = || {
            status
                .error
                .clone()
                .unwrap_or("its NodeClaims cannot be read".into())
        };
        counted.push(Counted {
            name: status.name.clone(),
            error: objects.claims.is_none().then(unread),
        });
    }
    Ok(Capacity::new(tally, counted))
}

async fn compare(
    objects: &[String],
    views: &[&Arc<ClusterView>],
) -> Result<ComparisonReport, String> {
    let connections = Vec::from_iter(views.iter().map(|it| it.connection.clone()));
    let observed = each(connections, async |it| it?.observe(Scope::Config).await).await?;
    let names = views.iter().map(|it| it.status.name.as_str());
    ComparisonReport::of(names.zip(&observed), objects, UserData::Digest)
}
