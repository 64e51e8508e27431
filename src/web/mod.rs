//! The hub's dashboard and API.
//!
//! ```text
//! server ──▶ guard ──▶ routes ──▶ api, pages ──▶ overview, detail ──▶ the fleet state
//!              │                  sign_in
//!           access ◀────────────────┘
//! ```

mod access;
mod agents;
mod api;
mod attention;
mod cookie;
mod detail;
mod events;
mod guard;
mod history;
mod intervention;
mod metrics;
mod openapi;
mod overview;
mod pages;
mod refusal;
mod rollout;
mod route;
mod routes;
mod server;
mod sign_in;
mod standby;
mod webhook;

use std::sync::Arc;

use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use crate::engine::{FetchTrigger, FleetState};
pub use access::{Access, Oidc};
use refusal::{Refusal, refuse};
pub use server::{Tls, serve};
pub use standby::{relay, serve_probes};

/// What the routes share.
pub struct WebState {
    pub fleet_state: Arc<FleetState>,
    pub trigger: FetchTrigger,
    pub access: Access,
    pub tls: Option<Tls>,
    pub webhook_secret: Option<SecretString>,
    /// Shown on every page.
    pub banner: Option<String>,
    pub stop: CancellationToken,
}
