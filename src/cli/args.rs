//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{FalseyValueParser, PossibleValue};
use clap::{Args, Parser, Subcommand, ValueEnum};
use secrecy::SecretString;

use crate::capacity::By;
use crate::fleet::Selector;
use crate::karpenter::parse_duration;
use crate::plan::HoldKind;
use crate::report::UserData;

const EXIT_CODES: &str = "Exit codes: 0 nothing found; 1 something found (drift, a planned change, \
    a hold, an error finding); 2 could not do all of it.";
const LONGEST_WAIT: Duration = Duration::from_hours(7 * 24);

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
    /// Start one from what the kubeconfig's clusters hold, which it only reads
    Import(super::import::ImportArgs),
    /// Print each cluster's objects, without contacting any cluster
    Render,
    /// Show the file, line, patch and value behind each field of an object
    Explain(super::explain::ExplainArgs),
    /// Check every cluster's objects offline: schemas, Karpenter's rules and your guardrails
    Validate(ValidateArgs),
    /// Show what `sync` would change, and which nodes that replaces
    Plan(PlanArgs),
    /// Bring the clusters to Git, once
    Sync(SyncArgs),
    /// Compare the clusters with Git, field by field
    Drift(DriftArgs),
    /// Compare the clusters with each other, and name the odd ones out
    Compare(super::compare::CompareArgs),
    /// Show each cluster's pools and nodes, and why any cannot get the nodes that it asks for
    Status(ContextArgs),
    /// Total the nodes, vCPU, memory, GPUs, spot share and cost
    Capacity(CapacityArgs),
    /// Do all of it continuously, with a dashboard and an API
    Hub(super::hub::HubArgs),
    /// See and steer a hub's rollout
    Rollout(super::operate::RolloutArgs),
    /// Let a hub go on with a wave, or with a held change
    Approve(super::operate::ApproveArgs),
    /// Show what a running hub has seen and done, newest first
    History(super::history::HistoryArgs),
    /// Take our marks off a cluster's objects, and leave them running
    Release(super::release::ReleaseArgs),
    /// Turn files of v1beta1 pools and classes into v1
    Migrate(super::migrate::MigrateArgs),
    /// Keep the clusters' CRDs in the repository, for `validate`
    #[command(subcommand)]
    Schemas(SchemasCommand),
}

#[derive(Debug, Subcommand)]
pub enum SchemasCommand {
    /// Save each cluster's CRDs under .fleetwright/schemas
    Pull,
}

#[derive(Clone, Debug, Args)]
pub struct Shared {
    /// The form of the result; `render` prints YAML for `table`, `html` is one whole file, `github` is for `validate`, and `csv` for `capacity`
    #[arg(
        short,
        long,
        global = true,
        env = "FLEETWRIGHT_OUTPUT",
        value_enum,
        default_value_t
    )]
    pub output: Format,
    #[command(flatten)]
    pub repository: RepositoryArgs,
    #[command(flatten)]
    pub clusters: ClusterArgs,
    #[command(flatten)]
    pub git: GitArgs,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Repository")]
pub struct RepositoryArgs {
    /// The folder with fleet.yaml, read as it is on disk [default: .]
    #[arg(long, global = true, env = "FLEETWRIGHT_FLEET", value_name = "DIR")]
    pub fleet: Option<PathBuf>,
    /// A Git repository to read instead: a path, or a file, HTTPS or SSH URL
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_REPO",
        value_name = "URL",
        hide_env_values = true
    )]
    pub repo: Option<String>,
    /// A branch, tag or commit of --repo [default: its default branch]
    #[arg(long, global = true, env = "FLEETWRIGHT_REV", value_name = "REF")]
    pub rev: Option<String>,
    /// The folder of --repo with fleet.yaml [default: its root]
    #[arg(long, global = true, env = "FLEETWRIGHT_PATH", value_name = "DIR")]
    pub path: Option<String>,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Clusters")]
pub struct ClusterArgs {
    /// A kubeconfig; repeat to merge several [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_KUBECONFIG",
        value_name = "FILE"
    )]
    pub kubeconfig: Vec<PathBuf>,
    /// Only this cluster; can be repeated
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_CLUSTER",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub cluster: Vec<String>,
    /// Only the clusters whose labels match, as in `env=prod,cloud in (aws,azure)`
    #[arg(short = 'l', long, global = true, env = "FLEETWRIGHT_SELECTOR", value_parser = selector)]
    pub selector: Option<Selector>,
    /// How long to wait for any one answer from a cluster or from Git
    #[arg(long, global = true, env = "FLEETWRIGHT_TIMEOUT", value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub timeout: Duration,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Git credentials")]
