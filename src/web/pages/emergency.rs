//! Freezing, avoiding a zone and expediting: what is in force, the forms, and the dialog that confirms one.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, json};

use super::PageRequest;
use super::components::list::List;
use super::components::plan;
use super::links::cluster_links;
use super::request::Views;
use crate::decide::plan::HoldKind;
use crate::decide::rollout::Command;
use crate::engine::{ClusterView, EmergencyCommand, EmergencyRun};
use crate::model::audit::Act;
use crate::model::humanize::{count, list};
use crate::model::intervention::InForceKind;
use crate::model::karpenter::label;
use crate::model::period::parse_lasting;
use crate::model::snapshot::Revision;
use crate::repo::fleet::{Mode, Selector};
use crate::report::ClusterIntervention;
use crate::web::{Refusal, refuse};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Freeze,
    Unfreeze,
    AvoidZone,
    RestoreZone,
    Expedite,
    CancelExpedite,
}

/// The fields of any of the forms.
#[derive(Deserialize)]
pub struct Form {
    action: Action,
    /// The zone or the commit.
    #[serde(default)]
    subject: String,
    #[serde(default)]
    selector: String,
    /// In place of `selector`, for a command that ends something.
    clusters: Option<Vec<String>>,
    #[serde(default)]
    reason: String,
    #[serde(default, rename = "for")]
    lasts: String,
    /// A box that is ticked.
    force: Option<String>,
}

/// What one operator has put in force for one reason, and where.
struct Order {
    kind: InForceKind,
    act: Act,
    clusters: BTreeSet<String>,
}

fn all_in_force(request: &PageRequest, views: &Views) -> Vec<Order> {
    let (rollout, mut all) = (request.fleet_state.rollout(), BTreeMap::new());
    let on_clusters = views.iter().flat_map(|view| {
        view.in_force
            .iter()
            .map(|it| (&it.kind, &it.act, &view.status.name))
    });
    // A freeze waits in the hub for a cluster that does not answer.
    let clusters = rollout.iter().flat_map(|it| it.report.clusters());
    let ordered =
        clusters.filter_map(|it| Some((&InForceKind::Freeze, it.frozen.as_deref()?, &it.name)));
    for (kind, act, cluster) in on_clusters.chain(ordered) {
        let new = || Order {
            kind: kind.clone(),
            act: act.clone(),
            clusters: BTreeSet::new(),
        };
        all.entry((kind, &act.by, &act.reason))
            .or_insert_with(new)
            .clusters
            .insert(cluster.clone());
    }
    all.into_values().collect()
}

fn title(kind: &InForceKind) -> String {
    match kind {
        InForceKind::Pause => "Rollout paused".into(),
        InForceKind::Freeze => "Replacement frozen".into(),
        InForceKind::AvoidedZone(zone) => format!("Zone {zone} avoided"),
        InForceKind::Expedite(commit) => format!("Commit {} expedited", Revision::shorten(commit)),
    }
}

/// For the top of every page.
pub(super) fn summary(request: &PageRequest) -> Markup {
    let (views, rollout) = (
        request.views().unwrap_or_default(),
        request.fleet_state.rollout(),
    );
    let mut items = Vec::from_iter(
        all_in_force(request, &views)
            .into_iter()
            .map(|it| format!("{} in {}", title(&it.kind), list(it.clusters, 2))),
    );
    if let Some(report) = rollout.as_ref().map(|it| &it.report) {
        let paused = list(
            report
                .clusters()
                .filter(|it| it.paused.is_some())
                .map(|it| &it.name),
            2,
        );
        items.extend(
            report
                .paused
                .iter()
                .map(|act| format!("{} by {}{}", title(&InForceKind::Pause), act.by, act.note())),
        );
        items.extend(
            (!paused.is_empty()).then(|| format!("{} in {paused}", title(&InForceKind::Pause))),
        );
        items.extend(
            report
                .halts
                .first()
                .map(|it| format!("Rollout halted: {}", it.headline())),
        );
    }
    html! {
        @if !items.is_empty() { p .banner.is-warn.row { strong { "In force" } @for item in items { a href="/rollout" { (request.prose(&item)) } } } }
    }
}

