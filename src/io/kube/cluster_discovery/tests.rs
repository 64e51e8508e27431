use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::object::Metadata;
use super::*;
use crate::io::kube::access::Cluster;
use crate::io::kube::auth::eks::TokenRequest;
use crate::io::kube::kubeconfig::sole_access;

fn argo(data: &[(&str, &str)], config: &Value, search: &Search) -> (String, Member) {
    let config = config.to_string();
    let usual = [
        ("name", "prod"),
        ("server", "https://127.0.0.1:9/"),
        ("config", &config),
    ];
    let data = usual.iter().chain(data);
    let secret = Object {
        metadata: Metadata {
            namespace: "argocd".into(),
            name: "a".into(),
            ..Metadata::default()
        },
        data: data
            .map(|(key, value)| ((*key).into(), BASE64_STANDARD.encode(value)))
            .collect(),
        ..Object::default()
    };
    let own = User {
        token: Some("our own".into()),
        ..User::default()
    };
    argocd::member(&secret, search, &(Cluster::default(), own))
}

/// Why no connection can be made, if none can. Nothing is dialled.
fn refusal(found: Vec<(String, Member)>) -> String {
    let contexts = Kubeconfigs::default().with(Arc::new(DiscoveredClusters::new(found)));
    let connection = contexts.connect("prod", Duration::from_secs(1));
    connection
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default()
}

#[test]
fn a_null_in_argos_config_is_an_absent_field_and_a_wrong_type_is_named() {
    let refused = |config| refusal(vec![argo(&[], &config, &Search::default())]);
    let nulls = json!({"awsAuthConfig": {"clusterName": "a", "roleARN": null}, "disableCompression": null, "tlsClientConfig": {"insecure": true}});
    assert_eq!(refused(nulls), "");
    assert!(
        refused(json!({"tlsClientConfig": {"insecure": "s3cret"}}))
            .ends_with("at `tlsClientConfig.insecure`")
    );
}

#[test]
fn aws_comes_before_a_command_and_a_command_before_a_token() {
    let user = |config: &Value| argo(&[], config, &Search::default()).1.access.unwrap().1;
    let mut config = json!({"bearerToken": "t"});
    assert_eq!(user(&config).token.unwrap(), "t");
    config["execProviderConfig"] = json!({"command": "login", "env": {"A": "b"}});
    assert!(user(&config).token.is_none() && user(&config).exec.unwrap().env[0].value == "b");
    config["awsAuthConfig"] = json!({"clusterName": "eks-1", "roleARN": "arn"});
    let TokenRequest {
        cluster, principal, ..
    } = TokenRequest::of(&user(&config).exec.unwrap(), None).unwrap();
    assert_eq!(
        (&*cluster, principal.role.as_deref(), principal.profile),
        ("eks-1", Some("arn"), None)
    );
    assert_eq!(refusal(vec![argo(&[], &config, &Search::default())]), "");
}

#[test]
fn our_own_credential_goes_only_to_our_own_cluster() {
    let token = |server| {
        argo(&[("server", server)], &json!({}), &Search::default())
            .1
            .access
            .unwrap()
            .1
            .token
    };
    assert_eq!(token("https://kubernetes.default.svc/").unwrap(), "our own");
    assert_eq!(token("https://kubernetes.default.svc.example"), None);
}

#[test]
fn argos_keys_match_in_any_case_but_a_plugins_variables_do_not() {
    let exec = |config| {
        let access = argo(&[], &config, &Search::default()).1.access;
        access.map(|(_, user)| user.exec.unwrap())
    };
    let aws = exec(json!({"AWSAuthConfig": {"clustername": "a", "roleArn": "arn"}})).unwrap();
    assert_eq!(
        aws.args[..5],
        ["aws", "--cluster-name", "a", "--role-arn", "arn"]
    );
    let plugin = exec(json!({"execproviderconfig": {"Command": "x", "ENV": {"Password": "b"}}}));
    assert_eq!(plugin.unwrap().env[0].name, "Password");
    let twice = exec(json!({"awsAuthConfig": {"roleARN": "a", "roleArn": "b"}}));
    assert!(twice.err().unwrap().contains("`roleARN` in two ways"));
}

