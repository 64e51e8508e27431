use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::model::karpenter::POOL_LABEL;

fn merged(entries: &[&str]) -> Requirements {
    entries.iter().map(|&text| text.into()).collect()
}

fn passes(entries: &[&str], label: Option<&str>) -> bool {
    let labels = label.map(|value| ("k".into(), value.into()));
    let breach = merged(entries).broken_by(&StringMap::from_iter(labels));
    breach.is_none()
}

#[test]
fn each_operator_judges_present_and_absent_labels() {
    let labels = [Some("4"), Some("5"), Some("a"), Some(""), None];
    for (entry, expected) in [
        ("k In [4, A]", [true, false, false, false, false]),
        ("k NotIn [4]", [false, true, true, true, true]),
        ("k NotIn []", [true, true, true, true, false]),
        ("k Exists", [true, true, true, true, false]),
        ("k DoesNotExist", [false, false, false, false, true]),
        ("k Gt 4", [false, true, false, false, false]),
        ("k Gte 5", [false, true, false, false, false]),
        ("k Lt 5", [true, false, false, false, false]),
        ("k Lte 4", [true, false, false, false, false]),
    ] {
        let alone = Requirement::from(entry);
        assert_eq!(alone.to_string(), entry);
        assert_eq!(labels.map(|label| alone.allows(label)), expected, "{entry}");
        assert_eq!(labels.map(|l| passes(&[entry], l)), expected, "{entry}");
    }
}

#[test]
fn an_absent_label_is_judged_by_the_merge_and_not_by_each_entry() {
    for (entries, expected) in [
        (["k Exists", "k NotIn [x]"], true),
        (["k Exists", "k DoesNotExist"], true),
        (["k In [a]", "k In [b]"], true),
        (["k In [a]", "k NotIn [a]"], true),
        (["k Gt 4", "k Lt 5"], true),
        (["k Gt 4", "k NotIn [5]"], true),
        (["k Gt 4", "k NotIn [4, x]"], false),
        (["k Gt 4", "k Lt 6"], false),
        (["k In [a, b]", "k NotIn [a]"], false),
    ] {
        assert_eq!(passes(&entries, None), expected, "{entries:?}");
    }
}

#[test]
fn old_spellings_count_on_both_sides() {
    let labels = StringMap::from([("beta.kubernetes.io/arch".into(), "arm64".into())]);
    let entries = [
        "kubernetes.io/arch Exists",
        "beta.kubernetes.io/arch In [amd64]",
    ];
    assert_eq!(merged(&entries[..1]).broken_by(&labels), None);
    let breach = merged(&entries).broken_by(&labels).unwrap();
    assert_eq!(breach.key, label::ARCH);
    assert_eq!(breach.requirement, entries.join(" and "));
    assert_eq!(breach.found.as_deref(), Some("arm64"));
}

#[test]
fn malformed_entries_are_left_out_and_the_rest_keep_their_positions() {
    let spec = json!({"template": {"spec": {"requirements": [
        7,
        {"key": "a", "operator": "in"},
        {"key": "b", "operator": "Gt", "values": ["many"]},
        {"key": "c", "operator": "Exists"},
    ]}}});
    let requirements = Requirements::of_pool(PoolSpec(&spec));
    let kept = requirements.iter().map(|(key, c)| (key, c.position()));
    assert_eq!(kept.collect::<Vec<_>>(), [("c", 3)]);
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn the_claims_that_break_requirements_are_those_the_real_controller_marked() {
    let folder = fleetwright_lab::reference().join("recordings");
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let mut marked = 0;
    for line in read("forecast.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let cluster = read(&format!(
            "forecast-{}.json",
            case["cluster"].as_str().unwrap()
        ));
        let cluster: Value = serde_json::from_str(&cluster).unwrap();
        let objects = [&case["apply"], &cluster["items"]].map(|list| list.as_array().unwrap());
        let of_kind = |kind| {
            objects
                .into_iter()
                .flatten()
                .filter(move |o| o["kind"] == kind)
        };
        for claim in of_kind("NodeClaim") {
            let name = claim["metadata"]["name"].as_str().unwrap();
            let labels = StringMap::deserialize(&claim["metadata"]["labels"]).unwrap();
            let pool = of_kind("NodePool").find(|p| p["metadata"]["name"] == labels[POOL_LABEL]);
            let requirements = Requirements::of_pool(PoolSpec(&pool.unwrap()["spec"]));
            let reason = case["drifted"][name].as_str();
            // A changed hash is found first, and hides this reason.
            if reason != Some("NodePoolDrifted") {
                let expected = reason == Some("RequirementsDrifted");
                let broken = requirements.broken_by(&labels).is_some();
                assert_eq!(broken, expected, "{name} in {}", case["name"]);
                marked += usize::from(broken);
            }
        }
    }
    assert!(marked > 20, "only {marked} claims were marked");
}
