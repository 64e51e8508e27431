//! Badges, figures, bars and buttons.

use maud::{Markup, Render, html};
use serde::Serialize;
use serde_json::json;

use crate::decide::drift::DriftState;
use crate::decide::health::{Health, Pool, Severity};
use crate::decide::plan::State;
use crate::decide::rollout::{Command, Phase};
use crate::model::humanize::{count, name_of, thousands};
use crate::model::karpenter::ConditionStatus;
use crate::report::Tone;
use crate::web::pages::request::PageUrl;

/// A state, in a word, a shape and a colour.
#[derive(Clone, Debug, PartialEq)]
pub struct Badge {
    pub tone: Tone,
    pub word: String,
}

pub fn badge(tone: Tone, state: impl Serialize) -> Badge {
    Badge {
        tone,
        word: name_of(state),
    }
}

impl Badge {
    /// Worst first.
    pub fn rank(&self) -> usize {
        [Tone::Bad, Tone::Warn, Tone::Plain, Tone::Quiet]
            .iter()
            .take_while(|it| **it != self.tone)
            .count()
    }
}

impl Render for Badge {
    fn render(&self) -> Markup {
        html! { span class={ "badge is-" (self.tone.class()) } { (self.word) } }
    }
}

impl From<Health> for Badge {
    fn from(health: Health) -> Self {
        badge(health.into(), health)
    }
}

impl From<Severity> for Badge {
    fn from(severity: Severity) -> Self {
        badge(severity.into(), severity)
    }
}

impl From<Phase> for Badge {
    fn from(phase: Phase) -> Self {
        badge(phase.into(), phase)
    }
}

impl From<DriftState> for Badge {
    fn from(state: DriftState) -> Self {
        badge(state.tone(), state)
    }
}

impl From<ConditionStatus> for Badge {
    fn from(ready: ConditionStatus) -> Self {
        let word = match ready {
            ConditionStatus::True => "ready",
            ConditionStatus::False => "not ready",
            ConditionStatus::Unknown => "unknown",
        };
        badge(ready.into(), word)
    }
}

impl From<Option<State>> for Badge {
    fn from(state: Option<State>) -> Self {
        match state {
            None => badge(Tone::Bad, "unknown"),
            Some(State::Drifted) => badge(Tone::Bad, State::Drifted),
            Some(State::InSync) => badge(Tone::Good, State::InSync),
            Some(State::Unmanaged) => badge(Tone::Quiet, "unmanaged"),
            Some(other) => badge(Tone::Warn, other),
        }
    }
}

/// One entry of a `dl .figures`.
pub fn figure(name: &str, value: impl Render, detail: impl Render) -> Markup {
    html! { div { dt { (name) } dd .value { (value) } dd .detail { (detail) } } }
}

pub fn count_link(number: usize, href: &str) -> Markup {
    html! { a href=(href) { (thousands(number)) } }
}

/// Each part has a class, and a size. The words beside it must say the same.
pub fn bar<Class: Render>(parts: impl IntoIterator<Item = (Class, f64)>) -> Markup {
    let parts = Vec::from_iter(parts.into_iter().filter(|(_, size)| *size > 0.0));
    let (whole, mut start) = (parts.iter().map(|(_, size)| size).sum::<f64>(), 0.0);
    let rectangles = parts.iter().map(|(class, size)| {
        let width = 100.0 * size / whole;
        start += width;
        html! { rect class=(class) x=(format!("{:.1}%", start - width)) width=(format!("{width:.1}%")) height="100%" {} }
    });
    html! { svg .bar aria-hidden="true" { @for it in rectangles { (it) } } }
}

pub fn share_bar(share: f64, class: &str) -> Markup {
    bar([(class, share), ("is-none", 1.0 - share)])
}

/// A pool's use of a resource, against its limit.
pub fn usage(pool: &Pool, resource: &str) -> Markup {
    let share = pool
        .usage
        .get(resource)
        .and_then(|it| Some(it.used.to_f64() / it.limit?.to_f64()));
    html! {
        span .usage {
            @if let Some(share) = share.filter(|it| it.is_finite()) { (share_bar(share, if share < 0.9 { "is-plain" } else { "is-warn" })) }
            (pool.describe_usage(resource))
        }
    }
}

/// Links that set one parameter, each with its value and its name.
pub fn choices<'a>(
    url: &PageUrl,
    (label, parameter, anchor): (&str, &str, &str),
    chosen: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        div .choices role="group" aria-label=(label) {
            @for (value, name) in options {
                a href={ (url.with(&[(parameter, value)])) (anchor) } aria-current=[(value == chosen).then_some("true")] { (name) }
            }
        }
    }
}

/// A filter that is in use, as a link that removes it.
pub fn chip(href: &str, name: &str, value: &str) -> Markup {
    html! { a .chip href=(href) aria-label={ "Remove the filter " (name) ": " (value) } { (name) ": " (value) } }
}

/// The script posts the command, once the question has been answered with a yes.
pub fn action(label: &str, question: &str, command: &Command) -> Markup {
    html! { button .operator type="button" data-command=(json!(command)) data-question=(question) { (label) } }
}

/// So that what a page lacks does not read as nothing.
pub fn unread(clusters: usize) -> Markup {
    html! {
        @if clusters > 0 {
            p .banner { "This leaves out what cannot be read in " a href="/?clusters.sort=health#clusters" { (count(clusters, "cluster")) } "." }
        }
    }
}
