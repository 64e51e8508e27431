//! Which cluster gets which release, and when.

use serde_json::json;

use super::rig::{BROKEN, Driver, Rig, Site, spec};
use crate::decide::rollout::*;

pub const APPROVAL: &str =
    "waves: [{name: canary, clusters: env=dev, soak: 5m}, {name: prod, approval: required}]";
pub const ONE_AT_A_TIME: &str =
    "waves: [{name: canary, clusters: env=dev, soak: 5m}, {name: prod, maxParallel: 1}]";

#[test]
fn production_gets_a_change_once_the_canary_has_replaced_its_nodes_and_soaked() {
    let mut rig = Rig::plain("");
    rig.push("v1", 100).run_until("dev", Phase::Soaking);
    assert!(rig.sites["dev"].has_settled());
    assert_eq!(rig.run(4).user_data(), ["v1", "v0", "v0", "v0"]);
    assert_eq!(rig.reason("p1"), "waits for wave canary");
    assert_eq!(rig.run(1).user_data(), ["v1"; 4]);
    rig.run_to_the_end();
}

#[test]
fn a_node_that_only_registers_proves_nothing() {
    let mut rig = Rig::plain("");
    rig.site("dev").never_initializes = true;
    assert_eq!(rig.push("v1", 100).run(20).phase("dev"), Phase::Proving);
    assert!(rig.reason("dev").ends_with("to initialize"));
}

#[test]
fn a_stream_of_commits_restarts_the_gate_and_says_so() {
    let mut rig = Rig::plain("");
    for cpu in 1..=4 {
        rig.push("v0", cpu).run(3);
    }
    assert_eq!(rig.limits(), [4, 100, 100, 100]);
    assert!(rig.reason("dev").ends_with("restarted this gate 3 times"));
    assert_eq!(rig.run_to_the_end().limits(), [4; 4]);
}

#[test]
fn a_commit_that_leaves_the_canary_alone_does_not_restart_its_soak() {
    let mut rig = Rig::plain("");
    rig.push("v0", 1).run(4).push("v0", 1).run(2);
    assert_eq!(rig.limits(), [1; 4]);
}

#[test]
fn a_commit_that_is_fixed_or_reverted_in_its_soak_never_reaches_production() {
    for fixed in [50, 100] {
        let mut rig = Rig::plain("");
        rig.push("v0", 1).run(4).push("v0", fixed);
        for _ in 0..8 {
            assert!(!rig.run(1).limits().contains(&1));
        }
        rig.assert_complete();
    }
}

#[test]
fn a_running_sync_stops_when_its_branch_moves_and_a_pinned_one_only_for_a_revert() {
    for (is_pinned, next, expected) in [
        (false, ("v0", 100), 100),
        (false, ("v1", 1), 100),
        (true, ("v0", 100), 100),
        (true, ("v1", 1), 1),
    ] {
        let mut rig = Rig::plain("");
        rig.push("v0", 1)
            .sync(Job {
                is_pinned,
                ..Job::default()
            })
            .run(2);
        rig.push(next.0, next.1).run(8);
        assert_eq!(
            rig.limits(),
            [1, expected, expected, expected],
            "{}",
            rig.describe()
        );
        assert_eq!(rig.user_data(), ["v0"; 4]);
    }
}

#[test]
fn a_canary_that_is_away_or_has_no_node_waits_for_an_operator() {
    for (is_away, phase) in [(false, Phase::NeedsOperator), (true, Phase::Unreachable)] {
        let mut rig = Rig::plain("");
        for claim in ["NodeClaim/web-0", "NodeClaim/web-1"] {
            rig.site("dev").server.remove(claim);
        }
        rig.site("dev").is_away = is_away;
        rig.push("v1", 100).run(15);
        assert_eq!((rig.phase("dev"), rig.user_data()[1]), (phase, "v0"));
        assert_eq!(rig.skip("dev").run(12).user_data()[1..], ["v1"; 3]);
        rig.site("dev").is_away = false;
        assert_eq!(rig.run(2).user_data(), ["v1"; 4]);
    }
}

#[test]
fn a_canary_whose_context_points_at_an_empty_cluster_does_not_let_production_go_first() {
    let mut rig = Rig::plain("");
    *rig.site("dev") = Site::default();
    rig.push("v1", 100).forget().run(20);
    assert_eq!(rig.user_data(), ["v1", "v0", "v0", "v0"]);
    assert_eq!(rig.phase("dev"), Phase::NeedsOperator);
}

#[test]
fn a_wave_with_no_managed_cluster_waits_for_an_operator() {
    let mut rig = Rig::plain("");
    rig.clusters[0]["mode"] = json!("observe");
    assert_eq!(rig.push("v0", 1).run(10).limits(), [100; 4]);
    assert_eq!(
        rig.reason("p1"),
        "waits for wave canary, which has no managed cluster"
    );
    assert!(rig.outcome().waves[0].needs_skip);
    assert_eq!(rig.skip("canary").run_to_the_end().limits(), [100, 1, 1, 1]);
    assert_eq!(rig.push("v0", 2).run(10).limits(), [100, 1, 1, 1]);
}

#[test]
fn a_hub_on_a_slice_waits_for_the_waves_before_it() {
    let mut rig = Rig::plain("");
    rig.forget().drivers[0].selection.names = ["p1", "p2", "p3"].map(String::from).into();
    assert_eq!(rig.push("v1", 100).run(15).user_data(), ["v0"; 4]);
    let mut of_canary = Driver::new(Rollout::default());
    of_canary.selection.names = vec!["dev".into()];
    rig.drivers.push(of_canary);
    assert_eq!(rig.run_to_the_end().user_data(), ["v1"; 4]);
    assert_eq!(
        rig.push(BROKEN, 100).run(20).user_data(),
        [BROKEN, "v1", "v1", "v1"]
    );
}

