//! Runs an exec credential plugin.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::Semaphore;

use super::cache::EXPIRY_MARGIN;
use super::shared_run::{Runs, SharedRun};
use super::source::bearer;
use super::{Credential, Issued, Renewal};
use crate::io::kube::access::{Cluster, Exec, Variable, unless_empty};
use crate::io::kube::lock;
use crate::io::kube::transport::Identity;
use crate::model::cluster::ClusterError;
use crate::model::cluster::error::root_cause;
use crate::model::humanize::one_line;

/// A cloud's CLI takes about 100 MB, and a fleet asks for all its credentials at once.
static RUNNING: Semaphore = Semaphore::const_new(8);

const MAX_STDOUT: usize = 1 << 20;
/// Only the end of stderr is kept, since that is where programs say what went wrong.
const KEPT_STDERR: usize = 1024;
/// How long the last of stderr may take to arrive after a failure.
const STDERR_GRACE: Duration = Duration::from_millis(500);
const DEFAULT_API_VERSION: &str = "client.authentication.k8s.io/v1beta1";
const CLUSTER_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// The command, its arguments, its variables, and `KUBERNETES_EXEC_INFO`.
type Key = (PathBuf, Vec<String>, Vec<Variable>, String);
static RUNS: Runs<Key, Result<Issued, ClusterError>> = Mutex::new(BTreeMap::new());

pub struct Plugin {
    exec: Exec,
    /// The value of `KUBERNETES_EXEC_INFO`.
    info: String,
    timeout: Duration,
    shared: SharedRun<Result<Issued, ClusterError>>,
}

impl Plugin {
    pub fn new(exec: Exec, cluster: &Cluster, timeout: Duration) -> Result<Self, ClusterError> {
        let mut info = json!({
            "apiVersion": exec.api_version.as_deref().unwrap_or(DEFAULT_API_VERSION),
            "kind": "ExecCredential",
            "spec": {"interactive": false},
        });
        if exec.provide_cluster_info {
            info["spec"]["cluster"] = cluster_info(cluster)?;
        }
        let info = info.to_string();
        let key = (
            exec.command.clone(),
            exec.args.clone(),
            exec.env.clone(),
            info.clone(),
        );
        let plugin = Self {
            shared: SharedRun::of(&RUNS, key),
            exec,
            info,
            timeout,
        };
        if plugin.exec.interactive_mode.as_deref() == Some("Always") {
            return Err(plugin.error("needs a terminal (interactiveMode: Always)".into()));
        }
        Ok(plugin)
    }

    pub(super) async fn issue(&self) -> Result<Issued, ClusterError> {
        let good_until = |issued: &Result<Issued, _>| match issued.as_ref().ok()?.renewal {
            Renewal::Before(expiry) => expiry.checked_sub(EXPIRY_MARGIN).ok(),
            _ => Some(Timestamp::MAX),
        };
        self.shared.reuse_or(self.run(), good_until).await
    }

    async fn run(&self) -> Result<Issued, ClusterError> {
        // The deadline starts after the queue, or a large fleet's last clusters would all fail.
        let _turn = RUNNING.acquire().await;
        let mut process = self.spawn()?;
        // A background process may keep stderr open. As in client-go, that is not waited for.
        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        let reader = tokio::spawn(read_tail(process.0.stderr.take(), Arc::clone(&stderr)));
        let problem = match tokio::time::timeout(self.timeout, process.finish()).await {
            Ok(Ok((status, stdout))) if status.success() => {
                return parse(&stdout).map_err(|problem| self.error(problem));
            }
            Ok(Ok((status, _))) => format!("failed ({status})"),
            Ok(Err(error)) => format!("was stopped: {}", root_cause(&error)),
            Err(_) => format!("gave no answer in {}s", self.timeout.as_secs_f32()),
        };
        drop(process);
        tokio::time::timeout(STDERR_GRACE, reader).await.ok();
        let detail = detail(&String::from_utf8_lossy(&lock(&stderr)));
        Err(self.error(problem + &detail))
    }

