use super::*;

fn named(name: &str) -> String {
    POOL.replace("name: a", &format!("name: {name}"))
}

fn with_policies(policies: &str, files: &[(&str, &str)]) -> Result<Rendered, Diagnostic> {
    render_all(
        &format!("policies: {policies}\nclusters: [name: dev]"),
        files,
    )
    .remove(0)
}

#[test]
fn a_folder_gives_its_manifests_and_none_of_the_fleets_own_files() {
    let json =
        r#"{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "c"}}"#;
    let fleet = "policies: [path: .]\nclusterFiles: [dev.yaml]\noverrides: [{clusters: no-such, patches: [path: patch.yaml]}]";
    let files = [
        ("a.yaml", POOL),
        ("x/y/b.YML", &named("b")),
        ("c.json", json),
        ("README.md", "{"),
        ("dev.yaml", "name: dev"),
        ("patch.yaml", POOL),
    ];
    let rendered = render_all(fleet, &files).remove(0).unwrap();
    assert_eq!(names(&rendered), ["a", "b", "c"]);
    assert!(rendered.skipped.is_empty());
}

#[test]
fn a_fault_fails_only_the_clusters_that_it_touches() {
    let fleet = "
clusters: [name: good, name: broken, name: absent, {name: also-good, labels: {patched: x}}]
policies: [path: '${{ cluster.name.replace(\"also-\", \"\") }}']
overrides: [{clusters: patched, patches: [path: gone.yaml]}]";
    let mut results = render_all(fleet, &[("good/a.yaml", POOL), ("broken/a.yaml", "a: [")]);
    assert_eq!(names(&results.remove(0).unwrap()), ["a"]);
    assert_fails(results.remove(0), "broken/a.yaml:1:");
    assert_fails(
        results.remove(0),
        "fleet.yaml:6:18: `absent` does not exist",
    );
    assert_fails(
        results.remove(0),
        "fleet.yaml:7:43: `gone.yaml` does not exist",
    );
}

#[test]
fn paths_that_cannot_be_read_as_plain_manifests_are_refused() {
    let files = [
        ("k/base/kustomization.yaml", ""),
        ("k/a.yaml", POOL),
        ("h/inner/Chart.yaml", ""),
    ];
    assert_fails(
        with_policies("[path: k]", &files),
        "a kustomization (`k/base/kustomization.yaml`) cannot be read as plain manifests",
    );
    assert_fails(with_policies("[path: h]", &files), "a Helm chart");
    assert_fails(
        with_policies("[path: ../x]", &files),
        "outside the repository",
    );
    assert_fails(with_policies("[path: '']", &files), "the path is empty");
}

#[test]
fn a_policy_with_no_manifests_gets_a_note() {
    let rendered = with_policies("[path: x]", &[("x/README.md", ""), ("x/a.yaml", "# a")]).unwrap();
    assert_eq!(
        rendered.notes[0].to_string(),
        "fleet.yaml:4:18: `x` holds no manifests"
    );
}

#[test]
fn for_each_renders_once_for_each_item() {
    let (item, entry) = (
        named("${{ item }}"),
        named("${{ item.key }}-${{ item.value }}"),
    );
    let files = [
        ("item.yaml", &*item),
        ("entry.yaml", &*entry),
        ("a.yaml", POOL),
    ];
    let each =
        |path, items| with_policies(&format!("[{{path: {path}, forEach: {items}}}]"), &files);
    assert_eq!(
        names(&each("item.yaml", "[b, '${{ cluster.name }}']").unwrap()),
        ["b", "dev"]
    );
    assert_eq!(
        names(&each("entry.yaml", "{b: 1, c: null, a: 2}").unwrap()),
        ["a-2", "b-1"]
    );
    assert_eq!(names(&each("'${{ item }}.yaml'", "[a]").unwrap()), ["a"]);
    assert!(each("item.yaml", "[]").unwrap().objects.is_empty());
    assert_fails(
        each("item.yaml", "[b, C]"),
        "`C` is not a valid name; for item 2 at fleet.yaml:4",
    );
    assert_fails(
        each("a.yaml", "[b, c]"),
        "each `item` must give another name",
    );
    assert_fails(
        each("item.yaml", "'${{ lists.range(1001) }}'"),
        "limit of 1000",
    );
    for items in ["values.teams", "'${{ null }}'", "null"] {
        assert_fails(
            each("item.yaml", items),
            "expected a list or a map for `forEach`",
        );
    }
    let after = "[{path: item.yaml, forEach: [b]}, path: item.yaml]";
    assert_fails(
        with_policies(after, &files),
        "`item` exists only in a policy that has `forEach`",
    );
}

