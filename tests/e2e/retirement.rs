//! Renaming a pool that has nodes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use fleetwright_lab::{
    self as lab, Cluster, Kind, Kubeconfig, Proxy, Sandbox, StandIn, Verdict, try_wait_for,
};
use serde_json::{Value, json};

use crate::support::*;

fn budgeted(name: &str, nodes: &str) -> Value {
    let disruption = json!({"consolidateAfter": "Never", "budgets": [{"nodes": nodes}]});
    with(pool(name), json!({"spec": {"disruption": disruption}}))
}

fn fixed(name: &str) -> Value {
    with(
        budgeted(name, "2"),
        json!({"spec": {"replicas": 5, "limits": null}}),
    )
}

/// Pool `web` just before one of our writes to it.
#[derive(Debug)]
struct Moment {
    method: String,
    spec: Value,
    claims: usize,
}

/// Pool `web` with five nodes, behind a proxy that looks at it before each of our writes.
struct Stage {
    project: Project,
    stand_in: StandIn,
    moments: Arc<Mutex<Vec<Moment>>>,
    _proxy: Proxy,
}

impl Stage {
    fn set(dev: &Cluster, web: &Value) -> Result<Self> {
        let (proxy, stand_in) = (Proxy::start(dev)?, dev.start_stand_in()?);
        let contexts = Kubeconfig::default().with("dev", dev.context().server(proxy.url()));
        let project = Project::with_contexts(&["dev"], &contexts);
        project.put(web).push();
        project.run(&["sync"]).exits(0);
        stand_in.demand("web", 5);
        stand_in.settle()?;

        let (api, moments) = (dev.as_manager("witness"), Arc::<Mutex<Vec<_>>>::default());
        let seen = Arc::clone(&moments);
        proxy.intercept(move |request| {
            if request.method != "GET" && request.path.contains("/nodepools/web") {
                seen.lock().unwrap().push(Moment {
                    method: request.method.clone(),
                    spec: api.get(Kind::NODE_POOL, "web").unwrap()["spec"].take(),
                    claims: claims_of(&api, "web").len(),
                });
            }
            Verdict::Forward
        });
        Ok(Self {
            project,
            stand_in,
            moments,
            _proxy: proxy,
        })
    }

    /// Every write found the budgets as they were, and no delete found a claim.
    fn assert_safe(&self, web: &Value) {
        let moments = self.moments.lock().unwrap();
        assert_eq!(moments.last().unwrap().method, "DELETE");
        for moment in moments.iter() {
            assert_eq!(
                moment.spec["disruption"]["budgets"],
                web["spec"]["disruption"]["budgets"]
            );
            assert!(
                moment.method != "DELETE" || moment.claims == 0,
                "{moments:#?}"
            );
        }
    }
}

#[test]
fn a_renamed_pool_is_deleted_only_once_empty_though_sync_is_killed_halfway() -> Result {
    let (dev, web) = (lab::cluster()?, budgeted("web", "1"));
    let stage = Stage::set(&dev, &web)?;
    let (project, stand_in) = (&stage.project, &stage.stand_in);
    project.remove("web").put(&budgeted("site", "1")).push();
    let change = project
        .run(&["plan", "--allow", "retire"])
        .exits(1)
        .change("web");
    assert_eq!(
        [&change["renamedTo"], &change["nodes"]["replaced"]],
        [&json!("site"), &json!(5)]
    );

    stand_in.pause_replacing();
    let sandbox = Sandbox::new()?;
    let mut sync = sandbox.spawn(
        "sync",
        &project.command(&["sync", "--allow", "retire", "--wait"]),
    )?;
    let is_fenced = || dev.get(Kind::NODE_POOL, "web").unwrap()["spec"]["limits"]["cpu"] == "0";
    sync.wait_until("the pool is fenced", is_fenced)?;
    drop(sync);

    // Consent is on the object now, so the flag is not needed again.
    project
        .run(&["sync"])
        .exits(1)
        .says("it is retiring, with 5 nodes left");
    stand_in.resume_replacing();
    project.run(&["sync", "--wait"]).exits(0);
    stage.assert_safe(&web);
    assert_eq!(claims_of(&dev, "site").len(), 5);
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_static_pool_steps_down_within_its_budget_across_a_killed_hub() -> Result {
    let (dev, web) = (lab::cluster()?, fixed("web"));
    let stage = Stage::set(&dev, &web)?;
    // No claim can go until this is lifted, so the hub is killed in the middle of the first step.
    let hold_claims = |finalizers: Value| -> Result {
        for claim in claims_of(&dev, "web") {
            let name = claim["metadata"]["name"].as_str().unwrap();
            dev.merge_patch(
                Kind::NODE_CLAIM,
                name,
                &json!({"metadata": {"finalizers": finalizers}}),
            )?;
        }
        Ok(())
    };
    hold_claims(json!(["karpenter.sh/termination", "example.com/drain"]))?;
    let project = stage.project.configure("retire: [{name: web}]");
    project.remove("web").put(&fixed("site")).push();

    let hub = project.hub();
    hub.await_cluster("plan", "dev", |plan| {
        plan.to_string().contains("yet to finish draining")
    });
    drop(hub);
    stage.stand_in.settle()?;
    assert_eq!(dev.get(Kind::NODE_POOL, "web")?["spec"]["replicas"], 3);
    hold_claims(json!([]))?;
    let _hub = project.hub();
    try_wait_for("the pool is gone", || {
        Ok(dev.try_get(Kind::NODE_POOL, "web")?.is_none().then_some(()))
    })?;

    stage.assert_safe(&web);
    let moments = stage.moments.lock().unwrap();
    let steps: BTreeSet<_> = moments
        .iter()
        .map(|moment| moment.spec["replicas"].as_u64().unwrap())
        .collect();
    assert_eq!(steps, [0, 1, 3, 5].into());
    assert!(
        moments
            .iter()
            .all(|moment| moment.spec["replicas"] == moment.claims),
        "{moments:#?}"
    );
    Ok(())
}
