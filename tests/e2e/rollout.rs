//! Waves on real API servers, driven by a hub and by `sync`.

use fleetwright_lab::{self as lab, Kind, StandIn, wait_for};
use serde_json::{Value, json};

use crate::support::fleet::*;
use crate::support::*;

/// The stand-in joins a good machine within a second.
const IMPATIENT: &str = "health: {registrationFailingAfter: 3s}
rollout: {onFailure: rollback, waves: [{name: canary, clusters: env=dev}]}";

fn fatal() -> Value {
    json!({"userData": format!("#!/bin/sh\n{FATAL}")})
}

#[test]
fn a_good_change_reaches_every_wave_across_a_killed_hub_once_it_is_approved() -> Result {
    let waves = "[{name: canary, clusters: env=dev, soak: 1s}, {name: prod, approval: required, maxParallel: 1}]";
    let fleet = Fleet::<3>::start(&format!("rollout: {{waves: {waves}}}"))?;
    let hub = fleet.project.hub();
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    fleet.stand_ins.iter().for_each(StandIn::pause_replacing);
    let tags = json!({"team": "web"});
    let revision = fleet.commit(json!({"tags": tags}));
    await_state(&hub, "dev", "replacing");
    hub.await_cluster("drift", "prod", |drift| drift["state"] == "behind");
    fleet
        .project
        .operate(&hub, &["approve", "prod"])
        .exits(2)
        .says("does not await approval");

    drop(hub);
    let hub = fleet.project.hub();
    await_state(&hub, "dev", "replacing");
    fleet.stand_ins[0].resume_replacing();
    await_state(&hub, "prod-2", "awaiting-approval");
    await_state(&hub, "prod", "awaiting-approval");
    assert_eq!(
        fleet.class_field("tags"),
        [tags.clone(), Value::Null, Value::Null]
    );
    fleet
        .project
        .operate(&hub, &["approve", "prod", "--plan", "0123"])
        .exits(2)
        .says("the plan has changed");
    fleet
        .project
        .operate(&hub, &["approve", "prod"])
        .exits(0)
        .says("replaces 4 nodes");

    await_state(&hub, "prod", "replacing");
    drop(hub);
    let hub = fleet.project.hub();
    await_state(&hub, "prod-2", "queued");
    assert_eq!(fleet.class_field("tags")[2], Value::Null);
    fleet.stand_ins.iter().for_each(StandIn::resume_replacing);
    await_complete(&hub, &revision);
    assert_eq!(fleet.class_field("tags"), [(); 3].map(|()| tags.clone()));
    fleet.project.operate(&hub, &["rollout", "status"]).exits(0);

    let today = format!("{:.10}", jiff::Timestamp::now().to_string());
    let expected = format!("assigned {:.7}, approved by on-call", revision);
    let ran = wait_for("the history", || {
        let ran = fleet
            .project
            .operate(&hub, &["history", "--on", &today, "-l", "env=prod"])
            .exits(0);
        Some(ran.stdout.matches(&expected).count()).filter(|entries| *entries >= 2)
    })?;
    assert_eq!(ran, 2);
    Ok(())
}

