//! Holds the build to the real `kustomize`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::render::Rendered;
use crate::render::tests::{POOL, assert_fails, pool, render_all, render_one};
use crate::yaml::Diagnostic;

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
    let files = crate::render::tests::examples::files_below(root);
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
