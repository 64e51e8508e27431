//! Who may do what on a hub.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::net::{TcpListener, TcpStream};

use fleetwright_lab::{self as lab, Kubeconfig, Response, https, wait_for};
use serde_json::json;

use crate::support::*;

const JSON: (&str, &str) = ("Content-Type", "application/json");
const FORM: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");
const PAUSE: &str = r#"{"action": "pause", "by": "someone else"}"#;

/// The status for nobody, for a viewer and for an operator.
const TABLE: [(&str, &str, [u16; 3]); 45] = [
    ("GET", "/", [303, 200, 200]),
    ("GET", "/capacity", [303, 200, 200]),
    ("GET", "/clusters/{cluster}", [303, 200, 200]),
    ("GET", "/clusters/{cluster}/pools/{pool}", [303, 200, 200]),
    ("GET", "/drift", [303, 200, 200]),
    ("GET", "/history", [303, 200, 200]),
    ("GET", "/rollout", [303, 200, 200]),
    ("GET", "/findings", [303, 200, 200]),
    ("GET", "/images", [303, 200, 200]),
    ("GET", "/nodes", [303, 200, 200]),
    ("GET", "/pools", [303, 200, 200]),
    ("GET", "/pools/{pool}", [303, 200, 200]),
    ("GET", "/search", [303, 200, 200]),
    ("POST", "/rollout/preview", [401, 403, 422]),
    ("POST", "/rollout/rollback", [401, 403, 409]),
    ("GET", "/api/v1/agents", [401, 200, 200]),
    ("POST", "/api/v1/agents", [401, 403, 422]),
    ("GET", "/api/v1/agents/link", [400; 3]),
    ("GET", "/api/v1/discovered", [401, 200, 200]),
    ("POST", "/api/v1/reports", [401, 422, 422]),
    ("GET", "/api/v1/capacity", [401, 200, 200]),
    ("GET", "/api/v1/clusters/{cluster}", [401, 200, 200]),
    (
        "GET",
        "/api/v1/clusters/{cluster}/pools/{pool}",
        [401, 200, 200],
    ),
    ("GET", "/api/v1/drift", [401, 200, 200]),
    ("GET", "/api/v1/events", [401, 200, 200]),
    ("GET", "/api/v1/fleet", [401, 200, 200]),
    ("GET", "/api/v1/history", [401, 200, 200]),
    ("POST", "/api/v1/interventions", [401, 403, 422]),
    ("GET", "/api/v1/openapi.json", [401, 200, 200]),
    ("GET", "/api/v1/plan", [401, 200, 200]),
    ("GET", "/api/v1/rollout", [401, 200, 200]),
    ("POST", "/api/v1/rollout", [401, 403, 200]),
    ("GET", "/api/v1/rollout/plan", [401, 400, 400]),
    ("GET", "/api/v1/status", [401, 200, 200]),
    ("GET", "/metrics", [401, 200, 200]),
    ("GET", "/dashboard.css", [200; 3]),
    ("GET", "/dashboard.js", [200; 3]),
    ("GET", "/healthz", [200; 3]),
    ("GET", "/readyz", [200; 3]),
    ("GET", "/sign-in", [200; 3]),
    ("POST", "/sign-in", [415; 3]),
    ("GET", "/sign-in/oidc", [404; 3]),
    ("GET", "/sign-in/callback", [404; 3]),
    ("POST", "/webhook", [403; 3]),
    ("POST", "/sign-out", [401, 204, 204]),
];

/// One that needs no cluster.
fn lonely() -> Project {
    Project::with_contexts(&["dev"], &Kubeconfig::default())
}

fn sign_in(hub: &Hub, token: &str) -> Response {
    hub.post("/sign-in", &[FORM], &format!("token={token}&next=/drift"))
}

fn bearing(hub: &Hub, token: &str) -> u16 {
    let authorization = format!("Bearer {token}");
    (hub.send(
        "GET",
        "/api/v1/status",
        &[("Authorization", &authorization)],
        "",
    ))
    .status
}

/// Its cookie, and the proof that its pages carry.
fn session(hub: &Hub, token: &str) -> (String, String) {
    let cookie = cookie(&sign_in(hub, token), "fleetwright-session");
    let page = hub.send("GET", "/", &[("Cookie", &cookie)], "").body;
    let proof = page.split("data-csrf=\"").nth(1).unwrap().split('"').next();
    (cookie, proof.unwrap().into())
}

