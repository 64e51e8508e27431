//! Makes EKS tokens in this process, in place of `aws eks get-token` and its like.

mod credentials;
mod wish;

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;

use super::source::bearer;
use super::{Credential, Issued, Renewal};
use crate::cluster::ClusterError;
use crate::cluster::collection::escape;
pub use wish::Wish;

/// EKS takes a token for this long, whatever its URL says.
const LIFE: Duration = Duration::from_mins(15);

pub(super) async fn issue(wish: &Wish, timeout: Duration) -> Result<Issued, ClusterError> {
    let (credentials, region) = credentials::get(&wish.principal, timeout)
        .await
        .map_err(ClusterError::Eks)?;
    let now = SystemTime::now();
    let token = token(&wish.cluster, &region, &credentials, now).and_then(|token| bearer(&token));
    let token = token.ok_or_else(|| ClusterError::Eks("the request cannot be signed".into()))?;
    let expiry = credentials
        .expiry()
        .into_iter()
        .fold(now + LIFE, SystemTime::min);
    Ok(Issued {
        credential: Credential {
            authorization: Some(token),
            identity: None,
        },
        renewal: Timestamp::try_from(expiry).map_or(Renewal::OnRefusal, Renewal::Before),
    })
}

/// A signed request to STS, which is never sent: the cluster sends it, to learn who we are.
fn token(
    cluster: &str,
    region: &str,
    credentials: &Credentials,
    now: SystemTime,
) -> Option<String> {
    let domain = if region.starts_with("cn-") {
        "amazonaws.com.cn"
    } else {
        "amazonaws.com"
    };
    let mut url =
        format!("https://sts.{region}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15");
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_mins(1));
    let identity = credentials.clone().into();
    let signer = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("sts");
    let signer = signer.time(now).settings(settings).build().ok()?.into();
    let headers = [("x-k8s-aws-id", cluster)].into_iter();
    let request =
        SignableRequest::new("GET", url.clone(), headers, SignableBody::Bytes(&[])).ok()?;
    for (name, value) in sign(request, &signer).ok()?.output().params() {
        url += &format!("&{name}={}", escape(value));
    }
    Some(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url)))
}
