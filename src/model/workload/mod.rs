//! What runs in a cluster: pods, their controllers, volumes and PodDisruptionBudgets.
//!
//! These types have no field for a container's environment, command or arguments, so those are
//! never kept.

mod controller;
mod disruption_budget;
mod id;
mod index;
mod indexer;
mod label_selector;
mod needs;
mod pod;
mod spec;
mod volume;

#[cfg(test)]
mod tests;

pub use controller::PodController;
pub use disruption_budget::DisruptionBudget;
pub use id::{PodRevision, WorkloadId};
pub use index::{
    EvictionBlock, ProtectedPod, RevisionPods, Sources, Unread, Variant, Workload, Workloads,
};
pub use indexer::Indexer;
pub use needs::{Needs, Term};
pub use pod::{Pod, PodState};
pub use volume::{Volume, VolumeClaim};
