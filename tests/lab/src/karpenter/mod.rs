//! The real Karpenter controller, with the rest of the control plane that it needs.

mod controller;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use self::controller::Controller;
use crate::kubelet::Kubelets;
use crate::{
    Cloud, Cluster, CrdSet, Json, Kind, Kubeconfig, Process, Sandbox, User, tool, try_wait_for,
};

/// Those of every kind of workload, and those that act on nodes that die or drain.
const CONTROLLERS: [&str; 14] = [
    "cronjob-controller",
    "daemonset-controller",
    "deployment-controller",
    "job-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "statefulset-controller",
    "disruption-controller",
    "node-lifecycle-controller",
    "taint-eviction-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "pod-garbage-collector-controller",
    "ttl-after-finished-controller",
];

/// Karpenter's AWS controller, `kube-scheduler` and `kube-controller-manager` on one cluster, over
/// imitations of AWS and of the kubelets. They stop when this is dropped.
#[must_use = "Karpenter stops when this is dropped"]
pub struct Karpenter {
    _kubelets: Kubelets,
    controller: Controller,
    _control_plane: [Process; 2],
    cloud: Cloud,
    sandbox: Sandbox,
}

impl Karpenter {
    /// Gives the cluster the controller's own CRDs, and waits until Karpenter leads. `name` is the
    /// cluster's name in AWS. A reset does not undo all this, so do not use a leased cluster.
    pub fn start(cluster: &Cluster, name: &str) -> Result<Self> {
        cluster.set_crds(CrdSet::Controller)?;
        let (sandbox, cloud) = (Sandbox::new()?, Cloud::new(name));
        let kubeconfig = sandbox.path().join("kubeconfig");
        let admin = cluster.context().token(&cluster.token(User::Admin));
        Kubeconfig::default().with(name, admin).write(&kubeconfig)?;
        let controllers = format!("--controllers={}", CONTROLLERS.join(","));
        let mut control_plane = [
            start_component(&sandbox, "kube-scheduler", &kubeconfig, &[])?,
            start_component(
                &sandbox,
                "kube-controller-manager",
                &kubeconfig,
                &[&controllers],
            )?,
        ];
        let mut controller = Controller::start(&sandbox, cluster, name, &cloud)?;
        try_wait_for("Karpenter to take its Lease", || {
            for process in control_plane.iter_mut().chain([&mut controller.process]) {
                if let Some(status) = process.exited()? {
                    bail!(
                        "{} ends ({status}) with:\n{}",
                        process.log().display(),
                        process.output()
                    );
                }
            }
            let leases = cluster.list(Kind::LEASE.within("kube-system"))?;
            Ok(leases
                .into_iter()
                .find(|it| it.name() == "karpenter-leader-election"))
        })
        .with_context(|| format!("cannot start Karpenter:\n{}", controller.process.output()))?;
        Ok(Self {
            _kubelets: Kubelets::start(cluster, &cloud)?,
            controller,
            _control_plane: control_plane,
            cloud,
            sandbox,
        })
    }

    /// The account in which it launches machines.
    pub fn cloud(&self) -> &Cloud {
        &self.cloud
    }

    /// The controller's Prometheus metrics, as text.
    pub fn metrics(&self) -> Result<String> {
        controller::metrics(self.sandbox.path())
    }

    /// The same for a [`MetricsService`](crate::MetricsService). While the controller is down, the page is empty.
    pub fn metrics_reader(&self) -> impl Fn() -> String + Send + Sync + use<> {
        let folder = self.sandbox.path().to_owned();
        move || controller::metrics(&folder).unwrap_or_default()
    }

    /// Replaces the controller with a new one, which has nothing cached.
    pub fn restart(&mut self, cluster: &Cluster, name: &str) -> Result<()> {
        self.controller.process.kill();
        for socket in ["4566.sock", "6443.sock", "metrics.sock"] {
            std::fs::remove_file(self.sandbox.path().join(socket)).ok();
        }
        cluster.delete(
            Kind::LEASE.within("kube-system"),
            "karpenter-leader-election",
        )?;
        self.controller = Controller::start(&self.sandbox, cluster, name, &self.cloud)?;
        Ok(())
    }

    /// The controller, for its log.
    pub fn process(&self) -> &Process {
        &self.controller.process
    }
}

fn start_component(
    sandbox: &Sandbox,
    name: &str,
    kubeconfig: &Path,
    flags: &[&str],
) -> Result<Process> {
    let mut command = Command::new(tool(name)?);
    command
        .args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"])
        .arg(kubeconfig)
        .args(flags)
        .env(controller::NO_WATCH_LIST.0, controller::NO_WATCH_LIST.1);
    sandbox.spawn(name, &command)
}
