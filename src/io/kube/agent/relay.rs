//! The agent: dials the hub, and passes its requests to the API server.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{
    ACCEPT, CONNECTION, CONTENT_TYPE, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use url::Url;

use super::{LINK_PATH, PING_AFTER, PING_TIMEOUT, websocket};
use crate::decide::agent::RequestFilter;
use crate::io::kube::Connection;
use crate::io::kube::connection::read_body;
use crate::io::kube::transport::{Body, Streaming};
use crate::io::{outbound, text_file};
use crate::model::backoff::Backoff;
use crate::model::cluster::ClusterError;
use crate::model::cluster::error::root_cause;
use crate::model::humanize::{one_line, shorten};

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));
/// More than an API server takes.
const MAX_REQUEST: usize = 4 << 20;
const MAX_REFUSAL: usize = 300;
const POOL_CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldSelector=metadata.name%3Dnodepools.karpenter.sh";
const ONLY_METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub struct Agent {
    pub cluster: String,
    pub hub: Url,
    pub http: reqwest::Client,
    /// Read before each attempt, so that a new token needs no restart.
    pub token_file: PathBuf,
    pub read_only: bool,
    pub filter: RequestFilter,
    pub api_server: Connection,
}

impl Agent {
    /// Even a refusal is tried again: the hub's store may be restored, or the token replaced.
    pub async fn run(self) -> Infallible {
        let (agent, mut failures, mut logged) = (Arc::new(self), 0_u32, None);
        loop {
            match agent.dial().await {
                Ok(socket) => {
                    tracing::info!("connected to the hub as {}", agent.cluster);
                    let start = Instant::now();
                    let cause = agent.serve(socket).await.err().map(|it| root_cause(&it));
                    tracing::warn!(
                        "the link has ended: {}",
                        cause.as_deref().unwrap_or("the hub closed it")
                    );
                    logged = None;
                    if start.elapsed() > PING_AFTER {
                        failures = 0;
                    }
                }
                Err(cause) if logged.as_ref() == Some(&cause) => {}
                Err(cause) => tracing::error!("{}; trying again", logged.insert(cause)),
            }
            failures = failures.saturating_add(1);
            // A hub that restarts is dialled by a whole fleet.
            tokio::time::sleep(BACKOFF.delay(failures).mul_f64(fastrand::f64())).await;
        }
    }

    pub fn token(&self) -> Result<String, String> {
        let file = self.token_file.display();
        let text = text_file::read(&self.token_file)
            .map_err(|error| format!("cannot read `{file}`: {error}"))?;
        match text.trim() {
            token if !token.is_empty() && token.bytes().all(|it| it.is_ascii_graphic()) => {
                Ok(token.into())
            }
            _ => Err(format!(
                "`{file}` must hold only the token that `fleetwright agents add` prints"
            )),
        }
    }

    async fn dial(&self) -> Result<reqwest::Upgraded, String> {
        let uid = self
            .cluster_uid()
            .await
            .map_err(|error| format!("cannot use the API server: {error}"))?;
        let mut url = self.hub.clone();
        url.set_path(&format!(
            "{}{LINK_PATH}",
            self.hub.path().trim_end_matches('/')
        ));
        url.query_pairs_mut()
            .append_pair("cluster", &self.cluster)
            .append_pair("version", env!("CARGO_PKG_VERSION"))
            .append_pair("readOnly", &self.read_only.to_string())
            .append_pair("uid", &uid);
        let request = self
            .http
            .get(url)
            .bearer_auth(self.token()?)
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, generate_key());
        let hub = self.hub.origin().ascii_serialization();
        let failed = |error| {
            format!(
                "cannot reach the hub at {hub}: {}",
                outbound::describe(error)
            )
        };
        let mut answer = request.send().await.map_err(failed)?;
        let status = answer.status();
        if status == StatusCode::SWITCHING_PROTOCOLS {
            return answer.upgrade().await.map_err(failed);
        }
        let text = answer.chunk().await.map_err(failed)?.unwrap_or_default();
        let text = shorten(&one_line(&String::from_utf8_lossy(&text)), MAX_REFUSAL);
        Err(format!("refused by {hub} ({status}): {text}"))
    }

    async fn cluster_uid(&self) -> Result<String, ClusterError> {
        let request = Request::get(POOL_CRD).header(ACCEPT, ONLY_METADATA);
        let answer = self
            .api_server
            .call("list customresourcedefinitions", request, Vec::new());
        let list = serde_json::from_slice::<Value>(&read_body(answer.await?).await?);
        let list = list.map_err(|error| ClusterError::malformed("the NodePool CRD", error))?;
        let uid = list["items"][0]["metadata"]["uid"].as_str();
        uid.map(Into::into).ok_or(ClusterError::KarpenterMissing)
    }

    async fn serve(self: &Arc<Self>, socket: reqwest::Upgraded) -> hyper::Result<()> {
        let service = service_fn(|request| {
            let agent = Arc::clone(self);
            async move {
                let answer = agent.forward(request).await;
                Ok::<_, Infallible>(answer.unwrap_or_else(|(code, why)| failure(code, &why)))
            }
        });
        let stream = websocket::byte_stream(socket, Role::Client, || ()).await;
        http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service)
            .await
    }

    async fn forward(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, (StatusCode, String)> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST).collect().await;
        let body = body.map_err(|error| {
            (
                StatusCode::BAD_REQUEST,
                format!("the agent cannot read it: {error}"),
            )
        })?;
        let checked = self
            .filter
            .check(Request::from_parts(head, body.to_bytes()));
        let mut request = checked.map_err(|what| {
            tracing::warn!("refused {what}");
            (StatusCode::FORBIDDEN, format!("the agent refuses {what}"))
        })?;
        request.extensions_mut().insert(Streaming::Verbatim);
        let answer = self.api_server.transport().send(request).await;
        answer.map_err(|error| (StatusCode::BAD_GATEWAY, format!("the agent says: {error}")))
    }
}

/// As an API server would say it.
fn failure(code: StatusCode, message: &str) -> Response<Body> {
    let status = json!({"kind": "Status", "code": code.as_u16(), "message": message});
    let body = Full::from(status.to_string()).map_err(|never| match never {});
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = code;
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
