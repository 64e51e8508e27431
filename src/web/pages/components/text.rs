//! Times, commits and messages, as one reader is to see them.

use std::sync::LazyLock;

use jiff::Timestamp;
use maud::{Markup, html};
use regex::Regex;

use crate::model::humanize::count;
use crate::model::snapshot::Revision;
use crate::report::with_code;
use crate::web::pages::PageRequest;

pub const TIME: &str = "%b %-d %H:%M:%S";

impl PageRequest {
    pub(in crate::web::pages) fn local(&self, time: Timestamp, format: &str) -> String {
        time.to_zoned_datetime(self.zone.clone())
            .strftime(format)
            .to_string()
    }

    pub(in crate::web::pages) fn time(&self, time: Timestamp) -> Markup {
        let is_this_year = self.local(time, "%Y") == self.local(self.now, "%Y");
        with_utc(
            time,
            &self.local(time, if is_this_year { TIME } else { "%F %T" }),
        )
    }

    pub(in crate::web::pages) fn ago(&self, time: Timestamp) -> Markup {
        let words =
            match usize::try_from(self.now.duration_since(time).as_mins()).unwrap_or_default() {
                0 => "under a minute".into(),
                minutes @ ..120 => count(minutes, "minute"),
                minutes @ ..2880 => count(minutes / 60, "hour"),
                minutes => count(minutes / 1440, "day"),
            };
        with_utc(time, &format!("{words} ago"))
    }

    pub(in crate::web::pages) fn commit(&self, id: &str) -> Markup {
        let short = html! { code { (Revision::shorten(id)) } };
        match self.fleet_state.commit_url(id) {
            Some(url) => html! { a href=(url) rel="noreferrer" { (short) } },
            None => short,
        }
    }

    /// One of our messages, with its code set apart and its times made local.
    pub(in crate::web::pages) fn prose(&self, text: &str) -> Markup {
        static TIMES: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ").ok());
        let found = TIMES.iter().flat_map(|it| it.find_iter(text));
        let outside_code =
            found.filter(|it| text[..it.start()].matches('`').count().is_multiple_of(2));
        let (mut parts, mut from) = (Vec::new(), 0);
        for (place, time) in
            outside_code.filter_map(|it| Some((it.range(), it.as_str().parse().ok()?)))
        {
            parts.extend([with_code(&text[from..place.start]), self.time(time)]);
            from = place.end;
        }
        html! { @for part in parts { (part) } (with_code(&text[from..])) }
    }
}

fn with_utc(time: Timestamp, text: &str) -> Markup {
    html! { time datetime=(format!("{time:.0}")) title=(time.strftime("%F %T UTC").to_string()) { (text) } }
}

/// With as many decimals as its size deserves: `0.25`, `12.5`, `1,240`.
pub fn number(value: f64) -> String {
    match value {
        ..10.0 => ((value * 100.0).round() / 100.0).to_string(),
        ..100.0 => ((value * 10.0).round() / 10.0).to_string(),
        _ => crate::model::humanize::thousands(value.round() as usize),
    }
}

pub fn dollars(value: f64) -> String {
    match value {
        ..100.0 if value.fract() != 0.0 => format!("${value:.2}"),
        _ => format!("${}", number(value)),
    }
}
