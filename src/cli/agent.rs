//! `agent`, which runs in a cluster that the hub cannot reach.

use std::path::{Path, PathBuf};

use clap::Args;
use url::Url;

use super::args::{LogFormat, Shared};
use super::{Error, process};
use crate::decide::agent::RequestFilter;
use crate::io::kube::Agent;
use crate::io::outbound;
use crate::model::humanize::list;
use crate::report::Verdict;

#[derive(Debug, Args)]
pub struct AgentArgs {
    /// Where the hub is. HTTPS_PROXY and NO_PROXY apply
    #[arg(
        long,
        env = "FLEETWRIGHT_HUB",
        value_name = "URL",
        hide_env_values = true
    )]
    hub: String,
    /// A file with the token from `agents add`
    #[arg(long, env = "FLEETWRIGHT_TOKEN_FILE", value_name = "FILE")]
    token_file: PathBuf,
    /// The certificate authorities to trust for the hub, as PEM [default: the system's]
    #[arg(long, env = "FLEETWRIGHT_HUB_CA_FILE", value_name = "FILE")]
    hub_ca_file: Option<PathBuf>,
    /// The kubeconfig context of its cluster [default: the only one, or in a pod its service account]
    #[arg(long, env = "FLEETWRIGHT_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// Refuse every write but a dry run
    #[arg(long, env = "FLEETWRIGHT_READ_ONLY", value_parser = clap::builder::FalseyValueParser::new())]
    read_only: bool,
    /// The form of the log, whose level FLEETWRIGHT_LOG sets
    #[arg(long, env = "FLEETWRIGHT_LOG_FORMAT", value_enum, default_value_t)]
    pub log_format: LogFormat,
}

pub async fn run(shared: &Shared, args: &AgentArgs) -> Result<Verdict, Error> {
    let signalled = process::signalled()?;
    let [cluster] = &shared.clusters.cluster[..] else {
        return Err(Error::Usage(
            "give the cluster's name in the fleet, once: --cluster NAME".into(),
        ));
    };
    let unusable = |why: &dyn std::fmt::Display| Error::Usage(format!("cannot use --hub: {why}"));
    let hub = outbound::parse_url(&args.hub).map_err(|why| unusable(&why))?;
    outbound::require_tls(&hub).map_err(|why| unusable(&why))?;
    let kubeconfigs = shared.connector().load()?;
    let context = match (&args.context, &kubeconfigs.contexts()[..]) {
        (Some(context), _) | (None, [context]) => context.clone(),
        (None, all) => {
            return Err(Error::Usage(format!(
                "choose its cluster with --context; the kubeconfig has: {}",
                list(all, 5)
            )));
        }
    };
    let api_server = kubeconfigs.connect(&context, shared.clusters.timeout);
    let agent = Agent {
        cluster: cluster.clone(),
        http: client(shared, &hub, args.hub_ca_file.as_deref())?,
        hub,
        token_file: args.token_file.clone(),
        read_only: args.read_only,
        filter: RequestFilter::new(args.read_only)?,
        api_server: api_server.map_err(|error| Error::Usage(error.to_string()))?,
    };
    agent.token().map_err(Error::Usage)?;
    tokio::select! {
        never = agent.run() => match never {},
        () = signalled => Ok(Verdict::Clean),
    }
}

fn client(shared: &Shared, hub: &Url, ca_file: Option<&Path>) -> Result<reqwest::Client, Error> {
    // A WebSocket starts as HTTP/1.1, and each attempt looks the hub up afresh.
    let mut builder = outbound::builder(hub, shared.clusters.timeout)
        .http1_only()
        .pool_max_idle_per_host(0);
    if let Some(path) = ca_file {
        let pem = crate::io::text_file::read(path)
            .map_err(Error::io(format!("read `{}`", path.display())))?;
        let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap_or_default();
        if roots.is_empty() {
            return Err(Error::Usage(format!(
                "`{}` has no certificate in PEM",
                path.display()
            )));
        }
        builder = builder.tls_certs_only(roots);
    }
    builder.build().map_err(|error| {
        Error::Usage(format!(
            "cannot set up TLS for the hub: {}",
            outbound::describe(error)
        ))
    })
}
