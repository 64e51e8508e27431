//! EKS tokens and credential plugins, against imitations of STS and EKS on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::response::IntoResponse;
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use fleetwright_lab::{self as lab, Kubeconfig, Proxy, User, Verdict};
use http::{HeaderMap, StatusCode, Uri};
use ring::{digest, hmac};
use serde_json::{Value, json};

use crate::support::*;

const ASSUMED: &str = "<AssumeRoleResponse><AssumeRoleResult><Credentials>
    <AccessKeyId>ROLEKEY</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>
    <SessionToken>a+session/token=</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>
    </Credentials></AssumeRoleResult></AssumeRoleResponse>";

/// The access key that signed a token for this cluster, by Signature Version 4 worked by hand.
fn signer(token: &str, cluster: &str) -> Option<String> {
    let url = String::from_utf8(
        BASE64_URL_SAFE_NO_PAD
            .decode(token.strip_prefix("k8s-aws-v1.")?)
            .ok()?,
    )
    .ok()?;
    let query = url.strip_prefix("https://sts.eu-west-1.amazonaws.com/?")?;
    let mut query: BTreeMap<_, _> = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .collect();
    let signature = query.remove("X-Amz-Signature")?;
    let credential = query.get("X-Amz-Credential")?.replace("%2F", "/");
    let (key, scope) = credential.split_once('/')?;
    let secret = match (key, query.get("X-Amz-Security-Token").copied()) {
        ("OWNKEY", None) => "own-secret",
        ("ROLEKEY", Some("a%2Bsession%2Ftoken%3D")) => "role-secret",
        _ => return None,
    };
    let hash = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
    let pairs =
        Vec::from_iter(query.iter().map(|(name, value)| format!("{name}={value}"))).join("&");
    let headers =
        format!("host:sts.eu-west-1.amazonaws.com\nx-k8s-aws-id:{cluster}\n\nhost;x-k8s-aws-id");
    let request = format!("GET\n/\n{pairs}\n{headers}\n{}", hash(""));
    let signed = format!(
        "AWS4-HMAC-SHA256\n{}\n{scope}\n{}",
        query.get("X-Amz-Date")?,
        hash(&request)
    );
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes())
            .as_ref()
            .to_vec()
    };
    let expected = scope
        .split('/')
        .chain([&*signed])
        .fold(format!("AWS4{secret}").into_bytes(), mac);
    (query.get("Action") == Some(&"GetCallerIdentity") && hex::encode(expected) == signature)
        .then(|| key.into())
}

#[test]
fn tokens_are_signed_for_each_cluster_and_a_role_is_assumed_once() -> Result {
    let home = lab::cluster()?;
    let (proxy, tokens) = (Proxy::start(&home)?, Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&tokens);
    proxy.intercept(move |request| {
        seen.lock().unwrap().extend(request.token.clone());
        Verdict::fail(403, "Forbidden", "only the token matters")
    });
    let calls = Arc::new(Mutex::new(Vec::new()));
    let asked = Arc::clone(&calls);
    let (sts, _running) = serve(Router::new().fallback(async move |body: String| {
        asked.lock().unwrap().push(body);
        ASSUMED
    }));

    let mut own = home.context().server(proxy.url());
    for name in ["a", "b"] {
        let aws = json!({"awsAuthConfig": {"clusterName": name, "roleARN": "arn:aws:iam::111122223333:role/fleet"}});
        home.create(&argo_secret(name, &own, aws))?;
    }
    let args = [
        "--region",
        "eu-west-1",
        "eks",
        "get-token",
        "--cluster-name",
        "own",
    ];
    own.user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws", "args": args}});
    let contexts = Kubeconfig::default()
        .with("own", own)
        .with("home", home.context().token(&home.token(User::Admin)));
    let project = Project::with_contexts(&["own"], &contexts);
    let mut command = project.command(&[
        "drift",
        "--discover",
        "argocd",
        "--discover-namespace",
        "default",
        "--management-context",
        "home",
    ]);
    command
        .env("PATH", "")
        .env("AWS_ENDPOINT_URL", sts)
        .env("AWS_REGION", "eu-west-1");
    let run = Run::of(
        command
            .env("AWS_ACCESS_KEY_ID", "OWNKEY")
            .env("AWS_SECRET_ACCESS_KEY", "own-secret"),
    )
    .exits(2);

    let tokens = tokens.lock().unwrap();
    let signers = ["own", "a", "b"].map(|name| {
        tokens
            .iter()
            .find_map(|token| signer(token, name))
            .unwrap_or_default()
    });
    assert_eq!(signers, ["OWNKEY", "ROLEKEY", "ROLEKEY"], "{run}");
    let calls = calls.lock().unwrap();
    assert!(
        matches!(&calls[..], [only] if only.contains("Action=AssumeRole") && only.contains("role%2Ffleet")),
        "{calls:?}"
    );
    Ok(())
}

