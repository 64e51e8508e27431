//! Clusters against pools, and each difference beside Git's value.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::response::Response;
use maud::{Markup, html};

use super::PageRequest;
use super::components::cluster_filter::{ClusterFilter, Facet};
use super::components::cluster_map::legend;
use super::components::list::List;
use super::components::widgets::{Badge, bar};
use super::components::{consent, diff};
use super::links::{cluster_link, cluster_url, pool_url, url};
use super::request::Views;
use crate::decide::drift::{DriftState, FieldReport, ObjectDrift};
use crate::decide::plan::{HoldKind, State};
use crate::engine::ClusterView;
use crate::model::humanize::list;
use crate::model::karpenter::GroupKind;
use crate::report::{Overrides, RolloutReport};

const MAX_COLUMNS: usize = 12;

pub async fn page(request: PageRequest) -> Response {
    let content = request.views().map(|all| content(&request, &all));
    request.page("Drift", content)
}

fn content(request: &PageRequest, all: &Views) -> Markup {
    let (filter, rollout) = (
        ClusterFilter::new(request, all),
        request.fleet_state.rollout(),
    );
    let mut views = Vec::from_iter(filter.chosen.iter().map(AsRef::as_ref));
    views.sort_by_key(|it: &&ClusterView| it.drift.state);
    let states = Vec::from_iter(views.iter().map(|it| Facet::Sync.of(it, request.now)));
    let differing = List::new(
        request,
        "drift",
        "Clusters that differ",
        views
            .iter()
            .copied()
            .filter(|it| it.drift.state != DriftState::InSync),
    )
    .column("Cluster", |it| &it.drift.name)
    .column("State", |it| Badge::from(it.drift.state))
    .column("Objects", |it| {
        Vec::from_iter(
            it.drift
                .faults()
                .map(|it| format!("{}/{}", it.kind, it.name)),
        )
    })
    .hidden()
    .column("Fields", |it| {
        Vec::from_iter(
            it.drift
                .faults()
                .flat_map(|it| &it.fields)
                .map(|it| it.path.to_string()),
        )
    })
    .hidden()
    .per_page(10)
    .cards(|view| {
        html! {
            div .entry id={ "drift-" (view.drift.name) } {
                h3 { (cluster_link(&view.drift.name)) " " (Badge::from(view.drift.state)) }
                @if let Some(error) = &view.drift.error { p .banner { (request.prose(error)) } }
                (differences(request, view, rollout.as_ref().map(|it| &it.report)))
            }
        }
    });
    html! {
        div .title { h1 { "Drift" } (filter.form("", None)) }
        div .panel {
            (bar(states.chunk_by(|a, b| a == b).rev().map(|it| (&it[0].class, it.len() as f64))))
            (legend(states.iter(), |it| request.url.with(&[("sync", &it.name)])))
            p .note { "Drifted means changed in the cluster. Behind means that Git has moved on." }
        }
        (matrix(request, &views))
        (differing)
    }
}

fn matrix(request: &PageRequest, views: &[&ClusterView]) -> Markup {
    let pool_kind = GroupKind::pool().to_string();
    let mut pools = BTreeMap::<_, (State, usize)>::new();
    for object in views
        .iter()
        .flat_map(|view| &view.drift.objects)
        .filter(|it| it.kind == pool_kind)
    {
        let (worst, clusters) = pools
            .entry(object.name.as_str())
            .or_insert((object.state, 0));
        (*worst, *clusters) = (object.state.min(*worst), *clusters + 1);
    }
    let mut columns = Vec::from_iter(pools);
    columns.sort_by_key(|(_, (worst, clusters))| (*worst, Reverse(*clusters)));
    let mut columns = Vec::from_iter(columns.into_iter().take(MAX_COLUMNS).map(|(name, _)| name));
    columns.sort_unstable();
    let mut matrix = List::new(
        request,
        "matrix",
        "Clusters and pools",
        views.iter().copied(),
    )
    .column("Cluster", |it| &it.drift.name)
    .linked(|it| cluster_url(&it.drift.name))
    .column("In all", |it| Badge::from(it.drift.state));
    for &pool in &columns {
        matrix = matrix
            .column(pool, move |it| {
                it.drift.pool(pool).map(|it| Badge::from(Some(it.state)))
            })
            .linked(move |it| pool_url(&it.drift.name, pool));
    }
    let worst_other = |view: &ClusterView| {
        let others = view
            .drift
            .objects
            .iter()
            .filter(|it| it.kind != pool_kind || !columns.contains(&it.name.as_str()));
        others
            .map(|it| it.state)
            .min()
            .map(|it| Badge::from(Some(it)))
    };
    matrix
        .column("Other objects", worst_other)
        .per_page(10)
        .or_else("No cluster to compare.")
        .table()
}

