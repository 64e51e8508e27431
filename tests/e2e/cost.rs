//! Prices and instance types from Karpenter's metrics, through a real API server's proxy.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fleetwright_lab::{Json, Kubeconfig, MetricsService, User, price_metrics};
use serde_json::{Value, json};

use crate::support::fleet::Fleet;
use crate::support::*;

/// Two spot `c5.large`.
const HOURLY: f64 = 2.0 * 0.034;

#[test]
fn nodes_are_priced_with_no_set_up_and_the_hub_keeps_the_month_across_a_restart() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let (project, cluster) = (&fleet.project, &fleet.clusters[0]);
    project
        .read(&["capacity"])
        .exits(0)
        .says("No prices in dev: there is no Service")
        .says("To get prices");

    // Two answers in three come from a replica that does not lead.
    let requests = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&requests);
    let page = move || {
        if count.fetch_add(1, Ordering::SeqCst) % 3 == 2 {
            price_metrics()
        } else {
            "up 1\n".into()
        }
    };
    let _service = MetricsService::start(cluster, page)?;
    let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}});
    let node = claims_of(cluster, "web")[0]["status"]["nodeName"].clone();
    let metadata = json!({"name": "cart", "namespace": "default", "labels": {"app": "cart"}});
    cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": [container]}}))?;

    let report = project
        .run(&["capacity", "--by", "workload-label:app"])
        .exits(0)
        .json();
    assert_eq!(
        json!([
            report["total"]["usdPerHour"],
            report["clusters"][0]["prices"]
        ]),
        json!([HOURLY, "karpenter"])
    );
    let dollars = |key: &str| {
        report["groups"]
            .items()
            .iter()
            .find(|it| it["key"][0] == key)
            .unwrap()["usdPerHour"]
            .as_f64()
            .unwrap()
    };
    assert!(
        (dollars("cart") - 0.034 * 9.0 / 21.7).abs() < 1e-4,
        "{report:#}"
    );
    assert_eq!(report["total"]["idleUsdPerHour"], dollars("(idle)"));
    project
        .read(&["capacity"])
        .says("Karpenter's prices by zone and capacity type: an estimate, without discounts");

    let month = jiff::Timestamp::now().strftime("%Y-%m").to_string();
    let usage = |hub: &Hub, by: &str, format: &str| {
        Run::of(project.bare_command().args([
            "capacity",
            "--hub",
            hub.url(),
            "--month",
            &month,
            "--by",
            by,
            "-o",
            format,
        ]))
    };
    let before = requests.load(Ordering::SeqCst);
    let hub = project.hub();
    hub.await_report("capacity", |it| it["now"]["usdPerHour"] == HOURLY);
    let has_namespace = |it: &Value| {
        it["groups"]
            .items()
            .iter()
            .any(|it| it["key"][0] == "default")
    };
    fleetwright_lab::wait_for("the cost by namespace", || {
        Some(usage(&hub, "namespace", "json").json()).filter(has_namespace)
    })?;
    let first = usage(&hub, "cluster", "json").exits(0).json()["total"].take();
    assert_eq!(
        requests.load(Ordering::SeqCst) - before,
        3,
        "the hub reads the prices once"
    );
    usage(&hub, "zone", "json")
        .exits(2)
        .says("keeps no usage by zone");
    hub.terminate();

    let hub = project.hub();
    let csv = usage(&hub, "label:env,cluster", "csv").exits(0).stdout;
    let rows = Vec::from_iter(csv.lines().map(|it| Vec::from_iter(it.split(','))));
    assert_eq!(
        rows[0],
        [
            "label:env",
            "cluster",
            "node-hours",
            "vcpu-hours",
            "usd",
            "unpriced-node-hours"
        ]
    );
    assert!(
        rows[1][..2] == ["dev", "dev"]
            && rows[1][2].parse::<f64>()? + 1e-6 >= first["nodeHours"].as_f64().unwrap(),
        "{csv}"
    );
    Ok(())
}

#[test]
fn a_hub_shows_prices_that_arrive_when_nothing_else_happens() -> Result {
    let fleet = Fleet::<1>::start("")?;
    let (_service, unblock) = MetricsService::start_blocked(&fleet.clusters[0], price_metrics)?;
    let hub = fleet.project.hub();
    hub.await_report("rollout", |it| it["state"] == "complete");
    assert_eq!(hub.report("capacity")["now"]["usdPerHour"], Value::Null);
    unblock();
    hub.await_report("capacity", |it| it["now"]["usdPerHour"] == HOURLY);
    Ok(())
}

#[test]
fn a_pulled_catalogue_serves_offline_and_one_in_fleet_yaml_wins() -> Result {
    let fleet = Fleet::<2>::start("")?;
    let project = &fleet.project;
    let _services = fleet
        .clusters
        .iter()
        .map(|it| MetricsService::start(it, price_metrics))
        .collect::<Result<Vec<_>>>()?;
    let here = |args: &[&str]| {
        Run::of(
            project
                .bare_command()
                .args(args)
                .arg("--fleet")
                .arg(project.repo.workdir()),
        )
    };
    let pulled = here(&["catalog", "pull", "-o", "json"]).exits(0);
    assert_eq!(
        pulled.cluster("dev")["file"],
        pulled.cluster("prod")["file"]
    );
    here(&["catalog", "pull"]).exits(0).says("unchanged");

    let huge =
        json!([{"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": ["500"]}]);
    project.put(&with(
        pool("huge"),
        json!({"spec": {"template": {"spec": {"requirements": huge}}}}),
    ));
    here(&["validate"])
        .exits(1)
        .says("no instance type in the catalogue passes");
    project.remove("huge");

    let dev = &fleet.clusters[0];
    dev.grant(&json!({"apiGroups": ["karpenter.sh", "karpenter.k8s.aws", "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["get", "list"]}))?;
    Kubeconfig::default()
        .with("dev", dev.context().token(&dev.token(User::Restricted)))
        .write(project.kubeconfig())?;
    let priced = || {
        let report = here(&["capacity", "--cluster", "dev", "-o", "json"])
            .exits(0)
            .json();
        json!([
            report["clusters"][0]["prices"],
            report["total"]["usdPerHour"]
        ])
    };
    assert_eq!(priced(), json!(["saved", HOURLY]));
    here(&["catalog", "pull", "--cluster", "dev"])
        .exits(2)
        .says("forbidden to get services/proxy");
    project.configure("catalog: prices.csv").repo.write(
        "prices.csv",
        "node.kubernetes.io/instance-type,usd-per-hour\nc5.large,1\n",
    );
    assert_eq!(priced(), json!(["fleet", 2.0]));

    let file = project
        .repo
        .workdir()
        .join(".fleetwright/catalog")
        .join(pulled.cluster("dev")["file"].text());
    std::fs::write(
        &file,
        Vec::from_iter(std::fs::read_to_string(&file)?.lines().take(9)).join("\n"),
    )?;
    here(&["validate"])
        .exits(1)
        .says("does not match the digest in its name");
    Ok(())
}
