//! Replicas that share a Lease on a real API server, and a real PostgreSQL database.

use fleetwright_lab::{self as lab, Kind, Kubeconfig, StandIn, User, wait_for};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::fleet::*;
use crate::support::*;

const WAVES: &str = "rollout: {waves: [{name: canary, clusters: env=dev}, {name: prod, approval: required, maxParallel: 1}]}";

fn replicas<const N: usize>(fleet: &Fleet<N>, lease_seconds: &str) -> Result<impl Fn(&str) -> Hub> {
    let start = fleet.hubs_on_one_database()?;
    Ok(move |name: &str| {
        start(
            name,
            &["--lease", "default/hub", "--lease-seconds", lease_seconds],
        )
    })
}

/// Two leaders fall in one rollout: one at the canary's gate, and one within the next wave.
fn hands_over_twice(
    blow: Signal,
    afterwards: impl FnOnce(&Fleet<3>, [Hub; 2], &Hub) -> Result,
) -> Result {
    let fleet = Fleet::<3>::start(WAVES)?;
    let replica = replicas(&fleet, "12")?;
    let (first, mut second) = (replica("first"), replica("second"));
    first.await_report("rollout", |rollout| rollout["state"] == "complete");
    fleet.stand_ins.iter().for_each(StandIn::pause_replacing);
    let marks = fleet
        .clusters
        .each_ref()
        .map(|cluster| cluster.mark().unwrap());
    let tags = json!({"team": "web"});
    let revision = fleet.commit(json!({"tags": tags}));
    // A killed or frozen leader loses the history entries that it has yet to store.
    let assigned_up_to = |hub: &Hub, last: &str| {
        wait_for("the history", || {
            let history = hub.report("history?kind=assigned");
            let entries = history["entries"].as_array()?.iter();
            let entries = entries.filter(|it| it["details"]["revision"] == revision);
            Some(Vec::from_iter(entries.map(|it| it["cluster"].clone())))
                .filter(|names| names.contains(&json!(last)))
        })
    };
    await_state(&first, "dev", "replacing");
    assigned_up_to(&first, "dev")?;

    first.signal(blow);
    second.await_lead();
    let mut third = replica("third");
    await_state(&second, "dev", "replacing");
    assert_eq!(
        fleet.class_field("tags"),
        [tags.clone(), Value::Null, Value::Null]
    );
    fleet.stand_ins[0].resume_replacing();
    // Through the replica that stands by.
    for name in ["prod", "prod-2"] {
        await_state(&third, name, "awaiting-approval");
    }
    fleet.project.operate(&third, &["approve", "prod"]).exits(0);
    await_state(&second, "prod", "replacing");
    assigned_up_to(&second, "prod")?;

    second.signal(blow);
    third.await_lead();
    await_state(&third, "prod-2", "queued");
    assert_eq!(fleet.class_field("tags"), [tags.clone(), tags, Value::Null]);
    fleet.stand_ins.iter().for_each(StandIn::resume_replacing);
    await_complete(&third, &revision);
    for (cluster, mark) in fleet.clusters.iter().zip(marks) {
        let mut written = writes(cluster, mark);
        written.retain(|write| !write.contains("leases") && !write.starts_with("record"));
        assert_eq!(written, ["patch ec2nodeclasses/general"]);
    }
    assert_eq!(assigned_up_to(&third, "prod-2")?, ["prod-2", "prod", "dev"]);
    afterwards(&fleet, [first, second], &third)
}

#[test]
fn a_killed_leader_hands_over_with_no_wave_skipped_or_repeated() -> Result {
    hands_over_twice(Signal::KILL, |_, _, _| Ok(()))
}

