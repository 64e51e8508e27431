use serde_json::json;

use super::*;
use crate::model::karpenter::GroupKind;
use crate::model::snapshot::Snapshot;
use crate::repo::yaml::Diagnostic;

const HEADER: &str = "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\n";

/// `body` starts on line 4.
fn load(body: &str, files: &[(&str, &str)]) -> Result<Fleet, Diagnostic> {
    let fleet = format!("{HEADER}{body}");
    Fleet::load(&Snapshot::of(
        files.iter().copied().chain([(FLEET_FILE, &*fleet)]),
    ))
}

#[track_caller]
fn assert_refused(body: &str, expected: &str) {
    let error = load(body, &[]).unwrap_err().to_string();
    assert!(
        error.starts_with("fleet.yaml:") && error.contains(expected),
        "{error}"
    );
}

#[test]
fn a_cluster_takes_its_name_as_context_and_the_fleets_mode() {
    let body =
        "mode: observe\nclusters: [{name: a}, {name: b, context: c, mode: manage}]\npolicies:";
    let fleet = load(body, &[]).unwrap();
    let clusters: Vec<_> = fleet
        .clusters
        .iter()
        .map(|c| (&*c.context, c.mode))
        .collect();
    assert_eq!(clusters, [("a", Mode::Observe), ("c", Mode::Manage)]);
    assert_eq!(fleet.drift.heal, Heal::Never);
    assert_eq!(
        load("clusters: [{name: a}]", &[]).unwrap().clusters[0].mode,
        Mode::Manage
    );
}

#[test]
fn an_unknown_key_at_any_depth_gets_a_suggestion() {
    assert_refused(
        "polices: []",
        "4:1: unknown key `polices` (did you mean `policies`?)",
    );
    assert_refused(
        "clusters:\n- name: a\n  label: {}",
        "6:3: unknown key `label` (did you mean `labels`?)",
    );
    assert_refused(
        "policies: [{path: a, foreach: []}]",
        "did you mean `forEach`?",
    );
    assert_refused(
        "overrides: [{patches: [{path: a, target: {knd: b}}]}]",
        "did you mean `kind`?",
    );
    assert_refused("drift: {ignore: [{paths: a}]}", "did you mean `path`?");
    assert_refused(
        "retire: [{name: a, cluster: b}]",
        "did you mean `clusters`?",
    );
    assert_refused(
        "mode: observ",
        "4:7: unknown value `observ` (did you mean `observe`?)",
    );
}

#[test]
fn values_of_the_wrong_shape_are_refused_where_they_stand() {
    assert_refused(
        "clusters:\n- name: a\n  labels: {k8s: 1.30}",
        r#"6:17: expected a string, found the number 1.3 (quote it: "1.30")"#,
    );
    assert_refused(
        "clusters: [{name: a, labels: {gpu: yes}}]",
        r#"quote it: "yes""#,
    );
    assert_refused(
        "clusters: [{name: a, labels: {team: a b}}]",
        "not a valid label value",
    );
    assert_refused("clusters: [{name: ''}]", "one line of plain text");
    assert_refused("clusters:\n- context: a", "5:3: `name` is missing");
    assert_refused("values: [a]", "expected a map, found a list");
    assert_refused("drift: {heal: on}", "expected one of never, safe, always");
    assert_refused(
        "policies:\n- path: a\n  clusters: env in prod",
        "6:13: `env in prod` is not a label selector",
    );
    assert_refused(
        "policies:\n- path: a\n  clusters:",
        "expected a string, found nothing",
    );
    assert_refused(
        "overrides: [{patches: [{path: a, patch: {}}]}]",
        "exactly one of",
    );
    assert_refused(
        "overrides: [{patches: [{path: ../a}]}]",
        "outside the repository",
    );
    assert_refused(
        "overrides: [{patches: [{path: a, target: {kind: Nodepool}}]}]",
        "did you mean `NodePool`?",
    );
    assert_refused(
        "overrides: [{patches: [{path: a, target: {name: ^a.+$}}]}]",
        "cannot match a name",
    );
    assert_refused("retire: [{name: 'old-*'}]", "exact name");
    assert_refused("---\nname: b", "single document");
}

