//! One request for a page. Its URL holds all of the page's state.

use std::sync::{Arc, OnceLock};

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use http::request::Parts;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::links::url;
use crate::decide::timeline::Record;
use crate::engine::{ClusterView, FleetState};
use crate::io::store::Query;
use crate::model::code::Code;
use crate::web::access::Caller;
use crate::web::{Refusal, WebState, cookie, detail};

pub type Views = Vec<Arc<ClusterView>>;

/// A request that the guard has let through with a role.
pub struct PageRequest {
    pub fleet_state: Arc<FleetState>,
    pub caller: Caller,
    pub(super) banner: Option<String>,
    pub(super) url: PageUrl,
    /// The reader's.
    pub(super) zone: TimeZone,
    pub(super) now: Timestamp,
    /// The list that `?csv=` names puts itself here, and is sent in place of the page.
    pub(super) csv: OnceLock<Result<String, String>>,
}

#[derive(Default)]
pub struct PageUrl {
    pub path: String,
    parameters: Vec<(String, String)>,
}

impl FromRequestParts<Arc<WebState>> for PageRequest {
    type Rejection = StatusCode;

    async fn from_request_parts(
        parts: &mut Parts,
        site: &Arc<WebState>,
    ) -> Result<Self, StatusCode> {
        let caller = parts.extensions.remove::<Option<Caller>>().flatten();
        let zone = cookie::TIME_ZONE
            .read(&parts.headers)
            .and_then(|it| TimeZone::get(&it).ok());
        Ok(Self {
            fleet_state: Arc::clone(&site.fleet_state),
            caller: caller.ok_or(StatusCode::FORBIDDEN)?,
            banner: site.banner.clone(),
            url: PageUrl::new(parts.uri.path(), parts.uri.query().unwrap_or_default()),
            zone: zone.unwrap_or(TimeZone::UTC),
            now: Timestamp::now(),
            csv: OnceLock::new(),
        })
    }
}

impl PageRequest {
    pub(super) fn views(&self) -> Result<Views, Refusal> {
        detail::views(&self.fleet_state)
    }

    /// The newest first. Empty while the store fails, which the frame says.
    pub(super) async fn commits(&self, since: Option<Timestamp>, limit: u16) -> Vec<Record> {
        let query = Query {
            kinds: vec!["commit".into()],
            since,
            limit,
            ..Query::default()
        };
        let page = self.fleet_state.store.history(&query).await;
        page.map(|(records, _)| records).unwrap_or_default()
    }

    /// To this same page on the shard that has the cluster, if that is another and can answer.
    pub(super) fn redirect_to_owner(&self, cluster: &str) -> Option<Response> {
        let view = self
            .fleet_state
            .elsewhere()?
            .into_iter()
            .find(|it| it.status.name == cluster)?;
        let is_silent = view
            .status
            .findings
            .iter()
            .any(|it| it.code == Code::ShardSilent);
        let owner = view
            .status
            .shard
            .as_ref()
            .filter(|_| !is_silent)?
            .url
            .as_ref()?;
        Some(
            Redirect::to(&format!(
                "{}{}",
                owner.trim_end_matches('/'),
                self.url.with(&[])
            ))
            .into_response(),
        )
    }

    pub(super) fn whole_fleet(&self) -> Result<Views, Refusal> {
        detail::whole_fleet(&self.fleet_state)
    }
}

impl PageUrl {
    /// A form sends its empty fields too, and people paste spaces.
    pub fn new(path: &str, query: &str) -> Self {
        let pairs = ::url::form_urlencoded::parse(query.as_bytes());
        let pairs = pairs.map(|(name, value)| (name.into_owned(), value.trim().to_owned()));
        Self {
            // With two slashes it would name another host.
            path: format!("/{}", path.trim_start_matches(['/', '\\'])),
            parameters: pairs.filter(|(_, value)| !value.is_empty()).collect(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Empty if it is not given.
    pub fn get(&self, name: &str) -> &str {
        self.all().find(|it| it.0 == name).map_or("", |it| it.1)
    }

    /// This page with some parameters changed. An empty value removes one.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let kept = self
            .all()
            .filter(|(name, _)| changes.iter().all(|it| it.0 != *name));
        url(&self.path, kept.chain(changes.iter().copied()))
    }

    /// For a form that sets these parameters, all the others. Each list goes back to its first page.
    pub fn hidden_except(&self, own: &[&str]) -> Markup {
        let kept = self
            .all()
            .filter(|(name, _)| !own.contains(name) && !name.ends_with(".page"));
        html! { @for (name, value) in kept { input type="hidden" name=(name) value=(value); } }
    }
}
