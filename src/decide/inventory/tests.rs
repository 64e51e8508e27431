use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{NOW, Server, class, desired, pod, pool, with};
use crate::model::cluster::Observed;
use crate::model::karpenter::{Controller, Minor, StringMap};

const CLASS: &str = "EC2NodeClass/general";

fn selecting(term: Value) -> Value {
    with(class("general"), "/spec/amiSelectorTerms", json!([term]))
}

/// The class resolves `v20300101`. `web-0` runs that, and `web-1` an image that it has left.
fn mid_roll(term: Value) -> Server {
    let mut server = Server::holding([selecting(term), pool("web")]);
    let name = "amazon-eks-node-al2023-x86_64-standard-1.34-v20300101";
    server.edit(
        CLASS,
        "/status/amis",
        json!([{"id": "ami-0b", "name": name, "deprecated": true}]),
    );
    server.set_condition(CLASS, "Ready", "");
    server.launch("web", 2);
    for (name, image, kubelet) in [
        ("web-0", "ami-0b", "v1.34.2"),
        ("web-1", "ami-0a", "v1.31.9"),
    ] {
        server.edit(&format!("NodeClaim/{name}"), "/status/imageID", image);
        let info = json!({"kubeletVersion": kubelet, "osImage": "Amazon Linux 2023.9.20290601"});
        server.edit(&format!("Node/{name}"), "/status/nodeInfo", info);
    }
    server
}

fn floating() -> Server {
    mid_roll(json!({"alias": "al2023@latest"}))
}

fn running(server: &Server, kubernetes: &str, karpenter: &str) -> Observed {
    let mut observed = server.observed();
    let deployment = json!({"metadata": {"labels": {"app.kubernetes.io/version": karpenter}}});
    observed.health_signals.controllers = Ok([(
        "kube-system/karpenter".into(),
        Controller::from(deployment).into(),
    )]
    .into());
    observed.kubernetes_version = Some(kubernetes.into());
    observed
}

#[test]
fn a_class_lists_what_it_resolves_and_what_its_nodes_still_run() {
    let classes = ClassImages::all(&floating().observed(), |released| {
        NOW.duration_since(released).as_hours() > 90 * 24
    });
    assert_eq!(
        json!(classes),
        json!([{
            "group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general", "family": "AL2023", "selector": "al2023@latest", "pinned": false,
            "images": [
                {"id": "ami-0a", "name": "Amazon Linux 2023.9.20290601", "version": "2023.9.20290601", "released": "2029-06-01",
                 "nodes": 1, "resolved": false, "superseded": true, "deprecated": false, "old": true, "kubelets": {"v1.31.9": 1}},
                {"id": "ami-0b", "name": "amazon-eks-node-al2023-x86_64-standard-1.34-v20300101", "version": "v20300101", "released": "2030-01-01",
                 "nodes": 1, "resolved": true, "superseded": false, "deprecated": true, "old": false, "kubelets": {"v1.34.2": 1}},
            ],
        }])
    );
}

#[test]
fn a_class_that_names_no_image_has_superseded_none() {
    let mut server = floating();
    server.edit(CLASS, "/status/amis", json!([]));
    let classes = ClassImages::all(&server.observed(), |_| false);
    assert_eq!(
        Vec::from_iter(classes[0].images.iter().map(|it| it.superseded)),
        [false; 2]
    );
}

#[test]
fn a_name_is_rewritten_only_where_the_version_is_all_that_changes() {
    let changes = |name: &str, to: &str| {
        let update = NewImage::parse(to)?
            .choose(&[desired("", &[selecting(json!({"name": name}))])], |_| {
                true
            })?;
        Ok::<_, String>(update.changes.len())
    };
    assert_eq!(changes("our-base-v1.49.0", "v1.52.0"), Ok(1));
    for (name, to) in [
        (
            "bottlerocket-aws-k8s-1.34-x86_64-v1.49.0-713f44ce",
            "v1.52.0",
        ),
        (
            "bottlerocket-aws-k8s-1.34-x86_64-v1.51.0-47438798",
            "v20260202",
        ),
        (
            "bottlerocket-aws-k8s-1.34-x86_64-v1.51.0-20250101",
            "v20260202",
        ),
        ("ubuntu-eks-1.30.2-hardened", "v1.52.0"),
        ("our-build-47438798", "v20260202"),
        ("our-base-v20260101", "v20261399"),
    ] {
        assert!(changes(name, to).is_err(), "{name}");
    }
}