#[test]
fn two_sources_for_one_object_are_both_named() {
    let files = [
        ("a.yaml", POOL),
        ("b.yaml", &POOL.replace("/v1", "/v1beta1")),
    ];
    assert_fails(
        with_policies("[path: .]", &files),
        "b.yaml:4:9: NodePool/a is defined twice; first defined at a.yaml:4:9",
    );
    assert_fails(
        with_policies("[path: a.yaml, path: a.yaml]", &files),
        "included at fleet.yaml:4:18; included again at fleet.yaml:4:32",
    );
}

#[test]
fn values_merge_deeply_from_fleet_through_overrides_to_cluster() {
    let fleet = "
values: {m: {a: 1, b: 1, c: 1, d: 1, gone: 1, list: [1, 2]}}
overrides:
  - values: {m: {b: 2, c: 2, d: 2, list: [3]}}
  - {clusters: env, values: {m: {c: 3, d: 3, gone: null}}}
clusters: [{name: x, labels: {env: a}, values: {m: {d: 4}}}, name: z]
policies: [path: p.yaml]";
    let results = render_all(
        fleet,
        &[("p.yaml", &format!("{POOL}spec: ${{{{ values.m }}}}"))],
    );
    let spec = |index: usize| pool(results[index].as_ref().unwrap(), "a").spec();
    assert_eq!(spec(0), yaml("{a: 1, b: 2, c: 3, d: 4, list: [3]}"));
    assert_eq!(
        spec(1),
        yaml("{a: 1, b: 2, c: 2, d: 2, gone: 1, list: [3]}")
    );
}

#[test]
fn clusters_share_an_object_or_else_the_parts_that_come_out_the_same() {
    let fleet = "values: {cpu: 1}\nclusters: [name: a, name: b, {name: c, values: {cpu: 2}}]\npolicies: [path: p.yaml]";
    let policy = format!("{POOL}spec:\n  fixed: [1]\n  cpu: ${{{{ values.cpu }}}}");
    let results = render_all(fleet, &[("p.yaml", &policy)]);
    let [a, b, c] = [0, 1, 2].map(|index| pool(results[index].as_ref().unwrap(), "a"));
    assert!(Arc::ptr_eq(a, b));
    assert_eq!((&a.spec()["cpu"], &c.spec()["cpu"]), (&1.into(), &2.into()));
    let [a, c] = [a, c].map(|it| it.spec_view().unwrap().get("fixed").unwrap().to_node());
    assert!(a.is_shared_with(&c));
}

#[test]
fn a_cluster_cannot_be_made_to_render_without_end() {
    let policy = format!(
        "{}spec: {{userData: {}}}",
        named("a${{ item }}"),
        "x".repeat(100_000)
    );
    let policies = "[{path: p.yaml, forEach: '${{ lists.range(1000) }}'}]";
    assert_fails(
        with_policies(policies, &[("p.yaml", &policy)]),
        "rendering this cluster takes more work than the limit",
    );
}

#[test]
fn a_renderer_and_its_results_can_be_shared_between_threads() {
    use rayon::prelude::*;
    let clusters: String = (0..200).map(|n| format!("- name: c{n}\n")).collect();
    let fleet = format!(
        "apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: x\npolicies: [path: p.yaml]\nclusters:\n{clusters}"
    );
    let snapshot = Snapshot::of([
        ("fleet.yaml", fleet),
        ("p.yaml", named("${{ cluster.name.lowerAscii() }}")),
    ]);
    let fleet = Fleet::load(&snapshot).unwrap();
    let renderer = Renderer::new(&snapshot, &fleet);
    fleet.clusters.par_iter().for_each(|cluster| {
        assert_eq!(names(&renderer.render(cluster).unwrap()), [&cluster.name]);
    });
}
