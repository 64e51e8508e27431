//! What a rollout remembers on real API servers: with the store lost, and between runs of `sync`.

use std::process::Stdio;

use fleetwright_lab::{Json, Kind, StandIn, wait_for};
use serde_json::{Value, json};

use crate::support::fleet::*;
use crate::support::*;

const WAVES: &str = "rollout: {waves: [{name: canary, clusters: env=dev}]}";

fn tags(value: &str) -> Value {
    json!({"tags": {"team": value}})
}

fn teams<const N: usize>(fleet: &Fleet<N>) -> [Value; N] {
    fleet
        .class_field("tags")
        .map(|mut tags| tags["team"].take())
}

#[test]
fn a_pause_outlives_its_hub_and_sync_obeys_it_with_or_without_waves() -> Result {
    for settings in [WAVES, ""] {
        let fleet = Fleet::<2>::start(settings)?;
        let (project, hub) = (&fleet.project, fleet.project.hub());
        hub.await_report("rollout", |rollout| rollout["state"] == "complete");
        project.operate(&hub, &["rollout", "pause"]).exits(0);
        drop(hub);
        std::fs::remove_dir_all(project.home.path().join("data"))?;
        fleet.commit(tags("web"));
        await_state(&project.hub(), "dev", "paused");
        for flags in [&["sync"][..], &["sync", "--all-at-once"]] {
            project
                .read(flags)
                .exits(1)
                .says("paused by on-call")
                .says("`--resume`");
        }
        assert_eq!(teams(&fleet), [Value::Null, Value::Null]);
        project.read(&["sync", "--resume"]).exits(0);
        assert_eq!(teams(&fleet), ["web", "web"]);
    }
    Ok(())
}

