//! The link, through what lies between an agent and a hub.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::spawn;
use std::time::Duration;

use fleetwright_lab::{Identity, Json, Nginx, wait_for};
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};

use super::*;

const IDLE_TIMEOUT: Duration = Duration::from_secs(12);

/// An HTTP proxy that takes every CONNECT to this port of loopback. Gives its URL.
fn proxy_to(port: u16) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let tunnel = move |mut client: TcpStream| -> io::Result<()> {
        let mut lines = BufReader::new(&client).lines();
        while lines.next().transpose()?.is_some_and(|it| !it.is_empty()) {}
        let server = TcpStream::connect(("127.0.0.1", port))?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
            spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Both)));
        }
        Ok(())
    };
    spawn(move || listener.incoming().flatten().map(tunnel).count());
    Ok(url)
}

#[test]
fn the_link_passes_a_proxy_and_nginx_outlasts_its_idle_timeout_and_is_missed_when_it_goes_silent()
-> Result {
    let (dev, project) = (lab::cluster()?, private());
    let (hub, made) = (
        project.hub(),
        rcgen::generate_simple_self_signed(["hub.invalid".into()])?,
    );
    let identity = Identity {
        certificate: made.cert.pem(),
        key: made.signing_key.serialize_pem(),
    };
    let (nginx, ca) = (
        Nginx::start(hub.url(), &identity, IDLE_TIMEOUT)?,
        project.home.path().join("ca.pem"),
    );
    std::fs::write(&ca, &identity.certificate)?;
    let (proxy, token) = (proxy_to(nginx.port())?, project.add_agent(&hub, "dev"));
    let url = "https://hub.invalid";
    Agent::start_with(url, "dev", &token, dev.context(), |it| {
        it.env("HTTPS_PROXY", &proxy)
    })
    .await_log("cannot reach the hub");
    let _agent = Agent::start_with(url, "dev", &token, dev.context(), |it| {
        it.env("HTTPS_PROXY", &proxy).arg("--hub-ca-file").arg(&ca)
    });
    hub.await_in_sync("dev", &head(&project));

    let time = |key: &str| {
        hub.report("agents")["agents"][0][key]
            .text()
            .parse::<Timestamp>()
            .unwrap()
    };
    let joined = time("connectedSince");
    wait_for("two idle timeouts", || {
        (time("lastSeen") > joined + 2 * IDLE_TIMEOUT).then_some(())
    })?;
    assert_eq!(time("connectedSince"), joined);

    let signal = |signal| kill_process(Pid::from_raw(nginx.id().cast_signed()).unwrap(), signal);
    signal(Signal::STOP)?;
    hub.await_cluster("status", "dev", |it| {
        it["findings"][0]["cause"] == "unreachable:agent"
    });
    let commit = project.put(&pool("spare")).push();
    signal(Signal::CONT)?;
    hub.await_in_sync("dev", &commit);
    Ok(())
}

#[test]
fn an_agent_joins_through_a_standby_and_follows_a_failover() -> Result {
    let ([dev, management], project, database) = (lab::clusters()?, private(), lab::database()?);
    let admin = management
        .context()
        .token(&management.token(lab::User::Admin));
    Kubeconfig::default()
        .with("management", admin)
        .write(project.kubeconfig())?;
    let replica = |name: &str| {
        let mut command = project.command(&["hub", "--data-dir", name, "--database", &database]);
        Hub::start(command.args([
            "--lease",
            "default/agents",
            "--management-context",
            "management",
        ]))
    };
    let (leader, mut standby) = (replica("first"), replica("second"));
    let _agent = Agent::start(
        standby.url(),
        "dev",
        &project.add_agent(&standby, "dev"),
        dev.context(),
    );
    leader.await_in_sync("dev", &head(&project));
    assert!(leader.terminate().success());
    standby.await_lead();
    standby.await_in_sync("dev", &project.put(&pool("spare")).push());
    Ok(())
}
