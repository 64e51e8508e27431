//! Fleets with several pools and classes, each of which needs its own proof.

use serde_json::{Value, json};

use super::rig::{BROKEN, CLUSTERS, Rig, USER_DATA};
use crate::decide::plan::fixtures::{class, pool, with};
use crate::decide::rollout::*;

const LABELS: &str = "/spec/template/metadata/labels";

fn labelled(name: &str) -> Value {
    with(pool(name), LABELS, json!({"v": "1"}))
}

fn limited(name: &str, cpu: u32) -> Value {
    with(pool(name), "/spec/limits/cpu", cpu)
}

fn on_class(pool: Value, class: &str) -> Value {
    with(pool, "/spec/template/spec/nodeClassRef/name", class)
}

fn broken(name: &str) -> Value {
    with(class(name), USER_DATA, BROKEN)
}

/// These pools, and the class that they use.
fn pools<const N: usize>(pools: [Value; N]) -> impl Fn(&str) -> Vec<Value> {
    move |_| [class("general")].iter().chain(&pools).cloned().collect()
}

#[test]
fn a_change_that_the_canarys_nodes_have_proved_needs_no_scout() {
    for forgets in [false, true] {
        let mut rig = Rig::new("", pools([pool("web")]));
        rig.commit(pools([labelled("web")]));
        if forgets {
            rig.run_until("dev", Phase::Soaking).forget();
        }
        rig.run_until("p1", Phase::Replacing);
        assert_eq!(rig.having("NodePool/web", LABELS), CLUSTERS);
    }
}

#[test]
fn a_class_that_no_pool_of_the_canary_uses_goes_to_one_cluster_first() {
    let fleet = |general: Value| {
        move |name: &str| {
            let used = if name == "dev" { "spare" } else { "general" };
            vec![general.clone(), class("spare"), on_class(pool("web"), used)]
        }
    };
    let mut rig = Rig::new("", fleet(class("general")));
    rig.commit(fleet(broken("general"))).run(40);
    assert_eq!(rig.having("EC2NodeClass/general", USER_DATA), ["dev", "p1"]);
}

#[test]
fn a_node_that_moves_to_another_class_proves_nothing_of_the_one_it_left() {
    let fleet = |general: Value, of_canary: &'static str| {
        move |name: &str| {
            let used = if name == "dev" { of_canary } else { "general" };
            vec![general.clone(), class("spare"), on_class(pool("web"), used)]
        }
    };
    let mut rig = Rig::new("", fleet(class("general"), "general"));
    rig.commit(fleet(broken("general"), "spare")).run(40);
    assert_eq!(rig.having("EC2NodeClass/general", USER_DATA), ["dev", "p1"]);
}

#[test]
fn a_requirement_that_spares_the_canarys_nodes_and_no_others_goes_to_one_cluster_first() {
    let arch = |values: Value| {
        let requirement = json!({"key": "kubernetes.io/arch", "operator": "In", "values": values});
        let requirements = "/spec/template/spec/requirements";
        pools([with(pool("web"), requirements, [requirement])])
    };
    let mut rig = Rig::new("", arch(json!(["amd64", "arm64"])));
    for claim in ["NodeClaim/web-0", "NodeClaim/web-1"] {
        let label = "/metadata/labels/kubernetes.io~1arch";
        rig.site("dev").server.edit(claim, label, "arm64");
    }
    rig.commit(arch(json!(["arm64"])));
    rig.run_until("p1", Phase::Replacing);
    assert_eq!(rig.reason("p2"), "p1 must pass first");
}

#[test]
fn a_job_scouts_a_pool_that_the_canary_has_only_been_given_a_limit_for() {
    let mut rig = Rig::new("", pools([pool("web")]));
    rig.commit(|name| match name {
        "dev" => pools([limited("web", 5)])(name),
        _ => pools([labelled("web")])(name),
    });
    rig.forget().run_until("p1", Phase::Replacing);
    assert_eq!(rig.having("NodePool/web", LABELS), ["p1"]);
    rig.run_until("p2", Phase::Replacing);
    assert_eq!(rig.having("NodePool/web", LABELS), ["p1", "p2", "p3"]);
}

