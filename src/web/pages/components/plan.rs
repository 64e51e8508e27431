//! A plan: each change as a diff, with its nodes, its workloads and its cost beside it.

use maud::{Markup, html};

use super::list::List;
use super::widgets::badge;
use super::{diff, finding};
use crate::decide::drift::FieldReport;
use crate::decide::plan::{Action, WorkloadEffect};
use crate::model::code::Severity;
use crate::model::humanize::capitalized;
use crate::model::humanize::{count, list, name_of};
use crate::model::karpenter::Effect;
use crate::report::{ChangeGroup, ChangeReport, ClusterPlan, SharedFinding, Tone, describe_nodes};
use crate::web::pages::PageRequest;
use crate::web::pages::links::{cluster_url, pool_url};

const MAX_VARIANTS: usize = 8;
const MAX_REMARKS: usize = 6;
const MAX_FOLDED_REMARKS: usize = 30;

/// `id` tells its lists from those of any other plan on the page.
pub fn whole(request: &PageRequest, id: &str, plans: &[ClusterPlan]) -> Markup {
    let groups = ChangeGroup::all(plans);
    let changes = List::new(request, &format!("{id}-changes"), "Changes", &groups)
        .column("Object", |it| it.first.id())
        .column("Action", |it| name_of(it.first.action))
        .column("State", |it| it.first.describe_state())
        .column("Clusters", |it| {
            Vec::from_iter(it.members.iter().map(|it| it.0.to_owned()))
        })
        .hidden()
        .column("Fields", |it| {
            Vec::from_iter(it.first.fields.iter().map(|it| it.path.to_string()))
        })
        .hidden()
        .per_page(10)
        .cards(|it| change(request, it));
    html! { (summary(request, plans)) (changes) (all_fields(request, id, &groups)) (workloads(request, id, plans)) (pools(request, id, plans)) (findings(request, plans, Severity::Warning)) }
}

/// With no lists, for a dialog or a card.
pub fn brief(request: &PageRequest, plans: &[ClusterPlan]) -> Markup {
    html! { (summary(request, plans)) @for group in ChangeGroup::all(plans) { (change(request, &group)) } }
}

fn summary(request: &PageRequest, plans: &[ClusterPlan]) -> Markup {
    let troubles = plans.iter().flat_map(|it| {
        let held = it.message.iter().filter(|_| it.changes.is_empty());
        let warnings = it
            .server_warnings
            .iter()
            .map(|it| format!("the API server warns of {}: {}", it.id(), it.message));
        it.error
            .iter()
            .chain(held)
            .chain(&it.notes)
            .cloned()
            .chain(warnings)
            .map(|text| (text, &it.name))
    });
    let mut shared = std::collections::BTreeMap::<_, Vec<_>>::new();
    troubles.for_each(|(text, cluster)| shared.entry(text).or_default().push(cluster));

    html! {
        p .lead { (request.prose(&ClusterPlan::headline(plans))) }
        (remarks(request, shared.iter().map(|(text, names)| format!("In {}: {text}", list(names, 4))).collect(), "warn"))
        (findings(request, plans, Severity::Error))
    }
}

fn findings(request: &PageRequest, plans: &[ClusterPlan], severity: Severity) -> Markup {
    let own = |plan: &ClusterPlan| {
        Vec::from_iter(
            plan.findings
                .iter()
                .filter(|it| it.severity == severity)
                .cloned(),
        )
    };
    let all = SharedFinding::merge(plans.iter().map(|it| (it.name.as_str(), own(it))));
    html! {
        @if !all.is_empty() {
            details open[severity == Severity::Error] {
                summary { (count(all.len(), &name_of(severity))) " from validation" }
                @for it in all.iter().take(MAX_FOLDED_REMARKS) { (finding::of_repository(request, it)) }
            }
        }
    }
}

fn change(request: &PageRequest, group: &ChangeGroup<'_>) -> Markup {
    let (first, clusters) = (group.first, group.members.iter().map(|it| it.0));
    let nodes = describe_nodes(group.members.iter().flat_map(|(_, it)| &it.nodes));
    let pods: Option<usize> = group
        .members
        .iter()
        .flat_map(|(_, it)| &it.pools)
        .map(|it| it.pods)
        .sum();
    let is_counted = group.members.iter().all(|(_, it)| it.nodes.is_some());
    html! {
        article .change {
            h3 {
                (capitalized(&name_of(first.action))) " " (first.id()) " " (badge(first.tone(), first.describe_state()))
                " " small { "in " (list(clusters, 4)) }
            }
            div {
                @for index in 0..first.fields.len() { (fields(group, index)) }
                @if first.fields.is_empty() {
                    p .quiet { @match first.action {
                        Action::Create => "The object is new.",
                        Action::Delete => "The object is deleted.",
                        _ => "Only Fleetwright's own annotations change.",
                    } }
                }
                (remarks(request, group.shared(ChangeReport::stalls), "warn"))
                (remarks(request, group.shared(|it| it.warnings.clone()), "warn"))
                (remarks(request, group.shared(|it| it.message.iter().map(|_| it.cause()).collect()), first.tone().class()))
            }
            dl .impact {
                dt { "Nodes" }
                dd .warn[nodes.is_some() || !is_counted] {
                    @match (&nodes, is_counted) { (Some(text), _) => (capitalized(text)), (None, true) => "None replaced", (None, false) => "" }
                    @if !is_counted { " Not all are counted" }
                }
                @if nodes.is_some() { dt { "Workloads" } dd { @match pods { Some(pods) => { (count(pods, "pod")) " on those nodes" }, None => "Pods unknown" } } }
                @if let Some(cost) = group.describe_cost() { dt { "Cost" } dd { (capitalized(&cost)) } }
            }
        }
    }
}

