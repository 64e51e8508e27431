//! What `status` makes of faults in the cloud.

use fleetwright_lab::{Kind, deployment};
use serde_json::json;

use super::member::*;
use crate::support::*;

#[test]
fn refused_launches_and_a_missing_image_are_named_and_clear_when_fixed() -> Result {
    let dev = Member::start("dev")?;
    let project = synced(&dev, &budgeted("web", "1"));
    project
        .configure("health: {grace: 5s, notReadyAfter: 10s}")
        .push();
    let hub = project.hub();
    let await_codes = |expected: &[&str]| {
        await_report(&hub, "status", |it| {
            codes(named(&it["clusters"], "dev")) == expected
        });
    };

    dev.cloud().refuse_launches("UnauthorizedOperation");
    dev.create(&deployment("shop", 1, &json!({})))?;
    await_codes(&["launch-failing"]);
    project
        .read(&["status"])
        .exits(1)
        .says("Launched is Unknown (Unauthorized)");
    dev.cloud().accept_launches();
    dev.await_ready("shop")?;
    await_codes(&[]);

    let nodes = names(&dev, Kind::NODE)?;
    let unreleased = json!({"amiSelectorTerms": [{"alias": "al2023@v20260303"}]});
    project.put(&class_with(unreleased)).push();
    await_report(&hub, "status", |it| {
        named(&it["clusters"], "dev")["health"] == "failing"
    });
    project
        .read(&["status"])
        .exits(1)
        .says("has not resolved AMIsReady")
        .says("Check that the image exists");
    project.put(&class("general")).push();
    await_codes(&[]);
    assert_eq!(names(&dev, Kind::NODE)?, nodes);
    Ok(())
}
