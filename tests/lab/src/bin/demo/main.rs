//! Runs the real hub over a small fleet with something to show, until interrupted.

mod member;
mod past;
mod pods;
mod screenshots;
mod stage;
mod story;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use fleetwright_lab::git::Repo;
use fleetwright_lab::{Json, Process, Sandbox, http, tool, wait_for, wait_minutes_for};
use serde_json::Value;
use tokio::signal::unix::{Signal, SignalKind, signal};

use stage::{KarpenterKind, Stage};
use story::PRIVATE;

const BANNER: &str = "This is a demo. Its prices, its workloads and its past week are made up.";

/// Runs the Fleetwright hub over five local API servers, until Ctrl-C.
#[derive(Parser)]
struct Args {
    /// The fleetwright program
    #[arg(long, value_name = "PATH")]
    fleetwright: PathBuf,
    /// The dashboard's address; a free port is used if this one is taken
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// What launches and replaces the nodes
    #[arg(long, value_name = "KIND", default_value = "stand-in")]
    karpenter: KarpenterKind,
    /// Add so many simulated clusters
    #[arg(long, value_name = "N", default_value_t = 0)]
    simulated: usize,
    /// Save a picture of each page here: light and dark, wide and narrow
    #[arg(long, value_name = "DIR")]
    screenshots: Option<PathBuf>,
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
    if let Some(folder) = &args.screenshots {
        screenshots::take(&format!("http://{}", demo.address), folder)?;
    }
    println!("{}", demo.guide());
    demo.run_until(signals).await
}

/// The fields are dropped, and so stopped, from top to bottom.
struct Demo {
    _agent: Process,
    hub: Process,
    stage: Stage,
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
        let (sandbox, stage) = (Sandbox::new()?, Stage::set(args.karpenter, args.simulated)?);
        let kubeconfig = sandbox.path().join("kubeconfig");
        stage.contexts.write(&kubeconfig)?;
        let repo = story::repository(args.simulated, args.karpenter)?;
        let command = |words: &[&str]| {
            let mut command = Command::new(&fleetwright);
            command.args(words).args(["--repo", "origin.git"]);
            command.current_dir(repo.origin().with_file_name(""));
            command.arg("--kubeconfig").arg(&kubeconfig);
            command
        };
        eprintln!("Delivering the fleet, and launching its nodes...");
        let synced = command(&["sync", "--all-at-once", "--timeout", "5m"]).output()?;
        if !synced.status.success() {
            bail!(
                "the first sync failed:\n{}",
                String::from_utf8_lossy(&[synced.stdout, synced.stderr].concat())
            );
        }
        story::launch(&stage)?;

        eprintln!("Starting the hub...");
        let address = free_address(args.listen)?;
        let (mut command_of_hub, data) = (
            command(&["hub", "--listen", &address.to_string(), "--banner", BANNER]),
            sandbox.path().join("hub"),
        );
        command_of_hub.arg("--data-dir").arg(&data);
        let ask = |route: &str| {
            http("GET", &format!("http://{address}/api/v1/{route}"), &[], "")
                .ok()?
                .json()
                .ok()
        };
        // A first run makes the store, and says what the past is to lead up to.
        let first = sandbox.spawn("first-hub", &command_of_hub)?;
        let is_priced = |it: &Value| {
            it["clusters"]
                .items()
                .iter()
                .all(|it| it["totals"]["usdPerHour"].is_number())
        };
        let capacity = wait_minutes_for("the prices", || Ok(ask("capacity").filter(is_priced)))
            .with_context(|| first.output())?;
        let fleet = wait_for("the fleet", || ask("fleet"))?;
        drop(first);
        past::make_up(&data.join("store.sqlite"), &capacity, &fleet)?;
        let hub = sandbox.spawn("hub", &command_of_hub)?;
        wait_for("the hub", || ask("fleet")).with_context(|| hub.output())?;

        eprintln!("Connecting {PRIVATE} through an agent...");
        let (url, token) = (format!("http://{address}"), sandbox.path().join("token"));
        let added = command(&["agents", "add", PRIVATE, "--hub", &url]).output()?;
        std::fs::write(&token, added.stdout)?;
        let mut agent = command(&[
            "agent",
            "--hub",
            &url,
            "--cluster",
            PRIVATE,
            "--context",
            PRIVATE,
        ]);
        let agent = sandbox.spawn("agent", agent.arg("--token-file").arg(token))?;
        story::tell(&stage, &repo, ask).with_context(|| hub.output() + &agent.output())?;
        Ok(Self {
            _agent: agent,
            hub,
            stage,
            repo,
            _sandbox: sandbox,
            fleetwright,
            kubeconfig,
            address,
        })
    }

    fn guide(&self) -> String {
        let kubectl = tool("kubectl").unwrap_or_else(|_| "kubectl".into());
        let [fleetwright, kubectl, kubeconfig, fleet, log] = [
            &self.fleetwright,
            &kubectl,
            &self.kubeconfig,
            self.repo.workdir(),
            self.hub.log(),
        ]
        .map(quoted);
        let address = self.address;
        format!(
            r#"
The dashboard is at http://{address}

  prod-ap   The static pool `gpu` churns, since its instance type has sold out
  prod-us   An arm64 node carries the label of a team whose pool says amd64
  prod-eu   The hub reaches it only through an agent, which dials out
  staging   Someone has edited a pool by hand. Revert it on the Drift page
  prod-*    A new CPU limit has passed the canary. Approve it on the Rollout page

Try these too, in another terminal.

1. Edit a cluster by hand. The page shows it at once, and the nodes are replaced:

   {kubectl} --kubeconfig {kubeconfig} --context prod-eu patch nodepool general --type merge -p '{{"spec":{{"template":{{"spec":{{"expireAfter":"1h"}}}}}}}}'

2. Push a change that replaces every node, and watch it go through the canary:

   (cd {fleet} && sed -i.bak 's/owner: platform/owner: infra/' policies/class.yaml && git commit -am 'Retag the nodes' && git push)

3. Watch the canary's nodes come and go:

   {kubectl} --kubeconfig {kubeconfig} --context dev get nodeclaims --watch

4. Ask on the command line:

   {fleetwright} status --hub http://{address}

The hub logs to {log}. Ctrl-C stops everything and removes these files."#
        )
    }

    async fn run_until(&mut self, signals: [Signal; 3]) -> Result<()> {
        let [mut interrupt, mut terminate, mut hangup] = signals;
        loop {
            tokio::select! {
                _ = interrupt.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                _ = hangup.recv() => return Ok(()),
                () = tokio::time::sleep(Duration::from_secs(3)) => {}
            }
            // A node can go while its pods are being made. The next round mends that.
            self.stage
                .cast
                .iter()
                .for_each(|it| drop(it.follow_nodes()));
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
