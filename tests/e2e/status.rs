//! `status`.

use fleetwright_lab::{self as lab, Cluster, CrdSet, Kind, Kubeconfig, User};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn status_shows_conditions_nodes_and_use_against_limits_and_then_a_lost_class() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let unjudged = project.run(&["status"]).cluster("dev");
    assert_ne!(
        unjudged["health"], "healthy",
        "nothing has said that the pool is ready"
    );

    let stand_in = dev.start_stand_in()?;
    stand_in.demand("web", 2);
    let status = |wanted: &str, condition: fn(&Value) -> bool| {
        lab::wait_for(wanted, || {
            Some(project.run(&["status"])).filter(|run| condition(&run.cluster("dev")))
        })
    };
    let healthy = status("two nodes", |dev| {
        dev["health"] == "healthy" && dev["pools"][0]["readyNodes"] == 2
    })?;
    let pool = healthy.exits(0).cluster("dev")["pools"][0].take();
    let cores = |claim: &Value| {
        claim["status"]["capacity"]["cpu"]
            .as_str()?
            .parse::<u32>()
            .ok()
    };
    let used: u32 = dev.list(Kind::NODE_CLAIM)?.iter().filter_map(cores).sum();
    assert_eq!(pool["usage"]["cpu"], json!({"used": used, "limit": 1000}));
    assert!(pool["conditions"].to_string().contains("NodeClassReady"));
    project.read(&["status"]).says(&format!("{used} of 1000"));

    dev.delete(Kind::EC2_NODE_CLASS, "general")?;
    let failing = status("the pool fails", |dev| dev["pools"][0]["ready"] == "False")?;
    assert_eq!(failing.cluster("dev")["health"], "failing");
    failing
        .exits(1)
        .says("pool-not-ready")
        .says("NodeClassTerminating");
    Ok(())
}

const POD: Kind = Kind::new("v1", "Pod").within("default");

fn ago(minutes: i64) -> String {
    format!(
        "{:.6}",
        Timestamp::now() - SignedDuration::from_mins(minutes)
    )
}

/// A pool at its limit with a pod that waits on it, beside a pod that has a node. Karpenter 1.8.2 died meanwhile.
fn stage_trouble(cluster: &Cluster) -> Result {
    cluster.create(&pool("web"))?;
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": ago(60)});
    cluster.patch_status(
        Kind::NODE_POOL,
        "web",
        &json!({"conditions": [ready], "resources": {"cpu": "1000"}}),
    )?;
    let spec = json!({"containers": [{"name": "controller", "image": "registry.invalid/karpenter:1.8.2"}]});
    let pod = |name| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec});
    cluster.create(&pod("cart"))?;
    cluster.create(&with(pod("placed"), json!({"spec": {"nodeName": "a"}})))?;
    let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": ago(10)});
    for name in ["cart", "placed"] {
        cluster.patch_status(POD, name, &json!({"conditions": [verdict]}))?;
    }
    let limits = "\u{1b}[2Jall available instance types exceed limits for nodepool (NodePool=web)";
    for (source, message, minutes) in [
        ("karpenter", limits, 1),
        ("default-scheduler", "0/1 nodes", 0),
    ] {
        cluster.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": source, "namespace": "default"},
            "involvedObject": {"kind": "Pod", "namespace": "default", "name": "cart"}, "source": {"component": source},
            "type": "Warning", "reason": "FailedScheduling", "message": message, "lastTimestamp": ago(minutes),
        }))?;
    }
    cluster.create(&json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "karpenter-leader-election", "namespace": "kube-system"}, "spec": {"renewTime": ago(5)},
    }))?;
    let labels = json!({"app.kubernetes.io/name": "karpenter"});
    cluster.create(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "karpenter", "namespace": "kube-system", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }))?;
    Ok(())
}

const TROUBLE: [&str; 3] = ["controller-down", "at-limit:web", "pods-pending:limits"];

fn causes(cluster: &Value) -> Vec<&str> {
    let findings = cluster["findings"].as_array().into_iter().flatten();
    findings
        .filter_map(|finding| finding["cause"].as_str())
        .collect()
}

