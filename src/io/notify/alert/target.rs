//! Posts to one receiver.

use std::fmt;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, StatusCode};
use jiff::Timestamp;
use serde_json::Value;
use url::Url;

use super::Format;
use crate::io::outbound;

const DEADLINE: Duration = Duration::from_secs(10);
const ALERTMANAGER_PATH: &str = "/api/v2/alerts";

/// A receiver's address and credential, which are never shown.
#[derive(Clone)]
pub struct Target {
    pub(super) format: Format,
    url: Url,
    authorization: Option<HeaderValue>,
    client: reqwest::Client,
}

/// Why a post failed. The answer's body is left out, since it can repeat the request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PostError {
    #[error("{0}")]
    NoAnswer(String),
    #[error("it answered {status}")]
    Refused {
        status: StatusCode,
        retry_after: Option<Duration>,
    },
}

impl PostError {
    /// Whether the fault is this message's own, so that it would keep all later ones back for ever.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if [400, 413, 422].contains(&status.as_u16()))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::NoAnswer(_) => None,
            Self::Refused { retry_after, .. } => *retry_after,
        }
    }
}

impl Target {
    pub fn new(
        format: Format,
        mut url: Url,
        mut authorization: Option<HeaderValue>,
    ) -> Result<Self, String> {
        if format == Format::Alertmanager {
            let base = url.path().trim_end_matches('/');
            let base = base.trim_end_matches(ALERTMANAGER_PATH);
            url.set_path(&format!("{base}{ALERTMANAGER_PATH}"));
        }
        if let Some(value) = &mut authorization {
            value.set_sensitive(true);
        }
        Ok(Self {
            client: outbound::client(&url, DEADLINE)?,
            format,
            url,
            authorization,
        })
    }

    pub(super) async fn post(self, body: Value, id: Option<String>) -> Result<(), PostError> {
        let mut request = self.client.post(self.url).json(&body);
        if let Some(value) = self.authorization {
            request = request.header(AUTHORIZATION, value);
        }
        if let Some(id) = id {
            request = request.header("idempotency-key", id);
        }
        let answer = request.send().await;
        let answer = answer.map_err(|error| PostError::NoAnswer(outbound::describe(error)))?;
        if answer.status().is_success() {
            return Ok(());
        }
        Err(PostError::Refused {
            status: answer.status(),
            retry_after: outbound::retry_after(answer.headers(), Timestamp::now()),
        })
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Target").field("format", &self.format)).finish_non_exhaustive()
    }
}
