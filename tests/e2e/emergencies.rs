//! The emergency commands, writes by other runs, and the audit record, on real API servers.

use fleetwright_lab::{Json, Kind, wait_for};
use serde_json::{Value, json};

use crate::support::fleet::*;
use crate::support::*;

const WAVES: &str =
    "rollout: {waves: [{name: canary, clusters: env=dev}, {name: prod, approval: required}]}";

fn limited(cpu: u32) -> Value {
    with(pool("web"), json!({"spec": {"limits": {"cpu": cpu}}}))
}

fn limit(fleet: &Fleet<2>) -> Value {
    fleet.clusters[1].get(Kind::NODE_POOL, "web").unwrap()["spec"]["limits"]["cpu"].take()
}

/// A hub whose production wave has a change to `userData` awaiting approval.
fn with_a_change_waiting() -> Result<(Fleet<2>, Hub, String)> {
    let fleet = Fleet::<2>::start(WAVES)?;
    let hub = fleet.project.hub();
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let waiting = fleet.commit(json!({"userData": "#!/bin/sh\necho s3cr3t"}));
    await_state(&hub, "prod", "awaiting-approval");
    Ok((fleet, hub, waiting))
}

#[test]
fn an_expedited_commit_arrives_alone_outlasts_a_rollback_and_is_on_record() -> Result {
    let (fleet, hub, _) = with_a_change_waiting()?;
    let project = &fleet.project;
    let expedite = |commit: &str, more: &[&str]| {
        let args = [
            "rollout", "expedite", commit, "-l", "env=prod", "--reason", "INC-42",
        ];
        project.operate(&hub, &[&args, more].concat())
    };
    let (fix, mark) = (
        project.put(&limited(2000)).push(),
        fleet.clusters[1].mark()?,
    );
    expedite(&fix, &["--dry-run"])
        .exits(1)
        .says("No node is replaced")
        .says("1000 → 2000");
    assert_eq!(writes(&fleet.clusters[1], mark), NO_WRITES);
    let second = project.put(&limited(3000)).push();
    expedite(&second, &[])
        .exits(2)
        .says("spec.limits.cpu")
        .says("builds on a commit that this cluster lacks");
    expedite(&fix[..7], &[]).exits(0);
    assert_eq!(
        (limit(&fleet), fleet.class_field("userData")[1].is_null()),
        (json!(2000), true)
    );
    project
        .read(&["drift", "--cluster", "prod"])
        .says("is expedited for spec.limits.cpu");

    project.repo.git(&["checkout", "-b", "side"]);
    project.put(&limited(1));
    project.repo.git(&["commit", "-am", "Unmerged"]);
    project.repo.git(&["push", "origin", "side"]);
    let side = project.repo.git(&["rev-parse", "HEAD"]);
    expedite(side.trim(), &[])
        .exits(2)
        .says("not on the followed branch");

    hub.await_report("rollout", |it| {
        it["waves"][1]["revision"] == second && it["waves"][1]["plan"].is_string()
    });
    project.operate(&hub, &["approve", "prod"]).exits(0);
    await_complete(&hub, &second);
    assert_eq!(limit(&fleet), 3000);
    project.operate(&hub, &["rollout", "rollback"]).exits(0);
    wait_for("the rollback", || (limit(&fleet) != 3000).then_some(()))?;
    assert_eq!(limit(&fleet), 2000);

    let bypass = hub.await_entries("kind=bypass", 1).remove(0);
    assert_eq!(
        (&bypass["actor"], &bypass["cluster"]),
        (&json!("on-call"), &json!("prod"))
    );
    assert_eq!(
        bypass["details"],
        json!({"what": "expedite", "revision": fix, "reason": "INC-42"})
    );
    project
        .operate(&hub, &["rollout", "expedite", "--cancel", &fix])
        .exits(0);
    assert_eq!(limit(&fleet), 1000);
    Ok(())
}

