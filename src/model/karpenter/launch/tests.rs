use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::*;
use crate::model::karpenter::label;

fn spec(requirements: &[Requirement], labels: Value) -> Value {
    json!({"template": {"metadata": {"labels": labels}, "spec": {
        "nodeClassRef": {"group": "karpenter.k8s.aws"},
        "requirements": requirements,
    }}})
}

fn proof(entries: &[&str], required: &str, catalog: Option<&Catalog>) -> Result<(), String> {
    let entries: Vec<_> = entries.iter().map(|&text| text.into()).collect();
    proves(
        PoolSpec(&spec(&entries, json!({}))),
        &required.into(),
        catalog,
    )
}

#[test]
fn a_closed_set_lets_exclusions_prove_a_list() {
    let on_demand = "karpenter.sh/capacity-type In [on-demand]";
    let excluding = |values| format!("karpenter.sh/capacity-type NotIn [{values}]");
    assert_eq!(
        proof(&[&excluding("spot, reserved")], on_demand, None),
        Ok(())
    );
    assert_eq!(
        proof(&[&excluding("spot")], on_demand, None).unwrap_err(),
        "the pool can launch nodes with karpenter.sh/capacity-type=reserved"
    );
}

#[test]
fn a_pool_that_never_mentions_the_key_fails_whatever_the_operator() {
    for operator in ["In [a]", "NotIn [a]", "Exists", "DoesNotExist", "Gt 1"] {
        let error = proof(&["other Exists"], &format!("team {operator}"), None).unwrap_err();
        assert!(
            error.starts_with("the pool never mentions team, so"),
            "{error}"
        );
    }
    let implied = ["node.kubernetes.io/instance-type In [m5.large]"];
    assert!(proof(&implied, "kubernetes.io/arch In [amd64]", None).is_err());
}

#[test]
fn named_types_and_the_catalogue_narrow_a_key_that_is_mentioned() {
    let table = "node.kubernetes.io/instance-type,karpenter.k8s.aws/instance-cpu\n\
                 m5.large,2\nm5.24xlarge,96\nc5.large,2";
    let catalog = Catalog::parse(table.as_bytes()).unwrap();
    let small = |choice: &str, catalog| {
        let entries = ["karpenter.k8s.aws/instance-cpu Gt 1", choice];
        proof(&entries, "karpenter.k8s.aws/instance-cpu Lt 64", catalog)
    };
    let large = "karpenter.k8s.aws/instance-size In [large]";
    assert_eq!(small(large, Some(&catalog)), Ok(()));
    assert!(small(large, None).is_err());
    assert_eq!(
        small("karpenter.k8s.aws/instance-family In [m5]", Some(&catalog)).unwrap_err(),
        "the pool can launch nodes with karpenter.k8s.aws/instance-cpu=96, such as m5.24xlarge"
    );
    for unlisted in [
        "node.kubernetes.io/instance-type In [c5.large, c9g.48xlarge]",
        "karpenter.k8s.aws/instance-family In [c9g]",
    ] {
        assert!(small(unlisted, Some(&catalog)).is_err(), "{unlisted}");
    }
}

fn requirement(
    key: &'static str,
    values: &'static [&'static str],
) -> impl Strategy<Value = Requirement> {
    let lists = (
        select(&["In", "NotIn"][..]),
        subsequence(values, 1..=values.len()),
    );
    let bounds = (select(&["Gt", "Lt", "Gte", "Lte"][..]), 0..6);
    prop_oneof![
        3 => lists.prop_map(|(operator, values)| format!("{operator} {}", values.join(" "))),
        1 => select(&["Exists", "DoesNotExist"][..]).prop_map(String::from),
        2 => bounds.prop_map(|(operator, bound)| format!("{operator} {bound}")),
    ]
    .prop_map(move |rest| format!("{key} {rest}").as_str().into())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_proof_on_a_custom_key_agrees_with_trying_every_value(
        entries in prop::collection::vec(requirement("k", &["0", "2", "3", "03", "a", "other"]), 1..4),
        template in prop::option::weighted(0.1, select(&["2", "a"][..])),
        required in requirement("k", &["0", "1", "2", "3", "a", "other"]),
    ) {
        let numbers = (0..12).flat_map(|n| [format!("{n}"), format!("0{n}"), format!("000{n}")]);
        let values = numbers.chain(["a", "b", "other"].map(String::from));
        let nodes = values.map(|value| StringMap::from([("k".into(), value)])).chain([StringMap::new()]);
        let merged: Requirements = entries.iter().cloned().collect();
        let mut launched = nodes.filter(|labels| match template {
            Some(value) => label::value(labels, "k") == Some(value),
            None => merged.broken_by(labels).is_none(),
        });
        let holds = launched.all(|labels| required.allows(label::value(&labels, "k")));
        let spec = spec(&entries, json!({"k": template}));
        prop_assert_eq!(proves(PoolSpec(&spec), &required, None).is_ok(), holds);
    }

    #[test]
    fn a_proof_on_a_closed_key_agrees_with_trying_every_value(
        entries in prop::collection::vec(requirement(label::CAPACITY_TYPE, &["spot", "on-demand", "reserved", "x"]), 1..4),
        required in requirement(label::CAPACITY_TYPE, &["spot", "on-demand", "reserved", "x"]),
    ) {
        let holds = ["spot", "on-demand", "reserved"].map(Some).into_iter().all(|value| {
            required.allows(value) || entries.iter().any(|entry| !entry.allows(value))
        });
        let spec = spec(&entries, json!({}));
        prop_assert_eq!(proves(PoolSpec(&spec), &required, None).is_ok(), holds);
    }
}
