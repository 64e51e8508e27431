//! The edge that talks to clusters: connect, watch, write.
//!
//! ```text
//! kubeconfig ──Access──▶ connection ──▶ observe, watch ──▶ Observed
//!                         │      │ ──▶ write
//!                       auth  transport
//! ```

mod access;
mod agent;
mod auth;
mod catalog;
mod cluster_discovery;
mod collection;
mod connection;
mod connector;
mod contents;
mod discovery;
mod health_signals;
mod heartbeat;
mod kubeconfig;
mod lease;
mod observe;
mod packed;
mod permission;
mod reduced;
mod timer;
mod transport;
mod watch;
mod workloads;
mod write;

#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use agent::{Agent, AgentLinks, LINK_PATH, accept_key};
pub use cluster_discovery::{DiscoveredClusters, Namespaces, Registry, Search};
pub use connection::Connection;
pub use connector::{Connector, FileStamps};
pub use kubeconfig::{IN_CLUSTER, KubeconfigError, Kubeconfigs};
pub use lease::{LeaseName, LeaseRecord};
pub use observe::Scope;
pub use packed::{Packed, UnpackCache};
pub use watch::{PodWatch, Watch, WatchSnapshot};

/// Ignores poisoning: one panic should not spread to everything that shares the lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