#[test]
fn one_scout_does_not_vouch_for_a_pool_that_it_lacks() {
    let fleet = |make: fn(&str) -> Value| {
        move |name: &str| match name {
            "dev" => pools([pool("web")])(name),
            "p1" => pools([make("db")])(name),
            _ => pools([make("web")])(name),
        }
    };
    let mut rig = Rig::new("", fleet(pool));
    rig.commit(fleet(labelled))
        .run_until("p2", Phase::Replacing);
    assert_eq!(rig.having("NodePool/web", LABELS), ["p2"]);
    rig.run(20).assert_complete();
}

#[test]
fn the_proof_of_a_later_revision_does_not_call_off_the_scout_of_an_earlier_one() {
    let slow = with(
        pool("web"),
        "/spec/disruption/budgets",
        [json!({"nodes": "0"})],
    );
    let fleet = |user_data: Option<&str>, of_canary: &str| {
        let general = with(class("general"), USER_DATA, user_data);
        let (canary, slow) = (on_class(pool("web"), of_canary), slow.clone());
        move |name: &str| {
            let web = if name == "dev" { &canary } else { &slow };
            vec![general.clone(), class("spare"), web.clone()]
        }
    };
    let mut rig = Rig::new("", fleet(None, "spare"));
    rig.commit(fleet(Some("echo 1"), "spare"));
    rig.run_until("p1", Phase::Replacing);
    rig.commit(fleet(Some("echo 2"), "general"));
    rig.run_until("dev", Phase::Done).run(5);
    assert_eq!(rig.having("EC2NodeClass/general", USER_DATA), ["dev", "p1"]);
}

#[test]
fn scouts_for_different_pools_go_together_and_are_those_with_nodes() {
    let fleet = |make: fn(&str) -> Value| {
        move |name: &str| match name {
            "dev" => pools([make("web")])(name),
            "p1" => pools([make("web"), make("db")])(name),
            "p2" => pools([make("web"), make("only-p2")])(name),
            _ => pools([make("web"), make("db")])(name),
        }
    };
    let mut rig = Rig::new("", fleet(pool));
    for claim in ["NodeClaim/db-0", "NodeClaim/db-1"] {
        rig.site("p1").server.remove(claim);
    }
    rig.commit(fleet(labelled))
        .run_until("p3", Phase::Replacing);
    assert_eq!(rig.having("NodePool/web", LABELS), ["dev", "p2", "p3"]);
    assert_eq!(rig.reason("p1"), "p3 must pass first");
    let phases = ["p1", "p2"].map(|name| rig.run(10).phase(name));
    assert_eq!(phases, [Phase::Done, Phase::NeedsOperator]);
}

#[test]
fn a_limit_that_no_canary_passed_goes_to_one_cluster_first() {
    let weighted = |name: &str| with(pool(name), "/spec/weight", 1);
    for (has_failed, forgets) in [(true, false), (true, true), (false, true)] {
        let mut rig = Rig::new("", pools([pool("web"), pool("db")]));
        if has_failed {
            rig.commit(pools([weighted("web"), pool("db")]));
            rig.run_until("dev", Phase::Soaking).fail("dev").run(2);
        }
        rig.commit(|name| match name {
            "dev" if has_failed => pools([limited("web", 5), pool("db")])(name),
            "dev" => pools([pool("web"), limited("db", 5)])(name),
            _ => pools([weighted("web"), pool("db")])(name),
        });
        if forgets {
            rig.forget();
        }
        rig.recover("dev").run_until("dev", Phase::Done);
        let events = rig
            .events
            .iter()
            .filter(|it| it.cluster.as_deref().is_some_and(|it| it != "dev"));
        let events = events
            .filter(|it| it.kind != EventKind::Found)
            .map(|it| it.kind);
        assert_eq!(
            Vec::from_iter(events.take(2)),
            [EventKind::Assigned, EventKind::Passed],
            "{}",
            rig.describe()
        );
    }
}

#[test]
fn exempt_pools_need_no_scout() {
    let mut rig = Rig::new("exempt: [{name: web}]", pools([pool("web")]));
    rig.commit(pools([labelled("web")]));
    rig.run(1).run_until("dev", Phase::Done);
    assert_eq!(rig.having("NodePool/web", LABELS), CLUSTERS);
}

