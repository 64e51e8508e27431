//! Alerts, from a finding in a cluster to each sort of receiver.

use std::fs;

use fleetwright_lab::git::HttpServer;
use fleetwright_lab::{self as lab, BlackHole, Cluster, Kind, wait_for};
use serde_json::{Value, json};

use crate::support::*;

const MARKUP: &str = "<!channel> see <https://example.com|this>";

/// Plays Karpenter's verdict on the class.
fn set_class_ready(cluster: &Cluster, ready: bool) -> Result {
    let (status, message) = if ready {
        ("True", "")
    } else {
        ("False", MARKUP)
    };
    let condition = json!({
        "type": "Ready", "status": status, "reason": "Staged", "message": message,
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    cluster.patch_status(
        Kind::EC2_NODE_CLASS,
        "general",
        &json!({"conditions": [condition]}),
    )?;
    Ok(())
}

fn about_class(body: &Value) -> bool {
    body.to_string().contains("class-not-ready")
}

fn told(receiver: &Receiver) -> Vec<Value> {
    let mut messages = receiver.messages();
    messages.retain(about_class);
    messages
}

fn await_counters(hub: &Hub, receiver: &str, condition: impl Fn(&Value) -> bool) {
    hub.await_report("status", |status| {
        condition(named(&status["receivers"], receiver))
    });
}

#[test]
fn one_cause_in_two_clusters_is_one_alert_at_each_receiver_across_a_restart() -> Result {
    let [dev, prod] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("prod", &prod)]);
    project.run(&["sync"]).exits(0);
    let [plain, slack, manager] = [(); 3].map(|()| Receiver::start());
    let hole = BlackHole::start()?;
    fs::write(
        project.home.path().join("slack"),
        format!("{}/s3cr3t\n", slack.url()),
    )?;
    let config = format!(
        "alerts:
           clearAfter: 1s
           receivers:
             - {{name: dead, type: webhook, url: '{}/s3cr3t'}}
             - {{name: plain, type: webhook, url: '{}', bearerToken: s3cr3t}}
             - {{name: slack, type: slack, url: {{file: slack}}}}
             - {{name: manager, type: alertmanager, url: '{}'}}",
        hole.url(),
        plain.url(),
        manager.url()
    );
    set_class_ready(&dev, false)?;
    set_class_ready(&prod, false)?;
    let hub = project.hub_with(&config);
    for cluster in ["dev", "prod"] {
        hub.await_cluster("status", cluster, about_class);
    }
    let firing = plain.await_message(about_class);
    assert_eq!(firing["status"], "firing");
    assert!(
        firing["findings"].to_string().contains(MARKUP),
        "{firing:#}"
    );
    assert_eq!(plain.calls()[0].headers["authorization"], "Bearer s3cr3t");
    let chat = slack.await_message(about_class).to_string();
    assert!(
        chat.contains("&lt;!channel&gt;") && !chat.contains('<'),
        "{chat}"
    );
    let labels = manager.await_message(about_class)[0]["labels"].take();
    assert_eq!(labels["alertname"], "class-not-ready");
    assert_eq!(manager.calls()[0].path, "/api/v2/alerts");
    assert_eq!(hub.terminate().code(), Some(0));

    // Alertmanager's renewal shows that the new hub has taken up the alert.
    let renewals = told(&manager).len();
    let _hub = project.hub_with(&config);
    wait_for("a renewal", || {
        (told(&manager).len() > renewals).then_some(())
    })?;
    set_class_ready(&dev, true)?;
    set_class_ready(&prod, true)?;
    let resolved = plain.await_message(|alert| about_class(alert) && alert["status"] == "resolved");
    assert_eq!(resolved["key"], firing["key"]);
    assert_eq!(resolved["clusters"], json!(["dev", "prod"]));
    assert_eq!(told(&plain), [firing, resolved]);
    slack.await_message(|chat| about_class(chat) && chat.to_string().contains("resolved"));
    assert_eq!(told(&slack).len(), 2);
    manager.await_message(|alerts| {
        let ends: jiff::Timestamp = alerts[0]["endsAt"].as_str().unwrap().parse().unwrap();
        alerts[0]["labels"] == labels && ends <= jiff::Timestamp::now()
    });
    Ok(())
}

