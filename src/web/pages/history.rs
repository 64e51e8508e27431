//! The timeline, filtered as the API filters it.

use axum::extract::Query;
use axum::response::Response;
use maud::{Markup, html};

use super::frame::PageRequest;
use super::parts::{card_of, cluster_link, encoded};
use crate::decide::timeline::{Event, Record};
use crate::report::with_code;
use crate::web::history;

pub async fn page(
    visit: PageRequest,
    Query(mut parameters): Query<Vec<(String, String)>>,
) -> Response {
    // A form sends its empty fields too.
    parameters.retain(|(_, value)| !value.trim().is_empty());
    let found = history::read(&visit.fleet_state, &parameters).await;
    parameters.retain(|(name, _)| name != "cursor");
    let value = |name: &str| {
        parameters
            .iter()
            .find(|it| it.0 == name)
            .map(|it| it.1.as_str())
    };
    let same = parameters
        .iter()
        .map(|(name, value)| format!("{}={}&", encoded(name), encoded(value)));
    let same = String::from_iter(same);
    let content = html! {
        h1 { "History" }
        form #filter .filter role="search" {
            label { "Cluster" input name="cluster" value=[value("cluster")]; }
            label { "Pool" input name="pool" value=[value("pool")]; }
            label {
                "Kind"
                select name="kind" {
                    option value="" { "any" }
                    @for kind in Event::KINDS { option selected[value("kind") == Some(kind)] { (kind) } }
                }
            }
            label { "Actor" input name="actor" value=[value("actor")]; }
            label { "Since" input name="since" value=[value("since")] placeholder="2h, or a date"; }
            label { "Until" input name="until" value=[value("until")]; }
            button { "Show" }
        }
        @match &found {
            Err((_, why)) => p .banner { (with_code(why)) },
            Ok(page) => {
                @if page.entries.is_empty() { p .empty { (page.no_entries()) } } @else { (entries(&page.entries)) p .quiet { (page.beginning()) } }
                @if let Some(next) = &page.next { p { a href={ "?" (same) "cursor=" (next) } { "Older entries" } } }
            }
        }
    };
    visit.page("History", Ok(content))
}

pub fn entries(records: &[Record]) -> Markup {
    let row = |record: &Record| {
        html! {
            tr .stacked id={ "entry-" (record.id) } {
                td .quiet.tight { (record.time.strftime("%b %-d %H:%M:%S").to_string()) }
                td { @if let Some(cluster) = &record.cluster { (cluster_link(cluster)) } }
                td .tight { (record.pool.as_deref().unwrap_or_default()) }
                td .tight { (record.kind) }
                td .wide.whole { (with_code(&record.summary)) @if let Some(actor) = record.unnamed_actor() { ", by " strong { (actor) } } }
            }
        }
    };
    let header = ["Time (UTC)", "Cluster", "Pool", "Kind", "What"];
    card_of(
        &header,
        records.iter().map(row),
        "Nothing of this kind has been recorded.",
    )
}
