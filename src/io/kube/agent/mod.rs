//! Reaches a cluster through an agent that dials out.
//!
//! ```text
//! hub: transport ─▶ links ═══ HTTP/2 in a WebSocket ═══▶ relay ─▶ filter ─▶ transport ─▶ API server
//! ```
//!
//! The agent opens the WebSocket, which any ingress and proxy can carry. Inside it, the hub is the client.

mod links;
mod relay;
mod websocket;

use std::time::Duration;

pub use links::{AgentLink, AgentLinks};
pub use relay::Agent;
pub use websocket::accept_key;

/// The route that agents dial.
pub const LINK_PATH: &str = "/api/v1/agents/link";

/// Both ends ping. That keeps a proxy from closing the link, and finds a dead one within 20 seconds.
const PING_AFTER: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
