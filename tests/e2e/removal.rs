//! What leaves Git.

use std::sync::Once;

use fleetwright_lab::{self as lab, Kind, Kubeconfig, Proxy, Verdict};
use serde_json::{Value, json};

use crate::support::*;

fn claim_of(pool: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
        "metadata": {"name": format!("{pool}-abcde"), "labels": {"karpenter.sh/nodepool": pool}},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"},
            "requirements": [],
        },
    })
}

#[test]
fn an_emptied_folder_a_broken_template_and_a_dropped_cluster_send_nothing() -> Result {
    let [dev, other] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("other", &other)]);
    project.run(&["sync"]).exits(0);
    let mark = dev.mark()?;

    project.remove("general").remove("web").push();
    let emptied = project.run(&["sync", "--allow", "retire"]).exits(1);
    assert_eq!(emptied.change("web")["hold"], "empty");
    assert_eq!(emptied.change("general")["hold"], "empty");

    let broken = with(
        pool("new"),
        json!({"spec": {"weight": "${{ values.weight }}"}}),
    );
    project.put(&class("general")).put(&broken).push();
    project
        .run(&["sync", "--allow", "retire,empty"])
        .exits(2)
        .says("policies/new.yaml:");

    project
        .configure("clusters: [{name: other}]")
        .remove("new")
        .push();
    project.run(&["sync", "--allow", "retire,empty"]).exits(0);
    assert_eq!(writes(&dev, mark), NO_WRITES);
    Ok(())
}

#[test]
fn with_consent_a_pool_without_claims_is_fenced_then_deleted_and_its_class_goes_last() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    project
        .put(&class("spare"))
        .remove("web")
        .remove("general")
        .push();
    assert_eq!(
        project.run(&["sync"]).exits(1).change("web")["hold"],
        "retire"
    );
    assert_eq!(
        project.run(&["drift"]).exits(1).object("web")["state"],
        "orphaned"
    );

    let mark = dev.mark()?;
    project.configure("retire: [{name: web}]").push();
    assert_eq!(
        project.run(&["plan"]).exits(1).change("general")["state"],
        "planned"
    );
    let dry_runs = dev
        .requests_since(mark)?
        .into_iter()
        .filter(|request| request.dry_run);
    assert_eq!(
        dry_runs.map(|request| request.verb).collect::<Vec<_>>(),
        ["patch", "delete", "delete"]
    );
    project.run(&["sync"]).exits(0);
    assert_eq!(
        writes(&dev, mark),
        [
            "patch nodepools/web",
            "delete nodepools/web",
            "delete ec2nodeclasses/general"
        ]
    );
    Ok(())
}

#[test]
fn a_claim_made_just_before_the_fence_saves_its_pool_which_can_return_to_git() -> Result {
    let dev = lab::cluster()?;
    let proxy = Proxy::start(&dev)?;
    let contexts = Kubeconfig::default().with("dev", dev.context().server(proxy.url()));
    let project = Project::with_contexts(&["dev"], &contexts);
    project.run(&["sync"]).exits(0);
    let (api, once) = (dev.as_manager("karpenter"), Once::new());
    proxy.intercept(move |request| {
        if request.method == "PATCH" {
            once.call_once(|| drop(api.create(&claim_of("web")).unwrap()));
        }
        Verdict::Forward
    });

    // Git cannot lift a fence that lies on an ignored field.
    project.configure("drift: {ignore: [{path: spec.limits}]}");
    project.remove("web").push();
    let sync = project.run(&["sync", "--allow", "retire"]).exits(1);
    assert_eq!(sync.change("web")["state"], "waiting");
    assert_eq!(
        dev.get(Kind::NODE_POOL, "web")?["spec"]["limits"]["cpu"],
        "0"
    );

    project.put(&pool("web")).push();
    project.run(&["sync"]).exits(0);
    let restored = dev.get(Kind::NODE_POOL, "web")?;
    assert_eq!(restored["spec"]["limits"]["cpu"], 1000);
    assert_eq!(
        restored["metadata"]["annotations"].get("fleetwright.dev/intervention"),
        None
    );
    Ok(())
}
