//! The Capacity page's breakdown by cluster, pool, label or namespace: by day, and now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use maud::{Markup, html};
use rayon::prelude::*;

use super::PageRequest;
use super::components::chart::{Chart, Stack};
use super::components::cluster_filter::{ClusterFilter, SERIES};
use super::components::list::List;
use super::components::text::{dollars, number};
use super::components::widgets::choices;
use super::links::{cluster_url, encoded, url};
use super::request::Views;
use crate::decide::capacity::{By, DailyUsage, ESTIMATE, Tally, Totals, Usage};
use crate::decide::timeline::Record;
use crate::engine::{ClusterView, DayTotals, today};
use crate::model::humanize::count;
use crate::model::karpenter::GIB;

const NONE: &str = "(none)";
const MAX_LABELS: usize = 6;
/// How many clusters a thread adds up at a time.
const CHUNK: usize = 64;

/// One value of the dimension.
#[derive(Default)]
struct Group {
    /// A namespace has only a cost.
    now: Option<Totals>,
    hourly: Option<f64>,
    recorded: Usage,
}

type Groups = BTreeMap<String, Group>;

pub(super) async fn panels(
    request: &PageRequest,
    views: &Views,
    days: u16,
    commits: &[Record],
) -> Markup {
    let given = request.url.get("by");
    let parsed = if given.is_empty() {
        Ok(By::Cluster)
    } else {
        given.parse::<By>().map_err(String::from)
    };
    let parsed = parsed.and_then(|by| DailyUsage::check(std::slice::from_ref(&by)).map(|()| by));
    let (by, filter) = (
        parsed.clone().unwrap_or(By::Cluster),
        ClusterFilter::new(request, views),
    );
    let (mut recorded, mut fault) = (Vec::new(), parsed.err());
    for day in today()
        .saturating_sub((days - 1).cast_signed().days())
        .series(1.day())
        .take(days.into())
    {
        match request
            .fleet_state
            .usage
            .totals(day, &by, &filter.selector)
            .await
        {
            Ok(totals) => recorded.push((day, totals)),
            Err(error) => fault = Some(request.fleet_state.store.describe(&error)),
        }
    }
    let chosen = Vec::from_iter(
        views
            .iter()
            .filter(|it| filter.selector.matches_named(&it.status.name, &it.labels))
            .map(Arc::as_ref),
    );
    let mut groups = present(request, &chosen, &by);
    for (key, usage) in recorded.iter().flat_map(|(_, it)| &it.groups) {
        groups.entry(name_of(key).into()).or_default().recorded += *usage;
    }
    let labels = BTreeSet::from_iter(views.iter().flat_map(|it| it.labels.keys()))
        .into_iter()
        .take(MAX_LABELS);
    let labels = Vec::from_iter(labels.map(|key| (format!("label:{key}"), key.as_str())));
    let options = [
        ("cluster", "Cluster"),
        ("pool", "Pool"),
        ("namespace", "Namespace"),
        ("label:karpenter.sh/capacity-type", "Capacity type"),
    ];
    let options = options
        .into_iter()
        .chain(labels.iter().map(|(value, name)| (value.as_str(), *name)));
    html! {
        section #breakdown .panel {
            div .heading {
                h2 { "By day" }
                form action="#breakdown" autocomplete="off" {
                    (request.url.hidden_except(&["selector"]))
                    input name="selector" value=(request.url.get("selector")) placeholder="Labels: env=prod" aria-label="Cluster labels";
                }
                (choices(&request.url, ("Group by", "by", "#breakdown"), &by.to_string(), options))
            }
            @for fault in fault.iter().chain(&filter.fault) { p .banner { (request.prose(fault)) } }
            (daily(request, &groups, &recorded, commits))
            @if groups.values().all(|it| it.hourly.is_none()) {
                p .note { "No prices are known. They come from Karpenter's metrics, which the observe role can read, or from " code { "catalog:" } " in fleet.yaml." }
            }
        }
        (table(request, &groups, &by, days))
    }
}

fn name_of(key: &[Option<String>]) -> &str {
    key.first().and_then(Option::as_deref).unwrap_or(NONE)
}

fn present(request: &PageRequest, views: &[&ClusterView], by: &By) -> Groups {
    let of_cluster = |view: &&ClusterView| -> Vec<(String, Option<Totals>, Option<f64>)> {
        let hourly = |totals: Totals| totals.cost.usd_per_hour.map(|it| it.dollars());
        match (by, view.totals.and_then(hourly)) {
            (By::Cluster, whole) => vec![(view.status.name.clone(), view.totals, whole)],
            (By::Namespace, whole) => match request.fleet_state.pods.last(&view.status.name) {
                Some(pods) => pods
                    .shares
                    .0
                    .iter()
                    .map(|(name, share)| (name.clone(), None, whole.map(|it| it * share)))
                    .collect(),
                None => vec![(NONE.into(), None, whole)],
            },
            _ => {
                let mut tally = Tally::new(vec![by.clone()]);
                view.with_nodes(None, |nodes| tally.add(nodes));
                tally
                    .groups
                    .iter()
                    .map(|(key, it)| (name_of(key).into(), Some(it.totals), hourly(it.totals)))
                    .collect()
            }
        }
    };
    let of_chunk = |views: &[&ClusterView]| sum(views.iter().flat_map(of_cluster));
    let chunks = Vec::from_par_iter(views.par_chunks(CHUNK).map(of_chunk));
    let parts = chunks.into_iter().flatten();
    sum(parts.map(|(name, it)| (name, it.now, it.hourly)))
}

