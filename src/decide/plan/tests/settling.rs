//! Whatever Git and people do, applying a plan and planning again gives nothing.

use proptest::prelude::*;

use super::*;

const POOLS: [&str; 3] = ["a", "b", "c"];

/// Values that differ from each other in spelling, in emptiness, or in fact.
fn pool_fields() -> Vec<(&'static str, Value)> {
    let taint = |key: &str| json!({"key": key, "effect": "NoSchedule"});
    vec![
        ("/spec/weight", json!(5)),
        ("/spec/limits", Value::Null),
        ("/spec/limits/cpu", json!("0.1k")),
        ("/spec/limits/memory", json!("1Ti")),
        (
            "/spec/disruption",
            json!({"consolidateAfter": "1m", "budgets": []}),
        ),
        ("/spec/disruption/consolidateAfter", json!("60s")),
        ("/spec/template/spec/taints", json!([])),
        (
            "/spec/template/spec/taints",
            json!([taint("x"), taint("y")]),
        ),
        (
            "/spec/template/spec/taints",
            json!([taint("y"), taint("x")]),
        ),
        ("/spec/template/spec/nodeClassRef/name", json!("other")),
        ("/spec/template/metadata/labels/team", json!("x")),
        (EXPIRE, json!("720h0m0s")),
        (EXPIRE, json!("Never")),
        ("/metadata/labels/tier", json!("x")),
        ("/metadata/labels/tier", json!("y")),
        ("/metadata/annotations/note", json!("x")),
    ]
}

#[derive(Clone, Debug)]
enum Event {
    /// Settings, the fields of each pool that is in Git, and the `userData` of a second class.
    Commit(
        &'static str,
        [Option<Vec<(&'static str, Value)>>; 3],
        Option<String>,
    ),
    Edit(&'static str, (&'static str, Value)),
    Create(&'static str),
    Delete(&'static str),
    Launch(&'static str),
    Sync(Vec<HoldKind>),
}

fn event() -> impl Strategy<Value = Event> {
    use proptest::sample::{select, subsequence};
    let settings = select(vec![
        "",
        "drift: {heal: safe}",
        "drift: {heal: always}\nretire: [{name: a}]",
        "drift: {ignore: [{path: spec.limits.cpu}, {path: metadata.labels.tier}]}",
        "drift: {ignore: [{path: spec.disruption.budgets}, {path: spec.template.metadata}]}",
    ]);
    let pools = proptest::array::uniform3(proptest::option::weighted(
        0.8,
        subsequence(pool_fields(), 0..4),
    ));
    let marks = [
        "/metadata/labels",
        "/metadata/annotations/fleetwright.dev~1applied",
    ]
    .map(|mark| (mark, Value::Null));
    let name = || select(&POOLS[..]);
    prop_oneof![
        3 => (settings, pools, proptest::option::of("[xy]")).prop_map(|(a, b, c)| Event::Commit(a, b, c)),
        3 => (name(), select([pool_fields(), marks.into()].concat())).prop_map(|(a, b)| Event::Edit(a, b)),
        1 => name().prop_map(Event::Create),
        1 => name().prop_map(Event::Delete),
        1 => name().prop_map(Event::Launch),
        4 => subsequence(HoldKind::ALLOWABLE, 0..=HoldKind::ALLOWABLE.len()).prop_map(Event::Sync),
    ]
}

fn commit(
    settings: &str,
    pools: [Option<Vec<(&str, Value)>>; 3],
    user_data: Option<String>,
) -> Desired {
    let set = |object, (pointer, value): (&str, Value)| with(object, pointer, value);
    let pools = POOLS
        .into_iter()
        .zip(pools)
        .filter_map(|(name, fields)| Some(fields?.into_iter().fold(pool(name), set)));
    let other = user_data.map(|text| with(class("other"), "/spec/userData", text));
    desired(
        settings,
        &pools
            .chain([class("general")])
            .chain(other)
            .collect::<Vec<_>>(),
    )
}

fn sync_and_check(server: &mut Server, git: &Desired, allowed: &[HoldKind]) {
    let before = server.observed();
    for request in server.sync(git, allowed) {
        let deleted = request.strip_prefix("delete NodePool/");
        assert_eq!(
            deleted.map_or(0, |pool| before.claims_of(pool).unwrap().count()),
            0,
            "{request}"
        );
    }
    assert_eq!(server.plan(git, allowed).writes().count(), 0);
    assert_eq!(server.plan(git, &[]).writes().count(), 0);

    // With every consent, nothing of Git is left undone but pools that wait for their nodes.
    let mut server = server.clone();
    server.sync(git, HoldKind::ALLOWABLE);
    let left = server.plan(git, HoldKind::ALLOWABLE).changes;
    assert!(
        left.iter().all(|change| change.action == Action::Delete),
        "{left:#?}"
    );
}

proptest! {
    #![proptest_config(crate::tests::seeded::cases(200))]

    #[test]
    fn seeded_histories_settle_and_delete_no_pool_that_has_claims(events in proptest::collection::vec(event(), 1..16)) {
        let (mut git, mut server) = delivered("");
        for event in events.into_iter().chain([Event::Sync(Vec::new())]) {
            let exists = |name| server.get(&format!("NodePool/{name}")).is_some();
            match event {
                Event::Commit(settings, pools, user_data) => git = commit(settings, pools, user_data),
                Event::Edit(name, (pointer, value)) if exists(name) => server.edit(&format!("NodePool/{name}"), pointer, value),
                Event::Create(name) if !exists(name) => server.put(pool(name)),
                Event::Launch(name) if exists(name) => drop(server.launch(name, 1)),
                Event::Delete(name) => server.remove(&format!("NodePool/{name}")),
                Event::Sync(allowed) => sync_and_check(&mut server, &git, &allowed),
                Event::Edit(..) | Event::Create(_) | Event::Launch(_) => {}
            }
        }
    }
}
