//! A cluster on which Karpenter runs, and what the scenarios put in it.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use fleetwright_lab::{
    Api, Cloud, Cluster, CrdSet, Json, Karpenter, Kind, Lab, Recorder, deployment, in_parallel,
    wait_minutes_for,
};
use serde_json::{Value, json};

use crate::support::*;

pub const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

pub type Names = BTreeSet<String>;

pub struct Member {
    pub claims: Recorder,
    pub nodes: Recorder,
    pub karpenter: Karpenter,
    cluster: Cluster,
}

impl Deref for Member {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Member {
    pub fn start(name: &str) -> Result<Self> {
        static LAB: LazyLock<Arc<Lab>> = LazyLock::new(|| Lab::start().unwrap());
        let cluster = Cluster::start_with(&LAB, CrdSet::Controller)?;
        Ok(Self {
            claims: Recorder::start(&cluster, Kind::NODE_CLAIM)?,
            nodes: Recorder::start(&cluster, Kind::NODE)?,
            karpenter: Karpenter::start(&cluster, name)?,
            cluster,
        })
    }

    pub fn start_all<const N: usize>(names: [&str; N]) -> Result<[Self; N]> {
        Ok(in_parallel(names, Self::start)?.try_into().ok().unwrap())
    }

    pub fn restart_karpenter(&mut self, name: &str) -> Result {
        self.karpenter.restart(&self.cluster, name)
    }

    pub fn cloud(&self) -> &Cloud {
        self.karpenter.cloud()
    }

    /// Runs so many pods, each on a node of its own in any pool, and waits until they are ready.
    pub fn run(&self, name: &str, replicas: usize) -> Result {
        self.apply(&deployment(name, replicas, &json!({})))?;
        self.await_ready(name)
    }

    /// Waits until a Deployment has all its pods ready, and no others.
    pub fn await_ready(&self, name: &str) -> Result {
        wait_until(&format!("the pods of {name}"), || {
            let wanted =
                self.get(Kind::DEPLOYMENT.within("default"), name)?["spec"]["replicas"].take();
            let pods = self.pods(name)?;
            Ok(
                wanted == pods.len()
                    && pods.iter().all(|pod| pod.is("Ready") && !pod.is_deleting()),
            )
        })
    }

    /// Waits until Karpenter has looked for nodes to replace so many more times. That is
    /// how a test knows that it has had its chance, and taken none.
    pub fn await_disruption_rounds(&self, rounds: u8) -> Result {
        let series = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds_count";
        let done = || {
            anyhow::Ok(sample(
                &self.karpenter.metrics()?,
                series,
                r#"reason="empty""#,
            ))
        };
        let target = done()? + f64::from(rounds);
        wait_until("Karpenter to look for nodes to replace", || {
            Ok(done()? >= target)
        })
    }

    pub fn pods(&self, app: &str) -> Result<Vec<Value>> {
        let mut pods = self.list(Kind::POD)?;
        pods.retain(|pod| pod["metadata"]["labels"]["app"] == app);
        Ok(pods)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.karpenter.process().output();
            let lines = log
                .lines()
                .filter(|line| !line.contains(r#""message":"Starting "#));
            lines.for_each(|line| eprintln!("{line}"));
        } else {
            assert_eq!(self.cloud().unsupported_calls(), [""; 0]);
        }
    }
}

/// The first sample of a Prometheus series that has this label, or zero.
pub fn sample(page: &str, series: &str, label: &str) -> f64 {
    let line = page
        .lines()
        .find(|it| it.starts_with(series) && it.contains(label));
    line.map_or(0.0, |it| it.rsplit(' ').next().unwrap().parse().unwrap())
}

/// A pool that Karpenter disrupts only for drift, so many nodes at a time.
pub fn budgeted(name: &str, nodes: &str) -> Value {
    let disruption = json!({"consolidateAfter": "Never", "budgets": [{"nodes": nodes}]});
    with(pool(name), json!({"spec": {"disruption": disruption}}))
}

pub fn requiring(mut pool: Value, key: &str, values: &[&str]) -> Value {
    let requirements = pool["spec"]["template"]["spec"]["requirements"].as_array_mut();
    (requirements.unwrap()).push(json!({"key": key, "operator": "In", "values": values}));
    pool
}

pub fn class_with(spec: Value) -> Value {
    with(class("general"), json!({"spec": spec}))
}

/// A fleet of the one cluster `dev`, synced with the class `general` and this pool `web`.
pub fn synced(dev: &Member, web: &Value) -> Project {
    let project = Project::new(&[("dev", dev)]);
    project.put(web).push();
    project.run(&["sync"]).exits(0);
    project
}

pub fn names(api: &Api, kind: Kind) -> Result<Names> {
    Ok(api.list(kind)?.iter().map(|it| it.name().into()).collect())
}

/// The claims that Karpenter has marked for replacement.
pub fn drifted(api: &Api) -> Result<Names> {
    let claims = api.list(Kind::NODE_CLAIM)?;
    let drifted = claims.iter().filter(|claim| claim.is("Drifted"));
    Ok(drifted.map(|claim| claim.name().into()).collect())
}

/// Whether Karpenter has begun to take a Node away.
pub fn is_draining(node: &Value) -> bool {
    let mut taints = node["spec"]["taints"].items().iter();
    node.is_deleting() || taints.any(|taint| taint["key"] == "karpenter.sh/disrupted")
}

/// Panics rather than fails, so that Karpenter's log is shown.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result {
    wait_minutes_for(what, || Ok(condition()?.then_some(()))).unwrap();
    Ok(())
}

/// Like [`Hub::await_report`], for as long as real nodes can take.
#[track_caller]
pub fn await_report(hub: &Hub, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
    let found = wait_minutes_for(name, || Ok(Some(hub.report(name)).filter(&condition)));
    found.unwrap_or_else(|error| panic!("{error}\n{:#}\n{}", hub.report(name), hub.log()))
}

#[track_caller]
pub fn await_rolled_out(hub: &Hub, revision: &str) {
    let rollout = await_report(hub, "rollout", |rollout| {
        rollout["revision"] == revision && rollout["state"] == "complete"
    });
    assert_eq!(rollout["halts"], json!([]));
}

/// The codes of the findings in one cluster's status.
pub fn codes(status: &Value) -> Vec<&str> {
    let findings = status["findings"].items().iter();
    findings.map(|finding| finding["code"].text()).collect()
}
