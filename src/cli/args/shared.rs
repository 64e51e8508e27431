//! The flags that every command takes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::discovery::DiscoveryArgs;
use super::git::GitArgs;
use super::values::{duration, selector};
use crate::io::kube::DiscoveredClusters;
use crate::repo::fleet::Selector;
use crate::report::Format;

#[derive(Clone, Debug, Args)]
pub struct Shared {
    /// The form of the result; `render` prints YAML for `table`, `html` is one whole file, `github` is for `validate`, and `csv` for `capacity`, `get` and `history`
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
    #[command(flatten)]
    pub discovery: DiscoveryArgs,
    /// What those found.
    #[arg(skip)]
    pub roster: Arc<DiscoveredClusters>,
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
