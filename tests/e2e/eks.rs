//! EKS tokens, made with no AWS program, against an STS on loopback.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use fleetwright_lab::{self as lab, Kubeconfig, Proxy, User, Verdict};
use ring::{digest, hmac};
use serde_json::json;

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
