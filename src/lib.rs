//! Fleetwright keeps the Karpenter NodePools and NodeClasses of many clusters in step with one Git
//! repository, and says how each cluster is provisioning.
//!
//! The public interface is the `fleetwright` program. `CONTRIBUTING.md` maps the modules.

mod cli;
mod decide;
mod engine;
mod io;
mod model;
mod repo;
mod report;
#[cfg(test)]
mod tests;
mod web;

pub use cli::run;
pub use io::allocator::Allocator;
