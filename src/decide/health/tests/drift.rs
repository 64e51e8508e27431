//! Nodes that should go and do not, and nodes that never stop going.

use super::*;

pub fn drifted(claim: Value, minutes: i64) -> Value {
    reporting(claim, "Drifted=True AMIDrift", minutes)
}

pub fn budgeted(budgets: Value) -> Value {
    with(pool("web"), "/spec/disruption/budgets", budgets)
}

fn waiting() -> Value {
    drifted(running("web-a", 600), 20)
}

#[test]
fn a_budget_stalls_only_if_it_never_opens() {
    let mut world = World::new();
    world
        .put(budgeted(json!([{"nodes": "0"}])))
        .put(drifted(running("web-a", 600), 14))
        .shows([]);
    world.wait(2).shows(["warning replacement-stalled:budget"]);
    // It is 12:02. One window is still shut, and the other has only just opened.
    for duration in ["8h", "3h"] {
        world
            .put(budgeted(
                json!([{"nodes": "0", "schedule": "0 9 * * *", "duration": duration}]),
            ))
            .shows([]);
    }
    world
        .wait(20)
        .shows(["warning replacement-stalled:unexplained"]);
}

#[test]
fn a_long_roll_is_no_stall_while_nodes_go_or_come() {
    let going = with(
        drifted(running("web-b", 600), 20),
        "/metadata/deletionTimestamp",
        ago(1),
    );
    let mut world = World::new();
    world.put(waiting()).put(event(
        "NodeClaim/web-a",
        Event::BLOCKED,
        "Pdb prevents pod evictions",
        0,
    ));
    world.put(going.clone()).shows([]).delete(&going).shows([]);
    world.dead = DeadClaims::default();
    world.shows(["warning replacement-stalled:pdb"]);
    world
        .put(with(waiting(), "/spec/terminationGracePeriod", "1h"))
        .put(running("web-c", 2))
        .shows([]);

    let retiring = with(pool("web"), "/spec/limits/cpu", "0");
    World::new()
        .put(retiring)
        .put(waiting())
        .put(pool("next"))
        .put(running("next-a", 2))
        .shows([]);
}

#[test]
fn limits_and_unready_nodes_stall_a_pool() {
    let mut world = World::new();
    world.put(waiting()).put(with(
        pool("web"),
        "/spec",
        json!({"replicas": 1, "limits": {"nodes": 1}}),
    ));
    world.shows(["warning replacement-stalled:limits"]);
    world
        .put(with(pool("web"), "/spec/limits/cpu", 4))
        .shows(["warning at-limit:web", "warning replacement-stalled:limits"]);
    world
        .put(pool("web"))
        .put(reporting(node_of(&waiting()), "Ready=False", 30));
    world
        .shows([
            "error nodes-not-ready:pool:web",
            "warning replacement-stalled:budget-in-use",
        ])
        .delete(&waiting())
        .shows([]);
}

#[test]
fn a_nodes_own_annotation_stalls_it_and_cast_ais_marks_are_named() {
    let node = with(
        node_of(&waiting()),
        "/metadata/annotations/karpenter.sh~1do-not-disrupt",
        "true",
    );
    let mut world = World::new();
    world.put(waiting()).put(running("web-b", 1)).shows([]);
    world.put(with(
        node,
        "/metadata/labels/autoscaling.cast.ai~1removal-disabled",
        "true",
    ));
    world
        .shows(["warning replacement-stalled:do-not-disrupt-node"])
        .says("Cast AI has a hand in this pool (`autoscaling.cast.ai/removal-disabled`)");
}

#[test]
fn a_deleted_claim_is_stuck_after_its_grace_period_even_if_its_pool_has_gone() {
    let going = with(
        running("gone-a", 600),
        "/metadata/deletionTimestamp",
        ago(20),
    );
    let mut world = World::new();
    world
        .put(with(going.clone(), "/spec/terminationGracePeriod", "1h"))
        .shows([]);
    world
        .put(going.clone())
        .shows(["warning termination-stuck:draining"]);
    world
        .put(reporting(
            going.clone(),
            "VolumesDetached=Unknown AwaitingVolumeDetachment",
            19,
        ))
        .shows(["warning termination-stuck:volumes"]);
    world.delete(&going).shows([]);
}

#[test]
fn nodes_drifted_at_birth_are_told_from_those_that_an_edit_or_an_image_just_caught() {
    let born = |name, minutes| drifted(running(name, minutes), minutes);
    let mut world = World::new();
    world.put(born("web-a", 5)).put(born("web-b", 5)).shows([]);
    world
        .put(born("web-c", 3))
        .shows(["error drifted-at-birth:web"]);
    world.put(edited(pool("web"), 3)).shows([]);
    world.put(pool("web")).put(running("web-d", 2)).shows([]);
}

#[test]
fn a_label_that_contradicts_a_requirement_is_named_at_the_first_node() {
    let template = |tier| {
        let requirements = json!([{"key": "tier", "operator": "In", "values": ["gold"]}]);
        with(
            pool("web"),
            "/spec/template",
            json!({"metadata": {"labels": {"tier": tier}}, "spec": {"requirements": requirements}}),
        )
    };
    let mut world = World::new();
    world.put(template("silver")).put(with(
        drifted(running("web-a", 1), 1),
        "/metadata/labels/tier",
        "silver",
    ));
    world
        .shows(["error drifted-at-birth:web"])
        .says("sets `tier=silver`, and it requires `tier In [gold]`");
    world
        .put(template("gold"))
        .shows(["info nonconforming-node:web"]);
}
