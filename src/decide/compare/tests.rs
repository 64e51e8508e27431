use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{Server, class, pool, with};
use crate::model::cluster::{Unknown, UnknownKind};
use crate::model::karpenter::GroupKind;

const NAMES: [&str; 3] = ["dev", "prod", "qa"];

fn of(objects: [Value; 3]) -> ObjectComparison {
    let observed = objects.map(|object| Server::holding([object]).observed());
    compare(&Vec::from_iter(NAMES.into_iter().zip(&observed))).remove(0)
}

#[test]
fn the_odd_one_out_is_named_and_spelling_makes_no_difference() {
    let limits = [json!(5), json!(1000), json!("1k")];
    let found = of(limits.map(|cpu| with(pool("web"), "/spec/limits/cpu", cpu)));
    assert_eq!(json!(found.groups), json!([["prod", "qa"], ["dev"]]));
    assert_eq!(
        json!(found.fields),
        json!([{"path": "spec.limits.cpu", "variants": [
            {"value": 1000, "clusters": ["prod", "qa"], "odd": false},
            {"value": 5, "clusters": ["dev"], "odd": true},
        ]}])
    );
}

#[test]
fn with_no_majority_nobody_is_odd() {
    let found = of([1, 2, 3].map(|weight| with(pool("web"), "/spec/weight", weight)));
    assert_eq!(found.groups.len(), 3);
    assert!(found.fields[0].variants.iter().all(|it| !it.odd));
}

#[test]
fn a_clusters_own_name_is_no_difference_but_anothers_is() {
    let roles = |names: [&str; 3]| {
        of(names.map(|name| with(class("general"), "/spec/role", format!("node-{name}"))))
    };
    assert!(!roles(NAMES).differs());
    assert!(!roles(["dev"; 3]).differs());
    let found = roles(["dev", "prod", "staging"]);
    assert_eq!(json!(found.groups), json!([["dev", "prod"], ["qa"]]));
}

#[test]
fn every_entry_of_a_key_counts_and_a_list_shows_once() {
    let range = |most: &str, budgets: Value| {
        let entries = json!([
            {"key": "cpu", "operator": "Gt", "values": ["2"]},
            {"key": "cpu", "operator": "Lt", "values": [most]},
        ]);
        let pool = with(pool("web"), "/spec/template/spec/requirements", entries);
        with(pool, "/spec/disruption/budgets", budgets)
    };
    let found = of([
        range("9", json!([{"nodes": "1"}])),
        range("9", json!([{"nodes": "2"}])),
        range("17", json!([{"nodes": "1"}, {"nodes": "2"}])),
    ]);
    let fields = found.fields.iter();
    let fields = fields.map(|field| format!("{} {}", field.path, field.variants.len()));
    assert_eq!(
        Vec::from_iter(fields),
        [
            "spec.disruption.budgets 3",
            "spec.template.spec.requirements[cpu] 2"
        ]
    );
}

#[test]
fn unread_is_not_absent_and_neither_is_unserved() {
    let [has, lacks] = [vec![pool("web")], vec![]].map(|all| Server::holding(all).observed());
    let (mut unread, mut unserved) = (lacks.clone(), lacks.clone());
    unread.kinds.get_mut(&GroupKind::pool()).unwrap().objects =
        Err(Unknown::new(UnknownKind::Forbidden, "no"));
    unserved.kinds.clear();
    let found = compare(&[("a", &has), ("b", &lacks), ("c", &unread), ("d", &unserved)]);
    assert_eq!(found[0].absent, ["b"]);
    assert_eq!(found[0].unknown, ["c"]);
}
