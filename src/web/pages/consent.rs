//! The button that lets a held change through. It says what it writes, and from which revision.

use maud::{Markup, html};

use super::parts::action;
use crate::decide::plan::HoldKind;
use crate::decide::rollout::{Command, Held};
use crate::engine::ClusterView;
use crate::model::humanize::{count, list};
use crate::model::karpenter::Effect;

/// `None` where a consent could have no effect. It is void if the change is no longer the same.
pub fn button(view: &ClusterView, held: &Held, hold: HoldKind, label: &str) -> Option<Markup> {
    if !held.holds.contains(&hold) || held.holds.contains(&HoldKind::Paused) {
        return None;
    }
    let mut changes = view.held.as_ref()?.changes.iter();
    let change = changes.find(|change| change.id() == held.object)?;
    let values = change.fields.iter().map(|field| {
        let [_, desired] = field.texts();
        format!("{}: {desired}", field.path)
    });
    // The cluster follows its wave's revision, which may not be the newest commit.
    let revision = view.revision.as_ref()?.short();
    let writes = match change.fields.is_empty() {
        true => format!("It follows {revision}."),
        false => format!("It writes {}, from {revision}.", list(values, 5)),
    };
    // Nodes launch under an edit while people read, so a count is no upper bound.
    let affects_nodes = change
        .fields
        .iter()
        .any(|it| it.effect != Effect::ReplacesNone);
    let cost = match change.nodes.as_ref().map(|nodes| nodes.disrupted()) {
        Some(0) if !affects_nodes => "It replaces no node.".into(),
        Some(nodes) => format!(
            "It can replace any node that uses it; {} at present.",
            count(nodes, "node")
        ),
        None => "It can replace any node that uses it.".into(),
    };
    let cluster = view.drift.name.clone();
    let question = format!(
        "Allow {hold} of {} in {cluster}? {writes} {cost}",
        held.object
    );
    let command = Command::ApproveHold {
        cluster,
        hold,
        plan: held.digest.clone(),
    };
    Some(html! { (action(label, &question, &command)) " " span .quiet { (writes) " " (cost) } })
}
