//! The documents on one cluster, one pool and the fleet's capacity. Pages and API both show these.

use std::sync::Arc;

use axum::http::StatusCode;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Refusal;
use super::refusal::starting;
use crate::decide::capacity::{Sample, Totals};
use crate::decide::drift::{ClusterDrift, UserData};
use crate::decide::health::{Finding, Pool};
use crate::decide::plan::State;
use crate::engine::{ClusterView, FleetState, RolloutView};
use crate::model::karpenter::{
    Claim, ConditionStatus, FieldPath, GroupKind, LiveObject, PoolSpec, Reason, Requirements, Role,
    StringMap,
};
use crate::model::suggest;
use crate::repo::fleet::Mode;
use crate::repo::render::{self, Origin};
use crate::report::{
    AgentStatus, BudgetSpan, ClusterPlan, ClusterStatus, Explanation, NodeReport, Overrides,
};

#[derive(Serialize, JsonSchema)]
pub struct ClusterDetail<'a> {
    pub name: &'a str,
    pub labels: &'a StringMap,
    pub mode: Mode,
    /// Only with `via: agent`.
    pub agent: Option<AgentStatus>,
    pub revision: Option<&'a str>,
    pub totals: Option<Totals>,
    pub status: &'a ClusterStatus,
    pub drift: &'a ClusterDrift,
    pub plan: &'a ClusterPlan,
    pub classes: Vec<Class>,
    /// What would put its hand edits into Git.
    pub patch: Overrides,
}

#[derive(Serialize, JsonSchema)]
pub struct Class {
    pub kind: String,
    pub name: String,
    pub ready: ConditionStatus,
    pub pools: Vec<String>,
    pub images: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct PoolDetail<'a> {
    pub cluster: &'a str,
    pub name: &'a str,
    /// `None` for a pool that is only in Git, or whose cluster cannot be read.
    pub status: Option<&'a Pool>,
    pub state: Option<State>,
    pub findings: Vec<&'a Finding>,
    pub nodes: Option<Vec<NodeReport>>,
    pub budget: Vec<BudgetSpan>,
    /// Empty for a pool that is not in Git.
    pub manifest: Vec<Origin>,
    pub elsewhere: Vec<Sibling<'a>>,
}

/// The pool of the same name in another cluster.
#[derive(Serialize, JsonSchema)]
pub struct Sibling<'a> {
    pub cluster: &'a str,
    pub state: Option<State>,
    pub status: Option<&'a Pool>,
}

#[derive(Serialize, JsonSchema)]
pub struct CapacityDetail {
    pub now: Sample,
    pub samples: Vec<Sample>,
    pub clusters: Vec<ClusterTotals>,
}

#[derive(Serialize, JsonSchema)]
pub struct ClusterTotals {
    pub name: String,
    pub totals: Option<Totals>,
}

pub fn views(fleet_state: &FleetState) -> Result<Vec<Arc<ClusterView>>, Refusal> {
    fleet_state.clusters().ok_or_else(starting)
}

pub fn whole_fleet(fleet_state: &FleetState) -> Result<Vec<Arc<ClusterView>>, Refusal> {
    fleet_state.whole_fleet().ok_or_else(starting)
}

pub fn rollout(fleet_state: &FleetState) -> Result<Arc<RolloutView>, Refusal> {
    fleet_state.rollout().ok_or_else(starting)
}

pub fn find<'a>(
    views: &'a [Arc<ClusterView>],
    name: &str,
) -> Result<&'a Arc<ClusterView>, Refusal> {
    let view = views.iter().find(|view| view.status.name == name);
    view.ok_or_else(|| {
        let names = views.iter().map(|view| view.status.name.as_str());
        let help = suggest::did_you_mean(name, names).map(|help| format!(" ({help})"));
        let why = format!("no cluster is named `{name}`{}\n", help.unwrap_or_default());
        (StatusCode::NOT_FOUND, why)
    })
}

/// Those about the pool, its class or any of its nodes. Karpenter calls a pool Ready even while it
/// can launch nothing.
pub fn findings_of_pool<'a>(
    view: &'a ClusterView,
    name: &'a str,
) -> impl Iterator<Item = &'a Finding> {
    view.status.findings.iter().filter(move |finding| {
        let (object, mut pools) = (&finding.object, view.status.pools.iter());
        let is_its_object = match object.role() {
            Some(Role::Pool) => object.name == name,
            Some(Role::Class) => {
                pools.any(|it| it.name == name && it.class.as_ref() == Some(&object.name))
            }
            _ => false,
        };
        let mut claims = view.cluster_objects.claims.iter().flatten();
        let is_offender = |claim: &Arc<Claim>| {
            finding.offenders.contains_key(claim.name()) && claim.pool() == Some(name)
        };
        is_its_object || (!finding.offenders.is_empty() && claims.any(is_offender))
    })
}