#[test]
fn every_route_answers_each_role_as_the_table_says_and_shows_no_credential() -> Result {
    let dev = lab::cluster()?;
    let project = Project::new(&[("dev", &dev)]);
    let revision = project
        .put(&with(
            class("general"),
            json!({"spec": {"userData": "a-join-secret"}}),
        ))
        .push();
    let hub = project.hub_with_tokens();
    hub.await_in_sync("dev", &revision);
    dev.merge_patch(
        lab::Kind::EC2_NODE_CLASS,
        "general",
        &json!({"spec": {"userData": "another-join-secret"}}),
    )?;
    hub.await_hold("dev");
    let paths = hub.report("openapi.json")["paths"].take();
    let served = paths
        .as_object()
        .unwrap()
        .iter()
        .flat_map(|(path, methods)| {
            (methods.as_object().unwrap().keys())
                .map(move |method| (method.to_uppercase(), path.as_str()))
        });
    let tabled = TABLE.map(|(method, path, _)| (method.to_owned(), path));
    assert_eq!(BTreeSet::from_iter(served), BTreeSet::from(tabled));

    let by_token = |token| vec![("Authorization", format!("Bearer {token}"))];
    let by_session = |token| {
        let (cookie, proof) = session(&hub, token);
        vec![("Cookie", cookie), ("X-CSRF-Token", proof)]
    };
    let callers = [
        (0, vec![]),
        (0, vec![("Cookie", "fleetwright-session=made-up".into())]),
        (1, by_token(VIEWER)),
        (1, by_session(VIEWER)),
        (2, by_token(OPERATOR)),
        (2, by_session(OPERATOR)),
    ];
    let unlisted = [
        ("GET", "/absent", [401, 404, 404]),
        ("DELETE", "/api/v1/rollout", [401, 403, 405]),
    ];
    let mut seen = String::new();
    for (role, headers) in &callers {
        let headers = headers.iter().map(|(name, value)| (*name, value.as_str()));
        let headers = Vec::from_iter(headers.chain([JSON]));
        for (method, path, statuses) in unlisted.into_iter().chain(TABLE) {
            let path = path.replace("{cluster}", "dev").replace("{pool}", "web");
            // The stream has no end to wait for.
            let method = if path.ends_with("events") {
                "HEAD"
            } else {
                method
            };
            let answer = hub.send(
                method,
                &path,
                &headers,
                if method == "POST" { PAUSE } else { "" },
            );
            assert_eq!(
                answer.status, statuses[*role],
                "{method} {path} with {headers:?}: {}",
                answer.body
            );
            let policy = answer.headers["content-security-policy"].to_str()?;
            assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
            assert!(
                *role > 0 || !answer.body.contains("acme"),
                "{path} names the fleet to a stranger"
            );
            seen += &answer.body;
        }
        let authorization = format!("Bearer {OPERATOR}");
        hub.post(
            "/api/v1/rollout",
            &[JSON, ("Authorization", &authorization)],
            r#"{"action": "resume"}"#,
        );
    }
    seen += &hub.log();
    for secret in [
        VIEWER,
        OPERATOR,
        &dev.token(lab::User::Product),
        "join-secret",
    ] {
        assert!(!seen.contains(secret), "{secret} was shown");
    }
    Ok(())
}

#[test]
fn a_change_needs_its_sessions_proof_and_is_recorded_under_the_callers_own_name() {
    let project = lonely();
    let hub = project.hub_with_tokens();
    let ((cookie, proof), (_, anothers)) = (session(&hub, OPERATOR), session(&hub, OPERATOR));
    let pause = |extra: &[(&str, &str)]| {
        hub.post(
            "/api/v1/rollout",
            &[&[JSON, ("Cookie", &cookie)], extra].concat(),
            PAUSE,
        )
        .status
    };
    assert_eq!(pause(&[]), 403);
    assert_eq!(pause(&[("X-CSRF-Token", &anothers)]), 403);
    assert_eq!(
        pause(&[
            ("X-CSRF-Token", &proof),
            ("Origin", "https://pages.example")
        ]),
        403
    );
    assert!(hub.report("rollout")["paused"].is_null());
    assert_eq!(pause(&[("X-CSRF-Token", &proof)]), 200);
    assert_eq!(hub.report("rollout")["paused"]["by"], "on-call");
    hub.await_report("history", |history| {
        history["entries"][0]["actor"] == "on-call"
    });

    hub.post(
        "/sign-out",
        &[("Cookie", &cookie), ("X-CSRF-Token", &proof)],
        "",
    );
    assert_eq!(pause(&[("X-CSRF-Token", &proof)]), 401);

    let resume = |token| {
        let mut command = project.bare_command();
        Run::of(
            command
                .args(["rollout", "resume", "--hub", hub.url()])
                .env("FLEETWRIGHT_HUB_TOKEN", token),
        )
    };
    resume("").exits(2).says("FLEETWRIGHT_HUB_TOKEN");
    resume(VIEWER).exits(2).says("the role `operator`");
    resume(OPERATOR).exits(0);
}

#[test]
fn a_token_taken_out_of_the_file_stops_working_and_so_do_its_sessions() -> Result {
    let project = lonely();
    let hub = project.hub_with_tokens();
    let (cookie, _) = session(&hub, OPERATOR);
    let file = project.home.path().join("tokens");
    fs::write(&file, format!("wall-screen viewer {VIEWER}"))?;
    let by_cookie = || {
        hub.send("GET", "/api/v1/status", &[("Cookie", &cookie)], "")
            .status
    };
    wait_for("the session to end", || (by_cookie() == 401).then_some(()))?;
    assert_eq!([bearing(&hub, OPERATOR), bearing(&hub, VIEWER)], [401, 200]);
    fs::write(&file, format!("on-call operator {OPERATOR}"))?;
    wait_for("the token to work again", || {
        (bearing(&hub, OPERATOR) == 200).then_some(())
    })?;
    assert_eq!(by_cookie(), 401);

    fs::write(&file, format!("wall-screen {VIEWER}"))?;
    wait_for("a spoilt file to admit nobody", || {
        (bearing(&hub, VIEWER) == 503).then_some(())
    })?;
    assert!(hub.log().contains("line 1: expected three words") && !hub.log().contains(VIEWER));
    Ok(())
}

