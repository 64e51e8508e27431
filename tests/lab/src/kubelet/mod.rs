//! Plays the kubelet of every machine in an account. No container runs.

mod node;
mod pod;

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::aws::Instance;
use crate::{Api, Cloud, Json, Kind};

/// A machine whose `userData` has this line launches, and never joins.
pub const USER_DATA_NEVER_JOINS: &str = "exit 1";
/// A machine whose `userData` has this line joins, and every pod on it crashes.
pub const USER_DATA_CRASHES_PODS: &str = "iptables --policy FORWARD DROP";
/// A container of this image crashes on any machine.
pub const CRASHING_IMAGE: &str = "registry.invalid/app:crashes";

const SYNC_INTERVAL: Duration = Duration::from_millis(500);
const BOOT_TIME: SignedDuration = SignedDuration::from_secs(2);
const LEASE_RENEWAL: SignedDuration = SignedDuration::from_secs(10);

/// They stop when this is dropped.
pub struct Kubelets {
    _running: Sender<()>,
}

impl Kubelets {
    pub fn start(api: &Api, cloud: &Cloud) -> Result<Self> {
        let (running, stopped) = mpsc::channel();
        let mut state = State {
            api: api.as_manager("kubelet"),
            cloud: cloud.clone(),
            joined: BTreeMap::new(),
        };
        thread::Builder::new()
            .name("kubelets".into())
            .spawn(move || {
                while stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    // Like real ones, they outlast a server that is away.
                    if let Err(error) = state.sync(Timestamp::now())
                        && stopped.try_recv() == Err(mpsc::TryRecvError::Empty)
                    {
                        eprintln!("the kubelets will try again: {error:#}");
                    }
                }
            })?;
        Ok(Self { _running: running })
    }
}

struct State {
    api: Api,
    cloud: Cloud,
    /// The nodes that have registered, and when each last renewed its Lease. A kubelet registers
    /// once: it does not bring back a Node that was deleted.
    joined: BTreeMap<String, Timestamp>,
}

impl State {
    fn sync(&mut self, now: Timestamp) -> Result<()> {
        let mut machines = self.cloud.instances();
        machines.retain(|machine| is_running(machine, now));
        let (nodes, pods) = (self.api.list(Kind::NODE)?, self.api.list(Kind::POD)?);
        for machine in &machines {
            let name = &machine.host_name;
            let Some(renewed) = self.joined.get_mut(name) else {
                self.api.create(&node::registration(machine, now))?;
                self.joined.insert(name.clone(), Timestamp::MIN);
                continue;
            };
            let Some(node) = nodes.iter().find(|node| node.name() == name) else {
                continue;
            };
            if *renewed < now - LEASE_RENEWAL {
                self.api.apply(&node::lease(node, now))?;
                *renewed = now;
            }
            if !node.is("Ready") {
                let path = format!("{}/status", Kind::NODE.path_of(name));
                self.api.strategic_patch(&path, &node::ready(now))?;
            }
            for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"] == *name) {
                let kind = Kind::POD.within(pod["metadata"]["namespace"].text());
                let path = kind.path_of(pod.name());
                if pod.is_deleting() {
                    // A StatefulSet's next pod has the same name.
                    let only_this = json!({"uid": pod["metadata"]["uid"]});
                    let at_once = json!({"gracePeriodSeconds": 0, "preconditions": only_this});
                    self.api.unless_gone("DELETE", &path, &at_once)?;
                } else if let Some(status) = pod::next_status(pod, machine, now) {
                    let patch = json!({"status": status});
                    self.api
                        .strategic_patch(&format!("{path}/status"), &patch)?;
                }
            }
        }
        Ok(())
    }
}

fn is_running(machine: &Instance, now: Timestamp) -> bool {
    let boots = !has_line(machine, USER_DATA_NEVER_JOINS);
    boots && !machine.is_dead && machine.launched + BOOT_TIME <= now
}

fn has_line(machine: &Instance, line: &str) -> bool {
    machine.template.user_data.lines().any(|each| each == line)
}

/// As Kubernetes writes a time.
fn to_the_second(time: Timestamp) -> String {
    format!("{time:.0}")
}
