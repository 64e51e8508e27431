//! `doctor`: tries one cluster, with every permission.

use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;

use crate::decide::health::{self, DeadClaims, Policy};
use crate::decide::plan::Survey;
use crate::engine::{ClusterView, FleetState};
use crate::io::kube::{Connection, Scope};
use crate::model::cluster::{Knowledge, Observed, Permission, Purpose, UnknownKind};
use crate::repo::fleet::Mode;
use crate::repo::render::Desired;
use crate::report::{AgentStatus, ClusterChecks};

pub struct Target {
    pub name: String,
    pub connection: Knowledge<Connection>,
    pub manages: bool,
    pub is_discovered: bool,
    /// `None` for a cluster of no fleet.
    pub render: Option<Result<Arc<Desired>, String>>,
    pub agent: Option<AgentStatus>,
}

impl Target {
    pub(super) fn of_view(view: &ClusterView, fleet_state: &FleetState) -> Self {
        let (name, render) = (view.status.name.clone(), view.render());
        Self {
            connection: view.connection.clone(),
            manages: view.mode == Mode::Manage,
            is_discovered: render
                .iter()
                .any(|it| it.fleet.discovered.0.contains_key(&name)),
            agent: fleet_state.agent_of(view),
            render: Some(render),
            name,
        }
    }

    pub async fn check(self) -> ClusterChecks {
        let Self {
            name,
            connection,
            manages,
            is_discovered,
            render,
            agent,
        } = self;
        let mut checkup = ClusterChecks {
            name,
            ..ClusterChecks::default()
        };
        if let Some(agent) = &agent {
            let cannot_write = (manages && agent.read_only).then(|| {
                "Its agent is read-only: drop --read-only, or set `mode: observe`.".into()
            });
            checkup
                .problems
                .extend(agent.refusal().into_iter().chain(cannot_write));
        }
        checkup.agent = agent;
        let observed: Knowledge<Observed> = async {
            let connection = connection?;
            let observed = connection.observe(Scope::Health).await?;
            let mut needed = Permission::all(observed.kinds.values().map(|view| &view.api));
            needed.retain(|it| manages || it.purpose != Purpose::Manage);
            let allowed = try_join_all(needed.iter().map(|it| connection.allows(it))).await?;
            checkup.permissions_checked = needed.len();
            checkup.missing = needed
                .into_iter()
                .zip(allowed)
                .filter_map(|(it, is)| (!is).then_some(it))
                .collect();
            Ok(observed)
        }
        .await;
        let assessment = health::assess(
            &observed,
            Policy::default(),
            &DeadClaims::default(),
            Vec::new(),
            Timestamp::now(),
        );
        checkup.karpenter_version = assessment.karpenter_version;
        match observed {
            Ok(observed) => describe(&mut checkup, &observed, render, manages),
            Err(unknown) => {
                let advice = assessment
                    .findings
                    .into_iter()
                    .next()
                    .map(|finding| finding.advice);
                checkup.fix = match unknown.kind {
                UnknownKind::Configuration | UnknownKind::CredentialRefused if is_discovered => {
                    Some("It is discovered: fix its Secret, or give Fleetwright what the Secret asks for.".into())
                }
                _ => advice,
            };
                checkup.error = Some(unknown.cause);
            }
        }
        checkup
    }
}

fn describe(
    checkup: &mut ClusterChecks,
    observed: &Observed,
    render: Option<Result<Arc<Desired>, String>>,
    manages: bool,
) {
    let kinds = observed.kinds.values();
    checkup.kinds = kinds
        .map(|view| format!("{}/{}", view.api.kind, view.api.version))
        .collect();
    if checkup.missing.is_empty() {
        // RBAC allows it, so something else is in the way.
        checkup
            .problems
            .extend(observed.unread().map(ToString::to_string));
    } else {
        let files = if manages {
            "observe.yaml and manage.yaml"
        } else {
            "observe.yaml"
        };
        checkup.fix = Some(format!(
            "apply {files} from deploy/rbac, and put this user in their group; or add to its ClusterRole:"
        ));
    }
    if manages && observed.is_old() {
        checkup
            .problems
            .push("It serves only v1beta1, which is never written: upgrade Karpenter.".into());
    }
    match render {
        Some(Ok(desired)) => {
            let absent = desired
                .rendered
                .objects
                .keys()
                .filter(|id| !observed.kinds.contains_key(&id.kind));
            let advice = |id| {
                format!(
                    "It does not serve the kind of {id}: install that CRD, or leave this cluster out of the policy."
                )
            };
            checkup.problems.extend(absent.map(advice));
            let mistaken = Survey::take(&desired, observed).mistaken_identity();
            checkup
                .problems
                .extend(mistaken.map(|why| format!("{why}.")));
        }
        Some(Err(fault)) => checkup
            .problems
            .push(format!("It does not render: {fault}")),
        None => {}
    }
}
