//! What things are: Karpenter's objects, a cluster's state and a repository's files. No I/O.

pub mod audit;
pub mod backoff;
pub mod cluster;
pub mod code;
pub mod dead_nodes;
pub mod humanize;
pub mod intervention;
pub mod karpenter;
pub mod memo;
pub mod owner;
pub mod period;
pub mod snapshot;
pub mod suggest;
pub mod workload;