#[test]
fn a_file_that_is_not_a_fleet_is_refused() {
    for (text, expected) in [
        ("defaultNamespace: a", "`apiVersion` is missing"),
        (
            "apiVersion: fleetwright.dev/v2",
            "must be `fleetwright.dev/v1`",
        ),
        (
            "apiVersion: fleetwright.dev/v1\nkind: Flet",
            "must be `Fleet`",
        ),
        (
            "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: my fleet",
            "not a valid label value",
        ),
        ("# nothing", "is empty"),
    ] {
        let error = Fleet::load(&Snapshot::of([(FLEET_FILE, text)])).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }
}

#[test]
fn a_values_file_is_a_path_or_a_map_that_holds_one() {
    for (entry, expected) in [
        ("{path: v, optinal: true}", "did you mean `optional`?"),
        ("{optional: true}", "`path` is missing"),
        ("[v]", "a path, or a map with `path`"),
    ] {
        let policies = format!("policies: [{{path: a, valueFiles: [{entry}]}}]");
        assert_refused(&policies, expected);
    }
}

#[test]
fn a_rollout_that_could_not_work_as_written_is_refused() {
    let window = |window| format!("{{name: a, windows: [{{{window}}}]}}");
    for (waves, expected) in [
        ("{name: a}, {name: a}".into(), "names two waves"),
        (
            "{name: rest, clusters: env=dev}".into(),
            "takes all other clusters",
        ),
        ("{name: a, maxParallel: 0}".into(), "above zero"),
        ("{name: a, maxParallel: 120%}".into(), "1% to 100%"),
        ("{name: a, windows: []}".into(), "give a window"),
        ("{name: a, soak: 10}".into(), "a time like"),
        ("{name: a, approval: true}".into(), "required"),
        (window("schedule: '0 9 * *', duration: 1h"), "needs five"),
        (
            window("schedule: '0 9 30 2 *', duration: 1h"),
            "never comes",
        ),
        (window("schedule: '@daily', duration: 0s"), "at least 1m"),
        (
            window("schedule: '@daily', duration: 1h, timeZone: Berlin"),
            "no time zone",
        ),
    ] {
        assert_refused(&format!("rollout: {{waves: [{waves}]}}"), expected);
    }
    assert_refused("rollout: {maxNodesReplacing: 0}", "nonzero");
}

#[test]
fn cluster_files_hold_one_cluster_or_a_list() {
    let files = [
        ("c/a.yaml", "name: a"),
        ("c/b.yaml", "- name: b\n- name: c"),
        ("c/deep/d.yaml", "name: d"),
        ("c/x.txt", "x"),
    ];
    let names = |globs: &str| {
        let fleet = load(&format!("clusterFiles: [{globs}]"), &files).unwrap();
        fleet
            .clusters
            .into_iter()
            .map(|cluster| cluster.name)
            .collect::<String>()
    };
    assert_eq!(names("c/*.yaml"), "abc");
    assert_eq!(names("./c/b.yaml, '**/*.yaml'"), "bcad");
    let cut_short = load("clusterFiles: [a.yaml]", &[("a.yaml", "")]).unwrap_err();
    assert_eq!(cut_short.message, "the cluster file `a.yaml` is empty");
    assert_refused("clusterFiles: [c/*.yml]", "4:16: `c/*.yml` matches no file");
    assert_refused("clusterFiles: [../*.yaml]", "outside the repository");
}

#[test]
fn clusters_that_clash_are_both_named() {
    let error = load(
        "clusters: [{name: a}]\nclusterFiles: [a.yaml]",
        &[("a.yaml", "name: a")],
    )
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        "a.yaml:1:7: two clusters are named `a`; the first at fleet.yaml:4:19"
    );
    assert_refused(
        "clusters:\n- name: a\n- name: b\n  context: a",
        "7:12: clusters `a` and `b` both use the context `a`; first used at fleet.yaml:5:9",
    );
}