#[test]
fn all_contexts_needs_no_repository_groups_causes_and_writes_nothing() -> Result {
    let [east, west, bare] = lab::clusters()?;
    stage_trouble(&east)?;
    stage_trouble(&west)?;
    bare.set_crds(CrdSet::None)?;
    let clusters = Kubeconfig::new(&[("east", &east), ("west", &west), ("bare", &bare)]);
    let project = Project::with_contexts(
        &[],
        &clusters.with("expired", east.context().token("stale")),
    );
    let run = |args: &[&str]| {
        Run::of(
            project
                .bare_command()
                .current_dir(project.home.path())
                .arg("status")
                .args(args),
        )
    };
    run(&[]).exits(2).says("--all-contexts");

    let all = run(&["--all-contexts", "-o", "json"]).exits(2);
    assert_eq!(causes(&all.cluster("east")), TROUBLE);
    assert_eq!(all.cluster("west")["karpenterVersion"], "1.8.2");
    assert_eq!(causes(&all.cluster("bare")), ["karpenter-missing"]);
    assert_eq!(causes(&all.cluster("expired")), ["unreachable:credential"]);

    let two = run(&["--all-contexts", "--cluster", "east,west"]).exits(1);
    let two = two
        .says("one of its limits (at-limit), in 2 clusters")
        .says("no node for 1 pod (cart)")
        .says("fix: Raise `limits.cpu`");
    assert!(
        !two.stdout.contains('\u{1b}') && !two.stdout.contains("bare"),
        "{}",
        two.stdout
    );
    assert_eq!(east.writes()?, []);
    Ok(())
}

#[test]
fn a_missing_permission_makes_only_that_part_unknown() -> Result {
    let dev = lab::cluster()?;
    stage_trouble(&dev)?;
    let restricted = dev.context().token(&dev.token(User::Restricted));
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default().with("dev", restricted));
    let allow = |resources: &[&str]| {
        dev.grant(&json!({"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}))
    };

    allow(&[
        "nodepools",
        "nodeoverlays",
        "nodeclaims",
        "ec2nodeclasses",
        "aksnodeclasses",
        "kwoknodeclasses",
        "nodes",
        "pods",
        "leases",
    ])?;
    let partial = project.run(&["status"]).exits(2).cluster("dev");
    assert_eq!(
        causes(&partial),
        ["controller-down", "pods-pending:unanswered", "at-limit:web"]
    );
    let error = partial["error"].as_str().unwrap_or_default();
    assert!(
        error.starts_with("forbidden to list events") && error.matches("forbidden to").count() == 1,
        "{error}"
    );
    assert_eq!(partial["pools"][0]["nodes"], 0);

    // The Deployment and the CRDs would only tell the version.
    allow(&["events"])?;
    let whole = project.run(&["status"]).exits(1).cluster("dev");
    assert_eq!(
        (causes(&whole), &whole["karpenterVersion"]),
        (TROUBLE.into(), &Value::Null)
    );
    Ok(())
}

#[test]
fn the_hub_follows_findings_and_asks_only_for_pending_pods() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    project.configure("mode: observe").push();
    let hub = project.hub();
    hub.await_cluster("status", "dev", |dev| causes(dev) == ["no-pools"]);
    stage_trouble(&dev)?;
    hub.await_cluster("status", "dev", |dev| causes(dev) == TROUBLE);

    dev.delete(POD, "cart")?;
    let lease = Kind::new("coordination.k8s.io/v1", "Lease").within("kube-system");
    dev.merge_patch(
        lease,
        "karpenter-leader-election",
        &json!({"spec": {"renewTime": ago(0)}}),
    )?;
    hub.await_cluster("status", "dev", |dev| {
        dev["health"] == "degraded" && causes(dev) == ["at-limit:web"]
    });

    hub.terminate();
    let requests = lab::try_wait_for("the watch of pods to be logged", || {
        let mut requests = dev.requests()?;
        requests.retain(|request| request.resource == "pods");
        Ok(requests
            .iter()
            .any(|request| request.verb == "watch")
            .then_some(requests))
    })?;
    assert!(
        requests
            .iter()
            .all(|request| request.uri.contains("status.phase%3DPending")),
        "{requests:?}"
    );
    Ok(())
}

#[test]
#[cfg_attr(not(reference), ignore = "needs ../shared/reference")]
fn a_cluster_that_serves_only_v1beta1_is_read_and_never_written() -> Result {
    let old = lab::cluster()?;
    old.set_crds(CrdSet::Upstream("aws-v0.37.0"))?;
    let marks = |name| json!({"name": name, "labels": {"fleetwright.dev/fleet": "acme"}, "annotations": {"fleetwright.dev/cluster": "old"}});
    let reference = json!({"nodeClassRef": {"group": null, "kind": null}});
    for name in ["web", "left-git"] {
        old.create(&with(pool(name), json!({"apiVersion": "karpenter.sh/v1beta1", "metadata": marks(name), "spec": {"template": {"spec": reference}}})))?;
    }
    old.create(&json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": "a", "labels": {"karpenter.sh/nodepool": "web", "kubernetes.io/arch": "arm64"}},
    }))?;
    let project = Project::new(&[("old", &old)]);
    project.configure("retire: [{name: left-git}]").push();

    let status = project.run(&["status"]).exits(1).cluster("old");
    assert_eq!(causes(&status), ["nonconforming-node:web", "old-api"]);
    assert_eq!(status["karpenterVersion"], "0.32 to 0.37");
    assert_eq!(named(&status["pools"], "web")["class"], "general");

    let sync = project.read(&["sync", "--allow", "adopt,overwrite,retire"]);
    assert_ne!(sync.says("v1beta1").code, Some(0));
    project.remove("web").remove("general").push();
    project
        .read(&["sync", "--allow", "empty,retire"])
        .says("v1beta1");
    assert_eq!(old.writes()?, []);
    Ok(())
}

