//! Argo CD's cluster Secrets.

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::argocd_config::{Aws, Config, Provider};
use super::{Access, CONCURRENCY, Member, Namespaces, Object, Reader, Registry, Search};
use crate::io::kube::IN_CLUSTER;
use crate::io::kube::access::{Cluster, Exec, Extension, User, Variable};
use crate::io::kube::auth::eks::{ClusterArn, TokenRequest};
use crate::model::cluster::Knowledge;

pub const NAMESPACE: &str = "argocd";
pub const SELECTOR: &str = "argocd.argoproj.io/secret-type=cluster";
const TYPE: &str = "argocd.argoproj.io/secret-type";
const OWN_CLUSTER: &str = "https://kubernetes.default.svc";

pub(super) async fn list(reader: &Reader) -> Knowledge<Vec<(String, Member)>> {
    let Reader { search, own, .. } = reader;
    let labels = Vec::from_iter([SELECTOR].into_iter().chain(search.selector.as_deref()));
    let secrets = reader.list("/api/v1", "secrets", &labels).await?;
    let mut found = Vec::from_iter(secrets.iter().map(|secret| member(secret, search, own)));
    let deadline = Instant::now() + reader.timeout;
    let lookups = found.iter_mut().map(|(_, it)| locate(it, reader, deadline));
    let lookups = stream::iter(Vec::from_iter(lookups)).buffer_unordered(CONCURRENCY);
    lookups.collect::<()>().await;
    Ok(found)
}

/// EKS's managed Argo CD gives a cluster's ARN in place of its address.
async fn locate(member: &mut Member, reader: &Reader, deadline: Instant) {
    let Ok((cluster, user)) = &mut member.access else {
        return;
    };
    let server = cluster.server.as_deref().unwrap_or_default();
    let arn = ClusterArn::parse(server);
    let Some((arn, token_request)) =
        arn.and_then(|arn| Some((arn, TokenRequest::of(user.exec.as_ref()?, None)?)))
    else {
        return;
    };
    let located = timeout_at(deadline, arn.locate(&token_request, reader.timeout)).await;
    match located.unwrap_or_else(|_| Err("no answer in time".into())) {
        Ok(located) => {
            *cluster = Cluster {
                proxy_url: cluster.proxy_url.take(),
                ..located
            }
        }
        Err(cause) => member.access = Err(format!("cannot look up {server}: {cause}")),
    }
}

/// What Argo CD has, or may have, that was not found. `context` is the management cluster's.
pub(super) fn omission(
    found: &[(String, Member)],
    reader: &Reader,
    context: &str,
) -> Option<String> {
    let is_own = |(name, member): &(String, Member)| {
        let access = member.access.as_ref();
        name == IN_CLUSTER || access.is_ok_and(|(cluster, _)| cluster.server == reader.own.0.server)
    };
    if reader.search.selector.is_some() || found.iter().any(is_own) {
        return None;
    }
    Some(match reader.search.namespaces {
        Namespaces::Default if found.is_empty() => format!(
            "the namespace `{NAMESPACE}` has no cluster Secret; if Argo CD is in another, give --discover-namespace"
        ),
        _ => format!(
            "Argo CD's own cluster has no Secret, so it is in the fleet only if fleet.yaml lists the context `{context}`"
        ),
    })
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
        qualified_name: None,
        ambiguous_name: None,
        access: access(secret, search, own),
        registry: Registry::ArgoCd,
        secret: secret.secret_name(""),
    };
    (name.unwrap_or_else(|| metadata.name.clone()), member)
}

/// `own` is how we reach the management cluster.
pub(super) fn access(secret: &Object, search: &Search, own: &Access) -> Result<Access, String> {
    let server = secret.text("server").ok_or("it has no `server`")?;
    let server = server.trim().trim_end_matches('/');
    if secret.text("namespaces").is_some()
        && secret
            .text("clusterResources")
            .is_none_or(|it| it.trim() != "true")
    {
        return Err("it is limited to some namespaces, and pools are in none".into());
    }
    let config = Config::parse(&secret.text("config").unwrap_or("{}".into()))?;
    let mut user = User {
        token: config.bearer_token,
        username: config.username,
        password: config.password,
        ..User::default()
    };
    // That address leads to the management cluster only from inside it.
    if server == OWN_CLUSTER {
        let has_credential = user.token.is_some() || user.username.is_some();
        return Ok((
            own.0.clone(),
            if has_credential { user } else { own.1.clone() },
        ));
    }
    let tls = config.tls_client_config;
    let mut cluster = Cluster {
        server: Some(server.into()),
        certificate_authority_data: tls.ca_data.filter(|_| !tls.insecure).map(Into::into),
        insecure_skip_tls_verify: tls.insecure,
        tls_server_name: tls.server_name,
        proxy_url: config.proxy_url,
        disable_compression: config.disable_compression,
        ..Cluster::default()
    };
    let mut exec = None;
    if server.starts_with("arn:") {
        let arn =
            ClusterArn::parse(server).ok_or("its `server` is not the ARN of an EKS cluster")?;
        let aws = Aws {
            cluster_name: arn.name.into(),
            ..config.aws_auth_config.unwrap_or_default()
        };
        exec = Some(aws_command(&aws, Some(arn.region)));
    } else if let Some(aws) = config.aws_auth_config {
        exec = Some(aws_command(&aws, None));
    } else if let Some(Provider {
        env,
        config,
        exec: command,
    }) = config.exec_provider_config
    {
        let name = "client.authentication.k8s.io/exec".into();
        cluster
            .extensions
            .extend(config.map(|extension| Extension { name, extension }));
        let env = env
            .into_iter()
            .map(|(name, value)| Variable { name, value });
        exec = Some(Exec {
            env: env.collect(),
            ..command
        });
    }
    (user.client_certificate_data, user.client_key_data) = (tls.cert_data, tls.key_data);
    if exec.is_some() {
        user = User {
            exec: exec.map(Box::new),
            ..User::default()
        };
    }
    search.confine((cluster, user))
}

/// What Argo CD runs for an `awsAuthConfig`.
fn aws_command(aws: &Aws, region: Option<&str>) -> Exec {
    let args = [
        "aws",
        "--cluster-name",
        &aws.cluster_name,
        "--role-arn",
        &aws.role,
        "--profile",
        &aws.profile,
    ];
    let region = region.map(|region| Variable {
        name: "AWS_REGION".into(),
        value: region.into(),
    });
    Exec {
        command: "argocd-k8s-auth".into(),
        args: args.map(Into::into).into(),
        env: Vec::from_iter(region),
        ..Exec::default()
    }
}