#[test]
fn a_frozen_leader_hands_over_and_stops_when_it_thaws() -> Result {
    hands_over_twice(Signal::STOP, |fleet, frozen, leader| {
        // So that they wake to clusters that differ from what they remember.
        let later = fleet.project.put(&pool("spare")).push();
        let rests = |rollout: &Value| {
            rollout["revision"] == later
                && cluster_in(rollout, "prod")["state"] == "awaiting-approval"
        };
        leader.await_report("rollout", rests);
        // The leader reports the canary's verdict before it has saved it.
        wait_for("the canary's record", || {
            let class = fleet.clusters[0]
                .get(Kind::EC2_NODE_CLASS, "general")
                .ok()?;
            let record = class["metadata"]["annotations"]["fleetwright.dev/rollout"].as_str()?;
            let record: Value = serde_json::from_str(record).ok()?;
            (record["verdict"] == "passed" && record["release"]["key"] == later).then_some(())
        })?;
        let marks = fleet
            .clusters
            .each_ref()
            .map(|cluster| cluster.mark().unwrap());
        for mut hub in frozen {
            hub.signal(Signal::CONT);
            assert_eq!(hub.await_exit().code(), Some(2));
            assert!(
                hub.log().contains("this hub has stopped, since"),
                "{}",
                hub.log()
            );
        }
        for (cluster, mark) in fleet.clusters.iter().zip(marks) {
            let sent = writes(cluster, mark);
            assert!(
                sent.iter().all(|write| write.contains("leases")),
                "{sent:?}"
            );
        }
        assert!(rests(&leader.report("rollout")));
        assert_eq!(leader.report("history")["store"]["faults"], 0);
        Ok(())
    })
}

#[test]
fn a_leader_that_is_stopped_gives_up_its_lease() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let leader = replicas(&fleet, "3600")?("first");
    assert!(leader.terminate().success());
    // It would otherwise wait for an hour.
    replicas(&fleet, "3600")?("second").await_lead();
    Ok(())
}

#[test]
fn a_successor_goes_on_from_the_last_leaders_commit_while_git_is_down() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let replica = replicas(&fleet, "12")?;
    // It leads once, and so pins a commit that is old by its next turn.
    assert!(replica("first").terminate().success());
    let second = replica("second");
    let revision = fleet.commit(json!({"tags": {"team": "web"}}));
    second.await_in_sync("dev", &revision);
    let mut first = replica("first");

    let origin = fleet.project.repo.origin();
    std::fs::rename(origin, origin.with_extension("away"))?;
    assert!(second.terminate().success());
    first.await_lead();
    let drift = first.await_cluster("drift", "dev", |drift| drift["revision"].is_string());
    assert_eq!(drift["revision"], revision);
    assert_eq!(fleet.class_field("tags"), [json!({"team": "web"})]);
    Ok(())
}

#[test]
fn a_hub_that_cannot_read_its_database_delivers_nothing_since_it_may_be_paused() -> Result {
    let cluster = lab::cluster()?;
    let project = Project::new(&[("dev", &cluster)]);
    let hub =
        Hub::start(&mut project.command(&["hub", "--database", &(lab::database()? + "_typo")]));
    hub.await_cluster("drift", "dev", |drift| drift["state"] == "behind");
    hub.await_report("rollout", |it| {
        it["error"].to_string().contains("does not exist")
    });
    assert!(hub.terminate().success());
    assert_eq!(cluster.writes()?, []);
    Ok(())
}

#[test]
fn a_replica_that_could_not_lead_does_not_start_and_a_stranger_gets_no_database() -> Result {
    let cluster = lab::cluster()?;
    let (project, database) = (Project::new(&[("dev", &cluster)]), lab::database()?);
    let context = cluster.context().token(&cluster.token(User::Admin));
    Kubeconfig::default()
        .with("dev", context)
        .write(project.kubeconfig())?;
    let hub = |args: &[&str]| {
        let mut command = project.command(&[
            "hub",
            "--listen",
            "127.0.0.1:0",
            "--management-context",
            "dev",
        ]);
        command.env("FLEETWRIGHT_DATABASE", &database).args(args);
        command
    };
    let leader = Hub::start(&mut hub(&["--lease", "default/hub"]));
    let typo = format!("{database}_typo");
    for (args, refusal) in [
        (&["--lease", "default/hub", "--rev", "typo"][..], "typo"),
        (
            &["--lease", "default/hub", "--database", &typo],
            "does not exist",
        ),
        (
            &["--lease", "default/other"],
            "belongs to the hub with `--lease default/hub`",
        ),
        (&[], "belongs to the hub with `--lease default/hub`"),
    ] {
        Run::of(&mut hub(args)).exits(2).says(refusal);
    }
    leader.await_in_sync("dev", &project.put(&pool("later")).push());
    Ok(())
}
