//! Real Kubernetes API servers, faults to put in front of them, and Karpenter: real, or a stand-in.
//!
//! The lab shares no code with Fleetwright, so that it can be a witness against it. Every call
//! blocks, and may be made from any thread. `docs/contributing/testing.md` is the tour.

mod api;
mod audit;
mod aws;
mod browser;
mod cluster;
mod crds;
mod fault;
pub mod git;
mod karpenter;
mod kind;
mod kubeconfig;
mod kubelet;
mod lab;
mod metrics_service;
mod net;
mod nginx;
mod object;
mod pki;
mod pool;
mod postgres;
mod prometheus;
mod recorder;
mod sandbox;
mod simulator;
mod stand_in;
mod tools;
mod user;
mod wait;
mod workload;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use api::Api;
pub use audit::{Mark, Request};
pub use aws::Cloud;
pub use browser::Browser;
pub use cluster::Cluster;
pub use crds::CrdSet;
pub use fault::{BlackHole, Intercepted, Proxy, Verdict};

pub use karpenter::Karpenter;
pub use kind::Kind;
pub use kubeconfig::{Context, Kubeconfig};
pub use kubelet::{CRASHING_IMAGE, USER_DATA_CRASHES_PODS, USER_DATA_NEVER_JOINS};
pub use lab::Lab;
pub use metrics_service::MetricsService;
pub use net::{Response, http, https};
pub use nginx::Nginx;
pub use object::Json;
pub use pki::Identity;
pub use pool::{Lease, cluster, clusters};
pub use postgres::{PgBouncer, database};
pub use prometheus::Prometheus;
pub use recorder::Recorder;
pub use sandbox::{Process, Sandbox};
pub use simulator::{Counts, Simulator};
pub use stand_in::{StandIn, price_metrics};
pub use tools::tool;
pub use user::User;
pub use wait::{try_wait_for, wait_for, wait_minutes_for};
pub use workload::deployment;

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
