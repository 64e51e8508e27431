//! Messages as each sort of receiver wants them.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::message::{Instance, Message, Status};
use crate::model::code::Severity;
use crate::model::humanize::{count, name_of, shorten, span};

/// Alertmanager ends an alert that is not renewed. This outlasts a restart or an upgrade of the hub.
const LEASE: SignedDuration = SignedDuration::from_hours(1);
/// In characters. Slack takes 3,000 in a section, and escaping can make one character five.
const MAX_SLACK_TEXT: usize = 590;
const MAX_SLACK_INSTANCES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Slack,
    Alertmanager,
    Webhook,
}

impl Format {
    pub(super) fn body(self, message: &Message, dashboard: Option<&Url>, now: Timestamp) -> Value {
        match self {
            Self::Slack => slack(message, dashboard),
            Self::Alertmanager => alertmanager(std::slice::from_ref(message), dashboard, now),
            Self::Webhook => {
                let mut body = json!(message);
                body["summary"] = message.summary().into();
                body["dashboard"] = dashboard.map(Url::as_str).into();
                body
            }
        }
    }
}

/// A body for `/api/v2/alerts`. Labels are an alert's identity there, so the clusters are not among them.
pub fn alertmanager(messages: &[Message], dashboard: Option<&Url>, now: Timestamp) -> Value {
    let alert = |message: &Message, severity: Severity, ends_at: Timestamp| {
        let findings: Vec<_> = message.findings.iter().map(Instance::describe).collect();
        let mut alert = json!({
            "labels": {
                "alertname": message.code,
                "cause": message.cause,
                "fleet": message.fleet,
                "service": "fleetwright",
                "severity": severity,
            },
            "annotations": {
                "summary": message.summary(),
                "headline": message.headline,
                "description": findings.join("\n"),
                "advice": message.advice,
                "clusters": message.clusters.join(", "),
                "key": message.key,
            },
            "startsAt": message.starts_at,
            "endsAt": ends_at.max(message.starts_at),
        });
        if let Some(url) = dashboard {
            alert["generatorURL"] = url.as_str().into();
        }
        alert
    };
    let alerts = messages.iter().flat_map(|message| {
        let milder = (message.escalated_from).map(|severity| alert(message, severity, now));
        let ends_at = message.ends_at.unwrap_or(now + LEASE);
        milder
            .into_iter()
            .chain([alert(message, message.severity, ends_at)])
    });
    alerts.collect()
}

/// All that comes from a cluster or from Git goes in as `plain_text`, in which Slack sees no markup.
fn slack(message: &Message, dashboard: Option<&Url>) -> Value {
    let plain = |text: &str| json!({"type": "plain_text", "text": escape(text), "emoji": false});
    let section = |text: &str| json!({"type": "section", "text": plain(text)});
    let (mark, state) = match (message.status, message.severity) {
        (Status::Resolved, _) => ("✅", "resolved".into()),
        (Status::Firing, Severity::Error) => ("🔴", name_of(message.severity)),
        (Status::Firing, severity) => ("🟡", name_of(severity)),
    };
    let title = format!("{mark} {state}: {}", message.summary());
    let mut texts = vec![format!("{title}\n{}", message.headline)];
    if let Some(ended) = message.ends_at {
        texts.push(format!(
            "It lasted {}.",
            span(ended.duration_since(message.starts_at))
        ));
    } else {
        let shown = message.findings.iter().take(MAX_SLACK_INSTANCES);
        texts.extend(shown.map(Instance::describe));
        let more = message.clusters.len().saturating_sub(MAX_SLACK_INSTANCES);
        texts.extend((more > 0).then(|| format!("And {}.", count(more, "more cluster"))));
        texts.extend((!message.advice.is_empty()).then(|| format!("Fix: {}", message.advice)));
    }
    let mut footer = vec![plain(&format!("Fleet {} · {}", message.fleet, message.key))];
    footer.extend(dashboard.map(
        |url| json!({"type": "mrkdwn", "text": format!("<{}|Open the dashboard>", escape(url.as_str()))}),
    ));
    let mut blocks: Vec<_> = texts.iter().map(|text| section(text)).collect();
    blocks.push(json!({"type": "context", "elements": footer}));
    json!({
        "text": escape(&title),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": blocks,
    })
}

/// Slack reads `<…>` as a mention or a link.
fn escape(text: &str) -> String {
    let text = shorten(text, MAX_SLACK_TEXT).replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
