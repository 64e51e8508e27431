//! Every cluster as a tile, or in a large fleet as a small square.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::cluster_filter::{Category, ClusterFilter, Facet};
use super::widgets::choices;
use crate::engine::ClusterView;
use crate::model::humanize::{count, thousands};
use crate::report::RolloutReport;
use crate::web::pages::PageRequest;
use crate::web::pages::links::cluster_url;

const MAX_TILES: usize = 36;
const MAX_LARGE_SQUARES: usize = 400;

type Cell<'a> = (Category, &'a ClusterView);

pub fn panel(
    request: &PageRequest,
    filter: &ClusterFilter<'_>,
    rollout: Option<&RolloutReport>,
) -> Markup {
    let url = &request.url;
    let facet = Facet::named(url.get("colour")).unwrap_or(Facet::Health);
    let mut cells = Vec::from_iter(
        filter
            .chosen
            .iter()
            .map(|view| (facet.of(view, request.now), &**view)),
    );
    cells.sort_by(|a, b| a.0.cmp(&b.0));
    let size = match cells.len() {
        ..=MAX_TILES => "tiles",
        all if all <= MAX_LARGE_SQUARES => "squares",
        _ => "squares small",
    };
    html! {
        section #map .panel {
            div .heading {
                h2 { "Clusters" }
                (choices(url, ("Colour by", "colour", ""), facet.names().0, Facet::ALL.map(Facet::names)))
            }
            div .map-groups {
                @for ((_, name), members) in groups(request, &cells, rollout) {
                    div id={ "group-" (name) } {
                        h3 { (name) " " small { (thousands(members.len())) } }
                        div class=(size) data-roving {
                            @for (at, cell) in members.iter().enumerate() { @if size == "tiles" { (tile(cell)) } @else { (square(cell, at == 0)) } }
                        }
                    }
                }
            }
            @if cells.is_empty() {
                p .empty { @if filter.is_narrowed() { "No cluster matches." } @else { "No clusters yet. List them under " code { "clusters:" } " in fleet.yaml." } }
            }
            (legend(cells.iter().map(|it| &it.0), |it| url.with(&[(facet.names().0, &it.name)])))
            (filter.form("#map", Some(("by", grouping(request, filter)))))
        }
    }
}

/// Each category with its count, as a link to what it counts.
pub fn legend<'a>(
    all: impl Iterator<Item = &'a Category>,
    link: impl Fn(&Category) -> String,
) -> Markup {
    let mut counts = BTreeMap::<_, usize>::new();
    all.for_each(|it| *counts.entry(it).or_default() += 1);
    html! {
        p .legend { @for (it, number) in counts { a class=(it.class) href=(link(it)) { (it.name) " " strong { (thousands(number)) } } } }
    }
}

fn grouping(request: &PageRequest, filter: &ClusterFilter<'_>) -> Markup {
    let by = request.url.get("by");
    let labels = filter
        .chosen
        .iter()
        .flat_map(|view| view.labels.keys())
        .map(String::as_str);
    let keys = BTreeSet::from_iter(labels.chain(Facet::ALL.map(|it| it.names().0)).chain([by]));
    html! {
        select name="by" aria-label="Group by" {
            @for key in keys { option value=(key) selected[key == by] { "By " (if key.is_empty() { "wave" } else { key }) } }
        }
    }
}

/// By their place on the page, and their heading. A label comes before a facet of its name.
fn groups<'a>(
    request: &PageRequest,
    cells: &'a [Cell<'a>],
    rollout: Option<&RolloutReport>,
) -> BTreeMap<(usize, String), Vec<&'a Cell<'a>>> {
    let by = request.url.get("by");
    let facet =
        Facet::named(by).filter(|_| cells.iter().all(|(_, view)| !view.labels.contains_key(by)));
    let waves = rollout
        .iter()
        .filter(|it| it.gated)
        .flat_map(|it| &it.waves)
        .enumerate();
    let waves = BTreeMap::from_iter(waves.flat_map(|(at, wave)| {
        wave.clusters
            .iter()
            .map(move |it| (&it.name, (at, &wave.name)))
    }));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for cell @ (_, view) in cells {
        let key = match (facet, view.labels.get(by), waves.get(&view.status.name)) {
            (Some(facet), ..) => (0, facet.of(view, request.now).name),
            (_, Some(value), _) => (0, format!("{by}={value}")),
            _ if !by.is_empty() => (1, format!("No {by}")),
            (.., Some((at, wave))) => (*at, format!("Wave {wave}")),
            (.., None) => (usize::MAX, "All".into()),
        };
        groups.entry(key).or_default().push(cell);
    }
    groups
}

fn tile((category, view): &Cell<'_>) -> Markup {
    html! {
        a id={ "cluster-" (view.status.name) } class=(category.class) href=(cluster_url(&view.status.name)) {
            strong { (view.status.name) }
            span { (category.name) }
            small { @match view.totals { Some(it) => (count(it.nodes, "node")), None => "nodes unknown" } }
        }
    }
}

fn square((category, view): &Cell<'_>, is_first: bool) -> Markup {
    let name = &view.status.name;
    html! { a class=(category.class) href=(cluster_url(name)) tabindex=(i8::from(is_first) - 1) aria-label={ (name) ": " (category.name) } {} }
}
