//! Reaching Git over HTTPS and SSH, with what only a process's environment can set.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use fleetwright_lab::Kubeconfig;
use fleetwright_lab::git::{HttpServer, SshAgent, SshServer};

use crate::support::*;

fn project() -> Project {
    Project::with_contexts(&["dev"], &Kubeconfig::default())
}

fn render(project: &Project, url: &str) -> Command {
    let mut command = project.bare_command();
    command.args(["render", "-o", "json", "--repo", url]);
    command
}

#[track_caller]
fn assert_renders(command: &mut Command) {
    let objects = Run::of(command).exits(0).cluster("dev")["objects"].take();
    let objects = objects.as_array().unwrap();
    assert!(objects.iter().any(|o| o["metadata"]["name"] == "web"));
}

fn trust_at_home(project: &Project, lines: &str) -> Result {
    let folder = project.home.path().join(".ssh");
    fs::create_dir_all(&folder)?;
    Ok(fs::write(folder.join("known_hosts"), lines)?)
}

#[test]
fn https_takes_a_token_from_a_file_or_the_environment() -> Result {
    let project = project();
    let repo = &project.repo;
    fs::create_dir(repo.workdir().join("infra"))?;
    repo.git(&["switch", "-c", "moved"]);
    repo.git(&["mv", "fleet.yaml", "policies", "infra"]);
    project.push();
    let server = HttpServer::https(repo, Some("s3cret"))?;
    let command = || {
        let mut command = render(&project, &server.url());
        command.args(["--rev", "moved", "--path", "infra"]);
        command.env("SSL_CERT_FILE", server.ca_file());
        command
    };

    fs::write(project.home.path().join("token"), "s3cret\n")?;
    assert_renders(command().args(["--git-token-file", "token", "--git-username", "deploy"]));
    let login = server.take_requests().pop().and_then(|last| last.login);
    assert_eq!(login.as_deref(), Some("deploy:s3cret"));
    assert_renders(command().env("FLEETWRIGHT_GIT_TOKEN", "s3cret"));

    let refused = Run::of(command().env("FLEETWRIGHT_GIT_TOKEN", "wr0ng")).exits(2);
    let refused = refused.says("the server refused the token");
    assert!(!refused.to_string().contains("wr0ng"), "{refused}");
    Ok(())
}

#[test]
fn a_server_with_an_untrusted_certificate_gets_no_request() -> Result {
    let project = project();
    let server = HttpServer::https(&project.repo, Some("s3cret"))?;
    let url = server.url().replace("://", "://me:s3cret@");
    let run = Run::of(&mut render(&project, &url)).exits(2);
    let run = run.says("certificate is not trusted");
    assert!(!run.to_string().contains("s3cret"), "{run}");
    assert_eq!(server.take_requests(), []);
    Ok(())
}

#[test]
fn the_users_git_configuration_cannot_send_a_fetch_elsewhere() -> Result {
    let project = project();
    let server = HttpServer::http(&project.repo, None)?;
    let other = HttpServer::http(&project.repo, None)?;
    let rewrite = format!("[url \"{}\"]\ninsteadOf = {}\n", other.url(), server.url());
    fs::write(project.home.path().join(".gitconfig"), rewrite)?;
    assert_renders(&mut render(&project, &server.url()));
    assert_eq!(other.take_requests(), []);
    Ok(())
}

#[test]
fn ssh_takes_a_key_and_a_file_of_known_hosts() -> Result {
    let project = project();
    let server = SshServer::start(&project.repo)?;
    let mut command = render(&project, &server.scp_url());
    command.env("FLEETWRIGHT_SSH_PASSPHRASE", "open sesame");
    let key = server.allowed_key("ed25519", "open sesame")?;
    command.arg("--ssh-key").arg(key);
    Run::of(&mut command).exits(2).says("the host is unknown");
    assert_renders(command.arg("--ssh-known-hosts").arg(server.known_hosts()?));
    Ok(())
}

#[test]
fn the_users_known_hosts_needs_only_one_of_the_servers_keys() -> Result {
    let project = project();
    let server = SshServer::start(&project.repo)?;
    let mut command = render(&project, &server.url());
    let key = server.allowed_key("ed25519", "")?;
    command.arg("--ssh-key").arg(key);
    for line in fs::read_to_string(server.hashed_known_hosts()?)?.lines() {
        trust_at_home(&project, line)?;
        assert_renders(&mut command);

        let (_, key) = line.split_once(' ').unwrap();
        trust_at_home(&project, &format!("{line}\n@revoked * {key}\n"))?;
        Run::of(&mut command).exits(2).says("as revoked");
    }
    Ok(())
}

#[test]
fn ssh_tries_each_key_in_the_agent() -> Result {
    let project = project();
    let server = SshServer::start(&project.repo)?;
    trust_at_home(&project, &fs::read_to_string(server.known_hosts()?)?)?;
    let mut command = render(&project, &server.url());
    Run::of(&mut command).exits(2).says("no agent is running");

    let stranger = server.stranger_key("ed25519", "")?;
    let keys: [&Path; 2] = [&stranger, &server.allowed_key("ed25519", "")?];
    let agent = SshAgent::start(&keys)?;
    assert_renders(command.env("SSH_AUTH_SOCK", agent.socket()));

    let agent = SshAgent::start(&keys[..1])?;
    let refused = Run::of(command.env("SSH_AUTH_SOCK", agent.socket())).exits(2);
    refused.says("refused every key in the SSH agent");
    Ok(())
}

#[test]
fn a_silent_server_times_out_in_the_same_words_on_every_transport() -> Result {
    let project = project();
    // The kernel completes each connection, and nobody ever answers it.
    let listener = TcpListener::bind("127.0.0.1:0")?;
    for scheme in ["http", "https", "ssh"] {
        let url = format!("{scheme}://{}/fleet.git", listener.local_addr()?);
        let run = Run::of(render(&project, &url).args(["--timeout", "1s"]));
        run.exits(2).says("timed out: the server was silent for 1s");
    }
    Ok(())
}

#[test]
fn a_branch_behind_its_base_is_planned_with_its_own_change_alone() -> Result {
    let project = project();
    let repo = &project.repo;
    repo.git(&["branch", "topic"]);
    project.put(&pool("ml")).push();
    repo.git(&["switch", "topic"]);
    project.put(&pool("batch")).push();
    project.put(&pool("draft"));
    let server = HttpServer::http(repo, None)?;
    let (folder, url) = (repo.workdir().to_str().unwrap(), server.url());
    for (source, expected) in [
        (&["--fleet", folder][..], &["batch", "draft"][..]),
        (&["--repo", &url, "--rev", "topic"], &["batch"]),
    ] {
        let mut plan = project.bare_command();
        plan.args(["plan", "--base", "main", "-o", "json"]);
        let plan = Run::of(plan.args(source)).exits(1).says("merge base");
        let changes = plan.cluster("dev")["changes"].take();
        let names = changes.as_array().unwrap().iter().map(|it| &it["name"]);
        assert_eq!(Vec::from_iter(names), expected.to_vec());
    }
    Ok(())
}