#[test]
fn an_empty_pool_goes_to_an_operator_only_when_all_else_is_proved_and_has_soaked() {
    let mut rig = Rig::new("", pools([pool("a"), pool("b"), pool("web")]));
    let image = json!([{"alias": "al2023@latest"}]);
    let general = with(class("general"), "/spec/amiSelectorTerms", image);
    rig.commit(|_| vec![general.clone(), labelled("a"), labelled("b"), pool("web")]);
    rig.run(8);
    assert_eq!(rig.phase("dev"), Phase::Proving);
    rig.run_until("dev", Phase::NeedsOperator);
    assert_eq!(
        rig.reason("dev"),
        "no node has launched since EC2NodeClass/general changed; \
         it has no node to prove the change to NodePool/a and NodePool/b"
    );

    let mut rig = Rig::new("", pools([pool("a"), pool("web")]));
    rig.commit(pools([labelled("a"), labelled("web")]));
    rig.run_until("dev", Phase::Soaking).run(4);
    assert_eq!(rig.phase("dev"), Phase::Soaking);
    assert_eq!(rig.run(1).phase("dev"), Phase::NeedsOperator);
    rig.skip("dev").run(10).assert_complete();
}

#[test]
fn a_held_change_that_is_reverted_leaves_nothing_to_wait_for() {
    for cpu in [100, 5] {
        let mut rig = Rig::new("", pools([pool("web"), pool("db")]));
        let server = &mut rig.site("dev").server;
        server.edit("NodePool/web", "/spec/limits/cpu", 7);
        rig.commit(pools([labelled("web"), pool("db")]));
        rig.run_until("dev", Phase::Blocked);
        rig.commit(pools([pool("web"), limited("db", cpu)]));
        rig.run(20).assert_complete();
    }
}

#[test]
fn a_revert_reaches_a_cluster_whose_retirement_has_stalled() {
    let stuck = with(
        pool("db"),
        "/spec/disruption/budgets",
        [json!({"nodes": "0"})],
    );
    let whole = |name: &str| match name {
        "p1" => pools([pool("web"), stuck.clone()])(name),
        _ => pools([pool("web")])(name),
    };
    let mut rig = Rig::new("", whole);
    let settings = rig.settings.clone();
    rig.settings += "retire: [{name: db}]";
    rig.commit(pools([pool("web")]));
    rig.run_until("p1", Phase::Blocked);
    assert!(
        rig.reason("p1")
            .contains("it is retiring, with 2 nodes left")
    );
    rig.settings = settings;
    rig.commit(whole).run(15);
    assert_eq!(
        rig.having("NodePool/db", "/spec/template/metadata"),
        [""; 0]
    );
}

#[test]
fn a_retirement_stops_as_soon_as_the_newest_commit_has_the_pool_again() {
    let whole = || pools([pool("web"), pool("db")]);
    let mut rig = Rig::new(super::waves::APPROVAL, whole());
    let settings = rig.settings.clone();
    rig.settings += "retire: [{name: db}]";
    rig.commit(pools([pool("web")]))
        .run_until("p1", Phase::AwaitingApproval);
    rig.command(&rig.approval().unwrap());
    rig.settings = settings;
    rig.commit(whole()).run(20);
    assert_eq!(rig.having("NodePool/db", ""), CLUSTERS);
    assert_eq!(rig.having("NodePool/db", LABELS), [""; 0]);
    assert_eq!(
        rig.sites["p1"]
            .server
            .observed()
            .claims_of("db")
            .unwrap()
            .count(),
        2
    );
}

#[test]
fn a_retirement_that_failed_goes_no_further() {
    let mut rig = Rig::new("", pools([pool("web"), pool("db")]));
    rig.settings += "retire: [{name: db}]";
    rig.commit(pools([pool("web")]))
        .run_until("dev", Phase::Soaking);
    rig.fail("dev")
        .run(1)
        .commit(pools([pool("web")]))
        .forget()
        .run(15);
    assert_eq!(rig.phase("dev"), Phase::Failed);
    assert_eq!(rig.having("NodePool/db", ""), ["p1", "p2", "p3"]);
}