#[test]
fn when_a_commit_changes_only_production_one_cluster_with_nodes_goes_first() {
    let mut rig = Rig::plain("");
    for claim in ["NodeClaim/web-0", "NodeClaim/web-1"] {
        rig.site("p1").server.remove(claim);
    }
    rig.commit(|name| {
        if name == "dev" {
            spec("v0", 1)
        } else {
            spec(BROKEN, 100)
        }
    });
    assert_eq!(rig.run(25).user_data(), ["v0", "v0", BROKEN, "v0"]);
}

#[test]
fn an_approval_is_refused_or_void_once_the_plan_changes() {
    let mut rig = Rig::plain(APPROVAL);
    let shown = rig.push("v0", 1).run(8).approval().unwrap();
    rig.push("v0", 2).run(8);
    assert_eq!(rig.try_command(&shown), Err(Refusal::PlanChanged));

    let shown = rig.approval().unwrap();
    rig.command(&Command::Pause {
        clusters: Vec::new(),
    });
    rig.site("p2")
        .server
        .edit("NodePool/web", "/spec/limits/cpu", 7);
    rig.command(&Command::Resume { only: None });
    assert_eq!(rig.try_command(&shown), Err(Refusal::PlanChanged));
    rig.command(&rig.approval().unwrap());
    assert!(
        rig.told(EventKind::Assigned)
            .contains(&"p1 assigned c000002, approved by ops".into())
    );
}

#[test]
fn a_revision_that_is_force_pushed_away_goes_no_further() {
    let mut rig = Rig::plain(ONE_AT_A_TIME);
    rig.push("v1", 100).run_until("p1", Phase::Replacing);
    rig.withdrawn.extend(rig.git.pop());
    assert_eq!(rig.run(1).run_to_the_end().user_data(), ["v0"; 4]);
    assert!(
        rig.told(EventKind::Assigned)
            .iter()
            .all(|it| !it.starts_with("p2"))
    );
}

#[test]
fn a_cluster_that_was_away_gets_its_waves_revision_and_not_the_newest() {
    let mut rig = Rig::plain("");
    rig.site("p3").is_away = true;
    rig.push("v0", 1)
        .run(8)
        .push("v0", 2)
        .run(8)
        .push("v1", 2)
        .run(1);
    rig.site("p3").is_away = false;
    assert_eq!(rig.run(1).limits(), [2; 4]);
    assert_eq!(rig.user_data(), ["v1", "v0", "v0", "v0"]);
}

#[test]
fn the_cap_on_nodes_holds_and_a_queue_behind_it_costs_no_decisions() {
    let mut rig = Rig::plain("maxNodesReplacing: 3");
    let stalled = |user_data: &'static str| {
        move |name: &str| {
            let mut objects = spec(user_data, 100);
            objects[1]["spec"]["disruption"] =
                json!({"budgets": [{"nodes": if name == "dev" { "1" } else { "0" }}]});
            objects
        }
    };
    rig.commit(stalled("v1"))
        .run_until("p1", Phase::Replacing)
        .run(2);
    assert_eq!(rig.user_data(), ["v1", "v1", "v0", "v0"]);
    assert!(rig.reason("p2").contains("maxNodesReplacing"));
    let decisions = rig.drivers[0].decisions;
    assert_eq!(rig.run(5).drivers[0].decisions, decisions);
}

#[test]
fn a_revert_to_a_value_that_production_never_had_stops_the_reverted_commit() {
    for is_pinned in [false, true] {
        let mut rig = Rig::plain(APPROVAL);
        rig.push("v0", 1)
            .run(7)
            .push("v0", 2)
            .run(7)
            .command(&Command::Pause {
                clusters: Vec::new(),
            });
        if is_pinned {
            rig.sync(Job {
                is_pinned,
                ..Job::default()
            })
            .run(1);
        }
        rig.push("v0", 1)
            .run(1)
            .command(&Command::Resume { only: None });
        assert_eq!(
            (rig.approval(), rig.reason("p1")),
            (None, "c000003 replaces a change of c000002 to NodePool/web")
        );
    }
}

#[test]
fn renaming_a_canary_at_its_gate_passes_nothing() {
    let mut rig = Rig::plain("");
    rig.push("v1", 100)
        .run_to_the_end()
        .push(BROKEN, 100)
        .run(1);
    rig.clusters[0]["name"] = json!("dev2");
    let site = rig.sites.remove("dev").unwrap();
    rig.sites.insert("dev2".into(), site);
    assert_eq!(rig.push(BROKEN, 100).run(15).user_data()[1..], ["v1"; 3]);
}

#[test]
fn one_cluster_that_joins_a_large_fleet_does_not_count_as_many_connecting() {
    let are_many = |connecting: usize| {
        let mut rollout = Rollout::default();
        for number in 0..100 {
            let reachability = match number < connecting {
                true => Reachability::Connecting,
                false => Reachability::Lost("no answer".into()),
            };
            rollout.observe(&number.to_string(), reachability);
        }
        rollout.is_connecting_with_no_open_gate()
    };
    assert_eq!([0, 1, 11, 100].map(are_many), [false, false, true, true]);
}

#[test]
fn an_open_gate_rules_out_the_longer_rest_while_connecting() {
    let may_rest_longer = |rig: &Rig| {
        let mut rollout = rig.drivers[0].rollout.clone();
        rollout.observe("p1", Reachability::Connecting);
        rollout.is_connecting_with_no_open_gate()
    };
    let mut rig = Rig::plain("");
    rig.push("v1", 100).run_until("dev", Phase::Soaking);
    assert!(!may_rest_longer(&rig));
    assert!(may_rest_longer(rig.run_to_the_end()));
}
