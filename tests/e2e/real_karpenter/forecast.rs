//! What `plan` says of nodes, against what the controller then does.

use fleetwright_lab::{Json, deployment};
use serde_json::{Value, json};

use super::member::*;
use crate::support::*;

#[test]
fn a_plan_names_the_claims_that_the_controller_then_marks() -> Result {
    let dev = Member::start("dev")?;
    // With a budget of none, marked claims stay to be counted.
    let (web, batch) = (budgeted("web", "0"), budgeted("batch", "0"));
    let project = synced(&dev, &web);
    project.put(&batch).push();
    project.run(&["sync"]).exits(0);
    let places = [("web", "a"), ("web", "b"), ("web", "c"), ("batch", "a")];
    for (pool, zone) in places {
        let selector = json!({POOL_LABEL: pool, ZONE_LABEL: format!("us-east-1{zone}")});
        dev.create(&deployment(&format!("{pool}-{zone}"), 1, &selector))?;
    }
    for (pool, zone) in places {
        dev.await_ready(&format!("{pool}-{zone}"))?;
    }
    dev.cloud().publish_image("v20260202");

    let in_zones = |zones: &[&str]| requiring(web.clone(), ZONE_LABEL, zones);
    let spec = |pool: &Value, spec: Value| with(pool.clone(), json!({"spec": spec}));
    let label = json!({"template": {"metadata": {"labels": {"team": "data"}}}});
    let narrowed = spec(
        &in_zones(&["us-east-1a", "us-east-1b"]),
        json!({"weight": 5}),
    );
    let image = json!({"amiSelectorTerms": [{"alias": "al2023@v20260202"}]});
    for (changed, key, count) in [
        (narrowed, "names", 1),
        (in_zones(&["us-east-1a"]), "names", 2),
        (spec(&batch, label), "names", 1),
        (
            spec(&web, json!({"template": {"spec": {"expireAfter": "100h"}}})),
            "names",
            3,
        ),
        (class_with(json!({"tags": {"team": "web"}})), "names", 4),
        (class_with(image), "names", 4),
    ] {
        project.put(&changed).push();
        let nodes = project.run(&["plan"]).exits(1).change(changed.name())["nodes"].take();
        let forecast: Names = serde_json::from_value(nodes[key].clone())?;
        assert_eq!(forecast.len(), count, "{changed}: {nodes}");
        // Each workload is tied to its zone, so a narrower pool strands it.
        project.run(&["sync", "--allow", "strands"]).exits(0);
        wait_until("the forecast to be marked", || {
            Ok(drifted(&dev)?.is_superset(&forecast))
        })?;
        dev.await_disruption_rounds(1)?;
        assert_eq!(drifted(&dev)?, forecast, "{changed}");

        project.put(&web).put(&batch).put(&class("general")).push();
        project.run(&["sync"]).exits(0);
        wait_until("the revert to clear the marks", || {
            Ok(drifted(&dev)?.is_empty())
        })?;
    }
    Ok(())
}