#[test]
fn direct_commands_need_no_hub_and_the_next_one_records_them_and_says_when_they_are_overdue()
-> Result {
    let (fleet, hub, waiting) = with_a_change_waiting()?;
    let (project, prod) = (&fleet.project, &fleet.clusters[1]);
    hub.await_entries("cluster=prod", 1);
    assert!(hub.terminate().success());
    let direct = |args: &[&str]| {
        project.read(
            &[
                args,
                &[
                    "--direct",
                    "--cluster",
                    "prod",
                    "--as",
                    "ada",
                    "--reason",
                    "INC-7",
                ],
            ]
            .concat(),
        )
    };
    let zone =
        claims_of(prod, "web")[0]["metadata"]["labels"]["topology.kubernetes.io/zone"].take();
    let requirements = || {
        prod.get(Kind::NODE_POOL, "web").unwrap()["spec"]["template"]["spec"]["requirements"].take()
    };
    let before = requirements();
    direct(&["zone", "avoid", "us-east-1z"])
        .exits(2)
        .says("none of these clusters has the zone");
    direct(&["zone", "restore", zone.text()])
        .exits(2)
        .says("none of these clusters avoids");
    direct(&["zone", "avoid", zone.text(), "--for", "1s"])
        .exits(0)
        .says("replaces");
    direct(&["rollout", "expedite", &waiting]).exits(0);
    let narrowed = requirements();
    assert_eq!(narrowed[1]["values"], json!([zone]));

    let (receiver, mark) = (Receiver::start(), prod.mark()?);
    let hub = project.hub_with(&receiver.config());
    let alert = receiver.await_message(|it| it["code"] == "intervention-overdue");
    assert!(alert.to_string().contains("INC-7"), "{alert}");
    let told = Value::from(hub.await_entries("actor=ada", 3)).to_string();
    assert!(
        told.contains("is avoided (INC-7") && told.contains("is expedited: spec.userData"),
        "{told}"
    );
    for report in [
        "history",
        "drift",
        "plan",
        "status",
        "rollout",
        "clusters/prod",
        "clusters/prod/pools/web",
    ] {
        assert!(
            !hub.report(report).to_string().contains("s3cr3t"),
            "{report}"
        );
    }
    assert!(
        writes(prod, mark)
            .iter()
            .all(|it| !it.contains("patch nodepools"))
    );
    assert_eq!(requirements(), narrowed);
    let page = hub.get("/clusters/prod").body;
    assert!(
        page.contains("avoided in prod")
            && page.contains(&format!("zone {} is avoided", zone.text())),
        "{page}"
    );
    fleet.stand_ins[1].settle()?;
    project
        .operate(&hub, &["zone", "restore", zone.text()])
        .exits(0)
        .says("No node is replaced");
    assert_eq!(requirements(), before);
    receiver.await_message(|it| it["code"] == "intervention-overdue" && it["status"] == "resolved");
    Ok(())
}

#[test]
fn a_hub_leaves_a_hotfix_from_another_branch_to_heal_and_shows_its_revision() -> Result {
    for settings in [WAVES, ""] {
        let fleet = Fleet::<2>::start(settings)?;
        let (project, hub) = (&fleet.project, fleet.project.hub());
        hub.await_report("rollout", |rollout| rollout["state"] == "complete");
        project.repo.git(&["checkout", "-b", "hotfix"]);
        project.put(&limited(2000));
        project.repo.git(&["commit", "-am", "Raise the limit"]);
        project.repo.git(&["push", "origin", "hotfix"]);
        let hotfix = project.repo.git(&["rev-parse", "HEAD"]).trim().to_owned();
        project
            .read(&[
                "sync",
                "--all-at-once",
                "--rev",
                "hotfix",
                "--cluster",
                "prod",
                "--as",
                "ada",
            ])
            .exits(0);

        let rollout = await_state(&hub, "prod", "blocked");
        let prod = cluster_in(&rollout, "prod");
        assert_eq!(
            (&prod["revision"], &prod["synced"]["by"]),
            (&json!(hotfix), &json!("ada"))
        );
        assert!(
            prod["reason"].text().contains("not on the branch"),
            "{prod}"
        );
        hub.await_cluster("drift", "prod", |it| it["state"] == "drifted");
        let write = hub.await_entries("kind=write&cluster=prod", 1).remove(0);
        assert_eq!(
            write["details"]["fields"],
            json!([{"path": "spec.limits.cpu", "from": "1000", "to": "2000"}])
        );
        assert_eq!(limit(&fleet), 2000);

        project
            .operate(
                &hub,
                &["approve", "--hold", "overwrite", "--cluster", "prod"],
            )
            .exits(0);
        hub.await_cluster("drift", "prod", |it| it["state"] == "in-sync");
        assert_eq!(limit(&fleet), 1000);
    }
    Ok(())
}

