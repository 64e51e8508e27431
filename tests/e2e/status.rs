//! `status`.

use fleetwright_lab::{self as lab, Kind};
use serde_json::json;

use crate::support::*;

#[test]
fn status_shows_conditions_nodes_and_use_against_limits_and_then_a_lost_class() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let unjudged = project.run(&["status"]).cluster("dev");
    assert_ne!(
        unjudged["health"], "healthy",
        "nothing has said that the pool is ready"
    );

    let karpenter = dev.start_karpenter()?;
    karpenter.demand("web", 2);
    let status = |wanted: &str, condition: fn(&serde_json::Value) -> bool| {
        lab::wait_for(wanted, || {
            Some(project.run(&["status"])).filter(|run| condition(&run.cluster("dev")))
        })
    };
    let healthy = status("two nodes", |dev| {
        dev["health"] == "healthy" && dev["pools"][0]["readyNodes"] == 2
    })?;
    let pool = healthy.exits(0).cluster("dev")["pools"][0].take();
    let cores = |claim: &serde_json::Value| {
        claim["status"]["capacity"]["cpu"]
            .as_str()?
            .parse::<u32>()
            .ok()
    };
    let used: u32 = dev.list(Kind::NODE_CLAIM)?.iter().filter_map(cores).sum();
    assert_eq!(pool["usage"]["cpu"], json!({"used": used, "limit": 1000}));
    assert!(pool["conditions"].to_string().contains("NodeClassReady"));
    project.read(&["status"]).says(&format!("{used} of 1000"));

    dev.delete(Kind::EC2_NODE_CLASS, "general")?;
    let failing = status("the pool fails", |dev| dev["health"] == "failing")?;
    failing
        .exits(1)
        .says("pool-not-ready")
        .says("NodeClassTerminating");
    Ok(())
}
