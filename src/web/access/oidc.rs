//! Sign-in through an OpenID Connect provider: the code flow, with PKCE.

use std::error::Error;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::BoxFuture;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata, CoreTokenResponse,
};
use openidconnect::{
    AccessToken, AdditionalClaims, AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret,
    CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl,
    Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    SubjectIdentifier, TokenResponse, UserInfoClaims,
};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use url::Url;

use super::claims::{self, GroupSource};
use super::{Fingerprint, User};
use crate::io::config::OidcSettings;
use crate::io::outbound;
use crate::model::humanize::{digest, shorten};

const DEADLINE: Duration = Duration::from_secs(10);
/// Anyone can begin a sign-in, and that must not flood the provider. Its keys change too.
const DISCOVERY_LASTS: Duration = Duration::from_secs(10);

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
    #[error(
        "the ID token leaves out your groups, and Microsoft Graph did not list them: {0}. Grant the \
         application the User.Read permission, or limit its groups claim to the groups assigned to it"
    )]
    GroupOverage(String),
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
        // A remote issuer's client obeys HTTP_PROXY, so even its calls to loopback could leave this machine.
        let http = outbound::builder(&issuer, DEADLINE).https_only(!outbound::is_loopback(&issuer));
        Ok(Self {
            http: Http(http.build().map_err(outbound::describe)?),
            settings,
            discovered: Mutex::default(),
        })
    }

    /// Of all that decides who gets which role.
    pub fn digest(&self) -> String {
        let it = &self.settings;
        digest(&(
            &it.issuer,
            &it.client_id,
            &it.groups_claim,
            &it.operators,
            &it.viewers,
        ))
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
        let (subject, mut claims) = self.verify(&client, &tokens, attempt)?;
        let (claim, access) = (&self.settings.groups_claim, tokens.access_token());
        let more = match claims::group_source(&claims, claim) {
            GroupSource::IdToken => json!({}),
            GroupSource::UserInfo => self.user_info(&client, access, subject).await?,
            GroupSource::MicrosoftGraph => {
                let groups = self.graph_groups(&client, access).await;
                json!({claim: groups.map_err(OidcError::GroupOverage)?})
            }
        };
        json_patch::merge(&mut claims, &more);
        claims::user(&claims, &self.settings).ok_or_else(|| OidcError::NoRole {
            name: claims::name(&claims),
            claim: claim.clone(),
        })
    }

    /// Gives the ID token's subject, and all its claims.
    fn verify(
        &self,
        client: &Client,
        tokens: &CoreTokenResponse,
        attempt: &Attempt,
    ) -> Result<(SubjectIdentifier, Value), OidcError> {
        let untrusted = |why: &str| OidcError::Untrusted(why.into());
        let token = tokens
            .id_token()
            .ok_or_else(|| untrusted("it has no ID token"))?;
        // We must be an audience, but others may be too, as with Zitadel. They cannot sign in with
        // the token: we take it only from the provider, for our own code and nonce.
        let verifier = (client.id_token_verifier()).set_other_audience_verifier_fn(|_| true);
        let verified = (token.claims(&verifier, &Nonce::new(attempt.nonce.clone())))
            .map_err(|error| untrusted(&describe(&error)))?;
        if (verified.authorized_party()).is_some_and(|it| it.as_str() != self.settings.client_id) {
            return Err(untrusted("its `azp` claim names another client"));
        }
        // The library's types have only the standard claims, and the operator names the groups'.
        let claims = payload(&token.to_string()).ok_or_else(|| untrusted("it is malformed"))?;
        Ok((verified.subject().clone(), claims))
    }

    /// No claims, if the provider has no such endpoint. An answer about another subject is refused.
    async fn user_info(
        &self,
        client: &Client,
        access: &AccessToken,
        subject: SubjectIdentifier,
    ) -> Result<Value, OidcError> {
        let Ok(request) = client.user_info(access.clone(), Some(subject)) else {
            return Ok(json!({}));
        };
        let info: Result<UserInfoClaims<OtherClaims, CoreGenderClaim>, _> =
            request.request_async(&self.http).await;
        let failed = |error| OidcError::Provider(format!("UserInfo failed: {}", describe(&error)));
        serde_json::to_value(info.map_err(failed)?).map_err(provider_fault)
    }

    /// Entra ID's UserInfo endpoint is part of Microsoft Graph, so that host takes the access token.
    /// The address in the token's `_claim_sources` can be of the retired Azure AD Graph.
    async fn graph_groups(&self, client: &Client, access: &AccessToken) -> Result<Value, String> {
        let user_info = client.user_info_url();
        let mut url = (user_info
            .ok_or("the provider has no UserInfo endpoint")?
            .url())
        .clone();
        url.set_path("/v1.0/me/getMemberGroups");
        require_tls(&url)?;
        let request = (self.http.0.post(url).bearer_auth(access.secret()))
            .json(&json!({"securityEnabledOnly": false}));
        let answer = request.send().await.map_err(outbound::describe)?;
        if !answer.status().is_success() {
            return Err(format!("it answered {}", answer.status()));
        }
        let list: Value = answer.json().await.map_err(outbound::describe)?;
        Ok(list["value"].clone())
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
        // People type their passwords there.
        require_tls(client.auth_uri().url()).map_err(OidcError::Provider)?;
        Ok(client.set_redirect_uri(RedirectUrl::from_url(callback)))
    }
}

fn payload(token: &str) -> Option<Value> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?);
    serde_json::from_slice(&json.ok()?).ok()
}

/// For the endpoints that the provider names.
fn require_tls(endpoint: &Url) -> Result<(), String> {
    let origin = endpoint.origin().ascii_serialization();
    outbound::require_tls(endpoint).map_err(|why| format!("it names {origin}, and {why}"))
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

/// The claims that the library has no field for.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    claims: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

/// Our client, which follows no redirect, as the library wants one.
struct Http(reqwest::Client);

impl<'a> AsyncHttpClient<'a> for Http {
    type Error = std::io::Error;
    type Future = BoxFuture<'a, Result<HttpResponse, Self::Error>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        let call = async {
            let request = reqwest::Request::try_from(request).map_err(outbound::describe)?;
            require_tls(request.url())?;
            let answer = self.0.execute(request).await.map_err(outbound::describe)?;
            let (status, headers) = (answer.status(), answer.headers().clone());
            let body = answer.bytes().await.map_err(outbound::describe)?;
            let mut response = HttpResponse::new(body.into());
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok::<_, String>(response)
        };
        Box::pin(async { call.await.map_err(std::io::Error::other) })
    }
}
