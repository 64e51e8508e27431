//! Clusters with nodes, to roll changes out to.

use fleetwright_lab::{self as lab, Cluster, Kind, Kubeconfig, StandIn, User};
use serde_json::{Value, json};

use super::{Hub, Project, Result, class, with};

pub const FATAL: &str = "exit 1";

/// `dev` is the canary. Each cluster has two nodes of the pool `web`.
pub struct Fleet<const N: usize> {
    // Stand-ins stop before their clusters go back to the lab.
    pub stand_ins: Vec<StandIn>,
    pub clusters: [lab::Lease; N],
    pub project: Project,
}

impl<const N: usize> Fleet<N> {
    pub fn start(rollout: &str) -> Result<Self> {
        let clusters = lab::clusters::<N>()?;
        let named: Vec<(_, &Cluster)> = ["dev", "prod", "prod-2"]
            .into_iter()
            .zip(clusters.iter().map(|it| &**it))
            .collect();
        let project = Project::new(&named);
        project.run(&["sync"]).exits(0);
        let stand_ins = clusters.iter().map(|cluster| cluster.start_stand_in());
        let stand_ins = stand_ins.collect::<Result<Vec<_>>>()?;
        for stand_in in &stand_ins {
            stand_in.demand("web", 2);
            stand_in.fail_at_boot(FATAL);
        }
        stand_ins.iter().try_for_each(StandIn::settle)?;
        let entries = named
            .iter()
            .map(|(name, _)| format!("{{name: {name}, labels: {{env: {name:.4}}}}}"));
        let entries = entries.collect::<Vec<_>>().join(", ");
        project
            .configure(&format!("clusters: [{entries}]\n{rollout}"))
            .push();
        Ok(Self {
            stand_ins,
            clusters,
            project,
        })
    }

    /// Gives a way to start hubs, by data directory and flags. Their Leases are in the first cluster.
    pub fn hubs_on_one_database(&self) -> Result<impl Fn(&str, &[&str]) -> Hub> {
        let (home, database) = (&self.clusters[0], lab::database()?);
        home.grant(&json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]}))?;
        let context = home.context().token(&home.token(User::Restricted));
        Kubeconfig::default()
            .with("home", context)
            .write(self.project.home.path().join("management"))?;
        Ok(move |name: &str, flags: &[&str]| {
            let mut command = self
                .project
                .command(&["hub", "--poll", "1h", "--data-dir", name]);
            command.args(["--kubeconfig", "kubeconfig", "--kubeconfig", "management"]);
            Hub::start(
                command
                    .args(["--management-context", "home", "--database", &database])
                    .args(flags),
            )
        })
    }

    pub fn commit(&self, spec: Value) -> String {
        self.project
            .put(&with(class("general"), json!({"spec": spec})))
            .push()
    }

    pub fn class_field(&self, field: &str) -> [Value; N] {
        let class = |cluster: &lab::Lease| cluster.get(Kind::EC2_NODE_CLASS, "general").unwrap();
        self.clusters
            .each_ref()
            .map(|cluster| class(cluster)["spec"][field].take())
    }
}

pub fn cluster_in<'a>(rollout: &'a Value, name: &str) -> &'a Value {
    let waves = rollout["waves"].as_array().into_iter().flatten();
    let mut clusters = waves.flat_map(|wave| wave["clusters"].as_array().unwrap());
    clusters
        .find(|cluster| cluster["name"] == name)
        .unwrap_or(&Value::Null)
}

pub fn await_state(hub: &Hub, cluster: &str, state: &str) -> Value {
    hub.await_report("rollout", |rollout| {
        cluster_in(rollout, cluster)["state"] == state
    })
}

pub fn await_complete(hub: &Hub, revision: &str) {
    hub.await_report("rollout", |rollout| {
        rollout["state"] == "complete" && rollout["revision"] == revision
    });
}
