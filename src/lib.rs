//! Fleetwright keeps the Karpenter NodePools and NodeClasses of many clusters in step with one Git
//! repository, and says how each cluster is provisioning.
//!
//! The public interface is the `fleetwright` program. `docs/code.md` maps the modules.

mod alert;
mod capacity;
mod cli;
mod cluster;
mod code;
mod commit_status;
mod compare;
mod config;
mod delivery;
mod discovery;
mod expression;
mod fence;
mod fleet;
mod health;
mod helm;
mod hub;
mod import;
mod intervention;
mod karpenter;
mod migrate;
mod outbound;
mod period;
mod plan;
mod reload;
mod render;
mod report;
mod rollout;
mod secret_env;
#[cfg(test)]
mod seeded;
mod source;
mod store;
mod suggest;
mod timeline;
mod turns;
mod validate;
mod web;
mod words;
mod yaml;

pub use cli::run;
