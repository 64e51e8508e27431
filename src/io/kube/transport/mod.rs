//! Carries one request to an API server: credential, deadline, compression, connection.

mod address;
mod dial;
mod http2;
mod link;
mod proxy;
pub mod tls;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, Limited};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout_at};
use tower::{BoxError, ServiceExt, service_fn};
use tower_http::decompression::Decompression;

use self::address::Address;
use self::dial::Dialer;
pub use self::link::lost;
use self::link::{Link, Received};
pub use self::proxy::ProxyVariables;
pub use self::tls::Identity;
use super::access::{Cluster, User};
use super::agent::AgentLink;
use super::auth::{Credential, Credentials, Reread, impersonation_headers};
use crate::io::outbound::retry_after;
use crate::model::cluster::ClusterError;

const AGENT: &str = concat!("fleetwright/", env!("CARGO_PKG_VERSION"));
/// Far above a page of any list. It is there for a server or proxy that has gone wrong.
const MAX_RESPONSE_MIB: usize = 128;
/// As in client-go.
const MAX_RETRIES: usize = 10;

pub type Body = UnsyncBoxBody<Bytes, ClusterError>;

/// Marks a request whose response is neither read whole nor decompressed. The deadline covers only
/// its headers, and the caller does its own retries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streaming {
    Watch,
    /// Whatever its status, for an agent to pass on.
    Verbatim,
}

enum Route {
    Direct(Box<Link>),
    Agent(Arc<AgentLink>),
}

pub struct Transport {
    server: Address,
    route: Route,
    /// The other end, for messages.
    peer: Arc<str>,
    credentials: Credentials,
    headers: HeaderMap,
    timeout: Duration,
}

impl Transport {
    pub fn new(
        cluster: Cluster,
        mut user: User,
        mut reread: Option<Reread>,
        variables: &ProxyVariables,
        timeout: Duration,
    ) -> Result<Self, ClusterError> {
        let server = Address::of_server(cluster.server.as_deref())?;
        let proxy = proxy::choose(&server, cluster.proxy_url.as_deref(), variables)?;
        if !server.is_tls() && (proxy.is_some() || !server.is_loopback()) {
            // Like kubectl, never send a credential over a network in the clear.
            if user != User::default() {
                tracing::warn!("no credential is sent to {server}, since it is http: use https");
            }
            (user, reread) = (User::default(), None);
        }
        let mut headers = impersonation_headers(&user)?;
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if cluster.disable_compression {
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let credentials = Credentials::new(&cluster, user, reread, timeout)?;
        let dialer = Dialer::new(server.clone(), cluster, proxy)?;
        Ok(Self {
            credentials,
            peer: dialer.peer().into(),
            route: Route::Direct(Link::new(dialer).into()),
            server,
            headers,
            timeout,
        })
    }

    /// The agent has the server's address, and the credential.
    pub fn through(link: Arc<AgentLink>, timeout: Duration) -> Result<Self, ClusterError> {
        Ok(Self {
            server: Address::of_server(Some("http://agent"))?,
            route: Route::Agent(link),
            peer: AgentLink::PEER.into(),
            credentials: Credentials::new(&Cluster::default(), User::default(), None, timeout)?,
            headers: HeaderMap::new(),
            timeout,
        })
    }

    pub fn agent(&self) -> Option<&AgentLink> {
        match &self.route {
            Route::Direct(_) => None,
            Route::Agent(link) => Some(link),
        }
    }

    /// Sends the request, and once more if a refused credential has a successor. That is safe for
    /// a write too: the server does nothing before it has authenticated.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, ClusterError> {
        let credential = self.credentials.current().await?;
        let response = self.send_as(request.clone(), &credential).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.credentials.instead_of(&credential).await? {
            Some(renewed) => self.send_as(request, &renewed).await,
            None => Ok(response),
        }
    }

