use std::fs;

use fleetwright_lab::{User, cluster, clusters, wait_for};
use futures::future::join_all;
use jiff::Timestamp;

use super::imitation::Imitation;
use super::*;

/// A credential plugin that runs `script` in a folder of its own, and counts its runs.
struct Plugin(TempDir);

impl Plugin {
    fn new(script: &str) -> Self {
        let plugin = Self(TempDir::new().unwrap());
        plugin.write(
            "run.sh",
            &format!("cd \"$FOLDER\"\necho >> runs\n{script}\n"),
        );
        plugin
    }

    fn printing(status: &Value) -> Self {
        let plugin = Self::new("cat output");
        plugin.will_print(status);
        plugin
    }

    fn will_print(&self, status: &Value) {
        self.write(
            "output",
            &json!({"kind": "ExecCredential", "status": status}).to_string(),
        );
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    fn runs(&self) -> usize {
        self.read("runs").lines().count()
    }

    fn for_context(&self, context: Context) -> Context {
        let user = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "sh",
            "args": [self.0.path().join("run.sh")],
            "env": [{"name": "FOLDER", "value": self.0.path()}],
            "provideClusterInfo": true,
        }});
        Context { user, ..context }
    }
}

#[tokio::test]
async fn several_files_reach_their_own_clusters_by_token_and_by_certificate_files() {
    let [a, b] = clusters().unwrap();
    b.create(&pool("only-in-b")).unwrap();
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("ca.crt"), b.ca()).unwrap();
    fs::write(path("me.crt"), &b.client_certificate().certificate).unwrap();
    fs::write(path("me.key"), &b.client_certificate().key).unwrap();
    let by_files = Context {
        cluster: json!({"server": b.url(), "certificate-authority": "ca.crt"}),
        user: json!({"client-certificate": "me.crt", "client-key": "me.key"}),
    };
    Kubeconfig::new(&[("a", &a)]).write(path("a")).unwrap();
    Kubeconfig::default()
        .with("b", by_files)
        .write(path("b"))
        .unwrap();

    let kubeconfigs = Kubeconfigs::load(&[path("a"), path("b")]).unwrap();
    for (context, count) in [("a", 0), ("b", 1)] {
        let observed = read_whole(&kubeconfigs.connect(context, PATIENCE).unwrap()).await;
        assert_eq!(pools(&observed).objects.as_ref().unwrap().len(), count);
    }
}

#[tokio::test]
async fn inline_certificates_and_oidc_tokens_are_accepted() {
    let cluster = cluster().unwrap();
    read_whole(&connect(
        cluster.context().certificate(cluster.client_certificate()),
    ))
    .await;
    let provider = json!({"name": "oidc", "config": {"id-token": cluster.token(User::Product)}});
    let user = json!({"auth-provider": provider});
    read_whole(&connect(Context {
        user,
        ..cluster.context()
    }))
    .await;
}

#[tokio::test]
async fn a_refused_token_is_said_to_be() {
    let cluster = cluster().unwrap();
    let unknown = why_unknown(&connect(cluster.context().token("wrong"))).await;
    assert_eq!(unknown.kind, UnknownKind::CredentialRefused);
    assert_eq!(
        unknown.cause,
        "the server refused the credential (401 Unauthorized)"
    );
}

#[tokio::test]
async fn a_token_file_is_read_again_when_its_token_is_refused() {
    let cluster = cluster().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "revoked").unwrap();
    let mut context = cluster.context();
    context.user = json!({"tokenFile": file.path()});
    let path = file.path().to_owned();
    let (proxy, token) = (
        fleetwright_lab::Proxy::start(&cluster).unwrap(),
        cluster.token(User::Product),
    );
    proxy.intercept(move |request| {
        if request.path == "/apis" {
            fs::write(&path, format!("{token}\n")).unwrap();
        }
        fleetwright_lab::Verdict::Forward
    });
    read_whole(&connect(context.server(proxy.url()))).await;
}

