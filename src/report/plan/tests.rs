use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{NOW, Server, class, desired, pool, with};

fn office_hours(pool: Value) -> Value {
    let budgets =
        json!([{"nodes": "20%"}, {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}]);
    with(
        pool,
        "/spec/disruption",
        json!({"consolidateAfter": "0s", "budgets": budgets}),
    )
}

/// A cluster of ten nodes in pool `web`, planned for these objects.
fn planned(name: &str, objects: &[Value]) -> ClusterPlan {
    let mut server = Server::synced(&desired("", &[class("general"), office_hours(pool("web"))]));
    server.launch("web", 10);
    let pod = |name: &str, metadata: Value| {
        let metadata = with(metadata, "", json!({"name": name, "namespace": "shop"}));
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "web-0"}})
    };
    server.put(pod(
        "cart",
        json!({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}),
    ));
    server.put(pod(
        "agent",
        json!({"ownerReferences": [{"kind": "DaemonSet"}]}),
    ));
    let scene = Scene {
        plan: &server.plan(&desired("", objects), &[]),
        observed: &server.observed(),
        catalogs: Default::default(),
        now: NOW,
    };
    ClusterPlan::new(name, Run::pending(scene, &[]), UserData::Digest)
}

fn printed(clusters: &[ClusterPlan]) -> String {
    anstream::adapter::strip_str(&ClusterPlan::page(clusters).to_terminal()).to_string()
}

fn broad_commit(limit: usize) -> [Value; 3] {
    let class = with(
        with(class("general"), "/spec/tags/team", "web"),
        "/spec/userData",
        "s3cret",
    );
    [
        class,
        with(office_hours(pool("web")), "/spec/limits/cpu", limit),
        pool("batch"),
    ]
}

#[test]
fn a_plan_says_what_it_costs_how_fast_and_what_will_stall() {
    insta::assert_snapshot!(printed(&[planned("prod", &broad_commit(30))]));
}

#[test]
fn a_rename_and_a_new_image_say_what_they_cost() {
    let class = with(
        class("general"),
        "/spec/amiSelectorTerms",
        json!([{"alias": "al2023@v20260202"}]),
    );
    insta::assert_snapshot!(printed(&[planned(
        "prod",
        &[class, office_hours(pool("site"))]
    )]));
}

#[test]
fn five_hundred_clusters_with_their_own_values_fit_on_a_screen_riskiest_first() {
    let variants = [
        planned("", &broad_commit(200)),
        planned("", &broad_commit(300)),
    ];
    let cluster = |number: usize| ClusterPlan {
        name: format!("c{number}"),
        ..variants[number % 2].clone()
    };
    let text = printed(&(0..500).map(cluster).collect::<Vec<_>>());
    assert!(
        text.starts_with(
            "This stalls on Pod shop/cart.\n\nIn 500 clusters, this replaces 5,000 nodes.\n"
        ) && text.contains("\nChanges\n  update EC2NodeClass/general"),
        "{text}"
    );
    assert!(text.lines().count() < 30, "{text}");
}

#[test]
fn markdown_fits_in_a_comment_and_keeps_its_headline_and_summary() {
    let one = planned("prod", &broad_commit(200));
    let cluster = |number: usize| {
        let mut cluster = one.clone();
        cluster
            .changes
            .iter_mut()
            .for_each(|change| change.name = format!("é{number}"));
        cluster
    };
    let text = ClusterPlan::page(&(0..500).map(cluster).collect::<Vec<_>>()).to_markdown();
    assert!((60_000..65_000).contains(&text.len()), "{}", text.len());
    assert!(
        text.starts_with("This stalls on Pod shop/cart.\n\nIn 500 clusters")
            && text.ends_with("1,500 changes: 1,500 planned.\n")
    );
    assert!(text.contains("did not fit"));
}

