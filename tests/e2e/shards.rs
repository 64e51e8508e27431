//! Hubs that divide a fleet, on real API servers and one real PostgreSQL database.

use fleetwright_lab::StandIn;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::fleet::*;
use crate::support::*;

/// Gives a way to start a replica, by shard and data directory.
fn shards<'a>(
    fleet: &'a Fleet<3>,
    [a, b]: [&str; 2],
) -> Result<impl Fn(&str, &str) -> Hub + use<'a>> {
    let config = json!({"shards": [
        {"name": "a", "selector": a, "url": "http://127.0.0.1:9"},
        {"name": "b", "selector": b},
    ]});
    std::fs::write(
        fleet.project.home.path().join("config.yaml"),
        config.to_string(),
    )?;
    let start = fleet.hubs_on_one_database()?;
    Ok(move |shard: &str, name: &str| {
        let lease = format!("default/hub-{shard}");
        start(
            name,
            &[
                "--config",
                "config.yaml",
                "--shard",
                shard,
                "--lease",
                &lease,
                "--lease-seconds",
                "12",
            ],
        )
    })
}

fn named(clusters: &str) -> String {
    format!("fleetwright.dev/cluster in ({clusters})")
}

fn await_finding(hub: &Hub, cluster: &str, code: &str) {
    let status = hub.await_cluster("status", cluster, |it| it["findings"][0]["code"] == code);
    assert_eq!(status["health"], "unknown");
}

#[test]
fn a_change_passes_waves_that_span_two_shards_while_a_leader_is_killed() -> Result {
    let fleet = Fleet::<3>::start(
        "rollout: {waves: [{name: canary, clusters: env=dev}, {name: prod, maxParallel: 1}]}",
    )?;
    let replica = shards(&fleet, [&named("dev,prod"), &named("prod-2")])?;
    let (first, mut second, b) = (
        replica("a", "first"),
        replica("a", "second"),
        replica("b", "b"),
    );
    for (hub, cluster, owner) in [(&b, "prod", "a"), (&first, "prod-2", "b")] {
        let status = hub.await_cluster("status", cluster, |it| it["health"] == "healthy");
        assert_eq!(status["shard"]["name"], owner);
        assert!(hub.get("/").body.contains(&format!("/clusters/{cluster}")));
    }

    fleet.stand_ins.iter().for_each(StandIn::pause_replacing);
    let marks = fleet.clusters.each_ref().map(|it| it.mark().unwrap());
    let tags = json!({"team": "web"});
    let revision = fleet.commit(json!({"tags": tags}));
    await_state(&first, "dev", "replacing");
    await_state(&b, "prod-2", "queued");
    assert_eq!(
        fleet.class_field("tags"),
        [tags.clone(), Value::Null, Value::Null]
    );

    // Either shard may take the wave's one place.
    fleet.stand_ins[0].resume_replacing();
    let await_one_waiting = |a: &Hub| {
        fleetwright_lab::wait_for("a cluster that waits for the other shard's", || {
            let reasons = [(a, "prod"), (&b, "prod-2")]
                .map(|(hub, name)| cluster_in(&hub.report("rollout"), name)["reason"].clone());
            let written = fleet
                .class_field("tags")
                .iter()
                .filter(|it| **it == tags)
                .count();
            assert!(written < 3, "{reasons:?}");
            (written == 2 && reasons.contains(&json!("maxParallel is 1"))).then_some(())
        })
    };
    await_one_waiting(&first)?;
    first.signal(Signal::KILL);
    second.await_lead();
    await_state(&second, "dev", "done");
    await_one_waiting(&second)?;

    fleet.stand_ins.iter().for_each(StandIn::resume_replacing);
    await_complete(&second, &revision);
    await_complete(&b, &revision);
    for (cluster, mark) in fleet.clusters.iter().zip(marks) {
        let mut written = writes(cluster, mark);
        written.retain(|write| !write.contains("leases") && !write.starts_with("record"));
        assert_eq!(written, ["patch ec2nodeclasses/general"]);
    }
    Ok(())
}

#[test]
fn a_cluster_without_one_live_owner_is_unknown_and_is_not_written() -> Result {
    let fleet = Fleet::<3>::start("")?;
    // Both select `prod`, and neither selects `prod-2`.
    fleet
        .project
        .configure("clusters: [{name: dev}, {name: prod}, {name: prod-2}, {name: far}]")
        .push();
    let replica = shards(&fleet, [&named("dev,prod"), &named("far,prod")])?;
    let (a, b) = (replica("a", "a"), replica("b", "b"));
    let tags = json!({"team": "web"});
    a.await_in_sync("dev", &fleet.commit(json!({"tags": tags})));
    for hub in [&a, &b] {
        await_finding(hub, "prod", "several-shards");
        await_finding(hub, "prod-2", "no-shard");
    }
    b.await_cluster("status", "dev", |it| it["health"] == "healthy");
    // A healthy cluster that cannot get its change needs attention in every shard.
    fleet.commit(json!({"noSuchField": true}));
    b.await_report("fleet", |it| {
        let mut all = it["attention"].as_array().into_iter().flatten();
        all.any(|it| it["what"] == "not-delivered" && it["clusters"] == json!(["dev"]))
    });
    let page = b.send("GET", "/clusters/dev", &[], "");
    assert_eq!(page.headers["location"], "http://127.0.0.1:9/clusters/dev");

    a.signal(Signal::KILL);
    await_finding(&b, "dev", "shard-silent");
    assert!(b.get("/clusters/dev").body.contains("is silent"));
    assert_eq!(fleet.class_field("tags"), [tags, Value::Null, Value::Null]);
    Ok(())
}

#[test]
fn a_cluster_that_moves_with_a_bad_change_is_rolled_back_by_its_new_shard() -> Result {
    let fleet = Fleet::<3>::start("")?;
    let give_prod_to = |shard: &str| {
        let clusters = [("dev", "a"), ("prod", shard), ("prod-2", "b")];
        let clusters =
            clusters.map(|(name, shard)| json!({"name": name, "labels": {"shard": shard}}));
        let rollout = "{onFailure: rollback, waves: [{name: all}]}";
        fleet.project.configure(&format!(
            "clusters: {}\nrollout: {rollout}\nhealth: {{registrationFailingAfter: 3s}}",
            json!(clusters)
        ));
    };
    give_prod_to("b");
    let replica = shards(&fleet, ["shard=a", "shard=b"])?;
    let revision = fleet.commit(json!({"tags": {"team": "web"}}));
    let (a, b) = (replica("a", "a"), replica("b", "b"));
    await_complete(&a, &revision);
    await_complete(&b, &revision);

    give_prod_to("a");
    fleet.commit(json!({"tags": {"team": "web"}, "userData": FATAL}));
    for (hub, name) in [(&a, "dev"), (&a, "prod"), (&b, "prod-2")] {
        hub.await_report("rollout", |it| {
            let reason = cluster_in(it, name)["reason"].as_str();
            reason.is_some_and(|it| it.starts_with("rolled back from"))
        });
    }
    assert_eq!(fleet.class_field("userData"), [const { Value::Null }; 3]);
    Ok(())
}
