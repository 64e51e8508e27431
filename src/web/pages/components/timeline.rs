//! Entries of the history.

use maud::{Markup, html};

use super::diff;
use crate::decide::timeline::Record;
use crate::web::pages::PageRequest;
use crate::web::pages::links::{cluster_link, pool_url, url};

pub fn entries(request: &PageRequest, records: &[Record]) -> Markup {
    html! {
        ol .timeline {
            @for record in records {
                li id={ "entry-" (record.id) } class={ "is-" (tone(record)) } {
                    (request.time(record.time))
                    div {
                        p { (request.prose(&record.summary)) @if let Some(actor) = record.unnamed_actor() { ", by " strong { (actor) } } }
                        p .row.note {
                            a href=(url("/history", [("kind", record.kind.as_str())])) { (record.kind) }
                            @if let Some(cluster) = &record.cluster {
                                (cluster_link(cluster))
                                @if let Some(pool) = &record.pool { a href=(pool_url(cluster, pool)) { (pool) } }
                            }
                            @if let Some(id) = record.details["revision"].as_str() { (request.commit(id)) }
                        }
                        (fields(record))
                    }
                }
            }
        }
    }
}

/// A summary names only the first two.
fn fields(record: &Record) -> Markup {
    html! {
        @if let Some(all) = record.details["fields"].as_array().filter(|it| it.len() > 2) {
            details {
                summary { "All " (all.len()) " fields" }
                @for field in all {
                    @let [path, from, to] = ["path", "from", "to"].map(|key| field[key].as_str().unwrap_or_default());
                    (diff::field(path, [from, to], ["", ""], &html! {}))
                }
            }
        }
    }
}

fn tone(record: &Record) -> &'static str {
    match record.kind.as_str() {
        "finding-opened" if record.details["severity"] == "error" => "bad",
        "launches-failed" | "entries-lost" | "agent-refused" => "bad",
        "finding-opened" | "drift-opened" | "bypass" | "intervention" | "object-deleted" => "warn",
        "finding-closed" | "drift-closed" => "good",
        "commit" | "write" | "assigned" | "rollout" => "plain",
        _ => "quiet",
    }
}
