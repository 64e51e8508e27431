//! Floods, and readers that do not read, none of which may hold a delivery up.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use fleetwright_lab::git::HttpServer;
use serde_json::json;

use crate::support::*;

/// Calls `flood` at least so often, and until `work` is done.
fn amid(least: usize, flood: impl Fn(usize) + Sync, work: impl FnOnce()) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..)
                .take_while(|&n| n < least || !is_done.load(Ordering::Relaxed))
                .for_each(&flood)
        });
        let _finish = Finish(&is_done);
        work();
    });
}

#[test]
fn an_event_storm_is_no_cause_to_list_again() -> Result {
    let rig = Rig::start()?;
    let (weak, mark, now) = (
        &*rig.weak,
        rig.weak.mark()?,
        format!("{:.0}", jiff::Timestamp::now()),
    );
    let event = |number: usize| {
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("storm-{number}"), "namespace": "default"},
            "type": "Warning", "reason": "FailedScheduling", "source": {"component": "karpenter"},
            "involvedObject": {"kind": "Pod", "namespace": "default", "name": format!("pod-{number}")}, "lastTimestamp": now,
        });
        weak.create(&event).unwrap();
    };
    amid(300, event, || {
        let revision = rig.push();
        ["weak", "well"]
            .iter()
            .for_each(|name| rig.hub.await_in_sync(name, &revision));
    });
    assert!(
        weak.requests_since(mark)?
            .iter()
            .all(|request| request.verb != "list")
    );
    rig.recovers()
}

#[test]
fn a_webhook_flood_costs_the_git_server_ten_fetches_a_second_at_most() -> Result {
    let mut server = None;
    let rig = Rig::start_with(|project| {
        let url = server
            .insert(HttpServer::http(&project.repo, None).unwrap())
            .url();
        let mut command = project.bare_command();
        command
            .args(["hub", "--repo", &url, "--poll", "1h"])
            .env("FLEETWRIGHT_WEBHOOK_SECRET", "s3cret");
        command
    })?;
    let (server, hub, start) = (server.unwrap(), &rig.hub, Instant::now());
    server.take_requests();
    let cue = |_| {
        assert_eq!(
            hub.post("/webhook", &[("X-Gitlab-Token", "s3cret")], "{}")
                .status,
            202
        )
    };
    amid(500, cue, || hub.await_in_sync("well", &rig.push()));
    // A fetch that finds a commit makes a few requests, and any other makes one.
    assert!(server.take_requests().len() as f64 <= start.elapsed().as_secs_f64() * 10.0 + 5.0);
    rig.recovers()
}

#[test]
fn a_dashboard_client_that_never_reads_holds_nobody_up() -> Result {
    let rig = Rig::start()?;
    let mut deaf = Vec::new();
    // The style sheets are more than the sockets can hold, so the hub's writes block.
    for (path, times) in [("/api/v1/events", 1), ("/dashboard.css", 1000)] {
        let mut client = TcpStream::connect(rig.hub.url().trim_start_matches("http://"))?;
        client.write_all(
            format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
                .repeat(times)
                .as_bytes(),
        )?;
        deaf.push(client);
    }
    for _ in 0..3 {
        rig.push();
        rig.recovers()?;
    }
    assert_eq!(rig.hub.get("/").status, 200);
    Ok(())
}

#[test]
fn a_stream_of_commits_does_not_use_up_open_files() {
    let project = Project::with_contexts(&["dev"], &fleetwright_lab::Kubeconfig::default());
    let hub = project.hub();
    let after_thirty = || {
        for _ in 0..30 {
            let revision = project.push();
            hub.await_report("rollout", |rollout| rollout["revision"] == revision);
        }
        hub.open_files()
    };
    let (early, late) = (after_thirty(), after_thirty());
    assert!(late < early + 15, "from {early} to {late}");
}
