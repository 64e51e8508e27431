//! Finds clusters, pools, nodes, workloads, images and commits by any part of their names.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use maud::{Markup, html};

use super::components::list::List;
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
    /// Else its cluster's page.
    link: Option<String>,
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
    let part = text.to_ascii_lowercase();
    let matches = |name: &str| {
        name.as_bytes()
            .windows(part.len())
            .any(|it| it.eq_ignore_ascii_case(part.as_bytes()))
    };
    let hits = [
        of_fleet(views, &matches),
        of_commits(request, commits, &matches),
        within_clusters(request, views, &matches),
    ];
    let unlisted = views
        .iter()
        .filter(|it| request.fleet_state.pods.last(&it.status.name).is_none())
        .count();
    let link = |it: &Hit<'_>| match (&it.link, it.cluster.unwrap_or_default()) {
        (Some(link), _) => link.clone(),
        (None, cluster) if it.kind == "node" => url(
            "/nodes",
            [("nodes.cluster", cluster), ("nodes.node", &it.name)],
        ),
        (None, cluster) => cluster_url(cluster),
    };
    html! {
        h1 { "Search for “" (text) "”" }
        (List::new(request, "results", "Results", hits.iter().flatten())
            .column("Name", |it| &it.name).linked(link)
            .column("Kind", |it| it.kind)
            .column("Cluster", |it| it.cluster).linked(|it| cluster_url(it.cluster.unwrap_or_default()))
            .column("Detail", |it| &it.detail).shown_as(|it| html! { div .prose { (it.detail) } })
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
        link: Some(link),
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
            link: Some(link),
        })
    };
    commits.iter().filter_map(hit).collect()
}

fn within_clusters<'a>(
    request: &PageRequest,
    views: &'a Views,
    matches: &impl Fn(&str) -> bool,
) -> Vec<Hit<'a>> {
    let (mut workloads, mut machines) = (Vec::new(), Vec::new());
    for view in views {
        let hit = |kind, name, detail| Hit {
            kind,
            name,
            cluster: Some(&view.status.name),
            detail,
            link: None,
        };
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
        workloads.extend(
            named
                .into_iter()
                .map(|(name, kind)| hit("workload", name, kind.clone())),
        );
        let found =
            nodes::of(view).filter(|(_, it)| matches(it.display_name()) || matches(it.name()));
        machines.extend(found.map(|(_, it)| {
            hit(
                "node",
                it.display_name().into(),
                label::value(&it.metadata.labels, label::INSTANCE_TYPE)
                    .unwrap_or_default()
                    .into(),
            )
        }));
    }
    workloads.into_iter().chain(machines).collect()
}
