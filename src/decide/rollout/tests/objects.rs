//! Fleets with several pools and classes, each of which needs its own proof.

use serde_json::{Value, json};

use super::rig::{BROKEN, CLUSTERS, Rig, Site};
use crate::decide::plan::fixtures::{class, pool, with};
use crate::decide::rollout::*;

const LABELS: &str = "/spec/template/metadata/labels";
const USER_DATA: &str = "/spec/userData";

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

fn reason<'a>(rig: &'a Rig, name: &str) -> &'a str {
    &rig.outcome.standings[name].reason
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
    assert_eq!(reason(&rig, "p2"), "p1 must pass first");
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
    assert_eq!(reason(&rig, "p1"), "p3 must pass first");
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
            rig.forget().run(8);
        }
        rig.recover("dev").run_until("p1", Phase::Delivering).run(1);
        assert_eq!(rig.having("NodePool/web", "/spec/weight"), ["p1"]);
    }
}

#[test]
fn exempt_pools_need_no_scout() {
    let mut rig = Rig::new("exempt: [{name: web}]", pools([pool("web")]));
    rig.commit(pools([labelled("web")]));
    rig.run_until("p1", Phase::Delivering).run(1);
    assert_eq!(rig.having("NodePool/web", LABELS), CLUSTERS);
}

#[test]
fn an_empty_pool_goes_to_an_operator_only_when_all_else_is_proved_and_has_soaked() {
    let mut rig = Rig::new("", pools([pool("a"), pool("b"), pool("web")]));
    let image = json!([{"alias": "al2023@v20260202"}]);
    let general = with(class("general"), "/spec/amiSelectorTerms", image);
    rig.commit(|_| vec![general.clone(), labelled("a"), labelled("b"), pool("web")]);
    rig.run(8);
    assert_eq!(rig.phase("dev"), Phase::Proving);
    rig.run_until("dev", Phase::NeedsOperator);
    assert_eq!(
        reason(&rig, "dev"),
        "no node has launched since EC2NodeClass/general changed; \
         it has no node to prove the change to NodePool/a and NodePool/b"
    );

    let mut rig = Rig::new("", pools([pool("a"), pool("web")]));
    rig.commit(pools([labelled("a"), labelled("web")]));
    rig.run_until("dev", Phase::Soaking).run(4);
    assert_eq!(rig.phase("dev"), Phase::Soaking);
    assert_eq!(rig.run(1).phase("dev"), Phase::NeedsOperator);
    let clusters = vec!["dev".into()];
    rig.command(Command::Skip { clusters });
    rig.run(10).assert_complete();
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
    assert!(reason(&rig, "p1").contains("it is retiring, with 2 nodes left"));
    rig.settings = settings;
    rig.commit(whole).run(15);
    assert_eq!(
        rig.having("NodePool/db", "/spec/template/metadata"),
        [""; 0]
    );
}

/// The canary has a change, production has yet to get it, and there is no record of either.
mod forgotten {
    use super::*;

    fn retiring() -> Rig {
        let mut rig = Rig::new("", pools([pool("web"), pool("db")]));
        rig.settings += "retire: [{name: db}]";
        rig
    }

    #[test]
    fn a_retirement_that_failed_goes_no_further() {
        for failing_from in [Phase::Replacing, Phase::Soaking] {
            let mut rig = retiring();
            rig.commit(pools([pool("web")]));
            match failing_from {
                Phase::Soaking => rig.run_until("dev", failing_from),
                _ => rig.run(4),
            };
            rig.fail("dev").run(1).commit(pools([pool("web")]));
            rig.forget().run(60);
            assert_eq!(rig.phase("dev"), Phase::Failed, "{failing_from:?}");
            assert_eq!(rig.having("NodePool/db", ""), ["p1", "p2", "p3"]);
        }
    }

    #[test]
    fn an_error_from_before_the_commit_blocks_nothing() {
        let changes = [vec![pool("web")], vec![labelled("web"), pool("db")]];
        for objects in changes {
            let mut rig = retiring();
            rig.fail("dev").run(5);
            rig.commit(|_| [class("general")].iter().chain(&objects).cloned().collect());
            rig.run_until("dev", Phase::Soaking);
            rig.forget().run(40).assert_complete();
        }
    }

    #[test]
    fn a_second_edit_does_not_excuse_the_error_of_the_first() {
        for is_shallow in [false, true] {
            let mut rig = Rig::new("", pools([pool("web")]));
            rig.commit(pools([limited("web", 1)]));
            rig.run_until("dev", Phase::Soaking).fail("dev").run(2);
            rig.commit(pools([limited("web", 2)]));
            rig.run_until("dev", Phase::Blocked).run(2);
            rig.git.drain(..2 * usize::from(is_shallow));
            rig.forget().run(30);
            assert_eq!(rig.phase("dev"), Phase::Failed);
            assert_eq!(rig.phase("p1"), Phase::Halted);
        }
    }

