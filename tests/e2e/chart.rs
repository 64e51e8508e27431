//! The Helm chart: applied to a real API server, and its pod played on this machine.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleetwright_lab::{self as lab, Cluster, Kind, Kubeconfig, User, http, tool};
use serde_json::{Value, json};

use crate::support::*;

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");

fn helm_template(project: &Project, values: &Value) -> Result<Run> {
    helm(project, &["template", "--namespace", "default"], values)
}

fn helm(project: &Project, args: &[&str], values: &Value) -> Result<Run> {
    let values = with(
        json!({"image": {"repository": "registry.invalid/fleetwright"}, "repo": project.repo.url()}),
        values.clone(),
    );
    fs::write(project.home.path().join("values.json"), values.to_string())?;
    let mut helm = Command::new(tool("helm")?);
    helm.env_clear().current_dir(project.home.path());
    helm.env("KUBECONFIG", project.kubeconfig());
    helm.args(args)
        .args(["--values", "values.json", "fleetwright"]);
    Ok(Run::of(helm.arg(lab::checkout().join("deploy/chart"))))
}

/// Gives the pod's spec, as the server stored it.
fn install(cluster: &Cluster, project: &Project, values: Value) -> Result<Value> {
    let ports = [(); 2]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|it| it.local_addr().unwrap().port());
    let values = with(
        values,
        json!({"listen": {"address": "127.0.0.1", "port": ports[0], "probePort": ports[1]}}),
    );
    let manifests = helm_template(project, &values)?.exits(0).stdout;
    cluster.kubectl_with_stdin(&["apply", "--validate=strict", "-f", "-"], &manifests)?;
    let deployment = cluster.get(DEPLOYMENT.within("default"), "fleetwright")?;
    Ok(deployment["spec"]["template"]["spec"].clone())
}

/// Does the kubelet's part, with each volume as a folder under `root`.
fn play(cluster: &Cluster, pod: &Value, root: &Path) -> Result<Hub> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let data = |kind, name: &Value| {
        cluster
            .get(Kind::new("v1", kind).within("default"), &text(name))
            .map(|mut it| it["data"].take())
    };
    let decoded =
        |value: &Value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
    let (container, mut mounts) = (&pod["containers"][0], Vec::new());
    for mount in items(&container["volumeMounts"]) {
        let (volume, path) = (
            named(&pod["volumes"], &text(&mount["name"])),
            text(&mount["mountPath"]),
        );
        let folder = root.join(&path[1..]);
        fs::create_dir_all(&folder)?;
        for (kind, name) in [
            ("Secret", &volume["secret"]["secretName"]),
            ("ConfigMap", &volume["configMap"]["name"]),
        ] {
            for (key, value) in data_of(name.is_string().then(|| data(kind, name)).transpose()?) {
                fs::write(
                    folder.join(key),
                    if kind == "Secret" {
                        decoded(&value)
                    } else {
                        text(&value)
                    },
                )?;
            }
        }
        mounts.push(path);
    }
    let rooted = |value: String| match mounts.iter().any(|mount| value.starts_with(mount)) {
        true => format!("{}{value}", root.display()),
        false => value,
    };
    let mut command = fleetwright(root);
    command.args(items(&container["args"]).iter().map(text).map(rooted));
    for variable in items(&container["env"]) {
        let (key, field) = (
            &variable["valueFrom"]["secretKeyRef"],
            &variable["valueFrom"]["fieldRef"]["fieldPath"],
        );
        let value = match key.is_object() {
            true => decoded(&data("Secret", &key["name"])?[text(&key["key"])]),
            false if field == "status.podIP" => "127.0.0.1".into(),
            false => rooted(text(&variable["value"])),
        };
        command.env(text(&variable["name"]), value);
    }
    let hub = Hub::start(&mut command);
    for probe in ["livenessProbe", "readinessProbe"].map(|name| &container[name]["httpGet"]) {
        let port = &named(&container["ports"], &text(&probe["port"]))["containerPort"];
        assert!(
            http(
                "GET",
                &format!("http://127.0.0.1:{port}{}", text(&probe["path"])),
                &[],
                ""
            )?
            .is_success()
        );
    }
    Ok(hub)
}