/// Each object that differs, and the ways to make it the same again.
pub(super) fn differences(
    request: &PageRequest,
    view: &ClusterView,
    rollout: Option<&RolloutReport>,
) -> Markup {
    html! {
        @for object in view.drift.faults() {
            p { strong { (object.kind) "/" (object.name) } " " (Badge::from(Some(object.state))) }
            @for it in &object.fields { (field(request, it)) }
            @if let Some(words) = absence(object.state) {
                p .note { (words) " " a href=(url("/rollout", [("clusters.cluster", &*view.drift.name)]) + "#clusters") { "See what it waits for" } }
            }
            @if let Some(button) = revert(view, object, rollout) { (button) }
        }
        (patch(view))
    }
}

fn absence(state: State) -> Option<&'static str> {
    match state {
        State::Missing => Some("It is in Git, and has not been created."),
        State::Orphaned => Some("It has left Git, and has not been deleted."),
        _ => None,
    }
}

fn field(request: &PageRequest, field: &FieldReport) -> Markup {
    let [live, desired] = field.texts();
    diff::field(
        &field.path.to_string(),
        [&live, &desired],
        ["cluster", "Git"],
        &html! {
            @if field.drifted {
                small { "changed by " (field.manager.as_deref().unwrap_or("an unknown writer")) @if let Some(time) = field.time { ", " (request.ago(time)) } }
            }
            @if let Some(effect) = field.describe_effect() { small .warn { "Git's value " (effect) } }
        },
    )
}

/// Exactly the text that `fleet.yaml` lacks.
fn patch(view: &ClusterView) -> Markup {
    let edits = &view.cluster_objects.edits;
    let entries = Overrides::new(std::slice::from_ref(edits))
        .entries()
        .unwrap_or_default();
    let has_list = view
        .cluster_objects
        .desired
        .as_ref()
        .is_some_and(|it| !it.fleet.overrides.is_empty());
    html! {
        @if !entries.is_empty() {
            details id={ "patch-" (view.drift.name) } {
                summary { "Keep the edits: the patch for Git" }
                p .note { @if has_list { "Add this as the last entry of " code { "overrides:" } ", indented like the others." } @else { "Add this to fleet.yaml." } }
                pre tabindex="0" { @if !has_list { "overrides:\n" } (entries) }
                button .copy type="button" { "Copy the patch" }
            }
        }
        @if !edits.withheld.is_empty() { p .note { "The user data of " (list(&edits.withheld, 5)) " was edited too. It can hold secrets, so no patch is shown for it." } }
    }
}

fn revert(
    view: &ClusterView,
    object: &ObjectDrift,
    rollout: Option<&RolloutReport>,
) -> Option<Markup> {
    let id = format!("{}/{}", object.kind, object.name);
    let cluster = rollout?.clusters().find(|it| it.name == view.drift.name)?;
    let held = cluster.held.iter().find(|held| held.object == id)?;
    consent::button(view, held, HoldKind::Overwrite, "Revert to Git")
}
