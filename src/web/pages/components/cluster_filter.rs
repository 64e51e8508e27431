//! The ways to tell clusters apart, and the filter that narrows a page to some of them.

use std::sync::Arc;

use jiff::Timestamp;
use maud::{Markup, html};

use super::widgets::{Badge, chip};
use crate::engine::ClusterView;
use crate::model::humanize::thousands;
use crate::model::karpenter::Minor;
use crate::repo::fleet::{NAME_LABEL, Selector};
use crate::web::pages::PageRequest;
use crate::web::pages::request::Views;

#[derive(Clone, Copy, PartialEq)]
pub enum Facet {
    Health,
    Sync,
    Version,
    ImageAge,
    Cost,
}

/// One value of a facet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Category {
    rank: usize,
    pub name: String,
    /// Gives it its colour.
    pub class: String,
}

/// Each with its upper bound, in days.
const AGES: [(f64, &str); 4] = [
    (30.0, "under 30 days"),
    (90.0, "30 to 90 days"),
    (180.0, "90 to 180 days"),
    (f64::INFINITY, "over 180 days"),
];
/// The same, in dollars an hour.
const COSTS: [(f64, &str); 6] = [
    (0.3, "under $0.30/h"),
    (1.0, "$0.30 to $1/h"),
    (3.0, "$1 to $3/h"),
    (10.0, "$3 to $10/h"),
    (100.0, "$10 to $100/h"),
    (f64::INFINITY, "over $100/h"),
];
pub const SERIES: usize = 7;

impl Facet {
    pub const ALL: [Self; 5] = [
        Self::Health,
        Self::Sync,
        Self::Version,
        Self::ImageAge,
        Self::Cost,
    ];

    /// Its parameter, and its name.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Health => ("health", "Health"),
            Self::Sync => ("sync", "Sync"),
            Self::Version => ("version", "Version"),
            Self::ImageAge => ("image", "Image age"),
            Self::Cost => ("cost", "Cost"),
        }
    }

    pub fn named(parameter: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.names().0 == parameter)
    }

    pub fn of(self, view: &ClusterView, now: Timestamp) -> Category {
        let category = match self {
            Self::Health => Some(Category::of_badge(view.status.health.into())),
            Self::Sync => Some(Category::of_badge(view.drift.state.into())),
            Self::Version => view
                .status
                .kubernetes_version
                .as_deref()
                .and_then(Minor::of)
                .map(|it| Category::series(it.1 as usize, it.to_string())),
            Self::ImageAge => {
                let running = view
                    .status
                    .classes
                    .iter()
                    .flat_map(|it| &it.images)
                    .filter(|it| it.nodes > 0);
                let oldest = running.filter_map(|it| it.released_at()).min();
                oldest.map(|it| {
                    Category::level(now.duration_since(it).as_hours() as f64 / 24.0, &AGES)
                })
            }
            Self::Cost => view
                .totals
                .and_then(|it| it.cost.usd_per_hour)
                .map(|it| Category::level(it.dollars(), &COSTS)),
        };
        category.unwrap_or_else(Category::unknown)
    }
}

impl Category {
    pub fn unknown() -> Self {
        Self {
            rank: usize::MAX,
            name: "unknown".into(),
            class: "is-unknown".into(),
        }
    }

    pub fn of_badge(badge: Badge) -> Self {
        let class = if badge.word == "unknown" {
            "unknown"
        } else {
            badge.tone.class()
        };
        Self {
            rank: badge.rank(),
            class: format!("is-{class}"),
            name: badge.word,
        }
    }

    pub fn series(rank: usize, name: String) -> Self {
        Self {
            rank,
            name,
            class: format!("series-{}", rank % SERIES),
        }
    }

    /// The highest comes first, and is the darkest.
    fn level(value: f64, levels: &[(f64, &str)]) -> Self {
        let (at, (_, name)) = levels
            .iter()
            .enumerate()
            .find(|(_, (bound, _))| value < *bound)
            .unwrap_or((0, &(0.0, "")));
        Self {
            rank: levels.len() - at,
            name: (*name).into(),
            class: format!("level-{}", at * 5 / (levels.len() - 1)),
        }
    }
}

