//! The drift report: clusters against Git, field by field.

use super::page::{Cell, plain};
use super::{Page, Section, Tone, Verdict};
use crate::decide::drift::{ClusterDrift, DriftState, FieldReport, ObjectDrift};
use crate::decide::plan::State;
use crate::model::humanize::{count, name_of, tally};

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
