//! The simulator's ports, and the orders that its owner can give.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use jiff::Timestamp;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::routes::{self, Reply};
use super::schema::Catalogue;
use super::store::{Store, Stored};
use super::{Addresses, now};
use crate::Json;
use crate::pki::Pki;
use crate::stand_in::{World, populate};
use crate::{lock, net};

const LEASE_RENEWAL: Duration = Duration::from_secs(2);
/// A kubelet reports once in this many renewals.
const RENEWALS_A_REPORT: usize = 150;

/// A port and a connection for each of 10,000 clusters would pass a usual limit on open files. Further
/// clusters share the ports, each under a path of its own, as behind Rancher.
const MOST_PORTS: usize = 5000;

/// The product's requests.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Each page counts.
    pub lists: usize,
    /// Lists of all pods. Lists of pending pods do not count.
    pub pod_lists: usize,
    /// Those that were stored.
    pub writes: usize,
    /// When the newest of them was.
    pub last_write: Timestamp,
}

pub struct Fleet {
    pub catalogue: Catalogue,
    pub secret: String,
    pub counts: Mutex<Counts>,
    pub stores: Vec<Mutex<Store>>,
    links: Vec<watch::Sender<bool>>,
    tls: TlsAcceptor,
}

pub fn listen(clusters: usize) -> Result<Addresses> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum })?;
    let (pki, catalogue) = (Pki::generate()?, Catalogue::load()?);
    let fleet = Arc::new(Fleet {
        secret: format!("{:x}", fastrand::u128(..)),
        counts: Mutex::default(),
        stores: (0..clusters)
            .map(|_| Store::new(&catalogue).into())
            .collect(),
        links: (0..=clusters).map(|_| watch::Sender::new(true)).collect(),
        tls: pki.acceptor()?,
        catalogue,
    });
    let ports = (0..clusters.min(MOST_PORTS)).map(|port| open(&fleet, port));
    let mut addresses = ports.collect::<Result<Vec<_>>>()?;
    for cluster in MOST_PORTS..clusters {
        addresses.push(format!(
            "{}/clusters/{cluster}",
            addresses[cluster % MOST_PORTS]
        ));
    }
    Ok(Addresses {
        clusters: addresses,
        control: open(&fleet, clusters)?,
        secret: fleet.secret.clone(),
        ca: pki.ca,
    })
}

/// The port after the last cluster's takes orders.
fn open(fleet: &Arc<Fleet>, port: usize) -> Result<String> {
    let (mut listener, address) = net::listen()?;
    let fleet = Arc::clone(fleet);
    net::runtime()?.spawn(async move {
        loop {
            // Unlike the listener's own method, this tries again, as at the limit on open files.
            let (socket, _) = axum::serve::Listener::accept(&mut listener).await;
            let (fleet, mut link) = (Arc::clone(&fleet), fleet.links[port].subscribe());
            let converse = async move {
                socket.set_nodelay(true).ok()?;
                let stream = TokioIo::new(fleet.tls.accept(socket).await.ok()?);
                let service = service_fn(|request| answer(Arc::clone(&fleet), port, request));
                let server = auto::Builder::new(TokioExecutor::new());
                server.serve_connection(stream, service).await.ok()
            };
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = link.wait_for(|is_up| !is_up) => {}
                    _ = converse => {}
                }
            });
        }
    });
    Ok(format!("https://{address}"))
}

async fn answer(
    fleet: Arc<Fleet>,
    port: usize,
    request: http::Request<Incoming>,
) -> Result<Reply, Infallible> {
    let (mut head, body) = request.into_parts();
    let port = take_cluster(&mut head.uri).unwrap_or(port);
    let body = body.collect().await.unwrap_or_default().to_bytes();
    let reply = match port < fleet.stores.len() {
        true => routes::answer(&fleet, port, &head, &body),
        false => {
            let done = tokio::task::spawn_blocking(move || obey(&fleet, head.uri.path(), &body));
            let done = done.await.unwrap_or_else(|error| Err(error.into()));
            done.map(|done| routes::reply(200, done.to_string()))
                .map_err(|error| (500, format!("{error:#}")))
        }
    };
    Ok(reply
        .unwrap_or_else(|failure| routes::reply(failure.0, super::status(&failure).to_string())))
}

