//! Finds clusters, pools, nodes, workloads, images and commits by any part of their names.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use maud::{Markup, html};
use rayon::prelude::*;

use super::components::list::List;
use super::components::search_term::SearchTerm;
use super::links::{cluster_url, encoded, url};
use super::request::Views;
use super::{PageRequest, nodes};
use crate::decide::timeline::Record;
use crate::io::store::Query;
use crate::model::humanize::{count, name_of};
use crate::model::karpenter::label;

struct Hit<'a> {
    kind: &'static str,
    name: String,
    cluster: Option<&'a str>,
    detail: String,
    link: String,
}

/// A search can find every node of a fleet, so none is copied.
#[derive(Clone, Copy)]
enum Row<'a> {
    Node(nodes::Row<'a>),
    Other(&'a Hit<'a>),
}

impl<'a> Row<'a> {
    fn name(self) -> &'a str {
        match self {
            Self::Node((_, claim)) => claim.display_name(),
            Self::Other(hit) => &hit.name,
        }
    }

    fn kind(self) -> &'a str {
        match self {
            Self::Node(_) => "node",
            Self::Other(hit) => hit.kind,
        }
    }

    fn cluster(self) -> Option<&'a str> {
        match self {
            Self::Node((view, _)) => Some(&view.status.name),
            Self::Other(hit) => hit.cluster,
        }
    }

    fn detail(self) -> &'a str {
        match self {
            Self::Node((_, claim)) => {
                label::value(&claim.metadata.labels, label::INSTANCE_TYPE).unwrap_or_default()
            }
            Self::Other(hit) => &hit.detail,
        }
    }

    fn link(self) -> String {
        match self {
            Self::Node((view, _)) => url(
                "/nodes",
                [
                    ("nodes.cluster", &*view.status.name),
                    ("nodes.node", self.name()),
                ],
            ),
            Self::Other(hit) => hit.link.clone(),
        }
    }
}

pub async fn page(request: PageRequest) -> Response {
    let commits = request.commits(None, Query::LARGEST_PAGE).await;
    let content = request
        .views()
        .map(|views| content(&request, &views, &commits));
    request.page("Search", content)
}

fn content(request: &PageRequest, views: &Views, commits: &[Record]) -> Markup {
    let text = request.url.get("q");
    if text.is_empty() {
        return html! { h1 { "Search" } p .empty { "Search for a cluster, pool, node, workload, image or commit." } };
    }
    let term = SearchTerm::new(text);
    let matches = |name: &str| term.is_in(name);
    let hits = [
        of_fleet(views, &matches),
        of_commits(request, commits, &matches),
        of_workloads(request, views, &matches),
    ];
    let nodes = (views.par_iter().flat_map_iter(|view| nodes::of(view)))
        .filter(|(_, it)| matches(it.display_name()) || matches(it.name()));
    let mut rows = Vec::from_iter(hits.iter().flatten().map(Row::Other));
    rows.par_extend(nodes.map(Row::Node));
    let unlisted = views
        .iter()
        .filter(|it| request.fleet_state.pods.last(&it.status.name).is_none())
        .count();
    html! {
        h1 { "Search for “" (text) "”" }
        (List::new(request, "results", "Results", rows)
            .column("Name", Row::name).linked(Row::link)
            .column("Kind", Row::kind)
            .column("Cluster", Row::cluster).linked(|it| cluster_url(it.cluster().unwrap_or_default()))
            .column("Detail", Row::detail).shown_as(|it| html! { div .prose { (it.detail()) } })
            .or_else("Nothing has such a name.")
            .table())
        @if unlisted > 0 {
            p .note { "In " (count(unlisted, "cluster")) ", only pending workloads are searched. The hub lists a cluster's pods if it has prices, or once its page is opened." }
        }
    }
}

fn of_fleet<'a>(views: &'a Views, matches: &impl Fn(&str) -> bool) -> Vec<Hit<'a>> {
    let hit = |kind, name: &str, detail, link| Hit {
        kind,
        name: name.into(),
        cluster: None,
        detail,
        link,
    };
    let clusters = views
        .iter()
        .map(|it| &it.status)
        .filter(|it| matches(&it.name));
    let mut hits = Vec::from_iter(clusters.map(|it| {
        hit(
            "cluster",
            &it.name,
            name_of(it.health),
            cluster_url(&it.name),
        )
    }));
    let (mut pools, mut images) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
    for view in views {
        BTreeSet::from_iter(view.pool_names().filter(|it| matches(it)))
            .into_iter()
            .for_each(|it| *pools.entry(it).or_default() += 1);
        let all = view.status.classes.iter().flat_map(|it| &it.images);
        for it in all.filter(|it| {
            matches(&it.id) || matches(it.title()) || it.name.as_deref().is_some_and(matches)
        }) {
            images.entry(&it.id).or_insert((it, 0)).1 += it.nodes;
        }
    }
    hits.extend(pools.into_iter().map(|(name, clusters)| {
        hit(
            "pool",
            name,
            format!("in {}", count(clusters, "cluster")),
            format!("/pools/{}", encoded(name)),
        )
    }));
    hits.extend(images.into_iter().map(|(id, (it, nodes))| {
        let detail = format!(
            "{}, on {}",
            it.name.as_deref().unwrap_or(it.title()),
            count(nodes, "node")
        );
        hit(
            "image",
            id,
            detail,
            url("/nodes", [("nodes.image-id", id.as_str())]),
        )
    }));
    hits
}

fn of_commits<'a>(
    request: &PageRequest,
    commits: &[Record],
    matches: &impl Fn(&str) -> bool,
) -> Vec<Hit<'a>> {
    let hit = |record: &Record| {
        let [id, subject, author] = ["revision", "subject", "author"]
            .map(|key| record.details[key].as_str().unwrap_or_default());
        let link = request.fleet_state.commit_url(id).map_or_else(
            || url("/history", [("since", &*format!("{:.0}", record.time))]),
            String::from,
        );
        [id, subject, author].into_iter().any(matches).then(|| Hit {
            kind: "commit",
            name: format!("{id:.7}"),
            cluster: None,
            detail: format!("{subject}, by {author}"),
            link,
        })
    };
    commits.iter().filter_map(hit).collect()
}

fn of_workloads<'a>(
    request: &PageRequest,
    views: &'a Views,
    matches: &impl Fn(&str) -> bool,
) -> Vec<Hit<'a>> {
    let mut hits = Vec::new();
    for view in views {
        let sample = request.fleet_state.pods.last(&view.status.name);
        let known = sample
            .iter()
            .flat_map(|it| &it.workloads)
            .map(|it| &**it)
            .chain(view.status.pending.iter().map(|it| &it.id));
        let named = BTreeSet::from_iter(
            known
                .map(|it| (format!("{}/{}", it.namespace, it.name), &it.kind))
                .filter(|it| matches(&it.0)),
        );
        hits.extend(named.into_iter().map(|(name, kind)| Hit {
            kind: "workload",
            name,
            cluster: Some(&view.status.name),
            detail: kind.clone(),
            link: cluster_url(&view.status.name),
        }));
    }
    hits
}
