use super::*;

const RETIRE_WEB: &str = "retire: [{name: web}]";

fn fixed(name: &str, replicas: usize) -> Value {
    let budgets = json!({"consolidateAfter": "Never", "budgets": [{"nodes": "2"}]});
    let pool = with(
        with(pool(name), "/spec/limits", Value::Null),
        "/spec/disruption",
        budgets,
    );
    with(pool, "/spec/replicas", replicas)
}

/// Pool `web` with five nodes, and Git after renaming it to `next`, which is Ready.
fn renaming(old: Value) -> (Desired, Server) {
    let mut server = Server::synced(&desired("", &[class("general"), old.clone()]));
    server.launch("web", 5);
    let git = desired(
        RETIRE_WEB,
        &[class("general"), with(old, "/metadata/name", "next")],
    );
    assert_eq!(server.sync(&git, &[]), ["create NodePool/next"]);
    server.set_condition(GENERAL, "Ready", "");
    server.set_condition("NodePool/next", "Ready", "");
    let replicas = server.get("NodePool/next").unwrap()["spec"]["replicas"].as_u64();
    server.launch("next", replicas.unwrap_or(0) as usize);
    (git, server)
}

fn stall(server: &Server, git: &Desired) -> String {
    match server.plan(git, &[]).changes.remove(0).next {
        Next::Waiting(reason) => reason,
        other => panic!("not waiting: {other:?}"),
    }
}

fn spec(server: &Server) -> Value {
    server.get(WEB).unwrap()["spec"].clone()
}

#[test]
fn a_pool_is_fenced_and_marked_in_one_write_and_deleted_when_no_claim_is_left() {
    let (git, mut server) = renaming(pool("web"));
    let change = server.plan(&git, &[]).changes.remove(0);
    assert_eq!(
        (
            change.renamed_to.unwrap().name.as_str(),
            change.forecast.unwrap().disrupted()
        ),
        ("next", 5)
    );

    let before = spec(&server);
    assert_eq!(server.sync(&git, &[]), ["patch NodePool/web"]);
    let marked = with(
        before,
        "/template/metadata/annotations/fleetwright.dev~1retiring",
        "true",
    );
    assert_eq!(spec(&server), with(marked, "/limits/cpu", "0"));
    for left in (0..5).rev() {
        assert_eq!(server.sync(&git, &[]), NOTHING);
        server.remove(&format!("NodeClaim/web-{left}"));
    }
    assert_eq!(server.sync(&git, &[]), ["delete NodePool/web"]);
}

#[test]
fn consent_from_a_flag_is_recorded_while_the_successor_is_not_ready() {
    let (_, mut server) = renaming(pool("web"));
    let git = desired("", &[class("general"), pool("next")]);
    server.edit("NodePool/next", "/status", Value::Null);
    let before = spec(&server);
    assert_eq!(
        server.sync(&git, &[HoldKind::Retire]),
        ["patch NodePool/web"]
    );
    assert_eq!(spec(&server), before);
    assert!(stall(&server, &git).contains("NodePool/next is not Ready"));
    server.set_condition("NodePool/next", "Ready", "");
    assert_eq!(server.sync(&git, &[]), ["patch NodePool/web"]);
}

#[test]
fn restoring_the_pool_in_git_cancels_its_retirement_with_no_consent() {
    let (git, mut server) = renaming(pool("web"));
    let before = spec(&server);
    server.sync(&git, &[]);
    let restored = desired("", &[class("general"), pool("next"), pool("web")]);
    assert_eq!(server.sync(&restored, &[]), ["patch NodePool/web"]);
    assert_eq!(spec(&server), before);
}

#[test]
fn a_pool_with_no_budget_is_not_emptied_without_further_consent() {
    let uncapped = json!({"consolidateAfter": "0s", "budgets": []});
    let (git, mut server) = renaming(with(pool("web"), "/spec/disruption", uncapped));
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["delete NodePool/web: hold uncapped"]
    );
    server.sync(&git, &[HoldKind::Uncapped]);
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["delete NodePool/web: waiting"]
    );
}

#[test]
fn a_stall_says_why() {
    let (git, mut server) = renaming(pool("web"));
    server.sync(&git, &[]);
    assert!(stall(&server, &git).contains("5 nodes left: Karpenter has not marked"));
    server.set_condition("NodeClaim/web-0", "Drifted", "NodePoolDrifted");
    assert!(stall(&server, &git).contains("PodDisruptionBudget"));
    server.edit(
        "Node/web-3",
        "/metadata/annotations/karpenter.sh~1do-not-disrupt",
        "true",
    );
    assert!(stall(&server, &git).contains("`do-not-disrupt` on 1 node: web-3"));
    server.edit(WEB, "/spec/disruption/budgets", json!([{"nodes": "0"}]));
    assert!(stall(&server, &git).contains("0 at all times"));
}

