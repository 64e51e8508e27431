//! The fleet's pools by name, and one pool across all its clusters.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use axum::extract::Path;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::PageRequest;
use super::components::cluster_filter::ClusterFilter;
use super::components::diff;
use super::components::list::List;
use super::components::widgets::{Badge, unread, usage};
use super::links::{cluster_links, encoded, nodes_url, pool_url};
use super::request::Views;
use crate::decide::health::{Pool, Severity};
use crate::engine::ClusterView;
use crate::model::humanize::{count, digest};
use crate::model::karpenter::{GroupKind, differences};
use crate::report::value_texts;
use crate::web::Refusal;
use crate::web::detail::findings_of_pool;

pub type Row<'a> = (&'a ClusterView, &'a Pool);

/// The clusters in which a pool has the same live spec.
struct Variant<'a> {
    id: String,
    members: Vec<Row<'a>>,
}

/// The pools of one name, with the worst state of any.
struct Summary {
    clusters: usize,
    finding: Option<Severity>,
    ready: Option<Badge>,
    sync: Option<Badge>,
    /// `None` if any cluster's are unknown.
    nodes: Option<usize>,
    drifted_nodes: Option<usize>,
    cores: f64,
}

type Summaries<'a> = BTreeMap<&'a str, Summary>;

impl Summary {
    /// Of one cluster's pools, and those that only Git has for it.
    fn all_of(view: &ClusterView) -> Summaries<'_> {
        let of = |name| {
            let live = view.status.pools.iter().find(|it| it.name == name);
            let summary = Self {
                clusters: usize::from(live.is_some()),
                finding: live.and_then(|pool| worst_finding((view, pool))),
                ready: live.map(|it| it.ready.into()),
                sync: Some(view.drift.pool(name).map(|it| it.state).into()),
                nodes: live.map_or(Some(0), |it| it.nodes),
                drifted_nodes: live.map_or(Some(0), |it| it.drifted_nodes),
                cores: live.and_then(cores).unwrap_or_default(),
            };
            (name, summary)
        };
        let names = BTreeSet::from_iter(view.pool_names());
        names.into_iter().map(of).collect()
    }

    fn merge<'a>(mut all: Summaries<'a>, more: Summaries<'a>) -> Summaries<'a> {
        let worst = |a: Option<Badge>, b| a.into_iter().chain(b).min_by_key(Badge::rank);
        for (name, b) in more {
            let merged = match all.remove(name) {
                None => b,
                Some(a) => Self {
                    clusters: a.clusters + b.clusters,
                    finding: a.finding.into_iter().chain(b.finding).min(),
                    ready: worst(a.ready, b.ready),
                    sync: worst(a.sync, b.sync),
                    nodes: [a.nodes, b.nodes].into_iter().sum(),
                    drifted_nodes: [a.drifted_nodes, b.drifted_nodes].into_iter().sum(),
                    cores: a.cores + b.cores,
                },
            };
            all.insert(name, merged);
        }
        all
    }
}

pub async fn page(request: PageRequest) -> Response {
    let content = request.views().map(|all| by_name(&request, &all));
    request.page("Pools", content)
}

pub async fn across_clusters(request: PageRequest, Path(name): Path<String>) -> Response {
    let content = request
        .views()
        .and_then(|all| compared(&request, &all, &name));
    request.page(&format!("Pool {name}"), content)
}

fn by_name(request: &PageRequest, all: &Views) -> Markup {
    let filter = ClusterFilter::new(request, all);
    let names = (filter.chosen.par_iter())
        .map(|view| Summary::all_of(view))
        .reduce(Summaries::new, Summary::merge);
    let link = |name: &str| filter.link(&format!("/pools/{}", encoded(name)), &[]);
    let pools = List::new(
        request,
        "pools",
        "Pools by name",
        names.iter().map(|(name, it)| (*name, it)),
    )
    .column("Pool", |(name, _)| name)
    .linked(|(name, _)| link(name))
    .column("Clusters", |(_, it)| it.clusters)
    .linked(|(name, _)| link(name) + "#pools")
    .column("Worst finding", |(_, it)| it.finding.map(Badge::from))
    .column("Ready", |(_, it)| it.ready.clone())
    .column("Sync", |(_, it)| it.sync.clone())
    .column("Nodes", |(_, it)| it.nodes)
    .linked(|(name, _)| filter.link("/nodes", &[("nodes.pool", name)]))
    .column("To be replaced", |(_, it)| it.drifted_nodes)
    .linked(|(name, _)| filter.link("/nodes", &[("nodes.pool", name), ("nodes.drifted", "yes")]))
    .column("vCPU", |(_, it)| it.cores)
    .or_else("No pool is known.")
    .table();
    html! {
        div .title { h1 { "Pools" } (filter.form("", None)) }
        (unread(filter.chosen.iter().filter(|it| it.status.error.is_some()).count()))
        p .note { "Ready and Sync are those of each pool's worst cluster." }
        (pools)
    }
}

