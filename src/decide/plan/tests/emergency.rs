//! Avoided zones, expedited commits, and the limits that a rollback keeps.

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
fn avoiding_a_zone_only_narrows_and_leaves_alone_a_pool_that_has_no_other() {
    let mut spread = requirement(ZONE, "In", &["a", "b"]);
    spread["minValues"] = 2.into();
    let pools = [
        ("any", vec![], true),
        ("named", vec![requirement(ZONE, "In", &["a", "b"])], true),
        (
            "by-id",
            vec![requirement(
                "topology.k8s.aws/zone-id",
                "In",
                &["az1", "az2"],
            )],
            true,
        ),
        ("elsewhere", vec![requirement(ZONE, "In", &["a"])], false),
        ("only", vec![requirement(ZONE, "NotIn", &["a", "c"])], false),
        (
            "only-by-id",
            vec![requirement("topology.k8s.aws/zone-id", "In", &["az2"])],
            false,
        ),
        ("spread", vec![spread], false),
    ];
    let objects = pools.iter().map(|(name, own, _)| requiring(name, own));
    let git = desired(
        "drift: {heal: always}",
        &Vec::from_iter(objects.chain([class("general")])),
    );
    for name in ["b", "az2"] {
        let mut server = in_three_zones(&git);
        server.put(pool("theirs"));
        let command = prepare(&server, &git, &avoid(name)).unwrap();
        let impact =
            ZoneImpact::of(name, &command, &server.observed(), &Act::new("ops", NOW)).unwrap();
        assert_eq!(
            Vec::from_iter(impact.left_alone.keys()),
            ["only", "only-by-id", "spread", "theirs"]
        );
        run(&mut server, &git, &avoid(name));
        for (pool, own, is_narrowed) in &pools {
            let added = is_narrowed.then(|| requirement(ZONE, "NotIn", &["b"]));
            let expected = Value::from_iter(own.iter().cloned().chain(added));
            assert_eq!(
                field(&server, &format!("NodePool/{pool}"), REQUIREMENTS),
                expected,
                "{pool}"
            );
        }
        assert_eq!(server.sync(&git, &[]), NOTHING);
        assert_eq!(
            field(&server, "NodePool/theirs", "/metadata/annotations"),
            Value::Null
        );
    }
}

#[test]
fn an_avoided_zone_outlasts_commits_and_reaches_new_pools_and_its_end_replaces_no_node() {
    let git = desired(
        "",
        &[
            class("general"),
            pool("web"),
            requiring("pinned", &[requirement(ZONE, "In", &["b"])]),
        ],
    );
    let mut server = in_three_zones(&git);
    run(&mut server, &git, &avoid("b"));
    let (wider, away) = (
        requirement(ZONE, "In", &["b", "c"]),
        requirement(ZONE, "NotIn", &["b"]),
    );
    let git = desired(
        "",
        &[
            class("general"),
            requiring("web", &[]),
            requiring("new", &[]),
            requiring("pinned", std::slice::from_ref(&wider)),
        ],
    );
    server.sync(&git, &[]);
    let all = |server: &Server| {
        ["web", "new", "pinned"]
            .map(|pool| field(server, &format!("NodePool/{pool}"), REQUIREMENTS))
    };
    assert_eq!(
        all(&server),
        [json!([away]), json!([away]), json!([wider, away])]
    );

    server.launch("web", 2);
    let restore = Emergency::RestoreZone("az2".into());
    let plan = server.plan(&prepare(&server, &git, &restore).unwrap(), &[]);
    assert_eq!((plan.changes.len(), plan.disruptions().count()), (3, 0));
    run(&mut server, &git, &restore);
    assert_eq!(all(&server), [json!([]), json!([]), json!([wider])]);
    assert_eq!(server.sync(&git, &[]), NOTHING);
}

