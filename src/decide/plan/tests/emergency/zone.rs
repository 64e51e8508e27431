//! `zone avoid` and `zone restore`.

use super::*;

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
