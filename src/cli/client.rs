//! Talks to a running hub.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::Url;

use super::args::{HubAddress, secret};
use super::error::{ClientError, Error};
use crate::io::outbound;
use crate::model::humanize::shorten;

const MAX_REFUSAL: usize = 1_000;

pub struct HubClient {
    base: Url,
    http: reqwest::Client,
    token: Option<SecretString>,
}

impl HubClient {
    /// Each request gets the whole deadline.
    pub fn new(address: &HubAddress, deadline: Duration) -> Result<Self, Error> {
        let base =
            outbound::parse_url(&address.hub).map_err(|why| ClientError::Address(why.into()))?;
        let http = outbound::client(&base, deadline).map_err(ClientError::Address)?;
        let token = secret(address.hub_token_file.as_deref(), "FLEETWRIGHT_HUB_TOKEN")?;
        if token.iter().any(|it| {
            !it.expose_secret()
                .bytes()
                .all(|byte| byte.is_ascii_graphic())
        }) {
            return Err(Error::Usage(
                "the hub's token must be one word: the token alone, with no name or role".into(),
            ));
        }
        if token.is_some() || outbound::has_userinfo(&base) {
            outbound::require_tls(&base)
                .map_err(|why| ClientError::Address(format!("{why}, or `kubectl port-forward`")))?;
        }
        Ok(Self { base, http, token })
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    /// Reads a document from below `/api/v1/`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        parameters: &[(&str, String)],
    ) -> Result<T, ClientError> {
        let mut url = self.url(route);
        url.query_pairs_mut().extend_pairs(parameters);
        self.send(self.http.get(url)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &serde_json::Value,
    ) -> Result<T, ClientError> {
        self.send(self.http.post(self.url(route)).json(body)).await
    }

    fn url(&self, route: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!(
            "{}/api/v1/{route}",
            self.base.path().trim_end_matches('/')
        ));
        url
    }

    async fn send<T: DeserializeOwned>(
        &self,
        mut request: reqwest::RequestBuilder,
    ) -> Result<T, ClientError> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        // Without any password that the URL has.
        let hub = || self.base.origin().ascii_serialization();
        let unreachable = |error| ClientError::Unreachable {
            hub: hub(),
            cause: outbound::describe(error),
        };
        let strange = |cause| ClientError::Strange { hub: hub(), cause };
        let answer = request.send().await.map_err(unreachable)?;
        let (status, kind) = (
            answer.status(),
            answer.headers().get(http::header::CONTENT_TYPE),
        );
        let is_text = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
        let body = answer.text().await.map_err(unreachable)?;
        if status.is_success() {
            serde_json::from_str(&body).map_err(|error| strange(error.to_string()))
        } else if is_text && status != http::StatusCode::NOT_FOUND && !body.trim().is_empty() {
            let words = body.trim().replace(char::is_control, " ");
            Err(ClientError::Refused(shorten(&words, MAX_REFUSAL)))
        } else {
            Err(strange(format!("it answered {status}")))
        }
    }
}
