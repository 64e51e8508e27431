//! Objects that were there before us.

use fleetwright_lab::{self as lab, Kind};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_field_removed_from_git_leaves_the_cluster_also_after_adopting_from_kubectl() -> Result {
    let dev = lab::cluster()?;
    let extras = json!({"metadata": {"labels": {"tier": "a"}}, "spec": {"weight": 10}});
    let (applied, created) = (
        with(pool("web"), extras.clone()),
        with(pool("ours"), extras),
    );
    dev.kubectl_with_stdin(&["apply", "-f", "-"], &applied.to_string())?;
    let project = Project::new(&[("dev", &dev)]);
    project.put(&applied).put(&created).push();

    assert_eq!(
        project.run(&["sync"]).exits(0).change("web")["action"],
        "adopt"
    );
    let adopted = dev.get(Kind::NODE_POOL, "web")?;
    assert_eq!(adopted["metadata"]["generation"], 1);
    assert!(
        !adopted["metadata"]["annotations"]
            .to_string()
            .contains("last-applied-configuration")
    );

    project.put(&pool("web")).put(&pool("ours")).push();
    project.run(&["sync"]).exits(0);
    for name in ["web", "ours"] {
        let live = dev.get(Kind::NODE_POOL, name)?;
        assert_eq!(live["spec"]["weight"], Value::Null);
        assert_eq!(
            live["metadata"]["labels"],
            json!({"fleetwright.dev/fleet": "acme"})
        );
    }
    Ok(())
}

#[test]
fn another_tools_object_waits_for_consent_and_keeps_its_finalizers() -> Result {
    let dev = lab::cluster()?;
    let finalized = json!({"metadata": {"finalizers": ["karpenter.k8s.aws/termination"]}});
    dev.as_manager("argocd-controller")
        .create(&with(class("general"), finalized))?;
    let project = Project::new(&[("dev", &dev)]);
    let held = project.run(&["sync"]).exits(1).says("Argo CD");
    assert_eq!(held.change("general")["hold"], "adopt");

    project.run(&["sync", "--allow", "adopt"]).exits(0);
    let metadata = dev.get(Kind::EC2_NODE_CLASS, "general")?["metadata"].take();
    assert_eq!(
        metadata["finalizers"],
        json!(["karpenter.k8s.aws/termination"])
    );
    project.run(&["plan"]).exits(0);
    Ok(())
}

#[test]
fn a_context_that_leads_to_another_cluster_of_the_fleet_gets_no_write() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    project
        .configure("clusters: [{name: prod, context: dev}]")
        .put(&pool("batch"))
        .push();
    let mark = dev.mark()?;
    let sync = project
        .run(&["sync", "--allow", "adopt,overwrite,retire"])
        .exits(1);
    assert_eq!(
        named(&sync.cluster("prod")["changes"], "batch")["hold"],
        "identity"
    );
    assert_eq!(writes(&dev, mark), NO_WRITES);
    project.run(&["drift"]).exits(2).says("wrong context");
    Ok(())
}