#[test]
fn a_token_for_argos_own_cluster_goes_to_the_management_clusters_address() {
    let server = [("server", "https://kubernetes.default.svc")];
    let (_, member) = argo(&server, &json!({"bearerToken": "t"}), &Search::default());
    let (cluster, user) = member.access.unwrap();
    assert!(cluster == Cluster::default());
    assert_eq!(user.token.unwrap(), "t");
}

#[test]
fn only_a_new_credential_for_the_same_server_keeps_a_connection() {
    let contexts = |server, token| {
        let config = json!({"bearerToken": token, "tlsClientConfig": {"insecure": true}});
        let found = argo(&[("server", server)], &config, &Search::default());
        Kubeconfigs::default().with(Arc::new(DiscoveredClusters::new(vec![found])))
    };
    let before = contexts("https://127.0.0.1:9", "old");
    let connection = before.connect("prod", Duration::ZERO).unwrap();
    for (server, token, is_kept) in [
        ("https://127.0.0.1:9", "new", true),
        ("https://127.0.0.1:9", "", false),
        ("https://127.0.0.1:10", "new", false),
    ] {
        assert_eq!(
            contexts(server, token).keeps(&connection, &before, "prod"),
            is_kept
        );
    }
}

#[test]
fn a_command_runs_only_if_the_operator_has_named_it() {
    let search = Search {
        allowed_commands: vec!["kubelogin".into()],
        ..Search::default()
    };
    let refusal = |exec| {
        refusal(vec![argo(
            &[],
            &json!({"execProviderConfig": exec}),
            &search,
        )])
    };
    assert_eq!(refusal(json!({"command": "kubelogin"})), "");
    for command in ["sh", "/tmp/kubelogin", "aws"] {
        assert!(refusal(json!({"command": command})).contains("--discover-allow-exec"));
    }
    assert!(
        refusal(json!({"command": "kubelogin", "env": {"LD_PRELOAD": "a"}}))
            .contains("never allowed")
    );
}

#[test]
fn a_file_is_read_only_if_the_operator_allows_it() {
    for (cluster, user) in [
        (json!({"certificate-authority": "a"}), json!({})),
        (json!({}), json!({"tokenFile": "a"})),
        (json!({}), json!({"client-certificate": "a"})),
        (json!({}), json!({"client-key": "a"})),
    ] {
        let kubeconfig = json!({
            "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        });
        let confined = |allows_files| {
            let search = Search {
                allows_files,
                ..Search::default()
            };
            search
                .confine(sole_access(&kubeconfig.to_string()).unwrap())
                .is_ok()
        };
        assert_eq!([false, true].map(confined), [false, true]);
    }
}

#[test]
fn a_faulty_secret_is_named_and_not_quoted() {
    let with = |data: &[(&str, &str)]| argo(data, &json!({}), &Search::default());
    for (found, words) in [
        (
            vec![with(&[("config", r#"{"tlsClientConfig": "s3cret"}"#)])],
            "not valid at `tlsClientConfig`",
        ),
        (vec![with(&[("server", "")])], "no `server`"),
        (
            vec![with(&[("server", "arn:aws:s3:::a")])],
            "not the ARN of an EKS cluster",
        ),
        (
            vec![with(&[("namespaces", "shop")])],
            "limited to some namespaces",
        ),
        (vec![with(&[]), with(&[])], "the same name"),
    ] {
        let refusal = refusal(found);
        assert!(
            refusal.contains("argocd/a") && refusal.contains(words) && !refusal.contains("s3cret"),
            "{refusal}"
        );
    }
}
