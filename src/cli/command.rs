//! The commands, and the flags that each takes.

use clap::{Parser, Subcommand};

use super::args::{
    CapacityArgs, DriftArgs, HubArgs, InitArgs, PlanArgs, ReadArgs, Shared, SyncArgs, ValidateArgs,
};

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

#[cfg(test)]
mod tests {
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
}
