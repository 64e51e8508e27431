//! `schemas pull`, and the built-in schemas that serve without it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use fleetwright_lab::{self as lab, CrdSet, Kind, Kubeconfig, User};
use serde_json::{Value, json};

use crate::support::*;

const FOLDER: &str = ".fleetwright/schemas";

fn in_checkout(project: &Project, args: &[&str]) -> Run {
    let mut command = project.bare_command();
    Run::of(
        command
            .args(args)
            .arg("--fleet")
            .arg(project.repo.workdir()),
    )
}

fn pull(project: &Project, args: &[&str]) -> Run {
    in_checkout(
        project,
        &[&["schemas", "pull", "-o", "json"], args].concat(),
    )
}

fn folder(project: &Project) -> PathBuf {
    project.repo.workdir().join(FOLDER)
}

fn files(project: &Project) -> BTreeMap<String, String> {
    let entries = folder(project)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap());
    let read = |entry: fs::DirEntry| {
        (
            entry.file_name().into_string().unwrap(),
            fs::read_to_string(entry.path()).unwrap(),
        )
    };
    entries.map(read).collect()
}

fn pool_schemas(project: &Project) -> usize {
    files(project)
        .keys()
        .filter(|name| name.starts_with("nodepool-"))
        .count()
}

fn states(run: &Run) -> Value {
    let report = run.json();
    let clusters = report["clusters"].as_array().unwrap().iter();
    clusters
        .map(|one| (one["name"].as_str().unwrap(), one["state"].clone()))
        .collect()
}

#[test]
fn a_pull_keeps_one_copy_of_each_schema_and_follows_the_fleet() -> Result {
    let [dev, prod] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("prod", &prod)]);
    project.repo.write(format!("{FOLDER}/notes.yaml"), "ours");
    let first = pull(&project, &[]).exits(0);
    assert_eq!(states(&first), json!({"dev": "added", "prod": "added"}));
    assert_eq!(
        first.cluster("dev")["schemas"],
        first.cluster("prod")["schemas"]
    );
    let saved = files(&project);
    for unwanted in ["description:", "resourceVersion", "storedVersions"] {
        assert!(
            saved.values().all(|text| !text.contains(unwanted)),
            "{unwanted}"
        );
    }
    in_checkout(&project, &["schemas", "pull"])
        .exits(0)
        .says("2 clusters: 2 unchanged.");
    assert_eq!(files(&project), saved);

    let weight =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/weight/maximum";
    let tighten = json!([{"op": "replace", "path": weight, "value": 50}]);
    prod.json_patch(Kind::CRD, "nodepools.karpenter.sh", &tighten)?;
    let only_dev = pull(&project, &["--cluster", "dev"]).exits(0);
    assert_eq!(states(&only_dev), json!({"dev": "unchanged"}));
    assert_eq!(files(&project), saved);
    assert_eq!(states(&pull(&project, &[]))["prod"], "updated");
    assert_eq!(pool_schemas(&project), 2);

    let mixed = files(&project);
    let locked_out = prod.context().token(&prod.token(User::Restricted));
    (Kubeconfig::new(&[("dev", &dev)]).with("prod", locked_out)).write(project.kubeconfig())?;
    let partial = pull(&project, &[]).exits(2).says("forbidden");
    assert_eq!(
        states(&partial),
        json!({"dev": "unchanged", "prod": "failed"})
    );
    assert_eq!(files(&project), mixed);

    project.configure("clusters: [{name: dev}]");
    assert_eq!(states(&pull(&project, &[]).exits(0))["prod"], "removed");
    assert_eq!(pool_schemas(&project), 1);
    let left = files(&project);
    assert!(!left["clusters.yaml"].contains("prod"));
    assert_eq!(left["notes.yaml"], "ours");
    Ok(())
}

#[test]
fn saved_schemas_are_not_manifests_and_outlast_a_silent_cluster() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let fleet = fs::read_to_string(project.repo.workdir().join("fleet.yaml"))?;
    project
        .repo
        .write("fleet.yaml", fleet.replace("path: policies", "path: ."));
    let before = in_checkout(&project, &["render"]).exits(0).to_string();
    pull(&project, &[]).exits(0);
    assert_eq!(
        in_checkout(&project, &["render"]).exits(0).to_string(),
        before
    );

    let (saved, silent) = (files(&project), lab::BlackHole::start()?);
    let contexts = Kubeconfig::default().with("dev", dev.context().server(silent.url()));
    contexts.write(project.kubeconfig())?;
    pull(&project, &["--timeout", "200ms"]).exits(2);
    assert_eq!(files(&project), saved);
    Ok(())
}

