//! A stand-in for Karpenter, for tests that must be fast and for large fleets.
//!
//! It reads the cluster, lets the pure [`decide`](decide::decide) choose some writes, makes them,
//! and repeats until there are none. Then it sleeps until a watch or the test wakes it.

mod claim;
mod class;
mod cloud;
mod decide;
mod hash;
mod image;
mod machine;
mod pool;
mod populate;
mod requirement;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::task::JoinSet;

pub(crate) use self::decide::World;
use self::decide::{Memory, Write, decide};
pub use self::machine::price_metrics;
pub(crate) use self::populate::populate;
use crate::{Api, Kind, Response, lock, net, wait::DEADLINE};

/// The least time that each stage of a node's life lasts, so that a watcher can see it.
const PACE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_millis(500);

const WATCHED: [Kind; 4] = [
    Kind::NODE_POOL,
    Kind::NODE_CLAIM,
    Kind::NODE,
    Kind::EC2_NODE_CLASS,
];

/// The running stand-in. It stops when dropped.
#[must_use = "the stand-in stops when this is dropped"]
pub struct StandIn(pub(crate) Arc<Control>);

impl StandIn {
    pub(crate) fn start(api: Api) -> Result<Self> {
        let (orders, inbox) = mpsc::channel();
        let mut watches = JoinSet::new();
        for kind in WATCHED {
            watches.spawn_on(
                watch(api.clone(), kind, orders.clone()),
                net::runtime()?.handle(),
            );
        }
        let thread = thread::Builder::new()
            .name("stand-in".into())
            .spawn(move || {
                let _watches = watches;
                run(&api, &inbox);
            })?;
        Ok(Self(Arc::new(Control {
            orders,
            thread: Mutex::new(Some(thread)),
        })))
    }

    /// Sets how many nodes' worth of pods want a dynamic pool, which need not exist yet.
    pub fn demand(&self, pool: &str, nodes: usize) {
        self.0.send(Order::Demand(pool.to_owned(), nodes));
    }

    /// Starts no more replacements. Claims are still marked `Drifted`.
    pub fn pause_replacing(&self) {
        self.0.send(Order::Paused(true));
    }

    /// Ends the pause.
    pub fn resume_replacing(&self) {
        self.0.send(Order::Paused(false));
    }

    /// From now on, new machines differ in size and zone, as far as their pools allow.
    pub fn vary_machines(&self) {
        self.0.send(Order::Vary);
    }

    /// The cloud has no more of an instance type. A static pool then churns, and never settles.
    pub fn sell_out(&self, instance_type: &str) {
        self.0.send(Order::SellOut(instance_type.into()));
    }

    /// From now on, a machine whose class has this text in its `userData` launches and never joins.
    pub fn fail_at_boot(&self, text: &str) {
        self.0.send(Order::FatalUserData(text.into()));
    }

    /// Waits until the stand-in has seen all that came before this call, and has nothing left to do.
    pub fn settle(&self) -> Result<()> {
        let (done, settled) = mpsc::channel();
        self.0.send(Order::Settle(done));
        settled
            .recv_timeout(DEADLINE)
            .context("the Karpenter stand-in did not come to rest")
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.0.stop();
    }
}

