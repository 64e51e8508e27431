//! What surrounds every page: the navigation, who is signed in, and the hub's own faults.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::request::Parts;
use maud::{DOCTYPE, Markup, html};

use super::parts::ago;
use crate::engine::{FleetState, SourceView};
use crate::model::humanize::{list, name_of};
use crate::report::with_code;
use crate::web::access::Caller;
use crate::web::{Refusal, WebState};

const TABS: [(&str, &str); 5] = [
    ("Fleet", "/"),
    ("Drift", "/drift"),
    ("Rollout", "/rollout"),
    ("Capacity", "/capacity"),
    ("History", "/history"),
];

/// A request that the guard has let through with a role.
pub struct PageRequest {
    pub fleet_state: Arc<FleetState>,
    pub caller: Caller,
}

impl FromRequestParts<Arc<WebState>> for PageRequest {
    type Rejection = StatusCode;

    async fn from_request_parts(
        parts: &mut Parts,
        site: &Arc<WebState>,
    ) -> Result<Self, StatusCode> {
        let caller = parts.extensions.remove::<Option<Caller>>().flatten();
        Ok(Self {
            fleet_state: Arc::clone(&site.fleet_state),
            caller: caller.ok_or(StatusCode::FORBIDDEN)?,
        })
    }
}

pub async fn not_found(visit: PageRequest, uri: http::Uri) -> Response {
    if uri.path().starts_with("/api/") {
        return (StatusCode::NOT_FOUND, "there is no such route\n").into_response();
    }
    let missing = (StatusCode::NOT_FOUND, "there is no such page".into());
    visit.page("Not found", Err(missing))
}

impl PageRequest {
    /// A refusal is a page like any other, so that it fixes itself when the hub can answer.
    pub fn page(&self, title: &str, content: Result<Markup, Refusal>) -> Response {
        let (status, content) = match content {
            Ok(content) => (StatusCode::OK, content),
            Err((status, why)) => (
                status,
                html! { h1 { (title) } p .empty { "Nothing to show: " (with_code(why.trim())) "." } },
            ),
        };
        let source = self.fleet_state.source();
        let csrf = match &self.caller {
            Caller::Session { csrf, .. } => Some(csrf),
            Caller::Local | Caller::Bearer(_) => None,
        };
        let body = html! {
            a .skip href="#main" { "Skip to the content" }
            header .top {
                a .brand href="/" { "Fleetwright" }
                nav aria-label="Pages" {
                    @for (name, path) in TABS {
                        a href=(path) aria-current=[(name == title).then_some("page")] { (name) }
                    }
                }
                span #live .quiet {}
                @if let Some(user) = self.caller.user() {
                    span #user .quiet { (user.name) ", " (name_of(user.role)) }
                    @if csrf.is_some() { button #sign-out type="button" { "Sign out" } }
                }
            }
            p #offline .banner role="alert" hidden {
                "The hub is not answering. What you see below is out of date."
            }
            p #notice role="status" hidden {}
            main #main data-role=(name_of(self.caller.role())) data-csrf=[csrf] {
                div #faults { (faults(&self.fleet_state, &source)) }
                (content)
            }
            (self.confirmation())
            script src="/dashboard.js" {}
        };
        let fleet = source.fleet.as_deref().unwrap_or("Fleetwright");
        (status, document(&format!("{title} · {fleet}"), &body)).into_response()
    }

    /// Outside `main`, so that no update changes the question while it is being read.
    fn confirmation(&self) -> Markup {
        html! {
            dialog #confirm aria-labelledby="question" {
                form method="dialog" {
                    p #question {}
                    @if self.caller.user().is_none() {
                        label { "Your name, for the history" input #by required maxlength="100" autocomplete="username"; }
                    }
                    p .links {
                        button #yes .primary value="yes" {}
                        button value="no" formnovalidate autofocus { "Cancel" }
                    }
                }
            }
        }
    }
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

fn faults(fleet_state: &FleetState, source: &SourceView) -> Markup {
    let store = fleet_state.store.status();
    html! {
        @if let Some(error) = &source.fetch_error {
            p .banner {
                strong { "The repository cannot be read, so newer commits may exist. " } (error)
                @if let Some(time) = source.fetched_at { " Last read " (ago(time)) "." }
            }
        }
        @if let Some(error) = &source.error {
            p .banner { strong { "The newest revision cannot be used. " } (error) }
        }
        @if let Some(error) = &source.kubeconfig_error {
            p .banner { strong { "An earlier kubeconfig is still in use: " } (error) "." }
        }
        @if let Some(error) = &source.discovery_error {
            p .banner { strong { "The list of clusters may be out of date: " } (with_code(error)) "." }
        }
        @if !source.vanished.is_empty() {
            p .banner { strong { "No longer discovered: " } (list(source.vanished.keys(), 8)) ". Nothing in them was deleted." }
        }
        @if let Some(error) = &store.error {
            p .banner {
                strong { "History is not being stored. " } "The fault is in " (error) "."
                @if store.dropped > 0 { " Entries lost: " (store.dropped) "." }
            }
        }
        @if let Some(error) = fleet_state.commit_status_error() {
            p .banner { strong { "Commit statuses are not being set: " } (error) "." }
        }
        @for receiver in fleet_state.receivers() {
            @if let Some(error) = &receiver.error {
                p .banner { strong { "Alerts are not reaching " (receiver.name) ": " } (error) "." }
            }
        }
    }
}
