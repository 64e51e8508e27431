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
mod error;
mod kept;
mod kubeconfig;
mod lease;
mod observe;
mod observed;
mod packed;
mod permission;
mod query;
mod request;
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
pub use error::{ClusterError, one_line};
pub use kubeconfig::{IN_CLUSTER, KubeconfigError, Kubeconfigs};
pub use lease::{LeaseName, LeaseRecord};
pub use observe::Scope;
pub use observed::{ApiKind, KindView, Knowledge, Observed, Unknown, UnknownKind};
pub use packed::Packed;
pub use permission::{Permission, Purpose};
pub use request::Request;
pub use roster::{Namespaces, Registry, Roster, Search};
pub use symptoms::Symptoms;
pub use watch::{Picture, Watch};
pub use write::{WriteError, redact};

/// The name under which the server records our writes.
pub const FIELD_MANAGER: &str = "fleetwright";

/// Ignores poisoning: one panic should not spread to everything that shares the lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