#[test]
fn with_no_credentials_the_cluster_is_unknown_and_says_why() {
    let mut context = lab::Context::new("https://127.0.0.1:1", "", "");
    context.cluster = json!({"server": "https://127.0.0.1:1"});
    let args = ["eks", "get-token", "--cluster-name", "dev"];
    context.user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws", "args": args}});
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default().with("dev", context));
    Run::of(project.command(&["status"]).env("PATH", ""))
        .exits(2)
        .says("EKS token");
}

/// Runs `status` on a server that refuses every token, with the entry `aws eks get-token ARGS`.
/// Gives the run and the tokens, each as `KEY@HOST` if it is an EKS token. `$PATH` is the home folder.
fn tokens_sent(
    args: &str,
    entry: &[(&str, &str)],
    shell: &[(&str, &str)],
    prepare: impl Fn(&Path),
) -> (Run, Vec<String>) {
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&tokens);
    let (server, _running) = serve(Router::new().fallback(async move |headers: HeaderMap| {
        let token = headers["authorization"]
            .to_str()
            .unwrap()
            .trim_start_matches("Bearer ");
        let signed = token.strip_prefix("k8s-aws-v1.").map(|url| {
            let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(url).unwrap()).unwrap();
            let key = url
                .split_once("X-Amz-Credential=")
                .unwrap()
                .1
                .split('%')
                .next()
                .unwrap();
            format!("{key}@{}", url.split('/').nth(2).unwrap())
        });
        seen.lock().unwrap().push(signed.unwrap_or(token.into()));
        StatusCode::UNAUTHORIZED
    }));
    let args = format!("eks get-token --cluster-name dev {args}");
    let env = Value::from_iter(
        entry
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value})),
    );
    let context = lab::Context {
        cluster: json!({"server": server}),
        user: json!({"exec": {"command": "aws", "args": Vec::from_iter(args.split_whitespace()), "env": env}}),
    };
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default().with("dev", context));
    prepare(project.home.path());
    let mut command = project.command(&["status"]);
    command
        .env("PATH", project.home.path())
        .envs(shell.iter().copied());
    let run = Run::of(&mut command).exits(2);
    let mut tokens = tokens.lock().unwrap().clone();
    tokens.dedup();
    (run, tokens)
}

const KEYS: [(&str, &str); 2] = [
    ("AWS_ACCESS_KEY_ID", "SHELL"),
    ("AWS_SECRET_ACCESS_KEY", "s"),
];

