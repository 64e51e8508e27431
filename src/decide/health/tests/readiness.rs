//! The cluster, its controller, and the conditions of pools and classes.

use super::*;
use crate::model::cluster::UnknownKind;

fn broken_class(message: &str) -> Value {
    let class = reporting(
        ready(fixtures::class("general")),
        &format!("SubnetsReady=False SubnetsNotFound {message}"),
        0,
    );
    let class = reporting(class, "ValidationSucceeded=False DependenciesNotReady", 0);
    reporting(
        class,
        "Ready=False UnhealthyDependents ValidationSucceeded=False, SubnetsReady=False",
        0,
    )
}

fn pool_with_class(reason: &str) -> Value {
    let pool = reporting(pool("web"), &format!("NodeClassReady=False {reason}"), 0);
    reporting(
        pool,
        "Ready=False UnhealthyDependents NodeClassReady=False",
        0,
    )
}

fn lease(minutes: i64) -> Value {
    json!({"kind": "Lease", "metadata": {"name": "leader"}, "spec": {"renewTime": ago(minutes)}})
}

fn deployment(image: &str) -> Value {
    json!({
        "kind": "Deployment", "metadata": {"name": "karpenter", "labels": {"app.kubernetes.io/version": "1.8.2"}},
        "spec": {"template": {"spec": {"containers": [{"name": "proxy", "image": "proxy:2.0"}, {"name": "controller", "image": image}]}}},
    })
}

#[test]
fn ready_at_an_older_generation_is_not_green_and_becomes_an_error() {
    let stale = with(edited(pool("web"), 0), "/metadata/generation", 3);
    let mut world = World::new();
    world
        .shows([])
        .put(stale)
        .shows(["warning pool-not-ready:unreported"]);
    world.wait(3).shows(["error pool-not-ready:unreported"]);
    world
        .configure("health: {notReadyAfter: 10m}")
        .shows(["warning pool-not-ready:unreported"]);
    world.put(pool("web")).shows([]);
}

#[test]
fn a_part_left_true_from_an_earlier_spec_is_the_cause() {
    let class = with(fixtures::class("general"), "/metadata/generation", 1);
    let class = reporting(class, "AMIsReady=True AMIsReady", 60);
    let ready = "Ready=Unknown ReconcilingDependents AMIsReady=True";
    World::new()
        .put(reporting(edited(class, 3), ready, 3))
        .shows(["error class-not-ready:AMIsReady:Unresolved"])
        .says("Check that the image exists");
}

#[test]
fn a_class_gives_its_failing_part_and_is_an_error_only_if_used() {
    let mut world = World::new();
    world
        .put(broken_class("none match"))
        .put(pool_with_class("UnhealthyDependents"));
    world.shows([
        "error class-not-ready:SubnetsReady:SubnetsNotFound",
        "error pool-not-ready:NodeClassReady:UnhealthyDependents",
    ]);
    world
        .says("SubnetsReady is False (SubnetsNotFound): none match")
        .says("`web` cannot launch");
    world.delete(&pool("web")).shows([
        "warning class-not-ready:SubnetsReady:SubnetsNotFound",
        "warning no-pools",
    ]);
    world
        .put(ready(fixtures::class("general")))
        .put(pool("web"))
        .shows([]);
}

#[test]
fn a_pool_that_waits_for_its_class_to_be_judged_gets_time_and_one_with_no_class_gets_none() {
    let mut world = World::new();
    world
        .put(pool_with_class("NodeClassNotFound"))
        .shows(["warning pool-not-ready:NodeClassReady:NodeClassNotFound"]);
    world
        .delete(&fixtures::class("general"))
        .shows(["error pool-not-ready:NodeClassReady:NodeClassNotFound"]);
    world
        .put(reporting(
            ready(fixtures::class("general")),
            "Ready=Unknown Waiting",
            0,
        ))
        .put(pool("web"));
    world
        .shows(["warning class-not-ready:Ready:Waiting"])
        .wait(3)
        .shows(["error class-not-ready:Ready:Waiting"]);
}

#[test]
fn a_deleted_class_may_linger_for_a_while_unless_a_pool_needs_it() {
    let going = |name| {
        with(
            ready(fixtures::class(name)),
            "/metadata/deletionTimestamp",
            ago(0),
        )
    };
    let mut world = World::new();
    world
        .put(going("old"))
        .shows([])
        .wait(16)
        .shows(["warning class-not-ready:terminating"]);
    World::new()
        .put(going("general"))
        .shows(["error class-not-ready:terminating"]);
    let pool = with(pool("web"), "/metadata/deletionTimestamp", ago(0));
    World::new()
        .put(pool)
        .shows(["error pool-not-ready:terminating"]);
}

#[test]
fn a_stale_lease_is_a_dead_controller_and_no_lease_is_no_fault() {
    let mut world = World::new();
    world
        .put(lease(1))
        .shows([])
        .put(lease(3))
        .shows(["error controller-down"]);
    world
        .put(with(lease(0), "/metadata/name", "in-another-namespace"))
        .shows([]);

    let auto_mode = json!({"group": "eks.amazonaws.com", "kind": "NodeClass"});
    World::new()
        .put(lease(60))
        .put(with(
            pool("web"),
            "/spec/template/spec/nodeClassRef",
            auto_mode,
        ))
        .shows([]);

    let crashing = reporting(
        deployment("karpenter"),
        "Available=False MinimumReplicasUnavailable",
        5,
    );
    World::new()
        .put(crashing)
        .shows(["error controller-down"])
        .put(lease(0))
        .shows([]);
}

