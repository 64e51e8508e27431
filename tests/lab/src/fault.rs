//! Things that go wrong between a client and its API server.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, RETRY_AFTER};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::pki::Pki;
use crate::{Api, Cluster, lock, net};

const BUFFER: usize = 16 * 1024;

/// An address that accepts connections and never answers.
pub struct BlackHole(Listener);

impl BlackHole {
    /// Listens until dropped.
    pub fn start() -> Result<Self> {
        let swallow = |mut socket: TcpStream| async move {
            let _ = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await;
        };
        Listener::start(swallow).map(Self)
    }

    /// The address, for [`Context::server`](crate::Context::server).
    pub fn url(&self) -> &str {
        &self.0.url
    }
}

/// A request that the proxy is about to forward.
#[derive(Clone, Debug)]
pub struct Intercepted {
    /// Such as `PATCH`.
    pub method: String,
    /// The URL's path.
    pub path: String,
    /// The URL's query, without the `?`.
    pub query: String,
    /// The bearer token, if it has one.
    pub token: Option<String>,
    /// Whether it came over HTTP/2.
    pub http2: bool,
}

/// What a hook wants done with a request.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// Pass it on to the server.
    Forward,
    /// Answer with this status code and JSON body. The server never sees the request.
    Answer(u16, Value),
    /// Answer 429, and ask for this many seconds' rest.
    Throttle(u32),
    /// Pass it on, and then break the stream instead of answering.
    LoseReply,
}

impl Verdict {
    /// Answers with a `Status` object, as the API server words a failure.
    pub fn fail(code: u16, reason: &str, message: &str) -> Self {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": code, "reason": reason, "message": message,
        });
        Self::Answer(code, status)
    }
}

type Hook = Arc<dyn Fn(&Intercepted) -> Verdict + Send + Sync>;

/// An HTTPS proxy in front of a cluster, under the same certificate authority. It ends TLS, so
/// tokens pass through it and client certificates do not.
pub struct Proxy {
    listener: Listener,
    route: Arc<Route>,
    silent: watch::Sender<bool>,
}

impl Proxy {
    /// Forwards everything, until told otherwise or dropped.
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let route = Arc::new(Route {
            tls: Mutex::new(cluster.lab().pki.acceptor()?),
            cuts: watch::Sender::default(),
            server: Api::clone(cluster),
            hook: Mutex::new(Arc::new(|_| Verdict::Forward)),
        });
        let (silent, gate) = watch::channel(false);
        let listener = Listener::start({
            let route = Arc::clone(&route);
            move |socket| connection(socket, Arc::clone(&route), gate.clone())
        })?;
        Ok(Self {
            listener,
            route,
            silent,
        })
    }

    /// The address, for [`Context::server`](crate::Context::server).
    pub fn url(&self) -> &str {
        &self.listener.url
    }

    /// Shows every request to `hook` first, in place of any earlier hook. It may block and call
    /// the lab: that holds up only its own request.
    pub fn intercept(&self, hook: impl Fn(&Intercepted) -> Verdict + Send + Sync + 'static) {
        *lock(&self.route.hook) = Arc::new(hook);
    }

    /// Closes every open connection, and so every watch.
    pub fn cut(&self) {
        self.route.cuts.send_replace(());
    }

    /// Cuts, and from then on shows a certificate from a new authority, which it gives (PEM).
    pub fn rotate_certificate(&self) -> Result<String> {
        let pki = Pki::generate()?;
        *lock(&self.route.tls) = pki.acceptor()?;
        self.cut();
        Ok(pki.ca)
    }

    /// Passes no more bytes either way, not even pings, and closes nothing: a dead link.
    pub fn go_silent(&self) {
        self.silent.send_replace(true);
    }

    /// Ends the silence, and delivers what was held up.
    pub fn come_back(&self) {
        self.silent.send_replace(false);
    }
}

/// Silence must stop TLS and HTTP/2 as well, so the gate sits between them and the socket.
async fn connection(mut socket: TcpStream, route: Arc<Route>, silent: watch::Receiver<bool>) {
    let (outside, inside) = tokio::io::duplex(BUFFER);
    let (from_client, to_client) = socket.split();
    let (from_route, to_route) = tokio::io::split(outside);
    let mut cuts = route.cuts.subscribe();
    let carry = futures::future::join3(
        pump(from_client, to_route, silent.clone()),
        pump(from_route, to_client, silent),
        route.serve(inside),
    );
    tokio::select! {
        _ = carry => {}
        _ = cuts.changed() => {}
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut silent: watch::Receiver<bool>,
) -> Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        silent.wait_for(|silent| !silent).await?;
        if length == 0 {
            return Ok(to.shutdown().await?);
        }
        to.write_all(&buffer[..length]).await?;
    }
}

struct Route {
    tls: Mutex<TlsAcceptor>,
    cuts: watch::Sender<()>,
    server: Api,
    hook: Mutex<Hook>,
}

impl Route {
    async fn serve(self: Arc<Self>, stream: DuplexStream) -> Result<()> {
        let tls = lock(&self.tls).clone();
        let stream = tls.accept(stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        let stream = TokioIo::new(stream);
        let service = service_fn(move |request| Arc::clone(&self).answer(request));
        if is_http2 {
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(stream, service)
                .await?;
        } else {
            http1::Builder::new()
                .serve_connection(stream, service)
                .await?;
        }
        Ok(())
    }

    async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<Either<Incoming, Full<Bytes>>>> {
        let (mut head, body) = request.into_parts();
        let body = Full::new(body.collect().await?.to_bytes());
        let seen = Intercepted {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            token: (head.headers.get(AUTHORIZATION))
                .and_then(|value| Some(value.to_str().ok()?.strip_prefix("Bearer ")?.into())),
            http2: head.version == http::Version::HTTP_2,
        };
        let hook = Arc::clone(&lock(&self.hook));
        match tokio::task::spawn_blocking(move || hook(&seen)).await? {
            Verdict::Answer(status, body) => Ok(http::Response::builder()
                .status(status)
                .header(CONTENT_TYPE, "application/json")
                .body(Either::Right(format!("{body}\n").into()))?),
            Verdict::Throttle(seconds) => Ok(http::Response::builder()
                .status(429)
                .header(RETRY_AFTER, seconds)
                .body(Either::Right(Full::default()))?),
            verdict @ (Verdict::Forward | Verdict::LoseReply) => {
                let target = head
                    .uri
                    .path_and_query()
                    .map_or("/", |target| target.as_str());
                head.uri = format!("{}{target}", self.server.url()).parse()?;
                head.version = http::Version::HTTP_11;
                head.headers.remove(HOST);
                let request = http::Request::from_parts(head, body);
                let answer = self.server.client.request(request).await?;
                ensure!(matches!(verdict, Verdict::Forward), "the reply is lost");
                Ok(answer.map(Either::Left))
            }
        }
    }
}

/// A loopback port. Dropping it closes the port and every connection.
struct Listener {
    url: String,
    task: JoinHandle<()>,
}

impl Listener {
    fn start<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (listener, address) = net::listen()?;
        let url = format!("https://{address}");
        let task = net::runtime()?.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                connections.spawn(handle(socket));
            }
        });
        Ok(Self { url, task })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}
