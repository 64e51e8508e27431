//! Runs the real hub over real API servers, each with the Karpenter stand-in, until interrupted.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use fleetwright_lab::git::Repo;
use fleetwright_lab::{
    Cluster, Karpenter, Kubeconfig, Lab, Process, Sandbox, checkout, http, in_parallel, tool,
};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The example to deliver, a folder of `fleet-examples`.
const FLEET: &str = "small";
const POOL: &str = "default";
/// Its clusters, and the nodes that each wants of the pool.
const CLUSTERS: [(&str, usize); 3] = [("dev", 2), ("staging", 3), ("prod", 6)];

/// Runs the Fleetwright hub over three local API servers, until Ctrl-C.
#[derive(Parser)]
struct Args {
    /// The fleetwright program
    #[arg(long, value_name = "PATH")]
    fleetwright: PathBuf,
    /// The dashboard's address; a free port is used if this one is taken
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    // From here on a signal waits its turn, so that all is stopped in order, even during start-up.
    let signals = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ];
    let mut demo = Demo::start(&args)?;
    println!("{}", demo.guide()?);
    demo.run_until(signals).await
}

/// The fields are dropped, and so stopped, from top to bottom.
struct Demo {
    hub: Process,
    _stand_ins: Vec<Karpenter>,
    _clusters: Vec<Cluster>,
    repo: Repo,
    _sandbox: Sandbox,
    fleetwright: PathBuf,
    kubeconfig: PathBuf,
    address: SocketAddr,
}

impl Demo {
    fn start(args: &Args) -> Result<Self> {
        let program = &args.fleetwright;
        let fleetwright = program
            .canonicalize()
            .with_context(|| format!("cannot find {}", program.display()))?;
        let sandbox = Sandbox::new()?;
        let repo = Repo::new();
        copy(&checkout().join("fleet-examples"), repo.workdir())?;
        repo.commit("Add the example fleets");
        repo.git(&["branch", "--set-upstream-to=origin/main"]);
        // So that the suggested commit works for someone who has no Git identity.
        repo.git(&["config", "user.name", "Fleetwright demo"]);
        repo.git(&["config", "user.email", "demo@fleetwright.invalid"]);

        eprintln!("Starting etcd and {} API servers...", CLUSTERS.len());
        let lab = Lab::start()?;
        let clusters = in_parallel(CLUSTERS, |_| Cluster::start(&lab))?;
        let mut contexts = Kubeconfig::default();
        let mut stand_ins = Vec::new();
        for (cluster, (name, nodes)) in clusters.iter().zip(CLUSTERS) {
            let karpenter = cluster.start_karpenter()?;
            karpenter.demand(POOL, nodes);
            stand_ins.push(karpenter);
            contexts = contexts.with(name, cluster.context());
        }
        let kubeconfig = sandbox.path().join("kubeconfig");
        contexts.write(&kubeconfig)?;

        eprintln!("Starting the hub...");
        let address = free_address(args.listen)?;
        let mut command = Command::new(&fleetwright);
        command.args(["hub", "--path", FLEET, "--listen", &address.to_string()]);
        command.arg("--repo").arg(repo.origin());
        command.arg("--kubeconfig").arg(&kubeconfig);
        command.arg("--data-dir").arg(sandbox.path().join("hub"));
        let mut hub = sandbox.spawn("hub", &command)?;
        let readyz = format!("http://{address}/readyz");
        hub.wait_until("the hub to be ready", || {
            http("GET", &readyz, &[], "").is_ok_and(|answer| answer.status == 200)
        })?;
        Ok(Self {
            hub,
            _stand_ins: stand_ins,
            _clusters: clusters,
            repo,
            _sandbox: sandbox,
            fleetwright,
            kubeconfig,
            address,
        })
    }

    fn guide(&self) -> Result<String> {
        let [fleetwright, kubectl, kubeconfig, origin, fleet, log] = [
            &self.fleetwright,
            &tool("kubectl")?,
            &self.kubeconfig,
            self.repo.origin(),
            &self.repo.workdir().join(FLEET),
            self.hub.log(),
        ]
        .map(quoted);
        let address = self.address;
        Ok(format!(
            r#"
The dashboard is at http://{address}

Try these in another terminal.

1. Push a change. It raises every CPU limit tenfold, and each cluster gets its own value:

   (cd {fleet} && sed -i.bak -E 's/(cpuLimit: *[0-9]+)/\10/' fleet.yaml && rm fleet.yaml.bak && git commit -am 'Raise the CPU limits' && git push)

2. Edit a cluster by hand. The dashboard shows the config drift, and the stand-in for Karpenter replaces the nodes:

   {kubectl} --kubeconfig {kubeconfig} --context prod patch nodepool {POOL} --type merge -p '{{"spec":{{"template":{{"spec":{{"expireAfter":"1h"}}}}}}}}'

3. Ask for the drift report:

   {fleetwright} drift --repo {origin} --path {FLEET} --kubeconfig {kubeconfig}

The hub logs to {log}. Ctrl-C stops everything and removes these files."#
        ))
    }

    async fn run_until(&mut self, signals: [Signal; 3]) -> Result<()> {
        let [mut interrupt, mut terminate, mut hangup] = signals;
        loop {
            tokio::select! {
                _ = interrupt.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                _ = hangup.recv() => return Ok(()),
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
            }
            if let Some(status) = self.hub.exited()? {
                bail!("the hub ended ({status}):\n{}", self.hub.output());
            }
        }
    }
}

fn free_address(wanted: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind(wanted).or_else(|_| TcpListener::bind((wanted.ip(), 0)));
    Ok(listener
        .with_context(|| format!("cannot listen on {}", wanted.ip()))?
        .local_addr()?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            copy(&source, &target)?;
        } else {
            fs::copy(&source, &target)?;
        }
    }
    Ok(())
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    {
        path.into_owned()
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}
