//! Nonconforming nodes, from the cluster to the alert; and capacity and metrics.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use fleetwright_lab::{self as lab, Kind, checkout, tool, wait_for};
use serde_json::{Value, json};

use crate::support::*;

fn gpu_pool(replicas: usize) -> Value {
    let types = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["g5.xlarge"]}]);
    let spec = json!({"replicas": replicas, "limits": null, "template": {"spec": {"requirements": types}}});
    with(pool("gpu"), json!({"spec": spec}))
}

fn finding<'a>(status: &'a Value, code: &str) -> Option<&'a Value> {
    let mut findings = status["findings"].as_array()?.iter();
    findings.find(|finding| finding["code"] == code)
}

fn alerts(receiver: &Receiver, code: &str) -> Vec<Value> {
    let messages = receiver.messages().into_iter();
    let messages = messages.filter(|message| message["code"] == code);
    messages.map(|message| message["status"].clone()).collect()
}

#[test]
fn nodes_with_a_teams_label_that_break_its_pool_are_one_alert() -> Result {
    let dev = lab::cluster()?;
    let (stand_in, receiver) = (dev.start_stand_in()?, Receiver::start());
    let project = Project::new(&[("dev", &dev)]);
    let team = json!({"spec": {"template": {"metadata": {"labels": {"team": "payments"}}}}});
    let requirements = json!([
        {"key": "team", "operator": "In", "values": ["payments", "search"]},
        {"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]},
    ]);
    let wide = json!({"spec": {"template": {"spec": {"requirements": requirements}}}});
    project
        .put(&with(pool("payments"), team))
        .put(&with(pool("wide"), wide))
        .push();
    project.run(&["sync"]).exits(0);
    stand_in.settle()?;
    let hub = project.hub_with(&receiver.config());
    hub.await_cluster("status", "dev", |status| status["health"] == "healthy");

    stand_in.demand("wide", 3);
    let code = "nonconforming-node";
    let status = hub.await_cluster("status", "dev", |status| finding(status, code).is_some());
    let found = finding(&status, code).unwrap();
    assert_eq!(found["severity"], "error");
    assert!(
        found.to_string().contains("kubernetes.io/arch In [amd64]"),
        "{found}"
    );
    let source = hub.report("clusters/dev/pools/wide");
    assert_eq!(source["nodes"][0]["breaks"], json!(["kubernetes.io/arch"]));
    assert!(finding(&source, code).is_some());
    receiver.await_message(|message| message["code"] == code);

    stand_in.demand("wide", 0);
    receiver.await_message(|message| message["code"] == code && message["status"] == "resolved");
    assert_eq!(alerts(&receiver, code), ["firing", "resolved"]);
    Ok(())
}

#[test]
fn capacity_totals_what_can_be_read_and_names_what_cannot() -> Result {
    let dev = lab::cluster()?;
    let stand_in = dev.start_stand_in()?;
    let project = Project::new(&[("dev", &dev)]);
    project.put(&gpu_pool(2)).push();
    project.run(&["sync"]).exits(0);
    stand_in.demand("web", 1);
    stand_in.settle()?;
    let prices =
        "node.kubernetes.io/instance-type;usd-per-hour\r\ng5.xlarge;1,0060\r\nc5.large;\r\n";
    project.repo.write("types.csv", prices);
    let clusters = "clusters: [{name: dev, labels: {env: test}}, {name: lost}]";
    project
        .configure(&format!("catalog: types.csv\n{clusters}"))
        .push();

    let total = project.run(&["capacity"]).exits(2).json()["total"].take();
    let figures = ["nodes", "gpus", "usdPerHour", "unpricedNodes"].map(|key| total[key].clone());
    assert_eq!(json!(figures), json!([3, 2, 2.012, 1]));
    let csv = project.read(&["capacity", "--by", "label:env,pool", "-o", "csv"]);
    let csv = csv.exits(2).says("lost could not be counted").stdout;
    assert_eq!(csv.lines().count(), 3, "{csv}");
    assert!(
        csv.starts_with("label:env,pool,nodes,") && csv.contains("\ntest,gpu,2,8,"),
        "{csv}"
    );
    project
        .read(&["capacity", "--by", "colour"])
        .exits(2)
        .says("label:KEY");
    Ok(())
}

fn promtool(args: &[&str], input: Option<&Path>) -> Result {
    let mut command = Command::new(tool("promtool")?);
    command.args(args).current_dir(checkout());
    if let Some(input) = input {
        command.stdin(fs::File::open(input)?);
    }
    Run::of(&mut command).exits(0);
    Ok(())
}

#[test]
fn promtool_accepts_the_metrics_and_all_that_we_ship_asks_only_for_those() -> Result {
    let dev = lab::cluster()?;
    let (stand_in, receiver) = (dev.start_stand_in()?, Receiver::start());
    let project = Project::new(&[("dev", &dev)]);
    let prices = "node.kubernetes.io/instance-type,usd-per-hour\ng5.xlarge,1\nc5.large,0.5\n";
    project.repo.write("types.csv", prices);
    let settings = "catalog: types.csv\nclusters: [{name: dev}, {name: lost}]";
    project.configure(settings).put(&gpu_pool(1)).push();
    let hub = project.hub_with(&receiver.config());
    let await_line = |line: &str| {
        let page = || hub.get("/metrics").body;
        let found = wait_for(line, || {
            Some(page()).filter(|page| page.lines().any(|each| each == line))
        });
        found.unwrap_or_else(|error| panic!("{error}\n{}", page()))
    };
    stand_in.demand("web", 2);
    await_line("fleetwright_node_launch_duration_seconds_count 3");
    stand_in.demand("web", 1);
    await_line(r#"fleetwright_node_removals_total{reason="empty"} 1"#);
    dev.merge_patch(Kind::NODE_POOL, "web", &json!({"spec": {"weight": 7}}))?;
    await_line(r#"fleetwright_pool_nodes{cluster="dev",pool="web"} 1.0"#);
    await_line(r#"fleetwright_cluster_health{cluster="lost",health="healthy"} 0.0"#);
    hub.await_hold("dev");
    let page = await_line(r#"fleetwright_cluster_sync_state{cluster="dev",state="drifted"} 1.0"#);
    let file = project.home.path().join("metrics");
    fs::write(&file, &page)?;
    promtool(&["check", "metrics"], Some(&file))?;
    promtool(&["check", "rules", "deploy/monitoring/alerts.yaml"], None)?;
    promtool(&["test", "rules", "tests/e2e/data/alert-rules.yaml"], None)?;

    // The dashboard's queries are checked as the rules of a file made for that.
    let shipped = |name| fs::read_to_string(checkout().join("deploy/monitoring").join(name));
    let dashboard: Value = serde_json::from_str(&shipped("grafana-dashboard.json")?)?;
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(number, target): (_, &Value)| json!({"record": format!("q{number}"), "expr": target["expr"]});
    let rules: Vec<_> = targets.enumerate().map(rule).collect();
    fs::write(
        &file,
        json!({"groups": [{"name": "panels", "rules": rules}]}).to_string(),
    )?;
    promtool(&["check", "rules", file.to_str().unwrap()], None)?;

    let names = |text: &str| -> BTreeSet<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words
            .filter(|word| word.starts_with("fleetwright_"))
            .map(String::from)
            .collect()
    };
    let asked = names(&(shipped("alerts.yaml")? + &dashboard.to_string()));
    assert!(asked.len() > 15);
    assert_eq!(&asked - &names(&page), BTreeSet::new());
    Ok(())
}
