//! A running hub, and what it costs.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fleetwright_lab::{Process, Sandbox, http, wait_for};
use serde_json::Value;

use crate::fleet::Fleet;
use crate::process;

const PATIENCE: Duration = Duration::from_mins(5);

pub struct Hub {
    process: Process,
    pub url: String,
    pub started: Instant,
    sandbox: Sandbox,
}

impl Hub {
    pub fn start(fleet: &Fleet) -> Result<Self> {
        Self::start_in(fleet, Sandbox::new()?, "127.0.0.1:0")
    }

    /// Kills it, and after `pause` starts another with its address and its data.
    pub fn restart(self, fleet: &Fleet, pause: Duration) -> Result<Self> {
        drop(self.process);
        sleep(pause);
        Self::start_in(fleet, self.sandbox, self.url.trim_start_matches("http://"))
    }

    fn start_in(fleet: &Fleet, sandbox: Sandbox, address: &str) -> Result<Self> {
        let mut command = fleet.command(&["hub", "--listen", address])?;
        command.arg("--data-dir").arg(sandbox.path().join("data"));
        let (started, process) = (Instant::now(), sandbox.spawn("hub", &command)?);
        let url = || {
            Some(
                process
                    .output()
                    .split_once("the dashboard is at ")?
                    .1
                    .split_once("/\n")?
                    .0
                    .to_owned(),
            )
        };
        let url = wait_for("the hub's address", url)?;
        Ok(Self {
            process,
            url,
            started,
            sandbox,
        })
    }

    pub fn get(&self, path: &str) -> Result<String> {
        Ok(http("GET", &format!("{}{path}", self.url), &[], "")?.body)
    }

    /// Asks ever less often, so that asking neither blurs a short wait nor slows a long one.
    pub fn until(&self, path: &str, condition: impl Fn(&Value) -> bool) -> Result<()> {
        let start = Instant::now();
        loop {
            let answer = self.get(path)?;
            if serde_json::from_str(&answer).is_ok_and(|json| condition(&json)) {
                return Ok(());
            }
            ensure!(
                start.elapsed() < PATIENCE,
                "{path} still says {answer:.2000}"
            );
            sleep(start.elapsed() / 25);
        }
    }

    /// Until every cluster is healthy and has this revision, or any.
    pub fn until_in_sync(&self, revision: Option<&str>) -> Result<()> {
        let is_well = |it: &Value| {
            it["state"] == "in-sync"
                && it["health"] == "healthy"
                && revision.is_none_or(|id| it["revision"] == id)
        };
        self.until("/api/v1/fleet", |fleet| {
            fleet["clusters"]
                .as_array()
                .is_some_and(|all| all.iter().all(is_well))
        })
    }

    pub fn peak_mib(&self) -> Result<f64> {
        process::peak_mib(self.process.id())
    }

    pub fn resident_mib(&self) -> Result<f64> {
        process::resident_mib(self.process.id())
    }

    pub fn anonymous_mib(&self) -> Result<f64> {
        process::anonymous_mib(self.process.id())
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.process.id()))?.count())
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        process::cpu_time(self.process.id())
    }
}
