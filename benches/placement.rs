//! The rows on placing a very large cluster's pods.

use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fleetwright_lab::{Simulator, reference};
use serde_json::{Value, json};

use crate::fleet::{Fleet, Form};
use crate::{process, row, succeed, under};

const POOLS: usize = 50;
const WORKLOADS: usize = 2000;
const PODS_EACH: usize = 75;

pub fn run() -> Result<()> {
    let (simulator, fleet) = (Simulator::start(1)?, Fleet::new(1, Form::Expressions));
    fleet.connect(|cluster| simulator.context(cluster))?;
    let has_catalog = describe_pools(&fleet)?;
    succeed(&mut fleet.command(&["sync"])?)?;
    simulator.populate(0, 2000)?;
    (0..WORKLOADS).try_for_each(|number| simulator.add_pods(0, &pod(number), PODS_EACH))?;

    let mut command = fleet.command(&["placement", "--timeout", "2m"])?;
    command.env(
        "FLEETWRIGHT_LOG",
        "fleetwright::engine::reports::placement=debug",
    );
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    // Its table is longer than a pipe holds, so it is still there when the first byte comes.
    child
        .stdout
        .as_mut()
        .context("no stdout")?
        .read_exact(&mut [0])?;
    let (cpu, peak) = (
        process::cpu_time(child.id())?,
        process::peak_mib(child.id())?,
    );
    let output = child.wait_with_output()?;
    let [table, log] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(table.ends_with("2,000 placed.\n"), "{log}\n{table}");
    let (_, millis) = log
        .split_once("millis=")
        .with_context(|| format!("no time in {log}"))?;
    let millis = millis
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .parse()?;

    let types = if has_catalog {
        "a catalogue"
    } else {
        "no catalogue"
    };
    under(
        &format!("placing 150,000 pods in 50 pools, with {types}"),
        Duration::from_millis(millis),
        Duration::from_secs(1),
    );
    let measured = format!("{peak:.0} MiB; {cpu:.2?} of CPU");
    row(
        "the whole command, with reading them",
        measured,
        "under 100 MiB",
        peak < 100.0,
    );
    Ok(())
}

/// Adds to the fleet's eight team pools. One in ten takes any pod. Says whether there is a catalogue.
fn describe_pools(fleet: &Fleet) -> Result<bool> {
    let pool = |number: usize| {
        let team = format!("t{number}");
        let taints = Vec::from_iter(
            (!number.is_multiple_of(10))
                .then(|| json!({"key": "team", "value": team, "effect": "NoSchedule"})),
        );
        let pool = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": team},
            "spec": {"template": {"metadata": {"labels": {"team": team}}, "spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "class-a"},
                "requirements": [{"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["c", "m", "r"]}],
                "taints": taints,
            }}},
        });
        format!("---\n{pool}\n")
    };
    fleet
        .repo
        .write("base/more.yaml", String::from_iter((8..POOLS).map(pool)));
    let catalog = std::fs::read_to_string(reference().join("aws-instance-types.tsv"));
    if let Ok(catalog) = &catalog {
        let mut file: Value =
            serde_json::from_slice(&std::fs::read(fleet.repo.workdir().join("fleet.yaml"))?)?;
        file["catalog"] = "types.tsv".into();
        fleet.repo.write("fleet.yaml", file.to_string());
        fleet.repo.write("types.tsv", catalog);
    }
    fleet.repo.commit("Add pools");
    Ok(catalog.is_ok())
}

/// No two workloads ask for the same. Every second one selects a team's pool.
fn pod(number: usize) -> Value {
    let (name, team) = (
        format!("app-{number}"),
        format!("t{}", 8 + number % (POOLS - 8)),
    );
    let selector = match number % 2 {
        0 => json!({"kubernetes.io/arch": "amd64"}),
        _ => json!({"team": team}),
    };
    let environment =
        Vec::from_iter((0..10).map(|it| json!({"name": format!("SETTING_{it}"), "value": name})));
    let time = "2026-01-01T00:00:00Z";
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": time});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": format!("{name}-5d8f7c6b9"), "namespace": format!("space-{}", number % 100), "creationTimestamp": time,
            "labels": {"app": name, "pod-template-hash": "5d8f7c6b9"},
            "ownerReferences": [{"kind": "ReplicaSet", "name": format!("{name}-5d8f7c6b9"), "controller": true}],
        },
        "spec": {
            "nodeSelector": selector,
            "tolerations": [{"key": "team", "value": team}, {"key": "node.kubernetes.io/not-ready", "operator": "Exists"}],
            "containers": [{
                "name": "app", "image": format!("registry.invalid/{name}:1"), "env": environment,
                "resources": {"requests": {"cpu": format!("{}m", 100 + number), "memory": "512Mi"}},
            }],
        },
        "status": {
            "phase": "Running", "startTime": time,
            "conditions": (["PodScheduled", "Initialized", "ContainersReady", "Ready"].map(condition)),
            "containerStatuses": [{"name": "app", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": time}}}],
        },
    })
}
