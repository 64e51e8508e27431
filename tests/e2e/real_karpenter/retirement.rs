//! Retiring a pool that has nodes and pods.

use fleetwright_lab::{Json, Kind, Recorder, Sandbox, wait_minutes_for};
use serde_json::{Value, json};

use super::member::*;
use crate::support::*;

/// From when Karpenter picks a node until it is drained. Its machine may then take a while to go.
fn uses_budget(claim: &Value) -> bool {
    (claim.is("DisruptionReason") || claim.is_deleting()) && !claim.is("InstanceTerminating")
}

/// Gives the states of `web`, whose budgets never changed.
fn states_of_web(pools: &Recorder, web: &Value) -> Result<Vec<Value>> {
    let events = pools.events()?.into_iter();
    let states = events.map(|mut event| event["object"].take());
    let states: Vec<_> = states.filter(|pool| pool.name() == "web").collect();
    let budgets = |pool: &Value| pool["spec"]["disruption"]["budgets"].clone();
    assert!(states.iter().all(|pool| budgets(pool) == budgets(web)));
    Ok(states)
}

/// Deleting a pool would drain what is left of it at once.
fn assert_deleted_after_its_claims(pools: &Recorder, claims: &Recorder) -> Result {
    let versions = |recorder: &Recorder, is_wanted: fn(&Value) -> bool| {
        let events = recorder.events()?.into_iter();
        let of_web = events.filter(|it| it["object"].name().starts_with("web") && is_wanted(it));
        let version = |it: Value| it["object"]["metadata"]["resourceVersion"].text().parse();
        anyhow::Ok(
            of_web
                .map(version)
                .collect::<anyhow::Result<Vec<u64>, _>>()?,
        )
    };
    let deleted = versions(pools, |it| {
        it["type"] == "DELETED" || it["object"].is_deleting()
    })?;
    let gone = versions(claims, |it| it["type"] == "DELETED")?;
    assert_eq!(gone.len(), 5);
    assert!(
        deleted.iter().min() > gone.iter().max(),
        "{deleted:?} {gone:?}"
    );
    Ok(())
}

#[test]
fn a_renamed_pool_drains_within_its_budget_though_sync_is_killed_halfway() -> Result {
    let (dev, web) = (Member::start("dev")?, budgeted("web", "2"));
    let project = synced(&dev, &web);
    dev.run("shop", 5)?;
    let pools = Recorder::start(&dev, Kind::NODE_POOL)?;
    project.remove("web").put(&budgeted("site", "1")).push();
    let plan = project.run(&["plan", "--allow", "retire"]).exits(1);
    let change = plan.change("web");
    assert_eq!(
        json!([change["renamedTo"], change["nodes"]["replaced"]]),
        json!(["site", 5])
    );

    let sandbox = Sandbox::new()?;
    let sync = project.command(&["sync", "--allow", "retire", "--wait"]);
    let sync = sandbox.spawn("sync", &sync)?;
    wait_until("the first node to go", || {
        Ok(claims_of(&dev, "web").len() < 5)
    })?;
    drop(sync);

    // Consent is on the object now, so the flag is not needed again.
    project.run(&["sync"]).exits(1).says("it is retiring, with");
    let mut sync = sandbox.spawn("sync-again", &project.command(&["sync", "--wait"]))?;
    let status = wait_minutes_for("the retirement", || sync.exited())?;
    assert!(status.success(), "{}", sync.output());
    assert_eq!(dev.try_get(Kind::NODE_POOL, "web")?, None);
    assert_eq!(dev.claims.most_at_once(uses_budget)?, 2);
    assert!(!states_of_web(&pools, &web)?.is_empty());
    assert_deleted_after_its_claims(&pools, &dev.claims)?;
    dev.await_ready("shop")?;
    assert_eq!(claims_of(&dev, "site").len(), 5);
    Ok(())
}

#[test]
fn a_static_pool_steps_down_within_its_budget_across_a_killed_hub() -> Result {
    let fixed = |name| {
        with(
            budgeted(name, "2"),
            json!({"spec": {"replicas": 5, "limits": null}}),
        )
    };
    let (dev, web) = (Member::start("dev")?, fixed("web"));
    let project = synced(&dev, &web);
    dev.run("shop", 5)?;
    let pools = Recorder::start(&dev, Kind::NODE_POOL)?;
    project.configure("retire: [{name: web}]");
    project.remove("web").put(&fixed("site")).push();

    let hub = project.hub();
    wait_until("the first step", || {
        Ok(dev.get(Kind::NODE_POOL, "web")?["spec"]["replicas"] != 5)
    })?;
    drop(hub);
    let _hub = project.hub();
    wait_until("the pool to go", || {
        Ok(dev.try_get(Kind::NODE_POOL, "web")?.is_none())
    })?;

    let states = states_of_web(&pools, &web)?;
    let mut steps = Vec::from_iter(states.iter().map(|pool| &pool["spec"]["replicas"]));
    steps.dedup();
    assert_eq!(steps, [5, 3, 1, 0]);
    assert_eq!(dev.claims.most_at_once(uses_budget)?, 2);
    assert_deleted_after_its_claims(&pools, &dev.claims)?;
    dev.await_ready("shop")?;
    assert_eq!(claims_of(&dev, "site").len(), 5);
    Ok(())
}
