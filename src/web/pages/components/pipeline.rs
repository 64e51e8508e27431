//! The waves of a rollout, each with its gate's conditions.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::cluster_filter::Category;
use super::cluster_map::legend;
use super::widgets::{Badge, action, bar};
use crate::decide::rollout::{Command, Condition, Phase};
use crate::model::humanize::{count, list, span, thousands};
use crate::repo::fleet::{Approval, Wave};
use crate::report::{ClusterRollout, RolloutReport, Tone, WaveReport};
use crate::web::pages::PageRequest;
use crate::web::pages::links::url;

const MAX_NODE_SQUARES: usize = 60;

/// How one condition stands in a wave.
#[derive(Debug, PartialEq)]
struct Check<'a> {
    met: usize,
    /// A cluster that waits for it.
    waiting: Option<&'a ClusterRollout>,
    has_failed: bool,
}

/// For the Fleet page.
pub fn brief(report: &RolloutReport) -> Markup {
    html! {
        ol .waves {
            @for wave in &report.waves {
                li {
                    a href={ "/rollout#wave-" (wave.name) } { (wave.name) }
                    (phases(wave))
                    (Badge::from(wave.state))
                }
            }
        }
    }
}

/// `settings` are those of the waves that `fleet.yaml` names.
pub fn whole(
    request: &PageRequest,
    report: &RolloutReport,
    settings: &[Wave],
    observed: &BTreeSet<&str>,
) -> Markup {
    html! {
        ol #pipeline .pipeline {
            @for wave in &report.waves {
                li id={ "wave-" (wave.name) } class={ "panel is-" (Tone::from(wave.state).class()) } {
                    (stage(request, wave))
                    @let judged = Vec::from_iter(wave.clusters.iter().filter(|it| has_gate(wave, it, observed)));
                    @if report.gated && !judged.is_empty() { (checklist(request, &judged, settings.iter().find(|it| *it.name == wave.name))) }
                    @if report.gated && judged.is_empty() && !wave.needs_skip { p .note { "Its newest commit changes nothing here, so there is no gate." } }
                    (nodes(wave))
                    @if wave.plan.is_some() { p { a .button.primary href={ "#plan-" (wave.name) } { "Review the plan" } } }
                    @if wave.needs_skip {
                        p .remark.is-warn { "No managed cluster can prove the change, so the later waves wait." }
                        (action("Skip", &format!("Go on with no proof from wave {}?", wave.name), &Command::Skip { clusters: vec![wave.name.clone()] }))
                    }
                }
            }
        }
    }
}

fn phases(wave: &WaveReport) -> Markup {
    let size = |tone| {
        wave.clusters
            .iter()
            .filter(|it| Tone::from(it.state) == tone)
            .count() as f64
    };
    bar(
        [Tone::Good, Tone::Plain, Tone::Warn, Tone::Bad, Tone::Quiet]
            .map(|it| (format!("is-{}", it.class()), size(it))),
    )
}

fn stage(request: &PageRequest, wave: &WaveReport) -> Markup {
    // After a rollback, the wave's target is not what it runs.
    let revisions =
        BTreeSet::from_iter(wave.clusters.iter().filter_map(|it| it.revision.as_deref()));
    let states = Vec::from_iter(
        wave.clusters
            .iter()
            .map(|it| Category::of_badge(it.state.into())),
    );
    html! {
        div .heading { h2 { (wave.name) } (Badge::from(wave.state)) }
        p .row.note {
            @if wave.clusters.is_empty() { "No clusters" } @else { "Runs" }
            @for id in revisions.iter().take(3) { (request.commit(id)) }
            @if revisions.len() > 3 { "and others" }
        }
        (phases(wave))
        (legend(states.iter(), |it| url("/rollout", [("clusters.wave", wave.name.as_str()), ("clusters.state", &it.name)]) + "#clusters"))
    }
}

/// A cluster that is only observed, or that the commit leaves as it is, has met nothing.
fn has_gate(wave: &WaveReport, cluster: &ClusterRollout, observed: &BTreeSet<&str>) -> bool {
    !observed.contains(cluster.name.as_str())
        && (cluster.state != Phase::Done || cluster.revision == wave.revision)
}

