//! Avoided zones, expedited commits, and the limits that a rollback keeps.

mod expedite;
mod zone;

use std::sync::Arc;

use super::*;
use crate::decide::plan::fixtures::pod;
use crate::model::audit::Act;
use crate::model::intervention::Interventions;

const REQUIREMENTS: &str = "/spec/template/spec/requirements";
const CPU: &str = "/spec/limits/cpu";
const ZONE: &str = "topology.kubernetes.io/zone";

fn requirement(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn requiring(name: &str, requirements: &[Value]) -> Value {
    with(pool(name), REQUIREMENTS, requirements)
}

fn field(server: &Server, name: &str, pointer: &str) -> Value {
    server
        .get(name)
        .unwrap()
        .pointer(pointer)
        .cloned()
        .unwrap_or_default()
}

/// The class has subnets in the zones `a`, `b` and `c`, whose ids are `az1` to `az3`.
fn in_three_zones(git: &Desired) -> Server {
    let mut server = Server::synced(git);
    let subnets = [("a", "az1"), ("b", "az2"), ("c", "az3")]
        .map(|(zone, id)| json!({"id": zone, "zone": zone, "zoneID": id}));
    server.edit(GENERAL, "/status/subnets", subnets);
    server
}

fn prepare(server: &Server, git: &Desired, emergency: &Emergency) -> Result<Desired, String> {
    let prepared = emergency.prepare(
        (&git.fleet, &git.cluster),
        &server.observed(),
        &Act::new("ops", NOW),
    );
    prepared.map(|(desired, _)| desired)
}

fn run(server: &mut Server, git: &Desired, emergency: &Emergency) -> Vec<String> {
    server.sync(&prepare(server, git, emergency).unwrap(), emergency.lifts())
}

fn avoid(zone: &str) -> Emergency {
    Emergency::AvoidZone(zone.into())
}

/// The render of a revision, which has the expedited commit `fix` or lacks it.
fn at(id: &str, has_fix: bool, objects: &[Value]) -> Desired {
    let mut git = desired("", objects);
    git.revision.id = id.into();
    git.ancestry.has.insert("fix".into(), has_fix);
    git
}

fn expedite(before: &[Value], after: &[Value]) -> Emergency {
    Emergency::Expedite {
        renders: [at("parent", false, before), at("fix", true, after)].map(Arc::new),
        descendants: ["later".into()].into(),
    }
}

#[test]
fn a_write_by_sync_from_another_branch_is_config_drift() {
    let (mut git, mut server) = delivered("");
    server.sync(
        &at(
            "hotfix",
            false,
            &[class("general"), with(pool("web"), CPU, 900)],
        ),
        &[],
    );
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["update NodePool/web: write"]
    );
    git.ancestry.outside.insert("hotfix".into());
    let plan = server.plan(&git, &[]);
    assert_eq!(summary(&plan), ["update NodePool/web: hold overwrite"]);
    assert!(
        plan.changes[0].next.holds()[0]
            .reason
            .contains("by a `sync` of hotfix")
    );

    // Once the branch has the same, the object takes its mark, and later commits are no drift.
    let merged = Desired {
        ancestry: git.ancestry,
        ..at(
            "merged",
            false,
            &[class("general"), with(pool("web"), CPU, 900)],
        )
    };
    assert_eq!(server.sync(&merged, &[]), ["patch NodePool/web"]);
    assert_eq!(
        field(
            &server,
            WEB,
            "/metadata/annotations/fleetwright.dev~1revision"
        ),
        "merged"
    );
}

fn limited(cpu: u32) -> [Value; 2] {
    [class("general"), with(pool("web"), CPU, cpu)]
}

#[test]
fn an_automatic_rollback_lowers_no_limit_until_an_operator_or_a_commit_does() {
    let mut good = at("good", false, &limited(300));
    let mut server = Server::synced(&good);
    run(&mut server, &good, &expedite(&limited(300), &limited(600)));
    server.sync(&at("bad", true, &limited(900)), &[]);
    good.keeps_limits = true;
    server.sync(&good, &[]);
    assert_eq!(field(&server, WEB, CPU), 900);
    assert_eq!(server.sync(&good, &[]), NOTHING);

    for [from, to] in [[900, 1200], [1200, 500]] {
        run(&mut server, &good, &expedite(&limited(from), &limited(to)));
        assert_eq!(field(&server, WEB, CPU), to);
        assert_eq!(server.sync(&good, &[]), NOTHING);
    }
    server.sync(&at("later", true, &limited(200)), &[]);
    assert_eq!(field(&server, WEB, CPU), 200);
}
