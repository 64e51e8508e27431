//! Waves and freezes, judged on real nodes.

use std::sync::{Arc, Mutex};

use fleetwright_lab::{Json, Kind, Kubeconfig, Proxy, USER_DATA_NEVER_JOINS, Verdict, deployment};
use serde_json::{Value, json};

use super::member::*;
use crate::support::fleet::cluster_in;
use crate::support::*;

/// `dev` is the canary. Each cluster runs two pods, on two nodes of the pool `web`.
fn two_waves(members: [&Member; 2], contexts: &Kubeconfig, settings: &str) -> Result<Project> {
    let project = Project::with_contexts(&["dev", "prod"], contexts);
    project.put(&budgeted("web", "1")).push();
    project.run(&["sync"]).exits(0);
    for member in members {
        member.create(&deployment("shop", 2, &json!({})))?;
    }
    members.iter().try_for_each(|it| it.await_ready("shop"))?;
    let clusters = "clusters: [{name: dev, labels: {env: dev}}, {name: prod}]";
    project.configure(&format!("{clusters}\n{settings}")).push();
    Ok(project)
}

#[test]
fn a_good_change_reaches_the_second_wave_only_once_the_canarys_old_nodes_have_gone() -> Result {
    let [dev, prod] = Member::start_all(["dev", "prod"])?;
    let proxy = Proxy::start(&prod)?;
    let contexts =
        Kubeconfig::new(&[("dev", &dev)]).with("prod", prod.context().server(proxy.url()));
    let waves = "rollout: {waves: [{name: canary, clusters: env=dev}]}";
    let project = two_waves([&dev, &prod], &contexts, waves)?;
    let hub = project.hub();
    await_report(&hub, "rollout", |rollout| rollout["state"] == "complete");
    let old = [names(&dev, Kind::NODE)?, names(&prod, Kind::NODE)?];

    let (canary, at_each_write) = (dev.as_manager("witness"), Arc::<Mutex<Vec<_>>>::default());
    let seen = Arc::clone(&at_each_write);
    proxy.intercept(move |request| {
        if request.method != "GET" && !request.query.contains("dryRun") {
            let nodes = names(&canary, Kind::NODE).unwrap();
            seen.lock().unwrap().push(nodes);
        }
        Verdict::Forward
    });
    let tagged = class_with(json!({"tags": {"team": "web"}}));
    await_rolled_out(&hub, &project.put(&tagged).push());

    let first = at_each_write.lock().unwrap()[0].clone();
    assert!(first.len() == 2 && first.is_disjoint(&old[0]), "{first:?}");
    for (member, old) in [&dev, &prod].into_iter().zip(old) {
        let nodes = names(member, Kind::NODE)?;
        assert!(nodes.len() == 2 && nodes.is_disjoint(&old), "{nodes:?}");
        member.await_ready("shop")?;
    }
    project.read(&["status"]).exits(0);
    Ok(())
}

#[test]
fn user_data_that_never_registers_is_rolled_back_at_the_canary_and_a_fix_goes_through() -> Result {
    let [dev, prod] = Member::start_all(["dev", "prod"])?;
    let settings = "health: {registrationFailingAfter: 30s}
rollout: {onFailure: rollback, waves: [{name: canary, clusters: env=dev}]}";
    let contexts = Kubeconfig::new(&[("dev", &dev), ("prod", &prod)]);
    let project = two_waves([&dev, &prod], &contexts, settings)?;
    let (receiver, forge) = (Receiver::start(), Receiver::start());
    let statuses = format!(
        "commitStatus: {{type: gitea, apiUrl: '{}', repository: acme/fleet, token: t}}",
        forge.url()
    );
    let hub = project.hub_with(&format!("{}\n{statuses}", receiver.config()));
    forge.await_message(|status| status["state"] == "success");
    let (in_dev, in_prod) = (dev.mark()?, prod.mark()?);
    let (good_nodes, pods) = (names(&dev, Kind::NODE)?, names(&dev, Kind::POD)?);
    let script = |line: &str| class_with(json!({"userData": format!("#!/bin/sh\n{line}\n")}));
    let user_data = |member: &Member| {
        let mut class = member.get(Kind::EC2_NODE_CLASS, "general").unwrap();
        class["spec"]["userData"].take()
    };

    let bad = project.put(&script(USER_DATA_NEVER_JOINS)).push();
    await_report(&hub, "rollout", |rollout| {
        rollout["state"] == "rolled-back" && cluster_in(rollout, "dev")["state"] == "halted"
    });
    project
        .operate(&hub, &["rollout", "status"])
        .exits(1)
        .says("failed in dev, and is rolled back")
        .says("registration-failing on NodePool/web")
        .says("up to 1 node again");
    assert_eq!(user_data(&dev), Value::Null);
    let alert = receiver.await_message(|message| message["code"] == "rollout-halted");
    assert!(alert.to_string().contains(&bad[..7]), "{alert}");
    let failure = forge.await_message(|status| status["state"] == "failure");
    let mut calls = forge.calls().into_iter();
    assert!(calls.any(|call| call.body == failure && call.path.ends_with(&bad)));
    wait_until("the good nodes to be drifted no more", || {
        let claims = dev.list(Kind::NODE_CLAIM)?;
        Ok(!(claims.iter()).any(|claim| claim.is("Registered") && claim.is("Drifted")))
    })?;

    // Not even a hub that has lost its data tries it again.
    drop(hub);
    std::fs::remove_dir_all(project.home.path().join("data"))?;
    let hub = project.hub();
    await_report(&hub, "rollout", |it| {
        cluster_in(it, "prod")["state"] == "halted"
    });
    let landed = dev.writes_since(in_dev)?.into_iter();
    assert_eq!(
        landed
            .filter(|it| it.code == 200 && !it.is_record())
            .count(),
        2
    );
    assert_eq!(writes(&prod, in_prod), NO_WRITES);
    assert_eq!(dev.nodes.most_at_once(Json::is_deleting)?, 0);
    assert_eq!(
        (names(&dev, Kind::NODE)?, names(&dev, Kind::POD)?),
        (good_nodes.clone(), pods)
    );

    let fix = script("exit 0");
    let revision = project.put(&fix).push();
    // Karpenter would wait 15 minutes for the dead machine, so do as the rollout says.
    let reason = |rollout: &Value| cluster_in(rollout, "dev")["reason"].text().to_owned();
    let rollout = await_report(&hub, "rollout", |it| {
        cluster_in(it, "dev")["revision"] == revision && reason(it).contains("`kubectl ")
    });
    let advice = reason(&rollout);
    let command = advice.split('`').nth(1).unwrap();
    project.operate(&hub, &["rollout", "status"]).says(command);
    dev.kubectl(&Vec::from_iter(command.split(' ').skip(1)))?;
    assert!(names(&dev, Kind::NODE)?.is_superset(&good_nodes));

    await_rolled_out(&hub, &revision);
    assert!(names(&dev, Kind::NODE)?.is_disjoint(&good_nodes));
    for member in [&dev, &prod] {
        assert_eq!(user_data(member), fix["spec"]["userData"]);
        member.await_ready("shop")?;
    }
    Ok(())
}