#[test]
fn an_operator_freezes_pauses_approves_a_hold_and_rolls_back_with_no_waves() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let (hub, dev) = (fleet.project.hub(), &fleet.clusters[0]);
    let live = || dev.get(Kind::NODE_POOL, "web").unwrap()["spec"].take();
    let (before, claims) = (live(), claims_of(dev, "web"));
    let names = |claims: &[Value]| {
        Vec::from_iter(claims.iter().map(|claim| claim["metadata"]["name"].clone()))
    };
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    fleet
        .project
        .operate(&hub, &["rollout", "freeze"])
        .exits(2)
        .says("choose the clusters");
    fleet
        .project
        .operate(&hub, &["rollout", "freeze", "dve"])
        .exits(2)
        .says("`dev`");
    fleet
        .project
        .operate(&hub, &["rollout", "freeze", "dev"])
        .exits(0);
    wait_for("the freeze", || (live() != before).then_some(()))?;
    let tagged = fleet.commit(json!({"tags": {"a": "b"}}));
    hub.await_in_sync("dev", &tagged);
    fleet.stand_ins[0].settle()?;
    assert_eq!(names(&claims_of(dev, "web")), names(&claims));
    fleet.project.read(&["sync"]).exits(0);
    fleet
        .project
        .read(&["drift"])
        .exits(0)
        .says("on-call froze it");
    fleet
        .project
        .operate(&hub, &["rollout", "unfreeze", "--all"])
        .exits(0);
    wait_for("the thaw", || (live() == before).then_some(()))?;

    fleet
        .project
        .operate(&hub, &["rollout", "pause", "--as", "release-manager"])
        .exits(0);
    let revision = fleet
        .project
        .put(&with(pool("web"), json!({"spec": {"weight": 5}})))
        .push();
    await_state(&hub, "dev", "paused");
    dev.merge_patch(Kind::NODE_POOL, "web", &json!({"spec": {"weight": 9}}))?;
    hub.await_cluster("drift", "dev", |drift| drift["state"] == "drifted");
    fleet.project.operate(&hub, &["rollout", "resume"]).exits(0);
    await_state(&hub, "dev", "blocked");
    let approve = ["approve", "--hold", "overwrite", "--cluster", "dev"];
    fleet
        .project
        .operate(&hub, &["rollout", "status"])
        .exits(1)
        .says(&approve.join(" "));
    fleet
        .project
        .operate(&hub, &approve)
        .exits(0)
        .says("spec.weight: 9 → 5");
    await_complete(&hub, &revision);

    let changes = "It changes NodePool/web spec.weight";
    let dialog = hub.post(
        "/rollout/rollback",
        &[("content-type", "application/json")],
        "{}",
    );
    assert!(dialog.body.contains(changes), "{}", dialog.body);
    fleet
        .project
        .operate(&hub, &["rollout", "rollback"])
        .exits(0)
        .says(changes)
        .says(&tagged[..7]);
    wait_for("the rollback", || (live() == before).then_some(()))?;
    let history = fleet
        .project
        .operate(&hub, &["history", "--kind", "rollout"])
        .exits(0);
    history.says("release-manager").says("approved `overwrite`");

    let pause = r#"{"action": "pause", "by": "a page"}"#;
    let json = ("content-type", "application/json");
    let foreign = [json, ("origin", "https://elsewhere.example")];
    assert_eq!(hub.post("/api/v1/rollout", &foreign, pause).status, 403);
    assert_eq!(
        hub.post("/api/v1/rollout", &[("content-type", "text/plain")], pause)
            .status,
        415
    );
    Ok(())
}

#[test]
fn sync_follows_the_waves_and_a_later_run_carries_on() -> Result {
    let waves = "[{name: canary, clusters: env=dev}, {name: prod, approval: required}]";
    let fleet = Fleet::<2>::start(&format!("rollout: {{waves: {waves}}}"))?;
    let (project, tags) = (&fleet.project, json!({"team": "web"}));
    project.read(&["sync"]).exits(0);
    let old = claims_of(&fleet.clusters[0], "web");
    fleet.commit(json!({"tags": tags}));
    let jump = ["sync", "--cluster", "prod", "--approve", "prod"];
    project.read(&jump).exits(1).says("was not chosen");
    assert_eq!(fleet.class_field("tags"), [Value::Null, Value::Null]);

    project.read(&["sync"]).exits(1).says("`--approve prod`");
    assert_eq!(fleet.class_field("tags"), [tags.clone(), Value::Null]);
    let claims = claims_of(&fleet.clusters[0], "web");
    assert!(claims.iter().all(|claim| {
        old.iter()
            .all(|old| old["metadata"]["name"] != claim["metadata"]["name"])
    }));
    project
        .read(&["sync", "--approve", "prdo"])
        .exits(2)
        .says("`prod`");
    project.read(&jump).exits(0);
    assert_eq!(fleet.class_field("tags"), [tags.clone(), tags]);

    fleet.commit(json!({"ipPrefixCount": 1}));
    project.read(&["sync", "--all-at-once"]).exits(0);
    assert_eq!(fleet.class_field("ipPrefixCount"), [1, 1]);
    Ok(())
}

#[test]
fn sync_rolls_a_failed_canary_back_and_does_not_try_again() -> Result {
    let fleet = Fleet::<2>::start(IMPATIENT)?;
    let mark = fleet.clusters[1].mark()?;
    fleet.commit(fatal());
    fleet
        .project
        .read(&["sync"])
        .exits(1)
        .says("registration-failing")
        .says("rolled back");
    assert_eq!(fleet.class_field("userData"), [Value::Null, Value::Null]);
    let again = fleet.clusters[0].mark()?;
    fleet.project.read(&["sync"]).exits(1).says("`--retry`");
    assert_eq!(writes(&fleet.clusters[0], again), NO_WRITES);
    assert_eq!(writes(&fleet.clusters[1], mark), NO_WRITES);
    Ok(())
}

