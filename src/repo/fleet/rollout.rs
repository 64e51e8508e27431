//! `rollout:`, the order and pace in which a commit reaches the clusters.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::names::is_label_value;
use super::pattern::NamePattern;
use super::{Cluster, Selector, Window};
use crate::model::karpenter::ObjectId;
use crate::model::period::parse_period;
use crate::repo::yaml::{Diagnostic, Located};

/// The wave of the clusters that no other wave selects.
pub const LAST_WAVE: &str = "rest";

/// How a commit goes from cluster to cluster. Without it, all get each commit at once.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rollout {
    /// A cluster belongs to the first wave that selects it. The others form a last wave, `rest`.
    pub waves: Vec<Wave>,
    /// What happens when a cluster fails its gate.
    pub on_failure: OnFailure,
    /// The most nodes that may await replacement in the whole fleet. A cluster that needs more goes alone.
    pub max_nodes_replacing: Option<NonZeroUsize>,
    /// The share of a cluster's drifted nodes that must have been replaced. By default, 100%.
    #[serde(deserialize_with = "percent")]
    #[schemars(with = "Option<String>")]
    pub replaced_threshold: Option<usize>,
    /// Pools that are rotated by other means. No gate waits for their nodes.
    exempt: Vec<Exempt>,
}

/// Clusters that get a revision together.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Wave {
    /// A valid label value.
    pub name: Located<String>,
    /// By default, all that no earlier wave selects.
    #[serde(default)]
    pub clusters: Selector,
    /// How long each cluster must then run with no new error, as in `10m`. By default, no time.
    #[serde(default, deserialize_with = "time")]
    #[schemars(with = "Option<String>")]
    pub soak: SignedDuration,
    /// The names of checks in the operator's config file. They are tried through the soak, and must pass.
    #[serde(default)]
    pub checks: Vec<Located<String>>,
    /// How many of its clusters may be at their gates at once: a number, or a share such as `25%`. By default, all.
    #[schemars(with = "Option<Value>", extend("type" = ["integer", "string"]))]
    pub max_parallel: Option<Parallel>,
    /// Whether someone must approve the plan first.
    #[serde(default)]
    pub approval: Approval,
    /// When a cluster may start. By default, at any time.
    #[serde(default, deserialize_with = "some_windows")]
    #[schemars(length(min = 1))]
    pub windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    /// No further cluster gets the revision.
    #[default]
    Halt,
    /// Besides, the clusters that have it return to the last good one.
    Rollback,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    #[default]
    None,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parallel {
    Clusters(usize),
    Percent(usize),
}

/// Pools whose nodes no gate waits for.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Exempt {
    /// The pool's name, or a glob such as `db-*`.
    name: Located<NamePattern>,
    /// By default, all.
    #[serde(default)]
    clusters: Selector,
}

impl Rollout {
    /// The position of a cluster's wave. One past the last is `rest`.
    pub fn wave_of(&self, cluster: &Cluster) -> usize {
        let mut waves = self.waves.iter();
        let position = waves.position(|wave| wave.clusters.matches(cluster));
        position.unwrap_or(self.waves.len())
    }

    pub fn exempts(&self, cluster: &Cluster, pool: &ObjectId) -> bool {
        self.exempt.iter().any(|rule| rule.matches(cluster, pool))
    }

    /// A slip in a selector would send its clusters to `rest`, which has no safeguards.
    pub fn idle_waves(&self, clusters: &[Cluster]) -> impl Iterator<Item = Diagnostic> {
        let waves = self.waves.iter().enumerate();
        let is_idle = move |position| !clusters.iter().any(|each| self.wave_of(each) == position);
        waves
            .filter(move |(position, _)| is_idle(*position))
            .map(|(_, wave)| {
                let note = wave
                    .name
                    .error(format!("wave `{}` has no cluster", *wave.name));
                note.with_help("a cluster belongs to the first wave that selects it")
            })
    }

    /// A slip in an exemption leaves a gate waiting for nodes that never go.
    pub fn idle_exemptions(&self, pools: &[(&Cluster, &ObjectId)]) -> Vec<Diagnostic> {
        let is_idle = |rule: &&Exempt| {
            !pools
                .iter()
                .any(|(cluster, pool)| rule.matches(cluster, pool))
        };
        let note = |rule: &Exempt| {
            let note = rule.name.error("this exemption matches no pool in Git");
            note.with_help("compare its `name` and `clusters` with `fleetwright render`")
        };
        self.exempt.iter().filter(is_idle).map(note).collect()
    }

    pub(super) fn check(&self) -> Result<(), Diagnostic> {
        let mut names = BTreeSet::new();
        for (position, Wave { name, clusters, .. }) in self.waves.iter().enumerate() {
            let is_the_rest = position + 1 == self.waves.len() && *clusters == Selector::default();
            let fault = match name.as_str() {
                text if text.is_empty() || !is_label_value(text) => "is not a valid label value",
                LAST_WAVE if !is_the_rest => {
                    "is the name of the wave that takes all other clusters"
                }
                text if !names.insert(text) => "names two waves",
                _ => continue,
            };
            return Err(name.error(format!("`{}` {fault}", **name)));
        }
        Ok(())
    }
}

impl Exempt {
    fn matches(&self, cluster: &Cluster, pool: &ObjectId) -> bool {
        self.name.matches(pool) && self.clusters.matches(cluster)
    }
}

impl Parallel {
    /// A share is rounded down, but never to none.
    pub fn of(self, clusters: usize) -> usize {
        match self {
            Self::Clusters(number) => number,
            Self::Percent(percent) => (clusters * percent / 100).max(1),
        }
    }
}

impl<'de> Deserialize<'de> for Parallel {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(from)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let number = text.parse().ok().filter(|number| *number > 0);
        let parallel = number
            .map(Self::Clusters)
            .or(share(&text).map(Self::Percent));
        parallel.ok_or_else(|| Error::custom("expected a number above zero, or 1% to 100%"))
    }
}

fn share(text: &str) -> Option<usize> {
    let percent = text.strip_suffix('%')?.parse().ok();
    percent.filter(|percent| (1..=100).contains(percent))
}

fn percent<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    let percent = Value::deserialize(from)?.as_str().and_then(share);
    percent
        .map(Some)
        .ok_or_else(|| Error::custom("expected 1% to 100%"))
}

/// An empty list could mean never as well as always.
fn some_windows<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Window>, D::Error> {
    let windows = Some(Vec::deserialize(from)?).filter(|windows| !windows.is_empty());
    windows.ok_or_else(|| Error::custom("give a window, or leave the key out to start at any time"))
}

pub(super) fn time<'de, D: Deserializer<'de>>(from: D) -> Result<SignedDuration, D::Error> {
    let time = Value::deserialize(from)?.as_str().and_then(parse_period);
    time.and_then(|time| SignedDuration::try_from(time).ok())
        .filter(|time| time.as_hours() <= 30 * 24)
        .ok_or_else(|| Error::custom("expected a time like 90s, 10m, 7h or 1d, of at most 30d"))
}
