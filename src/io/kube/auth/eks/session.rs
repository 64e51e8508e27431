//! What a principal signs with and for, looked up once however many clusters need it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aws_config::imds::region::ImdsRegionProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_sdk_sts::config::SharedHttpClient;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use aws_types::service_config::ServiceConfigKey;

use super::token_request::Principal;
use super::{credentials, profiles};
use crate::io::kube::auth::shared_run::{Runs, SharedRun};
use crate::io::outbound;

/// Credentials that do not expire are looked up again after this, since their file may change.
const MAX_USE: Duration = Duration::from_mins(10);
const MARGIN: Duration = Duration::from_mins(5);
const USUAL_REGION: &str = "us-east-1";

pub struct Session {
    pub credentials: Credentials,
    pub region: String,
    /// The URL that a token names, with no path.
    pub sts: String,
    pub config: SdkConfig,
}

impl Session {
    /// Signs a GET.
    pub fn sign(
        &self,
        service: &str,
        url: &str,
        headers: &[(&str, &str)],
        settings: SigningSettings,
    ) -> Option<SigningInstructions> {
        let identity = self.credentials.clone().into();
        let signer = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(service);
        let signer = signer
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .ok()?
            .into();
        let headers = headers.iter().copied();
        let request = SignableRequest::new("GET", url, headers, SignableBody::Bytes(&[])).ok()?;
        Some(sign(request, &signer).ok()?.into_parts().0)
    }
}

type Answer = Result<Arc<Session>, String>;

pub async fn get(principal: &Principal, timeout: Duration) -> Answer {
    static RUNS: Runs<Principal, Answer> = Mutex::new(BTreeMap::new());
    let run = async {
        let answer = tokio::time::timeout(timeout, Box::pin(look_up(principal))).await;
        answer.map_err(|_| format!("no AWS credentials came in {}s", timeout.as_secs_f32()))?
    };
    let good_until = |answer: &Answer| {
        let expiry = answer.as_ref().ok()?.credentials.expiry();
        let until = expiry.map_or(SystemTime::now() + MAX_USE, |it| it - MARGIN);
        until.try_into().ok()
    };
    let shared = SharedRun::of(&RUNS, principal.clone());
    shared.reuse_or(run, good_until).await
}

async fn look_up(principal: &Principal) -> Answer {
    let profiles = profiles::load(principal.selected_profile()).await?;
    let is_on = |variable, key| {
        let value = principal.variable(variable).or(profiles.get(key));
        value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    };
    let fips = is_on("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint");
    let dual_stack = is_on("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint");
    let client = http_client();
    let settings = ProviderConfig::without_region()
        .with_http_client(client.clone())
        .with_use_fips(Some(fips))
        .with_use_dual_stack(Some(dual_stack));
    let region = principal.region.as_deref().or(profiles.get("region"));
    let region = match region.or(principal.server_region.as_deref()) {
        // Not a region: STS's global endpoint, which is in this one.
        Some("aws-global") => Region::new(USUAL_REGION),
        Some(region) => Region::new(region.to_owned()),
        None => {
            let instance = ImdsRegionProvider::builder().configure(&settings).build();
            instance.region().await.unwrap_or(Region::new(USUAL_REGION))
        }
    };
    let regional = sts_url(region.as_ref(), fips, dual_stack).await?;
    let settings = settings.with_region(Some(region.clone()));
    let config = aws_config::defaults(BehaviorVersion::latest())
        .http_client(client)
        .region(region.clone())
        .profile_name(profiles.selected_profile())
        .use_fips(fips)
        .use_dual_stack(dual_stack)
        .credentials_provider(credentials::provider(principal, &profiles, &settings)?)
        .load()
        .await;
    // A cluster refuses a token that names any other host, such as a VPC endpoint's.
    let sts = configured_url(&config, "STS")?.filter(|url| url.starts_with("https://sts"));
    Ok(Arc::new(Session {
        credentials: credentials::get(principal, &config).await?,
        region: region.to_string(),
        sts: sts.unwrap_or(regional),
        config,
    }))
}

/// From the SDK's table of partitions.
pub async fn sts_url(region: &str, fips: bool, dual_stack: bool) -> Result<String, String> {
    let params = Params::builder()
        .region(region)
        .use_fips(fips)
        .use_dual_stack(dual_stack);
    let unknown = || format!("STS has no endpoint for the region {region:?}");
    let params = params.build().map_err(|_| unknown())?;
    let resolver = DefaultResolver::new();
    let endpoint = resolver.resolve_endpoint(&params).await;
    Ok(endpoint.map_err(|_| unknown())?.url().into())
}

/// The URL that `AWS_ENDPOINT_URL`, its form for this service, or the profile gives.
pub fn configured_url(config: &SdkConfig, service: &str) -> Result<Option<String>, String> {
    let key = ServiceConfigKey::builder()
        .service_id(service)
        .env("AWS_ENDPOINT_URL");
    let key = key.profile("endpoint_url").build().ok();
    let url = key.and_then(|key| config.service_config()?.load_config(key));
    let Some(url) = url.or_else(|| config.endpoint_url().map(Into::into)) else {
        return Ok(None);
    };
    let unusable = |why: &dyn Display| format!("cannot use the endpoint URL for {service}: {why}");
    let parsed = outbound::parse_url(&url).map_err(|why| unusable(&why))?;
    outbound::require_tls(&parsed).map_err(|why| unusable(&why))?;
    Ok(Some(url.trim_end_matches('/').into()))
}

/// The SDK's own client would bring a second cryptography library.
fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|it| it.sleep_impl()));
        connector
            .tls_provider(Provider::Rustls(CryptoMode::Ring))
            .build()
    })
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn each_partition_has_its_own_sts_host() {
        for (region, fips, host) in [
            ("eu-west-1", false, "sts.eu-west-1.amazonaws.com"),
            ("us-east-1", true, "sts-fips.us-east-1.amazonaws.com"),
            ("us-gov-west-1", true, "sts.us-gov-west-1.amazonaws.com"),
            ("cn-north-1", false, "sts.cn-north-1.amazonaws.com.cn"),
            ("eusc-de-east-1", false, "sts.eusc-de-east-1.amazonaws.eu"),
            ("us-iso-east-1", false, "sts.us-iso-east-1.c2s.ic.gov"),
            ("us-isob-east-1", false, "sts.us-isob-east-1.sc2s.sgov.gov"),
            ("eu-isoe-west-1", false, "sts.eu-isoe-west-1.cloud.adc-e.uk"),
            (
                "us-isof-south-1",
                false,
                "sts.us-isof-south-1.csp.hci.ic.gov",
            ),
        ] {
            let url = super::sts_url(region, fips, false).await;
            assert_eq!(url, Ok(format!("https://{host}")));
        }
    }
}
