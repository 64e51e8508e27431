//! What a plan says of workloads, and the hold `strands`.

use serde_json::{Value, json};

use crate::decide::plan::fixtures::{Server, class, controller, desired, plan, pod, pool, with};
use crate::decide::plan::{Fate, HoldKind, Next, Plan};
use crate::model::cluster::{Unknown, UnknownKind};
use crate::model::humanize::name_of;

const TAINTS: &str = "/spec/template/spec/taints";
const REQUIREMENTS: &str = "/spec/template/spec/requirements";

fn tainted(pool: Value) -> Value {
    with(
        pool,
        TAINTS,
        json!([{"key": "dedicated", "effect": "NoSchedule"}]),
    )
}

/// The class, these pools with two Ready nodes in `web`, and these workloads.
fn cluster(pools: &[Value], workloads: &[Value]) -> Server {
    let mut server = Server::synced(&desired("", &[&[class("general")], pools].concat()));
    server.launch("web", 2);
    server.set_condition("EC2NodeClass/general", "Ready", "");
    for pool in pools {
        server.set_condition(
            &format!("NodePool/{}", pool["metadata"]["name"].as_str().unwrap()),
            "Ready",
            "",
        );
    }
    workloads.iter().for_each(|it| server.put(it.clone()));
    server
}

fn planned(server: &Server, settings: &str, pools: &[Value]) -> Plan {
    server.plan(
        &desired(settings, &[&[class("general")], pools].concat()),
        &[],
    )
}

fn effects(plan: &Plan) -> Vec<String> {
    let all = plan.changes.iter().flat_map(|change| &change.workloads);
    let mut lines = Vec::from_iter(
        all.map(|it| format!("{} {}: {}", name_of(it.effect), it.id.name, it.reason)),
    );
    lines.dedup();
    lines
}

fn held(plan: &Plan) -> Vec<&str> {
    let changes = plan.changes.iter();
    let held = changes.filter(|it| {
        it.next
            .holds()
            .iter()
            .any(|hold| hold.kind == HoldKind::Strands)
    });
    held.map(|change| change.id.name.as_str()).collect()
}

#[test]
fn a_taint_is_held_for_running_idle_and_daemon_workloads_but_not_for_one_that_had_no_pool() {
    let tolerant = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]});
    let server = cluster(
        &[pool("web")],
        &[
            pod("cart", "web-0", json!({})),
            pod("tolerant", "web-0", tolerant),
            pod("elsewhere", "managed-0", json!({})),
            controller("CronJob", "report", json!({})),
            controller("DaemonSet", "logs", json!({})),
            controller(
                "Deployment",
                "lost",
                json!({"nodeSelector": {"team": "gone"}}),
            ),
        ],
    );
    let git = desired("", &[class("general"), tainted(pool("web"))]);
    let why = "does not tolerate the taint `dedicated:NoSchedule`";
    let plan = server.plan(&git, &[]);
    assert_eq!(
        effects(&plan),
        [
            format!("stranded cart: pool `web`: {why}"),
            format!("stranded logs: it is kept off the nodes of pool `web`: {why}"),
            format!("stranded report: pool `web`: {why}"),
        ]
    );
    assert_eq!((held(&plan), plan.writes().count()), (vec!["web"], 0));
    let allowed = server.plan(&git, &[HoldKind::Strands]);
    assert_eq!(
        (effects(&allowed), allowed.writes().count()),
        (effects(&plan), 1)
    );
}

#[test]
fn a_workload_with_another_pool_moves_unless_that_pools_change_does_not_land() {
    let server = cluster(&[pool("web")], &[pod("cart", "web-0", json!({}))]);
    let git = [tainted(pool("web")), pool("spare")];
    let plan = planned(&server, "", &git);
    assert_eq!(
        effects(&plan),
        ["moves cart: pool `web`: does not tolerate the taint `dedicated:NoSchedule`"]
    );
    assert_eq!(held(&plan), [""; 0]);

    // Someone else's pool of that name is tainted, and adopting it is held.
    let mut server = server;
    server.put(tainted(pool("spare")));
    assert_eq!(held(&planned(&server, "", &git)), ["web"]);
}

