//! Real Kubernetes API servers, faults to put in front of them, and a stand-in for Karpenter.
//!
//! The lab shares no code with Fleetwright, so that it can be a witness against it. Every call
//! blocks, and may be made from any thread. `docs/testing.md` is the tour.

mod api;
mod audit;
mod browser;
mod cluster;
mod crds;
mod fault;
pub mod git;
mod kind;
mod kubeconfig;
mod lab;
mod net;
mod object;
mod pki;
mod pool;
mod postgres;
mod sandbox;
mod simulator;
mod stand_in;
mod tools;
mod user;
mod wait;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use api::Api;
pub use audit::{Mark, Request};
pub use browser::Browser;
pub use cluster::Cluster;
pub use crds::CrdSet;
pub use fault::{BlackHole, Intercepted, Proxy, Verdict};

pub use kind::Kind;
pub use kubeconfig::{Context, Kubeconfig};
pub use lab::Lab;
pub use net::{Response, http, https};
pub use pki::Identity;
pub use pool::{Lease, cluster, clusters};
pub use postgres::{PgBouncer, database};
pub use sandbox::{Process, Sandbox};
pub use simulator::{Counts, Simulator};
pub use stand_in::StandIn;
pub use tools::tool;
pub use user::User;
pub use wait::{try_wait_for, wait_for};

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    lab.ancestors().nth(2).unwrap_or(lab)
}

/// Where upstream CRDs, public manifests and recordings of the real controller lie, if they do.
pub fn reference() -> PathBuf {
    checkout().join("../shared/reference")
}

/// Locks a mutex even if a test panicked while holding it: one failure must not fail the rest.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs `work` on every item at once, and keeps their order.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> anyhow::Result<R> + Sync,
) -> anyhow::Result<Vec<R>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items
            .into_iter()
            .map(|item| scope.spawn(|| work(item)))
            .collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}
