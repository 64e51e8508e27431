//! Every route, in one table. The router, the guard and the OpenAPI document are all made from it.

use std::sync::{Arc, LazyLock};

use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::{Json, Router};
use http::Method;

use super::access::{Oidc, Role};
use super::api::{self, Document};
use super::detail::{CapacityDetail, ClusterDetail, PoolDetail};
use super::overview::Overview;
use super::route::{Route, asset, get, post};
use super::{WebState, agents, events, history, intervention, openapi, pages, rollout, sign_in};
use crate::decide::drift::ClusterDrift;
use crate::engine::reports::ReportRequest;
use crate::io::kube::LINK_PATH;
use crate::repo::fleet::Discovered;
use crate::report::{
    AgentList, BASE_STYLE, ClusterPlan, ClusterStatus, History, InterventionReport, Printout,
    RolloutReport, ShownPlan,
};

/// Room for a command that names every cluster of a large fleet.
const LARGEST_BODY: usize = 256 << 10;
/// Push events list their commits, and can be large.
const LARGEST_WEBHOOK: usize = 3 << 20;

/// A branch's changes to every cluster, or an application's manifests.
const LARGEST_REPORT_REQUEST: usize = 16 << 20;

const SCRIPT: &str = include_str!("assets/dashboard.js");
const STYLE: [&str; 4] = [
    BASE_STYLE,
    include_str!("assets/layout.css"),
    include_str!("assets/components.css"),
    include_str!("assets/graphics.css"),
];

#[rustfmt::skip]
pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| vec![
    get("/", pages::fleet::page, "The Fleet page"),
    get("/capacity", pages::capacity::page, "The Capacity page"),
    get("/clusters/{cluster}", pages::cluster::page, "A cluster's page"),
    get("/clusters/{cluster}/pools/{pool}", pages::pool::page, "A pool's page"),
    get("/drift", pages::drift::page, "The Drift page"),
    get("/findings", pages::findings::page, "The Findings page"),
    get("/history", pages::history::page, "The History page"),
    get("/images", pages::images::page, "The Images page"),
    get("/nodes", pages::nodes::page, "The Nodes page"),
    get("/pools", pages::pools::page, "The Pools page"),
    get("/pools/{pool}", pages::pools::across_clusters, "A pool in every cluster"),
    get("/rollout", pages::rollout::page, "The Rollout page"),
    post("/rollout/preview", pages::emergency::preview, "What an emergency command would do, for its dialog").text("text/html"),
    post("/rollout/rollback", pages::rollout::preview_rollback, "What a rollback would do, for its dialog").text("text/html"),
    get("/search", pages::search::page, "The Search page"),

    get("/api/v1/agents", agents::list, "Each agent's version and link").json::<AgentList>(),
    post("/api/v1/agents", agents::command, "Make or revoke an agent's token").json::<agents::AgentAnswer>().takes::<agents::AgentCommand>(),
    get("/api/v1/capacity", api::capacity, "Nodes, vCPU and cost, now and over time").json::<CapacityDetail>(),
    get("/api/v1/clusters/{cluster}", api::cluster, "All about one cluster").json::<ClusterDetail>(),
    get("/api/v1/clusters/{cluster}/pools/{pool}", api::pool, "All about one pool").json::<PoolDetail>(),
    get("/api/v1/discovered", api::discovered, "The clusters that do not come from Git").json::<Discovered>(),
    get("/api/v1/drift", api::drift, "Each cluster against Git").json::<Document<ClusterDrift>>(),
    get("/api/v1/events", events::events, "`change` whenever a page would differ").text("text/event-stream"),
    get("/api/v1/fleet", api::fleet, "What needs attention, totals, and each cluster in brief").json::<Overview>(),
    get("/api/v1/history", history::history, "The timeline, newest first").json::<History>().query(&history::PARAMETERS),
    post("/api/v1/interventions", intervention::command, "Expedite a commit, or avoid a zone").json::<InterventionReport>().takes::<intervention::InterventionRequest>(),
    get("/api/v1/openapi.json", openapi_document, "This document").json::<serde_json::Value>(),
    get("/api/v1/plan", api::plan, "What has yet to be written").json::<Document<ClusterPlan>>(),
    post("/api/v1/reports", api::report.layer(DefaultBodyLimit::max(LARGEST_REPORT_REQUEST)), "Run a command that only reads")
        .json::<Printout>().takes::<ReportRequest>().role(Some(Role::Viewer)).deadline(ReportRequest::DEADLINE),
    get("/api/v1/rollout", rollout::status, "Each wave and cluster, and what it waits for").json::<RolloutReport>(),
    post("/api/v1/rollout", rollout::command, "Steer the rollout").json::<rollout::Answer>().takes::<rollout::Order>(),
    get("/api/v1/rollout/plan", rollout::plan, "What awaits approval").json::<ShownPlan>().query(&rollout::PARAMETERS),
    get("/api/v1/status", api::status, "Each cluster's health").json::<Document<ClusterStatus>>(),
    get("/metrics", api::metrics, "Prometheus metrics").text(super::metrics::CONTENT_TYPE),
    post("/sign-out", sign_in::sign_out, "End this session").text("text/plain").role(Some(Role::Viewer)),

    // None of these tells anything of the fleet.
    asset("/dashboard.css", "text/css; charset=utf-8", STYLE.concat()).role(None),
    asset("/dashboard.js", "text/javascript; charset=utf-8", SCRIPT.into()).role(None),
    get(LINK_PATH, agents::link, "An agent's WebSocket, with its own token").text("text/plain").query(&agents::LINK_PARAMETERS).role(None),
    get("/healthz", "ok\n", "Whether the process serves").text("text/plain").role(None),
    get("/readyz", api::ready, "Whether the hub knows its clusters").text("text/plain").role(None),
    get("/sign-in", sign_in::page, "The ways to sign in").role(None),
    post("/sign-in", sign_in::with_token, "Trade a token for a session").role(None),
    get("/sign-in/oidc", sign_in::with_provider, "Go to the OIDC provider").role(None),
    get(Oidc::CALLBACK, sign_in::callback, "Come back from the OIDC provider").role(None),
    post("/webhook", api::webhook.layer(DefaultBodyLimit::max(LARGEST_WEBHOOK)), "Triggers a fetch, with its own proof").text("text/plain").role(None),
]);

/// With no guard yet.
pub fn router() -> Router<Arc<WebState>> {
    let add = |router: Router<_>, route: &Route| router.route(route.path, route.handler.clone());
    (ROUTES.iter().fold(Router::new(), add))
        .fallback(pages::not_found)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

pub fn find(method: &Method, path: &str) -> Option<&'static Route> {
    let method = if method == Method::HEAD {
        &Method::GET
    } else {
        method
    };
    (ROUTES.iter()).find(|route| route.method == method && route.path == path)
}

async fn openapi_document() -> Json<serde_json::Value> {
    Json(openapi::document(&ROUTES))
}
