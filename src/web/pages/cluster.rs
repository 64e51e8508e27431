//! One cluster: what is wrong with it, what it runs, and what has happened to it.

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};

use super::components::list::List;
use super::components::text::dollars;
use super::components::widgets::{Badge, count_link, figure};
use super::components::{consent, finding, node_map, plan, timeline};
use super::links::{nodes_url, pool_url, url};
use super::{PageRequest, drift, pools};
use crate::decide::health::PendingWorkload;
use crate::decide::plan::State;
use crate::engine::ClusterView;
use crate::io::store::Query;
use crate::model::humanize::{amount, count, list};
use crate::repo::fleet::Mode;
use crate::report::RolloutReport;
use crate::web::detail::{self, ClusterDetail};

const RECENT: u16 = 10;

pub async fn page(request: PageRequest, Path(name): Path<String>) -> Response {
    if let Some(owner) = request.redirect_to_owner(&name) {
        return owner;
    }
    let store = &request.fleet_state.store;
    let query = Query {
        clusters: vec![name.clone()],
        limit: RECENT,
        ..Query::default()
    };
    let recent = match store.history(&query).await {
        Ok((entries, _)) => timeline::entries(&request, &entries),
        Err(error) => html! { p .banner { (store.describe(&error)) } },
    };
    let content = request
        .whole_fleet()
        .and_then(|views| Ok(content(&request, detail::find(&views, &name)?, &recent)));
    request.page(&name, content)
}

fn content(request: &PageRequest, view: &ClusterView, recent: &Markup) -> Markup {
    let (cluster, rollout) = (
        ClusterDetail::of(view, &request.fleet_state),
        request.fleet_state.rollout(),
    );
    let (name, status, report) = (
        cluster.name,
        cluster.status,
        rollout.as_ref().map(|it| &it.report),
    );
    let none = if status.error.is_some() || status.shard.is_some() {
        "None is known, since not all of the cluster can be read."
    } else {
        "It has none."
    };
    let has_plan = !view.plan.changes.is_empty()
        || !view.plan.findings.is_empty()
        || !view.plan.server_warnings.is_empty();
    let unmanaged = view
        .drift
        .objects
        .iter()
        .filter(|it| it.state == State::Unmanaged);
    html! {
        div .title {
            h1 { a href="/" { "Fleet" } span .quiet { " / " } (name) " " (Badge::from(status.health)) }
            p .row.note {
                @if cluster.mode == Mode::Observe { span { "observed only" } }
                @if let Some(shard) = &status.shard { span { "The shard " (shard.name) " has the details" } }
                @if let Some(agent) = &cluster.agent { span { (agent.describe()) } }
                @for (key, value) in cluster.labels { a .tag href=(url("/", [("selector", &*format!("{key}={value}"))])) { (key) "=" (value) } }
            }
        }
        (errors(request, view))
        @if let Some(refusal) = cluster.agent.as_ref().and_then(|it| it.refusal()) { p .banner { (request.prose(&refusal)) } }
        (figures(request, view, report))
        (node_map::panel(request, view, ""))
        (finding::of_clusters(request, status.findings.iter().map(|it| (name, it)), ""))
        (pending(request, name, status.pending.iter()))
        (pools::list(request, "Pools", status.pools.iter().map(|it| (view, it)), false).or_else(none).table())
        (List::new(request, "classes", "Classes", &cluster.classes)
            .column("Class", |it| format!("{}/{}", it.kind, it.name))
            .column("Ready", |it| Badge::from(it.ready))
            .column("Pools", |it| it.pools.clone())
            .column("Images", |it| it.images.clone()).shown_as(|it| html! { a href=(url("/images", [("q", name)])) { (list(&it.images, 2)) } })
            .or_else(none)
            .table())
        (interventions(request, view))
        @if let Some(rollout) = &rollout { (consent::holds(request, rollout, Some(name))) }
        @if view.drift.faults().any(|it| it.state == State::Drifted) {
            section #drift .panel { div .heading { h2 { "Differences from Git" } } (drift::differences(request, view, report)) }
        }
        @if has_plan {
            section #plan .panel { div .heading { h2 { "Plan for the newest commit" } } (plan::whole(request, "plan", std::slice::from_ref(&view.plan))) }
        }
        (List::new(request, "unmanaged", "Not in Git, and left alone", unmanaged).column("Kind", |it| &it.kind).column("Name", |it| &it.name).table())
        section #recent .panel {
            div .heading { h2 { "Recent history" } a href=(url("/history", [("cluster", name)])) { "All of it" } }
            (recent)
        }
    }
}