#[test]
fn an_image_that_no_node_has_run_stays_on_the_canary_when_the_data_is_lost() -> Result {
    let fleet = Fleet::<2>::start(IMPATIENT)?;
    let hub = fleet.project.hub();
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let in_prod = fleet.clusters[1].mark()?;
    fleet.stand_ins[0].pause_replacing();
    fleet.commit(json!({"amiSelectorTerms": [{"alias": "al2023@v20300202"}]}));
    await_state(&hub, "dev", "replacing");

    drop(hub);
    std::fs::remove_dir_all(fleet.project.home.path().join("data"))?;
    await_state(&fleet.project.hub(), "dev", "replacing");
    assert_eq!(writes(&fleet.clusters[1], in_prod), NO_WRITES);
    Ok(())
}

#[test]
fn a_commit_whose_fleet_file_is_broken_is_not_complete() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let hub = project.hub();
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let broken = project.configure("rollout: {bogus: 1}").push();
    let rollout = hub.await_report("rollout", |rollout| rollout["revision"] == broken);
    assert_eq!(rollout["state"], "waiting");
    assert!(
        rollout["error"].to_string().contains("fleet.yaml:"),
        "{rollout}"
    );
    Ok(())
}

#[test]
fn a_halt_holds_against_later_runs_until_an_operator_overrules_it() -> Result {
    let settings = "checks: {at-limit: error}
rollout: {waves: [{name: canary, clusters: env=dev, soak: 3s}, {name: prod, approval: required}]}";
    let fleet = Fleet::<2>::start(settings)?;
    let (project, prod) = (&fleet.project, &fleet.clusters[1]);
    let mark = prod.mark()?;
    let limited = json!({"spec": {"limits": {"cpu": 1}}});
    project.put(&with(pool("web"), limited)).push();
    for _ in 0..2 {
        let run = project.read(&["sync", "--approve", "prod"]);
        run.exits(1).says("failed in dev").says("at-limit");
    }
    project.put(&class("other")).push();
    let skip = ["sync", "--approve", "prod", "--skip", "dev"];
    project.read(&skip).exits(1).says("at-limit");
    project
        .read(&["sync"])
        .exits(1)
        .says("`--retry --skip dev`");
    assert_eq!(writes(prod, mark), NO_WRITES);

    // Overruling the canary does not waive the next cluster's own gate.
    let overruled = project.read(&[&skip[..], &["--retry"]].concat()).exits(1);
    let overruled = overruled.says("failed in prod").says("at-limit");
    assert!(
        overruled.stderr.contains("dev: skipped"),
        "{}",
        overruled.stderr
    );

    project
        .read(&["sync", "--retry", "--skip", "prod"])
        .exits(0);
    Ok(())
}

#[test]
fn a_soak_takes_days_and_an_exemption_that_matches_nothing_is_a_warning() {
    let project = Project::with_contexts(&["dev"], &lab::Kubeconfig::new(&[]));
    for (name, warnings) in [("w*", 0), ("wbe", 1)] {
        let rollout =
            format!("rollout: {{waves: [{{name: all, soak: 1d}}], exempt: [{{name: '{name}'}}]}}");
        project.configure(&rollout).push();
        let said = project.read(&["validate"]).exits(0).stdout;
        assert_eq!(
            said.matches("this exemption matches no pool").count(),
            warnings,
            "{said}"
        );
    }
}

#[test]
fn a_revert_names_what_it_writes_and_is_not_offered_for_an_edit_that_git_has() -> Result {
    let waves = "[{name: canary, clusters: env=dev}, {name: prod, approval: required}]";
    let fleet = Fleet::<2>::start(&format!("rollout: {{waves: {waves}}}"))?;
    let (hub, prod) = (fleet.project.hub(), &fleet.clusters[1]);
    let limit = |cpu: u32| json!({"spec": {"limits": {"cpu": cpu}}});
    let push = |cpu| fleet.project.put(&with(pool("web"), limit(cpu))).push();
    let await_page =
        |text: &str| wait_for(text, || hub.get("/drift").body.contains(text).then_some(()));
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    push(1200);
    let rollout = await_state(&hub, "prod", "awaiting-approval");
    let followed = cluster_in(&rollout, "prod")["revision"].as_str().unwrap();

    prod.merge_patch(Kind::NODE_POOL, "web", &limit(1800))?;
    await_page(&format!(
        "It writes spec.limits.cpu: 1000, from {followed:.7}. It replaces no node."
    ))?;
    let expiry = json!({"spec": {"template": {"spec": {"expireAfter": "1h"}}}});
    prod.merge_patch(Kind::NODE_POOL, "web", &expiry)?;
    await_page("It can replace any node that uses it")?;

    let revision = push(1800);
    hub.await_report("rollout", |rollout| {
        rollout["revision"] == revision && cluster_in(rollout, "prod")["held"] == json!([])
    });
    assert!(!hub.get("/rollout").body.contains("Allow overwrite"));
    Ok(())
}
