//! A hub that starts with no record, as every `sync` does.

use super::model::Model;
use super::sim::{Sim, wave};
use super::waves::{fleet, told};
use crate::decide::rollout::state::Footing;
use crate::decide::rollout::*;
use crate::repo::fleet::OnFailure;

/// The canary's new nodes never join, and the hub has forgotten that.
fn forgotten_failure() -> Sim {
    let mut sim = fleet();
    sim.commit(|_, spec| spec.launch = -1);
    sim.run(4);
    sim.lose_the_data();
    sim
}

fn has_spared_production(sim: &Sim) -> bool {
    let mut ran = ["p1", "p2", "p3"]
        .iter()
        .flat_map(|name| &sim.models[*name].ran);
    ran.all(|spec| spec.launch >= 0)
}

#[test]
fn with_its_data_lost_the_hub_judges_the_canary_again() {
    for (launch, expected) in [(1, [1; 4]), (-1, [-1, 0, 0, 0])] {
        let mut sim = fleet();
        sim.commit(|_, spec| spec.launch = launch);
        sim.run(4);
        sim.commit(|_, _| {});
        sim.lose_the_data();
        sim.run(12);
        assert_eq!(sim.models["p1"].spec.launch, 0);
        sim.run(60);
        assert_eq!(sim.launches(), expected);
    }
}

#[test]
fn a_rollback_is_refused_where_no_earlier_revision_is_known() {
    let mut sim = fleet();
    sim.commit(|_, spec| spec.launch = -1);
    sim.run(4);
    sim.lose_the_data();
    sim.run(30);
    let refusal = sim
        .command(Command::Rollback { revision: None })
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("no earlier revision of dev"), "{refusal}");
}

#[test]
fn a_revert_that_comes_before_the_canary_is_judged_does_not_pass_what_it_reverts() {
    let mut sim = forgotten_failure();
    sim.run_until(|sim| {
        (sim.state.clusters.get("dev")).is_some_and(|it| it.footing == Footing::Unvetted)
    });
    sim.command(Command::Pause {}).unwrap();
    sim.commit(|_, spec| spec.launch = 0);
    sim.run(30);
    assert_eq!(sim.outcome.waves[0].passed, None);
    sim.command(Command::Resume {}).unwrap();
    sim.run(60);
    assert!(has_spared_production(&sim));
    assert!(sim.outcome.is_complete, "{:?}", sim.outcome.standings);
}

#[test]
fn the_canary_is_judged_again_even_if_production_cannot_say_what_it_lacks() {
    let mut sim = forgotten_failure();
    sim.commit(|_, _| {});
    for online in [false, true] {
        (["p1", "p2", "p3"].iter()).for_each(|name| sim.model(name).online = online);
        sim.run(40);
        assert_eq!(sim.phase("dev"), Phase::Failed);
    }
    assert!(has_spared_production(&sim));
}

#[test]
fn a_change_that_production_has_got_is_not_judged_again_while_one_cluster_is_away() {
    let mut sim = fleet();
    sim.commit(|_, spec| spec.launch = 1);
    sim.run(60);
    sim.commit(|_, _| {});
    sim.model("p3").online = false;
    sim.lose_the_data();
    sim.run(5);
    assert_eq!(sim.phase("dev"), Phase::Done);
}

#[test]
fn a_rollback_to_what_was_found_does_not_make_it_good() {
    let mut sim = forgotten_failure();
    sim.rules.on_failure = OnFailure::Rollback;
    sim.rules.waves[0].soak = jiff::SignedDuration::ZERO;
    sim.run(20);
    for limit in 1..=3 {
        sim.commit(|_, spec| spec.limit = limit);
        sim.run(60);
    }
    assert!(!told(&sim, Kind::RolledBack).is_empty());
    assert!(told(&sim, Kind::Passed).is_empty() && has_spared_production(&sim));
}

#[test]
fn a_wave_that_is_found_ahead_does_not_pass_a_revision_that_it_never_ran() {
    let waves = ["dev", "stage", "prod"].map(|name| wave(name, &[name]));
    let mut sim = Sim::new(waves.into(), |_| 1);
    sim.model("stage").online = false;
    sim.lose_the_data();
    sim.commit(|name, spec| spec.launch = if name == "dev" { 1 } else { -1 });
    sim.run(30);
    sim.model("dev").online = false;
    let mended = sim.commit(|_, spec| spec.launch = 2);
    *sim.model("stage") = Model::new(sim.commits[&mended]["stage"], &mended, 1, sim.now);
    sim.run(30);
    assert_eq!(sim.launches(), [1, 2, 0]);
    sim.model("dev").online = true;
    sim.run_until(|sim| sim.outcome.is_complete);
}
