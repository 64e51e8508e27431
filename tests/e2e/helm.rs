//! Fleets whose policy is a Helm chart.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use fleetwright_lab::{self as lab, Kind, Kubeconfig};
use tempfile::TempDir;

use crate::support::*;

/// Makes the project's policy folder a chart with the same objects.
fn into_chart(project: &Project) -> String {
    let chart = "{apiVersion: v2, name: pools, version: 1.0.0}";
    project.repo.write("policies/Chart.yaml", chart);
    for object in [class("general"), pool("web")] {
        let name = object["metadata"]["name"].as_str().unwrap();
        let template = format!("policies/templates/{name}.yaml");
        project
            .remove(name)
            .repo
            .write(template, format!("{object:#}\n"));
    }
    project.push()
}

fn example() -> PathBuf {
    lab::checkout().join("fleet-examples/helm")
}

#[test]
fn the_example_is_valid_and_a_second_sync_writes_nothing() -> Result {
    let (cluster, home, helm) = (lab::cluster()?, TempDir::new()?, lab::tool("helm")?);
    let kubeconfig = home.path().join("kubeconfig");
    Kubeconfig::new(&[("prod-1", &cluster)]).write(&kubeconfig)?;
    let run = |args: &[&str]| {
        let mut command = fleetwright(home.path());
        command.env("PATH", helm.parent().unwrap());
        command.env("KUBECONFIG", &kubeconfig);
        Run::of(command.args(args).arg("--fleet").arg(example()))
    };
    run(&["validate"]).exits(0).says("0 errors, 0 warnings");
    let render = run(&["render", "-o", "json"]).exits(0);
    for (name, cpu) in [("dev-1", 200), ("prod-1", 2000), ("prod-2", 4000)] {
        let objects = render.cluster(name)["objects"].clone();
        let mut objects = objects.as_array().unwrap().iter();
        let general = objects.find(|it| it["metadata"]["name"] == "general");
        assert_eq!(general.unwrap()["spec"]["limits"]["cpu"], cpu);
    }

    run(&["sync", "--cluster", "prod-1"]).exits(0);
    assert_eq!(cluster.list(Kind::NODE_POOL)?.len(), 2);
    let mark = cluster.mark()?;
    run(&["sync", "--cluster", "prod-1"]).exits(0);
    assert_eq!(writes(&cluster, mark), NO_WRITES);
    Ok(())
}

#[test]
fn a_missing_helm_is_no_fault_of_the_repository() -> Result {
    let home = TempDir::new()?;
    for name in ["render", "validate"] {
        let mut command = fleetwright(home.path());
        command.env("PATH", home.path()).args([name, "--fleet"]);
        let run = Run::of(command.arg(example()));
        run.exits(2).says("`helm` is not on the PATH");
    }
    Ok(())
}

#[test]
fn a_symlink_cannot_bring_an_outside_file_into_a_chart() -> Result {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    let link = project.repo.workdir().join("policies/outside");
    symlink(project.kubeconfig(), link)?;
    into_chart(&project);
    let render = project.read(&["render"]).exits(2);
    render.says("which is outside the repository");
    Ok(())
}

#[test]
fn the_hub_renders_the_same_commit_again_once_helm_is_there() -> Result {
    let (cluster, helm) = (lab::cluster()?, lab::tool("helm")?);
    let project = Project::new(&[("dev", &cluster)]);
    let commit = into_chart(&project);
    let place = project.home.path().join("helm");
    let mut command = project.command(&["hub", "--poll", "1h"]);
    let hub = Hub::start(command.env("FLEETWRIGHT_HELM", &place));
    hub.await_cluster("drift", "dev", |drift| {
        drift.to_string().contains("which is not a program")
    });
    assert_eq!(cluster.list(Kind::NODE_POOL)?.len(), 0);

    symlink(helm, place)?;
    hub.await_in_sync("dev", &commit);
    assert_eq!(cluster.list(Kind::NODE_POOL)?.len(), 1);
    Ok(())
}

#[test]
fn a_github_annotation_names_the_template_and_its_line() -> Result {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    let template = "{{- /* A comment. */ -}}\napiVersion: karpenter.sh/v1\nkind: NodePool\n\
                    metadata:\n  name: {{ upper \"bad\" }}\n";
    project.repo.write("policies/templates/bad.yaml", template);
    into_chart(&project);
    let mut command = project.command(&["validate", "-o", "github"]);
    let run = Run::of(command.env("FLEETWRIGHT_HELM", lab::tool("helm")?));
    run.exits(1)
        .says("::error file=policies/templates/bad.yaml,line=5,title=render::");
    Ok(())
}
