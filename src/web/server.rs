//! Takes connections, within bounds, and speaks TLS on them if there is a certificate.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower::{Layer, ServiceExt};

use super::access::lock;
use super::{Site, routes};
use crate::reload::Reloading;

const MOST_CONNECTIONS: usize = 1024;
/// So that no one address, not even a proxy's, can keep the probes out.
const MOST_FROM_ONE: usize = 256;
/// For a handshake, and for each request's headers. It ends an idle connection too.
const PATIENCE: Duration = Duration::from_secs(10);
/// A connection takes no new request after this, and is cut off after as long again. That frees
/// the place of a client that never reads.
pub const LONGEST_USE: Duration = Duration::from_mins(5);
const MOST_BUFFERED: usize = 64 << 10;

/// The address that a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// A renewed certificate is taken up. While its two files do not match, the last pair serves.
pub struct Tls(Reloading<ServerConfig>);

impl Tls {
    pub fn open(certificate: &Path, key: &Path) -> Result<Self, String> {
        Reloading::open(vec![certificate.into(), key.into()], Self::parse).map(Self)
    }

    fn parse(files: &[Vec<u8>]) -> Result<ServerConfig, String> {
        let [certificate, key] = files else {
            return Err("expected a certificate and a key".into());
        };
        let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or("the first has no certificate in PEM")?;
        let key = PrivateKeyDer::from_pem_slice(key);
        let key = key.map_err(|_| "the second has no unencrypted private key in PEM")?;
        ServerConfig::builder_with_provider(Arc::new(crate::outbound::cryptography()))
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| error.to_string())
    }
}

pub async fn serve(listener: TcpListener, site: Site) {
    let site = Arc::new(site);
    let serve = serve_routes(&listener, routes::router(&site), site.tls.as_ref());
    site.stop.run_until_cancelled(serve).await;
}

/// The next connection that there is a place for.
pub async fn accept(listener: &TcpListener, places: &Places) -> (TcpStream, Place) {
    loop {
        match listener.accept().await {
            Ok((socket, from)) => {
                if let Some(place) = places.take(from.ip()) {
                    socket.set_nodelay(true).ok();
                    return (socket, place);
                }
            }
            // Out of file descriptors, most likely, and trying at once would only spin.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

pub async fn serve_routes(listener: &TcpListener, router: Router, tls: Option<&Tls>) {
    let places = Places::default();
    loop {
        let (socket, place) = accept(listener, &places).await;
        let tls = tls.map(|tls| TlsAcceptor::from(tls.0.get().value));
        let router = router.clone();
        tokio::spawn(async move {
            match tls {
                None => converse(socket, router, &place).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(socket)).await {
                        converse(stream, router, &place).await;
                    }
                }
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, place: &Place) {
    let routes = Extension(Peer(place.from)).layer(router);
    let service = service_fn(move |request| routes.clone().oneshot(request));
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(MOST_BUFFERED)
            .serve_connection(TokioIo::new(stream), service)
    );
    if timeout(LONGEST_USE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        timeout(LONGEST_USE, connection).await.ok();
    }
}

/// How many connections each address has.
#[derive(Clone, Default)]
pub struct Places(Arc<Mutex<HashMap<IpAddr, usize>>>);

/// One connection's, until it is dropped.
pub struct Place {
    places: Places,
    from: IpAddr,
}

impl Places {
    fn take(&self, from: IpAddr) -> Option<Place> {
        let mut taken = lock(&self.0);
        let own = taken.get(&from).copied().unwrap_or_default();
        if own >= MOST_FROM_ONE || taken.values().sum::<usize>() >= MOST_CONNECTIONS {
            return None;
        }
        taken.insert(from, own + 1);
        let places = self.clone();
        Some(Place { places, from })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = lock(&self.places.0);
        if let Some(own @ 2..) = taken.remove(&self.from) {
            taken.insert(self.from, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_are_bounded_for_each_address_and_in_all() {
        let places = Places::default();
        let flood =
            |host| Vec::from_iter((0..300).filter_map(|_| places.take([10, 0, 0, host].into())));
        let floods = [1, 2, 3, 4, 5].map(flood);
        assert_eq!(floods.each_ref().map(Vec::len), [256, 256, 256, 256, 0]);
        drop(floods);
        assert!(lock(&places.0).is_empty());
    }
}
