//! One run of the program.

use std::fmt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// The program, in `home`, with nothing of this machine's settings.
pub fn fleetwright(home: &Path) -> Command {
    let installed = std::env::var_os("E2E_BINARY");
    let mut command = Command::new(installed.unwrap_or(env!("CARGO_BIN_EXE_fleetwright").into()));
    for (name, _) in std::env::vars_os() {
        if name != "PATH" {
            command.env_remove(name);
        }
    }
    command
        .current_dir(home)
        .env("HOME", home)
        .env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.to_string().contains(text),
            "expected `{text}` in:\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }

    #[track_caller]
    pub fn cluster(&self, name: &str) -> Value {
        named(&self.json()["clusters"], name).clone()
    }

    /// One change to cluster `dev`.
    #[track_caller]
    pub fn change(&self, name: &str) -> Value {
        named(&self.cluster("dev")["changes"], name).clone()
    }

    /// One object of cluster `dev`.
    #[track_caller]
    pub fn object(&self, name: &str) -> Value {
        named(&self.cluster("dev")["objects"], name).clone()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.stdout, self.stderr)
    }
}

/// The item of a list with that `name`.
#[track_caller]
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list
        .as_array()
        .into_iter()
        .flatten()
        .find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("no `{name}` in {list:#}"))
}
