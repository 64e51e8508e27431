//! A real Prometheus, which scrapes itself as the job `self`.

use std::process::Command;

use anyhow::Result;

use crate::{Process, Sandbox, http, tool};

/// It stops when dropped.
pub struct Prometheus {
    _process: Process,
    _sandbox: Sandbox,
    url: String,
}

impl Prometheus {
    /// Returns once it has a sample of `up`.
    pub fn start() -> Result<Self> {
        let (sandbox, program) = (Sandbox::new()?, tool("prometheus")?);
        let url = |port| format!("http://127.0.0.1:{port}");
        let serve = |port: u16| {
            let job = format!(
                "{{job_name: self, scrape_interval: 1s, static_configs: [{{targets: ['127.0.0.1:{port}']}}]}}"
            );
            // If this fails, Prometheus says that the file is missing.
            std::fs::write(
                sandbox.path().join("prometheus.yml"),
                format!("scrape_configs: [{job}]"),
            )
            .ok();
            let mut command = Command::new(&program);
            command.current_dir(sandbox.path()).args([
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                &format!("--web.listen-address=127.0.0.1:{port}"),
            ]);
            command
        };
        let has_sample = |port| {
            let answer = http(
                "GET",
                &format!("{}/api/v1/query?query=up", url(port)),
                &[],
                "",
            );
            (answer.and_then(|it| it.json()))
                .is_ok_and(|it| it["data"]["result"][0]["value"][1] == "1")
        };
        let (process, port) = sandbox.serve("prometheus", serve, has_sample)?;
        Ok(Self {
            _process: process,
            _sandbox: sandbox,
            url: url(port),
        })
    }

    /// Its address, with no path.
    pub fn url(&self) -> &str {
        &self.url
    }
}