fn sum(parts: impl Iterator<Item = (String, Option<Totals>, Option<f64>)>) -> Groups {
    let mut groups = Groups::new();
    for (name, totals, hourly) in parts {
        let group = groups.entry(name).or_default();
        totals
            .into_iter()
            .for_each(|it| *group.now.get_or_insert_default() += it);
        hourly
            .into_iter()
            .for_each(|it| *group.hourly.get_or_insert_default() += it);
    }
    groups
}

fn daily(
    request: &PageRequest,
    groups: &Groups,
    days: &[(Date, Arc<DayTotals>)],
    commits: &[Record],
) -> Markup {
    let is_priced = groups.values().any(|it| it.recorded.usd > 0.0);
    let read = |it: &Usage| if is_priced { it.usd } else { it.node_hours };
    let format = if is_priced { dollars } else { number };
    let mut names = Vec::from_iter(groups.iter().filter(|(_, it)| read(&it.recorded) > 0.0));
    names.sort_by(|a, b| read(&b.1.recorded).total_cmp(&read(&a.1.recorded)));
    let others = format!("{} others", names.len().saturating_sub(SERIES));
    let names = Vec::from_iter(
        names
            .iter()
            .take(SERIES)
            .map(|it| it.0.as_str())
            .chain((names.len() > SERIES).then_some(&*others)),
    );
    let start = |day: Date| {
        day.to_zoned_datetime(TimeZone::UTC)
            .map_or(Timestamp::UNIX_EPOCH, |it| it.timestamp())
    };
    let stack = |(day, totals): &(Date, Arc<DayTotals>)| {
        let mut values = vec![0.0; SERIES + 1];
        for (key, usage) in &totals.groups {
            values[names
                .iter()
                .position(|it| *it == name_of(key))
                .unwrap_or(SERIES)] += read(usage);
        }
        let is_short = totals.seconds < 23.5 * 3600.0;
        let mut tip = format!(
            "{}: {}",
            day.strftime("%a %b %-d"),
            format(values.iter().sum())
        );
        tip.extend(
            is_short.then(|| format!(", in the {:.1} hours recorded", totals.seconds / 3600.0)),
        );
        tip.extend((totals.clusters_unknown > 0).then(|| {
            format!(
                ", with {} unknown for a time",
                count(totals.clusters_unknown, "cluster")
            )
        }));
        tip.extend(
            names
                .iter()
                .zip(&values)
                .map(|(name, value)| format!("\n{name}: {}", format(*value))),
        );
        Stack {
            span: start(*day)..start(day.saturating_add(1.day())),
            values,
            tip,
            is_partial: is_short || totals.clusters_unknown > 0,
        }
    };
    let stacks = Vec::from_iter(days.iter().map(stack));
    html! {
        @if let Some((first, last)) = stacks.first().zip(stacks.last()).filter(|_| !names.is_empty()) {
            div .scroll { (Chart { request, span: first.span.start..last.span.end, commits, format }.stacks(&stacks)) }
            p .legend { @for (at, name) in names.iter().enumerate() { span class={ "series-" (at) } { (name) } } }
            p .note { @if is_priced { "Dollars: " (ESTIMATE) ". " } @else { "Node-hours. " } "Days are those of UTC. A pale one was not recorded in full." }
        } @else { p .empty { "Nothing has been recorded yet. The hub adds up the nodes each minute." } }
    }
}

fn table(request: &PageRequest, groups: &Groups, by: &By, days: u16) -> Markup {
    let mut rows = Vec::from_iter(groups);
    rows.sort_by(|(_, a), (_, b)| {
        b.recorded
            .usd
            .total_cmp(&a.recorded.usd)
            .then(b.now.map(|it| it.nodes).cmp(&a.now.map(|it| it.nodes)))
    });
    let mut list =
        List::new(request, "groups", &format!("By {by}"), rows).column("Name", |(name, _)| name);
    list = match by {
        By::Cluster => list.linked(|(name, _)| cluster_url(name)),
        By::Pool => list.linked(|(name, _)| format!("/pools/{}", encoded(name))),
        _ => list,
    };
    if *by != By::Namespace {
        list = list.column("Nodes", |(_, it)| it.now.map(|it| it.nodes));
        if matches!(by, By::Cluster | By::Pool) {
            list = list.linked(|(name, _)| {
                url(
                    "/nodes",
                    [
                        ("selector", request.url.get("selector")),
                        (&format!("nodes.{by}"), name),
                    ],
                )
            });
        }
        list = list
            .column("vCPU", |(_, it)| it.now.map(|it| it.vcpu.to_f64()))
            .column("Memory GiB", |(_, it)| {
                it.now.map(|it| it.memory.to_f64() / GIB)
            })
            .column("GPUs", |(_, it)| it.now.map(|it| it.gpus.to_f64()))
            .column("Spot nodes", |(_, it)| it.now.map(|it| it.spot_nodes))
            .column(&format!("Node-hours in {days} days"), |(_, it)| {
                it.recorded.node_hours
            });
    }
    let money = |value: Option<f64>| value.map(super::components::list::Value::Dollars);
    let sum: Totals = groups.values().filter_map(|it| it.now).sum();
    html! {
        (list.column("Hourly cost", |(_, it)| money(it.hourly)).column(&format!("Cost in {days} days"), |(_, it)| money(Some(it.recorded.usd).filter(|it| *it > 0.0))).table())
        @if sum.nodes > 0 {
            p .note { "In all: " (count(sum.nodes, "node")) ", " (number(sum.vcpu.to_f64())) " vCPU, " (number(sum.memory.to_f64() / GIB)) " GiB and " (count(sum.gpus.to_f64() as usize, "GPU")) "." }
        }
    }
}
