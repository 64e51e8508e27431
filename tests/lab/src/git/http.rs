//! `git http-backend` behind a server that asks for a token.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::repo::{Repo, git};
use crate::pki::Pki;
use crate::{lock, net};

type Response = http::Response<Full<Bytes>>;

/// Serves a repository's origin over Git's smart HTTP protocol, until it is dropped.
pub struct HttpServer {
    address: String,
    ca: NamedTempFile,
    shared: Arc<Shared>,
    accepting: JoinHandle<()>,
}

/// A request that the server got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpRequest {
    /// `GET` lists the refs, and `POST` asks for objects.
    pub method: String,
    /// The `user:token` that came with it, or `Bearer:token`.
    pub login: Option<String>,
}

struct Shared {
    /// The folder that holds `origin.git`.
    root: PathBuf,
    token: Mutex<Option<String>>,
    redirect: Mutex<Option<String>>,
    requests: Mutex<Vec<HttpRequest>>,
}

impl HttpServer {
    /// Over TLS, with a certificate from [`Self::ca_file`].
    pub fn https(repo: &Repo, token: Option<&str>) -> Result<Self> {
        Self::start(repo, token, true)
    }

    /// Over plain HTTP, for a test that cannot choose which CA is trusted.
    pub fn http(repo: &Repo, token: Option<&str>) -> Result<Self> {
        Self::start(repo, token, false)
    }

    fn start(repo: &Repo, token: Option<&str>, tls: bool) -> Result<Self> {
        let pki = Pki::generate()?;
        let ca = NamedTempFile::new()?;
        std::fs::write(&ca, &pki.ca)?;
        let acceptor = TlsAcceptor::from(Arc::new(pki.server_config()?));
        let shared = Arc::new(Shared {
            root: repo.origin().parent().context("no folder")?.into(),
            token: Mutex::new(token.map(String::from)),
            redirect: Mutex::default(),
            requests: Mutex::default(),
        });
        let listener =
            net::block_on(async { Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?) })?;
        let scheme = if tls { "https" } else { "http" };
        Ok(Self {
            address: format!("{scheme}://{}", listener.local_addr()?),
            ca,
            shared: shared.clone(),
            accepting: net::runtime()?.spawn(accept(listener, tls.then_some(acceptor), shared)),
        })
    }

    /// The repository's URL.
    pub fn url(&self) -> String {
        format!("{}/origin.git", self.address)
    }

    /// The CA's certificate, for `SSL_CERT_FILE`.
    pub fn ca_file(&self) -> &Path {
        self.ca.path()
    }

    /// Accepts only this token from now on.
    pub fn set_token(&self, token: &str) {
        *lock(&self.shared.token) = Some(token.into());
    }

    /// Sends each request that has the right token on to the repository at `url`.
    pub fn redirect_to(&self, url: &str) {
        *lock(&self.shared.redirect) = Some(url.into());
    }

    /// The requests since this was last called.
    pub fn take_requests(&self) -> Vec<HttpRequest> {
        std::mem::take(&mut lock(&self.shared.requests))
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    // Held here, the connections end with the server.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        connections.spawn(connection(stream, tls.clone(), shared.clone()));
    }
}

async fn connection(tcp: TcpStream, tls: Option<TlsAcceptor>, shared: Arc<Shared>) -> Result<()> {
    tcp.set_nodelay(true)?;
    match tls {
        Some(tls) => serve(tls.accept(tcp).await?, &shared).await,
        None => serve(tcp, &shared).await,
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, shared: &Shared) -> Result<()> {
    let service = service_fn(|request| shared.answer(request));
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    Ok(connection.await?)
}

impl Shared {
    async fn answer(&self, request: http::Request<Incoming>) -> Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let login = login(&head);
        lock(&self.requests).push(HttpRequest {
            method: head.method.to_string(),
            login: login.clone(),
        });
        // As on GitHub, the token may stand in either half.
        let shows = |token: &String| login.iter().flat_map(|l| l.split(':')).any(|t| t == token);
        let reply = http::Response::builder();
        if !lock(&self.token).as_ref().is_none_or(shows) {
            let reply = reply
                .status(401)
                .header(WWW_AUTHENTICATE, "Basic realm=\"git\"");
            return Ok(reply.body(Full::default())?);
        }
        if let Some(url) = &*lock(&self.redirect)
            && head.uri.path().starts_with("/origin.git")
        {
            let location = head.uri.to_string().replacen("/origin.git", url, 1);
            let reply = reply.status(302).header(LOCATION, location);
            return Ok(reply.body(Full::default())?);
        }
        self.backend(&head, &body).await
    }

    async fn backend(&self, head: &Parts, body: &[u8]) -> Result<Response> {
        let content_type = head.headers.get(CONTENT_TYPE).map(|value| value.to_str());
        let mut child = tokio::process::Command::from(git())
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &self.root)
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REQUEST_METHOD", head.method.as_str())
            .env("PATH_INFO", head.uri.path())
            .env("QUERY_STRING", head.uri.query().unwrap_or_default())
            .env("CONTENT_TYPE", content_type.unwrap_or(Ok(""))?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        child
            .stdin
            .take()
            .context("no stdin")?
            .write_all(body)
            .await?;
        cgi_response(child.wait_with_output().await?.stdout.into())
    }
}

fn login(head: &Parts) -> Option<String> {
    let header = head.headers.get(AUTHORIZATION)?.as_bytes();
    if let Some(token) = header.strip_prefix(b"Bearer ") {
        return Some(format!("Bearer:{}", String::from_utf8_lossy(token)));
    }
    String::from_utf8(
        BASE64_STANDARD
            .decode(header.strip_prefix(b"Basic ")?)
            .ok()?,
    )
    .ok()
}

fn cgi_response(output: Bytes) -> Result<Response> {
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n");
    let end = end.context("git http-backend printed no headers")?;
    let mut reply = http::Response::builder();
    for line in str::from_utf8(&output[..end])?.lines() {
        reply = match line.split_once(": ").context("a malformed header")? {
            ("Status", status) => reply.status(status.get(..3).unwrap_or(status)),
            (name, value) => reply.header(name, value),
        };
    }
    Ok(reply.body(output.slice(end + 4..).into())?)
}
