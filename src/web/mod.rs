//! The hub's dashboard and API.

mod api;
mod dashboard;
mod history;
mod rollout;
mod webhook;

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use secrecy::SecretString;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::hub::{Board, Cue};

/// Push events list their commits, and can be large.
const MAX_BODY_BYTES: usize = 3 << 20;

const SCRIPT: &str = include_str!("assets/dashboard.js");
const STYLE: &str = include_str!("assets/dashboard.css");

/// What the routes share.
pub struct Site {
    pub board: Arc<Board>,
    pub cue: Cue,
    pub webhook_secret: Option<SecretString>,
}

pub async fn serve(listener: TcpListener, site: Site, stop: CancellationToken) {
    let served = axum::serve(listener, routes(site)).with_graceful_shutdown(stop.cancelled_owned());
    if let Err(error) = served.await {
        tracing::error!("the web server has stopped: {error}");
    }
}

fn routes(site: Site) -> Router {
    let asset = |kind, body| get(async move || ([(header::CONTENT_TYPE, kind)], body));
    Router::new()
        .route("/", get(dashboard::page))
        .route("/dashboard.css", asset("text/css; charset=utf-8", STYLE))
        .route(
            "/dashboard.js",
            asset("text/javascript; charset=utf-8", SCRIPT),
        )
        .route("/api/v1/drift", get(api::drift))
        .route("/api/v1/history", get(history::history))
        .route("/api/v1/plan", get(api::plan))
        .route(
            "/api/v1/rollout",
            get(rollout::status).post(rollout::command),
        )
        .route("/api/v1/rollout/plan", get(rollout::plan))
        .route("/api/v1/status", get(api::status))
        .route("/metrics", get(api::metrics))
        .route_layer(from_fn(only_by_local_name))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(api::ready))
        .route("/webhook", post(api::webhook))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response(with_safe_headers))
        .with_state(Arc::new(site))
}

/// A web page elsewhere could point its own name at loopback, and so read the fleet.
async fn only_by_local_name(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = |name: &str| {
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name == "localhost" || address.is_ok_and(|address| address.is_loopback())
    };
    if host.is_some_and(|host| is_local(host.host())) {
        return next.run(request).await;
    }
    (
        StatusCode::FORBIDDEN,
        "ask for the hub as localhost or 127.0.0.1\n",
    )
        .into_response()
}

async fn with_safe_headers(mut response: Response) -> Response {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; img-src data:; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
