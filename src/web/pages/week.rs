//! A week's disruption budget, as a calendar.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use crate::model::humanize::count;
use crate::report::BudgetSpan;

const HOUR: SignedDuration = SignedDuration::from_hours(1);

pub fn calendar(week: &[BudgetSpan], now: Timestamp) -> Markup {
    let start = week.first().map_or(now, |span| span.from);
    let at = |hours: i32| start.checked_add(HOUR * hours).unwrap_or(start);
    html! {
        div .scroll tabindex="0" {
            table .week {
                thead { tr { th scope="col" { "UTC" } @for hour in 0..24 { th scope="col" { (hour) } } } }
                tbody {
                    @for day in 0..7 {
                        tr {
                            th scope="row" { (at(day * 24).strftime("%a %-d").to_string()) }
                            @for hour in day * 24..(day + 1) * 24 { (cell(week, at(hour), at(hour + 1), now)) }
                        }
                    }
                }
            }
        }
        p .quiet { "For the pool at its present size. ∞ is no cap at all, and * an hour in which it changes. The present hour is outlined." }
    }
}

/// Shows the most that may go at any time in the hour.
fn cell(week: &[BudgetSpan], from: Timestamp, until: Timestamp, now: Timestamp) -> Markup {
    let within = week
        .iter()
        .filter(|span| span.from < until && span.until > from);
    let most = within
        .clone()
        .map(|span| span.nodes.unwrap_or(usize::MAX))
        .max();
    let (class, text, words) = match most.unwrap_or_default() {
        0 => ("closed", "0".into(), "none".into()),
        usize::MAX => ("uncapped", "∞".into(), "no cap".into()),
        nodes if week.iter().any(|span| span.nodes > Some(nodes)) => {
            ("slowed", nodes.to_string(), count(nodes, "node"))
        }
        nodes => ("open", nodes.to_string(), count(nodes, "node")),
    };
    html! {
        td .(class).now[(from..until).contains(&now)] title=(words) { (text) @if within.count() > 1 { "*" } }
    }
}
