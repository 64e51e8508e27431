//! What a cluster remembers of the rollout, and every way in which that changes.
//!
//! A record is stored as JSON in an annotation, so a field is only ever added, with a default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::gate::Gate;
use super::observation::FieldChange;
use super::release::RenderDigest;
use super::{Halt, Release, ReleaseKey};
use crate::model::audit::Act;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Counts the changes. Where several objects have a record, the highest is the cluster's.
    pub serial: u64,
    /// The driver that made the last one.
    pub writer: String,
    #[serde(flatten)]
    pub state: State,
    /// What the cluster runs, or is getting. `None` if it matches no release that we know.
    pub release: Option<Version>,
    /// The last release that it passed before that one.
    pub previous: Option<Version>,
    /// It stays until the cluster has passed a fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Box<Halt>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// A pause of this cluster alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_pause: Option<Act>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The earlier clusters and waves that it need not wait for, each with the render digest or
    /// the release key that was skipped.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub skips: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", content = "gate", rename_all = "kebab-case")]
pub enum State {
    /// It had no record, and no gate has judged it since.
    #[default]
    Found,
    Pending(Box<Gate>),
    Passed,
    /// It has the change that a [`Halt`] is about, and its gate was still open.
    Failed(Box<Gate>),
    RolledBack,
}

/// A release, as one cluster has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub key: ReleaseKey,
    /// A label can change the render with no commit, so the key alone is not enough.
    pub digest: RenderDigest,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tested: Option<Tested>,
    /// An operator ended its gate, which therefore never passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
}

/// What a gate has passed, so that later clusters need no scout for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tested {
    pub release: ReleaseKey,
    /// Here `launches` says that a new node proved the change.
    pub changes: Vec<FieldChange>,
}

/// A pause, or its end. Within a wave the latest counts, so a cluster that missed one catches up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub act: Act,
    pub ended: bool,
}

/// Permission for one cluster to start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    #[serde(flatten)]
    pub act: Act,
    /// The digest of the plan that was shown, or of the render if the cluster could not be read.
    pub plan: String,
}

/// All that can happen to a cluster.
pub enum Transition {
    /// It takes a release. A gate that was open starts again.
    Start(Version, Gate),
    /// Its gate has noted something.
    Progress(Gate),
    /// Its gate is met, or an operator has skipped it.
    Pass(Option<Tested>),
    /// Its release has failed, here or elsewhere, or an operator has rejected it.
    Halt(Halt),
    RollBack(Version),
    /// An operator lifts the halt.
    Resume(Timestamp),
}

impl Record {
    /// The state machine. `docs/reference/rollout-states.md` draws it.
    pub fn apply(&mut self, transition: Transition) {
        use {State::*, Transition as T};
        self.state = match (std::mem::take(&mut self.state), transition) {
            (state, T::Start(version, gate)) => {
                let earlier = self.release.replace(version);
                if state.gate().is_none() {
                    self.previous = earlier;
                }
                self.approval = None;
                Pending(gate.into())
            }
            (Found | Pending(_), T::Progress(gate)) => Pending(gate.into()),
            (Pending(_) | Failed(_), T::Pass(tested)) => {
                let after_halt = self.halt.take().is_some();
                if let Some(release) = &mut self.release {
                    // A fix may be for this cluster alone, so it vouches for nothing elsewhere.
                    release.tested = tested.filter(|_| !after_halt);
                }
                self.skips.clear();
                Passed
            }
            (state, T::Halt(halt)) => {
                self.halt = Some(halt.into());
                match state {
                    Pending(gate) => Failed(gate),
                    state => state,
                }
            }
            (_, T::RollBack(version)) => {
                (self.release, self.previous, self.approval) = (Some(version), None, None);
                RolledBack
            }
            (state, T::Resume(now)) => match (state, self.halt.take()) {
                (Failed(gate), Some(halt)) => {
                    self.release.iter_mut().for_each(|it| it.since = now);
                    Pending(gate.retried(&halt).into())
                }
                (RolledBack, _) => Passed,
                (state, _) => state,
            },
            (state @ (Passed | Failed(_) | RolledBack), T::Progress(_))
            | (state @ (Found | Passed | RolledBack), T::Pass(_)) => state,
        };
    }

    /// Someone who takes the halt out of the annotation means to resume.
    pub fn repaired(mut self) -> Self {
        self.state = match (self.state, &self.halt) {
            (State::Failed(gate), None) => State::Pending(gate),
            (State::RolledBack, None) => State::Passed,
            (state, _) => state,
        };
        self
    }

    pub fn digest(&self) -> Option<&RenderDigest> {
        Some(&self.release.as_ref()?.digest)
    }

    /// The newest release that it has passed, or was found on.
    pub fn last_good(&self) -> Option<&Version> {
        match self.state.gate() {
            Some(_) => self.previous.as_ref(),
            None => self.release.as_ref(),
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.halt.is_some()
            || self.own_pause.is_some()
            || self.pause.as_ref().is_some_and(|pause| !pause.ended)
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.state, State::Pending(_))
    }

    /// Whether it says anything that the marks on the objects do not.
    pub fn is_worth_saving(&self, gated: bool) -> bool {
        let has_orders = self.pause.is_some()
            || self.own_pause.is_some()
            || self.approval.is_some()
            || !self.skips.is_empty();
        has_orders || self.halt.is_some() || (gated && self.state != State::Found)
    }
}

impl State {
    pub fn gate(&self) -> Option<&Gate> {
        match self {
            Self::Pending(gate) | Self::Failed(gate) => Some(gate),
            Self::Found | Self::Passed | Self::RolledBack => None,
        }
    }
}

impl Version {
    /// `None` unless the release manages the cluster.
    pub fn of(release: &Release, cluster: &str, since: Timestamp) -> Option<Self> {
        Some(Self {
            key: release.key.clone(),
            digest: release.digest(cluster)?.clone(),
            since,
            tested: None,
            skipped: false,
        })
    }
}
