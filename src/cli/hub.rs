//! `hub`: wires the loop to its web server and to the signals that stop it.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, ValueEnum};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::args::{Shared, duration, secret};
use super::{Error, process};
use crate::config::OperatorConfig;
use crate::hub::{Config, Hub};
use crate::report::Verdict;
use crate::source::Origin;
use crate::web::{self, Access, Oidc, Tls};

#[derive(Debug, Args)]
pub struct HubArgs {
    /// Where to serve the dashboard and API; beyond loopback, it needs --tokens-file or OIDC
    #[arg(long, env = "FLEETWRIGHT_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = address)]
    pub listen: SocketAddr,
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
    /// The operator's config file: sign-in, alerts, commit statuses and how long history is kept
    #[arg(long, env = "FLEETWRIGHT_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How often to look for new commits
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

pub async fn run(shared: &Shared, args: &HubArgs) -> Result<Verdict, Error> {
    let stop = CancellationToken::new();
    let (signalled, stopper) = (process::signalled()?, stop.clone());
    tokio::spawn(async move {
        signalled.await;
        stopper.cancel();
    });
    let webhook_secret = secret(
        args.webhook_secret_file.as_deref(),
        "FLEETWRIGHT_WEBHOOK_SECRET",
    )?;
    let operator = args.config.as_deref().map(OperatorConfig::load);
    let mut operator = operator.transpose()?.unwrap_or_default();
    let (access, tls) = protection(args, &mut operator).map_err(Error::Usage)?;
    let origin = shared.origin()?;
    let config = Config {
        data_dir: args
            .data_dir
            .clone()
            .map_or_else(|| default_data_dir(&origin), Ok)?,
        writes: args.write || matches!(origin, Origin::Git { .. }),
        origin,
        git: shared.git_options(),
        poll: args.poll,
        selection: shared.selection(),
        connector: shared.connector(),
    };
    let listener = TcpListener::bind(args.listen).await;
    let listener = listener.map_err(Error::io(format!("listen on {}", args.listen)))?;
    let address = listener
        .local_addr()
        .map_err(Error::io("read the listening address"))?;
    let hub = Hub::open(config, operator).await?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!("the dashboard is at {scheme}://{address}/");

    let site = web::Site {
        board: hub.board(),
        cue: hub.cue(),
        access,
        tls,
        webhook_secret,
        stop: stop.clone(),
    };
    tokio::spawn(web::serve(listener, site));
    hub.run(stop).await?;
    tracing::info!("stopped");
    Ok(Verdict::Clean)
}

fn protection(
    args: &HubArgs,
    operator: &mut OperatorConfig,
) -> Result<(Access, Option<Tls>), String> {
    let oidc = operator.oidc.take().map(Oidc::new).transpose()?;
    let access = Access::new(args.tokens_file.as_deref(), oidc)?;
    let files = args.tls_cert.as_deref().zip(args.tls_key.as_deref());
    let tls = files
        .map(|(certificate, key)| Tls::open(certificate, key))
        .transpose()?;
    match args.listen.ip().is_loopback() {
        false if access.is_open() => {
            return Err("with no way to sign in, the hub listens only on loopback: \
                give --tokens-file, or `oidc:` in --config"
                .into());
        }
        false if tls.is_none() => {
            tracing::warn!("serving plain HTTP: give --tls-cert, unless a proxy in front ends TLS");
        }
        _ => {}
    }
    Ok((access, tls))
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix("localhost:") {
        Some(_) => text.to_socket_addrs().ok().and_then(Iterator::min),
        None => text.parse().ok(),
    };
    address.ok_or("expected an address and a port, like 127.0.0.1:8080")
}

/// One for each origin, so that a hub never falls back on another fleet's last good revision.
fn default_data_dir(origin: &Origin) -> Result<PathBuf, Error> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let state = state.filter(|dir| dir.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let state =
        state.ok_or_else(|| Error::Usage("there is no home folder: give --data-dir".into()))?;
    let here = std::env::current_dir().unwrap_or_default();
    let place = match origin {
        Origin::Folder(folder) => here.join(folder).display().to_string(),
        Origin::Git { url, .. } if !url.contains(':') => {
            format!("{} {origin}", here.join(url).display())
        }
        Origin::Git { .. } => origin.to_string(),
    };
    let name = hex::encode(&Sha256::digest(place)[..8]);
    Ok(state.join("fleetwright").join(name))
}
