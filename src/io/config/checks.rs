//! The `checks:` section.

use std::time::Duration;

use secrecy::ExposeSecret;
use serde::Deserialize;

use super::period;
use super::secret::Secrets;
use crate::io::check::{Check, Checks, Query};
use crate::io::outbound::{has_userinfo, parse_url, require_tls};
use crate::repo::yaml::{Diagnostic, Located, Node};

const INTERVAL: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Entry {
    name: Located<String>,
    #[serde(rename = "type")]
    kind: Kind,
    url: Node,
    bearer_token: Option<Node>,
    query: Option<String>,
    min: Option<f64>,
    max: Option<f64>,
    interval: Option<Node>,
    timeout: Option<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Prometheus,
    Webhook,
}

pub fn read(entries: Vec<Entry>, secrets: &Secrets<'_>) -> Result<Checks, Diagnostic> {
    let mut checks = Checks::new();
    for entry in entries {
        if checks
            .insert(entry.name.to_string(), entry.read(secrets)?)
            .is_some()
        {
            return Err(entry.name.error("two checks have this name"));
        }
    }
    Ok(checks)
}

impl Entry {
    fn read(&self, secrets: &Secrets<'_>) -> Result<Check, Diagnostic> {
        let url = parse_url(secrets.read(&self.url)?.expose_secret());
        let url = url.map_err(|why| self.url.error(why))?;
        if self.bearer_token.is_some() || has_userinfo(&url) || url.query().is_some() {
            require_tls(&url).map_err(|why| self.url.error(why.to_string()))?;
        }
        let time = |node: &Option<Node>, default| match (period(node.as_ref(), default)?, node) {
            (Duration::ZERO, Some(node)) => Err(node.error("this must be above zero")),
            (time, _) => Ok(time),
        };
        Ok(Check {
            query: self.query().map_err(|why| self.name.error(why))?,
            authorization: self
                .bearer_token
                .as_ref()
                .map(|it| secrets.bearer(it))
                .transpose()?,
            interval: time(&self.interval, INTERVAL)?,
            timeout: time(&self.timeout, TIMEOUT)?,
            url,
        })
    }

    fn query(&self) -> Result<Option<Query>, &'static str> {
        match (&self.kind, self.query.clone(), self.min, self.max) {
            (Kind::Webhook, None, None, None) => Ok(None),
            (Kind::Webhook, ..) => Err("a webhook has no `query`, `min` or `max`"),
            (Kind::Prometheus, None, ..) => Err("this check needs a `query`"),
            (Kind::Prometheus, _, None, None) => {
                Err("this check needs a `min` or a `max`, or it could never fail")
            }
            (Kind::Prometheus, _, Some(min), Some(max)) if min > max => {
                Err("this check's `min` is above its `max`")
            }
            (Kind::Prometheus, Some(text), min, max) => Ok(Some(Query { text, min, max })),
        }
    }
}
