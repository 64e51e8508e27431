//! Runs the controller where it can reach only its API server and the imitation of AWS.
//!
//! It opens its metrics and health ports on every interface, and has no setting against that. So
//! it gets a network namespace with nothing but loopback. Connections cross that through Unix
//! sockets.

use std::io::{Write, read_to_string};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::net::{TcpStream, UnixListener};
use tokio::task::JoinSet;

use crate::aws::REGION;
use crate::{Cloud, Cluster, Kubeconfig, Process, Sandbox, User, net, tool, tools};

/// etcd 3.4 cannot serve a list as a stream.
pub const NO_WATCH_LIST: (&str, &str) = ("KUBE_FEATURE_WatchListClient", "false");

/// Addresses within the namespace, where no port is taken.
const API_SERVER: &str = "https://127.0.0.1:6443";
const AWS: &str = "http://127.0.0.1:4566";

/// Forwards two ports out, each to the socket of that name, and the metrics in. Then it runs the
/// controller, and restarts it as a kubelet would: it exits when a busy machine costs it its Lease.
const FORWARD_AND_RUN: &str = r#"
for port in 6443 4566; do
    "$1" "TCP-LISTEN:$port,bind=127.0.0.1,fork,nodelay,backlog=128" "UNIX-CONNECT:$port.sock" &
    "$1" -u /dev/null "TCP:127.0.0.1:$port,retry=600,interval=0.1" || exit
done
"$1" UNIX-LISTEN:metrics.sock,fork TCP:127.0.0.1:8080 &
until "$2"; do sleep 1; done
"#;

pub struct Controller {
    pub process: Process,
    _servers: JoinSet<std::io::Result<()>>,
}

impl Controller {
    pub fn start(sandbox: &Sandbox, cluster: &Cluster, name: &str, cloud: &Cloud) -> Result<Self> {
        let folder = sandbox.path();
        let servers = serve_sockets(folder, cluster, cloud)?;
        let context = cluster.context().server(API_SERVER);
        let context = context.token(&cluster.token(User::Karpenter));
        (Kubeconfig::default().with(name, context)).write(folder.join("karpenter.kubeconfig"))?;

        let mut command = Command::new(tool("bwrap")?);
        command.current_dir(folder);
        command.args([
            "--unshare-net",
            "--ro-bind",
            "/",
            "/",
            "--dev",
            "/dev",
            "--clearenv",
        ]);
        command.arg("--bind").args([folder, folder]);
        for (key, value) in [
            ("KUBECONFIG", "karpenter.kubeconfig"),
            NO_WATCH_LIST,
            ("AWS_ENDPOINT_URL", AWS),
            ("AWS_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            // It then takes on-demand prices from its own table.
            ("ISOLATED_VPC", "true"),
            ("CLUSTER_NAME", name),
            ("CLUSTER_ENDPOINT", API_SERVER),
            ("CLUSTER_CA_BUNDLE", &BASE64_STANDARD.encode(cluster.ca())),
            ("LEADER_ELECTION_NAMESPACE", "kube-system"),
            (
                "FEATURE_GATES",
                "StaticCapacity=true,NodeOverlay=true,NodeRepair=true",
            ),
        ] {
            command.args(["--setenv", key, value]);
        }
        command.args(["/bin/sh", "-c", FORWARD_AND_RUN, "karpenter"]);
        command
            .arg(tool("socat")?)
            .arg(tools::karpenter()?.join("controller"));
        Ok(Self {
            process: sandbox.spawn("karpenter", &command)?,
            _servers: servers,
        })
    }
}

/// The controller's page of Prometheus metrics.
pub fn metrics(folder: &Path) -> Result<String> {
    let mut socket = UnixStream::connect(folder.join("metrics.sock"))?;
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    let answer = read_to_string(socket)?;
    let (_, page) = answer.split_once("\r\n\r\n").context("no metrics")?;
    Ok(page.to_owned())
}

fn serve_sockets(
    folder: &Path,
    cluster: &Cluster,
    cloud: &Cloud,
) -> Result<JoinSet<std::io::Result<()>>> {
    let _inside = net::runtime()?.enter();
    let mut servers = JoinSet::new();
    let aws = UnixListener::bind(folder.join("4566.sock"))?;
    servers.spawn(axum::serve(aws, cloud.router()).into_future());
    let api_server = UnixListener::bind(folder.join("6443.sock"))?;
    let address = cluster.url().trim_start_matches("https://");
    servers.spawn(forward(api_server, address.to_owned()));
    Ok(servers)
}

async fn forward(listener: UnixListener, address: String) -> std::io::Result<()> {
    loop {
        let ((mut client, _), address) = (listener.accept().await?, address.clone());
        tokio::spawn(async move {
            let mut server = TcpStream::connect(address).await?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