fn data_of(data: Option<Value>) -> serde_json::Map<String, Value> {
    data.and_then(|it| it.as_object().cloned())
        .unwrap_or_default()
}

fn tokens() -> String {
    format!("wall-screen viewer {VIEWER}")
}

#[test]
fn one_replica_with_a_volume_delivers_and_meets_the_restricted_pod_standard() -> Result {
    let cluster = lab::cluster()?;
    let project = Project::new(&[("dev", &cluster)]);
    let data = json!({"tokens": tokens(), "kubeconfig": fs::read_to_string(project.kubeconfig())?});
    cluster.create(&secret("fleetwright", json!({}), data))?;
    let pod = install(
        &cluster,
        &project,
        json!({"secretFiles": {"kubeconfig": "kubeconfig"}, "volume": {"persistent": true}}),
    )?;
    let hub = play(&cluster, &pod, project.home.path())?;
    hub.await_in_sync("dev", &project.repo.git(&["rev-parse", "HEAD"]));
    assert_eq!(hub.send("GET", "/api/v1/status", &[], "").status, 401);
    assert!(
        project
            .home
            .path()
            .join("var/lib/fleetwright/store.sqlite")
            .exists()
    );

    assert_eq!(
        pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"],
        true
    );
    let name = format!("strict-{:x}", fastrand::u32(..));
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}))?;
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hub", "namespace": name}, "spec": pod});
    assert_eq!(cluster.dry_run(&pod)?.status, 201);
    assert_eq!(
        cluster
            .dry_run(&with(pod, json!({"spec": {"securityContext": null}})))?
            .status,
        403
    );
    Ok(())
}

#[test]
fn replicas_lead_and_discover_with_only_the_charts_own_rights() -> Result {
    let cluster = lab::cluster()?;
    let project = Project::with_contexts(&[], &Kubeconfig::default());
    cluster.install_crd(&any_crd("monitoring.coreos.com/v1", "ServiceMonitor"))?;
    let values = json!({
        "replicas": 2, "database": {"secretKey": "database"}, "secretFiles": {"kubeconfig": "kubeconfig"},
        "discovery": {"from": ["argocd"], "namespace": "default"}, "config": {"history": {"keepFor": "30d"}},
        "ingress": {"host": "fleet.invalid", "tlsSecret": "tls"}, "serviceMonitor": {"tokenKey": "scrape"},
    });
    let pod = install(&cluster, &project, values)?;
    // In place of the token that a kubelet would mount.
    let token = cluster.kubectl(&[
        "create",
        "token",
        pod["serviceAccountName"].as_str().unwrap(),
    ])?;
    Kubeconfig::default()
        .with("in-cluster", cluster.context().token(token.trim()))
        .write(project.kubeconfig())?;
    let data = json!({"tokens": tokens(), "database": lab::database()?, "kubeconfig": fs::read_to_string(project.kubeconfig())?});
    cluster.create(&secret("fleetwright", json!({}), data))?;
    cluster.create(&argo_secret(
        "dev",
        &cluster.context(),
        json!({"bearerToken": cluster.token(User::Product)}),
    ))?;

    let hub = play(&cluster, &pod, project.home.path())?;
    hub.await_in_sync("dev", &project.repo.git(&["rev-parse", "HEAD"]));
    assert!(hub.terminate().success());
    let lease = cluster.get(
        Kind::new("coordination.k8s.io/v1", "Lease").within("default"),
        "fleetwright",
    )?;
    assert_eq!(lease["spec"]["holderIdentity"], "");
    Ok(())
}

