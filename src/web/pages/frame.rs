//! What surrounds every page: the navigation, who is signed in, and what must show everywhere.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use maud::{DOCTYPE, Markup, html};

use super::{PageRequest, emergency};
use crate::model::humanize::{list, name_of};
use crate::report::with_code;
use crate::web::Refusal;
use crate::web::access::Caller;

/// Each with its path, and its icon as an SVG path on a grid of 16.
const PAGES: [(&str, &str, &str); 9] = [
    ("Fleet", "/", "M2 2h5v5H2zM9 2h5v5H9zM2 9h5v5H2zM9 9h5v5H9z"),
    (
        "Findings",
        "/findings",
        "M8 2l6.5 12h-13zM8 6.5v3.5M8 12v.1",
    ),
    ("Rollout", "/rollout", "M2 3l5 5-5 5M9 3l5 5-5 5"),
    ("Drift", "/drift", "M2 6h12M2 10h12M11 2L5 14"),
    (
        "Pools",
        "/pools",
        "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
    ),
    (
        "Nodes",
        "/nodes",
        "M2 3h12v4H2zM2 9h12v4H2zM4.5 5v.1M4.5 11v.1",
    ),
    ("Capacity", "/capacity", "M2 2v12h12M5 10l3-4 2 2 4-5"),
    (
        "Images",
        "/images",
        "M8 1.5l6 3v7l-6 3-6-3v-7zM2 4.5l6 3 6-3M8 7.5v7",
    ),
    (
        "History",
        "/history",
        "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 5v3l2 2",
    ),
];
const LOGO: &str = "M2 3h12M2 8h8M2 13h4";

pub async fn not_found(request: PageRequest) -> Response {
    if request.url.path.starts_with("/api/") {
        return (StatusCode::NOT_FOUND, "there is no such route\n").into_response();
    }
    let missing = (StatusCode::NOT_FOUND, "there is no such page".into());
    request.page("Not found", Err(missing))
}

