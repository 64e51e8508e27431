//! Input that would take too much memory is refused.

use super::*;

const ONE_FOLDER: &str = "clusters: [name: dev]\npolicies: [path: p]";
const OVER_BUDGET: &str = "more memory than the limit of 128 MiB";

/// A document with this many values in a list.
fn dense(header: &str, values: usize) -> String {
    format!("{header}spec:\n  x: [{}]\n", "1,".repeat(values))
}

/// Renders ten files that take 15 MiB each once they are parsed.
fn ten_files(header: &str) -> Result<Rendered, Diagnostic> {
    let file = |n| {
        (
            format!("p/{n}.yaml"),
            dense(&header.replace(": a", &format!(": a{n}")), 125_000),
        )
    };
    let files = Vec::from_iter((0..10).map(file));
    let files = Vec::from_iter(files.iter().map(|(name, text)| (&**name, &**text)));
    render_all(ONE_FOLDER, &files).remove(0)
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
    let fleet = format!(
        "values: {{x: [{}]}}\nclusters: [name: dev]\npolicies: [{{path: p, forEach: {:?}}}]",
        "1,".repeat(20_000),
        Vec::from_iter(0..60),
    );
    let pool = POOL.replace(": a", ": a${{ item }}") + "spec:\n  x: ${{ values.x }}";
    assert_fails(
        render_all(&fleet, &[("p/a.yaml", &pool)]).remove(0),
        OVER_BUDGET,
    );
}

#[test]
fn memory_counts_only_while_it_is_in_use_and_a_large_fleet_gets_more() {
    let budget = crate::yaml::Budget::default();
    let nearly_all = budget.reserve(127 << 20).unwrap();
    let load = |values| crate::yaml::Reader::new(&budget).load("a", dense("", values).as_bytes());
    assert!((0..5).all(|_| load(5_000).is_ok()));
    assert_fails(load(10_000), OVER_BUDGET);
    drop(nearly_all);
    assert!(budget.reserve(128 << 20).is_ok());
    budget.set_clusters(1000);
    assert!(budget.reserve(500 << 20).is_ok());
}
