//! Light API servers, for when real ones are too heavy: a thousand fit in one process.
//!
//! Each of the first 5,000 has a port of its own, with TLS and HTTP/2. `contract.rs` holds it to the real server in
//! all that Fleetwright uses. It checks no value against a schema, and has no RBAC.

#[cfg(test)]
mod contract;
mod control;
mod routes;
mod schema;
mod selector;
mod store;
mod watch;
mod write;

use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Api, Context, Process, Sandbox, StandIn, User, net};
pub use control::Counts;

/// Where the servers are, as the simulator's process tells its parent.
#[derive(Serialize, Deserialize)]
struct Addresses {
    ca: String,
    secret: String,
    control: String,
    clusters: Vec<String>,
}

/// Running servers. They stop when this is dropped, or else with this process.
pub struct Simulator {
    addresses: Addresses,
    client: net::Client,
    _process: Option<(Process, Sandbox)>,
}

impl Simulator {
    /// Starts the program `simulator` that lies beside this one.
    pub fn start(clusters: usize) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("simulator"));
        let sandbox = Sandbox::new()?;
        let mut process = sandbox.spawn("simulator", command.arg(clusters.to_string()))?;
        let log = process.log().to_owned();
        let read = || serde_json::from_slice::<Addresses>(&std::fs::read(&log).ok()?).ok();
        process.wait_until("the simulator to listen", || read().is_some())?;
        Self::at(read().context("no addresses")?, Some((process, sandbox)))
    }

    /// Serves from this process, which spoils any measurement of it.
    pub fn embedded(clusters: usize) -> Result<Self> {
        Self::at(control::listen(clusters)?, None)
    }

    /// The whole of the program `simulator`.
    pub fn serve(clusters: usize) -> Result<()> {
        println!("{}", json!(control::listen(clusters)?));
        loop {
            std::thread::park();
        }
    }

    fn at(addresses: Addresses, process: Option<(Process, Sandbox)>) -> Result<Self> {
        Ok(Self {
            client: net::client(Some(&addresses.ca))?,
            addresses,
            _process: process,
        })
    }

    /// The admin's access to one cluster.
    pub fn api(&self, cluster: usize) -> Api {
        self.admin(&self.addresses.clusters[cluster])
    }

    /// A kubeconfig context for [`User::Product`].
    pub fn context(&self, cluster: usize) -> Context {
        let Addresses {
            ca,
            secret,
            clusters,
            ..
        } = &self.addresses;
        Context::new(&clusters[cluster], ca, &User::Product.token(secret))
    }

    /// Starts the Karpenter stand-in on one cluster.
    pub fn start_stand_in(&self, cluster: usize) -> Result<StandIn> {
        StandIn::start(self.api(cluster))
    }

    /// Makes one cluster look as if Karpenter had long been at work, with this many nodes in all.
    pub fn populate(&self, cluster: usize, nodes: usize) -> Result<()> {
        self.order("populate", &json!([cluster, nodes])).map(drop)
    }

    /// Adds that many numbered copies of a pod, spread over the cluster's nodes.
    pub fn add_pods(&self, cluster: usize, pod: &Value, copies: usize) -> Result<()> {
        self.order("pods", &json!([cluster, pod, copies])).map(drop)
    }

    /// Removes an annotation from the named object in every cluster. Patching would open a
    /// connection to each, which together with a hub's could exceed the limit on open files.
    pub fn remove_annotation(&self, plural: &str, name: &str, key: &str) -> Result<()> {
        self.order("remove-annotation", &json!([plural, name, key]))
            .map(drop)
    }

    /// From now on, as in real clusters, each Karpenter renews its Lease every two seconds, and
    /// each kubelet its Node's status every five minutes.
    pub fn start_heartbeats(&self) -> Result<()> {
        self.order("heartbeats", &Value::Null).map(drop)
    }

    /// Whether these clusters take connections. Going down ends the ones that they have.
    pub fn set_up(&self, clusters: std::ops::Range<usize>, is_up: bool) -> Result<()> {
        self.order("link", &json!([clusters, is_up])).map(drop)
    }

    /// What the product has asked of all the clusters together.
    pub fn counts(&self) -> Result<Counts> {
        Ok(serde_json::from_value(self.order("counts", &Value::Null)?)?)
    }

    fn order(&self, name: &str, body: &Value) -> Result<Value> {
        let control = self.admin(&self.addresses.control);
        let answer = control.request("POST", &format!("/{name}"), Some(body))?;
        ensure!(answer.is_success(), "the simulator answered {answer:?}");
        answer.json()
    }

    fn admin(&self, url: &str) -> Api {
        Api::new(
            self.client.clone(),
            url,
            &User::Admin.token(&self.addresses.secret),
        )
    }
}

/// A refusal, as a status code and a message.
type Failure = (u16, String);

fn status((code, message): &Failure) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message})
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
