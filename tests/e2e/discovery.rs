//! Clusters that come from a management cluster's Secrets.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use fleetwright_lab::{self as lab, Cluster, Kind, Kubeconfig, Proxy, StandIn, User, Verdict};
use serde_json::{Value, json};

use crate::support::fleet::*;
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

/// Searches the namespace `default`.
fn command(project: &Project, whose: &str, args: &[&str]) -> Command {
    let mut command = with_no_namespace(project, whose, args);
    command.args(["--discover-namespace", "default"]);
    command
}

fn with_no_namespace(project: &Project, whose: &str, args: &[&str]) -> Command {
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

fn create_in(home: &Cluster, namespace: &str, object: Value) -> Result {
    // A namespace outlives the lease, so it may be there already.
    let new = json!({"metadata": {"name": namespace}});
    home.request("POST", "/api/v1/namespaces", Some(&new))?;
    home.create(&with(object, json!({"metadata": {"namespace": namespace}})))?;
    Ok(())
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
fn a_new_leader_still_waits_for_approval_of_a_change_that_a_label_made() -> Result {
    let ([dev, prod], database) = (lab::clusters()?, lab::database()?);
    let project = project(&dev, dev.url())?;
    dev.grant(&json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]}))?;
    let team = |name: &str| json!({"metadata": {"labels": {"team": name}}});
    for (name, cluster) in [("dev", &dev), ("prod", &prod)] {
        dev.create(&with(registered(name, cluster), team("web")))?;
    }
    let tags = json!({"spec": {"tags": {"team": "${{ cluster.labels.team }}"}}});
    project.put(&with(class("general"), tags)).push();
    Run::of(&mut command(&project, "argocd", &["sync"])).exits(0);
    let stand_ins = [dev.start_stand_in()?, prod.start_stand_in()?];
    stand_ins.iter().for_each(|it| it.demand("web", 2));
    stand_ins.iter().try_for_each(StandIn::settle)?;
    let waves = "[{name: canary, clusters: env=dev}, {name: prod, approval: required}]";
    let revision = project
        .configure(&format!("rollout: {{waves: {waves}}}"))
        .push();
    let replica = |name| {
        let args = ["hub", "--poll", "300ms", "--data-dir", name];
        let mut command = command(&project, "argocd", &args);
        Hub::start(command.args(["--database", &database, "--lease", "default/hub"]))
    };
    let tag = || prod.get(Kind::EC2_NODE_CLASS, "general").unwrap()["spec"]["tags"]["team"].take();
    let (first, mut second) = (replica("first"), replica("second"));
    await_complete(&first, &revision);

    let mark = prod.mark()?;
    dev.merge_patch(SECRET, "prod", &team("batch"))?;
    await_state(&first, "prod", "awaiting-approval");
    assert!(first.terminate().success());
    second.await_lead();
    await_state(&second, "prod", "awaiting-approval");
    let mut written = writes(&prod, mark);
    written.retain(|write| !write.starts_with("record"));
    assert_eq!(written, NO_WRITES);
    assert_eq!(tag(), "web");

    project.operate(&second, &["approve", "prod"]).exits(0);
    await_state(&second, "prod", "done");
    assert_eq!(tag(), "batch");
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

#[test]
fn only_argo_cds_namespace_is_read_unless_others_are_named() -> Result {
    let home = lab::cluster()?;
    let project = project(&home, home.url())?;
    let render =
        |whose, flags: &[&str]| Run::of(with_no_namespace(&project, whose, &["drift"]).args(flags));
    for namespace in ["team-a", "team-b"] {
        create_in(&home, namespace, registered(namespace, &home))?;
    }
    render("argocd", &[]).says("the namespace `argocd` has no cluster Secret");
    create_in(&home, "argocd", registered("argocd", &home))?;
    for (flags, expected) in [
        (&[][..], &["argocd"][..]),
        (
            &["--discover-namespace", "team-b,team-a,team-b"],
            &["team-a", "team-b"],
        ),
        (
            &["--discover-all-namespaces"],
            &["argocd", "team-a", "team-b"],
        ),
    ] {
        assert_eq!(names(&render("argocd", flags).exits(1).json()), expected);
    }
    render("cluster-api", &[])
        .exits(2)
        .says("needs a namespace");
    render("argocd", &["--discover-namespace", ""])
        .exits(2)
        .says("name of a namespace");
    render(
        "argocd",
        &["--discover-namespace=a", "--discover-all-namespaces"],
    )
    .exits(2)
    .says("not both");
    Ok(())
}

#[test]
fn argo_cds_own_cluster_is_the_management_cluster_and_is_not_left_out_in_silence() -> Result {
    let home = lab::cluster()?;
    let admin = home.context().token(&home.token(User::Admin));
    let project = Project::with_contexts(&[], &Kubeconfig::default().with("home", admin));
    let in_a_pod = || {
        let pod = [
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", "1"),
        ];
        Run::of(command(&project, "argocd", &["drift"]).envs(pod))
    };
    in_a_pod().says("Argo CD's own cluster has no Secret");
    let own = home.context().server("https://kubernetes.default.svc");
    home.create(&argo_secret("in-cluster", &own, json!({})))?;
    let run = in_a_pod().exits(1);
    assert_eq!(run.cluster("in-cluster")["state"], "behind");
    assert!(!run.stderr.contains("has no Secret"), "{run}");
    Ok(())
}

