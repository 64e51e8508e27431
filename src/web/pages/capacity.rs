//! The fleet's capacity, now and over time.

use std::cmp::Reverse;

use axum::extract::Query;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::chart::Chart;
use super::frame::PageRequest;
use super::parts::{card_of, cluster_link};
use crate::decide::capacity::Sample;
use crate::model::humanize::{amount, count, thousands};
use crate::web::detail::{CapacityDetail, ClusterTotals};

const RANGES: [(&str, u16); 4] = [("Hour", 1), ("Day", 24), ("Week", 168), ("30 days", 720)];
const MAX_ROWS: usize = 50;

type Reading = fn(&Sample) -> Option<f64>;

/// Each with its unit.
const LEVELS: [(&str, &str, Reading); 4] = [
    ("Nodes", "", |it| Some(it.nodes as f64)),
    ("vCPU", "", |it| Some(it.vcpu)),
    ("Spot share", "%", |it| {
        (it.nodes > 0).then(|| 100.0 * it.spot_nodes as f64 / it.nodes as f64)
    }),
    ("Dollars an hour, at list price", "", |it| it.usd_per_hour),
];
const RATES: [(&str, &str, Reading); 2] = [
    ("Mean time from claim to ready", " s", |it| {
        (it.launches > 0).then(|| it.launch_seconds as f64 / it.launches as f64)
    }),
    ("Failed launches a minute", "", |it| {
        (it.seconds > 0).then(|| 60.0 * it.failures as f64 / it.seconds as f64)
    }),
];

#[derive(Deserialize)]
pub struct Range {
    hours: Option<u16>,
}

pub async fn page(visit: PageRequest, Query(range): Query<Range>) -> Response {
    let hours = range.hours.unwrap_or(24);
    let content = CapacityDetail::of(&visit.fleet_state).map(|capacity| content(capacity, hours));
    visit.page("Capacity", content)
}

fn content(capacity: CapacityDetail, hours: u16) -> Markup {
    let CapacityDetail {
        now,
        mut samples,
        mut clusters,
    } = capacity;
    samples.retain(|it| now.time.duration_since(it.time).as_hours() < hours.into());
    samples.push(now);
    clusters.sort_by_key(|it| it.totals.map(|sum| Reverse(sum.nodes)));
    let header = ["Cluster", "Nodes", "vCPU", "Memory", "GPUs", "Spot", "Cost"];
    let charts = LEVELS
        .iter()
        .chain(&RATES)
        .map(|(title, unit, read)| Chart::new(title, unit, &samples, *read));
    html! {
        h1 { "Capacity" }
        nav .links aria-label="Time range" {
            @for (name, range) in RANGES {
                a href={ "?hours=" (range) } aria-current=[(range == hours).then_some("true")] { (name) }
            }
        }
        section #doubts {
            @if now.clusters_unknown > 0 {
                p .banner { "These figures leave out " (count(now.clusters_unknown, "cluster")) " whose nodes cannot be read." }
            }
            @if now.usd_per_hour.is_none() { p .quiet { "Cost needs a " code { "catalog:" } " with prices in fleet.yaml." } }
            @if samples.len() == 1 { p .empty { "The hub takes a sample each minute. The charts begin with its first." } }
        }
        div #charts .columns { @for chart in charts { (chart) } }
        h2 { "By cluster" }
        (card_of(&header, clusters.iter().take(MAX_ROWS).map(row), "No clusters yet."))
        @if clusters.len() > MAX_ROWS {
            p .quiet { "The unread and the largest, of " (count(clusters.len(), "cluster")) ". " code { "fleetwright capacity" } " has all." }
        }
    }
}

fn row(cluster: &ClusterTotals) -> Markup {
    html! {
        tr {
            td { (cluster_link(&cluster.name)) }
            @match cluster.totals {
                None => td .bad colspan="6" { "unknown" },
                Some(sum) => {
                    td { (thousands(sum.nodes)) }
                    td { (amount("cpu", sum.vcpu)) }
                    td { (amount("memory", sum.memory)) }
                    td { (amount("gpu", sum.gpus)) }
                    td { @if let Some(share) = sum.spot_share() { ((share * 100.0).round()) "%" } }
                    td .wide { (sum.cost.describe().unwrap_or_default()) }
                }
            }
        }
    }
}
