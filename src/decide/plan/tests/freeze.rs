//! A freeze, and approvals of held changes.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::model::intervention::Freeze;

const BUDGETS: &str = "/spec/disruption/budgets";

fn set(server: &mut Server, git: &Desired, frozen: bool) {
    let freeze = frozen.then(|| Freeze::from(crate::model::audit::Act::new("ops", NOW)));
    let plan = server.plan(git, &[]);
    for side in
        crate::decide::plan::freeze::steps(git, &plan, &server.observed(), freeze.as_ref(), NOW)
    {
        server.take(&side.id, &side.request);
    }
}

fn budgets(server: &Server) -> Value {
    server.get(WEB).unwrap().pointer(BUDGETS).unwrap().clone()
}

fn with_budgets(budgets: Value) -> Value {
    with(
        pool("web"),
        "/spec/disruption",
        json!({"consolidateAfter": "0s", "budgets": budgets}),
    )
}

#[test]
fn a_freeze_outlasts_healing_and_commits_and_leaves_gits_budgets_behind() {
    let (git, mut server) = delivered("drift: {heal: always}");
    let zero = json!({"nodes": "0", "reasons": ["Drifted"]});
    set(&mut server, &git, true);
    assert_eq!(budgets(&server), json!([{"nodes": "10%"}, zero]));
    assert_eq!(server.sync(&git, &[]), NOTHING);

    let git = desired("", &[class("general"), with_budgets(json!([zero]))]);
    assert_eq!(server.sync(&git, &[]), ["patch NodePool/web"]);
    assert_eq!(budgets(&server), json!([zero, zero]));
    set(&mut server, &git, false);
    assert_eq!(budgets(&server), json!([zero]));
    assert_eq!(server.sync(&git, &[]), NOTHING);
}

#[test]
fn a_budget_edited_during_a_freeze_survives_its_end_as_drift() {
    let (git, mut server) = delivered("");
    set(&mut server, &git, true);
    server.edit(WEB, BUDGETS, json!([{"nodes": "3"}, budgets(&server)[1]]));
    set(&mut server, &git, false);
    assert_eq!(budgets(&server), json!([{"nodes": "3"}]));
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["update NodePool/web: hold overwrite"]
    );
}

#[test]
fn a_freeze_is_no_budget_for_the_hold_uncapped() {
    let git = desired("", &[class("general"), with_budgets(json!([]))]);
    let mut server = Server::synced(&git);
    server.launch("web", 2);
    set(&mut server, &git, true);
    let git = desired(
        "",
        &[
            class("general"),
            with(with_budgets(json!([])), EXPIRE, "1h"),
        ],
    );
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["update NodePool/web: hold uncapped"]
    );
}

#[test]
fn an_approval_lifts_one_hold_of_one_change_while_that_stays_the_same() {
    let (git, mut server) = delivered("");
    server.edit(WEB, "/spec/weight", 9);
    server.edit(GENERAL, "/spec/ipPrefixCount", 1);
    let consent = Consent {
        hold: HoldKind::Overwrite,
        object: WEB.into(),
        change: server.plan(&git, &[]).held[1].digest(),
    };
    let approved = |server: &Server| {
        summary(&decide(Context {
            desired: &git,
            observed: &server.observed(),
            consents: std::slice::from_ref(&consent),
            allowed: &BTreeSet::new(),
            newer: &BTreeSet::new(),
            findings: &[],
            failed: &BTreeMap::new(),
            replies: &Default::default(),
            now: NOW,
        }))
    };
    assert_eq!(
        approved(&server),
        [
            "update EC2NodeClass/general: hold overwrite",
            "update NodePool/web: write"
        ]
    );
    server.edit(WEB, "/spec/weight", 8);
    assert_eq!(approved(&server)[1], "update NodePool/web: hold overwrite");
}