pub struct ClusterFilter<'a> {
    request: &'a PageRequest,
    all: &'a Views,
    pub chosen: Views,
    /// One that cannot be read narrows nothing, so that a slip hides no trouble.
    pub selector: Selector,
    pub fault: Option<String>,
}

impl<'a> ClusterFilter<'a> {
    pub fn new(request: &'a PageRequest, all: &'a Views) -> Self {
        let (url, text) = (&request.url, request.url.get("selector"));
        let parsed = if text.is_empty() {
            Ok(Selector::default())
        } else {
            text.parse::<Selector>()
        };
        let fault = parsed
            .as_ref()
            .err()
            .map(|error| format!("The labels were not used: {error}"));
        let (selector, part) = (parsed.unwrap_or_default(), url.get("q").to_lowercase());
        let facets = Vec::from_iter(
            Facet::ALL
                .map(|it| (it, url.get(it.names().0)))
                .into_iter()
                .filter(|it| !it.1.is_empty()),
        );
        let matches = |view: &&Arc<ClusterView>| {
            view.status.name.to_lowercase().contains(&part)
                && selector.matches_named(&view.status.name, &view.labels)
                && facets
                    .iter()
                    .all(|(facet, name)| facet.of(view, request.now).name == *name)
        };
        let chosen = Vec::from_iter(all.iter().filter(matches).cloned());
        let key = text.split(['=', '!', ' ', ',']).next().unwrap_or_default();
        let is_no_label = chosen.is_empty()
            && !key.is_empty()
            && key != NAME_LABEL
            && all.iter().all(|it| !it.labels.contains_key(key));
        let fault =
            fault.or_else(|| is_no_label.then(|| format!("No cluster has a label `{key}`.")));
        Self {
            request,
            all,
            chosen,
            selector,
            fault,
        }
    }

    pub fn is_narrowed(&self) -> bool {
        self.chosen.len() < self.all.len()
    }

    /// Another page, for the same clusters.
    pub fn link(&self, path: &str, more: &[(&str, &str)]) -> String {
        let own = self
            .request
            .url
            .all()
            .filter(|(name, _)| Self::parameters().any(|it| it == *name));
        crate::web::pages::links::url(path, own.chain(more.iter().copied()))
    }

    fn parameters() -> impl Iterator<Item = &'static str> {
        ["q", "selector"]
            .into_iter()
            .chain(Facet::ALL.map(|it| it.names().0))
    }

    /// `more` is a further field, with its parameter.
    pub fn form(&self, anchor: &str, more: Option<(&str, Markup)>) -> Markup {
        let url = &self.request.url;
        let (own, field) = more.unzip();
        html! {
            form #filter .filter action=(anchor) autocomplete="off" {
                (url.hidden_except(&["q", "selector", own.unwrap_or_default()]))
                input type="search" name="q" value=(url.get("q")) placeholder="Cluster name" aria-label="Cluster name";
                input name="selector" value=(url.get("selector")) placeholder="Labels: env=prod" aria-label="Cluster labels";
                @if let Some(field) = field { (field) }
                button { "Show" }
                @for (parameter, name) in Facet::ALL.map(Facet::names).into_iter().filter(|it| !url.get(it.0).is_empty()) {
                    (chip(&url.with(&[(parameter, "")]), name, url.get(parameter)))
                }
                @if self.is_narrowed() {
                    span .quiet {
                        (thousands(self.chosen.len())) " of " (thousands(self.all.len())) " clusters. "
                        a href=(url.with(&Vec::from_iter(Self::parameters().map(|it| (it, ""))))) { "Show all" }
                    }
                }
                @if let Some(fault) = &self.fault { p .banner { (self.request.prose(fault)) } }
            }
        }
    }
}
