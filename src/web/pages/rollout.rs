//! The waves as a pipeline, what each gate waits for, and the operator's buttons.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::response::Response;
use maud::{Markup, html};

use super::consent;
use super::frame::PageRequest;
use super::parts::{action, ago, badge, cluster_link, table};
use crate::decide::plan::HoldKind;
use crate::decide::rollout::{Command, Phase, Stop};
use crate::engine::{ClusterView, RolloutView};
use crate::model::humanize::{count, list, tally, thousands};
use crate::model::snapshot::Revision;
use crate::report::{
    ClusterPlan, ClusterRollout, RolloutReport, Section, Tone, WaveReport, with_code,
};

const MAX_ROWS: usize = 25;
const MAX_HOLDS: usize = 10;

pub async fn page(visit: PageRequest) -> Response {
    let clusters = visit.fleet_state.clusters().unwrap_or_default();
    let content =
        crate::web::rollout::view(&visit.fleet_state).map(|view| content(&view, &clusters));
    visit.page("Rollout", content)
}

fn content(view: &RolloutView, live: &[Arc<ClusterView>]) -> Markup {
    let report = &view.report;
    let held = Vec::from_iter(report.clusters().filter(|it| !it.held.is_empty()));
    let unread = report
        .clusters()
        .filter(|it| it.state == Phase::Unreachable)
        .count();
    let is_doubtful = report.is_complete() && unread > 0;
    let tone = if is_doubtful {
        Tone::Warn
    } else {
        report.state.into()
    };
    html! {
        h1 { "Rollout " (badge(tone, report.state)) }
        p .quiet {
            code { (Revision::shorten(&report.revision)) } " " (report.subject.as_deref().unwrap_or_default())
            @if report.nodes_replacing > 0 {
                " · " (count(report.nodes_replacing, "node")) " to be replaced"
                @if let Some(most) = report.max_nodes_replacing { ", of " (thousands(most)) " allowed at once" }
            }
        }
        (controls(report, view.rollback(live)))
        section #stops {
            @if is_doubtful { p .banner { "Nothing is left to deliver, but " (count(unread, "cluster")) " cannot be read." } }
            @if let Some(error) = &report.error { p .banner { strong { "The newest revision is not rolled out: " } (with_code(error)) "." } }
            @for halt in &report.halts {
                article .card.issue.is-bad {
                    p { strong { (halt.headline()) } " " span .quiet { (ago(halt.since)) } }
                    p { (with_code(&halt.reason)) }
                    @for said in &halt.evidence { blockquote { (said) } }
                    @if halt.rolls_back && halt.nodes_again > 0 { p { "The rollback replaces up to " (count(halt.nodes_again, "node")) " again." } }
                }
            }
            @if !report.gated {
                p .empty { "Each commit goes to every cluster at once. For waves and gates, add " code { "rollout:" } " to fleet.yaml." }
            }
        }
        ol #pipeline .pipeline { @for wave in &report.waves { (stage(wave)) } }
        @for wave in &report.waves {
            section id={ "wave-" (wave.name) } {
                h2 { "Wave " (wave.name) }
                (approval(view, wave))
                @if wave.needs_skip {
                    @let skip = Command::Skip { clusters: vec![wave.name.clone()] };
                    p .banner {
                        "No managed cluster can prove the change, so the later waves wait. "
                        (action("Skip", &format!("Go on with no proof from wave {}?", wave.name), &skip))
                    }
                }
                (clusters(wave, report.gated))
            }
        }
        @for cluster in held.iter().take(MAX_HOLDS) {
            @if let Some(view) = view.cluster(&cluster.name) { (holds(view, cluster)) }
        }
        @if held.len() > MAX_HOLDS {
            p .quiet { "The first " (MAX_HOLDS) " of " (count(held.len(), "cluster")) " with held changes. The next appear as you settle these." }
        }
    }
}

fn controls(report: &RolloutReport, rollback: Option<(&str, String)>) -> Markup {
    // With an error, the revision on the page is one that the rollout never took up.
    let revision = report.error.is_none().then(|| report.revision.clone());
    html! {
        p #controls .links {
            @if let Some(act) = &report.paused {
                (action("Resume", "End the pause?", &Command::Resume { only: Some(Stop::Pause) }))
                span { "Paused by " (act.by) ", " (ago(act.at)) (act.note()) "." }
            } @else {
                (action("Pause", "Give no cluster a new revision? Karpenter goes on replacing nodes.", &Command::Pause { clusters: Vec::new() }))
                @if !report.halts.is_empty() {
                    (action("Try again", "Lift the halt, and deliver the same revision again?", &Command::Resume { only: Some(Stop::Halt) }))
                }
            }
            @if let Some((id, text)) = rollback {
                (action("Roll back", &format!("{text} Roll back?"), &Command::Rollback { revision, plan: Some(id.into()) }))
            }
        }
    }
}