fn checklist(
    request: &PageRequest,
    clusters: &[&ClusterRollout],
    settings: Option<&Wave>,
) -> Markup {
    let soak = settings
        .filter(|it| it.soak.is_positive())
        .map(|it| format!("Soaked for {}", span(it.soak)));
    let checks = settings
        .filter(|it| !it.checks.is_empty())
        .map(|it| format!("Passed {}", list(it.checks.iter().map(|it| &**it), 3)));
    let last = Vec::from_iter(soak.into_iter().chain(checks)).join("; ");
    let conditions = [
        (Condition::ObjectsReady, "Objects written and Ready"),
        (Condition::OldNodesReplaced, "Old nodes replaced"),
        (
            Condition::NewNodeInitialized,
            "A new node initialized, if needed",
        ),
        (Condition::PodsReady, "Moved pods Ready"),
        (Condition::NoNewErrors, "No new errors"),
        (Condition::Soaked, &last),
    ];
    let approved = settings
        .filter(|it| it.approval == Approval::Required)
        .map(|_| ("An operator's approval", approval(clusters)));
    let conditions = conditions
        .into_iter()
        .filter(|it| !it.1.is_empty())
        .map(|(it, name)| (name, check(clusters, it)));
    let all = clusters.len();
    html! {
        ul .checklist {
            @for (name, it) in approved.into_iter().chain(conditions) {
                @let (class, word) = match it {
                    Check { has_failed: true, .. } => ("failed", "Failed"),
                    Check { waiting: Some(_), .. } => ("waiting", "Waiting"),
                    Check { met, .. } if met == all => ("met", "Met"),
                    _ => ("open", "Not met"),
                };
                li class=(class) {
                    span .unseen { (word) ": " } (name)
                    @if (1..all).contains(&it.met) { " " small { (thousands(it.met)) " of " (thousands(all)) } }
                    @if let Some(cluster) = it.waiting { small .why { (cluster.name) ": " (request.prose(&cluster.reason)) } }
                }
            }
        }
    }
}

/// A cluster that was skipped has met nothing.
fn check<'a>(clusters: &[&'a ClusterRollout], condition: Condition) -> Check<'a> {
    let clusters = || clusters.iter().copied();
    let is_met = |it: &&ClusterRollout| {
        !it.skipped && (it.state == Phase::Done || it.waits_for > Some(condition))
    };
    let failed =
        clusters().find(|it| it.state == Phase::Failed && condition == Condition::NoNewErrors);
    let waiting = clusters()
        .filter(|it| it.waits_for == Some(condition))
        .min_by_key(|it| it.state);
    Check {
        met: clusters().filter(is_met).count(),
        waiting: failed.or(waiting),
        has_failed: failed.is_some(),
    }
}

fn approval<'a>(clusters: &[&'a ClusterRollout]) -> Check<'a> {
    let clusters = || clusters.iter().copied();
    let is_met = |it: &&ClusterRollout| {
        !it.skipped && (matches!(it.state, Phase::Done | Phase::Failed) || it.waits_for.is_some())
    };
    let waiting = clusters().find(|it| it.state == Phase::AwaitingApproval);
    Check {
        met: clusters().filter(is_met).count(),
        waiting,
        has_failed: false,
    }
}

fn nodes(wave: &WaveReport) -> Markup {
    let replaced: usize = wave.clusters.iter().map(|it| it.replaced).sum();
    let all = replaced + wave.clusters.iter().map(|it| it.remaining).sum::<usize>();
    let squares = all.min(MAX_NODE_SQUARES);
    html! {
        @if all > 0 {
            div .turnover aria-hidden="true" { @for at in 0..squares { i .new[at < replaced * squares / all] {} } }
            p .note { (thousands(replaced)) " of " (count(all, "node")) " replaced" }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_is_met_only_by_clusters_that_have_got_past_it() {
        let cluster = |(state, waits_for, skipped): (&str, Option<&str>, bool)| {
            let fields = json!({
                "name": state, "labels": {}, "state": state, "reason": "", "due": true, "skipped": skipped,
                "waitsFor": waits_for, "replaced": 0, "remaining": 0, "held": [], "thawed": [],
            });
            serde_json::from_value(fields).unwrap()
        };
        let clusters = [
            ("done", None, false),
            ("done", None, true),
            ("queued", None, false),
            ("unreachable", None, false),
            ("failed", None, false),
            ("replacing", Some("old-nodes-replaced"), false),
            ("soaking", Some("soaked"), false),
        ]
        .map(cluster);
        let stands = |condition| {
            let it = check(&clusters.each_ref(), condition);
            (it.met, it.waiting.map(|it| it.name.as_str()), it.has_failed)
        };
        assert_eq!(stands(Condition::ObjectsReady), (3, None, false));
        assert_eq!(
            stands(Condition::OldNodesReplaced),
            (2, Some("replacing"), false)
        );
        assert_eq!(stands(Condition::NoNewErrors), (2, Some("failed"), true));
        assert_eq!(stands(Condition::Soaked), (1, Some("soaking"), false));
    }
}