fn script(path: &Path, text: &str) {
    fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn write_profiles(home: &Path) {
    let keys = |name: &str| {
        format!(
            "[{name}]\naws_access_key_id = {}\naws_secret_access_key = s\n",
            name.to_uppercase()
        )
    };
    let config = "[default]\nregion = us-east-2\n\
        [profile admin]\nregion = us-west-2\nuse_fips_endpoint = true\n\
        [profile process]\ncredential_process = ./keys";
    fs::create_dir(home.join(".aws")).unwrap();
    fs::write(
        home.join(".aws/credentials"),
        keys("default") + &keys("admin"),
    )
    .unwrap();
    fs::write(home.join(".aws/config"), config).unwrap();
}

/// The expected values are what the AWS CLI prints.
#[test]
fn without_the_cli_tokens_are_signed_as_it_would_sign_them() {
    let (admin, fips) = (
        [("AWS_PROFILE", "admin")],
        [("AWS_USE_FIPS_ENDPOINT", "true")],
    );
    for (args, entry, shell, expected) in [
        ("", &[][..], &[][..], "DEFAULT@sts.us-east-2.amazonaws.com"),
        ("", &admin, &[], "ADMIN@sts-fips.us-west-2.amazonaws.com"),
        ("", &admin, &KEYS, "SHELL@sts-fips.us-west-2.amazonaws.com"),
        (
            "--profile admin",
            &[],
            &KEYS,
            "ADMIN@sts-fips.us-west-2.amazonaws.com",
        ),
        (
            "",
            &[],
            &[("AWS_DEFAULT_PROFILE", "admin")],
            "ADMIN@sts-fips.us-west-2.amazonaws.com",
        ),
        ("", &fips, &[], "DEFAULT@sts-fips.us-east-2.amazonaws.com"),
        ("", &[], &fips, "DEFAULT@sts-fips.us-east-2.amazonaws.com"),
        (
            "--region eusc-de-east-1",
            &[],
            &KEYS,
            "SHELL@sts.eusc-de-east-1.amazonaws.eu",
        ),
        ("", &[("AWS_PROFILE", "absent")], &KEYS, ""),
        ("", &[], &KEYS[..1], ""),
    ] {
        let (run, tokens) = tokens_sent(args, entry, shell, write_profiles);
        assert_eq!(
            tokens.concat(),
            expected,
            "{args} {entry:?} {shell:?}: {run}"
        );
    }
}

#[test]
fn a_role_is_assumed_under_the_clis_session_name() {
    let (sts, _running) = serve(Router::new().fallback(async |body: String| {
        match body.contains("RoleSessionName=EKSGetTokenAuth") {
            true => ASSUMED.into_response(),
            false => StatusCode::FORBIDDEN.into_response(),
        }
    }));
    let role = "--role-arn arn:aws:iam::111122223333:role/fleet";
    let (run, tokens) = tokens_sent(role, &[], &[("AWS_ENDPOINT_URL", &sts)], write_profiles);
    assert_eq!(tokens, ["ROLEKEY@sts.us-east-2.amazonaws.com"], "{run}");
}

#[test]
fn an_installed_cli_is_run_unless_its_answer_is_certain_and_after_a_401() {
    let with_cli = |entry, text: &str| {
        let prepare = |home: &Path| script(&home.join("aws"), text);
        tokens_sent("--region eu-west-1", entry, &KEYS, prepare).1
    };
    let (answer, profile) = (
        r#"echo '{"status": {"token": "cli"}}'"#,
        [("AWS_PROFILE", "admin")],
    );
    assert_eq!(
        with_cli(&[], answer),
        ["SHELL@sts.eu-west-1.amazonaws.com", "cli"]
    );
    assert_eq!(with_cli(&profile, answer), ["cli"]);
    assert_eq!(
        with_cli(&[("AWS_USE_FIPS_ENDPOINT", "true")], "exit 1"),
        [""; 0]
    );
}

#[test]
fn neither_a_plugin_nor_a_credential_process_inherits_our_secrets() {
    let shell = [
        ("FLEETWRIGHT_GIT_TOKEN", "GIT"),
        ("FLEETWRIGHT_DATABASE", "URL"),
        ("PGPASSWORD", "PG"),
        ("OTHER", "KEPT"),
    ];
    let seen = "$FLEETWRIGHT_GIT_TOKEN$FLEETWRIGHT_DATABASE$PGPASSWORD$OTHER";
    let (run, tokens) = tokens_sent("", &[], &shell, |home| {
        script(
            &home.join("aws"),
            &format!(r#"echo '{{"status": {{"token": "'{seen}'"}}}}'"#),
        );
    });
    assert_eq!(tokens, ["KEPT"], "{run}");
    let (run, tokens) = tokens_sent(
        "--profile process --region eu-west-1",
        &[],
        &shell,
        |home| {
            write_profiles(home);
            std::os::unix::fs::symlink("/bin/sh", home.join("sh")).unwrap();
            let keys =
                format!(r#"{{"Version": 1, "AccessKeyId": "'{seen}'", "SecretAccessKey": "s"}}"#);
            script(&home.join("keys"), &format!("echo '{keys}'"));
        },
    );
    assert_eq!(tokens, ["KEPT@sts.eu-west-1.amazonaws.com"], "{run}");
}

#[test]
fn a_cluster_that_argo_cd_knows_by_its_arn_is_looked_up_in_its_own_account() -> Result {
    let home = lab::cluster()?;
    let (proxy, tokens) = (Proxy::start(&home)?, Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&tokens);
    proxy.intercept(move |request| {
        seen.lock().unwrap().extend(request.token.clone());
        Verdict::fail(403, "Forbidden", "only the token matters")
    });
    let arn = |account| format!("arn:aws:eks:eu-west-1:{account}:cluster/prod");
    let authority = json!({"data": home.context().cluster["certificate-authority-data"]});
    let described = json!({"cluster": {"arn": arn(1), "endpoint": proxy.url(), "certificateAuthority": authority}});
    let (eks, _running) = serve(Router::new().fallback(
        async move |uri: Uri, headers: HeaderMap| {
            assert_eq!(uri, "/clusters/prod");
            assert!(
                headers["authorization"]
                    .to_str()
                    .unwrap()
                    .contains("/eu-west-1/eks/")
            );
            Json(described)
        },
    ));
    for (name, account) in [("ours", 1), ("theirs", 2)] {
        let label = json!({"argocd.argoproj.io/secret-type": "cluster"});
        home.create(&secret(
            name,
            label,
            json!({"name": name, "server": arn(account)}),
        ))?;
    }
    let admin = home.context().token(&home.token(User::Admin));
    let project = Project::with_contexts(&[], &Kubeconfig::default().with("home", admin));
    let flags =
        "drift -o json --discover argocd --discover-namespace default --management-context home";
    let mut command = project.command(&Vec::from_iter(flags.split(' ')));
    command.envs([
        ("AWS_ACCESS_KEY_ID", "OWNKEY"),
        ("AWS_SECRET_ACCESS_KEY", "own-secret"),
    ]);
    let run = Run::of(command.env("AWS_ENDPOINT_URL", eks)).exits(2);
    assert!(
        run.cluster("ours")
            .to_string()
            .contains("only the token matters"),
        "{run}"
    );
    assert!(
        run.cluster("theirs")
            .to_string()
            .contains("another account"),
        "{run}"
    );
    assert_eq!(
        signer(&tokens.lock().unwrap()[0], "prod").as_deref(),
        Some("OWNKEY")
    );
    Ok(())
}

#[test]
fn a_plugin_does_not_inherit_a_variable_that_the_config_file_names() -> Result {
    let report = "echo \"sees $HOOK$OTHER.\" >&2; exit 1";
    let context = lab::Context {
        cluster: json!({"server": "http://127.0.0.1:1"}),
        user: json!({"exec": {"command": "sh", "args": ["-c", report]}}),
    };
    let project = Project::with_contexts(&["dev"], &Kubeconfig::default().with("dev", context));
    let (hook, _running) = serve(Router::new());
    let config = "alerts: {receivers: [{name: test, type: webhook, url: {env: HOOK}}]}";
    fs::write(project.home.path().join("config.yaml"), config)?;
    let mut command = project.command(&["hub", "--config", "config.yaml"]);
    let hub = Hub::start(command.env("HOOK", hook).env("OTHER", "KEPT"));
    let status = hub.await_cluster("status", "dev", |it| it.to_string().contains("sees "));
    assert!(status.to_string().contains("sees KEPT."), "{status}");
    Ok(())
}