fn stage(wave: &WaveReport) -> Markup {
    let sum = |part: fn(&ClusterRollout) -> usize| wave.clusters.iter().map(part).sum::<usize>();
    let tone = Tone::from(wave.state);
    // After a rollback, the wave's target is not what it runs.
    let revisions = wave.clusters.iter().filter_map(|it| it.revision.as_deref());
    let revisions = BTreeSet::from_iter(revisions.map(Revision::shorten));
    html! {
        li class={ "card is-" (tone.class()) } {
            p { a .name href={ "#wave-" (wave.name) } { (wave.name) } " " (badge(tone, wave.state)) }
            p .quiet {
                @if !revisions.is_empty() { code { (list(revisions, 2)) } " · " }
                @if wave.clusters.is_empty() { "no clusters" }
                (tally(wave.clusters.iter().map(|cluster| cluster.state)))
            }
            (progress(sum(|it| it.replaced), sum(|it| it.remaining)))
        }
    }
}

fn progress(replaced: usize, remaining: usize) -> Markup {
    let all = replaced + remaining;
    html! {
        @if all > 0 {
            span .usage {
                progress value=(replaced) max=(all) aria-hidden="true" {}
                (thousands(replaced)) " of " (count(all, "node")) " replaced"
            }
        }
    }
}

fn approval(view: &RolloutView, wave: &WaveReport) -> Markup {
    let Some(id) = &wave.plan else {
        return html! {};
    };
    let command = Command::ApproveWave {
        wave: wave.name.clone(),
        plan: id.clone(),
    };
    let question = format!("Approve plan {id} for wave {}?", wave.name);
    html! {
        div .card.issue.is-warn id={ "plan-" (id) } {
            p { strong { "This plan awaits approval" } " " code .quiet { (id) } }
            (ClusterPlan::page(&view.plans_of_wave(&wave.name)).to_markup())
            p { (action(&format!("Approve wave {}", wave.name), &question, &command)) }
        }
    }
}

fn clusters(wave: &WaveReport, is_gated: bool) -> Markup {
    let mut clusters: Vec<_> = wave.clusters.iter().collect();
    clusters.sort_by_key(|cluster| cluster.state);
    let row = |cluster: &&ClusterRollout| {
        let is_stuck = matches!(cluster.state, Phase::NeedsOperator | Phase::Unreachable);
        let skip = Command::Skip {
            clusters: vec![cluster.name.clone()],
        };
        html! {
            tr .stacked {
                td { (cluster_link(&cluster.name)) }
                td { (badge(cluster.state.into(), cluster.state)) }
                td { code { (cluster.revision.as_deref().map(Revision::shorten).unwrap_or_default()) } }
                td { (progress(cluster.replaced, cluster.remaining)) }
                td .wide.whole {
                    (with_code(&cluster.describe()))
                    @if is_gated && is_stuck && cluster.is_due && !cluster.skipped {
                        " " (action("Skip", &format!("Go on without the proof of {}?", cluster.name), &skip))
                    }
                }
            }
        }
    };
    html! {
        div .card {
            (table(&["Cluster", "State", "Revision", "Nodes", "Detail"], clusters.iter().take(MAX_ROWS).map(row)))
            @if clusters.len() > MAX_ROWS {
                p .quiet { "The " (MAX_ROWS) " that most need attention, of " (count(clusters.len(), "cluster")) "." }
            }
        }
    }
}

fn holds(view: &ClusterView, cluster: &ClusterRollout) -> Markup {
    html! {
        section id={ "held-" (cluster.name) } {
            h2 { "Held in " (cluster_link(&cluster.name)) }
            div .card {
                (ClusterPlan::page(view.held.as_slice()).to_markup())
                @for held in &cluster.held {
                    @for hold in HoldKind::APPROVABLE {
                        @let label = format!("Allow {hold} of {}", held.object);
                        @if let Some(button) = consent::button(view, held, *hold, &label) { p .links { (button) } }
                    }
                }
            }
        }
    }
}
