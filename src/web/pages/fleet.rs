//! The first page: the verdict, the totals, the rollout, and a map of every cluster.

use axum::response::Response;
use maud::{Markup, html};

use super::PageRequest;
use super::components::chart::sparkline;
use super::components::cluster_filter::{ClusterFilter, Facet};
use super::components::cluster_map::{self, legend};
use super::components::list::List;
use super::components::text::dollars;
use super::components::widgets::{Badge, bar, count_link, figure};
use super::components::{finding, pipeline};
use super::links::{cluster_links, cluster_url, nodes_url, url};
use super::request::Views;
use crate::decide::capacity::Totals;
use crate::decide::health::Health;
use crate::model::humanize::{capitalized, count, name_of, thousands};
use crate::model::snapshot::Revision;
use crate::report::{RolloutReport, Tone};
use crate::web::attention::{self, AttentionItem};

pub async fn page(request: PageRequest) -> Response {
    let content = request.whole_fleet().map(|all| content(&request, &all));
    request.page("Fleet", content)
}

fn content(request: &PageRequest, all: &Views) -> Markup {
    let (filter, rollout) = (
        ClusterFilter::new(request, all),
        request.fleet_state.rollout(),
    );
    let rollout = rollout.as_ref().map(|view| &view.report);
    let concerns = attention::concerns(&filter.chosen, rollout);
    let (tone, words) = verdict(
        filter.chosen.iter().map(|it| it.status.health),
        concerns.len(),
    );
    html! {
        div class={ "verdict is-" (tone.class()) } {
            h1 { (words) }
            p .row.note {
                @if filter.is_narrowed() { a href="/" { "Filtered, of " (count(all.len(), "cluster")) } }
                @if !concerns.is_empty() { a href="#attention" { (count(concerns.len(), "thing")) " to look at" } }
            }
        }
        (totals(request, &filter))
        div .split {
            (cluster_map::panel(request, &filter, rollout))
            @if let Some(report) = rollout { (rollout_panel(request, report)) }
            (attention_list(request, &concerns))
        }
        (clusters(request, &filter))
    }
}

fn verdict(clusters: impl Iterator<Item = Health> + Clone, concerns: usize) -> (Tone, String) {
    let Some(worst) = clusters.clone().min() else {
        return (Tone::Quiet, "No clusters".into());
    };
    let (all, some) = (
        clusters.clone().count(),
        clusters.filter(|it| *it == worst).count(),
    );
    let is = if some == 1 { "is" } else { "are" };
    let words = format!(
        "{} of {} {is} {}",
        thousands(some),
        count(all, "cluster"),
        name_of(worst)
    );
    match worst {
        Health::Healthy if concerns > 0 => (
            Tone::Warn,
            format!("{words}, but the fleet needs attention"),
        ),
        _ => (worst.into(), words),
    }
}

fn totals(request: &PageRequest, filter: &ClusterFilter<'_>) -> Markup {
    let views = &filter.chosen;
    let sum: Totals = views.iter().filter_map(|it| it.totals).sum();
    let uncounted = views.iter().filter(|it| it.totals.is_none()).count();
    let shares = |name: &str, facet: Facet, good: &str| {
        let mut all = Vec::from_iter(views.iter().map(|it| facet.of(it, request.now)));
        all.sort();
        let link = |value: &str| request.url.with(&[(facet.names().0, value)]) + "#clusters";
        let value = html! { (count_link(all.iter().filter(|it| it.name == good).count(), &link(good))) small { " of " (thousands(all.len())) } };
        let parts = all
            .chunk_by(|a, b| a == b)
            .rev()
            .map(|it| (&it[0].class, it.len() as f64));
        figure(
            name,
            value,
            html! { (bar(parts)) (legend(all.iter().filter(|it| it.name != good), |it| link(&it.name))) },
        )
    };
    // The samples are of all this hub's clusters, and of no others.
    let series = request.fleet_state.series();
    let trend = |read| {
        sparkline(
            if filter.is_narrowed() || request.fleet_state.shards.is_some() {
                &[]
            } else {
                &series.0
            },
            read,
            request.now,
        )
    };
    let cost = sum
        .cost
        .usd_per_hour
        .map_or("Unknown".into(), |it| dollars(it.dollars()));
    html! {
        dl #totals .figures {
            (shares("Healthy", Facet::Health, "healthy"))
            (shares("In sync", Facet::Sync, "in-sync"))
            (figure("Nodes", count_link(sum.nodes, &filter.link("/nodes", &[])), html! {
                (trend(|it| Some(it.nodes as f64)))
                (thousands(sum.vcpu.to_f64() as usize)) " vCPU"
                @if let Some(share) = sum.spot_share() { ", " a href=(filter.link("/nodes", &[("nodes.capacity-type", "spot")])) { ((share * 100.0).round()) "% spot" } }
                @if uncounted > 0 { span .bad { "; " (count(uncounted, "cluster")) " not counted" } }
            }))
            (figure("Cost an hour", html! { a href=(request.url.with(&[("clusters.sort", "-hourly-cost")]) + "#clusters") { (cost) } }, html! {
                (trend(|it| it.usd_per_hour))
                @if sum.cost.unpriced_nodes > 0 { (count(sum.cost.unpriced_nodes, "node")) " with no price" } @else { "An estimate" }
            }))
        }
    }
}

