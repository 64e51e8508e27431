use serde_json::{Value, json};

use super::*;

fn version(name: &str, kinds: &[&str]) -> Value {
    let resource = |kind: &&str| json!({"resource": kind.to_lowercase(), "scope": "Cluster", "responseKind": {"kind": kind}});
    json!({"version": name, "resources": kinds.iter().map(resource).collect::<Vec<_>>()})
}

fn served(groups: &[(&str, Value)]) -> Result<Vec<String>, ClusterError> {
    let groups = groups.iter().map(|(name, versions)| {
        Group::deserialize(json!({"metadata": {"name": name}, "versions": versions})).unwrap()
    });
    let kinds = choose(aggregated_offers(groups.collect()), None)?.kinds;
    Ok(kinds
        .iter()
        .map(|api| format!("{} {}", api.kind, api.version))
        .collect())
}

#[test]
fn each_kind_is_found_at_the_best_version_that_has_it() {
    let core = json!([
        version("v1", &["NodePool", "NodeClaim"]),
        version("v1beta1", &["NodePool"]),
        version("v1alpha1", &["NodeOverlay"]),
    ]);
    let unheard_of = json!([version("v2", &["MoonNodeClass", "Crater"])]);
    assert_eq!(
        served(&[("karpenter.sh", core), ("moon.example", unheard_of)]).unwrap(),
        ["MoonNodeClass v2", "NodeOverlay v1alpha1", "NodePool v1"]
    );
}

#[test]
fn another_projects_node_pool_is_not_karpenter() {
    let foreign = (
        "hypershift.openshift.io",
        json!([version("v1", &["NodePool"])]),
    );
    assert_eq!(served(&[foreign]), Err(ClusterError::KarpenterMissing));
}

#[test]
fn a_stale_group_matters_only_if_it_is_karpenters() {
    let stale = json!([{"version": "v1", "freshness": "Stale"}]);
    let core = ("karpenter.sh", json!([version("v1", &["NodePool"])]));
    assert_eq!(
        served(&[("metrics.k8s.io", stale.clone()), core]).unwrap(),
        ["NodePool v1"]
    );
    let error = served(&[("karpenter.sh", stale)]).unwrap_err();
    assert!(error.to_string().contains("karpenter.sh/v1"), "{error}");
}