#[test]
fn values_that_cannot_work_are_refused() -> Result {
    let project = Project::with_contexts(&[], &Kubeconfig::default());
    for (values, refusal) in [
        (json!({"replicas": 2}), "needs database.secretKey"),
        (json!({"replica": 2}), "replica"),
        (
            json!({"shards": [{"name": "eu", "selector": "a=b"}]}),
            "shards need database.secretKey",
        ),
        (json!({"repo": ""}), "repo"),
        (
            json!({"discovery": {"from": ["cluster-api"]}}),
            "set discovery.namespace",
        ),
        (
            json!({"discovery": {"from": ["argocd"], "namespace": "a", "allNamespaces": true}}),
            "not both",
        ),
        (
            json!({"discovery": {"from": ["argocd"], "namespace": "a,"}}),
            "namespace",
        ),
        (json!({"secretFiles": {"git-token": "token"}}), "git-token"),
        (
            json!({"secretFiles": {"tokens-file": ""}}),
            "a way to sign in",
        ),
    ] {
        helm_template(&project, &values)?.exits(1).says(refusal);
    }
    Ok(())
}

/// The rendered objects of one kind.
fn rendered(values: Value, kind: &str) -> Result<Vec<Value>> {
    let project = Project::with_contexts(&[], &Kubeconfig::default());
    let manifests = helm_template(&project, &values)?.exits(0).stdout;
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&manifests)?;
    objects.retain(|object| object["kind"] == kind);
    Ok(objects)
}

#[test]
fn discovery_may_list_secrets_only_where_it_looks() -> Result {
    for (discovery, flag, namespaces, cluster_roles) in [
        (
            json!({"from": ["argocd"]}),
            r#""--discover-namespace","argocd""#,
            vec!["argocd"],
            0,
        ),
        (
            json!({"from": ["cluster-api"], "namespace": "a,b"}),
            r#""--discover-namespace","a,b""#,
            vec!["a", "b"],
            0,
        ),
        (
            json!({"from": ["argocd"], "allNamespaces": true}),
            r#""--discover-all-namespaces""#,
            vec![],
            1,
        ),
    ] {
        let of = |kind| rendered(json!({"discovery": discovery}), kind);
        let roles = of("Role")?;
        let granted = roles.iter().map(|role| &role["metadata"]["namespace"]);
        assert_eq!(granted.collect::<Vec<_>>(), namespaces);
        assert_eq!(of("ClusterRole")?.len(), cluster_roles);
        assert!(of("Deployment")?[0].to_string().contains(flag), "{flag}");
    }
    Ok(())
}

