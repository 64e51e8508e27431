//! Sign-in through an OpenID Connect provider: the code flow, with PKCE.

use std::error::Error;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::BoxFuture;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::{Fingerprint, Role, User};
use crate::config::OidcSettings;
use crate::outbound;
use crate::words::shorten;

const DEADLINE: Duration = Duration::from_secs(10);
/// Anyone can begin a sign-in, and that must not flood the provider. Its keys change too.
const DISCOVERY_LASTS: Duration = Duration::from_secs(10);
const LONGEST_NAME: usize = 100;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum OidcError {
    #[error("the sign-in provider cannot be used: {0}")]
    Provider(String),
    #[error("this sign-in did not begin in this browser, or took too long")]
    Unasked,
    #[error("the sign-in provider's answer cannot be trusted: {0}")]
    Untrusted(String),
    #[error("{name} is in no group that may use this hub, by the claim `{claim}`")]
    NoRole { name: String, claim: String },
}

/// What a browser keeps, in a cookie, while it is at the provider. So strangers cost no memory.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    /// The page that was asked for.
    pub next: String,
}

pub struct Oidc {
    settings: OidcSettings,
    http: Http,
    discovered: Mutex<Option<(Instant, Result<Client, OidcError>)>>,
}

impl Oidc {
    pub const CALLBACK: &str = "/sign-in/callback";

    pub fn new(settings: OidcSettings) -> Result<Self, String> {
        let issuer = outbound::parse_url(&settings.issuer)?;
        Ok(Self {
            http: Http(outbound::client(&issuer, DEADLINE)?),
            settings,
            discovered: Mutex::default(),
        })
    }

    pub fn hub_url(&self) -> &Url {
        &self.settings.hub_url
    }

    /// Where to send the browser.
    pub async fn begin(&self, next: String) -> Result<(Url, Attempt), OidcError> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let (url, state, nonce) = (self.client().await?)
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(self.settings.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let attempt = Attempt {
            state: state.into_secret(),
            nonce: nonce.secret().clone(),
            verifier: verifier.into_secret(),
            next,
        };
        Ok((url, attempt))
    }

    pub async fn finish(
        &self,
        attempt: &Attempt,
        state: &str,
        code: &str,
    ) -> Result<User, OidcError> {
        if Fingerprint::of(state) != Fingerprint::of(&attempt.state) {
            return Err(OidcError::Unasked);
        }
        let client = self.client().await?;
        let tokens = (client.exchange_code(AuthorizationCode::new(code.into())))
            .map_err(provider_fault)?
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier.clone()))
            .request_async(&self.http)
            .await
            .map_err(provider_fault)?;
        let untrusted = |why: &str| OidcError::Untrusted(why.into());
        let token = tokens
            .id_token()
            .ok_or_else(|| untrusted("it has no ID token"))?;
        let nonce = Nonce::new(attempt.nonce.clone());
        (token.claims(&client.id_token_verifier(), &nonce))
            .map_err(|error| untrusted(&describe(&error)))?;
        // The library's types have only the standard claims, and the operator names the groups'.
        let claims = payload(&token.to_string()).ok_or_else(|| untrusted("it is malformed"))?;
        user_of(&claims, &self.settings)
    }

    async fn client(&self) -> Result<Client, OidcError> {
        let mut discovered = self.discovered.lock().await;
        if let Some((at, client)) = &*discovered
            && at.elapsed() < DISCOVERY_LASTS
        {
            return client.clone();
        }
        let client = self.discover().await;
        *discovered = Some((Instant::now(), client.clone()));
        client
    }

    async fn discover(&self) -> Result<Client, OidcError> {
        let settings = &self.settings;
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(provider_fault)?;
        let callback = settings
            .hub_url
            .join(Self::CALLBACK)
            .map_err(provider_fault)?;
        let provider = CoreProviderMetadata::discover_async(issuer, &self.http).await;
        let secret = settings.client_secret.as_ref();
        let client = CoreClient::from_provider_metadata(
            provider.map_err(provider_fault)?,
            ClientId::new(settings.client_id.clone()),
            secret.map(|secret| ClientSecret::new(secret.expose_secret().into())),
        );
        Ok(client.set_redirect_uri(RedirectUrl::from_url(callback)))
    }
}

fn payload(token: &str) -> Option<Value> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?);
    serde_json::from_slice(&json.ok()?).ok()
}

fn user_of(claims: &Value, settings: &OidcSettings) -> Result<User, OidcError> {
    // An address that the provider has not verified could be anyone's.
    let email = claims["email"]
        .as_str()
        .filter(|_| claims["email_verified"] != false);
    let name = email
        .or(claims["preferred_username"].as_str())
        .or(claims["sub"].as_str());
    let name = shorten(name.unwrap_or_default(), LONGEST_NAME).replace(char::is_control, " ");
    let groups = &claims[&settings.groups_claim];
    let groups = groups
        .as_array()
        .map_or(std::slice::from_ref(groups), Vec::as_slice);
    let is_in = |listed: &[String]| listed.iter().any(|it| groups.iter().any(|own| own == it));
    let role = match (is_in(&settings.operators), is_in(&settings.viewers)) {
        (true, _) => Role::Operator,
        (false, true) => Role::Viewer,
        (false, false) => {
            let claim = settings.groups_claim.clone();
            return Err(OidcError::NoRole { name, claim });
        }
    };
    Ok(User { name, role })
}

fn provider_fault(error: impl Error) -> OidcError {
    OidcError::Provider(describe(&error))
}

/// The library's own words are vague, and its causes say more.
fn describe(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let words = causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ");
    shorten(&words, 300).replace(char::is_control, " ")
}

/// Our client, which follows no redirect, as the library wants one.
struct Http(reqwest::Client);

impl<'a> AsyncHttpClient<'a> for Http {
    type Error = std::io::Error;
    type Future = BoxFuture<'a, Result<HttpResponse, Self::Error>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        let call = async {
            let answer = self.0.execute(request.try_into()?).await?;
            let (status, headers) = (answer.status(), answer.headers().clone());
            let mut response = HttpResponse::new(answer.bytes().await?.into());
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        };
        Box::pin(async {
            call.await
                .map_err(|error| std::io::Error::other(outbound::describe(error)))
        })
    }
}
