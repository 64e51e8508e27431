//! `rollout expedite`.

use super::*;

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
