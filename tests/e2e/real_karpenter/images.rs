//! A new image from its release to the last node, and what the nodes cost.

use fleetwright_lab::{Json, MetricsService, deployment};
use serde_json::json;

use super::member::*;
use crate::support::*;

#[test]
fn an_image_that_a_floating_canary_has_run_is_pinned_in_one_line_and_reaches_every_node() -> Result
{
    let [mut dev, prod] = Member::start_all(["dev", "prod"])?;
    let project = Project::new(&[("dev", &dev), ("prod", &prod)]);
    let settings =
        "clusters: [{name: dev, labels: {env: dev}, values: {image: latest}}, {name: prod}]
values:
  image: v20260101 # raised by a scheduled job
rollout: {waves: [{name: canary, clusters: env=dev}]}";
    let class = class_with(json!({"amiSelectorTerms": [{"alias": "al2023@${{ values.image }}"}]}));
    project
        .configure(settings)
        .put(&class)
        .put(&budgeted("web", "1"))
        .push();
    project.run(&["sync", "--all-at-once"]).exits(0);
    dev.create(&deployment("shop", 1, &json!({})))?;
    prod.run("shop", 1)?;
    dev.await_ready("shop")?;
    let old = project.run(&["images"]).exits(0).cluster("prod")["classes"][0]["images"][0].take();
    assert_eq!(
        json!([old["version"], old["nodes"], old["kubelets"]]),
        json!(["v20260101", 1, {"v1.34.0": 1}])
    );

    for member in [&dev, &prod] {
        member.cloud().publish_image("v20260202");
    }
    // Karpenter looks `latest` up once a day, and when it starts.
    dev.restart_karpenter("dev")?;
    let update = || {
        Run::of(
            project
                .bare_command()
                .args(["images", "update", "--from", "dev", "--fleet"])
                .arg(project.repo.workdir()),
        )
    };
    wait_until("the canary to resolve it", || {
        Ok(project
            .read(&["images", "--cluster", "dev"])
            .stdout
            .contains("v20260202"))
    })?;
    wait_until("the canary to prove it", || {
        let run = update();
        assert!(
            run.code == Some(0) || run.stderr.contains("dev has not proved al2023 v20260202"),
            "{run}"
        );
        Ok(run.code == Some(0))
    })?;
    let diff = project.repo.git(&["diff", "--unified=0"]);
    assert!(diff.trim().ends_with("\n-  image: v20260101 # raised by a scheduled job\n+  image: v20260202 # raised by a scheduled job"), "{diff}");
    assert_eq!(diff.matches("@@ -").count(), 1, "{diff}");

    let commit = project.push();
    assert_eq!(
        project.run(&["plan"]).exits(1).cluster("prod")["nodes"]["replaced"],
        1
    );
    await_rolled_out(&project.hub(), &commit);
    wait_until("the last old node to go", || {
        Ok(project.read(&["images", "--image", old["id"].text()]).code == Some(0))
    })?;
    project
        .read(&["images", "--image", "v20260202"])
        .exits(1)
        .says("is on 2 nodes");
    Ok(())
}

#[test]
fn a_pools_cost_is_the_controllers_own_with_spot_and_on_demand_nodes() -> Result {
    let dev = Member::start("dev")?;
    let capacity_type = "karpenter.sh/capacity-type";
    let project = synced(
        &dev,
        &requiring(budgeted("web", "0"), capacity_type, &["spot", "on-demand"]),
    );
    let _service = MetricsService::start(&dev, dev.karpenter.metrics_reader())?;
    for name in ["spot", "on-demand"] {
        dev.create(&deployment(name, 2, &json!({capacity_type: name})))?;
    }
    ["spot", "on-demand"]
        .into_iter()
        .try_for_each(|it| dev.await_ready(it))?;
    let ours = || project.run(&["capacity", "--by", "pool"]).exits(0).json()["groups"][0].take();
    let theirs = || {
        anyhow::Ok(sample(
            &dev.karpenter.metrics()?,
            "karpenter_nodepools_cost_total",
            r#"nodepool="web""#,
        ))
    };
    wait_until("the two costs to agree", || {
        Ok((ours()["usdPerHour"].as_f64().unwrap_or(-1.0) - theirs()?).abs() < 1e-6)
    })?;
    let pool = ours();
    assert_eq!(
        json!([pool["nodes"], pool["spotNodes"], pool["unpricedNodes"]]),
        json!([4, 2, 0])
    );

    project
        .put(&requiring(
            budgeted("web", "0"),
            capacity_type,
            &["on-demand"],
        ))
        .push();
    let change = project.run(&["plan"]).exits(1).change("web")["costChange"].take();
    assert!(change["least"].as_f64() > Some(0.0), "{change}");
    Ok(())
}
