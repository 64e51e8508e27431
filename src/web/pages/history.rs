//! The timeline, filtered as the API filters it.

use axum::response::Response;
use http::StatusCode;
use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use maud::{Markup, html};

use super::PageRequest;
use super::components::text::TIME;
use super::components::timeline;
use crate::decide::timeline::Event;
use crate::io::store::Query;
use crate::report::History;
use crate::web::{Refusal, history};

const PER_PAGE: u16 = 50;
const MAX_SAVED: usize = 100_000;

pub async fn page(request: PageRequest) -> Response {
    let found = read(&request).await;
    let (url, value) = (&request.url, |name| request.url.get(name));
    let field = |name: &'static str, label: &str, example: &str| html! { label { (label) input name=(name) value=(value(name)) placeholder=(example); } };
    let content = html! {
        h1 { "History" }
        form #filter .filter.panel autocomplete="off" {
            (url.hidden_except(&["cluster", "pool", "kind", "actor", "since", "until", "cursor"]))
            (field("cluster", "Clusters", "dev, prod-1"))
            (field("pool", "Pools", ""))
            label {
                "Kind"
                select name="kind" {
                    option value="" { "any" }
                    @for kind in Event::KINDS { option selected[value("kind") == *kind] { (kind) } }
                }
            }
            (field("actor", "Actor", ""))
            (field("since", "Since", "2h, or a date"))
            (field("until", "Until", ""))
            button { "Show" }
        }
        @match &found {
            Err((_, why)) => p .banner { (request.prose(why)) },
            Ok(page) => (entries(&request, page)),
        }
    };
    let content = found
        .map(drop)
        .or_else(|refusal| {
            if value("csv").is_empty() {
                Ok(())
            } else {
                Err(refusal)
            }
        })
        .map(|()| content);
    request.page("History", content)
}

fn entries(request: &PageRequest, page: &History) -> Markup {
    let url = &request.url;
    html! {
        section #entries .panel {
            div .heading { h2 { "Entries" }
                @for (order, name) in [("", "Newest first"), ("oldest", "Oldest first")] {
                    @if order != url.get("order") { a .button #order href=(url.with(&[("order", order), ("cursor", "")])) { (name) } }
                }
                a .button.csv href=(url.with(&[("csv", "history"), ("cursor", "")])) download { "CSV" } }
            @if page.entries.is_empty() { p .empty { (page.no_entries()) } } @else { (timeline::entries(request, &page.entries)) p .note { (page.beginning()) } }
            p .row.pager {
                @if !url.get("cursor").is_empty() { a .button href=(url.with(&[("cursor", "")])) { "First" } }
                @if let Some(next) = &page.next { a .button rel="next" href=(url.with(&[("cursor", next)])) { "Next" } }
            }
        }
    }
}

async fn read(request: &PageRequest) -> Result<History, Refusal> {
    let (is_saved, now) = (
        request.url.get("csv") == "history",
        request.now.to_zoned_datetime(request.zone.clone()),
    );
    let given = request
        .url
        .all()
        .filter(|(name, _)| *name != "csv")
        .map(|(name, value)| {
            let time = matches!(name, "since" | "until")
                .then(|| local_time(value, name == "until", &now))
                .flatten();
            (
                name.to_owned(),
                time.map_or(value.into(), |it| it.to_string()),
            )
        });
    let limit = if is_saved {
        Query::LARGEST_PAGE
    } else {
        PER_PAGE
    };
    let parameters = Vec::from_iter(
        [("limit".into(), limit.to_string())]
            .into_iter()
            .chain(given),
    );
    let mut all = history::read(&request.fleet_state, &parameters).await?;
    while let Some(cursor) = all.next.take_if(|_| is_saved) {
        if all.entries.len() >= MAX_SAVED {
            return Err((
                StatusCode::BAD_REQUEST,
                format!("a file takes at most {MAX_SAVED} entries, so narrow the filter"),
            ));
        }
        let page = history::read(
            &request.fleet_state,
            &[&parameters[..], &[("cursor".into(), cursor)]].concat(),
        )
        .await?;
        all.entries.extend(page.entries);
        all.next = page.next;
    }
    if is_saved {
        request.csv.get_or_init(|| {
            all.to_csv()
                .map(|it| String::from_utf8_lossy(&it).into())
                .map_err(|it| it.to_string())
        });
    }
    Ok(all)
}

/// A day or a time with no offset, in the reader's zone. As an end, a day is included.
fn local_time(text: &str, is_end: bool, now: &ZonedDateTime) -> Option<Timestamp> {
    let shown = || {
        DateTime::strptime(
            format!("%Y {}", TIME.replace('-', "")),
            format!("{} {text}", now.year()),
        )
        .ok()
    };
    let time = match Date::strptime("%F", text) {
        _ if text.parse::<Timestamp>().is_ok() => return None,
        Ok(day) => day
            .checked_add(i32::from(is_end).days())
            .ok()?
            .at(0, 0, 0, 0),
        Err(_) => text.parse().ok().or_else(shown)?,
    };
    now.time_zone().to_timestamp(time).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_taken_as_the_page_shows_them_and_in_the_readers_zone() {
        let now: ZonedDateTime = "2030-01-09T12:00[Asia/Tokyo]".parse().unwrap();
        for (text, is_end, expected) in [
            ("2030-01-09", false, "2030-01-08T15:00:00Z"),
            ("2030-01-09", true, "2030-01-09T15:00:00Z"),
            ("2030-01-09 22:00", true, "2030-01-09T13:00:00Z"),
            ("Jan 9 22:03:04", false, "2030-01-09T13:03:04Z"),
            ("2030-01-09T22:00:00+01:00", false, ""),
            ("2h", false, ""),
        ] {
            assert_eq!(
                local_time(text, is_end, &now)
                    .map(|it| it.to_string())
                    .unwrap_or_default(),
                expected,
                "{text}"
            );
        }
    }
}
