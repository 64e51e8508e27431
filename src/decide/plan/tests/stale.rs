use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::*;

const TIME: &str = "fleetwright.dev/revision-time";

fn commit(id: &str, second: i64, objects: &[Value]) -> Desired {
    let mut git = desired("retire: [{name: new}]", objects);
    git.revision.id = id.into();
    git.revision.time = Timestamp::from_second(second).ok();
    git
}

fn late(git: &Desired, server: &Server, allowed: &[HoldKind]) -> Plan {
    decide(Context {
        desired: git,
        observed: &server.observed(),
        allowed: &allowed.iter().copied().collect(),
        newer: &BTreeSet::from(["second".into()]),
        consents: &[],
        findings: &[],
        failed: &BTreeMap::new(),
        replies: &Default::default(),
        now: NOW,
    })
}

#[test]
fn one_newer_mark_holds_every_change_in_the_cluster() {
    let server = Server::synced(&commit("second", 2, &[class("general"), pool("new")]));
    let first = commit("first", 1, &[class("general"), pool("web")]);
    let plan = late(&first, &server, &[]);
    assert_eq!(
        summary(&plan),
        [
            "create NodePool/web: hold stale",
            "delete NodePool/new: hold stale"
        ]
    );
    assert_eq!(plan.hold.unwrap().kind, HoldKind::Stale);
    let allowed = late(&first, &server, &[HoldKind::Stale]);
    assert_eq!(summary(&allowed)[0], "create NodePool/web: write");
}

#[test]
fn a_cluster_with_nothing_to_change_is_not_held() {
    let objects = [class("general"), pool("web")];
    let server = Server::synced(&commit("second", 2, &objects));
    assert_eq!(late(&commit("first", 1, &objects), &server, &[]).hold, None);
}

#[test]
fn a_copy_of_a_newer_object_holds_nothing() {
    let mut server = Server::synced(&commit("second", 2, &[pool("new")]));
    server.edit("NodePool/new", "/metadata/name", "copy");
    server.remove("NodePool/new");
    let plan = late(&commit("first", 1, &[class("general")]), &server, &[]);
    assert_eq!(summary(&plan), ["create EC2NodeClass/general: write"]);
}

#[test]
fn a_mark_that_git_has_not_judged_goes_by_its_time() {
    let observed = Server::synced(&commit("second", 2, &[pool("web")])).observed();
    for (our_time, judged, later) in [(1, "other", 1), (1, "second", 0), (2, "other", 0)] {
        let (git, judged) = (commit("ours", our_time, &[]), [judged.into()].into());
        assert_eq!(later_revisions(&git, &observed, &judged).count(), later);
    }
}

#[test]
fn the_time_stays_with_its_revision() {
    let marks = |server: &Server| server.get(WEB).unwrap()["metadata"]["annotations"].clone();
    let mut server = Server::synced(&commit("first", 1, &[pool("web")]));
    server.edit(WEB, "/spec/limits/cpu", 5);
    server.sync(&commit("second", 2, &[pool("web")]), &[HoldKind::Overwrite]);
    assert_eq!(marks(&server)["fleetwright.dev/revision"], "first");
    assert_eq!(marks(&server)[TIME], "1970-01-01T00:00:01Z");

    server.sync(&desired("", &[with(pool("web"), "/spec/weight", 5)]), &[]);
    assert_eq!(marks(&server)["fleetwright.dev/revision"], "folder");
    assert_eq!(marks(&server).get(TIME), None);
}
