//! `images`, `versions` and `get`, on real API servers.

use fleetwright_lab::{self as lab, CrdSet, Json, Kind};
use serde_json::json;

use crate::support::fleet::Fleet;
use crate::support::*;

#[test]
fn the_fleets_images_and_objects_are_listed_alike_from_a_kubeconfig_and_a_hub() -> Result {
    let fleet = Fleet::<2>::start("checks: {}\nhealth: {imageMaxAge: 30d}")?;
    let (project, hub) = (&fleet.project, fleet.project.hub());
    let bare = |args: &[&str]| Run::of(project.bare_command().args(args));

    let images = bare(&["images", "--all-contexts", "-o", "json"])
        .exits(0)
        .cluster("dev");
    let (class, image) = (&images["classes"][0], &images["classes"][0]["images"][0]);
    assert_eq!(
        json!([class["selector"], class["pinned"]]),
        json!(["al2023@v20260101", true])
    );
    assert_eq!(
        json!([
            image["version"],
            image["released"],
            image["nodes"],
            image["old"]
        ]),
        json!(["v20260101", "2026-01-01", 2, true])
    );
    project
        .read(&["images", "--image", image["id"].text()])
        .exits(1)
        .says("is on 4 nodes");
    project
        .read(&["images", "--image", "ami-0dead"])
        .exits(0)
        .says("is on 0 nodes");
    project
        .read(&["images", "--max-age", "36500d"])
        .exits(0)
        .says("4 nodes: 0 on an old image");
    let status = hub.await_cluster("status", "dev", |it| {
        it["findings"][0]["code"] == "old-image"
    });
    assert_eq!(status["health"], "healthy");

    let nodes = project
        .read(&["get", "nodes", "-l", "env=prod", "-o", "csv"])
        .exits(0)
        .stdout;
    let rows = Vec::from_iter(nodes.lines());
    assert!(
        rows.len() == 3 && rows[0].ends_with(",image,version,kubelet,ready,age-seconds"),
        "{nodes}"
    );
    assert!(
        rows[1].starts_with("prod,node-web-") && rows[1].contains(",v20260101,v1.34.0,true,"),
        "{nodes}"
    );
    fleet.clusters[1].merge_patch(Kind::NODE_POOL, "web", &json!({"spec": {"limits": null}}))?;
    let unlimited = ["get", "nodepools", "--where", "!has(object.spec.limits)"];
    project
        .read(&unlimited)
        .exits(0)
        .says("1 pool in 2 clusters");
    project
        .read(&["get", "nodepools", "--where", "object.spec.limits.cpu > 1"])
        .exits(2)
        .says(r#"prod: --where fails on "web""#);
    project
        .read(&["get", "nodes", "--where", "1 +"])
        .exits(2)
        .says("cannot use --where");

    hub.await_cluster("status", "prod", |it| it["error"].is_null());
    for args in [
        &["images"][..],
        &["versions", "--to-kubernetes", "1.35"],
        &unlimited,
    ] {
        let (direct, through) = (
            project.read(args),
            bare(&[args, &["--hub", hub.url()]].concat()),
        );
        assert_eq!((through.code, through.stdout), (direct.code, direct.stdout));
    }
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn karpenter_1_1_and_amazon_linux_2_are_findings_on_kubernetes_1_34() -> Result {
    let cluster = lab::cluster()?;
    cluster.set_crds(CrdSet::Upstream("aws-v1.1.10"))?;
    let project = Project::synced(&cluster);
    let al2 = json!({"spec": {"amiSelectorTerms": [{"alias": "al2@v20250101"}]}});
    project.put(&with(class("general"), al2.clone())).push();
    project
        .read(&["sync"])
        .exits(1)
        .says("unsupported-image-family")
        .says("Amazon Linux 2 has no image for Kubernetes 1.34");
    assert_eq!(
        cluster.get(Kind::EC2_NODE_CLASS, "general")?["metadata"]["generation"],
        1
    );

    cluster.merge_patch(Kind::EC2_NODE_CLASS, "general", &al2)?;
    let versions = project.run(&["versions"]).exits(1).cluster("dev");
    let codes = Vec::from_iter(
        versions["findings"]
            .items()
            .iter()
            .map(|it| it["code"].text()),
    );
    assert_eq!(codes, ["unsupported-image-family", "karpenter-too-old"]);
    project
        .read(&["status"])
        .exits(1)
        .says("supports Kubernetes up to 1.32, not 1.34");
    Ok(())
}

#[test]
fn an_old_kubelet_outside_karpenter_blocks_an_upgrade() -> Result {
    let cluster = lab::cluster()?;
    let project = Project::synced(&cluster);
    let status = json!({"nodeInfo": {"kubeletVersion": "v1.31.9"}});
    cluster.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "system"}, "status": status}))?;
    project
        .read(&["versions", "--to-kubernetes", "1.35"])
        .exits(1)
        .says("outside Karpenter: the kubelet v1.31.9 on 1 node");
    Ok(())
}