fn take_cluster(uri: &mut http::Uri) -> Option<usize> {
    let rest = uri.path_and_query()?.as_str().strip_prefix("/clusters/")?;
    let (cluster, rest) = rest.split_at(rest.find('/')?);
    let cluster = cluster.parse().ok()?;
    *uri = rest.parse().ok()?;
    Some(cluster)
}

fn obey(fleet: &Arc<Fleet>, order: &str, body: &Bytes) -> Result<Value> {
    match order {
        "/counts" => return Ok(json!(*lock(&fleet.counts))),
        "/heartbeats" => (0..fleet.stores.len()).for_each(|cluster| {
            tokio::spawn(beat(Arc::clone(fleet), cluster));
        }),
        "/link" => {
            let (clusters, is_up): (Range<usize>, bool) = serde_json::from_slice(body)?;
            for link in &fleet.links[clusters] {
                link.send_replace(is_up);
            }
        }
        "/populate" => {
            let (cluster, nodes): (usize, usize) = serde_json::from_slice(body)?;
            fill(&mut lock(&fleet.stores[cluster]), nodes)?;
        }
        "/pods" => {
            let (cluster, pod, copies): (usize, Value, usize) = serde_json::from_slice(body)?;
            add_pods(&mut lock(&fleet.stores[cluster]), &pod, copies);
        }
        "/remove-annotation" => {
            let (plural, name, key): (String, String, String) = serde_json::from_slice(body)?;
            for store in &fleet.stores {
                remove_annotation(&mut lock(store), &plural, &name, &key)?;
            }
        }
        _ => bail!("there is no order {order}"),
    }
    Ok(Value::Null)
}

fn remove_annotation(store: &mut Store, plural: &str, name: &str, key: &str) -> Result<()> {
    let mut object = store.get(plural, name).context("no such object")?.value();
    let annotations = object["metadata"]["annotations"].as_object_mut();
    (annotations.and_then(|all| all.remove(key))).context("no such annotation")?;
    store.put(plural, object);
    Ok(())
}

fn add_pods(store: &mut Store, pod: &Value, copies: usize) {
    let nodes = Vec::from_iter(store.all("nodes").map(|(name, _)| name.clone()));
    for number in 0..copies {
        let mut copy = pod.clone();
        copy["metadata"]["name"] = format!("{}-{number}", pod.name()).into();
        copy["spec"]["nodeName"] = fastrand::choice(&nodes).cloned().into();
        store.put("pods", copy);
    }
}

fn fill(store: &mut Store, nodes: usize) -> Result<()> {
    let all = |plural| {
        store
            .all(plural)
            .map(|(_, object)| object.value())
            .collect()
    };
    let mut world = World {
        pools: all("nodepools"),
        classes: all("ec2nodeclasses"),
        claims: Vec::new(),
        nodes: Vec::new(),
        now: format!("{:.0}", Timestamp::now() - Duration::from_hours(2)),
    };
    populate(&mut world, nodes)?;
    for (plural, objects) in [
        ("ec2nodeclasses", world.classes),
        ("nodepools", world.pools),
        ("nodes", world.nodes),
        ("nodeclaims", world.claims),
    ] {
        objects
            .into_iter()
            .for_each(|object| drop(store.put(plural, object)));
    }
    Ok(())
}

async fn beat(fleet: Arc<Fleet>, cluster: usize) {
    tokio::time::sleep(LEASE_RENEWAL.mul_f64(fastrand::f64())).await;
    let mut renewals = tokio::time::interval(LEASE_RENEWAL);
    for round in (0..RENEWALS_A_REPORT).cycle().skip(cluster) {
        renewals.tick().await;
        let mut store = lock(&fleet.stores[cluster]);
        let metadata = json!({"name": "karpenter-leader-election", "namespace": "kube-system"});
        let spec =
            json!({"holderIdentity": "karpenter", "renewTime": format!("{:.6}", Timestamp::now())});
        store.put("leases", json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}));
        let due = store.all("nodes").skip(round).step_by(RENEWALS_A_REPORT);
        for mut node in Vec::from_iter(due.map(|(_, node)| Stored::value(node))) {
            node["status"]["conditions"][0]["lastHeartbeatTime"] = now().into();
            store.put("nodes", node);
        }
    }
}
