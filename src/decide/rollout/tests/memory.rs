//! What survives the loss of the store, and the end of a `sync`.

use super::halts::ROLL_BACK;
use super::rig::{BROKEN, Driver, Rig};
use super::waves::APPROVAL;
use crate::decide::rollout::*;

/// Each way in which one driver gives way to the next.
const RESTARTS: [fn(&mut Rig); 3] = [
    |rig| _ = rig.forget(),
    |rig| _ = rig.sync(Job::default()),
    |rig| rig.drivers[0] = Driver::new(rig.stored()),
];

#[test]
fn a_pause_survives() {
    for restart in RESTARTS {
        let mut rig = Rig::plain("");
        restart(
            rig.command(&Command::Pause {
                clusters: Vec::new(),
            })
            .push("v0", 1),
        );
        assert_eq!(rig.run(8).limits(), [100; 4]);
        assert_eq!(rig.reason("dev"), "paused by ops");
        restart(rig.command(&Command::Resume { only: None }));
        assert_eq!(rig.run_to_the_end().limits(), [1; 4]);
    }
}

#[test]
fn a_halt_survives_though_its_error_has_cleared() {
    for restart in RESTARTS {
        let mut rig = Rig::plain("");
        restart(
            rig.push("v1", 100)
                .run_until("dev", Phase::Soaking)
                .fail("dev")
                .run(1)
                .recover("dev"),
        );
        assert_eq!(rig.run(10).user_data(), ["v1", "v0", "v0", "v0"]);
        assert_eq!(rig.phase("dev"), Phase::Failed);
        rig.command(&Command::Resume { only: None })
            .run_to_the_end();
    }
}

#[test]
fn a_soak_goes_on_where_it_was() {
    for restart in RESTARTS {
        let mut rig = Rig::plain("");
        restart(rig.push("v1", 100).run_until("dev", Phase::Soaking).run(2));
        assert_eq!(rig.run(2).user_data()[1], "v0");
        assert_eq!(rig.run(1).user_data(), ["v1"; 4]);
    }
}

#[test]
fn an_approval_survives_and_so_does_the_need_for_one() {
    for restart in RESTARTS {
        let mut rig = Rig::plain(&APPROVAL.replace("approval", "maxParallel: 1, approval"));
        restart(rig.push("v1", 100).run_until("p1", Phase::AwaitingApproval));
        assert_eq!(rig.run(3).user_data(), ["v1", "v0", "v0", "v0"]);
        rig.command(&rig.approval().unwrap());
        assert_eq!(rig.user_data(), ["v1", "v1", "v0", "v0"]);
        restart(&mut rig);
        assert_eq!(rig.run_to_the_end().user_data(), ["v1"; 4]);
    }
}

#[test]
fn the_rollback_target_survives() {
    for restart in RESTARTS {
        let mut rig = Rig::plain("");
        restart(
            rig.push("v0", 1)
                .run_to_the_end()
                .push("v0", 2)
                .run_to_the_end(),
        );
        assert_eq!(rig.run(1).command(&ROLL_BACK).limits(), [1; 4]);
    }
}

#[test]
fn an_old_copy_in_the_store_undoes_nothing() {
    let mut rig = Rig::plain("");
    let old = rig.push("v0", 1).run(1).stored();
    rig.run_to_the_end()
        .push("v0", 2)
        .run_to_the_end()
        .events
        .clear();
    let versions = |rig: &Rig| Vec::from_iter(rig.sites.values().map(|it| it.server.version));
    let before = versions(&rig);
    rig.drivers[0] = Driver::new(old);
    assert_eq!(versions(rig.run_to_the_end()), before, "{}", rig.describe());
}

#[test]
fn a_sync_of_an_old_commit_writes_nothing() {
    let mut rig = Rig::plain("");
    rig.push("v0", 1)
        .run_to_the_end()
        .push("v0", 2)
        .run_to_the_end();
    let job = Job {
        is_pinned: true,
        ..Job::default()
    };
    rig.forget().drivers[0].job = Some((job, rig.git[1].clone()));
    assert_eq!(rig.run(8).limits(), [2; 4]);
    assert!(
        rig.reason("dev").starts_with("held (stale)"),
        "{}",
        rig.describe()
    );
}

#[test]
fn a_change_that_was_written_with_no_record_is_gated_before_production_gets_it() {
    for (user_data, in_production) in [("v1", "v1"), (BROKEN, "v0")] {
        let mut rig = Rig::plain("");
        let desired = rig.push(user_data, 100).git[1]
            .desired_for("dev")
            .unwrap()
            .clone();
        let now = rig.now + jiff::SignedDuration::from_secs(1);
        rig.site("dev").write(&desired, now);
        assert_eq!(rig.forget().run(6).user_data()[1], "v0");
        rig.run(12);
        assert_eq!(
            rig.user_data()[1..],
            [in_production; 3],
            "{}",
            rig.describe()
        );
    }
}

#[test]
fn a_damaged_record_counts_as_none() {
    let mut rig = Rig::plain("");
    rig.push("v0", 1)
        .run_to_the_end()
        .push("v1", 1)
        .run_until("dev", Phase::Soaking);
    (rig.site("dev").server).edit(
        "EC2NodeClass/general",
        "/metadata/annotations/fleetwright.dev~1rollout",
        "{\"serial\":",
    );
    assert_eq!(rig.forget().run(2).user_data(), ["v1", "v0", "v0", "v0"]);
    rig.run_to_the_end();
}

#[test]
fn a_cluster_is_asked_for_no_more_plans_once_its_release_is_found() {
    let mut rig = Rig::plain("");
    for (name, site) in &mut rig.sites {
        *site = Default::default();
        site.write(rig.git[0].desired_for(name).unwrap(), rig.now);
    }
    rig.forget().events.clear();
    let is_found = (0..20).any(|_| rig.round() && !rig.told(EventKind::Found).is_empty());
    assert!(is_found, "{}", rig.describe());
    let last_wave = &rig.outcome().orders["p3"];
    assert!(last_wave.deliver.is_some() && last_wave.previews.is_empty());
}

#[test]
fn a_hub_finds_the_newest_release_in_its_first_observation_of_a_cluster() {
    let mut rig = Rig::plain("");
    rig.forget().round();
    assert_eq!(rig.told(EventKind::Found).len(), 0);
    rig.round();
    assert_eq!(rig.told(EventKind::Found).len(), 4, "{}", rig.describe());
}
