//! The hub's own flags.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, ValueEnum};

use super::values::duration;
use crate::io::kube::LeaseName;

#[derive(Debug, Args)]
pub struct HubArgs {
    /// Where to serve the dashboard and API; beyond loopback, it needs --tokens-file or OIDC
    #[arg(long, env = "FLEETWRIGHT_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = address)]
    pub listen: SocketAddr,
    /// A line of text to show at the top of every page
    #[arg(long, env = "FLEETWRIGHT_BANNER", value_name = "TEXT")]
    pub banner: Option<String>,
    /// Who may use the hub: a line of `NAME viewer|operator TOKEN` for each
    #[arg(long, env = "FLEETWRIGHT_TOKENS_FILE", value_name = "FILE")]
    pub tokens_file: Option<PathBuf>,
    /// Serve HTTPS with this certificate and its chain, in PEM
    #[arg(
        long,
        env = "FLEETWRIGHT_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(
        long,
        env = "FLEETWRIGHT_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    pub tls_key: Option<PathBuf>,
    /// Where the hub keeps its clone and its history [default: under ~/.local/state/fleetwright]
    #[arg(long, env = "FLEETWRIGHT_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Keep the history and the rollout in PostgreSQL; give any password in the variable, or in PGPASSWORD
    #[arg(
        long,
        env = "FLEETWRIGHT_DATABASE",
        value_name = "URL",
        hide_env_values = true
    )]
    pub database: Option<String>,
    /// Run as one of several replicas, of which the holder of this Lease writes
    #[arg(
        long,
        env = "FLEETWRIGHT_LEASE",
        value_name = "NAMESPACE/NAME",
        requires = "database"
    )]
    pub lease: Option<LeaseName>,
    /// Look after only this shard of the fleet, as `shards:` in --config describes it
    #[arg(long, env = "FLEETWRIGHT_SHARD", value_name = "NAME", requires_all = ["database", "config"])]
    pub shard: Option<String>,
    /// How long the others wait for a leader that has gone silent
    #[arg(long, env = "FLEETWRIGHT_LEASE_SECONDS", value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u64).range(3..=3600))]
    pub lease_seconds: u64,
    /// The address at which the other replicas reach this one [default: that of --listen]
    #[arg(long, env = "FLEETWRIGHT_ADVERTISE", value_name = "IP")]
    pub advertise: Option<IpAddr>,
    /// Serve this replica's own /healthz and /readyz here, in plain HTTP
    #[arg(long, env = "FLEETWRIGHT_PROBE_LISTEN", value_name = "ADDRESS", value_parser = address)]
    pub probe_listen: Option<SocketAddr>,
    /// The operator's config file: sign-in, alerts, commit statuses, checks and how long history is kept
    #[arg(long, env = "FLEETWRIGHT_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How often to look for new commits, and for discovered clusters
    #[arg(long, env = "FLEETWRIGHT_POLL", value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub poll: Duration,
    /// Deliver from a folder too, each time a file is saved; without this a folder is only observed
    #[arg(long, env = "FLEETWRIGHT_WRITE", value_parser = FalseyValueParser::new())]
    pub write: bool,
    /// A file with the secret of /webhook; or put the secret in FLEETWRIGHT_WEBHOOK_SECRET
    #[arg(long, env = "FLEETWRIGHT_WEBHOOK_SECRET_FILE", value_name = "FILE")]
    pub webhook_secret_file: Option<PathBuf>,
    /// The form of the log, whose level FLEETWRIGHT_LOG sets
    #[arg(long, env = "FLEETWRIGHT_LOG_FORMAT", value_enum, default_value_t)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix("localhost:") {
        Some(_) => text.to_socket_addrs().ok().and_then(Iterator::min),
        None => text.parse().ok(),
    };
    address.ok_or("expected an address and a port, like 127.0.0.1:8080")
}
