//! A week of a pool's disruption budgets, for each reason.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::list::List;
use crate::model::humanize::count;
use crate::model::karpenter::{PoolSpec, Reason, WEEK};
use crate::report::BudgetSpan;
use crate::web::pages::PageRequest;

const MOMENT: &str = "%a %H:%M";
/// A schedule can open and close each minute.
const MAX_DRAWN: usize = 200;

pub fn panels(request: &PageRequest, pool: PoolSpec<'_>, nodes: usize) -> Markup {
    let weeks = Reason::ALL.map(|it| {
        (
            format!("{it:?}"),
            BudgetSpan::week(pool, it, nodes, request.now),
        )
    });
    let start = weeks[0].1.first().map_or(request.now, |it| it.from);
    let place =
        |time: Timestamp| 100.0 * time.duration_since(start).as_secs_f64() / WEEK.as_secs_f64();
    let hours =
        (0..7 * 24 * 4).filter_map(|it| start.checked_add(SignedDuration::from_mins(15 * it)).ok());
    let midnights = Vec::from_iter(hours.filter(|it| request.local(*it, "%H%M") == "0000"));
    let row = |week: &[BudgetSpan]| {
        html! {
            svg .week data-roving {
                @for (at, span) in week.iter().take(MAX_DRAWN).enumerate() {
                    @let (from, width) = (place(span.from), (place(span.until) - place(span.from)).max(0.25));
                    rect class=(class(span, week)) x=(format!("{from:.2}%")) width=(format!("{width:.2}%")) height="100%" role="img" tabindex=(i8::from(at == 0) - 1)
                        aria-label={ (request.local(span.from, MOMENT)) " to " (request.local(span.until, MOMENT)) ": " (allowed(span)) } {}
                }
                @for span in week.iter().take(MAX_DRAWN).filter(|it| place(it.until) - place(it.from) > 4.0) {
                    text x=(format!("{:.2}%", f64::midpoint(place(span.from), place(span.until)))) y="50%" aria-hidden="true" { (span.nodes.map_or("∞".into(), |it| it.to_string())) }
                }
                line .now x1=(format!("{:.2}%", place(request.now))) x2=(format!("{:.2}%", place(request.now))) y2="100%" {}
            }
        }
    };
    let rows = weeks.iter().flat_map(|(reason, week)| {
        week.iter()
            .filter(|it| it.until > request.now)
            .map(move |it| (reason, it))
    });
    let windows = List::new(request, "windows", "Budget windows", rows)
        .column("Reason", |(reason, _)| reason)
        .column("From", |(_, it)| it.from)
        .shown_as(|(_, it)| request.time(it.from))
        .column("Until", |(_, it)| it.until)
        .shown_as(|(_, it)| request.time(it.until))
        .column("At once", |(_, it)| allowed(it))
        .per_page(10);
    html! {
        section #budget .panel {
            div .heading { h2 { "Nodes that may go at once" } }
            div .weeks {
                span {}
                svg .days aria-hidden="true" { @for day in midnights { text x=(format!("{:.2}%", place(day))) y="70%" { (request.local(day, "%a")) } } }
                @for (reason, week) in &weeks { span { (reason) } (row(week)) }
            }
            p .note { "For the pool at its present size. The line marks now." }
            details open[request.url.all().any(|it| it.0.starts_with("windows."))] { summary { "As a list" } (windows.table()) }
        }
    }
}

fn allowed(span: &BudgetSpan) -> String {
    match span.nodes {
        None => "no cap".into(),
        Some(0) => "blocked".into(),
        Some(nodes) => count(nodes, "node"),
    }
}

fn class(span: &BudgetSpan, week: &[BudgetSpan]) -> &'static str {
    match span.nodes {
        None => "uncapped",
        Some(0) => "blocked",
        nodes if week.iter().any(|it| it.nodes.is_none() || it.nodes > nodes) => "slowed",
        Some(_) => "allowed",
    }
}
