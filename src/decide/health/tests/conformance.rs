//! Nodes that break a rule.

use super::drift::{budgeted, drifted};
use super::*;
use crate::model::cluster::UnknownKind;
use crate::model::karpenter::Requirement;

fn arm(object: Value) -> Value {
    with(object, "/metadata/labels/kubernetes.io~1arch", "arm64")
}

fn team_pool(name: &str, labels: Value, requirements: &[&str]) -> Value {
    let requirements: Vec<_> = requirements
        .iter()
        .map(|text| Requirement::from(*text))
        .collect();
    with(
        pool(name),
        "/spec/template",
        json!({"metadata": {"labels": labels}, "spec": {"requirements": requirements}}),
    )
}

#[test]
fn a_node_that_breaks_its_pool_is_an_error_unless_it_is_replaced_on_schedule() {
    let old = arm(running("web-a", 60));
    let mut world = World::new();
    world
        .put(old.clone())
        .shows(["error nonconforming-node:web"]);
    world
        .says("1 node breaks `kubernetes.io/arch In [amd64]`")
        .says("node-web-a has kubernetes.io/arch=arm64");
    world
        .put(edited(pool("web"), 0))
        .shows(["info nonconforming-node:web"]);
    world
        .put(pool("web"))
        .put(drifted(old.clone(), 1))
        .shows(["info nonconforming-node:web"]);
    world
        .put(budgeted(json!([{"nodes": "0"}])))
        .shows(["error nonconforming-node:web"])
        .says("budget never allows it");
    world
        .put(with(old, "/metadata/deletionTimestamp", ago(0)))
        .shows([]);
}

#[test]
fn a_node_is_checked_too_since_karpenter_looks_only_at_its_claim() {
    let claim = running("web-a", 60);
    let mut world = World::new();
    world.put(claim.clone()).put(node_of(&claim)).shows([]);
    world
        .put(arm(node_of(&claim)))
        .shows(["error nonconforming-node:web:relabelled"]);
    world
        .delete(&claim)
        .shows(["error nonconforming-node:web"])
        .says("no NodeClaim owns");
    world.observed.claims = Err(Unknown::new(UnknownKind::Forbidden, "no"));
    world
        .shows(["warning nonconforming-node:web"])
        .delete(&node_of(&claim))
        .shows([]);
}

#[test]
fn a_guardrail_holds_for_the_nodes_of_the_clusters_that_it_selects() {
    let guardrail = |more: &str| {
        format!(
            "guardrails: [{{name: steady, {more} requires: [{{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}}]}}]"
        )
    };
    let mut world = World::new();
    world
        .put(with(
            running("web-a", 60),
            "/metadata/labels/karpenter.sh~1capacity-type",
            "spot",
        ))
        .shows([]);
    world
        .configure(&guardrail(""))
        .shows(["error nonconforming-node:guardrail:steady"]);
    world
        .configure(&guardrail("severity: warning,"))
        .shows(["warning nonconforming-node:guardrail:steady"]);
    world.configure(&guardrail("clusters: env=prod,")).shows([]);
}

#[test]
fn a_requirement_on_another_providers_key_is_checked_by_the_key_that_was_meant() {
    let claim = |real| {
        let labels = json!({"eks.amazonaws.com/instance-category": "m", "karpenter.k8s.aws/instance-category": real});
        with(running("web-a", 60), "/metadata/labels", labels)
    };
    let mut world = World::new();
    world.put(team_pool(
        "web",
        json!({}),
        &["eks.amazonaws.com/instance-category In [m]"],
    ));
    world
        .put(claim("t"))
        .shows(["error nonconforming-node:web:misplaced-key"])
        .put(claim("m"))
        .shows([]);
}

#[test]
fn another_pools_label_is_an_error_and_only_a_warning_where_both_set_it() {
    let team = json!({"team": "pay"});
    let stray = |name| with(arm(running(name, 60)), "/metadata/labels", team.clone());
    let mut world = World::new();
    world.put(team_pool(
        "pay",
        team.clone(),
        &["kubernetes.io/arch In [amd64]"],
    ));
    world
        .put(team_pool("web", json!({}), &["team Exists"]))
        .put(stray("web-a"))
        .put(stray("web-b"));
    world
        .shows(["error nonconforming-node:pay+web"])
        .says("2 nodes from the pool `web`")
        .says("`web` has `team Exists`");
    assert_eq!(world.assess().findings[0].object.name, "pay");
    // An edit that replaces no node must not make the error go and come back.
    world
        .put(edited(team_pool("web", json!({}), &["team Exists"]), 0))
        .shows(["error nonconforming-node:pay+web"]);
    world
        .put(team_pool("web", json!({}), &[]))
        .shows(["error nonconforming-node:pay+web"])
        .says("by hand");

    world.put(team_pool(
        "web",
        team.clone(),
        &["kubernetes.io/arch In [arm64]"],
    ));
    world
        .put(with(running("pay-a", 60), "/metadata/labels", team.clone()))
        .shows(["warning nonconforming-node:pay+web"]);
}

#[test]
fn a_label_that_every_pool_sets_promises_nothing() {
    let mut world = World::new();
    for (name, arch) in [("web", "amd64"), ("ads", "arm64")] {
        let labels = json!({"env": "prod", "team": name});
        world.put(team_pool(
            name,
            labels.clone(),
            &[&format!("kubernetes.io/arch In [{arch}]")],
        ));
        let claim = with(
            running(&format!("{name}-a"), 60),
            "/metadata/labels",
            labels,
        );
        world.put(with(claim, "/metadata/labels/kubernetes.io~1arch", arch));
    }
    world.shows([]);
}

#[test]
fn a_label_on_all_of_three_pools_only_marks_karpenters_nodes() {
    let labels = json!({"provisioned-by": "karpenter"});
    let mut world = World::new();
    world
        .put(team_pool(
            "web",
            labels.clone(),
            &["kubernetes.io/arch In [amd64]"],
        ))
        .put(team_pool(
            "ads",
            labels.clone(),
            &["kubernetes.io/arch In [arm64]"],
        ))
        .put(with(
            running("web-a", 60),
            "/metadata/labels",
            labels.clone(),
        ))
        .shows(["warning nonconforming-node:ads+web"]);
    world.put(team_pool("batch", labels, &[])).shows([]);
}
