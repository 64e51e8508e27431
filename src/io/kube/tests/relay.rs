//! Things that stand between a client and one lab server: proxies, and fronts that end TLS.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fleetwright_lab::{Cluster, Context};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::task::AbortOnDropHandle;

use crate::io::kube::transport::tls::PROVIDER;

/// As it stands in a URL.
pub const LOGIN: &str = "me:p%40ss";
const USER: &str = "me";
const PASSWORD: &str = "p@ss";

#[derive(Clone, Copy, Debug)]
pub enum Style {
    /// Passes bytes on.
    Tcp,
    /// Ends TLS, and offers no HTTP/2.
    Http1Front,
    Connect,
    ConnectOverTls,
    Socks5,
}

/// Whatever a client asks for, a relay connects only to its own cluster.
pub struct Relay {
    pub address: SocketAddr,
    route: Arc<Route>,
    _task: AbortOnDropHandle<()>,
}

struct Route {
    style: Style,
    server: SocketAddr,
    server_ca: String,
    certificate: rcgen::CertifiedKey<rcgen::KeyPair>,
    connections: Mutex<usize>,
}

impl Relay {
    pub async fn start(cluster: &Cluster, style: Style) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let route = Arc::new(Route {
            style,
            server: cluster
                .url()
                .trim_start_matches("https://")
                .parse()
                .unwrap(),
            server_ca: cluster.ca().to_owned(),
            certificate: rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(),
            connections: Mutex::new(0),
        });
        let task = tokio::spawn(route.clone().accept(listener));
        Self {
            address,
            route,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// The cluster's context, trusting the relay's certificate as well.
    pub fn trusted_by(&self, mut context: Context) -> Context {
        let bundle = format!(
            "{}{}",
            self.route.server_ca,
            self.route.certificate.cert.pem()
        );
        context.cluster["certificate-authority-data"] = BASE64_STANDARD.encode(bundle).into();
        context
    }

    pub fn in_place_of(&self, cluster: &Cluster) -> Context {
        self.trusted_by(
            cluster
                .context()
                .server(&format!("https://{}", self.address)),
        )
    }

    pub fn connections(&self) -> usize {
        *self.route.connections.lock().unwrap()
    }
}

trait Io: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

impl Route {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            *self.connections.lock().unwrap() += 1;
            connections.spawn(self.clone().serve(client));
        }
    }

    async fn serve(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        let server = TcpStream::connect(self.server).await?;
        match self.style {
            Style::Tcp => pipe(client, server).await,
            Style::Http1Front => {
                let server = self
                    .connector()
                    .connect(self.server.ip().into(), server)
                    .await?;
                pipe(self.acceptor().accept(client).await?, server).await
            }
            Style::Connect => self.connect(client, server).await,
            Style::ConnectOverTls => {
                self.connect(self.acceptor().accept(client).await?, server)
                    .await
            }
            Style::Socks5 => self.socks5(client, server).await,
        }
    }

    async fn connect(&self, mut client: impl Io, server: TcpStream) -> io::Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await?.into());
        }
        assert!(
            head.starts_with(&format!("CONNECT {} ", self.server)),
            "{head}"
        );
        if !head.contains(&BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"))) {
            return client.write_all(b"HTTP/1.1 407 Who are you\r\n\r\n").await;
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        pipe(client, server).await
    }

    async fn socks5(&self, mut client: TcpStream, server: TcpStream) -> io::Result<()> {
        const VERSION: u8 = 5;
        const BY_PASSWORD: u8 = 2;
        assert_eq!(client.read_u8().await?, VERSION);
        assert!(counted(&mut client).await?.contains(&BY_PASSWORD));
        client.write_all(&[VERSION, BY_PASSWORD]).await?;
        client.read_u8().await?;
        let login = (counted(&mut client).await?, counted(&mut client).await?);
        if login != (USER.into(), PASSWORD.into()) {
            return client.write_all(&[1, 1]).await;
        }
        client.write_all(&[1, 0]).await?;
        let mut connect_to_ipv4 = [0; 8];
        client.read_exact(&mut connect_to_ipv4).await?;
        assert_eq!(connect_to_ipv4, [VERSION, 1, 0, 1, 127, 0, 0, 1]);
        assert_eq!(client.read_u16().await?, self.server.port());
        client
            .write_all(&[VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0])
            .await?;
        pipe(client, server).await
    }

    fn acceptor(&self) -> TlsAcceptor {
        let chain = vec![self.certificate.cert.der().clone()];
        let key = PrivateKeyDer::try_from(self.certificate.signing_key.serialize_der()).unwrap();
        let config = ServerConfig::builder_with_provider(PROVIDER.clone());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        Arc::new(config.with_single_cert(chain, key).unwrap()).into()
    }

    fn connector(&self) -> TlsConnector {
        let mut roots = RootCertStore::empty();
        let authority = CertificateDer::from_pem_slice(self.server_ca.as_bytes());
        roots.add(authority.unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(PROVIDER.clone());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        Arc::new(config.with_no_client_auth()).into()
    }
}

/// A length, then that many bytes.
async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn pipe(mut client: impl Io, mut server: impl Io) -> io::Result<()> {
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
