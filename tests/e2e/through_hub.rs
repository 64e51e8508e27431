//! The reading commands with `--hub`: a viewer's token, and no kubeconfig.

use fleetwright_lab::{Kind, deployment};
use serde_json::json;

use crate::support::fleet::*;
use crate::support::*;

const WAVES: &str =
    "rollout: {waves: [{name: canary, clusters: env=dev}, {name: prod, approval: required}]}";

fn as_viewer(project: &Project, hub: &Hub, args: &[&str]) -> Run {
    let mut command = fleetwright(project.repo.workdir());
    Run::of(
        command
            .args(args)
            .args(["--hub", hub.url()])
            .env("FLEETWRIGHT_HUB_TOKEN", VIEWER),
    )
}

#[test]
fn each_command_gives_through_a_hub_what_it_gives_with_a_kubeconfig() -> Result {
    let fleet = Fleet::<2>::start("drift: {heal: never}")?;
    let (project, prod) = (&fleet.project, &fleet.clusters[1]);
    prod.create(&deployment("shop", 0, &json!({})))?;
    let hub = project.hub_with_tokens();
    hub.await_report("rollout", |it| it["state"] == "complete");
    let edit = json!({"spec": {"userData": "s3cr3t"}});
    fleet.stand_ins.iter().for_each(|it| it.pause_replacing());
    prod.as_manager("kubectl-edit")
        .merge_patch(Kind::EC2_NODE_CLASS, "general", &edit)?;
    hub.await_hold("prod");
    for line in [
        "status --cluster dev",
        "drift",
        "drift -o json -l env=prod",
        "drift --patch",
        "capacity --by pool,cluster -o csv",
        "compare -o yaml",
        "placement",
        "placement --live nothing",
        "status --cluster prdo",
    ] {
        let args = Vec::from_iter(line.split(' '));
        let (direct, through) = (project.read(&args), as_viewer(project, &hub, &args));
        assert_eq!(
            (through.code, &through.stdout),
            (direct.code, &direct.stdout),
            "{line}: {through}"
        );
        assert!(!through.to_string().contains("s3cr3t"), "{through}");
    }
    as_viewer(project, &hub, &["plan"])
        .exits(1)
        .says("overwrite")
        .says("Git here is the hub's");
    as_viewer(project, &hub, &["drift", "--show-user-data"])
        .exits(2)
        .says("cannot be used with --hub");
    as_viewer(project, &hub, &["drift", "--rev", "next"])
        .exits(2)
        .says("--rev cannot be used");
    let mut anonymous = fleetwright(project.repo.workdir());
    Run::of(anonymous.args(["status", "--hub", hub.url()]))
        .exits(2)
        .says("needs a bearer token");
    let mut by_variable = fleetwright(project.repo.workdir());
    by_variable
        .env("FLEETWRIGHT_HUB", hub.url())
        .env("FLEETWRIGHT_HUB_TOKEN", VIEWER);
    Run::of(by_variable.arg("status"))
        .exits(2)
        .says("found no kubeconfig");
    Ok(())
}

#[test]
fn a_branch_gets_its_own_nodes_and_workloads_by_wave_and_causes_no_write() -> Result {
    let fleet = Fleet::<2>::start(WAVES)?;
    let (project, prod) = (&fleet.project, &fleet.clusters[1]);
    prod.create(&deployment("shop", 0, &json!({})))?;
    let hub = project.hub_with_tokens();
    hub.await_report("rollout", |it| it["state"] == "complete");
    let with_spec = |spec| with(pool("web"), json!({"spec": spec}));
    let labelled = json!({"template": {"metadata": {"labels": {"tier": "web"}}}});
    project.put(&with_spec(labelled.clone())).push();
    await_state(&hub, "prod", "awaiting-approval");
    let plan = |format| {
        as_viewer(
            project,
            &hub,
            &["plan", "--base", "origin/main", "-o", format],
        )
    };
    let mark = prod.mark()?;
    plan("json").exits(0);

    // Production has yet to get the label, which replaces its nodes. That is not this branch's doing.
    project.put(&with_spec(with(labelled.clone(), json!({"weight": 5}))));
    let own = plan("json").exits(1).cluster("prod");
    assert_eq!(
        own["changes"][0]["fields"].as_array().map(Vec::len),
        Some(1),
        "{own}"
    );
    assert_eq!(
        (&own["nodes"]["replaced"], &own["nodes"]["maybeReplaced"]),
        (&json!(0), &json!(0))
    );

    let taints =
        json!({"template": {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}});
    project.put(&with_spec(with(labelled.clone(), taints)));
    let tainted = plan("json").exits(1);
    assert_eq!(
        tainted.cluster("prod")["workloads"][0]["name"],
        "shop",
        "{tainted}"
    );
    assert_eq!(tainted.cluster("prod")["changes"][0]["hold"], "strands");
    let waves = tainted.json()["waves"].take();
    assert_eq!(
        [
            &waves[0]["replaced"],
            &waves[1]["replaced"],
            &waves[1]["held"]
        ],
        [2, 0, 2]
    );

    project.put(&with_spec(labelled)).put(&with(
        class("general"),
        json!({"spec": {"userData": "s3cr3t"}}),
    ));
    let told = plan("markdown").exits(1).says("| prod | 1 of 1 | 2 |");
    assert!(!told.stdout.contains("s3cr3t"), "{told}");
    assert!(writes(prod, mark).iter().all(|it| it.starts_with("record")));
    // The hub itself sends dry runs only of the pool, whose change awaits approval.
    let requests = prod.requests_since(mark)?;
    assert!(
        requests
            .iter()
            .all(|it| it.name != "general" || it.verb != "patch"),
        "{requests:?}"
    );
    Ok(())
}

#[test]
fn a_branch_that_stops_ignoring_a_field_counts_the_nodes_that_this_replaces() -> Result {
    let fleet = Fleet::<1>::start("drift: {ignore: [{kind: EC2NodeClass, path: spec.tags}]}")?;
    let (project, dev) = (&fleet.project, &fleet.clusters[0]);
    dev.merge_patch(
        Kind::EC2_NODE_CLASS,
        "general",
        &json!({"spec": {"tags": {"a": "b"}}}),
    )?;
    fleet.stand_ins[0].settle()?;
    let hub = project.hub_with_tokens();
    hub.await_report("rollout", |it| it["state"] == "complete");
    project.configure("");
    let planned = as_viewer(
        project,
        &hub,
        &["plan", "--base", "origin/main", "-o", "json"],
    )
    .exits(1);
    assert_eq!(
        planned.cluster("dev")["changes"][0]["nodes"]["replaced"],
        2,
        "{planned}"
    );
    Ok(())
}
