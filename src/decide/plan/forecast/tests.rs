use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{Server, class, desired, id_of, pool, with};
use crate::model::cluster::{Unknown, UnknownKind};
use crate::model::karpenter::pool_hash;

const LOOK_UPS: [&str; 2] = ["SubnetDrift", "SecurityGroupDrift"];

/// What the real controller did after one change.
#[derive(Deserialize)]
struct Recorded {
    name: String,
    cluster: String,
    apply: Vec<Value>,
    hashes: BTreeMap<String, String>,
    drifted: BTreeMap<String, String>,
}

fn recording(file: &str) -> String {
    std::fs::read_to_string(fleetwright_lab::reference().join("recordings").join(file)).unwrap()
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn the_plan_names_exactly_the_claims_that_the_real_controller_marked() {
    let cases: Vec<Recorded> = recording("forecast.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), 58);
    let mut possible_in_vain = Vec::new();
    for case in cases {
        let start: Value =
            serde_json::from_str(&recording(&format!("forecast-{}.json", case.cluster))).unwrap();
        let mut server = Server::default();
        start["items"]
            .as_array()
            .unwrap()
            .iter()
            .for_each(|object| server.put(object.clone()));
        let plan = server.plan(&desired("", &case.apply), &[]);
        let forecast = Forecast::combine(
            plan.changes
                .iter()
                .map(|change| change.forecast.as_ref().unwrap()),
        );

        let names = |fate| forecast.names(fate).collect::<BTreeSet<_>>();
        let marked = |by_look_up: bool| {
            let drifted = case
                .drifted
                .iter()
                .filter(|(_, reason)| LOOK_UPS.contains(&reason.as_str()) == by_look_up);
            drifted
                .map(|(name, _)| name.as_str())
                .collect::<BTreeSet<_>>()
        };
        assert_eq!(
            &names(Fate::Replaced) | &names(Fate::AlreadyDrifted),
            marked(false),
            "{}",
            case.name
        );
        let claims = server.observed().claims.unwrap();
        assert!(
            names(Fate::Replaced)
                .iter()
                .all(|name| !claims[*name].is_drifted()),
            "{}",
            case.name
        );
        assert!(
            names(Fate::MaybeReplaced).is_superset(&marked(true)),
            "{}",
            case.name
        );
        if names(Fate::MaybeReplaced) != marked(true) {
            possible_in_vain.push(case.name.clone());
        }

        case.apply
            .iter()
            .for_each(|object| server.put(object.clone()));
        for (name, hash) in &case.hashes {
            let spec = &server.get(&format!("NodePool/{name}")).unwrap()["spec"];
            assert_eq!(
                pool_hash(PoolSpec(spec)).as_ref(),
                Some(hash),
                "{}",
                case.name
            );
        }
    }
    // Only the cloud knows that a tag and an id name the same group.
    assert_eq!(possible_in_vain, ["the same security group, by tag"]);
}

/// Class `general`, and pool `web` with one node, `web-0`.
fn cluster() -> Server {
    let mut server = Server::synced(&desired("", &[class("general"), pool("web")]));
    server.launch("web", 1);
    server
}

fn forecast(server: &Server, object: Value) -> Forecast {
    let id = id_of(&object);
    let plan = server.plan(&desired("", &[object]), &[]);
    plan.changes
        .into_iter()
        .find(|change| change.id == id)
        .unwrap()
        .forecast
        .unwrap()
}

fn fates(server: &Server, object: Value) -> Vec<Fate> {
    forecast(server, object).claims.into_values().collect()
}

fn labelled() -> Value {
    with(pool("web"), "/spec/template/metadata/labels/new", "label")
}

fn tagged() -> Value {
    with(class("general"), "/spec/tags/new", "tag")
}

#[test]
fn only_claims_that_are_launched_not_deleting_and_of_that_pool_are_judged() {
    assert_eq!(fates(&cluster(), labelled()), [Fate::Replaced]);
    assert_eq!(fates(&cluster(), tagged()), [Fate::Replaced]);
    for (pointer, value) in [
        (
            "/status/conditions",
            json!([{"type": "Launched", "status": "Unknown"}]),
        ),
        ("/metadata/deletionTimestamp", json!("2030-01-01T00:00:00Z")),
        (
            "/metadata/labels/karpenter.sh~1nodepool",
            json!("a-deleted-pool"),
        ),
    ] {
        let mut server = cluster();
        server.edit("NodeClaim/web-0", pointer, value);
        assert_eq!(
            [fates(&server, labelled()), fates(&server, tagged())],
            [[]; 2],
            "{pointer}"
        );
    }
}

#[test]
fn a_claim_with_no_hash_or_another_version_drifts_only_by_its_labels() {
    let arm = json!([{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}]);
    for (mark, value) in [
        ("hash", Value::Null),
        ("hash-version", Value::Null),
        ("hash-version", json!("v2")),
    ] {
        let mut server = cluster();
        server.edit(
            "NodeClaim/web-0",
            &format!("/metadata/annotations/karpenter.sh~1nodepool-{mark}"),
            value,
        );
        assert_eq!(fates(&server, labelled()), []);
        let narrowed = with(pool("web"), "/spec/template/spec/requirements", arm.clone());
        assert_eq!(fates(&server, narrowed), [Fate::Replaced]);
    }
}

#[test]
fn a_template_whose_hash_we_cannot_compute_only_may_replace_nodes() {
    let taints = json!([{"key": "a", "effect": "NoExecute", "timeAdded": "2030-01-01T00:00:00Z"}]);
    let dated = with(pool("web"), "/spec/template/spec/taints", taints);
    assert_eq!(fates(&cluster(), dated), [Fate::MaybeReplaced]);
}

#[test]
fn a_pools_revert_spares_no_claim_that_its_class_has_drifted() {
    for (reason, fate) in [
        ("NodePoolDrifted", Fate::Spared),
        ("AMIDrift", Fate::AlreadyDrifted),
    ] {
        let mut server = cluster();
        server.edit("NodePool/web", "/spec/template/metadata/labels/by", "hand");
        server.set_condition("NodeClaim/web-0", "Drifted", reason);
        assert_eq!(fates(&server, pool("web")), [fate]);
    }
}

#[test]
fn a_class_change_counts_pools_that_are_not_ours_and_each_node_once() {
    let mut server = cluster();
    server.put(pool("theirs"));
    server.launch("theirs", 2);
    let both = [forecast(&server, tagged()), forecast(&server, labelled())];
    assert_eq!(
        (both[0].disrupted(), Forecast::combine(&both).disrupted()),
        (3, 3)
    );
}

#[test]
fn a_narrower_reservation_concerns_only_reserved_nodes() {
    let terms = "/spec/capacityReservationSelectorTerms";
    for (capacity, expected) in [("reserved", &[Fate::MaybeReplaced][..]), ("spot", &[])] {
        let mut server = cluster();
        server.edit("EC2NodeClass/general", terms, json!([{"id": "cr-1"}]));
        server.edit(
            "NodeClaim/web-0",
            "/metadata/labels/karpenter.sh~1capacity-type",
            capacity,
        );
        assert_eq!(fates(&server, class("general")), expected);
    }
}

#[test]
fn unread_claims_make_a_forecast_unknown_unless_the_change_is_harmless() {
    let server = cluster();
    let mut observed = server.observed();
    observed.claims = Err(Unknown::new(UnknownKind::Forbidden, "no"));
    let live = &server.get("NodePool/web").unwrap()["spec"];
    let of = |pointer| {
        Forecast::of_spec(
            &observed,
            &id_of(&pool("web")),
            &with(live.clone(), pointer, "1"),
            None,
        )
    };
    assert!(of("/template/metadata/labels/a").is_err());
    assert_eq!(of("/limits/cpu"), Ok(Forecast::default()));
}
