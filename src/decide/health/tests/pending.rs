//! What `pods-pending` says of the pools that a pod selects.

use super::*;

fn pod(name: &str, spec: Value) -> Value {
    with(pending(name, 10), "/spec", spec)
}

fn static_pool(name: &str) -> Value {
    with(
        pool(name),
        "/spec",
        json!({"replicas": 0, "limits": {"nodes": 5}}),
    )
}

/// A pool with a label and a taint, whose requirements match no instance type.
fn with_failing_pool() -> World {
    let template = json!({
        "metadata": {"labels": {"team": "ml"}},
        "spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]},
    });
    let mut world = World::new();
    world
        .put(with(pool("ml"), "/spec/template", template))
        .put(event("NodePool/ml", Event::NO_INSTANCE_TYPES, "none", 1));
    world
}

fn finding(world: &World) -> Finding {
    let mut findings = world.assess().findings.into_iter();
    findings.find(|it| it.code == Code::PodsPending).unwrap()
}

#[test]
fn where_every_pool_is_static_the_advice_is_to_raise_replicas() {
    let mut world = World::new();
    world.put(static_pool("web")).put(pending("cart", 10));
    world
        .shows(["error pods-pending:unanswered"])
        .says("every pool is static")
        .says("Raise `replicas`");
    world.put(pool("dynamic")).says("Karpenter gives no reason");
}

#[test]
fn a_pod_that_selects_only_a_static_pool_is_told_so() {
    let selector = json!({"nodeSelector": {"karpenter.sh/nodepool": "batch"}});
    let mut world = World::new();
    world.put(static_pool("batch")).put(pod("cart", selector));
    world
        .says("it needs pool `batch`, which is static")
        .says("Raise `replicas`");
}

#[test]
fn a_pod_whose_own_pool_cannot_launch_is_pointed_at_that_pool() {
    let tolerations = json!([{"key": "gpu", "operator": "Exists"}]);
    let terms = json!({"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "team", "operator": "In", "values": ["search"]}]},
        {"matchExpressions": [{"key": "team", "operator": "Exists"}]},
    ]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    for spec in [
        json!({"nodeSelector": {"team": "ml", "kubernetes.io/os": "linux"}, "tolerations": tolerations}),
        json!({"affinity": affinity, "tolerations": tolerations}),
    ] {
        let mut world = with_failing_pool();
        world.put(pod("train", spec));
        let Finding {
            message, advice, ..
        } = finding(&world);
        assert_eq!(
            message,
            "no node for 1 pod (train): it needs pool `ml`, which cannot launch"
        );
        assert_eq!(advice, "Fix `no-instance-types` on pool `ml` first.");
    }
}

#[test]
fn a_failing_pool_is_not_blamed_for_a_pod_that_could_not_use_it_or_has_another() {
    let team = json!({"team": "ml"});
    for spec in [
        json!({"nodeSelector": team}),
        json!({"nodeSelector": team, "tolerations": [{"key": "gpu", "value": "no"}]}),
        json!({"nodeSelector": {"team": "search"}, "tolerations": [{"operator": "Exists"}]}),
        json!({"tolerations": [{"operator": "Exists"}]}),
    ] {
        let mut world = with_failing_pool();
        world.put(pod("train", spec.clone()));
        assert!(!finding(&world).message.contains("cannot launch"), "{spec}");
    }
}

#[test]
fn pods_with_different_causes_each_get_theirs() {
    let spec = json!({"nodeSelector": {"team": "ml"}, "tolerations": [{"operator": "Exists"}]});
    let mut world = with_failing_pool();
    world.put(pod("train", spec)).put(pending("cart", 10));
    let message = finding(&world).message;
    assert!(
        message.ends_with(
            "some need pool `ml`, which cannot launch; for the others, Karpenter gives no reason"
        ),
        "{message}"
    );
}

#[test]
fn a_full_pool_is_not_blamed_for_a_pod_that_it_would_not_take() {
    let answer = "all available instance types exceed limits for nodepool (NodePool=web); incompatible requirements";
    let mut world = World::new();
    world
        .put(with(
            pool("other"),
            "/spec/template/metadata/labels/team",
            "serach",
        ))
        .put(pod("cart", json!({"nodeSelector": {"team": "search"}})))
        .put(event("Pod/cart", Event::FAILED_SCHEDULING, answer, 1));
    world
        .shows(["error pods-pending:no-pool"])
        .says("no pool fits: needs `team=search`; no pool sets it; did you mean `team=serach`?");
    world.put(pod(
        "cart",
        json!({"nodeSelector": {"karpenter.sh/nodepool": "web"}}),
    ));
    world.shows(["error at-limit:web", "error pods-pending:limits"]);
    assert!(
        finding(&world)
            .message
            .ends_with("it needs pool `web`, whose limits leave no room")
    );
}

#[test]
fn a_pod_that_avoids_karpenter_is_none_of_its_business() {
    let avoids = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]}]});
    for spec in [
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": avoids}}}),
        json!({"nodeSelector": {"eks.amazonaws.com/nodegroup": "system"}}),
    ] {
        World::new().put(pod("karpenter", spec)).shows([]);
    }
}