#[test]
fn clusters_of_one_name_get_their_namespaces_and_only_their_kubeconfigs_are_read() -> Result {
    let home = lab::cluster()?;
    let project = project(&home, home.url())?;
    home.install_crd(&any_crd("cluster.x-k8s.io/v1beta2", "Cluster"))?;
    let file = project.home.path().join("theirs");
    Kubeconfig::new(&[("any", &home)]).write(&file)?;
    let data = json!({"value": fs::read_to_string(file)?});
    for (namespace, name) in [("team-a", "prod"), ("team-b", "prod"), ("team-b", "dev")] {
        let label = json!({"cluster.x-k8s.io/cluster-name": name});
        create_in(
            &home,
            namespace,
            secret(&format!("{name}-kubeconfig"), label, data.clone()),
        )?;
        let cluster = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": name}});
        create_in(&home, namespace, cluster)?;
    }
    let plan = |flag| {
        Run::of(&mut with_no_namespace(
            &project,
            "cluster-api",
            &["plan", flag],
        ))
    };
    let all = || plan("--discover-all-namespaces");
    assert_eq!(
        names(&all().exits(1).json()),
        ["dev", "team-a_prod", "team-b_prod"]
    );
    let mut lists = home.requests()?;
    lists.retain(|request| request.resource == "secrets");
    assert!(
        lists.len() == 3 && lists.iter().all(|it| it.name.ends_with("-kubeconfig")),
        "{lists:?}"
    );

    let state = |run: &Run, name| named(&run.cluster(name)["changes"], "web")["state"].clone();
    let run = all().says("only observed unless fleet.yaml lists them");
    assert_eq!(state(&run, "team-a_prod"), "observed");
    project.configure("clusters: [{name: prod}]").push();
    all()
        .exits(2)
        .says("set its context to team-a_prod or team-b_prod");

    // The qualified name serves whether or not the plain one is shared.
    project
        .configure("clusters: [{name: prod, context: team-a_prod}]")
        .push();
    let run = all().exits(1);
    assert_eq!(names(&run.json()), ["prod", "dev", "team-b_prod"]);
    assert_eq!(state(&run, "prod"), state(&run, "dev"));
    assert_eq!(state(&run, "team-b_prod"), "observed");
    assert_eq!(
        names(&plan("--discover-namespace=team-a").exits(1).json()),
        ["prod"]
    );
    Ok(())
}

fn rotate(home: &lab::Api, context: &lab::Context, token: &str) {
    let rotated = argo_secret("dev", context, json!({"bearerToken": token}));
    home.merge_patch(SECRET, "dev", &rotated).unwrap();
}

#[test]
fn a_command_reads_the_secret_again_when_its_token_expires() -> Result {
    let home = lab::cluster()?;
    let (project, proxy) = (project(&home, home.url())?, Proxy::start(&home)?);
    let context = home.context().server(proxy.url());
    let (old, new) = (home.token(User::Observer), home.token(User::Product));
    home.create(&argo_secret("dev", &context, json!({"bearerToken": old})))?;
    let (admin, has_expired) = (lab::Api::clone(&home), AtomicBool::new(false));
    proxy.intercept(move |request| {
        if request.method == "POST" && !has_expired.load(Ordering::Relaxed) {
            rotate(&admin, &context, &new);
            has_expired.store(true, Ordering::Relaxed);
        }
        match has_expired.load(Ordering::Relaxed) && request.token.as_ref() == Some(&old) {
            true => Verdict::fail(401, "Unauthorized", "expired"),
            false => Verdict::Forward,
        }
    });
    let sync = Run::of(&mut command(&project, "argocd", &["sync"])).exits(0);
    assert_eq!(sync.change("web")["state"], "done");
    Ok(())
}

#[test]
fn a_hub_takes_up_a_rotated_token_without_listing_again() -> Result {
    let home = lab::cluster()?;
    let (project, proxy) = (project(&home, home.url())?, Proxy::start(&home)?);
    let context = home.context().server(proxy.url());
    let (old, new) = (home.token(User::Admin), home.token(User::Product));
    home.create(&argo_secret("dev", &context, json!({"bearerToken": old})))?;
    let hub = Hub::start(&mut command(
        &project,
        "argocd",
        &["hub", "--poll", "300ms"],
    ));
    hub.await_in_sync("dev", &project.push());

    let paths = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&paths);
    rotate(&home, &context, &new);
    proxy.intercept(move |request| {
        if request.token.as_ref() == Some(&old) {
            return Verdict::fail(401, "Unauthorized", "expired");
        }
        seen.lock()
            .unwrap()
            .extend((!request.query.contains("watch")).then(|| request.path.clone()));
        Verdict::Forward
    });
    // Once this cluster shows, the hub has acted on the rotated Secret too.
    home.create(&argo_secret("later", &home.context(), json!({})))?;
    hub.await_report("fleet", |report| names(report).len() == 2);
    hub.await_in_sync("dev", &project.put(&pool("batch")).push());
    let paths = paths.lock().unwrap();
    assert!(
        !paths.iter().any(|path| path.ends_with("/nodes")),
        "{paths:?}"
    );
    Ok(())
}
