//! The page: every cluster's sync state, health and drift, with those in trouble first.

use std::sync::Arc;

use axum::extract::State;
use maud::{DOCTYPE, Markup, html};

use super::Site;
use crate::fleet::Mode;
use crate::health::{Finding, Health, Pool};
use crate::hub::{Board, ClusterView, SourceView};
use crate::report::{ChangeReport, DriftState, FindingReport, ObjectDrift, Tone};
use crate::words::{count, name_of, tally, thousands};

pub async fn page(State(site): State<Arc<Site>>) -> Markup {
    let source = site.board.source();
    let name = source.fleet.as_deref().unwrap_or("Fleet");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) " · Fleetwright" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="dashboard.css";
                script src="dashboard.js" defer {}
            }
            body {
                p #offline .banner role="alert" hidden {
                    "The hub is not answering. What you see below is out of date."
                }
                main {
                    (heading(name, &source))
                    (own_faults(&site.board))
                    @match site.board.clusters() {
                        None => p .quiet { "Reading the repository…" },
                        Some(views) if views.is_empty() => p .quiet {
                            "No clusters yet. List them under " code { "clusters:" } " in fleet.yaml."
                        },
                        Some(views) => (fleet(views)),
                    }
                }
            }
        }
    }
}

fn heading(name: &str, source: &SourceView) -> Markup {
    html! {
        header {
            h1 { span .quiet { "Fleetwright / " } (name) }
            p .quiet {
                (source.origin)
                @if let Some(revision) = &source.revision {
                    " · " code { (revision.short()) } " " (revision.subject.as_deref().unwrap_or_default())
                }
            }
        }
        @if let Some(error) = &source.fetch_error {
            p .banner {
                strong { "The repository cannot be read, so newer commits may exist. " } (error)
                @if let Some(time) = source.fetched_at { " Last read " (format!("{time:.0}")) "." }
            }
        }
        @if let Some(error) = &source.error {
            p .banner { strong { "The newest revision cannot be used. " } (error) }
        }
    }
}

fn own_faults(board: &Board) -> Markup {
    let store = board.store.status();
    html! {
        @if let Some(error) = &store.error {
            p .banner {
                strong { "History is not being stored. " } "The fault is in " (error) "."
                @if store.dropped > 0 { " Entries lost: " (store.dropped) "." }
            }
        }
        @if let Some(error) = board.commit_status_error() {
            p .banner { strong { "Commit statuses are not being set: " } (error) "." }
        }
        @for receiver in board.receivers() {
            @if let Some(error) = &receiver.error {
                p .banner { strong { "Alerts are not reaching " (receiver.name) ": " } (error) "." }
            }
        }
    }
}

fn fleet(mut views: Vec<Arc<ClusterView>>) -> Markup {
    views.sort_by_key(|view| (view.status.health, view.drift.state));
    let nodes: usize = views.iter().filter_map(|view| view.status.nodes()).sum();
    let uncounted = views
        .iter()
        .filter(|view| view.status.nodes().is_none())
        .count();
    html! {
        dl .totals {
            div { dt { "Clusters" } dd { (thousands(views.len())) } }
            div { dt { "Health" } dd { (tally(views.iter().map(|view| view.status.health))) } }
            div { dt { "Sync" } dd { (tally(views.iter().map(|view| view.drift.state))) } }
            div {
                dt { "Nodes" }
                dd { (thousands(nodes)) @if uncounted > 0 { ", and " (count(uncounted, "cluster")) " unknown" } }
            }
        }
        @for view in &views { (cluster(view)) }
    }
}

