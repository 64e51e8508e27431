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
mod rollout;
mod routes;
mod server;
mod sign_in;
mod standby;
mod webhook;

use std::sync::Arc;

use http::StatusCode;
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use crate::engine::{FetchTrigger, FleetState};
pub use access::{Access, Oidc};
pub use server::{Tls, serve};
pub use standby::{relay, serve_probes};

/// Why a request was not met, in words for the caller.
type Refusal = (StatusCode, String);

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
