//! The images that the fleet's nodes run, and each cluster's versions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use maud::{Markup, html};

use super::PageRequest;
use super::components::cluster_filter::{Category, ClusterFilter, Facet};
use super::components::cluster_map::legend;
use super::components::list::List;
use super::components::widgets::{badge, bar, share_bar, unread};
use super::links::{cluster_url, url};
use super::request::Views;
use crate::decide::inventory::{ClassImages, ImageUse};
use crate::engine::ClusterView;
use crate::model::humanize::{name_of, thousands};
use crate::report::{ClusterVersions, Tone, image_remarks};

type Use<'a> = (&'a ClusterView, &'a ClassImages, &'a ImageUse);

pub async fn page(request: PageRequest) -> Response {
    let content = request.views().map(|all| content(&request, &all));
    request.page("Images", content)
}

fn content(request: &PageRequest, all: &Views) -> Markup {
    let filter = ClusterFilter::new(request, all);
    let classes = filter.chosen.iter().flat_map(|view| {
        view.status
            .classes
            .iter()
            .map(move |class| (&**view, class))
    });
    let uses = Vec::from_iter(classes.flat_map(|(view, class)| {
        class
            .images
            .iter()
            .filter(|it| it.nodes > 0)
            .map(move |it| (view, class, it))
    }));
    let facet =
        |facet: Facet| Vec::from_iter(filter.chosen.iter().map(|it| facet.of(it, request.now)));
    let link = |facet: Facet| move |it: &Category| request.url.with(&[(facet.names().0, &it.name)]);
    let known = BTreeSet::from_iter(
        filter
            .chosen
            .iter()
            .filter_map(|it| it.status.karpenter_version.as_ref()),
    );
    let karpenter = filter
        .chosen
        .iter()
        .map(|it| match &it.status.karpenter_version {
            Some(version) => Category::series(
                known.range::<&String, _>(..version).count(),
                version.clone(),
            ),
            None => Category::unknown(),
        });
    html! {
        div .title { h1 { "Images and versions" } (filter.form("", None)) }
        (unread(filter.chosen.iter().filter(|it| it.totals.is_none()).count()))
        div .charts {
            (spread("Clusters by their oldest image", facet(Facet::ImageAge), link(Facet::ImageAge)))
            (spread("By Kubernetes", facet(Facet::Version), link(Facet::Version)))
            (spread("By Karpenter", karpenter.collect(), |it| request.url.with(&[("versions.karpenter", &it.name)]) + "#versions"))
        }
        (by_version(request, &filter, &uses))
        (by_class(request, &uses))
        (versions(request, &filter))
    }
}

fn spread(title: &str, mut all: Vec<Category>, link: impl Fn(&Category) -> String) -> Markup {
    all.sort();
    html! {
        figure .panel {
            figcaption { (title) }
            (bar(all.chunk_by(|a, b| a == b).map(|it| (&it[0].class, it.len() as f64))))
            (legend(all.iter(), link))
        }
    }
}

fn by_version(request: &PageRequest, filter: &ClusterFilter<'_>, uses: &[Use<'_>]) -> Markup {
    let mut versions = BTreeMap::<_, Vec<Use<'_>>>::new();
    uses.iter()
        .for_each(|it| versions.entry(it.2.title()).or_default().push(*it));
    let nodes = |uses: &[Use<'_>]| uses.iter().map(|it| it.2.nodes).sum::<usize>();
    let mut rows = Vec::from_iter(
        versions
            .iter()
            .map(|(version, uses)| (*version, uses.as_slice())),
    );
    rows.sort_by_key(|(_, uses)| Reverse(nodes(uses)));
    let distinct = |all: &mut dyn Iterator<Item = String>| Vec::from_iter(BTreeSet::from_iter(all));
    List::new(request, "images", "Images that nodes run", rows)
        .column("Version", |(version, _)| version)
        .column("Family", |(_, all)| distinct(&mut all.iter().filter_map(|it| it.1.family.clone())))
        .column("Released", |(_, all)| all.iter().find_map(|it| it.2.released_at()))
        .column("Nodes", |(_, all)| nodes(all))
        .shown_as(|(version, all)| html! {
            span .usage { (share_bar(nodes(all) as f64 / nodes(uses) as f64, "is-plain")) a href=(filter.link("/nodes", &[("nodes.image", version)])) { (thousands(nodes(all))) } }
        })
        .column("Clusters", |(_, all)| distinct(&mut all.iter().map(|it| it.0.status.name.clone())).len())
        .linked(|(version, _)| request.url.with(&[("classes.version", version)]) + "#classes")
        .column("Notes", |(_, all)| distinct(&mut all.iter().flat_map(|it| remarks(*it)))).shown_as(|(_, all)| notes(distinct(&mut all.iter().flat_map(|it| remarks(*it)))))
        .or_else("No node is known.")
        .table()
}

fn by_class(request: &PageRequest, uses: &[Use<'_>]) -> Markup {
    List::new(
        request,
        "classes",
        "By cluster and class",
        uses.iter().copied(),
    )
    .column("Cluster", |(view, ..)| &view.status.name)
    .linked(|(view, ..)| cluster_url(&view.status.name))
    .column("Class", |(_, class, _)| &class.id.name)
    .column("Selector", |(_, class, _)| &class.selector)
    .column("Image", |(.., it)| it.id.as_str())
    .column("Name", |(.., it)| it.name.as_deref())
    .hidden()
    .column("Version", |(.., it)| it.title())
    .column("Nodes", |(.., it)| it.nodes)
    .linked(|(view, _, it)| {
        url(
            "/nodes",
            [
                ("nodes.cluster", &*view.status.name),
                ("nodes.image-id", &it.id),
            ],
        )
    })
    .column("Notes", remarks)
    .shown_as(|it| notes(remarks(it)))
    .per_page(10)
    .table()
}

fn remarks((view, class, image): Use<'_>) -> Vec<String> {
    image_remarks(view.status.kubernetes_version.as_deref(), class, image)
}

fn notes(all: Vec<String>) -> Markup {
    html! { @for it in all { (badge(if it == "floats" { Tone::Plain } else { Tone::Warn }, it)) " " } }
}

fn versions(request: &PageRequest, filter: &ClusterFilter<'_>) -> Markup {
    let mut rows = Vec::from_iter(
        filter
            .chosen
            .iter()
            .map(|it| ClusterVersions::new(&it.status, None)),
    );
    rows.sort_by_key(|it| it.findings.is_empty());
    List::new(request, "versions", "Versions", &rows)
        .column("Cluster", |it| &it.name)
        .linked(|it| cluster_url(&it.name))
        .column("Control plane", |it| it.kubernetes_version.as_deref())
        .column("Kubelets", |it| {
            Vec::from_iter(it.kubelets.keys().map(ToString::to_string))
        })
        .column("Karpenter", |it| {
            it.karpenter_version.as_deref().unwrap_or("unknown")
        })
        .column("Image families", |it| {
            Vec::from_iter(it.image_families.iter().cloned())
        })
        .column("Findings", |it| {
            Vec::from_iter(it.findings.iter().map(|it| name_of(it.code)))
        })
        .shown_as(
            |it| html! { @for it in &it.findings { (badge(it.severity.into(), it.headline)) " " } },
        )
        .per_page(10)
        .table()
}
