//! `hub`.

use std::fs;

use fleetwright_lab::{self as lab, BlackHole, Kind, Kubeconfig};
use serde_json::{Value, json};

use crate::support::*;

fn weighted(weight: impl Into<Value>) -> Value {
    with(pool("web"), json!({"spec": {"weight": weight.into()}}))
}

fn weight(cluster: &lab::Cluster) -> Value {
    cluster.get(Kind::NODE_POOL, "web").unwrap()["spec"]["weight"].take()
}

fn error_says(text: &str) -> impl Fn(&Value) -> bool {
    move |cluster| {
        cluster["error"]
            .as_str()
            .is_some_and(|error| error.contains(text))
    }
}

#[test]
fn each_push_is_delivered_in_one_write_past_a_dead_cluster_and_sigterm_stops_the_hub() -> Result {
    let dev = lab::cluster()?;
    let hole = BlackHole::start()?;
    let contexts = Kubeconfig::new(&[("dev", &dev)]).with("dead", dev.context().server(hole.url()));
    let project = Project::with_contexts(&["dead", "dev"], &contexts);
    let first = project.put(&weighted(1)).push();
    let hub = Hub::start(&mut project.command(&["hub", "--poll", "1h", "--timeout", "1h"]));
    hub.await_in_sync("dev", &first);

    let mark = dev.mark()?;
    hub.await_in_sync("dev", &project.put(&weighted(2)).push());
    assert_eq!(weight(&dev), 2);
    assert_eq!(writes(&dev, mark), ["patch nodepools/web"]);

    assert_eq!(
        named(&hub.report("drift")["clusters"], "dead")["state"],
        "unknown"
    );
    assert_eq!(
        named(&hub.report("status")["clusters"], "dead")["health"],
        "unknown"
    );
    let by_command = project.run(&["drift", "--cluster", "dev"]).cluster("dev");
    assert_eq!(*named(&hub.report("drift")["clusters"], "dev"), by_command);
    assert_eq!(hub.get("/healthz").status, 200);
    assert_eq!(hub.terminate().code(), Some(0));
    Ok(())
}

#[test]
fn a_hand_edit_is_reported_and_survives_until_healing_is_turned_on() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let hub = project.hub();
    let edit = json!({"spec": {"weight": 9, "template": {"metadata": {"annotations": {"a": "<b>x</b>"}}}}});
    dev.as_manager("a-colleague")
        .merge_patch(Kind::NODE_POOL, "web", &edit)?;
    hub.await_cluster("drift", "dev", |drift| drift["state"] == "drifted");
    let page = hub.get("/drift").body;
    assert!(
        page.contains("spec.weight") && page.contains("a-colleague"),
        "{page}"
    );
    assert!(
        page.contains("&lt;b&gt;x") && !page.contains("<b>x"),
        "{page}"
    );

    // Once a later commit has landed, the hub has surely had its chance to undo the edit.
    project.put(&pool("batch")).push();
    lab::try_wait_for("the next commit", || dev.try_get(Kind::NODE_POOL, "batch"))?;
    assert_eq!(weight(&dev), 9);
    assert!(
        hub.log()
            .contains("config drift in NodePool/web: spec.weight"),
        "{}",
        hub.log()
    );

    hub.await_in_sync("dev", &project.configure("drift: {heal: always}").push());
    dev.merge_patch(Kind::NODE_POOL, "web", &edit)?;
    lab::wait_for("the edit is reverted", || {
        weight(&dev).is_null().then_some(())
    })
}

#[test]
fn a_commit_that_does_not_render_leaves_the_last_good_one_also_across_a_restart() -> Result {
    let [dev, other] = lab::clusters()?;
    let project = Project::new(&[("dev", &dev), ("other", &other)]);
    let settings =
        "clusters: [{name: dev}, {name: other, values: {weight: 2}}]\ndrift: {heal: always}";
    let good = project.configure(settings).put(&weighted(1)).push();
    let hub = project.hub();
    hub.await_in_sync("dev", &good);

    let broken_for_dev = project.put(&weighted("${{ values.weight }}")).push();
    hub.await_in_sync("other", &broken_for_dev);
    let stuck = hub.await_cluster("drift", "dev", error_says("policies/web.yaml:"));
    assert_eq!((&stuck["revision"], weight(&dev)), (&json!(good), json!(1)));
    assert!(hub.get("/").body.contains("stays on the last good one"));
    hub.terminate();

    // The good commit is gone from the repository, and the pool is edited while the hub is down.
    let rewritten = project
        .repo
        .git(&["commit-tree", "HEAD^{tree}", "-m", "Rewrite history"]);
    project.repo.git(&[
        "push",
        "--force",
        "origin",
        &format!("{}:refs/heads/main", rewritten.trim()),
    ]);
    dev.merge_patch(Kind::NODE_POOL, "web", &json!({"spec": {"weight": 9}}))?;
    let hub = project.hub();
    lab::wait_for("the last good commit is restored", || {
        (weight(&dev) == 1).then_some(())
    })?;
    assert_eq!(
        hub.await_cluster("drift", "dev", error_says("last good"))["revision"],
        good
    );
    Ok(())
}