impl PageRequest {
    /// A refusal is a page like any other, so that it fixes itself when the hub can answer.
    pub(super) fn page(mut self, title: &str, content: Result<Markup, Refusal>) -> Response {
        let (status, content) = match (self.csv.take(), content) {
            (Some(Ok(csv)), Ok(_)) => {
                let file = format!(
                    "attachment; filename=\"{}.csv\"",
                    super::encoded(self.url.get("csv"))
                );
                return (
                    [
                        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
                        (header::CONTENT_DISPOSITION, &file),
                    ],
                    csv,
                )
                    .into_response();
            }
            (Some(Err(why)), _) => return (StatusCode::INTERNAL_SERVER_ERROR, why).into_response(),
            (_, Ok(content)) => (StatusCode::OK, content),
            (_, Err((status, why))) => (
                status,
                html! { h1 { (title) } p .empty { "Nothing to show: " (with_code(why.trim())) "." } },
            ),
        };
        let csrf = match &self.caller {
            Caller::Session { csrf, .. } => Some(csrf),
            Caller::Local | Caller::Bearer(_) => None,
        };
        let fleet = self
            .fleet_state
            .source()
            .fleet
            .unwrap_or("Fleetwright".into());
        let body = html! {
            div #status {
                p #offline role="alert" hidden { "The hub is not answering. What you see is out of date." }
                div #notice role="status" hidden { span {} button type="button" data-dismiss { "Dismiss" } }
            }
            div #app data-role=(name_of(self.caller.role())) data-csrf=[csrf] {
                (self.header(&fleet, csrf.is_some()))
                main #main {
                    div #faults { (self.faults()) }
                    div #in-force-summary { (emergency::summary(&self)) }
                    (content)
                }
            }
            (self.dialog())
            div #tip aria-hidden="true" hidden {}
            script type="module" src="/dashboard.js" {}
        };
        (status, document(&format!("{title} · {fleet}"), &body)).into_response()
    }

    fn header(&self, fleet: &str, has_session: bool) -> Markup {
        let section = match self.url.path.split('/').nth(1) {
            Some("clusters") | None => "",
            Some(section) => section,
        };
        let query = Some(self.url.get("q")).filter(|_| section == "search");
        html! {
            header .top {
                a .skip href="#main" { "Skip to the content" }
                a .brand href="/" { (icon(LOGO)) span { "Fleetwright" small { (fleet) } } }
                form .search role="search" aria-label="The fleet" action="/search" autocomplete="off" {
                    input #search type="search" name="q" value=[query] aria-label="Search the fleet" placeholder="Search";
                }
                nav aria-label="Pages" {
                    @for (name, path, shape) in PAGES {
                        a href=(path) aria-current=[(path[1..] == *section).then_some("page")] { (icon(shape)) (name) }
                    }
                }
                div .session {
                    span #live {}
                    @if let Some(user) = self.caller.user() {
                        span #user { (user.name) ", " (name_of(user.role)) }
                        @if has_session { button #sign-out type="button" { "Sign out" } }
                    }
                }
            }
        }
    }

    /// Outside of what is updated, so that the question does not change while it is being read.
    fn dialog(&self) -> Markup {
        html! {
            dialog #confirm aria-label="Confirm" {
                form method="dialog" {
                    div #question {}
                    @if self.caller.user().is_none() {
                        label { "Your name, for the history" input #by required pattern=".*\\S.*" maxlength="100" autocomplete="username"; }
                    }
                    p .row {
                        button #yes .primary value="yes" { "Yes" }
                        button value="no" formnovalidate autofocus { "Cancel" }
                    }
                }
            }
        }
    }

    fn faults(&self) -> Markup {
        let (state, source) = (&self.fleet_state, self.fleet_state.source());
        let fault =
            |what: &str, why: &str| html! { p .banner { strong { (what) } " " (with_code(why)) } };
        let store = state.store.status();
        html! {
            @if let Some(text) = &self.banner { p .banner.is-plain { (text) } }
            @if let Some(shards) = &state.shards {
                p .banner.is-plain.row {
                    span { "This is the shard " strong { (shards.own) } ". Fleet and Findings cover every shard, and the other pages only this one." }
                    @for other in shards.others() { @if let Some(url) = &other.url { a href=(url) { (other.name) } } }
                }
            }
            @if let Some(error) = &source.fetch_error {
                p .banner {
                    strong { "The repository cannot be read, so newer commits may exist. " } (error)
                    @if let Some(time) = source.fetched_at { " Last read " (self.ago(time)) "." }
                }
            }
            @if let Some(error) = &source.error { p .banner { strong { "The newest revision cannot be used. " } (error) } }
            @if let Some(error) = &source.kubeconfig_error { (fault("An earlier kubeconfig is still in use:", error)) }
            @if let Some(error) = &source.discovery_error { (fault("The list of clusters may be out of date:", error)) }
            @if !source.vanished.is_empty() {
                (fault("No longer discovered:", &format!("{}. Nothing in them was deleted.", list(source.vanished.keys(), 8))))
            }
            @if let Some(error) = &store.error {
                p .banner {
                    strong { "History is not being stored. " } "The fault is in " (error) "."
                    @if store.dropped > 0 { " Entries lost: " (store.dropped) "." }
                }
            }
            @if let Some(error) = state.commit_status_error() { (fault("Commit statuses are not being set:", &error)) }
            @for receiver in state.receivers() {
                @if let Some(error) = &receiver.error { (fault(&format!("Alerts are not reaching {}:", receiver.name), error)) }
            }
        }
    }
}

fn icon(shape: &str) -> Markup {
    html! { svg .icon viewBox="0 0 16 16" aria-hidden="true" { path d=(shape) {} } }
}

pub fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/dashboard.css";
            }
            body { (body) }
        }
    }
}
