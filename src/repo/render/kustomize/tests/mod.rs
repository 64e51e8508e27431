//! Holds the build to the real `kustomize`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::repo::render::Rendered;
use crate::repo::render::tests::{POOL, assert_fails, pool, render_all, render_one};
use crate::repo::yaml::Diagnostic;

type Files = BTreeMap<String, String>;

/// One tree of `trees.txt`, which explains its own format.
#[derive(Default)]
struct Tree {
    name: String,
    files: Files,
    notes: Vec<String>,
    error: Option<String>,
    only_we_refuse: bool,
}

fn trees() -> Vec<Tree> {
    let mut trees: Vec<Tree> = Vec::new();
    let mut file = String::new();
    for line in include_str!("trees.txt").lines() {
        if let Some(name) = line.strip_prefix("=== ") {
            let files = trees.first().map(|shared| shared.files.clone());
            let (name, files) = (name.into(), files.unwrap_or_default());
            trees.push(Tree {
                name,
                files,
                ..Tree::default()
            });
            file = "o/kustomization.yaml".into();
            continue;
        }
        let Some(tree) = trees.last_mut() else {
            continue;
        };
        match line.split_once(' ') {
            Some(("--", name)) => file = name.into(),
            Some(("?", note)) => tree.notes.push(note.into()),
            Some((mark @ ("!" | "!!"), error)) => {
                (tree.error, tree.only_we_refuse) = (Some(error.into()), mark == "!!");
            }
            _ if line.is_empty() => {}
            _ => *tree.files.entry(file.clone()).or_default() += &format!("{line}\n"),
        }
    }
    trees.split_off(1)
}

fn ours(files: &Files, path: &str) -> Result<Rendered, Diagnostic> {
    let files = Vec::from_iter(files.iter().map(|(name, text)| (&**name, &**text)));
    let fleet = format!("clusters: [name: dev]\npolicies: [path: {path}]");
    render_all(&fleet, &files).remove(0)
}

/// What kustomize prints, read as a plain manifest. Files may lie outside the folder, as in Flux.
fn theirs(files: &Files, path: &str) -> Result<Rendered, String> {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = root.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let output = Command::new(fleetwright_lab::tool("kustomize").unwrap())
        .args(["build", "--load-restrictor", "LoadRestrictionsNone"])
        .arg(root.path().join(path))
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(render_one("", str::from_utf8(&output.stdout).unwrap()).unwrap())
}

fn content(rendered: &Rendered) -> Value {
    let objects = Vec::from_iter(rendered.objects.values().map(|it| it.to_json()));
    json!([objects, rendered.skipped])
}

fn compare(files: &Files, path: &str) -> Result<Rendered, String> {
    let theirs = content(&theirs(files, path)?);
    let rendered = ours(files, path).map_err(|error| format!("only we fail: {error}"))?;
    let difference = json_patch::diff(&content(&rendered), &theirs);
    match difference.is_empty() && !rendered.objects.is_empty() {
        true => Ok(rendered),
        false => Err(format!("kustomize differs by {difference}")),
    }
}

fn check(tree: &Tree) -> Result<(), String> {
    let Some(expected) = &tree.error else {
        let notes = compare(&tree.files, "o")?.notes;
        let notes = Vec::from_iter(notes.iter().map(ToString::to_string));
        let is_given = |wanted: &String| notes.iter().any(|note| note.contains(wanted));
        let as_expected = notes.len() == tree.notes.len() && tree.notes.iter().all(is_given);
        return as_expected.then_some(()).ok_or(format!("notes: {notes:?}"));
    };
    if !tree.only_we_refuse && theirs(&tree.files, "o").is_ok() {
        return Err("kustomize accepts it".into());
    }
    match ours(&tree.files, "o") {
        Err(error) if error.to_string().contains(expected) => Ok(()),
        Err(error) => Err(format!("another error: {error}")),
        Ok(_) => Err("we accept it".into()),
    }
}

