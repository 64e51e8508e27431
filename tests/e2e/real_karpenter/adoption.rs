//! What must cost no node, and no write.

use fleetwright_lab::{Json, Kind};
use serde_json::json;

use super::member::*;
use crate::support::*;

#[test]
fn adoption_a_hub_restart_and_release_replace_no_node() -> Result {
    let (dev, web) = (Member::start("dev")?, budgeted("web", "100%"));
    let general =
        class_with(json!({"userData": "#!/bin/sh\r\necho 'é'  \n\n", "tags": {"a": "b"}}));
    for object in [&general, &web] {
        dev.kubectl_with_stdin(&["apply", "-f", "-"], &object.to_string())?;
    }
    dev.run("shop", 2)?;
    let (nodes, pods) = (names(&dev, Kind::NODE)?, names(&dev, Kind::POD)?);
    let project = Project::new(&[("dev", &dev)]);
    let revision = project.put(&general).put(&web).push();
    let owners = || {
        [(Kind::NODE_POOL, "web"), (Kind::EC2_NODE_CLASS, "general")].map(|(kind, name)| {
            dev.get(kind, name).unwrap()["metadata"]["labels"]["fleetwright.dev/fleet"].take()
        })
    };

    let hub = project.hub();
    wait_until("the adoption", || Ok(owners() == ["acme", "acme"]))?;
    drop(hub);
    let mark = dev.mark()?;
    let hub = project.hub();
    hub.await_in_sync("dev", &revision);
    dev.await_disruption_rounds(2)?;
    assert!(hub.terminate().success());
    assert_eq!(writes(&dev, mark), NO_WRITES);
    project.run(&["release", "--all-clusters"]).exits(0);
    assert_eq!(json!(owners()), json!([null, null]));

    dev.await_disruption_rounds(2)?;
    assert_eq!(dev.claims.most_at_once(|claim| claim.is("Drifted"))?, 0);
    assert_eq!(
        (names(&dev, Kind::NODE)?, names(&dev, Kind::POD)?),
        (nodes, pods)
    );
    Ok(())
}

#[test]
fn at_rest_nothing_is_written_however_the_nodes_come_and_go() -> Result {
    let dev = Member::start("dev")?;
    // Git spells these in another way than Go does, and leaves the defaults out.
    let spec = json!({"limits": {"cpu": 1000, "memory": "1024Gi"}, "template": {"spec": {"expireAfter": "24h"}}});
    let project = synced(&dev, &with(pool("web"), json!({"spec": spec})));
    let revision = project.configure("drift: {heal: always}").push();
    let (mark, hub) = (dev.mark()?, project.hub());

    for replicas in [3, 1] {
        dev.run("shop", replicas)?;
        await_report(&hub, "capacity", |it| it["now"]["nodes"] == replicas);
    }
    dev.await_disruption_rounds(2)?;
    hub.await_in_sync("dev", &revision);
    hub.await_cluster("status", "dev", |status| status["health"] == "healthy");
    for command in ["plan", "sync", "drift", "status"] {
        project.run(&[command]).exits(0);
    }
    assert_eq!(writes(&dev, mark), NO_WRITES);
    Ok(())
}
