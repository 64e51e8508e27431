//! A running hub.

use std::process::{Command, ExitStatus};

use fleetwright_lab::{Process, Response, Sandbox, http, try_wait_for, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Project, Run, named};

pub const VIEWER: &str = "a-token-that-only-views";
pub const OPERATOR: &str = "a-token-that-also-operates";

pub struct Hub {
    process: Process,
    url: String,
    _sandbox: Sandbox,
}

impl Project {
    /// A hub on the pushed repository. It polls too seldom for any test to pass by polling.
    pub fn hub(&self) -> Hub {
        Hub::start(&mut self.command(&["hub", "--poll", "1h"]))
    }

    /// The same, with [`VIEWER`] and [`OPERATOR`] in the file `tokens`.
    pub fn hub_with_tokens(&self) -> Hub {
        let tokens = format!("wall-screen viewer {VIEWER}\non-call operator {OPERATOR}\n");
        std::fs::write(self.home.path().join("tokens"), tokens).unwrap();
        Hub::start(&mut self.command(&["hub", "--poll", "1h", "--tokens-file", "tokens"]))
    }

    /// Runs a command that talks to a hub, as the user `on-call`.
    pub fn operate(&self, hub: &Hub, args: &[&str]) -> Run {
        let mut command = self.bare_command();
        command.args(args).env("FLEETWRIGHT_HUB", hub.url());
        Run::of(command.env("USER", "on-call"))
    }

    /// A hub with this as the operator's config file.
    pub fn hub_with(&self, config: &str) -> Hub {
        std::fs::write(self.home.path().join("config.yaml"), config).unwrap();
        Hub::start(&mut self.command(&["hub", "--poll", "1h", "--config", "config.yaml"]))
    }
}

impl Hub {
    /// Starts a `hub` command on a free port, and waits until it is ready.
    pub fn start(command: &mut Command) -> Self {
        for (flag, value) in [("--listen", "127.0.0.1:0"), ("--data-dir", "data")] {
            if command.get_args().all(|given| given != flag) {
                command.args([flag, value]);
            }
        }
        let sandbox = Sandbox::new().unwrap();
        let mut process = sandbox.spawn("hub", command).unwrap();
        let log = process.log().to_owned();
        let url = || {
            let text = std::fs::read_to_string(&log).ok()?;
            Some(
                text.split_once("the dashboard is at ")?
                    .1
                    .split_once("/\n")?
                    .0
                    .to_owned(),
            )
        };
        // Only the test knows whom to trust over HTTPS.
        let is_ready = |url: String| {
            url.starts_with("https:")
                || http("GET", &format!("{url}/readyz"), &[], "")
                    .is_ok_and(|reply| reply.is_success())
        };
        process
            .wait_until("the hub is ready", || url().is_some_and(is_ready))
            .unwrap();
        Self {
            process,
            url: url().unwrap(),
            _sandbox: sandbox,
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        http(method, &format!("{}{path}", self.url), headers, body).unwrap()
    }

    /// As a viewer, if the hub cares.
    pub fn get(&self, path: &str) -> Response {
        self.send(
            "GET",
            path,
            &[("Authorization", &format!("Bearer {VIEWER}"))],
            "",
        )
    }

    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        self.send("POST", path, headers, body)
    }

    pub fn report(&self, name: &str) -> Value {
        self.get(&format!("/api/v1/{name}")).json().unwrap()
    }

    /// Waits until a report meets a condition, and gives it.
    #[track_caller]
    pub fn await_report(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let found = wait_for(name, || Some(self.report(name)).filter(&condition));
        found.unwrap_or_else(|error| panic!("{error}\n{:#}\n{}", self.report(name), self.log()))
    }

    /// Waits until one cluster's part of a report meets a condition, and gives it.
    #[track_caller]
    pub fn await_cluster(
        &self,
        report: &str,
        name: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        let found = self.await_report(report, |report| {
            let mut clusters = report["clusters"].as_array().into_iter().flatten();
            clusters.any(|cluster| cluster["name"] == name && condition(cluster))
        });
        named(&found["clusters"], name).clone()
    }

    /// Waits until a cluster's plan holds a change. That comes after the report of its drift.
    #[track_caller]
    pub fn await_hold(&self, name: &str) {
        self.await_cluster("plan", name, |plan| {
            let mut changes = plan["changes"].as_array().into_iter().flatten();
            changes.any(|change| change["state"] == "held")
        });
    }

    /// Waits for at least so many entries of the history, and gives them newest first.
    #[track_caller]
    pub fn await_entries(&self, query: &str, least: usize) -> Vec<Value> {
        // An actor with no entry yet is an error.
        let url = format!("{}/api/v1/history?{query}", self.url);
        let entries = || {
            let page: Value = serde_json::from_str(&http("GET", &url, &[], "").ok()?.body).ok()?;
            page["entries"]
                .as_array()
                .cloned()
                .filter(|it| it.len() >= least)
        };
        wait_for(query, entries)
            .unwrap_or_else(|error| panic!("{error}\n{:#}", self.report("history")))
    }

    #[track_caller]
    pub fn await_in_sync(&self, name: &str, revision: &str) {
        self.await_cluster("drift", name, |drift| {
            drift["state"] == "in-sync" && drift["revision"] == revision
        });
    }

    pub fn log(&self) -> String {
        self.process.output()
    }

    /// Waits until this replica has taken the Lease, and serves.
    pub fn await_lead(&mut self) {
        let (log, ready) = (
            self.process.log().to_owned(),
            format!("{}/readyz", self.url),
        );
        let leads = || std::fs::read_to_string(&log).is_ok_and(|text| text.contains("leading, as"));
        let serves = || http("GET", &ready, &[], "").is_ok_and(|reply| reply.is_success());
        self.process
            .wait_until("the hub leads", || leads() && serves())
            .unwrap();
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.process.id()))
            .unwrap()
            .count()
    }

    pub fn signal(&self, signal: Signal) {
        let id = Pid::from_raw(self.process.id().try_into().unwrap()).unwrap();
        kill_process(id, signal).unwrap();
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        try_wait_for("the hub stops", || self.process.exited()).unwrap()
    }

    pub fn terminate(mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        let status = self.await_exit();
        if !status.success() {
            eprintln!("the hub ended with {status}:\n{}", self.process.output());
        }
        status
    }
}