fn rollout_panel(request: &PageRequest, report: &RolloutReport) -> Markup {
    html! {
        section #rollout .panel {
            div .heading { h2 { a href="/rollout" { "Rollout" } } (super::rollout::state(report)) }
            p .subject { (request.commit(&report.revision)) " " (report.subject.as_deref().unwrap_or_default()) }
            (pipeline::brief(report))
            p .note.origin { "From " (request.fleet_state.source().origin) }
        }
    }
}

fn attention_list(request: &PageRequest, concerns: &[AttentionItem<'_>]) -> Markup {
    let card = |it: &AttentionItem<'_>| {
        let more = match (it.cause, it.page) {
            (Some(cause), _) => url("/findings", [("findings.cause", cause)]),
            (_, Some(page)) => page.into(),
            _ => url("/drift", [("drift.sort", "state")]),
        };
        let about = html! {
            (cluster_links(it.clusters.iter().copied(), &more))
            @if let Some(object) = it.object.as_ref().filter(|it| it.contains('/') && !it.ends_with('*')) { span { (object) } }
            @if let Some(since) = it.since { span { (request.ago(since)) } }
        };
        let body = html! { p .brief { (request.prose(&capitalized(&it.message))) } a href=(more) { @if it.cause.is_some() { "Evidence and fix" } @else { "Details" } } };
        finding::card(it.severity, it.headline, &about, &body)
    };
    List::new(request, "attention", "Needs attention", concerns)
        .column("Severity", |it| Badge::from(it.severity))
        .column("Since", |it| it.since)
        .column("Code", |it| &it.what)
        .column("Headline", |it| it.headline)
        .hidden()
        .column("Message", |it| &it.message)
        .hidden()
        .column("Clusters", |it| {
            Vec::from_iter(it.clusters.iter().map(ToString::to_string))
        })
        .hidden()
        .per_page(6)
        .or_else("Nothing needs attention.")
        .cards(card)
}

fn clusters(request: &PageRequest, filter: &ClusterFilter<'_>) -> Markup {
    let mut views = Vec::from_iter(&filter.chosen);
    views.sort_by_key(|it| (it.status.health, it.drift.state));
    List::new(request, "clusters", "All clusters", views)
        .column("Cluster", |it| &it.status.name)
        .linked(|it| cluster_url(&it.status.name))
        .column("Health", |it| Badge::from(it.status.health))
        .column("Sync", |it| Badge::from(it.drift.state))
        .column("Revision", |it| it.revision.as_ref().map(Revision::short))
        .shown_as(
            |it| html! { @if let Some(revision) = &it.revision { (request.commit(&revision.id)) } },
        )
        .column("Nodes", |it| it.totals.map(|it| it.nodes))
        .linked(|it| nodes_url(&it.status.name, ""))
        .column("vCPU", |it| it.totals.map(|it| it.vcpu.to_f64()))
        .column("Hourly cost", |it| {
            it.totals.and_then(|it| it.cost.usd_per_hour)
        })
        .column("Kubernetes", |it| it.status.kubernetes_version.as_deref())
        .column("Karpenter", |it| it.status.karpenter_version.as_ref())
        .column("Labels", |it| {
            Vec::from_iter(
                it.labels
                    .iter()
                    .map(|(key, value)| format!("{key}={value}")),
            )
        })
        .table()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_green_only_when_all_is_known_and_well() {
        use Health::*;
        for (clusters, concerns, tone, words) in [
            (
                &[Healthy, Healthy][..],
                0,
                Tone::Good,
                "2 of 2 clusters are healthy",
            ),
            (
                &[Healthy],
                1,
                Tone::Warn,
                "1 of 1 cluster is healthy, but the fleet needs attention",
            ),
            (
                &[Healthy, Unknown, Degraded],
                0,
                Tone::Bad,
                "1 of 3 clusters is unknown",
            ),
            (
                &[Failing, Unknown, Failing],
                2,
                Tone::Bad,
                "2 of 3 clusters are failing",
            ),
            (&[], 0, Tone::Quiet, "No clusters"),
        ] {
            assert_eq!(
                verdict(clusters.iter().copied(), concerns),
                (tone, words.into())
            );
        }
    }
}