#[test]
fn a_freeze_stops_a_roll_and_lifting_it_lets_the_roll_finish() -> Result {
    let dev = Member::start("dev")?;
    let project = synced(&dev, &budgeted("web", "1"));
    dev.run("shop", 4)?;
    let (hub, old) = (project.hub(), names(&dev, Kind::NODE)?);
    let old_left = || Ok::<_, anyhow::Error>(&names(&dev, Kind::NODE)? & &old);

    let tagged = class_with(json!({"tags": {"team": "web"}}));
    project.put(&tagged).push();
    wait_until("the roll to begin", || {
        Ok(dev.list(Kind::NODE)?.iter().any(is_draining))
    })?;
    project
        .operate(&hub, &["rollout", "freeze", "dev"])
        .exits(0);
    wait_until("the freeze", || {
        Ok(
            dev.get(Kind::NODE_POOL, "web")?["spec"]["disruption"]["budgets"]
                .items()
                .len()
                == 2,
        )
    })?;
    wait_until("the node on its way to go", || {
        Ok(old_left()?.len() < 4 && !dev.list(Kind::NODE)?.iter().any(is_draining))
    })?;
    let frozen = old_left()?;
    assert!(frozen.len() >= 2, "{frozen:?}");

    dev.await_disruption_rounds(3)?;
    assert_eq!(
        (old_left()?, drifted(&dev)?.len()),
        (frozen.clone(), frozen.len())
    );
    assert!(!dev.list(Kind::NODE)?.iter().any(is_draining));
    project.read(&["drift"]).exits(0).says("on-call froze it");

    project
        .operate(&hub, &["rollout", "unfreeze", "dev"])
        .exits(0);
    wait_until("the roll to end", || Ok(old_left()?.is_empty()))?;
    dev.await_ready("shop")
}

#[test]
fn a_halt_stops_the_roll_and_a_resume_lets_it_finish() -> Result {
    let dev = Member::start("dev")?;
    let project = synced(&dev, &budgeted("web", "1"));
    dev.run("shop", 4)?;
    project.configure("rollout: {}").push();
    let (hub, old) = (project.hub(), names(&dev, Kind::NODE)?);
    await_report(&hub, "rollout", |rollout| rollout["state"] == "complete");
    let old_left = || Ok::<_, anyhow::Error>(&names(&dev, Kind::NODE)? & &old);

    // The tag replaces every node, and the other pool's missing class fails the gate.
    let orphan = json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": "missing"}}}}});
    project.put(&class_with(json!({"tags": {"team": "web"}})));
    dev.create(&with(
        pool("orphan"),
        json!({"spec": {"limits": {"cpu": 0}}}),
    ))?;
    let revision = project.push();
    wait_until("the roll to begin", || Ok(!drifted(&dev)?.is_empty()))?;
    dev.merge_patch(Kind::NODE_POOL, "orphan", &orphan)?;
    await_report(&hub, "rollout", |rollout| rollout["state"] == "halted");
    wait_until("the freeze, and any node on its way to go", || {
        let budgets = dev.get(Kind::NODE_POOL, "web")?["spec"]["disruption"]["budgets"].take();
        let claims = dev.list(Kind::NODE_CLAIM)?;
        Ok(budgets.items().len() == 2
            && !claims
                .iter()
                .any(|it| it.is("DisruptionReason") || it.is_deleting()))
    })?;
    let frozen = old_left()?;
    dev.await_disruption_rounds(3)?;
    assert!(frozen.len() >= 2 && old_left()? == frozen, "{frozen:?}");
    assert!(!dev.list(Kind::NODE)?.iter().any(is_draining));

    dev.delete(Kind::NODE_POOL, "orphan")?;
    project.operate(&hub, &["rollout", "resume"]).exits(0);
    await_rolled_out(&hub, &revision);
    assert!(old_left()?.is_empty());
    dev.await_ready("shop")
}
