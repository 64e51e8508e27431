//! The waves as a pipeline, what each gate waits for, and the operator's buttons.

use std::collections::BTreeMap;

use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};
use serde_json::json;

use super::components::list::List;
use super::components::widgets::{Badge, action, badge, share_bar};
use super::components::{consent, finding, pipeline, plan};
use super::links::{cluster_links, cluster_url};
use super::request::Views;
use super::{PageRequest, emergency};
use crate::decide::rollout::{Command, Phase, Stop};
use crate::engine::{RolloutView, latest_render};
use crate::model::code::Severity;
use crate::model::humanize::{count, thousands};
use crate::model::snapshot::Revision;
use crate::repo::fleet::Mode;
use crate::report::{ClusterRollout, RolloutReport, SharedFinding, Tone, WaveReport};
use crate::web::{Refusal, detail, refuse};

const MAX_PROBLEMS: usize = 10;

pub async fn page(request: PageRequest) -> Response {
    let views = request.views().unwrap_or_default();
    let content =
        detail::rollout(&request.fleet_state).map(|view| content(&request, &view, &views));
    request.page("Rollout", content)
}

fn unread(report: &RolloutReport) -> usize {
    report
        .clusters()
        .filter(|it| it.state == Phase::Unreachable)
        .count()
}

/// It is not green while a cluster cannot be read.
pub(super) fn state(report: &RolloutReport) -> Badge {
    badge(
        if report.is_complete() && unread(report) > 0 {
            Tone::Warn
        } else {
            report.state.into()
        },
        report.state,
    )
}

fn content(request: &PageRequest, view: &RolloutView, views: &Views) -> Markup {
    let report = &view.report;
    let observed = views
        .iter()
        .filter(|it| it.mode == Mode::Observe)
        .map(|it| it.status.name.as_str());
    let settings = latest_render(views)
        .and_then(|it| it.fleet.rollout.as_ref())
        .map_or(&[][..], |it| &it.waves);
    html! {
        div .title {
            div {
                h1 { "Rollout " (state(report)) }
                p .subject {
                    (request.commit(&report.revision)) " " (report.subject.as_deref().unwrap_or_default())
                    @if report.nodes_replacing > 0 {
                        " · " a href="?clusters.sort=-remaining#clusters" { (count(report.nodes_replacing, "node")) } " to be replaced"
                        @if let Some(most) = report.max_nodes_replacing { ", of " (thousands(most)) " allowed at once" }
                    }
                }
            }
            (controls(report))
        }
        div #stops { (stops(request, report)) (problems(request, views)) }
        (emergency::in_force(request, views))
        (pipeline::whole(request, report, settings, &observed.collect()))
        @for wave in &report.waves { (approval(request, view, wave)) }
        (consent::holds(request, view, None))
        (clusters(request, report))
        (emergency::forms(views))
    }
}

/// The answer holds the request that confirms it, bound to the plan that it shows.
pub async fn preview_rollback(request: PageRequest) -> Result<Markup, Refusal> {
    // With an error, the revision on the page is one that the rollout never took up.
    let view = request
        .fleet_state
        .rollout()
        .filter(|it| it.report.error.is_none());
    let preview = request.fleet_state.preview_rollback().await;
    let nothing = || refuse(StatusCode::CONFLICT, "there is no change to take back");
    let preview = preview.ok_or_else(nothing)?;
    let command = Command::Rollback {
        revision: view.map(|it| it.report.revision.clone()),
        plan: Some(preview.id),
    };
    Ok(
        html! { div data-command=(json!(command)) data-label="Roll back" { (preview.text) " Roll back?" } },
    )
}

fn controls(report: &RolloutReport) -> Markup {
    html! {
        p #controls .row {
            @if report.paused.is_some() {
                (action("Resume", "End the pause?", &Command::Resume { only: Some(Stop::Pause) }))
            } @else {
                (action("Pause", "Give no cluster a new revision? Karpenter goes on replacing nodes.", &Command::Pause { clusters: Vec::new() }))
                @if !report.halts.is_empty() {
                    (action("Try again", "Lift the halt, and deliver the same revision again?", &Command::Resume { only: Some(Stop::Halt) }))
                }
            }
            @if report.rollback.is_some() {
                button .operator type="button" data-preview="{}" data-route="/rollout/rollback" { "Roll back" }
            }
            a .button.operator href="#emergency" { "Emergency" }
        }
    }
}

