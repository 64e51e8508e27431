//! A job that runs late must not undo a newer commit.

use std::process::Command;

use fleetwright_lab::git::HttpServer;
use fleetwright_lab::{self as lab, Cluster, Kind};
use serde_json::{Value, json};

use crate::support::*;

/// Later than the commit that a project starts with.
const NOON: i64 = 4_000_000_000;

fn set_limit(project: &Project, cpu: u32, time: i64) -> String {
    project.put(&with(
        pool("web"),
        json!({"spec": {"limits": {"cpu": cpu}}}),
    ));
    project.repo.commit_at("Change the limit", time)
}

fn limit(cluster: &Cluster) -> Result<Value> {
    Ok(cluster.get(Kind::NODE_POOL, "web")?["spec"]["limits"]["cpu"].take())
}

fn sync(project: &Project, args: &[&str]) -> Command {
    let mut command = project.bare_command();
    command.arg("sync").args(args);
    command
}

#[test]
fn a_late_job_writes_nothing_and_says_how_to_consent() -> Result {
    let [dev] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev)]);
    let (repo, server) = (&project.repo, HttpServer::http(&project.repo, None)?);
    let old = set_limit(&project, 10, NOON);
    repo.git(&["push", "origin", "HEAD:refs/tags/old"]);
    let clone = project.home.path().join("clone");
    repo.git(&["clone", &repo.url(), clone.to_str().unwrap()]);
    project.put(&pool("added"));
    let new = set_limit(&project, 20, NOON + 1);
    project.run(&["sync"]).exits(0);

    let mark = dev.mark()?;
    let reason = format!(
        "changed by {}, which is newer than {}",
        &new[..7],
        &old[..7]
    );
    for args in [
        &["--repo", &repo.url(), "--rev", &old][..],
        &["--fleet", "clone"],
        &["--repo", &server.url(), "--rev", "old"],
    ] {
        let run = Run::of(sync(&project, args).args(["--allow", "retire"]));
        run.exits(1).says(&reason).says("--allow stale");
    }
    let plan = project.run(&["plan", "--rev", &old]).exits(1);
    assert_eq!(plan.change("added")["hold"], "stale");
    assert_eq!(writes(&dev, mark), NO_WRITES);

    let consent = ["sync", "--rev", &old, "--allow", "stale,retire"];
    project.run(&consent).exits(0);
    assert_eq!(limit(&dev)?, 10);
    Ok(())
}

#[test]
fn a_revert_and_an_amended_commit_go_through() -> Result {
    let [dev] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev)]);
    let server = HttpServer::http(&project.repo, None)?;
    let delivers = |cpu: u32, time| -> Result {
        set_limit(&project, cpu, time);
        Run::of(&mut sync(&project, &["--repo", &server.url()])).exits(0);
        assert_eq!(limit(&dev)?, cpu);
        Ok(())
    };
    delivers(10, NOON)?;
    // Within one second, so only history can tell which came first.
    delivers(20, NOON)?;
    delivers(10, NOON)?;
    project.repo.git(&["reset", "--hard", "HEAD~1"]);
    delivers(30, NOON + 1)
}
