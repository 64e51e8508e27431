//! Held changes, and the buttons that let them through. Each says what it writes, and from which revision.

use maud::{Markup, html};

use super::list::List;
use super::plan;
use super::widgets::action;
use crate::decide::plan::{Action, HoldKind};
use crate::decide::rollout::{Command, Held};
use crate::engine::{ClusterView, RolloutView};
use crate::model::humanize::{count, list};
use crate::model::karpenter::Effect;
use crate::report::ChangeReport;
use crate::web::pages::PageRequest;
use crate::web::pages::links::cluster_link;

/// Of one cluster, or of all.
pub fn holds(request: &PageRequest, rollout: &RolloutView, only: Option<&str>) -> Markup {
    let held = rollout
        .report
        .clusters()
        .filter(|it| !it.held.is_empty() && only.is_none_or(|name| name == it.name));
    let rows = held.filter_map(|it| Some((it, rollout.cluster(&it.name)?)));
    List::new(request, "held", "Waiting for consent", rows)
        .column("Cluster", |(it, _)| &it.name)
        .column("Objects", |(it, _)| Vec::from_iter(it.held.iter().map(|it| it.object.clone())))
        .column("Holds", |(it, _)| Vec::from_iter(it.held.iter().flat_map(|it| &it.holds).map(ToString::to_string)))
        .per_page(10)
        .cards(|(cluster, view)| html! {
            div .entry id={ "held-" (cluster.name) } {
                h3 { (cluster_link(&cluster.name)) }
                (plan::brief(request, view.held.as_deref().map_or(&[], std::slice::from_ref)))
                @for held in &cluster.held {
                    @for hold in HoldKind::APPROVABLE {
                        @if let Some(button) = button(view, held, *hold, &format!("Allow {hold} of {}", held.object)) { (button) }
                    }
                    @if held.holds.contains(&HoldKind::Retire) { (retire_in_git(&held.object)) }
                    @if held.holds.contains(&HoldKind::Paused) { p .note { (held.object) " is paused until its " code { "paused-until" } " annotation is removed." } }
                }
            }
        })
}

fn retire_in_git(object: &str) -> Markup {
    let name = object.split_once('/').map_or(object, |it| it.1);
    html! { p .note { "To consent for every cluster, add " code { "- name: " (name) } " under " code { "retire:" } " in fleet.yaml." } }
}

/// `None` where a consent could have no effect. It is void if the change is no longer the same.
pub fn button(view: &ClusterView, held: &Held, hold: HoldKind, label: &str) -> Option<Markup> {
    if !held.holds.contains(&hold) || held.holds.contains(&HoldKind::Paused) {
        return None;
    }
    let change = view
        .held
        .as_ref()?
        .changes
        .iter()
        .find(|change| change.id() == held.object)?;
    // The cluster follows its wave's revision, which may not be the newest commit.
    let effect = describe(change, &view.revision.as_ref()?.short());
    let cluster = view.drift.name.clone();
    let question = format!("Allow {hold} of {} in {cluster}? {effect}", held.object);
    let command = Command::ApproveHold {
        cluster,
        hold,
        plan: held.digest.clone(),
    };
    Some(html! { p .row { (action(label, &question, &command)) span .note { (effect) } } })
}

/// Nodes launch while people read, so a count is no upper bound.
fn describe(change: &ChangeReport, revision: &str) -> String {
    let nodes = change.nodes.as_ref().map(|nodes| nodes.disrupted());
    let at_present =
        String::from_iter(nodes.map(|it| format!("; {} at present", count(it, "node"))));
    if change.action == Action::Delete {
        return format!(
            "It deletes the object, which {revision} does not have, and removes every node that uses it{at_present}."
        );
    }
    let values = change.fields.iter().map(|field| {
        let [_, desired] = field.texts();
        format!("{}: {desired}", field.path)
    });
    let writes = match change.fields.is_empty() {
        true => format!("It follows {revision}."),
        false => format!("It writes {}, from {revision}.", list(values, 5)),
    };
    match nodes == Some(0)
        && change
            .fields
            .iter()
            .all(|it| it.effect == Effect::ReplacesNone)
    {
        true => format!("{writes} It replaces no node."),
        false => format!("{writes} It can replace any node that uses it{at_present}."),
    }
}