fn stops(request: &PageRequest, report: &RolloutReport) -> Markup {
    html! {
        @if report.is_complete() && unread(report) > 0 {
            p .banner { "Nothing is left to deliver, but " a href="?clusters.state=unreachable#clusters" { (count(unread(report), "cluster")) } " cannot be read." }
        }
        @if let Some(error) = &report.error { p .banner { strong { "The newest revision is not rolled out: " } (request.prose(error)) "." } }
        @for halt in &report.halts {
            @let again = (halt.rolls_back && halt.nodes_again > 0).then(|| format!("The rollback replaces up to {} again. ", count(halt.nodes_again, "node")));
            @let fix = again.unwrap_or_default() + "Push a fix, or revert the commit in Git.";
            div .panel { (finding::card(Severity::Error, &halt.headline(), &request.ago(halt.since), &finding::explanation(request, &halt.reason, &halt.evidence, &fix))) }
        }
        @if !report.gated { p .note { "Each commit goes to every cluster at once. For waves and gates, add " code { "rollout:" } " to fleet.yaml." } }
    }
}

/// Those of later waves too, so that they are seen before anything is approved.
fn problems(request: &PageRequest, views: &Views) -> Markup {
    let mut unrendered = BTreeMap::<_, Vec<_>>::new();
    for view in views {
        view.fault.iter().for_each(|fault| {
            unrendered
                .entry(fault)
                .or_default()
                .push(view.status.name.as_str())
        });
    }
    let errors = views.iter().map(|view| {
        let errors = view
            .plan
            .findings
            .iter()
            .filter(|it| it.severity == Severity::Error);
        (view.status.name.as_str(), errors.cloned().collect())
    });
    let errors = SharedFinding::merge(errors);
    html! {
        @if unrendered.len() + errors.len() > 0 {
            section #problems .panel {
                div .heading { h2 { "Errors in the newest commit " small { (unrendered.len() + errors.len()) } } }
                @for (fault, clusters) in unrendered.iter().take(MAX_PROBLEMS) {
                    @let about = cluster_links(clusters.iter().copied(), "/drift");
                    (finding::card(Severity::Error, "The commit does not render for some clusters", &about, &finding::explanation(request, fault, &[], "")))
                }
                @for error in errors.iter().take(MAX_PROBLEMS) { (finding::of_repository(request, error)) }
                @if unrendered.len().max(errors.len()) > MAX_PROBLEMS { p .note { "These are the first. Each cluster's page has all of its own." } }
            }
        }
    }
}

fn approval(request: &PageRequest, view: &RolloutView, wave: &WaveReport) -> Markup {
    let Some(id) = &wave.plan else {
        return html! {};
    };
    let plans = view.plans_of_wave(&wave.name);
    let command = Command::ApproveWave {
        wave: wave.name.clone(),
        plan: id.clone(),
    };
    let question = format!(
        "Approve plan {id} for {} of wave {}? {}",
        count(plans.len(), "cluster"),
        wave.name,
        crate::report::ClusterPlan::headline(&plans)
    );
    html! {
        section id={ "plan-" (wave.name) } .panel.approval {
            div .heading {
                h2 { "Wave " (wave.name) " awaits approval " small { "plan " (id) } }
                (action(&format!("Approve wave {}", wave.name), &question, &command))
            }
            (plan::whole(request, &format!("plan-{}", wave.name), &plans))
        }
    }
}

fn clusters(request: &PageRequest, report: &RolloutReport) -> Markup {
    let mut rows = Vec::from_iter(
        report
            .waves
            .iter()
            .flat_map(|wave| wave.clusters.iter().map(move |it| (wave, it))),
    );
    rows.sort_by_key(|(_, it)| it.state);
    List::new(request, "clusters", "Clusters", rows)
        .column("Cluster", |(_, it)| &it.name).linked(|(_, it)| cluster_url(&it.name))
        .column("Wave", |(wave, _)| &wave.name)
        .column("State", |(_, it)| Badge::from(it.state))
        .column("Revision", |(_, it)| it.revision.as_deref().map(Revision::shorten))
        .shown_as(|(_, it)| html! { @if let Some(id) = &it.revision { (request.commit(id)) } })
        .column("Remaining", |(_, it)| it.remaining).shown_as(|(_, it)| html! {
            @let all = it.replaced + it.remaining;
            @if all > 0 { span .usage { (share_bar(it.replaced as f64 / all as f64, "is-plain")) (it.remaining) " of " (count(all, "node")) } }
        })
        .column("Detail", |(_, it)| it.describe()).shown_as(|(_, it)| html! { div .prose { (request.prose(&it.describe())) " " (own_actions(it, report.gated)) } })
        .table()
}

fn own_actions(cluster: &ClusterRollout, is_gated: bool) -> Markup {
    let (name, is_stuck) = (
        &cluster.name,
        matches!(cluster.state, Phase::NeedsOperator | Phase::Unreachable),
    );
    html! {
        @if is_gated && is_stuck && cluster.is_due && !cluster.skipped {
            (action("Skip", &format!("Go on without the proof of {name}?"), &Command::Skip { clusters: vec![name.clone()] }))
        }
        @if cluster.paused.is_some() { (action("Resume", &format!("End the pause of {name}?"), &Command::ResumeClusters { clusters: vec![name.clone()] })) }
    }
}
