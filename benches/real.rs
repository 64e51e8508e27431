//! The rows on twenty real API servers.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use fleetwright_lab::{Cluster, CrdSet, Kind, Lab, User, in_parallel, tool};
use serde_json::{Value, json};

use crate::fleet::{Fleet, Form, POOL, name};
use crate::hub::Hub;
use crate::{faster, median, row, succeed, timed};

const CLUSTERS: usize = 20;
const FEW: usize = 8;
/// Between runs, so that none pays for the last one's aftermath.
const REST: Duration = Duration::from_secs(1);

/// With a fleet that they are in step with.
pub fn servers() -> Result<(Fleet, Vec<Cluster>)> {
    let lab = Lab::start()?;
    let mut servers = Vec::new();
    for _ in 0..CLUSTERS / 4 {
        servers.extend(in_parallel(0..4, |_| {
            Cluster::start_with(&lab, CrdSet::Aws)
        })?);
    }
    let fleet = Fleet::new(CLUSTERS, Form::Overlays);
    fleet.connect(|cluster| servers[cluster].context())?;
    succeed(&mut fleet.command(&["sync", "--timeout", "2m"])?)?;
    Ok((fleet, servers))
}

pub fn run() -> Result<()> {
    let (mut fleet, servers) = servers()?;
    let (few, all) = (sync(&mut fleet, FEW)?, sync(&mut fleet, CLUSTERS)?);
    hub_against_bare_client(&mut fleet, &servers)?;
    for (clusters, ours, target) in [(FEW, few, 5.0), (CLUSTERS, all, 8.0)] {
        let work = format!("sync of one pool, {clusters} real servers");
        faster(
            &work,
            ours,
            ("kubectl", kubectl(&mut fleet, clusters)?),
            target,
        );
    }
    Ok(())
}

fn sync(fleet: &mut Fleet, clusters: usize) -> Result<Duration> {
    let chosen = Vec::from_iter((0..clusters).map(name)).join(",");
    median(|| {
        let (commit, _) = fleet.prepare_change();
        fleet.publish(&commit);
        sleep(REST);
        timed(|| succeed(&mut fleet.command(&["sync", "--cluster", &chosen])?))
    })
}

/// Times a write to the last server's watch event.
pub struct Stopwatch(mpsc::Receiver<(usize, Instant, String)>);

impl Stopwatch {
    pub fn start(servers: &[Cluster]) -> Result<Self> {
        let (tell, events) = mpsc::channel();
        for (index, server) in servers.iter().enumerate() {
            let tell = tell.clone();
            let text = |piece: &[u8]| String::from_utf8_lossy(piece).into_owned();
            server.follow(Kind::NODE_POOL, move |piece| {
                tell.send((index, Instant::now(), text(piece))).is_ok()
            })?;
        }
        Ok(Self(events))
    }

    fn until_all_have(&self, value: &str, write: &dyn Fn() -> Result<()>) -> Result<Duration> {
        sleep(REST);
        let (start, mut waiting) = (Instant::now(), BTreeSet::from_iter(0..CLUSTERS));
        write()?;
        loop {
            let (server, time, text) = self.0.recv_timeout(Duration::from_mins(1))?;
            if text.contains(value) && waiting.remove(&server) && waiting.is_empty() {
                return Ok(time - start);
            }
        }
    }

    pub fn push(&self, fleet: &mut Fleet, hub: &Hub) -> Result<Duration> {
        hub.until("/api/v1/rollout", |rollout| rollout["state"] == "complete")?;
        median(|| {
            let (commit, value) = fleet.prepare_change();
            self.until_all_have(&value, &|| {
                fleet.publish(&commit);
                Ok(())
            })
        })
    }
}

fn hub_against_bare_client(fleet: &mut Fleet, servers: &[Cluster]) -> Result<()> {
    let (stopwatch, hub) = (Stopwatch::start(servers)?, Hub::start(fleet)?);
    let ours = stopwatch.push(fleet, &hub)?;
    let (memory, anonymous) = (hub.peak_mib()?, hub.anonymous_mib()?);
    drop(hub);

    let clients = Vec::from_iter(servers.iter().map(|server| server.as_user(User::Product)));
    in_parallel(&clients, |client| client.get(Kind::NODE_POOL, POOL))?;
    let bare = median(|| {
        let (_, value) = fleet.prepare_change();
        let patch = json!({"spec": {"disruption": {"consolidateAfter": serde_json::from_str::<Value>(&value)?}}});
        stopwatch.until_all_have(&value, &|| {
            in_parallel(&clients, |it| it.merge_patch(Kind::NODE_POOL, POOL, &patch)).map(drop)
        })
    })?;
    let ratio = ours.div_duration_f64(bare);
    let measured = format!("{ours:.0?}; bare client {bare:.0?}: {ratio:.2} times");
    row(
        "hub, push to last write, 20 real servers",
        measured,
        "within 1.2 times",
        ratio <= 1.2,
    );
    row(
        "hub memory at peak, 20 real servers",
        format!("{memory:.1} MiB; {anonymous:.1} anonymous at the end"),
        "under 45 MiB",
        memory < 45.0,
    );
    Ok(())
}

fn kubectl(fleet: &mut Fleet, clusters: usize) -> Result<Duration> {
    let kubectl = tool("kubectl")?;
    let mut apply = || {
        fleet.prepare_change();
        sleep(REST);
        let one = |cluster| {
            let mut command = Command::new(&kubectl);
            command
                .env("KUBECONFIG", fleet.kubeconfig())
                .env("KUBECACHEDIR", fleet.kubeconfig().with_extension("cache"));
            command.args([
                "--context",
                &name(cluster),
                "apply",
                "--server-side",
                "--force-conflicts",
                "-k",
            ]);
            succeed(command.arg(fleet.overlay(cluster)))
        };
        timed(|| in_parallel(0..clusters, one).map(drop))
    };
    // Once to fill its cache, and to take the fields over.
    apply()?;
    median(apply)
}
