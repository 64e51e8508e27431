//! A running agent.

use std::process::Command;

use fleetwright_lab::{Context, Kubeconfig, Process, Sandbox};

use super::{Hub, Project, fleetwright};

/// It is killed when dropped.
pub struct Agent {
    process: Process,
    _sandbox: Sandbox,
}

impl Project {
    pub fn add_agent(&self, hub: &Hub, name: &str) -> String {
        self.operate(hub, &["agents", "add", name]).exits(0).stdout
    }
}

impl Agent {
    pub fn start(hub: &str, name: &str, token: &str, context: Context) -> Self {
        Self::start_with(hub, name, token, context, |command| command)
    }

    pub fn start_with(
        hub: &str,
        name: &str,
        token: &str,
        context: Context,
        more: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let sandbox = Sandbox::new().unwrap();
        std::fs::write(sandbox.path().join("token"), token).unwrap();
        Kubeconfig::default()
            .with("own", context)
            .write(sandbox.path().join("kubeconfig"))
            .unwrap();
        let mut command = fleetwright(sandbox.path());
        command.args(["agent", "--hub", hub, "--cluster", name]);
        command.args(["--token-file", "token", "--kubeconfig", "kubeconfig"]);
        Self {
            process: sandbox.spawn("agent", more(&mut command)).unwrap(),
            _sandbox: sandbox,
        }
    }

    #[track_caller]
    pub fn await_log(&mut self, text: &str) {
        let log = self.process.log().to_owned();
        let has_it = || std::fs::read_to_string(&log).is_ok_and(|it| it.contains(text));
        self.process.wait_until(text, has_it).unwrap();
    }

    pub fn log(&self) -> String {
        self.process.output()
    }
}
