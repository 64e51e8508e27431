//! What a replica serves while another leads, and what every replica serves to its probes.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::timeout;

use super::refusal::STARTING;
use super::server::{ConnectionSlots, accept};
use crate::engine::FleetState;

const CONNECT: Duration = Duration::from_secs(5);
const MAX_STALL: Duration = Duration::from_mins(1);

/// Passes each connection to the leader as it is, TLS and all, so that any replica will do as an
/// address. Those to a leader that has gone are cut.
pub async fn relay(listener: &TcpListener, leader: watch::Receiver<Option<SocketAddr>>) -> ! {
    let places = ConnectionSlots::default();
    let own = listener.local_addr().ok();
    loop {
        let (mut client, place) = accept(listener, &places).await;
        // Our own earlier life may be the leader on record.
        let Some(address) = leader.borrow().filter(|address| Some(*address) != own) else {
            continue;
        };
        let mut leader = leader.clone();
        tokio::spawn(async move {
            let relayed = async {
                let mut server = timeout(CONNECT, TcpStream::connect(address))
                    .await
                    .ok()?
                    .ok()?;
                server.set_nodelay(true).ok()?;
                drop(place);
                carry(&mut client, &mut server).await
            };
            tokio::select! {
                _ = relayed => {}
                _ = leader.wait_for(|now| *now != Some(address)) => {}
            }
        });
    }
}

/// Until the leader closes its side. Only it can tell an agent's link from a browser's connection,
/// so its limits on their number and length are the ones that count.
async fn carry(client: &mut TcpStream, leader: &mut TcpStream) -> Option<()> {
    let ((mut from_client, mut to_client), (mut from_leader, mut to_leader)) =
        (client.split(), leader.split());
    let up = async {
        copy(&mut from_client, &mut to_leader).await.ok()?;
        to_leader.shutdown().await.ok()?;
        std::future::pending().await
    };
    let down = async {
        let mut buffer = [0; 8192];
        loop {
            let length = from_leader
                .read(&mut buffer)
                .await
                .ok()
                .filter(|it| *it > 0)?;
            // A client that never reads would hide that the leader has closed.
            timeout(MAX_STALL, to_client.write_all(&buffer[..length]))
                .await
                .ok()?
                .ok()?;
        }
    };
    tokio::select! {
        end = up => end,
        end = down => end,
    }
}

/// Of this process alone. One that stands by is ready once it knows of a leader to relay to.
pub async fn serve_probes(
    listener: TcpListener,
    fleet_state: Arc<OnceLock<Arc<FleetState>>>,
    leader: watch::Receiver<Option<SocketAddr>>,
) {
    let ready = async move || match fleet_state
        .get()
        .map_or(leader.borrow().is_some(), |it| it.clusters().is_some())
    {
        true => (StatusCode::OK, "ok\n"),
        false => STARTING,
    };
    let router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready));
    super::server::serve_routes(&listener, router, None).await
}
