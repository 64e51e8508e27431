//! One behaviour at a time, on the miniature fleet.

use jiff::SignedDuration;

use super::model::{Model, Spec};
use super::sim::{FIRST, Sim, wave};
use crate::decide::rollout::*;
use crate::repo::fleet::OnFailure;

pub fn fleet() -> Sim {
    let mut canary = wave("canary", &["dev"]);
    canary.soak = SignedDuration::from_mins(10);
    Sim::new(vec![canary, wave("prod", &["p1", "p2", "p3"])], |_| 2)
}

pub fn told(sim: &Sim, kind: Kind) -> Vec<String> {
    let told = sim.told.iter().filter(|told| told.kind == kind);
    told.map(|told| {
        format!(
            "{} {}",
            told.cluster.clone().unwrap_or_default(),
            told.message
        )
    })
    .collect()
}

fn skip(sim: &mut Sim, name: &str) {
    sim.command(Command::Skip {
        clusters: vec![name.into()],
    })
    .unwrap();
}

#[test]
fn a_stream_of_commits_to_one_field_does_not_starve_production() {
    let mut sim = fleet();
    for limit in 1..=12 {
        sim.commit(|_, spec| spec.limit = limit);
        sim.run(5);
    }
    let (canary, prod) = (sim.models["dev"].spec.limit, sim.models["p1"].spec.limit);
    assert!(canary == 12 && (4..11).contains(&prod), "{canary}, {prod}");
}

#[test]
fn a_harmless_commit_carries_no_unproved_change_with_it() {
    let mut sim = fleet();
    sim.commit(|_, spec| spec.launch = -1);
    sim.run(3);
    sim.commit(|_, spec| spec.limit = 5);
    sim.run(60);
    assert_eq!(sim.launches(), [-1, 0, 0, 0]);
    assert_eq!(
        (sim.phase("dev"), sim.phase("p1")),
        (Phase::Failed, Phase::Halted)
    );
}

#[test]
fn a_commit_that_is_mended_or_reverted_in_its_soak_never_reaches_production() {
    for mended in [50, 0] {
        let mut sim = fleet();
        sim.commit(|_, spec| spec.limit = 1);
        sim.run(6);
        sim.commit(|_, spec| spec.limit = mended);
        sim.run(40);
        assert!(sim.outcome.is_complete);
        assert!(sim.models["p1"].ran.iter().all(|spec| spec.limit != 1));
    }
}

#[test]
fn a_rollback_says_what_it_costs_and_the_bad_change_is_not_tried_again() {
    let mut sim = fleet();
    sim.rules.on_failure = OnFailure::Rollback;
    sim.commit(|_, spec| spec.launch = -1);
    sim.run(30);
    assert_eq!(
        told(&sim, Kind::RolledBack),
        ["dev rolled back to c0, which replaces up to 1 node again"]
    );
    let disturbances: [fn(&mut Sim); 3] = [
        |sim| drop(sim.commit(|_, _| {})),
        Sim::restart,
        Sim::lose_the_data,
    ];
    for disturb in disturbances {
        disturb(&mut sim);
        sim.run(30);
        assert_eq!(told(&sim, Kind::Assigned).len(), 1);
    }
    sim.commit(|_, spec| spec.launch = 2);
    sim.run(60);
    assert_eq!((sim.launches(), sim.state.halts.len()), (vec![2; 4], 0));
}

#[test]
fn a_failure_in_production_takes_the_canary_back_too_and_the_fix_goes_to_the_failed_cluster_first()
{
    let mut sim = fleet();
    sim.rules.on_failure = OnFailure::Rollback;
    sim.rules.waves[1].most_parallel = Some(2);
    sim.commit(|name, spec| spec.launch = if name == "p2" { -1 } else { 1 });
    sim.run(60);
    assert_eq!(sim.launches(), [0; 4]);
    sim.told.clear();
    sim.commit(|_, spec| spec.launch = 1);
    sim.run(90);
    assert_eq!(told(&sim, Kind::Assigned)[1], "p2 assigned c2");
    assert!(sim.outcome.is_complete);
}

#[test]
fn a_fix_reaches_a_failing_cluster_whose_error_outlasts_it() {
    let mut sim = fleet();
    sim.commit(|_, spec| spec.launch = -1);
    sim.run_until(|sim| sim.phase("dev") == Phase::Failed);
    sim.commit(|_, spec| spec.launch = 0);
    sim.run(40);
    assert_eq!(
        (told(&sim, Kind::Failed).len(), sim.state.halts.len()),
        (1, 0)
    );
    assert!(sim.outcome.is_complete);
}

