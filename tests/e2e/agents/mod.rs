//! Clusters that are reached through an agent, on real API servers.

mod chart;
mod link;
mod trust;

use std::process::Command;

use fleetwright_lab::{self as lab, Kubeconfig};
use serde_json::json;

use crate::support::fleet::*;
use crate::support::*;

/// A fleet whose one cluster, `dev`, has `via: agent`. There is no kubeconfig at all.
fn private() -> Project {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    std::fs::remove_file(project.kubeconfig()).unwrap();
    project
        .configure("clusters: [{name: dev, via: agent}]")
        .push();
    project
}

fn head(project: &Project) -> String {
    project.repo.git(&["rev-parse", "HEAD"]).trim().into()
}

fn hub_at(project: &Project, url: &str) -> Command {
    project.command(&["hub", "--listen", url.trim_start_matches("http://")])
}

#[test]
fn a_hub_with_no_kubeconfig_rolls_two_waves_across_a_killed_agent_and_a_killed_hub() -> Result {
    let fleet = Fleet::<2>::start("")?;
    let (project, [dev, prod]) = (&fleet.project, &fleet.clusters);
    std::fs::remove_file(project.kubeconfig())?;
    let first = project
        .configure(
            "clusters: [{name: dev, via: agent}, {name: prod, via: agent}]\n\
             rollout: {waves: [{name: canary, clusters: fleetwright.dev/cluster=dev}, {name: prod, approval: required}]}",
        )
        .push();
    let hub = project.hub();
    let url = hub.url().to_owned();
    let tokens = ["dev", "prod"].map(|name| project.add_agent(&hub, name));
    let _dev = Agent::start(&url, "dev", &tokens[0], dev.context());
    let start_prod = || Agent::start(&url, "prod", &tokens[1], prod.context());
    let agent = start_prod();
    await_complete(&hub, &first);

    let (commit, mark) = (fleet.commit(json!({"tags": {"team": "web"}})), prod.mark()?);
    await_state(&hub, "prod", "awaiting-approval");
    drop(agent);
    let lost = hub.await_cluster("status", "prod", |it| {
        it["findings"][0]["cause"] == "unreachable:agent"
    });
    assert_eq!(lost["health"], "unknown");
    assert!(lost["error"].to_string().contains("last seen"), "{lost}");
    project
        .operate(&hub, &["agents", "list"])
        .exits(1)
        .says("not connected, last seen");
    let _prod = start_prod();
    await_state(&hub, "prod", "awaiting-approval");
    assert_eq!(
        fleet.class_field("tags"),
        [json!({"team": "web"}), json!(null)]
    );

    drop(hub);
    let hub = Hub::start(&mut hub_at(project, &url));
    await_state(&hub, "prod", "awaiting-approval");
    project.operate(&hub, &["approve", "prod"]).exits(0);
    await_complete(&hub, &commit);
    let mut sent = writes(prod, mark);
    sent.retain(|it| !it.starts_with("record"));
    assert_eq!(sent, ["patch ec2nodeclasses/general"]);

    let version = env!("CARGO_PKG_VERSION");
    let listed = project
        .operate(&hub, &["agents", "list", "-o", "json"])
        .exits(0)
        .json();
    assert_eq!(named(&listed["agents"], "prod")["version"], version);
    assert!(
        hub.get("/metrics")
            .body
            .contains("fleetwright_agent_connected{cluster=\"prod\"} 1")
    );
    assert!(
        hub.get("/clusters/prod")
            .body
            .contains(&format!("agent {version}, connected since"))
    );
    project
        .operate(&hub, &["doctor", "--hub", &url])
        .exits(0)
        .says(&format!("agent {version}"));
    Ok(())
}

#[test]
fn without_a_hub_such_a_cluster_is_unknown_and_a_hub_serves_both_kinds() -> Result {
    for command in [
        "status",
        "drift",
        "plan",
        "sync",
        "capacity",
        "doctor",
        "placement",
    ] {
        private()
            .read(&[command])
            .exits(2)
            .says("only a hub can reach it");
    }
    let [dev, prod] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("prod", &prod)]);
    project
        .configure("clusters: [{name: prod, via: agent, context: prod}]")
        .push();
    project
        .read(&["validate"])
        .says("has no context")
        .says("fleet.yaml:5");
    let commit = project
        .configure("clusters: [{name: dev}, {name: prod, via: agent}]")
        .push();
    let mark = prod.mark()?;
    assert_eq!(
        project.run(&["sync"]).exits(2).cluster("dev")["error"],
        json!(null)
    );
    assert_eq!(writes(&prod, mark), NO_WRITES);

    let hub = project.hub();
    let _agent = Agent::start(
        hub.url(),
        "prod",
        &project.add_agent(&hub, "prod"),
        prod.context(),
    );
    for name in ["dev", "prod"] {
        hub.await_in_sync(name, &commit);
    }
    prod.as_manager("kubectl-edit").merge_patch(
        lab::Kind::NODE_POOL,
        "web",
        &json!({"spec": {"limits": {"cpu": 9000}}}),
    )?;
    hub.await_cluster("drift", "prod", |it| it["state"] == "drifted");
    Ok(())
}
