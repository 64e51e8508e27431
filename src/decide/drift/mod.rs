//! How each cluster stands against Git, field by field, with no secret in it.

mod field;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::field::{FieldReport, UserData, hide_user_data};
use crate::decide::plan::{Standing, State, Survey};
use crate::model::cluster::describe_unknown;
use crate::model::intervention::Interventions;
use crate::model::snapshot::Revision;

/// How a cluster stands against Git, worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum DriftState {
    Unknown,
    Drifted,
    Behind,
    InSync,
}

/// One cluster of the drift report.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ClusterDrift {
    pub name: String,
    pub state: DriftState,
    /// Always set where the state is unknown, and never where it is in sync.
    pub error: Option<String>,
    /// The revision that it was compared with.
    pub revision: Option<String>,
    pub objects: Vec<ObjectDrift>,
}

/// One object of the drift report.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ObjectDrift {
    pub kind: String,
    pub name: String,
    pub state: State,
    pub fields: Vec<FieldReport>,
    /// What we have laid over Git for a while. It is no drift.
    pub interventions: Vec<String>,
}

impl ClusterDrift {
    pub fn new(name: &str, revision: &Revision, survey: &Survey, user_data: UserData) -> Self {
        let object = |standing: &Standing| ObjectDrift {
            kind: standing.id.kind.to_string(),
            name: standing.id.name.clone(),
            state: standing.state,
            fields: FieldReport::all(&standing.fields, user_data),
            interventions: standing
                .live
                .iter()
                .flat_map(|live| Interventions::on(live).describe())
                .collect(),
        };
        let states = survey
            .objects
            .values()
            .map(|standing| match standing.state {
                State::Drifted => DriftState::Drifted,
                State::Behind | State::Missing | State::Orphaned => DriftState::Behind,
                State::InSync | State::Unmanaged => DriftState::InSync,
            });
        let drift = Self {
            name: name.into(),
            state: states.min().unwrap_or(DriftState::InSync),
            error: None,
            revision: Some(revision.id.clone()),
            objects: survey.objects.values().map(object).collect(),
        };
        let unread = [
            describe_unknown(&survey.unknown),
            survey.mistaken_identity(),
        ];
        (unread.into_iter().flatten()).fold(drift, |drift, cause| Self {
            state: DriftState::Unknown,
            ..drift.doubted(Some(cause))
        })
    }

    /// A cluster that could not be compared at all.
    pub fn failed(name: &str, error: impl ToString) -> Self {
        Self {
            name: name.into(),
            state: DriftState::Unknown,
            error: Some(error.to_string()),
            revision: None,
            objects: Vec::new(),
        }
    }

    /// With an error it is not known to match Git. Differences that were found still stand.
    pub fn doubted(mut self, error: Option<String>) -> Self {
        if let Some(error) = error {
            if self.state == DriftState::InSync {
                self.state = DriftState::Unknown;
            }
            let errors: Vec<_> = self.error.into_iter().chain([error]).collect();
            self.error = Some(errors.join("; "));
        }
        self
    }

    pub fn pool(&self, name: &str) -> Option<&ObjectDrift> {
        let mut objects = self.objects.iter();
        objects.find(|object| object.name == name && object.kind == "NodePool")
    }

    /// The objects that are not as Git has them.
    pub fn faults(&self) -> impl Iterator<Item = &ObjectDrift> {
        self.objects
            .iter()
            .filter(|object| object.state < State::InSync)
    }
}
