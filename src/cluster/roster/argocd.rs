//! Argo CD's cluster Secrets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Access, Member, Object, Search};
use crate::cluster::access::{Cluster, Exec, Extension, User, Variable, or_default, unless_empty};
use crate::cluster::{Connection, Knowledge};

const TYPE: &str = "argocd.argoproj.io/secret-type";
const OWN_CLUSTER: &str = "https://kubernetes.default.svc";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    #[serde(deserialize_with = "unless_empty")]
    bearer_token: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    username: Option<String>,
    password: Option<String>,
    #[serde(deserialize_with = "or_default")]
    tls_client_config: Tls,
    aws_auth_config: Option<Aws>,
    exec_provider_config: Option<Provider>,
    #[serde(deserialize_with = "unless_empty")]
    proxy_url: Option<String>,
    disable_compression: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tls {
    insecure: bool,
    #[serde(deserialize_with = "unless_empty")]
    server_name: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    ca_data: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    cert_data: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    key_data: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Aws {
    cluster_name: String,
    #[serde(rename = "roleARN")]
    role: String,
    profile: String,
}

#[derive(Deserialize)]
struct Provider {
    /// A map here, and a list in a kubeconfig.
    #[serde(default, deserialize_with = "or_default")]
    env: BTreeMap<String, String>,
    config: Option<Value>,
    #[serde(flatten)]
    exec: Exec,
}

/// `own` is how we reach the management cluster.
pub(super) async fn list(
    management: &Connection,
    search: &Search,
    own: &Access,
) -> Knowledge<Vec<(String, Member)>> {
    let kind = format!("{TYPE}=cluster");
    let labels = Vec::from_iter(
        [kind.as_str()]
            .into_iter()
            .chain(search.selector.as_deref()),
    );
    let secrets = search
        .read(management, "/api/v1", "secrets", &labels)
        .await?;
    Ok(secrets
        .iter()
        .map(|secret| member(secret, search, own))
        .collect())
}

pub(super) fn member(secret: &Object, search: &Search, own: &Access) -> (String, Member) {
    let metadata = &secret.metadata;
    let name = secret
        .text("name")
        .map(|name| name.trim().replace(char::is_control, " "));
    let mut labels = metadata.labels.clone();
    labels.remove(TYPE);
    let paused = metadata
        .annotations
        .get("argocd.argoproj.io/skip-reconcile");
    let member = Member {
        labels,
        is_paused: paused.is_some_and(|value| value == "true"),
        access: access(secret, search, own),
        secret: secret.id(),
    };
    (name.unwrap_or_else(|| metadata.name.clone()), member)
}

fn access(secret: &Object, search: &Search, own: &Access) -> Result<Access, String> {
    let server = secret.text("server").ok_or("it has no `server`")?;
    let server = server.trim().trim_end_matches('/');
    if secret.text("namespaces").is_some()
        && secret
            .text("clusterResources")
            .is_none_or(|it| it.trim() != "true")
    {
        return Err("it is limited to some namespaces, and pools are in none".into());
    }
    let config = config(&secret.text("config").unwrap_or("{}".into()))?;
    let tls = config.tls_client_config;
    let mut cluster = Cluster {
        server: Some(server.into()),
        certificate_authority_data: tls.ca_data.filter(|_| !tls.insecure),
        insecure_skip_tls_verify: tls.insecure,
        tls_server_name: tls.server_name,
        proxy_url: config.proxy_url,
        disable_compression: config.disable_compression,
        ..Cluster::default()
    };
    let mut user = User::default();
    if let Some(aws) = config.aws_auth_config {
        let args = [
            "aws",
            "--cluster-name",
            &aws.cluster_name,
            "--role-arn",
            &aws.role,
            "--profile",
            &aws.profile,
        ];
        user.exec = Some(Exec {
            command: "argocd-k8s-auth".into(),
            args: args.map(Into::into).into(),
            ..Exec::default()
        });
    } else if let Some(Provider { env, config, exec }) = config.exec_provider_config {
        let name = "client.authentication.k8s.io/exec".into();
        cluster
            .extensions
            .extend(config.map(|extension| Extension { name, extension }));
        let env = env
            .into_iter()
            .map(|(name, value)| Variable { name, value });
        user.exec = Some(Exec {
            env: env.collect(),
            ..exec
        });
    } else {
        (user.token, user.username, user.password) =
            (config.bearer_token, config.username, config.password);
        (user.client_certificate_data, user.client_key_data) = (tls.cert_data, tls.key_data);
    }
    let has_credential = user.exec.is_some()
        || (user
            .token
            .as_ref()
            .or(user.username.as_ref())
            .or(user.client_certificate_data.as_ref()))
        .is_some();
    match server == OWN_CLUSTER && !has_credential {
        true => Ok(own.clone()),
        false => search.confine((cluster, user)),
    }
}

/// The parser's messages quote the text, which may be a credential. So only the place is told.
fn config(text: &str) -> Result<Config, String> {
    let parsed = serde_json::from_str(text);
    let parsed: Value = parsed
        .map_err(|it| format!("its `config` is not JSON at {}:{}", it.line(), it.column()))?;
    // To Go, a null is an absent field. A merge patch leaves those out.
    let mut config = Value::Null;
    json_patch::merge(&mut config, &parsed);
    serde_path_to_error::deserialize(config)
        .map_err(|it| format!("its `config` is not valid at `{}`", it.path()))
}
