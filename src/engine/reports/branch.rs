//! `plan --base --hub`: what a branch would do to the nodes and workloads that each cluster has now.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Concurrency;
use crate::decide::drift::UserData;
use crate::decide::plan::Scene;
use crate::decide::plan::branch::{self, BranchChange};
use crate::engine::ClusterView;
use crate::engine::delivery::WorkloadCache;
use crate::engine::fleet_state::latest_render;
use crate::io::kube::Scope;
use crate::model::snapshot::Revision;
use crate::repo::fleet::{Cluster, Fleet};
use crate::repo::render::{Desired, Rendered};
use crate::repo::yaml;
use crate::report::{ClusterPlan, Comparison, FindingReport, Run};

/// A branch and its merge base, as the caller has rendered and validated them.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub fleet: String,
    pub notices: Vec<String>,
    /// As in its `fleet.yaml`.
    pub retire: Vec<Value>,
    /// Each wave's name and clusters, in order.
    pub waves: Vec<(String, Vec<String>)>,
    pub renders: Vec<BranchCluster>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BranchCluster {
    pub name: String,
    /// Why it does not render.
    pub error: Option<String>,
    /// The base lacks it, so the hub may too.
    pub is_new: bool,
    pub findings: Vec<FindingReport>,
    pub changes: Vec<BranchChange>,
}

impl Branch {
    pub(super) async fn compare(self, views: &[Arc<ClusterView>]) -> Result<Comparison, String> {
        let mut fleet = Fleet::clone(
            &latest_render(views)
                .ok_or("the hub has rendered no cluster yet")?
                .fleet,
        );
        if fleet.name != self.fleet {
            return Err(format!(
                "the hub runs the fleet `{}`, and this is `{}`",
                fleet.name, self.fleet
            ));
        }
        let retire = yaml::load("retire", Value::from(self.retire).to_string().as_bytes());
        fleet.retire = retire
            .and_then(|it| yaml::from_node(&it[0]))
            .map_err(|fault| fault.to_string())?;
        // The branch's rules have been applied to its changes.
        fleet.drift.ignore.clear();
        let fleet = Arc::new(fleet);
        let clusters = Concurrency::Hub.each(self.renders, |render| {
            let view = views
                .iter()
                .find(|it| it.status.name == render.name)
                .cloned();
            let fleet = Arc::clone(&fleet);
            async move {
                let mut plan = render
                    .plan(&fleet, view.as_deref())
                    .await
                    .unwrap_or_else(|cause| ClusterPlan::failed(&render.name, cause));
                plan.findings = render.findings;
                plan
            }
        });
        Ok(Comparison::by_wave(
            self.notices,
            clusters.await?,
            self.waves,
        ))
    }
}

impl BranchCluster {
    async fn plan(
        &self,
        fleet: &Arc<Fleet>,
        view: Option<&ClusterView>,
    ) -> Result<ClusterPlan, String> {
        self.error.clone().map_or(Ok(()), Err)?;
        let name = &self.name;
        let known = view.zip(fleet.clusters.iter().find(|it| it.name == *name));
        let (view, cluster) = match known {
            _ if self.changes.is_empty() => {
                return Ok(ClusterPlan::offline(name, &[], &[], UserData::Digest));
            }
            None if self.is_new => {
                return Ok(ClusterPlan::offline(
                    name,
                    &branch::creations(&self.changes),
                    &[],
                    UserData::Digest,
                ));
            }
            known => known.ok_or("the hub does not have this cluster")?,
        };
        let connection = view.connection.as_ref().map_err(ToString::to_string)?;
        let mut observed = connection
            .observe(Scope::Config)
            .await
            .map_err(|it| it.to_string())?;
        observed.nodes = connection.nodes().await;
        let cluster = Cluster {
            mode: view.mode,
            ..cluster.clone()
        };
        let mut desired = Desired::new(fleet, &cluster, &Revision::folder(), Rendered::default());
        branch::lay_over_live(&self.changes, &mut desired, &observed)
            .map_err(|fault| fault.to_string())?;
        let now = Timestamp::now();
        let mut plan = branch::plan(&self.changes, &desired, &observed, now);
        if WorkloadCache::default()
            .refresh(connection, &plan, false, &mut observed)
            .await
        {
            plan = branch::plan(&self.changes, &desired, &observed, now);
        }
        let scene = Scene {
            plan: &plan,
            observed: &observed,
            catalogs: desired.catalogs(),
            now,
        };
        Ok(ClusterPlan::new(
            name,
            Run::pending(scene, &[]),
            UserData::Digest,
        ))
    }
}