#[test]
fn a_second_zone_never_takes_a_pools_last_and_hand_edits_stay_drift() {
    let two = requirement(ZONE, "In", &["a", "b"]);
    let git = desired(
        "",
        &[
            class("general"),
            requiring("web", std::slice::from_ref(&two)),
        ],
    );
    let mut server = in_three_zones(&git);
    server.edit(WEB, CPU, 900);
    run(&mut server, &git, &avoid("b"));
    run(&mut server, &git, &avoid("a"));
    let narrowed = |zone| json!([two, requirement(ZONE, "NotIn", &[zone])]);
    assert_eq!(field(&server, WEB, REQUIREMENTS), narrowed("b"));
    run(&mut server, &git, &Emergency::RestoreZone("b".into()));
    assert_eq!(field(&server, WEB, REQUIREMENTS), narrowed("a"));

    let extra = requirement("team", "In", &["x"]);
    server.edit(WEB, REQUIREMENTS, json!([two, narrowed("a")[1], extra]));
    run(&mut server, &git, &Emergency::RestoreZone("a".into()));
    assert_eq!(
        (field(&server, WEB, REQUIREMENTS), field(&server, WEB, CPU)),
        (json!([two, extra]), json!(900))
    );
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["update NodePool/web: hold overwrite"]
    );
}

#[test]
fn a_zone_shows_its_dead_nodes_full_pools_and_tied_workloads_and_holds_no_later_change() {
    let git = desired("", &[class("general"), with(pool("web"), CPU, 10)]);
    let mut server = in_three_zones(&git);
    server.launch("web", 2);
    for (claim, zone) in [("NodeClaim/web-0", "b"), ("NodeClaim/web-1", "a")] {
        server.edit(claim, "/metadata/labels", json!({ZONE: zone}));
    }
    server.edit(
        "Node/web-0",
        "/status/conditions",
        json!([{"type": "Ready", "status": "Unknown"}]),
    );
    let terms =
        json!([{"matchExpressions": [requirement("topology.ebs.csi.aws.com/zone", "In", &["b"])]}]);
    server.put(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}));
    server.put(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "shop"}, "spec": {"volumeName": "pv"}}));
    server.put(pod(
        "db",
        "web-0",
        json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}),
    ));
    server.put(pod("api", "web-0", json!({})));

    let command = prepare(&server, &git, &avoid("b")).unwrap();
    let impact = ZoneImpact::of("b", &command, &server.observed(), &Act::new("ops", NOW)).unwrap();
    assert_eq!(impact.dead_claims, ["web-0"]);
    assert_eq!(
        Vec::from_iter(impact.tied_workloads.iter().map(|it| &it.name)),
        ["db"]
    );
    assert!(
        impact.no_room["web"].contains("is 10, with 8 in use"),
        "{impact:?}"
    );
    let plan = server.plan(&command, avoid("b").lifts());
    assert_eq!(
        Vec::from_iter(plan.changes[0].forecast.as_ref().unwrap().at_risk()),
        ["web-0"]
    );
    assert_eq!(run(&mut server, &git, &avoid("b")), ["patch NodePool/web"]);

    let weighted = desired(
        "",
        &[
            class("general"),
            with(with(pool("web"), CPU, 9), "/spec/weight", 5),
        ],
    );
    assert_eq!(
        summary(&server.plan(&weighted, &[])),
        ["update NodePool/web: write"]
    );
}

#[test]
fn an_expedite_brings_only_its_commits_fields_and_comes_back_with_a_rollback() {
    let old = [class("general"), pool("web")];
    let waiting = [
        with(class("general"), "/spec/tags/a", "b"),
        with(pool("web"), "/spec/weight", 5),
    ];
    let fixed = [waiting[0].clone(), with(waiting[1].clone(), CPU, 900)];
    let (first, state) = (at("first", false, &old), |server: &Server| {
        [CPU, "/spec/weight"].map(|it| field(server, WEB, it))
    });
    let mut server = Server::synced(&first);
    server.launch("web", 2);
    assert_eq!(
        run(&mut server, &first, &expedite(&waiting, &fixed)),
        ["patch NodePool/web"]
    );
    assert_eq!(state(&server), [json!(900), Value::Null]);
    assert_eq!(
        field(
            &server,
            WEB,
            "/metadata/annotations/fleetwright.dev~1revision"
        ),
        "first"
    );
    assert_eq!(server.sync(&first, &[]), NOTHING);

    server.sync(&at("parent", false, &waiting), &[]);
    assert_eq!(state(&server), [900, 5]);
    let later = at(
        "later",
        true,
        &[waiting[0].clone(), with(waiting[1].clone(), CPU, 700)],
    );
    server.sync(&later, &[]);
    assert_eq!(state(&server), [700, 5]);
    assert_eq!(
        server
            .observed()
            .pools()
            .flat_map(|it| Interventions::on(it).describe())
            .count(),
        0
    );

    let too_late = prepare(&server, &later, &Emergency::CancelExpedite("fix".into()));
    assert!(too_late.unwrap_err().contains("nothing to cancel"));
    server.sync(&first, &[]);
    assert_eq!(state(&server), [json!(900), Value::Null]);
    run(&mut server, &first, &Emergency::CancelExpedite("fi".into()));
    assert_eq!(state(&server), [json!(100), Value::Null]);
    assert_eq!(server.sync(&first, &[]), NOTHING);
}

