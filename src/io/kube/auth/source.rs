//! Where a user's credential comes from.

use std::sync::Mutex;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::BoxFuture;
use http::HeaderValue;

use super::plugin::Plugin;
use super::{Credential, Issued, Renewal, eks};
use crate::io::kube::access::{AuthProvider, Cluster, User, data_or_file, read_setting};
use crate::io::kube::lock;
use crate::io::kube::transport::Identity;
use crate::model::cluster::ClusterError;

/// The kubelet and cert-manager replace credential files in place.
const REREAD_FILES: Duration = Duration::from_secs(60);
const NOT_ALLOWED: &str =
    "comes from a discovered Secret, and is not run without --discover-allow-exec";

/// Reads a discovered user from its Secret again. Gives `None` if that fails.
pub type Reread = Box<dyn Fn() -> BoxFuture<'static, Option<User>> + Send + Sync>;

pub enum Source {
    /// Written in the user's entry, or in files that it names.
    Written(Box<Mutex<User>>, Option<Reread>),
    Plugin(Box<Plugin>),
    Eks(Box<eks::Issuer>),
}

impl Source {
    pub fn new(
        cluster: &Cluster,
        user: User,
        reread: Option<Reread>,
        timeout: Duration,
    ) -> Result<Self, ClusterError> {
        // As in kubectl, a written credential wins over a plugin.
        let has_none = written(&user)? == Credential::default();
        Ok(match user.exec {
            Some(exec) if has_none => {
                let token_request = eks::TokenRequest::of(&exec, cluster.server.as_deref());
                let may_run = !exec.is_forbidden;
                let plugin = Plugin::new(*exec, cluster, timeout)?;
                match token_request {
                    Some(token_request) => Self::Eks(
                        eks::Issuer::new(token_request, may_run.then_some(plugin), timeout).into(),
                    ),
                    None if may_run => Self::Plugin(plugin.into()),
                    None => return Err(plugin.error(NOT_ALLOWED.into())),
                }
            }
            _ => Self::Written(Mutex::new(user).into(), reread),
        })
    }

    pub(super) async fn issue(&self) -> Result<Issued, ClusterError> {
        match self {
            Self::Written(user, _) => Ok(Issued {
                credential: written(&lock(user))?,
                renewal: Renewal::Every(REREAD_FILES),
            }),
            Self::Plugin(plugin) => plugin.issue().await,
            Self::Eks(issuer) => issuer.issue().await,
        }
    }

    /// Prepares to issue something else than what the server has just refused.
    pub async fn on_refusal(&self) {
        match self {
            Self::Written(_, Some(reread)) => {
                if let Some(user) = reread().await {
                    self.rotate(user);
                }
            }
            Self::Eks(issuer) => issuer.prefer_plugin(),
            Self::Written(_, None) | Self::Plugin(_) => {}
        }
    }

    /// Without a `Reread`, the user is not discovered, or is to send no credential.
    pub fn rotate(&self, new: User) {
        if let Self::Written(user, Some(_)) = self {
            *lock(user) = new;
        }
    }
}

fn written(user: &User) -> Result<Credential, ClusterError> {
    Ok(Credential {
        authorization: authorization(user)?,
        identity: identity(user)?,
    })
}

fn authorization(user: &User) -> Result<Option<HeaderValue>, ClusterError> {
    let header = if let Some(path) = &user.token_file {
        bearer(&String::from_utf8_lossy(&read_setting("tokenFile", path)?))
    } else if let Some(token) = &user.token {
        bearer(token)
    } else if let Some(name) = &user.username {
        let password = user.password.as_deref().unwrap_or_default();
        secret_header(
            "Basic",
            &BASE64_STANDARD.encode(format!("{name}:{password}")),
        )
    } else if let Some(provider) = &user.auth_provider {
        bearer(id_token(provider)?)
    } else {
        return Ok(None);
    };
    let unusable = || ClusterError::Configuration("the token is empty or not one line".into());
    header.map(Some).ok_or_else(unusable)
}

fn id_token(provider: &AuthProvider) -> Result<&str, ClusterError> {
    let token = provider.config.get("id-token").and_then(Option::as_deref);
    let problem = match (provider.name.as_str(), token) {
        ("oidc", Some(token)) => return Ok(token),
        ("oidc", None) => "the auth-provider \"oidc\" has no id-token: log in with kubectl".into(),
        (name, _) => format!("the auth-provider \"{name}\" is not supported: use an exec plugin"),
    };
    Err(ClusterError::Configuration(problem))
}

fn identity(user: &User) -> Result<Option<Identity>, ClusterError> {
    let (data, file) = (&user.client_certificate_data, &user.client_certificate);
    let Some(chain) = data_or_file("client-certificate", data.as_deref(), file.as_deref())? else {
        return Ok(None);
    };
    let (data, file) = (&user.client_key_data, &user.client_key);
    let key = data_or_file("client-key", data.as_deref(), file.as_deref())?;
    Identity::from_pem(&chain, &key.unwrap_or_default())
        .map(Some)
        .map_err(|problem| ClusterError::Configuration(problem.to_owned()))
}

/// `None` for a token that no header can carry.
pub fn bearer(token: &str) -> Option<HeaderValue> {
    let token = Some(token.trim()).filter(|token| !token.is_empty())?;
    secret_header("Bearer", token)
}

fn secret_header(scheme: &str, secret: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("{scheme} {secret}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}