#[test]
fn a_retirement_is_checked_before_every_step_even_of_a_static_pool() {
    let by_name = json!({"nodeSelector": {"karpenter.sh/nodepool": "web"}});
    let fixed = with(pool("web"), "/spec", json!({"replicas": 2, "limits": null}));
    for web in [pool("web"), fixed] {
        let mut server = cluster(&[web, pool("site")], &[pod("cart", "web-0", json!({}))]);
        let git = desired("retire: [{name: web}]", &[class("general"), pool("site")]);
        let first = server.plan(&git, &[]);
        let (change, write) = first.writes().next().unwrap();
        server.take(&change.id, &write.request);
        assert_eq!(held(&server.plan(&git, &[])), [""; 0]);

        server.put(pod("late", "web-1", by_name.clone()));
        let plan = server.plan(&git, &[]);
        assert_eq!((held(&plan), plan.writes().count()), (vec!["web"], 0));
        let expected = "stranded late: pool `web` is retired, and no other fits: needs `karpenter.sh/nodepool=web`; no pool sets it";
        assert_eq!(effects(&plan)[0], expected);
    }
}

#[test]
fn a_class_that_loses_a_volumes_zone_is_held_and_its_pool_waits_for_it() {
    let zone =
        json!({"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": ["us-east-1b"]});
    let volume = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}});
    let stored = |kind, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "data", "namespace": "shop"}, "spec": spec});
    let mounts = json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
    let objects = [
        stored("PersistentVolume", volume),
        stored("PersistentVolumeClaim", json!({"volumeName": "data"})),
        pod("db", "web-0", mounts),
    ];
    let mut server = cluster(&[pool("web")], &objects);
    let subnets =
        json!([{"id": "subnet-1", "zone": "us-east-1b"}, {"id": "subnet-2", "zone": "us-east-1a"}]);
    server.edit("EC2NodeClass/general", "/status/subnets", subnets);
    let moved = with(
        class("general"),
        "/spec/subnetSelectorTerms",
        json!([{"id": "subnet-2"}]),
    );
    let plan = server.plan(
        &desired("", &[moved, with(pool("web"), "/spec/limits/cpu", 200)]),
        &[],
    );
    assert_eq!(
        effects(&plan),
        [
            "stranded db: pool `web`: its volume needs `topology.ebs.csi.aws.com/zone=us-east-1b`; the pool launches in us-east-1a"
        ]
    );
    assert!(matches!(plan.changes[1].next, Next::Blocked(_)));
}

#[test]
fn unreadable_pods_hold_only_a_change_that_could_strand() {
    let mut observed = cluster(&[pool("web")], &[]).observed();
    observed.workloads = Some(Err(Unknown::new(UnknownKind::Forbidden, "no")));
    let held_with = |web| {
        held(&plan(
            &desired("", &[class("general"), web]),
            &observed,
            &[],
        ))
        .len()
    };
    assert_eq!(held_with(tainted(pool("web"))), 1);
    assert_eq!(held_with(with(pool("web"), "/spec/limits/cpu", 0)), 1);
    assert_eq!(held_with(with(pool("web"), "/spec/limits/cpu", 200)), 0);
    assert_eq!(
        held_with(with(
            pool("web"),
            "/spec/template/metadata/annotations/a",
            "b"
        )),
        0
    );
}

#[test]
fn workloads_are_needed_only_where_nodes_or_placement_change() {
    let server = cluster(&[pool("web")], &[]);
    let needs = |web| planned(&server, "", &[web]).needs_workloads();
    assert!(needs(tainted(pool("web"))) && needs(with(pool("web"), "/spec/weight", 5)));
    assert!(!needs(pool("web")) && !needs(with(pool("web"), "/spec/limits/cpu", 200)));
}

