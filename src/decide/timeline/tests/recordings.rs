//! Launches and removals, held to the recordings of the real controller.

use std::fs::File;

use super::super::event::{Launch, Reason, Removal};
use super::*;

const COMMIT: &str = "c0ffee";

/// Looks after every `stride` events, with a restart before each look if asked. `edit` sees each
/// pool and class.
fn replay(name: &str, stride: usize, restarts: bool, edit: fn(&mut Value)) -> Vec<Event> {
    let file = fleetwright_lab::reference().join(format!("recordings/{name}.jsonl.gz"));
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(File::open(file).unwrap()));
    let kinds = ["NodeClaim", "NodePool", "EC2NodeClass"];
    let mut lines: Vec<Value> = (text.unwrap().lines())
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let is_warning = |object: &Value| {
        object["type"] == "Warning" && object["source"]["component"] == "karpenter"
    };
    lines.retain(|line| {
        is_warning(&line["object"]) || kinds.iter().any(|kind| line["object"]["kind"] == *kind)
    });

    let mut scene = Scene::new(&[]);
    let mut entries = scene.entries();
    for lines in lines.chunks_mut(stride) {
        for line in lines {
            scene.now = line["time"].as_str().unwrap().parse().unwrap();
            let mut object = line["object"].take();
            if object["kind"] == "NodePool" || object["kind"] == "EC2NodeClass" {
                edit(&mut object);
            }
            match (
                line["type"].as_str().unwrap(),
                object["kind"].as_str().unwrap(),
            ) {
                (_, "Event") => scene.warn(object),
                ("DELETED", "NodeClaim") => scene.delete(&object),
                ("DELETED", _) => scene.server.remove(&fixtures::id_of(&object).to_string()),
                _ => scene.server.put(object),
            }
        }
        if restarts {
            scene.restart();
        }
        entries.extend(scene.entries());
    }
    scene.pass(5);
    entries.extend(scene.entries());
    entries.into_iter().map(|entry| entry.event).collect()
}

fn as_recorded(name: &str) -> Vec<Event> {
    replay(name, 1, false, |_| {})
}

fn launches(events: &[Event]) -> Vec<&Launch> {
    let launches = events.iter().filter_map(|event| match event {
        Event::NodeLaunched(launch) => Some(launch),
        _ => None,
    });
    launches.collect()
}

fn removals(events: &[Event]) -> Vec<(Reason, Option<&str>, Option<&str>)> {
    let removals = events.iter().filter_map(|event| match event {
        Event::NodeRemoved(Removal {
            reason,
            drift,
            revision,
            ..
        }) => Some((*reason, drift.as_deref(), revision.as_deref())),
        _ => None,
    });
    removals.collect()
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_healthy_cluster_launches_nine_nodes_and_consolidates_two() {
    let events = as_recorded("healthy");
    assert_eq!(launches(&events).len(), 9);
    assert_eq!(removals(&events), [(Reason::Empty, None, None); 2]);
    let created = events
        .iter()
        .filter(|it| matches!(it, Event::ObjectCreated { .. }));
    assert_eq!(
        created.count(),
        4,
        "the recording starts before its pools and class"
    );
    assert_eq!(events.len(), 16, "the other one is the class's images");
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_roll_is_told_the_same_however_seldom_we_look_and_however_often_we_restart() {
    for (stride, restarts) in [(1, false), (1, true), (7, true), (usize::MAX, false)] {
        let events = replay("roll", stride, restarts, |_| {});
        assert_eq!(launches(&events).len(), 16);
        let by_hand = (Reason::Drifted, Some("NodeClassDrift"), None);
        assert_eq!(removals(&events), [by_hand; 8]);
        let launch = launches(&events)
            .into_iter()
            .find(|it| it.claim == "default-vq77h");
        assert_eq!(
            launch.unwrap().to_string(),
            "default-vq77h: on-demand c5.large in us-east-1b, of 23 allowed types, \
             for cpu 1 and pods 1; ready in 13s"
        );
        assert_eq!(
            launch.unwrap().image.as_deref(),
            Some("ami-09010dc910627a7b0")
        );
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn the_same_roll_is_laid_to_a_commit_had_we_written_it() {
    let events = replay("roll", 1, false, |object| {
        object["metadata"]["annotations"]["fleetwright.dev/revision"] = COMMIT.into();
        for writer in object["metadata"]["managedFields"].as_array_mut().unwrap() {
            writer["manager"] = "fleetwright".into();
        }
    });
    let by_commit = (Reason::Drifted, Some("NodeClassDrift"), Some(COMMIT));
    assert_eq!(removals(&events), [by_commit; 8]);
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn hundreds_of_dead_claims_make_two_entries() {
    let events = as_recorded("static-churn");
    let failed = events.iter().filter_map(|event| match event {
        Event::LaunchesFailed { claims, .. } => Some(*claims),
        _ => None,
    });
    assert_eq!(failed.collect::<Vec<_>>(), [1, 242]);
    let last = events.last().unwrap().to_string();
    assert!(last.ends_with(": InsufficientCapacityError"), "{last}");
    assert!(events.len() < 10, "{events:#?}");
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn other_ends_are_told_apart() {
    let deleted = [(Reason::PoolDeleted, None, None); 6];
    assert_eq!(removals(&as_recorded("pool-deleted")), deleted);

    let events = as_recorded("never-registers");
    assert_eq!(removals(&events), [(Reason::NeverRegistered, None, None)]);
    assert_eq!(launches(&events).last().unwrap().seconds_to_ready, None);

    let denied = as_recorded("launch-denied").pop().unwrap().to_string();
    assert!(denied.starts_with("1 claim died") && denied.ends_with(": Unauthorized"));
}
