//! The lab's own promises, on real servers.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};

use crate::*;

pub(crate) fn pool(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {"template": {"spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "general"},
            "requirements": [],
        }}},
    })
}

/// kubectl, as an independent client of a context.
fn kubectl(sandbox: &Sandbox, context: Context, args: &[&str]) -> Result<Command> {
    let file = sandbox
        .path()
        .join(format!("kubeconfig-{}", fastrand::u64(..)));
    Kubeconfig::default().with("test", context).write(&file)?;
    let mut command = Command::new(tool("kubectl")?);
    command
        .env("KUBECONFIG", file)
        .env("KUBECACHEDIR", sandbox.path())
        .args(args);
    Ok(command)
}

#[test]
fn leased_clusters_share_neither_objects_nor_tokens() -> Result<()> {
    let [a, b] = clusters()?;
    a.as_manager("someone").create(&pool("only-here"))?;
    let stored = a.get(Kind::NODE_POOL, "only-here")?;
    assert_eq!(stored["metadata"]["managedFields"][0]["manager"], "someone");
    assert_eq!(b.try_get(Kind::NODE_POOL, "only-here")?, None);

    let sandbox = Sandbox::new()?;
    let file = sandbox.path().join("kubeconfig");
    Kubeconfig::new(&[("a", &a), ("b", &b)])
        .with("crossed", a.context().server(b.url()))
        .write(&file)?;
    let pools = |context| {
        a.kubectl(&[
            "--kubeconfig",
            file.to_str().unwrap(),
            "--context",
            context,
            "get",
            "nodepools",
            "-o=name",
        ])
    };
    assert_eq!(pools("a")?, "nodepool.karpenter.sh/only-here\n");
    assert_eq!(pools("b")?, "");
    assert!(
        pools("crossed")
            .unwrap_err()
            .to_string()
            .contains("logged in")
    );
    assert!(cluster().is_err(), "a second lease could deadlock");
    Ok(())
}

#[test]
fn a_reset_undoes_objects_crds_and_rights() -> Result<()> {
    let cluster = cluster()?;
    let crds = || cluster.kubectl(&["get", "crds", "-o=jsonpath={.items[*].spec}"]);
    let at_first = crds()?;
    let restricted = cluster.as_user(User::Restricted);

    cluster.set_crds(CrdSet::None)?;
    assert_eq!(
        cluster
            .request("GET", &Kind::NODE_POOL.path(), None)?
            .status,
        404
    );
    cluster.set_crds(CrdSet::Builtin)?;
    cluster.install_crd(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodeclasses.eks.amazonaws.com"},
        "spec": {
            "group": "eks.amazonaws.com", "scope": "Cluster",
            "names": {"kind": "NodeClass", "plural": "nodeclasses"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }))?;
    let held = json!({"name": "held", "finalizers": ["karpenter.sh/termination"]});
    cluster.create(
        &json!({"apiVersion": "eks.amazonaws.com/v1", "kind": "NodeClass", "metadata": held}),
    )?;
    cluster.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": held}))?;
    cluster.as_user(User::Product).create(&pool("left"))?;
    assert!(restricted.list(Kind::NODE).is_err());
    cluster.grant(&json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]))?;
    assert_eq!(restricted.list(Kind::NODE)?.len(), 1);

    cluster.reset()?;
    assert_eq!(cluster.requests()?, []);
    assert!(crds()? == at_first);
    assert!(cluster.list(Kind::NODE)?.is_empty() && cluster.list(Kind::NODE_POOL)?.is_empty());
    wait_for("the rights to go", || restricted.list(Kind::NODE).err()).map(drop)
}

#[test]
fn the_audit_log_has_each_request_as_soon_as_it_is_answered() -> Result<()> {
    let cluster = cluster()?;
    let product = cluster.as_user(User::Product);
    let path = Kind::NODE_POOL.path_of("a");
    cluster.create(&pool("by-the-admin"))?;
    product.dry_run(&pool("a"))?;
    product.create(&pool("a"))?;
    product.request("DELETE", &path, Some(&json!({"dryRun": ["All"]})))?;
    product.request("DELETE", &format!("{path}?dryRun=All"), None)?;
    cluster
        .as_user(User::Restricted)
        .request("DELETE", &path, None)?;
    product.request("DELETE", &format!("{path}?dryRun=All"), Some(&json!({})))?;
    assert_eq!(
        cluster.try_get(Kind::NODE_POOL, "a")?,
        None,
        "the body overrides the query"
    );

    assert_eq!(cluster.requests()?.len(), 6);
    let writes = cluster.writes()?;
    let writes: Vec<_> = writes
        .iter()
        .map(|w| format!("{} {} {} {}", w.verb, w.resource, w.name, w.code))
        .collect();
    assert_eq!(
        writes,
        [
            "create nodepools a 201",
            "delete nodepools a 403",
            "delete nodepools a 200"
        ]
    );
    for _ in 0..50 {
        let mark = cluster.mark()?;
        product.try_get(Kind::NODE_POOL, "a")?;
        let codes: Vec<_> = cluster
            .requests_since(mark)?
            .iter()
            .map(|request| request.code)
            .collect();
        assert_eq!(codes, [404]);
    }
    Ok(())
}

