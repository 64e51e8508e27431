//! `/api/v1/rollout`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Site;
use super::api::STARTING;
use crate::hub::{CommandError, RolloutView};
use crate::report::{ClusterPlan, RolloutReport, Section, ShownPlan};
use crate::rollout::{self, Command};

const LONGEST_NAME: usize = 100;

type Refusal = (StatusCode, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    wave: Option<String>,
    cluster: Option<String>,
}

#[derive(Deserialize)]
pub struct Order {
    by: String,
    #[serde(flatten)]
    command: Command,
}

pub async fn status(State(site): State<Arc<Site>>) -> Result<Json<RolloutReport>, Refusal> {
    Ok(Json(view(&site)?.report.clone()))
}

pub async fn plan(
    State(site): State<Arc<Site>>,
    Query(subject): Query<Subject>,
) -> Result<Json<ShownPlan>, Refusal> {
    let view = view(&site)?;
    let missing = |kind, name| {
        refuse(
            StatusCode::BAD_REQUEST,
            format!("there is no {kind} `{name}`"),
        )
    };
    let (plan, held, clusters) = match (&subject.wave, &subject.cluster) {
        (Some(name), None) => {
            let wave = view.report.waves.iter().find(|wave| wave.name == *name);
            let wave = wave.ok_or_else(|| missing("wave", name))?;
            (wave.plan.clone(), Vec::new(), view.plans_of_wave(name))
        }
        (None, Some(name)) => {
            let cluster = view.report.clusters().find(|cluster| cluster.name == *name);
            let held = cluster
                .ok_or_else(|| missing("cluster", name))?
                .held
                .clone();
            (None, held, Vec::from_iter(view.held_in(name).cloned()))
        }
        _ => {
            return Err(refuse(
                StatusCode::BAD_REQUEST,
                "give either `wave` or `cluster`",
            ));
        }
    };
    let text = ClusterPlan::page(&clusters).to_terminal();
    Ok(Json(ShownPlan {
        plan,
        held,
        text: anstream::adapter::strip_str(&text).to_string(),
        clusters: json!(clusters),
    }))
}

/// A browser sends no JSON to another site unasked, and names the page that it sends from.
pub async fn command(
    State(site): State<Arc<Site>>,
    headers: HeaderMap,
    Json(order): Json<Order>,
) -> Result<Json<Value>, Refusal> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let origin = text(header::ORIGIN).map(|origin| origin.split_once("://").map(|(_, host)| host));
    if origin.is_some_and(|host| host != text(header::HOST)) {
        return Err(refuse(
            StatusCode::FORBIDDEN,
            "another site cannot give the hub commands",
        ));
    }
    let by = order.by.trim();
    if by.is_empty() || by.len() > LONGEST_NAME || by.contains(char::is_control) {
        return Err(refuse(
            StatusCode::BAD_REQUEST,
            format!("`by` must be a name of 1 to {LONGEST_NAME} bytes"),
        ));
    }
    let done = site
        .board
        .command(order.command, by)
        .await
        .map_err(|error| {
            let status = match &error {
                CommandError::Refused(rollout::Refusal::Unknown { .. }) => StatusCode::BAD_REQUEST,
                CommandError::Refused(_) => StatusCode::CONFLICT,
                CommandError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            };
            refuse(status, error)
        })?;
    let done = done
        .iter()
        .map(|it| json!({"cluster": it.cluster, "message": it.message}));
    Ok(Json(json!({"done": Vec::from_iter(done)})))
}

fn view(site: &Site) -> Result<Arc<RolloutView>, Refusal> {
    site.board
        .rollout()
        .ok_or_else(|| (STARTING.0, STARTING.1.into()))
}

fn refuse(status: StatusCode, why: impl ToString) -> Refusal {
    (status, why.to_string() + "\n")
}
