mod recordings;

use serde_json::json;

use super::*;
use crate::decide::plan::fixtures::{Server, class, controller, pod, pool, with};
use crate::model::humanize::name_of;

const ZONE: &str = "topology.kubernetes.io/zone";
const TYPES: &str = "node.kubernetes.io/instance-type,kubernetes.io/arch,karpenter.k8s.aws/instance-cpu,\
karpenter.k8s.aws/instance-memory,karpenter.k8s.aws/instance-gpu-count
m5.large,amd64,2,8192,\nm5.xlarge,amd64,4,16384,\ng5.xlarge,amd64,4,16384,1\nm6g.large,arm64,2,8192,";

fn place_all(
    server: &Server,
    catalog: Option<&Catalog>,
    mut each: impl FnMut(&Workload, &Placement<'_>),
) {
    let observed = server.observed();
    let (specs, workloads) = (
        live_specs(&observed),
        &observed.known_workloads().unwrap().all,
    );
    let scheduler = Scheduler::new(Setting {
        specs: &specs,
        observed: &observed,
        catalog,
        workloads,
        weighs_status: true,
    });
    workloads
        .iter()
        .for_each(|it| each(it, &scheduler.place(it)));
}

struct Cluster {
    server: Server,
    catalog: Option<Catalog>,
}

impl Cluster {
    /// With a class in two zones.
    fn of(pools: &[Value]) -> Self {
        let subnets =
            json!(["a", "b"].map(|it| json!({"id": it, "zone": format!("us-east-1{it}")})));
        let class = with(class("general"), "/status/subnets", subnets);
        Self {
            server: Server::holding(pools.iter().cloned().chain([class])),
            catalog: Some(Catalog::parse(TYPES.as_bytes()).unwrap()),
        }
    }

    /// The verdict on the workload named `app`, and its pool or else the reason.
    fn verdict(&self) -> String {
        let mut found = None;
        place_all(
            &self.server,
            self.catalog.as_ref(),
            |workload, placement| {
                let doubt = placement.fitting().find_map(|(_, fit)| fit.doubt.clone());
                let detail = (placement.pool.map(String::from).or(doubt))
                    .unwrap_or_else(|| placement.why_not());
                if workload.id.name == "app" {
                    found = Some(format!("{}: {detail}", name_of(placement.verdict)));
                }
            },
        );
        found.unwrap()
    }

    fn places(&mut self, spec: Value) -> String {
        self.server.put(controller("Deployment", "app", spec));
        self.verdict()
    }
}

fn requesting(resource: &str, amount: &str) -> Value {
    json!({"containers": [{"resources": {"requests": {resource: amount}}}]})
}

fn labelled(name: &str, team: &str) -> Value {
    with(pool(name), "/spec/template/metadata/labels/team", team)
}

#[test]
fn the_reason_is_in_the_terms_of_the_pods_manifest() {
    let taint = json!([{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]);
    let ml = with(labelled("ml", "ml"), "/spec/template/spec/taints", taint);
    let mut cluster = Cluster::of(&[labelled("web", "serach"), ml]);
    let selecting = |key: &str, value: &str| json!({"nodeSelector": {key: value}});
    for (spec, expected) in [
        (json!({}), "placed: web"),
        (
            selecting("team", "search"),
            "stranded: needs `team=search`; no pool sets it; did you mean `team=serach`?",
        ),
        (
            selecting("taem", "ml"),
            "stranded: needs `taem=ml`; no pool sets it; did you mean `team=ml`?",
        ),
        (
            selecting("team", "ml"),
            "stranded: pool `ml`: does not tolerate the taint `dedicated=ml:NoSchedule`",
        ),
        (
            selecting("beta.kubernetes.io/arch", "arm64"),
            "stranded: needs `beta.kubernetes.io/arch=arm64`; no pool sets it",
        ),
        (
            selecting(ZONE, "us-east-1c"),
            "stranded: pool `web`: needs `topology.kubernetes.io/zone=us-east-1c`; the pool launches in us-east-1a and us-east-1b",
        ),
        (
            requesting("cpu", "4"),
            "stranded: pool `web`: requests 4 cpu; the pool's nodes have at most 3.9 for a pod",
        ),
        (requesting("nvidia.com/gpu", "1"), "placed: web"),
        (
            requesting("nvidia.com/gpu", "2"),
            "stranded: pool `web`: requests 2 nvidia.com/gpu; none of the pool's instance types has that",
        ),
        (
            json!({"resourceClaims": [{"name": "gpu"}]}),
            "unknown: it has a DRA resource claim, which is not forecast",
        ),
        (
            json!({"resourceClaims": [{"name": "gpu"}], "nodeSelector": {"disk": "ssd"}}),
            "stranded: needs `disk=ssd`; no pool sets it",
        ),
        (
            selecting("eks.amazonaws.com/nodegroup", "system"),
            "not-karpenter: needs `eks.amazonaws.com/nodegroup=system`; no pool sets it",
        ),
    ] {
        assert_eq!(cluster.places(spec), expected);
    }
}

#[test]
fn a_full_pool_gives_way_to_the_next_and_a_static_one_comes_last() {
    let heavy = with(
        pool("heavy"),
        "/spec",
        json!({"weight": 9, "limits": {"cpu": 5}}),
    );
    let fixed = with(pool("zz-fixed"), "/spec/replicas", 2);
    let mut cluster = Cluster::of(&[heavy, pool("light"), fixed]);
    assert_eq!(cluster.places(json!({})), "placed: heavy");
    cluster.server.launch("heavy", 1);
    assert_eq!(cluster.verdict(), "placed: light");
    cluster.server.remove("NodePool/light");
    assert_eq!(cluster.verdict(), "placed: zz-fixed");
    cluster
        .server
        .edit("NodePool/zz-fixed", "/spec/replicas", 0);
    assert_eq!(
        cluster.verdict(),
        "stranded: pool `heavy`: `limits.cpu` leaves no room for its node: 4 of 5 in use"
    );
}

#[test]
fn with_no_catalogue_a_size_is_judged_by_names_and_by_the_nodes_that_run() {
    let mut cluster = Cluster {
        catalog: None,
        ..Cluster::of(&[pool("web")])
    };
    assert_eq!(cluster.places(requesting("cpu", "1")), "placed: web");
    assert_eq!(
        cluster.places(requesting("cpu", "3")),
        "unknown: only a `catalog` can tell whether an instance type has 3 cpu"
    );
    let claim = cluster.server.launch("web", 1);
    cluster.server.edit(
        &claim,
        "/metadata/labels/node.kubernetes.io~1instance-type",
        "m5.xlarge",
    );
    assert_eq!(cluster.verdict(), "placed: web");
    let small = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["c5.large"]}]);
    cluster
        .server
        .edit("NodePool/web", "/spec/template/spec/requirements", small);
    assert_eq!(
        cluster.verdict(),
        "stranded: pool `web`: requests 3 cpu; the pool's nodes have at most 1.9 for a pod"
    );
}

