//! Drives the built program against real API servers and real Git repositories.

#![allow(
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking, in its helpers too"
)]

mod access;
mod adoption;
mod agents;
mod alerts;
mod api;
mod bad_input;
mod chart;
mod checks;
mod cost;
mod dashboard;
mod delivery;
mod discovery;
mod doctor;
mod drift;
mod eks;
mod emergencies;
mod explain;
mod failover;
mod faults;
mod forecast;
mod git;
mod helm;
mod history;
mod hub;
mod image_update;
mod import;
mod inventory;
mod migrate;
mod offline;
mod oidc;
mod outages;
mod packaging;
mod pressure;
mod provisioning;
mod readme;
mod real_karpenter;
mod removal;
mod rollout;
mod rollout_memory;
mod schemas;
mod shards;
mod stale;
mod status;
mod support;
mod through_hub;
mod trust;
mod tutorial;
mod upgrade;
mod validation;
mod workloads;
