//! A finding: its headline, and apart from that its cause, its evidence and its fix.

use maud::{Markup, html};

use super::list::List;
use super::widgets::Badge;
use crate::decide::health::Finding;
use crate::model::code::Severity;
use crate::model::humanize::capitalized;
use crate::model::humanize::{list, name_of};
use crate::report::{SharedFinding, Tone};
use crate::web::pages::PageRequest;
use crate::web::pages::links::{cluster_link, cluster_url, pool_url};

/// `about` is the line under the headline.
pub fn card(severity: Severity, headline: &str, about: &Markup, body: &Markup) -> Markup {
    html! {
        article class={ "finding is-" (Tone::from(severity).class()) } {
            h3 { (headline) " " (Badge::from(severity)) }
            div .row.about { (about) }
            (body)
        }
    }
}

pub fn explanation(request: &PageRequest, cause: &str, evidence: &[String], fix: &str) -> Markup {
    html! {
        dl .explanation {
            dt { "Cause" } dd { (request.prose(&capitalized(cause))) }
            @if !evidence.is_empty() { dt { "Evidence" } dd { @for said in evidence { blockquote { (said) } } } }
            @if !fix.is_empty() { dt { "Fix" } dd { (request.prose(&capitalized(fix))) } }
        }
    }
}

/// Each with its cluster.
pub fn of_clusters<'a>(
    request: &'a PageRequest,
    findings: impl IntoIterator<Item = (&'a str, &'a Finding)>,
    empty: &'a str,
) -> Markup {
    let one = |(cluster, it): (&str, &Finding)| {
        let about = html! {
            (cluster_link(cluster))
            @if it.object.name != "*" {
                a href=(if it.object.is_pool() { pool_url(cluster, &it.object.name) } else { cluster_url(cluster) }) { (it.object.to_string()) }
            }
            code { (name_of(it.code)) }
            @if let Some(since) = it.since { span { "began " (request.ago(since)) } }
        };
        card(
            it.severity,
            it.headline,
            &about,
            &explanation(
                request,
                &it.message,
                &it.evidence,
                &it.advice_without_commands(),
            ),
        )
    };
    List::new(request, "findings", "Findings", findings)
        .column("Severity", |(_, it)| Badge::from(it.severity))
        .column("Cluster", |(cluster, _)| cluster)
        .column("Code", |(_, it)| name_of(it.code))
        .column("Object", |(_, it)| it.object.to_string())
        .column("Since", |(_, it)| it.since)
        .column("Headline", |(_, it)| it.headline)
        .hidden()
        .column("Message", |(_, it)| &it.message)
        .hidden()
        .column("Cause", |(_, it)| &it.cause)
        .hidden()
        .per_page(15)
        .or_else(empty)
        .cards(one)
}

pub fn of_repository(request: &PageRequest, shared: &SharedFinding) -> Markup {
    let (it, (cause, fix)) = (&shared.finding, shared.finding.cause_and_fix());
    let about = html! { code { (it.place()) } code { (name_of(it.code)) } span { "in " (list(&shared.clusters, 6)) } };
    card(
        it.severity,
        it.code.headline(),
        &about,
        &explanation(request, cause, &[], fix.unwrap_or_default()),
    )
}