#[test]
fn every_tree_builds_as_in_real_kustomize() {
    let trees = trees();
    assert!(trees.iter().filter(|tree| tree.error.is_none()).count() >= 40);
    let failure = |tree: &Tree| Some(format!("{}: {}", tree.name, check(tree).err()?));
    let failures: Vec<_> = trees.par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn files_below(root: &Path) -> Files {
    let read = |file: &std::path::PathBuf| {
        let name = file.strip_prefix(root).unwrap().to_str().unwrap();
        (name.into(), std::fs::read_to_string(file).unwrap())
    };
    let files = crate::repo::render::tests::examples::files_below(root);
    files.iter().map(read).collect()
}

/// Returns how many there are.
fn compare_each_kustomization(files: &Files) -> usize {
    let roots = files
        .iter()
        .filter(|(_, text)| !text.contains("kind: Component"));
    let roots = roots.filter_map(|(name, _)| name.strip_suffix("/kustomization.yaml"));
    let compared = roots.map(|root| assert_eq!(compare(files, root).unwrap().notes, [], "{root}"));
    compared.count()
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn public_trees_build_as_in_real_kustomize() {
    let mut files = files_below(&fleetwright_lab::reference().join("kustomize"));
    let overlay = "tharlesson-platform__argocd/platform/karpenter/overlays/shared";
    let settings = "CLUSTER_NAME=prod-1\nNODE_ROLE=nodes\n";
    files.insert(format!("{overlay}/karpenter-settings.env"), settings.into());
    assert_eq!(compare_each_kustomization(&files), 4);
}

#[test]
fn the_example_fleet_builds_as_in_real_kustomize() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("fleet-examples/kustomize");
    assert_eq!(compare_each_kustomization(&files_below(&root)), 4);
}

#[test]
fn overlays_share_what_they_leave_alone_and_take_expressions_and_overrides() {
    let fleet = "clusters: [name: a, name: b]\npolicies: [path: '${{ cluster.name }}']\n\
        overrides: [patches: [patch: {kind: NodePool, metadata: {name: own}, spec: {weight: 5}}]]";
    let own = POOL.replace("name: a", "name: own") + "spec: {note: '${{ cluster.name }}'}";
    let files = [
        ("a/kustomization.yaml", "resources: [../base]"),
        ("b/Kustomization", "resources: [../base]"),
        ("base/kustomization.yml", "resources: [a.yaml, own.yaml]"),
        ("base/a.yaml", POOL),
        ("base/own.yaml", &own),
    ];
    let renders = Vec::from_iter(render_all(fleet, &files).into_iter().map(Result::unwrap));
    assert!(Arc::ptr_eq(pool(&renders[0], "a"), pool(&renders[1], "a")));
    assert_eq!(
        pool(&renders[1], "own").spec(),
        json!({"note": "b", "weight": 5})
    );
}

#[test]
fn a_policy_can_name_the_kustomization_file() {
    let files = [
        ("k/kustomization.yaml", "resources: [p.yaml]"),
        ("k/p.yaml", POOL),
    ];
    let files = Files::from(files.map(|(name, text)| (name.into(), text.into())));
    assert_eq!(
        ours(&files, "k/kustomization.yaml").unwrap().objects.len(),
        1
    );
}

#[test]
fn components_that_double_at_each_level_meet_a_limit() {
    let level = |level: usize| {
        let next = format!("../c{}", level + 1);
        let text = format!("kind: Component\ncomponents: [{next}, {next}]");
        (format!("c{level}/kustomization.yaml"), text)
    };
    let mut files: Files = (0..25).map(level).collect();
    files.insert(
        "c25/kustomization.yaml".into(),
        "kind: Component\nresources: []".into(),
    );
    assert_fails(
        ours(&files, "c0"),
        "more bases and components than the limit",
    );
}

#[test]
fn a_block_at_the_end_of_a_file_or_a_patch_ends_as_in_real_kustomize() {
    let class =
        "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: a}\nspec:\n";
    let mut trees = Vec::new();
    for block in ["|\n    a", "|\n    a\n", ">\n    a ", "|+\n    a\n\n  "] {
        let merge = format!("{class}  userData: {block}");
        let operation = format!("- op: add\n  path: /spec/userData\n  value: {block}");
        let target = json!({"name": "a"});
        for (field, entry) in [
            ("resources", json!("merge.yaml")),
            ("patches", json!({"path": "merge.yaml"})),
            ("patches", json!({"patch": merge})),
            ("patches", json!({"path": "json.yaml", "target": target})),
            ("patches", json!({"patch": operation, "target": target})),
            ("patchesStrategicMerge", json!(merge)),
            (
                "patchesJson6902",
                json!({"patch": operation, "target": target}),
            ),
        ] {
            let mut kustomization = json!({"resources": ["class.yaml"]});
            kustomization[field] = json!([entry]);
            trees.push(Files::from([
                ("o/kustomization.yaml".into(), kustomization.to_string()),
                ("o/class.yaml".into(), format!("{class}  role: x")),
                ("o/merge.yaml".into(), merge.clone()),
                ("o/json.yaml".into(), operation.clone()),
            ]));
        }
    }
    trees.par_iter().for_each(|files| {
        compare(files, "o").unwrap_or_else(|error| panic!("{error}: {files:?}"));
    });
    let unterminated = |files| {
        let rendered = ours(files, "o").unwrap();
        rendered
            .objects
            .values()
            .flat_map(|it| it.unterminated_blocks())
            .count()
    };
    let found = Vec::from_iter(trees[..14].iter().map(unterminated));
    assert_eq!(found, [1, 1, 1, 1, 1, 1, 1, 0, 0, 1, 0, 1, 0, 0]);
}

#[test]
fn a_policy_can_skip_the_charts_and_remote_resources_that_it_names() {
    let base = "resources: [p.yaml, 'https://files.invalid/v1/crds.yaml']\n\
                helmCharts: [{name: karpenter, repo: 'oci://charts.invalid'}]";
    let overlay = "resources: [../base]\n\
        configMapGenerator: [{name: settings, behavior: merge, literals: [a=b]}]\n\
        replacements: [{source: {kind: Service}, targets: [select: {kind: Deployment}]}]\n\
        patches:\n\
        - patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: karpenter}}'\n\
        - {target: {kind: Deployment}, patch: '[{op: remove, path: /spec}]'}\n\
        - {target: {kind: NodePool}, patch: '[{op: add, path: /spec, value: {weight: 1}}]'}";
    let render = |skipped: &str, overlay: &str| {
        let fleet =
            format!("clusters: [name: dev]\npolicies: [{{path: o, skipExternal: [{skipped}]}}]");
        let files = [
            ("base/kustomization.yaml", base),
            ("base/p.yaml", POOL),
            ("o/kustomization.yaml", overlay),
        ];
        render_all(&fleet, &files).remove(0)
    };
    let both = "karpenter, 'https://files.invalid/*/crds.yaml'";
    let rendered = render(both, overlay).unwrap();
    assert_eq!(pool(&rendered, "a").spec(), json!({"weight": 1}));
    assert_eq!(rendered.notes, []);

    let help = r#"add `skipExternal: ["https://files.invalid/v1/crds.yaml"]`"#;
    assert_fails(render("karpenter", overlay), help);
    assert_fails(
        render("'https://*', karp", overlay),
        r#"add `skipExternal: ["karpenter"]`"#,
    );
    let of_a_pool = overlay.replace(
        "apps/v1, kind: Deployment",
        "karpenter.sh/v1, kind: NodePool",
    );
    assert_fails(render(both, &of_a_pool), "there is no NodePool/karpenter");
    let into_a_pool = overlay.replace("select: {kind: Deployment}", "select: {kind: NodePool}");
    assert_fails(render(both, &into_a_pool), "this source matches no object");
    let component = "resources: [../base]\ncomponents: ['https://files.invalid/c']";
    assert_fails(render("'*'", component), "nothing is fetched");
}
