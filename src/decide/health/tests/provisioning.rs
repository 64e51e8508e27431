//! Whether pools get machines, and pods get nodes.

use super::*;

const OVER_LIMITS: &str = "Failed to schedule pod, did not tolerate taint; \
    all available instance types exceed limits for nodepool (NodePool=web)";

fn static_pool(replicas: usize) -> Value {
    with(
        edited(pool("web"), 0),
        "/spec",
        json!({"replicas": replicas, "limits": null}),
    )
}

fn sold_out(claim: &str, minutes: i64) -> Value {
    event(
        &format!("NodeClaim/{claim}"),
        Event::NO_CAPACITY,
        "none left",
        minutes,
    )
}

#[test]
fn a_refused_launch_is_an_error_until_one_works_and_outlasts_its_claim() {
    let refused = |name, minutes| {
        reporting(
            unlaunched(name, minutes),
            "Launched=Unknown Unauthorized not you",
            minutes,
        )
    };
    let mut world = World::new();
    world.put(refused("web-a", 0)).shows([]);
    world
        .put(refused("web-a", 5))
        .shows(["error launch-failing:Unauthorized"])
        .says("not you");
    world
        .delete(&refused("web-a", 5))
        .put(refused("web-b", 0))
        .shows(["error launch-failing:Unauthorized"]);
    world.put(running("web-b", 0)).shows([]);
    world
        .put(refused("web-c", 3))
        .shows(["warning launch-failing:Unauthorized"]);
}

#[test]
fn a_machine_that_does_not_join_is_an_error_until_one_does() {
    let mut world = World::new();
    world
        .put(running("web-old", 60))
        .put(launched("web-a", 7))
        .shows([]);
    world.wait(2).shows(["error registration-failing:general"]);
    world
        .delete(&launched("web-a", 7))
        .shows(["error registration-failing:general"]);
    world.put(running("web-b", 0)).shows([]);
}

#[test]
fn a_machine_that_did_not_join_is_named_for_deletion_only_once_its_spec_has_changed() {
    let mut world = World::new();
    let advice = |world: &World| world.assess().findings.remove(0).advice;
    assert!(!advice(world.put(launched("web-a", 9))).contains("delete"));
    world
        .put(reporting(
            launched("web-a", 9),
            "Drifted=True NodeClassDrift",
            0,
        ))
        .shows(["error registration-failing:general"])
        .says("drifted since: web-a")
        .says("kubectl delete nodeclaim");
}

#[test]
fn karpenters_own_verdict_counts_only_for_the_present_spec() {
    let failed = reporting(
        pool("web"),
        "NodeRegistrationHealthy=False RegistrationFailed",
        1,
    );
    let mut world = World::new();
    world
        .put(failed.clone())
        .shows(["error registration-failing:general"]);
    world.put(edited(failed, 0)).shows([]);
}

#[test]
fn a_node_that_stays_uninitialized_names_what_it_waits_for() {
    let waiting = reporting(
        running("web-a", 14),
        "Initialized=Unknown ResourceNotRegistered Resource \"nvidia.com/gpu\" was requested",
        14,
    );
    let mut world = World::new();
    world
        .put(waiting)
        .shows([])
        .wait(2)
        .shows(["error node-not-initialized:ResourceNotRegistered:nvidia.com/gpu"]);
    world.put(running("web-a", 14)).shows([]);
}

#[test]
fn no_capacity_is_an_error_while_pods_wait_and_nothing_once_another_type_launches() {
    let mut world = World::new();
    world.put(sold_out("web-a", 0)).shows([]);
    world
        .put(event("NodePool/web", Event::NO_INSTANCE_TYPES, "none", 0))
        .wait(2)
        .shows(["warning insufficient-capacity:web"]);
    world
        .put(pending("cart", 0))
        .shows(["error insufficient-capacity:web"])
        .says("none left");
    world.put(running("web-b", -1)).shows([]);
}

#[test]
fn a_pool_that_matches_nothing_is_an_error_until_it_is_edited_or_the_event_is_old() {
    let mut world = World::new();
    world
        .put(event("NodePool/web", Event::NO_INSTANCE_TYPES, "none", 1))
        .shows(["error no-instance-types:web"]);
    world.put(edited(pool("web"), 0)).shows([]);
    world.put(pool("web")).wait(15).shows([]);
}

#[test]
fn churn_is_counted_from_deaths_and_clears_when_the_pool_is_full_or_the_window_has_passed() {
    let churning = || {
        let mut world = World::new();
        world.put(static_pool(2)).put(running("web-a", 60));
        for number in 0..10 {
            world
                .shows([])
                .delete(&unlaunched(&format!("web-{number}"), 0));
        }
        world
            .shows(["error claim-churn:web", "error static-pool-short:web"])
            .says("1 node short of its 2");
        world
    };
    churning()
        .says("`limits.nodes: 1`")
        .put(running("web-b", 0))
        .shows([]);
    churning().wait(6).shows([]);
    churning().configure("health: {churnClaims: 11}").shows([]);
}

#[test]
fn churn_is_found_from_events_even_where_the_server_cut_the_pools_name() {
    let name = "long-".repeat(12) + "x";
    let mut world = World::new();
    world.put(with(static_pool(2), "/metadata/name", name.as_str()));
    for number in 0..10 {
        world.put(sold_out(&format!("{}{number:05}", &name[..58]), 0));
    }
    world.says("10 claims died unlaunched for lack of capacity");
}

