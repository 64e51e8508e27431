//! What a group of API servers shares: one etcd, one certificate authority, one folder.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use rcgen::KeyPair;

use crate::net::{self, Client};
use crate::pki::Pki;
use crate::{Api, Process, Sandbox, User, audit, http, tool};

/// A running etcd, on which [`Cluster::start`](crate::Cluster::start) starts API servers. Tests
/// lease theirs with [`clusters`](crate::clusters) instead.
pub struct Lab {
    _etcd: Process,
    pub(crate) etcd_url: String,
    pub(crate) pki: Pki,
    pub(crate) client: Client,
    pub(crate) sandbox: Sandbox,
}

impl Lab {
    /// Starts etcd. It stops when the lab and its clusters are dropped.
    pub fn start() -> Result<Arc<Self>> {
        let sandbox = Sandbox::new()?;
        let pki = Pki::generate()?;
        let accounts = KeyPair::generate()?;
        for (name, text) in [
            ("ca.crt", &pki.ca),
            ("server.crt", &pki.server.certificate),
            ("server.key", &pki.server.key),
            ("accounts.key", &accounts.serialize_pem()),
            ("accounts.pub", &accounts.public_key_pem()),
            ("audit-policy.json", &audit::policy().to_string()),
        ] {
            fs::write(sandbox.path().join(name), text)?;
        }
        let (etcd, port) = start_etcd(&sandbox)?;
        Ok(Arc::new(Self {
            _etcd: etcd,
            etcd_url: format!("http://127.0.0.1:{port}"),
            client: net::client(Some(&pki.ca))?,
            pki,
            sandbox,
        }))
    }

    /// Starts a server whose files lie in the folder `name`, and returns its admin's access.
    pub(crate) fn start_api_server(&self, name: &str, secret: &str) -> Result<(Process, Api)> {
        let folder = self.sandbox.path().join(name);
        let tokens = User::ALL.map(|user| {
            format!(
                "{0},{1},{1},{2}\n",
                user.token(secret),
                user.name(),
                user.group()
            )
        });
        fs::create_dir(&folder)?;
        fs::write(folder.join("tokens.csv"), tokens.concat())?;

        let program = tool("kube-apiserver")?;
        let command = |port| self.api_server_command(&program, name, port);
        let admin = |port| {
            let url = format!("https://127.0.0.1:{port}");
            Api::new(self.client.clone(), &url, &User::Admin.token(secret))
        };
        let (process, port) = self
            .sandbox
            .serve(name, command, |port| is_ready(&admin(port)))?;
        Ok((process, admin(port)))
    }

    /// Starts a server that has stopped, at the address that it had.
    pub(crate) fn restart_api_server(&self, name: &str, admin: &Api) -> Result<Process> {
        let port = admin.url().rsplit(':').next().unwrap_or_default().parse()?;
        let command = self.api_server_command(&tool("kube-apiserver")?, name, port);
        let mut process = self.sandbox.spawn(name, &command)?;
        process.wait_until("the server to be back", || is_ready(admin))?;
        Ok(process)
    }

    fn api_server_command(&self, program: &Path, name: &str, port: u16) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.sandbox.path())
            .args(API_SERVER_FLAGS)
            .arg(format!("--secure-port={port}"))
            .arg(format!("--etcd-servers={}", self.etcd_url))
            .arg(format!("--etcd-prefix=/{name}"))
            .arg(format!("--token-auth-file={name}/tokens.csv"))
            .arg(format!("--audit-log-path={name}/audit.log"));
        command
    }
}

/// No other server takes this token. The namespace comes a moment after readiness.
fn is_ready(admin: &Api) -> bool {
    let answers = |path: &&str| {
        admin
            .request("GET", path, None)
            .is_ok_and(|it| it.is_success())
    };
    ["/readyz", "/api/v1/namespaces/default"]
        .iter()
        .all(answers)
}

const API_SERVER_FLAGS: [&str; 15] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.0.0.0/24",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--client-ca-file=ca.crt",
    "--authorization-mode=RBAC",
    // No controller runs that would make service accounts, or lift a new Node's taint.
    "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    "--service-account-key-file=accounts.pub",
    "--service-account-signing-key-file=accounts.key",
    "--service-account-issuer=https://lab.invalid",
    "--audit-policy-file=audit-policy.json",
    "--audit-log-mode=blocking",
    // In megabytes. A mark is an offset in the file, so it must never rotate.
    "--audit-log-maxsize=1000000",
];

fn start_etcd(sandbox: &Sandbox) -> Result<(Process, u16)> {
    let program = tool("etcd")?;
    let member = format!("lab-{:x}", fastrand::u64(..));
    let command = |port| {
        let mut command = Command::new(&program);
        command
            .current_dir(sandbox.path())
            .arg(format!("--name={member}"))
            .arg(format!("--data-dir=etcd-{port}"))
            .arg(format!("--listen-client-urls=http://127.0.0.1:{port}"))
            .arg(format!("--advertise-client-urls=http://127.0.0.1:{port}"))
            .args(["--listen-peer-urls=http://127.0.0.1:0", "--unsafe-no-fsync"]);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        command
    };
    let ready = |port| {
        let url = format!("http://127.0.0.1:{port}/v3/cluster/member/list");
        http("POST", &url, &[], "{}").is_ok_and(|members| members.body.contains(&member))
    };
    sandbox.serve("etcd", command, ready)
}
