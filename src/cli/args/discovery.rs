//! Where to find clusters besides the kubeconfigs.

use std::path::PathBuf;

use clap::builder::{FalseyValueParser, PossibleValue};
use clap::{Args, ValueEnum};

use crate::cli::Error;
use crate::io::kube::{IN_CLUSTER, Namespaces, Registry, Search};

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
    /// Look in these namespaces [default: argocd, for Argo CD]
    #[arg(long, global = true, env = "FLEETWRIGHT_DISCOVER_NAMESPACE", requires = "discover", value_name = "NAME,…", value_delimiter = ',', value_parser = namespace)]
    discover_namespace: Vec<String>,
    /// Look in every namespace, so that whoever can write a Secret can add a cluster
    #[arg(long, global = true, env = "FLEETWRIGHT_DISCOVER_ALL_NAMESPACES", value_parser = FalseyValueParser::new())]
    discover_all_namespaces: bool,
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
    pub fn check(&self) -> Result<(), Error> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        match (
            self.discover_namespace.is_empty(),
            self.discover_all_namespaces,
        ) {
            (false, true) => {
                usage("give either --discover-namespace or --discover-all-namespaces, not both")
            }
            (true, false) if self.discover.contains(&Registry::ClusterApi) => usage(
                "--discover cluster-api needs a namespace: give --discover-namespace, or --discover-all-namespaces",
            ),
            _ => Ok(()),
        }
    }

    pub fn search(&self) -> Search {
        Search {
            registries: self.discover.clone(),
            namespaces: match &self.discover_namespace[..] {
                [] if self.discover_all_namespaces => Namespaces::All,
                [] => Namespaces::Default,
                names => Namespaces::Named(names.iter().cloned().collect()),
            },
            selector: self.discover_selector.clone(),
            allowed_commands: self.discover_allow_exec.clone(),
            allows_files: self.discover_allow_files,
        }
    }
}

fn namespace(name: &str) -> Result<String, &'static str> {
    let name = name.trim();
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    match !name.is_empty() && name.chars().all(is_allowed) {
        true => Ok(name.into()),
        false => Err("expected the name of a namespace; for all, give --discover-all-namespaces"),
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