#[test]
fn ignoring_and_retiring_apply_only_to_what_they_select() {
    let body = r#"
clusters: [{name: a, labels: {env: dev}}, {name: b}]
retire: [{name: old, clusters: env=dev}]
drift:
  ignore:
    - {kind: NodePool, name: "batch-*", clusters: env=dev, path: spec.template.spec.taints}
    - path: metadata.labels["a.io/b"]
"#;
    let fleet = load(body, &[]).unwrap();
    let (dev, other) = (&fleet.clusters[0], &fleet.clusters[1]);
    let ignored = |cluster, id| json!(fleet.ignored_paths(cluster, &id));
    let (label, pool) = (r#"metadata.labels["a.io/b"]"#, GroupKind::pool());
    assert_eq!(
        ignored(dev, pool.named("batch-1")),
        json!([label, "spec.template.spec.taints"])
    );
    assert_eq!(ignored(other, pool.named("batch-1")), json!([label]));
    assert_eq!(ignored(dev, pool.named("my-batch-1")), json!([label]));
    assert_eq!(
        ignored(dev, GroupKind::new("x.io", "XNodeClass").named("batch-1")),
        json!([label])
    );
    assert!(
        fleet.retires(dev, "old") && !fleet.retires(other, "old") && !fleet.retires(dev, "older")
    );
}

#[test]
fn a_path_that_cannot_be_ignored_is_refused() {
    for (path, expected) in [
        ("spec", "only a field under"),
        ("status.nodes", "only a field under"),
        ("metadata.name", "only a field under"),
        ("metadata.labels", "only a field under"),
        ("spec.a[0]", "the whole of `spec.a`"),
        ("spec.template.spec.taints[gpu]", "inside a list"),
        (
            "spec.disruption.budgets.nodes",
            "the whole of `spec.disruption.budgets`",
        ),
        ("spec.subnetSelectorTerms.tags", "inside a list"),
        (
            "spec.limits.nvidia.com/gpu",
            r#"write `spec.limits["nvidia.com/gpu"]`"#,
        ),
        (r#"metadata.labels["fleetwright.dev/fleet"]"#, "own marks"),
        ("spec..a", "not a field path"),
    ] {
        assert_refused(&format!("drift:\n  ignore:\n  - path: {path}"), expected);
    }
}

/// Every list that is reached through maps alone.
fn lists(schema: &serde_json::Value, path: &str) -> Vec<String> {
    if schema["type"] == "array" {
        return vec![path.into()];
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties
        .flat_map(|(name, schema)| lists(schema, &format!("{path}.{name}")))
        .collect()
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn no_path_through_a_list_of_the_upstream_crds_can_be_ignored() {
    let mut paths = Vec::new();
    for file in [
        "aws-v1.14.1/karpenter.sh_nodepools.yaml",
        "aws-v1.14.1/karpenter.sh_nodeoverlays.yaml",
        "aws-v1.14.1/karpenter.k8s.aws_ec2nodeclasses.yaml",
        "azure-v1.14.2/karpenter.azure.com_aksnodeclasses.yaml",
    ] {
        let bytes = std::fs::read(fleetwright_lab::reference().join("crds").join(file)).unwrap();
        let crd = crate::repo::yaml::load(file, &bytes).unwrap()[0].to_json();
        for version in crd["spec"]["versions"].as_array().unwrap() {
            paths.extend(lists(
                &version["schema"]["openAPIV3Schema"]["properties"]["spec"],
                "spec",
            ));
        }
    }
    assert!(paths.len() > 10);
    paths.retain(|path| load(&format!("drift: {{ignore: [path: {path}.x]}}"), &[]).is_ok());
    assert_eq!(paths, [""; 0]);
}

#[test]
fn the_published_schema_is_generated_from_the_model() {
    let settings = schemars::generate::SchemaSettings::draft07();
    let schema = settings
        .into_generator()
        .into_root_schema_for::<file::FleetFile>();
    let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    crate::tests::generated::assert_up_to_date("schemas/fleet.schema.json", &generated);
}

#[test]
fn checks_and_guardrails_that_could_do_nothing_are_refused() {
    assert_refused(
        "checks: {floating-images: error}",
        "did you mean `floating-image`?",
    );
    assert_refused("checks: {floating-image: warn}", "4:26");
    assert_refused(
        "checks: {schema: [{severity: info, nmae: a}]}",
        "did you mean `name`?",
    );
    assert_refused("guardrails: [{name: a}]", "needs `requires` or `rule`");
    assert_refused("guardrails: [{name: a, rule: 'has(object'}]", "4:30");
    assert_refused("guardrails: [{name: a, rule: '${{ true }}'}]", "leave out");
    assert_refused(
        "guardrails: [{name: a, requires: [{key: k, operator: In}]}]",
        "at least one value",
    );
    assert_refused("catalog: absent.tsv", "does not exist");
}

#[test]
fn a_health_threshold_that_makes_no_sense_is_refused() {
    assert_refused("health: {grace: soon}", "a time like 90s");
    assert_refused("health: {churnWindow: 0s}", "above zero");
    assert_refused("health: {churnClaims: 1}", "from 2 to 1000");
    assert_refused("health: {nearLimitPercent: 0}", "from 1 to 100");
    assert_refused(
        "health: {churnBraker: true}",
        "did you mean `churnBreaker`?",
    );
}
