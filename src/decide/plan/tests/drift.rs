use super::*;
use crate::decide::plan::unchanged::is_unchanged;

/// An object's state, and its differing fields.
fn standing(server: &Server, git: &Desired, name: &str) -> (State, Vec<String>) {
    let survey = Survey::take(git, &server.observed());
    let standing = survey
        .objects
        .values()
        .find(|object| object.id.to_string() == name)
        .unwrap();
    let paths = standing.fields.iter().map(|field| field.path.to_string());
    (standing.state, paths.collect())
}

#[test]
fn classes_are_created_before_pools_and_a_second_pass_writes_nothing() {
    let git = desired("", &[pool("web"), class("general")]);
    let mut server = Server::default();
    assert_eq!(
        server.sync(&git, &[]),
        ["create EC2NodeClass/general", "create NodePool/web"]
    );
    assert_eq!(summary(&server.plan(&git, &[])), NOTHING);
}

#[test]
fn defaults_respelt_values_and_others_annotations_are_no_drift() {
    let (git, mut server) = delivered("");
    server.edit(WEB, EXPIRE, "720h0m0s");
    server.edit(WEB, "/spec/limits/cpu", "0.1k");
    server.edit(
        WEB,
        "/metadata/annotations/karpenter.sh~1nodepool-hash",
        "1",
    );
    assert_eq!(standing(&server, &git, WEB), (State::InSync, vec![]));
}

#[test]
fn a_commit_makes_an_object_behind_and_an_edit_makes_it_drifted() {
    let (git, mut server) = delivered("");
    let moved_on = desired(
        "",
        &[class("general"), with(pool("web"), "/spec/limits/cpu", 200)],
    );
    let cpu = vec!["spec.limits.cpu".to_owned()];
    assert_eq!(
        standing(&server, &moved_on, WEB),
        (State::Behind, cpu.clone())
    );
    server.edit(WEB, "/spec/limits/cpu", 150);
    assert_eq!(standing(&server, &git, WEB), (State::Drifted, cpu.clone()));
    assert_eq!(standing(&server, &moved_on, WEB), (State::Drifted, cpu));
}

#[test]
fn an_edit_that_git_has_taken_up_needs_no_consent_and_is_recorded() {
    let (_, mut server) = delivered("");
    server.edit(WEB, "/spec/weight", 5);
    let caught_up = desired(
        "",
        &[class("general"), with(pool("web"), "/spec/weight", 5)],
    );
    assert_eq!(server.sync(&caught_up, &[]), ["patch NodePool/web"]);
    let next = desired(
        "",
        &[class("general"), with(pool("web"), "/spec/weight", 6)],
    );
    assert_eq!(standing(&server, &next, WEB).0, State::Behind);
}

#[test]
fn without_a_record_of_what_was_applied_a_difference_counts_as_drift() {
    let (_, mut server) = delivered("");
    server.edit(WEB, "/metadata/annotations/fleetwright.dev~1applied", "{");
    let git = desired(
        "",
        &[class("general"), with(pool("web"), "/spec/weight", 5)],
    );
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["update NodePool/web: hold overwrite"]
    );
}

#[test]
fn user_data_is_recorded_as_a_digest_and_still_tells_drifted_from_behind() {
    let git = |text: &str| desired("", &[with(class("general"), "/spec/userData", text)]);
    let mut server = Server::synced(&git("secret\n"));
    assert!(
        !server.get(GENERAL).unwrap()["metadata"]
            .to_string()
            .contains("secret")
    );
    assert_eq!(standing(&server, &git("secret"), GENERAL).0, State::Behind);
    server.edit(GENERAL, "/spec/userData", "other");
    assert_eq!(
        standing(&server, &git("secret\n"), GENERAL).0,
        State::Drifted
    );
}

#[test]
fn a_label_that_git_dropped_goes_and_other_peoples_labels_stay() {
    let mut server = Server::synced(&desired(
        "",
        &[with(pool("web"), "/metadata/labels/tier", "a")],
    ));
    server.edit(WEB, "/metadata/labels/theirs", "b");
    server.sync(&desired("", &[pool("web")]), &[]);
    let labels = &server.get(WEB).unwrap()["metadata"]["labels"];
    assert_eq!(
        *labels,
        json!({"fleetwright.dev/fleet": "acme", "theirs": "b"})
    );
}

