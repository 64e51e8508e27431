//! Dead nodes, and what they have in common.

use super::*;

/// Each node as `pool zone image`, with a `!` in front if it died five minutes ago.
fn cluster(nodes: &[(&str, usize)]) -> World {
    let mut world = World::new();
    let each = nodes.iter().flat_map(|(node, times)| vec![*node; *times]);
    for (number, node) in each.enumerate() {
        let words = Vec::from_iter(node.trim_start_matches('!').split(' '));
        let labels = json!({
            "topology.kubernetes.io/zone": format!("us-east-1{}", words[1]),
            "karpenter.sh/initialized": "true",
        });
        let claim = with(
            running(&format!("{}-{number}", words[0]), 60),
            "/metadata/labels",
            labels,
        );
        let claim = with(claim, "/status/imageID", *words.get(2).unwrap_or(&"ami-1"));
        let state = if node.starts_with('!') {
            "Ready=Unknown NodeStatusUnknown"
        } else {
            "Ready=True"
        };
        world
            .put(pool(words[0]))
            .put(reporting(node_of(&claim), state, 5))
            .put(claim);
    }
    world
}

#[test]
fn a_dead_zone_is_one_error_that_names_it_and_the_pools_that_it_took() {
    let mut world = cluster(&[("!web b", 3), ("!ml b", 2), ("web a", 3)]);
    world
        .shows(["error nodes-not-ready:zone:us-east-1b"])
        .says("5 of 8 nodes are not Ready, all in zone us-east-1b")
        .says("no Ready node is left in pool `ml`")
        .says("zone avoid us-east-1b")
        .says("`kubectl delete nodeclaim ml-3 ml-4 web-0 web-1 web-2`");
    assert_eq!(world.assess().health, Health::Failing);

    world.observed.claims = Err(Unknown::new(
        crate::model::cluster::UnknownKind::Forbidden,
        "no",
    ));
    world.shows(["error nodes-not-ready:zone:us-east-1b"]);
}

#[test]
fn the_cause_is_whatever_explains_the_most() {
    let zones = |pool: &'static [&'static str; 2], times| pool.map(|it| (it, times));
    let healthy = zones(&["web a", "web b"], 6);
    let shows = |nodes: &[(&str, usize)]| {
        let findings = cluster(&[&healthy, nodes].concat()).assess().findings;
        Vec::from_iter(
            findings
                .iter()
                .map(|it| format!("{} {}", name_of(it.severity), it.cause)),
        )
    };
    assert_eq!(
        shows(&zones(&["!ml a", "!ml b"], 2)),
        ["error nodes-not-ready:pool:ml"]
    );
    assert_eq!(
        shows(&zones(&["!web a ami-2", "!web b ami-2"], 1)),
        ["warning nodes-not-ready:image:ami-2"]
    );
    assert_eq!(
        shows(&zones(&["!web a ami-2", "!web b ami-2"], 4)),
        ["error nodes-not-ready:image:ami-2"]
    );
    assert_eq!(
        shows(&[("!web a", 1)]),
        ["warning nodes-not-ready:zone:us-east-1a"]
    );
    assert_eq!(
        shows(&[("!web c", 5), ("!web a", 1), ("web b", 2)]),
        [
            "error nodes-not-ready:zone:us-east-1c",
            "warning nodes-not-ready:zone:us-east-1a"
        ]
    );
    // A third of the pool is an outage, though no one cause explains it.
    let split = [
        ("!ml a ami-2", 2),
        ("!ml b ami-2", 1),
        ("!ml b", 1),
        ("ml a", 4),
        ("ml b", 4),
    ];
    assert!(shows(&split).contains(&"error nodes-not-ready:image:ami-2".into()));
}

#[test]
fn one_zone_has_one_cause_whatever_an_account_calls_it() {
    let cause = |zone: &str| {
        let mut world = cluster(&[("web a", 1)]);
        let labels =
            json!({"topology.kubernetes.io/zone": zone, "topology.k8s.aws/zone-id": "use1-az2"});
        let claim = with(running("web-9", 60), "/metadata/labels", labels);
        world
            .put(reporting(node_of(&claim), "Ready=False", 5))
            .put(claim);
        world.assess().findings.remove(0).cause
    };
    assert_eq!(cause("us-east-1b"), cause("us-east-1d"));
}

#[test]
fn a_node_that_is_joining_leaving_or_only_just_down_is_not_dead() {
    let mut world = cluster(&[("web a", 1)]);
    let joining = reporting(running("web-7", 3), "Initialized=Unknown NodeNotReady", 3);
    let leaving = with(running("web-8", 60), "/metadata/deletionTimestamp", ago(3));
    for claim in [joining, leaving] {
        world
            .put(reporting(node_of(&claim), "Ready=False", 3))
            .put(claim);
    }
    let claim = running("web-9", 60);
    world
        .put(reporting(node_of(&claim), "Ready=False", 0))
        .put(claim);
    world
        .shows([])
        .wait(2)
        .shows(["warning nodes-not-ready:pool:web"]);
}

#[test]
fn dead_nodes_that_use_the_budget_stall_a_roll_at_once_and_break_no_requirement() {
    let mut world = cluster(&[("!web b", 2), ("web a", 1)]);
    let zone =
        json!([{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-east-1a"]}]);
    world.put(edited(
        with(pool("web"), "/spec/template/spec/requirements", zone),
        2,
    ));
    let dead = with(
        running("web-0", 60),
        "/metadata/labels/topology.kubernetes.io~1zone",
        "us-east-1b",
    );
    world.put(reporting(dead, "Drifted=True RequirementsDrifted", 1));
    world.shows([
        "error nodes-not-ready:zone:us-east-1b",
        "warning replacement-stalled:budget-in-use",
    ]);
    let findings = world.assess().findings;
    let way_out = "2 dead nodes use the whole budget. Delete their NodeClaims: `kubectl delete nodeclaim web-0 web-1`";
    assert!(findings[1].message.ends_with(way_out), "{findings:#?}");
    assert_eq!(causes(&findings).count(), 1);
}

#[test]
fn a_blocked_repair_is_reported_until_its_node_has_recovered() {
    let mut world = cluster(&[("web a", 2)]);
    let said = "more than 20% nodes are unhealthy in the nodepool";
    world.put(event("Node/node-web-0", Event::REPAIR_BLOCKED, said, 2));
    world.shows(["warning node-repair-blocked"]).says(said);
    world.put(node_of(&running("web-0", 60))).shows([]);
}