pub(crate) struct Control {
    orders: Sender<Order>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Control {
    /// Returns once the last write has been answered.
    pub fn stop(&self) {
        self.send(Order::Stop);
        if let Some(thread) = lock(&self.thread).take() {
            let _ = thread.join();
        }
    }

    fn send(&self, order: Order) {
        // A stopped stand-in takes no orders, which `settle` reports.
        let _ = self.orders.send(order);
    }
}

enum Order {
    Look,
    Demand(String, usize),
    Paused(bool),
    Vary,
    SellOut(String),
    FatalUserData(String),
    Settle(Sender<()>),
    Stop,
}

fn run(api: &Api, inbox: &Receiver<Order>) {
    let mut memory = Memory::new(fastrand::u64(..));
    let mut waiting = Vec::new();
    let mut last_error = String::new();
    let mut idle = false;
    loop {
        let first = if idle { inbox.recv().ok() } else { None };
        let mut orders: Vec<_> = first.into_iter().chain(inbox.try_iter()).collect();
        // A test's edits and orders count in the sequence in which it gave them. So a read during
        // which an order came is thrown away: there is no telling which came first.
        let world = loop {
            for order in orders {
                match order {
                    Order::Look => {}
                    Order::Demand(pool, nodes) => drop(memory.demand.insert(pool, nodes)),
                    Order::Vary => memory.cloud.varies = true,
                    Order::Paused(paused) => memory.paused = paused,
                    Order::SellOut(name) => drop(memory.cloud.sold_out.insert(name)),
                    Order::FatalUserData(text) => memory.cloud.fatal_user_data = Some(text),
                    Order::Settle(done) => waiting.push(done),
                    Order::Stop => return,
                }
            }
            let world = read(api);
            orders = inbox.try_iter().collect();
            if orders.iter().all(|order| matches!(order, Order::Look)) {
                idle = orders.is_empty();
                break world;
            }
        };
        let written = world.and_then(|world| act(api, &world, &mut memory));
        idle &= matches!(written, Ok(0));
        match written {
            Ok(0) => waiting
                .drain(..)
                .for_each(|done| done.send(()).unwrap_or(())),
            Ok(_) => thread::sleep(PACE),
            Err(error) => {
                let error = format!("{error:#}");
                if error != last_error {
                    eprintln!("the Karpenter stand-in will try again: {error}");
                }
                last_error = error;
                thread::sleep(RETRY);
            }
        }
    }
}

fn read(api: &Api) -> Result<World> {
    let list = |kind: Kind| -> Result<Vec<Value>> {
        match api.request("GET", &kind.path(), None)? {
            Response { status: 404, .. } => Ok(Vec::new()),
            response if response.is_success() => {
                Ok(serde_json::from_value(response.json()?["items"].take())?)
            }
            response => Err(anyhow!("listing {}: {response:?}", kind.name)),
        }
    };
    Ok(World {
        pools: list(Kind::NODE_POOL)?,
        classes: list(Kind::EC2_NODE_CLASS)?,
        claims: list(Kind::NODE_CLAIM)?,
        nodes: list(Kind::NODE)?,
        now: format!("{:.0}", jiff::Timestamp::now()),
    })
}

/// Makes one round of writes, and counts them.
fn act(api: &Api, world: &World, memory: &mut Memory) -> Result<usize> {
    let writes = decide(world, memory);
    for write in &writes {
        let (method, path, body) = match write {
            Write::Create(object) => ("POST", Kind::of(object)?.path(), Some(object)),
            Write::Patch(path, patch) => ("PATCH", path.clone(), Some(patch)),
            Write::Delete(path) => ("DELETE", path.clone(), None),
        };
        match api.request(method, &format!("{path}?fieldManager=karpenter"), body)? {
            response if response.is_success() => {}
            // The cluster has moved on since the read, so the remaining writes may be wrong too.
            Response {
                status: 404 | 409, ..
            } => break,
            response => return Err(anyhow!("{method} {path}: {response:?}")),
        }
    }
    Ok(writes.len())
}

/// Sends a cue whenever an object of `kind` changes. The kind may come and go with its CRD.
async fn watch(api: Api, kind: Kind<'static>, orders: Sender<Order>) {
    let path = format!("{}?watch=1&resourceVersion=0", kind.path());
    let follow = || async {
        let request = api.prepare("GET", &path, ("accept", "application/json"), "")?;
        let mut response = api.client.request(request).await?;
        if response.status().is_success() {
            // The first cue covers whatever was deleted while no watch was open.
            while orders.send(Order::Look).is_ok() && matches!(response.frame().await, Some(Ok(_)))
            {
            }
        }
        anyhow::Ok(())
    };
    loop {
        let _ = follow().await;
        tokio::time::sleep(RETRY).await;
    }
}
