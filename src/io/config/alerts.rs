//! The `alerts:` section.

use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::period;
use super::secret::Secrets;
use crate::io::notify::alert::{Format, Receiver, Settings, Target, Timing};
use crate::io::outbound::{has_userinfo, parse_url, require_tls};
use crate::model::code::Severity;
use crate::repo::yaml::{Diagnostic, Located, Node};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Section {
    group_wait: Option<Node>,
    clear_after: Option<Node>,
    dashboard_url: Option<Located<String>>,
    receivers: Vec<ReceiverEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ReceiverEntry {
    name: Located<String>,
    #[serde(rename = "type")]
    format: Format,
    url: Node,
    bearer_token: Option<Node>,
    min_severity: Option<Severity>,
}

impl Section {
    pub fn read(self, secrets: &Secrets<'_>) -> Result<Settings, Diagnostic> {
        for (index, entry) in self.receivers.iter().enumerate() {
            let earlier = &self.receivers[..index];
            if let Some(first) = earlier.iter().find(|other| *other.name == *entry.name) {
                let twice = entry.name.error("two receivers have this name");
                return Err(twice.with_related("first used", first.name.location()));
            }
        }
        let usual = Timing::default();
        let dashboard =
            (self.dashboard_url).map(|url| parse_url(&url).map_err(|why| url.error(why)));
        let receivers = self.receivers.into_iter().map(|entry| entry.read(secrets));
        Ok(Settings {
            timing: Timing {
                group_wait: period(self.group_wait.as_ref(), usual.group_wait)?,
                clear_after: period(self.clear_after.as_ref(), usual.clear_after)?,
            },
            dashboard: dashboard.transpose()?,
            receivers: receivers.collect::<Result<_, _>>()?,
        })
    }
}

impl ReceiverEntry {
    fn read(self, secrets: &Secrets<'_>) -> Result<Receiver, Diagnostic> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if self.name.is_empty() || !self.name.chars().all(is_plain) {
            return Err(self
                .name
                .error("a name has only letters, digits, `-`, `_` and `.`"));
        }
        let url = parse_url(secrets.read(&self.url)?.expose_secret());
        let url = url.map_err(|why| self.url.error(why))?;
        if let Some(credential) = self.credential(&url) {
            require_tls(&url).map_err(|why| self.url.error(format!("{credential}, and {why}")))?;
        }
        let target = Target::new(
            self.format,
            url,
            self.bearer_token
                .as_ref()
                .map(|it| secrets.bearer(it))
                .transpose()?,
        );
        Ok(Receiver {
            target: target.map_err(|why| self.url.error(why))?,
            name: self.name.into_inner(),
            min_severity: self.min_severity.unwrap_or(Severity::Error),
        })
    }

    /// What makes a request to this receiver secret, if anything does.
    fn credential(&self, url: &Url) -> Option<&'static str> {
        let is_inline = self.url.as_str().is_some();
        match self.format {
            _ if self.bearer_token.is_some() => Some("this receiver has a `bearerToken`"),
            _ if has_userinfo(url) => Some("this URL has a user or password"),
            _ if url.query().is_some() => Some("this URL's query may hold a token"),
            Format::Slack => Some("a Slack webhook's URL is a credential"),
            Format::Webhook if !is_inline && url.path() != "/" => {
                Some("a webhook URL from a file or variable may hold a token")
            }
            Format::Webhook | Format::Alertmanager => None,
        }
    }
}
