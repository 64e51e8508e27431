//! A static pool whose instance type has sold out.

use fleetwright_lab::{Json, Kind, deployment};
use serde_json::{Value, json};

use super::member::*;
use crate::support::*;

fn gpu_pool(replicas: usize) -> Value {
    let taints = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    let spec =
        json!({"replicas": replicas, "limits": null, "template": {"spec": {"taints": taints}}});
    let pool = with(budgeted("gpu", "1"), json!({"spec": spec}));
    requiring(pool, "node.kubernetes.io/instance-type", &["g5.xlarge"])
}

#[test]
fn the_churn_breaker_frees_another_pools_pod_loses_no_node_and_lets_go_afterwards() -> Result {
    let (dev, receiver) = (Member::start("dev")?, Receiver::start());
    let project = synced(&dev, &budgeted("web", "1"));
    project.put(&gpu_pool(2)).push();
    project.run(&["sync"]).exits(0);
    let initialized = || {
        claims_of(&dev, "gpu")
            .iter()
            .filter(|it| it.is("Initialized"))
            .count()
    };
    wait_until("the GPU nodes", || Ok(initialized() == 2))?;
    let real_nodes = names(&dev, Kind::NODE)?;
    let hub = project.hub_with(&receiver.config());
    let alerts = || {
        Vec::from_iter(
            receiver
                .messages()
                .iter()
                .map(|it| json!([it["code"], it["status"]])),
        )
    };

    dev.cloud().sell_out("g5.xlarge");
    project.put(&gpu_pool(6)).push();
    let status = hub.await_cluster("status", "dev", |it| codes(it).contains(&"claim-churn"));
    assert_eq!(status["health"], "failing");
    dev.create(&deployment("shop", 1, &json!({})))?;
    receiver.await_message(|message| message["code"] == "claim-churn");
    let hub_total = || {
        anyhow::Ok(sample(
            &hub.get("/metrics").body,
            "fleetwright_launch_failures_total ",
            "",
        ))
    };
    let before = hub_total()?;
    wait_until("each dead claim to be counted", || {
        Ok(hub_total()? >= before + 10.0)
    })?;
    // Karpenter provisions nothing while this is so. A pod can slip through between two claims.
    let is_synced = || {
        anyhow::Ok(
            sample(
                &dev.karpenter.metrics()?,
                "karpenter_cluster_state_synced",
                "",
            ) == 1.0,
        )
    };
    wait_until("the churn to stall Karpenter", || Ok(!is_synced()?))?;
    // With no memory, a command finds it from the Events.
    let status = project.read(&["status"]).exits(1);
    status.says("claim-churn").says("insufficient capacity");

    let revision =
        (project.configure("health: {churnBreaker: true}\ndrift: {heal: always}")).push();
    let live = || dev.get(Kind::NODE_POOL, "gpu").unwrap()["spec"].take();
    wait_until("the cap", || Ok(live()["limits"]["nodes"] == "2"))?;
    wait_until("the stall to end", is_synced)?;
    dev.await_ready("shop")?;
    assert_eq!(
        json!([live()["replicas"], live()["limits"]["nodes"]]),
        json!([6, "2"])
    );
    hub.await_in_sync("dev", &revision);
    let mark = dev.mark()?;
    project.run(&["sync"]).exits(0);
    assert_eq!(writes(&dev, mark), NO_WRITES);
    for run in [
        project.read(&["drift"]),
        project.read(&["status"]),
        project.operate(&hub, &["history"]),
    ] {
        run.says("the churn breaker caps it at 2 nodes");
    }

    dev.cloud().restock("g5.xlarge");
    wait_until("the breaker to let go", || {
        Ok(live()["limits"].is_null() && initialized() == 6)
    })?;
    assert!(names(&dev, Kind::NODE)?.is_superset(&real_nodes));
    assert_eq!(dev.nodes.most_at_once(is_draining)?, 0);
    receiver.await_message(|message| message["status"] == "resolved");
    assert_eq!(
        json!(alerts()),
        json!([["claim-churn", "firing"], ["claim-churn", "resolved"]])
    );
    Ok(())
}