/// The two reports usually fail for one reason.
pub(super) fn errors(request: &PageRequest, view: &ClusterView) -> Markup {
    let is_new = |error: &&String| {
        view.drift
            .error
            .as_ref()
            .is_none_or(|all| !all.contains(*error))
    };
    let lost = view
        .status
        .findings
        .iter()
        .find(|it| it.code == crate::model::code::Code::Unreachable)
        .and_then(|it| it.since);
    html! {
        @for error in view.drift.error.iter().chain(view.status.error.iter().filter(is_new)) {
            p .banner { (request.prose(error)) @if let Some(time) = lost { " (since " (request.time(time)) ")" } }
        }
    }
}

fn figures(request: &PageRequest, view: &ClusterView, rollout: Option<&RolloutReport>) -> Markup {
    let (name, status) = (&view.status.name, &view.status);
    let standing = rollout
        .into_iter()
        .flat_map(RolloutReport::clusters)
        .find(|it| it.name == *name)
        .map(|it| it.describe());
    let kubernetes = status.kubernetes_version.as_deref().unwrap_or("Unknown");
    html! {
        dl .figures {
            (figure("Sync", Badge::from(view.drift.state), html! { @if let Some(words) = standing.filter(|it| !it.is_empty()) { a href="/rollout" { (request.prose(&words)) } } }))
            @match &view.revision {
                Some(revision) => (figure("Revision", request.commit(&revision.id), revision.subject.as_deref().unwrap_or_default())),
                None => (figure("Revision", "None yet", "")),
            }
            @match view.totals {
                Some(sum) => (figure("Nodes", count_link(sum.nodes, &nodes_url(name, "")), html! {
                    (amount("cpu", sum.vcpu)) " vCPU, " (amount("memory", sum.memory))
                    @if let Some(price) = sum.cost.usd_per_hour { ", " (dollars(price.dollars())) " an hour" }
                })),
                None => (figure("Nodes", "Unknown", "")),
            }
            (figure("Kubernetes", kubernetes, html! { "Karpenter " (status.karpenter_version.as_deref().unwrap_or("unknown")) }))
        }
    }
}

pub(super) fn pending<'a>(
    request: &'a PageRequest,
    cluster: &str,
    all: impl Iterator<Item = &'a PendingWorkload>,
) -> Markup {
    List::new(request, "pending", "Pending workloads", all)
        .column("Workload", |it| it.id.to_string())
        .column("Pods", |it| it.pods)
        .column("Since", |it| it.since)
        .column("Pools", |it| Vec::from_iter(it.pools.iter().map(|(pool, why)| format!("{pool}: {}", why.as_deref().unwrap_or("fits"))))).hidden()
        .per_page(5)
        .cards(|it| html! {
            div .entry {
                h3 { (it.id.to_string()) " " small { (count(it.pods, "pod")) @if let Some(since) = it.since { ", pending since " (request.time(since)) } } }
                @if it.pools.is_empty() { p { "The cluster has no pool." } } @else {
                    dl .explanation {
                        @for (pool, why) in &it.pools {
                            dt { a href=(pool_url(cluster, pool)) { (pool) } }
                            dd { (request.prose(why.as_deref().unwrap_or("fits, so Karpenter should launch a node"))) }
                        }
                    }
                }
            }
        })
}

fn interventions(request: &PageRequest, view: &ClusterView) -> Markup {
    let rows = view
        .status
        .pools
        .iter()
        .flat_map(|pool| pool.interventions.iter().map(move |it| (pool, it)));
    List::new(request, "interventions", "In force", rows)
        .column("Pool", |(pool, _)| &pool.name)
        .linked(|(pool, _)| pool_url(&view.status.name, &pool.name))
        .column("What", |(_, it)| it)
        .shown_as(|(_, it)| html! { div .prose { (request.prose(it)) } })
        .table()
}
