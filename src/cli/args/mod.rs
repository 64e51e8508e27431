//! The command line.

mod discovery;
mod git;
mod hub;
mod shared;
mod values;

use std::path::PathBuf;

use clap::builder::{FalseyValueParser, PossibleValue};
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::through_hub::ThroughHub;
use crate::decide::capacity::By;
use crate::decide::drift::UserData;
use crate::decide::plan::HoldKind;
pub use crate::report::Format;
pub use hub::{HubArgs, LogFormat};
pub use shared::Shared;
pub use values::secret;

const EXIT_CODES: &str = "Exit codes: 0 nothing found; 1 something found (drift, a planned change, \
    a hold, an error finding); 2 could not do all of it.";

/// Keeps the Karpenter NodePools and NodeClasses of many clusters in step with one Git repository.
#[derive(Debug, Parser)]
#[command(name = "fleetwright", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Start a fleet repository, in `mode: observe`
    Init(InitArgs),
    /// Start a fleet repository from the objects in the kubeconfig's clusters, which it only reads
    Import(super::import::ImportArgs),
    /// Print each cluster's objects, without contacting any cluster
    Render,
    /// Show the file, line, patch and value behind each field of an object
    Explain(super::explain::ExplainArgs),
    /// Check every cluster's objects offline: schemas, Karpenter's rules and your guardrails
    Validate(ValidateArgs),
    /// Show what `sync` would change, and which nodes that replaces
    Plan(PlanArgs),
    /// Show which pool each workload gets, and why not the others
    Placement(super::placement::PlacementArgs),
    /// Bring the clusters to Git, once
    Sync(SyncArgs),
    /// Compare the clusters with Git, field by field
    Drift(DriftArgs),
    /// Compare the clusters with each other, and name the odd ones out
    Compare(super::compare::CompareArgs),
    /// Show each cluster's pools and nodes, and why any cannot get the nodes that it asks for
    Status(ReadArgs),
    /// Total the nodes, vCPU, memory, GPUs, spot share and cost
    Capacity(CapacityArgs),
    /// Show the images that each class resolves and its nodes run, or update their pins
    Images(super::inventory::ImagesArgs),
    /// Show each cluster's versions, and what blocks an upgrade
    Versions(super::inventory::VersionsArgs),
    /// List nodes, pools or classes across clusters
    Get(super::inventory::GetArgs),
    /// Follow Git and watch the clusters continuously, with a dashboard and an API
    Hub(Box<HubArgs>),
    /// Connect a cluster to a hub that cannot reach it
    Agent(super::agent::AgentArgs),
    /// Make, list and revoke the tokens of a hub's agents
    Agents(super::agents::AgentsArgs),
    /// See and steer a hub's rollout
    Rollout(super::operate::RolloutArgs),
    /// Let a hub go on with a wave, or with a held change
    Approve(super::operate::ApproveArgs),
    /// Take a zone out of every pool during an outage, and put it back
    Zone(super::emergency::ZoneArgs),
    /// Show what a running hub has seen and done, newest first
    History(super::history::HistoryArgs),
    /// Take Fleetwright's marks off a cluster's objects, and leave them running
    Release(super::release::ReleaseArgs),
    /// Turn files of v1beta1 pools and classes into v1
    Migrate(super::migrate::MigrateArgs),
    /// Check Git and each cluster, with every permission, and print the fixes
    Doctor(ReadArgs),
    /// Print a shell's completions for this program
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Keep the clusters' CRDs in the repository, for `validate`
    #[command(subcommand)]
    Schemas(SchemasCommand),
    /// Keep the clusters' instance types and prices in the repository, for offline use
    #[command(subcommand)]
    Catalog(CatalogCommand),
}

#[derive(Debug, Subcommand)]
pub enum CatalogCommand {
    /// Save what each cluster's Karpenter publishes under .fleetwright/catalog
    Pull,
}

#[derive(Debug, Subcommand)]
pub enum SchemasCommand {
    /// Save each cluster's CRDs under .fleetwright/schemas
    Pull,
}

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
    pub name: super::operator::Name,
    #[command(flatten)]
    pub reason: super::operator::Reason,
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

#[cfg(test)]
mod tests {
    use super::values::duration;
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_pause_cannot_be_allowed() {
        assert!(Cli::try_parse_from(["fleetwright", "sync", "--allow", "adopt,retire"]).is_ok());
        assert!(Cli::try_parse_from(["fleetwright", "sync", "--allow", "paused"]).is_err());
    }

    #[test]
    fn waits_are_above_zero_and_bounded() {
        assert_eq!(duration("5"), Ok(std::time::Duration::from_secs(5)));
        assert_eq!(duration("1m30s"), Ok(std::time::Duration::from_secs(90)));
        for text in ["0", "0s", "soon", "18446744073709551615"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
