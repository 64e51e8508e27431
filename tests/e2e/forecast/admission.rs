//! Forecasts under mutating admission, and the server's warnings.

use fleetwright_lab::{self as lab, Kind};
use serde_json::{Value, json};

use super::webhook::Admission;
use crate::support::fleet::{Fleet, await_complete, await_state};
use crate::support::*;

fn team_label() -> Value {
    json!({"spec": {"template": {"metadata": {"labels": {"team": "shop"}}}}})
}

fn weighted(weight: u32) -> Value {
    with(pool("web"), json!({"spec": {"weight": weight}}))
}

#[test]
fn a_label_that_a_webhook_adds_counts_against_the_limit_and_is_written_once() -> Result {
    let dev = lab::cluster()?;
    let (project, stand_in) = (Project::synced(&dev), dev.start_stand_in()?);
    stand_in.demand("web", 3);
    stand_in.settle()?;
    let _webhook = Admission::mutating(&dev, team_label())?;
    project.put(&weighted(5)).push();

    let mark = dev.mark()?;
    project
        .read(&["plan"])
        .exits(1)
        .says("this replaces 3 nodes")
        .says("spec.template.metadata.labels.team: (absent) → shop (replaces all nodes)")
        .says("a mutating webhook or policy sets spec.template.metadata.labels.team");
    for command in ["plan", "sync"] {
        let refused = project.run(&[command, "--max-replaced", "0"]);
        refused.exits(2).says("up to 3 nodes");
    }
    assert_eq!(writes(&dev, mark), NO_WRITES);

    let sync = project.read(&["sync"]);
    sync.exits(0).says("this replaces 3 nodes");
    let mark = dev.mark()?;
    for command in ["sync", "plan", "drift"] {
        project.run(&[command]).exits(0);
    }
    assert_eq!(writes(&dev, mark), NO_WRITES);

    stand_in.settle()?;
    project.put(&weighted(6)).push();
    let sync = project.read(&["sync", "--max-replaced", "0"]);
    sync.exits(0).says("No node is replaced");
    Ok(())
}

#[test]
fn a_value_that_a_webhook_overrides_is_an_error_that_is_not_written_again() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let _webhook = Admission::mutating(&dev, json!({"spec": {"limits": {"cpu": 8}}}))?;
    project.put(&weighted(5)).push();
    let mark = dev.mark()?;
    for command in ["plan", "sync", "sync", "plan"] {
        let run = project.run(&[command]);
        run.exits(2).says("overrides spec.limits.cpu");
    }
    assert_eq!(writes(&dev, mark), ["patch nodepools/web"]);
    assert_eq!(dev.get(Kind::NODE_POOL, "web")?["spec"]["weight"], 5);

    project.configure("drift: {ignore: [{path: spec.limits}]}");
    project.push();
    project.run(&["sync"]).exits(0);
    Ok(())
}

#[test]
fn sync_in_waves_reports_the_nodes_of_a_write_that_a_webhook_partly_overrides() -> Result {
    let fleet = Fleet::<2>::start("rollout: {waves: [{name: canary, clusters: env=dev}]}")?;
    let (dev, project) = (&fleet.clusters[0], &fleet.project);
    let _webhook = Admission::mutating(dev, json!({"spec": {"limits": {"cpu": 8}}}))?;
    let nodes = claims_of(dev, "web").len();
    project.put(&with(weighted(5), team_label())).push();
    let report = project.run(&["sync"]).exits(2).cluster("dev");
    assert!(nodes > 0);
    assert_eq!(report["nodes"]["replaced"], nodes, "{report}");
    assert!(report["changes"].to_string().contains("labels"), "{report}");
    Ok(())
}

#[test]
fn a_release_that_a_webhook_would_make_disruptive_is_held() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    project.put(&weighted(5)).push();
    project.run(&["sync"]).exits(0);
    let _webhook = Admission::mutating(&dev, team_label())?;
    let mark = dev.mark()?;
    let release = project.run(&["release", "--cluster", "dev"]).exits(1);
    let release = release.says("sets spec.template.metadata.labels.team");
    assert_eq!(release.object("web")["state"], "held");
    assert_eq!(writes(&dev, mark), ["patch ec2nodeclasses/general"]);
    Ok(())
}

#[test]
fn the_hubs_plan_to_approve_counts_the_nodes_that_a_webhook_replaces() -> Result {
    let waves = "[{name: canary, clusters: env=dev}, {name: prod, approval: required}]";
    let fleet = Fleet::<2>::start(&format!("rollout: {{waves: {waves}}}"))?;
    let prod = &fleet.clusters[1];
    let _webhook = Admission::mutating(prod, team_label())?;
    let (nodes, mark) = (claims_of(prod, "web").len(), prod.mark()?);
    let hub = fleet.project.hub();
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let revision = fleet.project.put(&weighted(5)).push();
    await_state(&hub, "prod", "awaiting-approval");

    let shown = hub.report("rollout/plan?wave=prod");
    assert!(nodes > 0);
    assert_eq!(shown["clusters"][0]["nodes"]["replaced"], nodes, "{shown}");
    fleet.project.operate(&hub, &["approve", "prod"]).exits(0);
    await_complete(&hub, &revision);
    hub.await_in_sync("prod", &revision);
    let mut landed = prod.writes_since(mark)?;
    landed.retain(|write| write.code == 200 && !write.is_record());
    assert_eq!(landed.len(), 1);
    Ok(())
}

#[test]
fn the_warning_of_a_policy_shows_in_plan_sync_and_the_hub() -> Result {
    const MESSAGE: &str = "weights above 50 will be refused";
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let _policy = Admission::warning(&dev, MESSAGE)?;
    project.put(&weighted(77)).push();
    let is_warned = |cluster: &Value| {
        let warnings = cluster["serverWarnings"].as_array().unwrap();
        matches!(&warnings[..], [only] if only["name"] == "web" && only["message"].to_string().contains(MESSAGE))
    };
    for format in ["table", "markdown", "html"] {
        project.read(&["plan", "-o", format]).exits(1).says(MESSAGE);
    }
    assert!(is_warned(&project.run(&["plan"]).exits(1).cluster("dev")));
    assert!(is_warned(&project.run(&["sync"]).exits(0).cluster("dev")));

    let larger = with(weighted(77), json!({"spec": {"limits": {"cpu": 2000}}}));
    let revision = project.put(&larger).push();
    let hub = project.hub();
    hub.await_in_sync("dev", &revision);
    hub.await_cluster("plan", "dev", is_warned);
    assert!(hub.get("/clusters/dev").body.contains(MESSAGE));
    assert_eq!(hub.log().matches(MESSAGE).count(), 1, "{}", hub.log());
    Ok(())
}
