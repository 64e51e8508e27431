//! Takes connections, within bounds, and speaks TLS on them if there is a certificate.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use futures::TryFutureExt;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower::{Layer, ServiceExt};

use super::access::{Peer, lock};
use super::{WebState, guard, routes};
use crate::io::batching;
use crate::io::reload::Reloading;

const MAX_CONNECTIONS: usize = 1024;
/// So that no one address, not even a proxy's, can keep the probes out.
const MAX_FROM_ONE: usize = 256;
/// For a handshake, and then for the first request's headers.
const PATIENCE: Duration = Duration::from_secs(10);
/// From one answer until the next request's headers are complete. An AWS load balancer reuses a
/// connection for 60 s, and may answer 502 if we close it first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// After this, an answer asks the client to close, so that no request runs into [`MAX_USE`].
const KEEP_ALIVE_FOR: Duration = Duration::from_mins(4);
/// Then a connection is cut off, which frees the place of a client that never reads.
pub const MAX_USE: Duration = Duration::from_mins(10);
const MAX_BUFFERED: usize = 64 << 10;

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
        ServerConfig::builder_with_provider(Arc::new(crate::io::outbound::cryptography()))
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| error.to_string())
    }
}

pub async fn serve(listener: TcpListener, site: WebState) {
    let site = Arc::new(site);
    let router = routes::router()
        .layer(from_fn_with_state(Arc::clone(&site), guard::guard))
        .with_state(Arc::clone(&site));
    let serve = serve_routes(&listener, router, site.tls.as_ref());
    let (access, store) = (&site.access, &site.fleet_state.store);
    // Before the first request, which would else be sent to sign in.
    timeout(Duration::from_secs(2), access.store_sessions(store))
        .await
        .ok();
    let follow_revocations = async {
        while !access.is_open() {
            sleep(Duration::from_secs(1)).await;
            access.store_sessions(store).await;
        }
    };
    site.stop
        .run_until_cancelled(futures::future::join(serve, follow_revocations))
        .await;
}

/// The next connection that there is a place for.
pub async fn accept(
    listener: &TcpListener,
    places: &ConnectionSlots,
) -> (TcpStream, ConnectionSlot) {
    loop {
        match listener.accept().await {
            Ok((socket, from)) => {
                if let Some(place) = places.take(from.ip()) {
                    batching::note_request();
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
    let places = ConnectionSlots::default();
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

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    router: Router,
    place: &ConnectionSlot,
) {
    let routes = Extension(Peer(place.from)).layer(router);
    let (opened, requested) = (Instant::now(), &Notify::new());
    let service = service_fn(move |request| {
        batching::note_request();
        requested.notify_one();
        routes.clone().oneshot(request).map_ok(move |mut response| {
            let is_upgrade = response.status().is_informational();
            if !is_upgrade && (opened.elapsed() >= KEEP_ALIVE_FOR || place.is_crowded()) {
                (response.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_BUFFERED)
        .serve_connection(TokioIo::new(stream), service)
        // An agent's link outlives this function, and so has neither a slot nor a time limit.
        .with_upgrades();
    tokio::select! {
        _ = timeout(MAX_USE, connection) => {}
        Err(_) = timeout(PATIENCE, requested.notified()) => {}
    }
}

/// How many connections each address has.
#[derive(Clone, Default)]
pub struct ConnectionSlots(Arc<Mutex<HashMap<IpAddr, usize>>>);

/// One connection's, until it is dropped.
pub struct ConnectionSlot {
    places: ConnectionSlots,
    from: IpAddr,
}

impl ConnectionSlots {
    fn take(&self, from: IpAddr) -> Option<ConnectionSlot> {
        let mut taken = lock(&self.0);
        let own = taken.get(&from).copied().unwrap_or_default();
        if own >= MAX_FROM_ONE || taken.values().sum::<usize>() >= MAX_CONNECTIONS {
            return None;
        }
        taken.insert(from, own + 1);
        let places = self.clone();
        Some(ConnectionSlot { places, from })
    }
}

impl ConnectionSlot {
    /// Idle connections may take only half of the places, so that they keep no caller out.
    fn is_crowded(&self) -> bool {
        let taken = lock(&self.places.0);
        (taken.get(&self.from)).is_some_and(|&own| own > MAX_FROM_ONE / 2)
            || taken.values().sum::<usize>() > MAX_CONNECTIONS / 2
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let mut taken = lock(&self.places.0);
        if let Some(own @ 2..) = taken.remove(&self.from) {
            taken.insert(self.from, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    const HOST: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);
    const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: hub\r\n\r\n";

    fn connect(places: &ConnectionSlots) -> DuplexStream {
        let ((client, server), place) = (duplex(1024), places.take(HOST).unwrap());
        let router = Router::new().route("/", axum::routing::get("done"));
        tokio::spawn(async move { converse(server, router, &place).await });
        client
    }

    /// Makes a request, and says whether the answer lets the connection be used again.
    async fn is_kept_alive(client: &mut DuplexStream) -> bool {
        client.write_all(REQUEST).await.unwrap();
        let mut answer = Vec::new();
        while !answer.ends_with(b"done") {
            answer.push(client.read_u8().await.unwrap());
        }
        !String::from_utf8_lossy(&answer).contains("connection: close")
    }

    /// While the client sends one more byte of its headers each second.
    async fn seconds_until_cut_off(mut client: DuplexStream) -> u64 {
        let start = Instant::now();
        client.write_all(b"GET / HTTP/1.1\r\nX: ").await.unwrap();
        sleep(Duration::from_millis(500)).await;
        while client.write_all(b"x").await.is_ok() {
            sleep(Duration::from_secs(1)).await;
        }
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_load_balancer_can_reuse_a_connection_after_a_minute_until_it_is_told_to_close() {
        let (mut client, mut reused) = (connect(&ConnectionSlots::default()), 0);
        while is_kept_alive(&mut client).await {
            sleep(Duration::from_secs(61)).await;
            reused += 1;
        }
        assert_eq!(reused, 4);
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_is_slow_to_ask_or_never_reads_is_cut_off() {
        let places = ConnectionSlots::default();
        assert_eq!(seconds_until_cut_off(connect(&places)).await, 10);

        let mut client = connect(&places);
        assert!(is_kept_alive(&mut client).await);
        assert_eq!(seconds_until_cut_off(client).await, 75);

        let (mut client, start) = (connect(&places), Instant::now());
        while client.write_all(REQUEST).await.is_ok() {}
        assert!(start.elapsed() <= MAX_USE);
        assert!(lock(&places.0).is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn idle_connections_take_only_half_of_the_places() {
        let (places, mut idle) = (ConnectionSlots::default(), Vec::new());
        for _ in 0..300 {
            let mut client = connect(&places);
            if is_kept_alive(&mut client).await {
                idle.push(client);
            } else {
                assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
            }
        }
        assert_eq!(idle.len(), 128);
    }

    #[test]
    fn connections_are_bounded_for_each_address_and_in_all() {
        let places = ConnectionSlots::default();
        let flood =
            |host| Vec::from_iter((0..300).filter_map(|_| places.take([10, 0, 0, host].into())));
        let floods = [1, 2, 3, 4, 5].map(flood);
        assert_eq!(floods.each_ref().map(Vec::len), [256, 256, 256, 256, 0]);
        drop(floods);
        assert!(lock(&places.0).is_empty());
    }
}
