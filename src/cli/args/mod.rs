//! The flags of the command line, except those that a command defines in its own file.

mod attribution;
mod discovery;
mod git;
mod hub;
mod hub_address;
mod shared;
mod values;

use std::path::PathBuf;

use clap::builder::{FalseyValueParser, PossibleValue};
use clap::{Args, ValueEnum};

use crate::decide::capacity::By;
use crate::decide::drift::UserData;
use crate::decide::plan::HoldKind;
pub use crate::report::Format;
pub use attribution::{Name, Reason};
pub use hub::{HubArgs, LogFormat};
pub use hub_address::{HubAddress, ThroughHub};
pub use shared::Shared;
pub use values::secret;

#[derive(Debug, Args)]
pub struct InitArgs {
    /// Where to write [default: --fleet]
    pub dir: Option<PathBuf>,
    /// The fleet's name, which marks its objects [default: the folder's]
    #[arg(long)]
    pub name: Option<String>,
}

#[derive(Debug, Args)]
pub struct ValidateArgs {
    /// Check against the CRDs in this folder [default: those of `schemas pull`, or else our own]
    #[arg(long, env = "FLEETWRIGHT_CRDS", value_name = "DIR")]
    pub crds: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    /// Compare with the merge base of this branch, tag or commit instead of the clusters: offline, or with live counts from --hub
    #[arg(
        long,
        env = "FLEETWRIGHT_BASE",
        value_name = "REV",
        conflicts_with = "max_replaced"
    )]
    pub base: Option<String>,
    #[command(flatten)]
    pub hub: ThroughHub,
    #[command(flatten)]
    pub write: WriteArgs,
}

#[derive(Debug, Args)]
pub struct WriteArgs {
    /// Refuse the whole change if it replaces or removes more nodes than this, or may
    #[arg(long, env = "FLEETWRIGHT_MAX_REPLACED", value_name = "N")]
    pub max_replaced: Option<usize>,
    /// Give consent to the changes that these holds would stop
    #[arg(
        long,
        env = "FLEETWRIGHT_ALLOW",
        value_name = "HOLD,…",
        value_delimiter = ','
    )]
    pub allow: Vec<HoldKind>,
    #[command(flatten)]
    pub diff: DiffArgs,
}

#[derive(Debug, Args)]
pub struct SyncArgs {
    /// On a terminal, do not ask before replacing or draining nodes, or delivering uncommitted edits
    #[arg(short, long, env = "FLEETWRIGHT_YES", value_parser = FalseyValueParser::new())]
    pub yes: bool,
    /// Stay until every retiring pool has gone and every gate has passed, through closed windows too
    #[arg(long, env = "FLEETWRIGHT_WAIT", value_parser = FalseyValueParser::new())]
    pub wait: bool,
    /// Ignore `rollout:`, and write to every cluster now
    #[arg(long, env = "FLEETWRIGHT_ALL_AT_ONCE", value_parser = FalseyValueParser::new())]
    pub all_at_once: bool,
    /// Approve these waves
    #[arg(
        long,
        env = "FLEETWRIGHT_APPROVE",
        value_name = "WAVE,…",
        value_delimiter = ','
    )]
    pub approve: Vec<String>,
    /// Go on without these clusters' proof, if they cannot give it and have not failed; or that of a wave with no managed cluster
    #[arg(
        long,
        env = "FLEETWRIGHT_SKIP",
        value_name = "CLUSTER,…",
        value_delimiter = ','
    )]
    pub skip: Vec<String>,
    /// Try again a revision that failed in an earlier run
    #[arg(long, env = "FLEETWRIGHT_RETRY", value_parser = FalseyValueParser::new())]
    pub retry: bool,
    /// End the pauses that a hub has recorded on these clusters
    #[arg(long)]
    pub resume: bool,
    /// The operator's config file, for the `checks` that waves name
    #[arg(long, env = "FLEETWRIGHT_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub name: Name,
    #[command(flatten)]
    pub reason: Reason,
    #[command(flatten)]
    pub write: WriteArgs,
}

#[derive(Clone, Debug, Args)]
pub struct ContextArgs {
    /// Every context of the kubeconfig, with no repository; --cluster picks among them
    #[arg(long, env = "FLEETWRIGHT_ALL_CONTEXTS", value_parser = FalseyValueParser::new())]
    pub all_contexts: bool,
}

/// Where a command that needs no repository reads from.
#[derive(Clone, Debug, Args)]
pub struct ReadArgs {
    #[command(flatten)]
    pub contexts: ContextArgs,
    #[command(flatten)]
    pub hub: ThroughHub,
}

#[derive(Debug, Args)]
pub struct DriftArgs {
    /// Print the `overrides:` that would put each hand edit into Git
    #[arg(long, env = "FLEETWRIGHT_PATCH", value_parser = FalseyValueParser::new())]
    pub patch: bool,
    #[command(flatten)]
    pub hub: ThroughHub,
    #[command(flatten)]
    pub diff: DiffArgs,
}

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// Show userData itself, rather than its digest
    #[arg(long, env = "FLEETWRIGHT_SHOW_USER_DATA", value_parser = FalseyValueParser::new())]
    show_user_data: bool,
}

impl DiffArgs {
    pub fn user_data(&self) -> UserData {
        if self.show_user_data {
            UserData::Text
        } else {
            UserData::Digest
        }
    }
}

#[derive(Debug, Args)]
pub struct CapacityArgs {
    /// cluster, pool, instance-type, zone, label:KEY (a node's, or else its cluster's), namespace or workload-label:KEY; or several
    #[arg(
        long,
        env = "FLEETWRIGHT_BY",
        value_name = "WHAT,…",
        default_value = "cluster",
        value_delimiter = ','
    )]
    pub by: Vec<By>,
    /// Total the node-hours and dollars that the hub has recorded in this month, as in 2030-01
    #[arg(long, value_name = "YYYY-MM", requires = "hub")]
    pub month: Option<String>,
    #[command(flatten)]
    pub read: ReadArgs,
}

impl ValueEnum for HoldKind {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALLOWABLE
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}
