use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::model::karpenter::GroupKind;
use crate::model::snapshot::Snapshot;
use crate::repo::fleet::Fleet;
use crate::repo::render::tests::POOL;

/// Explains `NodePool/a` in `dev`. `fleet` is `fleet.yaml` from its fifth line on.
fn explained(fleet: &str, files: &[(&str, &str)], field: &str) -> Vec<Value> {
    let fleet = format!(
        "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\n\
         clusters: [{{name: dev, values: {{cpu: 30}}}}]\n{fleet}"
    );
    let snapshot = Snapshot::of(files.iter().copied().chain([("fleet.yaml", &*fleet)]));
    let fleet = Arc::new(Fleet::load(&snapshot).unwrap());
    let desired = Desired::render(
        &snapshot,
        &fleet,
        &[&fleet.clusters[0]],
        crate::io::helm::run,
    )
    .remove(0);
    let id = GroupKind::pool().named("a");
    let origins = explain(&desired.unwrap(), &id, &field.parse().unwrap()).unwrap();
    origins.iter().map(|origin| json!(origin)).collect()
}

fn lines(origins: &[Value]) -> Vec<String> {
    let line = |it: &Value| {
        let [path, how, file] = ["path", "how", "file"].map(|key| it[key].as_str().unwrap());
        format!("{path} = {} {how} {file}:{}", it["value"], it["line"])
    };
    origins.iter().map(line).collect()
}

#[test]
fn an_expression_names_each_value_that_it_reads_and_the_layers_below() {
    let pool = format!(
        "{POOL}spec:\n  x: ${{{{ cluster.name }}}}-${{{{ values['cpu'] + values.?more.orValue(1) }}}}"
    );
    let fleet = "values: {cpu: 10}\npolicies: [path: p.yaml]";
    let origins = explained(fleet, &[("p.yaml", &pool)], "spec");
    assert_eq!(lines(&origins), [r#"spec.x = "dev-31" manifest p.yaml:6"#]);
    let lower = json!([{"value": 10, "file": "fleet.yaml", "line": 5}]);
    let expected = json!([
        {"name": "cluster.name", "value": "dev", "file": "fleet.yaml", "line": 4, "over": []},
        {"name": "values.cpu", "value": 30, "file": "fleet.yaml", "line": 4, "over": lower},
        {"name": "values.more", "value": null, "over": []},
    ]);
    assert_eq!(origins[0]["inputs"], expected);
    assert_eq!(origins[0]["replaces"], json!([]));
}

#[test]
fn an_item_leads_to_its_list_and_a_null_to_the_field_that_it_removed() {
    let pool = format!("{POOL}spec:\n  x: ${{{{ item }}}}\n  z: ${{{{ values.?none }}}}");
    let fleet =
        "values: {teams: [[p, q]]}\npolicies: [{path: p.yaml, forEach: '${{ values.teams }}'}]";
    let origins = explained(fleet, &[("p.yaml", &pool)], "spec");
    let expected = [
        r#"spec.x = ["p","q"] manifest p.yaml:6"#,
        "spec.z = null manifest p.yaml:7",
    ];
    assert_eq!(lines(&origins), expected);
    assert_eq!(origins[0]["inputs"][1]["name"], "values.teams");
    assert_eq!(origins[1]["expressions"], json!(["${{ values.?none }}"]));
}

#[test]
fn an_override_tells_what_it_replaced_and_removed() {
    let pool = format!("{POOL}spec:\n  cpu: 1\n  weight: 2\n  kept: 3");
    let patch = "kind: NodePool\nspec:\n  cpu: ${{ values.cpu }}\n  weight: null";
    let fleet = "policies: [path: p.yaml]\noverrides:\n- patches: [path: o.yaml]";
    let origins = explained(fleet, &[("p.yaml", &pool), ("o.yaml", patch)], "spec");
    let expected = [
        "spec.cpu = 30 override o.yaml:3",
        "spec.kept = 3 manifest p.yaml:8",
        "spec.weight = null override fleet.yaml:7",
    ];
    assert_eq!(lines(&origins), expected);
    assert_eq!(
        origins[0]["entry"],
        json!({"file": "fleet.yaml", "line": 7})
    );
    assert_eq!(origins[0]["inputs"][0]["name"], "values.cpu");
    assert_eq!(
        origins[0]["replaces"],
        json!([{"value": 1, "file": "p.yaml", "line": 6}])
    );
}

#[test]
fn each_step_of_a_kustomization_is_told_apart() {
    let pool = format!(
        "{POOL}spec:\n  role: x\n  self: x\n  requirements:\n  - {{key: gone}}\n  \
         - {{key: zone, values: [p]}}"
    );
    let kustomization = "resources: [p.yaml]
commonLabels: {team: shop}
configMapGenerator: [{name: s, envs: [s.env]}]
patches:
- target: {kind: NodePool}
  patch: |
    - {op: remove, path: /spec/requirements/0}
    - {op: add, path: /spec/requirements/0/values/0, value: q}
replacements:
- {source: {name: s, fieldPath: data.ROLE}, targets: [{select: {name: a}, fieldPaths: [spec.role]}]}
- {source: {name: a}, targets: [{select: {name: a}, fieldPaths: [spec.self]}]}";
    let files = [
        ("k/kustomization.yaml", kustomization),
        ("k/p.yaml", &pool),
        ("k/s.env", "# Settings\nROLE=nodes"),
    ];
    let explained = |field| lines(&explained("policies: [path: k]", &files, field));
    let expected = [
        "spec.requirements[gone] = null patch k/kustomization.yaml:5",
        r#"spec.requirements[zone].values[0] = "q" patch k/kustomization.yaml:8"#,
        r#"spec.requirements[zone].values[1] = "p" manifest k/p.yaml:10"#,
        r#"spec.role = "nodes" replacement k/s.env:2"#,
        r#"spec.self = "a" replacement k/p.yaml:4"#,
    ];
    assert_eq!(explained("spec"), expected);
    assert_eq!(explained("spec.requirements[0]"), expected[1..3]);
    let label = r#"metadata.labels.team = "shop" metadata k/kustomization.yaml:2"#;
    assert_eq!(explained("metadata.labels"), [label]);
}
