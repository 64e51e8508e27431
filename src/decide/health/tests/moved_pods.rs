//! Whose fault it is when pods fail on new nodes.

use super::recordings::replay;
use super::*;

fn moved(world: &World, history: &mut PodHistory) -> MovedPods {
    history
        .assess(
            &world.observed,
            None,
            Policy::default().settings(),
            world.now,
        )
        .unwrap()
}

fn old_nodes(world: &World) -> usize {
    let claims = world.observed.claims.as_ref().unwrap().values();
    claims
        .filter(|it| it.is_drifted() && !it.is_deleting())
        .count()
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn pods_that_crash_on_new_nodes_are_found_while_most_good_nodes_remain_and_until_the_end() {
    for name in ["pods-crash", "pods-crash-guarded"] {
        let (mut history, mut first, mut last) = (PodHistory::default(), None, String::new());
        replay(name, |world, _| {
            let message = moved(world, &mut history)
                .findings
                .pop()
                .map(|it| it.message);
            assert!(
                message.is_some() || first.is_none(),
                "{name} flaps at {}",
                world.now
            );
            if let Some(message) = message {
                assert!(!message.contains("report"), "{message}");
                first.get_or_insert(old_nodes(world));
                last = message;
            }
        });
        assert_eq!(first, Some(3), "{name}");
        assert!(
            last.ends_with(": Deployment default/api and Deployment default/web"),
            "{last}"
        );
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn one_look_after_the_roll_finds_them_too() {
    for (name, expected) in [
        (
            "pods-crash",
            "every pod fails on the 4 new nodes since its spec changed: 9 pods of 3 workloads",
        ),
        (
            "pods-crash-guarded",
            "pods that ran well on older nodes fail on 1 new node: Deployment default/api and Deployment default/web",
        ),
    ] {
        let world = replay(name, |_, _| {});
        assert!(is_rolling(
            &world.observed,
            &DeadClaims::default(),
            SignedDuration::from_hours(1),
            world.now
        ));
        assert_eq!(
            moved(&world, &mut PodHistory::default()).findings[0].message,
            expected
        );
    }
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_bad_release_of_an_application_and_a_good_roll_blame_no_node_at_any_moment() {
    for name in [
        "bad-release-in-roll",
        "roll",
        "pool-retired",
        "widened-consolidates",
    ] {
        let mut history = PodHistory::default();
        let world = replay(name, |world, _| {
            for history in [&mut history, &mut PodHistory::default()] {
                assert_eq!(
                    moved(world, history).findings,
                    [],
                    "{name} at {}",
                    world.now
                );
            }
        });
        assert_eq!(moved(&world, &mut history).unready, [].into(), "{name}");
    }
}

/// The old node `web-a` is drifted, and `web-b` has joined.
fn rolling() -> World {
    let mut world = World::new();
    world
        .put(reporting(running("web-a", 60), "Drifted=True", 10))
        .put(running("web-b", 8));
    world
}

fn app(node: &str) -> Value {
    fixtures::pod("app", &format!("node-web-{node}"), json!({}))
}

fn unready(pod: Value, minutes: i64, restarts: u8, waiting: Option<&str>) -> Value {
    let status = json!([{"restartCount": restarts, "state": {"waiting": {"reason": waiting}}}]);
    with(
        reporting(pod, "Ready=False", minutes),
        "/status/containerStatuses",
        status,
    )
}

#[test]
fn a_pod_that_is_starting_is_waited_for_and_one_that_cannot_start_is_blamed() {
    for (minutes, restarts, waiting, is_failing) in [
        (4, 0, None, false),
        (6, 0, None, true),
        (0, 2, Some("CrashLoopBackOff"), false),
        (0, 3, Some("CrashLoopBackOff"), true),
        (0, 0, Some("ImagePullBackOff"), false),
        (2, 0, Some("ImagePullBackOff"), true),
        (2, 0, Some("ContainerCreating"), false),
    ] {
        let mut world = rolling();
        world
            .put(app("a"))
            .put(unready(app("b"), minutes, restarts, waiting));
        let found = moved(&world, &mut PodHistory::default());
        assert_eq!(
            (found.findings.len(), found.unready.len()),
            (usize::from(is_failing), 1),
            "{waiting:?} for {minutes}"
        );
    }
}

#[test]
fn a_single_replica_is_remembered_and_one_that_fails_on_the_old_node_too_is_excused() {
    let crashing = |node| unready(app(node), 1, 5, Some("CrashLoopBackOff"));
    for (last_on_old, expected) in [(app("a"), 1), (crashing("a"), 0)] {
        let (mut world, mut history) = (rolling(), PodHistory::default());
        moved(world.put(app("a")), &mut history);
        moved(world.put(last_on_old), &mut history);
        world.delete(&app("a")).put(crashing("b"));
        assert_eq!(moved(&world, &mut history).findings.len(), expected);
    }
}

#[test]
fn a_cluster_at_rest_has_no_pods_read() {
    let wants_pods = |world: &World| {
        is_rolling(
            &world.observed,
            &world.dead,
            SignedDuration::from_mins(15),
            world.now,
        )
    };
    let mut world = World::new();
    assert!(!wants_pods(world.put(running("web-a", 1))));
    assert!(wants_pods(world.put(edited(pool("web"), 5))));
    assert!(!wants_pods(world.wait(15)));
    let mut world = rolling();
    assert!(wants_pods(&world));
    assert!(
        !wants_pods(world.wait(600)),
        "a node that stays drifted is no roll"
    );
}

fn crashing(pod: Value) -> Value {
    unready(pod, 1, 5, Some("CrashLoopBackOff"))
}

fn owned_by(kind: &str, pod: Value) -> Value {
    with(
        pod,
        "/metadata/ownerReferences",
        json!([{"kind": kind, "name": "app"}]),
    )
}

#[test]
fn neither_a_job_nor_a_daemon_set_that_always_failed_in_one_pool_is_blamed() {
    let blamed = |world: &World| moved(world, &mut PodHistory::default()).findings.len();
    let mut world = rolling();
    world
        .put(owned_by("Job", app("a")))
        .put(owned_by("Job", crashing(app("b"))));
    assert_eq!(blamed(&world), 0);
    let agent = |node| owned_by("DaemonSet", fixtures::pod("app", node, json!({})));
    world
        .put(agent("node-web-a"))
        .put(crashing(agent("node-web-b")));
    assert_eq!(blamed(&world), 1);
    world
        .put(pool("gpu"))
        .put(running("gpu-a", 90))
        .put(crashing(agent("node-gpu-a")));
    assert_eq!(blamed(&world), 0);
}

#[test]
fn a_daemon_sets_pod_that_cannot_be_scheduled_on_a_new_node_fails_there() {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-web-b"]}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let unbound = with(
        app("b"),
        "",
        json!({"spec": {"nodeName": null, "affinity": affinity}, "status": null}),
    );
    let mut world = rolling();
    world.put(owned_by("DaemonSet", app("a")));
    world.put(owned_by(
        "DaemonSet",
        reporting(unbound, "PodScheduled=False Unschedulable", 2),
    ));
    let found = moved(&world, &mut PodHistory::default());
    assert_eq!(
        found.findings[0].evidence,
        ["shop/app-5d8-node-web-b on node-web-b: Unschedulable"]
    );
}

#[test]
fn a_workload_that_has_moved_and_run_well_is_no_longer_waited_for_or_put_down_to_the_nodes() {
    let (mut world, mut history) = (rolling(), PodHistory::default());
    moved(world.put(app("a")), &mut history);
    moved(
        world
            .delete(&app("a"))
            .put(reporting(app("b"), "Ready=True", 1)),
        &mut history,
    );
    let (mut early, outage) = (history.clone(), crashing(app("b")));
    moved(world.wait(5), &mut history);
    world.put(outage);
    assert_eq!(moved(&world, &mut history), MovedPods::default());
    let found = moved(&world, &mut early);
    assert_eq!((found.findings.len(), found.unready.len()), (1, 0));
}

#[test]
fn a_gate_waits_only_for_more_unready_pods_than_there_were_before() {
    let replica = |number: u8, node: &str, is_ready: bool| {
        let pod = with(app(node), "/metadata/name", format!("app-{number}"));
        if is_ready {
            pod
        } else {
            unready(pod, 1, 0, None)
        }
    };
    let mut world = rolling();
    world.delete(&running("web-b", 8));
    let before = [
        replica(0, "a", false),
        replica(1, "a", true),
        replica(2, "a", true),
    ];
    let workloads = Server::holding(before).observed().workloads;
    let baseline = PodBaseline::of(
        &Observed {
            workloads,
            ..world.observed.clone()
        },
        &["web-a"].into(),
    );
    world.put(running("web-b", 8)).put(replica(0, "b", false));
    for (is_ready, expected) in [(true, 0), (false, 1)] {
        world.put(replica(1, "b", is_ready));
        let found = PodHistory::default().assess(
            &world.observed,
            baseline.as_ref(),
            Policy::default().settings(),
            world.now,
        );
        assert_eq!(found.unwrap().unready.len(), expected);
    }
}
