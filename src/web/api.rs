//! The routes for programs.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Serialize;

use super::detail::{self, CapacityDetail, ClusterDetail, PoolDetail};
use super::overview::Overview;
use super::refusal::STARTING;
use super::{Refusal, WebState, metrics, refuse, webhook};
use crate::engine::reports::{self, ReportRequest};
use crate::engine::{ClusterView, SourceView};
use crate::io::notify::alert::Counters;
use crate::repo::fleet::Discovered;
use crate::report::{Printout, StoreStatus};

/// What the command of the same name prints, and how the hub itself is doing.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Report")]
pub struct Document<'a, T> {
    clusters: Vec<&'a T>,
    source: SourceView,
    store: StoreStatus,
    receivers: Vec<Counters>,
    #[serde(rename = "commitStatusError")]
    commit_status_error: Option<String>,
}

pub async fn drift(State(site): State<Arc<WebState>>) -> Response {
    document(&site, site.fleet_state.clusters(), |view| &view.drift)
}

pub async fn plan(State(site): State<Arc<WebState>>) -> Response {
    document(&site, site.fleet_state.clusters(), |view| &view.plan)
}

pub async fn status(State(site): State<Arc<WebState>>) -> Response {
    document(&site, site.fleet_state.whole_fleet(), |view| &view.status)
}

pub async fn fleet(State(site): State<Arc<WebState>>) -> Result<Response, Refusal> {
    let (views, rollout) = (
        detail::whole_fleet(&site.fleet_state)?,
        site.fleet_state.rollout(),
    );
    let rollout = rollout.as_ref().map(|view| &view.report);
    Ok(Json(Overview::of(site.fleet_state.source(), &views, rollout)).into_response())
}

pub async fn capacity(State(site): State<Arc<WebState>>) -> Result<Json<CapacityDetail>, Refusal> {
    CapacityDetail::of(&site.fleet_state).map(Json)
}

pub async fn cluster(
    State(site): State<Arc<WebState>>,
    Path(name): Path<String>,
) -> Result<Response, Refusal> {
    let view = match site.fleet_state.cluster(&name) {
        Some(view) => view,
        None => Arc::clone(detail::find(&detail::views(&site.fleet_state)?, &name)?),
    };
    Ok(Json(ClusterDetail::of(&view, &site.fleet_state)).into_response())
}

pub async fn pool(
    State(site): State<Arc<WebState>>,
    Path((cluster, name)): Path<(String, String)>,
) -> Result<Response, Refusal> {
    let views = detail::views(&site.fleet_state)?;
    Ok(Json(PoolDetail::of(&views, &cluster, &name, Timestamp::now())?).into_response())
}

pub async fn report(
    State(site): State<Arc<WebState>>,
    Json(request): Json<ReportRequest>,
) -> Result<Json<Printout>, Refusal> {
    let views = detail::views(&site.fleet_state)?;
    let printout = request.answer(&site.fleet_state, &views).await;
    printout
        .map(Json)
        .map_err(|why| refuse(StatusCode::BAD_REQUEST, why))
}

pub async fn discovered(
    State(site): State<Arc<WebState>>,
) -> Result<Json<Arc<Discovered>>, Refusal> {
    Ok(Json(reports::discovered(&detail::views(
        &site.fleet_state,
    )?)))
}

fn document<T: Serialize>(
    site: &WebState,
    views: Option<Vec<Arc<ClusterView>>>,
    part: impl Fn(&ClusterView) -> &T,
) -> Response {
    let Some(views) = views else {
        return STARTING.into_response();
    };
    let document = Document {
        clusters: views.iter().map(|view| part(view)).collect(),
        source: site.fleet_state.source(),
        store: site.fleet_state.store.status(),
        receivers: site.fleet_state.receivers(),
        commit_status_error: site.fleet_state.commit_status_error(),
    };
    Json(document).into_response()
}

pub async fn metrics(State(site): State<Arc<WebState>>) -> Response {
    match metrics::expose(&site.fleet_state) {
        Ok(text) => ([(http::header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// Ready once the clusters are known, whether or not they answer.
pub async fn ready(State(site): State<Arc<WebState>>) -> (StatusCode, &'static str) {
    site.fleet_state
        .whole_fleet()
        .map_or(STARTING, |_| (StatusCode::OK, "ok\n"))
}

/// Only a trigger to fetch: the body is checked against its proof, and never parsed.
pub async fn webhook(
    State(site): State<Arc<WebState>>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let Some(secret) = &site.webhook_secret else {
        let advice = "the hub has no webhook secret: start it with --webhook-secret-file\n";
        return (StatusCode::FORBIDDEN, advice.into());
    };
    match webhook::verify(
        secret.expose_secret().as_bytes(),
        &headers,
        &body,
        Timestamp::now(),
    ) {
        Ok(sender) => {
            tracing::debug!(?sender, "webhook");
            site.trigger.give();
            (StatusCode::ACCEPTED, "fetching\n".into())
        }
        Err(refusal) => (StatusCode::UNAUTHORIZED, format!("{refusal}\n")),
    }
}
