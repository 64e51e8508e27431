//! `agents`: the tokens and links of a hub's agents.

use clap::{Args, Subcommand};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::args::{Format, Shared};
use super::client::HubClient;
use super::operator::{Operator, show};
use super::{Error, output};
use crate::io::outbound;
use crate::report::{AgentList, Verdict};

/// A release's build says where its chart is published.
const CHART: &str = match option_env!("FLEETWRIGHT_AGENT_CHART") {
    Some(chart) if !chart.is_empty() => chart,
    _ => "deploy/agent-chart --set image.repository=IMAGE",
};

#[derive(Debug, Args)]
pub struct AgentsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    operator: Operator,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Make a token for a cluster's agent, and print it. Earlier ones work until it is first used
    Add {
        /// The cluster's name in the fleet
        #[arg(id = "name", value_name = "NAME")]
        cluster: String,
    },
    /// Show each agent's version and link
    List,
    /// End all of a cluster's tokens, and cut off its agent
    Revoke {
        /// The cluster's name in the fleet
        #[arg(id = "name", value_name = "NAME")]
        cluster: String,
    },
}

#[derive(Deserialize)]
struct Answer {
    token: Option<String>,
    warning: Option<String>,
}

pub async fn run(shared: &Shared, args: &AgentsArgs) -> Result<Verdict, Error> {
    let client = HubClient::new(&args.operator.hub, shared.clusters.timeout)?;
    let send = async |action: &str, cluster: &str| {
        let command = json!({"action": action, "cluster": cluster, "by": args.operator.name.get()});
        client.post::<Answer>("agents", &command).await
    };
    match &args.action {
        Action::List => {
            let mut list: AgentList = client.get("agents", &[]).await?;
            if shared.clusters.selector.is_some() {
                return Err(Error::Usage(
                    "`agents list` takes --cluster, but not -l".into(),
                ));
            }
            let chosen = &shared.clusters.cluster;
            if let Some(name) = chosen
                .iter()
                .find(|name| list.agents.iter().all(|it| it.name != **name))
            {
                return Err(Error::Usage(format!("the hub has no agent `{name}`")));
            }
            list.agents
                .retain(|it| chosen.is_empty() || chosen.contains(&it.name));
            output::document(&list, || list.page(), shared.output)?;
            return Ok(list.verdict());
        }
        Action::Add { cluster } => {
            outbound::require_tls(client.base())
                .map_err(|why| Error::Usage(format!("cannot use --hub: {why}")))?;
            let Answer { token, warning } = send("add", cluster).await?;
            match shared.output {
                Format::Json => output::json(&json!({"cluster": cluster, "token": token})),
                _ => output::text(&format!("{}\n", token.unwrap_or_default())),
            }?;
            warning.inspect(|text| show(&format!("warning: {text}")));
            show(&instructions(cluster, client.base()));
        }
        Action::Revoke { cluster } => {
            send("revoke", cluster).await?;
            show(&format!(
                "The tokens of {cluster} are revoked. Its pools stay as they are."
            ));
        }
    }
    Ok(Verdict::Clean)
}

/// The commands omit the token, to keep it out of the shell's history.
fn instructions(cluster: &str, hub: &Url) -> String {
    let hub = match outbound::is_loopback(hub) {
        true => "https://HUB_ADDRESS".into(),
        false => hub.origin().ascii_serialization() + hub.path().trim_end_matches('/'),
    };
    let name = shlex::try_quote(cluster).unwrap_or_default();
    format!(
        "The token is shown only once. With {cluster} as the current context, give it to this on stdin:\n\n  \
         helm upgrade --install fleetwright-agent {CHART} --namespace fleetwright --create-namespace --reset-then-reuse-values \
         --set hub={hub} --set-string cluster={name} --set-file token=/dev/stdin"
    )
}