#[test]
fn each_shard_gets_a_hub_with_its_own_lease_and_address() -> Result {
    let values = json!({"database": {"secretKey": "database"}, "shards": [
        {"name": "eu", "selector": "region=eu", "host": "eu.invalid"}, {"name": "us", "selector": "region!=eu"},
    ]});
    let of = |kind| rendered(values.clone(), kind);
    let (deployments, services) = (of("Deployment")?, of("Service")?);
    assert_eq!((deployments.len(), of("Ingress")?.len()), (2, 1));
    for ((deployment, service), name) in deployments.iter().zip(&services).zip(["eu", "us"]) {
        let flags = format!(r#""--lease","default/fleetwright-{name}","--shard","{name}""#);
        assert!(deployment.to_string().contains(&flags), "{deployment}");
        assert_eq!(service["spec"]["selector"]["fleetwright.dev/shard"], name);
        assert_eq!(
            service["spec"]["selector"],
            deployment["spec"]["selector"]["matchLabels"]
        );
    }
    assert_eq!(
        of("Role")?[0]["rules"][1]["resourceNames"],
        json!(["fleetwright-eu", "fleetwright-us"])
    );
    let config: Value =
        serde_saphyr::from_str(of("ConfigMap")?[0]["data"]["config.yaml"].as_str().unwrap())?;
    assert_eq!(
        config["shards"],
        json!([{"name": "eu", "selector": "region=eu", "url": "https://eu.invalid"}, {"name": "us", "selector": "region!=eu"}])
    );
    Ok(())
}

#[test]
fn the_ingress_has_tls_unless_that_is_turned_off() -> Result {
    let ingress = |values| {
        rendered(
            json!({"ingress": with(json!({"host": "fleet.invalid"}), values)}),
            "Ingress",
        )
    };
    let ports = "alb.ingress.kubernetes.io/listen-ports";
    let default = ingress(json!({}))?.remove(0);
    assert_eq!(
        default["spec"]["tls"],
        json!([{"secretName": "fleetwright-tls", "hosts": ["fleet.invalid"]}])
    );
    assert_eq!(
        default["metadata"]["annotations"][ports],
        r#"[{"HTTPS":443}]"#
    );

    let own = ingress(json!({"annotations": {ports: "mine"}}))?.remove(0);
    assert_eq!(own["metadata"]["annotations"][ports], "mine");
    let plain = ingress(json!({"tls": false}))?.remove(0);
    assert_eq!(
        (&plain["spec"]["tls"], &plain["metadata"]["annotations"]),
        (&Value::Null, &json!({}))
    );
    Ok(())
}

#[test]
fn the_store_gets_a_claim_only_where_one_can_bind_and_an_upgrade_keeps_it() -> Result {
    let cluster = lab::cluster()?;
    let admin = cluster.context().token(&cluster.token(User::Admin));
    let project = Project::with_contexts(&[], &Kubeconfig::default().with("hub", admin));
    let namespace = format!("chart-{:x}", fastrand::u32(..));
    let upgrade = || -> Result<(Run, Value)> {
        let args = [
            "upgrade",
            "--install",
            "--kube-context",
            "hub",
            "--create-namespace",
            "--namespace",
            &namespace,
        ];
        let run = helm(&project, &args, &json!({}))?.exits(0);
        let deployment = cluster.get(DEPLOYMENT.within(&namespace), "fleetwright")?;
        let volume = named(&deployment["spec"]["template"]["spec"]["volumes"], "data").clone();
        Ok((run, volume))
    };
    let persistent = json!({"name": "data", "persistentVolumeClaim": {"claimName": "fleetwright"}});

    // A new EKS cluster has one class, which is not the default.
    let class = Kind::new("storage.k8s.io/v1", "StorageClass");
    cluster.create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": namespace},
        "provisioner": "kubernetes.io/aws-ebs",
    }))?;
    let (run, volume) = upgrade()?;
    run.says("WARNING: the hub's store is in an emptyDir");
    assert_eq!(volume, json!({"name": "data", "emptyDir": {}}));
    assert_eq!(cluster.list(CLAIM.within(&namespace))?.len(), 0);

    let default = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    cluster.merge_patch(
        class,
        &namespace,
        &json!({"metadata": {"annotations": default}}),
    )?;
    let with_default = upgrade();
    cluster.delete(class, &namespace)?;
    assert_eq!(with_default?.1, persistent);

    let bound = json!({"spec": {"volumeName": "disk"}});
    cluster.merge_patch(CLAIM.within(&namespace), "fleetwright", &bound)?;
    let (run, volume) = upgrade()?;
    assert_eq!(volume, persistent);
    assert!(!run.stdout.contains("WARNING"), "{}", run.stdout);
    Ok(())
}

#[test]
fn under_argo_cd_the_claim_stays_since_it_would_be_pruned() -> Result {
    let project = Project::with_contexts(&[], &Kubeconfig::default());
    let args = ["template", "--api-versions", "v1/PersistentVolumeClaim"];
    let run = helm(&project, &args, &json!({}))?.exits(0);
    run.says("kind: PersistentVolumeClaim").says("claimName");
    Ok(())
}

#[test]
fn by_default_the_pod_needs_no_claim_and_may_run_on_auto_modes_own_pools() -> Result {
    assert_eq!(rendered(json!({}), "PersistentVolumeClaim")?.len(), 0);
    for volume in [
        json!({"persistent": true}),
        json!({"storageClass": "gp3"}),
        json!({"size": "20Gi"}),
    ] {
        assert_eq!(
            rendered(json!({"volume": volume}), "PersistentVolumeClaim")?.len(),
            1
        );
    }
    let deployment = rendered(json!({}), "Deployment")?.remove(0);
    let affinity = &deployment["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
    let terms = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    assert_eq!(
        terms[0]["matchExpressions"][1]["values"],
        json!(["general-purpose", "system"])
    );
    assert_eq!(terms[1]["matchExpressions"][0]["operator"], "DoesNotExist");
    Ok(())
}
