//! Changes that wait for consent.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::marks::{PAUSED_UNTIL, Pause};
use crate::model::karpenter::LiveObject;

/// The kinds of hold. All but `Paused` can be lifted with `--allow`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum HoldKind {
    Adopt,
    Identity,
    Overwrite,
    Retire,
    Empty,
    Uncapped,
    Strands,
    Stale,
    Paused,
}

impl HoldKind {
    /// Those that `--allow` takes.
    pub const ALLOWABLE: &[Self] = &[
        Self::Adopt,
        Self::Identity,
        Self::Overwrite,
        Self::Retire,
        Self::Empty,
        Self::Uncapped,
        Self::Strands,
        Self::Stale,
    ];

    /// Those that are about one change, and so can be approved in a hub.
    pub const APPROVABLE: &[Self] = &[
        Self::Adopt,
        Self::Overwrite,
        Self::Retire,
        Self::Empty,
        Self::Uncapped,
        Self::Strands,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Adopt => "adopt",
            Self::Identity => "identity",
            Self::Overwrite => "overwrite",
            Self::Retire => "retire",
            Self::Empty => "empty",
            Self::Uncapped => "uncapped",
            Self::Strands => "strands",
            Self::Stale => "stale",
            Self::Paused => "paused",
        }
    }

    pub(super) fn because(self, reason: impl Into<String>) -> Hold {
        Hold {
            kind: self,
            reason: reason.into(),
            until: None,
        }
    }
}

impl fmt::Display for HoldKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Leave for one held change, for as long as it stays the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consent {
    pub hold: HoldKind,
    pub object: String,
    /// The change's digest.
    pub change: String,
}

/// Why one change waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub kind: HoldKind,
    pub reason: String,
    /// When it ends by itself.
    pub until: Option<Timestamp>,
}

impl Hold {
    pub(super) fn paused(live: &LiveObject, now: Timestamp) -> Option<Self> {
        Some(match Pause::on(live, now)? {
            Pause::Until(time) => Self {
                until: Some(time),
                ..HoldKind::Paused.because(format!("it is paused until {time}"))
            },
            Pause::Unreadable(text) => HoldKind::Paused.because(format!(
                "its {PAUSED_UNTIL} annotation, `{text}`, is not a time like 2030-01-31T18:00:00Z"
            )),
        })
    }

    /// How to let the change go ahead.
    pub fn consent(&self, kind: &str, name: &str) -> String {
        let mut allow = format!("sync with `--allow {}`", self.kind);
        if HoldKind::APPROVABLE.contains(&self.kind) {
            allow += " or approve it on the hub";
        }
        match self.kind {
            HoldKind::Adopt => format!("to take it over, {allow}"),
            HoldKind::Identity => format!("if the context is right, {allow}"),
            HoldKind::Overwrite => format!("put the edit in Git, or to revert it {allow}"),
            HoldKind::Retire => {
                format!("add `- name: {name}` under `retire:` in fleet.yaml, or {allow}")
            }
            HoldKind::Empty => format!("if the cluster should have nothing, {allow}"),
            HoldKind::Uncapped => format!("give the pool a budget, or {allow}"),
            HoldKind::Strands => format!(
                "see `fleetwright placement`, and change the workloads or the pools first; or {allow}"
            ),
            HoldKind::Stale => format!("deliver the newest commit, or to go back {allow}"),
            HoldKind::Paused => format!(
                "to resume now, run `kubectl annotate {} {name} {PAUSED_UNTIL}-`",
                kind.to_lowercase()
            ),
        }
    }
}
