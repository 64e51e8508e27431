//! One pool of one cluster.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::extract::Path;
use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::{
    self, ago, badge, card_of, cluster_link, figure, pool_url, ready_badge, state_badge, usage,
};
use super::{PageRequest, week};
use crate::model::humanize::{count, list, thousands};
use crate::repo::render::Origin;
use crate::report::{NodeReport, Tone};
use crate::web::detail::{self, PoolDetail, Sibling};

const MAX_ROWS: usize = 50;

pub async fn page(visit: PageRequest, Path((cluster, name)): Path<(String, String)>) -> Response {
    let content = detail::views(&visit.fleet_state).and_then(|views| {
        let now = Timestamp::now();
        Ok(content(PoolDetail::of(&views, &cluster, &name, now)?, now))
    });
    visit.page(&format!("{name} in {cluster}"), content)
}

fn content(mut pool: PoolDetail<'_>, now: Timestamp) -> Markup {
    pool.elsewhere.sort_by_key(|other| other.state);
    let siblings = pool.elsewhere.iter().take(MAX_ROWS);
    html! {
        h1 { (cluster_link(pool.cluster)) span .quiet { " / " } (pool.name) }
        dl .figures {
            (figure("State", html! {
                @if let Some(status) = pool.status { (ready_badge(status.ready)) " " }
                (state_badge(pool.state))
                @for what in pool.status.iter().flat_map(|it| &it.interventions) { small { (what) } }
            }))
            @if let Some(status) = pool.status {
                (figure("Nodes", status.describe_nodes()))
                (figure("CPU", usage(status, "cpu")))
                (figure("Memory", usage(status, "memory")))
            }
        }
        section #findings { @for finding in &pool.findings { (parts::finding(pool.cluster, finding)) } }
        h2 { "Nodes" }
        section #nodes {
            @match &pool.nodes {
                None => p .empty { "Its nodes are not known: the pool or its claims cannot be read in the cluster." },
                Some(all) if all.is_empty() => p .empty { "It has no nodes. Karpenter launches one when a pod needs it." },
                Some(all) => (nodes(all)),
            }
        }
        section #budget {
            @if !pool.budget.is_empty() {
                h2 { "Drifted nodes that may go at once" }
                div .card { (week::calendar(&pool.budget, now)) }
            }
        }
        h2 { "Rendered from Git" }
        (card_of(&["Field", "Value", "Set by"], pool.manifest.iter().map(field_row), "This pool is not in Git."))
        h2 { "In other clusters" }
        (card_of(
            &["Cluster", "Git", "Ready", "Nodes", "CPU"],
            siblings.map(|other| sibling_row(pool.name, other)),
            "No other cluster is known to have a pool of this name.",
        ))
        (left_out(pool.elsewhere.len(), "cluster"))
    }
}

fn nodes(all: &[NodeReport]) -> Markup {
    let mut listed: Vec<_> = all.iter().collect();
    listed.sort_by_key(|node| {
        (
            node.breaks.is_empty(),
            node.is_settled(),
            Reverse(node.created),
        )
    });
    let header = ["Node", "State", "Type", "Zone", "Capacity", "Created"];
    html! {
        div .columns {
            (spread("By instance type", all, |node| &node.instance_type))
            (spread("By zone", all, |node| &node.zone))
            (spread("By capacity type", all, |node| &node.capacity_type))
        }
        (card_of(&header, listed.into_iter().take(MAX_ROWS).map(node_row), ""))
        (left_out(all.len(), "node"))
    }
}

fn spread(title: &str, nodes: &[NodeReport], value: fn(&NodeReport) -> &Option<String>) -> Markup {
    const MOST: usize = 8;
    let mut counts = BTreeMap::<_, usize>::new();
    for node in nodes {
        *counts
            .entry(value(node).as_deref().unwrap_or("not launched"))
            .or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, nodes)| Reverse(*nodes));
    let rest = counts.split_off(counts.len().min(MOST));
    counts
        .extend((!rest.is_empty()).then(|| ("others", rest.iter().map(|(_, nodes)| nodes).sum())));
    html! {
        div .card {
            h3 { (title) }
            div .bars {
                @for (name, number) in counts {
                    span { (name) } progress value=(number) max=(nodes.len()) aria-hidden="true" {} span { (thousands(number)) }
                }
            }
        }
    }
}

fn node_row(node: &NodeReport) -> Markup {
    html! {
        tr {
            td .tight { code { (node.name) } }
            td {
                @if !node.breaks.is_empty() { (badge(Tone::Bad, format!("breaks {}", list(&node.breaks, 2)))) " " }
                @if let Some(reason) = &node.drift { (badge(Tone::Warn, reason)) " " }
                @if !node.registered { (badge(Tone::Warn, "not joined")) " " }
                @if node.leaving { (badge(Tone::Quiet, "leaving")) }
                @if node.is_settled() { span .quiet { "joined" } }
            }
            @for value in [&node.instance_type, &node.zone, &node.capacity_type] {
                td .tight { (value.as_deref().unwrap_or_default()) }
            }
            td { @if let Some(time) = node.created { (ago(time)) } }
        }
    }
}

fn field_row(field: &Origin) -> Markup {
    html! {
        tr .stacked {
            td .whole { code { (field.path.to_string()) } }
            td { code { (field.text()) } }
            td .quiet { span .tight { (field.place.to_string()) } @for step in field.steps() { br; small { (step) } } }
        }
    }
}

fn sibling_row(name: &str, other: &Sibling<'_>) -> Markup {
    html! {
        tr {
            td { a .name href=(pool_url(other.cluster, name)) { (other.cluster) } }
            td { (state_badge(other.state)) }
            @match other.status {
                Some(pool) => { td { (ready_badge(pool.ready)) } td { (pool.describe_nodes()) } td { (usage(pool, "cpu")) } }
                None => td colspan="3" {},
            }
        }
    }
}

fn left_out(all: usize, noun: &str) -> Markup {
    html! {
        @if all > MAX_ROWS {
            p .quiet { "The " (MAX_ROWS) " that most need attention, of " (count(all, noun)) ". The API has all." }
        }
    }
}
