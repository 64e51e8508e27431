//! The drift report: clusters against Git, field by field.

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Cell, plain};
use super::{FieldReport, Page, Section, Tone, UserData, Verdict, describe_unknown};
use crate::intervention::Interventions;
use crate::plan::{Standing, State, Survey};
use crate::source::Revision;
use crate::words::{count, name_of, tally};

/// How a cluster stands against Git, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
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

impl DriftState {
    pub fn tone(self) -> Tone {
        match self {
            Self::Unknown | Self::Drifted => Tone::Bad,
            Self::Behind => Tone::Warn,
            Self::InSync => Tone::Good,
        }
    }
}

impl ObjectDrift {
    fn id(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    pub fn tone(&self) -> Tone {
        match self.state {
            State::Drifted => Tone::Bad,
            State::Missing | State::Behind | State::Orphaned => Tone::Warn,
            State::InSync | State::Unmanaged => Tone::Quiet,
        }
    }
}

impl Section for ClusterDrift {
    fn verdict(&self) -> Verdict {
        match self.state {
            DriftState::Unknown => Verdict::Incomplete,
            DriftState::Drifted | DriftState::Behind => Verdict::Found,
            DriftState::InSync => Verdict::Clean,
        }
    }

    fn page(clusters: &[Self]) -> Page {
        let mut page = Page::default();
        let row = |cluster: &Self| {
            let mut objects = tally(cluster.objects.iter().map(|object| object.state));
            // They come last in the tally, and no other line names them.
            let unmanaged = (cluster.objects.iter()).filter(|it| it.state == State::Unmanaged);
            let unmanaged: Vec<_> = unmanaged.map(ObjectDrift::id).collect();
            if !unmanaged.is_empty() {
                objects += &format!(": {}", unmanaged.join(", "));
            }
            let state = cluster.state.tone().on(name_of(cluster.state));
            vec![plain(&cluster.name), state, plain(objects)]
        };
        page.table(
            &["Cluster", "State", "Objects"],
            clusters.iter().map(row).collect(),
        );
        for cluster in clusters
            .iter()
            .filter(|cluster| cluster.state != DriftState::InSync)
        {
            page.heading(&cluster.name);
            if let Some(error) = &cluster.error {
                page.item([Tone::Bad.on("unknown:"), plain(error)], []);
            }
            let rows = cluster.faults().flat_map(object_rows).collect();
            page.table(
                &["Object", "State", "Field", "Git", "Live", "Changed by"],
                rows,
            );
        }
        let interventions: Vec<_> = clusters.iter().flat_map(intervention_lines).collect();
        if !interventions.is_empty() {
            page.heading("Interventions, which are not drift");
            interventions
                .into_iter()
                .for_each(|line| page.item([line], []));
        }
        let states = tally(clusters.iter().map(|cluster| cluster.state));
        page.paragraph(plain(format!(
            "{}: {states}.",
            count(clusters.len(), "cluster")
        )));
        page
    }
}

fn object_rows(object: &ObjectDrift) -> Vec<Vec<Cell>> {
    let id = plain(object.id());
    let row = |field: &FieldReport| {
        let [live, desired] = field.texts();
        let (state, writer) = if field.drifted {
            (Tone::Bad.on("drifted"), field.writer())
        } else {
            (Tone::Warn.on("behind"), None)
        };
        let values = [
            field.path.to_string(),
            desired,
            live,
            writer.unwrap_or_default(),
        ];
        [id.clone(), state]
            .into_iter()
            .chain(values.map(|value| plain(value).verbatim()))
            .collect()
    };
    match object.state {
        State::Drifted | State::Behind => object.fields.iter().map(row).collect(),
        state => vec![vec![id.clone(), object.tone().on(name_of(state))]],
    }
}

fn intervention_lines(cluster: &ClusterDrift) -> impl Iterator<Item = Cell> {
    cluster.objects.iter().flat_map(|object| {
        let line = |text| {
            plain(format!(
                "{}, {}/{}: {text}",
                cluster.name, object.kind, object.name
            ))
        };
        object.interventions.iter().map(line)
    })
}
