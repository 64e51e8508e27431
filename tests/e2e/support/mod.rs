//! A scratch fleet repository, and the program run against it.

mod agent;
pub mod fleet;
mod hub;
mod manifests;
mod provider;
mod receiver;
mod rig;
mod run;

use std::path::PathBuf;
use std::process::Command;

use fleetwright_lab::git::Repo;
use fleetwright_lab::{Api, Cluster, Kind, Kubeconfig, Mark};
use serde_json::Value;
use tempfile::TempDir;

pub use agent::Agent;
pub use hub::{Hub, OPERATOR, VIEWER};
pub use manifests::{any_crd, argo_secret, class, pool, reference_manifests, secret, with};
pub use provider::{CLIENT_SECRET, Provider};
pub use receiver::{Receiver, serve};
pub use rig::Rig;
pub use run::{Run, fleetwright, named};

pub type Result<T = ()> = anyhow::Result<T>;

/// A fleet `acme` whose one policy is the folder `policies`.
pub struct Project {
    pub repo: Repo,
    /// Outside the repository: the kubeconfig, and the hub's data.
    pub home: TempDir,
    clusters: Vec<String>,
}

impl Project {
    /// Commits the class `general` and the pool `web` for these clusters.
    pub fn new(clusters: &[(&str, &Cluster)]) -> Self {
        let names: Vec<_> = clusters.iter().map(|(name, _)| *name).collect();
        Self::with_contexts(&names, &Kubeconfig::new(clusters))
    }

    pub fn with_contexts(clusters: &[&str], kubeconfig: &Kubeconfig) -> Self {
        let project = Self {
            repo: Repo::new(),
            home: TempDir::new().unwrap(),
            clusters: clusters
                .iter()
                .map(|name| format!("{{name: {name}}}"))
                .collect(),
        };
        kubeconfig.write(project.kubeconfig()).unwrap();
        project
            .repo
            .write("policies/README.md", "Keeps the folder in Git.");
        project
            .configure("")
            .put(&class("general"))
            .put(&pool("web"))
            .push();
        project
    }

    /// One whose cluster `dev` has been synced.
    pub fn synced(cluster: &Cluster) -> Self {
        let project = Self::new(&[("dev", cluster)]);
        project.run(&["sync"]).exits(0);
        project
    }

    /// Writes `fleet.yaml` with these further lines, which may list the clusters themselves.
    pub fn configure(&self, settings: &str) -> &Self {
        let clusters = if settings.lines().any(|line| line.starts_with("clusters:")) {
            String::new()
        } else {
            format!("clusters: [{}]\n", self.clusters.join(", "))
        };
        // The lab's image has a fixed date, and so grows old.
        let checks = match settings.lines().any(|line| line.starts_with("checks:")) {
            true => "",
            false => "checks: {old-image: ignore}\n",
        };
        let header =
            "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\npolicies: [{path: policies}]";
        self.repo.write(
            "fleet.yaml",
            format!("{header}\n{clusters}{settings}\n{checks}"),
        );
        self
    }

    /// Writes an object to `policies/NAME.yaml`.
    pub fn put(&self, object: &Value) -> &Self {
        let name = object["metadata"]["name"].as_str().unwrap();
        self.repo
            .write(format!("policies/{name}.yaml"), format!("{object:#}\n"));
        self
    }

    pub fn remove(&self, name: &str) -> &Self {
        self.repo.remove(format!("policies/{name}.yaml"));
        self
    }

    /// Gives the commit's id.
    pub fn push(&self) -> String {
        self.repo.commit("Change the fleet")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.home.path().join("kubeconfig")
    }

    /// The program, pointed at the clusters and at nothing else.
    pub fn bare_command(&self) -> Command {
        let mut command = fleetwright(self.home.path());
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// The program, pointed at the pushed repository too.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.bare_command();
        command.args(args).args(["--repo", &self.repo.url()]);
        command
    }

    /// Runs a command for its JSON.
    pub fn run(&self, args: &[&str]) -> Run {
        Run::of(self.command(args).args(["-o", "json"]))
    }

    /// Runs a command for what a person reads.
    pub fn read(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }
}

/// What the program has written since `mark`, each as `verb resource/name`, refused or not.
/// Saving a rollout record has the verb `record`.
pub fn writes(cluster: &Cluster, mark: Mark) -> Vec<String> {
    let writes = cluster.writes_since(mark).unwrap().into_iter();
    writes
        .map(|write| {
            let verb = if write.is_record() {
                "record"
            } else {
                &write.verb
            };
            format!("{verb} {}/{}", write.resource, write.name)
        })
        .collect()
}

pub fn claims_of(cluster: &Api, pool: &str) -> Vec<Value> {
    let mut claims = cluster.list(Kind::NODE_CLAIM).unwrap();
    claims.retain(|claim| claim["metadata"]["labels"]["karpenter.sh/nodepool"] == pool);
    claims
}

pub const NO_WRITES: [&str; 0] = [];

/// The `name=value` that an answer sets.
#[track_caller]
pub fn cookie(answer: &fleetwright_lab::Response, name: &str) -> String {
    let lines = answer.headers.get_all("set-cookie").iter();
    let line = lines
        .flat_map(|line| line.to_str())
        .find(|line| line.starts_with(name));
    let line = line.unwrap_or_else(|| panic!("no cookie {name} in {answer:?}"));
    assert!(line.contains("HttpOnly; SameSite=Lax"), "{line}");
    line.split(';').next().unwrap().into()
}
