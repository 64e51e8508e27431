//! Failures, fixes and rollbacks.

use serde_json::{Value, json};

use super::rig::{BROKEN, Driver, Rig, spec};
use super::waves::{APPROVAL, ONE_AT_A_TIME};
use crate::decide::rollout::*;

pub const ROLL_BACK: Command = Command::Rollback {
    revision: None,
    plan: None,
};

fn is_frozen(rig: &Rig, name: &str) -> bool {
    let budgets =
        &rig.sites[name].server.get("NodePool/web").unwrap()["spec"]["disruption"]["budgets"];
    budgets
        .as_array()
        .is_some_and(|all| all.contains(&json!({"nodes": "0"})))
}

#[test]
fn a_halt_freezes_the_pools_until_a_fix_has_been_written() {
    let mut rig = Rig::plain("");
    rig.push(BROKEN, 100).run_until("dev", Phase::Failed);
    assert_eq!(
        (
            is_frozen(&rig, "dev"),
            is_frozen(&rig, "p1"),
            rig.phase("p1")
        ),
        (true, false, Phase::Halted)
    );
    assert!(!is_frozen(rig.push("v1", 100).run(1), "dev"));
    assert_eq!(rig.run_to_the_end().user_data(), ["v1"; 4]);
    assert_eq!(rig.told(EventKind::Failed).len(), 1);
}

#[test]
fn an_unrelated_commit_lifts_no_halt() {
    for rollout in ["onFailure: halt", "onFailure: rollback"] {
        let mut rig = Rig::plain(rollout);
        rig.push("v1", 100)
            .run_until("dev", Phase::Soaking)
            .fail("dev")
            .run(5)
            .recover("dev");
        for cpu in [1, 2] {
            rig.push("v1", cpu).run(10);
            assert_eq!(
                (rig.told(EventKind::Assigned).len(), rig.limits()),
                (1, vec![100; 4])
            );
            assert!(rig.reason("p1").contains("does not fix dev"));
            rig.forget();
        }
    }
}

#[test]
fn taking_a_failed_canary_out_sends_the_commit_nowhere() {
    let changes: [fn(&mut Rig); 3] = [
        |rig| rig.clusters[0]["mode"] = json!("observe"),
        |rig| drop(rig.clusters.remove(0)),
        |rig| {
            rig.clusters[0]["name"] = json!("dev2");
            let site = rig.sites.remove("dev").unwrap();
            rig.sites.insert("dev2".into(), site);
        },
    ];
    for (change, forgets) in changes.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut rig = Rig::plain("");
        rig.push(BROKEN, 100).run_until("dev", Phase::Failed);
        change(&mut rig);
        if forgets {
            rig.forget();
        }
        assert_eq!(rig.push(BROKEN, 100).run(12).user_data()[1..], ["v0"; 3]);
        assert!(!rig.outcome().is_complete);
    }
}

#[test]
fn a_rollback_can_be_followed_and_the_bad_change_is_not_tried_again() {
    let mut rig = Rig::plain("onFailure: rollback");
    rig.push("v1", 100)
        .run_until("dev", Phase::Soaking)
        .fail("dev")
        .run(2);
    assert_eq!(
        rig.told(EventKind::RolledBack),
        ["dev rolled back to c000000, which replaces up to 2 nodes again"]
    );
    assert_eq!(
        rig.reason("dev"),
        "rolled back from c000001; 2 nodes left to replace"
    );
    rig.recover("dev").push("v1", 100).run(8).forget().run(8);
    assert_eq!(
        (rig.user_data(), rig.reason("dev")),
        (vec!["v0"; 4], "rolled back from c000001")
    );
    assert_eq!(rig.push("v2", 100).run_to_the_end().user_data(), ["v2"; 4]);
}

#[test]
fn a_failure_in_production_takes_every_wave_back_and_the_fix_goes_to_the_failed_cluster_first() {
    for forgets in [false, true] {
        let mut rig = Rig::plain(&format!(
            "{ONE_AT_A_TIME}, onFailure: rollback, maxNodesReplacing: 2"
        ));
        rig.push("v1", 100).run_until("p2", Phase::Replacing);
        if forgets {
            rig.sync(Job::default());
        }
        rig.fail("p2").run(1);
        assert_eq!(rig.user_data(), ["v0"; 4], "{}", rig.describe());
        rig.recover("p2").run(5).forget().events.clear();
        rig.push("v2", 100).run_to_the_end();
        assert_eq!(rig.told(EventKind::Assigned)[1], "p2 assigned c000002");
    }
}

#[test]
fn a_fix_for_the_canary_alone_lets_what_failed_reach_only_one_more_cluster() {
    for fixed in ["v0", "v5"] {
        let mut rig = Rig::plain("");
        rig.push(BROKEN, 100).run_until("dev", Phase::Failed);
        rig.commit(|name| spec(if name == "dev" { fixed } else { BROKEN }, 100));
        assert_eq!(rig.run(30).user_data(), [fixed, BROKEN, "v0", "v0"]);
    }
}

