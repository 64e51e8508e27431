//! `/api/v1/interventions`: the emergency commands.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pages::PageRequest;
use super::rollout::Attribution;
use super::{Refusal, refuse};
use crate::decide::plan::HoldKind;
use crate::engine::{EmergencyCommand, EmergencyRun};
use crate::report::InterventionReport;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InterventionRequest {
    clusters: Vec<String>,
    /// The holds to lift.
    #[serde(default)]
    allow: BTreeSet<HoldKind>,
    /// Only show the plan.
    #[serde(default)]
    dry_run: bool,
    /// By cluster, the `plan` of a dry run. A cluster whose plan has changed since is refused.
    #[serde(default)]
    plans: BTreeMap<String, String>,
    #[serde(flatten)]
    attribution: Attribution,
    #[serde(flatten)]
    command: EmergencyCommand,
}

pub async fn command(
    visit: PageRequest,
    Json(request): Json<InterventionRequest>,
) -> Result<Json<InterventionReport>, Refusal> {
    let run = EmergencyRun {
        act: request.attribution.act(&visit)?,
        command: request.command,
        allowed: request.allow,
        dry_run: request.dry_run,
        shown: request.plans,
    };
    let report = visit.fleet_state.intervene(&run, &request.clusters).await;
    report
        .map(|it| Json(InterventionReport::new(&it)))
        .map_err(|why| refuse(StatusCode::BAD_REQUEST, why))
}
