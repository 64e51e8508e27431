//! `/api/v1/agents`: the agents' tokens, and the route that they dial.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, Request, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use hyper::upgrade::OnUpgrade;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pages::PageRequest;
use super::rollout::Attribution;
use super::{Refusal, WebState, access, detail, refuse};
use crate::decide::agent::{Hello, JoinError, is_cluster_name};
use crate::engine::FleetState;
use crate::io::kube::accept_key;
use crate::io::store::StoreError;
use crate::model::suggest;
use crate::repo::fleet::Via;
use crate::report::AgentList;

/// So that a secret scanner can know one.
const TOKEN_PREFIX: &str = "fwagent_";

pub const LINK_PARAMETERS: [(&str, &str); 4] = [
    ("cluster", "The cluster's name in the fleet"),
    ("version", "The agent's release"),
    ("uid", "That of the cluster's NodePool CRD"),
    ("readOnly", "`true` if it passes on no write"),
];

#[derive(Deserialize, JsonSchema)]
pub struct AgentCommand {
    action: AgentAction,
    cluster: String,
    #[serde(flatten)]
    attribution: Attribution,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum AgentAction {
    Add,
    Revoke,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct AgentAnswer {
    /// After `add`. The hub keeps only its hash.
    token: Option<String>,
    warning: Option<String>,
}

pub async fn list(State(site): State<Arc<WebState>>) -> Result<Json<AgentList>, Refusal> {
    let (fleet_state, views) = (&site.fleet_state, detail::views(&site.fleet_state)?);
    let via_agent = views.iter().filter(|it| it.via == Via::Agent);
    let in_fleet = BTreeSet::from_iter(via_agent.map(|it| it.status.name.as_str()));
    let agents = fleet_state.agents.list(&in_fleet).await;
    let agents = agents.map_err(|error| store_failed(fleet_state, "", &error))?;
    Ok(Json(AgentList { agents }))
}

pub async fn command(
    visit: PageRequest,
    Json(command): Json<AgentCommand>,
) -> Result<Json<AgentAnswer>, Refusal> {
    let (fleet_state, name) = (&visit.fleet_state, &command.cluster);
    let (by, views) = (
        command.attribution.act(&visit)?.by,
        detail::views(fleet_state)?,
    );
    if !is_cluster_name(name) {
        return Err(refuse(
            StatusCode::BAD_REQUEST,
            "a cluster's name is one line of 1 to 253 bytes",
        ));
    }
    let names = views.iter().map(|it| it.status.name.as_str());
    let near =
        suggest::did_you_mean(name, names.filter(|it| it != name)).map(|it| format!(" ({it})"));
    let near = near.unwrap_or_default();
    match command.action {
        AgentAction::Add => {
            let random = access::random().map_err(|error| refuse(error.status(), error))?;
            let token = format!("{TOKEN_PREFIX}{random}");
            let added = fleet_state.agents.add(name, &token, by).await;
            added.map_err(|error| store_failed(fleet_state, "no token was made: ", &error))?;
            let warning = match detail::find(&views, name).map(|it| it.via) {
                Ok(Via::Agent) => None,
                Ok(Via::Kubeconfig) => Some(format!(
                    "the hub will use the agent once `{name}` has `via: agent`"
                )),
                Err(_) => Some(format!(
                    "the fleet has no cluster `{name}` yet{near}: add it with `via: agent`"
                )),
            };
            Ok(Json(AgentAnswer {
                token: Some(token),
                warning,
            }))
        }
        AgentAction::Revoke => match fleet_state.agents.revoke(name, by).await {
            Ok(true) => Ok(Json(AgentAnswer::default())),
            Ok(false) => Err(refuse(
                StatusCode::BAD_REQUEST,
                format!("`{name}` has no token{near}"),
            )),
            Err(error) => Err(store_failed(
                fleet_state,
                "its token would work again after a restart, so repeat this: ",
                &error,
            )),
        },
    }
}

pub async fn link(
    State(site): State<Arc<WebState>>,
    Query(hello): Query<Hello>,
    mut request: Request,
) -> Result<Response, Refusal> {
    if !hello.is_well_formed() {
        return Err(refuse(
            StatusCode::BAD_REQUEST,
            "this is not how an agent names itself",
        ));
    }
    let upgrade = request.extensions_mut().remove::<OnUpgrade>();
    let Some((upgrade, key)) = upgrade.zip(request.headers().get(SEC_WEBSOCKET_KEY)) else {
        let advice =
            "this is a WebSocket: a proxy in front must pass on the headers Upgrade and Connection";
        return Err(refuse(StatusCode::UPGRADE_REQUIRED, advice));
    };
    let accept = accept_key(key.as_bytes());
    let token = access::bearer_token(request.headers())
        .unwrap_or_default()
        .to_owned();
    site.fleet_state
        .agents
        .join(hello, &token, upgrade)
        .await
        .map_err(|error| {
            let status = match error {
                JoinError::UnknownToken => StatusCode::UNAUTHORIZED,
                JoinError::OtherCluster => StatusCode::CONFLICT,
                JoinError::TooOften => StatusCode::TOO_MANY_REQUESTS,
                JoinError::Store => StatusCode::SERVICE_UNAVAILABLE,
            };
            refuse(status, error)
        })?;
    let headers = [
        (CONNECTION, "Upgrade"),
        (UPGRADE, "websocket"),
        (SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

fn store_failed(fleet_state: &FleetState, outcome: &str, error: &StoreError) -> Refusal {
    let cause = fleet_state.store.describe(error);
    refuse(StatusCode::SERVICE_UNAVAILABLE, format!("{outcome}{cause}"))
}