fn proven(server: &Server) -> Vec<ProvenImage> {
    let observed = server.observed();
    let mut pods = ImagePods::new(&observed, SignedDuration::from_mins(5), NOW);
    server.workloads().pods.iter().for_each(|it| pods.add(it));
    pods.finish()
}

#[test]
fn an_image_is_proved_only_by_healthy_pods_on_its_own_nodes() {
    let mut server = floating();
    let refusal = |server: &Server| proven(server).remove(0).refusal.unwrap_or_default();
    let crashing = |node| {
        with(
            pod("api", node, json!({})),
            "/status",
            json!({"conditions": [], "containerStatuses": [{"restartCount": 3}]}),
        )
    };
    server.put(pod("web", "web-1", json!({})));
    server.put(with(
        pod("logs", "web-0", json!({})),
        "/metadata/ownerReferences",
        json!([{"kind": "DaemonSet", "name": "logs", "controller": true}]),
    ));
    assert_eq!(
        refusal(&server),
        "no workload has a Ready pod on its nodes yet"
    );
    server.put(pod("web", "web-0", json!({})));
    assert_eq!(refusal(&server), "");
    server.put(crashing("web-0"));
    assert_eq!(
        refusal(&server),
        "pods fail on its nodes: Deployment shop/api"
    );
    server.put(crashing("web-1"));
    assert_eq!(refusal(&server), "", "it fails on the old image too");
    server.put(with(
        pod("api", "web-1", json!({})),
        "/metadata/name",
        "api-ready",
    ));
    assert_eq!(
        refusal(&server),
        "pods fail on its nodes: Deployment shop/api",
        "it can run on the old image"
    );
    server.edit("Node/web-0", "/status/conditions", json!([]));
    assert_eq!(refusal(&server), "some of its nodes are not Ready: web-0");
    server.remove("NodeClaim/web-0");
    assert_eq!(refusal(&server), "no node runs it yet");
}

#[test]
fn a_proved_version_goes_only_to_older_pins_of_its_family_on_its_kubernetes() {
    let mut canary = floating();
    canary.put(pod("web", "web-0", json!({})));
    let choose = |term: Value, dev: Result<Minor, String>| {
        let kubernetes = [("canary".into(), Ok(Minor(1, 34))), ("dev".into(), dev)].into();
        let image = NewImage::Proven(Evidence {
            source: "canary".into(),
            images: proven(&canary),
            kubernetes,
        });
        let update = image.choose(&[desired("", &[selecting(term)])], |_| true)?;
        Ok::<_, String>(Vec::from_iter(
            update
                .changes
                .into_values()
                .map(|(old, new)| format!("{old} {new}")),
        ))
    };
    let (same, old) = (|| Ok(Minor(1, 34)), || json!({"alias": "al2023@v20290601"}));
    assert_eq!(choose(old(), same()).unwrap(), ["20290601 20300101"]);
    assert_eq!(
        choose(
            json!({"name": "amazon-eks-node-al2023-*-v20290601"}),
            same()
        )
        .unwrap(),
        ["20290601 20300101"]
    );
    assert_eq!(
        choose(json!({"alias": "al2023@v20300202"}), same()).unwrap(),
        [""; 0]
    );
    for other in [
        json!({"alias": "al2@v20290601"}),
        json!({"name": "our-image-v20290601"}),
        json!({"id": "ami-0a"}),
    ] {
        assert!(
            choose(other, same())
                .unwrap_err()
                .contains("another family or form")
        );
    }
    assert!(
        choose(old(), Ok(Minor(1, 33)))
            .unwrap_err()
            .contains("canary runs Kubernetes 1.34, but dev runs 1.33")
    );
    assert!(
        choose(old(), Err("no answer".into()))
            .unwrap_err()
            .contains("dev's version is unknown (no answer)")
    );
}

