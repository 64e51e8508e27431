//! One of the demo's clusters, and whatever launches its nodes.

use anyhow::Result;
use fleetwright_lab::{
    Api, Json, Karpenter, Kind, MetricsService, StandIn, deployment, wait_minutes_for,
};
use serde_json::Value;

pub enum Provisioner {
    StandIn(StandIn),
    Real(Box<Karpenter>),
}

pub struct Member {
    pub api: Api,
    pub provisioner: Provisioner,
    /// A simulated cluster serves its own.
    pub prices: Option<MetricsService>,
}

/// A Deployment, each of whose pods takes a node.
pub struct Workload {
    pub name: &'static str,
    pub node_selector: &'static [(&'static str, &'static str)],
    /// The pool that the selector leads to, for the stand-in, which has no pods.
    pub pool: &'static str,
}

impl Member {
    pub fn deploy(&self, workload: &Workload, replicas: usize) -> Result<()> {
        match &self.provisioner {
            Provisioner::StandIn(stand_in) => stand_in.demand(workload.pool, replicas),
            Provisioner::Real(_) => {
                let selector = Value::from_iter(workload.node_selector.iter().copied());
                (self.api).create(&deployment(workload.name, replicas, &selector))?;
            }
        }
        Ok(())
    }

    /// Waits until all that is deployed has its nodes.
    pub fn settle(&self) -> Result<()> {
        if let Provisioner::StandIn(stand_in) = &self.provisioner {
            return stand_in.settle();
        }
        let is_ready = |it: &Value| it["status"]["readyReplicas"] == it["spec"]["replicas"];
        wait_minutes_for("the pods to be ready", || {
            let deployments = self.api.list(Kind::DEPLOYMENT)?;
            let claims = self.api.list(Kind::NODE_CLAIM)?;
            let is_settled =
                deployments.iter().all(is_ready) && claims.iter().all(|it| it.is("Initialized"));
            Ok(is_settled.then_some(()))
        })
    }

    /// The stand-in has no scheduler.
    pub fn follow_nodes(&self) -> Result<()> {
        match (&self.provisioner, &self.prices) {
            (Provisioner::StandIn(_), Some(_)) => crate::pods::follow_nodes(&self.api),
            _ => Ok(()),
        }
    }

    pub fn add_pending_job(&self) -> Result<()> {
        match (&self.provisioner, &self.prices) {
            (Provisioner::StandIn(_), Some(_)) => crate::pods::add_pending(&self.api),
            _ => Ok(()),
        }
    }

    pub fn sell_out(&self, instance_type: &str) {
        match &self.provisioner {
            Provisioner::StandIn(stand_in) => stand_in.sell_out(instance_type),
            Provisioner::Real(karpenter) => karpenter.cloud().sell_out(instance_type),
        }
    }
}
