//! Fleetwright keeps the Karpenter NodePools and NodeClasses of many clusters in step with one Git
//! repository, and says how each cluster is provisioning.
//!
//! The public interface is the `fleetwright` program. `docs/code.md` maps the modules.

mod cluster;
mod fleet;
mod karpenter;
mod render;
mod source;
mod suggest;
mod web;
mod yaml;
