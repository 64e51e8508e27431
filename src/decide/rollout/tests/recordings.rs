//! Holds the gate to recordings of the real controller.

use jiff::Timestamp;
use serde_json::json;

use super::gate::Watched;
use crate::decide::health::tests::recordings::replay;
use crate::decide::plan::fixtures::{Server, desired};
use crate::decide::rollout::{Phase, Wait};
use crate::model::cluster::{FIELD_MANAGER, Observed};
use crate::model::workload::{Sources, Workloads};

/// The recorded objects had no marks of ours, so they are given those that a `sync` would leave.
fn marked(observed: &Observed) -> (crate::repo::render::Desired, Observed) {
    let manifest = |live: &crate::model::karpenter::LiveObject| json!({"apiVersion": live.api_version, "kind": live.kind, "metadata": {"name": live.metadata.name}, "spec": live.spec});
    let git = desired("", &observed.objects().map(manifest).collect::<Vec<_>>());
    let (synced, mut observed) = (Server::synced(&git).observed(), observed.clone());
    let objects = observed
        .kinds
        .values_mut()
        .flat_map(|view| view.objects.as_mut().unwrap().values_mut());
    for live in objects.map(std::sync::Arc::make_mut) {
        let marks = &synced.get(&live.id()).unwrap().metadata;
        live.metadata.labels.extend(marks.labels.clone());
        live.metadata.annotations.extend(marks.annotations.clone());
        for entry in &mut live.metadata.managed_fields {
            entry.manager = FIELD_MANAGER.into();
        }
    }
    (git, observed)
}

fn with_workloads(observed: Observed) -> Observed {
    let pods = observed.health_signals.pods.clone().unwrap().unwrap();
    let sources = Sources {
        pods: pods.into_values().collect(),
        ..Sources::default()
    };
    Observed {
        workloads: Some(Ok(Workloads::of(&sources).into())),
        ..observed
    }
}

/// The gate's verdict after each line from the change on, with the claims then left.
fn verdicts(name: &str) -> Vec<(Timestamp, usize, Option<Wait>)> {
    let (mut before, mut watched, mut verdicts) = (None, None, Vec::new());
    replay(name, |world, findings| {
        let is_changed = world
            .observed
            .objects()
            .any(|live| live.metadata.generation > 1);
        if !is_changed {
            before = Some((world.observed.clone(), findings));
            return;
        }
        let (git, observed) = marked(&world.observed);
        let watched = watched.get_or_insert_with(|| {
            let (observed, findings) = before.take().unwrap();
            Watched::start(
                git,
                &with_workloads(marked(&observed).1),
                &findings,
                world.now,
            )
        });
        let claims = observed.claims.as_ref().unwrap().values();
        let old = claims
            .filter(|claim| claim.is_drifted() || claim.is_deleting())
            .count();
        verdicts.push((
            world.now,
            old,
            watched.judge(&observed, &findings, world.now),
        ));
    });
    verdicts
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn the_roll_passes_only_once_its_last_old_node_has_gone() {
    let verdicts = verdicts("roll");
    let first_pass = verdicts
        .iter()
        .position(|(.., wait)| wait.is_none())
        .unwrap();
    let last_old_node = verdicts.iter().rposition(|(_, old, _)| *old > 0).unwrap();
    assert_eq!(first_pass, last_old_node + 1);
    assert!(
        verdicts[first_pass..]
            .iter()
            .all(|(.., wait)| wait.is_none())
    );
    let mut phases = verdicts
        .iter()
        .flat_map(|(.., wait)| wait)
        .map(|(phase, _)| *phase);
    assert!(phases.all(Phase::is_moving));
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn user_data_that_never_registers_fails_before_karpenter_gives_up_on_the_machine() {
    let verdicts = verdicts("never-registers");
    assert!(verdicts.iter().all(|(.., wait)| wait.is_some()));
    let failed = verdicts
        .iter()
        .find(|(.., wait)| matches!(wait, Some((Phase::Failed, _))));
    let (time, _, wait) = failed.unwrap();
    assert!(
        wait.as_ref().unwrap().1.starts_with("registration-failing"),
        "{wait:?}"
    );
    assert!(time.duration_since(verdicts[0].0).as_mins() < 15);
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn pods_that_crash_on_new_nodes_fail_the_gate_at_the_first_node_and_it_never_passes() {
    for name in ["pods-crash", "pods-crash-guarded"] {
        let verdicts = verdicts(name);
        assert!(verdicts.iter().all(|(.., wait)| wait.is_some()), "{name}");
        let failure = Some((
            Phase::Failed,
            "pods-failing-on-new-nodes on NodePool/default".into(),
        ));
        let (_, old, _) = verdicts.iter().find(|(.., wait)| *wait == failure).unwrap();
        assert!(*old >= 3, "{name}: {old}");
        assert_eq!(verdicts.last().unwrap().2, failure, "{name}");
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_bad_release_of_an_application_fails_nothing_and_the_gate_passes() {
    let verdicts = verdicts("bad-release-in-roll");
    let mut waits = verdicts.iter().flat_map(|(.., wait)| wait);
    assert!(waits.all(|(phase, _)| phase.is_moving()));
    assert_eq!(verdicts.last().unwrap().2, None);
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_wider_pool_passes_only_once_consolidation_has_replaced_a_node() {
    let verdicts = verdicts("widened-consolidates");
    let first_pass = verdicts
        .iter()
        .position(|(.., wait)| wait.is_none())
        .unwrap();
    let reasons = verdicts[..first_pass].iter().flat_map(|(.., wait)| wait);
    let reasons = String::from_iter(reasons.map(|(_, reason)| reason.as_str()));
    for step in [
        "in case consolidation launches a node",
        "to initialize",
        "consolidation is replacing",
    ] {
        assert!(reasons.contains(step), "{step}: {reasons}");
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_taint_that_strands_pods_never_passes() {
    assert!(
        verdicts("taint-strands")
            .iter()
            .all(|(.., wait)| wait.is_some())
    );
}
