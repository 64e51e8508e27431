//! `plan` and `sync`.

use fleetwright_lab::{self as lab, Kind};
use serde_json::{Value, json};

use crate::support::*;

const THREE_CLUSTERS: &str = "
values: {cpu: 10}
clusters:
  - {name: a}
  - {name: b, labels: {env: prod}}
  - {name: c, labels: {env: prod}, values: {cpu: 30}}
overrides: [{clusters: env=prod, values: {cpu: 20}}]";

#[test]
fn one_push_gives_three_clusters_their_own_values_and_a_second_sync_writes_nothing() -> Result {
    let [a, b, c] = lab::clusters()?;
    let project = Project::new(&[("a", &a), ("b", &b), ("c", &c)]);
    let templated = with(
        pool("web"),
        json!({"spec": {"limits": {"cpu": "${{ values.cpu }}"}}}),
    );
    let commit = project.configure(THREE_CLUSTERS).put(&templated).push();

    project.run(&["sync"]).exits(0);
    for (name, cluster, cpu) in [("a", &a, 10), ("b", &b, 20), ("c", &c, 30)] {
        let live = cluster.get(Kind::NODE_POOL, "web")?;
        assert_eq!(live["spec"]["limits"]["cpu"], cpu);
        let metadata = &live["metadata"];
        assert_eq!(metadata["labels"]["fleetwright.dev/fleet"], "acme");
        assert_eq!(metadata["annotations"]["fleetwright.dev/cluster"], name);
        assert_eq!(metadata["annotations"]["fleetwright.dev/revision"], commit);
        let order: Vec<_> = cluster
            .writes()?
            .into_iter()
            .map(|write| write.resource)
            .collect();
        assert_eq!(order, ["ec2nodeclasses", "nodepools"]);
    }

    project
        .repo
        .write("README.md", "A commit that changes no object.")
        .commit("Explain");
    let marks = [a.mark()?, b.mark()?, c.mark()?];
    for command in ["sync", "plan", "drift"] {
        project.run(&[command]).exits(0);
    }
    for (cluster, mark) in [&a, &b, &c].into_iter().zip(marks) {
        assert_eq!(writes(cluster, mark), NO_WRITES);
    }
    Ok(())
}

#[test]
fn plan_sends_as_dry_runs_the_requests_that_sync_then_sends() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let tagged = with(class("general"), json!({"spec": {"tags": {"team": "web"}}}));
    project.put(&tagged).put(&pool("batch")).push();

    let mark = dev.mark()?;
    let plan = project.run(&["plan"]).exits(1);
    assert_eq!(writes(&dev, mark), NO_WRITES);
    let dry_runs = dev
        .requests_since(mark)?
        .into_iter()
        .filter(|request| request.dry_run);
    let mut dry_runs: Vec<_> = dry_runs
        .map(|r| format!("{} {}/{}", r.verb, r.resource, r.name))
        .collect();

    let sync = project.run(&["sync"]).exits(0);
    let mut written = writes(&dev, mark);
    assert_eq!(
        written,
        ["patch ec2nodeclasses/general", "create nodepools/batch"]
    );
    // Dry runs are sent concurrently.
    dry_runs.sort();
    written.sort();
    assert_eq!(dry_runs, written);
    for name in ["general", "batch"] {
        assert_eq!(plan.change(name)["fields"], sync.change(name)["fields"]);
        assert_eq!(plan.change(name)["action"], sync.change(name)["action"]);
    }
    Ok(())
}

#[test]
fn user_data_arrives_byte_for_byte_and_is_never_printed_unasked() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let script = "#!/bin/sh\r\necho ${HOME} {{ x }} s3cret \t\n\n";
    project
        .put(&with(
            class("general"),
            json!({"spec": {"userData": script}}),
        ))
        .push();
    project
        .read(&["plan", "--show-user-data"])
        .exits(1)
        .says("s3cret");
    assert!(
        !project
            .run(&["sync"])
            .exits(0)
            .to_string()
            .contains("s3cret")
    );
    assert_eq!(
        dev.get(Kind::EC2_NODE_CLASS, "general")?["spec"]["userData"],
        script
    );
    Ok(())
}