    pub fn close(&self) {
        if let Route::Direct(link) = &self.route {
            link.close();
        }
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn no_answer(&self, after: Duration) -> ClusterError {
        let peer = self.peer.to_string();
        ClusterError::Timeout { peer, after }
    }

    /// Tries again when the server asks for that, for as long as the deadline allows. A write that
    /// did land cannot land twice: each is a create, or names the version that it replaces.
    async fn send_as(
        &self,
        mut request: Request<Bytes>,
        credential: &Credential,
    ) -> Result<Response<Body>, ClusterError> {
        *request.uri_mut() = self.server.join(request.uri())?;
        let headers = request.headers_mut();
        headers.extend(self.headers.clone());
        if let Some(authorization) = &credential.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        let deadline = Instant::now() + self.timeout;
        let is_streaming = request.extensions().get::<Streaming>().is_some();
        let mut retries = 0;
        loop {
            let exchange = Box::pin(self.exchange(request.clone(), credential.identity.as_ref()));
            let Ok(response) = timeout_at(deadline, exchange).await else {
                if let Route::Direct(link) = &self.route {
                    link.distrust_idle();
                }
                return Err(self.no_answer(self.timeout));
            };
            let response = response?;
            let left = deadline.saturating_duration_since(Instant::now());
            match retry_delay(&response).filter(|_| !is_streaming) {
                Some(delay) if delay < left && retries < MAX_RETRIES => sleep(delay).await,
                _ => return Ok(response),
            }
            retries += 1;
        }
    }

    async fn exchange(
        &self,
        request: Request<Bytes>,
        identity: Option<&Identity>,
    ) -> Result<Response<Body>, ClusterError> {
        let (streaming, peer) = (request.extensions().get().copied(), self.peer.clone());
        let route = service_fn(|request| self.route.send(request, identity));
        let response = match streaming {
            Some(_) => route.oneshot(request).await?.map(|it| boxed(it, peer)),
            None => Decompression::new(route)
                .oneshot(request)
                .await?
                .map(|it| boxed(it, peer)),
        };
        let (parts, body) = response.into_parts();
        let is_streamed = match streaming {
            Some(Streaming::Watch) => parts.status.is_success(),
            other => other.is_some(),
        };
        if is_streamed {
            return Ok(Response::from_parts(parts, body));
        }
        let whole = Limited::new(body, MAX_RESPONSE_MIB << 20).collect().await;
        let whole = whole.map_err(|error| body_error(&self.peer, error))?;
        let body = Full::new(whole.to_bytes()).map_err(|never| match never {});
        Ok(Response::from_parts(parts, body.boxed_unsync()))
    }
}

impl Route {
    async fn send(
        &self,
        request: Request<Bytes>,
        identity: Option<&Identity>,
    ) -> Result<Received, ClusterError> {
        match self {
            Self::Direct(link) => link.send(request, identity).await,
            Self::Agent(link) => Ok(link.send(request).await?.map(Either::Left)),
        }
    }
}

/// client-go's rule: a 429 or a 5xx is retried if it has `Retry-After`.
fn retry_delay(response: &Response<Body>) -> Option<Duration> {
    let status = response.status();
    let is_temporary = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
    retry_after(response.headers(), Timestamp::now()).filter(|_| is_temporary)
}

fn boxed<B>(body: B, peer: Arc<str>) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    body.map_err(move |error| lost(&peer, &*error.into()))
        .boxed_unsync()
}

/// The body's own error, or else that of its limit.
fn body_error(peer: &str, error: BoxError) -> ClusterError {
    let too_large = |_| {
        let cause = format!("it is larger than {MAX_RESPONSE_MIB} MiB");
        ClusterError::malformed(format!("the answer of {peer}"), cause)
    };
    error.downcast().map_or_else(too_large, |own| *own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_credential_never_crosses_a_network_in_the_clear() {
        for (server, proxy, is_sent) in [
            ("https://api.test", None, true),
            ("http://127.0.0.1", None, true),
            ("http://api.test", None, false),
            ("http://127.0.0.1", Some("http://proxy.test"), false),
        ] {
            let cluster = Cluster {
                server: Some(server.into()),
                proxy_url: proxy.map(Into::into),
                insecure_skip_tls_verify: true,
                ..Cluster::default()
            };
            let user = User {
                token: Some("secret".into()),
                ..User::default()
            };
            let rotated = user.clone();
            let reread: Reread =
                Box::new(move || Box::pin(std::future::ready(Some(rotated.clone()))));
            let variables = ProxyVariables::default();
            let transport = Transport::new(
                cluster,
                user.clone(),
                Some(reread),
                &variables,
                Duration::ZERO,
            );
            let credentials = transport.unwrap().credentials;
            credentials.rotate(user);
            let first = credentials.current().await.unwrap();
            assert_eq!(first.authorization.is_some(), is_sent, "{server}");
            assert!(
                credentials.instead_of(&first).await.unwrap().is_none(),
                "{server}"
            );
        }
    }
}