#[test]
fn consent_to_strand_one_workload_is_none_to_strand_another() {
    let mut server = cluster(&[pool("web")], &[pod("cart", "web-0", json!({}))]);
    let digest = |server: &Server| planned(server, "", &[tainted(pool("web"))]).held[0].digest();
    let first = digest(&server);
    server.put(pod("cart", "web-1", json!({})));
    assert_eq!(digest(&server), first);
    server.put(pod("search", "web-1", json!({})));
    assert_ne!(digest(&server), first);

    let runner = |node| {
        with(
            pod("runner", node, json!({})),
            "/metadata/ownerReferences",
            Value::Null,
        )
    };
    server.put(runner("web-0"));
    let with_runners = digest(&server);
    server.put(runner("web-1"));
    assert_eq!(digest(&server), with_runners);
}

fn allowing(key: &str, values: &[&str]) -> Value {
    with(
        pool("web"),
        REQUIREMENTS,
        json!([{"key": key, "operator": "In", "values": values}]),
    )
}

/// Why consolidation may replace `web`'s on-demand amd64 nodes. Empty if it may not.
fn consolidation(before: Value, after: Value) -> String {
    let mut server = cluster(&[before], &[pod("cart", "web-0", json!({}))]);
    let labels = json!({"karpenter.sh/capacity-type": "on-demand", "karpenter.k8s.aws/instance-family": "m5"});
    for claim in ["NodeClaim/web-0", "NodeClaim/web-1"] {
        server.edit(claim, "/metadata/labels", labels.clone());
    }
    let forecast = planned(&server, "", &[after])
        .changes
        .remove(0)
        .forecast
        .unwrap();
    let nodes = forecast.names(Fate::MaybeConsolidated).count();
    assert_eq!(nodes, forecast.disrupted());
    let causes = forecast.consolidation.values().flat_map(|it| &it.causes);
    causes.map(|cause| format!("{nodes}: {cause}")).collect()
}

#[test]
fn a_change_that_lets_consolidation_replace_nodes_counts_them_with_the_reason() {
    let capacity = |values| allowing("karpenter.sh/capacity-type", values);
    let arch = |values| allowing("kubernetes.io/arch", values);
    let family = |values| allowing("karpenter.k8s.aws/instance-family", values);
    let policy = |pool, name: &str, after: &str| {
        with(
            pool,
            "/spec/disruption",
            json!({"consolidationPolicy": name, "consolidateAfter": after}),
        )
    };
    let (busy, empty) = (
        |after| policy(pool("web"), "WhenEmptyOrUnderutilized", after),
        |after| policy(pool("web"), "WhenEmpty", after),
    );
    for (before, after, expected) in [
        (
            capacity(&["on-demand"]),
            capacity(&["on-demand", "spot"]),
            "2: `spot` is newly allowed",
        ),
        (
            arch(&["amd64"]),
            arch(&["amd64", "arm64"]),
            "2: `arm64` is newly allowed",
        ),
        (
            family(&["m5"]),
            family(&["m5", "c5"]),
            "2: more instance types are allowed",
        ),
        (family(&["m5", "c5"]), family(&["m5"]), ""),
        (
            policy(arch(&["amd64"]), "WhenEmpty", "1m"),
            policy(arch(&["amd64", "arm64"]), "WhenEmpty", "1m"),
            "",
        ),
        (empty("1m"), busy("1m"), "2: it is turned on"),
        (busy("Never"), busy("1h"), "2: it is turned on"),
        (
            with(
                busy("1m"),
                "/spec/disruption/budgets",
                json!([{"nodes": "0"}]),
            ),
            busy("1m"),
            "2: it is turned on",
        ),
        (busy("1h"), busy("1m"), "2: `consolidateAfter` is shorter"),
        (empty("1h"), empty("1m"), "1: `consolidateAfter` is shorter"),
        (busy("1m"), busy("1h"), ""),
        (busy("1m"), empty("1m"), ""),
    ] {
        assert_eq!(consolidation(before, after.clone()), expected, "{after}");
    }
}

