//! A zone outage, from the first alert to the last entry of the history.

use fleetwright_lab::{Json, Kind, Kubeconfig, deployment};
use serde_json::{Value, json};

use super::member::*;
use crate::support::fleet::cluster_in;
use crate::support::*;

const DEAD: &str = "us-east-1b";

/// Three pods, each of which leaves a dead node at once. Launched one by one, they get a zone each.
fn run_shop(member: &Member) -> Result {
    let impatient = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0});
    let pod = json!({"spec": {"template": {"spec": {"tolerations": [impatient]}}}});
    for replicas in 1..=3 {
        member.apply(&with(deployment("shop", replicas, &json!({})), pod.clone()))?;
        member.await_ready("shop")?;
    }
    assert_eq!(nodes_in(member, |it| it == DEAD)?.len(), 1);
    Ok(())
}

fn nodes_in(member: &Member, is_in: impl Fn(&str) -> bool) -> Result<Names> {
    let nodes = member.list(Kind::NODE)?;
    let nodes = nodes
        .iter()
        .filter(|it| is_in(it["metadata"]["labels"][ZONE_LABEL].text()));
    Ok(nodes.map(|it| it.name().into()).collect())
}

/// With room for the nodes that run, and for none more until the limit is raised.
fn web(nodes: usize) -> Value {
    with(
        budgeted("web", "1"),
        json!({"spec": {"limits": {"cpu": nodes * 2}}}),
    )
}

#[test]
fn a_dead_zone_is_avoided_and_a_limit_expedited_while_an_image_awaits_approval() -> Result {
    let [dev, prod] = Member::start_all(["dev", "prod"])?;
    let project = Project::with_contexts(
        &["dev", "prod"],
        &Kubeconfig::new(&[("dev", &dev), ("prod", &prod)]),
    );
    project.put(&web(3)).push();
    project.run(&["sync"]).exits(0);
    dev.run("shop", 1)?;
    run_shop(&prod)?;
    let settings = "clusters: [{name: dev, labels: {env: dev}}, {name: prod}]
health: {grace: 5s}
rollout: {waves: [{name: canary, clusters: env=dev}, {name: prod, approval: required}]}";
    project.configure(settings).push();
    let hub = project.hub();
    await_report(&hub, "rollout", |it| it["state"] == "complete");
    for member in [&dev, &prod] {
        member.cloud().publish_image("v20260202");
    }
    let image = json!([{"alias": "al2023@v20260202"}]);
    project
        .put(&class_with(json!({"amiSelectorTerms": image})))
        .push();
    await_report(&hub, "rollout", |it| {
        cluster_in(it, "prod")["state"] == "awaiting-approval"
    });

    let (dead, good) = (
        nodes_in(&prod, |it| it == DEAD)?,
        nodes_in(&prod, |it| it != DEAD)?,
    );
    prod.cloud().kill_zone(DEAD);
    await_report(&hub, "status", |it| {
        codes(named(&it["clusters"], "prod")).contains(&"nodes-not-ready")
    });
    project
        .read(&["status", "--cluster", "prod"])
        .exits(1)
        .says("failing")
        .says("in zone us-east-1b (use1-az2)");

    let avoided = project.operate(
        &hub,
        &[
            "zone",
            "avoid",
            "use1-az2",
            "--cluster",
            "prod",
            "--reason",
            "INC-42",
        ],
    );
    let avoided = avoided
        .exits(0)
        .says("replaces 1 node")
        .says("pool `web` has no room")
        .says("1 dead node uses the whole budget");
    let fix = project.put(&web(10)).push();
    let expedite = [
        "rollout",
        "expedite",
        &fix,
        "--cluster",
        "prod",
        "--reason",
        "INC-42",
    ];
    project.operate(&hub, &expedite).exits(0);
    wait_until("the pods to run elsewhere", || {
        let is_away =
            |pod: &&Value| pod.is("Ready") && !dead.contains(pod["spec"]["nodeName"].text());
        Ok(prod.pods("shop")?.iter().filter(is_away).count() == 3)
    })?;
    assert_eq!(nodes_in(&prod, |it| it == DEAD)?, dead);
    assert!(names(&prod, Kind::NODE)?.is_superset(&good));
    assert_eq!(drifted(&prod)?.len(), 1);

    let command = avoided
        .stdout
        .split('`')
        .find(|it| it.starts_with("kubectl delete nodeclaim"))
        .unwrap();
    prod.kubectl(&Vec::from_iter(
        command.split(' ').skip(1).chain(["--wait=false"]),
    ))?;
    await_report(&hub, "rollout", |it| {
        it["waves"][1]["revision"] == fix && it["waves"][1]["plan"].is_string()
    });
    project.operate(&hub, &["approve", "prod"]).exits(0);
    let class =
        || prod.get(Kind::EC2_NODE_CLASS, "general").unwrap()["spec"]["amiSelectorTerms"].take();
    wait_until("the image", || Ok(class() == image))?;
    project
        .operate(
            &hub,
            &["rollout", "rollback", "--reason", "not during an outage"],
        )
        .exits(0);
    wait_until("the rollback", || Ok(class() != image))?;

    assert!(hub.terminate().success());
    let hub = project.hub();
    await_report(&hub, "rollout", |it| {
        cluster_in(it, "prod")["state"] == "halted"
    });
    let spec = prod.get(Kind::NODE_POOL, "web")?["spec"].take();
    assert_eq!(spec["limits"]["cpu"], 20);
    assert_eq!(
        spec["template"]["spec"]["requirements"][1],
        json!({"key": ZONE_LABEL, "operator": "NotIn", "values": [DEAD]})
    );

    let story = project.operate(&hub, &["history", "--all"]).exits(0).stdout;
    let mut lines = story.lines().rev();
    for event in [
        "error nodes-not-ready",
        "zone us-east-1b is avoided (INC-42), by on-call",
        "ahead of the waves (INC-42), by on-call",
        "approved",
        "(not during an outage), by on-call",
        "rolled back to",
    ] {
        assert!(
            lines.any(|line| line.contains(event)),
            "`{event}` is missing or out of order:\n{story}"
        );
    }
    Ok(())
}

