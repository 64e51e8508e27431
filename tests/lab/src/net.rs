//! The lab's own runtime and HTTP client, behind blocking calls.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::{pki, wait::DEADLINE};

pub(crate) type Client =
    hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// An answer, whatever its status.
#[derive(Clone, Debug)]
pub struct Response {
    /// The HTTP status code.
    pub status: u16,
    /// The headers.
    pub headers: http::HeaderMap,
    /// The body.
    pub body: String,
}

impl Response {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body as JSON.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.body).with_context(|| format!("not JSON: {self:?}"))
    }
}

/// Sends one plain HTTP request, to a hub for example.
pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Result<Response> {
    send(&client(None)?, request(method, url, headers, body)?)
}

/// Sends one GET to a server that `ca` (PEM) vouches for.
pub fn https(url: &str, ca: &str, headers: &[(&str, &str)]) -> Result<Response> {
    send(&client(Some(ca))?, request("GET", url, headers, "")?)
}

pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("lab")
            .enable_all()
            .build()
    });
    RUNTIME
        .as_ref()
        .map_err(|error| anyhow!("cannot start the lab's runtime: {error}"))
}

/// A free port on loopback.
pub(crate) fn listen() -> Result<(tokio::net::TcpListener, std::net::SocketAddr)> {
    let listener = std::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let (address, _inside) = (listener.local_addr()?, runtime()?.enter());
    Ok((tokio::net::TcpListener::from_std(listener)?, address))
}

/// Unlike `Runtime::block_on`, this works on a thread that belongs to another runtime.
pub(crate) fn block_on<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let task = runtime()?.spawn(async move { sender.send(work.await).ok() });
    let outcome = receiver.recv_timeout(DEADLINE);
    task.abort();
    outcome.context("no answer")?
}

pub(crate) fn client(ca: Option<&str>) -> Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(pki::client_config(ca)?)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    // The API server closes a connection after 90 idle seconds; never race it.
    Ok(
        hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_idle_timeout(Duration::from_secs(30))
            .build(connector),
    )
}

pub(crate) fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Result<http::Request<Full<Bytes>>> {
    let mut request = http::Request::builder().method(method).uri(url);
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    request
        .body(body.to_owned().into())
        .with_context(|| format!("{method} {url}"))
}

pub(crate) fn send(client: &Client, request: http::Request<Full<Bytes>>) -> Result<Response> {
    let what = format!("{} {}", request.method(), request.uri());
    let client = client.clone();
    block_on(async move {
        let response = client.request(request).await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.into_body().collect().await?.to_bytes();
        Ok(Response {
            status,
            headers,
            body: String::from_utf8_lossy(&body).into_owned(),
        })
    })
    .context(what)
}