#[test]
fn a_canary_that_is_away_or_has_no_node_waits_for_an_operator() {
    for (nodes, online, phase) in [
        (0, true, Phase::NeedsOperator),
        (2, false, Phase::Unreachable),
    ] {
        let mut sim = fleet();
        *sim.model("dev") = Model::new(FIRST, "c0", nodes, sim.now);
        sim.model("dev").online = online;
        sim.commit(|_, spec| spec.launch = 1);
        sim.run(60);
        assert_eq!((sim.phase("dev"), sim.models["p1"].spec.launch), (phase, 0));
        skip(&mut sim, "dev");
        sim.run(30);
        sim.model("dev").online = true;
        sim.run(30);
        assert_eq!(sim.launches(), [1; 4]);
    }
}

#[test]
fn when_a_commit_changes_only_production_one_cluster_with_nodes_goes_first() {
    let mut sim = fleet();
    *sim.model("p1") = Model::new(FIRST, "c0", 0, sim.now);
    sim.commit(|name, spec| spec.launch = if name == "dev" { 0 } else { -1 });
    sim.run(60);
    assert_eq!(sim.launches(), [0, 0, -1, 0]);
    assert_eq!(sim.models["dev"].ran.len(), 1);
}

#[test]
fn an_approval_is_void_once_the_plan_changes() {
    let mut sim = fleet();
    sim.rules.waves[1].needs_approval = true;
    sim.commit(|_, spec| spec.limit = 1);
    sim.run(20);
    let shown = sim.outcome.waves[1].plan.clone().unwrap();
    sim.commit(|_, spec| spec.limit = 2);
    sim.run(20);
    let late = Command::ApproveWave {
        wave: "prod".into(),
        plan: shown,
    };
    assert_eq!(sim.command(late), Err(Refusal::PlanChanged));

    sim.approve(1).unwrap();
    sim.model("p2").hand_edit = Some(1);
    sim.run(10);
    assert_eq!(told(&sim, Kind::ApprovalVoid).len(), 1);
    assert_eq!(
        (sim.phase("p1"), sim.phase("p2")),
        (Phase::Done, Phase::AwaitingApproval)
    );
    assert!(told(&sim, Kind::Assigned).contains(&"p1 assigned c2, approved by ops".into()));
}

#[test]
fn a_hold_on_the_canary_blocks_until_it_is_approved() {
    let mut sim = fleet();
    sim.model("dev").hand_edit = Some(1);
    sim.commit(|_, spec| spec.limit = 1);
    sim.run(30);
    assert_eq!(
        (sim.phase("dev"), sim.phase("p1")),
        (Phase::Blocked, Phase::Queued)
    );
    sim.command(sim.held().remove(0)).unwrap();
    sim.run(30);
    assert!(sim.outcome.is_complete && sim.outcome.orders["dev"].consents.is_empty());
}

#[test]
fn a_revision_that_is_force_pushed_away_goes_no_further() {
    let mut sim = fleet();
    sim.rules.waves[1].most_parallel = Some(1);
    sim.commit(|_, spec| spec.launch = 1);
    sim.run_until(|sim| sim.models["p1"].spec.launch == 1);
    sim.force_push_away_the_newest();
    sim.run(90);
    assert_eq!(
        (sim.launches(), sim.models["p2"].ran.len()),
        (vec![0; 4], 1)
    );
}

#[test]
fn an_operator_can_take_back_a_change_that_has_passed_everywhere() {
    let mut sim = fleet();
    assert!(matches!(
        sim.command(Command::Rollback { revision: None }),
        Err(Refusal::Moot(_))
    ));
    sim.commit(|_, spec| spec.launch = 1);
    sim.run(60);
    sim.commit(|_, _| {});
    sim.run(5);
    let revision = Some("an older one".into());
    let late = sim.command(Command::Rollback { revision }).unwrap_err();
    assert!(late.to_string().contains("is not the newest"));
    sim.command(Command::Rollback { revision: None }).unwrap();
    sim.run(30);
    sim.commit(|_, _| {});
    sim.run(30);
    assert_eq!(sim.launches(), [0; 4]);
    sim.commit(|_, spec| spec.launch = 2);
    sim.run(60);
    assert_eq!(sim.launches(), [2; 4]);
}

#[test]
fn a_cluster_that_was_away_gets_its_waves_revision_and_not_the_newest() {
    let mut sim = fleet();
    sim.model("p3").online = false;
    sim.commit(|_, spec| spec.launch = 1);
    sim.run(60);
    sim.commit(|_, spec| spec.launch = 2);
    sim.run(60);
    sim.commit(|_, spec| spec.launch = 3);
    sim.model("p3").online = true;
    sim.run(6);
    assert_eq!(sim.launches(), [3, 2, 2, 2]);
}

#[test]
fn a_harmless_change_to_the_canary_proves_nothing_of_how_production_launches() {
    let mut sim = fleet();
    sim.commit(|name, spec| match name {
        "dev" => spec.limit = 1,
        _ => spec.launch = -1,
    });
    sim.run(60);
    assert_eq!(sim.launches(), [0, -1, 0, 0]);
}

