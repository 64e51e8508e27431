//! The first page: what needs attention, then the totals, then every cluster.

use std::collections::BTreeMap;

use axum::extract::Query;
use axum::response::Response;
use maud::{Markup, html};

use super::filter::{Filter, Views};
use super::frame::PageRequest;
use super::parts::{ago, badge, cluster_links, cluster_url, figure};
use crate::decide::drift::DriftState;
use crate::decide::health::Health;
use crate::engine::FleetState;
use crate::model::humanize::{amount, count, tally, thousands};
use crate::model::snapshot::Revision;
use crate::report::{RolloutReport, Tone, with_code};
use crate::web::attention::AttentionItem;
use crate::web::detail;
use crate::web::overview::{Brief, Overview};

const MAX_CONCERNS: usize = 6;
/// A larger group shows only this many of its worst, and none that is well. The rest fold away.
const MAX_TILES: usize = 30;

pub async fn page(visit: PageRequest, Query(filter): Query<Filter>) -> Response {
    let content =
        detail::views(&visit.fleet_state).map(|all| content(&visit.fleet_state, &all, &filter));
    visit.page("Fleet", content)
}

fn content(fleet_state: &FleetState, all: &Views, filter: &Filter) -> Markup {
    let (views, rollout) = (filter.apply(all), fleet_state.rollout());
    let rollout = rollout.as_ref().map(|view| &view.report);
    let fleet = Overview::of(fleet_state.source(), &views, rollout);
    let (concerns, more) = (fleet.attention).split_at(fleet.attention.len().min(MAX_CONCERNS));
    html! {
        h1 { (fleet.source.fleet.as_deref().unwrap_or("Fleet")) }
        p .quiet {
            @if let Some(revision) = &fleet.source.revision {
                code { (revision.short()) } " " (revision.subject.as_deref().unwrap_or_default()) " · "
            }
            (fleet.source.origin)
        }
        section #attention aria-label="Needs attention" {
            @for concern in concerns { (concern) }
            @if !more.is_empty() {
                details #more-concerns { summary { (more.len()) " more" } @for concern in more { (concern) } }
            }
            @if all.is_empty() {
                p .empty { "No clusters yet. List them under " code { "clusters:" } " in fleet.yaml." }
            } @else if views.is_empty() {
                p .empty { "No cluster matches." }
            } @else if concerns.is_empty() {
                p .card.issue.is-good {
                    (badge(Tone::Good, "well")) " Nothing needs attention in " (count(views.len(), "cluster")) "."
                }
            }
        }
        (totals(&fleet))
        (filter.form(all, &views, true))
        @for ((_, name), members) in groups(&fleet.clusters, &filter.by, rollout) { (group(&name, members)) }
    }
}

impl maud::Render for AttentionItem<'_> {
    fn render(&self) -> Markup {
        let tone = Tone::from(self.severity);
        html! {
            article class={ "card issue is-" (tone.class()) } {
                p .links {
                    (badge(tone, &self.what)) (cluster_links(self.clusters.iter().copied()))
                    @if let Some(since) = self.since { small .quiet { "began " (ago(since)) } }
                }
                p {
                    @if let Some(object) = &self.object { strong { (object) } ": " }
                    (with_code(&self.message))
                    @if let Some(page) = self.page { " · " a .tight href=(page) { "See the " (page.trim_start_matches('/')) } }
                }
            }
        }
    }
}

fn totals(fleet: &Overview<'_>) -> Markup {
    let (sum, clusters) = (&fleet.totals, fleet.clusters.iter());
    let uncounted = clusters.clone().filter(|it| it.nodes.is_none()).count();
    let nodes = html! {
        (thousands(sum.nodes))
        small {
            (amount("cpu", sum.vcpu)) " vCPU"
            @if let Some(share) = sum.spot_share() { ", " ((share * 100.0).round()) "% spot" }
            @if uncounted > 0 { "; " (count(uncounted, "cluster")) " not counted" }
        }
    };
    let share = |well: usize, all: String| {
        html! { (thousands(well)) " of " (thousands(fleet.clusters.len())) small { (all) } }
    };
    let (health, sync) = (
        clusters.clone().map(|it| it.health),
        clusters.map(|it| it.state),
    );
    html! {
        dl #totals .figures {
            (figure("Healthy", share(health.clone().filter(|it| *it == Health::Healthy).count(), tally(health))))
            (figure("In sync", share(sync.clone().filter(|it| *it == DriftState::InSync).count(), tally(sync))))
            (figure("Nodes", nodes))
            @if let Some(price) = sum.cost.usd_per_hour {
                (figure("An hour, at list price", html! {
                    (price.to_string())
                    @if sum.cost.unpriced_nodes > 0 { small { (count(sum.cost.unpriced_nodes, "node")) " unpriced" } }
                }))
            }
        }
    }
}

/// By their place on the page, and their heading.
fn groups<'a>(
    clusters: &'a [Brief<'a>],
    label: &str,
    rollout: Option<&RolloutReport>,
) -> BTreeMap<(usize, String), Vec<&'a Brief<'a>>> {
    let place = |wave| rollout?.waves.iter().position(|it| it.name == wave);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        let key = match (cluster.labels.get(label), cluster.wave) {
            (Some(value), _) => (0, format!("{label}={value}")),
            (None, _) if !label.is_empty() => (1, format!("No {label}")),
            (None, Some(wave)) => (place(wave).unwrap_or_default(), format!("Wave {wave}")),
            (None, None) => (usize::MAX, "Clusters".into()),
        };
        groups.entry(key).or_default().push(cluster);
    }
    groups
}

fn group(name: &str, mut members: Vec<&Brief<'_>>) -> Markup {
    members.sort_by_key(|it| (tone(it) != Tone::Bad, it.health, it.state));
    let unwell = members.iter().filter(|it| tone(it) != Tone::Good).count();
    let (shown, folded) = members.split_at(match members.len() {
        all @ ..=MAX_TILES => all,
        _ => unwell.min(MAX_TILES),
    });
    html! {
        section id={ "group-" (name) } {
            h2 { (name) " " small .quiet { (count(members.len(), "cluster")) } }
            div .tiles { @for cluster in shown { (tile(cluster)) } }
            @if !folded.is_empty() {
                details id={ "rest-" (name) } {
                    summary {
                        (thousands(folded.len())) @if !shown.is_empty() { " more" } ": "
                        (tally(folded.iter().map(|it| it.health))) "; " (tally(folded.iter().map(|it| it.state)))
                    }
                    div .tiles { @for cluster in folded { (tile(cluster)) } }
                }
            }
        }
    }
}

fn tone(cluster: &Brief<'_>) -> Tone {
    match (cluster.health, cluster.state) {
        (Health::Failing | Health::Unknown, _) | (_, DriftState::Unknown) => Tone::Bad,
        (Health::Healthy, DriftState::InSync) => Tone::Good,
        _ => Tone::Warn,
    }
}

fn tile(cluster: &Brief<'_>) -> Markup {
    html! {
        a id={ "cluster-" (cluster.name) } class={ "tile is-" (tone(cluster).class()) } href=(cluster_url(cluster.name)) {
            strong { (cluster.name) }
            span {
                (badge(cluster.health.into(), cluster.health))
                @if cluster.health != Health::Unknown || cluster.state != DriftState::Unknown {
                    " " (badge(cluster.state.tone(), cluster.state))
                }
            }
            small .quiet {
                @if let Some(nodes) = cluster.nodes { (count(nodes, "node")) " " }
                @if let Some(revision) = cluster.revision { code { (Revision::shorten(revision)) } }
            }
        }
    }
}
