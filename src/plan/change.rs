//! A plan, as a value.

use jiff::Timestamp;
use serde::Serialize;

use super::{Field, Hold, Survey};
use crate::cluster::{ApiKind, Request};
use crate::code::Code;
use crate::karpenter::ObjectId;

/// What becomes of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Create,
    Update,
    Adopt,
    Delete,
}

/// The order of writes. A phase starts only when the ones before it have been answered, since a
/// refusal there can stop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Classes,
    Pools,
    /// Stops a pool that is to be deleted from launching.
    Fence,
    DeletePools,
    DeleteClasses,
}

/// One request, so complete that whoever sends it has nothing left to choose.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub phase: Phase,
    pub api: ApiKind,
    pub request: Request,
}

/// What happens next to a change.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// This is sent.
    Write(Write),
    /// It follows other changes of this plan, in the same run.
    Later,
    /// It would go ahead, but the cluster is only observed.
    Observed,
    /// It waits for something in the cluster.
    Waiting(String),
    /// It waits for consent. Never empty.
    Held(Vec<Hold>),
    /// Another object's change could not land.
    Blocked(ObjectId),
    /// Validation found an error with this code.
    Invalid(Code),
    /// It cannot be made.
    Failed(String),
}

impl Next {
    pub fn holds(&self) -> &[Hold] {
        match self {
            Self::Held(holds) => holds,
            _ => &[],
        }
    }

    pub fn goes_ahead(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Later)
    }
}

/// The change to one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub id: ObjectId,
    pub action: Action,
    /// Empty for a create, a delete, and a change to our marks alone.
    pub fields: Vec<Field>,
    pub next: Next,
}

/// Everything that it takes to bring one cluster to Git.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub survey: Survey,
    /// In the order in which they are made.
    pub changes: Vec<Change>,
    /// A hold on the whole cluster. It stands even where there is nothing to change.
    pub hold: Option<Hold>,
}

impl Plan {
    /// When the clock alone will change this plan.
    pub fn expires(&self) -> Option<Timestamp> {
        let holds = self.changes.iter().flat_map(|change| change.next.holds());
        holds.filter_map(|hold| hold.until).min()
    }

    /// The requests that can be sent on what is known now.
    pub fn writes(&self) -> impl Iterator<Item = (&Change, &Write)> {
        self.changes.iter().filter_map(|change| match &change.next {
            Next::Write(write) => Some((change, write)),
            _ => None,
        })
    }
}