pub(super) fn in_force(request: &PageRequest, views: &Views) -> Markup {
    let end = |order: &Order| {
        let (label, action, subject) = match &order.kind {
            InForceKind::AvoidedZone(zone) => ("Restore", "restore-zone", zone.as_str()),
            InForceKind::Expedite(commit) => ("Cancel", "cancel-expedite", commit.as_str()),
            InForceKind::Freeze | InForceKind::Pause => ("Unfreeze", "unfreeze", ""),
        };
        let fields = json!({"action": action, "subject": subject, "clusters": order.clusters});
        html! { button .operator type="button" data-preview=(fields) { (label) } }
    };
    let all = all_in_force(request, views);
    List::new(request, "in-force", "In force", &all)
        .column("What", |it| title(&it.kind))
        .column("Clusters", |it| Vec::from_iter(it.clusters.iter().cloned()))
        .shown_as(|it| html! { div .prose { (cluster_links(it.clusters.iter().map(String::as_str), "?csv=in-force")) } })
        .column("By", |it| &it.act.by)
        .column("Since", |it| it.act.at)
        .column("Reason", |it| it.act.reason.as_ref())
        .column("Meant to end", |it| it.act.until)
        .shown_as(|it| html! { span .row { @if let Some(until) = it.act.until { (request.time(until)) } (end(it)) } })
        .table()
}

pub(super) fn forms(views: &Views) -> Markup {
    // One node of each cluster is enough for suggestions, and every node would be slow.
    let claims = views
        .iter()
        .flat_map(|it| it.cluster_objects.claims.iter().flatten().take(8));
    let zones =
        BTreeSet::from_iter(claims.filter_map(|it| label::value(&it.metadata.labels, label::ZONE)));
    let form = |action: &str, title: &str, help: &str, fields: Markup| {
        html! {
            form id=(action) data-preview autocomplete="off" {
                h3 { (title) }
                p .note { (help) }
                input type="hidden" name="action" value=(action);
                label { "Clusters, by their labels" input name="selector" placeholder="env=prod, or empty for all"; }
                (fields)
                label { "Reason" input name="reason" required maxlength="200"; }
                button { (title) "…" }
            }
        }
    };
    let lasts =
        html! { label { "Alert if still in force after" input name="for" placeholder="6h"; } };
    let force = html! { label .check { input type="checkbox" name="force"; "Even if it strands workloads, or no budget paces it" } };
    html! {
        section #emergency .panel.operator {
            div .heading { h2 { "In an emergency" } span .note { "Each shows what it would do before it does anything." } }
            div .forms {
                (form("freeze", "Freeze", "Karpenter replaces no drifted node.", lasts.clone()))
                (form("avoid-zone", "Avoid a zone", "New nodes launch in the other zones.", html! {
                    label { "Zone" input name="subject" required list="zones"; } (lasts) (force)
                    datalist #zones { @for zone in zones.iter().take(100) { option value=(zone) {} } }
                }))
                (form("expedite", "Expedite", "One commit's fields go ahead of the waves.", html! { label { "Commit" input name="subject" required minlength="7"; } (force) }))
            }
        }
    }
}

