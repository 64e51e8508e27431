//! One cluster's client, and how its answers become values or errors.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::IF_NONE_MATCH;
use http::{Response, StatusCode, request};
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde::Deserialize;

use super::access::{Cluster, User};
use super::agent::AgentLinks;
use super::auth::Reread;
use super::catalog::CatalogCache;
use super::transport::{Body, ProxyVariables, Streaming, Transport};
use crate::io::batching;
use crate::io::fence::Fence;
use crate::io::outbound::retry_after;
use crate::model::cluster::ClusterError;

/// The way to one cluster. Clones share one connection and one credential.
#[derive(Clone)]
pub struct Connection {
    transport: Arc<Transport>,
    pub(super) fence: Fence,
    pub(super) catalog: Arc<CatalogCache>,
}

impl Connection {
    pub(super) fn new(
        cluster: Cluster,
        user: User,
        reread: Option<Reread>,
        variables: &ProxyVariables,
        timeout: Duration,
    ) -> Result<Self, ClusterError> {
        Ok(Self {
            transport: Arc::new(Transport::new(cluster, user, reread, variables, timeout)?),
            fence: Fence::default(),
            catalog: Arc::default(),
        })
    }

    pub fn through(
        agents: &AgentLinks,
        cluster: &str,
        timeout: Duration,
    ) -> Result<Self, ClusterError> {
        Ok(Self {
            transport: Arc::new(Transport::through(agents.of(cluster), timeout)?),
            fence: Fence::default(),
            catalog: Arc::default(),
        })
    }

    /// Writes no object once the fence has closed.
    pub fn behind(self, fence: Fence) -> Self {
        Self { fence, ..self }
    }

    /// Frees its sockets and buffers until the next request. The credential stays.
    pub fn close(&self) {
        self.transport.close();
    }

    pub(super) fn transport(&self) -> &Transport {
        &self.transport
    }

    /// The body of a successful GET. `action` names the call in errors: "list nodes".
    pub(super) async fn get(&self, action: &str, path: &str) -> Result<Bytes, ClusterError> {
        let response = self.call(action, http::Request::get(path), Vec::new());
        read_body(response.await?).await
    }

    /// A successful response.
    pub(super) async fn call(
        &self,
        action: &str,
        request: request::Builder,
        body: Vec<u8>,
    ) -> Result<Response<Body>, ClusterError> {
        successful(action, self.send(action, request, body).await?).await
    }

    /// Any response, whatever its status.
    pub(super) async fn send(
        &self,
        action: &str,
        request: request::Builder,
        body: Vec<u8>,
    ) -> Result<Response<Body>, ClusterError> {
        let request = request
            .body(Bytes::from(body))
            .map_err(|error| ClusterError::Configuration(format!("cannot {action}: {error}")))?;
        // Watches and repeated discovery go on all the time, and would keep batching off.
        let is_watch = matches!(request.extensions().get(), Some(Streaming::Watch));
        if !is_watch && !request.headers().contains_key(IF_NONE_MATCH) {
            batching::note_request();
        }
        self.transport.send(request).await
    }
}

/// Turns any other answer into an error. Nothing is logged, since the message may quote `userData`.
pub(super) async fn successful(
    action: &str,
    response: Response<Body>,
) -> Result<Response<Body>, ClusterError> {
    let code = response.status();
    if code.is_success() || code == StatusCode::NOT_MODIFIED {
        return Ok(response);
    }
    let asked = retry_after(response.headers(), Timestamp::now()).map(|wait| wait.as_secs());
    // A proxy's error page is not a `Status`, and its code says all that there is to say.
    let body = read_body(response).await?;
    let mut status: Status = serde_json::from_slice(&body).unwrap_or_default();
    status.code = code.as_u16();
    status.details.retry_after_seconds = asked.or(status.details.retry_after_seconds);
    Err(status.into_error(action))
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

pub(super) async fn read_body(response: Response<Body>) -> Result<Bytes, ClusterError> {
    Ok(response.into_body().collect().await?.to_bytes())
}

/// How an API server reports a failure.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    code: u16,
    message: String,
    #[serde(deserialize_with = "super::access::or_default")]
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    retry_after_seconds: Option<u64>,
}

impl Status {
    pub(super) fn into_error(self, action: &str) -> ClusterError {
        match StatusCode::from_u16(self.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR) {
            StatusCode::UNAUTHORIZED => ClusterError::Unauthorized,
            code => ClusterError::Status {
                action: action.to_owned(),
                code,
                message: self.message,
                retry_after: self.details.retry_after_seconds.map(Duration::from_secs),
            },
        }
    }
}
