//! The hold `uncapped`, and `heal: safe`.

use super::*;

fn budgeted(pool: Value, budgets: Value) -> Value {
    with(
        pool,
        "/spec/disruption",
        json!({"consolidateAfter": "1h", "budgets": budgets}),
    )
}

/// What comes of a commit, on a pool of two nodes that starts with these budgets.
fn after_commit(budgets: Value, class: Value, edit: impl Fn(Value) -> Value) -> Vec<String> {
    let start = budgeted(pool("web"), budgets);
    let mut server = Server::synced(&desired("", &[fixtures::class("general"), start.clone()]));
    server.launch("web", 2);
    summary(&server.plan(&desired("", &[class, edit(start)]), &[]))
}

#[test]
fn a_change_that_replaces_nodes_or_may_is_held_where_the_budget_has_a_gap() {
    let gappy = json!([{"nodes": "1", "schedule": "@daily", "duration": "23h"}]);
    let new_image = with(
        class("general"),
        "/spec/amiSelectorTerms",
        json!([{"alias": "al2023@v20260202"}]),
    );
    let expiring = |pool| with(pool, EXPIRE, "1h");
    assert_eq!(
        after_commit(gappy.clone(), class("general"), expiring),
        ["update NodePool/web: hold uncapped"]
    );
    assert_eq!(
        after_commit(gappy.clone(), new_image.clone(), |pool| pool),
        ["update EC2NodeClass/general: hold uncapped"]
    );

    let weighted = |pool| with(pool, "/spec/weight", 1);
    assert_eq!(
        after_commit(gappy, class("general"), weighted),
        ["update NodePool/web: write"]
    );
    assert_eq!(
        after_commit(json!([{"nodes": "100%"}]), new_image, |pool| pool),
        ["update EC2NodeClass/general: write"]
    );
}

#[test]
fn the_budgets_that_count_are_those_that_the_commit_leaves() {
    let tagged = with(class("general"), "/spec/tags/a", "b");
    let (none, one) = (json!([]), json!([{"nodes": "1"}]));
    let capping = after_commit(none.clone(), tagged.clone(), |pool| {
        budgeted(pool, one.clone())
    });
    assert_eq!(
        capping,
        [
            "update EC2NodeClass/general: write",
            "update NodePool/web: write"
        ]
    );
    let uncapping = after_commit(one, tagged, |pool| budgeted(pool, none.clone()));
    assert_eq!(uncapping[0], "update EC2NodeClass/general: hold uncapped");
}

/// Whether `heal: safe` reverts a hand edit, after which `launched` more nodes have come.
fn heals(name: &str, pointer: &str, value: Value, launched: usize) -> bool {
    let objects = [
        with(class("general"), "/spec/userData", "x"),
        budgeted(pool("web"), json!([{"nodes": "2"}])),
    ];
    let git = desired("drift: {heal: safe}", &objects);
    let mut server = Server::synced(&git);
    server.launch("web", 2);
    server.edit(name, pointer, value);
    server.launch("web", launched);
    server.plan(&git, &[]).changes[0].next.goes_ahead()
}

#[test]
fn safe_healing_loosens_no_budget_lowers_no_limit_and_consolidates_no_more() {
    let budgets = "/spec/disruption/budgets";
    let freeze = json!([{"nodes": "2"}, {"nodes": "0", "reasons": ["Empty"], "schedule": "@weekly", "duration": "1h"}]);
    for (pointer, value, expected) in [
        ("/spec/weight", json!(5), true),
        ("/spec/limits/cpu", json!(10), true),
        ("/spec/limits/cpu", json!(500), false),
        ("/spec/limits", Value::Null, false),
        (budgets, json!([{"nodes": "5"}]), true),
        (budgets, json!([{"nodes": "0"}]), false),
        (budgets, freeze, false),
        ("/spec/disruption/consolidateAfter", json!("0s"), true),
        ("/spec/disruption/consolidateAfter", json!("Never"), false),
        (
            "/spec/disruption/consolidationPolicy",
            json!("WhenEmpty"),
            false,
        ),
    ] {
        assert_eq!(
            heals(WEB, pointer, value.clone(), 0),
            expected,
            "{pointer}: {value}"
        );
    }
}

#[test]
fn safe_healing_reverts_a_template_only_until_a_node_has_launched_from_it() {
    assert!(heals(WEB, EXPIRE, json!("1h"), 0));
    assert!(!heals(WEB, EXPIRE, json!("1h"), 1));
    assert!(!heals(GENERAL, "/spec/userData", json!("y"), 1));
    assert!(heals(GENERAL, "/spec/ipPrefixCount", json!(1), 1));
}

#[test]
fn taking_the_budget_off_drifted_nodes_is_held() {
    let with_budgets = |budgets| {
        let web = with(
            budgeted(pool("web"), budgets),
            "/spec/disruption/consolidateAfter",
            "Never",
        );
        desired("", &[class("general"), web])
    };
    let mut server = Server::synced(&with_budgets(json!([{"nodes": "0"}])));
    server.launch("web", 2);
    let next = |server: &Server, budgets| summary(&server.plan(&with_budgets(budgets), &[]));
    assert_eq!(next(&server, json!([])), ["update NodePool/web: write"]);
    server.set_condition("NodeClaim/web-0", "Drifted", "AMIDrift");
    assert_eq!(
        next(&server, json!([])),
        ["update NodePool/web: hold uncapped"]
    );
    assert_eq!(
        next(&server, json!([{"nodes": "1"}])),
        ["update NodePool/web: write"]
    );
}

#[test]
fn a_revert_spares_no_node_whose_class_has_moved_on() {
    let (git, mut server) = delivered("drift: {heal: always}");
    server.launch("web", 1);
    server.edit(WEB, "/spec/template/spec/requirements", json!([]));
    server.set_condition("NodeClaim/web-0", "Drifted", "RequirementsDrifted");
    for (hash, fate) in [("1", Fate::Spared), ("2", Fate::AlreadyDrifted)] {
        let stamps = json!({"karpenter.k8s.aws/ec2nodeclass-hash": hash, "karpenter.k8s.aws/ec2nodeclass-hash-version": "v5"});
        server.edit(GENERAL, "/metadata/annotations", stamps);
        let forecast = server.plan(&git, &[]).changes.remove(0).forecast.unwrap();
        assert_eq!(forecast.claims["web-0"], fate);
    }
}
