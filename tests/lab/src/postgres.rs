//! The PostgreSQL server that all tests of one process share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};

use crate::{Process, Sandbox, tool};

const NOBODY: u32 = 65534;

static SERVER: LazyLock<Result<Server>> = LazyLock::new(Server::start);

struct Server {
    _process: Process,
    _sandbox: Sandbox,
    postgres: PathBuf,
    /// Unlike any other server's, so that we know ours by it.
    user: String,
    port: u16,
}

/// The URL of a new, empty database.
pub fn database() -> Result<String> {
    let server = SERVER.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let Server {
        postgres,
        user,
        port,
        ..
    } = server;
    let name = format!("test_{:x}", fastrand::u64(..));
    succeed(&mut sql(
        postgres,
        user,
        *port,
        &format!("CREATE DATABASE {name}"),
    ))?;
    Ok(format!("postgres://{user}@127.0.0.1:{port}/{name}"))
}

impl Server {
    fn start() -> Result<Self> {
        let (sandbox, postgres) = (Sandbox::new()?, tool("postgres")?.canonicalize()?);
        let user = format!("lab_{:x}", fastrand::u64(..));
        let is_root = rustix::process::geteuid().is_root();
        if is_root {
            std::os::unix::fs::chown(sandbox.path(), Some(NOBODY), None)?;
        }
        // PostgreSQL refuses to run as root.
        let unprivileged = |program: &str| {
            let mut command = Command::new(if is_root { "setpriv" } else { "env" });
            if is_root {
                command
                    .args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")])
                    .arg("--clear-groups");
            }
            command
                .arg(postgres.with_file_name(program))
                .args(["-D", "data"])
                .current_dir(sandbox.path());
            command
        };
        succeed(unprivileged("initdb").args([
            "-U",
            &user,
            "--auth=trust",
            "--no-sync",
            "--locale=C",
            "-E",
            "UTF8",
        ]))?;
        let serve = |port: u16| {
            let mut command = unprivileged("postgres");
            command.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k", "", "-F"]);
            // In its folder, so that none is left behind when it is killed.
            command.arg("--dynamic_shared_memory_type=mmap");
            command
        };
        let is_ready = |port| succeed(&mut sql(&postgres, &user, port, "SELECT 1")).is_ok();
        let (process, port) = sandbox.serve("postgres", serve, is_ready)?;
        Ok(Self {
            _process: process,
            _sandbox: sandbox,
            postgres,
            user,
            port,
        })
    }
}

fn sql(postgres: &Path, user: &str, port: u16, statement: &str) -> Command {
    let mut command = Command::new(postgres.with_file_name("psql"));
    command.args([
        "-X",
        "-c",
        statement,
        &format!("postgres://{user}@127.0.0.1:{port}/postgres"),
    ]);
    command
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