#[tokio::test]
async fn the_server_sees_the_impersonated_user() {
    let cluster = cluster().unwrap();
    let mut context = cluster.context().token(&cluster.token(User::Admin));
    context.user["as"] = "visitor".into();
    context.user["as-uid"] = "7".into();
    context.user["as-groups"] = json!(["system:masters", "guests"]);
    context.user["as-user-extra"] = json!({"example.com/why": ["test"]});
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let request = http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews");
    let connection = connect(context);
    let answer = connection
        .call("ask", request, review.to_string().into())
        .await;
    let answer = connection::read_body(answer.unwrap()).await.unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&answer).unwrap()["status"]["userInfo"],
        json!({
            "username": "visitor", "uid": "7", "extra": {"example.com/why": ["test"]},
            "groups": ["system:masters", "guests", "system:authenticated"],
        })
    );
}

#[tokio::test]
async fn basic_auth_and_a_path_prefix_are_on_every_request() {
    let server = Imitation::start(|_| None).await;
    let mut context = server
        .context()
        .server(&format!("{}/k8s/clusters/c-1/", server.url));
    context.user = json!({"username": "me", "password": "secret"});
    read_whole(&connect(context)).await;
    for request in server.requests() {
        assert!(
            request.uri.to_string().starts_with("/k8s/clusters/c-1/"),
            "{}",
            request.uri
        );
        assert_eq!(request.headers["authorization"], "Basic bWU6c2VjcmV0");
    }
}

#[tokio::test]
async fn concurrent_requests_share_one_run_of_a_plugin_that_is_told_of_the_cluster() {
    let cluster = cluster().unwrap();
    let plugin =
        Plugin::new("cat - > stdin; printf %s \"$KUBERNETES_EXEC_INFO\" > info; cat output");
    plugin.will_print(&json!({"token": cluster.token(User::Product)}));
    let connection = connect(plugin.for_context(cluster.context()));
    assert_eq!(plugin.runs(), 0);
    join_all((0..5).map(|_| read_whole(&connection))).await;
    assert_eq!(plugin.runs(), 1);
    let info: Value = serde_json::from_str(&plugin.read("info")).unwrap();
    assert_eq!(info["apiVersion"], "client.authentication.k8s.io/v1");
    assert_eq!(info["spec"]["interactive"], false);
    assert_eq!(info["spec"]["cluster"]["server"], cluster.url());
}