#[test]
fn a_session_outlives_a_killed_hub_and_a_sign_out_does_too() {
    let project = lonely();
    let hub = project.hub_with_tokens();
    let (kept, ended) = (session(&hub, OPERATOR), session(&hub, OPERATOR));
    let sign_out = |hub: &Hub, (cookie, proof): &(String, String)| {
        hub.post(
            "/sign-out",
            &[("Cookie", cookie), ("X-CSRF-Token", proof)],
            "",
        )
        .status
    };
    assert_eq!(sign_out(&hub, &ended), 204);
    drop(hub);
    let hub = project.hub_with_tokens();
    assert_eq!([&ended, &kept].map(|it| sign_out(&hub, it)), [401, 204]);
}

#[test]
fn bad_tokens_from_one_address_never_lock_out_a_good_one_from_there() {
    let project = lonely();
    let hub = project.hub_with_tokens();
    let statuses = |token| [bearing(&hub, token), sign_in(&hub, token).status];
    for _ in 0..30 {
        assert_eq!(statuses("a-token-that-was-revoked"), [401; 2]);
    }
    assert_eq!(statuses(OPERATOR), [200, 303]);
    assert_eq!(hub.log().matches("refused an unknown token").count(), 1);
}

#[test]
fn a_command_sends_no_credential_to_a_remote_hub_over_plain_http() -> Result {
    // Whatever was sent would arrive here.
    let proxy = TcpListener::bind("127.0.0.1:0")?;
    proxy.set_nonblocking(true)?;
    let project = lonely();
    for (hub, token) in [
        ("http://hub.invalid", OPERATOR),
        ("http://me:a-password@hub.invalid", ""),
    ] {
        for args in [&["history"][..], &["rollout", "pause"]] {
            let mut command = project.bare_command();
            command
                .env("HTTP_PROXY", format!("http://{}", proxy.local_addr()?))
                .env("FLEETWRIGHT_HUB_TOKEN", token);
            let run = Run::of(command.args(args).args(["--hub", hub]));
            run.exits(2).says("never sent over plain http");
        }
    }
    assert!(proxy.accept().is_err());
    Ok(())
}

#[test]
fn bodies_and_connections_are_bounded() -> Result {
    let project = lonely();
    let hub = project.hub_with_tokens();
    let large = hub.post("/sign-in", &[FORM], &"x".repeat((256 << 10) + 1));
    assert_eq!(large.status, 413);

    // Those past the bound are turned away, and the rest are dropped for saying nothing.
    let address = hub.url().trim_start_matches("http://");
    let idle: Vec<_> = (0..300)
        .map(|_| TcpStream::connect(address))
        .collect::<std::io::Result<_>>()?;
    for mut connection in idle {
        connection.set_read_timeout(Some(std::time::Duration::from_secs(120)))?;
        connection.read_to_end(&mut Vec::new())?;
    }
    assert_eq!(hub.get("/healthz").status, 200);
    Ok(())
}

#[test]
fn with_no_way_to_sign_in_the_hub_listens_only_on_loopback() {
    let open = lonely().read(&["hub", "--listen", "0.0.0.0:0"]);
    open.exits(2).says("only on loopback").says("--tokens-file");
}

#[test]
fn tls_is_served_from_files_and_a_renewed_certificate_is_taken_up() -> Result {
    let project = lonely();
    let issue = || {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        fs::write(project.home.path().join("tls.crt"), issued.cert.pem())?;
        fs::write(
            project.home.path().join("tls.key"),
            issued.signing_key.serialize_pem(),
        )?;
        anyhow::Ok(issued.cert.pem())
    };
    let first = issue()?;
    let swapped = project.read(&["hub", "--tls-cert", "tls.key", "--tls-key", "tls.crt"]);
    swapped.exits(2).says("the first has no certificate");

    let hub =
        Hub::start(&mut project.command(&["hub", "--tls-cert", "tls.crt", "--tls-key", "tls.key"]));
    let answers = |ca: &str| {
        https(&format!("{}/readyz", hub.url()), ca, &[])
            .ok()
            .filter(Response::is_success)
    };
    wait_for("HTTPS", || answers(&first))?;
    let second = issue()?;
    wait_for("the new certificate", || answers(&second))?;
    assert!(answers(&first).is_none());
    let mut history = project.bare_command();
    Run::of(
        history
            .args(["history", "--hub", hub.url()])
            .env("SSL_CERT_FILE", "tls.crt"),
    )
    .exits(0);
    Ok(())
}
