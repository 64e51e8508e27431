use serde_json::{Value, json};

use super::*;
use crate::decide::plan::fixtures::{claim, pod, with};
use crate::model::karpenter::StringMap;

/// `m5.xlarge` costs 0.2 on demand, and 0.08 or 0.05 as spot.
fn prices() -> Catalog {
    let rows = "instance-type,cpu,memory-mib,zone,capacity-type,usd-per-hour,available\n\
        m5.xlarge,4,16384,a,on-demand,0.2,true\nm5.xlarge,4,16384,a,spot,0.08,true\nm5.xlarge,4,16384,b,spot,0.05,false\n";
    Catalog::of_saved(rows.as_bytes()).unwrap()
}

/// Its cores are worth 36 GiB, so they are three quarters of its price.
fn node(name: &str, zone: &str, capacity_type: &str, more: Value) -> Claim {
    let labels = json!({label::INSTANCE_TYPE: "m5.xlarge", label::ZONE: zone, label::CAPACITY_TYPE: capacity_type});
    let claim = with(
        claim(name, "web"),
        "/metadata/labels",
        with(labels, "", more),
    );
    serde_json::from_value(with(
        claim,
        "/status",
        json!({"nodeName": name, "capacity": {"memory": "12Gi"}}),
    ))
    .unwrap()
}

fn by(text: &str) -> Vec<By> {
    text.split(',').map(|it| it.parse().unwrap()).collect()
}

fn requests(by: &[By]) -> NodeRequests {
    let mut all = NodeRequests::new(by);
    for (name, namespace, node, requests) in [
        ("cart", "shop", "one", json!({"cpu": "2"})),
        ("cache", "shop", "one", json!({"memory": "6Gi"})),
        ("report", "data", "two", json!({"cpu": "40"})),
        (
            "coredns",
            "kube-system",
            "not-karpenters",
            json!({"cpu": "1"}),
        ),
    ] {
        let pod = pod(
            name,
            node,
            json!({"containers": [{"resources": {"requests": requests}}]}),
        );
        all.add(&serde_json::from_value(with(pod, "/metadata/namespace", namespace)).unwrap());
    }
    all
}

fn with_cluster<T>(by: &[By], read: impl FnOnce(ClusterNodes<'_>) -> T) -> T {
    let claims = [
        node("one", "a", "on-demand", json!({"team": "shop"})),
        node("two", "a", "spot", json!({})),
    ];
    read(ClusterNodes {
        name: "prod",
        labels: &StringMap::from([("team".into(), "platform".into())]),
        claims: &claims.each_ref(),
        prices: Some(&prices()),
        requests: Some(&requests(by)),
    })
}

fn key(values: &[Option<String>]) -> String {
    Vec::from_iter(values.iter().map(|it| it.as_deref().unwrap_or("-"))).join("/")
}

#[test]
fn a_node_is_priced_at_its_own_zone_and_capacity_type() {
    let price = |zone, capacity_type| {
        prices()
            .price_of(&node("n", zone, capacity_type, json!({})))
            .map(Price::dollars)
    };
    assert_eq!(price("a", "on-demand"), Some(0.2));
    assert_eq!(
        [price("a", "spot"), price("b", "spot")],
        [Some(0.08), Some(0.05)]
    );
    assert_eq!(price("a", "reserved"), Some(0.2));
    assert_eq!(price("c", "spot"), None);
}

#[test]
fn pods_share_a_nodes_price_by_their_requests_and_the_rest_is_idle() {
    let costs = |dimensions: &str| {
        let mut tally = Tally::new(by(dimensions));
        with_cluster(&by(dimensions), |it| tally.add(it));
        assert_eq!(tally.total.totals.nodes, 2);
        assert_eq!(
            tally.total.totals.cost.usd_per_hour,
            Price::of_dollars(0.28)
        );
        assert_eq!(tally.total.idle, Price::of_dollars(0.1));
        Vec::from_iter(tally.groups.iter().map(|(values, it)| {
            format!(
                "{} {}",
                key(values),
                it.totals.cost.usd_per_hour.unwrap().dollars()
            )
        }))
    };
    // `report` asks for more than its node has, and pays for no more than that node.
    assert_eq!(costs("namespace"), ["(idle) 0.1", "data 0.08", "shop 0.1"]);
    assert_eq!(costs("pool"), ["web 0.28"]);
    assert_eq!(
        costs("label:team,workload-label:app"),
        [
            "platform/(idle) 0",
            "platform/report 0.08",
            "shop/(idle) 0.1",
            "shop/cache 0.025",
            "shop/cart 0.075"
        ]
    );
}

#[test]
fn a_days_usage_adds_up_by_labels_and_by_namespace_and_outlasts_the_store() {
    let (mut day, kept) = (DailyUsage::default(), &mut KeptLabels::default());
    with_cluster(&[By::Namespace], |cluster| {
        day.labels = cluster.labels.clone().into();
        day.add(cluster, None, 3600.0, kept);
        day.add(cluster, Some(&NamespaceShares::of(cluster)), 7200.0, kept);
    });
    let groups = json!(day)["nodes"].take();
    assert_eq!(groups.as_array().unwrap().len(), 2, "{groups}");
    let day: DailyUsage = serde_json::from_value(json!(day)).unwrap();
    let totals = |dimensions: &str| {
        let mut groups = UsageGroups::new();
        day.add_to(&mut groups, "prod", &by(dimensions));
        Vec::from_iter(
            groups
                .iter()
                .map(|(values, it)| format!("{} {}h ${:.2}", key(values), it.node_hours, it.usd)),
        )
    };
    assert_eq!(
        totals("label:team,cluster"),
        ["platform/prod 3h $0.24", "shop/prod 3h $0.60"]
    );
    assert_eq!(
        totals("namespace"),
        [
            "- 0h $0.28",
            "(idle) 0h $0.20",
            "data 0h $0.16",
            "shop 0h $0.20"
        ]
    );
    assert_eq!(
        DailyUsage::check(&by("label:team,pool,label:karpenter.sh/capacity-type")),
        Ok(())
    );
    for refused in [
        "zone",
        "label:karpenter.k8s.aws/instance-family",
        "workload-label:app",
        "pool,namespace",
    ] {
        assert!(DailyUsage::check(&by(refused)).is_err(), "{refused}");
    }
}