    #[test]
    fn an_old_change_to_the_canary_alone_is_not_blamed_for_an_old_error() {
        let mut rig = Rig::new("", pools([pool("web")]));
        rig.commit(|name| pools([limited("web", if name == "dev" { 5 } else { 100 })])(name));
        rig.run(15).fail("dev").run(5);
        rig.commit(pools([limited("web", 9)]));
        rig.forget().run(30).assert_complete();
    }

    #[test]
    fn a_new_cluster_does_not_put_the_old_errors_of_others_on_trial() {
        let mut rig = Rig::new("", pools([pool("web")]));
        rig.fail("dev").fail("p1").run(5);
        *rig.site("p3") = Site::default();
        rig.commit(pools([pool("web")]));
        rig.forget().run(20).assert_complete();
    }

    #[test]
    fn a_change_to_production_alone_does_not_put_the_canary_on_trial() {
        let of_prod = |cpu| {
            move |name: &str| pools([limited("web", if name == "dev" { 100 } else { cpu })])(name)
        };
        let mut rig = Rig::new("", pools([pool("web")]));
        rig.commit(of_prod(1)).run(20).fail("dev").run(5);
        rig.commit(of_prod(2)).forget().run(30).assert_complete();
    }

    #[test]
    fn no_cluster_starts_before_those_that_were_found_have_been_judged() {
        let mut rig = Rig::new("", pools([pool("web")]));
        rig.site("p3").is_away = true;
        rig.commit(pools([limited("web", 1)]))
            .run(20)
            .fail("p2")
            .run(1);
        rig.site("p3").is_away = false;
        rig.forget();
        while rig.run(1).state.clusters["p2"].trial.is_none() {}
        rig.site("p2").is_slow = true;
        assert_eq!(rig.run(20).phase("p3"), Phase::Planning);
        rig.site("p2").is_slow = false;
        assert_eq!(rig.run(2).phase("p3"), Phase::Halted);
    }

    #[test]
    fn a_cluster_returns_to_a_commit_that_only_deleted_and_the_canary_says_that_it_cannot() {
        let mut rig = Rig::new("onFailure: rollback", pools([pool("web"), class("spare")]));
        rig.commit(pools([pool("web")])).run(20);
        rig.commit(pools([pool("web")]));
        rig.commit(pools([labelled("web")]));
        rig.run_until("dev", Phase::Soaking).forget();
        rig.run_until("p1", Phase::Replacing).fail("p1").run(10);
        assert_eq!(rig.having("NodePool/web", LABELS), ["dev"]);
        assert_eq!(rig.having("EC2NodeClass/spare", ""), [""; 0]);
        assert!(reason(&rig, "dev").starts_with("keeps the change"));
    }

    #[test]
    fn a_limit_on_an_empty_pool_needs_no_node() {
        let mut rig = Rig::new("", pools([pool("batch")]));
        rig.commit(pools([limited("batch", 5)]));
        rig.run_until("dev", Phase::Soaking);
        rig.forget().run(30).assert_complete();
    }

    #[test]
    fn a_gate_that_was_opened_for_a_silent_cluster_closes_when_that_answers() {
        let mut rig = Rig::new("", pools([pool("batch")]));
        rig.commit(pools([limited("batch", 5)])).run(30);
        for (is_away, phase) in [(true, Phase::NeedsOperator), (false, Phase::Done)] {
            (CLUSTERS[1..].iter()).for_each(|name| rig.site(name).is_away = is_away);
            if is_away {
                rig.forget();
            }
            assert_eq!(rig.run(20).phase("dev"), phase);
        }
    }

    #[test]
    fn what_a_silent_cluster_turns_out_to_lack_must_still_be_proved() {
        let mut rig = Rig::new("", pools([pool("batch")]));
        rig.commit(pools([labelled("batch")]));
        rig.run_until("dev", Phase::NeedsOperator).forget();
        for is_away in [true, false] {
            (CLUSTERS[1..].iter()).for_each(|name| rig.site(name).is_away = is_away);
            assert_eq!(rig.run(20).phase("dev"), Phase::NeedsOperator);
        }
    }

    #[test]
    fn no_rollback_is_claimed_where_the_earlier_revision_cannot_be_read() {
        let mut rig = Rig::new("onFailure: rollback", pools([pool("web")]));
        rig.commit(pools([limited("web", 1)])).git.remove(0);
        rig.forget().run_until("dev", Phase::Soaking);
        rig.fail("dev").run(5);
        let halt = &rig.state.halts[0];
        assert!(halt.is_found && !halt.rolls_back);
    }

    #[test]
    fn a_rollback_whose_commit_is_gone_holds_back_only_changes_to_its_object() {
        let commits = [(100, 5, Phase::Done), (1, 5, Phase::Halted)];
        for (web, db, phase) in commits {
            let mut rig = Rig::new("onFailure: rollback", pools([pool("web"), pool("db")]));
            rig.commit(pools([limited("web", 1), pool("db")]));
            rig.run_until("dev", Phase::Soaking).fail("dev").run(5);
            rig.git.pop();
            rig.commit(pools([limited("web", web), limited("db", db)]));
            assert_eq!(rig.forget().run(30).phase("dev"), phase);
        }
    }
}