fn upgrade(observed: &Observed, kubernetes: &str, karpenter: &str) -> Upgrade {
    let target = UpgradeTarget {
        kubernetes: Minor::of(kubernetes),
        karpenter: Minor::of(karpenter),
    };
    Upgrade::of(
        observed,
        &ClassImages::all(observed, |_| false),
        &Ok(Vec::new()),
        target,
    )
}

#[test]
fn a_kubernetes_upgrade_names_its_blockers_and_the_nodes_that_follow_it() {
    let found = upgrade(&running(&floating(), "v1.34.3-eks-1", "1.8.2"), "1.35", "");
    assert_eq!(
        found.blockers,
        [
            "EC2NodeClass/general: the kubelet v1.31.9 on 1 node would be over 3 minor versions behind: replace them first",
            "Karpenter 1.8.2 supports Kubernetes up to 1.34, not 1.35: upgrade Karpenter to 1.9 or later",
        ]
    );
    assert_eq!((found.nodes(), found.rolls[0].certain), (2, true));

    let al2 = running(
        &mid_roll(json!({"alias": "al2@v20250101"})),
        "v1.32.0",
        "1.6.0",
    );
    assert!(
        upgrade(&al2, "1.33", "").blockers[0]
            .contains("Amazon Linux 2 has no image for Kubernetes 1.33")
    );
    assert!(upgrade(&al2, "1.34", "").blockers[0].contains("upgrade to 1.33 first"));

    let by_id = upgrade(
        &running(&mid_roll(json!({"id": "ami-0b"})), "v1.33.0", "1.6.0"),
        "1.34",
        "",
    );
    assert_eq!((by_id.nodes(), by_id.blockers.len()), (0, 0));
    assert!(by_id.warnings[0].contains("keep their kubelet"));
}

#[test]
fn a_karpenter_upgrade_names_old_annotations_and_a_release_that_may_drift_nodes() {
    let mut server = floating();
    server.edit(
        "NodePool/web",
        "/metadata/annotations/compatibility.karpenter.sh~1v1beta1-kubelet-conversion",
        "{}",
    );
    let found = upgrade(&running(&server, "v1.31.0", "1.0.8"), "", "1.14");
    assert!(
        matches!(&found.blockers[..], [only] if only.starts_with("NodePool/web: Karpenter 1.1 no longer reads"))
    );
    assert_eq!((found.nodes(), found.rolls[0].certain), (2, false));

    let recent = running(&floating(), "v1.34.0", "1.12.0");
    assert_eq!(upgrade(&recent, "", "1.14"), Upgrade::default());
    assert!(upgrade(&recent, "", "1.99").unknown[0].contains("is not known"));
    assert!(upgrade(&recent, "", "1.9").blockers[0].contains("which is newer"));
}

#[test]
fn a_filter_reads_the_object_and_its_cluster_but_never_user_data() {
    let mut server = floating();
    server.edit(CLASS, "/spec/userData", "s3cret");
    server.put(with(pool("open"), "/spec/limits", Value::Null));
    let labels = StringMap::from([("env".into(), "prod".into())]);
    let names = |resource: Resource, filter: &str| {
        let (filter, mut names) = (Filter::parse(filter).unwrap(), Vec::new());
        for item in resource.list(&server.observed(), NOW).unwrap() {
            names.extend(
                filter
                    .matches(&item, ("eu", &labels))?
                    .then(|| item.0["name"].clone()),
            );
        }
        Ok::<_, String>(names)
    };
    assert_eq!(
        names(
            Resource::NodePools,
            "!has(object.spec.limits) && cluster.labels.env == 'prod'"
        )
        .unwrap(),
        ["open"]
    );
    assert_eq!(
        names(Resource::Nodes, "object.kubelet.startsWith('v1.31')").unwrap(),
        ["web-1"]
    );
    assert_eq!(
        names(
            Resource::NodeClasses,
            "object.spec.metadataOptions.httpTokens == 'required'"
        )
        .unwrap(),
        ["general"]
    );
    assert_eq!(
        names(
            Resource::NodeClasses,
            "object.spec.userData.contains('s3cret')"
        )
        .unwrap(),
        [""; 0]
    );
    assert!(names(Resource::NodePools, "object.spec.limits.cpu > 1").is_err());
}
