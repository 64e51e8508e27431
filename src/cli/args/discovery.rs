//! Where to find clusters besides the kubeconfigs.

use std::path::PathBuf;

use clap::builder::{FalseyValueParser, PossibleValue};
use clap::{Args, ValueEnum};

use crate::cluster::{IN_CLUSTER, Registry, Search};

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Discovery")]
pub struct DiscoveryArgs {
    /// Take clusters, labels and credentials from these Secrets of a management cluster
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_DISCOVER",
        value_name = "WHOSE,…",
        value_delimiter = ','
    )]
    pub discover: Vec<Registry>,
    /// The context of that cluster, which also has the hub's --lease
    #[arg(long, global = true, env = "FLEETWRIGHT_MANAGEMENT_CONTEXT", value_name = "CONTEXT", default_value = IN_CLUSTER)]
    pub management_context: String,
    /// Look only in this namespace [default: all]
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_DISCOVER_NAMESPACE",
        requires = "discover",
        value_name = "NAME"
    )]
    discover_namespace: Option<String>,
    /// Take only the clusters whose labels match
    #[arg(long, global = true, env = "FLEETWRIGHT_DISCOVER_SELECTOR", requires = "discover", value_name = "SELECTOR", value_parser = checked)]
    discover_selector: Option<String>,
    /// Run these commands, if a Secret names them in just this way
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_DISCOVER_ALLOW_EXEC",
        value_name = "COMMAND,…",
        value_delimiter = ','
    )]
    discover_allow_exec: Vec<PathBuf>,
    /// Read the files that a Secret names
    #[arg(long, global = true, env = "FLEETWRIGHT_DISCOVER_ALLOW_FILES", value_parser = FalseyValueParser::new())]
    discover_allow_files: bool,
}

impl DiscoveryArgs {
    pub fn search(&self) -> Search {
        Search {
            registries: self.discover.clone(),
            namespace: self.discover_namespace.clone(),
            selector: self.discover_selector.clone(),
            allowed_commands: self.discover_allow_exec.clone(),
            allows_files: self.discover_allow_files,
        }
    }
}

fn checked(selector: &str) -> Result<String, String> {
    super::values::selector(selector).map(|_| selector.into())
}

impl ValueEnum for Registry {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::ArgoCd, Self::ClusterApi]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::ArgoCd => "argocd",
            Self::ClusterApi => "cluster-api",
        }))
    }
}
