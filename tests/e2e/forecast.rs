//! What `plan` says of nodes, and the guards that rest on it.

mod admission;
mod webhook;

use fleetwright_lab::{self as lab, Kind, Kubeconfig};
use serde_json::{Value, json};

use crate::support::*;

fn tagged_class() -> Value {
    with(class("general"), json!({"spec": {"tags": {"team": "web"}}}))
}

#[test]
fn a_tag_edit_names_its_nodes_and_a_limit_on_them_refuses_it_whole() -> Result {
    let dev = lab::cluster()?;
    let (project, stand_in) = (Project::synced(&dev), dev.start_stand_in()?);
    stand_in.demand("web", 3);
    stand_in.pause_replacing();
    stand_in.settle()?;
    let claims = claims_of(&dev, "web");
    dev.create(&json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "db", "namespace": "default", "annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "spec": {"nodeName": claims[0]["status"]["nodeName"], "containers": [{"name": "db", "image": "db"}]},
    }))?;
    project.put(&tagged_class()).put(&pool("extra")).push();

    let plan = project
        .run(&["plan"])
        .exits(1)
        .says("`do-not-disrupt` on 1 pod: default/db");
    let names: Vec<_> = claims
        .iter()
        .map(|claim| &claim["metadata"]["name"])
        .collect();
    assert_eq!(plan.change("general")["nodes"]["names"], json!(names));
    assert_eq!(plan.change("general")["pools"][0]["pods"], 1);

    let mark = dev.mark()?;
    for command in ["plan", "sync"] {
        project
            .run(&[command, "--max-replaced", "2"])
            .exits(2)
            .says("up to 3 nodes");
    }
    assert_eq!(writes(&dev, mark), NO_WRITES);
    let sync = project.run(&["sync", "--max-replaced", "3"]).exits(0);
    assert_eq!(sync.cluster("dev")["nodes"]["replaced"], 3);
    Ok(())
}

#[test]
fn two_revisions_are_compared_with_no_cluster_and_lost_safeguards_are_called_out() {
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default());
    let base = project
        .configure("guardrails: [{name: limited, rule: 'true'}]")
        .push();
    project.run(&["plan", "--base", &base]).exits(0);

    let secret = with(
        tagged_class(),
        json!({"spec": {"userData": "#!/bin/sh\necho s3cret"}}),
    );
    project
        .configure("clusters: [{name: dev, labels: {env: prod}}]")
        .put(&secret)
        .push();
    let in_checkout = |args: &[&str]| {
        Run::of(
            project
                .bare_command()
                .current_dir(project.repo.workdir())
                .args(args),
        )
    };
    let comment = in_checkout(&["plan", "--base", "HEAD~1", "-o", "markdown"]).exits(1);
    let comment = comment
        .says("is removed")
        .says("labels.env")
        .says("replaces all nodes");
    assert!(!comment.to_string().contains("s3cret"), "{comment}");
    project
        .run(&["plan", "--base", &base, "--show-user-data"])
        .says("s3cret");
    project
        .run(&["plan", "--base", "absent"])
        .exits(2)
        .says("absent");
}

#[test]
fn a_comparison_shows_each_clusters_variant_and_what_a_patch_newly_allows_in_every_format() {
    let zones = |operator: &str, zones: Value| {
        let entry =
            json!({"key": "topology.kubernetes.io/zone", "operator": operator, "values": zones});
        json!({"spec": {"template": {"spec": {"requirements": [entry]}}}})
    };
    let patch = |clusters: &str, change: Value| {
        let head = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "web"}});
        json!({"clusters": clusters, "patches": [{"patch": with(head, change)}]})
    };
    let listed = patch("env=prod", zones("In", json!(["us-east-1a", "us-east-1b"])));
    let avoided = patch("env", zones("NotIn", json!(["us-east-1a"])));
    let clusters = "clusters: [{name: dev, labels: {env: dev}}, {name: prod, labels: {env: prod}}]";
    let project = Project::with_contexts(&[], &Kubeconfig::default());
    let base = (project.configure(&format!("{clusters}\noverrides: [{listed}]"))).push();
    let image = json!({"spec": {"amiSelectorTerms": [{"alias": "al2023@v20260202"}]}});
    project
        .configure(&format!("{clusters}\noverrides: [{listed}, {avoided}]"))
        .put(&with(class("general"), image))
        .push();
    for format in ["table", "markdown", "html"] {
        project
            .read(&["plan", "--base", &base, "-o", format])
            .says("in dev: (absent) → NotIn [us-east-1a] (")
            .says("in prod: In [us-east-1a, us-east-1b] → NotIn [us-east-1a], which newly allows any value but")
            .says("prod: it widens")
            .says("al2023@v20260202")
            .says("a new image replaces all nodes");
    }
    let plan = project.run(&["plan", "--base", &base]);
    let warnings =
        |cluster| named(&plan.cluster(cluster)["changes"], "web")["warnings"].to_string();
    assert!(warnings("prod").contains("widens") && warnings("dev") == "[]");
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_comparison_of_revisions_refuses_a_transition_that_the_server_would() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let mut pull = project.bare_command();
    Run::of(
        pull.current_dir(project.repo.workdir())
            .args(["schemas", "pull"]),
    )
    .exits(0);
    let base = project.push();
    let fixed = json!({"spec": {"replicas": 1, "limits": null}});
    project.put(&with(pool("web"), fixed)).push();
    let plan = project.run(&["plan", "--base", &base]).exits(1);
    assert_eq!(
        plan.says("Cannot transition").change("web")["state"],
        "invalid"
    );
    Ok(())
}

#[test]
fn the_hub_stops_fighting_a_writer_that_undoes_it_and_names_that_writer() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    project.configure("drift: {heal: always}").push();
    let (hub, rival, mark) = (project.hub(), dev.as_manager("optimiser"), dev.mark()?);
    let status = hub.await_cluster("status", "dev", |status| {
        rival
            .merge_patch(Kind::NODE_POOL, "web", &json!({"spec": {"weight": 7}}))
            .unwrap();
        status.to_string().contains("write-conflict")
    });
    assert!(
        status.to_string().contains("`optimiser` has undone"),
        "{status}"
    );
    let landed = dev
        .writes_since(mark)?
        .into_iter()
        .filter(|write| write.code == 200);
    assert_eq!(landed.count(), 4);
    Ok(())
}
