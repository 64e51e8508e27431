//! Clusters that come from a management cluster's Secrets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use fleetwright_lab::{self as lab, Cluster, Kind, Kubeconfig, Proxy, User, Verdict};
use serde_json::{Value, json};

use crate::support::*;

const SECRET: Kind = Kind::new("v1", "Secret").within("default");

/// Its kubeconfig has only the management cluster, at `url`.
fn project(home: &Cluster, url: &str) -> Result<Project> {
    home.grant(&json!({"apiGroups": ["", "cluster.x-k8s.io"], "resources": ["secrets", "clusters"], "verbs": ["list"]}))?;
    let context = home
        .context()
        .server(url)
        .token(&home.token(User::Restricted));
    Ok(Project::with_contexts(
        &[],
        &Kubeconfig::default().with("home", context),
    ))
}

fn command(project: &Project, whose: &str, args: &[&str]) -> Command {
    let mut command = project.command(args);
    command.args([
        "--discover",
        whose,
        "--management-context",
        "home",
        "-o",
        "json",
    ]);
    command
}

fn registered(name: &str, cluster: &Cluster) -> Value {
    argo_secret(
        name,
        &cluster.context(),
        json!({"bearerToken": cluster.token(User::Product)}),
    )
}

fn names(report: &Value) -> Vec<&str> {
    report["clusters"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| it["name"].as_str())
        .collect()
}

#[test]
fn clusters_come_and_go_under_a_running_hub_and_nothing_is_deleted() -> Result {
    let [dev, prod] = lab::clusters()?;
    let proxy = Proxy::start(&dev)?;
    let project = project(&dev, proxy.url())?;
    let labels = json!({"metadata": {"labels": {"env": "${{ cluster.labels.env }}", "size": "${{ values.size }}"}}});
    project.configure("values: {size: small}\nclusters: [{name: dev, values: {size: large}}]");
    let revision = project.put(&with(pool("web"), labels)).push();
    dev.create(&registered("dev", &dev))?;
    let hub = || {
        Hub::start(&mut command(
            &project,
            "argocd",
            &["hub", "--poll", "300ms"],
        ))
    };
    let running = hub();
    dev.create(&registered("prod", &prod))?;
    for (cluster, name, size) in [(&dev, "dev", "large"), (&prod, "prod", "small")] {
        running.await_in_sync(name, &revision);
        let labels = cluster.get(Kind::NODE_POOL, "web")?["metadata"]["labels"].take();
        assert_eq!([&labels["env"], &labels["size"]], [name, size]);
    }

    // A listing that fails changes nothing, even across a restart.
    let marks = [dev.mark()?, prod.mark()?];
    proxy.intercept(|_| Verdict::fail(500, "InternalError", "etcd is down"));
    let failing = |report: &Value| {
        report["source"]["discoveryError"]
            .to_string()
            .contains("etcd is down")
    };
    running.await_report("fleet", failing);
    assert!(running.get("/").body.contains("may be out of date"));
    running.await_in_sync("prod", &revision);
    Run::of(&mut command(&project, "argocd", &["sync"]))
        .exits(2)
        .says("cannot discover clusters in `home`");
    drop(running);
    let running = hub();
    assert_eq!(
        names(&running.await_report("fleet", failing)),
        ["dev", "prod"]
    );
    running.await_cluster("status", "prod", |status| status["health"] == "unknown");
    proxy.intercept(|_| Verdict::Forward);
    running.await_in_sync("prod", &revision);

    dev.delete(SECRET, "prod")?;
    let report = running.await_report("fleet", |report| names(report) == ["dev"]);
    assert!(report["source"]["vanished"]["prod"].is_string(), "{report}");
    assert!(running.get("/").body.contains("No longer discovered"));
    dev.create(&registered("prod", &prod))?;
    running.await_in_sync("prod", &revision);
    assert_eq!(
        [writes(&dev, marks[0]), writes(&prod, marks[1])],
        [NO_WRITES; 2]
    );
    assert!(!running.log().contains(&prod.token(User::Product)));
    Ok(())
}

#[test]
fn cluster_api_gives_labels_credentials_and_pauses() -> Result {
    let home = lab::cluster()?;
    let project = project(&home, home.url())?;
    home.install_crd(&any_crd("cluster.x-k8s.io/v1beta2", "Cluster"))?;
    let file = project.home.path().join("theirs");
    Kubeconfig::default()
        .with("any", home.context().certificate(home.client_certificate()))
        .write(&file)?;
    let data = json!({"value": fs::read_to_string(file)?});
    home.create(&secret(
        "dev-kubeconfig",
        json!({"cluster.x-k8s.io/cluster-name": "dev"}),
        data,
    ))?;
    for name in ["dev", "still-being-made"] {
        let metadata = json!({"name": name, "namespace": "default", "labels": {"env": "dev"}});
        home.create(&json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": metadata, "spec": {"paused": true}}))?;
    }

    let sync = || {
        Run::of(&mut command(
            &project,
            "cluster-api",
            &["sync", "-l", "env=dev"],
        ))
    };
    let paused = sync();
    assert_eq!(names(&paused.json()), ["dev"]);
    assert_eq!(paused.change("web")["state"], "observed");
    let kind = Kind::new("cluster.x-k8s.io/v1beta2", "Cluster").within("default");
    home.merge_patch(kind, "dev", &json!({"spec": {"paused": false}}))?;
    assert_eq!(sync().exits(0).change("web")["state"], "done");
    Ok(())
}

#[test]
fn a_secret_runs_no_command_until_that_is_allowed() -> Result {
    let home = lab::cluster()?;
    let project = project(&home, home.url())?;
    let (plugin, ran) = (
        project.home.path().join("plugin"),
        project.home.path().join("plugin.ran"),
    );
    const VERSION: &str = "client.authentication.k8s.io/v1beta1";
    let credential = json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": home.token(User::Product)}});
    fs::write(
        &plugin,
        format!("#!/bin/sh\ntouch \"$0.ran\"\necho '{credential}'\n"),
    )?;
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755))?;
    let exec = json!({"execProviderConfig": {"command": plugin, "apiVersion": VERSION}});
    home.create(&argo_secret("dev", &home.context(), exec))?;
    home.create(&registered("plain", &home))?;

    let drift = |allowed: &str| {
        Run::of(command(&project, "argocd", &["drift"]).args(["--discover-allow-exec", allowed]))
    };
    let refused = drift("plugin")
        .exits(2)
        .says("not run without --discover-allow-exec");
    assert_eq!(refused.cluster("plain")["state"], "behind");
    assert!(!ran.exists());
    assert_eq!(
        drift(plugin.to_str().unwrap()).exits(1).cluster("dev")["state"],
        "behind"
    );
    assert!(ran.exists());
    Ok(())
}