fn compared(request: &PageRequest, all: &Views, name: &str) -> Result<Markup, Refusal> {
    if all
        .iter()
        .all(|view| view.pool_names().all(|it| it != name))
    {
        return Err((
            StatusCode::NOT_FOUND,
            format!("no cluster is known to have a pool `{name}`"),
        ));
    }
    let filter = ClusterFilter::new(request, all);
    let variants = variants(&filter.chosen, name);
    let ids = BTreeMap::from_iter(variants.iter().flat_map(|it| {
        it.members
            .iter()
            .map(|(view, _)| (&view.status.name, &it.id))
    }));
    let expected = filter
        .chosen
        .iter()
        .filter(|view| view.pool_names().any(|it| it == name))
        .map(|it| &it.status.name);
    let lacking = Vec::from_iter(
        expected
            .filter(|it| !ids.contains_key(it))
            .map(String::as_str),
    );
    let specs = List::new(request, "specs", "Different specs", &variants)
        .column("Size", |it| it.members.len())
        .column("Spec", |it| &it.id)
        .hidden()
        .column("Clusters", |it| {
            Vec::from_iter(it.members.iter().map(|it| it.0.status.name.clone()))
        })
        .hidden()
        .per_page(10)
        .or_else("None of these clusters is known to have it.")
        .cards(|it| variant(request, it, &variants[0]));
    let members = list(
        request,
        "Clusters",
        variants.iter().flat_map(|it| &it.members).copied(),
        true,
    );
    Ok(html! {
        div .title { h1 { a href="/pools" { "Pools" } span .quiet { " / " } (name) } (filter.form("", None)) }
        (unread(filter.chosen.iter().filter(|it| it.status.error.is_some()).count()))
        @if !lacking.is_empty() { p .banner.row { "It is in Git, and not known to exist in" (cluster_links(lacking.iter().copied(), "/drift")) } }
        (specs)
        (members.column("Spec", |(view, _)| ids.get(&view.status.name).copied()).table())
    })
}

/// The commonest first.
impl Variant<'_> {
    /// Made only for those that are shown, since every cluster may have its own.
    fn object(&self) -> Value {
        let live = self.members.first().and_then(|(view, pool)| {
            (view.cluster_objects).object(&GroupKind::pool().named(&pool.name))
        });
        json!({"spec": live.map(|it| it.spec)})
    }
}

fn variants<'a>(views: &'a Views, name: &str) -> Vec<Variant<'a>> {
    let (id, mut variants) = (GroupKind::pool().named(name), BTreeMap::new());
    let found = views.par_iter().filter_map(|view| {
        let pool = view.status.pools.iter().find(|it| it.name == name)?;
        let spec = view.cluster_objects.object(&id)?.spec;
        Some((digest(&spec), (&**view, pool)))
    });
    for (digest, member) in Vec::from_par_iter(found) {
        let variant = variants.entry(digest).or_insert_with_key(|digest| Variant {
            id: digest[..6].into(),
            members: Vec::new(),
        });
        variant.members.push(member);
    }
    let mut variants = Vec::from_iter(variants.into_values());
    variants.sort_by_key(|it| Reverse(it.members.len()));
    variants
}

fn variant(request: &PageRequest, it: &Variant<'_>, commonest: &Variant<'_>) -> Markup {
    let all = request
        .url
        .with(&[("pools.spec", &it.id), ("pools.page", "")])
        + "#pools";
    html! {
        div .entry {
            h3 { a href=(all) { (count(it.members.len(), "cluster")) } " " small { "spec " (it.id) @if it.id == commonest.id { ", the commonest" } } }
            p .row { @for (view, pool) in it.members.iter().take(8) { a href=(pool_url(&view.status.name, &pool.name)) { (view.status.name) } } @if it.members.len() > 8 { "…" } }
            @for field in differences(&commonest.object(), &it.object()) {
                @if let [usual, own] = &value_texts(&field.path, [field.before.as_ref(), field.after.as_ref()])[..] {
                    (diff::field(&field.path.to_string(), [usual, own], ["commonest", "here"], &html! {}))
                }
            }
        }
    }
}

/// Each row is named for its cluster, or else for its pool.
pub(super) fn list<'a>(
    request: &'a PageRequest,
    title: &str,
    rows: impl Iterator<Item = Row<'a>>,
    by_cluster: bool,
) -> List<'a, Row<'a>> {
    let used = |resource: &'static str| {
        move |(_, pool): Row<'a>| pool.usage.get(resource).map(|it| it.used.to_f64())
    };
    List::new(request, "pools", title, rows)
        .column(if by_cluster { "Cluster" } else { "Pool" }, move |(view, it)| if by_cluster { &view.status.name } else { &it.name })
        .linked(|(view, it)| pool_url(&view.status.name, &it.name))
        .column("Worst finding", |row| worst_finding(row).map(Badge::from))
        .column("Ready", |(_, it)| Badge::from(it.ready))
        .column("Sync", sync)
        .column("Class", |(_, it)| it.class.as_ref())
        .column("Nodes", |(_, it)| it.nodes).shown_as(|(view, it)| html! { a href=(nodes_url(&view.status.name, &it.name)) { (it.describe_nodes()) } })
        .column("CPU", used("cpu")).shown_as(|(_, it)| usage(it, "cpu"))
        .column("Memory", used("memory")).shown_as(|(_, it)| usage(it, "memory"))
        .column("Other limits", |(_, it)| Some(it.describe_other_limits()).filter(|it| !it.is_empty()))
}

fn worst_finding((view, pool): Row<'_>) -> Option<Severity> {
    findings_of_pool(view, &pool.name)
        .map(|it| it.severity)
        .min()
}

fn sync((view, pool): Row<'_>) -> Badge {
    view.drift.pool(&pool.name).map(|it| it.state).into()
}

fn cores(pool: &Pool) -> Option<f64> {
    Some(pool.usage.get("cpu")?.used.to_f64())
}