#[test]
fn the_client_certificate_is_the_products_user() -> Result<()> {
    let (cluster, sandbox) = (cluster()?, Sandbox::new()?);
    let context = cluster.context().certificate(cluster.client_certificate());
    assert!(
        kubectl(&sandbox, context, &["get", "--raw=/api/v1/nodes"])?
            .output()?
            .status
            .success()
    );
    assert_eq!(cluster.requests()?[0].resource, "nodes");
    Ok(())
}

#[tokio::test]
async fn the_lab_can_be_called_inside_another_runtime() -> Result<()> {
    let cluster = tokio::task::spawn_blocking(cluster).await??;
    assert!(cluster.list(Kind::NODE_POOL)?.is_empty());
    Ok(())
}

#[test]
fn a_hook_can_edit_before_a_request_or_answer_it() -> Result<()> {
    let cluster = cluster()?;
    let version = cluster.create(&pool("a"))?["metadata"]["resourceVersion"].clone();
    let proxy = Proxy::start(&cluster)?;
    let direct = cluster.clone();
    proxy.intercept(move |request| match request.method.as_str() {
        "DELETE" => Verdict::fail(503, "ServiceUnavailable", "not now"),
        _ => {
            direct
                .merge_patch(Kind::NODE_POOL, "a", &json!({"spec": {"weight": 7}}))
                .unwrap();
            Verdict::Forward
        }
    });

    let product = Api::new(
        cluster.client.clone(),
        proxy.url(),
        &cluster.token(User::Product),
    );
    let path = Kind::NODE_POOL.path_of("a");
    let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"weight": 1}});
    assert_eq!(product.request("PATCH", &path, Some(&patch))?.status, 409);
    assert_eq!(product.request("DELETE", &path, None)?.status, 503);
    assert_eq!(cluster.get(Kind::NODE_POOL, "a")?["spec"]["weight"], 7);
    Ok(())
}

#[test]
fn a_watch_streams_over_http2_and_outlasts_a_silence() -> Result<()> {
    let (cluster, sandbox) = (cluster()?, Sandbox::new()?);
    let proxy = Proxy::start(&cluster)?;
    let over_http2 = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&over_http2);
    proxy.intercept(move |request| {
        lock(&seen).push(request.http2);
        Verdict::Forward
    });
    let context = cluster.context().server(proxy.url());
    let raw = format!("--raw={}?watch=1&resourceVersion=0", Kind::NODE_POOL.path());
    let watch = sandbox.spawn(
        "watch",
        &kubectl(&sandbox, context.clone(), &["get", &raw])?,
    )?;
    let shown = |name: &str| watch.output().contains(name).then_some(());
    cluster.create(&pool("before-silence"))?;
    wait_for("the first event", || shown("before-silence"))?;
    assert_eq!(cluster.requests()?[0].verb, "watch");

    proxy.go_silent();
    cluster.create(&pool("during-silence"))?;
    let hole = BlackHole::start()?;
    for context in [context, cluster.context().server(hole.url())] {
        let output = kubectl(
            &sandbox,
            context,
            &["get", "--raw=/readyz", "--request-timeout=500ms"],
        )?
        .output()?;
        let stderr = String::from_utf8(output.stderr)?;
        assert!(stderr.contains("exceeded"), "{stderr}");
    }
    assert_eq!(shown("during-silence"), None);

    proxy.come_back();
    wait_for("the held event", || shown("during-silence"))?;
    assert_eq!(*lock(&over_http2), [true]);
    Ok(())
}

#[test]
fn a_server_that_loses_its_port_gets_another() -> Result<()> {
    let sandbox = Sandbox::new()?;
    let up = sandbox.path().join("up");
    let mut scripts = [
        "echo 'bind: address already in use'",
        "touch up; exec sleep 600",
    ]
    .into_iter();
    let command = |_| {
        let mut command = Command::new("sh");
        command
            .current_dir(sandbox.path())
            .args(["-c", scripts.next().unwrap()]);
        command
    };
    let (mut process, _) = sandbox.serve("server", command, |_| up.exists())?;
    assert_eq!(process.exited()?, None);
    Ok(())
}

#[test]
fn nothing_outlives_a_killed_process() -> Result<()> {
    const VICTIM: &str = "FLEETWRIGHT_LAB_VICTIM";
    let sandbox = Sandbox::new()?;
    if std::env::var_os(VICTIM).is_some() {
        let mut child = sandbox.spawn("child", Command::new("sleep").arg("600"))?;
        println!("\nleft {} {}", child.id(), sandbox.path().display());
        return child.wait_until("the kill", || false);
    }

    let mut this_test = Command::new(std::env::current_exe()?);
    this_test
        .env(VICTIM, "1")
        .args(["--nocapture", "nothing_outlives_a_killed_process"]);
    let victim = sandbox.spawn("victim", &this_test)?;
    let (child, folder) = wait_for("the victim's child", || {
        let output = victim.output();
        let (child, folder) = output
            .split_once("\nleft ")?
            .1
            .split_once('\n')?
            .0
            .split_once(' ')?;
        Some((Pid::from_raw(child.parse().ok()?)?, folder.to_owned()))
    })?;
    assert!(test_kill_process(child).is_ok() && Path::new(&folder).is_dir());

    kill_process(
        Pid::from_raw(victim.id().try_into()?).unwrap(),
        Signal::KILL,
    )?;
    // The child holds the janitor's pipe, so the folder goes only after the child has.
    wait_for("the folder to go", || {
        (!Path::new(&folder).exists()).then_some(())
    })
}
