//! Input that would take too much memory is refused.

use super::*;

const ONE_FOLDER: &str = "clusters: [name: dev]\npolicies: [path: p]";
const OVER_BUDGET: &str = "more memory than the limit of 128 MiB";

/// A document with this many values in a list.
fn dense(header: &str, values: usize) -> String {
    format!("{header}spec:\n  x: [{}]\n", "1,".repeat(values))
}

/// Renders with only 1 MiB of the budget left, which keeps the input small.
fn render_tightly(fleet: &str, files: &[(String, String)]) -> Result<Rendered, Diagnostic> {
    let fleet = format!("apiVersion: fleetwright.dev/v1\nkind: Fleet\nname: acme\n{fleet}");
    let files = files.iter().map(|(name, text)| (&**name, &**text));
    let snapshot = Snapshot::of(files.chain([("fleet.yaml", &*fleet)]));
    let fleet = Fleet::load(&snapshot).unwrap();
    let _rest = fleet.document.location().budget().reserve(127 << 20);
    Renderer::new(&snapshot, &fleet).render(&fleet.clusters[0])
}

fn ten_files(header: &str) -> Result<Rendered, Diagnostic> {
    let text = |n| dense(&header.replace(": a", &format!(": a{n}")), 1500);
    let files = Vec::from_iter((0..10).map(|n| (format!("p/{n}.yaml"), text(n))));
    render_tightly(ONE_FOLDER, &files)
}

#[test]
fn files_count_together_but_other_kinds_are_not_kept() {
    assert_fails(ten_files(POOL), OVER_BUDGET);
    let others = ten_files("apiVersion: v1\nkind: ConfigMap\n").unwrap();
    assert_eq!(others.skipped["ConfigMap"], 10);
}

#[test]
fn one_file_has_a_limit_on_its_values() {
    assert_fails(
        render_one("", &dense(POOL, 500_000)),
        "more keys and values than the limit",
    );
}

#[test]
fn what_expressions_make_counts_too() {
    let render = |items| {
        let fleet = format!(
            "values: {{x: [{}]}}\nclusters: [name: dev]\npolicies: [{{path: p, forEach: {:?}}}]",
            "1,".repeat(1000),
            Vec::from_iter(0..items),
        );
        let pool = POOL.replace(": a", ": a${{ item }}") + "spec:\n  x: ${{ values.x }}";
        render_tightly(&fleet, &[("p/a.yaml".into(), pool)])
    };
    assert_eq!(render(3).unwrap().objects.len(), 3);
    assert_fails(render(10), OVER_BUDGET);
}

#[test]
fn what_differs_between_clusters_counts_too() {
    let all_render = |clusters| {
        let names = String::from_iter((0..clusters).map(|it| format!("name: c{it},")));
        let fleet = format!(
            "{{apiVersion: fleetwright.dev/v1, kind: Fleet, name: acme, clusters: [{names}], policies: [path: p]}}"
        );
        let pool = format!(
            "{POOL}spec:\n  x: [{}]",
            "'${{ cluster.name }}',".repeat(300)
        );
        let snapshot = Snapshot::of([("fleet.yaml", fleet), ("p/a.yaml", pool)]);
        let fleet = Fleet::load(&snapshot).unwrap();
        let _rest = fleet.document.location().budget().reserve(127 << 20);
        let renderer = Renderer::new(&snapshot, &fleet);
        let renders = fleet.clusters.iter().map(|it| renderer.render(it));
        renders.collect::<Result<Vec<_>, _>>().map(|all| all.len())
    };
    assert_eq!(all_render(10).unwrap(), 10);
    assert_fails(all_render(100), OVER_BUDGET);
}

#[test]
fn memory_counts_only_while_it_is_in_use_and_a_large_fleet_gets_more() {
    let budget = crate::repo::yaml::Budget::default();
    let nearly_all = budget.reserve(127 << 20).unwrap();
    let load =
        |values| crate::repo::yaml::Reader::new(&budget).load("a", dense("", values).as_bytes());
    assert!((0..5).all(|_| load(5_000).is_ok()));
    assert_fails(load(10_000), OVER_BUDGET);
    drop(nearly_all);
    assert!(budget.reserve(128 << 20).is_ok());
    budget.set_clusters(1000);
    assert!(budget.reserve(500 << 20).is_ok());
}

#[test]
fn a_clusters_objects_have_a_limit_on_their_values() {
    let render = |items| {
        let items = Vec::from_iter(0..items);
        let fleet = format!("clusters: [name: dev]\npolicies: [{{path: p, forEach: {items:?}}}]");
        let pool = dense(&POOL.replace(": a", ": a${{ item }}"), 1000);
        render_all(&fleet, &[("p/a.yaml", &pool)]).remove(0)
    };
    assert_eq!(render(148).unwrap().objects.len(), 148);
    assert_fails(render(149), "than the limit of 150000");
}
