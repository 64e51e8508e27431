//! The hub's end of each agent's link.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper::rt::Executor;
use hyper::upgrade::Upgraded;
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::sync::CancellationToken;

use super::{PING_AFTER, PING_TIMEOUT, websocket};
use crate::decide::agent::{Hello, TokenHash};
use crate::io::fence::Fence;
use crate::io::kube::lock;
use crate::io::kube::transport::lost;
use crate::model::cluster::ClusterError;

/// Longer than an agent waits between attempts, so that a hub's restart makes no cluster unreachable.
const TIME_TO_REJOIN: Duration = Duration::from_secs(10);
/// For one cluster: an update of its agent, and links that have died unnoticed.
const MAX_SESSIONS: usize = 4;

/// By cluster.
#[derive(Debug)]
pub struct AgentLinks {
    expected_by: Instant,
    all: Mutex<BTreeMap<String, Arc<AgentLink>>>,
}

/// The way to one cluster, whether or not an agent is connected now.
#[derive(Debug)]
pub struct AgentLink {
    expected_by: Instant,
    /// Oldest first. The newest gets the requests.
    sessions: watch::Sender<Vec<Arc<Session>>>,
    last: Mutex<Option<(Hello, Timestamp)>>,
}

/// One connection of one agent.
#[derive(Debug)]
struct Session {
    hello: Hello,
    token: TokenHash,
    since: Timestamp,
    sender: http2::SendRequest<Full<Bytes>>,
    close: CancellationToken,
}

/// Of the agent that is connected, or else of the last one.
pub struct LinkState {
    pub hello: Hello,
    pub connected_since: Option<Timestamp>,
    pub last_seen: Timestamp,
}

/// hyper keeps a connection for as long as it has a request, and a watch has no end.
#[derive(Clone)]
struct UntilClosed(CancellationToken);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for UntilClosed {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

impl Default for AgentLinks {
    fn default() -> Self {
        Self {
            expected_by: Instant::now() + TIME_TO_REJOIN,
            all: Mutex::default(),
        }
    }
}

impl AgentLinks {
    pub fn of(&self, cluster: &str) -> Arc<AgentLink> {
        let new = || AgentLink {
            expected_by: self.expected_by,
            sessions: watch::Sender::default(),
            last: Mutex::default(),
        };
        let mut all = lock(&self.all);
        Arc::clone(all.entry(cluster.into()).or_insert_with(|| new().into()))
    }
}

impl AgentLink {
    pub const PEER: &str = "its agent";

    /// Starts to send requests to this agent. The future that it gives resolves when the link ends.
    pub async fn open(
        self: Arc<Self>,
        upgraded: Upgraded,
        hello: Hello,
        token: TokenHash,
    ) -> hyper::Result<impl Future<Output = ()>> {
        let (link, close, since) = (
            Arc::clone(&self),
            CancellationToken::new(),
            Timestamp::now(),
        );
        let heard = move || {
            if let Some((_, time)) = &mut *lock(&link.last) {
                *time = Timestamp::now();
            }
        };
        let stream = websocket::byte_stream(TokioIo::new(upgraded), Role::Server, heard).await;
        let (sender, connection) = http2::Builder::new(UntilClosed(close.clone()))
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_AFTER)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .handshake(TokioIo::new(stream))
            .await?;
        *lock(&self.last) = Some((hello.clone(), since));
        let session = Arc::new(Session {
            hello,
            token,
            since,
            sender,
            close,
        });
        self.sessions.send_modify(|all| {
            all.push(Arc::clone(&session));
            if all.len() > MAX_SESSIONS {
                all.remove(0).close.cancel();
            }
        });
        Ok(async move {
            session.close.run_until_cancelled(connection).await;
            self.close_if(|it| std::ptr::eq(it, &*session));
        })
    }

    /// No request is sent to those agents once this returns.
    pub fn close_unless(&self, is_valid: impl Fn(&TokenHash) -> bool) {
        self.close_if(|it| !is_valid(&it.token));
    }

    fn close_if(&self, is_over: impl Fn(&Session) -> bool) {
        let close = |all: &mut Vec<Arc<Session>>| {
            all.extract_if(.., |it| is_over(it))
                .for_each(|it| it.close.cancel());
        };
        self.sessions.send_modify(close);
    }

    /// `None` if no agent has joined this hub.
    pub fn state(&self) -> Option<LinkState> {
        let (last, last_seen) = lock(&self.last).clone()?;
        let session = self.newest();
        Some(LinkState {
            connected_since: session.as_ref().map(|it| it.since),
            hello: session.map_or(last, |it| it.hello.clone()),
            last_seen,
        })
    }

    pub async fn connected(&self) {
        let mut sessions = self.sessions.subscribe();
        let is_open = |it: &Arc<Session>| !it.sender.is_closed();
        sessions.wait_for(|all| all.iter().any(is_open)).await.ok();
    }

    pub(in crate::io::kube) async fn send(
        &self,
        request: Request<Bytes>,
    ) -> Result<Response<Incoming>, ClusterError> {
        if lock(&self.last).is_none() {
            timeout_at(self.expected_by, self.connected()).await.ok();
        }
        let mut sender = self.newest().ok_or(ClusterError::NoAgent)?.sender.clone();
        if !request.extensions().get().is_none_or(Fence::is_open) {
            return Err(ClusterError::Fenced);
        }
        let response = sender.send_request(request.map(Full::new)).await;
        response.map_err(|error| lost(Self::PEER, &error))
    }

    fn newest(&self) -> Option<Arc<Session>> {
        let sessions = self.sessions.borrow();
        sessions.iter().rfind(|it| !it.sender.is_closed()).cloned()
    }
}