#[test]
fn a_fix_for_the_canary_alone_lets_what_failed_reach_only_one_more_cluster() {
    for mended in [0, 5] {
        let mut sim = fleet();
        sim.commit(|_, spec| spec.launch = -1);
        sim.run(30);
        sim.commit(|name, spec| spec.launch = if name == "dev" { mended } else { -1 });
        sim.run(90);
        assert_eq!(sim.launches(), [mended, -1, 0, 0]);
    }
}

#[test]
fn a_change_to_a_limit_does_not_retry_nodes_that_never_register() {
    let mut sim = fleet();
    sim.rules.on_failure = OnFailure::Rollback;
    sim.commit(|_, spec| spec.launch = -1);
    sim.run(30);
    for limit in [1, 2] {
        sim.commit(|_, spec| spec.limit = limit);
        sim.run(30);
        assert_eq!(told(&sim, Kind::Assigned).len(), 1);
        sim.lose_the_data();
    }
}

#[test]
fn each_failed_cluster_is_told_the_cost_of_its_own_rollback() {
    let mut sim = fleet();
    sim.rules.on_failure = OnFailure::Rollback;
    sim.commit(|name, spec| spec.launch = if name == "dev" { 1 } else { -1 });
    sim.run(60);
    let costs = sim.state.halts.iter().map(|halt| halt.nodes_again);
    assert_eq!(Vec::from_iter(costs), [3, 1, 1]);
}

#[test]
fn a_revision_that_was_never_written_does_not_pass_while_its_rollback_is_called_off() {
    let mut sim = fleet();
    sim.rules.waves[0].soak = SignedDuration::ZERO;
    sim.model("dev").hand_edit = Some(1);
    sim.commit(|_, spec| spec.limit = 1);
    sim.run_until(|sim| sim.phase("dev") == Phase::Blocked);
    sim.command(Command::Rollback { revision: None }).unwrap();
    sim.run(1);
    sim.work(|| true);
    sim.command(Command::Resume {}).unwrap();
    sim.tick(|| false);
    sim.run(20);
    assert!(told(&sim, Kind::Passed).is_empty());
    assert_eq!(sim.models["p1"].spec.limit, 0);
}

#[test]
fn an_operators_rollback_is_named_as_what_holds_the_clusters() {
    let mut sim = fleet();
    sim.commit(|_, spec| spec.limit = 1);
    sim.run(5);
    sim.command(Command::Rollback { revision: None }).unwrap();
    sim.run(5);
    let reason = &sim.outcome.standings["p1"].reason;
    assert_eq!(reason, "c1 was rolled back, since ops asked for it");
}

#[test]
fn a_fix_reaches_clusters_whose_nodes_failed_to_join_before_their_gates_opened() {
    let mut sim = Sim::new(
        vec![wave("canary", &["dev"]), wave("prod", &["p1", "p2"])],
        |_| 2,
    );
    let of_prod = |launch| {
        move |name: &str, spec: &mut Spec| spec.launch = if name == "dev" { 1 } else { launch }
    };
    sim.commit(of_prod(-1));
    sim.run_until(|sim| sim.state.halts.len() == 2);
    skip(&mut sim, "p1");
    skip(&mut sim, "p2");
    sim.run_until(|sim| sim.models["p1"].is_failing());
    sim.commit(of_prod(-2));
    sim.run_until(|sim| sim.phase("p1") == Phase::Blocked);
    let reason = &sim.outcome.standings["p1"].reason;
    assert!(reason.contains("it had registration-failing"), "{reason}");
    sim.rules.most_nodes = Some(1);
    sim.commit(of_prod(3));
    sim.run_until(|sim| sim.outcome.is_complete);
    assert_eq!(sim.launches(), [1, 3, 3]);
}

#[test]
fn nodes_that_launch_while_a_write_is_held_count_against_the_cap_and_not_as_replaced() {
    let mut sim = fleet();
    sim.model("dev").hand_edit = Some(1);
    sim.commit(|_, spec| spec.launch = 1);
    sim.run_until(|sim| sim.phase("dev") == Phase::Blocked);
    sim.model("dev").expire_all();
    sim.run(10);
    let dev = &sim.outcome.standings["dev"];
    assert_eq!((dev.replaced, dev.remaining), (0, 2));
}

#[test]
fn after_a_restart_the_cap_waits_to_hear_from_the_clusters_at_their_gates() {
    let mut sim = fleet();
    (sim.rules.most_nodes, sim.rules.waves[1].most_parallel) = (Some(6), Some(1));
    sim.commit(|_, spec| spec.launch = 1);
    sim.run_until(|sim| sim.launches() == [1, 1, 0, 0]);
    sim.restart();
    sim.rules.waves[1].most_parallel = None;
    for _ in 0..4 {
        let mut clusters = ["dev", "p1", "p2", "p3"].into_iter();
        sim.tick(|| clusters.next() != Some("p1"));
    }
    assert_eq!(sim.launches(), [1, 1, 0, 0]);
    sim.run(3);
    assert_eq!(sim.launches(), [1; 4]);
}
