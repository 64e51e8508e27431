//! Plans under a mutating webhook.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const LABEL: &str = "/spec/template/metadata/labels/team";
const PATCHED: [&str; 1] = ["patch NodePool/web"];

fn on_pools(object: Value, pointer: &str, value: impl Into<Value>) -> Value {
    match object["kind"] == "NodePool" {
        true => with(object, pointer, value),
        false => object,
    }
}

fn add_label(object: Value) -> Value {
    on_pools(object, LABEL, "shop")
}

fn weighted(settings: &str) -> Desired {
    desired(
        settings,
        &[class("general"), with(pool("web"), "/spec/weight", 5)],
    )
}

/// A cluster of three nodes that has had the webhook from the start.
fn mutated(git: &Desired, webhook: fn(Value) -> Value) -> Server {
    let mut server = Server::default();
    server.webhook = Some(webhook);
    server.sync(git, &[]);
    server.launch("web", 3);
    server
}

/// The changed fields of the first change, and the nodes that it disrupts.
fn forecast(server: &Server, git: &Desired) -> (Vec<String>, usize) {
    let change = server.plan(git, &[]).changes.remove(0);
    let paths = change.fields.iter().map(|field| field.path.to_string());
    (paths.collect(), change.forecast.unwrap().disrupted())
}

/// As `drift` sees it, with no dry run.
fn state(server: &Server, git: &Desired) -> State {
    let survey = Survey::take(git, &server.observed());
    survey.objects.values().map(|it| it.state).min().unwrap()
}

#[test]
fn a_new_mutation_counts_its_nodes_and_is_no_drift_once_written() {
    let (_, mut server) = delivered("");
    server.launch("web", 3);
    server.webhook = Some(add_label);
    let git = weighted("");
    let (fields, nodes) = forecast(&server, &git);
    assert_eq!(
        fields,
        ["spec.template.metadata.labels.team", "spec.weight"]
    );
    assert_eq!(nodes, 3);
    assert_eq!(server.sync(&git, &[]), PATCHED);
    assert_eq!(summary(&server.plan(&git, &[])), NOTHING);
    assert_eq!(state(&server, &git), State::InSync);
}

#[test]
fn a_mutation_that_the_nodes_have_already_replaces_none_until_its_webhook_goes() {
    let mut server = mutated(&delivered("").0, add_label);
    let git = weighted("drift: {heal: never}");
    assert_eq!(state(&server, &git), State::Behind);
    assert_eq!(forecast(&server, &git), (vec!["spec.weight".into()], 0));
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["update NodePool/web: write"]
    );

    server.webhook = Some(std::convert::identity);
    let (fields, nodes) = forecast(&server, &git);
    assert_eq!((fields.len(), nodes), (2, 3));
}

#[test]
fn additions_to_lists_defaults_and_user_data_settle_with_one_write() {
    let webhooks: [fn(Value) -> Value; 4] = [
        |object| on_pools(object, EXPIRE, "24h"),
        |object| {
            let entry = |operator| json!({"key": "kubernetes.io/arch", "operator": operator, "values": ["amd64"]});
            let entries = json!([entry("In"), entry("Exists")]);
            on_pools(object, "/spec/template/spec/requirements", entries)
        },
        |object| match object["kind"] == "EC2NodeClass" {
            true => with(
                object,
                "/spec/securityGroupSelectorTerms",
                json!([{"id": "sg-1"}, {"id": "sg-2"}]),
            ),
            false => object,
        },
        |object| match object["kind"] == "EC2NodeClass" {
            true => with(object, "/spec/userData", "start\nscan s3cret"),
            false => object,
        },
    ];
    let scripted = with(class("general"), "/spec/userData", "start\n");
    let git = desired("", &[scripted, pool("web")]);
    for webhook in webhooks {
        let server = mutated(&git, webhook);
        assert_eq!(summary(&server.plan(&git, &[])), NOTHING);
        assert_eq!(state(&server, &git), State::InSync);
        let marks = server.get(GENERAL).unwrap()["metadata"].to_string();
        assert!(!marks.contains("s3cret"), "{marks}");
    }
}

#[test]
fn a_mutation_with_no_record_is_recorded_without_a_change_to_the_spec() {
    let (git, mut server) = delivered("drift: {heal: never}");
    server.edit(WEB, LABEL, "shop");
    server.launch("web", 3);
    server.webhook = Some(add_label);
    assert_eq!(forecast(&server, &git), (vec![], 0));
    assert_eq!(server.sync(&git, &[]), PATCHED);
    assert_eq!(state(&server, &git), State::InSync);
}

#[test]
fn an_edit_to_a_field_that_admission_added_is_drift() {
    let (git, _) = delivered("");
    let mut server = mutated(&git, add_label);
    server.edit(WEB, LABEL, "other");
    assert_eq!(state(&server, &git), State::Drifted);
}

#[test]
fn a_revert_or_an_adoption_that_admission_makes_disruptive_is_held() {
    let (git, mut edited) = delivered("drift: {heal: safe}");
    edited.edit(WEB, "/spec/weight", 7);
    let mut foreign = Server::holding([class("general"), pool("web")]);
    for (server, held) in [
        (&mut edited, "update NodePool/web: hold overwrite"),
        (&mut foreign, "adopt NodePool/web: hold adopt"),
    ] {
        server.launch("web", 3);
        server.webhook = Some(add_label);
        assert_eq!(summary(&server.plan(&git, &[])).pop().unwrap(), held);
    }
}

#[test]
fn a_revert_beside_an_old_mutation_is_still_safe() {
    let (git, _) = delivered("drift: {heal: safe}");
    let mut server = mutated(&git, add_label);
    server.edit(WEB, "/spec/weight", 7);
    assert_eq!(server.sync(&git, &[]), PATCHED);
}

#[test]
fn a_mutation_that_takes_the_budget_off_is_held() {
    let (_, mut server) = delivered("");
    server.launch("web", 3);
    server.webhook = Some(|object| {
        let budgets = json!([{"nodes": "1", "reasons": ["Empty"]}]);
        let disruption = json!({"consolidateAfter": "0s", "budgets": budgets});
        on_pools(add_label(object), "/spec/disruption", disruption)
    });
    let plan = server.plan(&weighted(""), &[]);
    assert_eq!(summary(&plan), ["update NodePool/web: hold uncapped"]);
}

#[test]
fn an_overridden_value_fails_and_is_written_once() {
    let (_, mut server) = delivered("");
    server.webhook = Some(|object| on_pools(object, "/spec/weight", 1));
    let git = weighted("drift: {heal: always}");
    assert_eq!(server.sync(&git, &[]), PATCHED);
    let plan = server.plan(&git, &[]);
    assert!(
        matches!(&plan.changes[0].next, Next::Failed(reason) if reason.contains("spec.weight")),
        "{plan:?}"
    );
    assert_eq!(state(&server, &git), State::Drifted);
}

#[test]
fn a_mutation_that_differs_each_time_is_not_written_again() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let (_, mut server) = delivered("");
    server.webhook = Some(|object| {
        on_pools(
            object,
            LABEL,
            CALLS.fetch_add(1, Ordering::Relaxed).to_string(),
        )
    });
    let git = weighted("drift: {heal: always}");
    assert_eq!(server.sync(&git, &[]), PATCHED);
    assert_eq!(
        summary(&server.plan(&git, &[])),
        ["update NodePool/web: failed"]
    );
}
