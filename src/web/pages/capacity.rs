//! The fleet's capacity and cost over time.

use axum::response::Response;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::components::chart::{Chart, Reading};
use super::components::text::{dollars, number};
use super::components::widgets::{choices, unread};
use super::{PageRequest, cost};
use crate::decide::capacity::Sample;
use crate::decide::timeline::Record;
use crate::web::Refusal;

const RANGES: [(&str, &str); 4] = [
    ("1", "Hour"),
    ("24", "Day"),
    ("168", "Week"),
    ("720", "30 days"),
];
const USUAL_HOURS: u16 = 168;
const MAX_COMMITS: u16 = 100;

/// A title, and how values are written and read.
type Measure = (&'static str, fn(f64) -> String, Reading);

const CHARTS: [Measure; 6] = [
    ("Nodes", number, |it| Some(it.nodes as f64)),
    ("vCPU", number, |it| Some(it.vcpu)),
    ("Cost an hour", dollars, |it| it.usd_per_hour),
    (
        "Spot share",
        |it| format!("{it:.0}%"),
        |it| (it.nodes > 0).then(|| 100.0 * it.spot_nodes as f64 / it.nodes as f64),
    ),
    (
        "Mean time from claim to ready",
        |it| format!("{it:.0} s"),
        |it| (it.launches > 0).then(|| it.launch_seconds as f64 / it.launches as f64),
    ),
    ("Failed launches a minute", number, |it| {
        (it.seconds > 0).then(|| 60.0 * it.failures as f64 / it.seconds as f64)
    }),
];

pub async fn page(request: PageRequest) -> Response {
    let content = content(&request).await;
    request.page("Capacity", content)
}

async fn content(request: &PageRequest) -> Result<Markup, Refusal> {
    let (views, given) = (request.views()?, request.url.get("hours"));
    let asked = given.parse().ok().filter(|it| (1..=720).contains(it));
    let hours: u16 = asked.unwrap_or(USUAL_HOURS);
    let since = |hours: u16| {
        request
            .now
            .checked_sub(SignedDuration::from_hours(hours.into()))
            .unwrap_or(request.now)
    };
    let earliest = since(hours.max(USUAL_HOURS));
    let commits = request.commits(Some(earliest), MAX_COMMITS).await;
    let now = Sample::of(request.now, views.iter().map(|view| view.totals));
    let series = request.fleet_state.series();
    let mut samples = Vec::from_iter(
        series
            .0
            .iter()
            .filter(|it| it.time >= since(hours))
            .copied(),
    );
    samples.push(now);
    let breakdown = cost::panels(request, &views, hours.max(USUAL_HOURS) / 24, &commits).await;
    Ok(html! {
        div .title { h1 { "Capacity and cost" } (choices(&request.url, ("Time range", "hours", ""), &hours.to_string(), RANGES)) }
        @if asked.is_none() && !given.is_empty() { p .banner.is-warn { "The range must be 1 to 720 hours, so a week is shown." } }
        (unread(now.clusters_unknown))
        div #charts .charts { @for chart in CHARTS { (level(request, chart, since(hours), &samples, &commits)) } }
        p .note.row {
            span { "The whole fleet. A dotted line leaves out a cluster that was unknown, and a gap is when the hub was down. Upright lines are commits." }
            @if samples.len() == 1 { span { "The hub takes a sample each minute." } }
        }
        (breakdown)
    })
}

fn level(
    request: &PageRequest,
    (title, format, read): Measure,
    since: Timestamp,
    samples: &[Sample],
    commits: &[Record],
) -> Markup {
    let chart = Chart {
        request,
        span: since..request.now,
        commits,
        format,
    };
    html! {
        figure .panel {
            figcaption { (title) @if let Some(last) = samples.iter().rev().take(2).find_map(read) { strong { (format(last)) } } }
            @if samples.iter().any(|it| read(it).is_some()) { (chart.line(samples, read)) } @else { p .empty { "Nothing is known for this time." } }
        }
    }
}