#[test]
fn only_a_lease_that_is_late_sets_a_time_to_look_again() {
    let minutes_until_next_look = |age| {
        let holds_until = World::new().put(lease(age)).assess().holds_until;
        NOW.duration_until(holds_until).as_mins()
    };
    assert!(minutes_until_next_look(0) > 60);
    assert_eq!(minutes_until_next_look(1), 1);
}

#[test]
fn a_lease_that_launches_have_outlived_is_no_longer_in_use() {
    let mut world = World::new();
    world
        .put(lease(60))
        .put(running("web-a", 59))
        .shows(["error controller-down"]);
    world.put(running("web-b", 30)).shows([]);
}

#[test]
fn the_version_is_the_images_or_the_charts_or_what_the_crd_and_hash_allow() {
    let version = |world: &mut World| world.assess().karpenter_version.unwrap();
    let mut world = World::new();
    assert_eq!(version(&mut world), "1.14 or later");
    let stamps = json!({"karpenter.k8s.aws/ec2nodeclass-hash": "1", "karpenter.k8s.aws/ec2nodeclass-hash-version": "v4"});
    world.put(with(
        ready(fixtures::class("general")),
        "/metadata/annotations",
        stamps,
    ));
    assert_eq!(version(&mut world), "1.1 to 1.11");
    assert_eq!(
        version(world.put(deployment("registry:5000/controller:latest"))),
        "1.8.2"
    );
    assert_eq!(
        version(world.put(deployment("registry:5000/controller:v1.9.0@sha256:ab"))),
        "1.9.0"
    );
}

#[test]
fn a_cluster_that_gives_nothing_is_unknown_with_a_finding_once_a_blip_has_passed() {
    let found = |kind, seen: Option<i64>| {
        let last_seen = seen.map(|minutes| ago(minutes).parse().unwrap());
        let unknown = Err(Unknown {
            last_seen,
            ..Unknown::new(kind, "no")
        });
        let assessment = assess(
            &unknown,
            Policy::default(),
            &DeadClaims::default(),
            vec![],
            NOW,
        );
        assert_eq!(assessment.health, Health::Unknown);
        let findings = assessment.findings.iter();
        findings
            .map(|finding| format!("{} {}", name_of(finding.severity), finding.cause))
            .collect::<String>()
    };
    assert_eq!(
        found(UnknownKind::Unreachable, Some(0)),
        "warning unreachable:network"
    );
    assert_eq!(
        found(UnknownKind::Unreachable, Some(2)),
        "error unreachable:network"
    );
    assert_eq!(
        found(UnknownKind::CredentialRefused, None),
        "error unreachable:credential"
    );
    assert_eq!(
        found(UnknownKind::KarpenterMissing, None),
        "warning karpenter-missing"
    );
    assert_eq!(found(UnknownKind::OutOfScope, None), "");
    World::new().shows([]);
}

#[test]
fn a_part_that_cannot_be_read_is_unknown_rather_than_zero_or_healthy() {
    let mut world = World::new();
    let forbidden = Unknown::new(UnknownKind::Forbidden, "no");
    world.observed.health_signals.controllers = Err(forbidden.clone());
    assert_eq!(world.assess().health, Health::Healthy);
    world.put(with(pool("web"), "/spec/replicas", 3));
    (world.observed.nodes, world.observed.claims) = (Err(forbidden.clone()), Err(forbidden));
    let assessment = world.shows([]).assess();
    assert_eq!(
        (assessment.health, assessment.pools[0].nodes),
        (Health::Unknown, None)
    );
}

#[test]
fn v1beta1_has_no_conditions_to_wait_for() {
    let mut world = World::new();
    world.put(with(
        with(pool("web"), "/status", Value::Null),
        "/spec/template/spec/nodeClassRef/group",
        Value::Null,
    ));
    world
        .observed
        .kinds
        .get_mut(&GroupKind::pool())
        .unwrap()
        .api
        .version = "v1beta1".into();
    world
        .shows(["info old-api"])
        .put(broken_class("none"))
        .says("`web` cannot launch");
}

#[test]
fn checks_weigh_findings_about_a_cluster_too() {
    World::empty()
        .configure("checks: {no-pools: error}")
        .shows(["error no-pools"]);
    World::empty()
        .configure("checks: {no-pools: ignore}")
        .shows([]);
}

#[test]
fn evidence_has_no_user_data_and_no_control_characters() {
    let class = broken_class("bad line \"token = hunter2-hunter2\"\n\u{1b}[2Jin userdata");
    let class = with(
        class,
        "/spec/userData",
        "[settings]\ntoken = hunter2-hunter2\n",
    );
    let pool = reporting(
        pool("web"),
        "NodeRegistrationHealthy=False LaunchFailed token = hunter2-hunter2",
        0,
    );
    let pool = reporting(
        pool,
        "NodeClassReady=Unknown Waiting token = hunter2-hunter2",
        0,
    );
    let mut world = World::new();
    let assessment = world
        .put(class)
        .put(pool)
        .says("bad line \"(omitted)\" [2Jin userdata")
        .assess();
    assert!(!format!("{assessment:?}").contains("hunter2"));
}
