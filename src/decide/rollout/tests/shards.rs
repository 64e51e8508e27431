//! Two shards: `a` has `dev` and `p1`, and `b` has `p2` and `p3`.

use serde_json::json;

use super::rig::{BROKEN, Driver, Rig, spec};
use super::site::Site;
use super::waves::ONE_AT_A_TIME;
use crate::decide::rollout::*;
use crate::repo::fleet::{Shard, Shards};

fn shard(own: &str) -> Driver {
    let all = [("a", "env in (dev,p1)"), ("b", "env in (p2,p3)")].map(|(name, selector)| Shard {
        name: name.into(),
        selector: selector.parse().unwrap(),
        url: None,
    });
    let mut driver = Driver::new(Rollout::default());
    driver.selection.shards = Some(Shards {
        own: own.into(),
        all: all.into(),
    });
    driver
}

fn sharded(rollout: &str) -> Rig {
    let mut rig = Rig::plain(rollout);
    rig.drivers = vec![shard("a"), shard("b")];
    rig.run(2);
    rig
}

/// Production never finishes replacing its nodes.
fn stalled(name: &str) -> Vec<serde_json::Value> {
    let mut objects = spec("v1", 100);
    objects[1]["spec"]["disruption"] =
        json!({"budgets": [{"nodes": if name == "dev" { "1" } else { "0" }}]});
    objects
}

#[test]
fn a_change_passes_the_waves_across_shards_and_a_broken_one_stops_at_the_canary() {
    let mut rig = sharded("");
    rig.push("v1", 100).run_until("dev", Phase::Soaking);
    assert_eq!(rig.user_data(), ["v1", "v0", "v0", "v0"]);
    assert_eq!(rig.run(15).user_data(), ["v1"; 4]);
    assert_eq!(
        rig.push(BROKEN, 100).run(20).user_data(),
        [BROKEN, "v1", "v1", "v1"]
    );
}

#[test]
fn the_limits_of_a_wave_count_every_shards_clusters() {
    let share = ONE_AT_A_TIME.replace("maxParallel: 1", "maxParallel: 67%");
    for (limit, started, reason) in [
        (ONE_AT_A_TIME, 1, "maxParallel is 1"),
        (&share, 2, "maxParallel is 2"),
        ("maxNodesReplacing: 3", 1, "maxNodesReplacing"),
    ] {
        let mut rig = sharded(limit);
        let count = |rig: &Rig| {
            rig.user_data()[1..]
                .iter()
                .filter(|it| **it == "v1")
                .count()
        };
        assert_eq!(count(rig.commit(stalled).run(12)), started, "{limit}");
        let waiting = &rig.drivers[1].outcome.clusters["p3"].reason;
        assert!(waiting.contains(reason), "{waiting}");

        // Neither a shard that is gone nor one that has just started frees a place.
        rig.drivers.remove(0);
        assert_eq!(count(rig.run(2)), started, "{limit}");
        rig.drivers.insert(0, shard("a"));
        assert_eq!(count(rig.run(2)), started, "{limit}");
    }
}

#[test]
fn a_failure_in_one_shard_stops_the_rest_of_its_wave_in_the_other() {
    let mut rig = sharded(ONE_AT_A_TIME);
    rig.push("v1", 100).run_until("p1", Phase::Replacing);
    assert_eq!(rig.fail("p1").run(30).user_data(), ["v1", "v1", "v0", "v0"]);
    assert_eq!(
        rig.drivers[1].outcome.clusters["p2"].reason,
        "halted, since p1 failed on c000001"
    );
}

#[test]
fn a_failure_halts_or_rolls_back_the_clusters_that_have_started_in_the_other_shard() {
    for (on_failure, left) in [("halt", "v1"), ("rollback", "v0")] {
        let mut rig = sharded(&format!("onFailure: {on_failure}"));
        rig.commit(stalled).run(12);
        assert_eq!(rig.user_data(), ["v1"; 4]);
        assert_eq!(rig.fail("p3").run(30).user_data(), [left; 4]);
        for (name, shard) in [("dev", 0), ("p1", 0), ("p2", 1)] {
            assert_eq!(
                rig.drivers[shard].outcome.clusters[name].phase,
                Phase::Halted
            );
        }

        let resume = Command::Resume { only: None };
        let refusal = rig.recover("p3").try_command(&resume).unwrap_err();
        assert!(
            refusal
                .to_string()
                .starts_with("p3 has failed in another shard")
        );
        for _ in 0..2 {
            rig.drivers.reverse();
            rig.command(&resume).run(2);
        }
        assert_eq!(rig.run(15).user_data(), ["v1"; 4]);
        assert!(rig.drivers.iter().all(|it| it.outcome.halts.is_empty()));
    }
}