#[test]
fn a_halt_freezes_the_pool_and_holds_against_a_later_sync_until_it_is_fixed() -> Result {
    let fleet = Fleet::<2>::start(&format!(
        "health: {{registrationFailingAfter: 3s}}\n{WAVES}"
    ))?;
    let project = &fleet.project;
    let budgets = || {
        fleet.clusters[0].get(Kind::NODE_POOL, "web").unwrap()["spec"]["disruption"]["budgets"]
            .take()
    };
    let (before, mark) = (budgets(), fleet.clusters[1].mark()?);
    fleet.commit(json!({"userData": format!("#!/bin/sh\n{FATAL}")}));
    project.read(&["sync"]).exits(1).says("failed in dev");
    assert_eq!(
        budgets().as_array().unwrap().last(),
        Some(&json!({"nodes": "0"}))
    );
    project
        .read(&["drift", "--cluster", "dev"])
        .exits(0)
        .says("the rollout halted");

    project
        .put(&with(pool("web"), json!({"spec": {"weight": 7}})))
        .push();
    project.read(&["sync"]).exits(1).says("does not fix dev");
    project
        .read(&["sync", "--all-at-once", "-l", "env=prod"])
        .exits(1)
        .says("does not fix dev");
    assert_eq!(writes(&fleet.clusters[1], mark), NO_WRITES);

    fleet.commit(json!({"userData": "#!/bin/sh\ntrue"}));
    let mut running = project
        .command(&["sync"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let status = wait_for("the end of the run", || {
        // As `sync` advises, since Karpenter would wait 15 minutes for a machine of the bad spec.
        let claims = claims_of(&fleet.clusters[0], "web");
        for claim in claims
            .iter()
            .filter(|it| it.is("Drifted") && !it.is("Registered"))
        {
            fleet.clusters[0]
                .delete(Kind::NODE_CLAIM, claim.name())
                .ok();
        }
        running.try_wait().unwrap()
    })?;
    assert!(status.success());
    assert_eq!(budgets(), before);
    Ok(())
}

#[test]
fn a_running_sync_carries_no_reverted_commit_on() -> Result {
    for is_pinned in [false, true] {
        let fleet = Fleet::<2>::start(WAVES)?;
        fleet.stand_ins[0].pause_replacing();
        let (commit, mark) = (fleet.commit(tags("web")), fleet.clusters[1].mark()?);
        let mut command = fleet.project.command(&["sync"]);
        command.args(["--rev", &commit].into_iter().filter(|_| is_pinned));
        let running = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        wait_for("the canary's write", || {
            (teams(&fleet)[0] == "web").then_some(())
        })?;
        fleet.commit(json!({}));
        fleet.stand_ins[0].resume_replacing();
        let output = running.wait_with_output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        let why = if is_pinned {
            "reverts a change of"
        } else {
            "the branch has moved on"
        };
        assert!(
            output.status.code() == Some(1) && said.contains(why),
            "{said}"
        );
        assert_eq!(writes(&fleet.clusters[1], mark), NO_WRITES);
    }
    Ok(())
}

#[test]
fn a_hub_on_a_slice_waits_for_the_canary_and_never_writes_to_it() -> Result {
    let fleet = Fleet::<2>::start(WAVES)?;
    let hub = Hub::start(
        &mut fleet
            .project
            .command(&["hub", "--poll", "1h", "-l", "env=prod"]),
    );
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let mark = fleet.clusters[0].mark()?;
    let revision = fleet.commit(tags("web"));
    await_state(&hub, "dev", "blocked");
    assert_eq!(teams(&fleet), [Value::Null, Value::Null]);
    assert_eq!(writes(&fleet.clusters[0], mark), NO_WRITES);
    assert_eq!(
        hub.report("status")["clusters"].as_array().unwrap().len(),
        1
    );

    fleet
        .project
        .read(&["sync", "-l", "env=dev", "--wait"])
        .exits(0);
    await_complete(&hub, &revision);
    assert_eq!(teams(&fleet), ["web", "web"]);
    Ok(())
}

#[test]
fn a_later_sync_takes_every_wave_back_whatever_the_commits_dates() -> Result {
    let fleet = Fleet::<2>::start(
        "health: {registrationFailingAfter: 3s}
rollout: {onFailure: rollback, waves: [{name: canary, clusters: env=dev}, {name: prod, approval: required}]}",
    )?;
    let project = &fleet.project;
    let of_class = |text: &str| {
        with(
            class("general"),
            json!({"spec": {"userData": format!("#!/bin/sh\n{text}")}}),
        )
    };
    project
        .put(&of_class("echo future"))
        .repo
        .commit_at("From a wrong clock", 2_100_000_000);
    project.read(&["sync", "--approve", "prod"]).exits(0);

    fleet.stand_ins[1].fail_at_boot("echo next");
    project.put(&of_class("echo next")).push();
    project.read(&["sync"]).exits(1).says("`--approve prod`");
    project
        .read(&["sync", "--approve", "prod"])
        .exits(1)
        .says("failed in prod, and is rolled back");
    assert_eq!(fleet.class_field("userData"), ["#!/bin/sh\necho future"; 2]);
    Ok(())
}

#[test]
fn a_shallow_checkout_that_lacks_a_clusters_commit_writes_nothing() -> Result {
    let fleet = Fleet::<2>::start(WAVES)?;
    let project = &fleet.project;
    fleet.commit(tags("a"));
    project.read(&["sync"]).exits(0);
    fleet.commit(tags("b"));
    fleet.commit(tags("c"));
    let checkout = project.home.path().join("checkout");
    let origin = format!("file://{}", project.repo.origin().display());
    project
        .repo
        .git(&["clone", "--depth=1", &origin, checkout.to_str().unwrap()]);
    let run = Run::of(project.bare_command().args(["sync", "--fleet", "checkout"]));
    run.exits(1).says("which this shallow checkout lacks");
    assert_eq!(teams(&fleet), ["a", "a"]);
    Ok(())
}

#[test]
fn sync_in_waves_stops_fighting_another_writer() -> Result {
    let fleet = Fleet::<2>::start(&format!("drift: {{heal: always}}\n{WAVES}"))?;
    fleet.stand_ins.iter().for_each(StandIn::pause_replacing);
    let (rival, mark) = (
        fleet.clusters[0].as_manager("rival"),
        fleet.clusters[0].mark()?,
    );
    fleet.commit(tags("web"));
    let mut running = fleet
        .project
        .command(&["sync"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let status = wait_for("the end of the run", || {
        if teams(&fleet)[0] == "web" {
            rival
                .merge_patch(
                    Kind::EC2_NODE_CLASS,
                    "general",
                    &json!({"spec": tags("mine")}),
                )
                .unwrap();
        }
        running.try_wait().unwrap()
    })?;
    assert!(!status.success());
    let written = writes(&fleet.clusters[0], mark);
    assert!(written.len() < 15, "{written:?}");
    Ok(())
}