#[test]
fn a_catalogue_with_prices_gives_the_cost_of_nodes_that_go_and_of_new_replicas() {
    let table = b"node.kubernetes.io/instance-type,usd-per-hour\nm5.large,0.1\nc5.large,0.08\n";
    let catalog = crate::model::karpenter::Catalog::parse(table).unwrap();
    let mut server = Server::synced(&desired("", &[class("general"), pool("web")]));
    server.launch("web", 3);
    let instance_type = "/metadata/labels/node.kubernetes.io~1instance-type";
    server.edit("NodeClaim/web-0", instance_type, "m5.large");
    server.edit("NodeClaim/web-1", instance_type, "m5.large");
    let types = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", "c5.large"]}]);
    let fixed = with(pool("fixed"), "/spec/template/spec/requirements", types);
    let objects = [
        with(class("general"), "/spec/tags/a", "b"),
        pool("web"),
        with(fixed, "/spec/replicas", 10),
    ];
    let scene = Scene {
        plan: &server.plan(&desired("", &objects), &[]),
        observed: &server.observed(),
        catalogs: crate::model::karpenter::Catalogs {
            given: Some(&catalog),
            ..Default::default()
        },
        now: NOW,
    };
    let text = printed(&[ClusterPlan::new(
        "prod",
        Run::pending(scene, &[]),
        UserData::Digest,
    )]);
    for expected in [
        "about $0.20 an hour, and 1 node unpriced;",
        "it costs $0.80 to $1.00 an hour more: an estimate",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}

/// The plan of a cluster as it stands, with no pod read.
fn pending(name: &str, server: &Server, objects: &[Value]) -> ClusterPlan {
    let scene = Scene {
        plan: &server.plan(&desired("", objects), &[]),
        observed: &server.observed(),
        catalogs: Default::default(),
        now: NOW,
    };
    ClusterPlan::new(name, Run::pending(scene, &[]), UserData::Digest)
}

#[test]
fn each_variant_of_a_change_has_its_line_and_a_wider_one_comes_first_with_a_warning() {
    let zoned = |operator: &str, zones: &[&str]| {
        let entry =
            json!({"key": "topology.kubernetes.io/zone", "operator": operator, "values": zones});
        [
            class("general"),
            with(
                pool("web"),
                "/spec/template/spec/requirements",
                json!([entry]),
            ),
        ]
    };
    let plan = |name, before: [Value; 2]| {
        let mut server = Server::synced(&desired("", &before));
        let subnets = json!(["1a", "1b", "1c"].map(|zone| json!({"id": zone, "zone": zone})));
        server.edit("EC2NodeClass/general", "/status/subnets", subnets);
        pending(name, &server, &zoned("NotIn", &["1a"]))
    };
    let clusters = [
        plan("dev", zoned("Exists", &[])),
        plan("prod", zoned("In", &["1a", "1b"])),
        plan("test", zoned("Exists", &[])),
    ];
    insta::assert_snapshot!(printed(&clusters), @r"
    No node is replaced.

    Changes
      update NodePool/web in dev, prod and test: planned
          spec.template.spec.requirements[topology.kubernetes.io/zone] in prod: In [1a, 1b] → NotIn [1a], which newly allows 1c (replaces nodes that no longer match)
          spec.template.spec.requirements[topology.kubernetes.io/zone] in dev and test: Exists [] → NotIn [1a] (replaces nodes that no longer match)
          prod: it widens `spec.template.spec.requirements[topology.kubernetes.io/zone]`, so new nodes may be of a kind that the pool ruled out

    3 changes: 3 planned.
    ");
    assert_eq!(
        json!(clusters[1])["changes"][0]["fields"][0]["newlyAllows"],
        "1c"
    );
}

#[test]
fn dead_nodes_stall_a_pool_only_when_they_use_its_whole_budget() {
    let blockers = |budget: &str, dead: usize| {
        let disruption = json!({"consolidateAfter": "0s", "budgets": [{"nodes": budget}]});
        let web = with(pool("web"), "/spec/disruption", disruption);
        let mut server = Server::synced(&desired("", &[class("general"), web.clone()]));
        server.launch("web", 4);
        for node in 0..dead {
            server.edit(&format!("Node/web-{node}"), "/status/conditions", json!([]));
        }
        let tagged = with(class("general"), "/spec/tags/a", "b");
        let plan = pending("prod", &server, &[tagged, web]);
        plan.changes[0].pools[0].blockers.join("; ")
    };
    assert_eq!(
        blockers("3", 3),
        "3 dead nodes use the whole budget. Delete their NodeClaims: `kubectl delete nodeclaim web-0 web-1 web-2`"
    );
    assert!(blockers("10%", 1).starts_with("1 dead node uses the whole budget"));
    assert!(blockers("100%", 4).starts_with("4 dead nodes use the whole budget"));
    assert_eq!([blockers("3", 2), blockers("100%", 3)], ["", ""]);
}

#[test]
fn a_full_pool_stalls_only_if_no_other_has_room_for_its_pods() {
    let [class, full, open] = broad_commit(30);
    let stalls = |objects: &[Value]| {
        printed(&[planned("prod", objects)]).contains("no room for a replacement")
    };
    assert!(stalls(&[class.clone(), full.clone()]));
    assert!(!stalls(&[class, full, open]));
}

#[test]
fn new_requirements_give_the_change_in_cost_at_karpenters_prices() {
    let rows = "instance-type,cpu,memory-mib,zone,capacity-type,usd-per-hour,available\n\
        m5.large,2,8192,a,on-demand,0.1,true\nm5.large,2,8192,a,spot,0.04,true\nm5.large,2,8192,b,spot,0.03,true\n\
        m6g.large,2,8192,a,spot,0.02,true\nm6g.medium,1,4096,a,spot,0.01,true\n";
    let requiring = |arch: &str, capacity_type: &str| {
        let entry = |key, value| json!({"key": key, "operator": "In", "values": [value]});
        let entries = [
            entry("kubernetes.io/arch", arch),
            entry("karpenter.sh/capacity-type", capacity_type),
        ];
        desired(
            "",
            &[
                class("general"),
                with(pool("web"), "/spec/template/spec/requirements", entries),
            ],
        )
    };
    let mut server = Server::synced(&requiring("amd64", "spot"));
    for _ in 0..10 {
        let labels = json!({"node.kubernetes.io/instance-type": "m5.large", "topology.kubernetes.io/zone": "a", "karpenter.sh/capacity-type": "spot"});
        let claim = server.launch("web", 1);
        server.edit(&claim, "/metadata/labels", labels);
    }
    let mut observed = server.observed();
    observed.catalog = crate::model::karpenter::Catalog::of_saved(rows.as_bytes()).ok();
    for (after, expected) in [
        (requiring("amd64", "on-demand"), "$0.60 an hour more"),
        (requiring("arm64", "spot"), "$0.20 an hour less"),
    ] {
        let scene = Scene {
            plan: &server.plan(&after, &[]),
            observed: &observed,
            catalogs: Default::default(),
            now: NOW,
        };
        let text = printed(&[ClusterPlan::new(
            "prod",
            Run::pending(scene, &[]),
            UserData::Digest,
        )]);
        assert!(
            text.contains(&format!(
                "it costs {expected}: an estimate, without discounts"
            )),
            "{text}"
        );
    }
}