#[test]
fn a_failure_reaches_a_cluster_that_has_passed_a_later_commit_with_the_same_change() {
    for labels in [None, Some(json!({"labels": {"team": "shop"}}))] {
        let mut rig = sharded("onFailure: rollback");
        rig.commit(stalled).run(12);
        rig.commit(|name| {
            let mut objects = stalled(name);
            if name == "dev" {
                objects[1]["spec"]["limits"]["cpu"] = 200.into();
                if let Some(labels) = &labels {
                    objects[1]["spec"]["template"]["metadata"] = labels.clone();
                }
            }
            objects
        });
        assert_eq!(rig.run(12).limits()[0], 200);
        assert_eq!(rig.fail("p3").run(30).user_data(), ["v0"; 4], "{labels:?}");
    }
}

#[test]
fn a_fix_goes_to_the_halted_clusters_of_every_shard() {
    let mut rig = sharded("");
    rig.commit(stalled).run(12).fail("p3").run(5);
    assert_eq!(
        rig.recover("p3").push("v2", 100).run(40).user_data(),
        ["v2"; 4]
    );
    assert!(rig.drivers.iter().all(|it| it.outcome.is_complete));
}

#[test]
fn an_empty_canary_does_not_let_the_other_shards_production_go_first() {
    let mut rig = Rig::plain("");
    *rig.site("dev") = Site::default();
    rig.push("v1", 100).drivers = vec![shard("a"), shard("b")];
    assert_eq!(rig.run(20).user_data(), ["v1", "v0", "v0", "v0"]);
    assert_eq!(rig.phase("dev"), Phase::NeedsOperator);
}

#[test]
fn only_its_own_shard_decides_a_gate() {
    let mut rig = sharded("");
    rig.push("v1", 100).run_until("dev", Phase::Soaking);
    let owner = rig.drivers.remove(0);
    assert_eq!(rig.run(20).user_data(), ["v1", "v0", "v0", "v0"]);
    rig.drivers.insert(0, owner);
    assert_eq!(rig.run(15).user_data(), ["v1"; 4]);
}

#[test]
fn a_shard_that_has_never_reported_may_have_a_failure() {
    let mut rig = Rig::plain("");
    rig.drivers = vec![shard("a")];
    assert_eq!(rig.push("v0", 1).run(15).limits(), [100; 4]);
    assert!(
        rig.reason("dev")
            .ends_with("`b` has yet to read its clusters")
    );
    rig.drivers.push(shard("b"));
    assert_eq!(rig.run(15).limits(), [1; 4]);
}

#[test]
fn a_stuck_cluster_that_is_only_observed_gives_up_its_place() {
    let mut rig = sharded(ONE_AT_A_TIME);
    rig.push("v1", 100)
        .run_until("p1", Phase::Replacing)
        .fail("p1")
        .run(5);
    rig.clusters[1]["mode"] = "observe".into();
    assert_eq!(
        rig.push("v2", 100).run(40).user_data(),
        ["v2", "v1", "v2", "v2"]
    );
}

#[test]
fn a_pause_at_one_shard_holds_in_all_until_it_is_resumed() {
    let mut rig = sharded("");
    rig.drivers.reverse();
    rig.command(&Command::Pause {
        clusters: Vec::new(),
    });
    assert_eq!(rig.push("v0", 1).run(15).limits(), [100; 4]);
    rig.drivers.reverse();
    rig.command(&Command::Resume { only: None });
    assert_eq!(rig.run(15).limits(), [1; 4]);
}

#[test]
fn a_shard_that_cannot_hear_the_others_starts_no_cluster() {
    let mut rig = sharded("");
    let loads = rig.loads.take();
    assert_eq!(rig.push("v0", 1).run(15).limits(), [100; 4]);
    assert!(rig.reason("dev").ends_with("the database is down"));
    rig.loads = loads;
    assert_eq!(rig.run(15).limits(), [1; 4]);
}