impl<'a> ClusterDetail<'a> {
    pub fn of(view: &'a ClusterView, fleet_state: &FleetState) -> Self {
        let all = Vec::from_iter(view.cluster_objects.objects());
        let objects = || all.iter();
        let class = |class: &LiveObject| Class {
            kind: class.kind.clone(),
            name: class.metadata.name.clone(),
            ready: class
                .condition("Ready")
                .map(|it| it.status)
                .unwrap_or_default(),
            pools: objects()
                .filter(|pool| PoolSpec(&pool.spec).class() == Some(class.id()))
                .map(|pool| pool.metadata.name.clone())
                .collect(),
            images: (class.status.images.iter())
                .map(|image| image.id.clone())
                .collect(),
        };
        let classes = objects().filter(|object| object.id().kind.role() == Some(Role::Class));
        Self {
            name: &view.status.name,
            labels: &view.labels,
            mode: view.mode,
            agent: fleet_state.agent_of(view),
            revision: view.revision.as_ref().map(|revision| revision.id.as_str()),
            totals: view.totals,
            status: &view.status,
            drift: &view.drift,
            plan: &view.plan,
            classes: classes.map(class).collect(),
            patch: Overrides::new(std::slice::from_ref(&view.cluster_objects.edits)),
        }
    }
}

impl<'a> PoolDetail<'a> {
    pub fn of(
        views: &'a [Arc<ClusterView>],
        cluster: &'a str,
        name: &'a str,
        now: Timestamp,
    ) -> Result<Self, Refusal> {
        let view = find(views, cluster)?;
        let id = GroupKind::pool().named(name);
        let live = view.cluster_objects.object(&id);
        let manifest = (view.cluster_objects.desired.as_ref())
            .and_then(|it| render::explain(it, &id, &FieldPath::default()));
        if live.is_none() && manifest.is_none() {
            let unread = view.status.error.iter().map(|error| format!(": {error}"));
            let why = format!(
                "no pool `{name}` is known in {cluster}{}\n",
                String::from_iter(unread)
            );
            return Err((StatusCode::NOT_FOUND, why));
        }
        let spec = live.as_ref().map(|live| PoolSpec(&live.spec));
        let nodes = spec
            .zip(view.cluster_objects.claims.as_ref())
            .map(|(spec, claims)| {
                let requirements = Requirements::of_pool(spec);
                let own = claims.iter().filter(|claim| claim.pool() == Some(name));
                Vec::from_iter(
                    own.map(|claim| NodeReport::new(claim, &requirements, &view.status.findings)),
                )
            });
        let budget = spec.zip(nodes.as_ref()).map(|(spec, nodes)| {
            BudgetSpan::week(
                spec,
                Reason::Drifted,
                nodes.iter().filter(|node| node.registered).count(),
                now,
            )
        });
        let others = views.iter().filter(|other| other.status.name != cluster);
        let others = others.map(|other| Sibling::of(other, name));
        let Sibling { state, status, .. } = Sibling::of(view, name);
        Ok(Self {
            cluster,
            name,
            status,
            state,
            findings: findings_of_pool(view, name).collect(),
            nodes,
            budget: budget.unwrap_or_default(),
            manifest: Explanation::new(
                cluster,
                &id,
                manifest.unwrap_or_default(),
                UserData::Digest,
            )
            .fields,
            elsewhere: others
                .filter(|it| it.state.is_some() || it.status.is_some())
                .collect(),
        })
    }
}

impl<'a> Sibling<'a> {
    fn of(view: &'a ClusterView, name: &str) -> Self {
        Self {
            cluster: &view.status.name,
            state: view.drift.pool(name).map(|object| object.state),
            status: view.status.pools.iter().find(|pool| pool.name == name),
        }
    }
}

impl CapacityDetail {
    pub fn of(fleet_state: &FleetState) -> Result<Self, Refusal> {
        let views = views(fleet_state)?;
        let totals = |view: &Arc<ClusterView>| ClusterTotals {
            name: view.status.name.clone(),
            totals: view.totals,
        };
        Ok(Self {
            now: Sample::of(Timestamp::now(), views.iter().map(|view| view.totals)),
            samples: fleet_state.series().0.clone(),
            clusters: views.iter().map(totals).collect(),
        })
    }
}