#[test]
fn spread_matters_only_where_it_needs_more_zones_than_are_left() {
    let apart = json!([{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "app"}}}]);
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}});
    let spread = |when: &str| json!({"topologySpreadConstraints": [{"topologyKey": ZONE, "maxSkew": 1, "minDomains": 3, "whenUnsatisfiable": when}]});
    let too_few = "stranded: its 3 pods must spread over 3 zones; the pools that fit have 2 zones";
    for (spec, replicas, expected) in [
        (apart.clone(), 2, "placed: web"),
        (apart, 3, too_few),
        (spread("DoNotSchedule"), 2, "placed: web"),
        (spread("DoNotSchedule"), 3, too_few),
        (spread("ScheduleAnyway"), 3, "placed: web"),
    ] {
        let app = with(
            controller("Deployment", "app", spec),
            "/spec/replicas",
            replicas,
        );
        assert_eq!(Cluster::of(&[pool("web"), app]).verdict(), expected);
    }
}

#[test]
fn a_workload_that_runs_on_other_nodes_and_fits_no_pool_is_not_karpenters() {
    let elsewhere = pod(
        "app",
        "managed-1",
        json!({"nodeSelector": {"role": "system"}}),
    );
    assert!(
        Cluster::of(&[pool("web"), elsewhere])
            .verdict()
            .starts_with("not-karpenter")
    );
}

#[test]
fn min_values_strands_a_pod_that_leaves_too_few_types() {
    let flexible =
        json!([{"key": "node.kubernetes.io/instance-type", "operator": "Exists", "minValues": 3}]);
    let mut cluster = Cluster::of(&[with(
        pool("web"),
        "/spec/template/spec/requirements",
        flexible,
    )]);
    assert_eq!(cluster.places(json!({})), "placed: web");
    assert!(
        cluster
            .places(requesting("cpu", "3"))
            .contains("leaves 2 of the 3 values")
    );
}

#[test]
fn with_no_catalogue_a_selector_that_a_family_may_not_meet_is_unknown() {
    let selector = json!({"nodeSelector": {"karpenter.k8s.aws/instance-gpu-name": "t4"}});
    let mut cluster = Cluster {
        catalog: None,
        ..Cluster::of(&[pool("web")])
    };
    assert_eq!(cluster.places(selector), "placed: web");
    let family =
        json!([{"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["m5"]}]);
    cluster
        .server
        .edit("NodePool/web", "/spec/template/spec/requirements", family);
    assert!(
        cluster
            .verdict()
            .starts_with("unknown: only a `catalog` can tell")
    );
}
