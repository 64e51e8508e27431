//! Keeps the one HTTP/2 connection to a server or, where it has only HTTP/1.1, a few of those.

use std::error::Error;
use std::sync::Mutex;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tower::BoxError;

use super::dial::{Dialer, Dialled};
use super::http2;
use super::tls::Identity;
use crate::io::fence::Fence;
use crate::io::kube::lock;
use crate::model::cluster::ClusterError;
use crate::model::cluster::error::root_cause;

const MAX_IDLE_HTTP1: usize = 4;
/// An API server closes the connection with each 401, so a request can be turned away often.
const MAX_TRIES: usize = 16;

pub type Received = Response<Either<Incoming, http2::Body>>;

pub struct Link {
    dialer: Dialer,
    pool: Mutex<Pool>,
    /// Held while dialling, so that requests that start together share the connection.
    dialling: tokio::sync::Mutex<()>,
}

/// Connections that showed the same client certificate.
#[derive(Default)]
struct Pool {
    identity: Option<Identity>,
    http2: Option<http2::Sender>,
    /// Busy ones too: each becomes ready when its response has been read.
    http1: Vec<http1::SendRequest<Full<Bytes>>>,
    /// What the last dial found.
    lacks_http2: bool,
}

enum Sender {
    Http2(http2::Sender),
    Http1(http1::SendRequest<Full<Bytes>>),
}

impl Link {
    pub fn new(dialer: Dialer) -> Self {
        Self {
            dialer,
            pool: Mutex::default(),
            dialling: tokio::sync::Mutex::default(),
        }
    }

    /// A server may close a connection just as we reuse it. The request then goes again if the
    /// server cannot have acted on it, and otherwise once if it only reads.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        identity: Option<&Identity>,
    ) -> Result<Received, ClusterError> {
        // As late as can be: a credential or a new connection may have taken seconds.
        let fence = request.extensions().get::<Fence>().cloned();
        let may_send =
            || (fence.iter().all(Fence::is_open).then_some(())).ok_or(ClusterError::Fenced);
        let mut pooled = lock(&self.pool).take(identity);
        let mut tries = 0;
        loop {
            let (sender, is_reused) = match pooled.take() {
                Some(sender) => (sender, true),
                None => (self.connect(identity).await?, false),
            };
            may_send()?;
            let sent = self.send_on(sender, request.clone(), identity).await;
            let failure = match sent {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            tries += 1;
            let may_read_again = is_reused && request.method() == Method::GET && !failure.is_silent;
            if tries == MAX_TRIES || !(may_read_again || failure.was_turned_away) {
                return Err(lost(&self.dialer.peer(), &*failure.cause));
            }
        }
    }

    /// HTTP/1.1 has no pings. When one connection goes silent, the idle ones probably have too.
    pub fn distrust_idle(&self) {
        lock(&self.pool).http1.clear();
    }

    /// Requests in flight finish, and the next one dials again.
    pub fn close(&self) {
        *lock(&self.pool) = Pool::default();
    }

    async fn connect(&self, identity: Option<&Identity>) -> Result<Sender, ClusterError> {
        let mut turn = Some(self.dialling.lock().await);
        {
            let mut pool = lock(&self.pool);
            if let Some(sender) = pool.take(identity) {
                return Ok(sender);
            }
            // Each HTTP/1.1 request needs a connection of its own, so none waits for another's.
            turn.take_if(|_| pool.lacks_http2);
        }
        let dialled = self.dialer.dial(identity).await?;
        let sender = handshake(dialled).await;
        let sender = sender.map_err(|error| lost(&self.dialer.peer(), &*error))?;
        let mut pool = lock(&self.pool);
        let pool = pool.of(identity);
        pool.lacks_http2 = matches!(sender, Sender::Http1(_));
        if let Sender::Http2(sender) = &sender {
            pool.http2 = Some(sender.clone());
        }
        Ok(sender)
    }

    async fn send_on(
        &self,
        sender: Sender,
        request: Request<Bytes>,
        identity: Option<&Identity>,
    ) -> Result<Received, Failure> {
        match sender {
            Sender::Http2(sender) => Ok(sender.send(request).await?.map(Either::Right)),
            Sender::Http1(mut sender) => {
                let sent = sender.try_send_request(origin_form(request).map(Full::new));
                let response = sent.await.map_err(|failure| Failure {
                    was_turned_away: failure.message().is_some(),
                    is_silent: false,
                    cause: failure.into_error().into(),
                })?;
                lock(&self.pool).of(identity).http1.push(sender);
                Ok(response.map(Either::Left))
            }
        }
    }
}

/// A request that got no response.
struct Failure {
    cause: BoxError,
    /// The server cannot have acted on it.
    was_turned_away: bool,
    is_silent: bool,
}

impl From<http2::Error> for Failure {
    fn from(error: http2::Error) -> Self {
        Self {
            was_turned_away: error.was_turned_away(),
            is_silent: matches!(error, http2::Error::Silent),
            cause: error.into(),
        }
    }
}

impl Pool {
    /// A renewed certificate needs new connections. Requests in flight finish on the old ones.
    fn of(&mut self, identity: Option<&Identity>) -> &mut Self {
        if self.identity.as_ref() != identity {
            *self = Self {
                identity: identity.cloned(),
                ..Self::default()
            };
        }
        self
    }

    fn take(&mut self, identity: Option<&Identity>) -> Option<Sender> {
        let pool = self.of(identity);
        pool.http2.take_if(http2::Sender::is_closed);
        if let Some(sender) = &pool.http2 {
            return Some(Sender::Http2(sender.clone()));
        }
        pool.http1.retain(|sender| !sender.is_closed());
        let mut idle: Vec<_> = pool.http1.extract_if(.., |one| one.is_ready()).collect();
        let newest = idle.pop();
        pool.http1.extend(idle.into_iter().take(MAX_IDLE_HTTP1));
        newest.map(Sender::Http1)
    }
}

/// A connection's task ends with its last sender and response. Its errors reach the requests.
async fn handshake(dialled: Dialled) -> Result<Sender, BoxError> {
    match dialled {
        Dialled::Http2(stream) => Ok(Sender::Http2(http2::Sender::handshake(stream).await?)),
        Dialled::Http1(stream) => {
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            Ok(Sender::Http1(sender))
        }
    }
}

/// HTTP/1.1 wants the host in a header, and only the path in the request line.
fn origin_form(mut request: Request<Bytes>) -> Request<Bytes> {
    let parts = std::mem::take(request.uri_mut()).into_parts();
    if let Some(Ok(host)) = parts
        .authority
        .map(|host| HeaderValue::from_str(host.as_str()))
    {
        request.headers_mut().insert(HOST, host);
    }
    if let Some(path) = parts.path_and_query {
        *request.uri_mut() = path.into();
    }
    request
}

/// A connection that failed after it was made.
pub fn lost(peer: &str, error: &(dyn Error + 'static)) -> ClusterError {
    let mut chain = std::iter::successors(Some(error), |&error| error.source());
    let is_silent = chain.any(|error| error.downcast_ref().is_some_and(hyper::Error::is_timeout));
    ClusterError::Disconnected {
        peer: peer.to_owned(),
        cause: if is_silent {
            http2::Error::Silent.to_string()
        } else {
            root_cause(error)
        },
    }
}