#[test]
fn a_sync_past_the_waves_is_a_bypass_that_the_hub_shows_and_keeps() -> Result {
    let fleet = Fleet::<2>::start(&WAVES.replace("env=dev", "env=dev, soak: 1h"))?;
    let (project, hub) = (&fleet.project, fleet.project.hub());
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    let commit = project.put(&limited(2000)).push();
    await_state(&hub, "dev", "soaking");
    project
        .read(&["sync", "--all-at-once", "--as", "ada", "--reason", "INC-9"])
        .exits(0);
    hub.await_report("rollout", |it| cluster_in(it, "prod")["revision"] == commit);
    let bypasses = hub.await_entries("kind=bypass&cluster=prod&actor=ada", 2);
    let details = Value::from_iter(bypasses.iter().map(|it| it["details"].clone()));
    assert_eq!(
        details,
        json!([
            {"what": "approval", "wave": "prod", "revision": commit, "reason": "INC-9"},
            {"what": "all-at-once", "revision": commit, "reason": "INC-9"},
        ])
    );

    project
        .operate(&hub, &["rollout", "skip", "dev", "--reason", "no traffic"])
        .exits(0);
    await_complete(&hub, &commit);
    assert_eq!(limit(&fleet), 2000);
    let canary = hub.report("rollout")["waves"][0].take();
    assert_eq!(
        (&canary["passed"], &canary["skipped"]),
        (&Value::Null, &json!(commit))
    );
    let told = Value::from(hub.await_entries("kind=rollout,bypass&since=1h", 6)).to_string();
    assert!(
        told.contains("without the proof of dev (no traffic)")
            && !told.contains(&format!("canary passed {commit:.7}")),
        "{told}"
    );
    Ok(())
}

#[test]
fn a_cluster_can_be_paused_alone_with_a_reason_and_an_end() -> Result {
    let fleet = Fleet::<2>::start("")?;
    let (project, receiver) = (&fleet.project, Receiver::start());
    let hub = project.hub_with(&receiver.config());
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");
    project
        .operate(
            &hub,
            &[
                "rollout", "pause", "-l", "env=prod", "--reason", "sale", "--for", "1s",
            ],
        )
        .exits(0);
    project
        .operate(
            &hub,
            &[
                "rollout", "freeze", "dev", "--reason", "demo", "--for", "1s",
            ],
        )
        .exits(0);
    let commit = project.put(&limited(2000)).push();
    hub.await_in_sync("dev", &commit);
    await_state(&hub, "prod", "paused");
    for (cause, reason) in [("pause", "sale"), ("freeze", "demo")] {
        let alert =
            receiver.await_message(|it| it["cause"] == format!("intervention-overdue:{cause}"));
        assert!(alert.to_string().contains(reason), "{alert}");
    }
    project
        .operate(&hub, &["rollout", "resume"])
        .exits(2)
        .says("name it: prod");
    project
        .read(&["sync"])
        .exits(1)
        .says("paused by on-call (sale");
    assert_eq!(limit(&fleet), 1000);
    project
        .operate(&hub, &["rollout", "resume", "prod"])
        .exits(0);
    await_complete(&hub, &commit);
    assert_eq!(limit(&fleet), 2000);
    Ok(())
}