#[tokio::test]
async fn an_expired_credential_is_renewed_even_to_a_certificate() {
    let cluster = cluster().unwrap();
    let token = cluster.token(User::Restricted);
    let plugin =
        Plugin::printing(&json!({"token": token, "expirationTimestamp": Timestamp::now()}));
    let connection = connect(plugin.for_context(cluster.context()));
    assert!(connection.observe(Scope::All).await.unwrap().nodes.is_err());

    let identity = cluster.client_certificate();
    plugin.will_print(
        &json!({"clientCertificateData": identity.certificate, "clientKeyData": identity.key}),
    );
    let renewed = async {
        while connection.observe(Scope::All).await.unwrap().nodes.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(PATIENCE, renewed).await.unwrap();
    assert!(
        cluster
            .requests()
            .unwrap()
            .iter()
            .all(|request| request.code != 401)
    );
}

#[tokio::test]
async fn a_401_renews_the_credential_and_the_requests_go_again() {
    let cluster = cluster().unwrap();
    let plugin = Plugin::new("cat output; cp second output");
    plugin.will_print(&json!({"token": cluster.token(User::Product)}));
    plugin.write("second", &plugin.read("output"));
    plugin.will_print(&json!({"token": "revoked"}));
    let connection = connect(plugin.for_context(cluster.context()));
    join_all((0..5).map(|_| read_whole(&connection))).await;
    assert_eq!(plugin.runs(), 2);
}

#[tokio::test]
async fn lasting_401s_do_not_run_the_plugin_for_each_request() {
    let cluster = cluster().unwrap();
    let plugin = Plugin::new(r#"echo "{\"status\": {\"token\": \"wrong-$$\"}}""#);
    let connection = connect(plugin.for_context(cluster.context()));
    for _ in 0..30 {
        assert_eq!(
            why_unknown(&connection).await.kind,
            UnknownKind::CredentialRefused
        );
    }
    assert!((2..10).contains(&plugin.runs()), "{} runs", plugin.runs());
}

#[tokio::test]
async fn a_plugins_failure_is_explained_without_its_stdout() {
    let server = Imitation::start(|_| None).await;
    for (script, expected) in [
        (
            "echo hunter2; echo 'SSO session\nexpired' >&2; exit 3",
            "failed (exit status: 3): SSO session expired",
        ),
        ("echo hunter2", "did not print an ExecCredential in JSON"),
        (
            r#"echo '{"status": {}}'"#,
            "printed neither a token nor a client certificate",
        ),
        ("yes hunter2", "was stopped: it printed more than 1 MiB"),
    ] {
        let plugin = Plugin::new(script);
        let connection = connect(plugin.for_context(server.context()));
        for unknown in join_all((0..3).map(|_| why_unknown(&connection))).await {
            assert_eq!(
                unknown.cause,
                format!("the credential plugin `sh` {expected}")
            );
        }
        assert_eq!(plugin.runs(), 1);
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_missing_plugin_shows_its_install_hint() {
    let server = Imitation::start(|_| None).await;
    let user = json!({"exec": {"command": "no-such-login", "installHint": "Ask your\n  admin."}});
    assert_eq!(
        why_unknown(&connect(Context {
            user,
            ..server.context()
        }))
        .await
        .cause,
        "the credential plugin `no-such-login` is not installed: Ask your admin."
    );
}

#[tokio::test]
async fn a_plugin_that_hangs_is_killed_with_its_children() {
    let server = Imitation::start(|_| None).await;
    let plugin = Plugin::new("sleep 600 & echo $! > child; echo 'Open your browser' >&2; wait");
    let connection = connect_within(plugin.for_context(server.context()), Duration::from_secs(3));
    assert_eq!(
        why_unknown(&connection).await.cause,
        "the credential plugin `sh` gave no answer in 3s: Open your browser"
    );
    // In a container, nothing may reap an orphan, so a zombie counts as gone.
    let child = plugin.read("child");
    let is_gone = || {
        let mut ps = std::process::Command::new("ps");
        let state = ps
            .args(["-o", "stat=", "-p", child.trim()])
            .output()
            .unwrap()
            .stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z')).then_some(())
    };
    wait_for("the plugin's child to die", is_gone).unwrap();
}

#[tokio::test]
async fn a_background_process_that_keeps_stderr_open_is_not_waited_for() {
    let server = Imitation::start(|_| None).await;
    // It ends when the test removes the plugin's folder.
    let plugin = Plugin::new("while [ -e run.sh ]; do sleep 0.1; done > /dev/null & cat output");
    plugin.will_print(&json!({"token": "any"}));
    read_whole(&connect(plugin.for_context(server.context()))).await;
}

#[tokio::test]
async fn equal_entries_share_a_run_and_one_clusters_refusal_leaves_the_others_alone() {
    let refuse = |_: &_| {
        Some(axum::response::IntoResponse::into_response(
            http::StatusCode::UNAUTHORIZED,
        ))
    };
    let (sound, refusing) = (
        Imitation::start(|_| None).await,
        Imitation::start(refuse).await,
    );
    let plugin = Plugin::new("cat output && rm output");
    plugin.will_print(&json!({"token": "any"}));
    let connect = |server: &Imitation| {
        let mut context = plugin.for_context(server.context());
        context.user["exec"]["provideClusterInfo"] = false.into();
        connect(context)
    };
    let fleet = Vec::from_iter((0..5).map(|_| connect(&sound)));
    join_all(fleet.iter().map(read_whole)).await;
    assert_eq!(plugin.runs(), 1);
    assert!(
        why_unknown(&connect(&refusing))
            .await
            .cause
            .contains("failed")
    );
    join_all(fleet.iter().map(read_whole)).await;
    assert_eq!(plugin.runs(), 2);
}

#[tokio::test]
async fn no_more_than_eight_plugins_run_at_once() {
    let server = Imitation::start(|_| None).await;
    let plugin = Plugin::new("echo + >> log; sleep 0.2; echo - >> log; cat output");
    plugin.will_print(&json!({"token": "any"}));
    let context = |n| plugin.for_context(server.context().server(&format!("{}/{n}", server.url)));
    let fleet: Vec<_> = (0..20).map(|n| connect(context(n))).collect();
    join_all(fleet.iter().map(read_whole)).await;
    assert_eq!(plugin.runs(), 20);
    let mut running = 0;
    for line in plugin.read("log").lines() {
        running += if line == "+" { 1 } else { -1 };
        assert!(running <= 8);
    }
}
