//! Child processes and files that go away with this process, however it ends.
//!
//! Destructors do not run for statics or on SIGKILL, but the kernel always closes pipes. So the
//! cleaning is done by small shells that each wait for the end of a pipe.

use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};

use crate::try_wait_for;

/// Becomes the program, beside a watchdog that kills their process group when stdin ends.
/// Descriptor 4 keeps the janitor's pipe open for as long as either lives.
const WATCHDOG: &str =
    r#"exec 3<&0 4>&1 >&2 </dev/null; { read -r _ <&3; kill -s KILL 0; } & exec "$@" 3<&-"#;

/// Removes the folder once nobody is left who could write to it.
const JANITOR: &str = r#"read -r _; rm -rf -- "$1""#;

const PORT_ATTEMPTS: usize = 5;

/// A temporary folder, and the processes that work in it.
pub struct Sandbox {
    path: PathBuf,
    in_use: PipeWriter,
}

impl Sandbox {
    /// Makes the folder. It is removed when this value and all its processes are gone.
    pub fn new() -> Result<Self> {
        let path = tempfile::Builder::new()
            .prefix("fleetwright-lab-")
            .tempdir()?
            .keep();
        let (unused, in_use) = io::pipe()?;
        let mut janitor = shell(JANITOR)
            .arg(&path)
            .stdin(unused)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run sh")?;
        std::thread::spawn(move || janitor.wait());
        Ok(Self { path, in_use })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts `command` with its arguments, variables and folder. Its output goes to `NAME.log`.
    pub fn spawn(&self, name: &str, command: &Command) -> Result<Process> {
        let log = self.path.join(format!("{name}.log"));
        let mut guarded = shell(WATCHDOG);
        guarded.arg(command.get_program()).args(command.get_args());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => guarded.env(key, value),
                None => guarded.env_remove(key),
            };
        }
        if let Some(folder) = command.get_current_dir() {
            guarded.current_dir(folder);
        }
        let child = guarded
            .stdin(Stdio::piped())
            .stdout(self.in_use.try_clone()?)
            .stderr(File::create(&log)?)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Process { child, log })
    }

    /// Starts a server on a free loopback port, and waits until it is `ready`. Someone else may
    /// take the port first: then the server exits, and gets another. So `ready` should tell this
    /// server from any other.
    pub fn serve(
        &self,
        name: &str,
        mut command: impl FnMut(u16) -> Command,
        ready: impl Fn(u16) -> bool,
    ) -> Result<(Process, u16)> {
        for _ in 0..PORT_ATTEMPTS {
            let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
                .local_addr()?
                .port();
            let mut process = self.spawn(name, &command(port))?;
            match process.wait_until(&format!("{name} to be ready"), || ready(port)) {
                Ok(()) => return Ok((process, port)),
                Err(_)
                    if process
                        .output()
                        .to_lowercase()
                        .contains("address already in use") => {}
                Err(error) => return Err(error),
            }
        }
        bail!("{name} found its port taken {PORT_ATTEMPTS} times")
    }
}

/// A shell in its own process group, which a Ctrl-C meant for this process does not reach.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script, "fleetwright-lab"])
        .process_group(0);
    command
}

/// A running program. Dropping it kills the program and its children.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// The program's process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The file that takes the program's stdout and stderr.
    pub fn log(&self) -> &Path {
        &self.log
    }

    /// What the program has printed so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) fn kill(&mut self) {
        // Waiting closes stdin first, which is the watchdog's cue.
        let _ = self.child.wait();
    }

    /// How the program ended, if it has.
    pub fn exited(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Waits for a condition. If the program ends first, fails with the end of its output.
    pub fn wait_until(&mut self, what: &str, condition: impl Fn() -> bool) -> Result<()> {
        let waited = try_wait_for(what, || match self.exited()? {
            Some(status) => bail!("the program ended ({status})"),
            None => Ok(condition().then_some(())),
        });
        waited.with_context(|| {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(15)..].join("\n");
            format!("{} ends with:\n{tail}", self.log.display())
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