/// The answer holds the request that confirms it, bound to the clusters and plans that it shows.
pub async fn preview(request: PageRequest, Json(form): Json<Form>) -> Result<Markup, Refusal> {
    let bad = |why: String| refuse(StatusCode::BAD_REQUEST, why);
    let given = |text: &str| Some(text.trim().to_owned()).filter(|it| !it.is_empty());
    let (subject, reason, lasts) = (
        form.subject.trim().to_owned(),
        given(&form.reason),
        given(&form.lasts),
    );
    let clusters = form.clusters(&request.views()?).map_err(bad)?;
    let period = lasts
        .as_deref()
        .map(parse_lasting)
        .transpose()
        .map_err(|why| bad(why.into()))?;
    let act = Act::checked("-", reason.as_deref(), period, request.now)
        .map_err(|why| bad(why.to_string()))?;
    let confirm = |route: &str, label: &str, mut command: Value, body: Markup| {
        json_patch::merge(&mut command, &json!({"reason": reason, "for": lasts}));
        let named = BTreeSet::from_iter(
            command["clusters"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str),
        );
        let omitted = list(
            clusters.iter().filter(|it| !named.contains(it.as_str())),
            12,
        );
        html! {
            div data-route=(route) data-command=(command) data-label=(label) data-omitted=(omitted) {
                h2 { (label) " in " (count(named.len(), "cluster")) " (" (list(&named, 12)) ")?" }
                @if !omitted.is_empty() { p .banner { "This leaves out " (omitted) ", for which no plan could be made." } }
                (body)
            }
        }
    };
    let (label, command) = match form.action {
        Action::Freeze => {
            let effect = html! { p { "Karpenter replaces no drifted node of the pools from Git. It still launches nodes for pending pods." } };
            return Ok(confirm(
                "/api/v1/rollout",
                "Freeze",
                json!(Command::Freeze {
                    clusters: clusters.clone()
                }),
                effect,
            ));
        }
        Action::Unfreeze => {
            let effect = html! { p { "Karpenter can then replace every drifted node there, within the budgets." } };
            return Ok(confirm(
                "/api/v1/rollout",
                "Unfreeze",
                json!(Command::Unfreeze {
                    clusters: clusters.clone()
                }),
                effect,
            ));
        }
        Action::AvoidZone => (
            format!("Avoid {subject}"),
            EmergencyCommand::AvoidZone { zone: subject },
        ),
        Action::RestoreZone => (
            format!("Restore {subject}"),
            EmergencyCommand::RestoreZone { zone: subject },
        ),
        Action::Expedite => (
            format!("Expedite {subject:.7}"),
            EmergencyCommand::Expedite { commit: subject },
        ),
        Action::CancelExpedite => (
            format!("Stop expediting {subject:.7}"),
            EmergencyCommand::CancelExpedite { commit: subject },
        ),
    };
    let allowed = BTreeSet::from_iter(
        form.force
            .iter()
            .flat_map(|_| [HoldKind::Strands, HoldKind::Uncapped]),
    );
    let run = EmergencyRun {
        command,
        act,
        allowed,
        dry_run: true,
        shown: BTreeMap::new(),
    };
    let reports = request
        .fleet_state
        .intervene(&run, &clusters)
        .await
        .map_err(bad)?;
    // A cluster whose plan could not be shown is no part of what is confirmed.
    let plans = BTreeMap::from_iter(
        reports
            .iter()
            .filter_map(|it| Some((&it.plan.name, it.id.as_ref()?))),
    );
    if plans.is_empty() {
        let errors = reports
            .iter()
            .filter_map(|it| Some(format!("{}: {}", it.plan.name, it.plan.error.as_ref()?)));
        return Err(bad(list(errors, 3)));
    }
    let mut command =
        json!({"clusters": Vec::from_iter(plans.keys()), "plans": plans, "allow": run.allowed});
    json_patch::merge(&mut command, &json!(run.command));
    Ok(confirm(
        "/api/v1/interventions",
        &label,
        command,
        effects(&request, &reports),
    ))
}

fn effects(request: &PageRequest, reports: &[ClusterIntervention]) -> Markup {
    let lines = reports.iter().flat_map(|it| {
        let lines = it.zone.iter().flat_map(|zone| it.zone_lines(zone));
        lines.map(|line| html! { (it.plan.name) ": " (line) })
    });
    html! { (plan::brief(request, &Vec::from_iter(reports.iter().map(|it| it.plan.clone())))) (plan::lines(lines.collect(), "warn")) }
}

impl Form {
    fn clusters(&self, views: &Views) -> Result<Vec<String>, String> {
        let selector = match self.selector.trim() {
            "" => Selector::default(),
            text => text
                .parse::<Selector>()
                .map_err(|error| error.to_string())?,
        };
        let named = self.clusters.as_ref().map(BTreeSet::from_iter);
        let is_chosen = |view: &ClusterView| {
            view.mode == Mode::Manage
                && selector.matches_named(&view.status.name, &view.labels)
                && named.iter().all(|it| it.contains(&view.status.name))
        };
        let names = Vec::from_iter(
            views
                .iter()
                .filter(|it| is_chosen(it))
                .map(|it| it.status.name.clone()),
        );
        Some(names)
            .filter(|it| !it.is_empty())
            .ok_or("no managed cluster matches".into())
    }
}