#[test]
fn auto_modes_events_are_read_so_its_churn_is_not_healthy() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    project.configure("mode: observe").push();
    let hub = project.hub();
    dev.create(&with(
        pool("gpu"),
        json!({"spec": {"replicas": 2, "limits": null}}),
    ))?;
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": ago(60)});
    dev.patch_status(Kind::NODE_POOL, "gpu", &json!({"conditions": [ready]}))?;
    for number in 0..12 {
        dev.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("gpu-{number}"), "namespace": "default"},
            "involvedObject": {"kind": "NodeClaim", "name": format!("gpu-{number}")}, "source": {"component": "eks-auto-mode/compute"},
            "type": "Warning", "reason": "InsufficientCapacityError", "message": "sold out", "lastTimestamp": ago(0),
        }))?;
    }
    let churns = |dev: &Value| causes(dev).contains(&"claim-churn:gpu");
    let status = project.run(&["status"]).exits(1).cluster("dev");
    assert!(churns(&status), "{status}");
    hub.await_cluster("status", "dev", churns);
    Ok(())
}

#[test]
fn an_overlay_that_karpenter_rejects_is_reported_until_it_is_edited() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    for (name, status, reason) in [
        ("sound", "True", "Valid"),
        ("typo", "False", "RuntimeValidation"),
        ("twin", "False", "Conflict"),
    ] {
        dev.create(&json!({
            "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name},
            "spec": {"requirements": [], "priceAdjustment": "-20%"},
        }))?;
        let verdict = json!({
            "type": "ValidationSucceeded", "status": status, "reason": reason, "message": format!("about {name}"),
            "lastTransitionTime": ago(1), "observedGeneration": 1,
        });
        dev.patch_status(Kind::NODE_OVERLAY, name, &json!({"conditions": [verdict]}))?;
    }
    let run = project.run(&["status"]).exits(1).says("about typo");
    assert_eq!(
        causes(&run.cluster("dev")),
        [
            "overlay-rejected:Conflict",
            "overlay-rejected:RuntimeValidation",
            "no-pools"
        ]
    );

    dev.merge_patch(Kind::NODE_OVERLAY, "twin", &json!({"spec": {"weight": 5}}))?;
    let status = project.run(&["status"]).cluster("dev");
    assert_eq!(
        causes(&status),
        ["overlay-rejected:RuntimeValidation", "no-pools"]
    );
    Ok(())
}
