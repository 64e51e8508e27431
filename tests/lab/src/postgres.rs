//! The PostgreSQL server that all tests of one process share, and PgBouncer in front of it.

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
    let server = Server::shared()?;
    Ok(url(&server.user, server.port, &server.create_database()?))
}

/// PgBouncer, in front of a new, empty database. It stops when dropped.
pub struct PgBouncer {
    _process: Process,
    _sandbox: Sandbox,
    url: String,
}

impl PgBouncer {
    /// `pool_mode` is `session` or `transaction`. A server connection is reset each time that it
    /// returns to the pool, so a client that keeps state there fails every time, not just under load.
    pub fn start(pool_mode: &str) -> Result<Self> {
        let (server, sandbox, pgbouncer) = (Server::shared()?, Sandbox::new()?, tool("pgbouncer")?);
        let (name, user) = (server.create_database()?, &server.user);
        let serve = |port: u16| {
            let config = [
                "[databases]",
                &format!("{name} = host=127.0.0.1 port={} user={user}", server.port),
                "[pgbouncer]",
                "listen_addr = 127.0.0.1",
                &format!("listen_port = {port}"),
                "unix_socket_dir =",
                "auth_type = any",
                &format!("pool_mode = {pool_mode}"),
                "server_reset_query_always = 1\n",
            ];
            let file = sandbox.path().join("pgbouncer.ini");
            // If this fails, PgBouncer says that the file is missing.
            std::fs::write(&file, config.join("\n")).ok();
            let mut command = Command::new(&pgbouncer);
            // It refuses to run as root.
            if rustix::process::geteuid().is_root() {
                command.args(["-u", "nobody"]);
            }
            command.arg(file);
            command
        };
        let is_ready = |port| psql(&server.postgres, &url(user, port, &name), "SELECT 1").is_ok();
        let (process, port) = sandbox.serve("pgbouncer", serve, is_ready)?;
        Ok(Self {
            _process: process,
            _sandbox: sandbox,
            url: url(user, port, &name),
        })
    }

    /// The URL of its database.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Server {
    fn shared() -> Result<&'static Self> {
        SERVER.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// Gives its name.
    fn create_database(&self) -> Result<String> {
        let name = format!("test_{:x}", fastrand::u64(..));
        let url = url(&self.user, self.port, "postgres");
        psql(&self.postgres, &url, &format!("CREATE DATABASE {name}"))?;
        Ok(name)
    }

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
        let is_ready = |port| psql(&postgres, &url(&user, port, "postgres"), "SELECT 1").is_ok();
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

fn url(user: &str, port: u16, database: &str) -> String {
    format!("postgres://{user}@127.0.0.1:{port}/{database}")
}

fn psql(postgres: &Path, url: &str, statement: &str) -> Result<()> {
    succeed(Command::new(postgres.with_file_name("psql")).args(["-X", "-c", statement, url]))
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