#[test]
fn reverting_an_edit_keeps_the_revision_that_last_changed_the_object() {
    let (mut git, mut server) = delivered("drift: {heal: always}");
    server.edit(WEB, "/spec/weight", 5);
    git.revision.id = "unrelated".into();
    assert_eq!(server.sync(&git, &[]), ["patch NodePool/web"]);
    let annotations = &server.get(WEB).unwrap()["metadata"]["annotations"];
    assert_eq!(annotations["fleetwright.dev/revision"], "folder");
}

#[test]
fn an_ignored_field_keeps_its_live_value_or_its_absence_through_an_update() {
    let settings = "drift: {ignore: [{path: spec.limits.cpu}]}";
    for limits in [json!({"cpu": 7}), Value::Null] {
        let (git, mut server) = delivered(settings);
        server.edit(WEB, "/spec/limits", limits.clone());
        assert_eq!(summary(&server.plan(&git, &[])), NOTHING);
        let next = desired(
            settings,
            &[class("general"), with(pool("web"), "/spec/weight", 5)],
        );
        assert_eq!(server.sync(&next, &[]), ["patch NodePool/web"]);
        assert_eq!(server.get(WEB).unwrap()["spec"]["limits"], limits);
    }
}

#[test]
fn keeping_a_field_of_a_defaulted_block_keeps_the_blocks_other_defaults() {
    let settings = "drift: {ignore: [{path: spec.disruption.budgets}]}";
    let (_, mut server) = delivered(settings);
    server.edit(WEB, "/spec/disruption/budgets", json!([{"nodes": "0"}]));
    let next = desired(
        settings,
        &[class("general"), with(pool("web"), "/spec/weight", 5)],
    );
    assert_eq!(server.sync(&next, &[]), ["patch NodePool/web"]);
    let disruption = &server.get(WEB).unwrap()["spec"]["disruption"];
    assert_eq!(disruption["budgets"], json!([{"nodes": "0"}]));
    assert_eq!(disruption["consolidateAfter"], "0s");
}

#[test]
fn a_field_belongs_to_the_manager_that_last_set_it() {
    let (git, mut server) = delivered("");
    let entry = |manager: &str, time: &str, spec: Value| json!({"manager": manager, "time": time, "fieldsV1": {"f:spec": spec}});
    let managers = json!([
        entry(
            "fleetwright",
            "2030-01-01T00:00:00Z",
            json!({".": {}, "f:limits": {".": {}}})
        ),
        entry(
            "kubectl-edit",
            "2030-01-02T00:00:00Z",
            json!({"f:limits": {"f:cpu": {}}})
        ),
        entry(
            "later",
            "2030-01-03T00:00:00Z",
            json!({"f:limits": {"f:memory": {}}})
        ),
    ]);
    server.edit(WEB, "/metadata/managedFields", managers);
    server.edit(WEB, "/spec/limits/cpu", 1);
    let field = server.plan(&git, &[]).changes.remove(0).fields.remove(0);
    assert_eq!(field.manager.as_deref(), Some("kubectl-edit"));
    assert_eq!(field.time.unwrap().to_string(), "2030-01-02T00:00:00Z");
}

#[test]
fn a_label_set_by_hand_is_drift_once_git_sets_it_otherwise() {
    let (_, mut server) = delivered("");
    server.edit(WEB, "/metadata/labels/team", "hand");
    let git = desired(
        "",
        &[
            class("general"),
            with(pool("web"), "/metadata/labels/team", "git"),
        ],
    );
    assert_eq!(standing(&server, &git, WEB).0, State::Drifted);
}

#[test]
fn an_object_that_we_wrote_is_known_to_be_unchanged_without_a_full_comparison() {
    let web = with(pool("web"), "/metadata/labels/team", "ads");
    let web = with(web, "/metadata/annotations/note", "hi");
    let git = desired("", &[with(class("general"), "/spec/userData", "echo"), web]);
    let observed = Server::synced(&git).observed();
    for (id, manifest) in &git.rendered.objects {
        let schema = observed.kinds[&id.kind].schema().unwrap();
        assert!(
            is_unchanged(manifest, observed.get(id).unwrap(), schema),
            "{id}"
        );
    }
}
