//! Opens a byte stream to an API server: TCP, a proxy's tunnel, TLS.

use std::error::Error;
use std::future::ready;
use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::{BoxError, ServiceExt, service_fn};

use super::address::Address;
use super::proxy::Proxy;
use super::tls::{self, Identity};
use crate::io::kube::access::Cluster;
use crate::model::cluster::ClusterError;
use crate::model::cluster::error::root_cause;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub type Stream = Box<dyn Io>;

/// A stream, and the protocol that the server agreed to.
pub enum Dialled {
    Http2(Stream),
    Http1(Stream),
}

pub struct Dialer {
    server: Address,
    cluster: Cluster,
    proxy: Option<Proxy>,
}

impl Dialer {
    pub fn new(
        server: Address,
        cluster: Cluster,
        proxy: Option<Proxy>,
    ) -> Result<Self, ClusterError> {
        if server.is_tls() {
            // Each dial builds its own, to follow a rotated file. This one finds mistakes early.
            tls::for_server(&cluster, None)?;
        }
        Ok(Self {
            server,
            cluster,
            proxy,
        })
    }

    /// The other end, for messages.
    pub fn peer(&self) -> String {
        match &self.proxy {
            Some(proxy) => format!("{} through the proxy {}", self.server, proxy.address),
            None => self.server.to_string(),
        }
    }

    pub async fn dial(&self, identity: Option<&Identity>) -> Result<Dialled, ClusterError> {
        let stream = match &self.proxy {
            Some(proxy) => self.through(proxy).await?,
            None => tcp(&self.server, &self.peer()).await?,
        };
        if !self.server.is_tls() {
            return Ok(Dialled::Http1(stream));
        }
        let config = tls::for_server(&self.cluster, identity)?;
        let name = self.cluster.tls_server_name.as_deref();
        let name = name.unwrap_or(self.server.host());
        let stream = secure(stream, config, name, &self.peer()).await?;
        Ok(match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => Dialled::Http2(Box::new(stream)),
            _ => Dialled::Http1(Box::new(stream)),
        })
    }

    async fn through(&self, proxy: &Proxy) -> Result<Stream, ClusterError> {
        let peer = format!("the proxy {}", proxy.address);
        let mut stream = tcp(&proxy.address, &peer).await?;
        if proxy.address.is_tls() {
            let config = tls::for_proxy(&self.cluster)?;
            stream = Box::new(secure(stream, config, proxy.address.host(), &peer).await?);
        }
        let tunnel = tunnel(stream, proxy, self.server.endpoint()).await;
        tunnel.map_err(|error| cannot_connect(&self.peer(), &*error))
    }
}

async fn tcp(address: &Address, peer: &str) -> Result<Stream, ClusterError> {
    // Unlike a bare `TcpStream`, this races IPv6 against IPv4.
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    match connector.oneshot(address.endpoint()).await {
        Ok(stream) => Ok(Box::new(stream.into_inner())),
        Err(error) => Err(cannot_connect(peer, &error)),
    }
}

async fn tunnel(stream: Stream, proxy: &Proxy, to: Uri) -> Result<Stream, BoxError> {
    // These handshakes want to dial for themselves, and then hide why that failed.
    let mut stream = Some(TokioIo::new(stream));
    let used = || io::Error::from(io::ErrorKind::AddrInUse);
    let dialled = service_fn(move |_: Uri| ready(stream.take().ok_or_else(used)));
    let tunnel = if proxy.is_socks() {
        let mut socks = SocksV5::new(proxy.address.endpoint(), dialled);
        if let Some((user, password)) = proxy.login.clone() {
            socks = socks.with_auth(user, password);
        }
        socks.oneshot(to).boxed().await?
    } else {
        let mut connect = Tunnel::new(proxy.address.endpoint(), dialled);
        if let Some((user, password)) = &proxy.login {
            let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
            connect = connect.with_auth(HeaderValue::try_from(format!("Basic {login}"))?);
        }
        connect.oneshot(to).boxed().await?
    };
    Ok(tunnel.into_inner())
}

async fn secure(
    stream: Stream,
    config: ClientConfig,
    name: &str,
    peer: &str,
) -> Result<TlsStream<Stream>, ClusterError> {
    let name = ServerName::try_from(name.to_owned()).map_err(|_| {
        ClusterError::Configuration(format!("\"{name}\" is not a valid TLS server name"))
    })?;
    let handshake = TlsConnector::from(Arc::new(config)).connect(name, stream);
    handshake
        .await
        .map_err(|error| handshake_error(peer, &error))
}

fn handshake_error(peer: &str, error: &io::Error) -> ClusterError {
    let peer = peer.to_owned();
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(problem)) => {
            let cause = tls::distrust(problem);
            ClusterError::Certificate { peer, cause }
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            let cause = "it does not speak TLS".to_owned();
            ClusterError::Connect { peer, cause }
        }
        _ => cannot_connect(&peer, error),
    }
}

fn cannot_connect(peer: &str, error: &(dyn Error + 'static)) -> ClusterError {
    ClusterError::Connect {
        peer: peer.to_owned(),
        cause: root_cause(error),
    }
}