#[test]
fn a_broken_fleet_file_or_a_lost_repository_is_reported_and_changes_nothing() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let good = project.put(&weighted(1)).push();
    let hub = project.hub();
    hub.await_in_sync("dev", &good);
    let mark = dev.mark()?;
    project.configure("polices: []").put(&weighted(2)).push();
    hub.await_cluster("drift", "dev", error_says("polices"));
    hub.terminate();

    fs::remove_dir_all(project.repo.origin())?;
    let hub = project.hub();
    let drift = hub.await_cluster("drift", "dev", |drift| drift["revision"] == good);
    assert_eq!(
        (&drift["state"], &drift["objects"][0]["state"]),
        (&json!("unknown"), &json!("in-sync"))
    );
    assert!(hub.report("drift")["source"]["fetchError"].is_string());
    assert!(hub.get("/").body.contains("The repository cannot be read"));
    assert_eq!(writes(&dev, mark), NO_WRITES);
    Ok(())
}

#[test]
fn clusters_join_and_leave_while_the_hub_runs_and_leaving_deletes_nothing() -> Result {
    let [dev, new] = lab::clusters()?;
    let project = Project::synced(&dev);
    let hub = project.hub();
    Kubeconfig::new(&[("dev", &dev), ("new", &new)]).write(project.kubeconfig())?;
    let mark = dev.mark()?;
    hub.await_in_sync(
        "new",
        &project
            .configure("clusters: [{name: new}]")
            .put(&weighted(3))
            .push(),
    );
    assert_eq!(weight(&new), 3);
    assert_eq!(hub.report("drift")["clusters"].as_array().unwrap().len(), 1);
    assert_eq!(writes(&dev, mark), NO_WRITES);
    Ok(())
}

#[test]
fn a_folder_is_only_observed_unless_writing_is_asked_for() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let on_folder = |flags: &[&str]| {
        let mut command = project.bare_command();
        command
            .args(["hub", "--poll", "1h", "--fleet"])
            .arg(project.repo.workdir());
        Hub::start(command.args(flags))
    };
    let mark = dev.mark()?;
    let hub = on_folder(&[]);
    project.put(&weighted(4));
    hub.await_cluster("plan", "dev", |plan| {
        plan["changes"][0]["state"] == "observed"
    });
    hub.terminate();
    assert_eq!(writes(&dev, mark), NO_WRITES);

    let _hub = on_folder(&["--write"]);
    project.put(&weighted(5));
    lab::wait_for("the saved file", || (weight(&dev) == 5).then_some(()))
}

#[test]
fn a_second_hub_on_one_data_directory_is_refused() {
    let project = Project::with_contexts(&["absent"], &Kubeconfig::default());
    let hub = project.hub();
    hub.await_cluster("status", "absent", error_says("context"));
    let second = project.read(&["hub", "--listen", "127.0.0.1:0", "--data-dir", "data"]);
    second.exits(2).says("another hub is using");
}

#[test]
fn a_remote_repository_is_fetched_on_a_proved_webhook_or_by_polling() -> Result {
    let dev = lab::cluster()?;
    let project = Project::synced(&dev);
    let server = lab::git::HttpServer::http(&project.repo, None)?;
    let start = |poll: &str| {
        let mut command = project.bare_command();
        command.args(["hub", "--repo", &server.url(), "--poll", poll]);
        Hub::start(command.env("FLEETWRIGHT_WEBHOOK_SECRET", "s3cret"))
    };
    let hub = start("1h");
    server.take_requests();
    let pushed = project.put(&weighted(1)).push();
    for headers in [&[][..], &[("X-Gitlab-Token", "wrong")]] {
        assert_eq!(hub.post("/webhook", headers, "{}").status, 401);
    }
    assert!(server.take_requests().is_empty());
    assert_eq!(
        hub.post("/webhook", &[("X-Gitlab-Token", "s3cret")], "not JSON")
            .status,
        202
    );
    hub.await_in_sync("dev", &pushed);
    hub.terminate();

    let hub = start("200ms");
    hub.await_in_sync("dev", &project.put(&weighted(2)).push());
    Ok(())
}

#[test]
fn without_a_secret_no_webhook_is_taken_and_no_foreign_name_reads_the_fleet() {
    let project = Project::with_contexts(&["absent"], &Kubeconfig::default());
    let hub = project.hub();
    assert_eq!(
        hub.post("/webhook", &[("X-Gitlab-Token", "")], "{}").status,
        403
    );
    for (host, status) in [
        ("pages.example", 403),
        ("localhost:8080", 200),
        ("[::1]:8080", 200),
    ] {
        assert_eq!(
            hub.send("GET", "/api/v1/drift", &[("Host", host)], "")
                .status,
            status
        );
    }
}