#[test]
fn an_expedite_merges_entries_by_key_removes_fields_and_carries_user_data() {
    let [arch, family, team] =
        ["kubernetes.io/arch", "family", "team"].map(|key| requirement(key, "In", &["amd64"]));
    let class_with = |spec| with(class("general"), "/spec", spec);
    let old = [
        class_with(json!({"userData": "old", "tags": {"a": "b"}})),
        requiring("web", std::slice::from_ref(&arch)),
    ];
    let waiting = [
        old[0].clone(),
        requiring("web", &[arch.clone(), team.clone()]),
    ];
    let web = with(
        requiring("web", &[arch.clone(), team, family.clone()]),
        "/spec/disruption/consolidateAfter",
        "5m",
    );
    let fixed = [class_with(json!({"userData": "new"})), web];
    let first = at("first", false, &old);
    let mut server = Server::synced(&first);
    run(&mut server, &first, &expedite(&waiting, &fixed));
    assert_eq!(field(&server, WEB, REQUIREMENTS), json!([arch, family]));
    assert_eq!(
        field(&server, WEB, "/spec/disruption/consolidateAfter"),
        "5m"
    );
    assert_eq!(
        ["/spec/userData", "/spec/tags"].map(|it| field(&server, GENERAL, it)),
        [json!("new"), Value::Null]
    );
    assert_eq!(server.sync(&first, &[]), NOTHING);
    let log = field(
        &server,
        GENERAL,
        "/metadata/annotations/fleetwright.dev~1writes",
    )
    .to_string();
    assert!(log.contains("sha256:") && !log.contains("new"), "{log}");
}

