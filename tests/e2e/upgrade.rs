//! What an earlier release stored opens whole, and the upgrade replaces no node.

use std::fs;
use std::path::Path;

use fleetwright_lab::{self as lab, Cluster, Kind, StandIn};
use serde_json::Value;

use crate::support::fleet::*;
use crate::support::*;

/// Its pool's and class's specs, and the names of its claims.
fn state(cluster: &Cluster) -> Vec<Value> {
    let specs = [(Kind::NODE_POOL, "web"), (Kind::EC2_NODE_CLASS, "general")];
    let specs = specs.map(|(kind, name)| cluster.get(kind, name).unwrap()["spec"].take());
    let claims = claims_of(cluster, "web").into_iter();
    claims
        .map(|mut claim| claim["metadata"]["name"].take())
        .chain(specs)
        .collect()
}

#[test]
fn a_rollout_that_0_1_0_left_under_way_carries_on() -> Result {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/fixtures/0.1.0");
    let clusters = lab::clusters::<3>()?;
    let named: Vec<(_, &Cluster)> = ["dev", "prod", "prod-2"]
        .into_iter()
        .zip(clusters.iter().map(|it| &**it))
        .collect();
    let project = Project::new(&named);
    let bundle = fixtures.join("repository.bundle");
    project
        .repo
        .git(&["fetch", bundle.to_str().unwrap(), "main"]);
    project
        .repo
        .git(&["push", "--force", "origin", "FETCH_HEAD:main"]);
    let revision = project.repo.git(&["rev-parse", "FETCH_HEAD"]);
    fs::create_dir(project.home.path().join("data"))?;
    fs::copy(
        fixtures.join("store.sqlite"),
        project.home.path().join("data/store.sqlite"),
    )?;
    let objects: Value = serde_json::from_slice(&fs::read(fixtures.join("objects.json"))?)?;
    let mut stand_ins = Vec::new();
    for (name, cluster) in &named {
        for object in objects[name].as_array().unwrap() {
            cluster.as_manager("fleetwright").create(object)?;
        }
        stand_ins
            .push_mut(cluster.start_stand_in()?)
            .demand("web", 2);
    }
    stand_ins.iter().try_for_each(StandIn::settle)?;
    let before = clusters.each_ref().map(|cluster| state(cluster));

    let hub = project.hub();
    await_state(&hub, "prod", "done");
    let rollout = await_state(&hub, "prod-2", "paused");
    let waiting = cluster_in(&rollout, "prod-2");
    assert_eq!(
        [
            &rollout["paused"]["by"],
            &waiting["approvedBy"],
            &waiting["frozen"]["by"]
        ],
        ["on-call"; 3]
    );
    project
        .operate(&hub, &["history", "--kind", "rollout"])
        .exits(0)
        .says("approved");
    assert_eq!(clusters.each_ref().map(|cluster| state(cluster)), before);

    project.operate(&hub, &["rollout", "resume"]).exits(0);
    project
        .operate(&hub, &["rollout", "unfreeze", "prod-2"])
        .exits(0);
    await_complete(&hub, revision.trim());
    let after = clusters.each_ref().map(|cluster| state(cluster));
    assert_eq!(after[..2], before[..2]);
    assert_eq!(after[2].last(), before[0].last());
    Ok(())
}
