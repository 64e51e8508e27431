//! OpenSSH's server and agent, with keys and settings of their own.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};

use super::Repo;
use crate::{Process, Sandbox, checkout};

const HOST_KEY_TYPES: [&str; 2] = ["ed25519", "ecdsa"];

/// An `sshd` that lets the current user fetch a repository's origin, until it is dropped.
pub struct SshServer {
    process: Process,
    sandbox: Sandbox,
    port: u16,
    user: String,
    origin: PathBuf,
}

impl SshServer {
    /// Starts the server, installing OpenSSH under `target/lab` if need be. No key is allowed yet.
    pub fn start(repo: &Repo) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let folder = sandbox.path();
        for kind in HOST_KEY_TYPES {
            generate_key(&folder.join(format!("host_{kind}")), kind, "")?;
        }
        fs::write(folder.join("authorized_keys"), "")?;
        fs::write(folder.join("sshd_config"), config(folder, repo.origin()))?;
        let (sshd, accounts) = (program("sshd")?, stand_in_accounts(folder)?);
        let command = |port: u16| {
            let mut command = Command::new(&sshd);
            command.args(["-D", "-e", "-p", &port.to_string(), "-f"]);
            command
                .arg(folder.join("sshd_config"))
                .envs(accounts.clone());
            command
        };
        let log = folder.join("sshd.log");
        let ready = |_| fs::read_to_string(&log).is_ok_and(|log| log.contains("Server listening"));
        let (process, port) = sandbox.serve("sshd", command, ready)?;
        Ok(Self {
            process,
            sandbox,
            port,
            user: run(Command::new("id").arg("-un"))?,
            origin: repo.origin().into(),
        })
    }

    /// The repository's `ssh://` URL.
    pub fn url(&self) -> String {
        let (user, port, origin) = (&self.user, self.port, self.origin.display());
        format!("ssh://{user}@127.0.0.1:{port}{origin}")
    }

    /// The same in scp's style, with the brackets that a port needs there.
    pub fn scp_url(&self) -> String {
        let (user, port, origin) = (&self.user, self.port, self.origin.display());
        format!("[{user}@127.0.0.1:{port}]:{origin}")
    }

    /// The one user who can log in.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Makes a private key that the server refuses. `kind` is as for `ssh-keygen -t`.
    pub fn stranger_key(&self, kind: &str, passphrase: &str) -> Result<PathBuf> {
        let key = self.new_file("key");
        generate_key(&key, kind, passphrase)?;
        Ok(key)
    }

    /// Makes a private key that the server accepts.
    pub fn allowed_key(&self, kind: &str, passphrase: &str) -> Result<PathBuf> {
        let key = self.stranger_key(kind, passphrase)?;
        let allowed = self.sandbox.path().join("authorized_keys");
        let mut allowed = fs::File::options().append(true).open(allowed)?;
        allowed.write_all(&fs::read(key.with_extension("pub"))?)?;
        Ok(key)
    }

    /// A new `known_hosts` file with a line for each of the server's keys.
    pub fn known_hosts(&self) -> Result<PathBuf> {
        let mut lines = String::new();
        for kind in HOST_KEY_TYPES {
            let key = fs::read_to_string(self.sandbox.path().join(format!("host_{kind}.pub")))?;
            lines += &format!("[127.0.0.1]:{} {key}", self.port);
        }
        let file = self.new_file("known_hosts");
        fs::write(&file, lines)?;
        Ok(file)
    }

    /// The same, with the host's name hashed by `ssh-keygen`.
    pub fn hashed_known_hosts(&self) -> Result<PathBuf> {
        let file = self.known_hosts()?;
        run(Command::new(program("ssh-keygen")?).arg("-Hf").arg(&file))?;
        Ok(file)
    }

    /// What the server has logged. Each key offered is there, as `Accepted` or `Failed publickey`.
    pub fn log(&self) -> String {
        self.process.output()
    }

    fn new_file(&self, stem: &str) -> PathBuf {
        let name = format!("{stem}_{:016x}", fastrand::u64(..));
        self.sandbox.path().join(name)
    }
}

/// An `ssh-agent` that holds some keys, until it is dropped.
pub struct SshAgent {
    _process: Process,
    sandbox: Sandbox,
}

impl SshAgent {
    /// Starts an agent with these private keys, in order.
    pub fn start(keys: &[&Path]) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let socket = sandbox.path().join("agent");
        let mut agent = Command::new(program("ssh-agent")?);
        let mut process = sandbox.spawn("ssh-agent", agent.arg("-Da").arg(&socket))?;
        let listens = || std::os::unix::net::UnixStream::connect(&socket).is_ok();
        process.wait_until("ssh-agent to listen", listens)?;
        for key in keys {
            let mut add = Command::new(program("ssh-add")?);
            run(add.arg(key).env("SSH_AUTH_SOCK", &socket))?;
        }
        Ok(Self {
            _process: process,
            sandbox,
        })
    }

    /// The value for `SSH_AUTH_SOCK`.
    pub fn socket(&self) -> PathBuf {
        self.sandbox.path().join("agent")
    }
}

/// Whoever logs in can fetch the origin, and do nothing else.
fn config(folder: &Path, origin: &Path) -> String {
    let (folder, origin) = (folder.display(), origin.display());
    let path = std::env::var("PATH").unwrap_or_default();
    let host_keys = HOST_KEY_TYPES.map(|kind| format!("HostKey \"{folder}/host_{kind}\"\n"));
    host_keys.concat()
        + &format!(
            "ListenAddress 127.0.0.1
PidFile none
LogLevel VERBOSE
StrictModes no
AuthenticationMethods publickey
AuthorizedKeysFile \"{folder}/authorized_keys\"
DisableForwarding yes
PermitUserRC no
SetEnv \"HOME={folder}\" \"PATH={path}\" GIT_CONFIG_NOSYSTEM=1
ForceCommand git upload-pack '{origin}'
"
        )
}

/// The variables that show `sshd` the account it needs under root, if the script found none.
fn stand_in_accounts(folder: &Path) -> Result<Vec<(&'static str, PathBuf)>> {
    let library = program("libnss_wrapper.so")?;
    if !library.exists() || !rustix::process::geteuid().is_root() {
        return Ok(Vec::new());
    }
    let (passwd, home) = (folder.join("passwd"), folder.display());
    let accounts = format!("root:x:0:0::{home}:/bin/sh\nsshd:x:65534:65534::/:/bin/false\n");
    fs::write(&passwd, accounts)?;
    Ok(vec![
        ("LD_PRELOAD", library),
        ("NSS_WRAPPER_PASSWD", passwd),
        ("NSS_WRAPPER_GROUP", "/etc/group".into()),
    ])
}

fn generate_key(file: &Path, kind: &str, passphrase: &str) -> Result<()> {
    let mut keygen = Command::new(program("ssh-keygen")?);
    // One round of key derivation keeps a test with a passphrase quick.
    keygen.args(["-q", "-a", "1", "-C", "lab", "-t", kind, "-N", passphrase]);
    run(keygen.arg("-f").arg(file)).map(drop)
}

fn program(name: &str) -> Result<PathBuf> {
    static INSTALLED: LazyLock<Result<String>> =
        LazyLock::new(|| run(Command::new("sh").arg(checkout().join("tests/lab/install-sshd.sh"))));
    INSTALLED.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    Ok(checkout().join("target/lab/ssh").join(name))
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("{command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?}: {stderr}");
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}
