//! The team's own checks of a cluster at its gate: Prometheus queries and webhooks.

mod prometheus;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use reqwest::{Body, RequestBuilder};
use serde::Serialize;
use url::Url;

use super::outbound;
use crate::decide::rollout::CheckVerdict;
use crate::model::humanize::{one_line, shorten};
pub use prometheus::Query;

const MAX_ANSWER: usize = 4 << 20;
const MAX_QUOTED: usize = 200;

/// By name.
pub type Checks = BTreeMap<String, Check>;

#[derive(Clone)]
pub struct Check {
    /// With none, it is a webhook.
    pub query: Option<Query>,
    pub url: Url,
    pub authorization: Option<HeaderValue>,
    pub interval: Duration,
    pub timeout: Duration,
}

/// What is being checked. A webhook gets it as its body.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Subject {
    pub fleet: String,
    pub cluster: String,
    pub wave: String,
    pub revision: String,
}

impl Check {
    pub async fn run(&self, subject: &Subject) -> CheckVerdict {
        self.ask(subject)
            .await
            .unwrap_or_else(CheckVerdict::Inconclusive)
    }

    async fn ask(&self, subject: &Subject) -> Result<CheckVerdict, String> {
        let client = outbound::client(&self.url, self.timeout)?;
        Ok(match &self.query {
            Some(query) => {
                let request = client.post(prometheus::endpoint(&self.url));
                let form = [("query", query.text_for(&subject.cluster))];
                let (status, body) = self.send(request.form(&form)).await?;
                query.judge(status, &body)
            }
            None => {
                let (status, body) = self
                    .send(client.post(self.url.clone()).json(subject))
                    .await?;
                judge_webhook(status, &body)
            }
        })
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<(StatusCode, Bytes), String> {
        if let Some(value) = &self.authorization {
            request = request.header(AUTHORIZATION, value);
        }
        let response = request.send().await.map_err(outbound::describe)?;
        let status = response.status();
        let body = Limited::new(Body::from(response), MAX_ANSWER)
            .collect()
            .await;
        let body = body.map_err(|_| "the answer was cut short, or is over 4 MiB")?;
        Ok((status, body.to_bytes()))
    }
}

/// Its address and token are secrets.
impl std::fmt::Debug for Check {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Check").finish_non_exhaustive()
    }
}

/// A failure can roll a fleet back, so an answer that a proxy or a wrong address would give is none.
fn judge_webhook(status: StatusCode, body: &[u8]) -> CheckVerdict {
    let said = shorten(&one_line(&String::from_utf8_lossy(body)), MAX_QUOTED);
    let answer = format!(
        "it answered {status}{}{said}",
        if said.is_empty() { "" } else { ": " }
    );
    match status.as_u16() {
        200..300 => CheckVerdict::Passed,
        400 | 409 | 412 | 417 | 422 | 424 | 500 => CheckVerdict::Failed(answer),
        _ => CheckVerdict::Inconclusive(format!("it answered {status}")),
    }
}
