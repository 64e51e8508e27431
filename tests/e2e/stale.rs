//! A job that runs late must not undo a newer commit, nor a checkout deliver edits unnoticed.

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

#[test]
fn uncommitted_edits_are_named_and_on_a_terminal_need_a_yes() -> Result {
    let [dev] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev)]);
    set_limit(&project, 10, NOON);
    let edit = |cpu: u32| {
        let limit = json!({"spec": {"limits": {"cpu": cpu}}});
        project.put(&with(pool("web"), limit));
    };
    // `script` runs a command on a terminal, and types what it reads.
    let on_terminal = |flags: &str, answer: &str| -> Result<Run> {
        let typed = project.home.path().join("typed");
        std::fs::write(&typed, answer)?;
        let sync = project.bare_command();
        let line = format!("'{}' sync {flags}", sync.get_program().display());
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).env_clear();
        script.envs(sync.get_envs().filter_map(|(name, it)| Some((name, it?))));
        script.current_dir(project.repo.workdir());
        Ok(Run::of(script.stdin(std::fs::File::open(typed)?)))
    };
    on_terminal("", "n\n")?.exits(0);

    let mark = dev.mark()?;
    edit(1);
    let declined = on_terminal("", "n\n")?.exits(2);
    declined.says("policies/web.yaml").says("[y/N]");
    assert_eq!(writes(&dev, mark), NO_WRITES);
    on_terminal("", "y\n")?.exits(0);
    assert_eq!(limit(&dev)?, 1);
    edit(2);
    on_terminal("--yes", "n\n")?.exits(0);
    assert_eq!(limit(&dev)?, 2);

    edit(3);
    let script = Run::of(sync(&project, &[]).current_dir(project.repo.workdir())).exits(0);
    let warning = "uncommitted edits to policies/web.yaml";
    assert!(script.stderr.contains(warning), "{script}");
    assert_eq!(limit(&dev)?, 3);
    Ok(())
}