#[test]
fn a_commit_that_takes_a_dead_zone_out_is_not_rolled_back_and_restoring_one_replaces_nothing()
-> Result {
    let dev = Member::start("dev")?;
    let project = synced(&dev, &budgeted("web", "1"));
    run_shop(&dev)?;
    let settings =
        "health: {grace: 5s, replacementStalledAfter: 5s}\nrollout: {onFailure: rollback}";
    project.configure(settings).push();
    let hub = project.hub();
    await_report(&hub, "rollout", |it| it["state"] == "complete");
    dev.cloud().kill_zone(DEAD);
    await_report(&hub, "status", |it| {
        codes(&it["clusters"][0]).contains(&"nodes-not-ready")
    });

    let web = requiring(
        budgeted("web", "1"),
        ZONE_LABEL,
        &["us-east-1a", "us-east-1c"],
    );
    project.put(&web);
    let plan = Run::of(
        project
            .bare_command()
            .arg("plan")
            .current_dir(project.repo.workdir()),
    );
    plan.says("1 dead node uses the whole budget");
    let revision = project.push();
    let reason = |rollout: &Value| cluster_in(rollout, "dev")["reason"].text().to_owned();
    let advice = reason(&await_report(&hub, "rollout", |it| {
        reason(it).contains("`kubectl delete nodeclaim")
    }));
    let command = advice.split('`').nth(1).unwrap();
    dev.kubectl(&Vec::from_iter(
        command.split(' ').skip(1).chain(["--wait=false"]),
    ))?;
    await_rolled_out(&hub, &revision);

    let zone = |action| {
        project
            .operate(&hub, &["zone", action, "us-east-1c", "--reason", "drill"])
            .exits(0)
    };
    zone("avoid");
    wait_until("the zone to be empty", || {
        Ok(nodes_in(&dev, |it| it == "us-east-1c")?.is_empty())
    })?;
    dev.await_ready("shop")?;
    let nodes = names(&dev, Kind::NODE)?;
    zone("restore").says("No node is replaced");
    dev.await_disruption_rounds(2)?;
    assert_eq!((names(&dev, Kind::NODE)?, drifted(&dev)?.len()), (nodes, 0));
    Ok(())
}

#[test]
fn a_repair_that_karpenter_refuses_is_reported() -> Result {
    let dev = Member::start("dev")?;
    let project = synced(&dev, &budgeted("web", "1"));
    dev.run("shop", 2)?;
    // Both are unhealthy before either has been so for long, or Karpenter would repair the first.
    for since in [jiff::Timestamp::now(), jiff::Timestamp::UNIX_EPOCH] {
        for node in dev.list(Kind::NODE)? {
            let broken = json!({"type": "KernelReady", "status": "False", "lastTransitionTime": format!("{since:.0}")});
            let mut conditions = Vec::from(node["status"]["conditions"].items());
            conditions.retain(|it| it["type"] != "KernelReady");
            conditions.push(broken);
            dev.patch_status(Kind::NODE, node.name(), &json!({"conditions": conditions}))?;
        }
    }
    wait_until("the finding", || {
        Ok(codes(&project.run(&["status"]).cluster("dev")).contains(&"node-repair-blocked"))
    })?;
    project
        .read(&["status"])
        .says("nodes are unhealthy in the nodepool");
    Ok(())
}