/// The rarest values first, since one of those is often the mistake.
fn fields(group: &ChangeGroup<'_>, index: usize) -> Markup {
    let mut variants = group.variants(index);
    variants.sort_by_key(|(field, clusters)| (field.newly_allows.is_none(), clusters.len()));
    html! {
        @for (field, clusters) in variants.iter().take(MAX_VARIANTS) {
            @let [live, desired] = field.texts();
            (diff::field(&field.path.to_string(), [&live, &desired], ["", ""], &html! {
                @if variants.len() > 1 { small { "in " (list(clusters, 10)) } }
                @if let Some(effect) = field.describe_effect() { (badge(if field.effect == Effect::ReplacesAll { Tone::Bad } else { Tone::Warn }, effect)) }
                @if let Some(values) = &field.newly_allows { small .warn { "newly allows " (values) } }
            }))
        }
        @if variants.len() > MAX_VARIANTS { p .note { "This field has " (count(variants.len() - MAX_VARIANTS, "further value")) " in other clusters." } }
    }
}

/// Only where some field has too many values to show as diffs.
fn all_fields(request: &PageRequest, id: &str, groups: &[ChangeGroup<'_>]) -> Markup {
    let is_cut = |group: &&ChangeGroup<'_>| {
        (0..group.first.fields.len()).any(|it| group.variants(it).len() > MAX_VARIANTS)
    };
    let changes = groups.iter().filter(is_cut).flat_map(|it| &it.members);
    let rows = changes
        .flat_map(|&(cluster, change)| change.fields.iter().map(move |it| (cluster, change, it)));
    let text = |side: usize| {
        move |(.., it): (&str, &ChangeReport, &FieldReport)| it.texts().into_iter().nth(side)
    };
    List::new(request, &format!("{id}-fields"), "Values by cluster", rows)
        .column("Cluster", |(cluster, ..)| cluster)
        .column("Object", |(_, change, _)| change.id())
        .column("Field", |(.., it)| it.path.to_string())
        .column("Before", text(0))
        .column("After", text(1))
        .per_page(10)
        .table()
}

fn remarks(request: &PageRequest, all: Vec<String>, class: &str) -> Markup {
    lines(all.iter().map(|it| request.prose(it)).collect(), class)
}

pub fn lines(all: Vec<Markup>, class: &str) -> Markup {
    let (shown, rest) = all.split_at(all.len().min(MAX_REMARKS));
    let lines = |all: &[Markup]| html! { @for text in all.iter().take(MAX_FOLDED_REMARKS) { p class={ "remark is-" (class) } { (text) } } };
    html! {
        (lines(shown))
        @if !rest.is_empty() {
            details {
                summary { (rest.len()) " more" }
                (lines(rest))
                @if rest.len() > MAX_FOLDED_REMARKS { p .note { "These are the first. Each cluster's page has all of its own." } }
            }
        }
    }
}

fn workloads(request: &PageRequest, id: &str, plans: &[ClusterPlan]) -> Markup {
    let mut rows = Vec::from_iter(
        plans
            .iter()
            .flat_map(|plan| plan.workloads.iter().map(|it| (plan.name.as_str(), it))),
    );
    rows.sort_by_key(|(_, it)| it.effect);
    List::new(
        request,
        &format!("{id}-workloads"),
        "Workloads that it affects",
        rows,
    )
    .column("Effect", |(_, it)| {
        badge(
            if it.effect == WorkloadEffect::Stranded {
                Tone::Bad
            } else {
                Tone::Warn
            },
            it.effect,
        )
    })
    .column("Workload", |(_, it)| it.id.to_string())
    .column("Cluster", |(cluster, _)| cluster)
    .linked(|(cluster, _)| cluster_url(cluster))
    .column("Pods", |(_, it)| it.pods)
    .column("From", |(_, it)| it.from.as_ref())
    .column("To", |(_, it)| it.to.as_ref())
    .column("Why", |(_, it)| &it.reason)
    .shown_as(|(_, it)| html! { div .prose { (request.prose(&it.reason)) } })
    .per_page(10)
    .table()
}

fn pools(request: &PageRequest, id: &str, plans: &[ClusterPlan]) -> Markup {
    let changes = plans
        .iter()
        .flat_map(|plan| plan.changes.iter().map(|it| (plan.name.as_str(), it)));
    let mut rows =
        Vec::from_iter(changes.flat_map(|(cluster, change)| {
            change.pools.iter().map(move |it| (cluster, change, it))
        }));
    rows.sort_by_key(|(.., it)| std::cmp::Reverse(it.nodes));
    List::new(
        request,
        &format!("{id}-pools"),
        "Nodes that it replaces or removes",
        rows,
    )
    .column("Cluster", |(cluster, ..)| cluster)
    .column("Pool", |(.., it)| &it.pool)
    .linked(|(cluster, _, it)| pool_url(cluster, &it.pool))
    .column("Change", |(_, change, _)| change.id())
    .column("Nodes", |(.., it)| it.nodes)
    .column("vCPU", |(.., it)| it.vcpu.to_f64())
    .column("Pods", |(.., it)| it.pods)
    .column("Hourly cost", |(.., it)| it.cost.usd_per_hour)
    .column("Pace", |(.., it)| &it.pace)
    .shown_as(|(.., it)| html! { div .prose { (request.prose(&it.pace)) } })
    .per_page(10)
    .table()
}
