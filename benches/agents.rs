//! The rows on clusters that are reached through agents. Each agent is a process of the real program.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use fleetwright_lab::{Context, Kubeconfig, Process, Sandbox, Simulator, http};
use serde_json::{Value, json};

use crate::fleet::{Fleet, Form, name};
use crate::hub::Hub;
use crate::real::{self, Stopwatch};
use crate::{fleetwright, process, row, succeed, under};

const SIMULATED: usize = 1000;
const IDLE: Duration = Duration::from_secs(30);
/// Long enough for every agent to reach its longest wait between attempts.
const OUTAGE: Duration = Duration::from_secs(20);

pub fn run() -> Result<()> {
    on_real_servers()?;
    let (simulator, fleet) = (
        Simulator::start(SIMULATED)?,
        Fleet::new(SIMULATED, Form::Expressions),
    );
    fleet.connect(|cluster| simulator.context(cluster))?;
    succeed(&mut fleet.command(&["sync", "--timeout", "2m"])?)?;
    let (sandbox, hub) = (Sandbox::new()?, hub_of_agents(&fleet)?);
    let _agents = start(&sandbox, &fleet, &hub, |cluster| simulator.context(cluster))?;
    let hub = hub.restart(&fleet, OUTAGE)?;
    until_connected(&hub)?;
    under(
        "hub restart to 1,000 agents connected",
        hub.started.elapsed(),
        Duration::from_secs(30),
    );
    Ok(())
}

fn on_real_servers() -> Result<()> {
    let (mut fleet, servers) = real::servers()?;
    let (stopwatch, hub) = (Stopwatch::start(&servers)?, Hub::start(&fleet)?);
    let direct = stopwatch.push(&mut fleet, &hub)?;
    drop(hub);
    let (sandbox, hub) = (Sandbox::new()?, hub_of_agents(&fleet)?);
    let agents = start(&sandbox, &fleet, &hub, |cluster| servers[cluster].context())?;
    let through = stopwatch.push(&mut fleet, &hub)?;
    let ratio = through.div_duration_f64(direct);
    let measured = format!("{through:.0?}; direct {direct:.0?}: {ratio:.2} times");
    row(
        "push through agents, 20 real servers",
        measured,
        "within 1.3 times",
        ratio <= 1.3,
    );
    sleep(IDLE);
    let most = |size: fn(u32) -> Result<f64>| {
        agents
            .iter()
            .try_fold(0.0, |most, it| size(it.id()).map(|size| size.max(most)))
    };
    let (largest, anonymous) = (most(process::resident_mib)?, most(process::anonymous_mib)?);
    row(
        "agent memory at rest, the largest of 20",
        format!("{largest:.1} MiB, {anonymous:.1} of it anonymous"),
        "under 25 MiB",
        largest < 25.0,
    );
    Ok(())
}

fn hub_of_agents(fleet: &Fleet) -> Result<Hub> {
    let mut file: Value =
        serde_json::from_slice(&fs::read(fleet.repo.workdir().join("fleet.yaml"))?)?;
    for cluster in file["clusters"].as_array_mut().into_iter().flatten() {
        cluster["via"] = "agent".into();
    }
    fleet.repo.write("fleet.yaml", format!("{file:#}"));
    fleet.repo.commit("Reach every cluster through an agent");
    Kubeconfig::default().write(fleet.kubeconfig())?;
    let hub = Hub::start(fleet)?;
    hub.until("/api/v1/agents", |it| it["agents"].is_array())?;
    Ok(hub)
}

fn start(
    sandbox: &Sandbox,
    fleet: &Fleet,
    hub: &Hub,
    context: impl Fn(usize) -> Context,
) -> Result<Vec<Process>> {
    let agent = |cluster| {
        let (name, url) = (name(cluster), format!("{}/api/v1/agents", hub.url));
        let add = json!({"action": "add", "cluster": name, "by": "bench"}).to_string();
        let answer = http("POST", &url, &[("Content-Type", "application/json")], &add)?.json()?;
        let [token, kubeconfig] =
            ["token", "yaml"].map(|it| sandbox.path().join(&name).with_extension(it));
        fs::write(&token, answer["token"].as_str().unwrap_or_default())?;
        Kubeconfig::default()
            .with(&name, context(cluster))
            .write(&kubeconfig)?;
        let mut command = fleetwright()?;
        command.args(["agent", "--hub", &hub.url, "--cluster", &name]);
        sandbox.spawn(
            &name,
            command
                .arg("--token-file")
                .arg(token)
                .arg("--kubeconfig")
                .arg(kubeconfig),
        )
    };
    let agents = (0..fleet.clusters).map(agent).collect::<Result<_>>()?;
    until_connected(hub)?;
    hub.until("/api/v1/fleet", |fleet| {
        let clusters = fleet["clusters"].as_array();
        clusters.is_some_and(|all| all.iter().all(|it| it["state"] == "in-sync"))
    })?;
    Ok(agents)
}

fn until_connected(hub: &Hub) -> Result<()> {
    hub.until("/api/v1/agents", |list| {
        let agents = list["agents"].as_array();
        agents.is_some_and(|all| all.iter().all(|it| it["connected"] == true))
    })
}
