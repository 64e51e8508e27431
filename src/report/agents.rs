//! The report of `agents list`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page::plain;
use super::{Page, Tone, Verdict};
use crate::model::karpenter::DateTime;

/// One cluster's link to the hub.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    pub connected: bool,
    #[schemars(with = "Option<DateTime>")]
    pub connected_since: Option<Timestamp>,
    /// `None` if no agent has joined since the hub started.
    #[schemars(with = "Option<DateTime>")]
    pub last_seen: Option<Timestamp>,
    pub version: Option<String>,
    pub read_only: bool,
    /// Why an agent with a valid token for this name was turned away in the last minute.
    pub refused: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedAgent {
    pub name: String,
    /// Whether the fleet has this cluster with `via: agent`.
    pub in_fleet: bool,
    /// More than one during a rotation.
    pub tokens: usize,
    #[serde(flatten)]
    pub status: AgentStatus,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentList {
    pub agents: Vec<ListedAgent>,
}

impl AgentStatus {
    pub fn link(&self) -> String {
        match (self.connected_since, self.last_seen) {
            (Some(since), _) => format!("connected since {since:.0}"),
            (None, Some(seen)) => format!("not connected, last seen {seen:.0}"),
            (None, None) => "not connected since the hub started".into(),
        }
    }

    pub fn describe(&self) -> String {
        let version = String::from_iter(self.version.iter().map(|it| format!(" {it}")));
        let mode = if self.read_only { ", read-only" } else { "" };
        format!("agent{version}{mode}, {}", self.link())
    }

    pub fn refusal(&self) -> Option<String> {
        Some(format!(
            "An agent was refused in the last minute: {}.",
            self.refused.as_ref()?
        ))
    }
}

impl AgentList {
    pub fn verdict(&self) -> Verdict {
        let is_amiss =
            |it: &ListedAgent| (it.in_fleet && !it.status.connected) || it.status.refused.is_some();
        match self.agents.iter().any(is_amiss) {
            true => Verdict::Found,
            false => Verdict::Clean,
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let row = |ListedAgent {
                       name,
                       in_fleet,
                       tokens,
                       status,
                   }: &ListedAgent| {
            let notes = [
                (status.read_only, "read-only"),
                (*tokens == 0, "no token"),
                (*tokens > 1, "a newer token is not in use yet"),
                (!in_fleet, "not in the fleet with `via: agent`"),
            ];
            let notes = Vec::from_iter(
                notes
                    .into_iter()
                    .filter_map(|(is, note)| is.then_some(note)),
            );
            let tone = if status.connected {
                Tone::Good
            } else {
                Tone::Bad
            };
            let version = status.version.as_deref().unwrap_or("-");
            vec![
                plain(name),
                plain(version),
                tone.on(status.link()),
                plain(notes.join("; ")),
            ]
        };
        page.table(
            &["CLUSTER", "VERSION", "LINK", "NOTES"],
            self.agents.iter().map(row).collect(),
        );
        for agent in &self.agents {
            if let Some(refusal) = agent.status.refusal() {
                page.paragraph(Tone::Warn.on(format!("{}: {refusal}", agent.name)));
            }
        }
        if self.agents.is_empty() {
            page.paragraph(plain(
                "The hub has no agents. `fleetwright agents add NAME` makes a token for one.",
            ));
        }
        page
    }
}
