//! The reconcile loop, which both a hub and `sync` run.
//!
//! ```text
//! Git ─▶ git_poller ─releases─▶ controller ─assignments─▶ supervisor ─▶ workers ─▶ fleet_state ─▶ web, alerts
//!                                   ▲                                    │   └─▶ recorder ─▶ store
//!                                   └────────────observations────────────┘
//! ```

mod agents;
mod alerts;
mod ancestry;
mod assign;
mod branch_poller;
mod capacity_sampler;
mod check_runner;
mod cluster_objects;
mod command_request;
mod commands;
mod commit_tracer;
mod config;
mod conflicts;
mod controller;
pub mod delivery;
pub mod discovery;
mod election;
mod emergency;
mod fetch_trigger;
mod fleet_state;
mod git_poller;
mod grant;
mod hub;
mod inbox;
mod intervention_writer;
mod meters;
mod pins;
mod pod_sampler;
mod pod_watcher;
mod positions;
mod record_writer;
mod recorder;
mod registry;
mod release_cache;
pub mod reports;
mod requeue;
mod retry;
mod rollback_preview;
mod rollout_store;
mod rollout_view;
mod sampling;
mod shard_summaries;
mod standby;
mod statuses;
mod supervisor;
mod sync;
mod usage_recorder;
mod validation_cache;
mod view;
mod worker;
mod write_backoff;

pub use ancestry::{Ages, AncestryCache};
pub use branch_poller::Branch;
pub use command_request::CommandError;
pub use config::{Config, HubError};
pub use election::Election;
pub use emergency::{EmergencyCommand, EmergencyRun, EmergencyTarget};
pub use fetch_trigger::FetchTrigger;
pub use fleet_state::{FleetState, SourceView, latest_render};
pub use grant::Grant;
pub use hub::{Hub, lock};
pub use meters::Labels;
pub use rollout_view::RolloutView;
pub use standby::Standby;
pub use sync::{SyncConfig, SyncEngine};
pub use usage_recorder::{DayTotals, today};
pub use view::ClusterView;
