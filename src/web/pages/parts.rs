//! The pieces that several pages use.

use jiff::Timestamp;
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;

use crate::decide::health::{Finding, Pool};
use crate::decide::plan::State;
use crate::decide::rollout::Command;
use crate::model::humanize::{count, name_of, thousands};
use crate::model::karpenter::{ConditionStatus, GroupKind};
use crate::report::{Tone, with_code};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn cluster_url(cluster: &str) -> String {
    format!("/clusters/{}", encoded(cluster))
}

pub fn pool_url(cluster: &str, pool: &str) -> String {
    format!("{}/pools/{}", cluster_url(cluster), encoded(pool))
}

pub fn cluster_link(cluster: &str) -> Markup {
    html! { a .name href=(cluster_url(cluster)) { (cluster) } }
}

/// The first few.
pub fn cluster_links<'a>(clusters: impl ExactSizeIterator<Item = &'a str>) -> Markup {
    const MOST: usize = 8;
    let more = clusters.len().saturating_sub(MOST);
    html! {
        span .links {
            @for cluster in clusters.take(MOST) { (cluster_link(cluster)) }
            @if more > 0 { span .quiet { "and " (thousands(more)) " more" } }
        }
    }
}

/// A state, in a word, a shape and a colour.
pub fn badge(tone: Tone, state: impl Serialize) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (name_of(state)) } }
}

pub fn ready_badge(ready: ConditionStatus) -> Markup {
    let word = match ready {
        ConditionStatus::True => "ready",
        ConditionStatus::False => "not ready",
        ConditionStatus::Unknown => "unknown",
    };
    badge(ready.into(), word)
}

pub fn state_badge(state: Option<State>) -> Markup {
    match state {
        None => badge(Tone::Bad, "unknown"),
        Some(State::Drifted) => badge(Tone::Bad, State::Drifted),
        Some(State::InSync) => badge(Tone::Good, State::InSync),
        Some(State::Unmanaged) => badge(Tone::Quiet, "not ours"),
        Some(other) => badge(Tone::Warn, other),
    }
}

pub fn ago(time: Timestamp) -> Markup {
    let minutes = Timestamp::now().duration_since(time).as_mins();
    let words = match usize::try_from(minutes).unwrap_or_default() {
        0 => "under a minute".into(),
        minutes @ ..120 => count(minutes, "minute"),
        minutes @ ..2880 => count(minutes / 60, "hour"),
        minutes => count(minutes / 1440, "day"),
    };
    let exact = format!("{time:.0}");
    html! { time datetime=(exact) title=(exact) { (words) " ago" } }
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Markup>) -> Markup {
    html! {
        div .scroll tabindex="0" {
            table {
                thead { tr { @for name in header { th scope="col" { (name) } } } }
                tbody { @for row in rows { (row) } }
            }
        }
    }
}

/// A table on a card, or else the words for having none.
pub fn card_of(header: &[&str], rows: impl IntoIterator<Item = Markup>, none: &str) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_some() { div .card { (table(header, rows)) } } @else { p .empty { (with_code(none)) } }
    }
}

pub fn figure(name: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

pub fn usage(pool: &Pool, resource: &str) -> Markup {
    let bounds = pool
        .usage
        .get(resource)
        .and_then(|it| Some((it.used.to_f64(), it.limit?.to_f64())));
    html! {
        span .usage {
            @if let Some((used, limit)) = bounds.filter(|(_, limit)| *limit > 0.0) {
                meter value=(used) max=(limit) high=(limit * 0.9) optimum="0" aria-hidden="true" {}
            }
            (pool.describe_usage(resource))
        }
    }
}

pub fn finding(cluster: &str, finding: &Finding) -> Markup {
    let object = finding.object.to_string();
    html! {
        article class={ "card issue is-" (Tone::from(finding.severity).class()) } {
            p {
                (badge(finding.severity.into(), finding.code)) " "
                @if finding.object.kind == GroupKind::pool() {
                    a .name href=(pool_url(cluster, &finding.object.name)) { (object) }
                } @else { strong { (object) } }
                span .quiet {
                    " " (name_of(finding.severity))
                    @if let Some(since) = finding.since { ", began " (ago(since)) }
                }
            }
            p { (with_code(&finding.message)) }
            @for said in &finding.evidence { blockquote { (said) } }
            @if !finding.advice.is_empty() { p { strong { "What to do: " } (with_code(&finding.advice)) } }
        }
    }
}

/// The script posts the command, once the question has been answered with a yes.
pub fn action(label: &str, question: &str, command: &Command) -> Markup {
    html! {
        button type="button" data-command=(json!(command)) data-question=(question) { (label) }
    }
}