#[test]
fn an_expedite_is_refused_where_it_builds_on_what_the_cluster_lacks() {
    let (git, server) = delivered("");
    let limit = |cpu| vec![class("general"), with(pool("web"), CPU, cpu)];
    let and = |mut objects: Vec<Value>, more| {
        objects.push(more);
        objects
    };
    let moved = with(pool("web"), "/spec/template/spec/nodeClassRef/name", "next");
    for (before, after, why) in [
        (
            limit(500),
            limit(900),
            "NodePool/web: spec.limits.cpu: fix builds on a commit that this cluster lacks. It changes the field from 500, and the cluster has 100",
        ),
        (
            limit(100),
            and(limit(100), pool("ml")),
            "fix adds NodePool/ml",
        ),
        (
            and(limit(100), pool("ml")),
            and(limit(100), with(pool("ml"), CPU, 1)),
            "fix builds on NodePool/ml",
        ),
        (
            and(limit(100), class("next")),
            vec![class("general"), class("next"), moved],
            "nodeClassRef: fix builds on EC2NodeClass/next",
        ),
    ] {
        let refusal = prepare(&server, &git, &expedite(&before, &after)).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[test]
fn an_expedite_keeps_validation_and_the_holds() {
    let uncapped = with(
        pool("web"),
        "/spec/disruption",
        json!({"consolidateAfter": "Never", "budgets": []}),
    );
    let old = [class("general"), uncapped.clone()];
    let git = at("first", false, &old);
    let mut server = Server::synced(&git);
    server.launch("web", 1);
    let changing = |pointer, value: Value| {
        expedite(
            &old,
            &[class("general"), with(uncapped.clone(), pointer, value)],
        )
    };
    let planned = |server: &Server, emergency| {
        summary(&server.plan(&prepare(server, &git, &emergency).unwrap(), &[]))
    };
    assert_eq!(
        planned(&server, changing(EXPIRE, "1h".into())),
        ["update NodePool/web: hold uncapped"]
    );
    let invalid = changing("/spec/weight", 900.into()).prepare(
        (&git.fleet, &git.cluster),
        &server.observed(),
        &Act::new("ops", NOW),
    );
    assert_eq!(
        Vec::from_iter(invalid.unwrap().1.iter().map(|it| name_of(it.code))),
        ["schema"]
    );

    server.edit(WEB, CPU, 900);
    assert_eq!(
        planned(&server, changing(CPU, 800.into())),
        ["update NodePool/web: hold overwrite"]
    );
    run(&mut server, &git, &changing(CPU, 900.into()));
    assert!(server.plan(&git, &[]).changes.is_empty());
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

#[test]
fn an_object_that_has_a_commit_already_is_not_given_it_again() {
    let git = at("later", true, &limited(300));
    let mut server = Server::synced(&git);
    assert_eq!(
        run(&mut server, &git, &expedite(&limited(300), &limited(600))),
        NOTHING
    );
}

#[test]
fn an_expedite_from_another_branch_is_config_drift_and_hides_no_later_commit() {
    let on_main = |id, cpu| {
        let mut git = at(id, false, &limited(cpu));
        git.ancestry.outside.insert("fix".into());
        git
    };
    let first = on_main("first", 300);
    let mut server = Server::synced(&first);
    run(&mut server, &first, &expedite(&limited(300), &limited(600)));
    assert_eq!(
        summary(&server.plan(&first, &[])),
        ["update NodePool/web: hold overwrite"]
    );
    for (id, cpu) in [("squashed", 600), ("next", 700)] {
        server.sync(&on_main(id, cpu), &[]);
        assert_eq!(field(&server, WEB, CPU), cpu);
    }
}

#[test]
fn a_pool_avoids_the_zone_as_soon_as_its_own_class_has_another() {
    let of = |name, class: &str| {
        with(
            requiring(name, &[]),
            "/spec/template/spec/nodeClassRef/name",
            class,
        )
    };
    let mut objects = vec![class("general"), class("single"), of("web", "general")];
    let mut server = in_three_zones(&desired("", &objects));
    let subnets =
        |zones: &[&str]| Value::from_iter(zones.iter().map(|it| json!({"id": it, "zone": it})));
    server.edit("EC2NodeClass/single", "/status/subnets", subnets(&["b"]));
    run(&mut server, &desired("", &objects), &avoid("b"));
    objects.push(of("new", "single"));
    let mut requirements_with = |zones| {
        server.edit("EC2NodeClass/single", "/status/subnets", subnets(zones));
        server.sync(&desired("", &objects), &[]);
        field(&server, "NodePool/new", REQUIREMENTS)
    };
    assert_eq!(requirements_with(&["b"]), json!([]));
    let narrowed = json!([requirement(ZONE, "NotIn", &["b"])]);
    assert_eq!(requirements_with(&["b", "c"]), narrowed);
    assert_eq!(requirements_with(&[]), narrowed);
}

#[test]
fn user_data_under_another_key_is_in_no_log_of_writes_and_no_refusal() {
    let with_secret = |text: &str| {
        [
            with(class("general"), "/spec/metadata/user-data", text),
            pool("web"),
        ]
    };
    let git = at("first", false, &with_secret("s3cr3t-1"));
    let mut server = Server::synced(&git);
    let [first, second, third] = ["s3cr3t-1", "s3cr3t-2", "s3cr3t-3"].map(with_secret);
    let refusal = prepare(&server, &git, &expedite(&second, &third)).unwrap_err();
    run(&mut server, &git, &expedite(&first, &second));
    let log = field(
        &server,
        GENERAL,
        "/metadata/annotations/fleetwright.dev~1writes",
    );
    for text in [refusal, log.to_string()] {
        assert!(
            text.contains("sha256:") && !text.contains("s3cr3t"),
            "{text}"
        );
    }
}