pub struct GitArgs {
    /// The user name that goes with the HTTPS token
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GIT_USERNAME",
        value_name = "NAME"
    )]
    pub git_username: Option<String>,
    /// A file with the HTTPS token; or put the token in FLEETWRIGHT_GIT_TOKEN
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_GIT_TOKEN_FILE",
        value_name = "FILE"
    )]
    pub git_token_file: Option<PathBuf>,
    /// An SSH private key, with any passphrase in FLEETWRIGHT_SSH_PASSPHRASE [default: the agent]
    #[arg(long, global = true, env = "FLEETWRIGHT_SSH_KEY", value_name = "FILE")]
    pub ssh_key: Option<PathBuf>,
    /// The host keys to trust [default: ~/.ssh/known_hosts]
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_SSH_KNOWN_HOSTS",
        value_name = "FILE"
    )]
    pub ssh_known_hosts: Option<PathBuf>,
}

/// A secret comes from a variable or a file, never from an argument, which any user can list.
pub fn secret_variable(name: &str) -> Option<SecretString> {
    let value = std::env::var(name).ok();
    value.filter(|value| !value.is_empty()).map(Into::into)
}

/// The secret in a file, if one is named, or else in a variable.
pub fn secret(file: Option<&Path>, variable: &str) -> Result<Option<SecretString>, super::Error> {
    let Some(path) = file else {
        return Ok(secret_variable(variable));
    };
    let file = path.display();
    let text = std::fs::read_to_string(path).map_err(super::Error::io(format!("read `{file}`")))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(super::Error::Usage(format!(
            "the secret in `{file}` is empty"
        ))),
        secret => Ok(Some(secret.into())),
    }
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
    /// Compare with this branch, tag or commit instead of the clusters, offline
    #[arg(
        long,
        env = "FLEETWRIGHT_BASE",
        value_name = "REV",
        conflicts_with = "max_replaced"
    )]
    pub base: Option<String>,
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
    /// On a terminal, do not ask before replacing or draining nodes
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
    /// Go on without these clusters' proof, if they cannot give it
    #[arg(
        long,
        env = "FLEETWRIGHT_SKIP",
        value_name = "CLUSTER,…",
        value_delimiter = ','
    )]
    pub skip: Vec<String>,
    /// Try again a revision that a cluster has been rolled back from
    #[arg(long, env = "FLEETWRIGHT_RETRY", value_parser = FalseyValueParser::new())]
    pub retry: bool,
    #[command(flatten)]
    pub write: WriteArgs,
}

#[derive(Clone, Debug, Args)]
pub struct ContextArgs {
    /// Every context of the kubeconfig, with no repository; --cluster picks among them
    #[arg(long, env = "FLEETWRIGHT_ALL_CONTEXTS", value_parser = FalseyValueParser::new())]
    pub all_contexts: bool,
}

#[derive(Debug, Args)]
pub struct DriftArgs {
    /// Print the `overrides:` that would put each hand edit into Git
    #[arg(long, env = "FLEETWRIGHT_PATCH", value_parser = FalseyValueParser::new())]
    pub patch: bool,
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
    /// cluster, pool, instance-type, zone or label:KEY (a node's, or else its cluster's); or several
    #[arg(
        long,
        env = "FLEETWRIGHT_BY",
        value_name = "WHAT,…",
        default_value = "cluster",
        value_delimiter = ','
    )]
    pub by: Vec<By>,
    #[command(flatten)]
    pub contexts: ContextArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    Markdown,
    Html,
    Github,
    Csv,
}

impl ValueEnum for HoldKind {
    fn value_variants<'a>() -> &'a [Self] {
        Self::ALLOWABLE
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}

/// An empty one is usually a variable that was never set, and would choose every cluster.
fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("it is empty: to choose every cluster, leave it out".into());
    }
    text.parse::<Selector>().map_err(|error| error.to_string())
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text)
        .or_else(|| text.parse().ok().map(Duration::from_secs))
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST_WAIT)
        .ok_or("expected a time like 500ms, 30s or 5m: above zero, and at most a week")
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

    #[test]
    fn waits_are_above_zero_and_bounded() {
        assert_eq!(duration("5"), Ok(Duration::from_secs(5)));
        assert_eq!(duration("1m30s"), Ok(Duration::from_secs(90)));
        for text in ["0", "0s", "soon", "18446744073709551615"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
