//! The edge that talks to clusters: connect, watch, write.
//!
//! ```text
//! kubeconfig ──Access──▶ connection ──▶ observe, watch ──▶ Observed
//!                         │      │ ──▶ write
//!                       auth  transport
//! ```

mod access;
mod auth;
mod collection;
mod connection;
mod connector;
mod discovery;
mod kept;
mod kubeconfig;
mod lease;
mod observe;
mod packed;
mod permission;
mod roster;
mod symptoms;
mod transport;
mod watch;
mod write;

#[cfg(test)]
mod tests;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use connection::Connection;
pub use connector::{Connector, FileStamps};
pub use kubeconfig::{IN_CLUSTER, KubeconfigError, Kubeconfigs};
pub use lease::{LeaseName, LeaseRecord};
pub use observe::Scope;
pub use packed::Packed;
pub use roster::{Namespaces, Registry, Roster, Search};
pub use watch::{Picture, Watch};

/// Ignores poisoning: one panic should not spread to everything that shares the lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