#[test]
fn uncapped_looks_at_the_budget_for_consolidation() {
    let server = cluster(&[pool("web")], &[]);
    let holds = |reason: &str| {
        let disruption =
            json!({"consolidateAfter": "0s", "budgets": [{"nodes": "1", "reasons": [reason]}]});
        let wider = with(
            allowing("kubernetes.io/arch", &["amd64", "arm64"]),
            "/spec/disruption",
            disruption,
        );
        String::from_iter(
            planned(&server, "", &[wider]).changes[0]
                .next
                .holds()
                .iter()
                .map(|it| &*it.reason),
        )
    };
    assert!(holds("Drifted").contains("covers `Underutilized` at any time"));
    assert_eq!(holds("Underutilized"), "");
}

#[test]
fn a_new_pool_that_outranks_the_old_one_moves_its_workloads_by_consolidation() {
    let server = cluster(&[pool("web")], &[pod("cart", "web-0", json!({}))]);
    let arm = with(
        with(
            allowing("kubernetes.io/arch", &["arm64"]),
            "/metadata/name",
            "arm",
        ),
        "/spec/weight",
        9,
    );
    let plan = planned(&server, "", &[pool("web"), arm]);
    assert_eq!(
        effects(&plan),
        ["moves cart: Karpenter now prefers pool `arm`; architecture amd64 → arm64"]
    );
    assert!(
        plan.changes[0]
            .forecast
            .as_ref()
            .unwrap()
            .at_risk()
            .eq(["web-0"])
    );
}

#[test]
fn neither_a_pod_that_had_no_pool_nor_a_static_pool_hides_a_stranding() {
    let typo = with(
        pod("cart", "", json!({"nodeSelector": {"taem": "a"}})),
        "/status",
        Value::Null,
    );
    let server = cluster(&[pool("web")], &[pod("cart", "web-0", json!({})), typo]);
    assert_eq!(
        held(&planned(&server, "", &[tainted(pool("web"))])),
        ["web"]
    );

    let fixed = with(
        pool("fixed"),
        "/spec",
        json!({"replicas": 1, "limits": null}),
    );
    let mut server = cluster(
        &[pool("web"), fixed.clone()],
        &[pod("cart", "web-0", json!({}))],
    );
    server.launch("fixed", 1);
    server.put(pod("ingress", "fixed-0", json!({})));
    let effects = effects(&planned(&server, "", &[tainted(pool("web")), fixed]));
    assert!(
        matches!(&effects[..], [only] if only.starts_with("stranded cart") && only.contains("only `fixed` fits")),
        "{effects:?}"
    );
}

#[test]
fn new_subnet_tags_put_a_zonal_workload_in_doubt() {
    let zonal = json!({"nodeSelector": {"topology.kubernetes.io/zone": "us-east-1b"}});
    let mut server = cluster(
        &[pool("web")],
        &[pod("db", "web-0", zonal), pod("cart", "web-0", json!({}))],
    );
    server.edit(
        "EC2NodeClass/general",
        "/status/subnets",
        json!([{"id": "subnet-1", "zone": "us-east-1b"}]),
    );
    server.edit(
        "NodeClaim/web-0",
        "/metadata/labels/topology.kubernetes.io~1zone",
        "us-east-1b",
    );
    let retagged = with(
        class("general"),
        "/spec/subnetSelectorTerms",
        json!([{"tags": {"tier": "new"}}]),
    );
    assert_eq!(
        effects(&server.plan(&desired("", &[retagged, pool("web")]), &[])),
        [
            "moves db: it may not fit: it needs a certain zone, and the zones of the pool's class are unknown"
        ]
    );
}
