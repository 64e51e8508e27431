//! The addresses of pages.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::humanize::thousands;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const MAX_CLUSTER_LINKS: usize = 6;

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Empty values are left out.
pub fn url<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters
        .into_iter()
        .filter(|(_, value)| !value.is_empty());
    let pairs = given.map(|(name, value)| format!("{}={}", encoded(name), encoded(value)));
    match Vec::from_iter(pairs).join("&") {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

pub fn cluster_url(cluster: &str) -> String {
    format!("/clusters/{}", encoded(cluster))
}

pub fn pool_url(cluster: &str, pool: &str) -> String {
    format!("{}/pools/{}", cluster_url(cluster), encoded(pool))
}

pub fn nodes_url(cluster: &str, pool: &str) -> String {
    url("/nodes", [("nodes.cluster", cluster), ("nodes.pool", pool)])
}

pub fn cluster_link(cluster: &str) -> Markup {
    html! { a .name href=(cluster_url(cluster)) { (cluster) } }
}

/// The first few. `all` is the page that lists the rest.
pub fn cluster_links<'a>(clusters: impl ExactSizeIterator<Item = &'a str>, all: &str) -> Markup {
    let more = clusters.len().saturating_sub(MAX_CLUSTER_LINKS);
    html! {
        span .row {
            @for cluster in clusters.take(MAX_CLUSTER_LINKS) { (cluster_link(cluster)) }
            @if more > 0 { a href=(all) { "and " (thousands(more)) " more" } }
        }
    }
}
