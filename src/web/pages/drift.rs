//! Clusters against pools, and each difference beside Git's value.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Query;
use axum::response::Response;
use maud::{Markup, html};

use super::consent;
use super::filter::{Filter, Views};
use super::frame::PageRequest;
use super::parts::{ago, badge, cluster_link, pool_url, state_badge, table};
use crate::decide::drift::{DriftState, FieldReport, ObjectDrift};
use crate::decide::plan::{self, HoldKind};
use crate::engine::ClusterView;
use crate::model::humanize::{count, name_of, tally};
use crate::model::karpenter::GroupKind;
use crate::report::{Overrides, RolloutReport, Tone, with_code};
use crate::web::detail;

const FEWEST_ROWS: usize = 12;
const MAX_ROWS: usize = 60;
const MAX_COLUMNS: usize = 16;
const MAX_OPEN: usize = 5;

pub async fn page(visit: PageRequest, Query(filter): Query<Filter>) -> Response {
    let rollout = visit.fleet_state.rollout();
    let rollout = rollout.as_ref().map(|view| &view.report);
    let content = detail::views(&visit.fleet_state).map(|all| content(&all, &filter, rollout));
    visit.page("Drift", content)
}

fn content(all: &Views, filter: &Filter, rollout: Option<&RolloutReport>) -> Markup {
    let mut views = filter.apply(all);
    views.sort_by_key(|view| view.drift.state);
    // Rows that are all well would only push the differences off the screen.
    let unwell = views
        .iter()
        .filter(|view| view.drift.state != DriftState::InSync);
    let shown = &views[..unwell.count().clamp(FEWEST_ROWS, MAX_ROWS).min(views.len())];
    let differing = shown
        .iter()
        .filter(|view| view.drift.state != DriftState::InSync);
    html! {
        h1 { "Drift" }
        p .quiet {
            @if !views.is_empty() { (tally(views.iter().map(|view| view.drift.state))) ". " }
            "Drifted means changed in the cluster. Behind means that Git has moved on."
        }
        (filter.form(all, &views, false))
        section #matrix {
            @if views.is_empty() { p .empty { "No cluster to compare." } } @else { div .card { (matrix(shown)) } }
            @if shown.len() < views.len() {
                p .quiet { "The " (shown.len()) " furthest from Git, of " (count(views.len(), "cluster")) ". Filter to see others." }
            }
        }
        @for (index, view) in differing.enumerate() {
            details .card id={ "drift-" (view.drift.name) } open[index < MAX_OPEN] {
                summary { strong { (view.drift.name) } " " (badge(view.drift.state.tone(), view.drift.state)) }
                @if let Some(error) = &view.drift.error { p .banner { (with_code(error)) } }
                (differences(view, rollout))
            }
        }
    }
}

fn matrix(views: &[Arc<ClusterView>]) -> Markup {
    let pool_kind = GroupKind::pool().kind;
    let mut pools = BTreeMap::<_, (plan::State, usize)>::new();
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
    let mut columns: Vec<_> = columns
        .into_iter()
        .take(MAX_COLUMNS)
        .map(|(name, _)| name)
        .collect();
    columns.sort_unstable();
    let row = |view: &Arc<ClusterView>| {
        let drift = &view.drift;
        let rest = drift
            .objects
            .iter()
            .filter(|it| it.kind != pool_kind || !columns.contains(&it.name.as_str()));
        html! {
            tr {
                th scope="row" { (cluster_link(&drift.name)) }
                td { (badge(drift.state.tone(), drift.state)) }
                @for pool in &columns {
                    td {
                        @if let Some(object) = drift.pool(pool) {
                            a href=(pool_url(&drift.name, pool)) { (state_badge(Some(object.state))) }
                        }
                    }
                }
                td { @if let Some(worst) = rest.map(|it| it.state).min() { (state_badge(Some(worst))) } }
            }
        }
    };
    let header = [&["Cluster", "In all"], &columns[..], &["Other objects"]].concat();
    table(&header, views.iter().map(row))
}

/// Each object that differs, and the ways to make it the same again.
pub fn differences(view: &ClusterView, rollout: Option<&RolloutReport>) -> Markup {
    let patch = Overrides::new(std::slice::from_ref(&view.cluster_objects.edits)).to_yaml();
    let patch = patch.ok().filter(|text| !text.is_empty());
    html! {
        @for object in view.drift.faults() {
            h3 { (object.kind) "/" (object.name) " " (state_badge(Some(object.state))) }
            @if !object.fields.is_empty() {
                (table(&["Field", "Git", "Cluster", "Changed by", "Taking Git's value"], object.fields.iter().map(field_row)))
            }
            @if let Some(revert) = revert(view, object, rollout) { p .links { (revert) } }
        }
        @if let Some(patch) = patch {
            details id={ "patch-" (view.drift.name) } {
                summary { "Keep the edits: the patch for Git" }
                pre { (patch) }
                button .copy type="button" { "Copy the patch" }
            }
        }
    }
}

fn field_row(field: &FieldReport) -> Markup {
    let [live, desired] = field.texts();
    html! {
        tr .stacked {
            td .whole { code { (field.path.to_string()) } }
            td data-label="Git" { code .git { (desired) } }
            td data-label="Cluster" { code .live { (live) } }
            td data-label="by" {
                @if field.drifted {
                    (field.manager.as_deref().unwrap_or("not recorded"))
                    @if let Some(time) = field.time { ", " (ago(time)) }
                } @else { span class=(Tone::Quiet.class()) { "Git" } }
            }
            td .tight { (name_of(field.effect).replace('-', " ")) }
        }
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