#[test]
fn a_refused_alert_is_reported_and_sent_again_with_its_id_by_the_next_hub() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let receiver = Receiver::start();
    receiver.answer(503);
    let config = format!(
        "alerts: {{receivers: [
           {{name: ops, type: webhook, url: '{}/s3cr3t', bearerToken: s3cr3t}},
           {{name: no-tls, type: webhook, url: '{}/s3cr3t'}}]}}",
        receiver.url(),
        receiver.url().replace("http:", "https:"),
    );
    let hub = project.hub_with(&config);
    set_class_ready(&dev, false)?;
    await_counters(&hub, "ops", |ops| ops["failed"].as_u64() >= Some(2));
    await_counters(&hub, "no-tls", |other| other["error"].is_string());
    let page = hub.get("/").body;
    assert!(
        page.contains("Alerts are not reaching ops") && page.contains("503"),
        "{page}"
    );
    for text in [page, hub.log(), hub.get("/api/v1/status").body] {
        assert!(!text.contains("s3cr3t"), "{text}");
    }
    drop(hub);

    receiver.answer(200);
    let hub = project.hub_with(&config);
    await_counters(&hub, "ops", |ops| ops["delivered"].as_u64() >= Some(1));
    let first = &receiver.calls()[0];
    assert_eq!(receiver.messages()[0], first.body);
    assert_eq!(
        first.headers["idempotency-key"],
        first.body["id"].as_str().unwrap()
    );
    Ok(())
}

#[test]
fn a_mistake_in_the_config_file_stops_the_hub_with_its_place_and_without_its_text() -> Result {
    let home = tempfile::tempdir()?;
    let config =
        "alerts:\n  receivers:\n    - {name: a, type: slak, url: 'http://127.0.0.1/s3cr3t'}";
    fs::write(home.path().join("hub.yaml"), config)?;
    let hub = |file| Run::of(fleetwright(home.path()).args(["hub", "--config", file])).exits(2);
    let run = hub("hub.yaml")
        .says("hub.yaml:3:23")
        .says("did you mean `slack`?");
    assert!(!run.stderr.contains("s3cr3t"));
    hub("absent.yaml").says("cannot read the config file `absent.yaml`");
    Ok(())
}

#[test]
fn a_repository_that_cannot_be_fetched_or_used_is_an_alert_and_no_finished_rollout() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let (server, receiver) = (HttpServer::http(&project.repo, None)?, Receiver::start());
    fs::write(project.home.path().join("config"), receiver.config())?;
    let mut command = project.bare_command();
    command.args(["hub", "--poll", "200ms", "--config", "config"]);
    command.env("FLEETWRIGHT_GIT_TOKEN", "s3cr3t");
    let hub = Hub::start(command.args(["--repo", &server.url()]));
    let status =
        || Run::of((project.bare_command()).args(["rollout", "status", "--hub", hub.url()]));
    let await_alert = |code: &str, status: &str| {
        receiver.await_message(|it| it["code"] == code && it["status"] == status)
    };
    hub.await_report("rollout", |rollout| rollout["state"] == "complete");

    server.set_token("rotated");
    let alert = await_alert("git-fetch-failing", "firing").to_string();
    assert!(
        alert.contains("refused the token") && !alert.contains("s3cr3t"),
        "{alert}"
    );
    status().exits(2).says("newer commits may exist");
    server.set_token("s3cr3t");
    await_alert("git-fetch-failing", "resolved");
    status().exits(0);

    project.configure("polices: []").push();
    await_alert("fleet-file-invalid", "firing");
    Ok(())
}

#[test]
fn a_commit_is_green_only_once_the_observed_clusters_have_it_too() -> Result {
    let [dev, prod] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("prod", &prod)]);
    let forge = Receiver::start();
    let await_status = |commit: &str, description: &str| {
        let is_it =
            |path: &str, body: &Value| path.ends_with(commit) && body["description"] == description;
        let find = || {
            forge
                .calls()
                .into_iter()
                .find(|it| is_it(&it.path, &it.body))
        };
        wait_for(description, find).map(|call| call.body["state"].clone())
    };
    let observe = |dev: &str| {
        let clusters =
            format!("clusters: [{{name: dev, mode: {dev}}}, {{name: prod, mode: observe}}]");
        project.configure(&clusters).push()
    };
    let commit = observe("observe");
    let _hub = project.hub_with(&format!(
        "commitStatus: {{type: gitea, apiUrl: '{}', repository: acme/fleet, token: t}}",
        forge.url()
    ));
    let state = await_status(&commit, "not delivered to 2 clusters in `mode: observe`")?;
    assert_eq!(state, "pending");

    let commit = observe("manage");
    wait_for("the pool", || dev.try_get(Kind::NODE_POOL, "web").ok()?)?;
    assert!(forge.messages().iter().all(|it| it["state"] != "success"));

    // Another tool delivers to prod.
    project.configure("");
    let mut sync = project.bare_command();
    sync.args(["sync", "--cluster", "prod", "--fleet"]);
    Run::of(sync.arg(project.repo.workdir())).exits(0);
    assert_eq!(await_status(&commit, "rolled out")?, "success");
    Ok(())
}
