//! One cluster: what is wrong with it, what it runs, and what has happened to it.

use std::collections::BTreeMap;

use axum::extract::Path;
use axum::response::Response;
use maud::{Markup, html};

use super::parts::{
    self, badge, card_of, encoded, figure, pool_url, ready_badge, state_badge, usage,
};
use super::{PageRequest, drift, history};
use crate::decide::health::Pool;
use crate::decide::plan;
use crate::engine::ClusterView;
use crate::io::store::Query;
use crate::model::humanize::{amount, list, thousands};
use crate::repo::fleet::Mode;
use crate::report::{ClusterPlan, RolloutReport, Section, with_code};
use crate::web::detail::{self, Class, ClusterDetail};

const RECENT: u16 = 15;

pub async fn page(visit: PageRequest, Path(name): Path<String>) -> Response {
    let fleet_state = &visit.fleet_state;
    let query = Query {
        clusters: vec![name.clone()],
        limit: RECENT,
        ..Query::default()
    };
    let timeline = match fleet_state.store.history(&query).await {
        Ok((entries, _)) => history::entries(&entries),
        Err(error) => html! { p .banner { (fleet_state.store.describe(&error)) } },
    };
    let content = detail::views(fleet_state).and_then(|views| {
        let (view, rollout) = (detail::find(&views, &name)?, fleet_state.rollout());
        Ok(content(
            view,
            &ClusterDetail::of(view, fleet_state),
            rollout.as_ref().map(|it| &it.report),
            &timeline,
        ))
    });
    visit.page(&name, content)
}

fn content(
    view: &ClusterView,
    cluster: &ClusterDetail<'_>,
    rollout: Option<&RolloutReport>,
    timeline: &Markup,
) -> Markup {
    let (name, status, plan) = (cluster.name, cluster.status, cluster.plan);
    // The two reports usually fail for one reason.
    let errors = cluster
        .drift
        .error
        .iter()
        .chain(status.error.iter().filter(|error| {
            cluster
                .drift
                .error
                .as_ref()
                .is_none_or(|all| !all.contains(*error))
        }));
    let foreign = cluster
        .drift
        .objects
        .iter()
        .filter(|it| it.state == plan::State::Unmanaged);
    let foreign: Vec<_> = foreign
        .map(|it| format!("{}/{}", it.kind, it.name))
        .collect();
    let mut interventions = BTreeMap::<_, Vec<_>>::new();
    for pool in &status.pools {
        for what in &pool.interventions {
            interventions.entry(what).or_default().push(&pool.name);
        }
    }
    let none = |what| match status.error {
        Some(_) => format!("No {what} is known, since not all of the cluster can be read."),
        None => format!("It has no {what}."),
    };
    html! {
        h1 { (name) }
        p .links.quiet {
            @if cluster.mode == Mode::Observe { span { "observed only" } }
            @if let Some(version) = &status.karpenter_version { span { "Karpenter " (version) } }
            @if let Some(agent) = &cluster.agent { span { (agent.describe()) } }
            @for (key, value) in cluster.labels {
                a href={ "/?selector=" (encoded(&format!("{key}={value}"))) } { (key) "=" (value) }
            }
        }
        (figures(view, rollout))
        section #findings {
            @for error in errors { p .banner { (with_code(error)) } }
            @if let Some(refusal) = cluster.agent.as_ref().and_then(|it| it.refusal()) { p .banner { (with_code(&refusal)) } }
            @for finding in &status.findings { (parts::finding(name, finding)) }
        }
        section #drift {
            @if cluster.drift.faults().next().is_some() {
                h2 { "Differences from Git" }
                div .card { (drift::differences(view, rollout)) }
            }
        }
        section #plan {
            @if !plan.changes.is_empty() || !plan.findings.is_empty() || !plan.server_warnings.is_empty() {
                h2 { "Plan" }
                div .card { (ClusterPlan::page(std::slice::from_ref(plan)).to_markup()) }
            }
        }
        section #interventions {
            @if !interventions.is_empty() {
                h2 { "In force" }
                div .card { @for (what, pools) in &interventions { p { (list(pools, 5)) ": " (with_code(what)) } } }
            }
        }
        h2 { "Pools" }
        (card_of(
            &["Pool", "Ready", "Git", "Class", "Nodes", "CPU", "Memory", "Other limits"],
            status.pools.iter().map(|pool| pool_row(view, pool)),
            &none("pool"),
        ))
        h2 { "Classes" }
        (card_of(&["Class", "Ready", "Pools", "Images"], cluster.classes.iter().map(class_row), &none("class")))
        section #foreign {
            @if !foreign.is_empty() {
                h2 { "Not ours" }
                p .card { "These are not in Git, and are left alone: " (list(foreign, 50)) "." }
            }
        }
        h2 { "Timeline " small { a href={ "/history?cluster=" (encoded(name)) } { "All of it" } } }
        (timeline)
    }
}

fn figures(view: &ClusterView, rollout: Option<&RolloutReport>) -> Markup {
    let mut clusters = rollout.into_iter().flat_map(RolloutReport::clusters);
    let standing = clusters
        .find(|it| it.name == view.status.name)
        .map(|it| it.describe());
    let standing = standing.filter(|words| !words.is_empty());
    html! {
        dl .figures {
            (figure("Health", badge(view.status.health.into(), view.status.health)))
            (figure("Against Git", html! {
                (badge(view.drift.state.tone(), view.drift.state))
                @if let Some(words) = standing { small { a href="/rollout" { (words) } } }
            }))
            (figure("Revision", html! {
                @match &view.revision {
                    Some(revision) => { code { (revision.short()) } small { (revision.subject.as_deref().unwrap_or_default()) } }
                    None => "none yet",
                }
            }))
            (figure("Nodes", html! {
                @match view.totals {
                    Some(sum) => { (thousands(sum.nodes)) small { (amount("cpu", sum.vcpu)) " vCPU, " (amount("memory", sum.memory)) } }
                    None => "unknown",
                }
            }))
        }
    }
}

fn pool_row(view: &ClusterView, pool: &Pool) -> Markup {
    html! {
        tr id={ "pool-" (pool.name) } {
            td { a .name href=(pool_url(&view.status.name, &pool.name)) { (pool.name) } }
            td { (ready_badge(pool.ready)) }
            td { (state_badge(view.drift.pool(&pool.name).map(|it| it.state))) }
            td { (pool.class.as_deref().unwrap_or_default()) }
            td { (pool.describe_nodes()) }
            td { (usage(pool, "cpu")) }
            td { (usage(pool, "memory")) }
            td { (pool.describe_other_limits()) }
        }
    }
}

fn class_row(class: &Class) -> Markup {
    html! {
        tr {
            td { (class.kind) "/" (class.name) }
            td { (ready_badge(class.ready)) }
            td { (list(&class.pools, 5)) }
            td { code { (list(&class.images, 3)) } }
        }
    }
}