#[test]
fn a_static_pool_steps_down_by_its_budget_and_only_after_the_last_step() {
    let (git, mut server) = renaming(fixed("web", 5));
    let mut steps = Vec::new();
    for left in (0..5).rev() {
        server.sync(&git, &[]);
        steps.push(spec(&server)["replicas"].take());
        assert!(stall(&server, &git).contains("the last step has yet to finish draining"));
        server.remove(&format!("NodeClaim/web-{left}"));
    }
    assert_eq!(steps, [3, 3, 1, 1, 0]);
    assert_eq!(server.sync(&git, &[]), ["delete NodePool/web"]);
}

#[test]
fn a_node_that_is_not_ready_uses_up_part_of_a_step() {
    let (git, mut server) = renaming(fixed("web", 5));
    server.edit("Node/web-1", "/status", Value::Null);
    server.sync(&git, &[]);
    assert_eq!(spec(&server)["replicas"], 4);
}

#[test]
fn replicas_never_fall_while_a_claim_is_unlaunched_whatever_the_reason() {
    let (retired, server) = renaming(fixed("web", 8));
    let lowered = desired("", &[class("general"), fixed("next", 8), fixed("web", 3)]);
    for git in [&retired, &lowered] {
        let mut server = server.clone();
        let dying = with(
            claim("web-x", "web"),
            "/metadata/deletionTimestamp",
            "2030-01-07T12:00:00Z",
        );
        server.put(with(dying, "/status", Value::Null));
        assert_eq!(server.sync(git, &[]), ["patch NodePool/web"]);
        assert_eq!(
            (&spec(&server)["replicas"], &spec(&server)["limits"]),
            (&json!(8), &json!({"nodes": "5"}))
        );
        assert!(stall(&server, git).contains("1 unlaunched claim"));

        server.remove("NodeClaim/web-x");
        assert_eq!(server.sync(git, &[]), ["patch NodePool/web"]);
        assert_eq!(spec(&server)["replicas"], 3);
    }
}

#[test]
fn a_static_pool_keeps_its_nodes_until_its_successor_has_its_own() {
    let (git, mut server) = renaming(fixed("web", 5));
    server.edit("NodeClaim/next-4", "/status", Value::Null);
    assert_eq!(server.sync(&git, &[]), NOTHING);
    assert!(stall(&server, &git).contains("NodePool/next has 4 of its 5 nodes"));
}

#[test]
fn a_static_pool_keeps_protected_nodes_and_those_whose_pods_have_nowhere_to_go() {
    let (git, mut server) = renaming(fixed("web", 5));
    let annotation = "/metadata/annotations/karpenter.sh~1do-not-disrupt";
    server.edit("Node/web-3", annotation, "true");
    server.sync(&git, &[]);
    assert!(stall(&server, &git).contains("`do-not-disrupt` on 1 node"));

    server.edit("Node/web-3", annotation, Value::Null);
    server.remove("NodePool/next");
    let alone = desired(RETIRE_WEB, &[class("general")]);
    server.sync(&alone, &[]);
    assert!(stall(&server, &alone).contains("no other pool"));
    assert_eq!(spec(&server)["replicas"], 5);
}

#[test]
fn an_empty_pool_that_can_launch_stays_until_its_successor_can() {
    let (_, mut server) = delivered("");
    server.set_condition(WEB, "Ready", "");
    server.set_condition(GENERAL, "Ready", "");
    let git = desired(RETIRE_WEB, &[class("general"), pool("next")]);
    assert_eq!(server.sync(&git, &[]), ["create NodePool/next"]);
    server.set_condition("NodePool/next", "Ready", "");
    assert_eq!(
        server.sync(&git, &[]),
        ["patch NodePool/web", "delete NodePool/web"]
    );
}

#[test]
fn drifted_nodes_count_towards_every_guard_on_a_retirement() {
    let budgets = json!([{"nodes": "1", "reasons": ["Empty"]}]);
    let (git, mut server) = renaming(with(fixed("web", 5), "/spec/disruption/budgets", budgets));
    (0..5).for_each(|n| server.set_condition(&format!("NodeClaim/web-{n}"), "Drifted", "AMIDrift"));
    let plan = server.plan(&git, &[]);
    assert_eq!(summary(&plan), ["delete NodePool/web: hold uncapped"]);
    assert_eq!(plan.changes[0].forecast.as_ref().unwrap().disrupted(), 5);
}

#[test]
fn a_node_that_is_both_replaced_and_surplus_counts_once() {
    let mut server = Server::synced(&desired("", &[class("general"), fixed("web", 3)]));
    server.launch("web", 3);
    let git = desired(
        "",
        &[with(class("general"), "/spec/tags/a", "b"), fixed("web", 1)],
    );
    let plan = server.plan(&git, &[]);
    let all = Forecast::combine(plan.changes.iter().flat_map(|change| &change.forecast));
    assert_eq!((all.removed(), all.disrupted()), (2, 3));
}
