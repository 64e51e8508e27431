//! AWS credentials from the SDK's usual chain, asked for once however many clusters need them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};

use super::wish::Principal;
use crate::cluster::{lock, one_line};

/// Credentials that do not expire are looked up again after this, since their file may change.
const LONGEST_USE: Duration = Duration::from_mins(10);
const MARGIN: Duration = Duration::from_mins(5);
/// Even of a failure, so that the clusters that waited for it do not each try in turn.
const SHORTEST_USE: Duration = Duration::from_secs(2);
const USUAL_REGION: &str = "us-east-1";

/// With the region to sign for.
type Answer = Result<(Credentials, String), String>;
type Slot = Arc<tokio::sync::Mutex<Option<(SystemTime, Answer)>>>;

pub async fn get(principal: &Principal, timeout: Duration) -> Answer {
    static SLOTS: Mutex<BTreeMap<Principal, Slot>> = Mutex::new(BTreeMap::new());
    let slot = Arc::clone(lock(&SLOTS).entry(principal.clone()).or_default());
    let mut slot = slot.lock().await;
    if let Some((_, answer)) = slot
        .as_ref()
        .filter(|(until, _)| SystemTime::now() < *until)
    {
        return answer.clone();
    }
    let answer = tokio::time::timeout(timeout, Box::pin(look_up(principal))).await;
    let answer = answer.unwrap_or_else(|_| {
        Err(format!(
            "no AWS credentials came in {}s",
            timeout.as_secs_f32()
        ))
    });
    let now = SystemTime::now();
    let until = match &answer {
        Ok((credentials, _)) => credentials
            .expiry()
            .map_or(now + LONGEST_USE, |it| it - MARGIN),
        Err(_) => now,
    };
    slot.insert((until.max(now + SHORTEST_USE), answer))
        .1
        .clone()
}

async fn look_up(principal: &Principal) -> Answer {
    let config = config(principal).await;
    let region = config
        .region()
        .map_or(USUAL_REGION, Region::as_ref)
        .to_owned();
    let credentials = match (&principal.role, config.credentials_provider()) {
        (Some(role), _) => {
            let role = AssumeRoleProvider::builder(role)
                .session_name("fleetwright")
                .configure(&config);
            role.region(Region::new(region.clone()))
                .build()
                .await
                .provide_credentials()
                .await
        }
        (None, Some(chain)) => chain.provide_credentials().await,
        (None, None) => return Err("there are no AWS credentials".into()),
    };
    let describe = |error: &CredentialsError| {
        // Its causes list every place that the SDK has looked in.
        if matches!(error, CredentialsError::CredentialsNotLoaded(_)) && principal.profile.is_none()
        {
            return "the AWS SDK finds no credentials".into();
        }
        let error: &dyn std::error::Error = error;
        let causes = std::iter::successors(Some(error), |error| error.source());
        one_line(&Vec::from_iter(causes.map(ToString::to_string)).join(": "))
    };
    Ok((credentials.map_err(|error| describe(&error))?, region))
}

async fn config(principal: &Principal) -> SdkConfig {
    // The SDK's own client would bring a second cryptography library.
    let client = Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|it| it.sleep_impl()));
        connector
            .tls_provider(Provider::Rustls(CryptoMode::Ring))
            .build()
    });
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(client.clone());
    if let Some(region) = &principal.region {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(profile) = &principal.profile {
        // The usual chain would put keys in our environment before a profile that was asked for by name.
        let region = Region::new(principal.region.clone().unwrap_or(USUAL_REGION.into()));
        let settings = ProviderConfig::without_region()
            .with_http_client(client)
            .with_region(Some(region));
        let named = ProfileFileCredentialsProvider::builder()
            .configure(&settings)
            .profile_name(profile);
        loader = loader
            .profile_name(profile)
            .credentials_provider(named.build());
    }
    loader.load().await
}
