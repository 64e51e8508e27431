//! Changes that would strand or break pods, and one that only seems to.

use fleetwright_lab::{CRASHING_IMAGE, Json, Kind, Kubeconfig, USER_DATA_CRASHES_PODS, deployment};
use serde_json::{Value, json};

use super::member::*;
use crate::support::fleet::cluster_in;
use crate::support::*;

const WAVES: &str = "clusters: [{name: dev, labels: {env: dev}}, {name: prod}]
rollout: {waves: [{name: canary, clusters: env=dev}]}";
const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

/// `dev` is the canary, and runs so many pods of `shop`, each on a node of its own. `prod` has no node.
fn canary_and_prod(web: &Value, pods: usize) -> Result<([Member; 2], Project)> {
    let [dev, prod] = Member::start_all(["dev", "prod"])?;
    let project = Project::with_contexts(
        &["dev", "prod"],
        &Kubeconfig::new(&[("dev", &dev), ("prod", &prod)]),
    );
    project.put(web).push();
    project.run(&["sync"]).exits(0);
    dev.run("shop", pods)?;
    project.configure(WAVES).push();
    Ok(([dev, prod], project))
}

/// A Deployment whose small pods fit beside the others.
fn small(name: &str, replicas: usize, image: &str) -> Value {
    let spec = json!({"affinity": null, "containers": [{"name": "app", "image": image}]});
    with(
        deployment(name, replicas, &json!({})),
        json!({"spec": {"template": {"spec": spec}}}),
    )
}

fn generation(member: &Member, kind: Kind, name: &str) -> Result<Value> {
    Ok(member.get(kind, name)?["metadata"]["generation"].take())
}

#[test]
fn user_data_under_which_pods_crash_stops_at_the_canary_with_most_good_nodes_left() -> Result {
    let ([dev, prod], project) = canary_and_prod(&budgeted("web", "1"), 4)?;
    dev.create(&small("report", 4, CRASHING_IMAGE))?;
    let receiver = Receiver::start();
    let hub = project.hub_with(&receiver.config());
    await_report(&hub, "rollout", |rollout| rollout["state"] == "complete");
    let good = names(&dev, Kind::NODE)?;
    let script = |line: &str| class_with(json!({"userData": format!("#!/bin/sh\n{line}\n")}));

    project.put(&script(USER_DATA_CRASHES_PODS)).push();
    let rollout = await_report(&hub, "rollout", |rollout| rollout["state"] == "halted");
    assert_eq!(
        cluster_in(&rollout, "dev")["reason"],
        "pods-failing-on-new-nodes on NodePool/web: pods that ran well on older nodes fail on 1 new node: Deployment default/shop"
    );
    receiver.await_message(|message| message["code"] == "pods-failing-on-new-nodes");
    dev.await_disruption_rounds(3)?;
    assert_eq!((&names(&dev, Kind::NODE)? & &good).len(), 3);
    assert_eq!(generation(&prod, Kind::EC2_NODE_CLASS, "general")?, 1);
    let status = project.run(&["status"]).exits(1).cluster("dev");
    assert_eq!(codes(&status)[0], "pods-failing-on-new-nodes");

    let revert = project.put(&class("general")).push();
    await_rolled_out(&hub, &revert);
    dev.await_ready("shop")
}

#[test]
fn a_bad_release_of_an_application_in_mid_roll_halts_nothing() -> Result {
    let ([dev, prod], project) = canary_and_prod(&budgeted("web", "1"), 3)?;
    dev.apply(&small("api", 3, "registry.invalid/app:1"))?;
    dev.await_ready("api")?;
    let (hub, old) = (project.hub(), names(&dev, Kind::NODE)?);
    await_report(&hub, "rollout", |rollout| rollout["state"] == "complete");

    project
        .put(&class_with(json!({"tags": {"team": "web"}})))
        .push();
    wait_until("the first node to go", || {
        Ok(!names(&dev, Kind::NODE)?.is_superset(&old))
    })?;
    dev.apply(&with(
        small("api", 3, CRASHING_IMAGE),
        json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 3}}}}),
    ))?;
    let rollout = await_report(&hub, "rollout", |it| {
        it["state"] == "halted" || cluster_in(it, "dev")["state"] == "done"
    });
    assert_eq!(rollout["halts"], json!([]));
    assert!(names(&dev, Kind::NODE)?.is_disjoint(&old));
    assert!(dev.pods("api")?.iter().all(|pod| !pod.is("Ready")));
    wait_until("prod to get the change", || {
        Ok(generation(&prod, Kind::EC2_NODE_CLASS, "general")? == 2)
    })
}