#[test]
fn an_operators_rollback_names_its_target_and_is_refused_if_that_has_changed() {
    let mut rig = Rig::plain("");
    assert!(matches!(
        rig.try_command(&ROLL_BACK),
        Err(Refusal::NotApplicable(_))
    ));
    let shown = rig
        .push("v0", 1)
        .run_to_the_end()
        .outcome()
        .rollback
        .clone()
        .unwrap();
    assert_eq!(
        (&*shown.from.0, &*shown.clusters["p1"].key.0),
        ("c000001", "c000000")
    );
    rig.push("v0", 2)
        .run_to_the_end()
        .push("v0", 2)
        .forget()
        .run(1);
    let late = Command::Rollback {
        revision: None,
        plan: Some(shown.id()),
    };
    assert_eq!(rig.try_command(&late), Err(Refusal::PlanChanged));
    assert_eq!(
        rig.command(&ROLL_BACK).push("v0", 2).run(10).limits(),
        [1; 4]
    );
    assert_eq!(rig.push("v0", 3).run_to_the_end().limits(), [3; 4]);
}

#[test]
fn a_second_resume_of_a_pause_lifts_no_rollback() {
    let mut rig = Rig::plain("");
    rig.push("v0", 1)
        .run(2)
        .command(&ROLL_BACK)
        .command(&Command::Pause {
            clusters: Vec::new(),
        });
    let end_pause = Command::Resume {
        only: Some(Stop::Pause),
    };
    let refusal = rig.command(&end_pause).try_command(&end_pause).unwrap_err();
    assert_eq!(refusal.to_string(), "the rollout is not paused");
    assert_eq!(
        rig.run(2).reason("p1"),
        "c000001 was rolled back, since ops asked for it"
    );
    assert_eq!(
        rig.command(&Command::Resume {
            only: Some(Stop::Halt)
        })
        .run_to_the_end()
        .limits(),
        [1; 4]
    );
}

#[test]
fn two_hubs_obey_each_others_pause_and_rollback() {
    let mut rig = Rig::plain("");
    rig.drivers.push(Driver::new(Rollout::default()));
    rig.run(1).command(&Command::Pause {
        clusters: Vec::new(),
    });
    assert_eq!(rig.push("v1", 100).run(3).user_data(), ["v0"; 4]);
    rig.command(&Command::Resume { only: None })
        .run_until("dev", Phase::Soaking)
        .command(&ROLL_BACK);
    let generation = |rig: &Rig| -> Value {
        rig.sites["dev"].server.get("EC2NodeClass/general").unwrap()["metadata"]["generation"]
            .clone()
    };
    rig.run(10);
    assert_eq!(
        (rig.user_data(), generation(&rig)),
        (vec!["v0"; 4], json!(3))
    );
    assert!(
        rig.drivers
            .iter()
            .all(|driver| !driver.outcome.halts.is_empty())
    );
}

#[test]
fn an_error_from_before_the_commit_is_not_blamed_on_it() {
    let mut rig = Rig::plain("");
    rig.fail("dev")
        .fail("p1")
        .run(2)
        .push("v1", 100)
        .run(2)
        .forget();
    assert!(rig.run_to_the_end().told(EventKind::Failed).is_empty());
}

#[test]
fn a_rollback_leaves_a_cluster_that_never_had_the_change() {
    let mut rig = Rig::plain(&format!("{APPROVAL}, onFailure: rollback"));
    let of_production = |value: &'static str, cpu| {
        move |name: &str| {
            if name == "dev" {
                spec("v0", 100)
            } else {
                spec(value, cpu)
            }
        }
    };
    rig.commit(of_production("v1", 100)).run(1);
    rig.command(&rig.approval().unwrap()).run_to_the_end();
    rig.commit(of_production("v1", 1))
        .run(1)
        .push(BROKEN, 100)
        .run(15);
    assert_eq!(rig.user_data(), ["v0", "v1", "v1", "v1"]);
}

#[test]
fn a_fix_can_retire_the_frozen_pool() {
    let mut rig = Rig::plain("");
    rig.push(BROKEN, 100).run_until("dev", Phase::Failed);
    rig.settings += "retire: [{name: web}]";
    rig.commit(|_| spec("v0", 100)[..1].to_vec()).run(12);
    assert_eq!(
        rig.sites["dev"].server.get("NodePool/web"),
        None,
        "{}",
        rig.describe()
    );
}

#[test]
fn a_fix_is_not_blamed_for_a_machine_that_launched_just_before_it() {
    let mut rig = Rig::plain("");
    rig.push(BROKEN, 100).run_until("dev", Phase::Failed);
    let (now, dev) = (rig.now, rig.site("dev"));
    let observed = dev.server.observed();
    for claim in observed.claims_of("web").unwrap() {
        dev.server
            .remove(&format!("NodeClaim/{}", claim.metadata.name));
    }
    let earlier = now - jiff::SignedDuration::from_mins(1);
    dev.launch(observed.pools().next().unwrap(), earlier);
    rig.commit(|_| {
        let mut objects = spec("v1", 100);
        objects[1]["spec"]["disruption"] = json!({"budgets": [{"nodes": "0"}]});
        objects
    });
    assert_eq!(rig.run(5).told(EventKind::Failed).len(), 1);
}

#[test]
fn an_automatic_rollback_lowers_no_limit_until_a_revision_does() {
    let mut rig = Rig::plain("onFailure: rollback");
    rig.push(BROKEN, 900).run_until("dev", Phase::Halted).run(5);
    assert_eq!(
        (rig.user_data()[0], rig.limits()),
        ("v0", vec![900, 100, 100, 100])
    );
    rig.forget().run(3);
    assert_eq!(rig.limits()[0], 900);
    rig.push("v1", 200).run_to_the_end();
    assert_eq!(rig.limits(), [200; 4]);

    // An operator who takes a change back means all of it.
    rig.push("v1", 300).run_to_the_end();
    rig.command(&Command::Rollback {
        revision: None,
        plan: None,
    })
    .run(3);
    assert_eq!(rig.limits(), [200; 4]);
}