    fn spawn(&self) -> Result<Process, ClusterError> {
        let variables = self.exec.env.iter();
        let mut command = Command::new(&self.exec.command);
        for name in crate::io::secret_env::names() {
            command.env_remove(name);
        }
        let spawned = command
            .args(&self.exec.args)
            .envs(variables.map(|variable| (&variable.name, &variable.value)))
            .env("KUBERNETES_EXEC_INFO", &self.info)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn();
        spawned.map(Process).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => ClusterError::PluginMissing {
                command: self.exec.command.display().to_string(),
                hint: detail(self.exec.install_hint.as_deref().unwrap_or_default()),
            },
            _ => self.error(format!("cannot be started: {}", root_cause(&error))),
        })
    }

    pub fn error(&self, problem: String) -> ClusterError {
        // Without the arguments, which may hold a client secret.
        let command = self.exec.command.display().to_string();
        ClusterError::Plugin { command, problem }
    }
}

/// A running plugin. Dropping it kills its process group: many plugins are wrapper scripts.
struct Process(Child);

impl Process {
    async fn finish(&mut self) -> io::Result<(ExitStatus, Vec<u8>)> {
        let pipe = self.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stdout = read_bounded(pipe).await?;
        Ok((self.0.wait().await?, stdout))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // There is no id once the child has been waited for, so this cannot hit a stranger.
        let group = self
            .0
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(group) = group {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

async fn read_bounded(pipe: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut pipe = pipe.take(MAX_STDOUT as u64 + 1);
    if pipe.read_to_end(&mut bytes).await? > MAX_STDOUT {
        return Err(io::Error::other("it printed more than 1 MiB"));
    }
    Ok(bytes)
}

async fn read_tail(pipe: Option<ChildStderr>, tail: Arc<Mutex<Vec<u8>>>) {
    let Some(mut pipe) = pipe else { return };
    let mut chunk = [0; KEPT_STDERR];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let mut tail = lock(&tail);
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(KEPT_STDERR);
        tail.drain(..excess);
    }
}

/// Text to append to a problem.
fn detail(text: &str) -> String {
    match one_line(text).as_str() {
        "" => String::new(),
        text => format!(": {text}"),
    }
}

fn cluster_info(cluster: &Cluster) -> Result<Value, ClusterError> {
    let mut extensions = cluster.extensions.iter();
    let config = extensions.find(|extension| extension.name == CLUSTER_EXTENSION);
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": cluster.authority()?.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": config.map(|config| &config.extension),
    });
    if let Some(fields) = info.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    Ok(info)
}

#[derive(Deserialize)]
struct ExecCredential {
    status: ExecStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExecStatus {
    #[serde(deserialize_with = "unless_empty")]
    token: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// The problem never quotes stdout, which may hold a credential however malformed it is.
fn parse(stdout: &[u8]) -> Result<Issued, String> {
    let ExecCredential { status } =
        serde_json::from_slice(stdout).map_err(|_| "did not print an ExecCredential in JSON")?;
    let authorization = status
        .token
        .map(|token| bearer(&token).ok_or("printed a token that is empty or not one line"))
        .transpose()?;
    let key = status.client_key_data.unwrap_or_default();
    let identity = status
        .client_certificate_data
        .map(|chain| Identity::from_pem(chain.as_bytes(), key.as_bytes()))
        .transpose()
        .map_err(|problem| format!("printed an unusable credential: {problem}"))?;
    if authorization.is_none() && identity.is_none() {
        return Err("printed neither a token nor a client certificate".into());
    }
    let expiry = status.expiration_timestamp;
    Ok(Issued {
        credential: Credential {
            authorization,
            identity,
        },
        renewal: expiry.map_or(Renewal::OnRefusal, Renewal::Before),
    })
}
