//! `hub`: wires the loop to its web server and to the signals that stop it.

use std::path::PathBuf;

use secrecy::SecretString;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::args::{HubArgs, Shared, secret_variable};
use super::{Error, process};
use crate::config::OperatorConfig;
use crate::hub::{Config, Hub};
use crate::report::Verdict;
use crate::source::Origin;
use crate::web;

pub async fn run(shared: &Shared, args: &HubArgs) -> Result<Verdict, Error> {
    let stop = CancellationToken::new();
    let (signalled, stopper) = (process::signalled()?, stop.clone());
    tokio::spawn(async move {
        signalled.await;
        stopper.cancel();
    });
    let webhook_secret = webhook_secret(args)?;
    let operator = args
        .config
        .as_deref()
        .map(OperatorConfig::load)
        .transpose()?;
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
    let hub = Hub::open(config, operator.unwrap_or_default()).await?;
    tracing::info!("the dashboard is at http://{address}/");

    let site = web::Site {
        board: hub.board(),
        cue: hub.cue(),
        webhook_secret,
    };
    tokio::spawn(web::serve(listener, site, stop.clone()));
    hub.run(stop).await?;
    tracing::info!("stopped");
    Ok(Verdict::Clean)
}

fn webhook_secret(args: &HubArgs) -> Result<Option<SecretString>, Error> {
    let Some(path) = &args.webhook_secret_file else {
        return Ok(secret_variable("FLEETWRIGHT_WEBHOOK_SECRET"));
    };
    let file = path.display();
    let text = std::fs::read_to_string(path).map_err(Error::io(format!("read `{file}`")))?;
    match text.trim() {
        "" => Err(Error::Usage(format!(
            "the webhook secret in `{file}` is empty"
        ))),
        secret => Ok(Some(secret.into())),
    }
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
