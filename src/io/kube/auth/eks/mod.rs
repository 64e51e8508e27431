//! EKS tokens: from `aws eks get-token` and its like, or signed in this process in the same way.

mod credentials;
mod describe;
mod profiles;
mod session;
mod token_request;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{SignatureLocation, SigningSettings};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;

use super::plugin::Plugin;
use super::source::bearer;
use super::{Credential, Issued, Renewal};
use crate::io::kube::collection::escape;
use crate::model::cluster::ClusterError;
pub use describe::ClusterArn;
use session::Session;
pub use token_request::TokenRequest;

/// EKS takes a token for this long, whatever its URL says.
const LIFE: Duration = Duration::from_mins(15);

/// Runs the program that an entry names, unless its answer is certain or it is not installed.
pub struct Issuer {
    token_request: TokenRequest,
    /// `None` if it may not be run.
    plugin: Option<Plugin>,
    signs_first: AtomicBool,
    timeout: Duration,
}

impl Issuer {
    pub(super) fn new(
        token_request: TokenRequest,
        plugin: Option<Plugin>,
        timeout: Duration,
    ) -> Self {
        let has_settings = || std::env::home_dir().is_none_or(|home| home.join(".aws").exists());
        Self {
            signs_first: AtomicBool::new(token_request.is_self_contained && !has_settings()),
            token_request,
            plugin,
            timeout,
        }
    }

    pub(super) fn prefer_plugin(&self) {
        self.signs_first.store(false, Ordering::Relaxed);
    }

    pub(super) async fn issue(&self) -> Result<Issued, ClusterError> {
        let Some(plugin) = &self.plugin else {
            return self.sign().await;
        };
        if self.signs_first.load(Ordering::Relaxed)
            && let Ok(issued) = self.sign().await
        {
            return Ok(issued);
        }
        match plugin.issue().await {
            Err(missing @ ClusterError::PluginMissing { .. }) => {
                self.sign().await.map_err(|ours| ours.and(&missing))
            }
            // Even its failure stands, since we might succeed as someone else.
            issued => issued,
        }
    }

    async fn sign(&self) -> Result<Issued, ClusterError> {
        let session = session::get(&self.token_request.principal, self.timeout).await;
        let session = session.map_err(ClusterError::Eks)?;
        let now = SystemTime::now();
        let token = token(&self.token_request.cluster, &session).and_then(|token| bearer(&token));
        let token =
            token.ok_or_else(|| ClusterError::Eks("the request cannot be signed".into()))?;
        let expiry = session.credentials.expiry().into_iter();
        let expiry = expiry.fold(now + LIFE, SystemTime::min);
        Ok(Issued {
            credential: Credential {
                authorization: Some(token),
                identity: None,
            },
            renewal: Timestamp::try_from(expiry).map_or(Renewal::OnRefusal, Renewal::Before),
        })
    }
}

/// A signed request to STS, which is never sent: the cluster sends it, to learn who we are.
fn token(cluster: &str, session: &Session) -> Option<String> {
    let mut url = format!(
        "{}/?Action=GetCallerIdentity&Version=2011-06-15",
        session.sts
    );
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_mins(1));
    let signature = session.sign("sts", &url, &[("x-k8s-aws-id", cluster)], settings)?;
    for (name, value) in signature.params() {
        url += &format!("&{name}={}", escape(value));
    }
    Some(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url)))
}