#[test]
fn a_pull_fixes_copies_but_writes_nowhere_else_and_stops_at_a_damaged_record() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    project
        .read(&["schemas", "pull"])
        .exits(2)
        .says("not --repo");

    let elsewhere = tempfile::tempdir()?;
    for link in [".fleetwright", FOLDER] {
        project.repo.symlink(link, elsewhere.path());
        pull(&project, &[]).exits(2).says("is a symlink");
        fs::remove_file(project.repo.workdir().join(link))?;
    }
    assert_eq!(elsewhere.path().read_dir()?.count(), 0);

    pull(&project, &[]).exits(0);
    let saved = files(&project);
    let name = saved
        .keys()
        .find(|name| name.starts_with("nodepool-"))
        .unwrap();
    let outside = elsewhere.path().join("file");
    fs::write(&outside, "theirs")?;
    fs::remove_file(folder(&project).join(name))?;
    project.repo.symlink(format!("{FOLDER}/{name}"), &outside);
    pull(&project, &[]).exits(0);
    assert_eq!(files(&project), saved);
    assert_eq!(fs::read_to_string(outside)?, "theirs");

    project
        .repo
        .write(format!("{FOLDER}/clusters.yaml"), "clusters:\n  dev: 7\n");
    let damaged = files(&project);
    pull(&project, &[]).exits(2).says("clusters.yaml:2:");
    assert_eq!(files(&project), damaged);
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn clusters_on_different_releases_each_get_their_own_schemas() -> Result {
    let [old, new] = lab::clusters()?;
    old.set_crds(CrdSet::Upstream("aws-v1.1.10"))?;
    new.set_crds(CrdSet::Upstream("aws-v1.14.1"))?;
    let project = Project::new(&[("old", &old), ("new", &new)]);
    let run = pull(&project, &[]).exits(0);
    let saved = files(&project);
    let text_of = |cluster: &str| -> String {
        let names = run.cluster(cluster)["schemas"].take();
        let names = names.as_array().unwrap().iter();
        names
            .map(|name| saved[name.as_str().unwrap()].as_str())
            .collect()
    };
    for newer in ["replicas:", "kind: NodeOverlay"] {
        assert!(
            text_of("new").contains(newer) && !text_of("old").contains(newer),
            "{newer}"
        );
    }
    assert!(text_of("old").contains("self == oldSelf"));
    assert_eq!(
        saved.len(),
        6,
        "two pools, two classes, an overlay and the record"
    );
    Ok(())
}

/// The codes of the errors that `validate` finds in a fleet with this object.
fn errors_with(object: &Value) -> Vec<Value> {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    let report = in_checkout(project.put(object), &["validate", "-o", "json"])
        .exits(1)
        .json();
    let findings = report["findings"].as_array().unwrap().iter();
    let errors = findings.filter(|finding| finding["severity"] == "error");
    errors.map(|finding| finding["code"].clone()).collect()
}

#[test]
fn with_no_saved_schemas_each_mistake_is_one_error() {
    let copied = json!([{"key": "team", "operator": "In", "values": ["web\u{200b}"]}]);
    let class_with = |spec: Value| with(class("general"), json!({"spec": spec}));
    for (object, code) in [
        (class_with(json!({"role": null})), "schema"),
        (
            class_with(json!({"userData": "#".repeat(1_900_000)})),
            "user-data",
        ),
        (
            with(
                pool("web"),
                json!({"spec": {"template": {"spec": {"requirements": copied}}}}),
            ),
            "invisible-character",
        ),
        (
            json!({"apiVersion": "eks.amazonaws.com/v1", "kind": "NodeClass", "metadata": {"name": "a", "labels": {"a b": "c"}}}),
            "schema",
        ),
    ] {
        assert_eq!(errors_with(&object), [code]);
    }
}

#[test]
fn an_auto_mode_pool_has_auto_modes_default_and_limit() {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    let expiring = |after: Value| {
        let class = json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"});
        let spec = json!({"nodeClassRef": class, "expireAfter": after});
        project.put(&with(
            pool("web"),
            json!({"spec": {"template": {"spec": spec}}}),
        ))
    };
    expiring(Value::Null).push();
    let plan = |after: &str| in_checkout(expiring(after.into()), &["plan", "--base", "HEAD"]);
    plan("336h").exits(0).says("No change");
    plan("720h").says("336h → 720h").says("21 days");
}