#[test]
fn an_ignored_field_is_set_on_create_and_keeps_its_live_value_ever_after() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    project
        .configure("drift: {ignore: [{kind: NodePool, name: 'w*', path: spec.limits}]}")
        .push();
    project.run(&["sync"]).exits(0);
    assert_eq!(
        dev.get(Kind::NODE_POOL, "web")?["spec"]["limits"]["cpu"],
        1000
    );

    dev.merge_patch(
        Kind::NODE_POOL,
        "web",
        &json!({"spec": {"limits": {"cpu": 7}}}),
    )?;
    project.run(&["drift"]).exits(0);
    project
        .put(&with(
            pool("web"),
            json!({"spec": {"weight": 5, "limits": {"cpu": 9}}}),
        ))
        .push();
    project.run(&["sync"]).exits(0);
    let spec = &dev.get(Kind::NODE_POOL, "web")?["spec"];
    assert_eq!(
        (&spec["weight"], &spec["limits"]["cpu"]),
        (&json!(5), &json!(7))
    );
    Ok(())
}

#[test]
fn an_observed_cluster_is_sent_nothing_not_even_a_dry_run() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    project.configure("mode: observe").push();
    project.run(&["plan"]).exits(1);
    let sync = project
        .run(&["sync", "--allow", "adopt,overwrite"])
        .exits(1);
    assert_eq!(sync.change("web")["state"], "observed");
    assert!(
        dev.requests()?
            .iter()
            .all(|request| ["get", "list"].contains(&request.verb.as_str()))
    );
    Ok(())
}

#[test]
fn a_paused_object_is_left_alone_until_the_annotation_goes() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    dev.kubectl(&[
        "annotate",
        "nodepool",
        "web",
        "fleetwright.dev/paused-until=2999-01-01T00:00:00Z",
    ])?;
    project
        .put(&with(pool("web"), json!({"spec": {"weight": 5}})))
        .push();
    let held = project
        .run(&["sync", "--allow", "overwrite"])
        .exits(1)
        .change("web");
    assert_eq!(held["hold"], "paused");

    // The message holds the very command that resumes.
    let command = held["message"].as_str().unwrap().split('`').nth(1).unwrap();
    dev.kubectl(&command.split(' ').skip(1).collect::<Vec<_>>())?;
    project.run(&["sync"]).exits(0);
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn overlays_and_every_class_that_discovery_offers_are_delivered() -> Result {
    let dev = lab::cluster()?;
    let object = |api_version: &str, kind: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": kind.to_lowercase()}, "spec": spec});
    for (group, kind) in [
        ("eks.amazonaws.com", "NodeClass"),
        ("karpenter.k8s.gcp", "GCENodeClass"),
    ] {
        dev.install_crd(&open_crd(group, kind))?;
    }
    let objects = [
        object("eks.amazonaws.com/v1", "NodeClass", json!({"role": "node"})),
        object(
            "karpenter.k8s.gcp/v1",
            "GCENodeClass",
            json!({"imageFamily": "Ubuntu"}),
        ),
        object(
            "karpenter.azure.com/v1beta1",
            "AKSNodeClass",
            json!({"maxPods": 50}),
        ),
        object("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", Value::Null),
        object(
            "karpenter.sh/v1alpha1",
            "NodeOverlay",
            json!({"requirements": [], "priceAdjustment": "-5%"}),
        ),
    ];
    let project = Project::new(&[("dev", &dev)]);
    objects.iter().fold(&project, Project::put).push();
    let changes = project.run(&["sync"]).exits(0).cluster("dev")["changes"].take();
    assert_eq!(changes.as_array().unwrap().len(), 7);
    project.run(&["drift"]).exits(0);

    project.remove("nodeoverlay").push();
    project.run(&["sync"]).exits(0);
    assert_eq!(dev.list(Kind::NODE_OVERLAY)?, [Value::Null; 0]);
    Ok(())
}

fn open_crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}es", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