#[test]
fn every_commit_of_a_push_and_every_pool_made_or_deleted_by_hand_is_on_record() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let (project, hub) = (&fleet.project, fleet.project.hub());
    hub.await_entries("cluster=dev", 1);
    for (cpu, author) in [
        (1001, "=Ada, L <ada@fleetwright.invalid>"),
        (1002, "Bo <bo@fleetwright.invalid>"),
    ] {
        project.put(&limited(cpu));
        project
            .repo
            .git(&["commit", "-am", "Raise the limit", "--author", author]);
    }
    project.repo.git(&["push", "origin", "main"]);
    let commits = hub.await_entries("kind=commit", 3);
    assert_eq!(
        [&commits[0]["actor"], &commits[1]["actor"]],
        ["Bo", "=Ada, L"]
    );
    let csv = project
        .operate(&hub, &["history", "--actor", "=Ada, L", "-o", "csv"])
        .exits(0)
        .says("Records begin on");
    assert_eq!(csv.stdout.lines().count(), 2, "{csv}");
    assert!(csv.stdout.contains(",commit,\"'=Ada, L\","), "{csv}");
    project
        .operate(&hub, &["history", "--actor", "nobody"])
        .exits(2);

    let dev = fleet.clusters[0].as_manager("kubectl-create");
    dev.create(&pool("rogue"))?;
    assert_eq!(
        hub.await_entries("kind=object-created", 1)[0]["actor"],
        "kubectl-create"
    );
    dev.delete(Kind::NODE_POOL, "rogue")?;
    hub.await_entries("kind=object-deleted", 1);
    // What the hub itself makes and deletes is a `write`.
    hub.await_in_sync("dev", &project.put(&pool("own")).push());
    hub.await_in_sync(
        "dev",
        &project
            .remove("own")
            .configure("retire: [{name: own}]")
            .push(),
    );
    hub.await_entries("kind=write&pool=own", 2);
    assert_eq!(
        hub.await_entries("kind=object-created,object-deleted", 2)
            .len(),
        2
    );
    Ok(())
}

#[test]
fn a_hub_leaves_a_sync_that_went_back_and_an_expedite_from_another_branch_to_heal() -> Result {
    let fleet = Fleet::<2>::start("")?;
    let (project, hub) = (&fleet.project, fleet.project.hub());
    let is_held = || {
        hub.await_cluster("drift", "prod", |it| it["state"] == "drifted");
        hub.await_hold("prod");
    };
    let good = project.put(&limited(2000)).push();
    hub.await_in_sync("prod", &project.put(&limited(1500)).push());
    let back = [
        "sync",
        "--all-at-once",
        "--cluster",
        "prod",
        "--allow",
        "stale",
        "--rev",
        &good,
    ];
    project.read(&back).exits(0);
    is_held();
    assert_eq!(limit(&fleet), 2000);
    hub.await_in_sync("prod", &project.put(&limited(2000)).push());

    project.repo.git(&["checkout", "-b", "hotfix"]);
    project.put(&limited(3000));
    project.repo.git(&["commit", "-am", "Raise the limit"]);
    project.repo.git(&["push", "origin", "hotfix"]);
    let hotfix = project.repo.git(&["rev-parse", "HEAD"]);
    let expedite = [
        "rollout",
        "expedite",
        hotfix.trim(),
        "--direct",
        "--reason",
        "INC-1",
    ];
    Run::of(project.bare_command().args(expedite))
        .exits(2)
        .says("name the branch");
    project
        .read(&[&expedite[..], &["--rev", "hotfix"]].concat())
        .exits(0);
    is_held();
    assert_eq!(limit(&fleet), 3000);
    project.repo.git(&["checkout", "main"]);
    // As a squash merge does, this gives the same change another id.
    for cpu in [3000, 3500] {
        hub.await_in_sync("prod", &project.put(&limited(cpu)).push());
        assert_eq!(limit(&fleet), cpu);
    }
    Ok(())
}