fn cluster(view: &ClusterView) -> Markup {
    let (drift, status) = (&view.drift, &view.status);
    let troubled = status.health != Health::Healthy || drift.state != DriftState::InSync;
    // The two reports usually fail for one reason.
    let other_error = (status.error.as_ref())
        .filter(|error| drift.error.as_ref().is_none_or(|all| !all.contains(*error)));
    html! {
        details .cluster id={ "cluster-" (drift.name) } open[troubled] {
            summary {
                h2 { (drift.name) }
                span { span .quiet { "health " } (badge(status.health.into(), &name_of(status.health))) }
                span { span .quiet { "sync " } (badge(drift.state.tone(), &name_of(drift.state))) }
                span .facts .quiet {
                    @if let Some(nodes) = status.nodes() { span { (count(nodes, "node")) } }
                    @if view.mode == Mode::Observe { span { "observed only" } }
                    @for (key, value) in &view.labels { span { (key) "=" (value) } }
                    @if let Some(revision) = &view.revision { code { (revision.short()) } }
                }
            }
            @for error in drift.error.iter().chain(other_error) { p .banner { (error) } }
            ul {
                @for item in &status.findings { (finding(item)) }
                @for item in &view.plan.findings { (fault_in_git(item)) }
                @for item in &view.plan.changes { (change(item)) }
            }
            @if drift.faults().next().is_some() {
                (table(&["Object", "State", "Field", "Git", "Live", "Changed by"], drift.faults().map(drift_rows)))
            }
            @if !status.pools.is_empty() {
                (table(&["Pool", "Ready", "Class", "Nodes", "CPU", "Memory", "Other limits"], status.pools.iter().map(pool_row)))
            }
        }
    }
}

fn finding(finding: &Finding) -> Markup {
    html! {
        li {
            (badge(finding.severity.into(), &name_of(finding.code))) " "
            strong { (finding.object.to_string()) } ": " (with_code(&finding.message))
            ul {
                @for said in &finding.evidence { li { q { (said) } } }
                @if !finding.advice.is_empty() { li { (with_code(&finding.advice)) } }
            }
        }
    }
}

fn fault_in_git(finding: &FindingReport) -> Markup {
    html! {
        li {
            (badge(finding.severity.into(), &name_of(finding.code))) " "
            strong { (finding.place()) } ": " (with_code(&finding.message))
        }
    }
}

fn change(change: &ChangeReport) -> Markup {
    html! {
        li {
            (badge(change.tone(), &change.describe_state())) " " (name_of(change.action)) " "
            strong { (change.id()) }
            @if let Some(message) = &change.message { ": " (with_code(message)) }
        }
    }
}

fn drift_rows(object: &ObjectDrift) -> Markup {
    let lead = html! {
        td { (object.kind) "/" (object.name) }
        td { (badge(object.tone(), &name_of(object.state))) }
    };
    html! {
        @if object.fields.is_empty() { tr { (lead) td colspan="4" {} } }
        @for field in &object.fields {
            @let [live, desired] = field.texts();
            tr {
                (lead)
                td { code { (field.path.to_string()) } }
                td { code { (desired) } }
                td { code { (live) } }
                td { @if field.drifted { (field.writer().unwrap_or_default()) } }
            }
        }
    }
}

fn pool_row(pool: &Pool) -> Markup {
    html! {
        tr {
            td { (pool.name) }
            td { (badge(pool.ready.into(), &name_of(pool.ready))) }
            td { (pool.class.as_deref().unwrap_or_default()) }
            td { (pool.describe_nodes()) }
            td { (pool.describe_usage("cpu")) }
            td { (pool.describe_usage("memory")) }
            td { (pool.describe_other_limits()) }
        }
    }
}

fn table(header: &[&str], rows: impl Iterator<Item = Markup>) -> Markup {
    html! {
        div .scroll {
            table {
                thead { tr { @for name in header { th { (name) } } } }
                tbody { @for row in rows { (row) } }
            }
        }
    }
}

fn badge(tone: Tone, text: &str) -> Markup {
    let class = match tone {
        Tone::Plain | Tone::Quiet => "badge",
        Tone::Good => "badge good",
        Tone::Warn => "badge warn",
        Tone::Bad => "badge bad",
    };
    html! { span class=(class) { (text) } }
}

/// Our messages put commands between backticks.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
