//! `hub`: wires the loop to its web server, its election and the signals that stop it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::OptionFuture;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::args::{HubArgs, Shared, secret};
use super::{Error, process};
use crate::engine::{self, Config, Election, Hub, HubError, Standby};
use crate::io::config::OperatorConfig;
use crate::io::fence::Fence;
use crate::io::git::Origin;
use crate::io::store::Location;
use crate::report::Verdict;
use crate::web::{self, Access, Oidc, Tls};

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
    let mut config = config(shared, args)?;
    let operator = (args.config.as_deref()).map(|file| OperatorConfig::load(file, &config.origin));
    let mut operator = operator.transpose()?.unwrap_or_default();
    config.selection.shards = operator
        .choose_shard(args.shard.as_deref())
        .map_err(Error::Usage)?;
    let (access, tls) = protection(args, &mut operator).map_err(Error::Usage)?;
    let (fence, _lock) = (config.fence.clone(), engine::lock(&config.data_dir)?);
    let (listener, address) = listen(args.listen).await?;
    let (fleet_state, leader) = (Arc::new(OnceLock::new()), watch::Sender::new(None));
    if let Some(address) = args.probe_listen {
        let (listener, address) = listen(address).await?;
        tracing::info!("the probes are at http://{address}/");
        tokio::spawn(web::serve_probes(
            listener,
            Arc::clone(&fleet_state),
            leader.subscribe(),
        ));
    }
    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!("the dashboard is at {scheme}://{address}/");

    let election = election(&config, args, address)?.map(Arc::new);
    let mut standby = None;
    if let Some(election) = &election {
        let Some(prepared) = stop.run_until_cancelled(Standby::prepare(&config)).await else {
            return Ok(Verdict::Clean);
        };
        let standby = standby.insert(prepared?);
        tokio::select! {
            () = stop.cancelled() => return Ok(Verdict::Clean),
            () = election.win(&leader) => leader.send_replace(None),
            never = web::relay(&listener, leader.subscribe()) => never,
            never = standby.keep_fetching() => never,
        };
    }
    let keep = |election: Arc<Election>| {
        AbortOnDropHandle::new(tokio::spawn(async move { election.keep().await }))
    };
    let renewal = election.clone().map(keep);
    let lead = async {
        OptionFuture::from(standby.map(Standby::retire)).await;
        let hub = Hub::open(config, operator).await?;
        let site = web::WebState {
            fleet_state: Arc::clone(fleet_state.get_or_init(|| hub.fleet_state())),
            trigger: hub.trigger(),
            access,
            tls,
            webhook_secret,
            banner: args.banner.clone(),
            stop: stop.clone(),
        };
        tokio::spawn(web::serve(listener, site));
        // This and `lead` are boxed, or the callers' frames hold two megabytes of copies.
        Box::pin(hub.run(stop.clone())).await
    };
    let result = tokio::select! {
        biased;
        reason = fence.closed() => return Err(HubError::Deposed(reason).into()),
        result = Box::pin(lead) => result,
    };
    fence.close("it has stopped");
    drop(renewal);
    if let Some(election) = election {
        election.resign().await;
    }
    result?;
    tracing::info!("stopped");
    Ok(Verdict::Clean)
}

fn config(shared: &Shared, args: &HubArgs) -> Result<Config, Error> {
    let origin = shared.origin()?;
    let data_dir = (args.data_dir.clone()).map_or_else(|| default_data_dir(&origin), Ok)?;
    let lease = args.lease.as_ref().map(ToString::to_string);
    let database = args
        .database
        .as_deref()
        .map(|url| Location::postgres(url, lease).map(|it| it.of_shard(args.shard.clone())))
        .transpose();
    let database = database.map_err(|why| Error::Usage(format!("cannot use --database: {why}")))?;
    Ok(Config {
        store: database.unwrap_or_else(|| Location::under(&data_dir)),
        writes: args.write || matches!(origin, Origin::Git { .. }),
        git: shared.git.options(),
        poll: args.poll,
        selection: shared.selection(),
        connector: shared.connector(),
        fence: Fence::default(),
        data_dir,
        origin,
    })
}

async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Error> {
    let bind = async {
        let listener = TcpListener::bind(address).await?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bind.await
        .map_err(Error::io(format!("listen on {address}")))
}

fn election(config: &Config, args: &HubArgs, own: SocketAddr) -> Result<Option<Election>, Error> {
    let Some(lease) = args.lease.clone() else {
        return Ok(None);
    };
    let management = config
        .connector
        .connect_to_management(&config.connector.load()?);
    let management = management
        .map_err(|error| Error::Usage(format!("cannot use --management-context: {error}")))?;
    let (host, ip) = (
        std::env::var("HOSTNAME").unwrap_or("hub".into()),
        args.advertise.unwrap_or(own.ip()),
    );
    Ok(Some(Election {
        management,
        lease,
        length: Duration::from_secs(args.lease_seconds),
        identity: format!("{host}_{:016x}", fastrand::u64(..)),
        address: (!ip.is_unspecified()).then_some((ip, own.port()).into()),
        fence: config.fence.clone(),
    }))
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