#[test]
fn a_taint_and_a_retirement_that_would_strand_a_workload_are_held_and_the_forecast_is_true()
-> Result {
    let dev = Member::start("dev")?;
    let project = synced(&dev, &budgeted("web", "1"));
    dev.apply(&deployment("shop", 1, &json!({POOL_LABEL: "web"})))?;
    dev.await_ready("shop")?;
    let is_held = |args: &[&str]| {
        let sync = project.run(args).exits(1);
        assert_eq!(sync.change("web")["holds"], json!(["strands"]), "{sync}");
        let workload = &sync.cluster("dev")["workloads"][0];
        assert_eq!(
            json!([workload["effect"], workload["name"], workload["from"]]),
            json!(["stranded", "shop", "web"])
        );
    };
    project.remove("web").put(&budgeted("site", "1")).push();
    is_held(&["sync", "--allow", "retire", "--wait"]);
    let taints = json!([{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]);
    project
        .put(&with(
            budgeted("web", "1"),
            json!({"spec": {"template": {"spec": {"taints": taints}}}}),
        ))
        .push();
    is_held(&["sync"]);
    assert_eq!(generation(&dev, Kind::NODE_POOL, "web")?, 1);

    project.configure("health: {podsPendingAfter: 15s}").push();
    project.run(&["sync", "--allow", "strands"]).exits(0);
    dev.apply(&deployment("shop", 2, &json!({POOL_LABEL: "web"})))?;
    wait_until("the next pod to be refused", || {
        Ok(codes(&project.run(&["status"]).cluster("dev")).contains(&"pods-pending"))
    })?;
    project
        .read(&["status"])
        .says("pool `web`: does not tolerate the taint `dedicated=ml:NoSchedule`");
    assert_eq!(names(&dev, Kind::NODE_CLAIM)?.len(), 1);
    Ok(())
}

#[test]
fn allowing_spot_is_counted_and_reaches_prod_only_after_a_spot_node_has_run_pods() -> Result {
    let allowing = |types: &[&str]| {
        let web = requiring(budgeted("web", "1"), CAPACITY_TYPE, types);
        with(
            web,
            json!({"spec": {"disruption": {"consolidateAfter": "0s"}}}),
        )
    };
    let ([dev, prod], project) = canary_and_prod(&allowing(&["on-demand"]), 2)?;
    project.put(&allowing(&["on-demand", "spot"])).push();
    let plan = project.run(&["plan"]).exits(1).cluster("dev");
    assert_eq!(
        json!([plan["nodes"]["replaced"], plan["nodes"]["maybeReplaced"]]),
        json!([0, 2])
    );
    assert_eq!(
        plan["workloads"][0]["reason"],
        "capacity type on-demand → on-demand or spot"
    );
    project
        .read(&["sync", "--max-replaced", "0"])
        .exits(2)
        .says("moves Deployment default/shop")
        .says("`spot` is newly allowed");

    let _hub = project.hub();
    wait_until("prod to get the change", || {
        Ok(generation(&prod, Kind::NODE_POOL, "web")? == 2)
    })?;
    let mut spot = dev.list(Kind::NODE)?;
    spot.retain(|node| node["metadata"]["labels"][CAPACITY_TYPE] == "spot");
    let runs_on_spot = |pod: &Value| {
        pod.is("Ready")
            && spot
                .iter()
                .any(|node| pod["spec"]["nodeName"] == node.name())
    };
    assert!(dev.pods("shop")?.iter().any(runs_on_spot));
    Ok(())
}
