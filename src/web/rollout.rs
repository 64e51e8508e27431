//! `/api/v1/rollout`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use http::StatusCode;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::pages::PageRequest;
use super::{Refusal, WebState, detail, refuse};
use crate::decide::rollout::{self, Command};
use crate::engine::CommandError;
use crate::model::audit::Act;
use crate::model::period::parse_lasting;
use crate::report::{ClusterPlan, RolloutReport, Section, ShownPlan};

pub const PARAMETERS: [(&str, &str); 3] = [
    ("wave", "The plan of this wave"),
    ("cluster", "Or the held changes of this cluster"),
    ("rollback", "Or, with `true`, what a rollback would do"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    wave: Option<String>,
    cluster: Option<String>,
    #[serde(default)]
    rollback: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Order {
    #[serde(flatten)]
    attribution: Attribution,
    #[serde(flatten)]
    command: Command,
}

#[derive(Deserialize, JsonSchema)]
pub struct Attribution {
    /// The name for the history, on a hub with no sign-in. Elsewhere it is the caller's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    by: String,
    /// Why, for the history.
    reason: Option<String>,
    /// After how long an alert says that a pause, a freeze or a zone's avoidance is still in force, as `6h`.
    #[serde(rename = "for")]
    lasts: Option<String>,
}

impl Attribution {
    pub fn act(&self, visit: &PageRequest) -> Result<Act, Refusal> {
        let lasts = self.lasts.as_deref().map(parse_lasting).transpose();
        let lasts = lasts
            .map_err(|why| refuse(StatusCode::BAD_REQUEST, format!("`for` is wrong: {why}")))?;
        // The name of someone who has signed in is theirs, whatever its length.
        let user = visit.caller.user().map(|user| &user.name);
        let by = user.map_or(&*self.by, |_| "-");
        let act = Act::checked(by, self.reason.as_deref(), lasts, Timestamp::now());
        let act = act.map_err(|why| refuse(StatusCode::BAD_REQUEST, why))?;
        Ok(Act {
            by: user.cloned().unwrap_or(act.by.clone()),
            ..act
        })
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Answer {
    done: Vec<Done>,
}

#[derive(Serialize, JsonSchema)]
struct Done {
    cluster: Option<String>,
    message: String,
}

pub async fn status(State(site): State<Arc<WebState>>) -> Result<Json<RolloutReport>, Refusal> {
    Ok(Json(detail::rollout(&site.fleet_state)?.report.clone()))
}

pub async fn plan(
    State(site): State<Arc<WebState>>,
    Query(subject): Query<Subject>,
) -> Result<Json<ShownPlan>, Refusal> {
    let view = detail::rollout(&site.fleet_state)?;
    let missing = |kind, name| {
        refuse(
            StatusCode::BAD_REQUEST,
            format!("there is no {kind} `{name}`"),
        )
    };
    if subject.rollback {
        let rollback = site.fleet_state.preview_rollback().await;
        let (plan, text) = rollback.map(|it| (it.id, it.text)).unzip();
        return Ok(Json(ShownPlan {
            plan,
            held: Vec::new(),
            text: text.unwrap_or_default(),
            clusters: json!([]),
        }));
    }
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
            (
                None,
                held,
                Vec::from_iter(
                    view.cluster(name)
                        .and_then(|it| it.held.as_deref().cloned()),
                ),
            )
        }
        _ => {
            return Err(refuse(
                StatusCode::BAD_REQUEST,
                "give one of `wave`, `cluster` and `rollback`",
            ));
        }
    };
    Ok(Json(ShownPlan {
        plan,
        held,
        text: ClusterPlan::page(&clusters).to_plain_text(),
        clusters: json!(clusters),
    }))
}

pub async fn command(
    visit: PageRequest,
    Json(order): Json<Order>,
) -> Result<Json<Answer>, Refusal> {
    let act = order.attribution.act(&visit)?;
    let done = visit
        .fleet_state
        .command(order.command, act)
        .await
        .map_err(|error| {
            let status = match &error {
                CommandError::Refused(rollout::Refusal::Unknown { .. }) => StatusCode::BAD_REQUEST,
                CommandError::Refused(_) => StatusCode::CONFLICT,
                CommandError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            };
            refuse(status, error)
        })?;
    let done = done.into_iter().map(|it| Done {
        cluster: it.cluster,
        message: it.message,
    });
    Ok(Json(Answer {
        done: done.collect(),
    }))
}
