use super::*;
use crate::model::cluster::{Unknown, UnknownKind};

const RETIRE_WEB: &str = "retire: [{name: web}]";

#[test]
fn a_pool_that_left_git_waits_for_consent_and_so_does_its_class() {
    let (_, server) = delivered("retire: [{name: web}]");
    let git = desired("retire: [{name: another}]", &[class("other")]);
    assert_eq!(
        summary(&server.plan(&git, &[]))[1..],
        [
            "delete NodePool/web: hold retire",
            "delete EC2NodeClass/general: blocked by NodePool/web"
        ]
    );
}

#[test]
fn an_empty_render_needs_its_own_consent_besides() {
    let (_, server) = delivered("");
    let holds = |git, allowed| summary(&server.plan(git, allowed)).remove(0);
    let (empty, listed) = (desired("", &[]), desired(RETIRE_WEB, &[]));
    assert_eq!(holds(&empty, &[]), "delete NodePool/web: hold empty+retire");
    assert_eq!(holds(&listed, &[]), "delete NodePool/web: hold empty");
    assert_eq!(
        holds(&empty, &[HoldKind::Empty]),
        "delete NodePool/web: hold retire"
    );
}

#[test]
fn a_pool_with_no_claims_is_fenced_then_deleted_and_its_class_goes_last() {
    let (_, mut server) = delivered("");
    let git = desired(RETIRE_WEB, &[class("other")]);
    assert_eq!(
        summary(&server.plan(&git, &[]))[2],
        "delete EC2NodeClass/general: later"
    );
    assert_eq!(
        server.sync(&git, &[])[1..],
        [
            "patch NodePool/web",
            "delete NodePool/web",
            "delete EC2NodeClass/general"
        ]
    );
}

#[test]
fn a_pool_with_claims_is_not_deleted_whatever_is_allowed() {
    let (_, mut server) = delivered("");
    server.put(claim("web-1", "web"));
    let sent = server.sync(&desired("", &[]), HoldKind::ALLOWABLE);
    assert!(
        !sent.iter().any(|request| request.starts_with("delete")),
        "{sent:?}"
    );
}

#[test]
fn nothing_is_deleted_while_the_claims_are_unknown() {
    let server = Server::synced(&desired("", &[class("unused"), pool("web")]));
    let mut observed = server.observed();
    observed.claims = Err(Unknown::new(UnknownKind::Forbidden, "no"));
    let plan = plan(&desired("", &[]), &observed, HoldKind::ALLOWABLE);
    assert_eq!((plan.changes.len(), plan.writes().count()), (2, 0));
}

#[test]
fn a_class_stays_while_anyones_pool_or_claim_uses_it() {
    let git = desired("", &[class("other")]);
    for user in [pool("theirs"), claim("gone-1", "gone")] {
        let mut server = Server::synced(&desired("", &[class("general"), class("other")]));
        server.put(user);
        assert_eq!(
            summary(&server.plan(&git, &[])),
            ["delete EC2NodeClass/general: waiting"]
        );
    }
}

#[test]
fn what_is_not_ours_or_has_lost_its_label_is_left_alone() {
    let (_, mut server) = delivered("");
    server.put(pool("theirs"));
    server.edit(WEB, "/metadata/labels", Value::Null);
    let plan = server.plan(&desired("", &[class("general")]), HoldKind::ALLOWABLE);
    assert_eq!(summary(&plan), NOTHING);
}

#[test]
fn a_terminating_object_is_created_again_only_once_it_has_gone() {
    let (git, mut server) = delivered("");
    server.edit(
        GENERAL,
        "/metadata/deletionTimestamp",
        "2030-01-01T00:00:00Z",
    );
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["create EC2NodeClass/general: waiting"]
    );
    server.remove(GENERAL);
    assert_eq!(server.sync(&git, &[]), ["create EC2NodeClass/general"]);
}

#[test]
fn someones_copy_of_our_class_is_not_ours_to_delete() {
    let (git, mut server) = delivered("");
    server.put(with(
        server.get(GENERAL).unwrap().clone(),
        "/metadata/name",
        "experiment",
    ));
    assert_eq!(summary(&server.plan(&git, HoldKind::ALLOWABLE)), NOTHING);
}
