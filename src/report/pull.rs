//! The reports of `schemas pull` and `catalog pull`: what was saved for each cluster.

use std::collections::BTreeSet;

use serde::Serialize;

use super::page::plain;
use super::{Page, Section, Tone, Verdict};
use crate::model::humanize::{count, name_of, tally};

/// One cluster of `schemas pull`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ClusterPull {
    pub name: String,
    pub state: PullState,
    /// Why it could not be read.
    pub error: Option<String>,
    /// The files that its record now names.
    pub schemas: BTreeSet<String>,
}

/// One cluster of `catalog pull`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CatalogPull {
    pub name: String,
    pub state: PullState,
    pub error: Option<String>,
    pub file: Option<String>,
    pub instance_types: Option<usize>,
}

/// What became of a cluster's record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PullState {
    Added,
    Updated,
    Unchanged,
    /// The cluster has left the fleet.
    Removed,
    /// Any earlier record is kept.
    Failed,
}

impl PullState {
    pub fn of<T: PartialEq>(before: Option<&T>, after: &T) -> Self {
        match before {
            None => Self::Added,
            Some(before) if before == after => Self::Unchanged,
            Some(_) => Self::Updated,
        }
    }
}

impl Section for CatalogPull {
    fn verdict(&self) -> Verdict {
        self.error
            .as_ref()
            .map_or(Verdict::Clean, |_| Verdict::Incomplete)
    }

    fn page(clusters: &[Self]) -> Page {
        let row = |it: &Self| {
            vec![
                plain(&it.name),
                Tone::from(it.state).on(name_of(it.state)),
                plain(
                    it.instance_types
                        .map(|it| it.to_string())
                        .unwrap_or_default(),
                ),
                plain(it.file.as_deref().unwrap_or_default()),
            ]
        };
        let mut page = Page::default();
        page.table(
            &["Cluster", "Record", "Instance types", "File"],
            clusters.iter().map(row).collect(),
        );
        super::notes::add_errors(&mut page, clusters.iter().map(|it| (&it.name, &it.error)));
        page
    }
}

impl From<PullState> for Tone {
    fn from(state: PullState) -> Self {
        match state {
            PullState::Added | PullState::Updated => Self::Good,
            PullState::Unchanged => Self::Quiet,
            PullState::Removed => Self::Warn,
            PullState::Failed => Self::Bad,
        }
    }
}

impl Section for ClusterPull {
    fn verdict(&self) -> Verdict {
        match self.error {
            Some(_) => Verdict::Incomplete,
            None => Verdict::Clean,
        }
    }

    fn page(clusters: &[Self]) -> Page {
        let row = |cluster: &Self| {
            let names = cluster.schemas.iter();
            let names: Vec<_> = names.map(|name| name.trim_end_matches(".yaml")).collect();
            vec![
                plain(&cluster.name),
                Tone::from(cluster.state).on(name_of(cluster.state)),
                plain(names.join(" ")),
            ]
        };
        let mut page = Page::default();
        page.table(
            &["Cluster", "Record", "Schemas"],
            clusters.iter().map(row).collect(),
        );
        super::notes::add_errors(&mut page, clusters.iter().map(|it| (&it.name, &it.error)));
        let distinct: BTreeSet<_> = clusters.iter().flat_map(|one| &one.schemas).collect();
        page.paragraph(plain(format!(
            "{}: {}. {}.",
            count(clusters.len(), "cluster"),
            tally(clusters.iter().map(|cluster| cluster.state)),
            count(distinct.len(), "distinct schema"),
        )));
        page
    }
}
