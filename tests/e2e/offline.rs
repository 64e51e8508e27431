//! `init` and `render`, which need no cluster.

use std::fs;

use fleetwright_lab::{self as lab, Kind, Kubeconfig};
use tempfile::TempDir;

use crate::support::*;

#[test]
fn init_writes_an_observing_fleet_that_renders_and_never_overwrites() -> Result {
    let home = TempDir::new()?;
    let run = |args: &[&str]| Run::of(fleetwright(home.path()).args(args));
    run(&["init"]).exits(0).says("wrote fleet.yaml");
    let fleet = home.path().join("fleet.yaml");
    assert!(fs::read_to_string(&fleet)?.contains("\nmode: observe"));
    run(&["render"]).exits(0).says("kind: NodePool");

    fs::write(&fleet, "mine")?;
    run(&["init"]).exits(2).says("already exists");
    assert_eq!(fs::read_to_string(&fleet)?, "mine");
    Ok(())
}

#[test]
fn render_takes_a_branch_a_tag_or_a_commit_and_adds_no_marks_or_defaults() {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    let first = project.remove("general").push();
    project.repo.git(&[
        "push",
        "origin",
        "HEAD:refs/tags/v1",
        "HEAD:refs/heads/stable",
    ]);
    project.put(&pool("later")).push();
    for rev in ["stable", "v1", &first] {
        let render = project.run(&["render", "--rev", rev]).exits(0);
        assert_eq!(
            render.cluster("dev")["objects"],
            serde_json::json!([pool("web")])
        );
    }
    project.read(&["render"]).exits(0).says("name: later");
}

#[test]
fn other_kinds_are_skipped_and_counted_in_a_note() {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    let other =
        serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}});
    project.put(&other).push();
    let render = project.read(&["render"]).exits(0);
    assert!(
        render.stderr.contains("1 ConfigMap") && !render.stdout.contains("ConfigMap"),
        "{render}"
    );
}

#[test]
fn a_real_server_accepts_every_object_of_the_examples() -> Result {
    let cluster = lab::cluster()?;
    let home = TempDir::new()?;
    Run::of(fleetwright(home.path()).arg("init")).exits(0);
    let examples = lab::checkout().join("fleet-examples");
    for fleet in [
        home.path().into(),
        examples.join("small"),
        examples.join("realistic"),
        examples.join("kustomize"),
    ] {
        let render = Run::of(
            fleetwright(home.path())
                .args(["render", "-o", "json", "--fleet"])
                .arg(&fleet),
        );
        let validation = Run::of(
            fleetwright(home.path())
                .args(["validate", "--fleet"])
                .arg(&fleet),
        );
        validation.exits(0).says("0 errors, 0 warnings");
        let render = render.exits(0).json();
        let clusters = render["clusters"].as_array().unwrap().iter();
        let objects: Vec<_> = clusters
            .flat_map(|cluster| cluster["objects"].as_array().unwrap())
            .collect();
        assert!(
            objects
                .iter()
                .any(|object| Kind::of(object).is_ok_and(|kind| kind == Kind::NODE_POOL))
        );
        for object in objects {
            let reply = cluster.dry_run(object)?;
            assert!(reply.is_success(), "{}: {}", fleet.display(), reply.body);
        }
    }
    Ok(())
}

#[test]
fn bash_completes_a_command() {
    let home = tempfile::tempdir().unwrap();
    let script = Run::of(fleetwright(home.path()).args(["completions", "bash"]))
        .exits(0)
        .stdout;
    let ask = "COMP_WORDS=(fleetwright doc) COMP_CWORD=1; _fleetwright fleetwright doc fleetwright; echo $COMPREPLY";
    std::fs::write(home.path().join("script"), script + ask).unwrap();
    let answer = Run::of(std::process::Command::new("bash").arg(home.path().join("script")));
    assert_eq!(answer.exits(0).stdout, "doctor\n");
}