#[test]
fn the_memory_of_claims_is_bounded_in_number_and_age() {
    let mut dead = DeadClaims::default();
    let claims = [typed(&unlaunched("web-a", 0)), typed(&running("web-b", 0))];
    (0..3000).for_each(|_| dead.record(&claims, NOW));
    assert_eq!(
        (dead.unlaunched("web").count(), dead.of("web").count()),
        (2000, 16)
    );
    dead.record(&[], NOW + SignedDuration::from_hours(1));
    assert_eq!(
        (dead.unlaunched("web").count(), dead.of("web").count()),
        (0, 0)
    );
}

#[test]
fn a_static_pool_gets_time_to_fill_unless_its_limit_forbids_it() {
    let mut world = World::new();
    world
        .put(static_pool(2))
        .put(running("web-a", 60))
        .shows([]);
    world
        .wait(11)
        .shows(["error static-pool-short:web"])
        .says("StaticCapacity");
    world.put(launched("web-b", -11)).shows([]);
    let capped = with(static_pool(2), "/spec/limits/nodes", 1);
    World::new()
        .put(capped)
        .put(running("web-a", 60))
        .shows(["error static-pool-short:web"])
        .says("allows no more");
}

#[test]
fn use_is_counted_from_claims_where_the_pools_own_count_has_frozen() {
    let limited = |cpu: &str| {
        with(
            with(pool("web"), "/spec/limits/cpu", cpu),
            "/status/resources/cpu",
            "4",
        )
    };
    let mut world = World::new();
    world
        .put(running("web-a", 60))
        .put(running("web-b", 60))
        .put(running("other-c", 60));
    world.put(limited("8")).shows(["warning at-limit:web"]);
    world.put(limited("8.5")).shows(["warning near-limit:web"]);
    world
        .put(limited("10"))
        .shows([])
        .put(limited("0"))
        .shows([]);
    world
        .put(limited("10"))
        .configure("health: {nearLimitPercent: 80}")
        .shows(["warning near-limit:web"]);
}

#[test]
fn a_limit_is_an_error_while_pods_wait_on_it_even_before_it_is_reached() {
    let mut world = World::new();
    world
        .put(event("Pod/cart", Event::FAILED_SCHEDULING, OVER_LIMITS, 1))
        .shows([]);
    world
        .put(pool("other"))
        .put(pending("cart", 2))
        .shows(["error at-limit:web"]);
    world.put(edited(pool("web"), 0)).shows([]);
    let older = r#"all available instance types exceed limits for nodepool: "web-2""#;
    assert_eq!(pods::limited_pools(older).collect::<Vec<_>>(), ["web-2"]);
}

#[test]
fn pods_count_once_they_have_waited_for_a_node_that_could_help() {
    let daemon = with(
        pending("agent", 60),
        "/metadata/ownerReferences",
        json!([{"kind": "DaemonSet"}]),
    );
    let gated = reporting(
        pending("gated", 60),
        "PodScheduled=False SchedulingGated",
        60,
    );
    let mut world = World::new();
    world
        .put(daemon)
        .put(gated)
        .put(pending("cart", 4))
        .shows([]);
    world
        .wait(2)
        .shows(["error pods-pending:unanswered"])
        .says("0/2 nodes are available");
    world.put(event(
        "Pod/cart",
        Event::FAILED_SCHEDULING,
        "did not tolerate gpu",
        0,
    ));
    world
        .shows(["error pods-pending:no-pool"])
        .says("did not tolerate gpu");
    world.delete(&pending("cart", 4)).shows([]);
}

#[test]
fn a_pod_that_another_pool_has_taken_does_not_wait_for_a_sold_out_one() {
    let mut world = World::new();
    world
        .put(pool("other"))
        .put(pending("cart", 3))
        .put(sold_out("web-a", 2));
    world.shows(["error insufficient-capacity:web"]);
    world
        .put(launched("other-a", 2))
        .shows(["warning insufficient-capacity:web"]);
}

#[test]
fn pods_that_fit_no_other_pool_wait_for_one_that_has_nothing_on_offer() {
    let mut world = World::new();
    world.put(pending("cart", 3)).put(sold_out("web-a", 2));
    world.put(event(
        "Pod/cart",
        Event::FAILED_SCHEDULING,
        "did not tolerate gpu",
        1,
    ));
    world.shows(["warning insufficient-capacity:web"]);
    world.put(event("NodePool/web", Event::NO_INSTANCE_TYPES, "none", 1));
    world.shows(["error insufficient-capacity:web"]);
}

#[test]
fn churn_that_launches_have_ended_does_not_return_with_the_next_replacement() {
    let mut world = World::new();
    world.put(static_pool(2));
    for number in 0..10 {
        world.put(sold_out(&format!("web-{number}"), 4));
    }
    world.put(running("web-a", 60)).says("10 claims died");
    world.put(running("web-a", 3)).shows([]);
}

#[test]
fn a_pod_does_not_inherit_the_answer_to_an_earlier_one_of_its_name() {
    let mut world = World::new();
    world.put(event("Pod/db-0", Event::FAILED_SCHEDULING, OVER_LIMITS, 12));
    world.put(pending("db-0", 2)).shows([]);
}

#[test]
fn a_node_that_has_died_is_no_replica() {
    let claim = running("web-a", 60);
    let mut world = World::new();
    world.put(static_pool(1)).put(claim.clone());
    world
        .put(reporting(
            node_of(&claim),
            "Ready=Unknown NodeStatusUnknown",
            9,
        ))
        .shows(["error nodes-not-ready:pool:web"]);
    world.wait(2).shows([
        "error nodes-not-ready:pool:web",
        "error static-pool-short:web",
    ]);
    assert!(format!("{:?}", world.assess().findings[1]).contains("node-web-a has not been ready"));
    world.put(node_of(&claim)).shows([]);
}
