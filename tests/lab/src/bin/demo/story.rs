//! What happens in the demo's fleet.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use fleetwright_lab::git::Repo;
use fleetwright_lab::{Json, Kind, checkout, wait_for};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::member::{Member, Workload};
use crate::stage::{KarpenterKind, Stage};

/// The clusters of `tests/lab/demo/fleet.yaml`, and the replicas of [`SHOP`] in each.
pub const CAST: [(&str, usize); 5] = [
    ("dev", 2),
    ("staging", 3),
    ("prod-eu", 9),
    ("prod-us", 7),
    ("prod-ap", 5),
];
/// It is reached through an agent.
pub const PRIVATE: &str = "prod-eu";
/// In days, for each pin of that file in turn.
const IMAGE_AGES: [i64; 3] = [11, 46, 124];
const STAGING: usize = 1;
const PROD_US: usize = 3;
const PROD_AP: usize = 4;

const SHOP: Workload = Workload {
    name: "shop",
    node_selector: &[("karpenter.sh/nodepool", "general")],
    pool: "general",
};
const CHECKOUT: Workload = Workload {
    name: "checkout",
    node_selector: &[("team", "payments")],
    pool: "payments",
};
const LEDGER: Workload = Workload {
    name: "ledger",
    node_selector: &[("team", "payments"), ("kubernetes.io/arch", "arm64")],
    pool: "shared-arm",
};

pub fn extra_name(number: usize) -> String {
    format!("edge-{number:03}")
}

pub fn repository(extras: usize, karpenter: KarpenterKind) -> Result<Repo> {
    let repo = Repo::new();
    copy(&checkout().join("tests/lab/demo"), repo.workdir())?;
    // The real controller's cloud has only the image that the file names.
    if matches!(karpenter, KarpenterKind::StandIn) {
        let mut text = fs::read_to_string(repo.workdir().join("fleet.yaml"))?;
        for days in IMAGE_AGES {
            let released = Timestamp::now() - SignedDuration::from_hours(24 * days);
            text = text.replacen(
                "image: v20260101",
                &released.strftime("image: 'v%Y%m%d'").to_string(),
                1,
            );
        }
        repo.write("fleet.yaml", text);
    }
    let extra = |number| {
        let region = ["eu", "us", "ap"][number % 3];
        json!({"name": extra_name(number), "labels": {"env": "edge", "region": region}})
    };
    repo.write(
        "edge.json",
        Value::from_iter((0..extras).map(extra)).to_string(),
    );
    repo.commit("Describe the fleet");
    repo.git(&["branch", "--set-upstream-to=origin/main"]);
    // So that the suggested commit works for someone who has no Git identity.
    repo.git(&["config", "user.name", "Fleetwright demo"]);
    repo.git(&["config", "user.email", "demo@fleetwright.invalid"]);
    Ok(repo)
}

pub fn launch(stage: &Stage) -> Result<()> {
    for (member, (_, replicas)) in stage.cast.iter().zip(CAST) {
        member.deploy(&SHOP, replicas)?;
        member.deploy(&CHECKOUT, replicas / 2)?;
    }
    (0..stage.extras).try_for_each(|extra| stage.simulator.populate(extra, 3 + extra % 7))?;
    stage.cast.iter().try_for_each(Member::settle)?;
    stage.cast.iter().try_for_each(Member::follow_nodes)
}

/// `ask` reads a route of the hub's API.
pub fn tell(stage: &Stage, repo: &Repo, ask: impl Fn(&str) -> Option<Value>) -> Result<()> {
    let until_at_rest = |revision: &str| {
        let is_done = |it: &Value| it["state"] == "complete" && it["revision"] == revision.trim();
        wait_for("the rollout", || ask("rollout").filter(is_done))
    };
    until_at_rest(&repo.git(&["rev-parse", "HEAD"]))?;
    let (file, name) = (
        repo.workdir().join("fleet.yaml"),
        format!("name: {PRIVATE},"),
    );
    fs::write(
        &file,
        fs::read_to_string(&file)?.replace(&name, &format!("{name} via: agent,")),
    )?;
    until_at_rest(&repo.commit(&format!("Reach {PRIVATE} through its agent")))?;
    let is_linked = |it: &Value| it["agent"]["connected"] == true;
    wait_for("the agent", || {
        ask(&format!("clusters/{PRIVATE}")).filter(is_linked)
    })?;
    eprintln!("Staging some trouble...");
    let text = fs::read_to_string(&file)?.replace("cpuLimit: 100", "cpuLimit: 160");
    fs::write(file, text.replace("cpuLimit: 800", "cpuLimit: 1200"))?;
    repo.commit("Raise the CPU limits for the winter sale");
    let await_concern = |what: &str| {
        let is_there = |fleet: &Value| {
            fleet["attention"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|it| it["what"] == what)
        };
        wait_for(what, || ask("fleet").filter(is_there)).map(drop)
    };
    await_concern("awaiting-approval")?;

    let edit =
        json!({"spec": {"limits": {"cpu": 400}, "disruption": {"consolidateAfter": "Never"}}});
    stage.cast[STAGING]
        .api
        .as_manager("kubectl-edit")
        .merge_patch(Kind::NODE_POOL, "general", &edit)?;
    stage.cast[PROD_US].deploy(&LEDGER, 1)?;
    stage.cast[PROD_AP].sell_out("g5.xlarge");
    stage.cast[PROD_AP].add_pending_job()?;
    let api = &stage.cast[PROD_AP].api;
    // Two nodes are lost, and cannot be bought back. For just one, Karpenter retries slowly.
    let claims = api.list(Kind::NODE_CLAIM)?;
    let gpus = claims.iter().filter(|it| it.name().starts_with("gpu-"));
    for claim in gpus.take(2) {
        api.delete(Kind::NODE_CLAIM, claim.name())?;
    }
    ["drifted", "nonconforming-node", "claim-churn"]
        .into_iter()
        .try_for_each(await_concern)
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
