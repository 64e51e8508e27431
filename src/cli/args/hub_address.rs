//! How a command finds a hub.

use std::path::PathBuf;

use clap::Args;

/// For each command that asks a hub.
#[derive(Debug, Args)]
pub struct HubAddress {
    /// Where the hub is
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_HUB",
        value_name = "URL",
        default_value = "http://127.0.0.1:8080",
        hide_env_values = true
    )]
    pub hub: String,
    /// A file with your token for the hub; or put the token in FLEETWRIGHT_HUB_TOKEN
    #[arg(
        long,
        global = true,
        env = "FLEETWRIGHT_HUB_TOKEN_FILE",
        value_name = "FILE"
    )]
    pub hub_token_file: Option<PathBuf>,
}

/// FLEETWRIGHT_HUB does not set it, or a job that has it for `approve` would stop reading its own checkout.
#[derive(Clone, Debug, Args)]
pub struct ThroughHub {
    /// Ask this hub, rather than the clusters
    #[arg(long, value_name = "URL")]
    hub: Option<String>,
    /// A file with your token for the hub; or put the token in FLEETWRIGHT_HUB_TOKEN
    #[arg(long, env = "FLEETWRIGHT_HUB_TOKEN_FILE", value_name = "FILE")]
    hub_token_file: Option<PathBuf>,
}

impl ThroughHub {
    pub fn address(&self) -> Option<HubAddress> {
        Some(HubAddress {
            hub: self.hub.clone()?,
            hub_token_file: self.hub_token_file.clone(),
        })
    }
}
